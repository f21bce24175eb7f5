"""Records, offers and a turn's ending, as a person reads them."""

import sys
from collections.abc import Sequence
from datetime import datetime
from typing import TextIO

from acp_session.cli.terminal import say, table, write
from acp_session.values.offers import ModelOffer, Offers
from acp_session.values.record import SessionRecord, Setting, TurnRecord, TurnSummary
from acp_session.values.reply import Reply, ToolSummary

_COLUMNS = 80


def show_record(record: SessionRecord, stream: TextIO) -> None:
    agent = " ".join(filter(None, (record.agent_name, record.agent_version)))
    write(f"session {record.id} on {_runtime(record)}{f' ({agent})' if agent else ''}\n", stream)
    rows = [_setting_row(name, getattr(record, name)) for name in ("model", "effort", "mode")]
    table(("", "requested", "passed", "effective", "source"), rows, stream)
    notes = {
        "failed to start": record.failure,
        "verdict": record.last_turn and ". ".join(_verdict(record.last_turn)),
        "role": record.role,
        "resumed from": record.resumed_from,
        "options": ", ".join(f"{id}={value}" for id, value in record.options.items()),
        "labels": ", ".join(f"{name}={value}" for name, value in record.labels.items()),
        "used tokens": ", ".join(record.usage_models),
    }
    lines = [f"{name}: {text}" for name, text in notes.items() if text]
    lines += [
        f"changed {_time(change.at)}: {change.setting} from {change.before or 'unreported'} "
        f"to {change.after or 'unreported'} ({change.cause})"
        for change in record.changes
    ]
    write("".join(f"{line}\n" for line in lines), stream)


def show_records(records: list[SessionRecord]) -> None:
    rows = [(r.id, _time(r.created_at), _runtime(r), *_ran(r)) for r in records]
    table(("id", "started", "runtime", "model", "effort"), rows, sys.stdout)


def show_turns(turns: list[TurnRecord]) -> None:
    """The columns are cut so that a row fits 80. `--json` has each value whole."""
    rows = [
        (
            str(turn.number),
            f"{turn.started_at.astimezone():%m-%d %H:%M}",
            turn.model.effective or "unknown",
            turn.effort.effective or "-",
            _count(turn.usage.total_tokens) if turn.usage else "-",
            f"{turn.cost.amount:.4f} {turn.cost.currency}" if turn.cost else "-",
            turn.failure or turn.stop_reason or "-",
            turn.verdict,
        )
        for turn in turns
    ]
    if rows:
        write("\n", sys.stdout)
        headings = ("#", "started", "model", "effort", "tokens", "cost", "ended", "verdict")
        table(headings, _cut_to_fit(headings, rows), sys.stdout)


def show_summary(summary: list[TurnSummary]) -> None:
    rows = [
        (
            *(name or "-" for name in (row.role, row.model, row.effort)),
            *map(_count, (row.turns, row.held, row.differed, row.unproven, row.tokens)),
            " + ".join(f"{amount:.2f} {unit}" for unit, amount in row.cost.items()) or "-",
            _count(row.without_cost),
        )
        for row in summary
    ]
    counts = ("turns", "held", "differed", "unproven", "tokens")
    table(("role", "model", "effort", *counts, "cost", "no cost"), rows, sys.stdout)


def show_doubtful_turns(turns: list[TurnRecord]) -> None:
    rows = [
        (
            t.record_id or "-",
            str(t.number),
            _time(t.started_at),
            t.role or "-",
            t.verdict,
            t.why or "",
        )
        for t in turns
    ]
    table(("session", "#", "started", "role", "verdict", "why"), rows, sys.stdout)


def show_skipped(names: list[str]) -> None:
    if names:
        say(f"Skipped, as damaged or from a newer release: {', '.join(names)}.")


def show_offers(offers: Offers) -> None:
    rows = [(model.id, model.name, _efforts(model)) for model in offers.models]
    table(("model", "name", "efforts"), rows, sys.stdout)
    if offers.seen_at:
        say(f"{len(rows)} models, last seen {_time(offers.seen_at)}.")


def show_warnings(reply: Reply) -> None:
    for warning in reply.warnings:
        say(f"Warning: {warning}")


def show_ending(reply: Reply) -> None:
    show_warnings(reply)
    for tool in reply.refused_permissions:
        say(f"Refused: {_tool(tool)}. To allow it, pass --allow {tool.kind or 'other'}.")
    for tool in reply.open_tool_calls:
        if tool.id not in (refused.id for refused in reply.refused_permissions):
            say(f"Left unfinished: {_tool(tool)}.")
    if reply.cancelled_by == "refused_permission":
        say("The agent ended the turn because a permission was refused.")
    elif reply.stop_reason != "end_turn":
        say(f"The turn stopped early: {reply.stop_reason}.")


def _verdict(turn: TurnRecord) -> list[str]:
    return [turn.verdict, turn.why] if turn.why else [turn.verdict]


def _setting_row(name: str, setting: Setting) -> tuple[str, ...]:
    effective = f"{setting} (acknowledged)" if setting.evidence == "acknowledged" else str(setting)
    source = setting.source.replace("_", " ")
    return name, setting.requested or "-", setting.passed or "-", effective, source


def _cut_to_fit(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    while sum(widths) + 2 * (len(widths) - 1) > _COLUMNS:
        widths[widths.index(max(widths))] -= 1
    # The end of a model's id says more than its start.
    return [
        [c if len(c) <= n else f"..{c[2 - n :]}" for c, n in zip(row, widths, strict=True)]
        for row in rows
    ]


def _count(tokens: int | None) -> str:
    return "-" if tokens is None else f"{tokens:,}"


def _ran(record: SessionRecord) -> tuple[str, str]:
    if record.failure:
        return f"failed: {record.failure}", "-"
    return _brief(record.model), _brief(record.effort)


def _brief(setting: Setting) -> str:
    return setting.effective or "not reported"


def _efforts(model: ModelOffer) -> str:
    if model.efforts is None:
        return "(not seen yet)"
    return ", ".join(effort.id for effort in model.efforts) or "(none)"


def _runtime(record: SessionRecord) -> str:
    return record.configuration or record.kind or "a command"


def _tool(tool: ToolSummary) -> str:
    return tool.title or f"tool call {tool.id}"


def _time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"
