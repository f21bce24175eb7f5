"""Answers a session's permission requests, each exactly once."""

from collections import deque
from collections.abc import Callable
from typing import Any

import anyio

from acp_session.client.channel import Channel
from acp_session.client.policies import Policy, Rule, option_for
from acp_session.client.tasks import failure_of_callback
from acp_session.protocol.permissions import PermissionOption, PermissionRequest, outcome
from acp_session.transport.framing import LimitExceeded

MOST_OPEN_REQUESTS = 1000


class Permissions:
    def __init__(
        self,
        channel: Channel,
        policy: Policy,
        on_answer: Callable[[PermissionRequest, bool], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.open: dict[anyio.CancelScope, Any] = {}
        self._channel = channel
        self._policy = policy
        self._on_answer = on_answer
        self._on_error = on_error
        self._undecided: deque[tuple[anyio.CancelScope, PermissionRequest]] = deque()
        self._spare: anyio.Event | None = None
        self._closed = False

    def ask(self, id: Any, request: PermissionRequest) -> None:
        if isinstance(self._policy, Rule):
            self._answer(id, request, option_for(self._policy.allows(request), request))
            return
        if len(self.open) >= MOST_OPEN_REQUESTS:
            raise LimitExceeded(f"had more than {MOST_OPEN_REQUESTS:,} permission requests open")
        deciding = anyio.CancelScope()
        self.open[deciding] = id
        self._undecided.append((deciding, request))
        if self._spare:
            self._spare.set()
            self._spare = None
        else:
            self._channel.tasks.start_soon(self._work)

    def withdraw(self, id: Any) -> None:
        for deciding in [scope for scope, its_id in self.open.items() if its_id == id]:
            self._stop(deciding)

    def withdraw_all(self) -> None:
        for deciding in list(self.open):
            self._stop(deciding)

    def close(self) -> None:
        self.withdraw_all()
        self._closed = True
        if self._spare:
            self._spare.set()

    def _stop(self, deciding: anyio.CancelScope) -> None:
        deciding.cancel()
        self._channel.connection.respond(self.open.pop(deciding), outcome(None))

    async def _work(self) -> None:
        """Each request has a task. One stays as a spare: waking it is faster than starting one."""
        while self._undecided:
            await self._decide(*self._undecided.popleft())
            if self._spare or self._closed:
                return
            self._spare = anyio.Event()
            await self._spare.wait()

    async def _decide(self, deciding: anyio.CancelScope, request: PermissionRequest) -> None:
        option = failure = None
        with deciding:
            try:
                if deciding in self.open:
                    option = option_for(await self._policy(request), request)
            except BaseException as error:
                option, failure = request.once(allow=False), failure_of_callback(error)
        if deciding in self.open:
            self._answer(self.open.pop(deciding), request, option)
        if failure:
            self._on_error(failure)

    def _answer(self, id: Any, request: PermissionRequest, option: PermissionOption | None) -> None:
        self._channel.connection.respond(id, outcome(option))
        self._on_answer(request, option is not None and option.allows)
