"""The store's SQL, which is the same for every database."""

from copy import copy
from functools import partial
from typing import Self, TypeVar

from pydantic import ValidationError

from acp_session.errors import ConfigurationError, explain
from acp_session.kind_names import canonical
from acp_session.store.database import Database
from acp_session.values.offers import Offers
from acp_session.values.record import SessionRecord

DEFAULT_SCOPE = "default"

_SAVE_RECORD = """INSERT INTO acp_session_records VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (scope, id) DO UPDATE SET updated_at = excluded.updated_at, record = excluded.record
    WHERE acp_session_records.updated_at <= excluded.updated_at"""
_SAVE_OFFERS = """INSERT INTO acp_session_offers VALUES (?, ?, ?, ?)
    ON CONFLICT (scope, configuration) DO UPDATE
    SET kind = excluded.kind, offers = excluded.offers"""
_RECORDS = "SELECT record FROM acp_session_records WHERE scope = ?"
_OFFERS = "SELECT offers FROM acp_session_offers WHERE scope = ?"

_Stored = TypeVar("_Stored", SessionRecord, Offers)


class SqlStore:
    """A `Store` that connects on first use, and works in threads so as not to block the loop."""

    def __init__(self, database: Database, scope: str) -> None:
        self.scope = scope
        self._database = database

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._database.name!r}, scope={self.scope!r})"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def scoped(self, scope: str) -> Self:
        """The store of another organization, on the same connection."""
        other = copy(self)
        other.scope = scope
        return other

    async def aclose(self) -> None:
        """Closes the connection. Further use opens it again."""
        await self._database.aclose()

    async def save_record(self, record: SessionRecord) -> None:
        """See `Store.save_record`."""
        times = record.created_at.timestamp(), record.updated_at.timestamp()
        row = self.scope, record.id, record.session_id, *times, record.model_dump_json()
        await self._database.run(partial(self._database.execute, _SAVE_RECORD, *row))

    async def find_record(self, id: str) -> SessionRecord | None:
        """See `Store.find_record`."""
        by_session = f"{_RECORDS} AND session_id = ? ORDER BY created_at DESC LIMIT 1"
        found = await self._database.run(
            lambda: (
                self._select(SessionRecord, f"{_RECORDS} AND id = ?", id)
                or self._select(SessionRecord, by_session, id)
            )
        )
        return found[0] if found else None

    async def list_records(self, limit: int = 20) -> list[SessionRecord]:
        """See `Store.list_records`."""
        sql = f"{_RECORDS} ORDER BY created_at DESC LIMIT ?"
        return await self._database.run(lambda: self._select(SessionRecord, sql, max(limit, 0)))

    async def learn(self, seen: Offers) -> None:
        """See `Store.learn`."""
        if (configuration := seen.configuration) is None:
            raise ConfigurationError("Offers are learned by configuration, and these name none.")

        def merge() -> None:
            with self._database.writing():
                offers = self._offers(configuration).learn(seen)
                row = self.scope, configuration, offers.kind, offers.model_dump_json()
                self._database.execute(_SAVE_OFFERS, *row)

        await self._database.run(merge)

    async def offers(self, configuration: str) -> Offers:
        """See `Store.offers`."""

        def read() -> Offers:
            offers = self._offers(configuration)
            return offers if offers.seen_at else self._offers(canonical(configuration))

        return await self._database.run(read)

    async def offers_by_kind(self, kind: str) -> Offers:
        """See `Store.offers_by_kind`."""
        kind = canonical(kind)
        sql = f"{_OFFERS} AND kind = ? ORDER BY configuration"
        return await self._database.run(
            lambda: Offers.of_kind(kind, self._select(Offers, sql, kind))
        )

    def _offers(self, configuration: str) -> Offers:
        found = self._select(Offers, f"{_OFFERS} AND configuration = ?", configuration)
        return found[0] if found else Offers(configuration=configuration)

    def _select(self, stored: type[_Stored], sql: str, *parameters: object) -> list[_Stored]:
        rows = self._database.execute(sql, self.scope, *parameters)
        try:
            return [stored.model_validate_json(text) for (text,) in rows]
        except ValidationError as error:
            raise self._database.unusable(f"a row is unreadable ({explain(error)})") from None
