"""Builds a session's record, and saves it without letting a store's failure interrupt anything."""

import os
from base64 import b32encode
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import anyio

import acp_session.log as log
from acp_session.client.request import SessionRequest
from acp_session.client.settings import SessionSettings
from acp_session.errors import StoreError
from acp_session.protocol.answers import Greeting
from acp_session.store.base import Store, guarded
from acp_session.values.record import SessionRecord, TurnRecord


class RecordKeeper:
    """Holds what the record needs besides the settings. `failure` is that of the last save."""

    def __init__(
        self, request: SessionRequest, greeting: Greeting, settings: SessionSettings
    ) -> None:
        self.failure: StoreError | None = None
        self.store = request.keywords.get("store")
        self._request = request
        self._greeting = greeting
        self._settings = settings
        self._last_turn = request.resume.last_turn if request.resume else None
        self._usage_models: dict[str, None] = {}
        self._created_at = self._updated_at = datetime.now(UTC)
        self._offers_saved_at: datetime | None = None
        self._in_order = anyio.Lock() if self.store else None

    @cached_property
    def id(self) -> str:
        # 80 random bits in 16 characters: enough for any store, and it fits a table's column.
        return b32encode(os.urandom(10)).decode().lower()

    def note_usage(self, model: str) -> None:
        self._usage_models[model] = None

    def note_turn(self, **facts: Any) -> None:
        """`facts` are the fields of a `TurnRecord` that only the turn knows."""
        self._last_turn = TurnRecord(
            number=self._last_turn.number + 1 if self._last_turn else 1,
            ended_at=datetime.now(UTC),
            model=self._settings.setting("model"),
            effort=self._settings.setting("effort"),
            mode=self._settings.setting("mode"),
            **facts,
        )

    def record(self, session_id: str) -> SessionRecord:
        request, settings = self._request, self._settings
        wanted, earlier, options = settings.wanted, request.resume, settings.passed_options()
        digest = request.system_prompt.digest() if request.system_prompt else None
        return SessionRecord(
            id=self.id,
            session_id=session_id,
            resumed_from=earlier.id if earlier else None,
            created_at=self._created_at,
            updated_at=max([self._updated_at, *(change.at for change in settings.changes[-1:])]),
            configuration=wanted.configuration,
            kind=wanted.kind.name if wanted.kind else None,
            role=wanted.role,
            labels=request.labels,
            cwd=request.cwd,
            agent_name=self._greeting.name,
            agent_version=self._greeting.version,
            model=settings.setting("model"),
            effort=settings.setting("effort"),
            mode=settings.setting("mode"),
            options=options,
            option_sources={id: wanted.pin(id).source for id in options},
            system_prompt_digest=earlier.system_prompt_digest if earlier else digest,
            changes=tuple(settings.changes),
            usage_models=tuple(self._usage_models),
            last_turn=self._last_turn,
        )

    async def save(self, session_id: str, *, touch: bool = True) -> None:
        """Saves any new offers, and the record of a session that has passed its negotiation."""
        if touch:
            self._updated_at = max(self._updated_at, datetime.now(UTC))
        if self.store is None or self._in_order is None:
            return
        record = self.record(session_id) if self._settings.negotiated else None
        async with self._in_order:
            try:
                await guarded(self._write(self.store, record), self._request.timeouts.request)
                self.failure = None
            except StoreError as error:
                self.failure = error
                log.warning("store_failed", error=type(error.__cause__ or error).__name__)

    async def _write(self, store: Store, record: SessionRecord | None) -> None:
        if record:
            await store.save_record(record)
        sightings, wanted = self._settings.sightings, self._settings.wanted
        if wanted.configuration and (seen_at := sightings.seen_at) != self._offers_saved_at:
            await store.learn(sightings.offers(wanted))
            self._offers_saved_at = seen_at
