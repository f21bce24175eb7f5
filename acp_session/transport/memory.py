"""An agent that is a function in this process."""

from anyio.abc import TaskGroup
from pydantic_core import from_json, to_json

from acp_session.protocol.base import Json
from acp_session.transport.link import BATCH_SIZE
from acp_session.values.runtime import Respond
from acp_session.waking import Flag, OnReadable, Signal, read_while


def frame(message: Json) -> bytes:
    return to_json(message) + b"\n"


class MemoryLink:
    """The `Link` to an agent that is a function in this process.

    Messages are still encoded as bytes, so the same code reads them as for a subprocess. If the
    function raises `AssertionError`, that counts as the agent exiting with status 1.
    """

    pid = trouble = files = None
    unsent = 0

    def __init__(self, respond: Respond) -> None:
        self.exit_status: int | None = None
        self._respond = respond
        self._output = bytearray()
        self._complaint = ""
        self._arrived = Signal()
        self._exited = Flag()

    async def lacks_folder(self, path: str) -> bool:
        return False

    def send(self, sent: bytes) -> None:
        if self.exit_status is not None:
            return
        try:
            for message in self._respond(from_json(sent)):
                self._output += frame(message)
        except AssertionError as complaint:
            self._complaint = str(complaint)
            self._exit(1)
        self._arrived.fire()

    def read(self) -> bytes | None:
        data = bytes(self._output[:BATCH_SIZE])
        del self._output[:BATCH_SIZE]
        return data or None

    async def read_while(self, on_readable: OnReadable) -> None:
        await read_while(on_readable, self._arrived.wait)

    async def run(self, tasks: TaskGroup) -> None:
        await self._exited.until_set()

    def stderr(self) -> tuple[str, bool]:
        return self._complaint, False

    async def stop(self, *, eof_grace: float, timeout: float | None) -> None:
        self._exit(0)

    def release(self) -> None:
        self._exit(0)

    def _exit(self, status: int) -> None:
        if self.exit_status is None:
            self.exit_status = status
            self._exited.set()
