from typing import get_args

import pytest

from acp_session import ConfigurationError, Timeouts, TurnError, open_session
from acp_session.dialects import KINDS
from acp_session.errors import SignInRequiredError
from acp_session.testing import StandIn, Step
from acp_session.values.reply import FailureReason

pytestmark = pytest.mark.anyio
OFFERS = {"large": ["low", "high"], "small": ["low"]}


async def play(*steps, **keywords):
    agent = StandIn(OFFERS, script=[steps])
    async with open_session(agent.runtime(kind="claude"), model="large", **keywords) as session:
        return await session.prompt("ping"), agent.answers


async def test_a_turn_follows_its_script():
    updates = []
    reply, answers = await play(
        Step.think("Hm"),
        Step.say("First this."),
        Step.call_tool("Read", kind="read"),
        Step.call_tool("Delete", kind="delete", asks=True),
        Step.ask("Which?", ["a", "b"]),
        Step.say("Done"),
        Step.report_usage(5, 1, cost=0.5),
        on_update=updates.append,
        on_question=lambda question: {"answer": "b"},
    )
    assert (reply.text, updates[0].text, answers) == ("First this.\n\nDone", "Hm", [False, "b"])
    assert [tool.title for tool in reply.refused_permissions] == ["Delete"]
    assert (reply.usage.total_tokens, reply.cost.amount) == (6, 0.5)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        *((Step.fail(reason), reason) for reason in get_args(FailureReason)),
        (Step.drift(model="small"), "drifted"),
        (Step.stall(), "timed_out"),
        (Step.die(), "agent_lost"),
    ],
)
async def test_a_script_can_fail_in_every_way(step, reason):
    with pytest.raises(TurnError) as failure:
        await play(Step.say("so far"), step, timeouts=Timeouts(idle=0.05))
    assert (failure.value.reason, failure.value.reply.text) == (reason, "so far")


async def test_a_script_can_want_sign_in_and_refuses_what_is_misspelt():
    with pytest.raises(SignInRequiredError):
        await play(Step.fail("sign_in"))
    with pytest.raises(ConfigurationError, match="rate_limited"):
        Step.fail("rate_limit")
    with pytest.raises(TypeError, match="for each turn"):
        StandIn(OFFERS, script=[Step.say("hi")])


@pytest.mark.parametrize(("kind", "mode"), [("claude", "acceptEdits"), ("opencode", "plan")])
async def test_it_has_the_modes_of_the_kind_that_it_stands_for(kind, mode):
    agent = StandIn(OFFERS)
    async with open_session(agent.runtime(kind=kind), mode=mode) as session:
        await session.prompt("ping")
    assert agent.prompts[0].mode == mode


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"opencode", "hermes"}))
async def test_full_access_works_where_it_does_on_the_real_agent(kind):
    async with open_session(StandIn(OFFERS).runtime(kind=kind), mode="full-access") as session:
        given = session.record.mode.passed, len(session.record.options)
    assert given == (KINDS[kind].full_access_mode, len(KINDS[kind].full_access_options or ()))
