"""A session's phase, from its opening to its close.

A session is OPENING until its first negotiation passes. From IDLE, one caller at a time makes it
BUSY, for a turn or a change of settings. It is SPENT once it cannot be trusted with another prompt:
the agent ignored a cancel, the checked settings could not be put back, or another host has taken
the conversation over. From any phase it goes to CLOSING, which runs in a task of its own so that no
cancellation can cut it short, and then CLOSED.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from functools import cached_property

import anyio

from acp_session.client.attaching import attach
from acp_session.client.concurrency import if_interrupted
from acp_session.client.connection import Connection
from acp_session.client.inbox import Inbox
from acp_session.client.negotiator import Negotiator
from acp_session.client.proving import Prover, prover_for
from acp_session.client.request import SessionRequest
from acp_session.client.tenure import Tenure
from acp_session.errors import AgentError, NegotiationError, SessionStateError
from acp_session.protocol import requests
from acp_session.turns.machine import Stage
from acp_session.values.reply import CancelledBy
from acp_session.waking import Flag, Signal

_DRAINING = "The session takes no more prompts: its starter was drained. Resume it elsewhere."


class Phase(Enum):
    """Where a session is in its life."""

    OPENING = auto()
    IDLE = auto()
    BUSY = auto()
    SPENT = auto()
    CLOSING = auto()
    CLOSED = auto()


# A move that is not listed changes nothing: a turn that ends late does not reopen its session.
TRANSITIONS = {
    Phase.OPENING: (Phase.IDLE, Phase.CLOSING),
    Phase.IDLE: (Phase.BUSY, Phase.SPENT, Phase.CLOSING),
    Phase.BUSY: (Phase.IDLE, Phase.SPENT, Phase.CLOSING),
    Phase.SPENT: (Phase.CLOSING,),
    Phase.CLOSING: (Phase.CLOSED,),
    Phase.CLOSED: (),
}


class Lifetime:
    """The side of a session that its agent or its starter holds. The caller holds the `Session`."""

    def __init__(
        self,
        request: SessionRequest,
        connection: Connection,
        on_closed: Callable[["Lifetime"], object],
    ) -> None:
        self.request = request
        self.connection = connection
        self.inbox = Inbox(request, connection)
        self.negotiator = Negotiator(request, connection, self.inbox.settings, self.inbox.keeper)
        self.closed = Flag()
        self._phase = Phase.OPENING
        self._on_closed = on_closed
        self._tenure = Tenure(request, self.inbox.keeper)
        self._is_draining = False
        self._moved = Signal()
        # Why it takes no more calls, unless the reason is a lost agent.
        self._refusal: str | None = None

    @cached_property
    def prover(self) -> Prover | None:
        """It is made when first needed, since a session that is never prompted has no log."""
        return prover_for(self.connection, self.request, self.inbox.keeper.session_id)

    async def open(self) -> None:
        """Attaches and negotiates. If that fails or is cancelled, the session is closed."""
        try:
            await self._open()
        except BaseException as error:
            if self.request.resume and self.inbox.settings.negotiated:
                # Or its record would take the conversation from a session that is still open.
                self.inbox.keeper.note_failed_start("interrupted")
            if not isinstance(error, Exception):
                self.hurry()
            await self.close()
            raise

    @contextmanager
    def busy(self, step: str) -> Iterator[None]:
        self.check_usable(step)
        if self._is_draining:
            raise SessionStateError(_DRAINING)
        if self._phase is not Phase.IDLE:
            raise SessionStateError("The session is busy with a turn, or with configure().")
        self._move(Phase.BUSY)
        try:
            yield
        finally:
            self._move(Phase.IDLE)

    def check_usable(self, step: str) -> None:
        if self._refusal:
            raise SessionStateError(self._refusal)
        self.connection.rpc.check(step)

    async def check_not_taken_over(self, step: str) -> None:
        if await self._tenure.is_lost():
            self.spend("another host has resumed its conversation")
        self.check_usable(step)

    def stop_taking_turns(self) -> None:
        self._is_draining = True

    async def drain(self, deadline: float) -> None:
        """Waits until the deadline for the running turn and for the store, and closes."""
        with anyio.CancelScope(deadline=deadline):
            while self._phase is Phase.BUSY:
                await self._moved.wait()
            if saves := self.inbox.keeper.saves:
                await saves.wait_through_failures()
        self.begin_closing("shutdown")

    def spend(self, why: str) -> None:
        if self._move(Phase.SPENT):
            self.inbox.owed.close()
            if self.connection.rpc.alive:
                self._refusal = f"The session takes no more prompts: {why}."

    def begin_closing(self, by: CancelledBy = "client") -> None:
        if Phase.CLOSING not in TRANSITIONS[self._phase]:
            return
        connection, inbox = self.connection, self.inbox
        if connection.rpc.alive:
            self._refusal = _DRAINING if self._is_draining else "The session is closed."
        if unfinished := inbox.unfinished_work():
            self.request.log.warning("work_ended_by_close", work=unfinished)
        inbox.begin_closing(by)
        is_busy = inbox.turn or inbox.has_stirred or inbox.callback or inbox.keeper.saves
        if is_busy or connection.can_close_sessions:
            connection.tasks.start_soon(self._close)
            # The phase changes last. If Ctrl-C interrupts us before this line, the session is not
            # yet CLOSING, so the agent's shutdown will start closing it again.
            self._move(Phase.CLOSING)
        else:
            inbox.keeper.note_close()
            self.release()

    async def close(self) -> None:
        self.begin_closing()
        if not self.closed.is_set:
            with if_interrupted(self.hurry):
                await self.closed.until_set()

    def hurry(self) -> None:
        """Keeps the closing from waiting for the store, since its caller was cancelled."""
        if saves := self.inbox.keeper.saves:
            saves.hurry()

    def release(self) -> None:
        """Ends the closing, or stands in for it if the agent's tasks have crashed."""
        if self._phase is not Phase.CLOSED:
            self._move(Phase.CLOSING)
            self._leave_the_agent()
            self._move(Phase.CLOSED)
            self._tenure.release()
            self.inbox.secrets.retire()
            self._on_closed(self)
            self.request.log.info("session_closed", session=self.inbox.keeper.session_id)
        self.closed.set()

    def _move(self, phase: Phase) -> bool:
        if is_allowed := phase in TRANSITIONS[self._phase]:
            self._phase = phase
            self._moved.fire()
        return is_allowed

    async def _open(self) -> None:
        request, inbox, keeper = self.request, self.inbox, self.inbox.keeper
        await self._tenure.claim(on_the_host=bool(self.connection.link.pid))
        if inbox.callback:
            self.connection.tasks.start_soon(inbox.callback.run)
        try:
            await attach(request, self.connection, inbox)
            await self.negotiator.check_servers_are_kept()
            await self.negotiator.start()
            self.negotiator.require_a_witness()
        except (NegotiationError, AgentError) as error:
            keeper.note_failed_start(
                error.reason if isinstance(error, NegotiationError) else error.kind
            )
            with keeper.explaining(request.wanted):
                raise
        if request.resume and self.prover:
            await self.prover.after_a_resume()
        await self._tenure.confirm()
        await keeper.save_now()
        self._move(Phase.IDLE)
        current = {name: inbox.settings.state.current(name) for name in ("model", "effort", "mode")}
        request.log.info("session_opened", session=keeper.session_id, **current)

    async def _close(self) -> None:
        connection, inbox, shutdown = self.connection, self.inbox, self.request.timeouts.shutdown
        try:
            with anyio.move_on_after(shutdown):
                if inbox.turn:
                    await inbox.turn.wait_while(Stage.CANCELLING)
                elif inbox.has_stirred and self.prover:
                    await self.prover.catch_up(has_stirred=True)
                session_id = inbox.keeper.session_id
                if connection.receiver_of(session_id) is inbox and connection.can_close_sessions:
                    call = requests.close_session(session_id)
                    with suppress(AgentError):
                        await connection.rpc.call(call, lambda _: None, None, "shutdown")
            self._leave_the_agent()
            if inbox.callback:
                with anyio.move_on_after(shutdown):
                    await inbox.callback.caught_up()
                if missed := inbox.callback.stop():
                    what = f"on_update never got the last {missed:,} updates"
                    inbox.fail(SessionStateError(f"{what}: Timeouts.shutdown ran out."))
            inbox.keeper.note_close()
            if inbox.keeper.saves and (failure := await inbox.keeper.saves.wait()):
                inbox.fail(failure)
        finally:
            self.release()

    def _leave_the_agent(self) -> None:
        while turn := self.inbox.turn:
            turn.cancel()
            turn.stop_waiting()
        self.connection.detach(self.inbox)
