"""Why a turn failed, as far as an HTTP status and a provider's usual words tell.

This reads only text that is already known to be an error, never a model's prose.
"""

import re
import time
from datetime import datetime
from typing import Any, Literal, NamedTuple

from acp_session.protocol.base import dig
from acp_session.values.reply import FailureReason

Reason = FailureReason | Literal["sign_in"]

_STATUS = re.compile(
    r"(?:^|HTTP|status|error|code|details)\W{0,4}([45]\d\d)\b|\(([45]\d\d)\)", re.I
)
_SPAN = r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)[a-z]*,? ?"
_WAIT = re.compile(rf"(?:retry(?:ing)?|try again|resets?) (?:in|after) ((?:{_SPAN})+)", re.I)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPENT = (
    r"quota|credit|allowance|billing|\bbalance\b|insufficient.funds|out of (extra )?usage"
    r"|per.?(day|week|month)|hit your (?!rate)(\S+ ){0,2}limit"
    r"|(usage|daily|weekly|monthly|\d.hour|spend(ing)?|cost).(\w+ )?(limit|cap\b)"
    # A budget for thinking is a parameter, and no allowance.
    r"|\A(?!.*think)(?=.*budget).*(exceed|\bover\b|spent|exhaust|reach|\bout of)"
)
_BY_CODE: dict[int | None, Reason] = {-32003: "quota", -32004: "overloaded"}

# The first that fits wins. Words come before a status where they say more: a 400 may be an
# overflow, and a 429 a spent quota.
_SIGNS: tuple[tuple[Reason, str, tuple[int, ...]], ...] = (
    ("sign_in", r"(invalid|incorrect) (x-)?api.key|api key not valid|unauthenticated", (401,)),
    (
        "context_overflow",
        r"context.?(window|length|limit|overflow)|is too long|token count",
        (413,),
    ),
    ("rate_limited", r"per.?(min|sec)|\b[rt]pm\b|check quota", ()),
    ("quota", _SPENT, (402,)),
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
    spans = re.findall(_SPAN, wait[1].lower().replace("milli", "ms")) if wait else ()
    retry_after = sum(float(count) * _SECONDS[unit] for count, unit in spans) if spans else None
    for reason, pattern, statuses in _SIGNS:
        if status in statuses or re.search(pattern, words, re.IGNORECASE | re.DOTALL):
            return Diagnosis(reason, retry_after)
    return Diagnosis("unknown", retry_after)


def with_its_code(found: Diagnosis, code: int | None, data: Any) -> Diagnosis:
    """For the bridges that have error codes of their own, and name the time of a quota's reset."""
    wait = seconds_until(time_of(dig(data, "resetsAt")))
    return Diagnosis(_BY_CODE.get(code, found.reason), found.retry_after if wait is None else wait)


def time_of(text: object) -> float | None:
    try:
        return datetime.fromisoformat(str(text)).timestamp()
    except (ValueError, OverflowError):
        return None


def seconds_until(moment: float | None) -> float | None:
    return None if moment is None else max(moment - time.time(), 0)
