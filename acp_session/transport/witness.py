"""Turns what went wrong with an agent into an error that says enough, and no secret."""

import json
import signal
from typing import Any, TypeVar

from acp_session.errors import (
    AgentAnswerError,
    AgentError,
    AgentExitedError,
    AgentTimeoutError,
    SessionNotFoundError,
    SignInRequiredError,
)
from acp_session.protocol.answers import SIGN_IN_REQUIRED
from acp_session.protocol.base import dig
from acp_session.protocol.quirks import means_no_such_session
from acp_session.transport.link import Link
from acp_session.values.secrets import Secrets

LONGEST_QUOTE = 2000

_Error = TypeVar("_Error", bound=AgentError)


class Witness:
    def __init__(self, agent: str, link: Link, secrets: Secrets) -> None:
        self.agent = agent
        self.secrets = secrets
        self.sign_in_methods: tuple[str, ...] = ()
        self._link = link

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

    def exited(self, step: str) -> AgentExitedError:
        status = self._link.exit_status
        if status is None:
            how = "closed its output"
        elif -status in tuple(signal.Signals):
            how = f"was killed by {signal.Signals(-status).name}"
        else:
            how = f"exited with status {status}"
        return self.error(AgentExitedError, step, f"{how} during {step}.")

    def timed_out(self, step: str, what: str, limit: str) -> AgentTimeoutError:
        advice = f"If it needs longer, raise Timeouts.{limit} (--timeout {limit}=SECONDS)."
        return self.error(AgentTimeoutError, step, f"timed out: {what}.", advice=advice)

    def answered(self, step: str, error: Any) -> AgentError:
        error = self.secrets.mask_json(error)
        code, data = dig(error, "code"), dig(error, "data")
        code = code if type(code) is int else None
        said = str(dig(error, "message") if isinstance(error, dict) else error)
        if data is not None:
            said += f" {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}"
        said = said[:LONGEST_QUOTE]
        if code == SIGN_IN_REQUIRED:
            return self.error(
                SignInRequiredError,
                step,
                f"needs sign-in for {step}: {said}",
                advice=self.sign_in_advice(),
                methods=self.sign_in_methods,
                code=code,
                data=data,
            )
        if step in ("session/resume", "session/load") and means_no_such_session(code, said):
            what = f"does not have the session to resume: {said}"
            return self.error(SessionNotFoundError, step, what, code=code, data=data)
        what = f"answered {step} with error {code}: {said}"
        return self.error(AgentAnswerError, step, what, code=code, data=data)

    def sign_in_advice(self) -> str:
        by_hand = "Sign in with the agent's own command, or give it a key through env"
        if not self.sign_in_methods:
            return f"{by_hand}."
        return (
            f"{by_hand}, or name one of its methods as the configuration's auth (--auth): "
            f"{', '.join(self.sign_in_methods)}. The agent may store what it is given."
        )

    def _stderr_tail(self) -> str:
        text, was_cut = self._link.stderr()
        # Masking comes before shortening, and the cut may have left the end of a secret.
        masked = self.secrets.mask(text)[self.secrets.longest if was_cut else 0 :]
        return masked.strip()[-LONGEST_QUOTE:]
