"""Finds a session's log where its agent runs, and reads what each turn adds to it.

A log that is missing, cut or unreadable never raises. It is reported as a gap, and the turn is then
unproven. Only model names, efforts, sub-agents' ids and the cost total are taken from a log, never
a prompt or a reply.
"""

import re
from collections.abc import Collection, Iterable

import anyio
from anyio import to_thread

from acp_session.dialects.base import Dialect
from acp_session.dialects.logs import AlsoIn, LogPlace, Source
from acp_session.dialects.signs import CostStandsAt, Covered, Logged
from acp_session.transport.files import Files
from acp_session.witness.log_file import CUT, LogFile, last_lines_with

LONGEST_LAG = 2.0
BRIEF_LAG = 0.2
MISSING = (
    "The agent's log of this session was not found. If it runs in a container or on another host, "
    "give that as the launcher."
)

_UNREADABLE = "The agent's log could not be read. Check who may read the agent's home."
_NO_END = "The agent's log does not show the end of the turn, so it may lack some of the requests."
_NO_REQUEST = "The agent's log names no request for this turn, in any form that we know."
_MAY_BE_LAG = (_NO_REQUEST, _NO_END, CUT)
_SAFE_IN_A_PATTERN = re.compile(r"[A-Za-z0-9_-]{8,200}")
_READ_SIZE = 4 * 2**20
_SHORT_TAIL = 2**14
_FIRST_POLL = 0.001


class LogWitness:
    """Reads only what is new, and only this session's files. One read runs at a time."""

    def __init__(
        self, dialect: Dialect, place: LogPlace, files: Files, session_id: str, *, is_resumed: bool
    ) -> None:
        # Whether all that the log holds has been read, as far as we know.
        self.is_level = not is_resumed
        self._dialect = dialect
        self._place = place
        self._files = files
        self._session_id = session_id
        self._has_history = is_resumed
        self._home: str | None = None
        self._folder: str | None = None
        self._logs: dict[str, LogFile] = {}
        self._elsewhere: dict[str, None] = {}
        self._lag = BRIEF_LAG
        self._reading = anyio.Lock(fast_acquire=True)

    async def pass_over_history(self) -> CostStandsAt | None:
        """For a resumed session. It returns where the agent's count of cost starts, if it can."""
        await self.read()
        name = self._place.files[0].format(id=self._session_id)
        if not (word := self._place.cost_word) or name not in self._logs:
            return None
        size = self._logs[name].offset
        # After a clean close that line is the last. After a kill it is further back, or nowhere.
        for count in (min(size, _SHORT_TAIL), min(size, _READ_SIZE)):
            tail = await self._files.read(f"{self._folder}/{name}", size - count, count)
            for entry in last_lines_with(word, tail):
                for sign in self._dialect.read_log(entry, Source(self._session_id, name)):
                    if isinstance(sign, CostStandsAt):
                        return sign
            if len(tail) == size:
                return CostStandsAt(0)
        return None

    def begin_turn(self) -> None:
        """What was read before now is not this turn's."""
        self.is_level, self._elsewhere = False, {}
        for log in self._logs.values():
            log.begin_turn()

    async def read(self, subagents: Iterable[str] = ()) -> list[Logged]:
        """The requests that are new in the log."""
        requests: dict[Logged, None] = {}
        async with self._reading:
            self._look_also(self._place.subagents, (id.rpartition(":")[2] for id in subagents))
            known = -1
            # One file may name another.
            while known < (known := len(self._elsewhere)):
                for name, (path, size) in (await self._find()).items():
                    for found in await self._read_file(name, path, size):
                        if isinstance(found, AlsoIn):
                            self._look_also(found.pattern, [found.id])
                        else:
                            requests[found] = None
            self._has_history &= not self._logs
        return list(requests)

    async def testify(
        self, subagents: Collection[str], last_message: object, *, should_have_ended: bool
    ) -> list[Logged | Covered]:
        """Reads to the turn's end. `last_message` is the id of the last one that we were sent."""
        started, pause = anyio.current_time(), _FIRST_POLL
        requests = await self.read(subagents)
        while gap := self._gap(last_message):
            # The agent may write its log a little after it answers. We wait long for that only if
            # the turn ended normally, the log exists, and we have not given up on it since the last
            # turn that it covered.
            is_trusted = should_have_ended and self._logs and self._lag and gap in _MAY_BE_LAG
            patience = LONGEST_LAG if is_trusted else self._lag
            if anyio.current_time() + pause - started > patience:
                self._lag = 0 if should_have_ended else self._lag
                return [*requests, Covered(gap)]
            await anyio.sleep(pause)
            pause *= 1.5
            requests += await self.read(subagents)
        self.is_level, self._lag = True, BRIEF_LAG
        return [*requests, Covered()]

    def _gap(self, last_message: object) -> str | None:
        if not self._logs:
            return MISSING
        if flaw := next((log.flaw for log in self._logs.values() if log.flaw), None):
            return flaw
        own = [log for log in self._logs.values() if log.is_finished is not None]
        if any(log.ends_in_mid_line for log in own):
            return CUT
        if not own:
            return _NO_REQUEST
        ids = {id for log in own for id in log.message_ids if id}
        has_the_last = last_message is None or not ids or last_message in ids
        return None if has_the_last and all(log.is_finished for log in own) else _NO_END

    def _look_also(self, pattern: str | None, ids: Iterable[str]) -> None:
        for id in ids:
            if pattern and _SAFE_IN_A_PATTERN.fullmatch(id):
                self._elsewhere[pattern.format(id=id)] = None

    async def _find(self) -> dict[str, tuple[str, int]]:
        """Each file's path and size, by its name within the session's folder, which may move."""
        place, files = self._place, self._files
        if not _SAFE_IN_A_PATTERN.fullmatch(self._session_id):
            return {}
        own = [pattern.format(id=self._session_id) for pattern in place.files]
        near = await files.sizes(self._folder, own) if self._folder else {}
        found = {name: (f"{self._folder}/{name}", size) for name, size in near.items()}
        # A home can hold thousands of folders, so we search them all only when we must.
        if anywhere := [*(() if near else own), *self._elsewhere]:
            self._home = self._home or await files.folder(place.variable, place.under_home)
            patterns = [f"{place.folders}/{pattern}" for pattern in anywhere]
            for path, size in (await files.sizes(self._home, patterns)).items():
                *folder, name = path.split("/", place.folders.count("/") + 1)
                if not found:
                    self._folder = "/".join([self._home, *folder])
                found[name] = f"{self._home}/{path}", size
        return found

    async def _read_file(self, name: str, path: str, size: int) -> list[Logged | AlsoIn]:
        if (log := self._logs.get(name)) is None:
            source = Source(self._session_id, name)
            log = self._logs[name] = LogFile(self._dialect, source)
            if self._has_history:
                log.skip_to(size, "The agent's log was not there when the turn began.")
        if size < log.offset:
            log.skip_to(size, CUT)
        found: list[Logged | AlsoIn] = []
        while log.offset < size:
            if data := await self._files.read(path, log.offset, min(size - log.offset, _READ_SIZE)):
                found += await to_thread.run_sync(log.feed, data)
            else:
                log.skip_to(size, _UNREADABLE)
        return found
