"""What a turn has brought, and the verdict on it: a reply, or why it failed."""

import re
from typing import Literal

from acp_session.dialects.base import Dialect
from acp_session.dialects.reasons import Diagnosis, Reason
from acp_session.dialects.signs import Failed
from acp_session.errors import (
    AgentError,
    AgentExitedError,
    AgentTimeoutError,
    ProtocolError,
    SignInRequiredError,
)
from acp_session.protocol.answers import Ending
from acp_session.protocol.reply_text import MessageId, ReplyText
from acp_session.transport.agent_errors import LONGEST_QUOTE, AgentErrors
from acp_session.values.reply import Cost, FailureReason, Reply, ToolSummary, Usage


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


class TurnOutcome:
    """Notes what arrives, and judges it once the turn is over."""

    def __init__(
        self, dialect: Dialect, errors: AgentErrors, error_pattern: str | None, *, is_command: bool
    ) -> None:
        self._error_pattern = error_pattern
        self.text = ReplyText([])
        self.answered_by: dict[str, None] = {}
        self.cancelled_by_us = False
        self.error: AgentError | None = None
        self._dialect = dialect
        self._errors = errors
        self._is_command = is_command
        self.has_acted = False
        self._ending: Ending | None = None
        self._failure: Exception | None = None
        self._marked: Failed | None = None
        # The agent's last retry, and how long the text was then. Progress ends it.
        self._retry: tuple[Diagnosis, int] | None = None
        self.cost: Cost | None = None
        self._refused: list[ToolSummary] = []
        self._left_open: tuple[ToolSummary, ...] = ()
        self._warnings: tuple[str, ...] = ()

    @property
    def has_done_anything(self) -> bool:
        return self.has_acted or self.text.has_other_content or bool(self.text.whole().strip())

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    @property
    def stop_reason(self) -> str | None:
        if self.cancelled_by_us:
            return "cancelled"
        return self._ending.stop_reason if self._ending else None

    @property
    def usage(self) -> Usage | None:
        return self._ending.usage if self._ending else None

    def start(self, earlier_ids: list[MessageId]) -> None:
        self.text, self.error = ReplyText(earlier_ids), None

    def note_action(self) -> None:
        """A tool call, a plan, or a request to us."""
        self.has_acted, self._retry = True, None

    def note_thought(self) -> None:
        self._retry = None

    def note_retry(self, diagnosis: Diagnosis) -> None:
        self._retry = diagnosis, self.text.length

    def note_refusal(self, tool: ToolSummary) -> None:
        self._refused.append(tool)

    def note_cost(self, cost: Cost) -> None:
        self.cost = cost

    def note_model(self, model: str) -> None:
        self.answered_by[model] = None

    def note_cancel(self) -> None:
        self.cancelled_by_us = True

    def note_failure(self, error: Exception) -> None:
        """Only the first is kept."""
        if self._failure is None:
            self._failure = self._judged(error) if isinstance(error, AgentError) else error

    def mark_failed(self, sign: Failed | None) -> None:
        self._marked = sign

    def note_answer(self, ending: Ending | None, error: AgentError | None) -> None:
        self._ending, self.error = ending, error

    def finish(self, left_open: tuple[ToolSummary, ...], warnings: tuple[str, ...]) -> None:
        self._left_open, self._warnings = left_open, warnings

    def problem(self) -> Exception | None:
        """The caller's own exception, or a `TurnFailure`, if anything went wrong."""
        is_lost = isinstance(self.error, AgentExitedError | ProtocolError)
        # After our cancel an error answer means "cancelled", but a lost agent is still lost.
        if self._failure or (self.cancelled_by_us and not is_lost):
            return self._failure
        if self.error:
            return self._judged(self.error)
        agent, (*_, last) = self._errors.agent, ["", *self.text.messages()]
        pattern = self._error_pattern
        if self._marked or (pattern and re.fullmatch(pattern, last.strip(), re.DOTALL)):
            words = self._errors.secrets.mask(
                (self._marked and self._marked.words) or last
            ).strip()[-LONGEST_QUOTE:]
            found = self._or_the_retrys(self._dialect.diagnose(words, None, None))
            return TurnFailure(f"{agent} reported an error: {words or 'it gave no reason'}", *found)
        if self.stop_reason == "end_turn" and not (self._is_command or self.has_done_anything):
            reason, retry_after = self._or_the_retrys(Diagnosis())
            what = f"{agent} ended it with no message, tool call or plan."
            return TurnFailure(what, "empty" if reason == "unknown" else reason, retry_after)
        return None

    def reply(self) -> Reply:
        cancelled_by: Literal["client", "refused_permission", "agent"] | None = None
        if self.cancelled_by_us:
            cancelled_by = "client"
        elif self.stop_reason == "cancelled":
            cancelled_by = "refused_permission" if self._refused else "agent"
        return Reply(
            text=self.text.whole(),
            stop_reason=self.stop_reason,
            cancelled_by=cancelled_by,
            usage=self.usage,
            cost=self.cost,
            refused_permissions=tuple(self._refused),
            open_tool_calls=self._left_open,
            warnings=self._warnings,
        )

    def _judged(self, error: AgentError) -> TurnFailure:
        if isinstance(error, SignInRequiredError):
            found = Diagnosis("sign_in")
        elif isinstance(error, AgentTimeoutError | AgentExitedError | ProtocolError):
            found = Diagnosis("timed_out" if isinstance(error, AgentTimeoutError) else "agent_lost")
            retry, length_then = self._retry or (Diagnosis(), 0)
            if retry.reason != "unknown" and length_then == self.text.length:
                found = retry
        else:
            found = self._or_the_retrys(
                self._dialect.diagnose(error.words or "", error.code, error.data)
            )
        return TurnFailure(str(error), *found, error)

    def _or_the_retrys(self, found: Diagnosis) -> Diagnosis:
        """An agent that gives up may say less than it did while it was retrying."""
        return self._retry[0] if self._retry and found.reason == "unknown" else found
