"""A turn's sub-agents: what each runs on, and whether that is on the pins."""

from collections.abc import Callable

from acp_session.client.settings import SessionSettings
from acp_session.dialects.base import Dialect
from acp_session.dialects.signs import Delegated
from acp_session.negotiation.state import State
from acp_session.protocol.options import Report
from acp_session.values.record import Subagent


class Subagents:
    """Reports come piecemeal, so each adds to what is known. `on_drift` is given if it matters."""

    def __init__(
        self, settings: SessionSettings, dialect: Dialect, on_drift: Callable[[str], None] | None
    ) -> None:
        self._settings = settings
        self._dialect = dialect
        self._on_drift = on_drift
        self._known: dict[str, dict[str, str]] = {}

    def start_turn(self) -> None:
        self._known = {}

    def listed(self) -> tuple[Subagent, ...]:
        return tuple(Subagent(**settings) for settings in self._known.values())

    def note(self, id: str, **settings: str | None) -> None:
        known = self._known.setdefault(id, {})
        for name, value in settings.items():
            if value is not None:
                known[name] = value
                if self._on_drift and self._settings.differs_from_pin(name, value, self._dialect):
                    pinned = self._settings.steps[name].value
                    self._on_drift(f"a sub-agent's {name} is {value}, and not {pinned}")

    def note_report(self, id: str, report: Report) -> None:
        state = State({}).after(report)
        self.note(id, model=state.current("model"), effort=state.current("effort"))

    def note_delegation(self, sign: Delegated) -> None:
        self.note(sign.id, model=sign.model)
        for name in sign.unseen:
            if self._on_drift and name in self._settings.steps:
                self._on_drift(f"a sub-agent ran, and the agent does not say on which {name}")
