"""Marks an agent's processes on Linux, and finds them again wherever they have gone.

The mark is a number, kept as the soft limit on file locks, which Linux no longer enforces. Every
child inherits it. Unlike a variable, it survives `env -i` and a rewritten process title, and can be
read from a process that forbids a look at its memory.

Run as a script, this stops every process of one host's agents, and removes their temporary folders.
It imports nothing of ours, so that it starts quickly.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

SERIAL_BITS = 32
VARIABLE = "ACP_SESSION_MARK"
# A launcher's script adds this bit, to tell the agent's processes from its own. We ignore it.
FAR_SIDE = 1

_RLIMIT_LOCKS = 10
_GRACE_AFTER_THE_HOST = 5
_MOST_LOOKS = 5
_EXEC_TIME = 0.0005
_POLL = 0.05

if sys.platform == "linux":
    from resource import RLIM_INFINITY, prlimit
else:
    RLIM_INFINITY = -1

    def prlimit(*_: object) -> tuple[int, int]:
        raise OSError("only Linux has prlimit")


def mark(leader: int, number: int) -> bool:
    """Marks a process that has just been started with `VARIABLE`. Returns whether it could.

    A quick launcher may have started others by now, even detached ones. They are among the pids
    that have been given out since, and are known by their session or by that variable.
    """
    if not _set_mark(leader, number):
        return False
    looked_up_to = leader
    with suppress(OSError):
        for _ in range(_MOST_LOOKS):
            newest = int(Path("/proc/loadavg").read_bytes().split()[-1])
            if newest <= looked_up_to:
                break
            for pid in range(looked_up_to + 1, newest + 1):
                if _descends_from(leader, number, pid):
                    _set_mark(pid, number)
            looked_up_to = newest
    return True


def marked() -> dict[int, list[int]]:
    """The pids of all marked processes, by their mark."""
    found: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):  # noqa: PTH208 (a Path for each would double the time)
        if name.isdigit() and (number := _mark_of(int(name))) != RLIM_INFINITY:
            found.setdefault(number, []).append(int(name))
    return found


def is_shared(pid: int) -> bool:
    """Whether it is an ssh connection that others may have joined. ControlPersist will end it."""
    with suppress(OSError):
        title = Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0 ")
        return title.startswith(b"ssh: ") and title.endswith(b" [mux]")
    return False


def folder_prefix(host: int) -> str:
    """How the names of the temporary folders of one host's agents begin."""
    return f"acp-session-{host}-"


def is_running(pid: int, number: int) -> bool:
    """In a container with no init, dead orphans are never reaped, and still have their mark."""
    if _mark_of(pid) != number:
        return False
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError as error:
        return not isinstance(error, FileNotFoundError | ProcessLookupError)
    # A process whose first thread has ended looks dead while the others run.
    return state != b"Z" or int(fields[16]) > 1


def send(pid: int, number: int, signal_number: int) -> None:
    """The mark is read again first, since the pid may have gone to another process."""
    if _mark_of(pid) == number:
        with suppress(OSError):
            os.kill(pid, signal_number)


def _set_mark(pid: int, number: int) -> bool:
    try:
        prlimit(pid, _RLIMIT_LOCKS, (number, RLIM_INFINITY))
    except (OSError, ValueError):
        return False
    return True


def _descends_from(leader: int, number: int, pid: int) -> bool:
    environ = Path(f"/proc/{pid}/environ")
    try:
        # For a moment in the middle of an exec, a process shows no variables.
        for _ in range(_MOST_LOOKS):
            if os.getsid(pid) == leader or f"{VARIABLE}={number}\0".encode() in (
                read := environ.read_bytes()
            ):
                return True
            if read:
                break
            time.sleep(_EXEC_TIME)
    except OSError:
        pass
    return False


def _mark_of(pid: int) -> int:
    try:
        number = prlimit(pid, _RLIMIT_LOCKS)[0]
    except OSError:
        return RLIM_INFINITY
    return number if number == RLIM_INFINITY else number & ~FAR_SIDE


def _stop_all_of(host: int) -> None:
    kill_from, asked = time.monotonic() + _GRACE_AFTER_THE_HOST, set()
    while time.monotonic() < kill_from + _GRACE_AFTER_THE_HOST:
        ours = [
            (pid, n) for n, pids in marked().items() if n >> SERIAL_BITS == host for pid in pids
        ]
        if not (
            running := [(pid, n) for pid, n in ours if is_running(pid, n) and not is_shared(pid)]
        ):
            return
        for process in running:
            if time.monotonic() > kill_from:
                send(*process, signal.SIGKILL)
            elif process not in asked:
                send(*process, signal.SIGTERM)
                asked.add(process)
        time.sleep(_POLL)


if __name__ == "__main__":
    _stop_all_of(int(sys.argv[1]))
    for folder in Path(sys.argv[2]).glob(f"{folder_prefix(int(sys.argv[1]))}*"):
        shutil.rmtree(folder, ignore_errors=True)
