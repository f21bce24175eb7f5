"""The updates that come by the thousand, validated straight from a line's bytes.

This only saves building the `dict` first. A line that it declines is read in the usual way.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict  # pydantic cannot use typing's on Python 3.11

from acp_session.protocol.base import Line
from acp_session.protocol.tools import ToolCall, ToolCallUpdate
from acp_session.protocol.updates import UPDATE_METHOD, AgentMessageChunk, AgentThoughtChunk, Update

_SIGN = f'"{UPDATE_METHOD}"'.encode()


@with_config(ConfigDict(extra="ignore"))
class _Params(TypedDict):
    sessionId: str
    update: Annotated[
        AgentMessageChunk | AgentThoughtChunk | ToolCall | ToolCallUpdate,
        Field(discriminator="session_update"),
    ]


@with_config(ConfigDict(extra="forbid"))
class _Notification(TypedDict):
    jsonrpc: str
    method: Literal["session/update"]
    params: _Params


@cache
def validator() -> Callable[[Line], _Notification]:
    return TypeAdapter(_Notification).validator.validate_json


Run = tuple[str, list[Update], Sequence[Line]]
"""A session's id, some updates of its that came one after another, and their lines."""


def in_runs(lines: Sequence[Line]) -> list[Run | Line]:
    """In order: each run of one session's streamed updates, and each other line as it is."""
    validate, session_id, start = validator(), "", 0
    items: list[Run | Line] = []
    run: list[Update] = []
    for line in lines:
        try:
            params = validate(line)["params"] if run or _SIGN in line else None
        except ValueError:
            params = None
        if run and (params is None or params["sessionId"] != session_id):
            items.append((session_id, run, lines[start : (start := start + len(run))]))
            run = []
        if params is None:
            items.append(line)
            start += 1
        else:
            session_id = params["sessionId"]
            run.append(params["update"])
    if run:
        items.append((session_id, run, lines[start:]))
    return items
