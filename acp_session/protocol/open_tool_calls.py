"""The tool calls that have started and not finished."""

from acp_session.protocol.base import Json
from acp_session.protocol.permissions import PermissionRequest
from acp_session.protocol.tools import FINISHED, RUNNING, ToolCall, ToolFields, stated
from acp_session.values.reply import ToolSummary

_MOST_REMEMBERED = 10_000


class OpenToolCalls:
    """Remembers what was said of each, since a permission request may give only its id."""

    def __init__(self) -> None:
        self._calls: dict[str, Json] = {}
        # Agents leave calls open for good, and they must not count against later turns.
        self._of_this_turn: dict[str, Json] = {}

    def start_turn(self) -> None:
        self._of_this_turn = {}

    def note(self, update: ToolFields) -> None:
        id = update.tool_call_id
        if update.status in FINISHED:
            self._forget(id)
        elif type(update) is ToolCall or (id not in self._calls and update.status in RUNNING):
            self._calls[id] = self._of_this_turn[id] = stated(update)
            if len(self._calls) > _MOST_REMEMBERED:
                self._forget(next(iter(self._calls)))
        elif id in self._calls:
            self._calls[id] |= stated(update)

    def complete(self, request: PermissionRequest) -> PermissionRequest:
        """The request, with all that earlier updates said of its tool call."""
        known = self._calls.get(request.tool_call.tool_call_id)
        if known is None:
            return request
        known |= stated(request.tool_call)
        return request.model_copy(update={"tool_call": ToolFields.model_validate(known)})

    def any_open(self) -> bool:
        return bool(self._of_this_turn)

    def left_open(self) -> tuple[ToolSummary, ...]:
        return tuple(summary(call) for call in self._of_this_turn.values())

    def _forget(self, id: str) -> None:
        self._calls.pop(id, None)
        self._of_this_turn.pop(id, None)


def summary(call: Json) -> ToolSummary:
    return ToolSummary(id=call["tool_call_id"], title=call.get("title"), kind=call.get("kind"))
