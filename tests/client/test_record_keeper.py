import asyncio
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import anyio
import pytest
from structlog.testing import capture_logs

from acp_session import (
    AgentError,
    ConfigurationError,
    NegotiationError,
    SessionRecord,
    SessionStateError,
    SqliteStore,
    Starter,
    StoreError,
    Timeouts,
    TurnError,
    open_session,
    read_offers,
)
from acp_session.store import save_queue
from acp_session.testing import StandIn, Step, demo_offers
from tests.store.fleet import eventually
from tests.support import misbehaving as agents
from tests.support.harness import until
from tests.support.scenarios import RELEASED
from tests.support.stores import Unreliable

pytestmark = pytest.mark.anyio


@pytest.fixture
async def store(tmp_path):
    async with Unreliable(tmp_path / "db") as store:
        yield store


def efforts(offers):
    return {m.id: m.efforts and [effort.id for effort in m.efforts] for m in offers.models}


async def test_the_record_is_saved_after_negotiation_each_turn_and_the_close(scripted, store):
    async with scripted(agents.Drifts).open(
        model="large", on_drift="record", store=store
    ) as session:
        assert await store.list_records() == [session.record]
        await session.prompt("ping")
        assert await store.list_records() == [session.record]
    assert (await store.find_record(session.id)).changes == session.record.changes != ()


async def test_a_failed_negotiation_still_teaches_what_it_saw(agent, store):
    with pytest.raises(NegotiationError):
        await agent.run(model="plain", effort="high", store=store)
    assert efforts(await store.offers("scripted")) == {
        "small": ["low", "medium"],
        "large": None,
        "plain": (),
    }
    assert [record.failure for record in await store.list_records()] == ["no_option"]


async def test_an_argv_teaches_no_configuration(agent, store):
    async with open_session(agent.argv, store=store) as session:
        assert session.offers.models
    assert (await store.offers("scripted")).models == ()
    assert (await store.list_records())[0].configuration is None


async def test_learned_offers_never_refuse_a_run(agent, scripted, store):
    await agent.run(store=store)
    assert (await scripted(efforts={"new": []}).run(model="new", store=store)).text == "pong"
    assert efforts(await store.offers("scripted")) == {"new": ()}


@pytest.mark.parametrize(
    ("state", "words"), [("down", "the disk is gone"), ("stuck", "did not answer")]
)
async def test_a_failed_first_save_fails_the_start(agent, store, state, words):
    store.state = state
    with pytest.raises(StoreError, match=words):
        await agent.run(store=store, timeouts=Timeouts(request=0.3 if state == "stuck" else 30))
    assert "session/prompt" not in agent.methods


async def test_a_later_failure_interrupts_nothing_and_is_raised_at_the_close(agent, store):
    replies = []
    with pytest.raises(StoreError, match="the disk is gone"):
        async with agent.open(store=store) as session:
            store.state = "down"
            replies += [(await session.prompt("ping")).text for _ in range(2)]
    assert replies == ["pong", "pong"]


async def test_a_failure_that_no_longer_stands_is_not_raised(agent, store):
    async with agent.open(store=store) as session:
        store.state = "down"
        with pytest.raises(StoreError, match="the disk is gone"):
            await session.configure(model="large")
        store.state = "up"
    assert (await store.find_record(session.id)).model.passed == "large"


async def test_a_stores_failure_hides_no_other_error(scripted, store):
    with pytest.raises(TurnError):
        async with scripted(agents.FailsInData).open(store=store) as session:
            store.state = "down"
            await session.prompt("ping")


async def test_reading_offers_walks_the_models_and_sends_no_prompt(scripted, store):
    agent, progress = scripted(agents.RefusesWhatItOffers, refused=["plain"]), []
    runtime = agent.runtime(model="withdrawn", effort="high")
    offers = await read_offers(
        runtime, store=store, on_progress=lambda *count: progress.append(count)
    )
    assert efforts(offers) == {
        "small": ["low", "medium"],
        "large": ["low", "medium", "high", "xhigh"],
        "plain": None,
    }
    assert (await store.offers("scripted"), await store.list_records()) == (offers, [])
    assert (progress, "session/prompt" in agent.methods) == ([(1, 3), (2, 3), (3, 3)], False)


async def test_without_sign_in_offers_come_from_session_options(scripted, store):
    await read_offers(scripted(agents.WantsSignIn).runtime(), store=store)
    assert efforts(await store.offers("scripted")) == {
        "small": ["low", "medium"],
        "large": None,
        "plain": None,
    }


class HostsOwn:
    """The six methods, and no more."""

    scope = "default"

    def __init__(self):
        self.given = []

    async def save_record(self, record):
        self.given.append(record)

    async def find_record(self, id):
        newest_first = self.given[::-1]
        found = [r for r in newest_first if r.id == id]
        return next(iter(found + [r for r in newest_first if r.session_id == id]), None)

    async def learn(self, seen):
        pass


async def test_a_hosts_own_store_gets_each_turn_and_resumes_the_latest_good_record(agent):
    store = HostsOwn()
    async with agent.open(model="large", effort="low", store=store) as first:
        for _ in range(2):
            await first.prompt("ping")
    await agent.run(resume=first.record.id, effort="high", store=store)
    with pytest.raises(NegotiationError):
        await agent.run(resume=first.record.id, effort="nope", store=store)
    assert (await agent.record(resume=first.record.id, store=store)).effort.passed == "high"
    assert sorted({r.last_turn.number for r in store.given if r.last_turn}) == [1, 2, 3]


@pytest.mark.parametrize(
    ("behaviour", "fields", "failure"),
    [
        (agents.Scripted, {"command": ["no-such-command"]}, "command_not_found"),
        (agents.WantsSignIn, {}, "sign_in_needed"),
        (agents.StaysPut, {}, "not_applied"),
    ],
)
async def test_a_failed_start_is_saved_and_never_resumed(
    scripted, store, behaviour, fields, failure
):
    agent = scripted(behaviour)
    with pytest.raises((AgentError, NegotiationError)):
        async with open_session(agent.runtime(**fields), model="large", store=store):
            pass
    [record] = await store.list_records()
    assert (record.failure, record.model.requested, bool(record.closed_at)) == (
        failure,
        "large",
        True,
    )
    with pytest.raises(ConfigurationError, match="failed to start"):
        await agent.run(resume=record.id, store=store)


async def test_each_turn_has_its_own_cost():
    script = [[Step.say("x"), Step.report_usage(1, 1, cost=so_far)] for so_far in (0.1, 0.4)]
    async with open_session(StandIn({"m": []}, script=script).runtime()) as session:
        costs = []
        for _ in range(2):
            reply = await session.prompt("ping")
            costs.append((reply.cost.amount, session.record.last_turn.cost.amount))
    assert costs == [(0.1, 0.1), (0.4, 0.3)]


async def test_a_conversation_is_open_once_and_at_once_again_when_its_process_dies(agent):
    earlier = await agent.record()
    program = """
import anyio, sys
from acp_session import Kind, RuntimeConfig, SessionRecord, open_session
async def main():
    runtime = RuntimeConfig(kind=Kind(name="scripted"), command=sys.argv[2:])
    async with open_session(runtime, resume=SessionRecord.model_validate_json(sys.argv[1])):
        print(flush=True)
        await anyio.sleep(60)
anyio.run(main)
"""
    argv = [sys.executable, "-c", program, earlier.model_dump_json(), *agent.argv]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        try:
            with pytest.raises(SessionStateError, match="already open"):
                await agent.record(resume=earlier)
        finally:
            other.kill()
    async with agent.open(resume=earlier) as session:
        for record in (earlier, session.record):
            with pytest.raises(SessionStateError, match="already open"):
                await agent.record(resume=record)
        assert (await session.prompt("ping")).text == "pong"


@pytest.mark.parametrize("in_a_starter", [False, True])
async def test_a_locked_store_holds_up_no_turn_and_no_cancellation_and_loses_nothing(
    agent, store, tmp_path, anyio_backend, in_a_starter
):
    async def run(cancel):
        async with Starter() if in_a_starter else agent.open(store=store) as session:
            if in_a_starter:
                session = await session.start(agent.runtime(), store=store)
            other.execute("BEGIN IMMEDIATE")
            for _ in range(3):
                await session.prompt("ping")
            async with SqliteStore(tmp_path / "healthy") as healthy:
                await agent.run(store=healthy)
            cancel()
            await anyio.sleep_forever()

    # Nothing frees the lock before the end, so whatever waited for it would fail.
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as other:
        if anyio_backend == "asyncio":
            with suppress(asyncio.CancelledError):
                await asyncio.create_task(run(lambda: asyncio.current_task().cancel()))
        else:
            with anyio.CancelScope() as scope:
                await run(scope.cancel)
    await store.aclose()
    [record] = await store.list_records()
    assert ([t.number for t in await store.list_turns(record.id)], bool(record.closed_at)) == (
        [1, 2, 3],
        True,
    )


async def test_turns_that_a_store_missed_are_saved_when_it_is_back(agent, store):
    async with agent.open(store=store) as session:
        store.state = "down"
        for _ in range(2):
            await session.prompt("ping")
        store.state = "up"
    assert [turn.number for turn in await store.list_turns(session.id)] == [1, 2]


async def test_the_first_releases_record_opens_whole_and_resumes():
    text = (RELEASED / "record.json").read_text().strip()
    record = SessionRecord.model_validate_json(text)
    assert record.model_dump_json(exclude_unset=True) == text
    async with open_session(StandIn(demo_offers()).runtime(), resume=record) as session:
        await session.prompt("ping")
    assert (session.record.effort.passed, session.record.last_turn.number) == ("xhigh", 1)


async def test_every_event_has_the_records_id_and_labels(scripted):
    agent = scripted(agents.Stops, result={"stopReason": "end_turn", "usage": {"totalTokens": 6}})
    with capture_logs() as events:
        async with agent.open(model="large", labels={"run": "42"}) as session:
            await session.configure(effort="high")
            await session.prompt("ping")
    assert {(e["record"], e["labels"]["run"]) for e in events} == {(session.record.id, "42")}
    [ended] = [event for event in events if event["event"] == "turn_ended"]
    assert [ended[key] for key in ("model", "effort", "tokens", "reason")] == [
        "large",
        "high",
        6,
        None,
    ]
    assert ended["duration"] > 0


async def test_a_conversation_that_went_on_while_the_agent_started_is_not_resumed_stale(
    agent, scripted, store
):
    slow = scripted(agents.Dawdles, at="initialize")

    async def resume():
        with pytest.raises(SessionStateError, match="gone on since"):
            await slow.run(resume=first.record.id, store=store)

    async with anyio.create_task_group() as tasks, agent.open(store=store) as first:
        tasks.start_soon(resume)
        await until(lambda: slow.noted("hanging"))
        os.kill(pid := slow.noted("pid")[0], signal.SIGSTOP)
        await first.configure(model="large")
        await first.aclose()
        os.kill(pid, signal.SIGCONT)


async def test_a_failed_save_is_tried_again_by_itself(agent, store, monkeypatch):
    monkeypatch.setattr(save_queue, "RETRY_EVERY", 0.01)
    async with agent.open(store=store) as session:
        store.state = "down"
        await session.prompt("ping")
        store.state = "up"
        await eventually(lambda: store.list_turns(session.id))


async def test_a_change_between_turns_is_saved_at_once(scripted):
    store = HostsOwn()
    async with scripted(agents.ChangesAfterATurn).open(store=store) as session:
        await session.prompt("ping")
        await until(lambda: store.given[-1].mode.effective == "plan")


async def test_what_a_slow_store_of_the_hosts_has_not_taken_at_a_cancel_is_logged_as_lost(agent):
    store = HostsOwn()
    with capture_logs() as events, anyio.CancelScope() as scope:
        async with agent.open(store=store) as session:
            store.save_record = lambda _: anyio.sleep_forever()
            for _ in range(2):
                await session.prompt("ping")
            scope.cancel()
            await anyio.sleep_forever()
    assert [event["turns"] for event in events if event["event"] == "saves_lost"] == [[1, 2]]


async def test_a_conversation_stays_claimed_until_its_last_turns_are_saved(agent, store, tmp_path):
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as other:
        with anyio.CancelScope() as scope:
            async with agent.open(store=store) as first:
                other.execute("BEGIN IMMEDIATE")
                await first.prompt("ping")
                scope.cancel()
                await anyio.sleep_forever()
        async with SqliteStore(tmp_path / "db") as second:
            with pytest.raises(SessionStateError, match="still being saved"):
                await agent.run(resume=first.record.id, store=second)
    await agent.run(resume=first.record.id, store=store)
    assert [turn.number for turn in await store.list_turns(first.record.id)] == [1, 2]


async def test_a_hosts_own_store_gets_a_lost_turn_at_the_next_resume(scripted, agent):
    store = HostsOwn()
    async with scripted(agents.WaitsForCancel).open(store=store) as session, session.stream("ping"):
        await until(lambda: store.given[-1].running_turn)
    while store.given[-1].running_turn is None:
        store.given.pop()
    await agent.run(resume=store.given[-1].id, store=store)
    turns = {(r.last_turn.number, r.last_turn.failure) for r in store.given if r.last_turn}
    assert turns == {(1, "agent_lost"), (2, None)}
