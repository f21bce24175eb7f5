"""The general rules, which also serve agents that we have never seen."""

import tempfile

import pytest
from pydantic import ValidationError

from acp_session import AgentError, Kind, Timeouts, TurnError, open_session
from acp_session.errors import SessionNotFoundError
from tests.support import misbehaving as agents

pytestmark = pytest.mark.anyio


async def test_the_list_gets_one_more_look_before_a_model_is_refused(scripted):
    agent = scripted(agents.LearnsItsModelsLate)
    await agent.run(model="large")
    assert agent.sets == [("mode", "ask"), ("model", "large")]


async def test_a_banner_that_trails_the_opening_stays_out_of_the_first_reply(scripted):
    assert (await scripted(agents.PrintsABanner).run(timeouts=Timeouts(settle=0.5))).text == "pong"


@pytest.mark.parametrize(
    "given",
    [
        {"result": {"sessionId": "another"}},
        {"result": {"_meta": {"hermes": {"sessionProvenance": {"acpSessionId": "another"}}}}},
        {"capabilities": {"loadSession": True}},
    ],
)
async def test_a_resume_that_only_seems_to_succeed_is_a_lost_session(scripted, given):
    agent = scripted(agents.ResumesAGhost, **given)
    async with agent.open() as first:
        await first.prompt("ping")
    with pytest.raises(SessionNotFoundError):
        await agent.run(resume=first.record)
    assert agent.methods.count("session/prompt") == 1


async def test_a_kinds_pattern_matches_only_a_whole_last_message(scripted):
    kind = Kind(name="mine", error_pattern=r"Error: \d+ .*", settle=0)

    async def saying(text):
        async with open_session(scripted(agents.Says, texts=[text]).runtime(kind=kind)) as session:
            return await session.prompt("ping")

    assert (await saying("Your log has 'Error: 429 slow down'.")).stop_reason == "end_turn"
    with pytest.raises(TurnError, match="slow down") as failure:
        await saying("Error: 429 slow down\n")
    assert failure.value.reason == "rate_limited"
    with pytest.raises(ValidationError, match="not a regular expression"):
        Kind(name="mine", error_pattern="(")


async def test_an_agent_that_saves_its_sets_does_not_touch_the_users_defaults(scripted, tmp_path):
    (home := tmp_path / ".vibe").mkdir()
    for name in ("config.toml", "AGENTS.md"):
        (home / name).write_text("the user's")
    agent = scripted(agents.SavesItsDefaults)
    async with open_session(agent.runtime(kind="vibe", env={"HOME": str(tmp_path)}), model="large"):
        assert agent.noted("read") == [["the user's"] * 2]
    kept = [(home / name).read_text() for name in ("config.toml", "logs/session", "trusted.toml")]
    assert kept == ["the user's", "the agent's", "the agent's"]


async def test_a_known_program_gets_its_variables_though_it_is_given_as_an_argv(agent, tmp_path):
    (launcher := tmp_path / "cline").write_text(f"#!/bin/sh\nexec {agent.command}\n")
    launcher.chmod(0o755)
    async with open_session([str(launcher)]):
        assert agent.noted("environment")[0]["CLINE_SESSION_BACKEND_MODE"] == "local"


async def test_full_access_by_an_option_is_kept_on_resume_and_ended_by_another_mode(scripted):
    agent = scripted(agents.AsksByOption)
    async with open_session(agent.runtime(kind="copilot"), mode="full-access") as first:
        pass
    async with open_session(agent.runtime(kind="copilot"), resume=first.record) as second:
        await second.configure(mode="plan")
    assert agent.sets == [("allow_all", "on")] * 2 + [("allow_all", "off"), ("mode", "plan")]


async def test_a_link_to_settings_that_are_gone_counts_as_no_settings(agent, tmp_path):
    (tmp_path / ".vibe").mkdir()
    (tmp_path / ".vibe" / "config.toml").symlink_to(tmp_path / "gone")
    async with open_session(agent.runtime(kind="vibe", env={"HOME": str(tmp_path)})) as session:
        assert (await session.prompt("ping")).text == "pong"
    assert not (tmp_path / "gone").exists()


@pytest.mark.parametrize("users_edit", [None, "edited"])
async def test_the_close_never_overwrites_what_the_user_has_edited(scripted, tmp_path, users_edit):
    (home := tmp_path / ".vibe").mkdir()
    (home / ".env").write_text("at first")
    runtime = scripted(agents.RunsThePrompt).runtime(kind="vibe", env={"HOME": str(tmp_path)})
    async with open_session(runtime) as session:
        await session.prompt('cd "$VIBE_HOME"; printf agents >new; mv new .env')
        if users_edit:
            (home / ".env").write_text(users_edit)
    assert (home / ".env").read_text() == (users_edit or "agents")


async def test_a_private_home_that_cannot_be_made_is_not_left_behind(agent, tmp_path, monkeypatch):
    (tmp_path / ".vibe/config.toml").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(AgentError):
        await open_session(agent.runtime(kind="vibe", env={"HOME": str(tmp_path)})).__aenter__()
    assert list(tmp_path.glob("acp-session-*")) == []
