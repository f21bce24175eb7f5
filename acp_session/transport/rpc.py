"""JSON-RPC over a link.

Everything that arrives is handled by plain calls from one reader, answers included, so that state
changes in wire order and a notification costs no task.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, NamedTuple, Protocol, TypeVar

import anyio
from pydantic_core import PydanticSerializationError, to_json

from acp_session.errors import AgentError, ConfigurationError
from acp_session.log import Log
from acp_session.protocol import streaming
from acp_session.protocol.base import Json, Line, dig
from acp_session.protocol.requests import Call
from acp_session.protocol.updates import UPDATE_METHOD, Update, read_update
from acp_session.transport.agent_errors import AgentErrors
from acp_session.transport.framing import Framer, LimitExceeded, decode
from acp_session.transport.link import BATCH_SIZE, Link
from acp_session.transport.recorder import Recorder
from acp_session.waking import Signal, deadline_after

METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REQUEST_CANCELLED = -32800
MOST_UNSENT = 256 * 2**20

_UNREADABLE = (-32700, -32600)
_EXIT_AFTER_EOF = 0.5
# A pipe holds at most 1 MiB, so more than this is being written as we read.
_READS_TO_CATCH_UP = 2**20 // BATCH_SIZE + 1
_NOISE_LOGGED = 200

_Result = TypeVar("_Result")
OnAnswer = Callable[[Any, AgentError | None], None]


class Request(NamedTuple):
    """A request from the agent. Whoever takes it answers or refuses it, once."""

    id: Any
    method: str
    params: Any
    send: Callable[[Json], None]

    def answer(self, result: Any) -> None:
        self.send({"jsonrpc": "2.0", "id": self.id, "result": result})

    def refuse(self, code: int, message: str) -> None:
        self.send({"jsonrpc": "2.0", "id": self.id, "error": {"code": code, "message": message}})


class Handler(Protocol):
    """Takes all that the agent sends except answers. It never waits."""

    def on_updates(self, session_id: str, updates: list[Update], size: int) -> None:
        """`size` is their length on the wire, in bytes."""

    def on_notification(self, method: str, params: Any) -> None: ...

    def on_request(self, request: Request) -> None: ...

    def should_pause(self) -> bool:
        """Whether to pause reading: a consumer is behind, and every session can afford to wait."""


class JsonRpc:
    """Sends messages, matches answers to requests, and gives the rest to its handler."""

    def __init__(
        self, link: Link, handler: Handler, errors: AgentErrors, recorder: Recorder | None, log: Log
    ) -> None:
        self._log = log
        self._handler = handler
        self._errors = errors
        self._link = link
        self._recorder = recorder
        self._framer = Framer()
        self._waiting_calls = 0
        self._ids = count(1)
        self._pending: dict[int, tuple[str, OnAnswer]] = {}
        self._failure: Callable[[str], AgentError] | None = None
        self._listening = anyio.create_task_group()
        self._may_resume = Signal()
        self._at_the_end = False
        # Built now, while the agent is still starting, and not on its first chunk.
        streaming.validator()

    @property
    def alive(self) -> bool:
        return self._failure is None

    def check(self, step: str) -> None:
        """Raises whatever ended the connection."""
        if self._failure:
            raise self._failure(step)

    def request(self, call: Call, on_answer: OnAnswer) -> None:
        """`on_answer` is called once, by the reader, with the result or with an error."""
        self.check(call.method)
        id = next(self._ids)
        self._send({"jsonrpc": "2.0", "id": id, "method": call.method, "params": call.params})
        self.check(call.method)
        self._pending[id] = call.method, on_answer

    async def call(
        self, call: Call, read: Callable[[Any], _Result], timeout: float | None, limit: str
    ) -> _Result:
        """`read` runs in wire order, even on an answer that comes after we have stopped waiting."""
        outcome: list[_Result | AgentError] = []
        answered = Signal()

        def on_answer(result: Any, error: AgentError | None) -> None:
            try:
                outcome.append(error or read(result))
            except ValueError as flaw:
                outcome.append(self._errors.broken(call.method, str(flaw)))
            answered.fire()

        self.request(call, on_answer)
        self._waiting_calls += 1
        try:
            await answered.wait_until(deadline_after(timeout))
        finally:
            self._waiting_calls -= 1
        if not outcome:
            # If the loop was blocked past the deadline, the answer may have come in time.
            self.catch_up()
        if not outcome:
            what = f"no answer to {call.method} in {timeout:g} s"
            raise self._errors.timed_out(call.method, what, limit)
        if isinstance(answer := outcome[0], AgentError):
            raise answer
        return answer

    def notify(self, call: Call) -> None:
        self._send({"jsonrpc": "2.0", "method": call.method, "params": call.params})

    def inject(self, notification: Json) -> None:
        """Records and handles a notification of our own, as if the agent had sent it."""
        if self._recorder:
            self._recorder.note("agent", notification)
            self._recorder.flush()
        self._handler.on_notification(notification["method"], notification["params"])

    async def listen(self) -> None:
        """Reads until the agent exits or goes past a limit, then fails all that still waits."""
        async with self._listening as tasks:
            tasks.start_soon(self._read)
            await self._link.run(tasks)
            tasks.cancel_scope.cancel()
        self.close()

    def close(self) -> None:
        """Handles the agent's last words, and fails whatever still waits."""
        self.catch_up()
        self._hand_over(b"\n")
        self._fail(self._errors.exited)

    def catch_up(self) -> None:
        """Handles what has already arrived, without waiting."""
        for _ in range(_READS_TO_CATCH_UP):
            if self._failure or not (data := self._link.read()):
                return
            self._hand_over(data)

    def resume(self) -> None:
        """Has a paused reader ask again whether it should pause."""
        self._may_resume.fire()

    async def _read(self) -> None:
        while not self._at_the_end:
            # A call that is made inside a slow consumer's loop needs its answer.
            while self._handler.should_pause() and not self._waiting_calls:
                await self._may_resume.wait()
            await self._link.read_while(self._read_once)
        await anyio.sleep(_EXIT_AFTER_EOF)
        self._listening.cancel_scope.cancel()

    def _read_once(self) -> bool | None:
        if data := self._link.read():
            self._hand_over(data)
            return not self._handler.should_pause() or bool(self._waiting_calls)
        self._at_the_end = data is not None
        return False if self._at_the_end else None

    def _hand_over(self, data: bytes) -> None:
        if self._failure:
            return
        try:
            for item in streaming.in_runs(self._framer.lines(data)):
                if isinstance(item, tuple):
                    session_id, updates, lines = item
                    if self._recorder:
                        self._recorder.note_run(session_id, updates, lines)
                    self._handler.on_updates(session_id, updates, sum(map(len, lines)))
                else:
                    self._dispatch(item)
        except LimitExceeded as excess:
            self._fail(partial(self._errors.broken, what=f"it {excess}"))
        if self._recorder:
            self._recorder.flush()

    def _dispatch(self, line: Line) -> None:
        if (message := decode(line)) is None:
            self._skip(line)
            return
        if self._recorder:
            self._recorder.note("agent", message)
        id, method = message.get("id"), message.get("method")
        if id is None and len(self._pending) == 1 and dig(message, "error", "code") in _UNREADABLE:
            # An agent that could not read a request does not know its id.
            [id] = self._pending
        if type(method) is str and "id" in message:
            self._handler.on_request(Request(id, method, message.get("params"), self._send))
        elif method == UPDATE_METHOD and (addressed := read_update(message.get("params"))):
            self._handler.on_updates(addressed[0], [addressed[1]], len(line))
        elif type(method) is str:
            self._handler.on_notification(method, message.get("params"))
        elif type(id) is int and id in self._pending:
            step, on_answer = self._pending.pop(id)
            error = message.get("error")
            failure = None if error is None else self._errors.answered(step, error)
            on_answer(message.get("result"), failure)
        else:
            self._skip(line)

    def _send(self, message: Json) -> None:
        if self._link.unsent > MOST_UNSENT:
            self._fail(partial(self._errors.broken, what=f"it left {MOST_UNSENT >> 20} MiB unread"))
        if self._failure:
            return
        try:
            frame = to_json(message) + b"\n"
        except PydanticSerializationError as error:
            raise ConfigurationError(
                f"Cannot send {message.get('method', 'an answer')}: {error}"
            ) from None
        self._link.send(frame)
        if self._recorder:
            self._recorder.note("client", message)
            self._recorder.flush()
        self.resume()

    def _fail(self, failure: Callable[[str], AgentError]) -> None:
        if self._failure:
            return
        self._failure = failure
        self._listening.cancel_scope.cancel()
        pending, self._pending = self._pending, {}
        for method, on_answer in pending.values():
            on_answer(None, failure(method))

    def _skip(self, line: Line) -> None:
        if text := self._errors.secrets.mask(line.decode(errors="replace")).strip():
            self._log.debug("line_skipped", line=text[:_NOISE_LOGGED])
