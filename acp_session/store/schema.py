"""The stores' tables, and the steps that bring any earlier format up to the present one."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import sha256

from acp_session.store.database import WHOLE_STORE, Database, Sql

STORE_FORMAT = 2
ADD_LABEL = "INSERT INTO acp_session_labels VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"

_FORMAT_1 = (
    "CREATE TABLE acp_session_format (version INTEGER NOT NULL)",
    "INSERT INTO acp_session_format VALUES (1)",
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
_FORMAT_2 = (
    "ALTER TABLE acp_session_records ADD conversation TEXT",
    "ALTER TABLE acp_session_records ADD times_resumed INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE acp_session_records ADD turn_count INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE acp_session_records ADD failed INTEGER NOT NULL DEFAULT 0",
    """CREATE TABLE acp_session_labels (
        scope TEXT NOT NULL, id TEXT NOT NULL, label TEXT NOT NULL,
        created_at DOUBLE PRECISION NOT NULL, PRIMARY KEY (scope, id, label))""",
    """CREATE TABLE acp_session_turns (
        scope TEXT NOT NULL, conversation TEXT NOT NULL, number INTEGER NOT NULL,
        record_id TEXT NOT NULL, turn TEXT NOT NULL,
        PRIMARY KEY (scope, conversation, number, record_id))""",
)
_INDEXES_2 = (
    "DROP INDEX acp_session_records_by_age",
    "CREATE INDEX acp_session_records_by_age ON acp_session_records (scope, created_at, id)",
    "CREATE INDEX acp_session_records_by_conversation ON acp_session_records (scope, conversation)",
    "CREATE INDEX acp_session_labels_by_age ON acp_session_labels (scope, label, created_at, id)",
)
_ROWS_AT_ONCE = 5000


def label_keys(labels: Mapping[str, str]) -> list[str]:
    """Digests, since a label may be too long for an index, or hold what a database refuses."""
    return [sha256(json.dumps(pair).encode()).hexdigest()[:32] for pair in labels.items()]


def stored_format(sql: Sql, database: Database, has_store: Callable[[Sql], bool]) -> int:
    """0 where there is no store yet. Raises `StoreError` for a format that we do not know."""
    if not has_store(sql):
        return 0
    [(version,)] = sql("SELECT max(version) FROM acp_session_format")
    if version not in range(1, STORE_FORMAT + 1):
        raise database.unusable(
            f"it has format {version}, and this release reads up to {STORE_FORMAT}. "
            "If a newer release wrote it, upgrade acp-session"
        )
    return int(version)


def bring_up_to_date(sql: Sql, database: Database, has_store: Callable[[Sql], bool]) -> None:
    """In one transaction, so a store is never between formats, however many processes start."""
    if stored_format(sql, database, has_store) < STORE_FORMAT:
        with sql.transaction(WHOLE_STORE):
            for step in (_create, _add_turns_and_lineage)[
                stored_format(sql, database, has_store) :
            ]:
                step(sql)
            sql("UPDATE acp_session_format SET version = ?", STORE_FORMAT)


def _create(sql: Sql) -> None:
    for statement in _FORMAT_1:
        sql(statement)


def _add_turns_and_lineage(sql: Sql) -> None:
    """Each record's own text stays as it was written."""
    for statement in _FORMAT_2:
        sql(statement)
    parents: dict[tuple[str, str], str] = {}
    page = """SELECT scope, id, created_at, record FROM acp_session_records
        WHERE (scope, id) > (?, ?) ORDER BY scope, id LIMIT ?"""
    rows = sql(page, "", "", _ROWS_AT_ONCE)
    while rows:
        labels = []
        for scope, id, created_at, text in rows:
            with suppress(ValueError, LookupError, TypeError, AttributeError):  # a damaged row
                record = json.loads(text)
                labels += [(scope, id, key, created_at) for key in label_keys(record["labels"])]
                if record["resumed_from"]:
                    parents[scope, id] = str(record["resumed_from"])
        sql.for_each(ADD_LABEL, labels)
        rows = sql(page, *rows[-1][:2], _ROWS_AT_ONCE)

    sql("UPDATE acp_session_records SET conversation = id")
    sql.for_each(
        """UPDATE acp_session_records SET conversation = ?, times_resumed = ?
        WHERE scope = ? AND id = ?""",
        [(*_origin(scope, id, parents), scope, id) for scope, id in parents],
    )
    for statement in _INDEXES_2:
        sql(statement)


def _origin(scope: str, id: str, parents: Mapping[tuple[str, str], str]) -> tuple[str, int]:
    """The first record of a conversation, and how many resumes lie between."""
    seen: set[str] = set()
    while (scope, id) in parents and id not in seen:
        seen.add(id)
        id = parents[scope, id]
    return id, len(seen)
