"""Sessions for a server, which outlive the task that started them."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Self, Unpack

import anyio
from anyio.abc import TaskGroup

from acp_session.client.keywords import Keywords
from acp_session.client.opening import started
from acp_session.client.session import Session
from acp_session.client.tasks import bare_task_group
from acp_session.errors import ConfigurationError, SessionStateError
from acp_session.store.base import Store
from acp_session.values.runtime import Runtime, Timeouts


@dataclass(eq=False)
class _Start:
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    settled: anyio.Event = field(default_factory=anyio.Event)
    session: Session | None = None
    failure: Exception | None = None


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
        self._block: AbstractAsyncContextManager[None]

    async def __aenter__(self) -> Self:
        self._block = self._running()
        await self._block.__aenter__()
        return self

    async def __aexit__(self, *error: Any) -> bool | None:
        return await self._block.__aexit__(*error)

    async def start(self, runtime: Runtime, **keywords: Unpack[Keywords]) -> Session:
        """Opens a session as `open_session` does. Close it with `aclose()`, or `async with`."""
        if self._tasks is None:
            raise SessionStateError("The starter is not running: use it inside `async with`.")
        start = _Start()
        self._starts.add(start)
        self._tasks.start_soon(self._own, start, runtime, self._defaults | keywords)
        try:
            await start.settled.wait()
        except BaseException:
            start.scope.cancel()
            raise
        if start.session is None:
            raise start.failure or SessionStateError("The starter closed while a session started.")
        return start.session

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        async with bare_task_group() as self._tasks:
            try:
                yield
            finally:
                self._tasks = None
                left = list(self._starts)
                for start in left:
                    start.scope.cancel()
        for start in left:
            if start.session:
                await start.session.aclose()

    async def _own(self, start: _Start, runtime: Runtime, keywords: Keywords) -> None:
        """A block must be entered and left in one task, and this is that task."""
        try:
            with start.scope:
                async with self._slots, started(runtime, keywords) as start.session:
                    start.settled.set()
                    await start.session._conversation.closed.wait()
        except Exception as error:
            start.failure = error
            if start.session:
                start.session._conversation.inbox.fail(error)
        finally:
            start.settled.set()
            self._starts.discard(start)
