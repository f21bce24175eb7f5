import anyio
import pytest

from acp_session import Timeouts, TurnError, allow_all, allow_kinds
from tests.support import misbehaving as agents
from tests.support.harness import until

pytestmark = pytest.mark.anyio


async def choose_always(request):
    return next(option for option in request.options if option.kind == "allow_always")


class Undecided:
    asked = stopped = False

    async def __call__(self, request):
        self.asked = True
        try:
            await anyio.sleep_forever()
        finally:
            self.stopped = True


@pytest.mark.parametrize(
    ("policy", "choices", "outcome"),
    [
        (None, agents.CHOICES, "reject_once"),
        (allow_all, agents.CHOICES[::-1], "allow_once"),
        (allow_kinds("execute"), agents.CHOICES, "allow_once"),
        (allow_kinds("read"), agents.CHOICES, "reject_once"),
        (choose_always, agents.CHOICES, "allow_always"),
        (allow_all, ["allow_always", "reject_once"], "reject_once"),
        (allow_all, ["allow_always"], "cancelled"),
        (None, ["allow_once", "reject_always"], "cancelled"),
    ],
)
async def test_no_more_is_granted_than_the_policy_says(scripted, policy, choices, outcome):
    agent = scripted(agents.Asks, choices=choices)
    reply = await agent.run(permissions=policy)
    assert agent.outcomes == [outcome]
    refused = [] if outcome.startswith("allow") else ["Run make"]
    assert [tool.title for tool in reply.refused_permissions] == refused


async def test_a_policy_sees_the_whole_tool_call(scripted):
    calls = []

    async def policy(request):
        calls.append(request.tool_call)

    await scripted(agents.Asks).run(permissions=policy)
    assert [(c.title, c.kind, c.raw_input) for c in calls] == [
        ("Run make", "execute", {"cmd": "make"})
    ]


async def test_a_turn_that_a_refusal_ended_is_told_apart_from_our_cancel(scripted):
    reply = await scripted(agents.Asks, if_refused="cancelled").run()
    assert (reply.stop_reason, reply.cancelled_by) == ("cancelled", "refused_permission")


async def test_a_cancel_stops_the_policy_and_answers_once(scripted):
    agent, policy = scripted(agents.Asks), Undecided()
    async with agent.open(permissions=policy) as session:
        async with session.stream("ping"):
            await until(lambda: policy.asked)
        await until(lambda: policy.stopped)
    assert agent.outcomes == ["cancelled"]


async def test_a_withdrawal_stops_the_policy_and_answers_once(scripted):
    agent, policy = scripted(agents.Withdraws), Undecided()
    async with agent.open(permissions=policy) as session:
        assert (await session.prompt("ping")).text == "pong"
        assert policy.stopped == policy.asked
    assert agent.outcomes == ["cancelled"]


async def test_silence_counts_from_a_withdrawal_and_not_from_its_request(scripted):
    agent = scripted(agents.Withdraws, after=0.9, thinks=0.3)
    assert (await agent.run(permissions=Undecided(), timeouts=Timeouts(idle=1))).text == "pong"


async def test_a_slow_policy_blocks_neither_updates_nor_other_requests_and_is_no_idleness(scripted):
    agent, asked = scripted(agents.AsksManyAtOnce), []

    async def policy(request):
        asked.append(request)
        await until(lambda: len(asked) == 3)
        await anyio.sleep(1)
        return True

    assert (await agent.run(permissions=policy, timeouts=Timeouts(idle=0.7))).text == "pong"
    assert agent.outcomes == ["allow_once"] * 3


async def test_one_policy_serves_request_after_request(scripted):
    agent = scripted(agents.Asks)
    async with agent.open(permissions=choose_always) as session:
        for _ in range(3):
            await session.prompt("ping")
    assert agent.outcomes == ["allow_always"] * 3


async def raises(request):
    raise KeyError("ours")


async def returns_text(request):
    return "no"


@pytest.mark.parametrize(("policy", "error"), [(raises, KeyError), (returns_text, TypeError)])
async def test_a_broken_policy_refuses_and_its_error_comes_from_the_turn(scripted, policy, error):
    agent = scripted(agents.Asks)
    with pytest.raises(error):
        await agent.run(permissions=policy)
    assert agent.outcomes == ["reject_once"]


async def test_the_policy_and_on_update_hold_between_turns(scripted):
    agent, updates = scripted(agents.WorksBetweenTurns), []
    async with agent.open(permissions=allow_all, on_update=updates.append) as session:
        assert (await session.prompt("ping")).text == "pong"
        await until(lambda: len(updates) == 2)
    assert (agent.outcomes, updates[-1].text) == (["allow_once"], "between")


async def test_a_policys_error_between_turns_is_not_lost(scripted):
    agent = scripted(agents.WorksBetweenTurns)
    with pytest.raises(KeyError):
        async with agent.open(permissions=raises) as session:
            await session.prompt("ping")
            await until(lambda: agent.outcomes)


async def test_too_many_open_requests_are_refused(scripted):
    with pytest.raises(TurnError, match="more than 1,000 requests"):
        await scripted(agents.AsksManyAtOnce, count=1001).run(permissions=Undecided())


async def test_nothing_is_granted_to_a_turn_that_ignored_its_cancel(scripted):
    agent = scripted(agents.AsksLongAfterTheCancel)
    async with agent.open(permissions=allow_all, timeouts=Timeouts(shutdown=0.1)) as session:
        async with session.stream("ping"):
            pass
        await until(lambda: agent.outcomes)
    assert agent.outcomes == ["cancelled"]
