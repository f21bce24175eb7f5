"""An agent that we do not know by its kind or its name."""

from collections.abc import Iterable

from acp_session.dialects.base import Dialect
from acp_session.dialects.claude_code import ClaudeCode
from acp_session.dialects.codex import Codex
from acp_session.dialects.gemini import Gemini
from acp_session.dialects.signs import Sign
from acp_session.protocol.updates import Update

_WRAPPED = (Codex(), ClaudeCode())


class UnknownAgent(Dialect):
    """Many agents wrap Codex or Claude Code under another name, so we listen for their signs."""

    lost_session = f"{Codex.lost_session}|{Gemini.lost_session}"

    def read_command(self, command: str) -> Iterable[Sign]:
        for dialect in _WRAPPED:
            yield from dialect.read_command(command)

    def read_update(self, update: Update) -> Iterable[Sign]:
        for dialect in _WRAPPED:
            yield from dialect.read_update(update)
