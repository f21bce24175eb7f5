"""A session's pins beside what the agent reports, followed in wire order. No I/O.

Every change goes through `_change`, whichever message brought it. That is the one place where
changes are logged and drift is noticed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import IntEnum, auto

from acp_session.dialects.base import Dialect
from acp_session.log import Log
from acp_session.negotiation.learning import Sightings
from acp_session.negotiation.products import OPEN_CHOICES, is_another_model
from acp_session.negotiation.state import State
from acp_session.negotiation.steps import Step
from acp_session.negotiation.wanted import NAMED_SETTINGS, Wanted
from acp_session.protocol.options import Report
from acp_session.values.record import Cause, Change, Setting
from acp_session.waking import Signal


class _Proof(IntEnum):
    """What a turn has shown of a setting. The highest that it reaches stands."""

    IN_DOUBT = auto()
    SEEN = auto()
    HIDDEN = auto()


class SessionSettings:
    """`steps` is what was passed for `wanted`, and `state` what the agent has said since."""

    def __init__(self, wanted: Wanted, log: Log, on_drift: Callable[[str], None]) -> None:
        self.wanted = wanted
        self.steps: dict[str, Step] = {}
        self.state = State({})
        self.changes: list[Change] = []
        self.sightings = Sightings()
        self.changed = Signal()
        self._log = log
        self._on_drift = on_drift
        # Who is changing things now. Until the first negotiation passes, nothing is a change.
        self._cause: Cause | None = None
        self._effort_is_doubted = False
        # What holds for this turn alone, whatever the options say.
        self._overrides: dict[str, str] = {}
        self._proof: dict[str, _Proof] = {}

    @property
    def negotiated(self) -> bool:
        return self._cause is not None

    @property
    def being_changed(self) -> bool:
        """Whether we are setting pins now."""
        return self._cause != "agent"

    @contextmanager
    def changed_by(self, cause: Cause) -> Iterator[None]:
        self._cause = cause
        try:
            yield
        finally:
            self._cause = "agent"

    def pin(self, wanted: Wanted, steps: dict[str, Step], *, checked: bool = True) -> None:
        """Takes these as the pins. A failed start's are kept too, for its record."""
        self.wanted, self.steps = wanted, steps
        if checked:
            self._cause = "agent"

    def report(self, report: Report, *, after_setting: str | None = None) -> None:
        if after_setting == "effort":
            self._effort_is_doubted = False
        state = self.state.after(report)
        self._change(state.doubting_effort() if self._effort_is_doubted else state)
        self.sightings.note(report, self.state)

    def report_one(self, setting: str, value: str) -> None:
        self._change(self.state.reporting(setting, value))

    def acknowledge(self, step: Step) -> None:
        self._change(self.state.acknowledging(step.pin.setting, step.option, step.value))

    def doubt_effort(self) -> None:
        """Until we set it ourselves, what the agent reports of the effort is not believed."""
        self._effort_is_doubted = True
        self._change(self.state.doubting_effort())

    def doubt(self, setting: str, *, hidden: bool) -> None:
        """Unless this turn shows what ran, its record says that it is unknown."""
        self._prove(setting, _Proof.HIDDEN if hidden else _Proof.IN_DOUBT)

    def ran_on(self, setting: str, value: str) -> None:
        """The turn ran on this value. One that differs stands until the next turn."""
        self._prove(setting, _Proof.SEEN)
        reported = self.state.current(setting)
        if value != reported and (setting == "model" or reported not in (None, *OPEN_CHOICES)):
            self._change(self.state, self._overrides | {setting: value})

    def answered_by(self, model: str, dialect: Dialect) -> None:
        if (option := self.state.options.get("model")) and option.current:
            is_another = is_another_model(model, option.current, option.values, dialect)
            self.ran_on("model", model if is_another else option.current)

    def start_turn(self) -> None:
        if self._overrides:
            self._change(self.state, {})
        self._proof = {}

    def differs_from_pin(self, setting: str, value: str, dialect: Dialect) -> bool:
        step = self.steps.get(setting)
        if step is None or step.value in OPEN_CHOICES:
            return False
        if setting == "model" and dialect.product(value):
            return is_another_model(value, step.value, step.option.values, dialect)
        return value != step.value

    def drift(self) -> str | None:
        """How the model or effort differs from its pin, if it does."""
        for setting in ("model", "effort"):
            step = self.steps.get(setting)
            if step and (now := self._effective(setting)) != step.value:
                return f"the {setting} changed from {step.value} to {now or 'an unreported one'}"
        return None

    def held(self) -> Wanted:
        """What keeps the session as it was checked. A mode change is never undone."""
        mode = self.state.current("mode")
        return self.wanted.with_pins(
            step.held(mode if setting == "mode" else None) for setting, step in self.steps.items()
        )

    def setting(self, name: str) -> Setting:
        pin, step, option = (
            self.wanted.pin(name),
            self.steps.get(name),
            self.state.options.get(name),
        )
        is_known = self._proof.get(name, _Proof.SEEN) is _Proof.SEEN or name in self._overrides
        effective = self._effective(name) if is_known else None
        only_accepted = option and option.acknowledged and effective == option.current
        return Setting(
            requested=pin.requested,
            source=pin.source,
            passed=step.value if step else None,
            matched_by=step.matched_by if step else None,
            effective=effective,
            evidence=(
                "unknown" if effective is None else "acknowledged" if only_accepted else "reported"
            ),
            option_id=option.id if option else None,
            name=option.values.get(effective or "") if option else None,
        )

    def passed_options(self) -> dict[str, str | bool]:
        return {
            name: step.value == "true" if step.option.route == "boolean" else step.value
            for name, step in self.steps.items()
            if name not in NAMED_SETTINGS
        }

    def describe(self) -> str:
        """The model and effort, and who asked for them, for an error's text."""
        parts = []
        for name in ("model", "effort"):
            setting = self.setting(name)
            if setting.passed is None:
                parts.append(
                    f"no {name}, so {setting}"
                    if setting.effective is None
                    else f"no {name}, and it reports {setting}"
                )
            else:
                asker = self.wanted.asker(self.wanted.pin(name))
                parts.append(f"{name} {setting.passed}, asked for by {asker}")
        return "; ".join(parts)

    def _effective(self, setting: str) -> str | None:
        return self._overrides.get(setting) or self.state.current(setting)

    def _prove(self, setting: str, proof: _Proof) -> None:
        self._proof[setting] = max(proof, self._proof.get(setting, proof))

    def _change(self, state: State, overrides: dict[str, str] | None = None) -> None:
        if self._cause is None:
            self.state = state
        else:
            names = self.state.options | state.options | self._overrides | (overrides or {})
            before = {name: self._effective(name) for name in names}
            self.state = state
            self._overrides = self._overrides if overrides is None else overrides
            for name, was in before.items():
                if (now := self._effective(name)) != was:
                    self._prove(name, _Proof.SEEN)
                    self._note(name, was, now, self._cause if overrides is None else "reroute")
            if drift := self.drift():
                self._on_drift(drift)
        self.changed.fire()

    def _note(self, setting: str, before: str | None, after: str | None, cause: Cause) -> None:
        change = {"setting": setting, "before": before, "after": after, "cause": cause}
        self.changes.append(Change.model_validate({"at": datetime.now(UTC), **change}))
        self._log.info("setting_changed", **change)
