"""A turn as its caller sees it."""

from collections.abc import Awaitable, Callable, Iterator
from math import inf
from typing import Self

import anyio

from acp_session.client.inbox import Inbox
from acp_session.client.progress import Progress
from acp_session.client.tasks import deadline_after
from acp_session.errors import SessionStateError
from acp_session.protocol.updates import Update
from acp_session.transport.connection import Connection
from acp_session.values.reply import Reply
from acp_session.values.runtime import Timeouts

_STEP = "session/prompt"


class Turn:
    """The updates of one turn, in order. A failed turn raises after the last of them."""

    def __init__(
        self,
        progress: Progress,
        inbox: Inbox,
        connection: Connection,
        timeouts: Timeouts,
        retry: Callable[[Progress], Awaitable[Progress | None]],
        conclude: Callable[[Progress], Awaitable[Reply]],
    ) -> None:
        self._progress = progress
        self._inbox = inbox
        self._connection = connection
        self._timeouts = timeouts
        self._retry = retry
        self._conclude = conclude
        self._batch: Iterator[Update] = iter(())
        self._concluded = False
        self._reply: Reply | None = None

    @property
    def reply(self) -> Reply:
        """How the turn ended. It is there once the last update is read, or the block is left."""
        if self._reply is None:
            raise SessionStateError("The turn has no reply: it is still running, or it failed.")
        return self._reply

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Update:
        for update in self._batch:
            return update
        while not self._concluded:
            await self._wait()
            if (mailbox := self._progress.mailbox) and mailbox.updates:
                self._batch = iter(mailbox.take())
                return next(self._batch)
            if again := await self._retry(self._progress):
                self._progress = again
            else:
                await self._finish()
        raise StopAsyncIteration

    async def _leave(self, *, in_a_hurry: bool) -> None:
        """Cancels the turn if it still runs, and waits a bounded time for it to end."""
        if self._concluded:
            return
        self._inbox.stop_filling(self._progress.mailbox)
        self._progress.mailbox, self._batch = None, iter(())
        self._inbox.cancel()
        try:
            with anyio.CancelScope(shield=True):
                await self._wait()
        finally:
            self._inbox.end(self._progress)
        if in_a_hurry:
            # An exception is on its way out, and must not wait for `on_update`.
            self._progress.limit_at = -inf
        await self._finish()

    async def _finish(self) -> None:
        self._concluded = True
        self._reply = await self._conclude(self._progress)

    async def _wait(self) -> None:
        """Returns when the turn has updates to read or is over. Enforces every time limit."""
        turn = self._progress
        # While the consumer was busy, reading may have paused; that is not the agent's silence.
        waiting_since = anyio.current_time()
        # If the loop was blocked past a deadline, what we waited for may have come in time.
        if turn.answered or turn.cancelled:
            self._connection.catch_up()
        while not turn.over:
            deadline = self._enforce_limits(turn, waiting_since)
            if turn.over or (turn.mailbox and turn.mailbox.updates):
                break
            await turn.changed.wait(deadline)
            if anyio.current_time() >= deadline:
                self._connection.catch_up()

    def _enforce_limits(self, turn: Progress, waiting_since: float) -> float:
        """Acts on a limit that has passed, and returns when to look again."""
        now, idle = anyio.current_time(), self._timeouts.idle
        if turn.answered or turn.cancelled:
            end_at = turn.settled_at if turn.answered else turn.give_up_at
            if now >= end_at:
                self._inbox.end(turn)
            return end_at

        idle_at = inf if idle is None else max(turn.heard_at, waiting_since) + idle
        if now >= turn.limit_at:
            what = f"the turn took more than {self._timeouts.turn:g} s"
            self._inbox.fail(self._connection.witness.timed_out(_STEP, what, "turn"))
        elif now >= idle_at:
            if self._inbox.tools.left_open() or self._inbox.permissions.open or self._inbox.behind:
                return min(turn.limit_at, deadline_after(idle))
            what = f"it was silent for {idle:g} s in a turn"
            self._inbox.fail(self._connection.witness.timed_out(_STEP, what, "idle"))
        return min(turn.limit_at, idle_at)
