"""Waiting, on asyncio or trio, for work that a database's own threads do."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import anyio

_Result = TypeVar("_Result")


async def result_of(future: Future[_Result]) -> _Result:
    """A cancellation ends the wait, and leaves the work to finish."""
    done = anyio.Event()
    call_soon: Callable[[Callable[[], None]], object]
    if anyio.get_cancelled_exc_class() is asyncio.CancelledError:
        call_soon = asyncio.get_running_loop().call_soon_threadsafe
    else:
        call_soon = sys.modules["trio"].lowlevel.current_trio_token().run_sync_soon

    def wake(_: object) -> None:
        with suppress(RuntimeError):  # the loop has ended
            call_soon(done.set)

    future.add_done_callback(wake)
    await done.wait()
    return future.result()
