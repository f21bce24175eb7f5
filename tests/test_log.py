import subprocess
import sys

import pytest
from structlog.testing import capture_logs

PROGRAM = """
import anyio, logging, sys
from acp_session import log
if sys.argv[1:]:
    logging.basicConfig(level="INFO")
log.Log().warning("store_failed", error="\\x1b[2J")
"""


@pytest.mark.parametrize(
    ("arguments", "stderr"),
    [([], ""), (["log"], "WARNING:acp_session:event='store_failed' error='\\x1b[2J'\n")],
)
def test_nothing_is_printed_until_the_application_asks(arguments, stderr):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *arguments], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("", stderr)


@pytest.mark.anyio
async def test_an_application_that_uses_structlog_gets_the_sessions_events(agent):
    with capture_logs() as events:
        await agent.run(model="large")
    names = ["agent_started", "session_opened", "turn_ended", "turn_unproven"]
    names += ["session_closed", "agent_stopped"]
    assert ([event["event"] for event in events], events[1]["model"]) == (names, "large")
