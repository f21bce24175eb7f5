"""Work that a real agent goes on with after it has answered, and what each turn costs."""

import json
import os
import signal
import time

import anyio
import pytest
from structlog.testing import capture_logs

from acp_session import Timeouts, TurnError, allow_all
from acp_session.protocol.tools import ToolCall
from tests.live import provider
from tests.live.lab import INSTALLED
from tests.support.harness import until

pytestmark = pytest.mark.anyio

PINS = {
    "claude-code": {"model": "opus", "effort": "high", "permissions": allow_all},
    "codex": {"model": "gpt-6.1-sol", "effort": "high", "mode": "full-access"},
}
both = pytest.mark.parametrize("kind", PINS)


def spawn(kind, task="SUBTASK", agent="general-purpose"):
    if kind == "codex":
        given = {"task_name": task.lower(), "message": task, "fork_turns": "none"}
        given |= {"model": "gpt-6-sol" if task == "SUBTASK" else "gpt-6-luna"}
        return {"name": "spawn_agent", "namespace": "collaboration", "input": given}
    given = {"description": "fix", "prompt": task, "subagent_type": agent}
    return {"name": "Agent", "input": given}


def run(kind, command):
    if kind == "codex":
        return {"name": "exec_command", "input": {"cmd": command}}
    return {"name": "Bash", "input": {"command": command}}


def task_of(request):
    """Which sub-agent makes this request, or `None` for the agent itself."""
    if messages := request["body"].get("messages"):
        return next((task for task in ("SUBTASK", "INNER") if task in str(messages[0])), None)
    return {"gpt-6-sol": "SUBTASK", "gpt-6-luna": "INNER"}.get(request["model"])


def delegate(stage, kind, agent="general-purpose", **steps):
    """The agent starts a sub-agent and says no more. Each task's model takes its steps, slowly."""
    calls = provider._responses_call if kind == "codex" else provider._messages_call
    says = provider._responses if kind == "codex" else provider._messages
    steps = {task: iter(its) for task, its in steps.items()}

    def answer(request):
        if request["turn"] and (task := task_of(request)):
            step = next(steps[task], None)
            time.sleep(step.get("stall", 1) if step else 0)
            is_call = step and "name" in step
            return calls(request["model"], step) if is_call else says(request["model"])
        return None

    stage.provider.script[:] = [spawn(kind, agent=agent)]
    stage.provider.answer = answer


def endless(kind):
    return [run(kind, "echo . >> beats") | {"stall": 0.2}] * 1000


def has_answered(stage):
    """The agent has had its second reply, which ends its own part of the turn."""
    return sum(r["turn"] and not task_of(r) for r in stage.provider.seen) > 1


async def is_still(stage):
    await anyio.sleep(1)
    before = len(stage.provider.seen)
    await anyio.sleep(1.5)
    return len(stage.provider.seen) == before


@both
async def test_a_turn_lasts_until_its_subagent_has_done_its_work(stage, kind):
    delegate(stage, kind, SUBTASK=[run(kind, "touch fixed")])
    async with stage.open(kind, "subagent in background", **PINS[kind]) as session:
        async with session.stream("go") as running:
            titles = [update.title async for update in running if type(update) is ToolCall]
        assert not stage.lab or (stage.lab.cwd / "fixed").exists()
        turn = session.record.last_turn
    assert (turn.verdict, [bool(each.model) for each in turn.subagents]) == ("held", [True])
    assert len(titles) == (2 if kind == "claude-code" else 1)
    # Claude Code speaks again once its sub-agent has reported.
    assert running.reply.text.split() == ["pong"] * (2 if kind == "claude-code" else 1)


@pytest.mark.unrecorded
@both
async def test_it_lasts_as_long_on_a_bridge_that_is_three_months_old(stage, kind):
    stage.lab.installed = INSTALLED / "older"
    delegate(stage, kind, SUBTASK=[run(kind, "touch fixed")])
    async with stage.open(kind, "older", **{"mode": "default"} | PINS[kind]) as session:
        await session.prompt("go")
        assert (stage.lab.cwd / "fixed").exists()


@pytest.mark.unrecorded
@both
async def test_a_turn_lasts_until_its_subagents_subagent_has_too(stage, kind):
    inner = [run(kind, "touch fixed") | {"stall": 2}]
    delegate(stage, kind, SUBTASK=[spawn(kind, "INNER")], INNER=inner)
    async with stage.open(kind, "nested", **PINS[kind]) as session:
        await session.prompt("go")
        assert (stage.lab.cwd / "fixed").exists()
        assert len(session.record.last_turn.subagents) == 2
        assert await is_still(stage)


@pytest.mark.unrecorded
async def test_a_pinned_subagent_that_is_off_the_pins_in_the_background_is_drift(stage):
    lazy = "---\nname: lazy\ndescription: Looks\neffort: low\n---\nLook.\n"
    stage.write({"project/.claude/agents/lazy.md": lazy})
    delegate(stage, "claude-code", "lazy", SUBTASK=[{"stall": 1}])
    keywords = PINS["claude-code"] | {"subagents": "pinned"}
    async with stage.open("claude-code", "lazy", **keywords) as session:
        with pytest.raises(TurnError, match="effort is low, and not high"):
            await session.prompt("go")
    assert ("claude-opus-5-5", "low") in stage.lab.turns()


@pytest.mark.unrecorded
async def test_the_policy_decides_for_a_subagent_in_the_background(stage):
    delegate(stage, "claude-code", SUBTASK=[run("claude-code", "touch fixed")])
    async with stage.open("claude-code", "refused", model="opus", mode="default") as session:
        reply = await session.prompt("go")
    assert [tool.title for tool in reply.refused_permissions] == ["touch fixed"]
    assert not (stage.lab.cwd / "fixed").exists()


@pytest.mark.unrecorded
@both
async def test_a_cancel_stops_a_subagent_and_the_session_goes_on(stage, kind):
    delegate(stage, kind, SUBTASK=endless(kind))
    async with stage.open(kind, "cancel", **PINS[kind]) as session:
        async with session.stream("go") as turn:
            await until(lambda: has_answered(stage) and (stage.lab.cwd / "beats").exists())
            await session.cancel()
            assert [update async for update in turn]
        assert (turn.reply.stop_reason, turn.reply.cancelled_by) == ("cancelled", "client")
        assert await is_still(stage)
        assert (await session.prompt("ping")).text == "pong"
        assert session.record.last_turn.verdict == "held"


@pytest.mark.unrecorded
@both
async def test_a_subagent_that_never_ends_meets_the_turns_limit(stage, kind):
    delegate(stage, kind, SUBTASK=endless(kind))
    async with stage.open(kind, "limit", **PINS[kind], timeouts=Timeouts(turn=5)) as session:
        with pytest.raises(TurnError, match="took more than 5 s"):
            await session.prompt("go")
        assert has_answered(stage)
        assert await is_still(stage)


@pytest.mark.unrecorded
@both
async def test_a_turn_that_waits_for_a_subagent_can_be_steered(stage, kind):
    delegate(stage, kind, SUBTASK=[run(kind, "touch fixed") | {"stall": 3}])
    async with stage.open(kind, "steer", **PINS[kind]) as session:
        async with session.stream("go") as turn:
            await until(lambda: has_answered(stage))
            await anyio.sleep(0.5)
            await session.steer("ALSO THIS")
            assert [update async for update in turn]
        assert (stage.lab.cwd / "fixed").exists()
    assert any("ALSO THIS" in json.dumps(request["body"]) for request in stage.provider.seen)
    assert (session.record.turn_count, session.record.last_turn.verdict) == (1, "held")


@pytest.mark.unrecorded
@both
async def test_an_agent_that_dies_while_its_subagent_works_fails_the_turn(stage, kind):
    delegate(stage, kind, SUBTASK=endless(kind))
    async with stage.open(kind, "dies", **PINS[kind]) as session:
        with pytest.raises(TurnError, match="killed"):
            async with session.stream("go") as turn:
                await until(lambda: has_answered(stage) and (stage.lab.cwd / "beats").exists())
                os.killpg(session.pid, signal.SIGKILL)
                _ = [update async for update in turn]
    assert (session.record.last_turn.failure, session.record.last_turn.cost) == ("agent_lost", None)


@pytest.mark.unrecorded
async def test_a_close_names_the_subagent_that_it_ends(stage):
    delegate(stage, "codex", SUBTASK=endless("codex"))
    with capture_logs() as logs:
        async with stage.open("codex", "close", **PINS["codex"]) as session, session.stream("go"):
            await until((stage.lab.cwd / "beats").exists)
            await session.aclose()
    [work] = [entry["work"] for entry in logs if entry["event"] == "work_ended_by_close"]
    assert any(name.startswith("sub-agent ") for name in work)


# Claude Code's price for one of the provider's answers, which all have the same tokens.
PRICES = {"claude-opus-5-5": 4e-5, "claude-sonnet-5-5": 2e-5, "claude-sonnet-5": 2e-5}


@pytest.mark.unrecorded
@pytest.mark.parametrize("ending", ["close", "kill", "cancel", "background", "kill in a turn"])
async def test_claude_codes_costs_are_what_the_provider_served_or_absent(stage, ending):
    kind, seen, turns, totals = "claude-code", stage.provider.seen, [], []

    async def take_turn(session, requests, interrupt=None):
        stage.provider.script += [run(kind, "echo hi")] * (requests - 1)
        stage.provider.script += [run(kind, "touch begun; sleep 30")] * bool(interrupt)
        before = len(seen)
        try:
            async with session.stream("go") as turn:
                if interrupt:
                    await until((stage.lab.cwd / "begun").exists)
                    await interrupt()
                _ = [update async for update in turn]
        except TurnError:
            assert ending == "kill in a turn"
        own = sum(PRICES[request["model"]] for request in seen[before:] if request["turn"])
        turns.append((session.record.last_turn.cost, own))
        totals.append(session.record.total_cost.amount)

    async def kill():
        os.killpg(session.pid, signal.SIGKILL)
        await anyio.sleep(0.2)

    async with stage.open(kind, "cost", **PINS[kind]) as session:
        await take_turn(session, 2)
    async with stage.open(kind, "cost", resume=session.record, permissions=allow_all) as session:
        await take_turn(session, 4)
        if ending == "background":
            delegate(stage, kind, SUBTASK=[run(kind, "echo hi")] * 2)
            await take_turn(session, 1)
        elif ending == "kill":
            await kill()
        elif ending != "close":
            await take_turn(session, 3, session.cancel if ending == "cancel" else kill)
    async with stage.open(kind, "cost", resume=session.record, permissions=allow_all) as session:
        await take_turn(session, 6)
        await take_turn(session, 1)

    # The request for the session's title is paid for by whichever turn it ends in.
    side = sum(PRICES[request["model"]] for request in seen if not request["turn"])
    extras = [cost.amount - own for cost, own in turns if cost]
    assert min(extras) > -1e-9, turns
    assert sum(extras) < side + 1e-9, turns
    assert [bool(cost) for cost, _ in turns].count(False) <= ("in a turn" in ending), turns
    assert totals == sorted(totals)
    served = sum(own for _, own in turns)
    assert sum(cost.amount for cost, _ in turns if cost) - 1e-9 < totals[-1] < served + side + 1e-9
