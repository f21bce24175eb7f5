"""The store's SQL, which is the same for every database."""

from collections.abc import Iterable, Mapping
from copy import copy
from datetime import datetime
from functools import partial
from typing import Any, Self

import anyio
from pydantic import ValidationError

from acp_session.errors import ConfigurationError, explain
from acp_session.kind_names import canonical
from acp_session.store.audit import TurnSearch, timestamp
from acp_session.store.base import BRIEF_WAIT, checked_labels
from acp_session.store.database import WHOLE_STORE, Database, Sql
from acp_session.store.listing import Listing
from acp_session.store.turn_rows import LAST_NUMBER, label_keys
from acp_session.store.writer import OFFERS, Writer, stored_offers
from acp_session.values.offers import Offers
from acp_session.values.record import SessionRecord, TurnRecord, TurnSummary, Verdict

DEFAULT_SCOPE = "default"

_RECORDS = "SELECT record, conversation, times_resumed FROM acp_session_records WHERE scope = ?"
# A clock decides only between resumes of one record that have come equally far.
_LATEST = "ORDER BY failed, times_resumed DESC, turn_count DESC, updated_at DESC LIMIT 1"
_HAS_LABEL = """EXISTS (SELECT 1 FROM acp_session_labels other
    WHERE other.scope = listed.scope AND other.id = listed.id AND other.label = ?)"""
_ROWS_AT_ONCE = 500


class SqlStore:
    """A `Store` that connects on first use, and works in threads so as not to block the loop."""

    def __init__(self, database: Database, scope: str) -> None:
        self.scope = scope
        self._database = database

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._database.name!r}, scope={self.scope!r})"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        # A cancellation does not wait for the store, whose threads finish by themselves.
        is_cancelled = error is not None and not isinstance(error, Exception)
        with anyio.move_on_after(BRIEF_WAIT if is_cancelled else None):
            await self.aclose()

    def scoped(self, scope: str) -> Self:
        """The store of another organization, on the same connections."""
        other = copy(self)
        other.scope = scope
        return other

    async def aclose(self) -> None:
        """Finishes what has begun, and closes the connections. Further use opens them again."""
        await self._database.aclose()

    async def save_record(self, record: SessionRecord) -> None:
        """See `Store.save_record`."""
        await Writer(self._database, self.scope).save(record)

    async def find_record(self, id: str) -> SessionRecord | None:
        """See `Store.find_record`."""
        row = await self._database.run(lambda sql: self._find(sql, id))
        return self._record(row[0]) if row else None

    async def latest_record(self, id: str) -> SessionRecord | None:
        """The record that a resume continues from, given any id of its conversation."""

        def find(sql: Sql) -> Any:
            row = self._find(sql, id)
            if row is None:
                return None
            latest = sql(f"{_RECORDS} AND conversation = ? {_LATEST}", self.scope, row[1])
            return latest and (*latest[0], *sql(LAST_NUMBER, self.scope, row[1])[0])

        # As a writer, so that it comes after the saves that a cancelled close has left to finish.
        if not (found := await self._database.run(find, writes=True)):
            return None
        text, conversation, times_resumed, last_number = found
        record = self._record(text)
        lineage = {"conversation_id": conversation, "times_resumed": times_resumed}
        return record.model_copy(
            update=lineage | {"turn_count": max(record.turn_count, last_number)}
        )

    async def list_records(
        self,
        limit: int = 20,
        *,
        labels: Mapping[str, str] | None = None,
        before: SessionRecord | datetime | None = None,
    ) -> Listing[SessionRecord]:
        """The newest records that have all of `labels`. For the next page, `before` is the last."""
        start: tuple[float, str] = float("inf"), ""
        if isinstance(before, SessionRecord):
            start = before.created_at.timestamp(), before.id
        elif before is not None:
            start = timestamp(before, "before"), ""

        def read(sql: Sql) -> Listing[SessionRecord]:
            page, keys = self._page(sql, label_keys(checked_labels(labels)))
            return Listing(SessionRecord).fill(limit, start, partial(sql, page, self.scope, *keys))

        return await self._database.run(read)

    async def list_turns(self, id: str) -> Listing[TurnRecord]:
        """The turns of a whole conversation, in order, given any id of it."""
        turns = """SELECT 'turn ' || number, turn FROM acp_session_turns
            WHERE scope = ? AND conversation = ? ORDER BY number, record_id"""

        def read(sql: Sql) -> Listing[TurnRecord]:
            row = self._find(sql, id)
            return Listing(TurnRecord).read(sql(turns, self.scope, row[1]) if row else ())

        return await self._database.run(read)

    async def find_turns(
        self,
        limit: int = 20,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        role: str | None = None,
        labels: Mapping[str, str] | None = None,
        verdict: Verdict | Iterable[Verdict] | None = None,
        before: TurnRecord | None = None,
    ) -> Listing[TurnRecord]:
        """Turns of all conversations, newest first. For the next page, `before` is the last."""
        if not isinstance(before, TurnRecord | None):
            raise ConfigurationError("before is the last turn of a page. For a time, use until.")
        search = TurnSearch(self.scope, since, until, role, labels, verdict)
        return await self._database.run(lambda sql: search.page(sql, limit, before))

    async def summarize(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        role: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> list[TurnSummary]:
        """Counts and sums of turns, with a row for each role, model and effort."""
        return await self._database.run(TurnSearch(self.scope, since, until, role, labels).summary)

    async def delete_records(self, *, before: datetime) -> int:
        """Deletes the records last updated before then, with their turns. Returns their number."""
        limit = timestamp(before, "before")
        old = """SELECT id, conversation FROM acp_session_records
            WHERE scope = ? AND created_at < ? AND updated_at < ? ORDER BY created_at LIMIT ?"""
        turns = (
            "DELETE FROM acp_session_turns WHERE scope = ? AND record_id = ? AND conversation = ?"
        )

        def delete_some(sql: Sql) -> int:
            with sql.transaction(WHOLE_STORE):
                rows = [
                    (self.scope, *row) for row in sql(old, self.scope, limit, limit, _ROWS_AT_ONCE)
                ]
                sql.for_each(turns, rows)
                for table, id in (("turn_tags", "record_id"), ("labels", "id"), ("records", "id")):
                    delete = f"DELETE FROM acp_session_{table} WHERE scope = ? AND {id} = ?"
                    sql.for_each(delete, [row[:2] for row in rows])
            return len(rows)

        # In batches, so that sessions can save in between.
        deleted = 0
        while count := await self._database.run(delete_some, writes=True):
            deleted += count
        return deleted

    async def learn(self, seen: Offers) -> None:
        """See `Store.learn`."""
        if seen.configuration is None:
            raise ConfigurationError("Offers are learned by configuration, and these name none.")
        await Writer(self._database, self.scope).save(seen)

    async def forget_offers(self, configuration: str) -> None:
        """Takes a retired configuration's models out of `offers` and `offers_by_kind`."""
        delete = "DELETE FROM acp_session_offers WHERE scope = ? AND configuration = ?"

        def forget(sql: Sql) -> None:
            if not sql.changes(delete, self.scope, configuration):
                sql(delete, self.scope, canonical(configuration))

        await self._database.run(forget, writes=True)

    async def offers(self, configuration: str) -> Offers:
        """See `Store.offers`."""

        def read(sql: Sql) -> Offers:
            offers = stored_offers(sql, self.scope, configuration)
            return (
                offers
                if offers.seen_at
                else stored_offers(sql, self.scope, canonical(configuration))
            )

        return await self._database.run(read)

    async def offers_by_kind(self, kind: str) -> Offers:
        """See `Store.offers_by_kind`."""
        kind, of_kind = canonical(kind), f"{OFFERS} AND kind = ? ORDER BY configuration"
        return await self._database.run(
            lambda sql: Offers.of_kind(kind, Listing(Offers).read(sql(of_kind, self.scope, kind)))
        )

    def _find(self, sql: Sql, id: str) -> Any:
        rows = sql(f"{_RECORDS} AND id = ?", self.scope, id)
        rows = rows or sql(f"{_RECORDS} AND session_id = ? {_LATEST}", self.scope, id)
        return rows[0] if rows and id else None

    def _record(self, text: str) -> SessionRecord:
        try:
            return SessionRecord.model_validate_json(text)
        except ValidationError as error:
            raise self._database.unusable(f"a row is unreadable ({explain(error)})") from None

    def _page(self, sql: Sql, labels: list[str]) -> tuple[str, list[str]]:
        """The query for a page of records, and its labels with the rarest first, which leads."""

        def rough_count(label: str) -> int:
            some = "SELECT 1 FROM acp_session_labels WHERE scope = ? AND label = ? LIMIT ?"
            return int(
                sql(f"SELECT count(*) FROM ({some}) AS few", self.scope, label, _ROWS_AT_ONCE)[0][0]
            )

        record = (
            "SELECT record FROM acp_session_records WHERE scope = listed.scope AND id = listed.id"
        )
        table, text = ("labels", f"({record})") if labels else ("records", "record")
        conditions = ["scope = ?", "label = ?", *[_HAS_LABEL] * len(labels)][: len(labels) + 1]
        page = f"""SELECT id, {text}, created_at, id FROM acp_session_{table} listed
            WHERE {" AND ".join(conditions)} AND (created_at, id) < (?, ?)
            ORDER BY created_at DESC, id DESC LIMIT ?"""
        return page, sorted(labels, key=rough_count) if len(labels) > 1 else labels


def writer_of(store: object) -> Writer | None:
    """What a session can do with one of our stores, beyond the `Store` protocol."""
    return Writer(store._database, store.scope) if isinstance(store, SqlStore) else None
