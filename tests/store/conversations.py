"""What both of our stores do beyond the contract, for a store at the fixture `place`."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from acp_session import ConfigurationError, StoreError, open_session
from acp_session.store import schema
from acp_session.testing import StandIn, demo_offers
from tests.support.harness import ROOT
from tests.support.stores import open_store, record

NOW = datetime.now(UTC)


def runtime():
    return StandIn(demo_offers()).runtime()


async def change(store, statement):
    await store._database.run(lambda sql: sql(statement), writes=True)


async def effort_on_resuming(id, store):
    async with open_session(runtime(), resume=id, store=store) as session:
        return session.record.effort.passed


class Conversations:
    """`released_place` is a store that the first release wrote."""

    @pytest.fixture
    async def store(self, place):
        async with open_store(place) as store:
            yield store

    async def test_any_id_resumes_the_latest_pins_and_lists_every_turn(self, store):
        async with open_session(runtime(), effort="low", store=store) as first:
            await first.prompt("one")
        async with open_session(runtime(), resume=first.record.id, store=store) as second:
            assert second.record.last_turn is None
            await second.configure(effort="high")
            await second.prompt("two")
        for id in (first.record.id, first.id, second.record.id):
            turns = await store.list_turns(id)
            assert [(turn.number, turn.effort.passed) for turn in turns] == [
                (1, "low"),
                (2, "high"),
            ]
        for earlier in (first.record.id, first.id, first.record):
            assert await effort_on_resuming(earlier, store) == "high"

    async def test_lineage_beats_a_clock_that_is_five_minutes_behind(self, store):
        async with open_session(runtime(), effort="low", store=store) as first:
            pass
        async with open_session(runtime(), resume=first.record, effort="high") as second:
            pass
        behind = dict.fromkeys(("created_at", "updated_at"), NOW - timedelta(minutes=5))
        await store.save_record(second.record.model_copy(update=behind))
        assert await effort_on_resuming(first.id, store) == "high"

    async def test_of_overlapping_resumes_the_one_that_went_further_wins(self, store):
        async with open_session(runtime(), effort="low", store=store) as first:
            pass
        for effort, turns in (("high", 2), ("medium", 1)):
            async with open_session(runtime(), resume=first.record, effort=effort) as other_host:
                for _ in range(turns):
                    await other_host.prompt("ping")
            await store.save_record(other_host.record)
        assert await effort_on_resuming(first.record.id, store) == "high"

    async def test_records_come_by_label_and_in_pages(self, store):
        for n in range(9):
            labels = {"team": "é\0" * 4000, "odd": str(n % 2)}
            await store.save_record(
                record(f"r{n}").model_copy(update={"labels": labels, "created_at": NOW})
            )
        asked = {"team": "é\0" * 4000, "odd": "1"}
        first = await store.list_records(3, labels=asked)
        second = await store.list_records(3, labels=asked, before=first[-1])
        assert [r.id for r in first + second] == ["r7", "r5", "r3", "r1"]
        assert (
            await store.list_records(labels={"odd": "2"})
            == await store.list_records(before=NOW)
            == []
        )
        assert await store.scoped("other").list_records(labels=asked) == []

    async def test_old_records_go_with_their_turns(self, store):
        async with open_session(runtime(), store=store, labels={"a": "b"}) as first:
            await first.prompt("one")
        between = datetime.now(UTC)
        async with open_session(runtime(), resume=first.record, store=store) as second:
            await second.prompt("two")
        assert await store.scoped("other").delete_records(before=between) == 0
        assert await store.delete_records(before=between) == 1
        assert await store.list_records(labels={"a": "b"}) == [second.record]
        assert [turn.number for turn in await store.list_turns(second.id)] == [2]
        with pytest.raises(ConfigurationError, match="time zone"):
            await store.delete_records(before=datetime.now())

    async def test_damaged_offers_are_learned_again(self, store):
        for _ in range(2):
            async with open_session(runtime(), store=store):
                assert len((await store.offers("demo")).models) == 12
            await change(store, "UPDATE acp_session_offers SET offers = '{'")
        assert (await store.offers_by_kind("demo")).models == ()

    @pytest.mark.parametrize("text", ["{", '{"format_version": 99}'])
    async def test_a_listing_shows_the_rest_and_says_what_it_skipped(self, store, text):
        for id in "abcd":
            await store.save_record(record(id))
        await change(store, f"UPDATE acp_session_records SET record = '{text}' WHERE id = 'c'")
        listed = await store.list_records(2)
        assert ([r.id for r in listed], listed.skipped) == (["d", "b"], ["c"])

    async def test_half_a_character_is_our_own_error(self, store):
        for call in (store.find_record, lambda id: store.save_record(record(id))):
            with pytest.raises(StoreError, match="half a character"):
                await call("\ud83d")

    async def test_the_first_releases_store_opens_whole_and_resumes(self, released_place):
        async with open_store(released_place) as store:
            *_, first = records = await store.list_records(labels={"run": "42"})
            assert [r.effort.passed for r in records] == ["xhigh", "high", "low"]
            assert len((await store.offers("demo")).models) == 12
            assert len(await store.scoped("other").list_records()) == 1
            assert await effort_on_resuming(first.id, store) == "xhigh"

    async def test_a_migration_that_fails_changes_nothing(self, released_place, monkeypatch):
        async with open_store(released_place) as store:
            with monkeypatch.context() as patch, pytest.raises(StoreError):
                patch.setattr(schema, "_INDEXES_2", ("no SQL",))
                await store.list_records()
            assert len(await store.list_records()) == 3

    def test_twenty_processes_migrate_at_once(self, released_place):
        program = """
import anyio, os, sys
from acp_session.cli.setup import store
async def main():
    async with store({"store": sys.argv[1]}) as opened:
        assert len(await opened.list_records(labels={"run": "42"})) == 3
children = []
for _ in range(20):
    if (child := os.fork()) == 0:
        anyio.run(main)
        os._exit(0)
    children.append(child)
sys.exit(any([os.waitpid(child, 0)[1] for child in children]))
"""
        assert subprocess.run([sys.executable, "-c", program, str(released_place)]).returncode == 0

    def test_forked_workers_see_their_own_scope_and_lose_nothing(self, place):
        """The parent closes its store while they write, which in SQLite deletes the journal."""
        program = """
import anyio, os, sys
from tests.support.stores import open_store, record
store = open_store(sys.argv[1])
async def work(scope, numbers):
    for n in numbers:
        await store.scoped(scope).save_record(record(f"{scope}{n}"))
        assert {r.id[0] for r in await store.scoped(scope).list_records()} == {scope}
anyio.run(work, "p", range(2))
(has_begun, begin), (may_go_on, go_on), children = os.pipe(), os.pipe(), []
for scope in "ab":
    if (child := os.fork()) == 0:
        try:
            anyio.run(work, scope, range(20))
        finally:
            os.write(begin, b"x"), os.read(may_go_on, 1)
        anyio.run(work, scope, range(20, 40))
        os._exit(0)
    children.append(child)
os.read(has_begun, 1), os.read(has_begun, 1)
anyio.run(work, "p", range(2, 4))
anyio.run(store.aclose)
os.write(go_on, b"xx")
assert not any([os.waitpid(child, 0)[1] for child in children])
print([len(anyio.run(store.scoped(scope).list_records, 99)) for scope in "abp"])
"""
        argv = [sys.executable, "-c", program, str(place)]
        assert subprocess.check_output(argv, cwd=ROOT, timeout=60) == b"[40, 40, 4]\n"
