"""All that the agent sends about one session, sorted to the turn, the tracker and the caller."""

from typing import Any

from acp_session.client.channel import Channel
from acp_session.client.listener import Listener, OnUpdate
from acp_session.client.mailbox import OVERFLOW, Mailbox
from acp_session.client.permissions import Permissions
from acp_session.client.policies import Policy
from acp_session.client.progress import Drifted, Progress
from acp_session.client.tasks import deadline_after
from acp_session.client.tools import OpenTools, summary
from acp_session.client.tracker import Tracker
from acp_session.errors import AgentError
from acp_session.protocol import quirks, requests
from acp_session.protocol.content import TextBlock
from acp_session.protocol.options import Report, read_options
from acp_session.protocol.permissions import PermissionRequest, outcome
from acp_session.protocol.tools import ToolCall, ToolCallUpdate, stated
from acp_session.protocol.updates import (
    AgentMessageChunk,
    ConfigOptionUpdate,
    CurrentModeUpdate,
    RawUpdate,
    Update,
    UsageUpdate,
    salvage_tool_call,
)
from acp_session.values.reply import Cost
from acp_session.values.runtime import Timeouts

LONGEST_REPLY = 256 * 2**20


class Inbox:
    """Nothing here waits: the reader calls it."""

    def __init__(
        self,
        channel: Channel,
        tracker: Tracker,
        timeouts: Timeouts,
        policy: Policy,
        on_update: OnUpdate | None,
        fail_on_drift: bool,
    ) -> None:
        self.session_id = ""
        self.turn: Progress | None = None
        self.tools = OpenTools()
        self.usage_models: dict[str, None] = {}
        self.closing = False
        self.abandoned_a_turn = False
        # What went wrong between turns, for the next prompt or the close to raise.
        self.failure: Exception | None = None
        self.permissions = Permissions(channel, policy, self._permission_answered, self.fail)
        self.listener: Listener | None = None
        if on_update is not None:
            self.listener = Listener(on_update, Mailbox(channel.connection.resume), self.fail)
        self._channel = channel
        self._tracker = tracker
        self._timeouts = timeouts
        self._fail_on_drift = fail_on_drift
        self._mailboxes = [self.listener.mailbox] if self.listener else []

    @property
    def behind(self) -> bool:
        """Whether a consumer has as many unread updates as it should hold."""
        return any(mailbox.full for mailbox in self._mailboxes)

    @property
    def can_wait(self) -> bool:
        """Whether this session loses nothing if reading pauses."""
        if self.closing or self._tracker.cause != "agent":
            return False
        turn = self.turn
        return turn is None or (self.behind and not turn.cancelled and not turn.answered)

    def begin(self, call: requests.Call, turn: Progress) -> None:
        def on_answer(result: Any, error: AgentError | None) -> None:
            turn.answer(result, error)
            self.usage_models |= dict.fromkeys(turn.ending.models if turn.ending else ())
            if quirks.changes_effort_unreported(call.params):
                self._tracker.doubt_effort()
                self._check_drift()
            if not (turn.settle and self._channel.connection.alive):
                self.end(turn)

        self._channel.connection.request(call, on_answer)
        self.turn = turn
        self.tools.start_turn()
        listening = self.listener.mailbox if self.listener else None
        self._mailboxes = [mailbox for mailbox in (listening, turn.mailbox) if mailbox]

    def end(self, turn: Progress | None) -> None:
        if turn and turn is self.turn:
            self.turn, turn.over, turn.left_open = None, True, self.tools.left_open()
            self.abandoned_a_turn |= not turn.answered
            self.stop_filling(turn.mailbox)
            turn.changed.fire()
            turn.readable.fire()

    def stop_filling(self, mailbox: Mailbox | None) -> None:
        if mailbox in self._mailboxes:
            self._mailboxes.remove(mailbox)
            self._channel.connection.resume()

    def cancel(self) -> None:
        turn = self.turn
        if turn and not turn.answered and not turn.cancelled:
            turn.cancelled, turn.deadline = True, deadline_after(self._timeouts.shutdown)
            self._channel.connection.notify(requests.cancel(self.session_id))
            self.permissions.withdraw_all()
            turn.changed.fire()

    def fail(self, error: Exception) -> None:
        """Stops the turn, which will raise the first such error."""
        if self.turn:
            self.turn.failure = self.turn.failure or error
            self.cancel()
        else:
            self.failure = self.failure or error

    def receive(self, updates: list[Update]) -> None:
        text = self.turn.text if self.turn else None
        for update in updates:
            if type(update) is AgentMessageChunk:
                if text and update.message_id != text.message_id:
                    text.start_message(update.message_id)
                if text and type(content := update.content) is TextBlock:
                    text.buffer.write(content.text)
            elif type(update) is ToolCallUpdate or type(update) is ToolCall:
                self.tools.note(update)
            else:
                self._observe(update)
        for mailbox in self._mailboxes:
            mailbox.updates += updates

    def end_batch(self, size: int) -> None:
        for mailbox in list(self._mailboxes):
            mailbox.weigh(size)
            if mailbox.overflowing:
                self.stop_filling(mailbox)
                self.fail(self._channel.connection.broken("session/update", OVERFLOW))
        if self.listener:
            self.listener.changed.fire()
        if turn := self.turn:
            turn.active = True
            if turn.text.buffer.tell() > LONGEST_REPLY and not turn.failure:
                what = f"its answer passed {LONGEST_REPLY:,} characters"
                self.fail(self._channel.connection.broken("session/prompt", what))
            if turn.mailbox:
                turn.readable.fire()

    def ask_permission(self, id: Any, request: PermissionRequest) -> None:
        if self.closing or self.abandoned_a_turn or (self.turn and self.turn.cancelled):
            self._channel.connection.respond(id, outcome(None))
        else:
            self.permissions.ask(id, self.tools.complete(request))

    def _permission_answered(self, request: PermissionRequest, allowed: bool) -> None:
        if turn := self.turn:
            turn.active = True
            if not allowed:
                turn.refused.append(summary(stated(request.tool_call)))

    def _observe(self, update: Update) -> None:
        tracker, turn = self._tracker, self.turn
        if type(update) is ConfigOptionUpdate:
            tracker.report(Report(read_options(update.config_options)))
            self._check_drift()
        elif type(update) is CurrentModeUpdate:
            tracker.report_mode(update.current_mode_id)
        elif type(update) is RawUpdate and (call := salvage_tool_call(update)):
            self.tools.note(call)
        elif tracker.cause and (model := quirks.rerouted_to(update)):
            tracker.reroute(model)
            self._check_drift()
        elif turn and type(update) is UsageUpdate and update.cost:
            turn.cost = Cost(amount=update.cost.amount, currency=update.cost.currency)
        if update.meta:
            if turn and quirks.marks_turn_failed(update):
                turn.marked_failed = True
            if tracker.cause and (model := quirks.model_in_update(update)):
                self.usage_models[model] = None

    def _check_drift(self) -> None:
        if self.turn and self._fail_on_drift and (drift := self._tracker.drift()):
            self.fail(Drifted(drift))
