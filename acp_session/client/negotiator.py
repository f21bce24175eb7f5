"""Sends a session's pins and checks them: at its start, on request, and after drift."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio

from acp_session.client.connection import Connection
from acp_session.client.record_keeper import RecordKeeper
from acp_session.client.request import SessionRequest
from acp_session.client.settings import SessionSettings
from acp_session.errors import AgentAnswerError, NegotiationError, UnsupportedError
from acp_session.negotiation import failures
from acp_session.negotiation.steps import (
    Step,
    as_reported,
    check,
    check_name,
    exact_pin,
    in_order,
    next_step,
    undoing,
)
from acp_session.negotiation.wanted import Pin, Wanted
from acp_session.protocol import requests
from acp_session.protocol.options import read_report
from acp_session.waking import deadline_after

LATE_OPTIONS_WAIT = 1.0

_LOOK_EVERY = 0.25


class Negotiator:
    """New, resumed, reconfigured and drifted sessions all go through its `negotiate`."""

    def __init__(
        self,
        request: SessionRequest,
        connection: Connection,
        settings: SessionSettings,
        keeper: RecordKeeper,
    ) -> None:
        self._request = request
        self._connection = connection
        self._settings = settings
        self._keeper = keeper
        # What must be set before the next prompt, to undo drift or an unfinished change.
        self._undo: Wanted | None = None
        # The agent's count of disturbances when the pins were sent. `None`: send them again.
        self._sent_after: int | None = None

    def doubt_pins(self) -> None:
        """Has them sent again before the next prompt, whatever the agent reports."""
        self._sent_after = None

    async def start(self) -> None:
        wanted, steps = self._settings.wanted, dict[str, Step]()
        self._settings.pin(wanted, steps, checked=False)
        await self.negotiate(wanted, steps)
        self._settings.pin(wanted, steps)

    async def check_servers_are_kept(self) -> None:
        """An agent may drop the caller's MCP servers in silence, in a folder that it distrusts."""
        trust, mode = self._connection.dialect.quirks.trust, self._settings.state.current("mode")
        if not (trust and self._request.servers and mode) or mode in trust.modes:
            return
        try:
            await self.set_our_own([exact_pin("mode", trust.modes[0])])
        except NegotiationError as error:
            if trust.refusal in str(error):
                what = f"does not trust {self._request.cwd}, so it would drop the MCP servers."
                errors = self._connection.errors
                raise errors.error(
                    UnsupportedError, "session/new", what, advice=trust.remedy
                ) from None
        else:
            await self.set_our_own([exact_pin("mode", mode)])

    async def change(self, wanted: Wanted) -> None:
        """If this fails or is cancelled, `restore` must pass before the next prompt."""
        settings, steps = self._settings, dict[str, Step]()
        before, held = settings.state, settings.held()
        try:
            with settings.changed_by("configure"):
                await self.negotiate(wanted, steps)
        except BaseException:
            if steps:
                self._undo = held.with_pins(undoing(steps, before, settings.state, held))
            raise
        settings.pin(wanted, steps)
        self._keeper.note_new_pins()

    async def restore(self, *, undo_drift: bool) -> None:
        """Puts back what an unfinished change or drift has moved, if anything."""
        settings, steps = self._settings, dict[str, Step]()
        # A slash command or a neighbour's opening can reset them with no report.
        in_doubt = self._sent_after != self._connection.disturbances
        should_undo = undo_drift and self._request.fails_on_drift
        if self._undo is None and should_undo and (in_doubt or settings.off_their_pins()):
            self._undo = settings.held()
        if self._undo:
            with settings.changed_by("restore"):
                await self.negotiate(self._undo, steps)
            settings.pin(settings.wanted, {name: steps[name] for name in settings.steps})
            self._undo = None

    def require_a_witness(self) -> None:
        """With `on_unproven="fail"`, no prompt is sent whose turn could only fail."""
        errors = self._connection.errors
        unseen = self._settings.pinned().keys() - self._connection.dialect.quirks.witnessed
        if unseen and self._request.keywords.get("on_unproven") == "fail":
            what = f"keeps no log that we can read of each request's {max(unseen)}."
            advice = 'Use an agent that does, or accept unproven turns with on_unproven="record".'
            raise errors.error(UnsupportedError, "session/new", what, advice=advice)

    async def prepare(self, *, is_command: bool) -> None:
        """Sends what else must go before a prompt."""
        self.require_a_witness()
        state = self._settings.state
        if self._sent_after != (disturbances := self._connection.disturbances):
            # The settings may have been reset with no report. With `on_drift="record"` the pins are
            # not restored, so we send the values that the agent reports. That keeps its report
            # true.
            now = ((name, state.current(name)) for name in self._settings.steps)
            with suppress(NegotiationError):
                await self.set_our_own([exact_pin(name, value) for name, value in now if value])
            self._sent_after = disturbances
        option = self._connection.dialect.quirks.set_before_command
        if is_command and option and (value := state.current(option)):
            await self.set_our_own([exact_pin(option, value)])

    async def negotiate(self, wanted: Wanted, steps: dict[str, Step]) -> None:
        """Sets each pin and checks it, adding to `steps` as it sends. Raises if any fails."""
        disturbances = self._connection.disturbances
        for pin in in_order(wanted):
            self._connection.announce(f"setting the {pin.setting}")
            if pin.setting == "effort" and (switches := self._settings.state.thinking_switches()):
                # With thinking off, an effort is accepted and means nothing.
                pins = [exact_pin(id, on) for id, on in switches.items() if id not in wanted.pins]
                await self.set_our_own(pins)
            try:
                await self._send(pin, wanted, steps)
            except NegotiationError as error:
                is_unlisted = (error.setting, error.reason) == ("model", "not_offered")
                if not (is_unlisted and await self._models_change()):
                    raise
                await self._send(pin, wanted, steps)
        self._sent_after = disturbances

    async def set_our_own(self, pins: list[Pin]) -> None:
        """Sets values that no caller asked for, and that are not kept as pins."""
        if pins:
            wanted = self._settings.wanted.model_copy(update={"pins": {}}).with_pins(pins)
            for pin in in_order(wanted):
                await self._send(pin, wanted, {})

    async def _models_change(self) -> bool:
        """Some agents list a built-in catalogue at first, and their own models only after a set."""
        settings, deadline = (
            self._settings,
            deadline_after(self._connection.dialect.quirks.late_models),
        )
        listed = settings.state.options.get("model")
        harmless = settings.state.options.get("mode") or listed
        if not (listed and listed.id and harmless and harmless.id and harmless.current):
            return False
        again = exact_pin("model" if harmless is listed else "mode", harmless.current)
        await anyio.sleep(self._request.settle)
        while True:
            with suppress(NegotiationError):
                await self.set_our_own([again])
            has_changed = settings.state.options.get("model", listed).values != listed.values
            if has_changed or anyio.current_time() >= deadline:
                return has_changed
            await anyio.sleep(_LOOK_EVERY)

    async def _send(self, pin: Pin, wanted: Wanted, steps: dict[str, Step]) -> None:
        settings = self._settings
        # Wait briefly for the option to be listed, with one exception: if the agent has listed no
        # options at all, a pin that was passed before is sent at once, to the option it used then.
        is_expected = pin.matched_by is None or settings.state.listed
        if is_expected and pin.setting not in settings.state.options:
            await self._briefly_until(lambda: pin.setting in settings.state.options)
        step = next_step(pin, settings.state, wanted, self._connection.dialect.quirks.aliases)
        check_name(step, settings.state, wanted)
        steps[pin.setting] = step
        try:
            await self._set(step)
        except AgentAnswerError as error:
            why, trust = error.words or "", self._connection.dialect.quirks.trust
            why += f"\n{trust.remedy}" if trust and trust.refusal in why else ""
            raise failures.refused(pin, step.value, why, settings.state, wanted) from error
        if step.is_alias:
            steps[pin.setting] = as_reported(step, settings.state, wanted)
        # After every step, so that an effort is never matched against the wrong model's list.
        check(steps.values(), settings.state, wanted)

    async def _set(self, step: Step) -> None:
        settings, setting = self._settings, step.pin.setting
        before, waiting = settings.state.options.get(setting), True

        def was_reported() -> bool:
            return settings.state.options.get(setting) is not before

        def read(result: Any) -> bool:
            """Applies the answer. Returns `False` if the options may still come in an update."""
            report = read_report(result)
            settings.report(report, after_setting=setting)
            # `session/set_model` and `session/set_mode` never report the options. And if this
            # answer comes after we have stopped waiting, nobody will wait for an update either.
            is_final = step.option.id is None or not waiting
            if is_final and report.options is None and not (waiting and was_reported()):
                settings.acknowledge(step)
            return is_final or report.options is not None

        call = requests.set_option(self._keeper.session_id, step.option, step.value)
        if step.pin.source == "runtime_default":
            call = call.as_our_own()
        try:
            if await self._connection.rpc.call(
                call, read, self._request.timeouts.request, "request"
            ):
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
