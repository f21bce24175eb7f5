"""The connection to one agent, which makes our calls and routes its messages to sessions."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import anyio
from pydantic import ValidationError

from acp_session.dialects import dialect_for
from acp_session.errors import SignInRequiredError, UnsupportedError, explain
from acp_session.protocol import permissions, requests
from acp_session.protocol.answers import Greeting, read_greeting
from acp_session.protocol.base import Json, session_id_in
from acp_session.protocol.requests import Call
from acp_session.protocol.updates import Update
from acp_session.transport.framing import LimitExceeded
from acp_session.transport.launch import Launched, Plan
from acp_session.transport.rpc import INVALID_PARAMS, METHOD_NOT_FOUND, JsonRpc, Request
from acp_session.values.runtime import Timeouts

MOST_EARLY_UPDATES = 10_000
MOST_EARLY_BYTES = 128 * 2**20

OnStep = Callable[[str], object]

_VERSION = re.compile(r"[0-9]{1,9}")
_MOST_CLOSED_IDS = 10_000
_Result = TypeVar("_Result")


class Receiver(Protocol):
    """Takes the messages for one session and its sub-agents. It never waits."""

    @property
    def behind(self) -> bool:
        """Whether a consumer has as many unread updates as it should hold."""

    @property
    def can_wait(self) -> bool:
        """Whether it loses nothing if reading pauses."""

    def on_updates(self, session_id: str, updates: list[Update], size: int) -> bool:
        """Returns whether its consumers have room for more."""

    def on_notification(self, method: str, params: Any) -> bool:
        """This and the next return whether the message was served."""

    def on_request(self, request: Request) -> bool: ...

    def on_unserved(self, method: str) -> None: ...


class Connection:
    """ACP over JSON-RPC. An agent's sessions share it, and run their own tasks in `tasks`."""

    def __init__(self, plan: Plan, launched: Launched, on_step: OnStep | None) -> None:
        self.link, self.errors, recorder = launched
        self.rpc = JsonRpc(self.link, self, self.errors, recorder, plan.log)
        self.tasks = anyio.create_task_group()
        is_known = plan.runs_the_agent_itself or plan.config.launcher
        # The variables that are known to be meant for the agent. A custom command may hide a
        # launcher such as `docker`, so in that case only the configuration's own `env` counts.
        self.environment = plan.environment if is_known else plan.config.env
        self.greeting = Greeting()
        self.dialect = dialect_for(plan.kind, None)
        # Counts the calls that may have reset any session's settings with no report.
        self.disturbances = 0
        self._plan = plan
        self._on_step = on_step
        self._receivers: dict[str, Receiver] = {}
        self._closed_ids: dict[str, None] = {}
        self._may_be_behind = False
        self._opening: list[Receiver] = []
        self._early: list[tuple[str, list[Update], int]] = []
        self._early_count = self._early_size = 0

    # Calls out

    @property
    def can_close_sessions(self) -> bool:
        return self.supports(requests.close_session(""))

    @property
    def can_sign_in(self) -> bool:
        """Agents store what they are given, so we sign in only if the caller named a method."""
        return self._plan.config.auth is not None

    @property
    def answers_last(self) -> bool:
        """Whether this version of the agent always sends all of a turn's text before `end_turn`."""
        since = self.dialect.quirks.answers_last_since
        version = _VERSION.findall(self.greeting.version or "") if since else []
        return since is not None and tuple(map(int, version)) >= since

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
        self.announce("starting")
        call = requests.initialize(capabilities)
        self.greeting = await self.rpc.call(call, read_greeting, timeouts.startup, "startup")
        self.dialect = dialect_for(self._plan.kind, self.greeting.name)
        self.errors.introduce(self.greeting, self.dialect)

    async def open(self, call: Call, read: Callable[[Any], _Result], timeouts: Timeouts) -> _Result:
        """Makes a call that opens a session, signing in if the agent asks and we may."""
        self.require(call)
        self.announce("opening the session")
        try:
            return await self.disturb(call, read, timeouts, "startup")
        except SignInRequiredError:
            if not self.can_sign_in:
                raise
        await self.sign_in(timeouts)
        return await self.disturb(call, read, timeouts, "startup")

    async def sign_in(self, timeouts: Timeouts) -> None:
        method = self._plan.config.auth
        if method is None or method not in self.greeting.sign_in_methods:
            what = f'needs sign-in, and has no method "{method}" that works without a terminal.'
            raise self.errors.needs_sign_in("authenticate", what)
        self.announce("signing in")
        await self.disturb(requests.authenticate(method), lambda _: None, timeouts, "startup")
        self._plan.log.info("signed_in", method=method)

    async def disturb(
        self, call: Call, read: Callable[[Any], _Result], timeouts: Timeouts, limit: str
    ) -> _Result:
        """Makes a call that may reset any session's settings, at any time until its answer."""

        def count_and_read(result: Any) -> _Result:
            self.disturbances += 1
            return read(result)

        self.disturbances += 1
        return await self.rpc.call(call, count_and_read, getattr(timeouts, limit), limit)

    # The table of receivers

    def receiver_of(self, session_id: str) -> Receiver | None:
        return self._receivers.get(session_id)

    @contextmanager
    def expecting_a_session(self, receiver: Receiver) -> Iterator[None]:
        """Buffers updates for unknown session ids while the block runs.

        An agent may send a new session's updates before the answer that tells us its id.
        """
        self._opening.append(receiver)
        try:
            yield
        finally:
            self._opening.remove(receiver)
            if not self._opening:
                self._early, self._early_count, self._early_size = [], 0, 0

    def attach(self, session_id: str, receiver: Receiver) -> None:
        """From now on it gets the messages of this session, or of this sub-agent."""
        self._receivers[session_id] = receiver
        early, self._early = self._early, [run for run in self._early if run[0] != session_id]
        for run in early:
            if run[0] == session_id:
                self.on_updates(*run)

    def detach(self, receiver: Receiver) -> None:
        for id in [id for id, its in self._receivers.items() if its is receiver]:
            del self._receivers[id]
            self._closed_ids[id] = None
        while len(self._closed_ids) > _MOST_CLOSED_IDS:
            del self._closed_ids[next(iter(self._closed_ids))]
        self.rpc.resume()

    # What the reader calls

    def on_updates(self, session_id: str, updates: list[Update], size: int) -> None:
        if receiver := self._receivers.get(session_id):
            if not receiver.on_updates(session_id, updates, size):
                self._may_be_behind = True
        elif self._opening and session_id not in self._closed_ids:
            self._early_count += len(updates)
            self._early_size += size
            if self._early_count > MOST_EARLY_UPDATES or self._early_size > MOST_EARLY_BYTES:
                raise LimitExceeded(
                    f"sent more than {MOST_EARLY_UPDATES:,} updates or "
                    f"{MOST_EARLY_BYTES >> 20} MiB for sessions that it had not opened"
                )
            self._early.append((session_id, updates, size))
        else:
            self._plan.log.debug("update_for_unknown_session")

    def on_notification(self, method: str, params: Any) -> None:
        self._may_be_behind = True
        for receiver in self._concerned(params):
            if receiver.on_notification(method, params):
                return

    def on_request(self, request: Request) -> None:
        concerned = self._concerned(request.params)
        try:
            for receiver in concerned:
                if receiver.on_request(request):
                    return
        except ValidationError as error:
            request.refuse(INVALID_PARAMS, f"Invalid params: {explain(error)}")
            return
        if request.method == permissions.PERMISSION_METHOD:
            request.answer(permissions.outcome(None))
            return
        request.refuse(METHOD_NOT_FOUND, "Method not found")
        for receiver in concerned:
            receiver.on_unserved(request.method)

    def should_pause(self) -> bool:
        if not self._may_be_behind:
            return False
        receivers = self._receivers.values()
        self._may_be_behind = any(receiver.behind for receiver in receivers)
        return self._may_be_behind and all(receiver.can_wait for receiver in receivers)

    def _concerned(self, params: Any) -> list[Receiver]:
        """The receivers that a message may be meant for.

        That is the receiver of the session that the message names, or every receiver if it names no
        session. An id that we have never seen may belong to any session that is still opening.
        """
        if (session_id := session_id_in(params)) is None:
            return list(dict.fromkeys([*self._opening, *self._receivers.values()]))
        if receiver := self._receivers.get(session_id):
            return [receiver]
        return [] if session_id in self._closed_ids else self._opening
