"""An agent on the far side of a launcher, such as `docker run` or `ssh`.

We append `sh` to the launcher and send it `far_side.sh` on stdin. So one mechanism serves every
launcher, there is nothing to install, and no variable is in an argv. The agent's stdout reaches us
untouched. The script sends us status words such as `ready` on stderr. Each is prefixed with a
random marker, which tells it apart from the agent's own stderr.
"""

import os
import re
import shlex
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import cache
from math import inf
from pathlib import Path
from typing import NamedTuple

from anyio.abc import TaskGroup

from acp_session.transport.environment import LAUNCHERS_OWN, matching
from acp_session.transport.link import Trouble
from acp_session.transport.marks import FAR_SIDE, VARIABLE
from acp_session.transport.process import Process
from acp_session.waking import Signal

_SHORT_MESSAGE = 1024
_SWEEPS_A_SECOND = 50
_TIME_TO_DISCONNECT = 3
_NO_SHELL = re.compile(r"\bsh\b.{0,40}(not found|no such file)|(find|exec\w*).{0,40}\bsh\b", re.I)


class FarSide(NamedTuple):
    """What the script is to run, and how long it waits for that to stop."""

    command: Sequence[str]
    variables: Mapping[str, str]
    cwd: str
    shutdown: float | None


class FarProcess(Process):
    """The `Link` to an agent that a launcher runs."""

    def __init__(
        self, launcher: Sequence[str], environment: Mapping[str, str], far_side: FarSide
    ) -> None:
        # A shell would drop this character in silence. Encoding raises for half a character.
        texts = [*far_side.command, *far_side.variables.values(), far_side.cwd]
        if b"\0" in os.fsencode("".join(texts)):
            raise ValueError("embedded null byte")
        super().__init__([*launcher, "sh"], environment, None, None)
        self.files = _FarFiles(self._ask)
        self._sign = b"\x1e" + os.urandom(8).hex().encode()
        self._word = re.compile(self._sign + rb"(\w+)\n")
        self._last_word = b""
        self._unsorted = bytearray()
        # `sh` reads ahead, so messages wait here until the script has said that it is ready.
        self._held: list[bytes] | None = []
        self._asked: deque[list[bytes]] = deque()
        self._answered = Signal()
        super().send(self._script(far_side, matching(environment, LAUNCHERS_OWN)))

    @property
    def trouble(self) -> Trouble | None:
        said, _ = self.stderr()
        if self._held is None:
            return None
        if self._last_word == b"missing":
            return "no command"
        return "no shell" if _NO_SHELL.search(said) else "launcher"

    def send(self, frame: bytes) -> None:
        if self._held is not None:
            self._held.append(frame)
        elif len(frame) < _SHORT_MESSAGE and frame.isascii():
            super().send(frame)
        else:
            super().send(b"%d\n%b" % (len(frame), frame))

    async def lacks_folder(self, path: str) -> bool:
        return await self._ask(f"[ -d {_quoted(path)} ] || echo no") == b"no\n"

    async def run(self, tasks: TaskGroup) -> None:
        try:
            await super().run(tasks)
        finally:
            self._asked.clear()
            self._answered.fire()

    async def stop(self, *, eof_grace: float, timeout: float | None) -> None:
        """The script ends the far side when its input ends, and the launcher must outlast that."""
        if self._held is None:
            super().send(b"eof\n")
            await self.exit_within(eof_grace)
            self.end_input()
            await self.exit_within(None if timeout is None else timeout + _TIME_TO_DISCONNECT)
        await super().stop(eof_grace=0, timeout=timeout)

    def _script(self, far_side: FarSide, launchers_own: Iterable[str]) -> bytes:
        command, variables, cwd, shutdown = far_side
        settings = {
            "sign": self._sign.decode(),
            "mark": self.mark | FAR_SIDE,
            "patience": int(min(inf if shutdown is None else shutdown, 1e6) * _SWEEPS_A_SECOND),
            "cwd": cwd,
            "newline": "\n",
        }
        lines = [f"acp_{name}={shlex.quote(str(value))}" for name, value in settings.items()]
        # A launcher that passes on its own variables would give the agent our ssh agent.
        unset = f'[ "${VARIABLE}" != {self.mark} ] || unset {VARIABLE} {shlex.join(launchers_own)}'
        exports = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
        lines += ["acp_export() {", unset, *exports, "}", _functions()]
        lines.append(f"acp_main {shlex.join(command)}; exit\n")
        return "\n".join(lines).encode(errors="surrogateescape")

    async def _ask(self, line: str) -> bytes:
        """Has the script run a line of ours, and returns what that printed."""
        self._asked.append(answer := list[bytes]())
        super().send(os.fsencode(f" {line}\n"))
        while not answer and self._asked and self.exit_status is None:
            await self._answered.wait()
        return b"".join(answer)

    def _keep_stderr(self, data: bytes) -> None:
        """Sorts the script's words and answers from what the launcher and the agent have said."""
        unsorted, longest_word = self._unsorted, len(self._sign) + len(b"missing\n")
        start = max(len(unsorted) - longest_word, 0)
        unsorted += data
        while found := self._word.search(unsorted, start):
            before, self._last_word, start = bytes(unsorted[: found.start()]), found[1], 0
            del unsorted[: found.end()]
            if self._last_word != b"end":
                super()._keep_stderr(before)
            elif self._asked:
                self._asked.popleft().append(before)
                self._answered.fire()
            if self._last_word == b"ready":
                held, self._held = self._held or [], None
                for frame in held:
                    self.send(frame)
        if self._last_word != b"begin":
            # What may be the start of a word stays, until the rest has come.
            ends = range(max(len(unsorted) - longest_word, 0), len(unsorted) + 1)
            sure = next(
                at for at in ends if self._sign.startswith(unsorted[at:][: len(self._sign)])
            )
            super()._keep_stderr(bytes(unsorted[:sure]))
            del unsorted[:sure]


class _FarFiles:
    """The `Files` behind a launcher. Each call is one line for the script to run."""

    def __init__(self, ask: Callable[[str], Awaitable[bytes]]) -> None:
        self._ask = ask

    async def folder(self, variable: str, under_home: str) -> str:
        return os.fsdecode(await self._ask(f'printf %s "${{{variable}:-$HOME/{under_home}}}"'))

    async def sizes(self, folder: str, patterns: Sequence[str]) -> dict[str, int]:
        line = f"(cd -- {_quoted(folder)} && exec stat -Lc '%s %n' -- {' '.join(patterns)})"
        listed = re.findall(r"^(\d+) (.+)", os.fsdecode(await self._ask(line)), re.MULTILINE)
        return {path: int(size) for size, path in listed}

    async def read(self, path: str, start: int, count: int) -> bytes:
        span = f"iflag=skip_bytes skip={start} bs={count} count=1"
        return await self._ask(f"dd if={_quoted(path)} {span}")


def _quoted(text: str) -> str:
    """For a line that the script runs, in which a newline cannot stand as itself."""
    return '"$acp_newline"'.join(map(shlex.quote, text.split("\n")))


@cache
def _functions() -> str:
    return Path(__file__).with_name("far_side.sh").read_text()
