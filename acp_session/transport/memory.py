"""An agent that is an object in this process."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import anyio
from pydantic_core import from_json, to_json

from acp_session.protocol.base import Json
from acp_session.transport.link import BATCH_SIZE
from acp_session.values.runtime import RuntimeConfig


class Peer(Protocol):
    """An agent with no I/O."""

    def respond(self, message: Json) -> list[Json]:
        """What it sends on getting a message. An `AssertionError` makes it exit."""


class InProcessRuntime(RuntimeConfig):
    _new_peer: Callable[[], Peer]


def in_process(new_peer: Callable[[], Peer], fields: Mapping[str, Any]) -> RuntimeConfig:
    """A configuration that goes wherever any other does, and starts no process."""
    runtime = InProcessRuntime.model_validate(fields)
    runtime._new_peer = new_peer
    return runtime


def frames(messages: list[Json]) -> bytes:
    return b"".join(to_json(message) + b"\n" for message in messages)


class MemoryLink:
    """Runs a `Peer` in this process. Bytes still cross, so that the same code reads them."""

    pid = None
    unsent = 0

    def __init__(self, peer: Peer) -> None:
        self.exit_status: int | None = None
        self._peer = peer
        self._output = bytearray()
        self._complaint = ""
        self._arrived = anyio.Event()
        self._exited = anyio.Event()

    def send(self, frame: bytes) -> None:
        if self.exit_status is not None:
            return
        try:
            self._output += frames(self._peer.respond(from_json(frame)))
        except AssertionError as complaint:
            self._complaint = str(complaint)
            self._exit(1)
        self._arrived.set()

    def read(self) -> bytes | None:
        data = bytes(self._output[:BATCH_SIZE])
        del self._output[:BATCH_SIZE]
        return data or None

    async def readable(self) -> None:
        self._arrived = anyio.Event()
        await self._arrived.wait()

    async def run(self) -> None:
        await self._exited.wait()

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
