"""What we need of tasks beyond what anyio gives."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from math import inf
from threading import get_ident

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import RunVar

from acp_session.errors import SessionStateError


@asynccontextmanager
async def bare_task_group(tasks: TaskGroup | None = None) -> AsyncIterator[TaskGroup]:
    """A task group that lets a lone exception, such as the caller's own, leave as itself."""
    callers_group = None
    try:
        async with tasks or anyio.create_task_group() as entered:
            try:
                yield entered
            except ExceptionGroup as group:
                # Trio would hand back a copy of it.
                callers_group = group
                raise
    except BaseExceptionGroup as group:
        # Under trio, Ctrl-C strikes whichever task runs, and the others fail only because of it.
        lone: BaseException = group.subgroup(KeyboardInterrupt) or group
        while isinstance(lone, BaseExceptionGroup) and len(lone.exceptions) == 1:
            lone = lone.exceptions[0]
        if len(group.exceptions) == 1:
            lone = callers_group or lone
    else:
        return
    raise lone


@contextmanager
def if_interrupted(callback: Callable[[], object]) -> Iterator[None]:
    """Calls back if the block is left by a cancellation or Ctrl-C, and not by an error."""
    try:
        yield
    except BaseException as error:
        if not isinstance(error, Exception):
            callback()
        raise


async def take_turns(queue: RunVar[anyio.Lock]) -> None:
    """Lets one task through in each pass of the loop, so that hundreds at once cannot stall it."""
    if (lock := queue.get(None)) is None:
        queue.set(lock := anyio.Lock(fast_acquire=True))
    async with lock:
        await anyio.lowlevel.checkpoint()


def require_thread(owner: int) -> None:
    """Another thread's event loop would never be woken by ours, and so would wait for good."""
    if get_ident() != owner:
        raise SessionStateError(
            "This was opened on another thread's event loop. Make the call on that loop, "
            "as anyio's BlockingPortal or asyncio.run_coroutine_threadsafe does."
        )


def failure_of_callback(error: BaseException) -> Exception:
    """What a turn raises for a callback's error. Re-raises our own cancellation, and Ctrl-C."""
    if isinstance(error, Exception):
        return error
    is_ours = anyio.current_effective_deadline() == -inf
    if is_ours or not isinstance(error, anyio.get_cancelled_exc_class()):
        raise error
    # On asyncio, awaiting a cancelled future raises this, which would end all the agent's tasks.
    failure = RuntimeError("A callback awaited something that was cancelled.")
    failure.__cause__ = error
    return failure
