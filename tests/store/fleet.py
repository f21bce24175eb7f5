"""What both of our stores do for several hosts, and for an audit."""

import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from itertools import combinations
from random import Random

import anyio
import pytest

from acp_session import (
    ConfigurationError,
    Cost,
    SessionStateError,
    Setting,
    StoreError,
    TurnRecord,
    Usage,
    open_session,
)
from acp_session.store.open_conversations import OPEN_CONVERSATIONS
from acp_session.store.writer import Writer
from acp_session.testing import StandIn, Step, demo_offers
from tests.support import misbehaving as agents
from tests.support.harness import ROOT, until
from tests.support.stores import open_store, record, sighting

START = datetime(2027, 1, 1, tzinfo=UTC)
ODD_ROLE = "é'; -- %s ? \0" + "x" * 5000
VERDICTS = ["held", "differed", "unproven", "unpinned"]
WORKER = """
import anyio, sys
from acp_session import Role, open_session
from acp_session.testing import StandIn, Step
from tests.support.stores import open_store
async def main():
    runtime = StandIn({"m": []}, script=[[Step.say("x")], [Step.stall()]]).runtime()
    async with open_session(runtime, model="m", role=Role("r"), store=open_store(sys.argv[1])) as s:
        print(s.record.id, flush=True)
        await s.prompt("one")
        await s.prompt("two")
anyio.run(main)
"""


def runtime():
    return StandIn(demo_offers()).runtime()


@asynccontextmanager
async def on_another_host(session, runtime, **keywords):
    OPEN_CONVERSATIONS.release(session.record.conversation)
    async with open_session(runtime, resume=session.record.id, **keywords) as resumed:
        yield resumed


async def endings(store, id):
    return [(turn.number, turn.failure) for turn in await store.list_turns(id)]


async def eventually(ask):
    with anyio.fail_after(20):
        while not await ask():
            await anyio.sleep(0.01)


async def has_begun(store, session):
    return (await store.find_record(session.record.id)).running_turn


async def many_turns(store):
    """Each turn with its labels. Several begin in the same minute."""
    chance, saved = Random(1), []
    for n in range(12):
        role = chance.choice([None, "reviewer", ODD_ROLE])
        labels = {"team": chance.choice("ab"), "%": chance.choice("xy")}
        for number in range(1, 6):
            time = START + timedelta(minutes=chance.randrange(20))
            turn = TurnRecord(
                number=number,
                record_id=f"r{n}",
                role=role,
                started_at=time,
                ended_at=time,
                model=Setting(passed=chance.choice(["m", None])),
                effort=Setting(passed="high"),
                mode=Setting(),
                usage=chance.choice([None, Usage(total_tokens=3_000_000_000)]),
                cost=chance.choice(
                    [None, *(Cost(amount=0.25, currency=c) for c in ("USD", "EUR"))]
                ),
                verdict=chance.choice(VERDICTS),
            )
            fields = {"role": role, "labels": labels, "last_turn": turn, "turn_count": number}
            await store.save_record(record(f"r{n}").model_copy(update=fields))
            saved.append((turn, labels))
    return saved


class Fleet:
    """It takes the fixtures of `Conversations`, and `store_of_0_2`, which that release wrote."""

    async def test_every_mix_of_filters_finds_the_same_turns_as_a_plain_search(self, store):
        saved, early, late = (
            await many_turns(store),
            *(START + timedelta(minutes=m) for m in (4, 15)),
        )
        filters = {
            "since": (early, lambda turn, _: turn.started_at >= early),
            "until": (late, lambda turn, _: turn.started_at < late),
            "role": (ODD_ROLE, lambda turn, _: turn.role == ODD_ROLE),
            "labels": ({"team": "a", "%": "x"}, lambda _, labels: [*labels.values()] == ["a", "x"]),
            "verdict": ("differed", lambda turn, _: turn.verdict == "differed"),
        }
        for names in (names for n in range(6) for names in combinations(filters, n)):
            wanted = [t for t, labels in saved if all(filters[n][1](t, labels) for n in names)]
            wanted.sort(key=lambda t: (t.started_at, t.record_id, t.number), reverse=True)
            found, asked = [], {name: filters[name][0] for name in names}
            while page := await store.find_turns(7, before=found[-1] if found else None, **asked):
                found += page
            assert found == wanted, names
        assert await store.scoped("other").find_turns() == []
        assert await store.scoped("other").summarize() == []

    async def test_a_summary_adds_up_each_role_model_and_effort(self, store):
        saved, since = await many_turns(store), START + timedelta(minutes=4)
        chosen = [t for t, labels in saved if t.started_at >= since and labels["team"] == "a"]
        summary = await store.summarize(since=since, labels={"team": "a"})
        assert sum(row.turns for row in summary) == len(chosen) > len(summary) > 2
        for row in summary:
            turns = [t for t in chosen if (t.role, t.model.passed) == (row.role, row.model)]
            verdicts, paid = [t.verdict for t in turns], [t.cost.currency for t in turns if t.cost]
            assert [row.held, row.differed, row.unproven] == [*map(verdicts.count, VERDICTS[:3])]
            assert row.tokens == sum(t.usage.total_tokens for t in turns if t.usage)
            assert row.cost == {currency: 0.25 * paid.count(currency) for currency in paid}
            assert (row.effort, row.without_cost) == ("high", len(turns) - len(paid))
        await store.delete_records(before=datetime.now(UTC))
        assert await store.summarize() == await store.find_turns() == []

    @pytest.mark.parametrize(
        "wrong",
        [
            {"since": datetime.now()},
            {"verdict": "'"},
            {"labels": {"a": 1}},
            {"before": START},
            {"verdict": []},
            {"role": 1},
            {"limit": None},
            {"labels": ["a"]},
        ],
    )
    async def test_a_wrong_filter_is_refused(self, store, wrong):
        with pytest.raises(ConfigurationError):
            await store.find_turns(**wrong)

    async def test_a_retired_configuration_is_forgotten(self, store):
        for scope in (store, store.scoped("other")):
            await scope.learn(sighting(None))
        await store.forget_offers("shared")
        assert (await store.offers_by_kind("codex")).models == ()
        assert (await store.scoped("other").offers("shared")).models

    async def test_a_turn_whose_worker_is_killed_is_entered_as_lost(self, store, place):
        async def is_in_the_second():
            running = (await store.find_record(id)).running_turn
            return running and running.number == 2

        argv = [sys.executable, "-c", WORKER, str(place)]
        with subprocess.Popen(argv, cwd=ROOT, stdout=subprocess.PIPE, text=True) as worker:
            try:
                id = worker.stdout.readline().strip()
                await eventually(is_in_the_second)
            finally:
                worker.kill()
        for _ in range(2):
            async with open_session(
                StandIn({"m": []}).runtime(), resume=id, store=store
            ) as session:
                await session.prompt("ping")
        assert await endings(store, id) == [(1, None), (2, "agent_lost"), (3, None), (4, None)]
        [lost] = await store.find_turns(verdict="unproven")
        assert (lost.record_id, lost.role, lost.model.passed, lost.cost) == (id, "r", "m", None)

    async def test_a_resume_on_another_host_takes_the_conversation_over(self, store, agent):
        async with agent.open(store=store) as older:
            await older.prompt("one")
            with pytest.raises(Exception, match="nope"):
                async with on_another_host(older, agent.runtime(), store=store, model="nope"):
                    pass
            await older.prompt("a start that failed took nothing over")
            async with on_another_host(older, agent.runtime(), store=store) as newer:
                await newer.prompt("three")
            with pytest.raises(SessionStateError, match="another host"):
                await older.prompt("never sent")
        assert len(agent.params("session/prompt")) == 3
        assert await endings(store, older.id) == [(1, None), (2, None), (3, None)]

    async def test_a_turn_that_ends_after_it_was_entered_as_lost_is_put_right(self, store):
        stalling = StandIn(demo_offers(), script=[[Step.stall()]]).runtime()
        async with open_session(stalling, store=store) as older, older.stream("one"):
            await eventually(lambda: has_begun(store, older))
            async with on_another_host(older, runtime(), store=store) as newer:
                await newer.prompt("two")
            assert await endings(store, older.id) == [(1, "agent_lost"), (2, None)]
        assert await endings(store, older.id) == [(1, None), (2, None)]
        assert [row.turns for row in await store.summarize()] == [2]

    async def test_of_two_hosts_that_resume_at_once_one_is_refused(self, store, agent, scripted):
        first, slow = await agent.record(store=store), scripted(agents.Dawdles, at="session/resume")

        async def resume_slowly():
            with pytest.raises(SessionStateError, match="gone on since"):
                await slow.run(resume=first.id, store=store)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(resume_slowly)
            await until(lambda: slow.noted("hanging"))
            os.kill(pid := slow.noted("pid")[0], signal.SIGSTOP)
            OPEN_CONVERSATIONS.release(first.conversation)
            async with agent.open(resume=first.id, store=store) as quick:
                os.kill(pid, signal.SIGCONT)
                await until(lambda: not slow.survivors())
                await quick.prompt("ping")
        assert (await store.latest_record(first.id)).id == quick.record.id

    async def test_a_resume_that_fails_at_the_last_step_takes_nothing_over(
        self, store, monkeypatch
    ):
        async def fail(*_):
            raise StoreError("down")

        async with open_session(runtime(), store=store) as older:
            with monkeypatch.context() as patch, pytest.raises(StoreError):
                patch.setattr(Writer, "take_over", fail)
                await on_another_host(older, runtime(), store=store).__aenter__()
            await older.prompt("ping")
        assert (await store.latest_record(older.id)).id == older.record.id

    async def test_a_turn_that_begins_while_a_resume_starts_refuses_it(self, store, monkeypatch):
        take_over = Writer.take_over

        async def after_a_turn_has_begun(*arguments):
            await turns.enter_async_context(older.stream("wait"))
            await eventually(lambda: has_begun(store, older))
            return await take_over(*arguments)

        monkeypatch.setattr(Writer, "take_over", after_a_turn_has_begun)
        async with open_session(runtime(), store=store) as older, AsyncExitStack() as turns:
            with pytest.raises(SessionStateError, match="gone on since"):
                await on_another_host(older, runtime(), store=store).__aenter__()

    async def test_turns_of_a_host_that_was_cut_off_get_numbers_of_their_own(
        self, store, place, monkeypatch
    ):
        def cut_off(*_, **__):
            raise StoreError("cut off")

        async with open_store(place) as theirs, open_session(runtime(), store=theirs) as older:
            with monkeypatch.context() as patch:
                patch.setattr(theirs._database, "submit", cut_off)
                async with on_another_host(older, runtime(), store=store) as newer:
                    await newer.prompt("ping")
                for _ in range(2):
                    await older.prompt("ping")
        await store.save_record(older.record)
        async with open_session(runtime(), resume=older.id, store=store) as last:
            await last.prompt("ping")
        whose = [session.record.id for session in (newer, older, older, last)]
        turns = await store.list_turns(older.id)
        assert [(turn.number, turn.record_id) for turn in turns] == list(enumerate(whose, 1))
        assert last.record.turn_count == 4

    async def test_the_second_releases_store_opens_whole_and_can_be_audited(self, store_of_0_2):
        async with open_store(store_of_0_2) as store:
            second, first = await store.list_records(labels={"run": "42"})
            turns = await store.list_turns(first.id)
            assert [(t.number, t.record_id, t.role, t.failure, t.verdict) for t in turns] == [
                (1, first.id, "reviewer", None, "unproven"),
                (2, first.id, "reviewer", "drifted", "differed"),
                (3, first.id, "reviewer", "rate_limited", "unproven"),
                (4, second.id, second.role, None, "differed"),
            ]
            assert (
                turns[-1].model_copy(update={"record_id": None, "role": None}) == second.last_turn
            )
            assert await store.find_turns(labels={"run": "42"}) == turns[::-1]
            assert sum(row.cost.get("USD", 0) for row in await store.summarize()) == 0.75
            assert len(await store.scoped("other").find_turns()) == 1
            async with open_session(runtime(), resume=first.id, store=store) as session:
                await session.prompt("ping")
            assert len(await store.list_turns(first.id)) == session.record.turn_count == 5

    @pytest.mark.parametrize("columns", [6, 10])
    async def test_an_earlier_releases_save_is_refused_after_the_migration(self, store, columns):
        values = ("default", "r", "s", 1.0, 1.0, "{}", "r", 0, 0, 0)[:columns]
        save = f"INSERT INTO acp_session_records VALUES ({', '.join('?' * columns)})"
        with pytest.raises(StoreError):
            await store._database.run(lambda sql: sql(save, *values), writes=True)
