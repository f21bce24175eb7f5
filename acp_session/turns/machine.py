"""A turn's state machine. Events and the time go in, and the actions to carry out come back.

A turn is PREPARING until its prompt is sent, and then RUNNING. If the agent answers while its
sub-agents are at work, the turn is WAITING until they have ended and the agent has spoken of them.
Then it is SETTLING, a short wait for text that trails the answer. While it is PROVING, the witness
says what the turn's requests were, and after that the turn is OVER. An agent that asks for sign-in
gets the prompt once more, by way of SIGNING_IN.

A cancel starts CANCELLING, and if the work has not stopped in time, the turn is ABANDONED.
Any failure cancels the turn, and the first one is kept.

The machine has no clock. Its driver calls `tick` after each move, and again at `next_tick`.
"""

from enum import Enum, auto
from math import inf
from typing import Literal, NamedTuple

from acp_session.dialects import signs
from acp_session.errors import AgentError, SignInRequiredError
from acp_session.protocol.answers import Ending
from acp_session.turns import verdict
from acp_session.turns.ledger import Entry, Ledger, Target, claims_of
from acp_session.turns.outcome import Event, Outcome, TurnFailure
from acp_session.values.kinds import DEFAULT_SETTLE
from acp_session.values.reply import CancelledBy, FailureReason, Reply, ToolSummary
from acp_session.values.runtime import Timeouts

_CHECKS_PER_LIMIT = 20


class Stage(Enum):
    """Where a turn is in its life."""

    PREPARING = auto()
    RUNNING = auto()
    WAITING = auto()
    SIGNING_IN = auto()
    CANCELLING = auto()
    SETTLING = auto()
    PROVING = auto()
    OVER = auto()
    ABANDONED = auto()


_Move = Literal[
    "sent", "answered early", "done", "asked for sign-in", "cancelled", "wait over", "testified"
]

# A move that a stage does not list changes nothing.
TRANSITIONS: dict[Stage, dict[_Move, Stage]] = {
    Stage.PREPARING: {"sent": Stage.RUNNING, "cancelled": Stage.OVER},
    Stage.RUNNING: {
        "done": Stage.SETTLING,
        "answered early": Stage.WAITING,
        "asked for sign-in": Stage.SIGNING_IN,
        "cancelled": Stage.CANCELLING,
    },
    Stage.WAITING: {"sent": Stage.RUNNING, "done": Stage.SETTLING, "cancelled": Stage.CANCELLING},
    Stage.SIGNING_IN: {"sent": Stage.RUNNING, "cancelled": Stage.OVER},
    Stage.CANCELLING: {"done": Stage.SETTLING, "wait over": Stage.ABANDONED},
    Stage.SETTLING: {"wait over": Stage.PROVING},
    Stage.PROVING: {"testified": Stage.OVER, "wait over": Stage.OVER},
    Stage.OVER: {},
    Stage.ABANDONED: {},
}


class Stop(NamedTuple):
    """The action of sending a cancel to this sub-agent, or with no id to the agent itself."""

    subagent: str | None = None


class TimeOut(NamedTuple):
    """The action of failing the turn, for having passed the limit of this name."""

    what: str
    limit: str


Action = Stage | TimeOut | Stop
"""A stage asks the driver to do what begins it, such as reading the log for PROVING."""

Silence = Literal["idle", "tool", "excused"]
"""Which limit applies to silence now. It is excused while the agent waits for us."""


class Rules(NamedTuple):
    """What the caller has asked of every turn."""

    timeouts: Timeouts
    settle: float = 0
    fails_on_drift: bool = True
    fails_unproven: bool = False
    can_sign_in: bool = False
    has_witness: bool = True
    answers_last: bool = False


class Result(NamedTuple):
    """What a turn has come to. `problem` is what it raises."""

    reply: Reply
    judgement: verdict.Judgement
    problem: Exception | None

    @property
    def failure(self) -> FailureReason | None:
        if isinstance(self.problem, TurnFailure):
            return self.problem.reason
        return "unknown" if self.problem else None


class TurnMachine:
    """One turn's stage, with what it has brought and its ledger."""

    def __init__(self, rules: Rules, outcome: Outcome) -> None:
        self.stage = Stage.PREPARING
        self.outcome = outcome
        self.ledger = Ledger()
        self.pins = verdict.Pins({})
        self.limit_at = inf
        self._rules = rules
        self._may_sign_in = rules.can_sign_in
        # The end of the present wait. The first tick of a stage sets it.
        self._deadline: float | None = None
        self._check_at = -inf
        self._silent_checks = 0
        self._heard = -1
        self._just_compacted = self._is_answered = self._has_delegated = False
        self._working: dict[str | None, None] = {}

    @property
    def is_over(self) -> bool:
        return not TRANSITIONS[self.stage]

    @property
    def next_tick(self) -> float:
        return min(self.limit_at, self._check_at) if self._deadline is None else self._deadline

    def send(self, pins: verdict.Pins, now: float) -> list[Action]:
        self.pins = pins
        self.limit_at = min(self.limit_at, _after(now, self._rules.timeouts.turn))
        self.outcome.note_answer(None, None)
        self._is_answered = False
        return self._move("sent")

    def note(self, event: Event) -> list[Action]:
        if isinstance(event, signs.Working | signs.Launched):
            return self._note_work(event)
        if isinstance(event, signs.Compacted | signs.AnsweredBy):
            is_stale, self._just_compacted = self._just_compacted, type(event) is signs.Compacted
            if is_stale:
                return []
        if not isinstance(event, Entry):
            self.outcome.note(event)
            return []
        if self.stage is Stage.PROVING and type(event) is signs.RanOn:
            return []  # The turn's requests are all made, so this can only bear on later ones.
        self.ledger.add(event)
        for claim in claims_of(event):
            # With `subagents="pinned"`, a sub-agent that is off the pins fails the turn even if
            # `on_drift` is "record".
            if (claim.subagent or self._rules.fails_on_drift) and (
                how := verdict.difference(claim, self.pins)
            ):
                return self.fail(TurnFailure(how, "drifted"))
        # If the witness has already reported a gap, it will never name this sub-agent's settings.
        # So with pinned sub-agents we fail now, and not at the end of the turn.
        is_hopeless = type(event) is signs.Delegated and self.ledger.gap()
        if is_hopeless and (how := verdict.unseen_subagent(self.ledger, self.pins)):
            return self.fail(TurnFailure(how, "drifted"))
        return self._move("testified") if type(event) is signs.Covered else []

    def answer(self, ending: Ending | None, error: AgentError | None) -> list[Action]:
        if "done" not in TRANSITIONS[self.stage]:
            return []
        self.outcome.note_answer(ending, error)
        # A prompt that has done anything is never sent again, since that would be done twice.
        may_send_again = self._may_sign_in and not self.outcome.has_done_anything
        if (
            isinstance(error, SignInRequiredError)
            and may_send_again
            and self.stage is Stage.RUNNING
        ):
            self._may_sign_in = False
            return self._move("asked for sign-in")
        self._is_answered = True
        if not self._waits_for_work():
            return self._move("done")
        if error and not self.outcome.cancelled_by:
            return self.fail(error)
        return self._move("answered early")

    def cancel(self, by: CancelledBy = "client") -> list[Action]:
        if "cancelled" not in TRANSITIONS[self.stage]:
            return []
        self.outcome.note_cancel(by)
        was_sent = self.stage in (Stage.RUNNING, Stage.WAITING)
        stops = [Stop(id) for id in {None: None, **self._working}] if was_sent else []
        return [*stops, *self._move("cancelled")]

    def fail(self, error: Exception) -> list[Action]:
        self.outcome.note_failure(error)
        return self.cancel()

    def stop_waiting(self) -> list[Action]:
        """Ends the present wait, if the stage is one."""
        return self._move("wait over")

    def is_due(self, now: float) -> bool:
        """Whether a tick now may end a wait or the turn."""
        end = self.limit_at if self._deadline is None else self._deadline
        return now >= end or self._silent_checks >= _CHECKS_PER_LIMIT - 1

    def tick(self, now: float, silence: Silence, heard: int) -> list[Action]:
        """Applies the limits. `heard` counts the agent's messages so far."""
        if self.is_over:
            return []
        if "wait over" in TRANSITIONS[self.stage]:
            if self._deadline is None:
                self._deadline = _after(now, self._patience())
            return self._move("wait over") if now >= self._deadline else []
        timeouts = self._rules.timeouts
        if now >= self.limit_at:
            return [TimeOut(f"the turn took more than {timeouts.turn:g} s", "turn")]
        if now < self._check_at:
            return []
        # Silence is a number of checks in a row that found nothing new, and not a time on the
        # clock. So a blocked event loop, which the agent may be waiting for, counts as one check.
        limits = [limit for limit in (timeouts.idle, timeouts.tool) if limit is not None]
        interval = min(limits, default=inf) / _CHECKS_PER_LIMIT
        self._check_at, heard_before, self._heard = now + interval, self._heard, heard
        if silence == "excused" or self.stage is Stage.SIGNING_IN:
            # The excused silence will end somewhere before the next check. Starting at -1 keeps
            # that partial interval from counting as silence.
            self._silent_checks = -1
        elif heard != heard_before:
            self._silent_checks = 0
        else:
            self._silent_checks += 1
            limit, where = getattr(timeouts, silence), "tool call" if silence == "tool" else "turn"
            if limit is not None and self._silent_checks * interval >= limit:
                return [TimeOut(f"it was silent for {limit:g} s in a {where}", silence)]
        return []

    def conclude(self, left_open: tuple[ToolSummary, ...] = ()) -> Result:
        problem, pins = self.outcome.problem(), self.pins
        if self.outcome.command and self.ledger.is_all_delegated():
            # A skill can run wholly in a sub-agent, whose requests are then all that the turn has.
            pins = pins._replace(bind_subagents=True)
        judgement = verdict.judge(self.ledger, pins, self._ending(problem))
        if problem is None and judgement.verdict == "differed" and self._rules.fails_on_drift:
            problem = TurnFailure((judgement.why or "").removesuffix("."), "drifted")
        if problem is None and (how := verdict.unseen_subagent(self.ledger, self.pins)):
            problem = TurnFailure(how, "drifted")
        if problem is None and judgement.verdict == "unproven" and self._rules.fails_unproven:
            problem = TurnFailure(judgement.why or "", "unproven")
        return Result(self.outcome.reply(left_open), judgement, problem)

    def shown_instead(
        self, before: dict[str, Target], after: dict[str, Target]
    ) -> dict[str, str | None]:
        """What the turn ran on, where that is not what the options said before it and after it."""
        shown: dict[str, str | None] = {}
        for setting, target in after.items():
            if other := self.ledger.seen_instead(setting, [target, before.get(setting, target)]):
                shown[setting] = other
            elif self.outcome.command and not self.ledger.confirms(setting, target):
                # The options are no evidence of what a slash command ran on.
                shown[setting] = None
        return shown

    @property
    def has_whole_cost(self) -> bool:
        """Whether the agent's last report of cost holds all that it counted for the turn."""
        is_cut_short = self.stage is Stage.ABANDONED or self.outcome.is_agent_lost
        return self.outcome.cost is not None and not is_cut_short

    def _note_work(self, sign: signs.Working | signs.Launched) -> list[Action]:
        if self.ledger.gap():
            # Once the witness has reported a gap, the turn does not wait for sub-agents.
            # Transcripts of format 1 rely on this, since the releases that recorded them did not
            # wait.
            return []
        self._has_delegated |= isinstance(sign, signs.Launched) or sign.subagent is not None
        if isinstance(sign, signs.Launched):
            return []
        self.outcome.note(sign)
        was_working = sign.subagent in self._working
        if sign.is_working:
            self._working[sign.subagent] = None
        else:
            self._working.pop(sign.subagent, None)
        if self._is_answered and not self._waits_for_work():
            return self._move("done")
        if self.stage is Stage.CANCELLING and sign.subagent and was_working != sign.is_working:
            # A new sub-agent has missed the cancel, and the end of one can wake the agent.
            return [Stop(sign.subagent if sign.is_working else None)]
        return []

    def _waits_for_work(self) -> bool:
        return self._has_delegated and bool(self._working) and not self.outcome.is_agent_lost

    def _ending(self, problem: Exception | None) -> verdict.Ending:
        if self.stage is Stage.ABANDONED:
            return "abandoned"
        if self.outcome.is_agent_lost:
            return "agent lost"
        return "failed" if problem else "cancelled" if self.outcome.cancelled_by else "answered"

    def _patience(self) -> float | None:
        if self.stage is not Stage.SETTLING:
            return self._rules.timeouts.shutdown
        if self.outcome.is_agent_lost:
            return 0
        # Agents report what a slash command changed only after the result.
        if self.outcome.command:
            return max(self._rules.settle, DEFAULT_SETTLE)
        is_whole = self._rules.answers_last and self.outcome.stop_reason == "end_turn"
        return 0 if is_whole else self._rules.settle

    def _move(self, move: _Move) -> list[Action]:
        if (stage := TRANSITIONS[self.stage].get(move)) is None:
            return []
        self.stage, self._deadline = stage, None
        if stage is Stage.SETTLING and self._patience() == 0:
            return self._move("wait over")
        if stage is Stage.PROVING and (
            self.ledger.has(signs.Covered) or not self._rules.has_witness
        ):
            return self._move("testified")
        return [stage]


def _after(now: float, seconds: float | None) -> float:
    return inf if seconds is None else now + seconds
