import os
import signal
import socket
import uuid

import anyio
import pytest

from acp_session import PostgresStore, StoreError
from acp_session.store import postgres as postgres_store
from tests.live import postgres
from tests.store.conversations import Conversations
from tests.store.fleet import Fleet
from tests.support.scenarios import RELEASED, RELEASES
from tests.support.stores import OurStoreContract, record

pytestmark = [pytest.mark.live, pytest.mark.anyio]


def execute(url, sql):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture(scope="session")
def server():
    with postgres.running() as url:
        yield url


@pytest.fixture
def place(server):
    name = f"test_{uuid.uuid4().hex}"
    execute(server, f"CREATE DATABASE {name}")
    return f"{server}/{name}"


@pytest.fixture
def released_place(place):
    execute(place, (RELEASED / "store.postgres.sql").read_text())
    return place


@pytest.fixture
def store_of_0_2(place):
    execute(place, (RELEASES / "0.2.0/store.postgres.sql").read_text())
    return place


class TestPostgres(OurStoreContract, Conversations, Fleet):
    pass


async def test_a_newer_store_is_refused_and_left_untouched(place):
    async with PostgresStore(place) as store:
        await store.list_records()
    execute(place, "UPDATE acp_session_format SET version = 99")
    with pytest.raises(StoreError, match="newer release"):
        await PostgresStore(place).save_record(record("r"))
    assert execute(place, "SELECT count(*) FROM acp_session_records") == [(0,)]


async def test_a_lost_connection_is_opened_again(place):
    async with PostgresStore(place) as store:
        await store.save_record(record("r"))
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        execute(
            place, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}"
        )
        assert (await store.find_record("r")).id == "r"


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:s3cret@127.0.0.1:{}/db",
        "host=127.0.0.1 port={} password=s3cret",
        "host=127.0.0.1 port={} password='a b, s3cret'",
        "postgres//me:s3cret@127.0.0.1:{}",
    ],
)
async def test_an_unreachable_server_is_our_error_without_the_password(url):
    with pytest.raises(StoreError) as failure:
        await PostgresStore(url.format(postgres.free_port())).list_records()
    assert "s3cret" not in str(failure.value)


async def test_a_frozen_connection_is_dropped_and_holds_up_no_other_call(place, monkeypatch):
    monkeypatch.setattr(postgres_store, "ANSWER_WAIT", 2)
    async with PostgresStore(place) as store:
        [(backend,)] = await store._database.run(lambda sql: sql("SELECT pg_backend_pid()"))
        os.kill(backend, signal.SIGSTOP)
        try:
            async with anyio.create_task_group() as tasks:
                for id in "abc":
                    tasks.start_soon(store.save_record, record(id))
            assert len(await store.list_records()) == 3
        finally:
            os.kill(backend, signal.SIGCONT)


async def test_no_setting_outlasts_its_transaction(place):
    async with PostgresStore(place) as store:
        await store.save_record(record("r"))
        changed = "SELECT name FROM pg_settings WHERE source = 'session'"
        assert await store._database.run(lambda sql: sql(changed)) == []


def of_hosts(*servers):
    hosts = ",".join(server.rpartition("@")[2] for server in servers)
    return f"postgresql://postgres@{hosts}/postgres"


async def test_after_a_failover_the_next_save_goes_to_the_server_that_takes_writes():
    with postgres.running() as old, postgres.running() as new:
        async with (
            PostgresStore(of_hosts(new)) as standby,
            PostgresStore(of_hosts(old, new)) as both,
        ):
            await standby.list_records()
            async with anyio.create_task_group() as tasks:
                for id in "abcdefgh":
                    tasks.start_soon(both.save_record, record(id))
            execute(of_hosts(old), "ALTER SYSTEM SET default_transaction_read_only = on")
            execute(of_hosts(old), "SELECT pg_reload_conf()")
            await anyio.sleep(0.5)
            await both.save_record(record("later"))
            assert [saved.id for saved in await standby.list_records()] == ["later"]


async def test_a_first_host_that_is_silent_is_passed_over(server, anyio_backend):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = of_hosts(f"127.0.0.1:{silent.getsockname()[1]}", server)
        async with PostgresStore(url, scope=anyio_backend) as store:
            await store.save_record(record("r"))
            assert len(await store.list_records()) == 1


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_first_save_after_a_long_outage_works(monkeypatch):
    """After 17 s, a pool that backed off would next try at 31 s."""
    monkeypatch.setattr(postgres_store, "ANSWER_WAIT", 2)
    with postgres.controlled() as (url, control):
        async with PostgresStore(f"{url}/postgres") as store:
            await store.save_record(record("before"))
            control("stop")
            back_at = anyio.current_time() + 17
            while anyio.current_time() < back_at:
                with pytest.raises(StoreError, match="no connection could be made"):
                    await store.save_record(record("during"))
            control("start")
            await store.save_record(record("after"))
            assert [saved.id for saved in await store.list_records()] == ["after", "before"]
