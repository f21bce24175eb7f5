"""An agent's process group: the agent, its launcher, and whatever they started."""

import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio

_FIRST_POLL = 0.001
_SLOWEST_POLL = 0.1
_POLL_BACKOFF = 1.1
_ZOMBIE_SEARCH_AFTER = 0.003
_DEATH_AFTER_SIGKILL = 2


class ProcessGroup:
    def __init__(self, leader: subprocess.Popen[bytes]) -> None:
        self._leader = leader
        # Once the group is empty its number may be given to another, so it gets no more signals.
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

    async def stop(self, *, eof_grace: float, timeout: float | None) -> None:
        """Waits for the whole group before SIGKILL, since agents stop their tools on SIGTERM."""
        with anyio.move_on_after(eof_grace):
            await _until(lambda: self._leader.poll() is not None)
        for number, patience in ((signal.SIGTERM, timeout), (signal.SIGKILL, _DEATH_AFTER_SIGKILL)):
            self._signal(number)
            with anyio.move_on_after(patience):
                await self._emptied()

    def kill(self) -> None:
        # No await here: asyncio's task.cancel() breaks through a shield.
        self._signal(signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            self._leader.wait(_SLOWEST_POLL)

    async def _emptied(self) -> None:
        search_from = anyio.current_time() + _ZOMBIE_SEARCH_AFTER

        def is_empty() -> bool:
            if self._leader.poll() is not None:
                self._signal(0)
                lingers = not self._empty and anyio.current_time() > search_from
                if lingers and _only_zombies(self._leader.pid):
                    # A process whose first thread has ended looks dead while the others run.
                    self._signal(signal.SIGKILL)
                    self._empty = True
            return self._empty

        await _until(is_empty)

    def _signal(self, number: int) -> None:
        if not self._empty:
            try:
                os.killpg(self._leader.pid, number)
            except (ProcessLookupError, PermissionError):
                self._empty = True


async def _until(condition: Callable[[], bool]) -> None:
    pause = _FIRST_POLL
    while not condition():
        await anyio.sleep(pause)
        pause = min(pause * _POLL_BACKOFF, _SLOWEST_POLL)


def _only_zombies(group: int) -> bool:
    """In a container with no init, dead orphans are never reaped, and still take signals."""
    states = []
    with suppress(FileNotFoundError), os.scandir("/proc") as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.name.isdigit() and os.getpgid(int(entry.name)) == group:
                    states.append(Path(entry, "stat").read_bytes().rpartition(b")")[2].split()[0])
    return set(states) == {b"Z"}
