"""What an agent says in `session/update`."""

from typing import Any, Literal, get_args

from acp_session.protocol.base import Wire, dig, text_or_none
from acp_session.protocol.content import ContentBlock, TextBlock
from acp_session.protocol.tools import ToolCall, ToolCallUpdate

UPDATE_METHOD = "session/update"
WORKING_STATES = ("running", "requires_action")
WARNING_SEVERITIES = ("warning", "error")


class _Chunk(Wire):
    content: ContentBlock
    message_id: str | int | None = None

    @property
    def text(self) -> str:
        """The chunk's text, which is empty for any other content."""
        content = self.content
        return content.text if type(content) is TextBlock else ""


class AgentMessageChunk(_Chunk):
    """A piece of the agent's answer."""

    session_update: Literal["agent_message_chunk"] = "agent_message_chunk"


class AgentThoughtChunk(_Chunk):
    """A piece of the agent's reasoning."""

    session_update: Literal["agent_thought_chunk"] = "agent_thought_chunk"


class UserMessageChunk(_Chunk):
    """A piece of an earlier prompt, replayed as a session loads."""

    session_update: Literal["user_message_chunk"] = "user_message_chunk"


class PlanEntry(Wire):
    """One task of a plan."""

    content: str
    priority: str | None = None
    status: str | None = None


class Plan(Wire):
    """The agent's whole plan, which replaces the one before."""

    session_update: Literal["plan"] = "plan"
    entries: list[PlanEntry]


class Command(Wire):
    """A slash command."""

    name: str
    description: str | None = None


class AvailableCommandsUpdate(Wire):
    """The slash commands that the agent takes."""

    session_update: Literal["available_commands_update"] = "available_commands_update"
    available_commands: list[Command]


class CurrentModeUpdate(Wire):
    """The session's mode has changed."""

    session_update: Literal["current_mode_update"] = "current_mode_update"
    current_mode_id: str


class ConfigOptionUpdate(Wire):
    """All of the session's options, as the agent wrote them. The record has what they mean."""

    session_update: Literal["config_option_update"] = "config_option_update"
    config_options: list[Any]


class SessionInfoUpdate(Wire):
    """The session's title or status has changed."""

    session_update: Literal["session_info_update"] = "session_info_update"
    title: str | None = None


class SessionCost(Wire):
    """What the session has cost so far."""

    amount: float
    currency: str


class UsageUpdate(Wire):
    """The tokens `used` of the context window's `size`, and the cost so far."""

    session_update: Literal["usage_update"] = "usage_update"
    used: int
    size: int
    cost: SessionCost | None = None


class Notice(Wire):
    """A remark for the user that is no part of the answer."""

    session_update: Literal["notice"] = "notice"
    title: str
    severity: str | None = None
    description: str | None = None


class SubagentUpdate(Wire):
    """A sub-agent has started or changed. `session_id` is its own."""

    session_update: Literal["subagent_update"] = "subagent_update"
    session_id: str
    title: str | None = None


class RawUpdate(Wire):
    """An update of a kind that we do not know, or a malformed one. See `model_extra`."""

    session_update: Any = None


Update = (
    AgentMessageChunk
    | AgentThoughtChunk
    | UserMessageChunk
    | ToolCall
    | ToolCallUpdate
    | Plan
    | AvailableCommandsUpdate
    | CurrentModeUpdate
    | ConfigOptionUpdate
    | SessionInfoUpdate
    | UsageUpdate
    | Notice
    | SubagentUpdate
    | RawUpdate
)
"""Any update."""

_BY_TAG: dict[Any, type[Update]] = {
    cls.model_fields["session_update"].default: cls for cls in get_args(Update)
}


def read_update(params: Any) -> tuple[str, Update] | None:
    """A notification's session and update, or `None` if it lacks either."""
    try:
        raw = params["update"]
        update = _BY_TAG[raw["sessionUpdate"]].model_validate(raw)
    except (KeyError, TypeError, ValueError):
        if not isinstance(raw := dig(params, "update"), dict):
            return None
        update = RawUpdate.model_validate(raw)
    session_id = params.get("sessionId")
    return (session_id, update) if type(session_id) is str else None


def salvage(update: RawUpdate) -> Update:
    """Reads a malformed tool call, or an earlier draft's word of a sub-agent, as far as it can.

    We must know when each of those starts and ends.
    """
    raw = update.model_dump()
    if subagent := text_or_none(raw.get("subagentSessionId")):
        state = raw.get("state") or "running"
        return SubagentUpdate.model_validate({"sessionId": subagent, "state": {"state": state}})
    fields = {key: text_or_none(raw.get(key)) for key in ("toolCallId", "title", "kind", "status")}
    if fields["toolCallId"] is not None:
        for cls in (ToolCall, ToolCallUpdate):
            if update.session_update == cls.model_fields["session_update"].default:
                return cls.model_validate(fields | {"rawInput": raw.get("rawInput")})
    return update
