"""A failed negotiation, as a sentence that a person can act on."""

import re
from collections.abc import Sequence
from heapq import nlargest

from acp_session.errors import NegotiationError, Reason
from acp_session.negotiation.matching import fold
from acp_session.negotiation.state import State
from acp_session.negotiation.wanted import NAMED_SETTINGS, Pin, Wanted

MOST_SHOWN = 12
_LONGEST_SHOWN = 200
_BRACKETED = re.compile(r"\[[a-zA-Z]+\]\s*$")


def unmatched(
    pin: Pin, candidates: tuple[str, ...], state: State, wanted: Wanted
) -> NegotiationError:
    what = f'{_noun(pin)} "{_asked(pin)}"{_on_model(pin, state)} (asked for by {wanted.asker(pin)})'
    if candidates:
        text = f"offers more than one {what}. It could be: {_listing(candidates, pin)}."
        return _error("ambiguous", text, pin, state, wanted, candidates)
    text = f"offers no {what}. It offers: {_listing(_offered(pin, state), pin)}."
    if pin.setting == "model" and _BRACKETED.search(_asked(pin)):
        text += " If the brackets hold an effort, pass the effort on its own."
    return _error("not_offered", text, pin, state, wanted)


def no_option(pin: Pin, state: State, wanted: Wanted) -> NegotiationError:
    for setting in NAMED_SETTINGS:
        if setting in state.options and state.options[setting].id == pin.setting:
            text = f'uses the option "{pin.setting}" for its {setting}. Pass it as the {setting}.'
            return _error("refused", text, pin, state, wanted)
    missing = (
        f"{pin.setting} option" if pin.setting in NAMED_SETTINGS else f'option "{pin.setting}"'
    )
    text = (
        f'has no {missing}{_on_model(pin, state)}, so "{_asked(pin)}" (asked for by '
        f"{wanted.asker(pin)}) cannot be set."
    )
    seen = [option.id or setting for setting, option in state.options.items()]
    return _error("no_option", f"{text} Its options: {_listing(seen, pin)}.", pin, state, wanted)


def refused(pin: Pin, value: str, why: str, state: State, wanted: Wanted) -> NegotiationError:
    text = f'refused the {_noun(pin)} "{value}" (asked for by {wanted.asker(pin)}): {why}'
    return _error("refused", text, pin, state, wanted)


def not_applied(pin: Pin, value: str, state: State, wanted: Wanted) -> NegotiationError:
    current = state.current(pin.setting)
    reported = "none" if current is None else f'"{current}"'
    text = (
        f'accepted the {_noun(pin)} "{value}" (asked for by {wanted.asker(pin)}), '
        f"but reports {reported}."
    )
    return _error("not_applied", text, pin, state, wanted)


def misnamed(pin: Pin, value: str, name: str, state: State, wanted: Wanted) -> NegotiationError:
    text = (
        f'lists the model "{value}" (asked for by {wanted.asker(pin)}) as "{name}", which is '
        "another model. Look for an alias in its own settings."
    )
    return _error("not_offered", text, pin, state, wanted)


def _error(
    reason: Reason,
    text: str,
    pin: Pin,
    state: State,
    wanted: Wanted,
    candidates: tuple[str, ...] = (),
) -> NegotiationError:
    return NegotiationError(
        f"{wanted.agent} {text}",
        reason=reason,
        setting=pin.setting,
        requested=pin.requested,
        source=pin.source,
        offered=_offered(pin, state),
        candidates=candidates,
    )


def _noun(pin: Pin) -> str:
    return pin.setting if pin.setting in NAMED_SETTINGS else f"{pin.setting} value"


def _asked(pin: Pin) -> str:
    """The value to quote in an error.

    A pin that was passed before is sent again as an exact id, so for such a pin we quote that id
    and not the caller's original text.
    """
    held = pin.matched_by and getattr(pin.target, "id", None)
    return (held or pin.requested or "")[:_LONGEST_SHOWN]


def _on_model(pin: Pin, state: State) -> str:
    model = state.options.get("model")
    if pin.setting != "effort" or model is None or model.current is None:
        return ""
    return " in its last list" if model.acknowledged else f" on {model.current}"


def _offered(pin: Pin, state: State) -> tuple[str, ...]:
    option = state.options.get(pin.setting)
    return tuple(option.values) if option else ()


def _listing(ids: Sequence[str], pin: Pin) -> str:
    if len(ids) <= MOST_SHOWN:
        return ", ".join(ids) or "none"
    asked = fold(_asked(pin))
    pairs = {asked[at : at + 2] for at in range(len(asked) - 1)}

    def closeness(id: str) -> float:
        return sum(map(id.lower().__contains__, pairs)) / (len(id) + len(asked))

    return f"{', '.join(nlargest(MOST_SHOWN, ids, closeness))} and {len(ids) - MOST_SHOWN} more"
