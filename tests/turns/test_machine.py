"""The turn's core, with no process and no event loop."""

import pytest

from acp_session import Timeouts
from acp_session.dialects.base import Dialect
from acp_session.dialects.signs import (
    AnsweredBy,
    Covered,
    Delegated,
    Launched,
    Logged,
    RanOn,
    Working,
)
from acp_session.errors import AgentAnswerError, AgentExitedError
from acp_session.protocol.answers import Ending
from acp_session.protocol.reply_text import ReplyText
from acp_session.turns.ledger import Target
from acp_session.turns.machine import Rules, Stage, Stop, TimeOut, TurnMachine
from acp_session.turns.outcome import Outcome, Speaker
from acp_session.turns.verdict import Pins

OFFERED = {"opus": "Opus 5.5", "haiku": "Haiku 5.5"}
TARGETS = {"model": Target("opus", OFFERED), "effort": Target("high")}
OPUS, HAIKU = "claude-opus-5-5", "claude-haiku-5-5"
ON_THE_PINS, WHOLE = Logged(OPUS, "high"), Covered()
TIMEOUTS = Timeouts(shutdown=5, idle=20, tool=40)
DONE = Ending("end_turn", None)


def running(targets=TARGETS, bind_subagents=False, timeouts=TIMEOUTS, **rules):
    outcome = Outcome(Speaker("agent", Dialect()), None, ReplyText([]))
    machine = TurnMachine(Rules(timeouts, **rules), outcome)
    assert machine.send(Pins(targets, bind_subagents), 0) == [Stage.RUNNING]
    outcome.text.write("pong")
    return machine


def error(kind):
    return kind("It went wrong.", agent="agent", step="session/prompt")


ENDINGS = {
    "answered": lambda turn: turn.answer(DONE, None),
    "failed": lambda turn: turn.answer(None, error(AgentAnswerError)),
    "cancelled": lambda turn: (turn.cancel(), turn.answer(Ending("cancelled", None), None)),
    "abandoned": lambda turn: turn.cancel(),
    "agent lost": lambda turn: turn.answer(None, error(AgentExitedError)),
}


def ended(machine, entries, ending="answered"):
    for entry in entries:
        machine.note(entry)
    ENDINGS[ending](machine)
    for now in range(0, 100, 10):
        machine.tick(now, "idle", 0)
    assert machine.is_over
    return machine.conclude()


# What the ledger holds, and the verdict on a turn that the agent ended, with words from its `why`.
LEDGERS = {
    "nothing": ([], "unproven", "no log"),
    "requests on the pins": ([ON_THE_PINS, WHOLE], "held", None),
    "a cloud's id": ([Logged(f"eu.anthropic.{OPUS}-v1:0", "high"), WHOLE], "held", None),
    "the agent's word alone": ([AnsweredBy(OPUS), RanOn("effort", "high")], "unproven", "no log"),
    "the agent's word, and a log with nothing": ([AnsweredBy(OPUS), WHOLE], "unproven", "no req"),
    "requests that may not be all": ([ON_THE_PINS], "unproven", "no log"),
    "a gap": ([ON_THE_PINS, Covered("It is cut.")], "unproven", "It is cut."),
    "a gap, and then none": ([ON_THE_PINS, Covered("It is cut."), WHOLE], "unproven", "It is cut."),
    "no effort": ([ON_THE_PINS, Logged(OPUS), WHOLE], "unproven", "not name the effort"),
    "no model": ([Logged(None, "high"), WHOLE], "unproven", "not name the model"),
    "a model that we cannot place": ([Logged("team-4", "high"), WHOLE], "unproven", '"team-4"'),
    "an effort that we cannot place": ([Logged(OPUS, "9 tokens"), WHOLE], "unproven", "9 tokens"),
    "another model": ([Logged(HAIKU, "high"), ON_THE_PINS, WHOLE], "differed", HAIKU),
    "another version": ([Logged("claude-opus-4-8", "high"), WHOLE], "differed", "4-8"),
    "another effort": ([ON_THE_PINS, Logged(OPUS, "low"), WHOLE], "differed", "high to low"),
    "another effort, and a gap": ([Logged(OPUS, "none"), Covered("Cut.")], "differed", "none"),
    "the agent names another": ([ON_THE_PINS, AnsweredBy(HAIKU), WHOLE], "differed", HAIKU),
    "the agent names what we cannot place": ([ON_THE_PINS, AnsweredBy("x"), WHOLE], "held", None),
    "the options move and come back": (
        [RanOn("model", "haiku"), RanOn("model", "opus"), ON_THE_PINS, WHOLE],
        "differed",
        "from opus to haiku",
    ),
    "an option goes": ([RanOn("effort", None), ON_THE_PINS, WHOLE], "differed", "unreported"),
    "a free sub-agent": ([ON_THE_PINS, Logged(HAIKU, "low", "kid"), WHOLE], "held", None),
    "only a sub-agent": ([Logged(OPUS, "high", "kid"), WHOLE], "unproven", "no request"),
}


@pytest.mark.parametrize("fails_on_drift", [True, False])
@pytest.mark.parametrize("ending", ENDINGS)
def test_each_way_of_ending_against_each_thing_that_a_ledger_can_hold(ending, fails_on_drift):
    for name, (entries, verdict, words) in LEDGERS.items():
        if ending in ("abandoned", "agent lost") and verdict != "differed":
            verdict, words = "unproven", "may lack"
        result = ended(running(fails_on_drift=fails_on_drift), entries, ending)
        assert result.judgement.verdict == verdict, name
        assert words in result.judgement.why if words else result.judgement.why is None, name
        assert (result.failure == "drifted") is (verdict == "differed" and fails_on_drift), name
        assert ended(running({}), entries, ending).judgement.verdict == "unpinned", name


@pytest.mark.parametrize(
    ("entries", "verdict", "failure"),
    [
        ([Logged(OPUS, "high", "kid")], "held", None),
        ([Delegated("call"), Logged(OPUS, "high", "kid")], "held", None),
        ([RanOn("model", "opus", "kid"), RanOn("effort", "high", "kid")], "unproven", None),
        ([Logged(OPUS, "low", "kid")], "differed", "drifted"),
        ([RanOn("model", "haiku", "kid")], "differed", "drifted"),
        ([Delegated("call")], "unproven", "drifted"),
        ([Delegated("a"), Delegated("b"), Logged(OPUS, "high", "kid")], "unproven", "drifted"),
    ],
)
def test_bound_subagents_must_be_proved_too(entries, verdict, failure):
    machine = running(bind_subagents=True, fails_on_drift=False)
    result = ended(machine, [ON_THE_PINS, *entries, WHOLE])
    assert (result.judgement.verdict, result.failure) == (verdict, failure)


def test_a_setting_that_is_not_pinned_needs_no_proof():
    entries = [Logged(OPUS), Logged(OPUS, "low"), WHOLE]
    assert ended(running({"model": TARGETS["model"]}), entries).judgement.verdict == "held"


@pytest.mark.parametrize(("sent", "verdict"), [("max", "held"), ("medium", "differed")])
def test_a_listed_translation_is_on_the_pin(sent, verdict):
    machine = running({"effort": Target("ultra", sent_as=("xhigh", "max"))})
    assert ended(machine, [Logged(OPUS, sent), WHOLE]).judgement.verdict == verdict


@pytest.mark.parametrize(
    ("entries", "ending", "failure"),
    [
        ([], "answered", "unproven"),
        ([], "failed", "unknown"),
        ([ON_THE_PINS, WHOLE], "answered", None),
    ],
)
def test_an_unproven_turn_fails_on_request_and_hides_no_other_failure(entries, ending, failure):
    assert ended(running(fails_unproven=True), entries, ending).failure == failure


def test_drift_cancels_a_turn_at_once_but_not_one_that_is_answered():
    assert running().note(Logged(HAIKU)) == [Stop(), Stage.CANCELLING]
    assert (machine := running()).answer(DONE, None) == [Stage.PROVING]
    assert machine.note(Logged(HAIKU)) == []
    assert (machine.note(WHOLE), machine.conclude().failure) == ([Stage.OVER], "drifted")


def test_a_change_of_options_after_the_last_request_is_not_the_turns():
    (machine := running()).answer(DONE, None)
    for entry in (RanOn("model", "haiku"), ON_THE_PINS, WHOLE):
        machine.note(entry)
    assert machine.conclude().judgement.verdict == "held"


@pytest.mark.parametrize(("silence", "seconds"), [("idle", 20), ("tool", 40), ("excused", None)])
def test_silence_is_limited_by_what_the_turn_is_waiting_for(silence, seconds):
    machine = running()
    late = (now for now in range(100) if machine.tick(now, silence, 0))
    assert next(late, None) == seconds


def test_a_blocked_loop_counts_as_one_check_of_silence_but_not_for_the_turns_limit():
    assert [running().tick(now, "idle", 0) for now in (0, 1000)] == [[], []]
    [action] = running(timeouts=Timeouts(turn=9)).tick(1000, "excused", 0)
    assert action == TimeOut("the turn took more than 9 s", "turn")


def waiting():
    machine = running()
    for sign in (Working(None, True), Working("kid", True)):
        machine.note(sign)
    assert machine.answer(DONE, None) == [Stage.WAITING]
    return machine


def test_a_turn_waits_for_its_subagents_and_theirs_and_then_for_the_agent():
    machine = waiting()
    for sign in (Working("grandchild", True), Working("kid", False), Working("grandchild", False)):
        assert machine.note(sign) == []
    assert machine.note(Working(None, False)) == [Stage.PROVING]


@pytest.mark.parametrize(("signs", "stage"), [([], Stage.PROVING), ([Launched()], Stage.WAITING)])
def test_a_turn_waits_for_a_busy_agent_only_if_it_has_delegated(signs, stage):
    machine = running()
    for sign in (Working(None, True), *signs):
        machine.note(sign)
    assert machine.answer(DONE, None) == [stage]


def test_a_cancel_reaches_each_subagent_even_one_that_starts_after_it():
    machine = waiting()
    assert machine.cancel() == [Stop(), Stop("kid"), Stage.CANCELLING]
    assert machine.note(Working("late", True)) == [Stop("late")]


def test_a_subagent_that_never_reports_its_end_meets_the_limit_on_silence():
    machine = waiting()
    assert next(now for now in range(100) if machine.tick(now, "idle", 0)) == 20
    machine.fail(error(AgentAnswerError))
    assert [machine.tick(now, "idle", 0) for now in (20, 25)] == [[], [Stage.ABANDONED]]
