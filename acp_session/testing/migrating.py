"""Lets a transcript of format 1 replay with the result that it was recorded with.

The releases that wrote format 1 had no witness. They detected drift with a hook, and with an extra
call after the turn. This module turns those results into witness notifications.

It also reports a gap in the evidence for each turn. That leaves the turn unproven, and keeps it
from waiting for sub-agents, which those releases did not wait for either.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from acp_session.dialects.signs import Covered, Logged
from acp_session.dialects.testimony import testimony
from acp_session.protocol.base import Json, dig, objects, session_id_in
from acp_session.protocol.requests import OUR_META_KEY, PROMPT_METHOD, RESUME_METHOD
from acp_session.testing.transcript import Entry

_NO_PROOF = Covered("The transcript was recorded by a release that kept no proof.")
_HOOKS_EFFORT = re.compile(r"acp-session-effort=(\w*)\s*")
_ABOUT_MODEL = re.compile(r"^- Model: (\S+)", re.MULTILINE)


def with_a_witness(entries: Sequence[Entry]) -> Iterator[Entry]:
    for at, entry in enumerate(entries):
        session, message = session_id_in(entry.message.get("params")) or "", entry.message
        if _is_check(entry):
            found = _found_by(message, _agents_part(entries, at))
            yield Entry(entry.line, "agent", testimony(session, [*found, _NO_PROOF]))
        yield entry
        if hooked := _HOOKS_EFFORT.fullmatch(str(dig(message, "params", "message", "stdout"))):
            logged = Logged(None, hooked[1] or "none")
            yield Entry(entry.line, "agent", testimony(session, [logged]))
        is_prompt = message.get("method") == PROMPT_METHOD and not _is_check(entry)
        if is_prompt and not _is_checked(entries, at):
            yield Entry(entry.line, "agent", testimony(session, [_NO_PROOF]))


def _is_check(entry: Entry) -> bool:
    is_own = dig(entry.message, "params", "_meta", OUR_META_KEY, "own")
    return bool(is_own) and entry.message.get("method") in (PROMPT_METHOD, RESUME_METHOD)


def _is_checked(entries: Sequence[Entry], prompt: int) -> bool:
    later = (entries[at] for at in range(prompt + 1, len(entries)))
    calls = (e for e in later if e.message.get("method") in (PROMPT_METHOD, RESUME_METHOD))
    return _is_check(next(calls, entries[prompt]))


def _agents_part(entries: Sequence[Entry], call: int) -> list[Json]:
    later = (entries[at] for at in range(call + 1, len(entries)))
    return [entry.message for entry in takewhile(lambda entry: entry.sender == "agent", later)]


def _found_by(check: Json, said: list[Json]) -> list[Logged]:
    if check["method"] == PROMPT_METHOD:
        text = "".join(str(dig(m, "params", "update", "content", "text") or "") for m in said)
        return [Logged(model) for model in _ABOUT_MODEL.findall(text)]
    options = [option for m in said for option in objects(dig(m, "result", "configOptions"))]
    current = {option.get("id"): option.get("currentValue") for option in options}
    return [Logged(current.get("model"), current.get("effort"))]
