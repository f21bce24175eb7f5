"""Tool calls."""

from typing import Annotated, Any, Literal

from pydantic import Field

from acp_session.protocol.base import Json, Wire
from acp_session.protocol.content import ContentBlock

RUNNING = ("pending", "in_progress")
FINISHED = ("completed", "failed")
TOOL_KINDS = (
    "read",
    "edit",
    "delete",
    "move",
    "search",
    "execute",
    "think",
    "fetch",
    "switch_mode",
    "other",
)


class ToolContent(Wire):
    """A block of a tool's output."""

    type: Literal["content"]
    content: ContentBlock


class ToolDiff(Wire):
    """A change that a tool makes to a file."""

    type: Literal["diff"]
    path: str
    old_text: str | None = None
    new_text: str


class ToolLocation(Wire):
    """A file that a tool works on."""

    path: str
    line: int | None = None


_Output = Annotated[ToolContent | ToolDiff | Json, Field(union_mode="left_to_right")]


class ToolFields(Wire):
    """What is said of a tool call. Output of a type that we do not know stays a `dict`."""

    tool_call_id: str
    title: str | None = None
    kind: str | None = None
    status: str | None = None
    content: list[_Output] | None = None
    locations: list[ToolLocation] | None = None
    raw_input: Any = None
    raw_output: Any = None


class ToolCall(ToolFields):
    """The agent starts a tool call."""

    session_update: Literal["tool_call"] = "tool_call"


class ToolCallUpdate(ToolFields):
    """A tool call changes. A field that is `None` stays as it was."""

    session_update: Literal["tool_call_update"] = "tool_call_update"


def stated(call: ToolFields) -> Json:
    """The fields that a message gives a value, under the names that build `ToolFields`."""
    fields = call.__dict__ | extra if (extra := call.__pydantic_extra__) else call.__dict__
    given = {name: value for name, value in fields.items() if value is not None}
    given.pop("session_update", None)
    return given
