"""Builds a session's record, and has it saved whenever something has happened."""

from datetime import UTC, datetime, timedelta
from typing import Any

from acp_session.client.request import SessionRequest
from acp_session.client.settings import SessionSettings
from acp_session.protocol.answers import Greeting
from acp_session.store.save_queue import SaveQueue
from acp_session.values.record import SessionRecord, TurnRecord
from acp_session.values.reply import Cost

_TICK = timedelta(microseconds=1)


class RecordKeeper:
    """Holds what the record needs besides the settings."""

    def __init__(
        self,
        request: SessionRequest,
        greeting: Greeting,
        settings: SessionSettings,
        saves: SaveQueue | None,
    ) -> None:
        earlier = request.resume
        self.saves = saves
        self.session_id = earlier.session_id if earlier else ""
        self._request = request
        self._greeting = greeting
        self._settings = settings
        self._usage_models: dict[str, None] = {}
        self._last_turn: TurnRecord | None = None
        self._turn_count = earlier.turn_count if earlier else 0
        self._total_cost = earlier.total_cost if earlier else None
        self._created_at = self._updated_at = datetime.now(UTC)
        self._closed_at: datetime | None = None
        self._failure: str | None = None
        self._offers_saved_at: datetime | None = None

    def note_session(self, session_id: str) -> None:
        self.session_id = session_id

    def note_usage(self, model: str) -> None:
        self._usage_models[model] = None

    def note_failed_start(self, reason: str) -> None:
        self._failure = reason

    def note_turn(self, total_cost: Cost | None, **facts: Any) -> TurnRecord:
        """`facts` are the fields of a `TurnRecord` that only the turn knows."""
        self._turn_count += 1
        self._last_turn = TurnRecord(
            number=self._turn_count,
            ended_at=datetime.now(UTC),
            model=self._settings.setting("model"),
            effort=self._settings.setting("effort"),
            mode=self._settings.setting("mode"),
            cost=self._cost_since(total_cost) if total_cost else None,
            **facts,
        )
        self._total_cost = total_cost or self._total_cost
        self.save()
        return self._last_turn

    def note_close(self) -> None:
        if self._closed_at is None:
            self._closed_at = datetime.now(UTC)
            self.save()

    def save(self) -> None:
        """Queues the record and any new offers. A session that only read offers has no record."""
        # Always later, even if the clock goes back: a store keeps the latest state.
        self._updated_at = max(self._latest_time() + _TICK, datetime.now(UTC))
        if self.saves:
            settings = self._settings
            if settings.negotiated or self._failure:
                self.saves.add(self.record())
            seen_at = settings.sightings.seen_at
            if settings.wanted.configuration and seen_at != self._offers_saved_at:
                self.saves.add(settings.sightings.offers(settings.wanted))
                self._offers_saved_at = seen_at

    def record(self) -> SessionRecord:
        request, settings = self._request, self._settings
        wanted, earlier, options = settings.wanted, request.resume, settings.passed_options()
        digest = request.system_prompt.digest() if request.system_prompt else None
        return SessionRecord(
            id=request.id,
            session_id=self.session_id,
            resumed_from=earlier.id if earlier else None,
            conversation_id=request.conversation,
            times_resumed=earlier.times_resumed + 1 if earlier else 0,
            created_at=self._created_at,
            updated_at=self._latest_time(),
            closed_at=self._closed_at,
            failure=self._failure,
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
            turn_count=self._turn_count,
            total_cost=self._total_cost,
            last_turn=self._last_turn,
        )

    def _latest_time(self) -> datetime:
        changes = self._settings.changes
        return max(self._updated_at, changes[-1].at) if changes else self._updated_at

    def _cost_since(self, total: Cost) -> Cost | None:
        """Agents report the conversation's cost so far."""
        before, earlier = self._total_cost, self._request.resume
        if before is None:
            # A record of format 1 does not say what its turns had cost.
            return None if earlier and earlier.format_version == 1 else total
        if before.currency != total.currency or before.amount > total.amount:
            return total  # The agent has started counting afresh.
        return Cost(amount=round(total.amount - before.amount, 12), currency=total.currency)
