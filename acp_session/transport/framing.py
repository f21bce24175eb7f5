"""From an agent's bytes to its messages, one a line."""

import re
from typing import Any

from pydantic_core import from_json

from acp_session.protocol.base import Json, Line

LONGEST_LINE = 64 * 2**20
DEEPEST_NESTING = 200  # pydantic's parser enforces it

_BEFORE_THE_MESSAGE = re.compile(
    r"(?:[\s\ufeff]|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P^_][^\a\x1b]*(?:\a|\x1b\\)|\x1b[ -/]*[0-~])*+"
)
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|\\)", re.IGNORECASE)


class LimitExceeded(Exception):
    """The agent went past a limit. The text completes the sentence "The agent ..."."""


class Framer:
    def __init__(self) -> None:
        self._unfinished = bytearray()

    def lines(self, data: bytes) -> list[Line]:
        """The lines that `data`, one read, completes. At the end of the stream, feed a newline."""
        end = data.find(b"\n")
        if len(self._unfinished) + (len(data) if end < 0 else end) > LONGEST_LINE:
            self._unfinished = bytearray()
            raise LimitExceeded(f"sent a line longer than {LONGEST_LINE >> 20} MiB")
        if end < 0:
            self._unfinished += data
            return []
        lines: list[Line] = [*data.split(b"\n")]
        if self._unfinished:
            self._unfinished += lines[0]
            lines[0] = self._unfinished
        self._unfinished = bytearray(lines.pop())
        return lines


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
