"""The seam between JSON-RPC and an agent: a process, or a Python object that plays one."""

from typing import Literal, Protocol

from anyio.abc import TaskGroup

from acp_session.transport.files import Files
from acp_session.waking import OnReadable

# Few enough updates that they are read and freed before the garbage collector's next pass. With
# 64 KiB they outlive it, and the full collections that follow take a quarter of streaming's time.
BATCH_SIZE = 16 * 2**10

Trouble = Literal["launcher", "no shell", "no command"]


class Link(Protocol):
    """Bytes to and from one agent, and its life."""

    @property
    def pid(self) -> int | None: ...

    @property
    def exit_status(self) -> int | None: ...

    @property
    def unsent(self) -> int:
        """The bytes that the agent has yet to take."""

    @property
    def trouble(self) -> Trouble | None:
        """What has kept a launcher from starting the agent, so far."""

    @property
    def files(self) -> Files | None:
        """The files where the agent runs, unless it is in this process."""

    async def lacks_folder(self, path: str) -> bool:
        """Whether it is certain that there is no such folder where the agent runs."""

    def send(self, frame: bytes, /) -> None:
        """Never waits, so a cancellation cannot cut a frame in half."""

    def read(self) -> bytes | None:
        """A batch of what has arrived: `None` if nothing has yet, and `b""` at the end."""

    async def read_while(self, on_readable: OnReadable) -> None:
        """Calls back whenever `read` may give something, until it returns `False`."""

    async def run(self, tasks: TaskGroup) -> None:
        """Tends the agent, and returns when it exits."""

    def stderr(self) -> tuple[str, bool]:
        """The end of the agent's stderr, and whether its start was cut off."""

    async def stop(self, *, eof_grace: float, timeout: float | None) -> None:
        """Ends the agent, and all that it started."""

    def release(self) -> None:
        """Kills what is left and frees all else, without waiting."""
