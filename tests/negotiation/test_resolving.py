from itertools import product

import pytest

from acp_session import (
    RUNTIME_DEFAULT,
    ConfigurationError,
    Engine,
    Exact,
    Kind,
    Role,
    RuntimeConfig,
    Settings,
    resolve,
)

LAYERS = ("call", "role", "configuration", "inherited")
SAYS = (None, " ", "value", RUNTIME_DEFAULT)


def values(setting, says):
    return {
        layer: f"{layer}-{setting}" if said == "value" else said
        for layer, said in zip(LAYERS, says, strict=True)
    }


def winner(given):
    for layer, value in given.items():
        if value and value.strip():
            return layer, None if value == RUNTIME_DEFAULT else value
    return "runtime_default", None


@pytest.mark.parametrize(
    "models_say", list(product((None, "value", RUNTIME_DEFAULT), repeat=4)), ids=str
)
def test_the_first_layer_with_a_value_wins_for_each_setting(models_say):
    for efforts_say in product(SAYS, repeat=4):
        models, efforts = values("model", models_say), values("effort", efforts_say)
        of = {layer: {"model": models[layer], "effort": efforts[layer]} for layer in LAYERS}
        wanted = resolve(
            RuntimeConfig(kind="codex", follow_inherited=True, **of["configuration"]),
            role=Role("r", settings={"codex": Settings(**of["role"])}),
            inherited=Engine("openai", **of["inherited"]),
            **of["call"],
        )
        if winner(models)[0] != "inherited":
            del efforts["inherited"]
        assert (wanted.model.source, wanted.model.target) == winner(models)
        assert (wanted.effort.source, wanted.effort.target) == winner(efforts)


@pytest.mark.parametrize(
    ("kind", "follows", "provider", "target"),
    [
        ("codex", True, "openai", "m"),
        ("codex", False, "openai", None),
        ("codex", True, "anthropic", None),
        ("opencode", True, "anthropic", "anthropic/m"),
    ],
)
def test_the_inherited_engine_needs_consent_and_the_kinds_provider(kind, follows, provider, target):
    runtime = RuntimeConfig(kind=kind, follow_inherited=follows)
    assert resolve(runtime, inherited=Engine(provider, "m", "high")).model.target == target


def test_a_role_keeps_its_settings_whichever_configuration_serves_it():
    role = Role(
        "r", settings={"codex": Settings(model="gpt-5.5"), "claude": Settings(model="opus")}
    )
    served = [RuntimeConfig(name="a", kind="codex", model="other"), "codex", "claude", "gemini"]
    targets = [resolve(runtime, role=role).model.target for runtime in served]
    assert targets == ["gpt-5.5", "gpt-5.5", "opus", None]


@pytest.mark.parametrize(
    ("runtime", "model", "target"),
    [
        ("codex", "openai/gpt-6.1-sol", "gpt-6.1-sol"),
        ("claude", "Anthropic/opus[1m]", "opus[1m]"),
        ("claude", "arn:aws:bedrock:profile/abc", "arn:aws:bedrock:profile/abc"),
        ("codex", "gpt-6.1-sol[high]", "gpt-6.1-sol[high]"),
        ("opencode", "openai/gpt-5.5", "openai/gpt-5.5"),
        (RuntimeConfig(kind="codex", any_provider=True), "claude-opus-5", "claude-opus-5"),
    ],
)
def test_only_the_kinds_own_prefix_is_taken_off(runtime, model, target):
    pin = resolve(runtime, model=model).model
    assert (pin.requested, pin.target) == (model, target)


@pytest.mark.parametrize(
    ("runtime", "asked", "words"),
    [
        ("codex", {"model": "anthropic/opus"}, "is from anthropic"),
        ("codex", {"model": Exact("claude-opus-5")}, "is from anthropic"),
        ("codex", {"model": "openai/claude-opus-5"}, "is from anthropic"),
        ("claude", {"model": "GPT 5.5"}, "is from openai"),
        ("gemini", {"effort": "high"}, "gemini takes no effort"),
        (Kind(name="k", command=["k"], takes_model=False), {"model": "m"}, "k takes no model"),
        ("claude", {"role": Role("r", requires_kind="codex")}, 'Role "r" requires codex'),
        (["agent"], {"role": Role("r", requires_kind="codex")}, "no known kind"),
        ("codex", {"role": Role("r", settings={"codx": Settings()})}, 'settings for "codx"'),
        ("codx", {}, 'unknown kind "codx"'),
        ([], {}, "no command"),
        ("codex", {"model": 5.5}, "must be text"),
        ("codex", {"options": {"model": "m"}}, "cannot be set through options"),
        ("codex", {"options": {"depth": 3}}, "text or a boolean"),
    ],
)
def test_what_can_never_work_is_refused(runtime, asked, words):
    with pytest.raises(ConfigurationError, match=words):
        resolve(runtime, **asked)


def test_full_access_is_each_kinds_own_mode():
    modes = [resolve(kind, mode="full-access").pin("mode").target for kind in ("codex", "claude")]
    assert modes == [Exact("agent-full-access"), Exact("bypassPermissions")]
