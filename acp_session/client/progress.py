"""A turn as the reader sees it: what has arrived, and whether it is over."""

from typing import Any

from acp_session.client.mailbox import Mailbox
from acp_session.client.tasks import Signal, deadline_after
from acp_session.client.text import ReplyText
from acp_session.errors import AgentError
from acp_session.protocol.answers import Ending, read_ending
from acp_session.protocol.updates import Update
from acp_session.transport.connection import Connection
from acp_session.values.reply import Cost, Reply, ToolSummary


class Drifted(Exception):
    """A pinned setting changed during the turn."""


class Progress:
    """A turn is `answered` when its result comes, and `over` once the settling after that ends."""

    def __init__(
        self,
        connection: Connection,
        mailbox: Mailbox | None,
        text: ReplyText,
        *,
        settle: float,
        limit_at: float,
    ) -> None:
        self.mailbox = mailbox
        # `changed` is for `answered`, `cancelled` and `over`; `readable` for updates and `over`.
        self.changed = Signal()
        self.readable = Signal()
        self.text = text
        self.cost: Cost | None = None
        self.refused: list[ToolSummary] = []
        self.left_open: tuple[ToolSummary, ...] = ()
        self.ending: Ending | None = None
        self.error: AgentError | None = None
        self.failure: Exception | None = None
        self.marked_failed = False
        self.answered = False
        self.over = False
        self.cancelled = False
        self.settle = settle
        self.limit_at = limit_at
        # The turn's limit; once it is cancelled or answered, the end of the wait that follows.
        self.deadline = limit_at
        self.active = False
        self._connection = connection

    def answer(self, result: Any, error: AgentError | None) -> None:
        if self.over:
            return
        self.answered, self.error = True, error
        if error is None:
            try:
                self.ending = read_ending(result)
            except ValueError as flaw:
                self.error = self._connection.broken("session/prompt", str(flaw))
        self.deadline = deadline_after(self.settle)
        self.changed.fire()

    async def news(self) -> list[Update]:
        """Waits for unread updates. There are none once the turn is over and all are read."""
        while not (self.mailbox and self.mailbox.updates):
            if self.over:
                return []
            await self.readable.wait()
        return self.mailbox.take()

    def reply(self) -> Reply:
        stop_reason = self.ending.stop_reason if self.ending else None
        cancelled_by = None
        if self.cancelled:
            stop_reason, cancelled_by = "cancelled", "client"
        elif stop_reason == "cancelled":
            cancelled_by = "refused_permission" if self.refused else "agent"
        return Reply.model_validate(
            {
                "text": self.text.whole(),
                "stop_reason": stop_reason,
                "cancelled_by": cancelled_by,
                "usage": self.ending.usage if self.ending else None,
                "cost": self.cost,
                "refused_permissions": self.refused,
                "open_tool_calls": self.left_open,
            }
        )
