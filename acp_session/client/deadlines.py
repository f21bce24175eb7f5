"""Holds a turn to its time limits.

One task does so for the whole turn: the limits hold while the caller is busy, and waiting for an
update costs no timer.
"""

from math import inf

import anyio

from acp_session.client.conversation import Conversation
from acp_session.client.progress import Progress

_STEP = "session/prompt"


async def watch(turn: Progress, conversation: Conversation) -> None:
    inbox, idle = conversation.inbox, conversation.timeouts.idle
    while not turn.over:
        await turn.changed.wait(_deadline(turn, idle))
        if not turn.over and not inbox.can_wait:
            # If the loop was blocked past a deadline, what we waited for may have come in time.
            conversation.channel.connection.catch_up()
        if not turn.over and anyio.current_time() >= _deadline(turn, idle):
            _enforce(turn, conversation)


def _deadline(turn: Progress, idle: float | None) -> float:
    if turn.answered:
        return turn.settled_at
    if turn.cancelled:
        return turn.give_up_at
    return min(turn.limit_at, inf if idle is None else turn.heard_at + idle)


def _enforce(turn: Progress, conversation: Conversation) -> None:
    inbox, witness = conversation.inbox, conversation.channel.witness
    timeouts, now = conversation.timeouts, anyio.current_time()
    if turn.answered or turn.cancelled:
        inbox.end(turn)
    elif now >= turn.limit_at:
        inbox.fail(witness.timed_out(_STEP, f"the turn took more than {timeouts.turn:g} s", "turn"))
    elif inbox.tools.left_open() or inbox.permissions.open or inbox.behind:
        turn.heard_at = now
    else:
        silence = f"it was silent for {timeouts.idle:g} s in a turn"
        inbox.fail(witness.timed_out(_STEP, silence, "idle"))
