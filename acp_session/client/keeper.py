"""Saves a session's record and offers, without letting a store's failure interrupt it."""

from collections.abc import Awaitable
from datetime import datetime
from typing import TypeVar

import anyio

import acp_session.log as log
from acp_session.client.tracker import Tracker
from acp_session.errors import StoreError
from acp_session.store.base import Store
from acp_session.values.record import SessionRecord
from acp_session.values.secrets import Secrets

_Result = TypeVar("_Result")


async def from_store(call: Awaitable[_Result], timeout: float | None) -> _Result:
    """A host's own store may hang, or raise anything. Either comes out as a `StoreError`."""
    try:
        with anyio.move_on_after(timeout):
            return await call
    except StoreError:
        raise
    except Exception as error:
        said = Secrets().mask(f"{type(error).__name__}: {error}")
        raise StoreError(f"The store failed with {said}") from error
    raise StoreError(f"The store did not answer in {timeout:g} s.")


class Keeper:
    def __init__(self, store: Store, tracker: Tracker, timeout: float | None) -> None:
        self.failure: StoreError | None = None
        self._store = store
        self._tracker = tracker
        self._timeout = timeout
        self._taught_at: datetime | None = None
        self._in_order = anyio.Lock()

    async def save(self, record: SessionRecord | None) -> None:
        """Saves the record and any new offers. `failure` holds the outcome of the last try."""
        async with self._in_order:
            try:
                await from_store(self._write(record), self._timeout)
                self.failure = None
            except StoreError as error:
                self.failure = error
                log.warning("store_failed", error=type(error.__cause__ or error).__name__)

    async def _write(self, record: SessionRecord | None) -> None:
        if record:
            await self._store.save_record(record)
        sightings, wanted = self._tracker.sightings, self._tracker.wanted
        if wanted.configuration and (seen_at := sightings.seen_at) != self._taught_at:
            await self._store.learn(sightings.offers(wanted))
            self._taught_at = seen_at
