"""An agent as a subprocess, on non-blocking pipes.

This uses `Popen` and not `anyio.open_process`: with no await in spawning or writing, a
cancellation can neither orphan a process nor cut a frame, and a request costs no task switch.
"""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from io import FileIO
from pathlib import Path
from tempfile import mkdtemp
from typing import cast

import anyio
from anyio.abc import TaskGroup

from acp_session.dialects.base import PrivateHome
from acp_session.errors import ConfigurationError
from acp_session.transport.files import Disk, Files
from acp_session.transport.group import ProcessGroup
from acp_session.transport.link import BATCH_SIZE, Trouble
from acp_session.transport.marks import SERIAL_BITS, VARIABLE, folder_prefix
from acp_session.transport.private_home import LinkedHome
from acp_session.transport.watchdog import WATCHDOG
from acp_session.waking import OnReadable, read_descriptor_while

_STDERR_READ = 65536
_STDERR_KEPT = 32768


def require_posix() -> None:
    if os.name != "posix":
        raise ConfigurationError("Running agents needs POSIX process groups. On Windows, use WSL.")


def find_command(name: str, environment: Mapping[str, str]) -> str | None:
    """Looks on the agent's own PATH. The result still holds after the change of directory."""
    found = shutil.which(name, path=environment.get("PATH", os.defpath))
    return found and str(Path(found).absolute())


def _spawn(
    argv: Sequence[str], environment: Mapping[str, str], cwd: str | None
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        argv,
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        # The directory may exist only on the far side of docker or ssh.
        cwd=cwd if cwd and os.access(cwd, os.X_OK) and Path(cwd).is_dir() else None,
        start_new_session=True,
    )


def _with_a_folder_of_its_own(
    environment: Mapping[str, str], mark: int, private_home: PrivateHome | None, lent: ExitStack
) -> Mapping[str, str]:
    """Adds a temporary folder to the environment, for `TMUX_TMPDIR` and any private home.

    Closing the agent kills any tmux server that it started. A folder of its own ensures that nobody
    else's sessions are on that server.
    """
    try:
        folder = Path(mkdtemp(prefix=folder_prefix(mark >> SERIAL_BITS)))
    except OSError:
        if private_home:
            raise
        return environment  # tmux cannot start here either.
    lent.callback(shutil.rmtree, folder, ignore_errors=True)
    environment = {"TMUX_TMPDIR": str(folder), **environment}
    if private_home:
        lent.callback(
            (home := LinkedHome(private_home, environment, folder / "home")).keep_the_rest
        )
        environment[private_home.variable] = str(home.path)
    return environment


class Process:
    """The `Link` to a subprocess. A launcher has no `cwd`, and no folder of its own.

    `is_here` says that the command is the agent itself, and so sees this host's folders.
    """

    def __init__(
        self,
        argv: Sequence[str],
        environment: Mapping[str, str],
        cwd: str | None,
        private_home: PrivateHome | None,
        *,
        is_here: bool = False,
    ) -> None:
        self._is_here = is_here
        with ExitStack() as lent:
            lent.callback(WATCHDOG.forget, mark := WATCHDOG.new_mark())
            if cwd is not None:
                environment = _with_a_folder_of_its_own(environment, mark, private_home, lent)
            self._popen = popen = _spawn(argv, {**environment, VARIABLE: str(mark)}, cwd)
            self._group = ProcessGroup(popen, mark)
            self.mark = mark
            self._lent = lent.pop_all()
        self.files: Files = Disk(environment, cwd or "/")
        self._pipes = cast("list[FileIO]", [popen.stdin, popen.stdout, popen.stderr])
        self._stdin, self._stdout, self._stderr = self._pipes
        for pipe in self._pipes:
            os.set_blocking(pipe.fileno(), False)
        self._unsent = bytearray()
        self._tasks: TaskGroup | None = None
        # The scope of the task that writes what the pipe had no room for, while there is one.
        self._writing: anyio.CancelScope | None = None
        self._stderr_tail = b""

    @property
    def pid(self) -> int:
        return self._popen.pid

    @property
    def exit_status(self) -> int | None:
        return self._popen.returncode

    @property
    def unsent(self) -> int:
        return len(self._unsent)

    @property
    def trouble(self) -> Trouble | None:
        return None

    async def lacks_folder(self, path: str) -> bool:
        return self._is_here and not Path(path).is_dir()

    def send(self, frame: bytes) -> None:
        written = 0 if self._unsent else self._write(frame)
        if written < len(frame):
            self._unsent += memoryview(frame)[written:]
            self._begin_writing()

    def read(self) -> bytes | None:
        return self._stdout.read(BATCH_SIZE)

    async def read_while(self, on_readable: OnReadable) -> None:
        await read_descriptor_while(on_readable, self._stdout.fileno())

    async def run(self, tasks: TaskGroup) -> None:
        # The exit is watched, not only the end of stdout, which a child may hold open.
        self._tasks = tasks
        tasks.start_soon(self._drain_stderr)
        self._begin_writing()
        try:
            await self._group.leader_exit()
        finally:
            self._tasks = None
            self.end_input()

    def stderr(self) -> tuple[str, bool]:
        if not self._stderr.closed:
            self._read_stderr()
        return self._stderr_tail.decode(errors="replace"), len(self._stderr_tail) == _STDERR_KEPT

    def end_input(self) -> None:
        if self._writing:
            self._writing.cancel()
        else:
            self._stdin.close()

    async def exit_within(self, seconds: float | None) -> None:
        if seconds != 0 and self.exit_status is None:
            with anyio.move_on_after(seconds):
                await self._group.leader_exit()

    async def stop(self, *, eof_grace: float, timeout: float | None) -> None:
        self.end_input()
        await self.exit_within(eof_grace)
        await self._group.stop(timeout)

    def release(self) -> None:
        self._group.kill()
        for pipe in self._pipes:
            pipe.close()
        self._lent.close()

    def _write(self, data: bytes | bytearray) -> int:
        try:
            return self._stdin.write(data) or 0
        except (BrokenPipeError, ValueError):
            # The agent is on its way out, and its exit will say more than this does.
            return len(data)

    def _begin_writing(self) -> None:
        if self._unsent and self._tasks and not (self._writing or self._stdin.closed):
            self._writing = anyio.CancelScope()
            self._tasks.start_soon(self._write_the_rest, self._writing)

    async def _write_the_rest(self, writing: anyio.CancelScope) -> None:
        try:
            with writing:
                while self._unsent:
                    await anyio.wait_writable(self._stdin.fileno())
                    del self._unsent[: self._write(self._unsent)]
        finally:
            self._writing = None
            # Only now, since a descriptor must not be closed while a task waits on it.
            if writing.cancel_called:
                self._stdin.close()

    async def _drain_stderr(self) -> None:
        while self._read_stderr():
            await anyio.wait_readable(self._stderr.fileno())

    def _read_stderr(self) -> bool:
        """Whether more may come."""
        data = self._stderr.read(_STDERR_READ)
        if data:
            self._keep_stderr(data)
        return data != b""

    def _keep_stderr(self, data: bytes) -> None:
        self._stderr_tail = (self._stderr_tail + data)[-_STDERR_KEPT:]
