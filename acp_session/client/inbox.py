"""Routes what the agent sends about one session to its settings, its turn and the caller."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from acp_session.client import answers
from acp_session.client.connection import Connection
from acp_session.client.driver import TurnDriver
from acp_session.client.permissions import refuse_all
from acp_session.client.record_keeper import RecordKeeper
from acp_session.client.request import SessionRequest
from acp_session.client.settings import PROVED_SETTINGS, SessionSettings
from acp_session.client.updates import OVERFLOW, Notification, UpdateCallback
from acp_session.dialects import signs
from acp_session.dialects.testimony import TESTIMONY_METHOD, read_testimony
from acp_session.negotiation.state import State
from acp_session.protocol import permissions
from acp_session.protocol import updates as wire
from acp_session.protocol.base import dig, session_id_in
from acp_session.protocol.content import TextBlock
from acp_session.protocol.open_tool_calls import OpenToolCalls, summary
from acp_session.protocol.options import read_update_report
from acp_session.protocol.questions import QUESTION_METHOD
from acp_session.protocol.tools import ToolCall, ToolCallUpdate, stated
from acp_session.protocol.updates import AgentMessageChunk, Update
from acp_session.transport.rpc import Request
from acp_session.turns.machine import Silence, Stage
from acp_session.turns.outcome import MOST_WARNINGS
from acp_session.values.reply import CancelledBy, Cost
from acp_session.values.secrets import Secrets

# These updates describe the session's current state. They are not treated as history, even if they
# arrive while the agent replays a conversation.
_OF_THE_PRESENT = (
    wire.AvailableCommandsUpdate,
    wire.ConfigOptionUpdate,
    wire.CurrentModeUpdate,
    wire.Notice,
    wire.SessionInfoUpdate,
    wire.UsageUpdate,
)


class Inbox:
    """A session's `Receiver`. What comes between turns waits here for the next one."""

    def __init__(self, request: SessionRequest, connection: Connection) -> None:
        given = request.keywords
        self.settings = SessionSettings(
            request.wanted,
            request.log,
            lambda ran: self.heed([ran]),
            connection.dialect.quirks.translations,
        )
        self.keeper = RecordKeeper(
            request,
            connection.greeting,
            self.settings,
            connection.tasks,
            connection.dialect.quirks,
            connection.errors.secrets,
        )
        request.log.keep_out(connection.errors.secrets)
        self.secrets = Secrets(connection.errors.secrets)
        self.tools = OpenToolCalls()
        self.owed = answers.OwedAnswers(connection.tasks, self.fail)
        # The turn that the agent is in, which may outlast its caller.
        self.turn: TurnDriver | None = None
        self.history: list[Update] = []
        self.has_replayed = self.is_closing = False
        # Whether the agent has been at work since the last turn.
        self.has_stirred = False
        self.spent_until: float | None = None
        self._given = given
        self._connection = connection
        self._dialect = connection.dialect
        self._handlers = extensions.handlers if (extensions := given.get("extensions")) else {}
        self.callback: UpdateCallback | None = None
        if given.get("on_update") or self._handlers:
            self.callback = UpdateCallback(given.get("on_update"), connection.rpc.resume, self.fail)
        self._is_replaying = self._is_prompted_by_callback = False
        self._at_work: dict[str | None, bool] = {}
        self._warnings: dict[signs.Warned, None] = {}
        self._failure: Exception | None = None

    @property
    def behind(self) -> bool:
        turn, callback = self.turn, self.callback
        if turn and turn.queue is not None and turn.queue.full:
            return True
        # While `on_update` waits for its own turn, a pause would never end.
        return bool(callback and callback.queue.full and not self._is_prompted_by_callback)

    @property
    def can_wait(self) -> bool:
        if self.turn:
            return self.behind and self.turn.machine.stage in (Stage.RUNNING, Stage.WAITING)
        return not (self.is_closing or self.settings.being_changed)

    def silence(self) -> Silence:
        if self.owed.any_of_this_turn() or self.behind:
            return "excused"
        return "tool" if self.tools.any_open() else "idle"

    def expect_history(self, is_expected: bool) -> None:
        self._is_replaying = is_expected

    def begin_turn(self, turn: TurnDriver) -> None:
        self.turn, self.has_stirred = turn, False
        self._is_prompted_by_callback = bool(self.callback and self.callback.is_caller)
        self.owed.start_turn()
        self.tools.start_turn()
        warnings, self._warnings = [*self._warnings], {}
        if not self.keeper.has_been_prompted:
            warnings = [w for w in warnings if not self.settings.is_about_a_replaced_model(w.text)]
        self.heed([*warnings, *self.settings.off_their_pins()])

    def end_turn(self) -> None:
        if self.owed.any_of(QUESTION_METHOD):
            self._warn(
                "A question is still open. The agent may go on by itself once it is answered."
            )
        self.turn, self._is_prompted_by_callback = None, False

    def unfinished_work(self) -> list[str]:
        """What a close now would end, by name."""
        working = [f"sub-agent {id}" for id in self._at_work if id]
        is_busy = self.turn or (self.has_stirred and None in self._at_work)
        return ["the agent's own work"] * bool(is_busy) + working

    def begin_closing(self, by: CancelledBy) -> None:
        self.is_closing = True
        if self.turn:
            self.turn.cancel(by)
        self.owed.close()

    def fail(self, error: Exception) -> None:
        """Cancels the running turn, which will raise the first error that it was given.

        If no turn is running, the error is kept, and the next prompt or the close raises it.
        """
        if self.turn:
            self.turn.fail(error)
        else:
            self._failure = self._failure or error

    def take_failure(self, like: Exception | None = None) -> Exception | None:
        """What went wrong outside a turn, if anything did and it is of the same type as `like`."""
        if like and type(like) is not type(self._failure):
            return None
        failure, self._failure = self._failure, None
        return failure

    def on_updates(self, session_id: str, updates: list[Update], size: int) -> bool:
        if session_id != self.keeper.session_id:
            self._stir()
            updates = [] if self._is_replaying else self._of_a_subagent(session_id, updates)
            return self._pass_on(updates, size if updates else 0)
        if self._is_replaying:
            updates = self._without_history(updates)
        elif self.turn is None and not all(
            isinstance(update, _OF_THE_PRESENT) for update in updates
        ):
            self._stir()
        # This loop runs for every chunk. For speed, the most common updates (message chunks and
        # repeated tool call updates) are handled inline and not through `_observe`.
        text, follows_a_tool_update = self.turn.text if self.turn else None, False
        for update in updates:
            if type(update) is AgentMessageChunk:
                if update.__pydantic_extra__:
                    self.heed(self._dialect.read_update(update))
                if text is None:
                    pass
                elif (
                    update.message_id == text.message_id
                    and type(block := update.content) is TextBlock
                ):
                    text.write(block.text)
                else:
                    text.add(update)
            elif (
                type(update) is ToolCallUpdate
                and follows_a_tool_update
                and not update.__pydantic_extra__
            ):
                self.tools.note(update)
            else:
                self._observe(update)
                follows_a_tool_update = (
                    type(update) is ToolCallUpdate and not self._dialect.quirks.reads_tool_output
                )
        if text is None:
            self.keeper.note_news()
        return self._pass_on(updates, size)

    def on_notification(self, method: str, params: Any) -> bool:
        if method == permissions.WITHDRAWAL_METHOD:
            self.owed.withdraw(permissions.withdrawn_id(params))
            return False
        if session_id_in(params) in (self.keeper.session_id, None):
            is_ours, read = method == TESTIMONY_METHOD, self._dialect.read_notification
            self.heed(read_testimony(params) if is_ours else read(method, params))
            if not self.turn:
                self.keeper.note_news()
        if handler := self._handlers.get(method):
            self._call_back([Notification(handler, params)], 0)
        return bool(handler)

    def on_request(self, request: Request) -> bool:
        on_question = self._given.get("on_question")
        is_form = request.method == QUESTION_METHOD and dig(request.params, "mode") in (
            None,
            "form",
        )
        if request.method == permissions.PERMISSION_METHOD:
            asked = permissions.PermissionRequest.model_validate(request.params)
            if self._connection.receiver_of(asked.session_id) is not self:
                return False
            asked, policy = self.tools.complete(asked), self._given.get("permissions") or refuse_all
            owed = answers.permission_answer(request, asked, policy, partial(self._refused, asked))
        elif is_form and on_question:
            owed = answers.question_answer(request, on_question, self.secrets)
        elif handler := self._handlers.get(request.method):
            owed = answers.handler_answer(request, handler)
        else:
            return False
        if self.turn:
            self.turn.note_request()
        # Nothing is granted after a cancel.
        self.owed.add(owed, stands=not (self.turn and self.turn.machine.outcome.cancelled_by))
        return True

    def on_unserved(self, method: str) -> None:
        self._warn(f"The agent called {method}, which we do not serve, and was refused.")
        if self.turn:
            self.turn.note_request()

    def heed(self, found: Iterable[signs.Sign]) -> None:
        for sign in found:
            match sign:
                case signs.Switched(setting, value):
                    self.settings.switch(setting, value)
                case signs.CostStandsAt(amount):
                    self.keeper.costs.start_at(Cost(amount=amount, currency="USD"))
                # Before the negotiation, it may speak of an earlier conversation.
                case signs.UsedTokens(model) if self.settings.negotiated:
                    self.keeper.note_usage(model)
                case signs.SpentUntil(time):
                    self.spent_until = time
                case signs.Working(id, True):
                    self._at_work[id] = True
                case signs.Working(id, False):
                    self._at_work.pop(id, None)
                case signs.Logged() if not self.turn:
                    self.keeper.note_between_turns(sign)
                case signs.Warned() if not self.turn and len(self._warnings) < MOST_WARNINGS:
                    self._warnings[sign] = None
            if self.turn:
                self.turn.note(sign)

    def _observe(self, update: Update) -> None:
        found = [*self._dialect.read_update(update)]
        if type(update) is wire.RawUpdate:
            update = wire.salvage(update)
        if type(update) is ToolCallUpdate or type(update) is ToolCall:
            self._note_tool(update)
        elif type(update) is wire.ConfigOptionUpdate:
            self.settings.report(read_update_report(update))
        elif type(update) is wire.CurrentModeUpdate:
            self.settings.report_one("mode", update.current_mode_id)
        elif type(update) is wire.Notice and update.severity in wire.WARNING_SEVERITIES:
            self._warn(": ".join(filter(None, (update.title, update.description))))
        elif type(update) is wire.SubagentUpdate:
            self._follow_subagent(update)
        elif type(update) is wire.UsageUpdate and update.cost:
            self._note_cost(Cost(amount=update.cost.amount, currency=update.cost.currency))
        # A tool call that only carries a warning is no work of the turn's.
        if self.turn and not (found and isinstance(found[0], signs.Warned)):
            self.turn.note(update)
        self.heed(found)

    def _stir(self) -> None:
        if self.turn is None and self.keeper.has_been_prompted:
            self.has_stirred = True
            self.keeper.costs.fall_behind()

    def _note_tool(self, update: ToolCall | ToolCallUpdate) -> None:
        self.tools.note(update)
        if self.turn:
            self.turn.note_tool_call()

    def _note_cost(self, count: Cost) -> None:
        costs = self.keeper.costs
        if not self.settings.negotiated:
            costs.start_at(count)
        elif costs.report(count) and costs.total and self.turn:
            self.turn.note(costs.total)

    def _follow_subagent(self, update: wire.SubagentUpdate) -> None:
        subagent, state = update.session_id, dig(update.model_extra, "state", "state")
        if not self._connection.receiver_of(subagent):
            self.heed([signs.RanOn("model", None, subagent)])
            self._connection.attach(subagent, self)
        if state:
            self.heed([signs.Working(subagent, state in wire.WORKING_STATES)])

    def _of_a_subagent(self, subagent: str, updates: list[Update]) -> list[Update]:
        """Handles a sub-agent's updates, and returns those that the caller should see.

        Its tool calls count as the session's own and are returned. Its text is dropped, and its
        options only tell us which model and effort the sub-agent runs on.
        """
        tool_calls: list[Update] = []
        for given in updates:
            update = wire.salvage(given) if type(given) is wire.RawUpdate else given
            if type(update) is ToolCall or type(update) is ToolCallUpdate:
                self._note_tool(update)
                tool_calls.append(given)
            elif type(update) is wire.ConfigOptionUpdate:
                state = State({}).after(read_update_report(update))
                self.heed(signs.RanOn(s, state.current(s), subagent) for s in PROVED_SETTINGS)
            elif type(update) is wire.SubagentUpdate:
                self._observe(update)
        return tool_calls

    def _without_history(self, updates: list[Update]) -> list[Update]:
        earlier = [update for update in updates if not isinstance(update, _OF_THE_PRESENT)]
        self.has_replayed |= bool(earlier)
        if self._given.get("history"):
            self.history += earlier
        return [update for update in updates if isinstance(update, _OF_THE_PRESENT)]

    def _pass_on(self, updates: list[Update], size: int) -> bool:
        has_room = not self.turn or self.turn.receive(updates, size)
        return self._call_back(updates, size) and has_room if self.callback else has_room

    def _call_back(self, items: list[Any], size: int) -> bool:
        if not self.callback or self.callback.queue.put(items, size):
            return True
        if self.callback.queue.overflowing:
            self.fail(self._connection.errors.broken("session/update", OVERFLOW))
        return False

    def _refused(self, asked: permissions.PermissionRequest) -> None:
        if self.turn:
            self.turn.note(summary(stated(asked.tool_call)))

    def _warn(self, text: str) -> None:
        self.heed([signs.Warned(text)])
