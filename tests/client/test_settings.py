import anyio
import pytest

from acp_session import (
    RUNTIME_DEFAULT,
    ConfigurationError,
    NegotiationError,
    SessionStateError,
    TurnError,
)
from tests.support import misbehaving as agents
from tests.support.harness import until

pytestmark = pytest.mark.anyio
PINS = {"model": "large", "effort": "medium"}
SETS = list(PINS.items())


def changes(session):
    return [(c.setting, c.before, c.after, c.cause) for c in session.record.changes]


async def test_configure_keeps_the_other_pins_and_sets_all_again_in_order(agent):
    async with agent.open(model="large", effort="med", mode="plan") as session:
        before = session.record
        await session.configure(model="small")
    assert agent.sets[3:] == [("model", "small"), ("effort", "medium"), ("mode", "plan")]
    assert changes(session) == [("model", "large", "small", "configure")]
    assert (session.record.effort, before.model.passed) == (before.effort, "large")


@pytest.mark.parametrize("pins", [{"model": "large", "effort": "high"}, {}, {"model": "plain"}])
async def test_a_failed_configure_restores_what_was_checked(scripted, pins):
    agent = scripted(efforts={"large": ["low", "high"], "small": ["medium"], "plain": []})
    async with agent.open(**pins) as session:
        before = session.record
        with pytest.raises(NegotiationError, match="xhigh"):
            await session.configure(model="small", effort="xhigh")
        assert (session.record.model, session.record.effort) == (before.model, before.effort)
        assert dict(agent.sets)["model"] == before.model.effective
        assert (await session.prompt("ping")).text == "pong"


async def test_if_restoring_fails_too_the_session_takes_no_more_prompts(scripted):
    agent = scripted(agents.RefusesWhatItOffers, refused=["small"])
    async with agent.open() as session:
        with pytest.raises(NegotiationError, match="nope"):
            await session.configure(model="large", effort="nope")
        with pytest.raises(SessionStateError, match="no more prompts"):
            await session.prompt("ping")
    assert "session/prompt" not in agent.methods


async def test_a_cancelled_configure_is_undone_before_the_next_prompt(scripted):
    agent = scripted(agents.Hangs, at="session/set_config_option", nth=4)
    async with agent.open(**PINS) as session:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: session.configure(model="small"))
            await until(lambda: agent.noted("hanging"))
            tasks.cancel_scope.cancel()
        await session.prompt("ping")
    assert agent.sets[4:6] == SETS


async def test_an_open_session_cannot_go_back_to_the_runtime_default(agent):
    async with agent.open(**PINS) as session:
        with pytest.raises(ConfigurationError, match="cannot go back"):
            await session.configure(effort=RUNTIME_DEFAULT)


@pytest.mark.parametrize(("setting", "value"), [("model", "small"), ("effort", "low")])
async def test_drift_in_a_turn_cancels_and_fails_it_and_is_then_undone(scripted, setting, value):
    agent = scripted(agents.Drifts, to={setting: value})
    async with agent.open(**PINS) as session:
        with pytest.raises(
            TurnError, match=f"{setting} changed from {PINS[setting]} to {value}"
        ) as failure:
            await session.prompt("ping")
        assert (failure.value.drifted, failure.value.reply.text) == (True, "pong")
        assert getattr(failure.value.record, setting).effective == value
        await session.prompt("again")
    assert agent.sets == SETS * 2
    assert "session/cancel" in agent.methods


async def test_drift_between_turns_is_set_again_before_the_next_prompt(scripted):
    agent = scripted(agents.Drifts, when="after")
    async with agent.open(**PINS) as session:
        await session.prompt("ping")
        await session.prompt("again")
    assert [m[8:11] for m in agent.methods[4:8]] == ["pro", "set", "set", "pro"]
    assert changes(session) == [
        ("model", "large", "small", "agent"),
        ("model", "small", "large", "restore"),
    ]


async def test_a_change_reported_just_after_a_slash_command_is_that_turns(scripted):
    with pytest.raises(TurnError, match="drifted"):
        await scripted(agents.Drifts, when="after").run("/model small", **PINS)


async def test_an_effort_that_only_a_commands_reply_reports_is_drift(scripted):
    agent = scripted(agents.ReportsAfterEachTurn, reply="Set effort level to low")
    async with agent.open(**PINS) as session:
        with pytest.raises(TurnError, match="from medium to low"):
            await session.prompt("/effort low")
        assert session.record.effort.effective == "low"
        await session.prompt("ping")
    assert (agent.sets, session.record.effort.effective) == (SETS * 2, "medium")


@pytest.mark.parametrize("keywords", [PINS | {"on_drift": "record"}, {"effort": "medium"}])
async def test_a_change_that_is_allowed_is_only_recorded(scripted, keywords):
    agent = scripted(agents.Drifts, efforts={"large": ["medium"], "small": ["medium"]})
    async with agent.open(**keywords) as session:
        sent = agent.sets
        await session.prompt("ping")
        await session.prompt("again")
    assert (changes(session), agent.sets) == ([("model", "large", "small", "agent")], sent)


async def test_a_mode_change_is_recorded_and_never_undone(scripted):
    agent = scripted(agents.Drifts, to={"mode": "free"})
    async with agent.open(mode="plan") as session:
        await session.prompt("ping")
        await session.configure(effort="medium")
    assert (session.record.mode.effective, changes(session)[0]) == (
        "free",
        ("mode", "plan", "free", "agent"),
    )


@pytest.mark.parametrize("by_notice", [True, False])
async def test_a_reroute_is_drift_for_its_turn(scripted, by_notice):
    async with scripted(agents.Reroutes, by_notice=by_notice).open(**PINS) as session:
        with pytest.raises(TurnError, match="from large to small"):
            await session.prompt("ping")
        assert session.record.model.effective == session.record.last_turn.model.effective == "small"
        await session.prompt("again")
    assert (changes(session), session.record.model.effective) == ([], "large")


async def test_an_echo_of_our_own_set_is_no_drift(scripted):
    async with scripted(agents.Echoes).open(**PINS, mode="plan") as session:
        await session.prompt("ping")
    assert changes(session) == []


async def test_a_failed_configure_leaves_alone_what_it_did_not_move(agent):
    async with agent.open(model="large") as session:
        with pytest.raises(NegotiationError):
            await session.configure(effort="nope")
    assert agent.sets == [("model", "large")] * 3
