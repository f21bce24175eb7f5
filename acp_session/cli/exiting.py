"""Runs a command's work, and turns its errors and signals into output and an exit status."""

import json
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import anyio
from pydantic_core import to_jsonable_python

from acp_session.cli.terminal import say
from acp_session.cli.views import show_record, show_warnings
from acp_session.client.concurrency import bare_task_group
from acp_session.errors import (
    AcpSessionError,
    AgentError,
    ConfigurationError,
    NegotiationError,
    StoreError,
    TurnError,
)
from acp_session.transport.process import require_posix
from acp_session.values.record import SessionRecord

_BY_A_SIGNAL = 128
_WAIT_FOR_THE_STORE = 1
_STATUSES = {ConfigurationError: 2, StoreError: 2, NegotiationError: 3, AgentError: 4}


def print_json(**fields: Any) -> None:
    # Escaping all but ASCII also keeps an agent's control characters off the screen.
    print(json.dumps(to_jsonable_python(fields)), flush=True)


def print_record(record: SessionRecord, *, as_json: bool) -> None:
    if as_json:
        print_json(record=record)
    else:
        show_record(record, sys.stdout)


def report(error: AcpSessionError, *, as_json: bool) -> int:
    """Shows the error, and returns its exit status."""
    if as_json:
        print_json(error=error.to_dict())
    else:
        if isinstance(error, TurnError):
            show_record(error.record, sys.stderr)
            show_warnings(error.reply)
        say(f"Error: {error}")
    return next((status for cls, status in _STATUSES.items() if isinstance(error, cls)), 1)


def run_and_exit(work: Callable[[], Awaitable[int]], *, as_json: bool) -> NoReturn:
    """`work` returns the exit status. A signal cancels it, which stops its agent in order."""
    try:
        require_posix()
        status = anyio.run(_until_signalled, work, as_json)
    except AcpSessionError as error:
        status = report(error, as_json=as_json)
    if status > _BY_A_SIGNAL:
        # Python would wait at its exit for a store's threads, however long that store is locked.
        (impatience := threading.Timer(_WAIT_FOR_THE_STORE, os._exit, [status])).daemon = True
        impatience.start()
    sys.exit(status)


async def _until_signalled(work: Callable[[], Awaitable[int]], as_json: bool) -> int:
    # A signal that we were told to ignore, as by nohup, stays ignored.
    heeded = [signal.SIGINT, signal.SIGTERM]
    heeded += [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
    received: list[signal.Signals] = []

    with anyio.open_signal_receiver(*heeded) as signals:
        async with bare_task_group() as tasks:

            async def watch() -> None:
                received.append(await anext(signals))
                tasks.cancel_scope.cancel()

            tasks.start_soon(watch)
            status = await work()
            tasks.cancel_scope.cancel()
            return status
    if as_json:
        print_json(error={"type": "Interrupted", "message": f"Stopped by {received[0].name}."})
    return _BY_A_SIGNAL + received[0]
