"""The client's own state, when calls are abandoned, nested, or made beside busy neighbours."""

import asyncio
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import anyio
import pytest

from acp_session import (
    NegotiationError,
    RuntimeConfig,
    SessionStateError,
    Starter,
    Timeouts,
    TurnError,
    allow_all,
    connect,
    open_session,
)
from acp_session.client import updates
from acp_session.errors import ProtocolError
from acp_session.testing import StandIn
from acp_session.transport import process, rpc
from tests.support import misbehaving as agents
from tests.support.harness import PATIENCE, until

pytestmark = pytest.mark.anyio


async def abandon(work, agent):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(work)
        await until(lambda: agent.noted("hanging"))
        tasks.cancel_scope.cancel()


@pytest.mark.parametrize("with_options", [True, False])
async def test_an_abandoned_configure_that_lands_in_the_next_turn_is_drift(scripted, with_options):
    agent = scripted(agents.AnswersASetLate, with_options=with_options)
    async with agent.open(model="large") as session:
        await abandon(partial(session.configure, model="small"), agent)
        with pytest.raises(TurnError, match="from large to small"):
            await session.prompt("ping")


@pytest.mark.parametrize("in_a_child_task", [False, True])
async def test_on_update_may_prompt_its_own_session(scripted, in_a_child_task):
    replies, texts = [], []

    async def prompt():
        replies.append(await session.prompt("again"))

    async def on_update(update):
        texts.append(update.text)
        if update.text == "later" and in_a_child_task:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(prompt)
        elif update.text == "later":
            await prompt()

    async with scripted(agents.SpeaksBetweenTurns, count=3000).open(on_update=on_update) as session:
        await session.prompt("ping")
        await until(lambda: replies)
    assert "".join(texts[2:]) == replies[0].text
    assert len(texts) == 3002


async def test_a_timeout_while_a_stream_is_left_keeps_the_session_usable(scripted, anyio_backend):
    async with scripted(agents.EndsACancelSlowly).open() as session:
        timeout = asyncio.timeout(0.15) if anyio_backend == "asyncio" else None
        with suppress(TimeoutError), anyio.fail_after(None if timeout else 0.15):
            async with timeout or anyio.Lock(), session.stream("ping") as turn:
                await anext(turn)
        assert (await session.prompt("again")).stop_reason == "end_turn"


@pytest.mark.parametrize("shutdown", [0.2, PATIENCE])
async def test_on_update_gets_everything_or_the_close_says_so(scripted, shutdown):
    agent, got, raised = scripted(agents.SpeaksBetweenTurns, later=100), [], ""

    async def on_update(update):
        got.append(update)
        await anyio.sleep(0.01)

    try:
        async with agent.open(on_update=on_update, timeouts=Timeouts(shutdown=shutdown)) as session:
            await session.prompt("ping")
            await until(lambda: len(got) > 1)
    except SessionStateError as error:
        raised = str(error)
    assert f"the last {101 - len(got)} updates" in raised if shutdown < 1 else len(got) == 101


async def test_a_closed_session_that_still_prints_does_not_touch_the_next(scripted):
    async with connect(scripted(agents.PrintsForAnEarlierSession).runtime()) as agent:
        async with agent.open_session():
            pass
        async with agent.open_session() as second:
            assert (await second.prompt("ping")).text == "pong"


async def test_a_neighbours_bytes_are_not_charged_to_a_quiet_session(scripted, monkeypatch):
    monkeypatch.setattr(updates, "PAUSE_AT_BYTES", 100_000)
    monkeypatch.setattr(updates, "MOST_UNREAD_BYTES", 100_000)
    async with (
        connect(scripted(agents.StreamsToTwo).runtime()) as agent,
        agent.open_session() as quiet,
        agent.open_session() as loud,
        quiet.stream("ping") as turn,
    ):
        await loud.prompt("ping")
        assert len([update async for update in turn]) == 40


async def test_a_refusal_is_quoted_whatever_the_configuration_is_named(scripted):
    runtime = scripted(agents.RefusesWhatItOffers).runtime(name="prod: eu")
    with pytest.raises(NegotiationError) as failure:
        async with open_session(runtime, model="large"):
            pass
    assert str(failure.value) == (
        'prod: eu refused the model "large" (asked for by the call): '
        "Invalid params not in your plan"
    )


async def test_a_policy_may_be_a_plain_function(scripted):
    agent = scripted(agents.Asks)
    await agent.run(permissions=lambda request: True)
    assert agent.outcomes == ["allow_once"]


async def test_a_call_from_another_threads_loop_is_refused(agent, anyio_backend):
    async with Starter() as starter:
        session = await starter.start(agent.runtime())
        for call in (
            partial(session.prompt, "ping"),
            partial(session.configure, model="large"),
            partial(starter.start, agent.runtime()),
            session.cancel,
            session.aclose,
        ):
            with pytest.raises(SessionStateError, match="another thread"):
                await anyio.to_thread.run_sync(partial(anyio.run, call, backend=anyio_backend))
        assert (await session.prompt("ping")).text == "pong"


async def test_a_copy_of_a_stand_ins_configuration_still_runs_the_stand_in():
    stand_in = StandIn({"gpt-5.5": []}, reply="hi")
    copy = RuntimeConfig(**stand_in.runtime(kind="codex").model_dump() | {"env": {"PATH": ""}})
    async with open_session(copy) as session:
        assert ((await session.prompt("ping")).text, session.pid) == ("hi", None)


@pytest.mark.parametrize("drifts", [False, True])
async def test_nothing_is_granted_just_after_a_cancel_or_drift(scripted, drifts):
    agent = scripted(agents.AsksOnTheCancel, drifts=drifts)
    async with agent.open(model="large", permissions=allow_all) as session:
        with suppress(TurnError):
            await session.prompt("ping") if drifts else await cancel_at_once(session)
    assert agent.outcomes == ["cancelled"]


async def cancel_at_once(session):
    async with session.stream("ping"):
        await session.cancel()


async def test_the_end_of_a_secret_does_not_survive_the_cut_in_stderr(scripted):
    agent = scripted(agents.CutsASecret, kept=process._STDERR_KEPT)
    with pytest.raises(TurnError) as failure:
        async with open_session(agent.runtime(env={"MY_API_KEY": "sk-head-0123456789"})) as session:
            await session.prompt("ping")
    assert failure.value.cause.stderr == ""


async def test_text_that_was_in_the_pipe_before_a_turn_is_not_its_own(scripted):
    agent = scripted(agents.SpeaksBetweenTurns, count=1000)
    async with agent.open() as session:
        await session.prompt("ping")
        while not agent.noted("spoke"):
            time.sleep(0.01)
        assert (await session.prompt("again")).text.startswith("0 1 2")


async def test_a_cancel_during_a_restore_keeps_the_prompt_from_being_sent(scripted):
    agent = scripted(agents.Dawdles, at="session/set_config_option", nth=2)

    async def cancel():
        await until(lambda: agent.noted("hanging"))
        await session.cancel()

    async with agent.open(model="large") as session, anyio.create_task_group() as tasks:
        await session.prompt("ping")
        tasks.start_soon(cancel)
        assert (await session.prompt("again")).cancelled_by == "client"
    assert agent.methods.count("session/prompt") == 1


async def test_a_session_that_opens_after_we_stopped_waiting_is_closed(scripted):
    agent = scripted(agents.Dawdles)
    async with connect(agent.runtime()) as connected:
        await abandon(connected.open_session().__aenter__, agent)
        await until(lambda: agent.params("session/close") == [{"sessionId": "s1"}])


async def test_an_answer_that_came_while_the_loop_was_blocked_is_taken(scripted):
    # The noise keeps the reader from coming to the answer before the caller wakes.
    agent = scripted(agents.Dawdles, at="session/set_config_option", noise=60_000)

    async def block():
        while "session/set_config_option" not in agent.noted("handled"):
            time.sleep(0.01)

    async with agent.open(timeouts=Timeouts(request=0.1)) as session:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(partial(session.configure, model="large"))
            await until(lambda: agent.noted("hanging"))
            await block()
        assert session.record.model.effective == "large"


async def test_an_agent_that_leaves_too_much_unread_is_stopped(scripted, monkeypatch):
    monkeypatch.setattr(rpc, "MOST_UNSENT", 2**20)
    with pytest.raises(TurnError, match="left 1 MiB unread"):
        await scripted(agents.NeverReadsAnswers).run(timeouts=Timeouts(idle=5, shutdown=0.1))


async def test_a_few_large_unread_updates_pause_the_agent(scripted):
    agent = scripted(agents.SendsLargeChunks)
    async with agent.open() as session, session.stream("ping") as turn:
        await anyio.sleep(0.7)
        assert not agent.noted("flooded")
        assert len([update async for update in turn]) == 12


async def test_a_second_session_with_the_same_id_is_refused(scripted):
    async with connect(scripted(agents.GivesOneId).runtime()) as agent, agent.open_session() as one:
        with pytest.raises(ProtocolError, match="a second session the id s1"):
            await agent.open_session().__aenter__()
        with pytest.raises(SessionStateError, match="already open"):
            await agent.open_session(resume=one.record).__aenter__()
        assert (await one.prompt("ping")).text == "pong"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")
def test_zombies_that_no_init_reaps_do_not_hold_up_the_close(scripted):
    program = """
import anyio, ctypes, sys
from acp_session import Timeouts, open_session
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # Orphans come to us, and we never reap them.
async def main():
    async with open_session(sys.argv[1:], timeouts=Timeouts(shutdown=None)) as session:
        print((await session.prompt("ping")).text)
anyio.run(main)
"""
    argv = [sys.executable, "-c", program, *scripted(agents.LeavesAnOrphan).argv]
    assert subprocess.check_output(argv, timeout=PATIENCE) == b"pong\n"
