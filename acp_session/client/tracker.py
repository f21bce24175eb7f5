"""Follows a session's settings in wire order, for its whole life."""

from datetime import UTC, datetime

import acp_session.log as log
from acp_session.client.tasks import Signal
from acp_session.negotiation.learning import Sightings
from acp_session.negotiation.state import State
from acp_session.negotiation.steps import Step
from acp_session.negotiation.wanted import NAMED_SETTINGS, Wanted
from acp_session.protocol.options import Report
from acp_session.values.record import Cause, Change, Setting


class Tracker:
    """`cause` is who is changing things now. It is `None` until the first negotiation passes."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self.steps: dict[str, Step] = {}
        self.state = State({})
        self.cause: Cause | None = None
        self.changes: list[Change] = []
        self.sightings = Sightings()
        self.changed = Signal()
        self.effort_is_doubted = False
        self._rerouted_to: str | None = None

    def report(self, report: Report) -> None:
        state = self.state.after(report)
        self._move(state.doubting_effort() if self.effort_is_doubted else state)
        self.sightings.note(report, self.state)

    def report_mode(self, mode: str) -> None:
        self._move(self.state.reporting("mode", mode))

    def acknowledge(self, step: Step) -> None:
        self._move(self.state.acknowledging(step.pin.setting, step.option, step.value))

    def doubt_effort(self) -> None:
        """Until we set it ourselves, what the agent reports of the effort is not believed."""
        self.effort_is_doubted = True
        self._move(self.state.doubting_effort())

    def reroute(self, model: str | None) -> None:
        """A reroute leaves the options as they are, and holds for one turn: `None` ends it."""
        before = self._effective("model")
        self._rerouted_to = model
        self._note("model", before, self._effective("model"), "reroute")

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
        effective = self._effective(name)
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
        return (setting == "model" and self._rerouted_to) or self.state.current(setting)

    def _move(self, state: State) -> None:
        before, self.state = self.state, state
        if self.cause:
            for setting in before.options | state.options:
                self._note(setting, before.current(setting), state.current(setting), self.cause)
        self.changed.fire()

    def _note(self, setting: str, before: str | None, after: str | None, cause: Cause) -> None:
        if before != after:
            change = {"setting": setting, "before": before, "after": after, "cause": cause}
            self.changes.append(Change.model_validate({"at": datetime.now(UTC), **change}))
            log.info("setting_changed", agent=self.wanted.agent, **change)
