"""The tool calls that have started and not finished."""

from acp_session.protocol.base import Json
from acp_session.protocol.permissions import PermissionRequest
from acp_session.protocol.tools import FINISHED, RUNNING, ToolCall, ToolFields, stated
from acp_session.values.reply import ToolSummary

_MOST_REMEMBERED = 10_000


class OpenToolCalls:
    """Remembers what was said of each, since a permission request may give only its id."""

    def __init__(self) -> None:
        # Agents leave calls open for good. Those must not count against later turns, nor pile up,
        # so one is remembered for its own turn and the next.
        self._calls: dict[str, Json] = {}
        self._earlier: dict[str, Json] = {}

    def start_turn(self) -> None:
        self._earlier, self._calls = self._calls, {}

    def note(self, update: ToolFields) -> None:
        id = update.tool_call_id
        if update.status in FINISHED:
            self._calls.pop(id, None)
            self._earlier.pop(id, None)
        elif type(update) is not ToolCall and (known := self._known(id)):
            known |= stated(update)
        elif type(update) is ToolCall or update.status in RUNNING:
            self._calls[id] = stated(update)
            if len(self._calls) > _MOST_REMEMBERED:
                del self._calls[next(iter(self._calls))]

    def complete(self, request: PermissionRequest) -> PermissionRequest:
        """The request, with all that earlier updates said of its tool call."""
        known = self._known(request.tool_call.tool_call_id)
        if known is None:
            return request
        known |= stated(request.tool_call)
        return request.model_copy(update={"tool_call": ToolFields.model_validate(known)})

    def any_open(self) -> bool:
        return bool(self._calls)

    def left_open(self) -> tuple[ToolSummary, ...]:
        return tuple(summary(call) for call in self._calls.values())

    def _known(self, id: str) -> Json | None:
        return self._calls.get(id) or self._earlier.get(id)


def summary(call: Json) -> ToolSummary:
    return ToolSummary(id=call["tool_call_id"], title=call.get("title"), kind=call.get("kind"))
