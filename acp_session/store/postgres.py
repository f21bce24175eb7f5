"""A store that starters on several hosts share."""

import logging
import os
import socket
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

from acp_session.errors import StoreError
from acp_session.store.database import Database, Sql, SqlDialect
from acp_session.store.schema import STORE_FORMAT, bring_up_to_date, stored_format
from acp_session.store.sql import DEFAULT_SCOPE, SqlStore
from acp_session.values.secrets import Secrets
from acp_session.waking import result_of

ANSWER_WAIT = 12.0

_Result = TypeVar("_Result")
_CONNECTIONS = 8
_CONNECT_TIMEOUT = 4
_RECONNECT_EVERY = 0.5
# Every setting is LOCAL, so that none reaches another client through a pooler.
_DIALECT = SqlDialect(
    "%s",
    begin="BEGIN ISOLATION LEVEL READ COMMITTED; "
    # A host that freezes while it holds a lock must not stall the others for good.
    "SET LOCAL idle_in_transaction_session_timeout = '10s'; "
    "SELECT pg_advisory_xact_lock({lock})",
    drop_default="ALTER TABLE {table} ALTER {column} DROP DEFAULT",
)
# A forked child keeps its parent's pools here, since closing one would end the parent's sessions.
_PARENTS_POOLS: list[object] = []


class PostgresStore(SqlStore):
    """A store in PostgreSQL, in tables named `acp_session_*`. It needs the extra `[postgres]`."""

    def __init__(self, url: str, *, scope: str = DEFAULT_SCOPE) -> None:
        super().__init__(_Postgres(url), scope)


class _Postgres(Database):
    """A pool of connections, with a thread for each."""

    def __init__(self, url: str) -> None:
        self._secrets = Secrets()
        self._close_pool: weakref.finalize[Any, Any] | None = None
        try:
            import psycopg
            import psycopg_pool

            settings = psycopg.conninfo.conninfo_to_dict(url)
        except ImportError:
            raise StoreError("PostgresStore needs acp-session's extra [postgres].") from None
        except psycopg.Error:
            # The error would quote the URL, whose password cannot be found and masked.
            raise StoreError("The store's URL is not like postgresql://user@host/db.") from None
        self._secrets.learn_variables({name: str(value) for name, value in settings.items()})
        shown = [key for key in ("host", "port", "user", "dbname") if key in settings]
        super().__init__(" ".join(f"{key}={settings[key]}" for key in shown) or "in PostgreSQL")
        self.failure = psycopg.Error
        self._read_only = psycopg.errors.ReadOnlySqlTransaction
        self._no_connection = psycopg_pool.PoolTimeout
        self._connect: Callable[..., Any] = psycopg.connect
        self._new_pool: Callable[..., Any] = psycopg_pool.ConnectionPool
        defaults: dict[str, object] = {"connect_timeout": _CONNECT_TIMEOUT}
        if "," in f"{settings.get('host')}{settings.get('hostaddr')}":
            defaults["target_session_attrs"] = "read-write"
        # No prepared statements: they break behind a pooler in transaction mode.
        self._settings = defaults | settings | {"autocommit": True, "prepare_threshold": None}
        if not (pools_log := logging.getLogger("psycopg.pool")).handlers:
            # Or Python would print its warnings on an application that has no logging.
            pools_log.addHandler(logging.NullHandler())

    def start_afresh(self) -> None:
        if self._close_pool:
            _PARENTS_POOLS.append(self._close_pool.detach())
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "acp-session")
        self._opening = threading.Lock()
        self._pool: Any = None
        self._close_pool = None

    def submit(self, work: Callable[[Sql], _Result], *, writes: bool) -> Future[_Result]:
        return self._threads.submit(self._run, work)

    async def aclose(self) -> None:
        threads, self._threads = self._threads, ThreadPoolExecutor(_CONNECTIONS, "acp-session")
        await result_of(self._threads.submit(self._close, threads))

    def _run(self, work: Callable[[Sql], _Result]) -> _Result:
        pool, give_up_at = self._open(), time.monotonic() + 2 * ANSWER_WAIT
        for stale_left in range(_CONNECTIONS, -1, -1):
            connection = self._take_connection(pool)
            try:
                with _dropped_if_frozen(connection):
                    return work(Sql(connection, _DIALECT))
            except self.failure as error:
                # A restart or a failover shows only when a connection is used. The pool replaces
                # one that is closed, and the new one goes to the server that takes writes.
                if isinstance(error, self._read_only):
                    connection.close()
                if not (connection.closed and stale_left) or time.monotonic() > give_up_at:
                    raise
            finally:
                pool.putconn(connection)
        raise AssertionError("the last round returns or raises")

    def _take_connection(self, pool: Any) -> Any:
        """Each request makes the pool try again, so it never backs off for long."""
        give_up_at = time.monotonic() + ANSWER_WAIT
        while time.monotonic() < give_up_at:
            with suppress(self._no_connection):
                return pool.getconn(_RECONNECT_EVERY)
        raise self.unusable(f"no connection could be made in {ANSWER_WAIT:g} s")

    def _open(self) -> Any:
        with self._opening:
            if self._pool is None:
                # Not through the pool, which would hide why a server cannot be reached.
                with closing(self._connect(**self._settings)) as connection:
                    with _dropped_if_frozen(connection):
                        found = stored_format(sql := Sql(connection, _DIALECT), self, _has_store)
                    if found < STORE_FORMAT:  # This may rightly take long.
                        bring_up_to_date(sql, self, _has_store)
                self._pool = self._new_pool(
                    kwargs=self._settings,
                    min_size=1,
                    max_size=_CONNECTIONS,
                    reconnect_timeout=_RECONNECT_EVERY,
                    open=True,
                )
                self._close_pool = weakref.finalize(self, self._pool.close, 0)
            return self._pool

    def _close(self, threads: ThreadPoolExecutor) -> None:
        threads.shutdown()
        with self._opening:
            if self._close_pool:
                self._close_pool.detach()
                self._pool.close()
            self._pool = self._close_pool = None

    def unusable(self, why: str) -> StoreError:
        return super().unusable(self._secrets.mask(why))


def _has_store(sql: Sql) -> bool:
    tables = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = current_schema()"
    return bool(sql(tables, "acp_session_format"))


@contextmanager
def _dropped_if_frozen(connection: Any) -> Iterator[None]:
    """No timeout of the server's helps where the server, or the way to it, has stopped."""

    def drop() -> None:
        with suppress(OSError):
            its_socket.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=os.dup(connection.fileno())) as its_socket:
        (timer := threading.Timer(ANSWER_WAIT, drop)).start()
        try:
            yield
        finally:
            timer.cancel()
