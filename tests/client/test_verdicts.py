"""What the record says of a turn, where a guard that is absent once looked like proof."""

import json
from contextlib import suppress

import pytest
from structlog.testing import capture_logs

from acp_session import SessionRecord, Timeouts, TurnError, TurnRecord, open_session
from acp_session.errors import UnsupportedError
from tests.support import misbehaving as agents
from tests.support.scenarios import RELEASES

pytestmark = pytest.mark.anyio
PINS = {"model": "large", "effort": "high"}
DRIFTED = {"failure": "drifted"}


async def last_turn(agent, prompt="ping", *, kind="demo", **keywords):
    async with open_session(agent.runtime(kind=kind), **keywords) as session:
        with suppress(TurnError):
            await session.prompt(prompt)
    return session.record.last_turn


@pytest.mark.parametrize(
    ("word", "verdict"),
    [
        (agents.Testifies.word, "held"),
        ({"requests": [{"model": "large", "effort": "low"}], "gap": None}, "differed"),
        (agents.Testifies.word | {"gap": "The log could not be read."}, "unproven"),
        ({"requests": "garbled", "gap": None}, "unproven"),
        (None, "unproven"),
    ],
)
async def test_a_turn_holds_only_if_its_witness_says_so(scripted, word, verdict):
    turn = await last_turn(scripted(agents.Testifies, word=word), **PINS)
    assert (turn.verdict, turn.why is None) == (verdict, verdict == "held")


@pytest.mark.parametrize("asked", [{}, {"model": "default"}])
async def test_with_the_choice_left_to_the_agent_a_turn_is_unpinned(scripted, asked):
    turn = await last_turn(scripted(agents.IsServedBy), kind="claude", **asked)
    assert (turn.verdict, turn.answered_by) == ("unpinned", ("claude-haiku-5-5",))


async def test_a_turn_that_is_cancelled_before_any_evidence_does_not_hold(scripted):
    runtime = scripted(agents.CallsAToolAndWaits).runtime(kind="gemini")
    async with open_session(runtime, model="large") as session, session.stream("ping") as turn:
        await anext(turn)
    assert session.record.last_turn.verdict == "unproven"


async def test_a_command_that_times_out_and_is_abandoned_is_unproven(scripted):
    timeouts = Timeouts(turn=0.1, shutdown=0.1)
    turn = await last_turn(scripted(agents.Hangs), "/review", timeouts=timeouts, **PINS)
    assert (turn.verdict, turn.failure, turn.model.evidence) == ("unproven", "timed_out", "unknown")


@pytest.mark.parametrize(
    ("reply", "model"), [("No such model.", "large"), ("Model switched to: small", "small")]
)
async def test_after_a_model_command_the_record_has_what_the_agent_said(scripted, reply, model):
    runtime = scripted(reply=reply).runtime(kind="hermes")
    async with open_session(runtime, model="large", on_drift="record") as session:
        await session.prompt("/model no-such-model")
        await session.prompt("ping")
    assert session.record.last_turn.model.effective == model


async def test_after_a_command_a_model_that_we_cannot_place_confirms_nothing(scripted):
    agent = scripted(agents.IsServedBy, model="team-4")
    turn = await last_turn(agent, "/commit", kind="claude", model="opus")
    assert (turn.verdict, turn.model.effective, turn.answered_by) == ("unproven", None, ("team-4",))


async def test_turns_on_a_fallback_are_no_change_of_the_options(scripted):
    async with scripted(agents.IsServedBy).open(model="opus", on_drift="record") as session:
        for _ in range(50):
            await session.prompt("ping")
            turn = session.record.last_turn
            assert (turn.verdict, turn.model.effective) == ("differed", "claude-haiku-5-5")
    assert session.record.changes == ()


async def test_a_variable_that_may_never_have_arrived_proves_nothing(agent):
    runtime = agent.runtime(
        kind="codex",
        command=["env", "-i", *agent.argv],
        env={"CODEX_CONFIG": json.dumps({"review_model": "large"})},
    )
    async with open_session(runtime, model="large") as session:
        await session.prompt("/review")
    turn = session.record.last_turn
    assert (turn.verdict, turn.model.effective) == ("unproven", None)


async def test_on_request_an_unproven_turn_fails_for_good(scripted):
    runtime = scripted(agents.Testifies, word=None).runtime(kind="demo")
    async with open_session(runtime, **PINS, on_unproven="fail") as session:
        with pytest.raises(TurnError, match="is unproven") as failure:
            await session.prompt("ping")
    error = failure.value
    assert (error.reason, error.retryable, error.reply.text) == ("unproven", False, "pong")


async def test_on_request_an_agent_with_no_witness_is_sent_no_pinned_prompt(agent):
    with pytest.raises(UnsupportedError, match="keeps no log"):
        await agent.run(**PINS, on_unproven="fail")
    async with agent.open(on_unproven="fail") as session:
        await session.configure(model="large")
        with pytest.raises(UnsupportedError, match="keeps no log"):
            await session.prompt("ping")
    assert "session/prompt" not in agent.methods


async def test_each_turns_event_has_its_verdict_and_a_session_warns_once(agent):
    with capture_logs() as events:
        async with agent.open(**PINS) as session:
            for _ in range(2):
                await session.prompt("ping")
    assert [e["verdict"] for e in events if e["event"] == "turn_ended"] == ["unproven"] * 2
    assert [e["event"] for e in events if e["log_level"] == "warning"] == ["turn_unproven"]


async def test_the_record_keeps_the_latest_changes_and_the_mode_to_resume_in(scripted):
    agent = scripted(agents.Drifts, to={"mode": "free"})
    async with agent.open(mode="plan") as session:
        await session.prompt("ping")
        for number in range(120):
            await session.configure(effort=("medium", "low")[number % 2])
    assert (len(session.record.changes), session.record.changes[-1].after) == (100, "low")
    assert (await agent.record(resume=session.record)).mode.passed == "free"


def test_a_record_of_the_second_release_opens_whole_with_a_verdict():
    text = (RELEASES / "0.2.0/record.json").read_text().strip()
    record = SessionRecord.model_validate_json(text)
    assert record.model_dump_json(exclude_unset=True) == text
    assert SessionRecord.model_validate_json(record.model_dump_json()) == record
    on_its_pins = json.loads(text)["last_turn"] | {"effort": {"passed": "a", "effective": "a"}}
    turns = record.last_turn, TurnRecord(**on_its_pins), TurnRecord(**on_its_pins | DRIFTED)
    assert [turn.verdict for turn in turns] == ["differed", "unproven", "differed"]
