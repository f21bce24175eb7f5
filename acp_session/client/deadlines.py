"""Holds a turn to its time limits.

One task does so for the whole turn: the limits hold while the caller is busy, and waiting for an
update costs no timer.
"""

import anyio

from acp_session.client.conversation import Conversation
from acp_session.client.inbox import Inbox
from acp_session.client.progress import Progress
from acp_session.client.tasks import deadline_after

_STEP = "session/prompt"
# Silence is counted in looks and not on the clock, so that however long the loop is blocked, with
# the agent perhaps waiting for us, it costs the agent only one.
_LOOKS_IN_IDLE = 20


async def watch(turn: Progress, conversation: Conversation) -> None:
    inbox, channel, timeouts = conversation.inbox, conversation.channel, conversation.timeouts
    interval = None if timeouts.idle is None else timeouts.idle / _LOOKS_IN_IDLE
    looks_left = _LOOKS_IN_IDLE

    def time_out(what: str, limit: str) -> None:
        inbox.fail(channel.witness.timed_out(_STEP, what, limit))

    while not turn.over:
        await turn.changed.wait(min(turn.deadline, deadline_after(interval)))
        now = anyio.current_time()
        if looks_left == 1 or now >= turn.deadline:
            # If the loop was blocked, what we waited for may have come in time.
            channel.connection.catch_up()

        if turn.over or turn.answered or turn.cancelled:
            if now >= turn.deadline:
                inbox.end(turn)
        elif now >= turn.deadline:
            time_out(f"the turn took more than {timeouts.turn:g} s", "turn")
        else:
            excused = _may_be_silent(inbox)
            looks_left = _LOOKS_IN_IDLE if turn.active or excused else looks_left - 1
            # An excuse ends at some time before the next look, so it covers that one too.
            turn.active = excused
            if not looks_left:
                time_out(f"it was silent for {timeouts.idle:g} s in a turn", "idle")


def _may_be_silent(inbox: Inbox) -> bool:
    return bool(inbox.tools.left_open() or inbox.permissions.open or inbox.behind)
