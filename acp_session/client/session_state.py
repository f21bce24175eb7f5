"""A session's life on its agent: its phase, its opening, its turns and its closing.

A session is OPENING until its first negotiation passes. From IDLE, one caller at a time makes it
BUSY, for a turn or a change of settings. It is SPENT once it cannot be trusted with another prompt:
the agent ignored a cancel, or the checked settings could not be put back. From any phase it goes to
CLOSING, which runs in a task of its own so that no cancellation can cut it short, and then CLOSED.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import Any

import anyio

from acp_session.client.connection import Connection
from acp_session.client.handlers import with_notifications
from acp_session.client.inbox import Inbox
from acp_session.client.negotiator import Negotiator
from acp_session.client.record_keeper import RecordKeeper
from acp_session.client.request import SessionRequest, with_the_callers
from acp_session.client.settings import SessionSettings
from acp_session.client.turn_outcome import TurnFailure
from acp_session.client.turn_state import Stage, TurnState
from acp_session.client.updates import UpdateCallback, UpdateQueue
from acp_session.dialects.base import Situation
from acp_session.dialects.signs import InDoubt
from acp_session.errors import (
    AcpSessionError,
    AgentError,
    NegotiationError,
    SessionNotFoundError,
    SessionStateError,
)
from acp_session.negotiation.wanted import Wanted
from acp_session.protocol import requests
from acp_session.protocol.answers import read_session_id, read_steering
from acp_session.protocol.options import read_report
from acp_session.protocol.reply_text import MessageId
from acp_session.store.lineage import check_still_latest
from acp_session.store.open_conversations import OPEN_CONVERSATIONS
from acp_session.store.save_queue import SaveQueue
from acp_session.values.kinds import DEFAULT_SETTLE
from acp_session.values.record import SessionRecord
from acp_session.values.secrets import Secrets
from acp_session.waking import deadline_after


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


class SessionState:
    """One session's state machine. `Session` is its public face."""

    def __init__(
        self,
        request: SessionRequest,
        connection: Connection,
        on_closed: Callable[["SessionState"], object],
    ) -> None:
        given, kind, timeouts = request.keywords, request.wanted.kind, request.timeouts
        self.phase = Phase.OPENING
        self.connection = connection
        self.timeouts = timeouts
        self.secrets = Secrets(connection.errors.secrets)
        self.closed = anyio.Event()
        self.settings = SessionSettings(request.wanted, request.log, self._drifted)
        saves = None
        if (store := given.get("store")) is not None:
            saves = SaveQueue(store, connection.tasks, timeouts.request, request.log)
        self.keeper = RecordKeeper(request, connection.greeting, self.settings, saves)
        self.callback: UpdateCallback | None = None
        on_update = given.get("on_update")
        if (extensions := given.get("extensions")) and extensions.handlers:
            on_update = with_notifications(on_update)
        if on_update is not None:
            self.callback = UpdateCallback(on_update, UpdateQueue(connection.rpc.resume), self.fail)
        by_kind = kind.settle if kind else DEFAULT_SETTLE
        self.settle = by_kind if timeouts.settle is None else timeouts.settle
        self.negotiator = Negotiator(connection, self.settings, timeouts, self.settle)
        self.request = request
        self._on_closed = on_closed
        self.inbox = Inbox(self)
        self._banner_until: float | None = None
        self._claimed: str | None = None
        # The turn that the agent is in, which may outlast its caller.
        self.turn: TurnState | None = None
        self._turn_from_on_update: TurnState | None = None
        self._last_message_ids: list[MessageId] = []
        # Why it takes no more calls, unless the reason is a lost agent.
        self._refusal: str | None = None
        # What went wrong between turns, for the next prompt or the close to raise.
        self._failure: Exception | None = None

    @property
    def id(self) -> str:
        return self.keeper.session_id

    def record(self) -> SessionRecord:
        return self.keeper.record()

    def situation(self) -> Situation:
        held = self.settings.held() if self.settings.negotiated else None
        return self.request.situation(self.connection.dialect, self.connection.environment, held)

    @property
    def takes_requests(self) -> bool:
        """Whether the agent's requests go to the caller. Nothing is granted after a cancel."""
        is_cancelled = self.turn and self.turn.outcome.cancelled_by_us
        return self.phase not in (Phase.SPENT, Phase.CLOSING) and not is_cancelled

    @property
    def behind(self) -> bool:
        """Whether a consumer has as many unread updates as it should hold."""
        turn, callback = self.turn, self.callback
        if turn and turn.queue is not None and turn.queue.full:
            return True
        # While `on_update` waits for its own turn, a pause would never end.
        return bool(callback and callback.queue.full and not self._turn_from_on_update)

    @property
    def can_wait(self) -> bool:
        """Whether it loses nothing if reading pauses."""
        if self.turn:
            return self.behind and self.turn.stage is Stage.RUNNING
        return self.phase is not Phase.CLOSING and not self.settings.being_changed

    def _move(self, phase: Phase) -> None:
        if phase in TRANSITIONS[self.phase]:
            self.phase = phase

    # Opening

    async def open(self) -> None:
        OPEN_CONVERSATIONS.claim(self.request.conversation, on_the_host=bool(self.connection.pid))
        self._claimed = self.request.conversation
        if earlier := self.request.resume:
            store = self.request.keywords.get("store")
            await check_still_latest(earlier, store, self.timeouts.request)
        if self.callback:
            self.connection.tasks.start_soon(self.callback.run)
        try:
            await self.attach()
            await self.negotiator.start(self.id)
        except (NegotiationError, AgentError) as error:
            reason = error.reason if isinstance(error, NegotiationError) else error.kind
            self.keeper.note_failed_start(reason)
            with self._explaining(self.settings.wanted):
                raise
        await self._save()
        self._move(Phase.IDLE)
        current = {name: self.settings.state.current(name) for name in ("model", "effort", "mode")}
        self.request.log.info("session_opened", session=self.id, **current)

    async def attach(self) -> None:
        """Has the agent open or resume the conversation."""
        request, connection = self.request, self.connection
        for server in request.servers:
            self.secrets.learn_server(server)
        call = self._opening_call()
        if request.resume is None:
            with connection.router.expecting_a_session(self.inbox):
                await connection.open(call, self._read_new, self.timeouts)
            return

        if connection.router.knows(session_id := request.resume.session_id):
            raise SessionStateError(f"Session {session_id} is already open on this agent.")
        history = bool(request.keywords.get("history"))
        call = requests.reopen_session(
            call, session_id, connection.greeting.features, history=history
        )
        history_may_trail = call.method == requests.LOAD_METHOD and self.settle

        def read(result: Any) -> str | None:
            self.inbox.expect_history(bool(history_may_trail))
            self.read_options(result)
            return connection.dialect.resumed_id(result)

        connection.router.attach(session_id, self.inbox)
        self.inbox.expect_history(True)
        opened = await connection.open(call, read, self.timeouts)
        if history_may_trail:
            await anyio.sleep(self.settle)
            connection.rpc.catch_up()
            self.inbox.expect_history(False)

        # Some agents report success for a conversation that they have lost.
        should_replay = call.method == requests.LOAD_METHOD and request.resume.turn_count
        if opened not in (None, session_id) or (should_replay and not self.inbox.replayed):
            how = "opened another" if opened not in (None, session_id) else "loaded nothing of it"
            what = f"does not have the session to resume: it {how}."
            raise connection.errors.error(SessionNotFoundError, call.method, what)

    def _opening_call(self) -> requests.Call:
        request = self.request
        call = requests.new_session(
            request.cwd, request.servers, request.directories, request.system_prompt
        )
        meta = self.connection.dialect.opening_meta(self.situation())
        if extensions := request.keywords.get("extensions"):
            self.secrets.learn_json(extensions.meta)
            meta = with_the_callers(extensions.meta, meta, "meta")
        return call.with_meta(meta)

    def read_options(self, result: Any) -> None:
        self.settings.report(read_report(result))

    def _read_new(self, result: Any) -> None:
        session_id = read_session_id(result)
        if self.phase is Phase.OPENING:
            self.connection.router.attach(session_id, self.inbox)
            self.keeper.note_session(session_id)
            self._banner_until = deadline_after(self.settle) if self.settle else None
            self.read_options(result)
        elif self.connection.can_close_sessions:
            # The agent opened it after we had stopped waiting, and would keep it for good.
            with suppress(AgentError):
                self.connection.rpc.request(requests.close_session(session_id), lambda *_: None)

    # The caller's work

    @contextmanager
    def busy(self, step: str) -> Iterator[None]:
        self.check_usable(step)
        if self.phase is not Phase.IDLE:
            raise SessionStateError("The session is busy with a turn, or with configure().")
        self._move(Phase.BUSY)
        try:
            yield
        finally:
            self._move(Phase.IDLE)

    async def wait_out_a_left_turn(self, step: str) -> None:
        if turn := self.turn:
            await turn.wait_for(lambda: turn.is_over)
            self.check_usable(step)

    async def restore(self, *, undo_drift: bool) -> None:
        """Puts back the checked settings."""
        try:
            with self._explaining(self.settings.wanted):
                undo_drift &= self.request.fails_on_drift
                await self.negotiator.restore(self.id, undo_drift=undo_drift)
        except AcpSessionError:
            self._spend("its checked settings could not be restored")
            raise

    async def configure(self, wanted: Wanted) -> None:
        with self._explaining(wanted):
            try:
                await self.negotiator.change(self.id, wanted)
            except AcpSessionError:
                with suppress(AcpSessionError):
                    await self.restore(undo_drift=True)
                    self.keeper.save()
                raise
        await self._save()

    async def _save(self) -> None:
        self.keeper.save()
        if self.keeper.saves and (failure := await self.keeper.saves.wait()):
            raise failure

    async def send(self, turn: TurnState) -> None:
        """Sends a turn's prompt on checked settings, unless it is cancelled first."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        if self._banner_until:
            # Text may trail the opening, as it may a turn, and must not join the first reply.
            await anyio.sleep_until(self._banner_until)
            self._banner_until = None
        # What is already in the pipe belongs to the time before this turn.
        self.connection.rpc.catch_up()
        self.raise_failure()
        await self.wait_out_a_left_turn(requests.PROMPT_METHOD)
        await self.make_ready(turn)
        if not turn.is_over:
            turn.send(self._last_message_ids)
            self.turn = turn
            self.inbox.start_turn()
            if self.callback and self.callback.is_caller:
                self._turn_from_on_update = turn
            if drift := self.settings.drift():
                # It came while the last of those calls was waiting.
                self._drifted(drift)

    async def make_ready(self, turn: TurnState) -> None:
        """Sends whatever must go before the turn's prompt."""
        await self.restore(undo_drift=True)
        await self.negotiator.confirm(self.id)
        if turn.command:
            with self._explaining(self.settings.wanted):
                await self.negotiator.prepare_command(self.id)
        self.check_usable(requests.PROMPT_METHOD)

    async def steer(self, turn: TurnState | None, call: requests.Call) -> None:
        if turn:
            await turn.wait_for(lambda: turn.stage not in (Stage.PREPARING, Stage.SIGNING_IN))
        self.check_usable(call.method)
        # An answer that is already in the pipe has ended the turn.
        self.connection.rpc.catch_up()
        if turn is None or turn.stage is not Stage.RUNNING:
            raise SessionStateError("No turn is running, so there is none to steer.")
        if requests.slash_command(call):
            self.inbox.heed([InDoubt("model"), InDoubt("effort")])
            self.negotiator.doubt_pins()
        outcome = await self.connection.rpc.call(
            call, read_steering, self.timeouts.request, "request"
        )
        if outcome != "injected":
            raise SessionStateError(f"The turn could no longer be steered ({outcome}).")
        if turn.outcome.cancelled_by_us:
            raise SessionStateError("The turn was cancelled while it was being steered.")

    def check_call(self, command: str | None) -> requests.Call | None:
        """The dialect's call that shows what a turn ran on, if it has one."""
        if self.phase is Phase.CLOSING:
            return None
        features = self.connection.greeting.features
        reopening = requests.reopen_session(self._opening_call(), self.id, features)
        dialect = self.connection.dialect
        return dialect.check_call(self.situation(), reopening, command, self.inbox.commands)

    def turn_ended(self, turn: TurnState) -> None:
        if turn is not self.turn:
            return
        self.turn = self._turn_from_on_update = None
        outcome = turn.outcome
        outcome.finish(self.inbox.tools.left_open(), self.inbox.take_warnings())
        self._last_message_ids = outcome.text.ids()
        problem = outcome.problem()
        subagents = self.inbox.subagents.listed()
        # No agent counts its sub-agents' tokens, and some count only the turn's last request.
        is_partial = subagents or (
            outcome.has_acted and self.connection.dialect.counts_last_request
        )
        noted = self.keeper.note_turn(
            outcome.cost,
            started_at=turn.started_at,
            answered_by=tuple(outcome.answered_by),
            subagents=subagents,
            usage=None if is_partial else outcome.usage,
            stop_reason=outcome.stop_reason,
            failure=problem.reason if isinstance(problem, TurnFailure) else problem and "unknown",
        )
        self.request.log.info(
            "turn_ended",
            session=self.id,
            turn=noted.number,
            duration=(noted.ended_at - noted.started_at).total_seconds(),
            model=noted.model.effective,
            effort=noted.effort.effective,
            tokens=noted.usage and noted.usage.total_tokens,
            stop_reason=noted.stop_reason,
            failed=bool(problem),
            reason=noted.failure,
        )
        if turn.command:
            self.negotiator.doubt_pins()
        if turn.stage is Stage.ABANDONED:
            self._spend("the agent did not end a turn that was cancelled, or answer its check")

    def fail(self, error: Exception) -> None:
        """Stops the turn, which will raise the first such error. Else the next call raises it."""
        if self.turn:
            self.turn.fail(error)
        else:
            self._failure = self._failure or error

    def raise_failure(self) -> None:
        """Raises, once, what went wrong outside a turn."""
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def forget_repeat_of(self, problem: Exception) -> None:
        """`on_update` may fail again on a turn's later updates. Once says it."""
        if type(self._failure) is type(problem):
            self._failure = None

    def check_usable(self, step: str) -> None:
        if self._refusal:
            raise SessionStateError(self._refusal)
        self.connection.rpc.check(step)

    def _spend(self, why: str) -> None:
        self._move(Phase.SPENT)
        if self.phase is Phase.SPENT and self.connection.rpc.alive:
            self._refusal = f"The session takes no more prompts: {why}."

    @contextmanager
    def _explaining(self, wanted: Wanted) -> Iterator[None]:
        try:
            yield
        except NegotiationError as error:
            error.attach(self.record())
            raise
        except AgentError as error:
            error.name_request(wanted.describe())
            raise

    def _drifted(self, how: str) -> None:
        if self.turn and self.request.fails_on_drift:
            self.turn.fail(TurnFailure(how, "drifted"))

    # Closing

    def begin_closing(self) -> None:
        if Phase.CLOSING not in TRANSITIONS[self.phase]:
            return
        if self.connection.rpc.alive:
            self._refusal = "The session is closed."
        if self.turn:
            self.turn.cancel()
        self.inbox.owed.close()
        if self.turn or self.callback or self.keeper.saves or self.connection.can_close_sessions:
            self.connection.tasks.start_soon(self._close)
            # Last, so that if Ctrl-C cuts this short, the agent's shutdown begins it again.
            self._move(Phase.CLOSING)
        else:
            self.keeper.note_close()
            self.release()

    def hurry(self) -> None:
        """Keeps the closing from waiting for the store, since its caller was cancelled."""
        if self.keeper.saves:
            self.keeper.saves.hurry()

    def release(self) -> None:
        """Ends the closing, or stands in for it if the agent's tasks have crashed."""
        if self.phase is not Phase.CLOSED:
            self._move(Phase.CLOSING)
            self._leave_the_agent()
            self._move(Phase.CLOSED)
            if self._claimed:
                OPEN_CONVERSATIONS.release(self._claimed)
            self.secrets.retire()
            self._on_closed(self)
            self.request.log.info("session_closed", session=self.id)
        self.closed.set()

    async def _close(self) -> None:
        connection, shutdown = self.connection, self.timeouts.shutdown
        try:
            with anyio.move_on_after(shutdown):
                if turn := self.turn:
                    await turn.wait_for(lambda: turn.stage is not Stage.CANCELLING)
                if connection.router.serves(self.id, self.inbox) and connection.can_close_sessions:
                    call = requests.close_session(self.id)
                    with suppress(AgentError):
                        await connection.rpc.call(call, lambda _: None, None, "shutdown")
            self._leave_the_agent()
            if self.callback:
                with anyio.move_on_after(shutdown):
                    await self.callback.caught_up()
                if missed := self.callback.stop():
                    what = f"on_update never got the last {missed:,} updates"
                    self.fail(SessionStateError(f"{what}: Timeouts.shutdown ran out at the close."))
            self.keeper.note_close()
            if self.keeper.saves and (failure := await self.keeper.saves.wait()):
                self.fail(failure)
        finally:
            self.release()

    def _leave_the_agent(self) -> None:
        if turn := self.turn:
            turn.cancel()
            turn.stop_waiting()
        self.connection.router.detach(self.id, self.inbox)
        self.connection.rpc.resume()
