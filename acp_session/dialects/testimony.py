"""Encodes a witness's findings as a notification of our own, and decodes them again.

The findings always reach the turn in this form. A transcript therefore records them like any other
message, and a replay or a stand-in can send them.
"""

from collections.abc import Iterable, Iterator

from acp_session.dialects.signs import CostStandsAt, Covered, Logged
from acp_session.protocol.base import Json, objects, text_or_none

TESTIMONY_METHOD = "_acp-session/witness"


Word = Logged | Covered | CostStandsAt


def testimony(session_id: str, words: Iterable[Word]) -> Json:
    params: Json = {"sessionId": session_id, "requests": []}
    for word in words:
        if isinstance(word, Logged):
            params["requests"].append(
                {key: value for key, value in word._asdict().items() if value}
            )
        elif isinstance(word, Covered):
            params["gap"] = word.gap
        else:
            params["cost"] = word.amount
    return {"jsonrpc": "2.0", "method": TESTIMONY_METHOD, "params": params}


def read_testimony(params: Json) -> Iterator[Word]:
    for request in objects(params.get("requests")):
        yield Logged(*(text_or_none(request.get(key)) for key in Logged._fields))
    if type(params.get("cost")) in (int, float):
        yield CostStandsAt(params["cost"])
    if "gap" in params:
        yield Covered(None if params["gap"] is None else str(params["gap"]))
