"""Holding the pins, on scripted agents that get round them as public reports describe."""

import pytest

from acp_session import (
    ConfigurationError,
    NegotiationError,
    Subagent,
    TurnError,
    allow_kinds,
    connect,
    open_session,
    read_offers,
)
from acp_session.protocol import AgentMessageChunk
from acp_session.testing import replay
from tests.support import misbehaving as agents

pytestmark = pytest.mark.anyio
PINS = {"model": "large", "effort": "high"}
SETS = list(PINS.items())


async def test_another_model_answering_is_drift_on_every_turn(scripted):
    async with scripted(agents.IsServedBy).open(model="opus") as session:
        for _ in range(2):
            with pytest.raises(TurnError, match="from large to claude-haiku-5-5"):
                await session.prompt("ping")
            assert session.record.last_turn.answered_by == ("claude-haiku-5-5",)


@pytest.mark.parametrize(
    ("asked", "answering"),
    [
        ("opus", "claude-opus-5-5"),
        ("opus", "eu.anthropic.claude-opus-5-5-20270101-v1:0"),
        ("opus", "arn:aws:bedrock:eu-central-1:1:application-inference-profile/abc"),
        ("opus", "my-haiku-like-alias"),
        ("default", "claude-haiku-5-5"),
    ],
)
async def test_the_pinned_model_under_another_id_is_no_drift(scripted, asked, answering):
    async with scripted(agents.IsServedBy, model=answering).open(model=asked) as session:
        await session.prompt("ping")
    assert (session.record.last_turn.answered_by, session.record.changes) == ((answering,), ())


async def test_an_older_version_answering_is_drift(scripted):
    with pytest.raises(TurnError, match="claude-opus-4-8"):
        await scripted(agents.IsServedBy, model="claude-opus-4-8").run(model="opus")


async def test_a_switch_in_a_vendors_notification_is_drift_and_is_undone(scripted):
    agent = scripted(agents.SaysItSwitched)
    async with agent.open(model="large") as session:
        with pytest.raises(TurnError, match="from large to small"):
            await session.prompt("ping")
        await session.prompt("again")
    assert [params["modelId"] for params in agent.params("session/set_model")] == ["large"] * 2


@pytest.mark.parametrize(
    ("behaviour", "given", "asked", "sets"),
    [
        (agents.HasAThinkingSwitch, {}, PINS, [SETS[0], ("thinking", "true"), SETS[1]]),
        (agents.HasAThinkingSwitch, {}, {"model": "large"}, SETS[:1]),
        (
            agents.HasAThinkingSwitch,
            {},
            PINS | {"options": {"thinking": "false"}},
            [*SETS, ("thinking", "false")],
        ),
        (
            agents.Uncategorized,
            {"names": {"effort": "thought"}},
            PINS,
            [SETS[0], ("thought", "high")],
        ),
        (agents.ListsTheEffortLater, {}, PINS, SETS),
        (
            agents.HasProviders,
            {},
            PINS | {"options": {"provider": "south"}},
            [("provider", "south"), *SETS],
        ),
    ],
)
async def test_what_the_pins_depend_on_comes_first(scripted, behaviour, given, asked, sets):
    agent = scripted(behaviour, **given)
    await agent.run(**asked)
    assert agent.sets == sets


async def test_modes_that_repeat_the_efforts_are_not_modes(scripted):
    async with scripted(agents.ListsEffortsAsModes).open(effort="medium") as session:
        await session.prompt("ping")
    assert (session.record.mode.effective, session.record.changes) == (None, ())


@pytest.mark.parametrize("on_drift", ["fail", "record"])
async def test_after_a_slash_command_its_record_is_unknown_and_the_pins_go_again(agent, on_drift):
    async with agent.open(**PINS, on_drift=on_drift) as session:
        await session.prompt("/anything")
        during = session.record.last_turn
        await session.prompt("ping")
        await session.prompt("ping")
    assert (during.model.evidence, during.model.passed, during.number) == ("unknown", "large", 1)
    assert (agent.sets, session.record.last_turn.model.evidence) == (SETS * 2, "reported")


async def test_the_pins_go_again_after_a_neighbour_has_opened(agent):
    async with (
        connect(agent.runtime()) as connected,
        connected.open_session(**PINS) as first,
        connected.open_session(),
    ):
        await first.prompt("ping")
        await first.prompt("ping")
    assert agent.sets == SETS * 2


async def test_reading_offers_ends_on_the_settings_that_it_began_with(agent):
    await read_offers(agent.runtime())
    assert agent.sets[-2:] == [("model", "small"), ("effort", "low")]


async def test_a_subagent_asks_its_sessions_policy_and_keeps_its_text(scripted):
    agent, updates = scripted(agents.Delegates), []
    async with agent.open(permissions=allow_kinds("execute"), on_update=updates.append) as session:
        reply = await session.prompt("ping")
    assert [update.text for update in updates if type(update) is AgentMessageChunk] == [reply.text]
    assert (reply.text, agent.outcomes) == ("pong", ["allow_once"])
    assert session.record.last_turn.subagents == (Subagent(model="small", effort="low"),)


async def test_a_misspelt_choice_for_subagents_is_refused(agent):
    with pytest.raises(ConfigurationError, match='"record" or "pinned"'):
        await agent.run(subagents="pin")


@pytest.mark.parametrize(
    ("asked", "is_off"), [(PINS, True), (PINS | {"on_drift": "record"}, False), ({}, False)]
)
async def test_a_fallback_is_switched_off_only_where_it_would_fail(agent, asked, is_off):
    async with open_session(agent.runtime(kind="claude"), **asked):
        [opening] = agent.params("session/new")
    env = opening["_meta"]["claudeCode"]["options"]["settings"]["env"]
    assert ("CLAUDE_CODE_NO_MODEL_FALLBACK" in env) is is_off


@pytest.mark.parametrize("recording_has_them", [False, True])
async def test_a_replay_does_not_mind_whether_the_pins_were_sent_again(
    agent, tmp_path, recording_has_them
):
    async def run(runtime, **keywords):
        async with open_session(runtime, **PINS, **keywords) as session:
            return [(await session.prompt(text)).text for text in ("/anything", "ping")]

    await run(agent.runtime(), transcript=tmp_path / "t")
    lines = (tmp_path / "t").read_text().splitlines(keepends=True)
    start = [at for at, line in enumerate(lines) if "set_config_option" in line][2]
    again = [line.replace('"id":', '"id":10', 1) for line in lines[start : start + 4]]
    lines[start : start + 4] = again + lines[start : start + 4] if recording_has_them else []
    (tmp_path / "t").write_text("".join(lines))
    with replay(tmp_path / "t") as runtime:
        assert await run(runtime) == ["pong", "pong"]


async def test_a_change_that_sends_nothing_leaves_the_pins_in_doubt(scripted):
    agent = scripted(agents.HasLookalikes)
    async with agent.open(**PINS) as session:
        await session.prompt("/reset")
        with pytest.raises(NegotiationError, match="twin-a"):
            await session.configure(model="twin")
        await session.prompt("ping")
    assert agent.methods.count("session/set_config_option") == 4


async def test_the_pins_go_again_between_signing_in_and_the_prompt(scripted):
    agent = scripted(agents.WantsSignIn, at="session/prompt")
    async with open_session(agent.runtime(auth="api-key"), **PINS) as session:
        await session.prompt("ping")
    after = agent.methods[agent.methods.index("authenticate") + 1 :]
    assert after[:3] == [*["session/set_config_option"] * 2, "session/prompt"]


async def test_codex_is_handed_its_pins_just_before_a_command(scripted):
    agent = scripted(agents.HasACollaborationMode)
    async with open_session(agent.runtime(kind="codex"), **PINS) as session:
        await session.prompt("ping")
        await session.prompt("/review")
    assert agent.sets == [*SETS, ("collaboration_mode", "default")]
    assert agent.methods[-3:-1] == ["session/set_config_option", "session/prompt"]


async def test_drift_in_the_last_call_before_a_prompt_fails_that_turn(scripted):
    agent = scripted(agents.HasACollaborationMode, moves={"model": "small"})
    async with open_session(agent.runtime(kind="codex"), model="large") as session:
        with pytest.raises(TurnError, match="from large to small"):
            await session.prompt("/review")


@pytest.mark.parametrize("on_drift", ["fail", "record"])
async def test_opencode_is_set_back_after_a_command(scripted, on_drift):
    agent = scripted(agents.KeepsACommandsModel, efforts={"large": [], "small": []})
    runtime = agent.runtime(kind="opencode")
    async with open_session(runtime, model="large", on_drift=on_drift) as session:
        assert (await session.prompt("/cm")).text == "small"
        assert (await session.prompt("ping")).text == "large"
