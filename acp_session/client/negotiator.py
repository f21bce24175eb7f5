"""Carries out a negotiation's steps. One path serves new, resumed and reconfigured sessions."""

from collections.abc import Callable
from typing import Any

import anyio

from acp_session.client.channel import Channel
from acp_session.client.tasks import deadline_after
from acp_session.client.tracker import Tracker
from acp_session.errors import AgentAnswerError
from acp_session.negotiation import failures
from acp_session.negotiation.steps import Step, check, in_order, next_step
from acp_session.negotiation.wanted import Wanted
from acp_session.protocol import requests
from acp_session.protocol.options import read_report
from acp_session.values.runtime import Timeouts

LATE_OPTIONS_WAIT = 1.0


class Negotiator:
    def __init__(self, channel: Channel, tracker: Tracker, timeouts: Timeouts) -> None:
        self._channel = channel
        self._tracker = tracker
        self._timeouts = timeouts

    async def negotiate(self, session_id: str, wanted: Wanted, steps: dict[str, Step]) -> None:
        """Sets each pin and checks it, adding to `steps` as it sends. Raises if any fails."""
        tracker = self._tracker
        for pin in in_order(wanted):
            self._channel.announce(f"setting the {pin.setting}")
            if pin.setting not in tracker.state.options and pin.matched_by is None:
                await self._briefly_until(lambda: tracker.state.listed)
            steps[pin.setting] = step = next_step(pin, tracker.state, wanted)
            try:
                await self._set(session_id, step)
            except AgentAnswerError as error:
                why = error.args[0].partition(": ")[2]
                raise failures.refused(pin, step.value, why, tracker.state, wanted) from error
            # After every step, so that an effort is never matched against the wrong model's list.
            check(steps.values(), tracker.state, wanted)

    async def _set(self, session_id: str, step: Step) -> None:
        tracker, setting = self._tracker, step.pin.setting
        before = tracker.state.options.get(setting)

        def was_reported() -> bool:
            return tracker.state.options.get(setting) is not before

        def read(result: Any) -> bool:
            report = read_report(result)
            tracker.effort_is_doubted &= setting != "effort"
            tracker.report(report)
            if step.option.id is None and not was_reported():
                # The old methods never answer with a list, so none is waited for.
                tracker.acknowledge(step)
            return step.option.id is None or report.options is not None

        call = requests.set_option(session_id, step.option, step.value)
        if await self._channel.connection.call(call, read, self._timeouts.request, "request"):
            return

        await self._briefly_until(
            lambda: was_reported() and tracker.state.current(setting) == step.value
        )
        self._channel.connection.check(call.method)
        if not was_reported():
            tracker.acknowledge(step)

    async def _briefly_until(self, reported: Callable[[], bool]) -> None:
        """Some agents answer without the options, and send them in an update."""
        deadline = deadline_after(LATE_OPTIONS_WAIT)
        while not reported() and anyio.current_time() < deadline:
            await self._tracker.changed.wait(deadline)
        self._channel.connection.catch_up()
