"""Feeds a turn's machine with events and the time, and carries out the actions that come back.

A turn reaches its end by itself, through the reader and its own timer task, whether or not its
caller is still there.
"""

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, NamedTuple

import anyio

from acp_session.client.answers import OwedAnswers
from acp_session.client.connection import Connection
from acp_session.client.proving import Prover
from acp_session.client.updates import OVERFLOW, UpdateQueue
from acp_session.dialects.signs import Sign
from acp_session.errors import AcpSessionError, AgentError
from acp_session.protocol import requests
from acp_session.protocol.answers import read_ending
from acp_session.protocol.open_tool_calls import OpenToolCalls
from acp_session.protocol.updates import Update
from acp_session.turns.machine import Action, Result, Silence, Stage, Stop, TimeOut, TurnMachine
from acp_session.turns.outcome import Event
from acp_session.turns.verdict import Pins
from acp_session.values.reply import CancelledBy
from acp_session.waking import Signal

LONGEST_REPLY = 256 * 2**20

_STEP = requests.PROMPT_METHOD


class Surroundings(NamedTuple):
    """What a turn needs of its session."""

    connection: Connection
    owed: OwedAnswers
    tools: OpenToolCalls
    prover: Prover | None
    silence: Callable[[], Silence]
    heed: Callable[[list[Sign]], None]
    sign_in_and_send: Callable[[], Awaitable[None]]
    on_end: Callable[["TurnDriver"], None]


class TurnDriver:
    """`queue` holds the turn's updates, if the caller streams them."""

    def __init__(
        self, machine: TurnMachine, session_id: str, around: Surroundings, *, streamed: bool
    ) -> None:
        self.machine = machine
        self.text = machine.outcome.text
        self.queue = UpdateQueue(around.connection.rpc.resume) if streamed else None
        self._session_id = session_id
        self._around = around
        self._connection = around.connection
        self._was_sent = False
        self._moved = Signal()
        self._messages_heard = self._bytes_heard = 0
        self._side_task: anyio.CancelScope | None = None

    @cached_property
    def result(self) -> Result:
        """What the turn has come to, once it is over."""
        return self.machine.conclude(self._around.tools.left_open() if self._was_sent else ())

    def send(self, call: requests.Call, pins: Pins) -> None:
        self._connection.rpc.request(call, self._take_answer)
        if not self._was_sent:
            self._was_sent = True
            if self._around.prover:
                self._around.prover.begin_turn()
            self._connection.tasks.start_soon(self._keep_time)
        self._do(self.machine.send(pins, anyio.current_time()))

    def note(self, event: Event) -> None:
        self._do(self.machine.note(event))

    def note_tool_call(self) -> None:
        if self._around.prover:
            self._around.prover.note_tool_call(self.machine)

    def note_request(self) -> None:
        self._messages_heard += 1
        self.machine.outcome.note_action()

    def cancel(self, by: CancelledBy = "client") -> None:
        try:
            self._connection.rpc.check(_STEP)
        except AgentError as error:
            # The agent is gone. Normally the turn learns that when its prompt call fails, but a
            # turn that is only waiting for sub-agents has no open call, so we tell it here.
            self._do(self.machine.answer(None, error))
        self._do(self.machine.cancel(by))

    def fail(self, error: Exception) -> None:
        self._do(self.machine.fail(error))

    def stop_waiting(self) -> None:
        self._do(self.machine.stop_waiting())

    def receive(self, updates: list[Update], size: int) -> bool:
        """Returns whether its reader has room for more."""
        self._messages_heard += 1
        self._bytes_heard += size
        # A character takes a byte at least, so most turns never need their text measured.
        if self._bytes_heard > LONGEST_REPLY and self.text.length > LONGEST_REPLY:
            self._break_off(_STEP, f"its answer passed {LONGEST_REPLY:,} characters")
        if self.queue is None or self.queue.put(updates, size):
            return True
        if self.queue.overflowing:
            self.queue.close()
            self._break_off("session/update", OVERFLOW)
        return False

    async def wait_while(self, *stages: Stage) -> None:
        while self.machine.stage in stages:
            await self._moved.wait()

    async def wait_until_over(self) -> None:
        while not self.machine.is_over:
            await self._moved.wait()

    def _do(self, actions: list[Action]) -> None:
        for action in actions:
            if isinstance(action, TimeOut):
                self.fail(self._connection.errors.timed_out(_STEP, *action))
            elif isinstance(action, Stop):
                self._connection.rpc.notify(requests.cancel(action.subagent or self._session_id))
            else:
                self._begin(action)

    def _begin(self, stage: Stage) -> None:
        if self._side_task and stage is not Stage.RUNNING:
            self._side_task.cancel()
        if stage is Stage.CANCELLING:
            self._around.owed.withdraw_all()
        elif stage is Stage.SIGNING_IN:
            self._side_task = anyio.CancelScope()
            self._connection.tasks.start_soon(self._sign_in, self._side_task)
        elif stage is Stage.PROVING and not self._around.prover:
            self._connection.tasks.start_soon(self._hear_out_the_witness)
        elif self.machine.is_over:
            if self.queue is not None:
                self.queue.close()
            self._around.on_end(self)
        if self._around.prover and (stage is Stage.PROVING or self.machine.is_over):
            self._around.prover.wake(self.machine)
        self._moved.fire()

    def _break_off(self, step: str, what: str) -> None:
        if not self.machine.outcome.failure:
            self.fail(self._connection.errors.broken(step, what))

    def _take_answer(self, result: Any, error: AgentError | None) -> None:
        if self.machine.is_over:
            return
        ending = None
        try:
            ending = None if error else read_ending(result)
        except ValueError as flaw:
            error = self._connection.errors.broken(_STEP, str(flaw))
        # The machine learns of the answer first, so that drift in it sends no cancel.
        actions = self.machine.answer(ending, error)
        said = self._connection.dialect.read_result(result)
        self._around.heed([*said, *self.machine.outcome.switches()])
        self._do(actions)

    async def _hear_out_the_witness(self) -> None:
        """Ends the PROVING stage when there is no log file for us to read.

        The witness's findings then come as notifications (from a script in the agent, a replay or
        the stand-in). Those have been sent already, so reading what is in the pipe is enough.
        """
        self._connection.rpc.catch_up()
        self.stop_waiting()

    async def _sign_in(self, scope: anyio.CancelScope) -> None:
        with scope:
            try:
                await anyio.lowlevel.checkpoint_if_cancelled()
                await self._around.sign_in_and_send()
            except AcpSessionError as error:
                self.fail(error)

    async def _keep_time(self) -> None:
        """Enforces the turn's time limits from a task of its own.

        The limits therefore apply while the caller is busy, and no timer has to be reset for each
        update.
        """
        machine = self.machine
        while not machine.is_over:
            if machine.is_due(now := anyio.current_time()):
                # If the loop was blocked, what we waited for may have come in time.
                self._connection.rpc.catch_up()
            if actions := machine.tick(now, self._around.silence(), self._messages_heard):
                self._do(actions)
            elif not machine.is_over:
                await self._moved.wait_until(machine.next_tick)
