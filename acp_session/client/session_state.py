"""A session as the reader and the closer see it: its phase, and where each message goes.

A session is OPENING until its first negotiation passes. From IDLE, one caller at a time makes it
BUSY, for a turn or a change of settings. It is SPENT once it cannot be trusted with another prompt:
the agent ignored a cancel, or the checked settings could not be put back. From any phase it goes to
CLOSING, which runs in a task of its own so that no cancellation can cut it short, and then CLOSED.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import Any

import anyio

import acp_session.log as log
from acp_session.client.connection import Connection
from acp_session.client.negotiator import Negotiator
from acp_session.client.owed_answers import OwedAnswers
from acp_session.client.permissions import Rule, permission_answer, refuse_all
from acp_session.client.record_keeper import RecordKeeper
from acp_session.client.request import SessionRequest
from acp_session.client.settings import SessionSettings
from acp_session.client.subagents import Subagents
from acp_session.client.turn_state import Drifted, Stage, TurnState
from acp_session.client.updates import OVERFLOW, UpdateCallback, UpdateQueue
from acp_session.dialects import signs
from acp_session.dialects.base import Situation
from acp_session.errors import AcpSessionError, AgentError, NegotiationError, SessionStateError
from acp_session.negotiation.wanted import Wanted
from acp_session.protocol import requests
from acp_session.protocol.answers import read_session_id
from acp_session.protocol.open_tool_calls import OpenToolCalls, summary
from acp_session.protocol.options import read_report, read_update_report
from acp_session.protocol.permissions import PermissionRequest
from acp_session.protocol.reply_text import MessageId
from acp_session.protocol.tools import ToolCall, ToolCallUpdate, stated
from acp_session.protocol.updates import (
    AgentMessageChunk,
    AvailableCommandsUpdate,
    ConfigOptionUpdate,
    CurrentModeUpdate,
    RawUpdate,
    SubagentUpdate,
    Update,
    UsageUpdate,
    salvage_tool_call,
)
from acp_session.transport.rpc import Request
from acp_session.values.kinds import DEFAULT_SETTLE
from acp_session.values.record import SessionRecord
from acp_session.values.reply import Cost, ToolSummary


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
        self.id = ""
        self.phase = Phase.OPENING
        self.connection = connection
        self.timeouts = timeouts
        self.closed = anyio.Event()
        self.settings = SessionSettings(request.wanted, self._drifted)
        self.negotiator = Negotiator(connection, self.settings, timeouts)
        self.keeper = RecordKeeper(request, connection.greeting, self.settings)
        self.callback: UpdateCallback | None = None
        if (on_update := given.get("on_update")) is not None:
            self.callback = UpdateCallback(on_update, UpdateQueue(connection.rpc.resume), self.fail)
        by_kind = kind.settle if kind else DEFAULT_SETTLE
        self.settle = by_kind if timeouts.settle is None else timeouts.settle
        self._request = request
        self._on_closed = on_closed
        self._policy = given.get("permissions") or refuse_all
        on_subagent_drift = self._subagent_drifted if given.get("subagents") == "pinned" else None
        self._subagents = Subagents(self.settings, connection.dialect, on_subagent_drift)
        self._commands: Collection[str] = ()
        self._owed = OwedAnswers(connection.tasks, self.fail)
        self._tools = OpenToolCalls()
        # The turn that the agent is in, which may outlast its caller.
        self._turn: TurnState | None = None
        self._turn_from_on_update: TurnState | None = None
        self._last_message_ids: list[MessageId] = []
        # Why it takes no more calls, unless the reason is a lost agent.
        self._refusal: str | None = None
        # What went wrong between turns, for the next prompt or the close to raise.
        self._failure: Exception | None = None

    def record(self) -> SessionRecord:
        return self.keeper.record(self.id)

    def situation(self) -> Situation:
        held = self.settings.held() if self.settings.negotiated else None
        return self._request.situation(self.connection.dialect, self.connection.environment, held)

    def _move(self, phase: Phase) -> None:
        if phase in TRANSITIONS[self.phase]:
            self.phase = phase

    # Opening

    async def open(self) -> None:
        if self.callback:
            self.connection.tasks.start_soon(self.callback.run)
        with self._explaining(self.settings.wanted):
            await self.attach()
            await self.negotiator.start(self.id)
        await self.keeper.save(self.id)
        if self.keeper.failure:
            raise self.keeper.failure
        self._move(Phase.IDLE)
        current = {name: self.settings.state.current(name) for name in ("model", "effort", "mode")}
        log.info("session_opened", session=self.id, agent=self.connection.errors.agent, **current)

    async def attach(self) -> None:
        """Has the agent open or resume the conversation."""
        request, connection = self._request, self.connection
        for server in request.servers:
            connection.errors.secrets.learn_server(server)
        call = self._opening_call()
        if request.resume is None:
            with connection.router.expecting_a_session():
                await connection.open(call, self._read_new, self.timeouts)
            return

        if connection.router.knows(session_id := request.resume.session_id):
            raise SessionStateError(f"Session {session_id} is already open on this agent.")
        call = requests.reopen_session(call, session_id, connection.greeting.features)
        self.id = session_id
        connection.router.attach(session_id, self)
        await connection.open(call, self.read_options, self.timeouts)
        if call.method == requests.LOAD_METHOD:
            # History that trails the answer must not join the first reply.
            await anyio.sleep(self.settle)

    def _opening_call(self) -> requests.Call:
        request = self._request
        call = requests.new_session(
            request.cwd, request.servers, request.directories, request.system_prompt
        )
        return call.with_meta(self.connection.dialect.opening_meta(self.situation()))

    def read_options(self, result: Any) -> None:
        self.settings.report(read_report(result))

    def _read_new(self, result: Any) -> None:
        session_id = read_session_id(result)
        if self.phase is Phase.OPENING:
            self.connection.router.attach(session_id, self)
            self.id = session_id
            self.read_options(result)
        elif self.connection.can_close_sessions:
            # The agent opened it after we had stopped waiting, and would keep it for good.
            with suppress(AgentError):
                self.connection.rpc.request(requests.close_session(session_id), lambda *_: None)

    # The caller's work

    @contextmanager
    def busy(self, step: str) -> Iterator[None]:
        self._check_usable(step)
        if self.phase is not Phase.IDLE:
            raise SessionStateError("The session is busy with a turn, or with configure().")
        self._move(Phase.BUSY)
        try:
            yield
        finally:
            self._move(Phase.IDLE)

    async def restore(self, step: str, *, undo_drift: bool) -> None:
        """Waits out a turn that its caller has left, and puts back the checked settings."""
        if turn := self._turn:
            await turn.wait_until(lambda: turn.is_over)
            self._check_usable(step)
        try:
            with self._explaining(self.settings.wanted):
                undo_drift &= self._request.fails_on_drift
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
                    await self.restore("configure", undo_drift=True)
                raise
        await self.keeper.save(self.id)

    async def send(self, turn: TurnState) -> None:
        """Sends a turn's prompt on checked settings, unless it is cancelled first."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        # What is already in the pipe belongs to the time before this turn.
        self.connection.rpc.catch_up()
        self.raise_failure()
        await self.restore(requests.PROMPT_METHOD, undo_drift=True)
        await self.negotiator.confirm(self.id)
        if turn.command:
            with self._explaining(self.settings.wanted):
                await self.negotiator.prepare_command(self.id)
        self._check_usable(requests.PROMPT_METHOD)
        if not turn.is_over:
            turn.send(self._last_message_ids)
            self._turn = turn
            self._tools.start_turn()
            self._subagents.start_turn()
            if self.callback and self.callback.is_caller:
                self._turn_from_on_update = turn
            if drift := self.settings.drift():
                # It came while the last of those calls was waiting.
                self._drifted(drift)

    def check_call(self, command: str | None) -> requests.Call | None:
        """The dialect's call that shows what a turn ran on, if it has one."""
        if self.phase is Phase.CLOSING:
            return None
        features = self.connection.greeting.features
        reopening = requests.reopen_session(self._opening_call(), self.id, features)
        dialect = self.connection.dialect
        return dialect.check_call(self.situation(), reopening, command, self._commands)

    def turn_ended(self, turn: TurnState) -> tuple[ToolSummary, ...]:
        """Returns the tool calls that the turn has left open."""
        if turn is not self._turn:
            return ()
        self._turn = self._turn_from_on_update = None
        self._last_message_ids = turn.text.ids()
        self.keeper.note_turn(
            started_at=turn.started_at,
            answered_by=tuple(turn.answered_by),
            subagents=self._subagents.listed(),
            stop_reason=turn.stop_reason,
        )
        if turn.command:
            self.negotiator.doubt_pins()
        if turn.stage is Stage.ABANDONED:
            self._spend("the agent did not end a turn that was cancelled")
        return self._tools.left_open()

    def fail(self, error: Exception) -> None:
        """Stops the turn, which will raise the first such error. Else the next call raises it."""
        if self._turn:
            self._turn.fail(error)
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

    def _check_usable(self, step: str) -> None:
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

    # What the agent sends

    @property
    def behind(self) -> bool:
        """Whether a consumer has as many unread updates as it should hold."""
        turn, callback = self._turn, self.callback
        if turn and turn.queue is not None and turn.queue.full:
            return True
        # While `on_update` waits for its own turn, a pause would never end.
        return bool(callback and callback.queue.full and not self._turn_from_on_update)

    @property
    def can_wait(self) -> bool:
        """Whether it loses nothing if reading pauses."""
        if self._turn:
            return self.behind and self._turn.stage is Stage.RUNNING
        return self.phase is not Phase.CLOSING and not self.settings.being_changed

    @property
    def agent_is_held_up(self) -> bool:
        return bool(self._tools.left_open() or len(self._owed) or self.behind)

    def receive(self, updates: list[Update], size: int) -> None:
        turn = self._turn
        if turn and turn.stage is Stage.CHECKING:
            # This text answers our own call, and is not the caller's.
            for update in updates:
                if type(update) is AgentMessageChunk:
                    turn.check_text.add(update)
            updates = [update for update in updates if type(update) is not AgentMessageChunk]
        for update in updates:
            if type(update) is not AgentMessageChunk:
                self._observe(update)
                continue
            if update.__pydantic_extra__:
                self._observe(update)
            if turn:
                turn.text.add(update)
        self._pass_on(updates, size)

    def receive_from_subagent(self, subagent_id: str, updates: list[Update], size: int) -> None:
        """Its tool calls are the session's own. Its text and its options are not."""
        tool_calls: list[Update] = []
        for update in updates:
            if type(update) is ToolCall or type(update) is ToolCallUpdate:
                self._tools.note(update)
                tool_calls.append(update)
            elif type(update) is ConfigOptionUpdate:
                self._subagents.note_report(subagent_id, read_update_report(update))
            elif type(update) is SubagentUpdate:
                self._observe(update)
        self._pass_on(tool_calls, size if tool_calls else 0)

    def receive_notification(self, method: str, params: Any) -> None:
        self.heed(self.connection.dialect.read_notification(method, params))

    def _pass_on(self, updates: list[Update], size: int) -> None:
        if self._turn:
            self._turn.receive(updates, size)
        if self.callback and not self.callback.queue.put(updates, size):
            self.fail(self.connection.errors.broken("session/update", OVERFLOW))

    def ask_permission(self, request: Request, asked: PermissionRequest) -> None:
        asked, turn = self._tools.complete(asked), self._turn

        def note_refusal() -> None:
            if self._turn:
                self._turn.note_refusal(summary(stated(asked.tool_call)))

        owed = permission_answer(request, asked, self._policy, note_refusal)
        if turn:
            turn.note_request()
        if self.phase in (Phase.SPENT, Phase.CLOSING) or (turn and turn.cancelled_by_us):
            owed.withdraw()
        elif isinstance(self._policy, Rule):
            owed.answer(owed.decide())
        else:
            self._owed.add(owed)

    def withdraw(self, request_id: Any) -> None:
        self._owed.withdraw(request_id)

    def withdraw_all(self) -> None:
        self._owed.withdraw_all()

    def heed(self, found: Iterable[signs.Sign]) -> None:
        settings, turn = self.settings, self._turn
        for sign in found:
            match sign:
                case signs.Switched(model):
                    settings.report_one("model", model)
                case _ if not settings.negotiated:
                    pass  # It may come from an earlier conversation.
                case signs.UsedTokens(model):
                    self.keeper.note_usage(model)
                case signs.AnsweredBy(model) if turn:
                    turn.note_model(model)
                    settings.answered_by(model, self.connection.dialect)
                case signs.RanOn(setting, value):
                    settings.ran_on(setting, value)
                case signs.EffortChanged():
                    settings.doubt_effort()
                case signs.InDoubt(setting, hidden) if turn:
                    settings.doubt(setting, hidden=hidden)
                case signs.Disturbed():
                    self.negotiator.set_all_back()
                case signs.Delegated():
                    self._subagents.note_delegation(sign)
                case signs.Failed() if turn:
                    turn.mark_failed()

    def _observe(self, update: Update) -> None:
        if type(update) is ToolCall or type(update) is ToolCallUpdate:
            self._tools.note(update)
        elif type(update) is ConfigOptionUpdate:
            self.settings.report(read_update_report(update))
        elif type(update) is CurrentModeUpdate:
            self.settings.report_one("mode", update.current_mode_id)
        elif type(update) is RawUpdate and (call := salvage_tool_call(update)):
            self._tools.note(call)
        elif type(update) is UsageUpdate and update.cost and self._turn:
            self._turn.note_cost(Cost(amount=update.cost.amount, currency=update.cost.currency))
        elif type(update) is SubagentUpdate and not self.connection.router.knows(update.session_id):
            self.connection.router.adopt(update.session_id, self)
            self._subagents.note(update.session_id)
        elif type(update) is AvailableCommandsUpdate:
            self._commands = {command.name for command in update.available_commands}
        if found := self.connection.dialect.read_update(update):
            self.heed(found)

    def _drifted(self, how: str) -> None:
        if self._turn and self._request.fails_on_drift:
            self._turn.fail(Drifted(how))

    def _subagent_drifted(self, how: str) -> None:
        # Asking for pinned sub-agents is asking for this failure, whatever `on_drift` is.
        if self._turn:
            self._turn.fail(Drifted(how))

    # Closing

    def begin_closing(self) -> None:
        if Phase.CLOSING not in TRANSITIONS[self.phase]:
            return
        if self.connection.rpc.alive:
            self._refusal = "The session is closed."
        if self._turn:
            self._turn.cancel()
        self._owed.close()
        if self._turn or self.callback or self.keeper.store or self.connection.can_close_sessions:
            self.connection.tasks.start_soon(self._close)
            # Last, so that if Ctrl-C cuts this short, the agent's shutdown begins it again.
            self._move(Phase.CLOSING)
        else:
            self.release()

    def release(self) -> None:
        """Ends the closing, or stands in for it if the agent's tasks have crashed."""
        if self.phase is not Phase.CLOSED:
            self._move(Phase.CLOSING)
            self._leave_the_agent()
            self._move(Phase.CLOSED)
            self._on_closed(self)
            log.info("session_closed", session=self.id)
        self.closed.set()

    async def _close(self) -> None:
        connection, shutdown = self.connection, self.timeouts.shutdown
        try:
            with anyio.move_on_after(shutdown):
                if turn := self._turn:
                    await turn.wait_until(lambda: turn.stage is not Stage.CANCELLING)
                if self.id and connection.can_close_sessions:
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
            await self.keeper.save(self.id, touch=False)
            if self.keeper.failure:
                self.fail(self.keeper.failure)
        finally:
            self.release()

    def _leave_the_agent(self) -> None:
        if turn := self._turn:
            turn.cancel()
            turn.stop_waiting()
        self.connection.router.detach(self.id, self)
        self.connection.rpc.resume()
