"""Takes each message from the reader to its session."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

import acp_session.log as log
from acp_session.client.inbox import Inbox
from acp_session.errors import explain
from acp_session.protocol import streaming
from acp_session.protocol.base import Line
from acp_session.protocol.permissions import (
    PERMISSION_METHOD,
    WITHDRAWAL_METHOD,
    PermissionRequest,
    outcome,
    withdrawn_id,
)
from acp_session.protocol.updates import UPDATE_METHOD, Update, read_update
from acp_session.transport.connection import INVALID_PARAMS, METHOD_NOT_FOUND, Connection
from acp_session.transport.framing import LimitExceeded

MOST_EARLY_UPDATES = 10_000
MOST_EARLY_BYTES = 128 * 2**20


class _EarlyUpdates:
    def __init__(self) -> None:
        self.by_session: dict[str, list[Update]] = {}
        self._count = 0
        self._size = 0
        self._grew = False

    def keep(self, session_id: str, updates: list[Update]) -> None:
        self._count, self._grew = self._count + len(updates), True
        if self._count > MOST_EARLY_UPDATES or self._size > MOST_EARLY_BYTES:
            raise LimitExceeded(
                f"sent more than {MOST_EARLY_UPDATES:,} updates or {MOST_EARLY_BYTES >> 20} MiB "
                "for sessions that it had not opened"
            )
        self.by_session.setdefault(session_id, []).extend(updates)

    def weigh(self, size: int) -> None:
        if self._grew:
            self._size, self._grew = self._size + size, False


class Router:
    def __init__(self, connection: Connection) -> None:
        self.inboxes: dict[str, Inbox] = {}
        self._connection = connection
        self._touched: set[Inbox] = set()
        self._behind: set[Inbox] = set()
        self._opening = 0
        self._early = _EarlyUpdates()
        # Built now, while the agent is still starting, and not on its first chunk.
        streaming.validator()

    @contextmanager
    def expecting_a_session(self) -> Iterator[None]:
        """Meanwhile updates for unknown sessions are kept: they may precede the session's id."""
        self._opening += 1
        try:
            yield
        finally:
            self._opening -= 1
            if not self._opening:
                self._early = _EarlyUpdates()

    def attach(self, session_id: str, inbox: Inbox) -> None:
        if session_id in self.inboxes:
            raise ValueError(f"it gave a second session the id {session_id}")
        inbox.session_id, self.inboxes[session_id] = session_id, inbox
        if early := self._early.by_session.pop(session_id, None):
            self._deliver(session_id, early)

    def detach(self, inbox: Inbox) -> None:
        if self.inboxes.get(inbox.session_id) is inbox:
            del self.inboxes[inbox.session_id]
        self._behind.discard(inbox)
        self._connection.resume()

    def sift(self, lines: list[Line]) -> Iterator[Line]:
        for item in streaming.in_runs(lines):
            if isinstance(item, tuple):
                self._deliver(*item)
            else:
                yield item

    def on_notification(self, method: str, params: Any) -> None:
        if method == UPDATE_METHOD and (addressed := read_update(params)):
            self._deliver(addressed[0], [addressed[1]])
        elif method == WITHDRAWAL_METHOD:
            for inbox in self.inboxes.values():
                inbox.permissions.withdraw(withdrawn_id(params))

    def on_request(self, id: Any, method: str, params: Any) -> None:
        if method != PERMISSION_METHOD:
            self._connection.refuse(id, METHOD_NOT_FOUND, "Method not found")
            return
        try:
            request = PermissionRequest.model_validate(params)
        except ValidationError as error:
            self._connection.refuse(id, INVALID_PARAMS, f"Invalid params: {explain(error)}")
            return
        if inbox := self.inboxes.get(request.session_id):
            inbox.ask_permission(id, request)
        else:
            self._connection.respond(id, outcome(None))

    def on_batch(self, size: int) -> None:
        self._early.weigh(size)
        while self._touched:
            inbox = self._touched.pop()
            inbox.end_batch(size)
            if inbox.behind:
                self._behind.add(inbox)

    def should_pause(self) -> bool:
        """Pauses only while no one else waits: a call made inside a slow loop needs its answer."""
        if not self._behind:
            return False
        self._behind = {inbox for inbox in self._behind if inbox.behind}
        return (
            bool(self._behind)
            and not self._connection.waiting
            and all(inbox.can_wait for inbox in self.inboxes.values())
        )

    def _deliver(self, session_id: str, updates: list[Update]) -> None:
        if inbox := self.inboxes.get(session_id):
            inbox.receive(updates)
            self._touched.add(inbox)
        elif not self._opening:
            log.debug("update_for_unknown_session", agent=self._connection.witness.agent)
        else:
            self._early.keep(session_id, updates)
