"""Refusals that need no agent: what a kind cannot take, and other providers' models."""

import re

from acp_session.dialects import KINDS
from acp_session.errors import ConfigurationError
from acp_session.negotiation.matching import fold, words
from acp_session.negotiation.wanted import Pin, Wanted
from acp_session.values.kinds import Kind
from acp_session.values.roles import RUNTIME_DEFAULT, Exact, text_of

FULL_ACCESS = "full-access"

_PREFIXED = re.compile(r"\s*([\w.-]+)/(.+)")
_PROVIDER_BY_BRAND = {kind.brand: kind.provider for kind in KINDS.values() if kind.brand}


def fit_to_kind(pin: Pin, wanted: Wanted) -> Pin:
    """The pin in the kind's own terms. Raises if the kind can never serve it."""
    kind = wanted.kind
    target: str | Exact | None = pin.target
    if kind is None or target is None:
        return pin
    if not {"model": kind.takes_model, "effort": kind.takes_effort}.get(pin.setting, True):
        raise ConfigurationError(
            f"{kind.name} takes no {pin.setting}, but {wanted.asker(pin)} asks for "
            f'"{pin.requested}". Leave it out, or clear it with "runtime-default".'
        )
    if pin.setting == "model" and kind.provider and not kind.any_provider:
        target = _own_model(target, pin, kind, wanted)
    elif pin.setting == "mode" and target == FULL_ACCESS and kind.full_access_mode:
        target = Exact(kind.full_access_mode)
    elif pin.setting == "mode" and text_of(target) == FULL_ACCESS:
        target = target if kind.full_access_options is None else None
    return pin if target is pin.target else pin.model_copy(update={"target": target})


def options_for_mode(mode: Pin | None, kind: Kind | None) -> dict[str, str | bool]:
    """The options that a newly requested mode implies, if the kind grants full access by options.

    `full-access` turns those options on, and any other mode turns them off.
    """
    is_new = mode and mode.requested not in (None, RUNTIME_DEFAULT) and mode.matched_by is None
    if not (is_new and mode and kind and kind.full_access_options):
        return {}
    if mode.requested == FULL_ACCESS:
        return kind.full_access_options
    return {id: switched_off(on) for id, on in kind.full_access_options.items()}


def switched_off(on: str | bool) -> str | bool:
    return False if on is True else "off"


def _own_model(target: str | Exact, pin: Pin, kind: Kind, wanted: Wanted) -> str | Exact:
    text = text_of(target)
    prefixed = _PREFIXED.fullmatch(text)
    prefix, bare = (fold(prefixed[1]), prefixed[2]) if prefixed else (None, text)
    first_word = next(iter(words(bare)), "")
    by_brand = None if first_word == kind.brand else _PROVIDER_BY_BRAND.get(first_word)
    for provider in (prefix, by_brand):
        if provider not in (None, kind.provider) and not wanted.any_provider:
            raise ConfigurationError(
                f'{kind.name} runs {kind.provider} models, and "{pin.requested}" (asked for by '
                f"{wanted.asker(pin)}) is from {provider}. If a gateway serves it, set "
                "any_provider in the configuration."
            )
    return bare if prefix == kind.provider and isinstance(target, str) else target
