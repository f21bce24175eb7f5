"""A store in one file."""

import os
import sqlite3
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from acp_session.store.database import LOCK_WAIT, Database, Sql, SqlDialect
from acp_session.store.schema import bring_up_to_date
from acp_session.store.sql import DEFAULT_SCOPE, SqlStore
from acp_session.waking import result_of

_Result = TypeVar("_Result")
_DIALECT = SqlDialect("?", begin=("BEGIN IMMEDIATE",), lock=())
_SMALLEST_DATABASE = 512


class SqliteStore(SqlStore):
    """A store in a SQLite file on a local disk, which many processes may share."""

    def __init__(self, path: str | os.PathLike[str], *, scope: str = DEFAULT_SCOPE) -> None:
        expanded = os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for an unknown user)
        super().__init__(_Sqlite(Path(expanded).absolute()), scope)


class _Sqlite(Database):
    """One thread writes and another reads, so a read never queues behind a write's lock."""

    failure = sqlite3.Error

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path
        self._threads = {writes: ThreadPoolExecutor(1, "acp-session") for writes in (False, True)}
        self._connections: dict[bool, sqlite3.Connection] = {}
        weakref.finalize(self, _close_all, self._connections)

    def submit(self, work: Callable[[Sql], _Result], *, writes: bool) -> Future[_Result]:
        return self._threads[writes].submit(self._run, work, writes)

    async def aclose(self) -> None:
        closes = [thread.submit(self._disconnect, key) for key, thread in self._threads.items()]
        for close in closes:
            await result_of(close)

    def _run(self, work: Callable[[Sql], _Result], writes: bool) -> _Result:
        if writes not in self._connections:
            if not (self._size() or writes):
                # Reading a store that is not there finds nothing, and makes no file.
                with closing(self._connect(":memory:")) as empty:
                    return work(Sql(empty, _DIALECT))
            self._connections[writes] = self._connect(self._path)
        try:
            return work(Sql(self._connections[writes], _DIALECT))
        except sqlite3.Error:
            self._disconnect(writes)
            raise

    def _size(self) -> int:
        try:
            size = self._path.stat().st_size if self._path.exists() else 0
        except OSError as error:
            raise self.unusable(str(error)) from None
        if 0 < size < _SMALLEST_DATABASE:
            # SQLite takes a one-byte file for an empty one, and would write over it.
            raise self.unusable("file is not a database")
        return size

    def _connect(self, place: Path | str) -> sqlite3.Connection:
        try:
            if isinstance(place, Path):
                place.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self.unusable(str(error)) from None
        connection = sqlite3.connect(
            place, timeout=LOCK_WAIT, isolation_level=None, check_same_thread=False
        )
        try:
            bring_up_to_date(sql := Sql(connection, _DIALECT), self, self._has_store)
        except BaseException:
            connection.close()
            raise
        # The switch does not wait for a lock. It is only for speed, and the next open tries again.
        with suppress(sqlite3.OperationalError):
            sql("PRAGMA journal_mode = WAL")
        return connection

    def _has_store(self, sql: Sql) -> bool:
        names = {name for (name,) in sql("SELECT name FROM sqlite_master")}
        if names and "acp_session_format" not in names:
            raise self.unusable("it is another program's database")
        return bool(names)

    def _disconnect(self, writes: bool) -> None:
        if connection := self._connections.pop(writes, None):
            connection.close()


def _close_all(connections: dict[bool, sqlite3.Connection]) -> None:
    for connection in connections.values():
        connection.close()
