"""Says when a session's log is read, and hands what it holds to the turn."""

from collections.abc import Sequence
from math import inf

import anyio

from acp_session.client.connection import Connection
from acp_session.client.request import SessionRequest
from acp_session.dialects.testimony import Word, testimony
from acp_session.turns.machine import Stage, TurnMachine
from acp_session.waking import Signal
from acp_session.witness.reading import LogWitness

READ_EVERY = 1.0

# A tool call reaches us a moment before its request is in the log.
_AFTER_A_TOOL_CALL = 0.15


class Prover:
    """Reads at a turn's tool calls, so that drift is stopped early, and again at its end."""

    def __init__(
        self, connection: Connection, witness: LogWitness, session_id: str, timeout: float | None
    ) -> None:
        self._timeout = timeout
        self._connection = connection
        self._witness = witness
        self._session_id = session_id
        self._read_at = self._due_at = inf
        self._reading_for: TurnMachine | None = None
        self._woken = Signal()

    async def after_a_resume(self) -> None:
        with anyio.move_on_after(self._timeout):
            if start := await self._witness.pass_over_history():
                self._tell([start])

    async def catch_up(self, *, has_stirred: bool) -> None:
        """Reads the requests logged since the last turn, so they do not count against the next."""
        if has_stirred or not self._witness.is_level:
            with anyio.move_on_after(self._timeout):
                self._tell(await self._witness.read())

    def begin_turn(self) -> None:
        self._witness.begin_turn()
        self._read_at, self._due_at = -inf, inf

    def note_tool_call(self, turn: TurnMachine) -> None:
        if self._due_at == inf:
            soonest = anyio.current_time() + _AFTER_A_TOOL_CALL
            self._due_at = max(soonest, self._read_at + READ_EVERY)
            self.wake(turn)

    def wake(self, turn: TurnMachine) -> None:
        if self._reading_for is not turn and not turn.is_over:
            self._reading_for = turn
            self._connection.tasks.start_soon(self._read_for, turn)
        self._woken.fire()

    async def _read_for(self, turn: TurnMachine) -> None:
        while not turn.is_over:
            subagents = turn.ledger.subagents()
            if turn.stage is Stage.PROVING:
                outcome = turn.outcome
                *_, last_message = None, *outcome.text.ids()
                ended = outcome.stop_reason == "end_turn" and not outcome.command
                found = await self._witness.testify(
                    subagents, last_message, should_have_ended=ended
                )
                self._tell([] if turn.is_over else found)
            elif anyio.current_time() < self._due_at:
                await self._woken.wait_until(self._due_at)
            else:
                self._read_at, self._due_at = anyio.current_time(), inf
                requests = await self._witness.read(subagents)
                self._tell([] if turn.is_over else requests)

    def _tell(self, words: Sequence[Word]) -> None:
        if words:
            self._connection.rpc.inject(testimony(self._session_id, words))


def prover_for(connection: Connection, request: SessionRequest, session_id: str) -> Prover | None:
    dialect, files = connection.dialect, connection.link.files
    if not (files and (place := dialect.quirks.log)):
        return None
    witness = LogWitness(dialect, place, files, session_id, is_resumed=bool(request.resume))
    return Prover(connection, witness, session_id, request.timeouts.shutdown)
