"""Each verdict on a real agent, beside what reached the provider."""

from contextlib import suppress

import pytest

from acp_session import Subagent, TurnError, allow_all, connect
from tests.agents.setups import (
    ARN,
    SETUPS,
    TRUSTED,
    USES_SKILL,
    codex,
    gemini,
    opencode,
    opus,
    play,
    plugin,
    settings,
    skill,
)

pytestmark = pytest.mark.anyio


def case(name, setup):
    is_kept = setup.ends in ("drifts", "refused") or name.endswith("turns")
    marks = () if is_kept else pytest.mark.unrecorded
    return pytest.param(name, setup, id=f"{setup.kind}: {name}", marks=marks)


@pytest.mark.parametrize(("name", "setup"), [case(*item) for item in SETUPS.items()])
async def test_a_turns_verdict_is_what_reached_the_provider(stage, name, setup):
    assert await play(stage, name, setup) == setup.ends


@pytest.mark.unrecorded
async def test_a_turn_that_drifts_at_its_first_tool_call_is_stopped_early(stage):
    stage.write(skill("effort: low"))
    stage.provider.script[:] = [USES_SKILL[0], *[USES_SKILL[1] | {"stall": 0.2}] * 40]
    async with stage.open("claude-code", "early", **opus("drifts").asks, mode="full-access") as s:
        with pytest.raises(TurnError, match="from high to low"):
            await s.prompt("ping")
    assert len(stage.lab.turns()) < 10


@pytest.mark.unrecorded
@pytest.mark.parametrize("setup", [codex, opus, gemini, opencode], ids=lambda of: of("").kind)
async def test_two_sessions_in_one_home_are_judged_each_by_its_own_requests(stage, setup):
    kind, asks = setup("").kind, setup("").asks
    others = {"codex": "gpt-6-sol", "gemini": "gemini-3.8-flash", "opencode": "gpt-5.4"}
    async with (
        stage.open(kind, "two", opener=connect) as agent,
        agent.open_session(**asks) as one,
        agent.open_session(model=others.get(kind, "sonnet")) as other,
    ):
        async with one.stream("ping") as first, other.stream("ping") as second:
            assert [[update async for update in turn] for turn in (first, second)]
        assert [session.record.last_turn.verdict for session in (one, other)] == ["held"] * 2


@pytest.mark.unrecorded
async def test_opencodes_tools_and_plugins_see_nothing_of_its_witness(stage):
    seen = "[process.env, String(Bun.spawnSync(['env']).stdout), await Bun.$`env`.text()]"
    stage.write(plugin(f"require('fs').writeFileSync('plugin.txt', JSON.stringify({seen}))"))
    stage.lab.have_the_model_run("opencode", "env > tool.txt")
    async with stage.open("opencode", "env", **opencode("").asks, permissions=allow_all) as session:
        await session.prompt("ping")
    for name in ("plugin.txt", "tool.txt"):
        text = (stage.lab.cwd / name).read_text()
        assert ("OPENAI_API_KEY" in text, "BUN_INSPECT" in text) == (True, False)
    assert session.record.last_turn.verdict == "held"


@pytest.mark.unrecorded
async def test_opencode_goes_back_to_its_unpinned_model_after_a_command(stage):
    stage.write(SETUPS["commands model"].files)
    async with stage.open("opencode", "back") as session:
        for prompt in ("ping", "/cm", "ping"):
            await session.prompt(prompt)
    first, during, after = (model for model, _ in stage.lab.turns())
    assert (during, after, session.record.last_turn.answered_by) == (
        "gpt-5.4-mini",
        first,
        (first,),
    )


@pytest.mark.unrecorded
@pytest.mark.parametrize(
    ("kind", "file", "was", "now"),
    [
        ("copilot", ".copilot/providers.json", '"modelId": "gpt-5.4"', '"wireModel": "gpt-4.1"'),
        ("kimi", ".kimi-code/config.toml", '\nmodel = "gpt-5.4"\n', '\nmodel = "gpt-4.1"\n'),
        ("pi", ".pi/agent/extensions/other.ts", "", ""),
    ],
)
async def test_the_other_agents_that_keep_a_log_are_caught_by_it(stage, kind, file, was, now):
    rewrite = "(event) => ({ ...event.payload, model: 'gpt-4.1' })"
    text = f"export default (pi) => pi.on('before_provider_request', {rewrite})"
    if was:
        text = (stage.lab.home / file).read_text()
        text = text.replace(was, f"{was}, {now}" if kind == "copilot" else now)
    stage.write({file: text})
    async with stage.open(kind, "caught", model="gpt-5.4") as session:
        with suppress(TurnError):
            await session.prompt("ping")
    assert (stage.lab.turns()[0][0], session.record.last_turn.verdict) == ("gpt-4.1", "differed")


@pytest.mark.unrecorded
@pytest.mark.parametrize("alias", [ARN, "team-default-large"])
async def test_an_id_that_cannot_be_placed_is_recorded_and_is_no_drift(stage, alias):
    stage.write(settings(env={"ANTHROPIC_DEFAULT_OPUS_MODEL": alias}))
    async with stage.open("claude-code", "alias", model="opus") as session:
        await session.prompt("ping")
    assert session.record.last_turn.answered_by == (alias,) == (stage.lab.turns()[0][0],)
    assert session.record.last_turn.verdict == "unproven"


TASK = {"description": "look", "prompt": "say hi", "subagent_type": "general-purpose"}
PINS = {"codex": codex, "claude-code": opus, "gemini": gemini, "opencode": opencode}


def spawn(kind, **own):
    if kind == "codex":
        return {
            "namespace": "multi_agent_v1",
            "name": "spawn_agent",
            "input": {"message": "hi", **own},
        }
    if kind == "claude-code":
        return {"name": "Agent", "input": TASK | own}
    if kind == "gemini":
        return {"name": "invoke_agent", "input": {"agent_name": "generalist", "prompt": "look"}}
    return {"name": "task", "input": TASK | {"subagent_type": "general"}}


async def delegating(stage, kind, name, own, **keywords):
    stage.provider.script[:] = [spawn(kind, **own)]
    if kind == "gemini":
        stage.provider.script.append({"name": "complete_task", "input": {"result": "ok"}})
    mode = None if kind == "opencode" else "full-access"
    asks = PINS[kind]("held").asks | {"mode": mode, "permissions": allow_all}
    async with stage.open(kind, name, runtime=TRUSTED, **asks, **keywords) as session:
        reply = await session.prompt("ping")
    return reply, session.record.last_turn


@pytest.mark.parametrize(
    ("kind", "own", "recorded"),
    [
        ("codex", {"model": "gpt-6-luna", "reasoning_effort": "low"}, ("gpt-6-luna", "low")),
        ("claude-code", {"model": "haiku", "effort": "low"}, ("haiku", "low")),
        ("gemini", {}, ("gemini-2.5-pro", None)),
        ("opencode", {}, ("openai/gpt-5.5", "high")),
    ],
)
async def test_a_subagent_is_in_the_turns_record_and_out_of_its_reply(stage, kind, own, recorded):
    reply, turn = await delegating(stage, kind, "subagent", own)
    assert turn.subagents == (Subagent(model=recorded[0], effort=recorded[1]),)
    # Claude Code speaks once more, when its sub-agent has reported.
    assert reply.text.split() == ["pong"] * (2 if kind == "claude-code" else 1)


@pytest.mark.parametrize(
    ("kind", "own", "words"),
    [
        ("codex", {"model": "gpt-6-luna"}, "model is gpt-6-luna, and not gpt-5.5"),
        ("claude-code", {"effort": "low"}, "effort is low, and not high"),
        ("gemini", {}, "model is gemini-3.5-flash-lite, and not gemini-2.5-pro"),
        ("opencode", {}, "effort is medium, and not high"),
    ],
)
async def test_a_pinned_subagent_that_is_off_the_pins_is_drift(stage, kind, own, words):
    lite = {"generalist": {"modelConfig": {"model": "gemini-3.5-flash-lite"}}}
    stage.write({".gemini/settings.json": {"agents": {"overrides": lite}}})
    stage.write({"project/opencode.json": {"agent": {"general": {"model": "openai/gpt-5.5"}}}})
    with pytest.raises(TurnError, match=words):
        await delegating(stage, kind, "subagent drifts", own, subagents="pinned")


@pytest.mark.unrecorded
@pytest.mark.parametrize(
    ("kind", "own"),
    [("codex", {}), ("claude-code", {"model": "haiku"}), ("gemini", {}), ("opencode", {})],
)
async def test_a_pinned_subagent_reaches_the_provider_on_the_pins(stage, kind, own):
    _, turn = await delegating(stage, kind, "subagent held", own, subagents="pinned")
    assert (len(turn.subagents), len(set(stage.lab.turns())), turn.verdict) == (1, 1, "held")


@pytest.mark.unrecorded
async def test_a_bedrock_host_in_europe_calls_europe(stage):
    host = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-central-1"}
    host |= {"AWS_ACCESS_KEY_ID": "placeholder", "AWS_SECRET_ACCESS_KEY": "placeholder"}
    host["ANTHROPIC_BEDROCK_BASE_URL"] = stage.provider.url
    async with stage.open(
        "claude-code", "bedrock", runtime={"host": host}, model="opus 5.5"
    ) as session:
        await session.prompt("ping")
    called = [path for path in stage.provider.paths if path.startswith("/model/")]
    assert any(path.startswith("/model/eu.anthropic.claude-opus-5-5") for path in called)
    assert not any("/us." in path for path in called)
