"""Builds a session's record, and has it saved whenever something has happened."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from anyio.abc import TaskGroup

from acp_session.client.request import SessionRequest
from acp_session.client.settings import SessionSettings
from acp_session.dialects.base import Quirks
from acp_session.dialects.signs import Delegated, Logged
from acp_session.errors import AgentError, NegotiationError
from acp_session.negotiation.wanted import Wanted
from acp_session.protocol.answers import Greeting
from acp_session.store.save_queue import SaveQueue
from acp_session.turns.cost import CostCounter
from acp_session.turns.machine import Result, TurnMachine
from acp_session.values.record import MOST_CHANGES, TICK, ModelUse, SessionRecord, TurnRecord
from acp_session.values.secrets import Secrets

_WHY_LOST = "The process that ran this turn died, or lost the conversation, before the turn ended."


class RecordKeeper:
    """Holds what the record needs besides the settings."""

    def __init__(
        self,
        request: SessionRequest,
        greeting: Greeting,
        settings: SessionSettings,
        tasks: TaskGroup,
        quirks: Quirks,
        secrets: Secrets,
    ) -> None:
        earlier, store = request.resume, request.keywords.get("store")
        self.saves: SaveQueue | None = None
        if store is not None:
            self.saves = SaveQueue(store, tasks, request.timeouts.request, request.log)
        self.session_id = earlier.session_id if earlier else ""
        self._request = request
        self._greeting = greeting
        self._secrets = secrets
        self._settings = settings
        self._usage_models: dict[str, None] = {}
        self._last_turn: TurnRecord | None = None
        self._running_turn: TurnRecord | None = None
        self._turn_count = earlier.with_its_turn_lost().turn_count if earlier else 0
        self._between_turns: dict[ModelUse, None] = {}
        total = earlier.total_cost if earlier else None
        self.costs = CostCounter(total, _count_at_the_start(earlier, quirks))
        self._created_at = self._updated_at = datetime.now(UTC)
        self._closed_at: datetime | None = None
        # By setting, what the last turn really ran on, where that differs from the agent's options
        # (`None` if we cannot tell). The record shows these as `effective` until the next prompt.
        self._seen: dict[str, str | None] = {}
        self._at_the_prompt = self._created_at, settings.reported()
        self._has_warned = False
        self._failure: str | None = None
        self._offers_saved_at: datetime | None = None
        self._saved: tuple[object, ...] | None = None

    @property
    def has_been_prompted(self) -> bool:
        return self._last_turn is not None

    def note_session(self, session_id: str) -> None:
        self.session_id = session_id

    def note_usage(self, model: str) -> None:
        self._usage_models[model] = None

    def note_between_turns(self, request: Logged) -> None:
        if len(self._between_turns) < MOST_CHANGES:
            self._between_turns[ModelUse(model=request.model, effort=request.effort)] = None
            self.note_news()

    def note_news(self) -> None:
        """Saves the record if its settings, cost or logged requests have changed between turns.

        There may never be another turn whose end would save them.
        """
        news = self._latest_time(), self.costs.total, len(self._between_turns)
        if self.saves and self._saved not in (None, news) and not self._closed_at:
            self.save()

    def note_failed_start(self, why: str) -> None:
        """Only the first reason is kept."""
        self._failure = self._failure or why

    def note_new_pins(self) -> None:
        self._seen = {}

    def note_prompt(self) -> None:
        self.costs.begin_turn()
        now = datetime.now(UTC)
        self._seen, self._at_the_prompt = {}, (now, self._settings.reported())
        verdict = "unproven" if self._settings.pinned() else "unpinned"
        ending = {"failure": "agent_lost", "verdict": verdict, "why": _WHY_LOST}
        self._running_turn = self._next_turn(started_at=now, ended_at=now, **ending)
        self.save()

    def note_turn(self, turn: TurnMachine, result: Result) -> None:
        (started_at, reported), (reply, judgement, _) = self._at_the_prompt, result
        self._seen = turn.shown_instead(reported, self._settings.reported())
        subagents = tuple(turn.ledger.subagents().values())
        # The agent's reported cost leaves out sub-agents that have no session of their own.
        has_cost = turn.has_whole_cost and not turn.ledger.has(Delegated)
        if not turn.has_whole_cost and turn.outcome.has_done_anything:
            self.costs.fall_behind()
        self._running_turn, self._last_turn = (
            None,
            self._next_turn(
                started_at=started_at,
                ended_at=max(datetime.now(UTC), started_at + TICK),
                answered_by=turn.ledger.answered_by(),
                subagents=subagents,
                # No agent counts the tokens of its sub-agents.
                usage=None if subagents else turn.outcome.whole_usage,
                cost=self.costs.spent() if has_cost else None,
                stop_reason=self._secrets.mask_value(reply.stop_reason),
                failure=result.failure,
                verdict=judgement.verdict,
                why=self._secrets.mask_value(judgement.why),
            ),
        )
        self._turn_count += 1
        self._log_turn(self._last_turn)
        self.save()

    def note_close(self) -> None:
        if self._closed_at is None:
            self._closed_at = datetime.now(UTC)
            self.save()
            if self.saves:
                self.saves.close()

    def save(self) -> None:
        """Queues the record and any new offers. A session that only read offers has no record."""
        # Always later, even if the clock goes back: a store keeps the latest state.
        self._updated_at = max(self._latest_time() + TICK, datetime.now(UTC))
        if self.saves:
            settings = self._settings
            if settings.negotiated or self._failure:
                self.saves.add(self.record())
                self._saved = self._updated_at, self.costs.total, len(self._between_turns)
            seen_at = settings.sightings.seen_at
            if settings.wanted.configuration and seen_at != self._offers_saved_at:
                self.saves.add(settings.sightings.offers(settings.wanted))
                self._offers_saved_at = seen_at

    async def save_now(self) -> None:
        self.save()
        if self.saves and (failure := await self.saves.wait()):
            raise failure

    @contextmanager
    def explaining(self, wanted: Wanted) -> Iterator[None]:
        """Adds the record, or what was asked for, to an error that leaves the block."""
        try:
            yield
        except NegotiationError as error:
            error.attach(self.record_for_an_error(), self._secrets.mask_value)
            raise
        except AgentError as error:
            error.name_request(self._secrets.mask_value(wanted.describe()))
            raise

    def record_for_an_error(self) -> SessionRecord:
        """The record with its secrets masked, since errors get logged.

        The ids, kind, configuration and `cwd` stay unmasked, because a resume from this record
        needs them.
        """
        record = self.record()
        whole = {"id", "session_id", "conversation_id", "kind", "configuration", "cwd"}
        masked = self._secrets.mask_value(record)
        return masked.model_copy(update={name: getattr(record, name) for name in whole})

    def record(self) -> SessionRecord:
        request, settings = self._request, self._settings
        wanted, earlier, options = settings.wanted, request.resume, settings.passed_options()
        digest = request.system_prompt.digest() if request.system_prompt else None
        return SessionRecord(
            id=request.id,
            session_id=self.session_id,
            resumed_from=earlier.id if earlier else None,
            conversation_id=request.conversation,
            times_resumed=request.times_resumed,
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
            model=settings.setting("model", self._seen),
            effort=settings.setting("effort", self._seen),
            mode=settings.setting("mode", self._seen),
            options=options,
            option_sources={id: wanted.pin(id).source for id in options},
            system_prompt_digest=earlier.system_prompt_digest if earlier else digest,
            changes=tuple(settings.changes),
            usage_models=tuple(self._usage_models),
            between_turns=tuple(self._between_turns),
            turn_count=self._turn_count,
            total_cost=self.costs.total,
            last_turn=self._last_turn,
            running_turn=self._running_turn,
        )

    def _next_turn(self, **fields: Any) -> TurnRecord:
        return TurnRecord(
            number=self._turn_count + 1,
            record_id=self._request.id,
            role=self._settings.wanted.role,
            model=self._settings.setting("model", self._seen),
            effort=self._settings.setting("effort", self._seen),
            mode=self._settings.setting("mode", self._seen),
            **fields,
        )

    def _log_turn(self, turn: TurnRecord) -> None:
        self._request.log.info(
            "turn_ended",
            session=self.session_id,
            turn=turn.number,
            duration=(turn.ended_at - turn.started_at).total_seconds(),
            model=turn.model.effective,
            effort=turn.effort.effective,
            verdict=turn.verdict,
            why=turn.why,
            tokens=turn.usage and turn.usage.total_tokens,
            stop_reason=turn.stop_reason,
            failed=turn.failure is not None,
            reason=turn.failure,
        )
        if turn.verdict == "unproven" and not self._has_warned:
            self._has_warned = True
            self._request.log.warning("turn_unproven", turn=turn.number, why=turn.why)

    def _latest_time(self) -> datetime:
        changes = self._settings.changes
        return max(self._updated_at, changes[-1].at) if changes else self._updated_at


def _count_at_the_start(earlier: SessionRecord | None, quirks: Quirks) -> float | None:
    """Where the agent's count of cost stands as the session opens, if that is certain."""
    if earlier is None:
        return 0
    last, total = earlier.last_turn, earlier.total_cost
    is_up_to_date = earlier.closed_at and total and (last is None or last.cost)
    return total.amount if total and is_up_to_date and quirks.cost_carries_over else None
