"""The ACP v1 messages that we use. The names exported here are the ones that callers meet."""

from acp_session.protocol.content import (
    AudioBlock,
    ContentBlock,
    ImageBlock,
    ResourceBlock,
    ResourceLink,
    TextBlock,
)
from acp_session.protocol.permissions import PermissionOption, PermissionRequest
from acp_session.protocol.questions import Question
from acp_session.protocol.tools import ToolCall, ToolCallUpdate, ToolContent, ToolDiff
from acp_session.protocol.updates import (
    AgentMessageChunk,
    AgentThoughtChunk,
    AvailableCommandsUpdate,
    ConfigOptionUpdate,
    CurrentModeUpdate,
    Notice,
    Plan,
    RawUpdate,
    SessionInfoUpdate,
    SubagentUpdate,
    Update,
    UsageUpdate,
    UserMessageChunk,
)

__all__ = [
    "AgentMessageChunk",
    "AgentThoughtChunk",
    "AudioBlock",
    "AvailableCommandsUpdate",
    "ConfigOptionUpdate",
    "ContentBlock",
    "CurrentModeUpdate",
    "ImageBlock",
    "Notice",
    "PermissionOption",
    "PermissionRequest",
    "Plan",
    "Question",
    "RawUpdate",
    "ResourceBlock",
    "ResourceLink",
    "SessionInfoUpdate",
    "SubagentUpdate",
    "TextBlock",
    "ToolCall",
    "ToolCallUpdate",
    "ToolContent",
    "ToolDiff",
    "Update",
    "UsageUpdate",
    "UserMessageChunk",
]
