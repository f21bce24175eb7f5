"""A turn as the reader sees it: its stage and its time limits.

A turn is PREPARING until its prompt is sent, and then RUNNING. The agent's answer starts SETTLING,
a short wait for text that trails the answer, and after that the turn is OVER. A cancel starts
CANCELLING, and if the agent does not answer that in time, the turn is ABANDONED. An agent that asks
for sign-in gets the prompt once more, by way of SIGNING_IN. Where the dialect has a call that
shows what ran, CHECKING comes before the end, and is ABANDONED too if that gets no answer.

Any failure cancels the turn, and the first one is kept. The turn reaches its end by itself,
through the reader and its own timer task, whether or not its caller is still there.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from enum import Enum, auto
from math import inf
from typing import TYPE_CHECKING, Any, Literal

import anyio

from acp_session.client.turn_outcome import TurnOutcome
from acp_session.client.updates import OVERFLOW, UpdateQueue
from acp_session.dialects.signs import InDoubt
from acp_session.errors import AcpSessionError, AgentError, SignInRequiredError
from acp_session.protocol import requests
from acp_session.protocol.answers import read_ending
from acp_session.protocol.reply_text import MessageId, ReplyText
from acp_session.protocol.updates import Update
from acp_session.values.kinds import DEFAULT_SETTLE
from acp_session.waking import Signal, deadline_after

if TYPE_CHECKING:
    from acp_session.client.session_state import SessionState

LONGEST_REPLY = 256 * 2**20

_STEP = requests.PROMPT_METHOD
_CHECKS_PER_LIMIT = 20
_UNCHECKED = InDoubt("model", hidden=True)


class Stage(Enum):
    """Where a turn is in its life."""

    PREPARING = auto()
    RUNNING = auto()
    SIGNING_IN = auto()
    CANCELLING = auto()
    SETTLING = auto()
    CHECKING = auto()
    OVER = auto()
    ABANDONED = auto()


_Event = Literal["sent", "answered", "asked for sign-in", "cancelled", "check sent", "wait over"]

# An event that a stage does not list changes nothing.
TRANSITIONS: dict[Stage, dict[_Event, Stage]] = {
    Stage.PREPARING: {"sent": Stage.RUNNING, "cancelled": Stage.OVER},
    Stage.RUNNING: {
        "answered": Stage.SETTLING,
        "asked for sign-in": Stage.SIGNING_IN,
        "cancelled": Stage.CANCELLING,
    },
    Stage.SIGNING_IN: {"sent": Stage.RUNNING, "cancelled": Stage.OVER},
    Stage.CANCELLING: {"answered": Stage.SETTLING, "wait over": Stage.ABANDONED},
    Stage.SETTLING: {"check sent": Stage.CHECKING, "wait over": Stage.OVER},
    Stage.CHECKING: {"answered": Stage.OVER, "wait over": Stage.ABANDONED},
    Stage.OVER: {},
    Stage.ABANDONED: {},
}


class TurnState:
    """One turn's state machine. `queue` holds its updates, if the caller streams them."""

    def __init__(
        self, session: "SessionState", call: requests.Call, settle: float, streamed: bool
    ) -> None:
        self.stage = Stage.PREPARING
        self.queue = UpdateQueue(session.connection.rpc.resume) if streamed else None
        self.command = requests.slash_command(call)
        dialect, kind = session.connection.dialect, session.request.wanted.kind
        error_pattern = (kind and kind.error_pattern) or dialect.kind.error_pattern
        self.outcome = TurnOutcome(
            dialect, session.connection.errors, error_pattern, is_command=bool(self.command)
        )
        self.limit_at = inf
        self.started_at = datetime.now(UTC)
        # The text that answers the dialect's check, once that is sent.
        self.check_text: ReplyText | None = None
        self._session = session
        self._connection = session.connection
        self._call = call
        # Agents report what a slash command changed only after the result.
        self._settle = max(settle, DEFAULT_SETTLE) if self.command else settle
        self._changed = Signal()
        # The turn's own limit; once it is cancelled or answered, the end of the wait that follows.
        self._deadline = inf
        self._messages_heard = self._bytes_heard = 0
        self._signing_in: anyio.CancelScope | None = None

    @property
    def is_over(self) -> bool:
        return not TRANSITIONS[self.stage]

    def send(self, earlier_ids: list[MessageId]) -> None:
        self._connection.rpc.request(self._call, self._take_answer)
        self.outcome.start(earlier_ids)
        if self.stage is Stage.PREPARING:
            self.limit_at = self._deadline = deadline_after(self._session.timeouts.turn)
            self._connection.tasks.start_soon(self._keep_time)
        self._move("sent")

    def cancel(self) -> None:
        if "cancelled" in TRANSITIONS[self.stage]:
            self.outcome.note_cancel()
            if self.stage is Stage.RUNNING:
                self._deadline = deadline_after(self._session.timeouts.shutdown)
                self._connection.rpc.notify(requests.cancel(self._call.params["sessionId"]))
                self._session.inbox.owed.withdraw_all()
            elif self._signing_in:
                self._signing_in.cancel()
            self._move("cancelled")
        elif self.stage is Stage.CHECKING:
            self._deadline = min(self._deadline, deadline_after(self._session.timeouts.shutdown))
            self._changed.fire()

    def fail(self, error: Exception) -> None:
        self.outcome.note_failure(error)
        self.cancel()

    def stop_waiting(self) -> None:
        """Ends a turn that is cancelled or answered, now."""
        self._move("wait over")

    def receive(self, updates: list[Update], size: int) -> bool:
        """Returns whether its reader has room for more."""
        self._messages_heard += 1
        self._bytes_heard += size
        # A character takes a byte at least, so this spares almost every turn the second look.
        if self._bytes_heard > LONGEST_REPLY:
            self._limit_text()
        if self.queue is None or self.queue.put(updates, size):
            return True
        if self.queue.overflowing:
            self.queue.close()
            self.fail(self._connection.errors.broken("session/update", OVERFLOW))
        return False

    def note_request(self) -> None:
        self._messages_heard += 1
        self.outcome.note_action()

    async def wait_for(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.wait()

    def _limit_text(self) -> None:
        if self.outcome.text.length > LONGEST_REPLY and not self.outcome.has_failed:
            what = f"its answer passed {LONGEST_REPLY:,} characters"
            self.fail(self._connection.errors.broken(_STEP, what))

    def _move(self, event: _Event) -> None:
        if (stage := TRANSITIONS[self.stage].get(event)) is None:
            return
        self.stage = stage
        if self.is_over:
            if self.queue is not None:
                self.queue.close()
            self._session.turn_ended(self)
        self._changed.fire()

    def _take_answer(self, result: Any, error: AgentError | None) -> None:
        if self.is_over:
            return
        connection, ending = self._connection, None
        try:
            ending = None if error else read_ending(result)
        except ValueError as flaw:
            error = connection.errors.broken(_STEP, str(flaw))
        self.outcome.note_answer(ending, error)
        if isinstance(error, SignInRequiredError) and self._may_send_again():
            self._signing_in = anyio.CancelScope()
            connection.tasks.start_soon(self._sign_in_and_send, self._signing_in)
            self._move("asked for sign-in")
            return
        self._deadline = deadline_after(self._settle)
        self._move("answered")
        dialect, situation = connection.dialect, self._session.situation()
        self._session.inbox.heed(dialect.read_result(result))
        self._session.inbox.heed(dialect.read_prompt(situation, self.command))
        if not (self._settle and connection.rpc.alive):
            self._end_wait()

    def _may_send_again(self) -> bool:
        """Never a prompt that has done anything, which would then be done twice."""
        is_first_try = self.stage is Stage.RUNNING and not self._signing_in
        return is_first_try and self._connection.can_sign_in and not self.outcome.has_done_anything

    async def _sign_in_and_send(self, signing_in: anyio.CancelScope) -> None:
        with signing_in:
            try:
                await anyio.lowlevel.checkpoint_if_cancelled()
                await self._connection.sign_in(self._session.timeouts)
                await self._session.make_ready(self)
                if not self.is_over:
                    self.send([])
            except AcpSessionError as error:
                self.fail(error)

    def _end_wait(self) -> None:
        was_cut_short = self.outcome.error or self.outcome.cancelled_by_us
        is_due = self.stage is Stage.SETTLING and not was_cut_short
        if is_due and (call := self._session.check_call(self.command)):
            self._deadline = deadline_after(self._session.timeouts.request)
            with suppress(AgentError):
                self._connection.rpc.request(call.as_our_own(), self._take_check)
                self.check_text = ReplyText([])
                self._move("check sent")
                return
        elif self.stage is Stage.CHECKING:
            self._session.inbox.heed([_UNCHECKED])
        self._move("wait over")

    def _take_check(self, result: Any, error: AgentError | None) -> None:
        if self.stage is Stage.CHECKING and self.check_text:
            read, text = self._connection.dialect.read_check, self.check_text.whole()
            self._session.inbox.heed([_UNCHECKED] if error else read(result, text))
            self._move("answered")

    async def _keep_time(self) -> None:
        """One task holds the limits, so they apply while the caller is busy, and cost no timer.

        Silence is a number of checks in a row that found nothing new, and not a time on the clock.
        So a blocked event loop, which the agent may be waiting for, counts as one check at most.
        """
        timeouts = self._session.timeouts
        limits = [limit for limit in (timeouts.idle, timeouts.tool) if limit is not None]
        interval = min(limits) / _CHECKS_PER_LIMIT if limits else inf
        silent_checks, heard = 0, self._messages_heard
        while not self.is_over:
            await self._changed.wait_until(min(self._deadline, deadline_after(interval)))
            is_late = anyio.current_time() >= self._deadline
            if is_late or silent_checks >= _CHECKS_PER_LIMIT - 1:
                # If the loop was blocked, what we waited for may have come in time.
                self._connection.rpc.catch_up()
            if "wait over" in TRANSITIONS[self.stage]:
                if anyio.current_time() >= self._deadline:
                    self._end_wait()
            elif is_late and not self.is_over:
                self._time_out(f"the turn took more than {timeouts.turn:g} s", "turn")
            elif self.stage is not Stage.RUNNING or self._agent_waits_for_us():
                # That ends at some time before the next check, which must not count either.
                silent_checks = -1
            elif heard != self._messages_heard:
                silent_checks, heard = 0, self._messages_heard
            else:
                silent_checks += 1
                self._limit_silence(silent_checks * interval)

    def _agent_waits_for_us(self) -> bool:
        return self._session.inbox.owed.any_of_this_turn() or self._session.behind

    def _limit_silence(self, silence: float) -> None:
        name, where = (
            ("tool", "tool call") if self._session.inbox.tools.any_open() else ("idle", "turn")
        )
        limit = getattr(self._session.timeouts, name)
        if limit is not None and silence >= limit:
            self._time_out(f"it was silent for {limit:g} s in a {where}", name)

    def _time_out(self, what: str, limit: str) -> None:
        self.fail(self._connection.errors.timed_out(_STEP, what, limit))
