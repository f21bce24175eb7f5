"""What a turn has brought, and what that comes to: a reply, or why it failed."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from acp_session.dialects import signs
from acp_session.dialects.base import Dialect
from acp_session.dialects.reasons import Diagnosis, Reason
from acp_session.errors import (
    LONGEST_QUOTE,
    AgentError,
    AgentExitedError,
    AgentTimeoutError,
    ProtocolError,
    SignInRequiredError,
)
from acp_session.protocol.answers import Ending
from acp_session.protocol.reply_text import ReplyText
from acp_session.protocol.tools import ToolCall, ToolCallUpdate
from acp_session.protocol.updates import AgentThoughtChunk, Plan, Update
from acp_session.values.reply import CancelledBy, Cost, FailureReason, Reply, ToolSummary, Usage

MOST_WARNINGS = 100
_BY_A_HOOK = re.compile(r"\A.{0,80}((blocked|stopped) by (a )?hook|hook (blocked|stopped))", re.I)

Event = Update | signs.Sign | ToolSummary | Cost
"""A `ToolSummary` is a tool call that was refused, and a `Cost` the conversation's so far."""


class TurnFailure(Exception):
    """A failure that is not the caller's own exception. It becomes a `TurnError`."""

    def __init__(
        self,
        words: str,
        reason: Reason,
        retry_after: float | None = None,
        cause: AgentError | None = None,
    ) -> None:
        super().__init__(words)
        self.needs_sign_in = reason == "sign_in"
        self.reason: FailureReason = "rejected" if reason == "sign_in" else reason
        self.retry_after = retry_after
        self.cause = cause


class Speaker(NamedTuple):
    """The agent whose words a turn reads. `mask` takes the secrets out of those that it quotes."""

    name: str
    dialect: Dialect
    error_pattern: str | None = None
    mask: Callable[[str], str] = str


class Outcome:
    """Notes what arrives. `text` takes the message chunks itself, since they are so many."""

    def __init__(self, speaker: Speaker, command: str | None, text: ReplyText) -> None:
        self.command = command
        self.text = text
        self.ending: Ending | None = None
        self.error: AgentError | None = None
        self.cancelled_by: CancelledBy | None = None
        self.failure: Exception | None = None
        self.cost: Cost | None = None
        self._speaker = speaker
        self._has_acted = False
        self._marked: signs.Failed | None = None
        # The agent's last retry, and the length of the reply text at that moment. The retry counts
        # as over once the agent acts, thinks or adds text.
        self._retry: tuple[Diagnosis, int] | None = None
        self._refused: list[ToolSummary] = []
        self._warnings: dict[str, None] = {}

    @property
    def has_done_anything(self) -> bool:
        return self._has_acted or self.text.has_content

    @property
    def is_agent_lost(self) -> bool:
        return isinstance(self.error, AgentExitedError | ProtocolError)

    @property
    def stop_reason(self) -> str | None:
        if self.cancelled_by:
            return "cancelled"
        return self.ending.stop_reason if self.ending else None

    @property
    def whole_usage(self) -> Usage | None:
        """The usage, unless the agent is known to have counted only a part."""
        is_partial = self._has_acted and self._speaker.dialect.quirks.counts_last_request
        return self.ending.usage if self.ending and not is_partial else None

    def note(self, event: Event) -> None:
        match event:
            case ToolCall():
                self.text.note_tool_call()
                self.note_action()
            case ToolCallUpdate() | Plan():
                self.note_action()
            case AgentThoughtChunk() if not event.meta:
                self._retry = None
            case Cost():
                self.cost = event
            case signs.Working(subagent) if subagent:
                # What the agent has reported so far leaves out some of this sub-agent's work.
                self.cost = None
            case ToolSummary():
                self._refused.append(event)
            case signs.Failed():
                self._marked = event
            case signs.Recovered():
                self._marked = None
            case signs.Retrying(diagnosis):
                self._retry = diagnosis, self.text.length
            case signs.Voided() if self.text.void_message():
                self.note(signs.Warned("The agent took back some text that it had streamed."))
            case signs.Warned(text) if len(self._warnings) < MOST_WARNINGS:
                self._warnings[text[:LONGEST_QUOTE]] = None

    def note_action(self) -> None:
        """A tool call, a plan, or a request to us."""
        self._has_acted, self._retry = True, None

    def note_command(self, command: str) -> None:
        self.command = command

    def note_answer(self, ending: Ending | None, error: AgentError | None) -> None:
        self.ending, self.error = ending, error

    def note_cancel(self, by: CancelledBy) -> None:
        self.cancelled_by = by

    def note_failure(self, error: Exception) -> None:
        """Only the first is kept."""
        if self.failure is None:
            self.failure = self._diagnosed(error) if isinstance(error, AgentError) else error

    def switches(self) -> Iterator[signs.Switched]:
        """What the agent's reply to a slash command says that it has switched."""
        pattern = self._speaker.dialect.quirks.switch_replies.get(self.command or "")
        if self.command and pattern and (found := re.match(pattern, self.text.whole())):
            yield signs.Switched(self.command.removeprefix("/"), found[1])

    def problem(self) -> Exception | None:
        """The caller's own exception, or a `TurnFailure`, if anything went wrong."""
        # After our cancel an error answer means "cancelled", but a lost agent is still lost.
        if self.failure or (self.cancelled_by and not self.is_agent_lost):
            return self.failure
        if self.error:
            return self._diagnosed(self.error)
        agent, dialect, pattern, mask = self._speaker
        last = "".join(self.text.messages()[-1:]) if self._marked or pattern else ""
        if self._marked or (pattern and re.fullmatch(pattern, last.strip(), re.DOTALL)):
            words = mask((self._marked and self._marked.words) or last).strip()[-LONGEST_QUOTE:]
            found = self._or_the_retrys(dialect.diagnose(words, None, None))
            return TurnFailure(f"{agent} reported an error: {words or 'it gave no reason'}", *found)
        if not self.has_done_anything and (hooks := [*filter(_BY_A_HOOK.search, self._warnings)]):
            words = mask(hooks[0].partition("Original prompt:")[0]).strip()
            return TurnFailure(f"{agent} did not run the prompt. {words}", "blocked")
        if self.stop_reason == "end_turn" and not (self.command or self.has_done_anything):
            reason, retry_after = self._or_the_retrys(Diagnosis())
            what = f"{agent} ended it with no message, tool call or plan."
            return TurnFailure(what, "empty" if reason == "unknown" else reason, retry_after)
        return None

    def reply(self, left_open: tuple[ToolSummary, ...]) -> Reply:
        cancelled_by = self.cancelled_by
        if self.stop_reason == "cancelled" and not cancelled_by:
            cancelled_by = "refused_permission" if self._refused else "agent"
        return Reply(
            text=self.text.whole(),
            stop_reason=self.stop_reason,
            cancelled_by=cancelled_by,
            usage=self.ending.usage if self.ending else None,
            cost=self.cost,
            refused_permissions=tuple(self._refused),
            open_tool_calls=left_open,
            warnings=tuple(self._warnings),
        )

    def _diagnosed(self, error: AgentError) -> TurnFailure:
        if isinstance(error, SignInRequiredError):
            found = Diagnosis("sign_in")
        elif isinstance(error, AgentTimeoutError | AgentExitedError | ProtocolError):
            found = Diagnosis("timed_out" if isinstance(error, AgentTimeoutError) else "agent_lost")
            retry, length_then = self._retry or (Diagnosis(), 0)
            if retry.reason != "unknown" and length_then == self.text.length:
                found = retry
        else:
            diagnose = self._speaker.dialect.diagnose
            found = self._or_the_retrys(diagnose(error.words or "", error.code, error.data))
        return TurnFailure(str(error), *found, error)

    def _or_the_retrys(self, found: Diagnosis) -> Diagnosis:
        """An agent that gives up may say less than it did while it was retrying."""
        return self._retry[0] if self._retry and found.reason == "unknown" else found
