"""The one interface through which the client knows an agent."""

from collections.abc import Iterable
from typing import Any, ClassVar

from acp_session.dialects.signs import Sign, UsedTokens
from acp_session.protocol.base import dig, objects, text_or_none
from acp_session.protocol.updates import Update
from acp_session.values.kinds import Kind


class Dialect:
    """Reads what an agent says outside the protocol. The defaults suit one that says nothing."""

    kind: ClassVar[Kind]
    agent_names: ClassVar[tuple[str, ...]] = ()
    """What the agent calls itself in `agentInfo.name`."""
    lost_session: ClassVar[str | None] = None
    """A pattern for its error on resuming an unknown session, if that lacks ACP's code."""

    def read_command(self, command: str) -> Iterable[Sign]:
        """What a slash command has done once the agent has answered it."""
        return ()

    def read_update(self, update: Update) -> Iterable[Sign]:
        """For speed, it is not shown message chunks and tool-call updates that have no `_meta`."""
        return ()

    def read_result(self, result: Any) -> Iterable[Sign]:
        """Reads a prompt's result. Several agents list there the models that used tokens."""
        for entry in objects(dig(result, "_meta", "quota", "model_usage")):
            if model := text_or_none(entry.get("model")):
                yield UsedTokens(model)
