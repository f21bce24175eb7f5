"""A store that starters on several hosts share."""

from collections.abc import Callable
from typing import Any

from acp_session.errors import StoreError
from acp_session.store.database import LOCK_WAIT, Database
from acp_session.store.sql import DEFAULT_SCOPE, SqlStore
from acp_session.values.secrets import Secrets

_CONNECT_TIMEOUT = 10
_ADVISORY_LOCK = int.from_bytes(b"acp_sess")


class PostgresStore(SqlStore):
    """A store in PostgreSQL, in tables named `acp_session_*`. It needs the extra `[postgres]`."""

    def __init__(self, url: str, *, scope: str = DEFAULT_SCOPE) -> None:
        super().__init__(_Postgres(url), scope)


class _Postgres(Database):
    placeholder = "%s"
    begin_writing = (
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        # A host that freezes while it holds the lock must not stall the others for good.
        f"SET LOCAL idle_in_transaction_session_timeout = '{LOCK_WAIT // 2}s'",
        f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})",
    )

    def __init__(self, url: str) -> None:
        self._secrets = Secrets()
        self._secrets.learn_arguments([url])
        try:
            import psycopg

            settings = psycopg.conninfo.conninfo_to_dict(url)
        except ImportError:
            raise StoreError("PostgresStore needs acp-session's extra [postgres].") from None
        except psycopg.Error:
            # The error would quote the URL, whose password cannot be found and masked.
            raise StoreError("The store's URL is not like postgresql://user@host/db.") from None
        super().__init__(self._secrets.mask(url))
        self.failure = psycopg.Error
        self._connect: Callable[..., Any] = psycopg.connect
        self._settings = {"connect_timeout": _CONNECT_TIMEOUT} | settings

    def connect(self) -> Any:
        # No prepared statements: they break behind a pooler in transaction mode.
        return self._connect(autocommit=True, prepare_threshold=None, **self._settings)

    def has_store(self) -> bool:
        sql = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = current_schema()"
        return bool(self.execute(sql, "acp_session_format"))

    def tune(self) -> None:
        self.execute(f"SET statement_timeout = '{LOCK_WAIT}s'")

    def was_lost(self, connection: Any) -> bool:
        return bool(connection.closed)

    def unusable(self, why: str) -> StoreError:
        return super().unusable(self._secrets.mask(why))
