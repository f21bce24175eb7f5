"""The stores' tables, and the steps that bring any earlier format up to the present one."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache

from acp_session.store.database import WHOLE_STORE, Database, Sql
from acp_session.store.turn_rows import ADD_TAGS, REWRITE_TURN, TAG_ROW, label_keys, tag_rows
from acp_session.values.record import TurnRecord

STORE_FORMAT = 3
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
_FORMAT_3 = (
    # Earlier releases do not give this column, so a process of theirs can no longer save.
    "ALTER TABLE acp_session_records ADD written_as INTEGER NOT NULL DEFAULT 2",
    "DROP INDEX acp_session_records_by_conversation",
    """CREATE INDEX acp_session_records_by_conversation
        ON acp_session_records (scope, conversation, times_resumed)""",
    """CREATE TABLE acp_session_turn_tags (
        scope TEXT NOT NULL, tag TEXT NOT NULL, verdict TEXT NOT NULL,
        started_at DOUBLE PRECISION NOT NULL, record_id TEXT NOT NULL, number INTEGER NOT NULL,
        conversation TEXT NOT NULL, grouped_by TEXT NOT NULL,
        tokens DOUBLE PRECISION NOT NULL, cost DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (scope, tag, verdict, started_at, record_id, number)) {clustered}""",
    # With the scope first, a planner that has no statistics yet would use this for searches.
    "CREATE INDEX acp_session_turn_tags_by_record ON acp_session_turn_tags (record_id, scope)",
)
_ROWS_AT_ONCE = 5000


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
            steps = _create, _add_turns_and_lineage, _add_tags
            for step in steps[stored_format(sql, database, has_store) :]:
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


def _add_tags(sql: Sql) -> None:
    """Each turn's text gains its record's id and role, and its verdict."""
    for statement in _FORMAT_3:
        sql(statement.format(clustered=sql.dialect.clustered))
    if sql.dialect.drop_default:
        sql(sql.dialect.drop_default.format(table="acp_session_records", column="written_as"))
    page = """SELECT scope, conversation, number, record_id, turn,
        (SELECT record FROM acp_session_records WHERE scope = turns.scope AND id = turns.record_id)
        FROM acp_session_turns turns WHERE (scope, conversation, number, record_id) > (?, ?, ?, ?)
        ORDER BY scope, conversation, number, record_id LIMIT ?"""
    rows = sql(page, "", "", 0, "", _ROWS_AT_ONCE)
    while rows:
        turns, tags = [], []
        for scope, conversation, number, record_id, text, record in rows:
            role, labels = _role_and_labels(record)
            with suppress(ValueError):  # A damaged row stays as it is, and listings skip it.
                whose = {"number": number, "record_id": record_id, "role": role}
                turn = TurnRecord.model_validate_json(text).model_copy(update=whose)
                turns.append((turn.model_dump_json(), scope, conversation, number, record_id))
                tags += tag_rows(scope, conversation, turn, labels)
        sql.for_each(REWRITE_TURN, turns)
        sql.for_each(ADD_TAGS + TAG_ROW, tags)
        rows = sql(page, *rows[-1][:4], _ROWS_AT_ONCE)


@lru_cache(maxsize=1)
def _role_and_labels(text: str | None) -> tuple[str | None, dict[str, str]]:
    try:
        record = json.loads(text or "")
        return record["role"], dict(record["labels"])
    except (ValueError, LookupError, TypeError):
        return None, {}


def _origin(scope: str, id: str, parents: Mapping[tuple[str, str], str]) -> tuple[str, int]:
    """The first record of a conversation, and how many resumes lie between."""
    seen: set[str] = set()
    while (scope, id) in parents and id not in seen:
        seen.add(id)
        id = parents[scope, id]
    return id, len(seen)
