"""Saves one session's records and offers in order, behind whatever the session is doing."""

from collections import deque

import anyio
from anyio.abc import TaskGroup

from acp_session.errors import StoreError
from acp_session.log import Log
from acp_session.store.base import Store, guarded
from acp_session.values.offers import Offers
from acp_session.values.record import SessionRecord

BRIEF_WAIT = 0.25


class SaveQueue:
    """What fails to be saved stays first in the queue, and is tried again with the next."""

    def __init__(self, store: Store, tasks: TaskGroup, timeout: float | None, log: Log) -> None:
        self._store = store
        self._tasks = tasks
        self._timeout = timeout
        self._log = log
        self._unsaved: deque[SessionRecord | Offers] = deque()
        self._failure: StoreError | None = None
        self._working = anyio.CancelScope()
        self._give_up_at = float("inf")
        # Set when the task that is saving has ended. `None` while there is no such task.
        self._done: anyio.Event | None = None

    def add(self, item: SessionRecord | Offers) -> None:
        self._unsaved.append(item)
        if self._done is None:
            self._done = anyio.Event()
            self._working = anyio.CancelScope(deadline=self._give_up_at)
            self._tasks.start_soon(self._work, self._done)

    async def wait(self) -> StoreError | None:
        """Waits until all is saved, or returns why it is not."""
        if self._done:
            await self._done.wait()
        return self._failure

    async def wait_briefly(self) -> None:
        with anyio.move_on_after(BRIEF_WAIT):
            await self.wait()

    def hurry(self) -> None:
        """For a cancellation, which must not wait for a store that is stuck."""
        self._give_up_at = min(self._give_up_at, anyio.current_time() + BRIEF_WAIT)
        self._working.deadline = self._give_up_at

    async def _work(self, done: anyio.Event) -> None:
        try:
            with self._working:
                while self._unsaved:
                    await self._save(self._unsaved[0])
                    self._unsaved.popleft()
                self._failure = None
            if self._unsaved:
                await self._hand_over_the_rest()
        except StoreError as error:
            self._failure = error
            self._log.warning("store_failed", error=type(error.__cause__ or error).__name__)
        finally:
            self._done = None
            done.set()

    async def _save(self, item: SessionRecord | Offers) -> None:
        store = self._store
        saving = store.learn(item) if isinstance(item, Offers) else store.save_record(item)
        await guarded(saving, self._timeout)

    async def _hand_over_the_rest(self) -> None:
        """Begins each save and leaves it: our own stores finish what they have begun."""
        while self._unsaved:
            with anyio.CancelScope() as begun:
                begun.cancel()
                await self._save(self._unsaved.popleft())
