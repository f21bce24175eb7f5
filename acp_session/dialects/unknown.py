"""An agent that we do not know by its kind or its name."""

from collections.abc import Iterable
from typing import Any

from acp_session.dialects.base import Dialect, Product, Situation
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

    lost_session = f"{Codex.lost_session}|{Gemini.lost_session}"

    def resumed_id(self, result: Any) -> str | None:
        return Hermes().resumed_id(result)

    def product(self, model: str) -> Product | None:
        return _CLAUDE_CODE.product(model)

    def read_prompt(self, situation: Situation, command: str | None) -> Iterable[Sign]:
        return _CLAUDE_CODE.read_prompt(situation, command)

    def read_notification(self, method: str, params: Any) -> Iterable[Sign]:
        # Sent in a vendor's notification when a model has left the agent's catalogue.
        if dig(params, "update", "sessionUpdate") == "model_auto_switched":
            yield Switched(text_or_none(dig(params, "update", "new_model_id")) or "(not named)")

    def read_update(self, update: Update) -> Iterable[Sign]:
        yield from _CODEX.read_update(update)
        yield from _CLAUDE_CODE.read_update(update)
