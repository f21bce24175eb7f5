import os
import signal

import anyio
import pytest

from acp_session import (
    AcpSessionError,
    NegotiationError,
    SessionStateError,
    SqliteStore,
    Starter,
    StoreError,
)
from tests.support import misbehaving as agents
from tests.support.harness import until
from tests.support.stores import Unreliable

pytestmark = pytest.mark.anyio


async def in_another_task(work, *arguments):
    results = []

    async def run():
        results.append(await work(*arguments))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run)
    return results[0]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
async def test_sessions_are_started_used_and_closed_in_any_task_and_order(agent, tmp_path, order):
    async with SqliteStore(tmp_path / "db") as store, Starter(store=store) as starter:
        sessions = [await in_another_task(starter.start, agent.runtime()) for _ in order]
        for at in order:
            assert (await in_another_task(sessions[at].prompt, "ping")).text == "pong"
            await in_another_task(sessions[at].aclose)
            assert sessions[at].pid not in agent.survivors()
        assert len(await store.list_records()) == 3


async def test_leaving_the_block_closes_the_rest_and_lets_our_error_through(scripted):
    agent = scripted()
    with pytest.raises(KeyError):
        async with Starter() as starter:
            await starter.start(agent.runtime())
            raise KeyError
    assert (agent.methods[-1], agent.survivors()) == ("session/close", [])
    with pytest.raises(SessionStateError, match="not running"):
        await starter.start(agent.runtime())


async def test_one_sessions_failure_never_touches_another(agent):
    async with Starter() as starter:
        healthy, doomed = [await starter.start(agent.runtime()) for _ in range(2)]
        with pytest.raises(NegotiationError):
            await starter.start(agent.runtime(), model="nope")
        os.kill(doomed.pid, signal.SIGKILL)
        with pytest.raises(AcpSessionError, match="SIGKILL"):
            await doomed.prompt("ping")
        assert (await healthy.prompt("ping")).text == "pong"


async def test_a_start_waits_for_a_slot_which_a_close_a_failure_or_a_death_frees(agent):
    async with Starter(limit=1) as starter:
        with pytest.raises(NegotiationError):
            await starter.start(agent.runtime(), model="nope")
        first = await starter.start(agent.runtime())
        with anyio.move_on_after(0.2):
            await starter.start(agent.runtime())
        assert len(agent.noted("pid")) == 2
        await first.aclose()
        os.kill((await starter.start(agent.runtime())).pid, signal.SIGKILL)
        await starter.start(agent.runtime())


async def test_a_cancelled_start_stops_its_agent(scripted):
    agent = scripted(agents.Hangs, at="session/new")
    async with Starter() as starter:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(starter.start, agent.runtime())
            await until(lambda: agent.noted("hanging"))
            tasks.cancel_scope.cancel()
        await until(lambda: not agent.survivors())


async def test_a_start_that_the_starters_close_overtakes_is_told_so(scripted):
    agent = scripted(agents.Hangs, at="session/new")

    async def start():
        with pytest.raises(SessionStateError, match="closed while"):
            await starter.start(agent.runtime())

    async with anyio.create_task_group() as tasks, Starter() as starter:
        tasks.start_soon(start)
        await until(lambda: agent.noted("hanging"))


async def test_a_failed_last_save_is_raised_as_the_starter_closes(agent, tmp_path):
    with pytest.raises(StoreError):
        async with Unreliable(tmp_path / "db") as store, Starter(store=store) as starter:
            await starter.start(agent.runtime())
            store.state = "down"


async def test_a_drain_lets_turns_end_cancels_the_rest_and_refuses_more(scripted):
    asking, waiting, may_end, replies = (
        scripted(agents.Asks),
        scripted(agents.WaitsForCancel),
        anyio.Event(),
        {},
    )

    async def run(name, session):
        replies[name] = await session.prompt("ping")
        with pytest.raises(SessionStateError, match="drained"):
            await session.prompt("one more")

    async def start_too_late():
        with pytest.raises(SessionStateError):
            await starter.start(asking.runtime())
        may_end.set()

    async with Starter(limit=3) as starter, anyio.create_task_group() as tasks:
        idle = await starter.start(asking.runtime())
        quick = await starter.start(asking.runtime(), permissions=lambda _: may_end.wait())
        tasks.start_soon(run, "quick", quick)
        tasks.start_soon(run, "slow", await starter.start(waiting.runtime()))
        tasks.start_soon(start_too_late)
        await until(lambda: all("session/prompt" in a.methods for a in (asking, waiting)))
        await starter.drain(1)
        assert (asking.survivors(), waiting.survivors(), bool(idle.record.closed_at)) == (
            [],
            [],
            True,
        )
        with pytest.raises(SessionStateError, match="drained"):
            await starter.start(asking.runtime())
    assert (replies["quick"].stop_reason, replies["slow"].cancelled_by) == ("end_turn", "shutdown")
    assert len(asking.noted("pid")) == 2


async def test_a_drain_waits_for_a_store_that_is_down_for_a_moment(agent, tmp_path):
    async def come_back():
        await anyio.sleep(0.2)
        store.state = "up"

    async with Unreliable(tmp_path / "db") as store, Starter(store=store) as starter:
        session, store.state = await starter.start(agent.runtime()), "down"
        await session.prompt("ping")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(come_back)
            await starter.drain(20)
        assert len(await store.list_turns(session.id)) == 1


async def test_a_drain_goes_on_when_its_caller_is_cancelled(scripted):
    async with Starter() as starter:
        session = await starter.start(scripted(agents.WaitsForCancel).runtime())
        async with session.stream("ping") as turn:
            with anyio.move_on_after(0.01):
                await starter.drain(0.2)
            with anyio.fail_after(10):
                [update async for update in turn]
    assert turn.reply.cancelled_by == "shutdown"
