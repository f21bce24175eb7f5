"""From an agent's bytes to its messages, one a line."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from pydantic_core import from_json

from acp_session.protocol.base import Json

LONGEST_LINE = 64 * 2**20
DEEPEST_NESTING = 200  # pydantic's parser enforces it

_BEFORE_THE_MESSAGE = re.compile(
    r"(?:[\s\ufeff]|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P^_][^\a\x1b]*(?:\a|\x1b\\)|\x1b[ -/]*[0-~])*+"
)
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|\\)", re.IGNORECASE)


class LimitExceeded(Exception):
    """The agent went past a limit. The text completes the sentence "The agent ..."."""


class Framer:
    def __init__(self, on_noise: Callable[[bytes], None]) -> None:
        self._on_noise = on_noise
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> Iterator[Json]:
        """The messages that `data` completes. At the end of the stream, feed a newline."""
        lines = data.split(b"\n")
        if len(self._unfinished) + len(data) > LONGEST_LINE:
            self._check_length(lines)
        rest = lines.pop()
        if lines and self._unfinished:
            self._unfinished += lines[0]
            lines[0] = bytes(self._unfinished)
            self._unfinished.clear()
        self._unfinished += rest
        for line in lines:
            try:
                message = from_json(line)
            except ValueError:
                message = _salvage(line)
            if type(message) is dict and "jsonrpc" in message:
                yield message
            elif line.strip():
                self._on_noise(line)

    def _check_length(self, lines: list[bytes]) -> None:
        if max(len(self._unfinished) + len(lines[0]), *map(len, lines)) > LONGEST_LINE:
            self._unfinished.clear()
            raise LimitExceeded(f"sent a line longer than {LONGEST_LINE >> 20} MiB")


def _salvage(line: bytes) -> Any:
    """Reads a line with terminal escapes before it, or with half a character in it."""
    text = line.decode(errors="replace")
    text = _BEFORE_THE_MESSAGE.sub("", text, count=1)
    if not text.startswith("{"):
        return None
    try:
        return from_json(_ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text))
    except ValueError as error:
        if "recursion limit" in str(error):
            raise LimitExceeded(f"sent JSON nested more than {DEEPEST_NESTING} deep") from None
        return None
