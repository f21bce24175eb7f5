"""A store that can be made to fail, and processes that write to one."""

import subprocess
import sys
from contextlib import AsyncExitStack
from datetime import UTC, datetime

import anyio
import pytest

from acp_session import EffortOffer, ModelOffer, Offers, SessionRecord, SqliteStore
from acp_session.cli import setup
from acp_session.testing import StoreContract
from tests.support.harness import ROOT

MODELS = [f"m{writer}-{turn}" for writer in range(8) for turn in range(5)]


class Unreliable(SqliteStore):
    state = "up"

    async def save_record(self, record):
        if self.state == "down":
            raise OSError("the disk is gone")
        if self.state == "stuck":
            await anyio.sleep_forever()
        await super().save_record(record)


def open_store(place):
    return setup.store({"store": str(place)})


def record(id):
    now = datetime.now(UTC)
    return SessionRecord(id=id, session_id=id, created_at=now, updated_at=now, cwd="/project")


def sighting(seen):
    low, now = (EffortOffer(id="low", name="Low"),), datetime.now(UTC)
    models = [ModelOffer(id=id, name=id, efforts=low if id == seen else None) for id in MODELS]
    return Offers(configuration="shared", kind="codex", models=models, seen_at=now)


def writer(place, name):
    argv = [sys.executable, "-m", __spec__.name, str(place), name]
    return subprocess.Popen(argv, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


async def write(place, name):
    async with open_store(place) as store:
        print(flush=True)
        sys.stdin.read()
        for model in MODELS:
            if model.startswith(name):
                await store.learn(sighting(model))
        while name == "until killed":
            await store.learn(sighting(MODELS[0]))
            await store.save_record(record(str(anyio.current_time())))
            print(flush=True)


class OurStoreContract(StoreContract):
    """The contract, and tests across processes, for a store at the fixture `place`."""

    @pytest.fixture
    async def open_store(self, place):
        async with AsyncExitStack() as stack:

            def open_in_scope(scope):
                store = open_store(place).scoped(scope)
                stack.push_async_exit(store)
                return store

            yield open_in_scope

    def test_eight_processes_learning_at_once_lose_nothing(self, place):
        writers = [writer(place, f"m{number}") for number in range(8)]
        for process in writers:
            process.stdout.readline()
        for process in writers:
            process.stdin.close()
        for process in writers:
            with process:
                assert process.wait() == 0
        offers, _ = anyio.run(contents, place)
        assert [model.id for model in offers.models if model.efforts] == MODELS

    def test_a_process_killed_while_writing_leaves_a_whole_store(self, place):
        for killed, saves in enumerate((3, 7), 1):
            with writer(place, "until killed") as process:
                process.stdin.close()
                for _ in range(saves + 1):
                    process.stdout.readline()
                process.kill()
            offers, records = anyio.run(contents, place)
            assert (len(offers.models), len(records) >= 3 * killed) == (len(MODELS), True)


async def contents(place):
    async with open_store(place) as store:
        return await store.offers("shared"), await store.list_records(1000)


if __name__ == "__main__":
    anyio.run(write, *sys.argv[1:])
