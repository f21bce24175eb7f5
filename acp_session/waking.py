"""How a task or the reader is woken. This is all that differs between asyncio and trio.

On asyncio, anyio's events and waits cost several times what a chunk does, so there we use the
loop's own futures, and keep the reader registered with it.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from math import inf
from typing import TypeVar

import anyio

_Result = TypeVar("_Result")

OnReadable = Callable[[], bool | None]
"""Reads once. Returns `True` to go on, `None` if there was nothing yet, and `False` to stop."""


def _asyncio_loop() -> asyncio.AbstractEventLoop | None:
    try:
        # Trio may be a guest on an asyncio loop, but then it runs in no task of that loop's.
        task = asyncio.current_task()
    except RuntimeError:
        return None
    return task.get_loop() if task else None


class Signal:
    """Wakes whoever waits for something to change. It costs nothing while no one does."""

    __slots__ = ("_event", "_futures", "_loop")

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._futures: list[asyncio.Future[None]] = []
        self._event: anyio.Event | None = None

    def fire(self) -> None:
        if futures := self._futures:
            self._futures = []
            for future in futures:
                if not future.done():
                    future.set_result(None)
        elif self._event:
            self._event.set()
            self._event = None

    def wait(self) -> Awaitable[None]:
        if loop := self._loop or _asyncio_loop():
            self._loop = loop
            future: asyncio.Future[None] = asyncio.Future(loop=loop)
            self._futures.append(future)
            return future
        self._event = self._event or anyio.Event()
        return self._event.wait()

    async def wait_until(self, deadline: float) -> None:
        """At the deadline it may wake the other waiters too, who look again and wait on."""
        waiting = self.wait()
        if deadline == inf:
            await waiting
        elif self._loop:
            timer = self._loop.call_at(deadline, self.fire)
            try:
                await waiting
            finally:
                timer.cancel()
        else:
            with anyio.CancelScope(deadline=deadline):
                await waiting


class Flag(Signal):
    """Like anyio's `Event`, in a third of the objects, of which a fleet holds thousands."""

    __slots__ = ("is_set",)

    def __init__(self) -> None:
        super().__init__()
        self.is_set = False

    def set(self) -> None:
        self.is_set = True
        self.fire()

    async def until_set(self) -> None:
        while not self.is_set:
            await self.wait()


def deadline_after(seconds: float | None) -> float:
    return inf if seconds is None else anyio.current_time() + seconds


async def read_while(on_readable: OnReadable, readable: Callable[[], Awaitable[None]]) -> None:
    while (result := on_readable()) is not False:
        # After a read, whoever it has woken goes first.
        await (anyio.lowlevel.checkpoint() if result else readable())


async def read_descriptor_while(on_readable: OnReadable, descriptor: int) -> None:
    if (loop := _asyncio_loop()) is None:
        return await read_while(on_readable, partial(anyio.wait_readable, descriptor))
    stopped: asyncio.Future[None] = loop.create_future()

    def read() -> None:
        try:
            if not stopped.done() and on_readable() is False and not stopped.done():
                stopped.set_result(None)
        except Exception as error:
            stopped.set_exception(error)

    if sniffio := sys.modules.get("sniffio"):
        # `read` runs in no task, where anyio could not otherwise tell which library this is.
        sniffio.current_async_library_cvar.set("asyncio")
    loop.add_reader(descriptor, read)
    try:
        return await stopped
    finally:
        loop.remove_reader(descriptor)


async def result_of(future: Future[_Result]) -> _Result:
    """Waits for another thread's work. A cancellation ends the wait, and leaves the work be."""
    done = anyio.Event()
    if loop := _asyncio_loop():
        call_soon: Callable[[Callable[[], None]], object] = loop.call_soon_threadsafe
    else:
        call_soon = sys.modules["trio"].lowlevel.current_trio_token().run_sync_soon

    def wake(_: object) -> None:
        with suppress(RuntimeError):  # the loop has ended
            call_soon(done.set)

    future.add_done_callback(wake)
    await done.wait()
    return future.result()
