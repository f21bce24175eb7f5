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
_CONNECT_TIMEOUT = 10
# Every setting is LOCAL, so that none reaches another client through a pooler.
_DIALECT = SqlDialect(
    "%s",
    begin=(
        # A host that freezes while it holds a lock must not stall the others for good.
        "BEGIN ISOLATION LEVEL READ COMMITTED; "
        "SET LOCAL idle_in_transaction_session_timeout = '10s'",
    ),
    lock=(f"SELECT pg_advisory_xact_lock({int.from_bytes(b'acp_sess')})",),
)


class PostgresStore(SqlStore):
    """A store in PostgreSQL, in tables named `acp_session_*`. It needs the extra `[postgres]`."""

    def __init__(self, url: str, *, scope: str = DEFAULT_SCOPE) -> None:
        super().__init__(_Postgres(url), scope)


class _Postgres(Database):
    """A pool of connections, with a thread for each."""

    def __init__(self, url: str) -> None:
        self._secrets = Secrets()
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
        self._connect: Callable[..., Any] = psycopg.connect
        self._new_pool: Callable[..., Any] = psycopg_pool.ConnectionPool
        # No prepared statements: they break behind a pooler in transaction mode.
        own = {"autocommit": True, "prepare_threshold": None}
        self._settings = {"connect_timeout": _CONNECT_TIMEOUT} | settings | own
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "acp-session")
        self._opening = threading.Lock()
        self._pool: Any = None
        self._close_pool: Callable[[], object] = lambda: None
        if not (pools_log := logging.getLogger("psycopg.pool")).handlers:
            # Or Python would print its warnings on an application that has no logging.
            pools_log.addHandler(logging.NullHandler())

    def submit(self, work: Callable[[Sql], _Result], *, writes: bool) -> Future[_Result]:
        return self._threads.submit(self._run, work)

    async def aclose(self) -> None:
        threads, self._threads = self._threads, ThreadPoolExecutor(_CONNECTIONS, "acp-session")
        await result_of(self._threads.submit(self._close, threads))

    def _run(self, work: Callable[[Sql], _Result]) -> _Result:
        pool, give_up_at = self._open(), time.monotonic() + 2 * ANSWER_WAIT
        while True:
            with pool.connection() as connection, _dropped_if_frozen(connection):
                try:
                    return work(Sql(connection, _DIALECT))
                except self.failure:
                    # A server that has restarted is noticed only by using the connection.
                    if not connection.broken or time.monotonic() > give_up_at:
                        raise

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
                    timeout=_CONNECT_TIMEOUT,
                    open=True,
                )
                self._close_pool = weakref.finalize(self, self._pool.close, 0)
            return self._pool

    def _close(self, threads: ThreadPoolExecutor) -> None:
        threads.shutdown()
        with self._opening:
            if self._pool is not None:
                self._pool.close()
            self._close_pool()
            self._pool = None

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
