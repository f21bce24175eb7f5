"""Searches and sums over the turns of all conversations. `turn_rows.py` explains their table."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from math import inf
from typing import Any, get_args

from acp_session.errors import ConfigurationError
from acp_session.store.base import checked_labels
from acp_session.store.database import Sql
from acp_session.store.listing import Listing
from acp_session.store.turn_rows import EVERY_TURN, tags_of
from acp_session.values.record import TurnRecord, TurnSummary, Verdict

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

_ENOUGH_TO_COMPARE = 500
_COST_DIGITS = 9
_NEWEST_FIRST = "ORDER BY started_at DESC, record_id DESC, number DESC LIMIT ?"
# As a subquery with one value, this is looked up by its key and never planned as a join.
_HAS_TAG = """ AND (SELECT 1 FROM acp_session_turn_tags other
    WHERE other.scope = tagged.scope AND other.tag = ? AND other.verdict = tagged.verdict
    AND other.started_at = tagged.started_at AND other.record_id = tagged.record_id
    AND other.number = tagged.number) = 1"""
_TURN = """SELECT turn FROM acp_session_turns whole
    WHERE whole.scope = page.scope AND whole.conversation = page.conversation
    AND whole.number = page.number AND whole.record_id = page.record_id"""


class TurnSearch:
    """The turns that began from `since` and before `until`, with a role and labels if given."""

    def __init__(
        self,
        scope: str,
        since: datetime | None,
        until: datetime | None,
        role: str | None,
        labels: Mapping[str, str] | None,
        verdict: Verdict | Iterable[Verdict] | None = None,
    ) -> None:
        self._scope = scope
        self._since = -inf if since is None else timestamp(since, "since")
        self._until = inf if until is None else timestamp(until, "until")
        if not isinstance(role, str | None):
            raise ConfigurationError("role is a role's name.")
        self._tags = tags_of(role, checked_labels(labels)) or [EVERY_TURN]
        asked = (
            {verdict} if isinstance(verdict, str) else set(VERDICTS if verdict is None else verdict)
        )
        if not asked or not asked <= set(VERDICTS):
            raise ConfigurationError(f"verdict is one or more of: {', '.join(VERDICTS)}.")
        # They stand in the SQL's text, which is safe since they are our own words.
        self._verdicts = [f"'{known}'" for known in VERDICTS if known in asked]

    def page(self, sql: Sql, limit: int, before: TurnRecord | None) -> Listing[TurnRecord]:
        first, *others = self._rarest_first(sql)
        start: tuple[float, str, int] = self._until, "", 0
        if before:
            start = min(
                start, (before.started_at.timestamp(), before.record_id or "", before.number)
            )
        # Each verdict's rows are in order of time, so each gives its newest, and those are merged.
        merged = " UNION ALL ".join(
            f"""SELECT * FROM (
                SELECT scope, conversation, started_at, record_id, number
                FROM acp_session_turn_tags tagged
                WHERE scope = ? AND tag = ? AND verdict = {verdict} AND started_at >= ?
                {_HAS_TAG * len(others)} AND (started_at, record_id, number) < (?, ?, ?)
                {_NEWEST_FIRST}) AS newest"""
            for verdict in self._verdicts
        )
        query = f"""SELECT record_id || ' turn ' || number, coalesce(({_TURN}), ''),
            started_at, record_id, number
            FROM (SELECT * FROM ({merged}) AS merged {_NEWEST_FIRST}) AS page {_NEWEST_FIRST}"""

        def read(*after_and_count: object) -> list[Any]:
            each = self._scope, first, self._since, *others, *after_and_count
            return sql(query, *each * len(self._verdicts), *after_and_count[-1:] * 2)

        return Listing(TurnRecord).fill(limit, start, read)

    def summary(self, sql: Sql) -> list[TurnSummary]:
        first, *others = self._rarest_first(sql)
        query = f"""SELECT grouped_by, verdict, count(*), sum(tokens), sum(cost)
            {self._under_a_tag()}{_HAS_TAG * len(others)} GROUP BY grouped_by, verdict"""
        counts: defaultdict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)
        costs: defaultdict[tuple[Any, ...], dict[str, float]] = defaultdict(dict)
        rows = sql(query, self._scope, first, self._since, self._until, *others)
        for grouped_by, verdict, turns, tokens, cost in rows:
            role, model, effort, currency = json.loads(grouped_by)
            key, without_cost = (role, model, effort), turns if currency is None else 0
            counts[key].update({verdict: turns} if verdict != "unpinned" else {})
            counts[key].update(turns=turns, tokens=int(tokens), without_cost=without_cost)
            if currency is not None:
                costs[key][currency] = round(costs[key].get(currency, 0) + cost, _COST_DIGITS)
        return [
            TurnSummary(role=key[0], model=key[1], effort=key[2], cost=costs[key], **counts[key])
            for key in sorted(counts, key=lambda key: [(name is None, name) for name in key])
        ]

    def _under_a_tag(self) -> str:
        return f"""FROM acp_session_turn_tags tagged WHERE scope = ? AND tag = ?
            AND verdict IN ({", ".join(self._verdicts)}) AND started_at >= ? AND started_at < ?"""

    def _rarest_first(self, sql: Sql) -> list[str]:
        """The first tag's rows are read, and each is checked for the other tags."""
        count = f"SELECT count(*) FROM (SELECT 1 {self._under_a_tag()} LIMIT ?) AS few"

        def rough_count(tag: str) -> int:
            [(found,)] = sql(count, self._scope, tag, self._since, self._until, _ENOUGH_TO_COMPARE)
            return int(found)

        return sorted(self._tags, key=rough_count) if len(self._tags) > 1 else self._tags


def timestamp(time: datetime, name: str) -> float:
    if not isinstance(time, datetime) or time.tzinfo is None:
        raise ConfigurationError(
            f"{name} is a datetime with a time zone, such as datetime.now(UTC)."
        )
    return time.timestamp()
