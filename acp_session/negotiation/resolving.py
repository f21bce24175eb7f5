"""What to ask for: the first layer that has a value wins. No process is needed."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from acp_session.dialects import KINDS
from acp_session.errors import ConfigurationError
from acp_session.kind_names import canonical
from acp_session.negotiation.matching import fold
from acp_session.negotiation.providers import fit_to_kind, options_for_mode
from acp_session.negotiation.resuming import earlier_option_pins, earlier_pin
from acp_session.negotiation.runtimes import configuration_of, kind_of, name_of
from acp_session.negotiation.wanted import NAMED_SETTINGS, Pin, Wanted
from acp_session.protocol.options import spell
from acp_session.values.kinds import Kind
from acp_session.values.record import SessionRecord, Source
from acp_session.values.roles import RUNTIME_DEFAULT, Engine, Exact, Role, Settings, text_of
from acp_session.values.runtime import Runtime, RuntimeConfig

Asked = str | Exact | None
Options = Mapping[str, str | bool]


def resolve(
    runtime: Runtime,
    *,
    model: Asked = None,
    effort: Asked = None,
    mode: Asked = None,
    options: Options | None = None,
    role: Role | None = None,
    inherited: Engine | None = None,
    resume: SessionRecord | None = None,
) -> Wanted:
    """Decides what to ask of a runtime, or raises `ConfigurationError`. It starts nothing."""
    config = configuration_of(runtime)
    kind = kind_of(config)
    _check_kind(kind, role, resume)
    wanted = Wanted(
        agent=name_of(config),
        configuration=config.name,
        kind=kind,
        any_provider=config.any_provider,
        role=role.name if role else resume.role if resume else None,
    )
    by_role = _settings_for(role, kind) if role and kind else None
    engine = _followed(inherited, config, kind)
    layers: dict[Source, dict[str, Asked]] = {
        "call": {"model": model, "effort": effort, "mode": mode},
        "role": {"model": by_role.model, "effort": by_role.effort} if by_role else {},
        "configuration": {"model": config.model, "effort": config.effort, "mode": config.mode},
        "inherited": engine,
        "runtime_default": {},
    }

    pins: list[Pin] = []
    for setting in NAMED_SETTINGS:
        earlier = earlier_pin(resume, setting, wanted.role) if resume else None
        if setting == "effort":
            earlier = _keep_inherited_pair(pins, earlier, layers)
        if pin := _first(setting, layers, earlier):
            pins.append(fit_to_kind(pin, wanted))
    # Of two pins for one option, the later wins.
    earlier_options = earlier_option_pins(resume) if resume else []
    pins += [pin for pin in earlier_options if pin.source != "call"]
    pins += _option_pins(config.options, "configuration")
    pins += [pin for pin in earlier_options if pin.source == "call"]
    return wanted.with_pins([*pins, *_implied(pins, kind), *_option_pins(options or {}, "call")])


def resolve_change(
    wanted: Wanted, model: Asked, effort: Asked, mode: Asked, options: Options
) -> Wanted:
    """What an open session wants after `configure()`."""
    pins = []
    for setting, asked in zip(NAMED_SETTINGS, (model, effort, mode), strict=True):
        if pin := _pin(setting, asked, "call"):
            if pin.target is None:
                raise ConfigurationError(
                    f"An open session cannot go back to the runtime's default {setting}. Name one."
                )
            pins.append(fit_to_kind(pin, wanted))
    return wanted.with_pins([*pins, *_implied(pins, wanted.kind), *_option_pins(options, "call")])


def _check_kind(kind: Kind | None, role: Role | None, resume: SessionRecord | None) -> None:
    name = kind.name if kind else None
    unknown = "an agent of no known kind"
    if role and role.requires_kind not in (None, name and canonical(name)):
        raise ConfigurationError(
            f'Role "{role.name}" requires {role.requires_kind}, and this is {name or unknown}.'
        )
    if resume and resume.kind != name:
        raise ConfigurationError(
            f"Session {resume.id} ran on {resume.kind or unknown}, "
            f"and cannot resume on {name or unknown}."
        )


def _settings_for(role: Role, kind: Kind) -> Settings | None:
    """A role may name callers' own kinds, so only a near miss is taken for a misspelling."""
    name = canonical(kind.name)
    if name not in role.settings:
        for typo in get_close_matches(name, role.settings.keys() - KINDS.keys(), cutoff=0.8):
            raise ConfigurationError(
                f'Role "{role.name}" has settings for "{typo}" and none for {name}. Correct the '
                f"spelling, or give {name} empty settings."
            )
    return role.settings.get(name)


def _followed(engine: Engine | None, config: RuntimeConfig, kind: Kind | None) -> dict[str, Asked]:
    if not (engine and engine.model and engine.model.strip() and config.follow_inherited and kind):
        return {}
    provider = fold(engine.provider)
    if kind.any_provider:
        model = f"{provider}/{engine.model.removeprefix(f'{provider}/')}"
        return {"model": model, "effort": engine.effort}
    return {"model": engine.model, "effort": engine.effort} if provider == kind.provider else {}


def _keep_inherited_pair(
    model_pins: list[Pin], earlier: Pin | None, layers: dict[Source, dict[str, Asked]]
) -> Pin | None:
    """Makes sure that an inherited effort is used only with the model that it was inherited with.

    Clears the `inherited` layer if the model did not come from it. Returns `earlier`, the resumed
    effort pin, or `None` if that was inherited and the resumed model pin was not kept.
    """
    model = next((pin for pin in model_pins if pin.source == "inherited"), None)
    if model is None:
        layers["inherited"] = {}
    model_is_the_earlier = model is not None and model.matched_by is not None
    return (
        None if earlier and earlier.source == "inherited" and not model_is_the_earlier else earlier
    )


def _first(setting: str, layers: dict[Source, dict[str, Asked]], earlier: Pin | None) -> Pin | None:
    for source, layer in layers.items():
        pin = _pin(setting, layer.get(setting), source)
        if earlier and earlier.source == source and (pin is None or _repeats(pin, earlier)):
            return earlier
        if pin:
            return pin
    return None


def _repeats(pin: Pin, earlier: Pin) -> bool:
    if earlier.matched_by is None:
        return False
    if pin.setting == "mode":
        # The earlier pin follows the agent's own changes, which a mode given now must override.
        return False
    if isinstance(pin.target, Exact):
        return pin.target == earlier.target
    return (pin.requested or "").strip() == (earlier.requested or "").strip()


def _pin(setting: str, asked: Asked, source: Source) -> Pin | None:
    if asked is None:
        return None
    if not isinstance(asked, str | Exact):
        raise ConfigurationError(f"The {setting} must be text or an Exact, not {asked!r}.")
    if isinstance(asked, str) and not asked.strip():
        return None
    if isinstance(asked, str) and asked.strip() == RUNTIME_DEFAULT:
        return Pin(setting=setting, requested=RUNTIME_DEFAULT, source=source)
    return Pin(setting=setting, requested=text_of(asked), source=source, target=asked)


def _implied(pins: list[Pin], kind: Kind | None) -> Iterator[Pin]:
    for pin in pins:
        if pin.setting == "mode":
            yield from _option_pins(options_for_mode(pin, kind), pin.source)


def _option_pins(options: Options, source: Source) -> Iterator[Pin]:
    for id, value in options.items():
        if id in (*NAMED_SETTINGS, "reasoning_effort"):
            raise ConfigurationError(
                f'"{id}" cannot be set through options. Pass it as model, effort or mode.'
            )
        if not isinstance(value, str | bool):
            raise ConfigurationError(f'The option "{id}" takes text or a boolean, not {value!r}.')
        text, boolean = spell(value), isinstance(value, bool)
        yield Pin(setting=id, requested=text, source=source, target=text, boolean=boolean)
