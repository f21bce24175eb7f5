"""The calls that we make of one agent: what it supports, its time limits, and signing in."""

from collections.abc import Callable
from typing import Any, TypeVar

import anyio

from acp_session.client.router import Router
from acp_session.dialects import dialect_for
from acp_session.errors import (
    SignInRequiredError,
    UnsupportedError,
)
from acp_session.protocol import requests
from acp_session.protocol.answers import (
    Greeting,
    read_greeting,
)
from acp_session.protocol.base import Json
from acp_session.protocol.requests import Call
from acp_session.transport.agent_errors import AgentErrors
from acp_session.transport.launch import Plan
from acp_session.transport.link import Link
from acp_session.transport.recorder import Recorder
from acp_session.transport.rpc import JsonRpc
from acp_session.values.runtime import Timeouts

OnStep = Callable[[str], object]

_Result = TypeVar("_Result")


class Connection:
    """ACP over JSON-RPC. An agent's sessions share it, and run their own tasks in `tasks`."""

    def __init__(
        self,
        plan: Plan,
        link: Link,
        errors: AgentErrors,
        recorder: Recorder | None,
        on_step: OnStep | None,
    ) -> None:
        self.pid = link.pid
        self.errors = errors
        self.router = Router(plan.log)
        self.rpc = JsonRpc(link, self.router, errors, recorder, plan.log)
        self.log = plan.log
        self.tasks = anyio.create_task_group()
        self.advertised: Json = {}
        self.greeting = Greeting()
        self.dialect = dialect_for(plan.kind, None)
        self.environment = {} if plan.config.in_process else plan.environment
        # Counts the calls that may have reset any session's settings with no report.
        self.disturbances = 0
        self._plan = plan
        self._on_step = on_step

    @property
    def can_close_sessions(self) -> bool:
        return self.supports(requests.close_session(""))

    @property
    def can_sign_in(self) -> bool:
        """Agents store what they are given, so it takes the caller's word."""
        return self._plan.config.auth is not None

    def announce(self, step: str) -> None:
        if self._on_step:
            self._on_step(step)

    def supports(self, call: Call) -> bool:
        return self.greeting.features.issuperset(call.needs)

    def require(self, call: Call) -> None:
        for need in call.needs:
            if need not in self.greeting.features:
                raise self.errors.error(UnsupportedError, call.method, f"does not support {need}.")

    async def initialize(self, capabilities: Json, timeouts: Timeouts) -> None:
        self.advertised = capabilities
        self.announce("starting")
        call = requests.initialize(capabilities)
        self.greeting = await self.rpc.call(call, read_greeting, timeouts.startup, "startup")
        self.dialect = dialect_for(self._plan.kind, self.greeting.name)
        self.errors.introduce(self.greeting, self.dialect)

    async def open(self, call: Call, read: Callable[[Any], _Result], timeouts: Timeouts) -> _Result:
        """Makes a call that opens a session, signing in if the agent asks and we may."""
        self.require(call)
        self.announce("opening the session")

        def count_and_read(result: Any) -> _Result:
            self.disturbances += 1
            return read(result)

        try:
            return await self.rpc.call(call, count_and_read, timeouts.startup, "startup")
        except SignInRequiredError:
            if not self.can_sign_in:
                raise
        await self.sign_in(timeouts)
        return await self.rpc.call(call, count_and_read, timeouts.startup, "startup")

    async def call_for_the_caller(self, call: Call, timeouts: Timeouts) -> Any:
        return await self._disturbing(call, timeouts.request, "request")

    async def sign_in(self, timeouts: Timeouts) -> None:
        method = self._plan.config.auth
        if method is None or method not in self.greeting.sign_in_methods:
            what = f'needs sign-in, and has no method "{method}" that works without a terminal.'
            raise self.errors.needs_sign_in("authenticate", what)
        self.announce("signing in")
        await self._disturbing(requests.authenticate(method), timeouts.startup, "startup")
        self.log.info("signed_in", method=method)

    async def _disturbing(self, call: Call, seconds: float | None, limit: str) -> Any:
        """A call that may reset settings at any time until its answer."""

        def count_and_read(result: Any) -> Any:
            self.disturbances += 1
            return result

        self.disturbances += 1
        return await self.rpc.call(call, count_and_read, seconds, limit)
