"""Plays an agent on this process's stdin and stdout."""

import sys

from acp_session.transport.framing import Framer
from acp_session.transport.memory import Peer, frames


def serve(peer: Peer) -> None:
    """Returns when stdin ends."""
    framer = Framer(on_noise=lambda _: None)
    for line in sys.stdin.buffer:
        for message in framer.feed(line.rstrip() + b"\n"):
            sys.stdout.buffer.write(frames(peer.respond(message)))
            sys.stdout.buffer.flush()
