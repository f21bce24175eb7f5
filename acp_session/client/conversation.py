"""A session's life on its agent: the parts that it is made of, its opening and its closing."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio

import acp_session.log as log
from acp_session.client.channel import Channel
from acp_session.client.guard import Guard
from acp_session.client.inbox import Inbox
from acp_session.client.journal import Journal
from acp_session.client.keeper import Keeper
from acp_session.client.keywords import Order
from acp_session.client.negotiator import Negotiator
from acp_session.client.policies import refuse_all
from acp_session.client.router import Router
from acp_session.client.text import MessageId
from acp_session.client.tracker import Tracker
from acp_session.errors import AcpSessionError, AgentError, NegotiationError, SessionStateError
from acp_session.negotiation.wanted import Wanted
from acp_session.protocol import requests
from acp_session.protocol.answers import read_session_id
from acp_session.protocol.options import read_report
from acp_session.values.kinds import DEFAULT_SETTLE

_SPENT = "The session takes no more prompts"


class Conversation:
    def __init__(self, order: Order, channel: Channel, router: Router, pid: int | None) -> None:
        given, kind = order.keywords, order.wanted.kind
        fail_on_drift = given.get("on_drift", "fail") == "fail"
        self.channel = channel
        self.pid = pid
        self.timeouts = timeouts = order.timeouts
        by_kind = kind.settle if kind else DEFAULT_SETTLE
        self.settle = by_kind if timeouts.settle is None else timeouts.settle
        self.tracker = tracker = Tracker(order.wanted)
        policy = given.get("permissions") or refuse_all
        self.inbox = Inbox(
            channel, tracker, timeouts, policy, given.get("on_update"), fail_on_drift
        )
        self.negotiator = Negotiator(channel, tracker, timeouts)
        self.guard = Guard(self.negotiator, tracker, fail_on_drift)
        self.journal = Journal(order, channel.greeting, tracker, self.inbox)
        self.last_message_ids: list[MessageId] = []
        self.closed = anyio.Event()
        self.on_closed: Callable[[Conversation], object] = lambda _: None
        # What `aclose` also waits for: the end of an agent that the session has to itself.
        self.agent_stopped: Callable[[Conversation], Awaitable[object]] | None = None
        self._order = order
        self._router = router
        store = given.get("store")
        self._keeper = None if store is None else Keeper(store, tracker, timeouts.request)
        self._opened = self._unrestored = self._closed_by_us = False

    async def open(self) -> None:
        if self.inbox.listener:
            self.channel.tasks.start_soon(self.inbox.listener.run)
        try:
            await self.attach()
            await self.guard.start(self.inbox.session_id)
        except AcpSessionError as error:
            self.add_context(error, self._order.wanted)
            raise
        self._opened = True
        if self._keeper:
            await self.save()
            if self._keeper.failure:
                raise self._keeper.failure
        log.info(
            "session_opened",
            session=self.inbox.session_id,
            agent=self.channel.witness.agent,
            **{name: self.tracker.state.current(name) for name in ("model", "effort", "mode")},
        )

    def check_usable(self, step: str) -> None:
        if self._closed_by_us:
            raise SessionStateError("The session is closed.")
        self.channel.connection.check(step)
        if self.inbox.abandoned_a_turn:
            raise SessionStateError(f"{_SPENT}: the agent did not end a turn that was cancelled.")
        if self._unrestored:
            raise SessionStateError(f"{_SPENT}: its checked settings could not be restored.")

    async def restore(self, *, after_drift: bool = True) -> None:
        try:
            await self.guard.restore(self.inbox.session_id, after_drift=after_drift)
        except AcpSessionError as error:
            self._unrestored = True
            self.add_context(error, self.tracker.wanted)
            raise

    def add_context(self, error: AcpSessionError, wanted: Wanted) -> None:
        if isinstance(error, NegotiationError):
            error.record = self.journal.record()
        elif isinstance(error, AgentError):
            error.asked = wanted.describe()

    async def save(self) -> None:
        self.journal.touch()
        await self._store()

    def raise_failure(self) -> None:
        """Raises, once, what a policy or `on_update` raised outside a turn."""
        failure, self.inbox.failure = self.inbox.failure, None
        if failure:
            raise failure

    def begin_closing(self) -> None:
        """The closing has a task of its own, so that no cancellation of the caller can cut it."""
        if not self.inbox.closing:
            self._closed_by_us = self.channel.connection.alive
            self.inbox.cancel()
            self.inbox.permissions.close()
            has_loose_ends = self.inbox.turn or self.inbox.listener or self._keeper
            if has_loose_ends or self.channel.can_close_sessions:
                self.channel.tasks.start_soon(self._close)
            else:
                self._finish()
            # Last, so that if Ctrl-C cuts this short, the agent's shutdown begins it again.
            self.inbox.closing = True

    async def aclose(self, *, quietly: bool = False) -> None:
        """`quietly` is for when another error is on its way out, which nothing may hide."""
        self.begin_closing()
        if self.inbox.listener and self.inbox.listener.is_caller:
            return
        if not self.closed.is_set():
            await self.closed.wait()
        if self.agent_stopped:
            await self.agent_stopped(self)
        if not quietly:
            self.raise_failure()

    def release(self) -> None:
        """Frees whoever waits, when the agent's tasks have ended without closing the session."""
        self.inbox.closing = True
        self.inbox.end(self.inbox.turn)
        self.closed.set()

    async def attach(self) -> None:
        order, channel = self._order, self.channel
        for server in order.servers:
            channel.witness.secrets.learn_server(server)
        call = requests.new_session(
            order.cwd, order.servers, order.directories, order.system_prompt
        )
        if order.resume is None:
            with self._router.expecting_a_session():
                await channel.open(call, self._read_new, self.timeouts)
            return

        session_id = order.resume.session_id
        call = requests.reopen_session(call, session_id, channel.greeting.features)
        if session_id in self._router.inboxes:
            raise SessionStateError(f"Session {session_id} is already open on this agent.")
        self._router.attach(session_id, self.inbox)
        await channel.open(call, self.read_options, self.timeouts)
        if call.method == requests.LOAD_METHOD:
            # History that trails the answer must not join the first reply.
            await anyio.sleep(self.settle)

    def _read_new(self, result: Any) -> None:
        session_id = read_session_id(result)
        if self.inbox.closing:
            self._abandon(session_id)
        else:
            self._router.attach(session_id, self.inbox)
            self.read_options(result)

    def read_options(self, result: Any) -> None:
        self.tracker.report(read_report(result))

    def _abandon(self, session_id: str) -> None:
        """Closes a session that the agent opened after we had stopped waiting for it."""
        if self.channel.can_close_sessions:
            with suppress(AgentError):
                self.channel.connection.request(requests.close_session(session_id), lambda *_: None)

    async def _store(self) -> None:
        if self._keeper:
            await self._keeper.save(self.journal.record() if self._opened else None)

    async def _close(self) -> None:
        inbox = self.inbox
        try:
            with anyio.move_on_after(self.timeouts.shutdown):
                await self._take_leave()
            inbox.end(inbox.turn)
            self._router.detach(inbox)
            if inbox.listener:
                with anyio.move_on_after(self.timeouts.shutdown):
                    await inbox.listener.caught_up()
                inbox.listener.stop()
            await self._store()
            if self._keeper:
                inbox.failure = inbox.failure or self._keeper.failure
        finally:
            self._finish()

    def _finish(self) -> None:
        self._router.detach(self.inbox)
        self.closed.set()
        self.on_closed(self)
        log.info("session_closed", session=self.inbox.session_id)

    async def _take_leave(self) -> None:
        inbox = self.inbox
        while (turn := inbox.turn) and not turn.answered:
            await turn.changed.wait()
        if inbox.session_id and self.channel.can_close_sessions:
            call = requests.close_session(inbox.session_id)
            with suppress(AgentError):
                await self.channel.connection.call(call, lambda _: None, None, "shutdown")
