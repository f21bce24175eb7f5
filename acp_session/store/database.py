"""One connection to a SQL database, used from worker threads."""

import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import anyio
from anyio.lowlevel import RunVar

from acp_session.errors import StoreError

STORE_FORMAT = 1
LOCK_WAIT = 20

# A pool of our own, so that a stalled database cannot use up the host application's threads.
_THREADS = 8
_limiter: RunVar[anyio.CapacityLimiter] = RunVar("acp_session_store_threads")

_SCHEMA = (
    "CREATE TABLE acp_session_format (version INTEGER NOT NULL)",
    f"INSERT INTO acp_session_format VALUES ({STORE_FORMAT})",
    """CREATE TABLE acp_session_records (
        scope TEXT NOT NULL, id TEXT NOT NULL, session_id TEXT NOT NULL,
        created_at DOUBLE PRECISION NOT NULL, updated_at DOUBLE PRECISION NOT NULL,
        record TEXT NOT NULL, PRIMARY KEY (scope, id))""",
    "CREATE INDEX acp_session_records_by_age ON acp_session_records (scope, created_at)",
    """CREATE INDEX acp_session_records_by_session
        ON acp_session_records (scope, session_id, created_at)""",
    """CREATE TABLE acp_session_offers (
        scope TEXT NOT NULL, configuration TEXT NOT NULL, kind TEXT, offers TEXT NOT NULL,
        PRIMARY KEY (scope, configuration))""",
)

_Result = TypeVar("_Result")


class Database(ABC):
    """A subclass supplies what differs between databases; SQL is written with `?`."""

    placeholder = "?"
    begin_writing: Sequence[str]
    failure: type[Exception]

    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = threading.Lock()
        self._connection: Any = None
        self._close_connection: Callable[[], object] = lambda: None

    @abstractmethod
    def connect(self) -> Any:
        """A DB-API connection in autocommit mode."""

    @abstractmethod
    def has_store(self) -> bool:
        """Whether our tables exist. Raises `StoreError` where they must not be added."""

    @abstractmethod
    def tune(self) -> None:
        """Runs once a connection, when the store is known to be ours to change."""

    def was_lost(self, connection: Any) -> bool:
        return False

    async def run(self, work: Callable[[], _Result]) -> _Result:
        """Runs work that is safe to repeat. If the caller is cancelled, it still finishes."""
        limiter = _limiter.get(None)
        if limiter is None:
            _limiter.set(limiter := anyio.CapacityLimiter(_THREADS))
        return await anyio.to_thread.run_sync(
            self._run, work, abandon_on_cancel=True, limiter=limiter
        )

    async def aclose(self) -> None:
        await anyio.to_thread.run_sync(self._close)

    def execute(self, sql: str, *parameters: object) -> list[Any]:
        cursor = self._connection.execute(sql.replace("?", self.placeholder), parameters)
        return cursor.fetchall() if cursor.description else []

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction that no other overlaps. On an error, `_run` drops the connection."""
        for statement in self.begin_writing:
            self.execute(statement)
        yield
        self.execute("COMMIT")

    def _run(self, work: Callable[[], _Result]) -> _Result:
        with self._lock:
            try:
                if self._connection is not None:
                    try:
                        return work()
                    except self.failure:
                        # A server that has restarted is noticed only by using the connection.
                        if not self.was_lost(self._connection):
                            raise
                self._open()
                return work()
            except BaseException as error:
                self._disconnect()
                if isinstance(error, self.failure):
                    raise self.unusable(str(error)) from None
                raise

    def unusable(self, why: str) -> StoreError:
        return StoreError(f"Cannot use the store {self.name}: {why.strip().rstrip('.')}.")

    def _open(self) -> None:
        self._disconnect()
        self._connection = self.connect()
        self._close_connection = weakref.finalize(self, self._connection.close)
        if not self.has_store():
            with self.writing():
                if not self.has_store():
                    for statement in _SCHEMA:
                        self.execute(statement)
        [(version,)] = self.execute("SELECT max(version) FROM acp_session_format")
        if version != STORE_FORMAT:
            raise self.unusable(
                f"it has format {version}, and this release reads format {STORE_FORMAT}. "
                "If a newer release wrote it, upgrade acp-session"
            )
        self.tune()

    def _close(self) -> None:
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        self._close_connection()
        self._connection = None
