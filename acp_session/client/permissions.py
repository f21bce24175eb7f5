"""What a permission policy is, the ready-made ones, and the option that a decision means."""

from collections.abc import Awaitable, Callable

from acp_session.errors import ConfigurationError
from acp_session.protocol.permissions import PermissionOption, PermissionRequest
from acp_session.protocol.tools import TOOL_KINDS

Decision = bool | PermissionOption | None
Policy = Callable[[PermissionRequest], Awaitable[Decision] | Decision]
"""Returns `True` to allow this once, `False` or `None` to refuse, or one of `request.options`."""


class Rule:
    """A policy that never waits, so that the reader can answer for it without starting a task."""

    def __init__(self, allows: Callable[[PermissionRequest], bool]) -> None:
        self.allows = allows

    async def __call__(self, request: PermissionRequest) -> bool:
        return self.allows(request)


allow_all: Policy = Rule(lambda _: True)
"""Allows each request, once."""

refuse_all: Policy = Rule(lambda _: False)
"""Refuses each request. This is the default."""


def allow_kinds(*kinds: str) -> Policy:
    """Allows, once each, the tool calls of these kinds (`read`, `edit`, `execute`, ...)."""
    for kind in kinds:
        if kind not in TOOL_KINDS:
            raise ConfigurationError(
                f'"{kind}" is no kind of tool call. They are: {", ".join(TOOL_KINDS)}.'
            )
    return Rule(lambda request: (request.tool_call.kind or "other") in kinds)


def option_for(decision: Decision, request: PermissionRequest) -> PermissionOption | None:
    """The answer that grants no more than the decision does, or `None` if there is none."""
    if decision is True:
        return request.once(allow=True) or request.once(allow=False)
    if decision is False or decision is None:
        return request.once(allow=False)
    if decision not in request.options:
        raise TypeError(
            f"A permission policy returns True, False or one of request.options, not {decision!r}."
        )
    return decision
