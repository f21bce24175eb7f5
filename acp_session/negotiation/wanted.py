"""What resolving decides, and negotiating carries out."""

from collections.abc import Iterable

from acp_session.values.base import Value
from acp_session.values.kinds import Kind
from acp_session.values.record import MatchedBy, Source
from acp_session.values.roles import Request

NAMED_SETTINGS = ("model", "effort", "mode")


class Pin(Value):
    """What one setting should be. `setting` is `model`, `effort`, `mode` or another option's id.

    `target` is what gets matched, and `None` sends nothing. A pin that was passed before has its
    `matched_by` and `option_id` from then.
    """

    setting: str
    requested: str | None = None
    source: Source = "runtime_default"
    target: Request | None = None
    boolean: bool = False
    matched_by: MatchedBy | None = None
    option_id: str | None = None


class Wanted(Value):
    """A session's pins by setting, with the agent, configuration and role that they are for."""

    agent: str
    configuration: str | None = None
    kind: Kind | None = None
    any_provider: bool = False
    role: str | None = None
    pins: dict[str, Pin] = {}

    @property
    def model(self) -> Pin:
        """The model's pin."""
        return self.pin("model")

    @property
    def effort(self) -> Pin:
        """The effort's pin."""
        return self.pin("effort")

    def pin(self, setting: str) -> Pin:
        """A setting's pin, which is the runtime's default if no layer asked for anything."""
        return self.pins.get(setting) or Pin(setting=setting)

    def with_pins(self, pins: Iterable[Pin]) -> "Wanted":
        """The same, with these pins in place of those for their settings."""
        return self.model_copy(update={"pins": self.pins | {pin.setting: pin for pin in pins}})

    def describe(self) -> str | None:
        """What was asked for, and by whom, as it reads in an error."""
        asked = [pin for pin in self.pins.values() if pin.target is not None]
        return ", ".join(f'{p.setting} "{p.requested}" by {self.asker(p)}' for p in asked) or None

    def asker(self, pin: Pin) -> str:
        """Whose request a pin is, as it reads in a sentence."""
        return {
            "call": "the call",
            "role": f'role "{self.role}"',
            "configuration": f'configuration "{self.agent}"',
            "inherited": "the inherited engine",
            "runtime_default": "the session's earlier state",
        }[pin.source]
