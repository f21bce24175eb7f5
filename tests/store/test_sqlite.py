import shutil
import sqlite3
from contextlib import closing

import anyio
import pytest

from acp_session import SqliteStore, StoreError
from tests.store.conversations import Conversations
from tests.store.fleet import Fleet
from tests.support.scenarios import RELEASED, RELEASES
from tests.support.stores import OurStoreContract, record, sighting

pytestmark = pytest.mark.anyio


@pytest.fixture
def place(tmp_path):
    return tmp_path / "new folder" / "store?.sqlite"


@pytest.fixture
def released_place(tmp_path):
    return shutil.copy(RELEASED / "store.sqlite", tmp_path)


@pytest.fixture
def store_of_0_2(tmp_path):
    return shutil.copy(RELEASES / "0.2.0/store.sqlite", tmp_path)


class TestSqlite(OurStoreContract, Conversations, Fleet):
    pass


def change(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(sql)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: path.write_text("x"), "not a database"),
        (lambda path: path.write_text("my notes\n" * 1000), "not a database"),
        (lambda path: change(path, "CREATE TABLE mine (x)"), "another program's database"),
        (None, "newer release"),
    ],
)
async def test_what_is_not_ours_to_read_is_refused_and_left_untouched(tmp_path, make, words):
    path = tmp_path / "file"
    if make:
        make(path)
    else:
        async with SqliteStore(path) as store:
            await store.save_record(record("r"))
        change(path, "UPDATE acp_session_format SET version = 99")
    before = path.read_bytes()
    with pytest.raises(StoreError, match=words):
        await SqliteStore(path).save_record(record("r"))
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


async def test_waiting_for_a_lock_does_not_block_the_loop(place):
    async with SqliteStore(place) as store:
        await store.save_record(record("r"))
        with closing(sqlite3.connect(place, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(store.learn, sighting(None))
                await anyio.sleep(0.1)
                other.execute("COMMIT")
        assert (await store.offers("shared")).models


async def test_scopes_may_share_a_connection(place):
    async with SqliteStore(place, scope="a") as store:
        await store.scoped("b").save_record(record("r"))
        assert (await store.find_record("r"), (await store.scoped("b").find_record("r")).id) == (
            None,
            "r",
        )


async def test_reading_makes_no_file(place):
    async with SqliteStore(place) as store:
        assert (await store.list_records(), await store.find_record("r")) == ([], None)
        assert (await store.offers("demo")).models == ()
    assert not place.parent.exists()
