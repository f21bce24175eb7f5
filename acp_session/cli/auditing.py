"""The command `audit`: which turns did not provably run as asked, and what each role cost."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from acp_session.cli import setup
from acp_session.cli.exiting import print_json, run_and_exit
from acp_session.cli.setup import Given
from acp_session.cli.terminal import say
from acp_session.cli.views import show_doubtful_turns, show_skipped, show_summary
from acp_session.errors import ConfigurationError
from acp_session.store.sql import SqlStore
from acp_session.values.record import TurnRecord

_PAGE = 1000


def audit(given: Given) -> None:
    async def work() -> int:
        since = None if given["since"] is None else _since(given["since"])
        filters = {"since": since, "role": given["role"], "labels": setup.labels(given)}
        if (
            (place := given["store"])
            and "://" not in place
            and not Path(place).expanduser().exists()
        ):
            # Such a store reads as empty, and a misspelt path must not pass the audit.
            raise ConfigurationError(f"There is no store {place}.")
        async with setup.store(given) as store:
            summary = await store.summarize(**filters)
            turns = await _that_did_not_hold(store, filters) if given["turns"] else None
        if given["json"]:
            print_json(summary=summary, **({} if turns is None else {"turns": turns}))
        elif not summary:
            say(f"No turns were found in {store!r}.")
        elif turns is None:
            show_summary(summary)
        elif turns:
            show_doubtful_turns(turns)
        else:
            say("Every turn that had a pin held.")
        return int(any(row.differed for row in summary))

    run_and_exit(work, as_json=given["json"])


async def _that_did_not_hold(store: SqlStore, filters: dict[str, Any]) -> list[TurnRecord]:
    turns: list[TurnRecord] = []
    while True:
        last = turns[-1] if turns else None
        page = await store.find_turns(
            _PAGE, verdict=("differed", "unproven"), before=last, **filters
        )
        show_skipped(page.skipped)
        turns += page
        if len(page) < _PAGE:
            return turns


def _since(typed: str) -> datetime:
    """A date or a time with no zone is in this host's."""
    text = typed.strip()
    with suppress(ValueError, OverflowError, OSError):
        if ago := re.fullmatch(r"([0-9]+)([dh])", text):
            hours = int(ago[1]) * (24 if ago[2] == "d" else 1)
            return datetime.now().astimezone() - timedelta(hours=hours)
        if re.match(r"\d\d:\d\d", text):
            today = datetime.combine(date.today(), time.fromisoformat(text)).astimezone()
            return today - timedelta(days=today > datetime.now().astimezone())
        return datetime.fromisoformat(text).astimezone()
    raise ConfigurationError(
        f"--since is like 7d, 24h, 2027-01-31 or 2027-01-31T09:00, not {typed!r}."
    )
