"""The error tree. Every error can be pickled, and dumped as JSON."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic_core import to_jsonable_python

if TYPE_CHECKING:
    from pydantic import ValidationError

    from acp_session.values.record import SessionRecord, Source
    from acp_session.values.reply import FailureReason, Reply

Reason = Literal["not_offered", "ambiguous", "no_option", "refused", "not_applied"]

LONGEST_QUOTE = 2000

_RETRYABLE = ("rate_limited", "overloaded", "empty", "timed_out", "agent_lost")


class AcpSessionError(Exception):
    """The root of every error that this library raises."""

    def to_dict(self) -> dict[str, Any]:
        """The error's type, message and fields, as plain JSON values."""
        fields = {name: value for name, value in vars(self).items() if name[0] != "_"}
        plain = to_jsonable_python(fields, fallback=AcpSessionError.to_dict)
        return {"type": type(self).__name__, "message": str(self), **plain}

    def to_json(self) -> str:
        """`to_dict()` as JSON text."""
        return json.dumps(self.to_dict())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self.args), vars(self)


def _unpickle(cls: type[AcpSessionError], args: tuple[object, ...]) -> AcpSessionError:
    return cls.__new__(cls, *args)


class ConfigurationError(AcpSessionError):
    """A request or a file is wrong. Nothing was sent to an agent for it."""


class StoreError(AcpSessionError):
    """A store cannot be opened, read or written."""


class SessionStateError(AcpSessionError):
    """The call does not fit the moment: a turn is running, or the session takes no more."""


class NegotiationError(AcpSessionError):
    """The agent does not offer, or did not apply, what was asked for. No prompt was sent."""

    record: SessionRecord

    def __init__(
        self,
        message: str,
        *,
        reason: Reason,
        setting: str,
        requested: str | None,
        source: Source,
        offered: tuple[str, ...] = (),
        candidates: tuple[str, ...] = (),
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.setting = setting
        self.requested = requested
        self.source = source
        self.offered = offered
        self.candidates = candidates

    def attach(self, record: SessionRecord, mask: Callable[[Any], Any]) -> None:
        """Adds the session's record as it stood, and takes its secrets out of the agent's words."""
        self.record, self.args, self.requested = record, mask(self.args), mask(self.requested)
        self.offered, self.candidates = mask(self.offered), mask(self.candidates)


class TurnError(AcpSessionError):
    """A turn failed or drifted. `reply` holds what had arrived; `cause` is also chained.

    `retryable` says whether the same prompt may work later, and `retry_after` in how many seconds,
    if the agent says.
    """

    def __init__(
        self,
        message: str,
        *,
        reply: Reply,
        record: SessionRecord,
        reason: FailureReason = "unknown",
        retry_after: float | None = None,
        cause: AgentError | None = None,
    ) -> None:
        super().__init__(message)
        self.reply = reply
        self.record = record
        self.reason = reason
        self.retryable = reason in _RETRYABLE
        self.retry_after = retry_after
        self.drifted = reason == "drifted"
        self.cause = self.__cause__ = cause


class AgentError(AcpSessionError):
    """The agent could not do its part. The subclass, or `kind`, says in what way."""

    _kind: ClassVar[str] = "agent"
    _advice: ClassVar[str] = ""

    def __init__(
        self,
        message: str,
        *,
        agent: str,
        step: str,
        advice: str | None = None,
        exit_status: int | None = None,
        stderr: str = "",
        code: int | None = None,
        words: str | None = None,
        data: Any = None,
        methods: tuple[str, ...] = (),
    ) -> None:
        super().__init__(message)
        self.kind = self._kind
        self.agent = agent
        self.step = step
        self.asked: str | None = None
        self.advice = advice or self._advice
        self.exit_status = exit_status
        self.stderr = stderr
        self.code = code
        self.words = words
        self.data = data
        self.methods = methods

    def name_request(self, asked: str | None) -> None:
        """Adds to the message what the session was asked to run on."""
        self.asked = asked

    def __str__(self) -> str:
        lines = [self.args[0]]
        if self.asked:
            lines.append(f"Asked for: {self.asked}.")
        if self.stderr:
            lines += ["Its stderr ended:", *(f"  {line}" for line in self.stderr.splitlines())]
        return "\n".join([*lines, self.advice]).rstrip()


class CommandNotFoundError(AgentError):
    """The agent's command is not on its PATH, or cannot be run."""

    _kind = "command_not_found"
    _advice = "Check the command, and the PATH that the agent is given."


class LauncherError(AgentError):
    """The launcher failed before it had started the agent, or found no `sh` to start it with."""

    _kind = "launcher_failed"
    _advice = "Run the launcher by hand with `sh` after it, which must give a shell on stdin."


class FolderNotFoundError(AgentError):
    """The session's `cwd` is not there, where the agent runs."""

    _kind = "folder_not_found"
    _advice = "Give cwd as the agent sees it, and mount or create that folder."


class OutOfResourcesError(AgentError):
    """This host has no file descriptor, process or memory to spare for another agent."""

    _kind = "out_of_resources"
    _advice = "Run fewer agents at once, or raise the limit (ulimit -n, ulimit -u, pids.max)."


class SignInRequiredError(AgentError):
    """The agent wants sign-in. `methods` holds the ids that it offers.

    In a turn it carries `reply` and `record`, as a `TurnError` does.
    """

    _kind = "sign_in_needed"
    reply: Reply | None = None
    record: SessionRecord | None = None

    def attach(self, reply: Reply, record: SessionRecord) -> None:
        """Adds what the turn had got to."""
        self.reply, self.record = reply, record


class AgentExitedError(AgentError):
    """The agent's process ended. A negative `exit_status` is the signal that ended it."""

    _kind = "exited"
    _advice = "Run its command by hand to see why, then start or resume a session."


class AgentTimeoutError(AgentError):
    """The agent took longer over `step` than `Timeouts` allows."""

    _kind = "timed_out"


class SessionNotFoundError(AgentError):
    """The agent does not have the conversation that was to be resumed."""

    _kind = "session_not_found"
    _advice = "An agent keeps a conversation in its home, and only once it has been prompted."


class AgentAnswerError(AgentError):
    """The agent answered a request with an error: see `code`, `words` and `data`."""

    _kind = "error_answer"
    _advice = "Check the agent's own settings, and its provider."


class UnsupportedError(AgentError):
    """The agent does not advertise something that was asked for."""

    _kind = "unsupported"
    _advice = "Leave that out, or use an agent that has it."


class ProtocolError(AgentError):
    """The agent broke the protocol, or went past one of our limits."""

    _kind = "broken_protocol"
    _advice = "Check that the command starts an ACP v1 agent; a transcript shows what it sent."


def explain(error: ValidationError) -> str:
    """Each of pydantic's complaints as `key: problem`. It shows no value, which may be secret."""
    problems = []
    for problem in error.errors():
        unknown = problem["type"] == "extra_forbidden"
        text = "unknown key" if unknown else problem["msg"].removeprefix("Value error, ")
        key = ".".join(str(part) for part in problem["loc"] if not str(part).startswith("<"))
        problems.append(f"{key}: {text}" if key else text)
    return "; ".join(problems)
