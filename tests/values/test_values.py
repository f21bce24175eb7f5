import pytest
from pydantic import ValidationError

from acp_session import (
    ConfigurationError,
    Engine,
    Exact,
    Kind,
    McpServer,
    Role,
    RuntimeConfig,
    SessionRecord,
    Settings,
    Timeouts,
    resolve,
)
from acp_session.testing import demo_offers


@pytest.mark.parametrize(
    "value",
    [
        Exact("opus"),
        Engine("openai", "gpt-5.5", "high"),
        Role("r", settings={"claude": Settings(model=Exact("opus"), effort="high")}),
        RuntimeConfig(kind=Kind(name="k"), command=["a"], env={"A": "b"}, options={"fast": True}),
        McpServer(name="m", command="serve", args=["-v"]),
        Timeouts(idle=None),
        demo_offers(),
        resolve("codex", model=Exact("m"), options={"fast": True}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_is_frozen_and_survives_json(value):
    assert type(value).model_validate_json(value.model_dump_json()) == value
    with pytest.raises(ValidationError, match="frozen"):
        setattr(value, next(iter(type(value).model_fields)), None)


def test_an_old_role_revision_is_that_kinds_model_and_requires_that_kind():
    role = Role.model_validate_json('{"name": "r", "kind": "codex", "model": "gpt-5.5"}')
    assert role == Role("r", settings={"codex": Settings(model="gpt-5.5")}, requires_kind="codex")
    with pytest.raises(ConfigurationError, match="requires codex"):
        resolve("claude", role=role)


def test_an_old_role_revision_without_a_model_still_requires_its_kind():
    role = Role.model_validate({"name": "r", "kind": "claude", "model": None})
    assert role == Role("r", requires_kind="claude-code")


@pytest.mark.parametrize(
    ("cls", "given"),
    [
        (Role, {"name": "r", "model": "gpt-5.5"}),
        (Role, {"name": "r", "settings": {"claude": {}, "claude-code": {}}}),
        (Settings, {"efort": "high"}),
        (RuntimeConfig, {"command": "codex-acp --flag"}),
        (RuntimeConfig, {"pass_env": "*"}),
        (McpServer, {"name": "m", "command": "c", "url": "http://localhost"}),
        (Timeouts, {"idle": -1}),
    ],
)
def test_input_that_would_be_lost_or_misread_is_refused(cls, given):
    with pytest.raises(ValidationError):
        cls.model_validate(given)


def test_a_record_from_a_newer_release_is_refused():
    with pytest.raises(ValidationError, match="newer release"):
        SessionRecord.model_validate({"format_version": 4})
