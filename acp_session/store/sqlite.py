"""A store in one file."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

from acp_session.store.database import LOCK_WAIT, Database
from acp_session.store.sql import DEFAULT_SCOPE, SqlStore

_SMALLEST_DATABASE = 512


class SqliteStore(SqlStore):
    """A store in a SQLite file on a local disk, which many processes may share."""

    def __init__(self, path: str | os.PathLike[str], *, scope: str = DEFAULT_SCOPE) -> None:
        expanded = os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for an unknown user)
        super().__init__(_Sqlite(Path(expanded).absolute()), scope)


class _Sqlite(Database):
    begin_writing = ("BEGIN IMMEDIATE",)
    failure = sqlite3.Error

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path

    def connect(self) -> sqlite3.Connection:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            size = self._path.stat().st_size if self._path.exists() else 0
        except OSError as error:
            raise self.unusable(str(error)) from None
        if 0 < size < _SMALLEST_DATABASE:
            # SQLite takes a one-byte file for an empty one, and would write over it.
            raise self.unusable("file is not a database")
        return sqlite3.connect(
            self._path, timeout=LOCK_WAIT, isolation_level=None, check_same_thread=False
        )

    def has_store(self) -> bool:
        names = {name for (name,) in self.execute("SELECT name FROM sqlite_master")}
        if names and "acp_session_format" not in names:
            raise self.unusable("it is another program's database")
        return bool(names)

    def tune(self) -> None:
        # The switch does not wait for a lock. It is only for speed, and the next open tries again.
        with suppress(sqlite3.OperationalError):
            self.execute("PRAGMA journal_mode = WAL")
