"""All that the agent sends about one session, sorted to its settings, its turn and the caller."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from acp_session.client.handlers import Notification, handler_answer
from acp_session.client.owed_answers import OwedAnswer, OwedAnswers
from acp_session.client.permissions import Rule, permission_answer, refuse_all
from acp_session.client.questions import question_answer
from acp_session.client.subagents import Subagents
from acp_session.client.turn_outcome import TurnFailure
from acp_session.client.updates import OVERFLOW
from acp_session.dialects import signs
from acp_session.protocol.content import TextBlock
from acp_session.protocol.open_tool_calls import OpenToolCalls, summary
from acp_session.protocol.options import read_update_report
from acp_session.protocol.permissions import PermissionRequest
from acp_session.protocol.questions import QUESTION_METHOD, Question
from acp_session.protocol.tools import ToolCall, ToolCallUpdate, stated
from acp_session.protocol.updates import (
    WARNING_SEVERITIES,
    AgentMessageChunk,
    AgentThoughtChunk,
    AvailableCommandsUpdate,
    ConfigOptionUpdate,
    CurrentModeUpdate,
    Notice,
    Plan,
    RawUpdate,
    SessionInfoUpdate,
    SubagentUpdate,
    Update,
    UsageUpdate,
    salvage_tool_call,
)
from acp_session.transport.agent_errors import LONGEST_QUOTE
from acp_session.transport.rpc import Request
from acp_session.values.reply import Cost

if TYPE_CHECKING:
    from acp_session.client.session_state import SessionState

MOST_WARNINGS = 100

# While an agent replays a conversation, these still speak of the session as it is now.
_OF_THE_PRESENT = (
    AvailableCommandsUpdate,
    ConfigOptionUpdate,
    CurrentModeUpdate,
    Notice,
    SessionInfoUpdate,
    UsageUpdate,
)


class Inbox:
    """The router calls it for the reader, so nothing here waits."""

    def __init__(self, session: "SessionState") -> None:
        given, connection = session.request.keywords, session.connection
        on_drift = self._subagent_drifted if given.get("subagents") == "pinned" else None
        self.session = session
        self.tools = OpenToolCalls()
        self.owed = OwedAnswers(connection.tasks, session.fail)
        self.subagents = Subagents(session.settings, connection.dialect, on_drift)
        self.commands: Collection[str] = ()
        self.history: list[Update] = []
        self.replayed = 0
        self._is_replaying = False
        self._handlers = extensions.handlers if (extensions := given.get("extensions")) else {}
        self._dialect = connection.dialect
        self._policy = given.get("permissions") or refuse_all
        # Those that come between turns wait for the next reply.
        self._warnings: dict[str, None] = {}

    def expect_history(self, is_expected: bool) -> None:
        self._is_replaying = is_expected

    def start_turn(self) -> None:
        self.owed.start_turn()
        self.tools.start_turn()
        self.subagents.start_turn()

    def take_warnings(self) -> tuple[str, ...]:
        if self.owed.any_of(QUESTION_METHOD):
            self._warn(
                "A question is still open. The agent may go on by itself once it is answered."
            )
        warnings, self._warnings = self._warnings, {}
        return tuple(warnings)

    def receive(self, updates: list[Update], size: int) -> None:
        turn = self.session.turn
        if self._is_replaying:
            updates = self._without_history(updates)
        elif turn and turn.check_text:
            # This text answers our own call, and is not the caller's.
            for update in updates:
                if type(update) is AgentMessageChunk:
                    turn.check_text.add(update)
            updates = [update for update in updates if type(update) is not AgentMessageChunk]
        # This loop runs for every chunk, so what only needs noting is noted here, with no call.
        text, follows_a_tool_update = turn.outcome.text if turn else None, False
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
                    type(update) is ToolCallUpdate and not self._dialect.reads_tool_output
                )
        self._pass_on(updates, size)

    def receive_from_subagent(self, subagent_id: str, updates: list[Update], size: int) -> None:
        """Its tool calls are the session's own. Its text and its options are not."""
        if self._is_replaying:
            return
        tool_calls: list[Update] = []
        for update in updates:
            if type(update) is ToolCall or type(update) is ToolCallUpdate:
                self.tools.note(update)
                tool_calls.append(update)
            elif type(update) is ConfigOptionUpdate:
                self.subagents.note_report(subagent_id, read_update_report(update))
            elif type(update) is SubagentUpdate:
                self._observe(update)
        self._pass_on(tool_calls, size if tool_calls else 0)

    def receive_notification(self, method: str, params: Any) -> None:
        self.heed(self._dialect.read_notification(method, params))

    def ask_permission(self, request: Request, asked: PermissionRequest) -> None:
        asked, session = self.tools.complete(asked), self.session

        def note_refusal() -> None:
            if session.turn:
                session.turn.outcome.note_refusal(summary(stated(asked.tool_call)))

        owed = permission_answer(request, asked, self._policy, note_refusal)
        self._owe(owed, at_once=isinstance(self._policy, Rule))

    def ask_question(self, request: Request) -> bool:
        """This and the next two return whether the session has a function for it."""
        if on_question := self.session.request.keywords.get("on_question"):
            question = Question.model_validate(request.params)
            self._owe(question_answer(request, question, on_question, self.session.secrets))
        return bool(on_question)

    def handle_request(self, request: Request) -> bool:
        if handler := self._handlers.get(request.method):
            self._owe(handler_answer(request, handler))
        return bool(handler)

    def handle_notification(self, method: str, params: Any) -> bool:
        if handler := self._handlers.get(method):
            self._call_back([Notification(handler, params)], 0)
        return bool(handler)

    def note_unserved(self, method: str) -> None:
        self._warn(f"The agent called {method}, which we do not serve, and was refused.")
        if self.session.turn:
            self.session.turn.note_request()

    def heed(self, found: Iterable[signs.Sign]) -> None:
        session = self.session
        settings, turn = session.settings, session.turn
        for sign in found:
            match sign:
                case signs.Switched(model):
                    settings.report_one("model", model)
                case signs.Warned(text):
                    self._warn(text)
                case _ if not settings.negotiated:
                    pass  # It may come from an earlier conversation.
                case signs.UsedTokens(model):
                    session.keeper.note_usage(model)
                case signs.RanOn(setting, value):
                    settings.ran_on(setting, value)
                case signs.EffortChanged():
                    settings.doubt_effort()
                case signs.Disturbed():
                    session.negotiator.set_all_back()
                case signs.Delegated():
                    self.subagents.note_delegation(sign)
                case signs.AnsweredBy(model) if turn:
                    turn.outcome.note_model(model)
                    settings.answered_by(model, self._dialect)
                case signs.InDoubt(setting, hidden) if turn:
                    settings.doubt(setting, hidden=hidden)
                case signs.Failed() if turn:
                    turn.outcome.mark_failed(sign)
                case signs.Recovered() if turn:
                    turn.outcome.mark_failed(None)
                case signs.Retrying(diagnosis) if turn:
                    turn.outcome.note_retry(diagnosis)
                case signs.Voided() if turn and turn.outcome.text.void_message():
                    self._warn("The agent took back some of the text that it had streamed.")

    def _owe(self, owed: OwedAnswer, *, at_once: bool = False) -> None:
        if self.session.turn:
            self.session.turn.note_request()
        if not self.session.takes_requests:
            owed.withdraw()
        elif at_once:
            owed.answer(owed.decide())
        else:
            self.owed.add(owed)

    def _without_history(self, updates: list[Update]) -> list[Update]:
        earlier = [update for update in updates if not isinstance(update, _OF_THE_PRESENT)]
        self.replayed += len(earlier)
        if self.session.request.keywords.get("history"):
            self.history += earlier
        return [update for update in updates if isinstance(update, _OF_THE_PRESENT)]

    def _observe(self, update: Update) -> None:
        session = self.session
        outcome = session.turn.outcome if session.turn else None
        found = [*self._dialect.read_update(update)]
        if type(update) is RawUpdate:
            update = salvage_tool_call(update) or update
        if type(update) is ToolCallUpdate or type(update) is ToolCall:
            self.tools.note(update)
            if outcome and not (found and isinstance(found[0], signs.Warned)):
                outcome.note_action()
                if type(update) is ToolCall:
                    outcome.text.note_tool_call()
        elif type(update) is AgentThoughtChunk and outcome and not update.meta:
            outcome.note_thought()
        elif type(update) is Plan and outcome:
            outcome.note_action()
        elif type(update) is UsageUpdate and update.cost and outcome:
            outcome.note_cost(Cost(amount=update.cost.amount, currency=update.cost.currency))
        elif type(update) is ConfigOptionUpdate:
            session.settings.report(read_update_report(update))
        elif type(update) is CurrentModeUpdate:
            session.settings.report_one("mode", update.current_mode_id)
        elif type(update) is Notice and update.severity in WARNING_SEVERITIES:
            self._warn(": ".join(filter(None, (update.title, update.description))))
        elif type(update) is SubagentUpdate and not session.connection.router.knows(
            update.session_id
        ):
            session.connection.router.adopt(update.session_id, self)
            self.subagents.note(update.session_id)
        elif type(update) is AvailableCommandsUpdate:
            self.commands = {command.name for command in update.available_commands}
        if found:
            self.heed(found)

    def _pass_on(self, updates: list[Update], size: int) -> None:
        session = self.session
        if session.turn and not session.turn.receive(updates, size):
            session.connection.router.note_behind(self)
        if session.callback:
            self._call_back(updates, size)

    def _call_back(self, items: list[Any], size: int) -> None:
        session = self.session
        if (callback := session.callback) and not callback.queue.put(items, size):
            session.connection.router.note_behind(self)
            if callback.queue.overflowing:
                session.fail(session.connection.errors.broken("session/update", OVERFLOW))

    def _warn(self, text: str) -> None:
        if len(self._warnings) < MOST_WARNINGS:
            self._warnings[text[:LONGEST_QUOTE]] = None

    def _subagent_drifted(self, how: str) -> None:
        # Asking for pinned sub-agents is asking for this failure, whatever `on_drift` is.
        if self.session.turn:
            self.session.turn.fail(TurnFailure(how, "drifted"))
