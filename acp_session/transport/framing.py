"""From an agent's bytes to its messages, one a line."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from acp_session.protocol.base import Json, Line

LONGEST_LINE = 64 * 2**20
# Parsed, a small value takes some forty times its bytes.
MOST_VALUES = 1_000_000
DEEPEST_NESTING = 200  # pydantic's parser enforces it

_BEFORE_THE_MESSAGE = re.compile(
    r"(?:[\s\ufeff]|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P^_][^\a\x1b]*(?:\a|\x1b\\)|\x1b[ -/]*[0-~])*+"
)
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|\\)", re.IGNORECASE)


class LimitExceeded(Exception):
    """The agent went past a limit. The text completes the sentence "The agent ..."."""


class Framer:
    """Cuts reads into lines, and refuses a line that would take too much memory."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._values_at_most = 0

    def lines(self, data: bytes) -> Sequence[Line]:
        """The lines that `data`, one read, completes. At the end of the stream, feed a newline."""
        unfinished = self._unfinished
        if not unfinished and data[-1:] == b"\n":
            return data[:-1].split(b"\n")
        end = data.find(b"\n")
        if len(unfinished) + (len(data) if end < 0 else end) > LONGEST_LINE:
            self._unfinished = bytearray()
            raise LimitExceeded(f"sent a line longer than {LONGEST_LINE >> 20} MiB")
        if end < 0:
            unfinished += data
            self._values_at_most += _count_values(data)
            return []
        lines: list[Line] = [*data.split(b"\n")]
        self._unfinished = bytearray(lines.pop())
        if unfinished:
            unfinished += lines[0]
            lines[0] = unfinished
        values_at_most, self._values_at_most = self._values_at_most, 0
        if values_at_most > MOST_VALUES and _has_too_many_values(unfinished):
            raise LimitExceeded(f"sent a line of more than {MOST_VALUES:,} JSON values")
        return lines


def _has_too_many_values(line: bytearray) -> bool:
    """Counts again without the strings, whose commas are only text."""
    outside, strings = _STRING.subn(b"", line, count=MOST_VALUES)
    return strings == MOST_VALUES or _count_values(outside) > MOST_VALUES


def _count_values(json: bytes) -> int:
    """Estimates the number of JSON values by counting commas and opening brackets.

    Testing with `in` before counting is much faster when the character is absent, as in base64.
    """
    return sum(json.count(sign) for sign in b",[{" if sign in json)


def decode(line: Line) -> Json | None:
    """The line's message, or `None` if it is a banner, a log line or other noise."""
    try:
        message = from_json(line)
    except ValueError:
        message = _salvage(line)
    return message if type(message) is dict and "jsonrpc" in message else None


def _salvage(line: Line) -> Any:
    """Reads a line with terminal escapes before it, or with half a character in it."""
    # As on a terminal, a carriage return puts an end to the progress text before it.
    text = line.decode(errors="replace").rstrip().rpartition("\r")[2]
    text = _BEFORE_THE_MESSAGE.sub("", text, count=1)
    if not text.startswith("{"):
        return None
    try:
        return from_json(_ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text))
    except ValueError as error:
        if "recursion limit" in str(error):
            raise LimitExceeded(f"sent JSON nested more than {DEEPEST_NESTING} deep") from None
        return None
