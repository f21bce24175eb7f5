"""Plays an agent on this process's stdin and stdout."""

import sys

from acp_session.transport.framing import decode
from acp_session.transport.memory import frames
from acp_session.values.runtime import Respond


def serve(respond: Respond) -> None:
    """Returns when stdin ends."""
    for line in sys.stdin.buffer:
        if message := decode(line):
            sys.stdout.buffer.write(frames(respond(message)))
            sys.stdout.buffer.flush()
