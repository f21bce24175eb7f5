"""The seam between JSON-RPC and an agent: a process, or a Python object that plays one."""

from typing import Protocol


class Link(Protocol):
    @property
    def pid(self) -> int | None: ...

    @property
    def exit_status(self) -> int | None: ...

    @property
    def unsent(self) -> int:
        """The bytes that the agent has yet to take."""

    def send(self, frame: bytes) -> None:
        """Never waits, so a cancellation cannot cut a frame in half."""

    def read(self) -> bytes | None:
        """What has arrived: `None` if nothing has yet, and `b""` at the end."""

    async def readable(self) -> None: ...

    async def run(self) -> None:
        """Tends the agent, and returns when it exits."""

    def stderr(self) -> tuple[str, bool]:
        """The end of the agent's stderr, and whether its start was cut off."""

    async def stop(self, *, eof_grace: float, timeout: float | None) -> None:
        """Ends the agent, and all that it started."""

    def release(self) -> None:
        """Kills what is left and frees all else, without waiting."""
