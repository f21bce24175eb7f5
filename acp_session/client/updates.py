"""Hands updates to their consumers: a turn's stream, and `on_update`."""

from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from inspect import isawaitable
from typing import Any, NamedTuple

import anyio

from acp_session.client.concurrency import failure_of_callback
from acp_session.protocol.updates import Update
from acp_session.waking import Signal

OnUpdate = Callable[[Update], Awaitable[object] | object]

PAUSE_AT_UPDATES = 1000
PAUSE_AT_BYTES = 4 * 2**20
MOST_UNREAD_UPDATES = 100_000
MOST_UNREAD_BYTES = 256 * 2**20
OVERFLOW = (
    f"it got more than {MOST_UNREAD_UPDATES:,} updates or {MOST_UNREAD_BYTES >> 20} MiB ahead of "
    "their reader, while another call kept us from pausing it"
)

# Tasks inherit it, so it also marks a task that `on_update` starts and then waits for.
_delivering: ContextVar[object] = ContextVar("acp_session_delivering", default=None)


class Notification(NamedTuple):
    """A notification for one of the caller's `Extensions.handlers`.

    It goes through the same queue as `on_update`'s updates, so it is delivered in order with them,
    counts towards pausing the reader, and is waited for at the close.
    """

    handler: Callable[[Any], Any]
    params: Any


class UpdateQueue:
    """The updates that one consumer has yet to read. It takes them in batches."""

    def __init__(self, on_room: Callable[[], None]) -> None:
        self.full = False
        self._updates: list[Update] = []
        self._size = 0
        self.closed = False
        self.arrived = Signal()
        self._on_room = on_room

    def __len__(self) -> int:
        return len(self._updates)

    @property
    def overflowing(self) -> bool:
        return len(self._updates) > MOST_UNREAD_UPDATES or self._size > MOST_UNREAD_BYTES

    def put(self, updates: list[Update], size: int) -> bool:
        """Returns whether there is room for more. Past `overflowing`, it keeps nothing."""
        if not (self.closed or (self.full and self.overflowing)):
            self._updates += updates
            self._size += size
            self.full = len(self._updates) >= PAUSE_AT_UPDATES or self._size >= PAUSE_AT_BYTES
            self.arrived.fire()
        return not self.full

    def take(self) -> list[Update]:
        updates, self._updates, self._size = self._updates, [], 0
        if self.full:
            self._make_room()
        return updates

    def close(self) -> None:
        """Takes no more. What it holds can still be read."""
        self.closed = True
        self._make_room()
        self.arrived.fire()

    def _make_room(self) -> None:
        self.full = False
        self._on_room()


class UpdateCallback:
    """Calls `on_update` in order, from a task of its own, so that a slow one blocks no answer."""

    def __init__(
        self,
        on_update: OnUpdate | None,
        on_room: Callable[[], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.queue = UpdateQueue(on_room)
        self._on_update = on_update or (lambda _: None)
        self._on_error = on_error
        self._batch: Iterator[Update | Notification] = iter(())
        self._taken = self._delivered = 0
        self._progress = Signal()
        self._running = anyio.CancelScope()

    @property
    def is_caller(self) -> bool:
        """Whether we are inside `on_update`, where waiting for it would never end."""
        return _delivering.get() is self._batch and self._delivered < self._taken

    async def run(self) -> None:
        with self._running:
            while not self.queue.closed:
                if not (batch := self.queue.take()):
                    await self.queue.arrived.wait()
                    continue
                self._taken += len(batch)
                self._batch = iter(batch)
                _delivering.set(self._batch)
                for update in self._batch:
                    try:
                        if isinstance(update, Notification):
                            result = update.handler(update.params)
                        else:
                            result = self._on_update(update)
                        if result is not None and isawaitable(result):
                            await result
                    except BaseException as error:
                        self._on_error(failure_of_callback(error))
                self._delivered = self._taken
                self._progress.fire()
        self._progress.fire()

    async def caught_up(self) -> None:
        """Returns when all that has arrived so far has been delivered."""
        goal = self._taken + len(self.queue)
        while self._delivered < goal and not self._running.cancel_called and not self.is_caller:
            await self._progress.wait()

    def stop(self) -> int:
        """Returns the number of updates that `on_update` will now never get."""
        self._running.cancel()
        self.queue.close()
        return len(list(self._batch)) + len(self.queue)
