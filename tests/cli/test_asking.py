import os
import pty
import subprocess
import sys

import pytest

from tests.client.test_talking import QUESTION, calling
from tests.support import misbehaving as agents
from tests.support.harness import PATIENCE


def on_a_terminal(agent, typed):
    ours, theirs = pty.openpty()
    argv = [sys.executable, "-m", "acp_session", "run", "--command", agent.command, "ping"]
    try:
        os.write(ours, typed)
        done = subprocess.run(
            argv, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, timeout=PATIENCE
        )
    finally:
        os.close(ours)
        os.close(theirs)
    return done.stdout


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        (b"green\n\n2\n\n", {"action": "accept", "content": {"colour": "blue"}}),
        (b"\x04", {"action": "decline"}),
    ],
)
def test_on_a_terminal_the_user_answers(scripted, typed, answer):
    agent = calling(scripted, "elicitation/create", QUESTION)
    assert (on_a_terminal(agent, typed), agent.noted("result")) == (b"done\n", [answer])


def test_without_a_terminal_questions_are_not_advertised(cli, scripted):
    agent = scripted(agents.Scripted)
    cli("run", "--command", agent.command, "ping")
    assert "elicitation" not in agent.params("initialize")[0]["clientCapabilities"]
