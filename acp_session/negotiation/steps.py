"""The next thing to set, given what is wanted and what the agent offers now; and the check."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from acp_session.dialects.products import contradict
from acp_session.negotiation import failures
from acp_session.negotiation.aliases import alias_for, is_of_family, unlisted_alias, versions_under
from acp_session.negotiation.matching import match
from acp_session.negotiation.state import OLD_ROUTES, State
from acp_session.negotiation.wanted import Pin, Wanted
from acp_session.protocol.options import Option, Route
from acp_session.values.record import MatchedBy
from acp_session.values.roles import Exact, text_of

# The models depend on the provider and the efforts on the model. Anything can change the mode.
_ORDER = {"provider": 0, "model": 1, "effort": 2, "mode": 4}
_OTHER_OPTIONS = 3


class Step(NamedTuple):
    """One value to send.

    If `is_alias`, the agent is to report another id for it. `behind` is the exact id that was asked
    for, where the agent now lists that model as `value`.
    """

    pin: Pin
    option: Option
    value: str
    matched_by: MatchedBy
    is_alias: bool = False
    behind: str | None = None

    @property
    def passed(self) -> str:
        """The id that a record keeps, and a resume asks for."""
        return self.behind or self.value

    def held(self, value: str | None = None) -> Pin:
        """The pin that asks for exactly this step again, or for `value` in its place."""
        target = Exact(self.passed if value is None else value)
        return self.pin.model_copy(
            update={"target": target, "matched_by": self.matched_by, "option_id": self.option.id}
        )


def in_order(wanted: Wanted) -> list[Pin]:
    """The pins to send. Each is sent even if it seems current: agents misreport after a load."""
    pins = [pin for pin in wanted.pins.values() if pin.target is not None]
    return sorted(pins, key=lambda pin: _ORDER.get(pin.setting, _OTHER_OPTIONS))


def next_step(pin: Pin, state: State, wanted: Wanted, aliases: Collection[str] = ()) -> Step:
    """Matches a pin against what is on offer now, or raises `NegotiationError`."""
    assert pin.target is not None
    option = state.options.get(pin.setting)
    if not (option and option.values) and not state.listed:
        option = _as_before(pin, text_of(pin.target))
    if option is None:
        raise failures.no_option(pin, state, wanted)

    target = pin.target
    if isinstance(target, str) and pin.requested in option.values:
        # A gateway's ids may keep the prefix that resolving took off.
        target = pin.requested
    brand = wanted.kind.brand if wanted.kind and pin.setting == "model" else None
    found = match(target, option.values, brand=brand, parts=pin.setting in ("model", "effort"))
    if found.id is not None and found.by is not None:
        return Step(pin, option, found.id, pin.matched_by or found.by)
    if pin.setting == "model":
        if alias := unlisted_alias(text_of(target), option.values, aliases):
            return Step(pin, option, alias, pin.matched_by or "id", is_alias=True)
        if not found.candidates and (alias := alias_for(text_of(target), option.values, aliases)):
            behind = target.id if isinstance(target, Exact) else None
            return Step(pin, option, alias, pin.matched_by or "name", behind=behind)
        if isinstance(target, str) and (several := versions_under(target, option.values, aliases)):
            raise failures.unmatched(pin, found.candidates or several, state, wanted)
    raise failures.unmatched(pin, found.candidates, state, wanted)


def as_reported(step: Step, state: State, wanted: Wanted) -> Step:
    """An alias's step, with the id that the agent made of it, which must be of its family."""
    option = state.options.get("model")
    if not (option and option.current in option.values) or option.acknowledged:
        raise failures.not_applied(step.pin, step.value, state, wanted)
    if not is_of_family(step.value, option.current, option.values):
        raise failures.not_applied(step.pin, step.value, state, wanted)
    return step._replace(option=option, value=option.current, is_alias=False)


def check_name(step: Step, state: State, wanted: Wanted) -> None:
    """Raises `NegotiationError` if the model asked for is listed under another model's name."""
    name = step.option.values.get(step.value, "")
    if step.pin.setting == "model" and contradict(step.pin.requested or "", name):
        raise failures.misnamed(step.pin, step.value, name, state, wanted)


def exact_pin(setting: str, value: str) -> Pin:
    """A pin of our own, which no layer asked for."""
    return Pin(setting=setting, requested=value, target=Exact(value))


def check(steps: Iterable[Step], state: State, wanted: Wanted) -> None:
    """Raises `NegotiationError` unless the agent is on every value that was passed."""
    for step in steps:
        option = state.options.get(step.pin.setting)
        if option is None or option.current != step.value:
            raise failures.not_applied(step.pin, step.value, state, wanted)
        if step.option.current is None and step.value not in option.values:
            # It was sent before any list had come, and some agents accept any id.
            raise failures.unmatched(step.pin, (), state, wanted)


def undoing(sent: Collection[str], before: State, now: State, held: Wanted) -> list[Pin]:
    """Pins that put back the unpinned settings that a failed change has moved, or may have.

    One whose earlier value is unknown gets a pin that cannot match, so that restoring fails.
    """
    return [
        exact_pin(setting, option.current or "")
        for setting, option in before.options.items()
        if held.pin(setting).target is None
        and (setting in sent or option.current not in (None, now.current(setting)))
    ]


def _as_before(pin: Pin, value: str) -> Option | None:
    """The option that an earlier pin was sent to, for an agent that resumed and listed nothing."""
    route: Route | None = "boolean" if pin.boolean else "select"
    if pin.option_id is None:
        route = OLD_ROUTES.get(pin.setting)
    if pin.matched_by is None or route is None:
        return None
    return Option(pin.option_id, None, route, None, {value: value})
