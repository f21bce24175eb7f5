"""An agent's request to run a tool."""

from typing import Any

from acp_session.protocol.base import Json, Wire, dig
from acp_session.protocol.tools import ToolFields

PERMISSION_METHOD = "session/request_permission"
WITHDRAWAL_METHOD = "$/cancel_request"


class PermissionOption(Wire):
    """An answer on offer: `kind` is `allow_once`, `allow_always`, `reject_once` or the like."""

    option_id: str
    name: str | None = None
    kind: str

    @property
    def allows(self) -> bool:
        """Whether choosing it lets the tool run."""
        return self.kind.startswith("allow")


class PermissionRequest(Wire):
    """The agent asks to run a tool. `tool_call` includes what earlier updates said of it."""

    session_id: str
    tool_call: ToolFields
    options: list[PermissionOption]

    def once(self, *, allow: bool) -> PermissionOption | None:
        """The option that allows, or refuses, this call and no other."""
        wanted = "allow_once" if allow else "reject_once"
        for option in self.options:
            if option.kind == wanted:
                return option
        return None


def outcome(option: PermissionOption | None) -> Json:
    if option is None:
        return {"outcome": {"outcome": "cancelled"}}
    return {"outcome": {"outcome": "selected", "optionId": option.option_id}}


def withdrawn_id(params: Any) -> Any:
    return dig(params, "requestId")
