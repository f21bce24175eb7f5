import asyncio
import signal
import sys

import anyio
import psutil
import pytest

from acp_session import Timeouts
from acp_session.client.answers import OwedAnswers
from acp_session.transport.rpc import JsonRpc
from tests.support import misbehaving as agents
from tests.support.harness import until
from tests.support.steps import STEPS, hanging_at, interrupted

QUICK = Timeouts(shutdown=0.3)


async def work(agent):
    await agent.run(
        model="large",
        effort="high",
        mode="plan",
        timeouts=QUICK,
        permissions=lambda _: anyio.sleep_forever(),
    )


async def reached(agent, step):
    if step == "spawn":
        await anyio.lowlevel.checkpoint()
    else:
        await until(lambda: agent.noted("hanging"))


@pytest.mark.anyio
@pytest.mark.parametrize("step", ["spawn", *STEPS])
async def test_a_cancel_scope_leaves_nothing_behind(scripted, step):
    agent, tasks_before = hanging_at(scripted, step), len(anyio.get_running_tasks())
    descriptors = psutil.Process().num_fds()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(work, agent)
        await reached(agent, step)
        tasks.cancel_scope.cancel()
    assert agent.survivors() == []
    assert len(anyio.get_running_tasks()) == tasks_before
    assert psutil.Process().num_fds() <= descriptors


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("step", ["spawn", *STEPS])
def test_asyncios_task_cancel_leaves_nothing_behind(scripted, step, again):
    agent = hanging_at(scripted, step)

    async def main():
        task = asyncio.create_task(work(agent))
        await reached(agent, step)
        while task.cancel() and again:
            await asyncio.sleep(0.001)
        await asyncio.wait([task])
        return task.cancelled(), agent.survivors(), len(asyncio.all_tasks())

    assert asyncio.run(main()) == (True, [], 1)


@pytest.mark.anyio
async def test_a_cancelled_task_still_lets_the_agent_stop_its_tools(scripted):
    agent = scripted(agents.StopsItsToolSlowly)
    with anyio.CancelScope() as scope:
        async with agent.open():
            scope.cancel()
            await anyio.sleep_forever()
    assert (agent.methods[-1], agent.survivors()) == ("session/close", [])


@pytest.mark.anyio
async def test_a_cancelled_prompt_leaves_the_session_usable(scripted):
    async with scripted(agents.WaitsForCancel).open() as session:
        with anyio.move_on_after(0.1):
            await session.prompt("ping")
        assert (await session.prompt("again")).stop_reason == "end_turn"


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("behaviour", [agents.WaitsForCancel, agents.Floods])
def test_ctrl_c_in_a_turn_is_a_bare_keyboard_interrupt(scripted, tmp_path, backend, behaviour):
    under_way = tmp_path / "under way"
    program = f"""
import anyio, pathlib, signal, sys
from acp_session import Timeouts, open_session
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
async def main():
    async with open_session(sys.argv[1:], timeouts=Timeouts(shutdown=0.3)) as session:
        async with session.stream("ping") as turn:
            await anext(turn)
            pathlib.Path({str(under_way)!r}).touch()
            async for _ in turn:
                pass
try:
    anyio.run(main, backend={backend!r})
except KeyboardInterrupt:
    sys.exit(130)
"""
    agent = scripted(behaviour, count=10**8)
    argv = [sys.executable, "-W", "error", "-c", program, *agent.argv]
    done = interrupted(argv, under_way.exists, signal.SIGINT)
    assert (done.returncode, done.stderr, agent.survivors()) == (130, "", [])


@pytest.mark.parametrize("struck", [OwedAnswers, JsonRpc])
def test_under_trio_ctrl_c_may_strike_in_the_middle_of_closing(agent, monkeypatch, struck):
    close = struck.close

    def interrupt_once(_):
        monkeypatch.setattr(struck, "close", close)
        raise KeyboardInterrupt

    monkeypatch.setattr(struck, "close", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        anyio.run(agent.run, backend="trio")
    assert agent.survivors() == []


@pytest.mark.parametrize("callback", ["permissions", "on_update"])
def test_a_callback_that_awaits_a_cancelled_future_fails_only_its_turn(scripted, callback):
    async def closed_dialog(_):
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    async def main():
        async with scripted(agents.Asks).open(**{callback: closed_dialog}) as session:
            with pytest.raises(RuntimeError, match="awaited something that was cancelled"):
                await session.prompt("ping")
            await session.configure(model="large")

    asyncio.run(main())
