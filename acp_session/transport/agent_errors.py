"""Turns what went wrong with an agent into an error that says enough, and no secret."""

import json
import re
import signal
from typing import Any, TypeVar

from acp_session.dialects.base import Dialect
from acp_session.errors import (
    LONGEST_QUOTE,
    AgentAnswerError,
    AgentError,
    AgentExitedError,
    AgentTimeoutError,
    CommandNotFoundError,
    LauncherError,
    ProtocolError,
    SessionNotFoundError,
    SignInRequiredError,
)
from acp_session.protocol.answers import RESOURCE_NOT_FOUND, SIGN_IN_REQUIRED, Greeting
from acp_session.protocol.base import dig
from acp_session.protocol.requests import LOAD_METHOD, PROMPT_METHOD, RESUME_METHOD
from acp_session.transport.link import Link
from acp_session.values.secrets import Secrets

_NO_SUCH_SESSION = "session.{0,80} not found"
_Error = TypeVar("_Error", bound=AgentError)


class AgentErrors:
    """Builds one agent's errors, each with its exit status and the end of its stderr."""

    def __init__(
        self, agent: str, link: Link, secrets: Secrets, not_found: tuple[str, str | None]
    ) -> None:
        self._not_found = not_found
        self.agent = agent
        self.secrets = secrets
        self._link = link
        self._greeting = Greeting()
        self._dialect = Dialect()

    def introduce(self, greeting: Greeting, dialect: Dialect) -> None:
        """From now on its answers are read in its own dialect."""
        self._greeting, self._dialect = greeting, dialect

    def error(self, cls: type[_Error], step: str, what: str, **fields: Any) -> _Error:
        """`what` completes a sentence that starts with the agent's name."""
        return cls(
            f"{self.agent} {self.secrets.mask(what)}",
            agent=self.agent,
            step=step,
            exit_status=self._link.exit_status,
            stderr=self._stderr_tail(),
            **fields,
        )

    def exited(self, step: str) -> AgentError:
        status, trouble = self._link.exit_status, self._link.trouble
        if trouble == "no command":
            what, advice = self._not_found
            return self.error(CommandNotFoundError, "spawn", what, advice=advice)
        if trouble == "no shell":
            what = "cannot start: there is no sh behind its launcher."
            advice = "Add a shell there, such as BusyBox, or make the launcher part of the command."
            return self.error(LauncherError, "spawn", what, advice=advice)
        if status is None:
            how = "closed its output"
        elif -status in tuple(signal.Signals):
            how = f"was killed by {signal.Signals(-status).name}"
        else:
            how = f"exited with status {status}"
        if trouble:
            return self.error(LauncherError, "spawn", f"cannot start: its launcher {how}.")
        return self.error(AgentExitedError, step, f"{how} during {step}.")

    def timed_out(self, step: str, what: str, limit: str) -> AgentTimeoutError:
        advice = f"If it needs longer, raise Timeouts.{limit} (--timeout {limit}=SECONDS)."
        if self._link.trouble:
            what = "its launcher hangs, or does not pass stdin on (docker and kubectl need -i)"
        return self.error(AgentTimeoutError, step, f"timed out: {what}.", advice=advice)

    def broken(self, step: str, what: str) -> ProtocolError:
        return self.error(ProtocolError, step, f"broke the protocol during {step}: {what}.")

    def answered(self, step: str, error: Any) -> AgentError:
        error = self.secrets.mask_json(error)
        code, data = dig(error, "code"), dig(error, "data")
        code = code if type(code) is int else None
        words = str(dig(error, "message") if isinstance(error, dict) else error)
        if data is not None:
            words += f" {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}"
        words = words[:LONGEST_QUOTE]
        fields = {"code": code, "words": words, "data": data}
        diagnosis = self._dialect.diagnose(words, code, data)
        if code == SIGN_IN_REQUIRED or (step == PROMPT_METHOD and diagnosis.reason == "sign_in"):
            return self.needs_sign_in(step, f"needs sign-in for {step}: {words}", **fields)
        lost = "|".join(filter(None, (_NO_SUCH_SESSION, self._dialect.quirks.lost_session)))
        if step in (RESUME_METHOD, LOAD_METHOD) and (
            code == RESOURCE_NOT_FOUND or re.search(lost, words, re.IGNORECASE)
        ):
            what = f"does not have the session to resume: {words}"
            return self.error(SessionNotFoundError, step, what, **fields)
        what = f"answered {step} with error {code}: {words}"
        return self.error(AgentAnswerError, step, what, **fields)

    def needs_sign_in(self, step: str, what: str, **fields: Any) -> SignInRequiredError:
        advice = "Sign in with the agent's own command, or give it a key through env"
        if methods := self._greeting.sign_in_methods:
            advice += (
                ", or name one of its methods as the configuration's auth (--auth): "
                f"{', '.join(methods)}. The agent may store what it is given"
            )
        return self.error(
            SignInRequiredError, step, what, advice=f"{advice}.", methods=methods, **fields
        )

    def _stderr_tail(self) -> str:
        text, was_cut = self._link.stderr()
        # Masking comes before shortening, and the cut may have left the end of a secret.
        masked = self.secrets.mask(text)[self.secrets.longest if was_cut else 0 :]
        return masked.strip()[-LONGEST_QUOTE:]
