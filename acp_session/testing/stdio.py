"""Plays an agent on this process's stdin and stdout."""

import sys

from acp_session.transport.framing import decode
from acp_session.transport.memory import frame
from acp_session.values.runtime import Respond


def serve(respond: Respond) -> None:
    """Returns when stdin ends."""
    for line in sys.stdin.buffer:
        if message := decode(line):
            try:
                sys.stdout.buffer.writelines(map(frame, respond(message)))
            finally:
                sys.stdout.buffer.flush()
