"""The stand-in of `acp_session.testing`, which is the `demo` kind."""

import sys
from collections.abc import Iterable
from typing import Any, get_args

from acp_session.dialects.base import Dialect, Quirks
from acp_session.dialects.codex import Codex
from acp_session.dialects.reasons import Diagnosis
from acp_session.dialects.signs import Sign, Working
from acp_session.protocol.base import dig
from acp_session.values.reply import FailureReason

BUSY_METHOD = "_stand-in/busy"


class Demo(Dialect):
    """It offers what Codex does, so its models are asked for in the same way."""

    kind = Codex.kind.model_copy(
        update={
            "name": "demo",
            # -P: it starts in the session's directory, whose files must not shadow our modules.
            "command": (sys.executable, "-P", "-m", "acp_session.testing.demo"),
            "variables": ("PYTHONPATH",),
            "install": None,
        }
    )
    quirks = Quirks(
        cost_carries_over=True,
        witnessed=("model", "effort"),
        agent_names=("acp-session stand-in",),
        modes=Codex.quirks.modes,
    )

    def read_notification(self, method: str, params: Any) -> Iterable[Sign]:
        return [Working(None, bool(dig(params, "busy")))] if method == BUSY_METHOD else []

    def diagnose(self, words: str, code: int | None, data: Any) -> Diagnosis:
        """A script names the reason for its failure."""
        if dig(data, "reason") in get_args(FailureReason):
            return Diagnosis(data["reason"], data.get("retryAfter"))
        return super().diagnose(words, code, data)
