"""An agent that we do not know by its kind or its name."""

from collections.abc import Iterable
from typing import Any

from acp_session.dialects.base import Dialect, Quirks
from acp_session.dialects.claude_code import ClaudeCode
from acp_session.dialects.codex import Codex
from acp_session.dialects.gemini import Gemini
from acp_session.dialects.hermes import Hermes
from acp_session.dialects.signs import Sign, Switched
from acp_session.protocol.base import dig, text_or_none
from acp_session.protocol.updates import Update

_CODEX, _CLAUDE_CODE = Codex(), ClaudeCode()


class UnknownAgent(Dialect):
    """Many agents wrap one that we know under another name, so we listen for its signs."""

    quirks = Quirks(
        lost_session=f"{Codex.quirks.lost_session}|{Gemini.quirks.lost_session}",
        resumed_id=Hermes.quirks.resumed_id,
        switch_replies=ClaudeCode.quirks.switch_replies,
    )

    def read_notification(self, method: str, params: Any) -> Iterable[Sign]:
        # Sent in a vendor's notification when a model has left the agent's catalogue.
        if dig(params, "update", "sessionUpdate") == "model_auto_switched":
            model = text_or_none(dig(params, "update", "new_model_id"))
            yield Switched("model", model or "(not named)")

    def read_update(self, update: Update) -> Iterable[Sign]:
        yield from _CODEX.read_update(update)
        yield from _CLAUDE_CODE.read_update(update)
