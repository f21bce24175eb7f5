"""A session's pins beside what the agent reports of its options, followed in wire order."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime

from acp_session.dialects.signs import RanOn
from acp_session.log import Log
from acp_session.negotiation.learning import Sightings
from acp_session.negotiation.state import State
from acp_session.negotiation.steps import Step
from acp_session.negotiation.wanted import NAMED_SETTINGS, Wanted
from acp_session.protocol.options import Option, Report
from acp_session.turns.ledger import Target
from acp_session.values.record import MOST_CHANGES, OPEN_CHOICES, Cause, Change, Setting
from acp_session.waking import Signal

PROVED_SETTINGS = ("model", "effort")


class SessionSettings:
    """`steps` is what was passed for `wanted`, and `state` what the agent has said since."""

    def __init__(
        self,
        wanted: Wanted,
        log: Log,
        on_change: Callable[[RanOn], None],
        translations: Mapping[str, tuple[str, ...]],
    ) -> None:
        self.wanted = wanted
        self.steps: dict[str, Step] = {}
        self.state = State({})
        self.changes: list[Change] = []
        self.sightings = Sightings()
        self.changed = Signal()
        self._first_model: str | None = None
        self._log = log
        self._translations = translations
        self._on_change = on_change
        # The cause to record for any change that happens now. It is `None` until the first
        # negotiation has passed, and until then no change is recorded.
        self._cause: Cause | None = None
        # By setting, the value that the agent wrongly goes on reporting, and the true one.
        self._stale: dict[str, tuple[str | None, str]] = {}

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

    def report(self, report: Report, *, after_setting: str = "") -> None:
        self._stale.pop(after_setting, None)
        state = self.state.after(report)
        self.sightings.note(report, state)
        self._first_model = self._first_model or state.current("model")
        for setting, (reported, true) in self._stale.items():
            if state.current(setting) == reported:
                state = state.reporting(setting, true)
        self._change(state)

    def report_one(self, setting: str, value: str) -> None:
        self._change(self.state.reporting(setting, value))

    def switch(self, setting: str, value: str) -> None:
        """Records a switch of a setting whose option still shows the old value.

        Further reports of the old value are ignored until we set that setting ourselves.
        """
        if setting == "model" or setting in self.state.options:
            reported, _ = self._stale.get(setting, (self.state.current(setting), value))
            self._stale[setting] = reported, value
            self.report_one(setting, value)

    def acknowledge(self, step: Step) -> None:
        self._change(self.state.acknowledging(step.pin.setting, step.option, step.value))

    def off_their_pins(self) -> list[RanOn]:
        """The model and effort that the agent reports, where they are not the pinned ones."""
        now = [RanOn(name, self.state.current(name)) for name in PROVED_SETTINGS]
        return [r for r in now if (step := self.steps.get(r.setting)) and r.value != step.value]

    def is_about_a_replaced_model(self, warning: str) -> bool:
        """Whether it names the model that the session opened on, which our pin has replaced."""
        first = self._first_model
        if first is None or first in (self.state.current("model"), *OPEN_CHOICES):
            return False
        return f"`{first}`" in warning or f'"{first}"' in warning

    def pinned(self) -> dict[str, Target]:
        steps = ((name, self.steps.get(name)) for name in PROVED_SETTINGS)
        return {
            name: self._target(name, step.value, step.option)
            for name, step in steps
            if step and step.value not in OPEN_CHOICES
        }

    def reported(self) -> dict[str, Target]:
        options = ((name, self.state.options.get(name)) for name in PROVED_SETTINGS)
        return {name: self._target(name, o.current, o) for name, o in options if o and o.current}

    def held(self) -> Wanted:
        """The pins that put the session back on the exact values that were last checked.

        The mode is the exception: its pin takes the current value, since we never undo a change of
        mode.
        """
        mode = self.state.current("mode")
        return self.wanted.with_pins(
            step.held(mode if setting == "mode" else None) for setting, step in self.steps.items()
        )

    def setting(self, name: str, seen: dict[str, str | None]) -> Setting:
        """`seen` holds what a turn has shown in place of the agent's options."""
        pin, step = self.wanted.pin(name), self.steps.get(name)
        option = self.state.options.get(name)
        effective = seen.get(name, self.state.current(name))
        only_accepted = option and option.acknowledged and effective == option.current
        return Setting(
            requested=pin.requested,
            source=pin.source,
            passed=step.passed if step else None,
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
        for name in PROVED_SETTINGS:
            setting = self.setting(name, {})
            if setting.passed is not None:
                asker = self.wanted.asker(self.wanted.pin(name))
                parts.append(f"{name} {setting.passed}, asked for by {asker}")
            else:
                parts.append(
                    f"no {name}, {'and it reports' if setting.effective else 'so'} {setting}"
                )
        return "; ".join(parts)

    def _target(self, setting: str, id: str, option: Option) -> Target:
        """The `Target` for an id, with the other spellings that count as that id in a log.

        Those are the text that the caller asked for, if it matched this id, and the dialect's
        translations.
        """
        step = self.steps.get(setting)
        asked = [step.pin.requested or id] if step and step.value == id else []
        exact = (step.behind or asked[0]) if step and asked else ""
        return Target(id, option.values, (*asked, *self._translations.get(id, ())), exact)

    def _change(self, state: State) -> None:
        before, self.state = self.state, state
        for name in before.options | state.options if self._cause else ():
            if (was := before.current(name)) != (now := state.current(name)):
                self._note({"setting": name, "before": was, "after": now, "cause": self._cause})
                if name in PROVED_SETTINGS:
                    self._on_change(RanOn(name, now))
        self.changed.fire()

    def _note(self, change: dict[str, str | None]) -> None:
        self.changes.append(Change.model_validate({"at": datetime.now(UTC), **change}))
        self._log.info("setting_changed", **change)
        if len(self.changes) > MOST_CHANGES:
            # The last change of mode stays, since it decides the mode of a resume.
            modes = [at for at, kept in enumerate(self.changes) if kept.setting == "mode"]
            del self.changes[int(modes == [0])]
