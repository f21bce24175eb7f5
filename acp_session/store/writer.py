"""Writes records and offers, and lets one session at a time hold a conversation."""

from concurrent.futures import Future
from functools import partial
from zlib import crc32

from acp_session.store.database import WHOLE_STORE, Database, Sql
from acp_session.store.listing import Listing
from acp_session.store.schema import ADD_LABEL, STORE_FORMAT
from acp_session.store.turn_rows import label_keys, save_turn
from acp_session.values.offers import Offers
from acp_session.values.record import SessionRecord

OFFERS = "SELECT configuration, offers FROM acp_session_offers WHERE scope = ?"

_ADD_RECORD = f"""INSERT INTO acp_session_records
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {STORE_FORMAT}) ON CONFLICT DO NOTHING"""
_UPDATE_RECORD = """UPDATE acp_session_records
    SET updated_at = ?, record = ?, turn_count = ?, failed = ?
    WHERE scope = ? AND id = ? AND updated_at <= ?"""
_LINEAGE = "SELECT conversation, times_resumed FROM acp_session_records WHERE scope = ? AND id = ?"
_SAVE_OFFERS = """INSERT INTO acp_session_offers VALUES (?, ?, ?, ?)
    ON CONFLICT (scope, configuration) DO UPDATE
    SET kind = excluded.kind, offers = excluded.offers"""
_LATER_RESUME = """SELECT 1 FROM acp_session_records
    WHERE scope = ? AND conversation = ? AND times_resumed > ? AND id <> ? AND failed = 0 LIMIT 1"""
_RECORD = "SELECT id, record FROM acp_session_records WHERE scope = ? AND id = ?"


class Writer:
    """All that it does is safe to repeat."""

    def __init__(self, database: Database, scope: str) -> None:
        self._database = database
        self._scope = scope

    async def save(self, item: SessionRecord | Offers) -> None:
        await self._database.run(partial(self._save, item), writes=True)

    def hand_over(self, item: SessionRecord | Offers) -> Future[None]:
        """Starts a save that needs no event loop to finish."""
        return self._database.submit(partial(self._save, item), writes=True)

    async def take_over(self, earlier: SessionRecord, record: SessionRecord) -> bool:
        """Saves a resume's first record, unless the conversation has gone on from `earlier`."""
        scope, conversation = self._scope, record.conversation

        def take(sql: Sql) -> bool:
            with sql.transaction(_lock_of(conversation)):
                if sql(_LATER_RESUME, scope, conversation, earlier.times_resumed, record.id):
                    return False
                for stored in Listing(SessionRecord).read(sql(_RECORD, scope, earlier.id)):
                    if stored.with_its_turn_lost().turn_count > earlier.turn_count:
                        return False
                self._write(sql, record, conversation, record.times_resumed)
            return True

        return await self._database.run(take, writes=True)

    async def is_taken_over(self, conversation: str, times_resumed: int, id: str) -> bool:
        key = self._scope, conversation, times_resumed, id
        return bool(await self._database.run(lambda sql: sql(_LATER_RESUME, *key)))

    def _save(self, item: SessionRecord | Offers, sql: Sql) -> None:
        if isinstance(item, Offers):
            return self._learn(sql, item)
        # At a turn's start the turn before it is usually stored, so one statement is enough.
        if item.running_turn and self._update(sql, item, f" AND turn_count = {item.turn_count:d}"):
            return None
        conversation, times_resumed = item.conversation, item.times_resumed
        if item.conversation_id is None and item.resumed_from:
            # A record of format 1 knows only its parent.
            parent = sql(_LINEAGE, self._scope, item.resumed_from)
            conversation, times_resumed = parent[0] if parent else (conversation, 0)
            times_resumed += 1
        with sql.transaction(_lock_of(conversation)):
            return self._write(sql, item, conversation, times_resumed)

    def _write(self, sql: Sql, record: SessionRecord, conversation: str, resumes: int) -> None:
        if not self._update(sql, record):
            key, created_at = (self._scope, record.id), record.created_at.timestamp()
            row = record.session_id, created_at, record.updated_at.timestamp()
            lineage = conversation, resumes, record.turn_count, int(bool(record.failure))
            if sql.changes(_ADD_RECORD, *key, *row, record.model_dump_json(), *lineage):
                for label in label_keys(record.labels):
                    sql(ADD_LABEL, *key, label, created_at)
        if turn := record.last_turn:
            turn = turn.model_copy(update={"record_id": record.id, "role": record.role})
            save_turn(sql, self._scope, conversation, turn, record.labels)

    def _update(self, sql: Sql, record: SessionRecord, only_if: str = "") -> bool:
        time = record.updated_at.timestamp()
        values = time, record.model_dump_json(), record.turn_count, int(bool(record.failure))
        return sql.changes(_UPDATE_RECORD + only_if, *values, self._scope, record.id, time)

    def _learn(self, sql: Sql, seen: Offers) -> None:
        with sql.transaction(WHOLE_STORE):
            offers = stored_offers(sql, self._scope, name := seen.configuration or "").learn(seen)
            sql(_SAVE_OFFERS, self._scope, name, offers.kind, offers.model_dump_json())


def stored_offers(sql: Sql, scope: str, configuration: str) -> Offers:
    """Those that are damaged count as not seen, and so are learned again."""
    rows = sql(f"{OFFERS} AND configuration = ?", scope, configuration)
    return next(iter(Listing(Offers).read(rows)), Offers(configuration=configuration))


def _lock_of(conversation: str) -> int:
    return crc32(conversation.encode())
