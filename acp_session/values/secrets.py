"""Masks known secrets in whatever we write or raise."""

import json
import re
from collections import deque
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote, unquote

from acp_session.values.base import Value
from acp_session.values.context import McpServer

MASK = "[masked]"

Span = tuple[int, int]
_Masked = TypeVar("_Masked")

# Masking a shorter value would blank out ordinary words and numbers wherever they stand.
_SHORTEST_NAMED = 4
_SHORTEST_UNNAMED = 8
_LONGEST_WORD = 16
# A closed session may still print for a while, so the last few keep their secrets masked.
_RETIRED_KEPT = 16
SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|passphrase|credential|authorization|cookie)s?($|[_-])"
    r"|(^|[_-])(auth|pass|pat|headers|jwt|sig|signature)$|[_-]pwd?$",
    re.IGNORECASE,
)
_COUNT_OR_SWITCH = re.compile(r".*(tokens=\d+|=true|=false)", re.IGNORECASE)
_URL_PASSWORD = re.compile(
    # A token may stand for the user.
    # A password may hold a slash, unless it then reads as a port and a path.
    r"(https?://)([\w.~%-]{8,1024})(?=(?::|:x-oauth-basic)?@)"
    r"""|(://[^\s/:@\[]{0,256}:)([^\s/]{1,1024}(?=@)|(?!\d+[/?#])[^\s@"']{1,1024}(?=@))"""
)
# Names, versions, numbers and paths: what an agent also says in its own right.
_ORDINARY = re.compile(
    r"[.~]{0,2}/.*|(?:(?:[A-Z]{1,16}|[A-Z]?[a-z]{1,24}|[^\W_]{1,4}|\d{1,10})(?:[\W_]++|$))*+"
)
_LINE_OF_A_KEY = re.compile(r"^[\w+/=]{20,}$", re.MULTILINE)
_URL = re.compile(r"\w+://[^/?#]*(.*)")
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]++)["']?\s*+[=:]\s*+["']?""")
_VALUE = re.compile(r"""(?:(?i:bearer|basic|token) +)?([^\s"'&,]{1,4096})""")
_CREDENTIAL = re.compile(r"\b(?:bearer|basic|token) +(\S+)", re.IGNORECASE)


class _Index(NamedTuple):
    """The secrets in the forms that searching needs."""

    longest_first: list[str]
    as_json: list[bytes]
    by_first_letter: dict[str, list[str]]
    first_letter: re.Pattern[str]


class Secrets:
    """The values to mask. A password in a URL is masked even if it was never learned.

    Each session has a `Secrets` whose parent is its agent's. What the session learns is added to
    the parent too, and can be removed from it again after the session has closed.
    """

    def __init__(self, parent: "Secrets | None" = None) -> None:
        self._parent = parent
        self._known: dict[str, int] = {}
        self._retired: deque[list[str]] = deque()

    @property
    def longest(self) -> int:
        return len(self._index.longest_first[0]) if self._known else 0

    def retire(self) -> None:
        if self._parent and self._known:
            self._parent._forget_later(list(self._known))

    def learn_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            self._learn(name, value)

    def learn_arguments(self, arguments: Iterable[str]) -> None:
        """Finds `NAME=value` and `--api-key value` in a command line."""
        flag = ""
        for argument in arguments:
            self._learn("" if argument.startswith("-") else flag, argument)
            flag = argument if argument.startswith("-") and "=" not in argument else ""

    def learn_json(self, value: Any, name: str = "") -> None:
        """Finds the secrets in what a caller sends, by the keys that they stand under."""
        if isinstance(value, str):
            self._learn(name, value)
        elif isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                self.learn_json(item, key if isinstance(key, str) else name)

    def learn_server(self, server: McpServer) -> None:
        self.learn_variables(server.env | server.headers)
        self.learn_arguments([*server.args, server.url or ""])
        values = [*server.env.values(), *server.headers.values(), *server.args]
        parts = [part for value in (*values, server.url or "") for part in _parts(value)]
        self._add((part for part in parts if not _ORDINARY.fullmatch(part)), _SHORTEST_UNNAMED)
        after_p = [value for flag, value in pairwise(server.args) if flag == "-p"]
        self._add((v for v in after_p if not re.match(r"[\d:]+$|[.~]*/", v)), _SHORTEST_NAMED)

    def mask(self, text: str, spans: list[Span] | None = None) -> str:
        text = covered(text, self.spans(text) if spans is None else spans)
        return _URL_PASSWORD.sub(rf"\1\3{MASK}", text) if "://" in text else text

    def spans(self, text: str, start: str = "") -> list[Span]:
        """Where secrets stand in the text, with those that overlap joined.

        One that begins in `start`, the text before this one, has a negative first place.
        """
        found, joined, shift = [], start + text, len(start)
        for secret in self._index.longest_first:
            at = joined.find(secret, max(shift - len(secret) + 1, 0))
            while at >= 0:
                found.append((at - shift, at + len(secret) - shift))
                at = joined.find(secret, at + 1)
        spans: list[Span] = []
        for first, end in sorted(found):
            if spans and first < spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((first, end))
        return spans

    def unfinished(self, text: str) -> str:
        """The longest end of a text that is the start of a secret, and not the whole of it."""
        longest_first, _, by_first_letter, first_letter = self._index
        for found in (
            first_letter.finditer(text, len(text) - len(longest_first[0])) if longest_first else ()
        ):
            end = text[found.start() :]
            if any(secret.startswith(end) and secret != end for secret in by_first_letter[end[0]]):
                return end
        return ""

    def mask_json(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, dict):
            return {self.mask(key): self.mask_json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.mask_json(item) for item in value]
        return value

    def mask_value(self, value: _Masked) -> _Masked:
        """A copy of one of our values, with each text in it masked."""
        masked: Any
        if isinstance(value, Value):
            masked = value.model_copy(update={name: self.mask_value(part) for name, part in value})
        elif isinstance(value, tuple):
            masked = tuple(map(self.mask_value, value))
        else:
            masked = self.mask_json(value)
        return cast("_Masked", masked)

    def may_be_in(self, encoded_json: bytes | bytearray) -> bool:
        for needle in self._index.as_json:  # noqa: SIM110 (a generator would double its time)
            if needle in encoded_json:
                return True
        return False

    @cached_property
    def _index(self) -> _Index:
        longest_first = sorted(self._known, key=len, reverse=True)
        as_json = [_in_json(secret).encode(errors="replace") for secret in longest_first]
        by_first_letter: dict[str, list[str]] = {}
        for secret in longest_first:
            by_first_letter.setdefault(secret[0], []).append(secret)
        letters = re.compile("|".join(map(re.escape, sorted(by_first_letter))))
        return _Index(longest_first, [b"://", *as_json], by_first_letter, letters)

    def _learn(self, name: str, value: str) -> None:
        found = [token or password for _, token, _, password in _URL_PASSWORD.findall(value)]
        found += [unquote(password) for password in found]
        is_named = bool(SECRET_NAME.search(name))
        found += [
            c
            for c in _CREDENTIAL.findall(value)
            if is_named or not c.isalpha() or len(c) > _LONGEST_WORD
        ]
        assigned = (
            (left[1], right[1])
            for left in _ASSIGNMENT.finditer(value)
            if SECRET_NAME.search(left[1][-_LONGEST_WORD * 2 :])
            and (right := _VALUE.match(value, left.end()))
        )
        for key, text in [(name, value.strip()), *assigned]:
            if SECRET_NAME.search(key) and not _COUNT_OR_SWITCH.fullmatch(f"{key}={text}"):
                # A key of several lines comes back with other line ends, numbered or indented.
                lines = text.replace("\r\n", "\n")
                found += [text, lines, lines.replace("\n", "\r\n"), *_LINE_OF_A_KEY.findall(lines)]
        self._add(found, _SHORTEST_NAMED)

    def _add(self, values: Iterable[str], shortest: int) -> None:
        for value in (value for value in values if len(value) >= shortest):
            # Agents print their configuration as JSON, and put values in URLs.
            spellings = {value, _in_json(value), json.dumps(value)[1:-1]}
            spellings.add(quote(value, safe="", errors="replace"))
            new = spellings - self._known.keys()
            self._count(new, +1)
            if self._parent:
                self._parent._count(new, +1)

    def _forget_later(self, spellings: list[str]) -> None:
        self._retired.append(spellings)
        if len(self._retired) > _RETIRED_KEPT:
            self._count(self._retired.popleft(), -1)

    def _count(self, spellings: Iterable[str], change: int) -> None:
        for spelling in spellings:
            self._known[spelling] = self._known.get(spelling, 0) + change
            if not self._known[spelling]:
                del self._known[spelling]
            self.__dict__.pop("_index", None)


def covered(text: str, spans: list[Span], start: int = 0) -> str:
    """The text from `start` on, with a mask for each span."""
    parts: list[str] = []
    for first, end in spans:
        if end > start:
            parts += text[start : max(first, 0)], MASK
            start = end
    return "".join(parts) + text[start:]


def _parts(value: str) -> list[str]:
    """A value as a whole; or of a URL, each piece of its path and its query."""
    url = _URL.fullmatch(value)
    return re.split(r"[/?&=#]", url[1]) if url else [value]


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
