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
_SECONDS = {
    "ms|milliseconds?": 0.001,
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86400,
    "weeks?": 7 * 86400,
    "months?": 30 * 86400,
}
_SPAN = rf"(\d{{1,9}}(?:\.\d+)?) ?({'|'.join(_SECONDS)})(?![a-z]),? ?(?:and )?"
_WAIT = re.compile(
    rf"(?:(?:retry(?:ing)?|try again|resets?) (?:in|after)|wait) ((?:{_SPAN})+)", re.I
)
# An allowance that comes back this soon is a rate limit, whatever the provider calls it.
_SHORT_WAIT = 120
# These hold the words that we look for, and do not mean them.
_MISLEADING = re.compile(r"https?://\S+|not your usage limit|thinking.?budget|budget.?tokens", re.I)
_OVER_BUDGET = r"\A(?=.*budget).*(exceed|\bover\b|spent|exhaust|reach|\bout of)"
_LONG_WINDOW = (
    r"(per|by).?(day|week|month)|hit your (?!rate)(\S+ ){0,2}limit"
    r"|(daily|weekly|monthly|\d.hour|total|spend(ing)?|cost).(\w+ )?(limit|cap\b)"
)
_SPENT = (
    r"quota|credit|allowance|billing|\bbalance\b|insufficient.funds"
    r"|out of (extra )?usage|usage.limit"
)
_BY_CODE: dict[int | None, Reason] = {-32003: "quota", -32004: "overloaded"}

# The first that fits wins. Words come before a status where they say more: a 400 may be an
# overflow, and a 429 a spent quota.
_SIGNS: tuple[tuple[Reason, str, tuple[int, ...]], ...] = (
    ("quota", _OVER_BUDGET, ()),
    ("sign_in", r"(invalid|incorrect) (x-)?api.key|api key not valid|unauthenticated", (401,)),
    (
        "context_overflow",
        r"context.?(window|length|limit|overflow)|is too long|token count|request too large",
        (413,),
    ),
    ("rate_limited", r"per.?(min|sec)|\b[rt]pm\b|concurrent|check quota", ()),
    ("quota", _LONG_WINDOW, ()),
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
    words, wait = _MISLEADING.sub("", words), _wait_in(words)
    for reason, pattern, statuses in _SIGNS:
        if status in statuses or re.search(pattern, words, re.IGNORECASE | re.DOTALL):
            passes = pattern is _SPENT and wait is not None and wait <= _SHORT_WAIT
            return Diagnosis("rate_limited" if passes else reason, wait)
    return Diagnosis("unknown", wait)


def _wait_in(words: str) -> float | None:
    if not (found := _WAIT.search(words)):
        return None
    return sum(
        float(count) * seconds
        for count, unit in re.findall(_SPAN, found[1].lower())
        for spellings, seconds in _SECONDS.items()
        if re.fullmatch(spellings, unit)
    )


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
