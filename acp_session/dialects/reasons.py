"""Why a turn failed, as far as an HTTP status and a provider's usual words tell.

This reads only text that is already known to be an error, never a model's prose.
"""

import re
from typing import Literal, NamedTuple

from acp_session.values.reply import FailureReason

Reason = FailureReason | Literal["sign_in"]

_STATUS = re.compile(
    r"(?:^|HTTP|status|error|code|details)\W{0,4}([45]\d\d)\b|\(([45]\d\d)\)", re.I
)
_WAIT = re.compile(r"(?:retry(?:ing)?|try again) (?:in|after) (\d+(?:\.\d+)?) ?(ms|s|min)", re.I)
_SECONDS = {"ms": 0.001, "s": 1, "min": 60}

# The first that fits wins. Words come before a status where they say more: a 400 may be an
# overflow, and a 429 a spent quota.
_SIGNS: tuple[tuple[Reason, str, tuple[int, ...]], ...] = (
    ("sign_in", r"(invalid|incorrect) (x-)?api.key|api key not valid|unauthenticated", (401,)),
    (
        "context_overflow",
        r"context.?(window|length|limit|overflow)|is too long|token count",
        (413,),
    ),
    ("rate_limited", r"per.?minute|check quota", ()),
    ("quota", r"quota|credit|allowance|usage limit|billing", (402,)),
    ("blocked", r"safety|content.(filter|policy)|prohibited.content", ()),
    ("rate_limited", r"rate.?limit|too many requests", (429,)),
    (
        "overloaded",
        r"overloaded|at capacity|stream disconnected|connection (error|refused|reset|failed)",
        (408, *range(500, 600)),
    ),
    ("rejected", r"invalid.request|bad request", tuple(range(400, 500))),
)


class Diagnosis(NamedTuple):
    """`sign_in` is no turn's reason: it becomes a `SignInRequiredError`."""

    reason: Reason = "unknown"
    retry_after: float | None = None


def diagnose(words: str, status: object = None) -> Diagnosis:
    if not (type(status) is int and 400 <= status < 600):
        found = _STATUS.search(words)
        status = int(found[1] or found[2]) if found else None
    wait = _WAIT.search(words)
    retry_after = float(wait[1]) * _SECONDS[wait[2].lower()] if wait else None
    for reason, pattern, statuses in _SIGNS:
        if status in statuses or re.search(pattern, words, re.IGNORECASE):
            return Diagnosis(reason, retry_after)
    return Diagnosis("unknown", retry_after)
