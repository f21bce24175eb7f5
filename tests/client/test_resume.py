import pytest

from acp_session import (
    RUNTIME_DEFAULT,
    ConfigurationError,
    Engine,
    Exact,
    NegotiationError,
    Role,
    SessionRecord,
    Settings,
    SqliteStore,
    open_session,
)
from acp_session.errors import SessionNotFoundError, UnsupportedError
from tests.support import misbehaving as agents

pytestmark = pytest.mark.anyio
PINS = {"model": "Larg", "effort": "high"}
SETS = [("model", "large"), ("effort", "high")]


def role(**settings):
    return Role("r", settings={"scripted": Settings(**settings)})


@pytest.mark.parametrize(
    "behaviour", [agents.Scripted, agents.ReplaysHistory, agents.ResumesSilently]
)
@pytest.mark.parametrize(
    ("source", "configured", "keywords"),
    [
        ("call", {"model": "small"}, PINS | {"role": role(effort="low")}),
        ("role", {"model": "small"}, {"role": role(**PINS)}),
        ("configuration", PINS, {"inherited": Engine("acme", "small", "low")}),
        ("inherited", {}, {"inherited": Engine("acme", **PINS)}),
    ],
)
async def test_a_pin_from_any_layer_holds_by_any_route(
    scripted, behaviour, source, configured, keywords
):
    agent = scripted(behaviour)
    async with open_session(
        agent.runtime(follow_inherited=True, **configured), **keywords
    ) as first:
        stored = first.record.model_dump_json()
    record = await agent.record(resume=SessionRecord.model_validate_json(stored))
    assert agent.sets == SETS * 2
    assert (record.model, record.effort) == (first.record.model, first.record.effort)
    assert (record.model.source, record.model.requested) == (source, "Larg")
    assert (record.resumed_from, record.session_id) == (first.record.id, first.id)
    assert agent.methods.count("session/new") == 1


async def test_an_earlier_pin_is_the_exact_id_though_its_text_would_now_match_another(scripted):
    earlier = await scripted(efforts={"sol-1": []}).record(model="sol")
    with pytest.raises(NegotiationError, match='no model "sol-1"'):
        await scripted(efforts={"sol-2": []}).run(resume=earlier, model="sol")


@pytest.mark.parametrize(
    ("before", "now", "sets"),
    [
        (
            {"role": role(**PINS)},
            {"role": role(model="small", effort="low")},
            [("model", "small"), ("effort", "low")],
        ),
        ({"role": role(**PINS)}, {"effort": "low"}, [("model", "large"), ("effort", "low")]),
        ({"role": role(**PINS)}, {"role": Role("another")}, []),
        ({"role": role(**PINS)}, {"role": role()}, SETS),
        (PINS, {"role": role(model="small")}, SETS),
        (PINS, {"effort": RUNTIME_DEFAULT}, SETS[:1]),
        ({"effort": RUNTIME_DEFAULT}, {"role": role(effort="low")}, []),
        ({"inherited": Engine("acme", **PINS)}, {"model": "small"}, [("model", "small")]),
        (
            {"inherited": Engine("acme", **PINS)},
            {"inherited": Engine("acme", "small")},
            [("model", "small")],
        ),
        (
            {"mode": "plan", "options": {"fast": True}},
            {"model": "large"},
            [("model", "large"), ("fast", True), ("mode", "plan")],
        ),
        ({"mode": "plan"}, {"mode": "ask"}, [("mode", "ask")]),
    ],
)
async def test_an_earlier_pin_re_enters_at_its_own_layer(agent, before, now, sets):
    runtime = agent.runtime(follow_inherited=True)
    async with open_session(runtime, **before) as first:
        pass
    agent.forget()
    async with open_session(runtime, resume=first.record, **now):
        assert agent.sets == sets


async def test_a_changed_mode_comes_back_unless_one_is_given_now(scripted):
    agent = scripted(agents.Drifts, to={"mode": "free"})
    async with agent.open(mode="plan") as session:
        await session.prompt("ping")
    await agent.record(resume=session.record)
    await agent.record(resume=session.record, mode="plan")
    assert agent.sets == [("mode", "plan"), ("mode", "free"), ("mode", "plan")]


async def test_a_silent_resume_uses_the_old_method_where_that_was_used_before(scripted):
    agent = scripted(agents.HasOnlyOldLists)
    await agent.record(resume=await agent.record(model="large"))
    assert [p["modelId"] for p in agent.params("session/set_model")] == ["large", "large"]


async def test_a_silent_resume_still_fails_on_a_withdrawn_model(agent, scripted):
    earlier = await agent.record(model="large")
    with pytest.raises(NegotiationError, match='no model "large"'):
        await scripted(agents.ResumesSilently, result={}, efforts={"small": []}).run(resume=earlier)


@pytest.mark.parametrize("history", [False, True])
async def test_history_stays_out_of_on_update_and_the_reply(scripted, history):
    agent, updates = scripted(agents.ReplaysHistory), []
    async with agent.open(
        resume=await agent.record(), on_update=updates.append, history=history
    ) as session:
        reply = await session.prompt("ping")
    assert (reply.text, [update.text for update in updates]) == ("pong", ["pong"])
    assert [update.text for update in session.history] == ["history"] * history


async def test_history_needs_an_agent_that_can_load(agent):
    with pytest.raises(UnsupportedError, match="loading a session"):
        await agent.run(resume=await agent.record(), history=True)


async def test_resume_is_preferred_to_load(scripted):
    agent = scripted(capabilities={"loadSession": True, "sessionCapabilities": {"resume": {}}})
    await agent.run(resume=await agent.record())
    assert "session/resume" in agent.methods


async def test_an_id_is_looked_up_and_brings_its_cwd_and_labels(agent, tmp_path):
    async with SqliteStore(tmp_path / "db") as store:
        earlier = await agent.record(store=store, cwd=tmp_path, labels={"run": "7"}, **PINS)
        record = await agent.record(store=store, resume=earlier.id)
        with pytest.raises(ConfigurationError, match="no session nope"):
            await agent.record(store=store, resume="nope")
    assert (agent.params("session/resume")[0]["cwd"], record.labels) == (
        str(tmp_path),
        {"run": "7"},
    )


async def test_what_cannot_change_is_refused_before_a_process_starts(scripted):
    agent = scripted(capabilities={"sessionCapabilities": {"resume": {}, "systemPrompt": {}}})
    earlier = await agent.record(system_prompt="Be brief")
    await agent.record(resume=await agent.record(resume=earlier), system_prompt="Be brief")
    agent.forget()
    for runtime, keywords, words in [
        (agent.runtime(kind="codex"), {}, "cannot resume on codex"),
        (agent.runtime(), {"cwd": "/elsewhere"}, "cannot resume in /elsewhere"),
        (agent.runtime(), {"system_prompt": "Be long"}, "changed system prompt"),
        (agent.runtime(), {"resume": earlier.id}, "needs a store"),
    ]:
        with pytest.raises(ConfigurationError, match=words):
            async with open_session(runtime, **{"resume": earlier} | keywords):
                pass
    assert agent.entries() == []


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"capabilities": {}}, UnsupportedError),
        ({}, SessionNotFoundError),
        ({"error": [-32603, "no rollout found"]}, SessionNotFoundError),
    ],
)
async def test_an_agent_that_cannot_resume_never_gets_a_new_session(agent, scripted, given, error):
    other = scripted(agents.HasLostTheSession, **given)
    with pytest.raises(error):
        await other.run(resume=await agent.record())
    assert "session/new" not in other.methods


@pytest.mark.parametrize(("called", "resumed"), [({}, False), ({"fast": True}, True)])
async def test_an_option_re_enters_at_its_own_layer_too(agent, called, resumed):
    async with open_session(agent.runtime(options={"fast": True}), options=called) as first:
        pass
    async with open_session(agent.runtime(options={"fast": False}), resume=first.record):
        assert agent.sets[-1] == ("fast", resumed)


async def test_the_record_of_a_failed_start_does_not_resume_on_something_else(agent):
    with pytest.raises(NegotiationError) as failure:
        await agent.run(model=Exact("lar"))
    with pytest.raises(NegotiationError):
        await agent.run(resume=failure.value.record)
