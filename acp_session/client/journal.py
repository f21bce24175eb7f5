"""Builds a session's record."""

import os
from base64 import b32encode
from datetime import UTC, datetime
from functools import cached_property

from acp_session.client.inbox import Inbox
from acp_session.client.keywords import Order
from acp_session.client.tracker import Tracker
from acp_session.protocol.answers import Greeting
from acp_session.values.record import SessionRecord


class Journal:
    def __init__(self, order: Order, greeting: Greeting, tracker: Tracker, inbox: Inbox) -> None:
        self._order = order
        self._greeting = greeting
        self._tracker = tracker
        self._inbox = inbox
        self._created_at = self._updated_at = datetime.now(UTC)

    @cached_property
    def id(self) -> str:
        # 80 random bits in 16 characters: enough for any store, and it fits a table's column.
        return b32encode(os.urandom(10)).decode().lower()

    def touch(self) -> None:
        self._updated_at = max(self._updated_at, datetime.now(UTC))

    def record(self) -> SessionRecord:
        order, tracker = self._order, self._tracker
        wanted, earlier, options = tracker.wanted, order.resume, tracker.passed_options()
        digest = order.system_prompt.digest() if order.system_prompt else None
        return SessionRecord(
            id=self.id,
            session_id=self._inbox.session_id,
            resumed_from=earlier.id if earlier else None,
            created_at=self._created_at,
            updated_at=max([self._updated_at, *(change.at for change in tracker.changes)]),
            configuration=wanted.configuration,
            kind=wanted.kind.name if wanted.kind else None,
            role=wanted.role,
            labels=order.labels,
            cwd=order.cwd,
            agent_name=self._greeting.name,
            agent_version=self._greeting.version,
            model=tracker.setting("model"),
            effort=tracker.setting("effort"),
            mode=tracker.setting("mode"),
            options=options,
            option_sources={id: wanted.pin(id).source for id in options},
            system_prompt_digest=earlier.system_prompt_digest if earlier else digest,
            changes=tuple(tracker.changes),
            usage_models=tuple(self._inbox.usage_models),
        )
