"""Keeps a session on settings that have been checked: at its start, on request, and after drift."""

from acp_session.client.negotiator import Negotiator
from acp_session.client.tracker import Tracker
from acp_session.negotiation.steps import Step, undoing
from acp_session.negotiation.wanted import Wanted
from acp_session.values.record import Cause


class Guard:
    def __init__(self, negotiator: Negotiator, tracker: Tracker, fail_on_drift: bool) -> None:
        self._negotiator = negotiator
        self._tracker = tracker
        self._fail_on_drift = fail_on_drift
        # Set while a change is unfinished: what would undo it.
        self._undo: Wanted | None = None

    async def start(self, session_id: str) -> None:
        await self._negotiator.negotiate(session_id, self._tracker.wanted, self._tracker.steps)
        self._tracker.cause = "agent"

    async def change(self, session_id: str, wanted: Wanted) -> None:
        """If this fails or is cancelled, `restore` must pass before the next prompt."""
        tracker = self._tracker
        before, held = tracker.state, tracker.held()
        steps: dict[str, Step] = {}
        try:
            await self._negotiate(session_id, wanted, steps, "configure")
        except BaseException:
            if steps:
                self._undo = held.with_pins(undoing(steps, before, tracker.state, held))
            raise
        tracker.wanted, tracker.steps = wanted, steps

    async def restore(self, session_id: str, *, after_drift: bool) -> None:
        """Puts back what an unfinished change or drift has moved, if anything."""
        tracker = self._tracker
        tracker.reroute(None)
        if self._undo is None and after_drift and self._fail_on_drift and tracker.drift():
            self._undo = tracker.held()
        if self._undo:
            steps: dict[str, Step] = {}
            await self._negotiate(session_id, self._undo, steps, "restore")
            tracker.steps, self._undo = {name: steps[name] for name in tracker.steps}, None

    async def _negotiate(
        self, session_id: str, wanted: Wanted, steps: dict[str, Step], cause: Cause
    ) -> None:
        self._tracker.cause = cause
        try:
            await self._negotiator.negotiate(session_id, wanted, steps)
        finally:
            self._tracker.cause = "agent"
