"""The commands that open a session: `run` and `check`."""

import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Unpack

import anyio
import click

from acp_session.cli import setup
from acp_session.cli.asking import Asker, has_a_person
from acp_session.cli.exiting import print_json, print_record, run_and_exit
from acp_session.cli.setup import Given
from acp_session.cli.terminal import activity, say, write
from acp_session.cli.views import show_ending, show_record
from acp_session.client.concurrency import bare_task_group
from acp_session.client.opening import open_session
from acp_session.client.permissions import Policy, allow_all, allow_kinds
from acp_session.client.request import Keywords
from acp_session.client.session import Session
from acp_session.errors import ConfigurationError
from acp_session.negotiation.runtimes import name_of
from acp_session.protocol.reply_text import MessageId, blank_line_after
from acp_session.protocol.tools import ToolCall
from acp_session.protocol.updates import WARNING_SEVERITIES, AgentMessageChunk, Notice
from acp_session.store.lineage import record_to_resume
from acp_session.values.record import SessionRecord
from acp_session.values.reply import Reply

_WRITE_EVERY = 0.02


def run(given: Given) -> None:
    policy = _policy(given["allow"])
    name, prompt = _runtime_and_prompt(given)

    async def work() -> int:
        asker = Asker() if has_a_person() else None
        take_turn = Session.prompt if given["json"] else _stream
        async with _session(name, given, permissions=policy, on_question=asker) as session:
            reply = await take_turn(session, prompt)
            while asker and (answers := await asker.late_answers()):
                reply = await take_turn(session, answers)
        if given["json"]:
            last = session.record.last_turn
            judged = {"verdict": last.verdict, "why": last.why} if last else {}
            print_json(record=session.record, **judged, **dict(reply))
        else:
            show_record(session.record, sys.stderr)
            show_ending(reply)
        return 0 if reply.stop_reason == "end_turn" else 1

    run_and_exit(work, as_json=given["json"])


def check(given: Given) -> None:
    async def work() -> int:
        async with _session(given["runtime"], given) as session:
            pass
        print_record(session.record, as_json=given["json"])
        return 0

    run_and_exit(work, as_json=given["json"])


def _runtime_and_prompt(given: Given) -> tuple[str | None, str]:
    words = given["words"]
    fewest = 1 if given["command"] is not None or given["resume"] is not None else 2
    if not fewest <= len(words) <= 2:
        raise click.UsageError("Give RUNTIME and PROMPT, with the prompt in quotes.")
    prompt = words[-1]
    if prompt == "-":
        try:
            prompt = sys.stdin.buffer.read().decode("utf-8-sig") if sys.stdin else ""
        except UnicodeDecodeError:
            raise click.UsageError("The prompt on stdin is not UTF-8.") from None
    if not prompt.strip():
        raise click.UsageError("The prompt is empty.")
    return (words[0] if len(words) == 2 else None), prompt


def _policy(allowed: tuple[str, ...]) -> Policy:
    kinds = [kind.strip() for listed in allowed for kind in listed.split(",")]
    try:
        return allow_all if set(kinds) == {"all"} else allow_kinds(*kinds)
    except ConfigurationError as error:
        raise click.UsageError(f"--allow: {error} For all of them, write --allow all.") from None


@asynccontextmanager
async def _session(
    name: str | None, given: Given, **keywords: Unpack[Keywords]
) -> AsyncIterator[Session]:
    file = setup.config_file(given)
    async with setup.store(given) as store, AsyncExitStack() as stack:
        if given.get("resume") is not None:
            keywords["resume"] = record = await record_to_resume(given["resume"], store, None)
            name = _runtime_of(record, given) if name is None else name
        runtime = setup.runtime(name, given, file)
        keywords |= {
            "model": given["model"],
            "effort": given["effort"],
            "mode": given["mode"],
            "role": setup.role(given, file),
            "cwd": given["cwd"],
            "transcript": given["transcript"],
            "store": store,
            "labels": setup.labels(given),
            "timeouts": setup.timeouts(given),
        }
        with activity(name_of(runtime)) as (keywords["on_step"], _):
            session = await stack.enter_async_context(open_session(runtime, **keywords))
        yield session


def _runtime_of(record: SessionRecord, given: Given) -> str | None:
    if record.configuration is None and given["command"] is given["launcher"] is None:
        # The kind's own command could run outside the container that the session was kept in.
        raise ConfigurationError(
            f"Session {record.id} ran on a command or launcher that is not stored. "
            "Give --command, --launcher or RUNTIME."
        )
    return record.configuration or record.kind


async def _stream(session: Session, prompt: str) -> Reply:
    """Text is gathered and written on a timer, since a write for each chunk is slow."""
    pieces: list[str] = []
    line_is_open, tail = False, ""
    message_id: MessageId = None

    def flush(*, end_line: bool = False) -> None:
        nonlocal line_is_open
        text = "".join(pieces)
        pieces.clear()
        line_is_open = not text.endswith("\n") if text else line_is_open
        if end_line and line_is_open:
            text, line_is_open = f"{text}\n", False
        if text:
            write(text, sys.stdout)

    async def flush_often() -> None:
        while True:
            await anyio.sleep(_WRITE_EVERY)
            flush()

    async with bare_task_group() as tasks:
        tasks.start_soon(flush_often)
        try:
            async with session.stream(prompt) as turn:
                async for update in turn:
                    if type(update) is AgentMessageChunk:
                        if update.message_id != message_id:
                            message_id = update.message_id
                            pieces.append(blank_line_after(tail))
                        pieces.append(text := update.text)
                        tail = text if len(text) > 1 else tail[-1:] + text
                    elif type(update) is ToolCall and message_id is None:
                        message_id = update.tool_call_id
                    elif type(update) is Notice and update.severity not in WARNING_SEVERITIES:
                        flush()
                        say(": ".join(filter(None, ("Notice", update.title, update.description))))
        finally:
            # If the timer's own write has failed, as on a closed pipe, so would this one.
            if not tasks.cancel_scope.cancel_called:
                tasks.cancel_scope.cancel()
                flush(end_line=True)
    return turn.reply
