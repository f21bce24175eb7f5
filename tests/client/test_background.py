"""Work after the prompt's answer, and between turns."""

import anyio
import pytest
from structlog.testing import capture_logs

from acp_session import ModelUse, Subagent, Timeouts, TurnError, allow_all, open_session
from acp_session.dialects.signs import Logged
from acp_session.dialects.testimony import testimony as witnessed
from acp_session.testing import StandIn, Step
from tests.support.harness import until

pytestmark = pytest.mark.anyio

OFFERS = {"sol": ["low", "high"], "luna": ["low"]}


def playing(*steps, **keywords):
    agent = StandIn(OFFERS, script=[[Step.say("Started."), *steps]])
    return agent, open_session(agent.runtime(), model="sol", effort="high", **keywords)


async def test_a_turn_holds_what_its_background_work_says_asks_and_costs():
    work = Step.call_tool("Fix it", asks=True), Step.report_usage(5, 1, cost=0.5)
    agent, opened = playing(Step.in_background(*work), Step.say("Done."), permissions=allow_all)
    async with opened as session:
        reply = await session.prompt("go")
    turn = session.record.last_turn
    assert (reply.text, agent.answers, turn.cost.amount) == ("Started.\n\nDone.", [True], 0.5)
    assert (turn.verdict, turn.subagents) == ("held", (Subagent(model="sol", effort="high"),))


async def test_drift_in_the_background_fails_the_turn():
    _, opened = playing(Step.in_background(Step.run_on(effort="low")))
    async with opened as session:
        with pytest.raises(TurnError, match="from high to low"):
            await session.prompt("go")


async def test_background_work_can_be_steered():
    agent, opened = playing(Step.in_background(Step.stall()))
    async with opened as session, session.stream("go") as turn:
        await anyio.wait_all_tasks_blocked()
        await session.steer("Faster")
        assert [update async for update in turn]
    assert (agent.answers, turn.reply.stop_reason) == (["Faster"], "end_turn")


async def test_background_work_that_is_silent_meets_the_limit_and_is_cancelled():
    agent, opened = playing(Step.in_background(Step.stall()), timeouts=Timeouts(idle=0.05))
    async with opened as session:
        with pytest.raises(TurnError, match="silent"):
            await session.prompt("go")
        assert (await session.prompt("again")).text
    cancelled = [m["params"]["sessionId"] for m in agent.received if "cancel" in m["method"]]
    assert cancelled[0] == session.id != cancelled[1]


async def test_a_script_cannot_fail_a_prompt_that_it_has_answered():
    _, opened = playing(Step.in_background(), Step.fail("quota"))
    async with opened as session:
        with pytest.raises(TurnError, match=r"in_background\(\) has answered"):
            await session.prompt("go")


async def test_work_between_turns_is_in_the_record_and_a_close_names_what_it_ends():
    agent = StandIn(OFFERS, script=[[Step.say("Done."), Step.report_usage(5, 1, cost=0.5)]])

    def respond(message):
        if message.get("method") == "_stir":
            id = message["params"]["sessionId"]
            yield witnessed(id, [Logged("luna", "low")])
            cost = {"used": 1, "size": 9, "cost": {"amount": 0.75, "currency": "USD"}}
            subagent = {"sessionId": "kid", "state": {"state": "running"}}
            for kind, fields in (("usage_update", cost), ("subagent_update", subagent)):
                params = {"sessionId": id, "update": {"sessionUpdate": kind, **fields}}
                yield {"jsonrpc": "2.0", "method": "session/update", "params": params}
            yield {"jsonrpc": "2.0", "id": message["id"], "result": {}}
        else:
            yield from agent.respond(message)

    with capture_logs() as logs:
        async with open_session(agent.runtime().replace(in_process=respond), model="sol") as s:
            await s.prompt("go")
            await s.request("_stir", {"sessionId": s.id})
            await until(lambda: s.record.between_turns)
    assert s.record.between_turns == (ModelUse(model="luna", effort="low"),)
    assert (s.record.last_turn.cost.amount, s.record.total_cost.amount) == (0.5, 0.75)
    assert [log["work"] for log in logs if "work" in log] == [["sub-agent kid"]]
