"""How a turn is written: once, under a number of its own, and with the rows that find it.

`acp_session_turn_tags` has a row for each turn under each of its tags: one that all turns have,
its role, and each of its labels. The rows are in order of tag, verdict and time, and hold all that
a summary adds up. So any search reads only the rows that it returns.
"""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from acp_session.store.database import Sql
from acp_session.store.listing import Listing
from acp_session.values.record import TurnRecord

EVERY_TURN = ""
ADD_TAGS = "INSERT INTO acp_session_turn_tags VALUES "
TAG_ROW = "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
REWRITE_TURN = """UPDATE acp_session_turns SET turn = ?
    WHERE scope = ? AND conversation = ? AND number = ? AND record_id = ?"""
LAST_NUMBER = """SELECT coalesce(max(number), 0) FROM acp_session_turns
    WHERE scope = ? AND conversation = ?"""

_TURNS = "SELECT record_id, turn FROM acp_session_turns WHERE scope = ? AND conversation = ?"
_TAGS_AT_ONCE = 50
_MOST_TOKENS = 2**53


def label_keys(labels: Mapping[str, str]) -> list[str]:
    """Digests, since a label may be too long for an index, or hold what a database refuses."""
    return [_digest(pair) for pair in labels.items()]


def tags_of(role: str | None, labels: Mapping[str, str]) -> list[str]:
    """The role comes first, so that a search leads with it where no label is clearly rarer."""
    return ([] if role is None else [_digest(role)]) + label_keys(labels)


def tag_rows(
    scope: str, conversation: str, turn: TurnRecord, labels: Mapping[str, str]
) -> list[tuple[object, ...]]:
    key = turn.verdict, turn.started_at.timestamp(), turn.record_id, turn.number
    group = [turn.role, turn.model.passed, turn.effort.passed, turn.cost and turn.cost.currency]
    tokens = max(0, min((turn.usage and turn.usage.total_tokens) or 0, _MOST_TOKENS))
    sums = json.dumps(group), float(tokens), turn.cost.amount if turn.cost else 0.0
    tags = [EVERY_TURN, *tags_of(turn.role, labels)]
    return [(scope, tag, *key, conversation, *sums) for tag in tags]


def save_turn(
    sql: Sql, scope: str, conversation: str, turn: TurnRecord, labels: Mapping[str, str]
) -> None:
    """It runs under the conversation's lock."""
    stored = None
    if rows := sql(f"{_TURNS} AND number = ?", scope, conversation, turn.number):
        # The number is another turn's if a host that could not reach the store has gone on while
        # another took over. The turn that arrives later then gets the next free number.
        later = f"{_TURNS} AND number > ? AND record_id = ?"
        stored = _among(rows, turn) or _among(
            sql(later, scope, conversation, turn.number, turn.record_id), turn
        )
        number = stored.number if stored else sql(LAST_NUMBER, scope, conversation)[0][0] + 1
        turn = turn.model_copy(update={"number": number})
    key = scope, conversation, turn.number, turn.record_id
    if stored is None:
        sql("INSERT INTO acp_session_turns VALUES (?, ?, ?, ?, ?)", *key, turn.model_dump_json())
    elif turn.ended_at > stored.ended_at:
        # It was entered as lost by a host that took over, and has come to its end after all.
        sql(REWRITE_TURN, turn.model_dump_json(), *key)
        untag = "DELETE FROM acp_session_turn_tags WHERE scope = ? AND record_id = ? AND number = ?"
        sql(untag, scope, turn.record_id, turn.number)
    else:
        return
    tagged = tag_rows(scope, conversation, turn, labels)
    for start in range(0, len(tagged), _TAGS_AT_ONCE):
        some = tagged[start : start + _TAGS_AT_ONCE]
        sql(ADD_TAGS + ", ".join([TAG_ROW] * len(some)), *(value for row in some for value in row))


def _among(rows: list[Any], turn: TurnRecord) -> TurnRecord | None:
    stored = Listing(TurnRecord).read(row for row in rows if row[0] == turn.record_id)
    return next((other for other in stored if other.started_at == turn.started_at), None)


def _digest(value: object) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()[:32]
