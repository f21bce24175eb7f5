"""Saves one session's records and offers in order, behind whatever the session is doing."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup

from acp_session.errors import StoreError
from acp_session.log import Log
from acp_session.store.base import BRIEF_WAIT, Store, guarded
from acp_session.store.sql import writer_of
from acp_session.values.offers import Offers
from acp_session.values.record import SessionRecord
from acp_session.waking import Signal

RETRY_EVERY = 1.0

_Item = SessionRecord | Offers


class SaveQueue:
    """A queue of saves. One that fails stays at the front, and is retried until the close.

    Only the latest record of each turn is kept, so during an outage the queue grows by one record
    for each turn.
    """

    def __init__(self, store: Store, tasks: TaskGroup, timeout: float | None, log: Log) -> None:
        self._store = store
        self._tasks = tasks
        self._timeout = timeout
        self._log = log
        self._unsaved: dict[int | str, _Item] = {}
        self._handed_over: list[Future[None]] = []
        self._failure: StoreError | None = None
        self._give_up_at = float("inf")
        self._is_closed = self._is_trying = False
        # The scope of the task that is saving. `None` while there is no such task.
        self._working: anyio.CancelScope | None = None
        self._added = Signal()
        self._tried = Signal()

    def add(self, item: _Item) -> None:
        if isinstance(item, Offers):
            self._unsaved["offers"] = item
        else:
            self._unsaved.pop("a turn's start", None)
            self._unsaved["a turn's start" if item.running_turn else item.turn_count] = item
        self._is_trying = True
        self._added.fire()
        if self._working is None:
            self._working = anyio.CancelScope(deadline=self._give_up_at)
            self._tasks.start_soon(self._work, self._working)

    def close(self) -> None:
        """From now on a failure is final."""
        self._is_closed = True

    async def wait(self) -> StoreError | None:
        """Waits until all is saved, or returns why it is not."""
        while self._is_trying:
            await self._tried.wait()
        return self._failure

    async def wait_through_failures(self) -> None:
        while self._working:
            await self._tried.wait()

    async def wait_briefly(self) -> None:
        with anyio.move_on_after(BRIEF_WAIT):
            await self.wait()

    def hurry(self) -> None:
        """For a cancellation, which must not wait for a store that is stuck."""
        self._give_up_at = min(self._give_up_at, anyio.current_time() + BRIEF_WAIT)
        if self._working:
            self._working.deadline = self._give_up_at

    def when_all_is_written(self, callback: Callable[[], object]) -> None:
        """Calls back once no save is left to the store's own threads, maybe from one of those."""
        while self._handed_over:
            if not (save := self._handed_over.pop()).done():
                return save.add_done_callback(lambda _: self.when_all_is_written(callback))
        callback()
        return None

    async def _work(self, scope: anyio.CancelScope) -> None:
        try:
            with scope:
                while not await self._save_all() and not self._is_closed:
                    self._is_trying = False
                    self._tried.fire()
                    await self._added.wait_until(anyio.current_time() + RETRY_EVERY)
            if scope.cancelled_caught:
                await self._hand_over_the_rest()
        finally:
            self._note_lost(*self._unsaved.values())
            self._unsaved.clear()
            self._working, self._is_trying = None, False
            self._tried.fire()

    async def _save_all(self) -> bool:
        try:
            while self._unsaved:
                key, item = next(iter(self._unsaved.items()))
                await self._save(item)
                if self._unsaved.get(key) is item:
                    del self._unsaved[key]
        except StoreError as error:
            if not self._failure:
                self._log.warning("store_failed", error=type(error.__cause__ or error).__name__)
            self._failure = error
            return False
        self._failure = None
        return True

    async def _save(self, item: _Item) -> None:
        store = self._store
        saving = store.learn(item) if isinstance(item, Offers) else store.save_record(item)
        await guarded(saving, self._timeout)

    async def _hand_over_the_rest(self) -> None:
        def note_the_end(item: _Item, save: Future[None]) -> None:
            if save.exception():
                self._note_lost(item)

        if writer := writer_of(self._store):
            for key in list(self._unsaved):
                self._handed_over.append(save := writer.hand_over(item := self._unsaved.pop(key)))
                save.add_done_callback(partial(note_the_end, item))
        # A host's own store may finish a save that it has begun, though we cannot know that.
        for item in list(self._unsaved.values()):
            with suppress(StoreError), anyio.CancelScope() as begun:
                begun.cancel()
                await self._save(item)

    def _note_lost(self, *items: _Item) -> None:
        if records := [item for item in items if isinstance(item, SessionRecord)]:
            turns = {record.last_turn.number for record in records if record.last_turn}
            self._log.warning("saves_lost", turns=sorted(turns))
