"""Says when a session's log is read, and hands what it holds to the turn."""

from math import inf

import anyio

from acp_session.client.connection import Connection
from acp_session.dialects.signs import Covered, Logged
from acp_session.dialects.testimony import testimony
from acp_session.turns.machine import Stage, TurnMachine
from acp_session.waking import Signal
from acp_session.witness.reading import LogWitness

READ_EVERY = 1.0

# A tool call reaches us a moment before its request is in the log.
_AFTER_A_TOOL_CALL = 0.15


class Prover:
    """Reads at a turn's tool calls, so that drift is stopped early, and again at its end."""

    def __init__(self, connection: Connection, witness: LogWitness, session_id: str) -> None:
        self._connection = connection
        self._witness = witness
        self._session_id = session_id
        self._read_at = self._due_at = inf
        self._reading_for: TurnMachine | None = None
        self._woken = Signal()

    async def before_a_prompt(self, timeout: float | None, *, has_stirred: bool) -> list[Logged]:
        """Returns the requests since the last turn, which must not count against the next."""
        requests = []
        if has_stirred or not self._witness.is_level:
            with anyio.move_on_after(timeout):
                requests = await self._witness.read()
        self._witness.begin_turn()
        self._read_at, self._due_at = -inf, inf
        return requests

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
                self._tell(turn, *found)
            elif anyio.current_time() < self._due_at:
                await self._woken.wait_until(self._due_at)
            else:
                self._read_at, self._due_at = anyio.current_time(), inf
                if requests := await self._witness.read(subagents):
                    self._tell(turn, requests, None)

    def _tell(self, turn: TurnMachine, requests: list[Logged], covered: Covered | None) -> None:
        if not turn.is_over:
            self._connection.rpc.inject(testimony(self._session_id, requests, covered))


def prover_for(connection: Connection, session_id: str, *, is_resumed: bool) -> Prover | None:
    dialect, files = connection.dialect, connection.link.files
    if not (files and (place := dialect.quirks.log)):
        return None
    witness = LogWitness(dialect, place, files, session_id, is_resumed=is_resumed)
    return Prover(connection, witness, session_id)
