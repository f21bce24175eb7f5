"""The witness's word as a notification of our own.

Whatever a witness finds reaches the turn in this form, so a transcript records it as it does any
message, and a replay or a stand-in can say it.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from acp_session.dialects.signs import Covered, Logged
from acp_session.protocol.base import Json, dig, objects, text_or_none

TESTIMONY_METHOD = "_acp-session/witness"


def testimony(session_id: str, requests: Iterable[Logged], covered: Covered | None = None) -> Json:
    listed = [{key: value for key, value in r._asdict().items() if value} for r in requests]
    params = {"sessionId": session_id, "requests": listed, **(covered._asdict() if covered else {})}
    return {"jsonrpc": "2.0", "method": TESTIMONY_METHOD, "params": params}


def read_testimony(params: Any) -> Iterator[Logged | Covered]:
    for request in objects(dig(params, "requests")):
        yield Logged(*(text_or_none(request.get(key)) for key in Logged._fields))
    if "gap" in params:
        yield Covered(None if params["gap"] is None else str(params["gap"]))
