"""What the stores need of a SQL database, whichever it is."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

from pydantic_core import PydanticSerializationError

from acp_session.errors import StoreError
from acp_session.waking import result_of

LOCK_WAIT = 20
WHOLE_STORE = int.from_bytes(b"acp_sess")

_Result = TypeVar("_Result")


class SqlDialect(NamedTuple):
    """The statements that differ between databases."""

    placeholder: str
    begin: str
    """Begins a transaction, and waits for any other that has the same number as `{lock}`."""
    clustered: str = ""
    """What ends a table's definition, to keep its rows in the order of their key."""
    drop_default: str | None = None
    """Makes an insert fail that leaves out `{column}` of `{table}`, unless it fails anyway."""


class Sql:
    """A DB-API connection in autocommit mode, for SQL that is written with `?`."""

    def __init__(self, connection: Any, dialect: SqlDialect) -> None:
        self._connection = connection
        self.dialect = dialect

    def __call__(self, statement: str, *parameters: object) -> list[Any]:
        cursor = self._connection.execute(self._spelt(statement), parameters)
        return cursor.fetchall() if cursor.description else []

    def changes(self, statement: str, *parameters: object) -> bool:
        """Whether the statement changed any row."""
        return bool(self._connection.execute(self._spelt(statement), parameters).rowcount)

    def for_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.cursor().executemany(self._spelt(statement), rows)

    @contextmanager
    def transaction(self, lock: int) -> Iterator[None]:
        try:
            self(self.dialect.begin.format(lock=lock))
            yield
            self("COMMIT")
        except BaseException:
            with suppress(Exception):  # it can only repeat what is being raised
                self("ROLLBACK")
            raise

    def _spelt(self, statement: str) -> str:
        return statement.replace("?", self.dialect.placeholder)


class Database(ABC):
    """Each has threads of its own, so that a stalled one holds up no other, and not the host."""

    failure: type[Exception]

    def __init__(self, name: str) -> None:
        self.name = name
        self.start_afresh()
        _DATABASES.add(self)

    @abstractmethod
    def start_afresh(self) -> None:
        """Begins with no thread and no connection. A forked child must use none of its parent's."""

    @abstractmethod
    def submit(self, work: Callable[[Sql], _Result], *, writes: bool) -> Future[_Result]:
        """Starts the work on a connection to a store of the present format."""

    @abstractmethod
    async def aclose(self) -> None:
        """Waits for the work that has begun, and closes the connections."""

    async def run(self, work: Callable[[Sql], _Result], *, writes: bool = False) -> _Result:
        """Runs work that is safe to repeat. If the caller is cancelled, it still finishes."""
        try:
            return await result_of(self.submit(work, writes=writes))
        except (UnicodeEncodeError, PydanticSerializationError):
            raise self.unusable("it was given text with half a character in it") from None
        except self.failure as error:
            raise self.unusable(str(error)) from None

    def unusable(self, why: str) -> StoreError:
        return StoreError(f"Cannot use the store {self.name}: {why.strip().rstrip('.')}.")


def _after_a_fork() -> None:
    for database in _DATABASES:
        database.start_afresh()


_DATABASES: WeakSet[Database] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_a_fork)
