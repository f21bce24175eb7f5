"""An agent's processes: the agent, its launcher, and whatever they started.

On Linux those are all that bear its mark. Elsewhere they are its process group.
"""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf

import anyio

from acp_session.transport import marks

_FIRST_POLL = 0.001
_SLOWEST_POLL = 0.1
_POLL_BACKOFF = 1.1
_DEATH_AFTER_SIGKILL = 2
_REST_PER_SCAN = 4


class _Scans:
    """Looks through all of the machine's processes, once for everyone who is closing."""

    def __init__(self) -> None:
        self._last: tuple[float, dict[int, list[int]]] = (-inf, {})
        self._next_at = -inf

    async def running(self, mark: int) -> list[int]:
        asked_at = time.monotonic()
        while self._last[0] < asked_at:
            if (now := time.monotonic()) < self._next_at:
                await anyio.sleep(self._next_at - now)
            else:
                self._last = now, marks.marked()
                self._next_at = now + (time.monotonic() - now) * _REST_PER_SCAN
        return [pid for pid in self._last[1].get(mark, []) if not marks.is_shared(pid)]


_SCANS = _Scans()


class ProcessGroup:
    """Signals only processes that are certainly the agent's."""

    def __init__(self, leader: subprocess.Popen[bytes], mark: int) -> None:
        self._leader = leader
        self._mark = mark if marks.mark(leader.pid, mark) else None
        self._empty = False

    async def leader_exit(self) -> None:
        try:
            descriptor = os.pidfd_open(self._leader.pid)
        except (AttributeError, OSError):
            await _until(lambda: self._leader.poll() is not None)
            return
        try:
            await anyio.wait_readable(descriptor)
        finally:
            os.close(descriptor)
        self._leader.poll()

    async def stop(self, timeout: float | None) -> None:
        """Waits for all of them before SIGKILL, since agents stop their tools on SIGTERM."""
        for number, patience in ((signal.SIGTERM, timeout), (signal.SIGKILL, _DEATH_AFTER_SIGKILL)):
            with anyio.move_on_after(patience):
                await self._end_with(number)
                return

    def kill(self) -> None:
        # No await here: asyncio's task.cancel() breaks through a shield.
        if not self._empty:
            self._signal_group(signal.SIGKILL)
            with suppress(OSError):
                for pid in marks.marked().get(self._mark, ()) if self._mark else ():
                    if not marks.is_shared(pid):
                        marks.send(pid, self._mark or 0, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            self._leader.wait(_SLOWEST_POLL)

    async def _end_with(self, number: int) -> None:
        group_was_told = self._signal_group(number)
        if self._mark:
            with suppress(OSError):  # With no /proc, or no descriptor to read it by.
                await self._end_the_marked(self._mark, number, group_was_told)
                self._empty = True
        await _until(lambda: self._leader.poll() is not None and not self._signal_group(0))

    async def _end_the_marked(self, mark: int, number: int, group_was_told: bool) -> None:
        running: list[int] = []

        def all_have_ended() -> bool:
            while running and not marks.is_running(running[-1], mark):
                running.pop()
            return not running

        # A process that ended during a scan may have left a child that the scan missed. So we
        # scan again until a scan finds no new process.
        seen: set[int] = set()
        while running := [pid for pid in await _SCANS.running(mark) if pid not in seen]:
            seen.update(running)
            for pid in running:
                with suppress(ProcessLookupError):
                    if not (group_was_told and os.getpgid(pid) == self._leader.pid):
                        marks.send(pid, mark, number)
            await _until(all_have_ended)
            group_was_told = False

    def _signal_group(self, number: int) -> bool:
        """Signals the process group, and returns whether the signal was sent.

        After the leader has been reaped its pid may be reused. If the processes are marked, we then
        send nothing here and rely on the mark to find them.
        """
        if self._empty or (self._mark and self._leader.returncode is not None):
            return False
        try:
            os.killpg(self._leader.pid, number)
        except (ProcessLookupError, PermissionError):
            self._empty = not self._mark
            return False
        return True


async def _until(condition: Callable[[], bool]) -> None:
    pause = _FIRST_POLL
    while not condition():
        await anyio.sleep(pause)
        pause = min(pause * _POLL_BACKOFF, _SLOWEST_POLL)
