"""One file of an agent's log, followed as it grows. No I/O."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from acp_session.dialects.base import Dialect
from acp_session.dialects.logs import AlsoIn, Finished, LogSign, Source, Unfinished
from acp_session.dialects.signs import Logged
from acp_session.transport.framing import LONGEST_LINE

CUT = "The agent's log is cut or damaged."
_TOO_LONG = f"The agent's log has a line of more than {LONGEST_LINE >> 20} MiB."
_UNKNOWN_FORM = "The agent's log is in a form that we do not know. Upgrade acp-session."


class LogFile:
    """`offset` is how far it has been read. `flaw` stands until the next turn begins."""

    def __init__(self, dialect: Dialect, source: Source, offset: int = 0) -> None:
        self.offset = offset
        self.flaw: str | None = None
        self.message_ids: set[str] = set()
        # Whether the last thing in it is the end of a turn. `None` if it holds no turn of ours.
        self.is_finished: bool | None = None
        self._dialect = dialect
        self._words = dialect.quirks.log.words if dialect.quirks.log else ()
        self._source = source
        self._is_at_the_top = offset == 0
        self._unfinished = bytearray()

    @property
    def ends_in_mid_line(self) -> bool:
        return bool(self._unfinished)

    def begin_turn(self) -> None:
        self.flaw, self.message_ids, self.is_finished = None, set(), None

    def skip_to(self, size: int, flaw: str) -> None:
        self.offset, self.flaw, self._unfinished = size, flaw, bytearray()

    def feed(self, data: bytes) -> list[Logged | AlsoIn]:
        self.offset += len(data)
        first, *lines = data.split(b"\n")
        self._unfinished += first
        if len(self._unfinished) > LONGEST_LINE:
            self.skip_to(self.offset, _TOO_LONG)
        if not lines:
            return []
        whole, self._unfinished = [bytes(self._unfinished), *lines[:-1]], bytearray(lines[-1])
        return list(self._follow(sign for line in whole for sign in self._read(line.strip())))

    def _follow(self, signs: Iterator[LogSign]) -> Iterator[Logged | AlsoIn]:
        for sign in signs:
            if isinstance(sign, Finished | Unfinished):
                self.is_finished = isinstance(sign, Finished)
                self.message_ids.add(sign.message_id or "")
            elif isinstance(sign, Logged | AlsoIn):
                yield sign

    def _read(self, line: bytes) -> Iterator[LogSign]:
        is_header, self._is_at_the_top = self._is_at_the_top, False
        if line and not (line.startswith(b"{") and line.endswith(b"}")):
            self.flaw = self.flaw or (_UNKNOWN_FORM if is_header else CUT)
        # Most lines hold prompts and tools' output, which are not worth parsing.
        elif any(word in line for word in self._words):
            try:
                entry: Any = json.loads(line.decode(errors="replace"))
            except (ValueError, RecursionError):
                self.flaw = self.flaw or CUT
                return
            if is_header:
                self._source = self._source._replace(header=entry)
            yield from self._dialect.read_log(entry, self._source)


def last_lines_with(word: bytes, tail: bytes) -> Iterator[Any]:
    """The whole lines in the end of a file that hold a word, the last first."""
    end = len(tail)
    while (at := tail.rfind(word, 0, end)) >= 0:
        end = tail.rfind(b"\n", 0, at) + 1
        with suppress(ValueError, RecursionError):
            if isinstance(entry := json.loads(tail[end : tail.index(b"\n", at)]), dict):
                yield entry
