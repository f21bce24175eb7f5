"""How a turn ended."""

from typing import Literal

from acp_session.values.base import Value

FailureReason = Literal[
    "rate_limited",
    "overloaded",
    "quota",
    "context_overflow",
    "rejected",
    "blocked",
    "empty",
    "drifted",
    "unproven",
    "timed_out",
    "agent_lost",
    "unknown",
]
CancelledBy = Literal["client", "shutdown", "refused_permission", "agent"]


class Usage(Value):
    """A turn's tokens, as far as the agent reported them."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    thought_tokens: int | None = None
    cached_read_tokens: int | None = None
    cached_write_tokens: int | None = None
    total_tokens: int | None = None


class Cost(Value):
    """An amount of money, by the agent's account."""

    amount: float
    currency: str


class ToolSummary(Value):
    """Which tool call a reply speaks of."""

    id: str
    title: str | None = None
    kind: str | None = None


class Reply(Value):
    """A turn's text and ending.

    `stop_reason` is the agent's, and `None` in a failed turn that it never ended. When it is
    `cancelled`, `cancelled_by` says whether that was our own cancel, a starter's `drain`, the
    agent's reaction to a refused permission, or the agent alone. `warnings` is what else a caller
    should know of it. `cost` is the conversation's so far.
    """

    text: str
    stop_reason: str | None
    cancelled_by: CancelledBy | None = None
    usage: Usage | None = None
    cost: Cost | None = None
    refused_permissions: tuple[ToolSummary, ...] = ()
    open_tool_calls: tuple[ToolSummary, ...] = ()
    warnings: tuple[str, ...] = ()
