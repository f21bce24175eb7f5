"""A store in one file."""

import os
import sqlite3
import threading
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
_DIALECT = SqlDialect("?", begin="BEGIN IMMEDIATE", clustered="WITHOUT ROWID")
_SMALLEST_DATABASE = 512


class SqliteStore(SqlStore):
    """A store in a SQLite file on a local disk, which many processes may share."""

    def __init__(self, path: str | os.PathLike[str], *, scope: str = DEFAULT_SCOPE) -> None:
        expanded = os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for an unknown user)
        super().__init__(_Sqlite(Path(expanded).absolute()), scope)


class _Lane:
    """One thread, and the connection that it uses while it holds `in_use`."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "acp-session")
        self.in_use = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._close: Callable[[], object] = lambda: None
        with _FORKING:
            _LANES.add(self)

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    def connect(self, connection: sqlite3.Connection) -> None:
        self._connection, self._close = connection, weakref.finalize(self, connection.close)

    def run(self, work: Callable[[Sql], _Result]) -> _Result:
        try:
            return work(Sql(self._connection, _DIALECT))
        except sqlite3.Error:
            self.disconnect()
            raise

    def disconnect(self) -> None:
        with self.in_use:
            self._connection = None
            self._close()


class _Sqlite(Database):
    """One thread writes and another reads, so a read never queues behind a write's lock."""

    failure = sqlite3.Error

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path

    def start_afresh(self) -> None:
        self._lanes = {writes: _Lane() for writes in (False, True)}

    def submit(self, work: Callable[[Sql], _Result], *, writes: bool) -> Future[_Result]:
        return self._lanes[writes].thread.submit(self._run, work, writes)

    async def aclose(self) -> None:
        for close in [lane.thread.submit(lane.disconnect) for lane in self._lanes.values()]:
            await result_of(close)

    def _run(self, work: Callable[[Sql], _Result], writes: bool) -> _Result:
        with (lane := self._lanes[writes]).in_use:
            if not lane.is_connected:
                if not (self._size() or writes):
                    # Reading a store that is not there finds nothing, and makes no file.
                    with closing(self._connect(":memory:")) as empty:
                        return work(Sql(empty, _DIALECT))
                lane.connect(self._connect(self._path))
            return lane.run(work)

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


def _before_a_fork() -> None:
    """Closes every SQLite connection before a fork. Each opens again when it is next used.

    A child that inherited an open connection would wrongly believe that it held the parent's file
    locks, and its writes could be lost.
    """
    _FORKING.acquire()
    for lane in list(_LANES):
        lane.in_use.acquire()
        _PAUSED.append(lane)
        lane.disconnect()


def _after_a_fork() -> None:
    while _PAUSED:
        _PAUSED.pop().in_use.release()
    _FORKING.release()


_LANES: weakref.WeakSet[_Lane] = weakref.WeakSet()
_PAUSED: list[_Lane] = []
_FORKING = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_a_fork, after_in_parent=_after_a_fork, after_in_child=_after_a_fork
    )
