"""The client against what the real agents said. The replay checks every message that we send."""

import re
from contextlib import nullcontext

import pytest

from acp_session import NegotiationError, TurnError, allow_all, open_session
from acp_session.testing import replay
from tests.support.scenarios import RECORDED, RELEASED, RELEASES, SCENARIOS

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
        ("opencode/model-not-offered", "not_offered", 110),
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


# What the second release made of each: how it was opened, its prompt, and any drift that it found.
OPUS, GPT = {"model": "opus", "effort": "high"}, {"model": "gpt-5.5", "effort": "xhigh"}
GEMINI, OPENCODE = {"model": "gemini-2.5-pro"}, {"model": "gpt-5.5", "effort": "high"}
FULL, PINNED = {"mode": "full-access"}, {"subagents": "pinned"}
SECOND_RELEASE = {
    "claude-code-background": (FULL, "ping", None),
    "claude-code-drift": ({"model": "opus"}, "/model haiku", "opus to haiku"),
    "claude-code-good-run": (OPUS | {"mode": "plan"}, "ping", None),
    "claude-code-pins-effort-refused-by-the-provider": (OPUS, "ping", "high to none"),
    "claude-code-pins-model-overrides": (OPUS, "ping", "claude-haiku-5-5"),
    "claude-code-pins-skills-effort": (OPUS, "ping", "high to low"),
    "claude-code-subagent": (OPUS | FULL, "ping", None),
    "claude-code-subagent-drifts": (OPUS | FULL | PINNED, "ping", "effort is low"),
    "codex-good-run": ({"model": "6.1 sol", "effort": "high", "mode": "read-only"}, "ping", None),
    "codex-subagent": (GPT | FULL, "ping", None),
    "codex-subagent-drifts": (GPT | FULL | PINNED, "ping", "model is gpt-6-luna"),
    "gemini-good-run": (GEMINI, "ping", None),
    "gemini-pins-custom-overrides": (GEMINI, "ping", "flash-lite"),
    "gemini-pins-quota-in-plan-mode": (
        {"model": "gemini-3.1-pro-preview", "mode": "plan"},
        "ping",
        "flash",
    ),
    "gemini-subagent": (GEMINI | FULL, "ping", None),
    "gemini-subagent-drifts": (GEMINI | FULL | PINNED, "ping", "does not say on which model"),
    "opencode-good-run": (OPENCODE, "ping", None),
    "opencode-pins-commands-model": (OPENCODE, "/cm", "gpt-5.4-mini"),
    "opencode-subagent": (OPENCODE, "ping", None),
    "opencode-subagent-drifts": (OPENCODE | PINNED, "ping", "does not say on which effort"),
}


@pytest.mark.parametrize(
    "path", sorted(RELEASES.glob("0.2.0/transcripts/*")), ids=lambda path: path.stem
)
async def test_a_transcript_of_the_second_release_replays_as_it_ran(path):
    asked, prompt, drift = SECOND_RELEASE[path.stem]
    with replay(path) as runtime:
        async with open_session(runtime, permissions=allow_all, **asked) as session:
            with pytest.raises(TurnError, match=f"drifted.*{drift}") if drift else nullcontext():
                assert (await session.prompt(prompt)).text == "pong"
    assert session.record.last_turn.verdict in ("unproven", "differed" if drift else "unpinned")
