"""Sessions for a server, which outlive the task that started them."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from threading import get_ident
from typing import Any, Self, Unpack

import anyio
from anyio.abc import TaskGroup

from acp_session.client.concurrency import bare_task_group, if_interrupted, require_thread
from acp_session.client.lifetime import Lifetime
from acp_session.client.opening import started
from acp_session.client.request import Keywords
from acp_session.client.session import Session
from acp_session.errors import ConfigurationError, SessionStateError
from acp_session.store.base import Store
from acp_session.values.runtime import Runtime, Timeouts
from acp_session.waking import Flag, deadline_after


class _Start:
    """One call of `Starter.start`.

    A session's `async with` block must be entered and left in the same task, so `own` runs as a
    task that lasts as long as the session.
    """

    def __init__(self) -> None:
        self.scope = anyio.CancelScope()
        self.settled = Flag()
        self.ended = Flag()
        self.session: Session | None = None
        self.failure: Exception | None = None
        self.lifetime: Lifetime | None = None

    async def own(
        self, slot: AbstractAsyncContextManager[Any], runtime: Runtime, keywords: Keywords
    ) -> None:
        try:
            with self.scope:
                async with slot, started(runtime, keywords) as (self.session, self.lifetime):
                    self.settled.set()
                    await self.lifetime.closed.until_set()
        except Exception as error:
            self.failure = error
            if self.lifetime:
                self.lifetime.inbox.fail(error)
        finally:
            self.settled.set()
            self.ended.set()


class Starter:
    """Starts sessions that any task may use and close, in any order. Its block closes the rest.

    Each session has its own agent process, so one's failure never touches another. With `limit`,
    `start` waits while that many are open. `store` and `timeouts` are the sessions' defaults.
    """

    def __init__(
        self,
        *,
        store: Store | None = None,
        limit: int | None = None,
        timeouts: Timeouts | None = None,
    ) -> None:
        if limit is not None and limit < 1:
            raise ConfigurationError("A starter's limit is at least 1, or None.")
        self._defaults: Keywords = {"store": store, "timeouts": timeouts}
        self._slots = nullcontext() if limit is None else anyio.Semaphore(limit)
        self._starts: set[_Start] = set()
        self._tasks: TaskGroup | None = None
        self._is_drained = False
        self._thread = get_ident()
        self._block: AbstractAsyncContextManager[None]

    async def __aenter__(self) -> Self:
        self._block, self._thread = self._running(), get_ident()
        self._is_drained = False
        await self._block.__aenter__()
        return self

    async def __aexit__(self, *error: Any) -> bool | None:
        return await self._block.__aexit__(*error)

    async def start(self, runtime: Runtime, **keywords: Unpack[Keywords]) -> Session:
        """Opens a session as `open_session` does. Close it with `aclose()`, or `async with`."""
        if self._tasks is None:
            raise SessionStateError("The starter is not running: use it inside `async with`.")
        require_thread(self._thread)
        if self._is_drained:
            raise SessionStateError("The starter was drained, and starts no more sessions.")
        start = _Start()
        self._starts.add(start)
        self._tasks.start_soon(self._own, start, runtime, self._defaults | keywords)
        try:
            await start.settled.until_set()
        except BaseException:
            start.scope.cancel()
            raise
        if start.session is None:
            raise start.failure or SessionStateError("The starter closed while a session started.")
        return start.session

    async def drain(self, seconds: float | None) -> None:
        """For a deploy. Refuses new starts and prompts, and closes each session as its turn ends.

        A turn that still runs after `seconds` is cancelled, with `cancelled_by="shutdown"`.
        """
        require_thread(self._thread)
        deadline, left, self._is_drained = deadline_after(seconds), list(self._starts), True
        for start in left:
            if start.lifetime and self._tasks:
                start.lifetime.stop_taking_turns()
                # In the starter's own tasks, so that it goes on if our caller is cancelled.
                self._tasks.start_soon(start.lifetime.drain, deadline)
            else:
                start.scope.cancel()
        for start in left:
            await start.ended.until_set()
        await _raise_any_failure(left)

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        def hurry() -> None:
            for start in self._starts:
                if start.lifetime:
                    start.lifetime.hurry()

        async with bare_task_group() as self._tasks:
            try:
                with if_interrupted(hurry):
                    yield
            finally:
                self._tasks = None
                left = list(self._starts)
                for start in left:
                    start.scope.cancel()
            with if_interrupted(hurry):
                for start in left:
                    if start.lifetime:
                        await start.lifetime.closed.until_set()
        await _raise_any_failure(left)

    async def _own(self, start: _Start, runtime: Runtime, keywords: Keywords) -> None:
        await start.own(self._slots, runtime, keywords)
        self._starts.discard(start)


async def _raise_any_failure(closed: list[_Start]) -> None:
    for start in closed:
        if start.session:
            await start.session.aclose()
