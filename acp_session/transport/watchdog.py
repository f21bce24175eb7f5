"""Stops this host's agents, and all that they started, if the host is killed outright.

One shell serves all of them, for as long as any runs. It waits on a pipe that only this process
holds, and turns into `marks.py` when that closes.
"""

import os
import subprocess
import sys
import threading
from itertools import count
from tempfile import gettempdir

from acp_session.transport import marks

# The shell ignores these signals. This process may itself run under an agent of another
# acp-session, which sends SIGTERM to all its descendants, and the shell must survive to clean up.
_SCRIPT = "trap '' TERM HUP INT; read _; exec \"$@\""
_HOST_BITS = 30


class _Watchdog:
    """Gives out marks, and keeps the shell running while any is out."""

    def __init__(self) -> None:
        self._shell: subprocess.Popen[bytes] | None = None
        self._start_afresh()
        if sys.platform == "linux":
            os.register_at_fork(after_in_child=self._start_afresh)

    def new_mark(self) -> int:
        with self._mutex:
            if sys.platform == "linux" and (self._shell is None or self._shell.poll() is not None):
                self._dismiss()
                self._shell = self._start_shell()
            self._marks.add(number := self._host << marks.SERIAL_BITS | next(self._serials))
            return number

    def forget(self, number: int) -> None:
        with self._mutex:
            self._marks.discard(number)
            if not self._marks:
                self._dismiss()

    def _start_afresh(self) -> None:
        """A forked worker must not keep its parent's pipe open, nor share its marks."""
        if self._shell and self._shell.stdin:
            self._shell.stdin.close()
            self._shell.poll()  # It is not our child, and this tells `Popen` so.
        self._shell = None
        self._mutex = threading.Lock()
        self._host = 1 << _HOST_BITS | int.from_bytes(os.urandom(4)) >> 32 - _HOST_BITS
        self._serials = count(step=marks.FAR_SIDE + 1)
        self._marks: set[int] = set()

    def _start_shell(self) -> subprocess.Popen[bytes]:
        sweep = [sys.executable, "-I", "-S", marks.__file__, str(self._host), _temporary()]
        return subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, "acp-session-watchdog", *sweep],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
            cwd="/",
            start_new_session=True,
        )

    def _dismiss(self) -> None:
        shell, self._shell = self._shell, None
        if shell:
            with shell:
                shell.kill()


def _temporary() -> str:
    try:
        return gettempdir()
    except OSError:
        return os.devnull  # Nothing is writable, so no agent has a folder to remove.


WATCHDOG = _Watchdog()
