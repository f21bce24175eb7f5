"""The `replay` command."""

import signal
import sys
from contextlib import suppress

from acp_session.cli.exiting import report
from acp_session.errors import AcpSessionError
from acp_session.testing.replayer import Replayer
from acp_session.testing.stdio import serve
from acp_session.testing.transcript import Transcript


def replay(file: str) -> None:
    # A client ends us with SIGTERM, and the unused messages must still be reported.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        replayer = Replayer(Transcript.load(file))
        with suppress(KeyboardInterrupt):
            serve(replayer.respond)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        replayer.finish()
    except AcpSessionError as error:
        sys.exit(report(error, as_json=False))
