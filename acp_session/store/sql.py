"""The store's SQL, which is the same for every database."""

from collections.abc import Iterable, Mapping
from copy import copy
from datetime import datetime
from typing import Any, Self, TypeVar
from zlib import crc32

import anyio
from pydantic import ValidationError

from acp_session.errors import ConfigurationError, explain
from acp_session.kind_names import canonical
from acp_session.log import Log
from acp_session.store.database import WHOLE_STORE, Database, Sql
from acp_session.store.save_queue import BRIEF_WAIT
from acp_session.store.schema import ADD_LABEL, label_keys
from acp_session.values.offers import Offers
from acp_session.values.record import SessionRecord, TurnRecord

DEFAULT_SCOPE = "default"

_SAVE_RECORD = """INSERT INTO acp_session_records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (scope, id) DO UPDATE SET updated_at = excluded.updated_at,
    record = excluded.record, turn_count = excluded.turn_count, failed = excluded.failed
    WHERE acp_session_records.updated_at <= excluded.updated_at"""
_SAVE_TURN = "INSERT INTO acp_session_turns VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
_SAVE_OFFERS = """INSERT INTO acp_session_offers VALUES (?, ?, ?, ?)
    ON CONFLICT (scope, configuration) DO UPDATE
    SET kind = excluded.kind, offers = excluded.offers"""
_RECORDS = "SELECT record, conversation, times_resumed FROM acp_session_records WHERE scope = ?"
# A clock decides only between resumes of one record that have come equally far.
_LATEST = "ORDER BY failed, times_resumed DESC, turn_count DESC, updated_at DESC LIMIT 1"
_OFFERS = "SELECT configuration, offers FROM acp_session_offers WHERE scope = ?"
_HAS_LABEL = """EXISTS (SELECT 1 FROM acp_session_labels other
    WHERE other.scope = listed.scope AND other.id = listed.id AND other.label = ?)"""
_ROWS_AT_ONCE = 500

_Stored = TypeVar("_Stored", SessionRecord, TurnRecord, Offers)


class Listing(list[_Stored]):
    """What could be read. `skipped` names the rows that are damaged, or from a newer release."""

    def __init__(self, stored: type[_Stored]) -> None:
        self.skipped: list[str] = []
        self._stored: type[_Stored] = stored

    def read(self, rows: Iterable[Any]) -> Self:
        for name, text, *_ in rows:
            try:
                self.append(self._stored.model_validate_json(text))
            except ValidationError:
                self.skipped.append(name)
                Log().warning("row_skipped", what=self._stored.__name__, id=name)
        return self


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

        def save(sql: Sql) -> None:
            key, created_at = (self.scope, record.id), record.created_at.timestamp()
            conversation, times_resumed = record.conversation, record.times_resumed
            if record.conversation_id is None and record.resumed_from:
                # A record of format 1 knows only its parent.
                parent = sql(f"{_RECORDS} AND id = ?", self.scope, record.resumed_from)
                conversation, times_resumed = parent[0][1:] if parent else (conversation, 0)
                times_resumed += 1
            row = record.session_id, created_at, record.updated_at.timestamp()
            lineage = conversation, times_resumed, record.turn_count, int(bool(record.failure))
            with sql.transaction(crc32(conversation.encode())):
                sql(_SAVE_RECORD, *key, *row, record.model_dump_json(), *lineage)
                for label in label_keys(record.labels):
                    sql(ADD_LABEL, *key, label, created_at)
                if turn := record.last_turn:
                    text = turn.model_dump_json()
                    sql(_SAVE_TURN, self.scope, conversation, turn.number, record.id, text)

        await self._database.run(save, writes=True)

    async def find_record(self, id: str) -> SessionRecord | None:
        """See `Store.find_record`."""
        row = await self._database.run(lambda sql: self._find(sql, id))
        return self._record(row[0]) if row else None

    async def latest_record(self, id: str) -> SessionRecord | None:
        """The record that a resume continues from, given any id of its conversation."""

        def find(sql: Sql) -> Any:
            row = self._find(sql, id)
            return row and sql(f"{_RECORDS} AND conversation = ? {_LATEST}", self.scope, row[1])

        # As a writer, so that it comes after the saves that a cancelled close has left to finish.
        rows = await self._database.run(find, writes=True)
        for text, conversation, times_resumed in rows or ():
            lineage = {"conversation_id": conversation, "times_resumed": times_resumed}
            return self._record(text).model_copy(update=lineage)
        return None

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
            start = _timestamp(before), ""

        def read(sql: Sql) -> Listing[SessionRecord]:
            page, keys = self._page(sql, label_keys(labels or {}))
            found, after = Listing(SessionRecord), start
            while (missing := limit - len(found)) > 0:
                rows = sql(page, self.scope, *keys, *after, missing)
                found.read(rows)
                if len(rows) < missing:
                    break
                after = rows[-1][2], rows[-1][0]
            return found

        return await self._database.run(read)

    async def list_turns(self, id: str) -> Listing[TurnRecord]:
        """The turns of a whole conversation, in order, given any id of it."""
        turns = """SELECT 'turn ' || number, turn FROM acp_session_turns
            WHERE scope = ? AND conversation = ? ORDER BY number, record_id"""

        def read(sql: Sql) -> Listing[TurnRecord]:
            row = self._find(sql, id)
            return Listing(TurnRecord).read(sql(turns, self.scope, row[1]) if row else ())

        return await self._database.run(read)

    async def delete_records(self, *, before: datetime) -> int:
        """Deletes the records last updated before then, with their turns. Returns their number."""
        limit = _timestamp(before)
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
                for table in ("acp_session_labels", "acp_session_records"):
                    delete = f"DELETE FROM {table} WHERE scope = ? AND id = ?"
                    sql.for_each(delete, [row[:2] for row in rows])
            return len(rows)

        # In batches, so that sessions can save in between.
        deleted = 0
        while count := await self._database.run(delete_some, writes=True):
            deleted += count
        return deleted

    async def learn(self, seen: Offers) -> None:
        """See `Store.learn`."""
        if (configuration := seen.configuration) is None:
            raise ConfigurationError("Offers are learned by configuration, and these name none.")

        def merge(sql: Sql) -> None:
            with sql.transaction(WHOLE_STORE):
                offers = self._offers(sql, configuration).learn(seen)
                sql(_SAVE_OFFERS, self.scope, configuration, offers.kind, offers.model_dump_json())

        await self._database.run(merge, writes=True)

    async def offers(self, configuration: str) -> Offers:
        """See `Store.offers`."""

        def read(sql: Sql) -> Offers:
            offers = self._offers(sql, configuration)
            return offers if offers.seen_at else self._offers(sql, canonical(configuration))

        return await self._database.run(read)

    async def offers_by_kind(self, kind: str) -> Offers:
        """See `Store.offers_by_kind`."""
        kind, of_kind = canonical(kind), f"{_OFFERS} AND kind = ? ORDER BY configuration"
        return await self._database.run(
            lambda sql: Offers.of_kind(kind, Listing(Offers).read(sql(of_kind, self.scope, kind)))
        )

    def _offers(self, sql: Sql, configuration: str) -> Offers:
        """Those that are damaged count as not seen, and so are learned again."""
        rows = sql(f"{_OFFERS} AND configuration = ?", self.scope, configuration)
        return next(iter(Listing(Offers).read(rows)), Offers(configuration=configuration))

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
        page = f"""SELECT id, {text}, created_at FROM acp_session_{table} listed
            WHERE {" AND ".join(conditions)} AND (created_at, id) < (?, ?)
            ORDER BY created_at DESC, id DESC LIMIT ?"""
        return page, sorted(labels, key=rough_count) if len(labels) > 1 else labels


def _timestamp(time: datetime) -> float:
    if not isinstance(time, datetime) or time.tzinfo is None:
        raise ConfigurationError(
            "before is a datetime with a time zone, such as datetime.now(UTC)."
        )
    return time.timestamp()
