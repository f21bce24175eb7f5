"""What was asked for, why, and what is known to have run."""

from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import AwareDatetime, Field, field_validator

from acp_session.values.base import Value
from acp_session.values.reply import Cost, FailureReason, Usage

RECORD_FORMAT = 3
MOST_CHANGES = 100
TICK = timedelta(microseconds=1)
# These leave the choice to the agent, so they pin nothing.
OPEN_CHOICES = ("default", "auto")
NOT_REPORTED = "runtime default (not reported by the agent)"

Source = Literal["call", "role", "configuration", "inherited", "runtime_default"]
MatchedBy = Literal["id", "name", "part"]
# Only records of formats 1 and 2 have "reroute".
Cause = Literal["agent", "reroute", "configure", "restore"]
Verdict = Literal["held", "differed", "unproven", "unpinned"]


class Setting(Value):
    """One setting, from the request to what the agent said of it.

    `evidence` is `reported` if the agent's own state names `effective`, and `acknowledged` if it
    only accepted it. `name` is what the agent listed `effective` as, and `option_id` is its id for
    the setting.
    """

    requested: str | None = None
    source: Source = "runtime_default"
    passed: str | None = None
    matched_by: MatchedBy | None = None
    effective: str | None = None
    evidence: Literal["reported", "acknowledged", "unknown"] = "unknown"
    option_id: str | None = None
    name: str | None = None

    def __str__(self) -> str:
        return NOT_REPORTED if self.effective is None else self.effective


class Change(Value):
    """A setting's change after the first negotiation. `restore` is our setting it back."""

    at: AwareDatetime
    setting: str
    before: str | None
    after: str | None
    cause: Cause


class Subagent(Value):
    """A sub-agent of a turn, with its settings as far as the agent reported them."""

    model: str | None = None
    effort: str | None = None


class ModelUse(Value):
    """A model and an effort that the agent's log names, in the provider's words."""

    model: str | None = None
    effort: str | None = None


def _verdict_of_format_2(turn: dict[str, Any]) -> Verdict:
    settings = [turn[name] for name in ("model", "effort") if name in turn]
    left_a_pin = any(
        setting.passed not in (None, *OPEN_CHOICES)
        and setting.effective not in (None, setting.passed)
        for setting in settings
    )
    return "differed" if left_a_pin or turn.get("failure") == "drifted" else "unproven"


class TurnRecord(Value):
    """One turn, without its prompt or its reply's text. `number` counts from 1, through resumes.

    `verdict` says whether it provably ran on the pins, and `why` explains any but `held`.
    `answered_by` holds the provider's names for the models that answered. `usage` and `cost` are
    this turn's own, and `None` where the agent's figure is known to be partial.
    """

    number: int
    record_id: str | None = None
    role: str | None = None
    started_at: AwareDatetime
    ended_at: AwareDatetime
    model: Setting
    effort: Setting
    mode: Setting
    answered_by: tuple[str, ...] = ()
    subagents: tuple[Subagent, ...] = ()
    usage: Usage | None = None
    cost: Cost | None = None
    stop_reason: str | None = None
    failure: FailureReason | None = None
    verdict: Verdict = Field(default_factory=_verdict_of_format_2)
    why: str | None = "The turn was stored by a release that kept no proof."


class TurnSummary(Value):
    """The turns of one role on one model and effort, as those were passed.

    Turns that are not `held`, `differed` or `unproven` had no pin. `cost` is by currency, and
    `without_cost` counts the turns that it leaves out.
    """

    role: str | None
    model: str | None
    effort: str | None
    turns: int = 0
    held: int = 0
    differed: int = 0
    unproven: int = 0
    tokens: int = 0
    cost: dict[str, float] = {}
    without_cost: int = 0


class SessionRecord(Value):
    """A snapshot of one session. It holds no environment value, argv or prompt.

    While a turn runs, `running_turn` is what will be entered for it if this process dies.
    """

    format_version: int = RECORD_FORMAT
    id: str
    session_id: str
    resumed_from: str | None = None
    conversation_id: str | None = None
    times_resumed: int = 0
    created_at: AwareDatetime
    updated_at: AwareDatetime
    closed_at: AwareDatetime | None = None
    failure: str | None = None
    configuration: str | None = None
    kind: str | None = None
    role: str | None = None
    labels: dict[str, str] = {}
    cwd: str
    agent_name: str | None = None
    agent_version: str | None = None
    model: Setting = Setting()
    effort: Setting = Setting()
    mode: Setting = Setting()
    options: dict[str, str | bool] = {}
    option_sources: dict[str, Source] = {}
    system_prompt_digest: str | None = None
    changes: tuple[Change, ...] = ()
    usage_models: tuple[str, ...] = ()
    between_turns: tuple[ModelUse, ...] = ()
    turn_count: int = 0
    total_cost: Cost | None = None
    last_turn: TurnRecord | None = None
    running_turn: TurnRecord | None = None

    @property
    def conversation(self) -> str:
        """`conversation_id`, or for a record of format 1 the earliest id that it knows."""
        return self.conversation_id or self.resumed_from or self.id

    def with_its_turn_lost(self) -> Self:
        """This record, with the turn that was running as its last one."""
        if (lost := self.running_turn) is None:
            return self
        turns = {"last_turn": lost, "running_turn": None}
        count, time = max(self.turn_count, lost.number), self.updated_at + TICK
        return self.model_copy(update=turns | {"turn_count": count, "updated_at": time})

    @field_validator("format_version")
    @classmethod
    def _known(cls, version: int) -> int:
        if version > RECORD_FORMAT:
            raise ValueError(f"record format {version} is from a newer release of acp-session")
        return version
