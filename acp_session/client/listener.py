"""Calls `on_update`, in order and from a task of its own, so that a slow one blocks no answer."""

from collections.abc import Awaitable, Callable
from inspect import isawaitable

import anyio

from acp_session.client.mailbox import Mailbox
from acp_session.client.tasks import Signal, failure_of_callback
from acp_session.protocol.updates import Update

OnUpdate = Callable[[Update], Awaitable[object] | object]


class Listener:
    def __init__(
        self, on_update: OnUpdate, mailbox: Mailbox, on_error: Callable[[Exception], None]
    ) -> None:
        self.mailbox = mailbox
        self.changed = Signal()
        self._on_update = on_update
        self._on_error = on_error
        self._taken = 0
        self._delivered = 0
        self._task: int | None = None
        self._running = anyio.CancelScope()

    @property
    def is_caller(self) -> bool:
        """Whether we are inside `on_update`, where waiting for it would never end."""
        return anyio.get_current_task().id == self._task

    async def run(self) -> None:
        self._task = anyio.get_current_task().id
        with self._running:
            while True:
                while not self.mailbox.updates:
                    await self.changed.wait()
                batch = self.mailbox.take()
                self._taken += len(batch)
                await self._deliver(batch)
                self._delivered = self._taken
                self.changed.fire()
        self.changed.fire()

    async def caught_up(self) -> None:
        """Returns when all that has arrived so far has been delivered."""
        goal = self._taken + len(self.mailbox.updates)
        self.changed.fire()
        while self._delivered < goal and not self._running.cancel_called and not self.is_caller:
            await self.changed.wait()

    def stop(self) -> None:
        self._running.cancel()

    async def _deliver(self, batch: list[Update]) -> None:
        for update in batch:
            try:
                result = self._on_update(update)
                if result is not None and isawaitable(result):
                    await result
            except BaseException as error:
                self._on_error(failure_of_callback(error))
