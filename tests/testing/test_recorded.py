"""The client against what the real agents said. The replay checks every message that we send."""

import re

import pytest

from acp_session import NegotiationError, TurnError
from acp_session.testing import replay
from tests.support.scenarios import RECORDED, RELEASED, SCENARIOS

KINDS = ["codex", "claude-code", "gemini", "opencode"]
GOOD = {
    "codex": ("gpt-6.1-sol", "high", "read-only", ("gpt-6.1-sol",)),
    "claude-code": ("opus", "high", "plan", ("claude-opus-5-5",)),
    "gemini": ("gemini-2.5-pro", None, "default", ("gemini-2.5-pro",)),
    "opencode": ("openai/gpt-5.5", "high", "build", ()),
}
pytestmark = pytest.mark.anyio


async def played(id, **keywords):
    with replay(SCENARIOS[id].path) as runtime:
        return await SCENARIOS[id].play(runtime, **keywords)


@pytest.mark.parametrize("kind", KINDS)
async def test_a_good_run_and_its_resume_are_on_what_was_asked_for(kind):
    first = await played(f"{kind}/good-run")
    for outcome in (first, await played(f"{kind}/resumed", resume=first.record)):
        record = outcome.record
        settings = (setting.effective for setting in (record.model, record.effort, record.mode))
        assert (*settings, record.usage_models) == GOOD[kind]
        assert (outcome.reply.text, outcome.reply.stop_reason) == ("pong", "end_turn")
        assert record.model.evidence == ("acknowledged" if kind == "gemini" else "reported")


@pytest.mark.parametrize(
    ("id", "reason", "offered"),
    [
        ("codex/model-not-offered", "not_offered", 12),
        (
            "claude-code/model-not-offered",
            "not_offered",
            ("default", "opus", "fable", "sonnet", "haiku"),
        ),
        ("gemini/model-not-offered", "not_offered", 6),
        ("opencode/model-not-offered", "not_offered", 103),
        ("codex/effort-not-offered", "not_offered", ("low", "medium", "high", "xhigh")),
        ("claude-code/effort-not-offered", "not_offered", 6),
        ("opencode/effort-not-offered", "not_offered", 6),
        ("opencode/model-without-efforts", "no_option", ()),
    ],
)
async def test_what_is_not_offered_fails_naming_what_is(id, reason, offered):
    error = (await played(id)).error
    assert isinstance(error, NegotiationError)
    assert error.reason == reason
    assert offered in (error.offered, len(error.offered))


@pytest.mark.parametrize("kind", KINDS)
async def test_a_permission_is_allowed_or_refused(kind):
    allowed, refused = [await played(f"{kind}/permission-{how}") for how in ("allowed", "refused")]
    assert (allowed.reply.refused_permissions, allowed.reply.stop_reason) == ((), "end_turn")
    assert [tool.kind for tool in refused.reply.refused_permissions] == ["execute"]
    assert refused.reply.cancelled_by == ("refused_permission" if kind == "codex" else None)


@pytest.mark.parametrize("kind", KINDS)
async def test_a_cancel_ends_the_turn(kind):
    assert (await played(f"{kind}/cancel")).reply.cancelled_by == "client"


@pytest.mark.parametrize("kind", KINDS)
async def test_a_providers_refusal_fails_the_turn_in_its_words(kind):
    error = (await played(f"{kind}/provider-refuses")).error
    assert isinstance(error, TurnError)
    assert "is not available" in str(error)


async def test_claudes_model_command_is_drift():
    assert "from opus to haiku" in str((await played("claude-code/drift")).error)


def test_the_fixtures_hold_no_key_path_or_list_of_commands():
    for path in RECORDED.glob("*/*"):
        found = re.findall(
            r'placeholder|(?<!gemini)/tmp/|/root|/opt/|"availableCommands":\[\{(?!"name":"about")',
            path.read_text(),
        )
        assert found == [], path


@pytest.mark.parametrize("path", sorted(RELEASED.glob("transcripts/*")), ids=lambda path: path.stem)
async def test_a_transcript_of_the_first_release_still_replays(path):
    [scenario] = [s for s in SCENARIOS.values() if s.id.replace("/", "-") == path.stem]
    resume = None
    if scenario.resumes:
        with replay(path.with_stem(f"{scenario.kind}-{scenario.resumes}")) as runtime:
            resume = (await SCENARIOS[f"{scenario.kind}/good-run"].play(runtime)).record
    with replay(path) as runtime:
        outcome = await scenario.play(runtime, resume=resume)
    assert outcome.error.drifted if scenario.name == "drift" else outcome.reply.stop_reason
