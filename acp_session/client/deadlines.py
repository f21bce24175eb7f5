"""Waits on a turn, and holds it to its time limits."""

from math import inf

import anyio

from acp_session.client.conversation import Conversation
from acp_session.client.progress import Progress
from acp_session.client.tasks import deadline_after

_STEP = "session/prompt"


async def wait_for_news(turn: Progress, conversation: Conversation) -> None:
    """Returns when the turn has updates to read, or is over."""
    connection = conversation.channel.connection
    # While the consumer was busy, reading may have paused; that is not the agent's silence.
    now = waiting_since = anyio.current_time()
    deadline = min(turn.settled_at, turn.give_up_at)
    while not turn.over:
        if now >= deadline:
            # If the loop was blocked past a deadline, what we waited for may have come in time.
            connection.catch_up()
        deadline = _enforce(turn, conversation, waiting_since, now)
        if turn.over or (turn.mailbox and turn.mailbox.updates):
            return
        await turn.changed.wait(deadline)
        now = anyio.current_time()


def _enforce(turn: Progress, conversation: Conversation, waiting_since: float, now: float) -> float:
    """Acts on a limit that has passed, and returns when to look again."""
    inbox, witness = conversation.inbox, conversation.channel.witness
    timeouts, idle = conversation.timeouts, conversation.timeouts.idle
    if turn.answered or turn.cancelled:
        end_at = turn.settled_at if turn.answered else turn.give_up_at
        if now >= end_at:
            inbox.end(turn)
        return end_at

    idle_at = inf if idle is None else max(turn.heard_at, waiting_since) + idle
    if now >= turn.limit_at:
        inbox.fail(witness.timed_out(_STEP, f"the turn took more than {timeouts.turn:g} s", "turn"))
    elif now >= idle_at:
        if inbox.tools.left_open() or inbox.permissions.open or inbox.behind:
            return min(turn.limit_at, deadline_after(idle))
        inbox.fail(witness.timed_out(_STEP, f"it was silent for {idle:g} s in a turn", "idle"))
    return min(turn.limit_at, idle_at)
