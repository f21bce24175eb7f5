"""Sends a session's pins and checks them: at its start, on request, and after drift."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio

from acp_session.client.connection import Connection
from acp_session.client.settings import SessionSettings
from acp_session.errors import AgentAnswerError, NegotiationError
from acp_session.negotiation import failures
from acp_session.negotiation.steps import (
    Step,
    check,
    check_name,
    exact_pin,
    in_order,
    next_step,
    undoing,
)
from acp_session.negotiation.wanted import NAMED_SETTINGS, Pin, Wanted
from acp_session.protocol import requests
from acp_session.protocol.options import read_report
from acp_session.values.runtime import Timeouts
from acp_session.waking import deadline_after

LATE_OPTIONS_WAIT = 1.0

_LOOK_EVERY = 0.25


class Negotiator:
    """New, resumed, reconfigured and drifted sessions all go through its `negotiate`."""

    def __init__(
        self, connection: Connection, settings: SessionSettings, timeouts: Timeouts, settle: float
    ) -> None:
        self._settle = settle
        self._connection = connection
        self._settings = settings
        self._timeouts = timeouts
        # What must be set before the next prompt, to undo drift or an unfinished change.
        self._undo: Wanted | None = None
        # The agent's count of disturbances when the pins were sent. `None`: send them again.
        self._sent_after: int | None = None

    def doubt_pins(self) -> None:
        """Has them sent again before the next prompt, whatever the agent reports."""
        self._sent_after = None

    def set_all_back(self) -> None:
        """Has the present model, effort and mode sent before the next prompt, pinned or not."""
        state, held = self._settings.state, self._settings.held()
        known = [name for name in NAMED_SETTINGS if state.current(name)]
        self._undo = held.with_pins(undoing(known, state, state, held))

    async def start(self, session_id: str) -> None:
        wanted, steps = self._settings.wanted, dict[str, Step]()
        self._settings.pin(wanted, steps, checked=False)
        await self.negotiate(session_id, wanted, steps)
        self._settings.pin(wanted, steps)

    async def change(self, session_id: str, wanted: Wanted) -> None:
        """If this fails or is cancelled, `restore` must pass before the next prompt."""
        settings, steps = self._settings, dict[str, Step]()
        before, held = settings.state, settings.held()
        try:
            with settings.changed_by("configure"):
                await self.negotiate(session_id, wanted, steps)
        except BaseException:
            if steps:
                self._undo = held.with_pins(undoing(steps, before, settings.state, held))
            raise
        settings.pin(wanted, steps)

    async def restore(self, session_id: str, *, undo_drift: bool) -> None:
        """Puts back what an unfinished change or drift has moved, if anything."""
        settings, steps = self._settings, dict[str, Step]()
        had_drifted = settings.drift()
        settings.start_turn()
        # A slash command or a neighbour's opening can reset them with no report.
        in_doubt = self._sent_after != self._connection.disturbances
        if self._undo is None and undo_drift and (had_drifted or in_doubt):
            self._undo = settings.held()
        if self._undo:
            with settings.changed_by("restore"):
                await self.negotiate(session_id, self._undo, steps)
            settings.pin(settings.wanted, {name: steps[name] for name in settings.steps})
            self._undo = None

    async def confirm(self, session_id: str) -> None:
        """Where drift is accepted, sends what is reported, so that the report stays true."""
        if self._sent_after != (disturbances := self._connection.disturbances):
            state = self._settings.state
            now = ((name, state.current(name)) for name in self._settings.steps)
            with suppress(NegotiationError):
                await self.set_our_own(session_id, [exact_pin(n, v) for n, v in now if v])
            self._sent_after = disturbances

    async def prepare_command(self, session_id: str) -> None:
        option = self._connection.dialect.set_before_command
        if option and (value := self._settings.state.current(option)):
            await self.set_our_own(session_id, [exact_pin(option, value)])

    async def negotiate(self, session_id: str, wanted: Wanted, steps: dict[str, Step]) -> None:
        """Sets each pin and checks it, adding to `steps` as it sends. Raises if any fails."""
        disturbances = self._connection.disturbances
        for pin in in_order(wanted):
            self._connection.announce(f"setting the {pin.setting}")
            if pin.setting == "effort" and (switches := self._settings.state.thinking_switches()):
                # With thinking off, an effort is accepted and means nothing.
                pins = [exact_pin(id, on) for id, on in switches.items() if id not in wanted.pins]
                await self.set_our_own(session_id, pins)
            try:
                await self._send(session_id, pin, wanted, steps)
            except NegotiationError as error:
                is_unlisted = (error.setting, error.reason) == ("model", "not_offered")
                if not (is_unlisted and await self._models_change(session_id)):
                    raise
                await self._send(session_id, pin, wanted, steps)
        self._sent_after = disturbances

    async def set_our_own(self, session_id: str, pins: list[Pin]) -> None:
        """Sets values that no caller asked for, and that are not kept as pins."""
        if pins:
            wanted = self._settings.wanted.model_copy(update={"pins": {}}).with_pins(pins)
            for pin in in_order(wanted):
                await self._send(session_id, pin, wanted, {})

    async def _models_change(self, session_id: str) -> bool:
        """Some agents list a built-in catalogue at first, and their own models only after a set."""
        settings, deadline = self._settings, deadline_after(self._connection.dialect.late_models)
        listed = settings.state.options.get("model")
        harmless = settings.state.options.get("mode") or listed
        if not (listed and listed.id and harmless and harmless.id and harmless.current):
            return False
        again = exact_pin("model" if harmless is listed else "mode", harmless.current)
        await anyio.sleep(self._settle)
        while True:
            with suppress(NegotiationError):
                await self.set_our_own(session_id, [again])
            has_changed = settings.state.options.get("model", listed).values != listed.values
            if has_changed or anyio.current_time() >= deadline:
                return has_changed
            await anyio.sleep(_LOOK_EVERY)

    async def _send(
        self, session_id: str, pin: Pin, wanted: Wanted, steps: dict[str, Step]
    ) -> None:
        settings = self._settings
        # An earlier pin can be sent blind to an agent that has listed nothing.
        is_expected = pin.matched_by is None or settings.state.listed
        if is_expected and pin.setting not in settings.state.options:
            await self._briefly_until(lambda: pin.setting in settings.state.options)
        step = next_step(pin, settings.state, wanted)
        check_name(step, settings.state, wanted, self._connection.dialect)
        steps[pin.setting] = step
        try:
            await self._set(session_id, step)
        except AgentAnswerError as error:
            why = error.words or ""
            raise failures.refused(pin, step.value, why, settings.state, wanted) from error
        # After every step, so that an effort is never matched against the wrong model's list.
        check(steps.values(), settings.state, wanted)

    async def _set(self, session_id: str, step: Step) -> None:
        settings, setting = self._settings, step.pin.setting
        before, waiting = settings.state.options.get(setting), True

        def was_reported() -> bool:
            return settings.state.options.get(setting) is not before

        def read(result: Any) -> bool:
            """Whether that was all. If not, the options may follow in an update."""
            report = read_report(result)
            settings.report(report, after_setting=setting)
            # The old methods never answer with a list, and for a late answer no one waits.
            is_final = step.option.id is None or not waiting
            if is_final and report.options is None and not (waiting and was_reported()):
                settings.acknowledge(step)
            return is_final or report.options is not None

        call = requests.set_option(session_id, step.option, step.value)
        if step.pin.source == "runtime_default":
            call = call.as_our_own()
        try:
            if await self._connection.rpc.call(call, read, self._timeouts.request, "request"):
                return
        finally:
            waiting = False
        await self._briefly_until(
            lambda: was_reported() and settings.state.current(setting) == step.value
        )
        self._connection.rpc.check(call.method)
        if not was_reported():
            settings.acknowledge(step)

    async def _briefly_until(self, reported: Callable[[], bool]) -> None:
        """Some agents answer without the options, and send them in an update."""
        deadline = deadline_after(LATE_OPTIONS_WAIT)
        while not reported() and anyio.current_time() < deadline:
            await self._settings.changed.wait_until(deadline)
        self._connection.rpc.catch_up()
