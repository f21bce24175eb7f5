"""An initialized connection as its sessions use it: capabilities, time limits and sign-in."""

from collections.abc import Callable
from typing import Any, TypeVar

from anyio.abc import TaskGroup

import acp_session.log as log
from acp_session.errors import SignInRequiredError, UnsupportedError
from acp_session.protocol import requests
from acp_session.protocol.answers import Greeting, read_greeting
from acp_session.protocol.requests import Call
from acp_session.transport.connection import Connection
from acp_session.values.runtime import Timeouts

_Result = TypeVar("_Result")
OnStep = Callable[[str], object]


class Channel:
    def __init__(self, connection: Connection, auth: str | None, on_step: OnStep | None) -> None:
        self.connection = connection
        self.witness = connection.witness
        self.greeting = Greeting()
        self.tasks: TaskGroup
        self._auth = auth
        self._on_step = on_step

    @property
    def can_close_sessions(self) -> bool:
        return self.supports(requests.close_session(""))

    def announce(self, step: str) -> None:
        if self._on_step:
            self._on_step(step)

    def supports(self, call: Call) -> bool:
        return self.greeting.features.issuperset(call.needs)

    def require(self, call: Call) -> None:
        for need in call.needs:
            if need not in self.greeting.features:
                raise self.witness.error(UnsupportedError, call.method, f"does not support {need}.")

    async def initialize(self, timeouts: Timeouts) -> None:
        self.announce("starting")
        self.greeting = await self.connection.call(
            requests.initialize(), read_greeting, timeouts.startup, "startup"
        )
        self.witness.sign_in_methods = self.greeting.sign_in_methods

    async def open(self, call: Call, read: Callable[[Any], _Result], timeouts: Timeouts) -> _Result:
        """Makes a call that opens a session, signing in if the agent asks and we may."""
        self.require(call)
        self.announce("opening the session")
        try:
            return await self.connection.call(call, read, timeouts.startup, "startup")
        except SignInRequiredError:
            if not await self.sign_in(timeouts):
                raise
        return await self.connection.call(call, read, timeouts.startup, "startup")

    async def sign_in(self, timeouts: Timeouts) -> bool:
        """Whether it did. Agents store what they are given, so it takes the caller's word."""
        if self._auth is None:
            return False
        methods = self.greeting.sign_in_methods
        if self._auth not in methods:
            raise self.witness.error(
                SignInRequiredError,
                "authenticate",
                f'needs sign-in, and has no method "{self._auth}".',
                advice=self.witness.sign_in_advice(),
                methods=methods,
            )
        self.announce("signing in")
        await self.connection.call(
            requests.authenticate(self._auth), lambda _: None, timeouts.startup, "startup"
        )
        log.info("signed_in", agent=self.witness.agent, method=self._auth)
        return True
