"""A real agent's detached tool ends with its session, however that ends, for an ordinary user."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from acp_session.transport import marks
from tests.live.endurance import working_in
from tests.support.harness import until

pytestmark = [pytest.mark.anyio, pytest.mark.unrecorded]
NOBODY = 65534
HOST = """
import anyio, ctypes, encodings.utf_8_sig, json, os, sys
from acp_session import open_session
from acp_session.transport import marks

async def main():
    kind, model, user, python, marks.__file__ = json.loads(sys.argv[1])
    async with open_session("demo"):
        pass  # Loads all that the user below may not be able to read.
    if user:
        os.setgroups([]); os.setgid(user); os.setuid(user)
        ctypes.CDLL(None).prctl(4, 1)
        sys.executable = python
    async with open_session(kind, model=model, mode="full-access") as session:
        await session.prompt("ping")
        print(session.pid, flush=True)
        await anyio.wait_readable(0)
anyio.run(main)
"""


@pytest.mark.parametrize("ending", ["close", "agent killed", "host killed"])
@pytest.mark.parametrize(("kind", "model"), [("codex", "gpt-5.5"), ("claude-code", "opus")])
async def test_a_detached_tool_is_gone(stage, kind, model, ending):
    lab = stage.lab
    lab.write("project/start.sh", "env -i setsid nohup sleep 300 >/dev/null 2>&1 &\nsleep 0.5\n")
    lab.write("marks.py", Path(marks.__file__).read_text())
    lab.have_the_model_run(kind, "sh start.sh", asking=False)
    user = NOBODY if can_change_user() else None
    if user:
        subprocess.run(["chown", "-R", f"{user}:{user}", lab.cwd.parent], check=True)
    given = json.dumps([kind, model, user, "/usr/bin/python3", str(lab.home / "marks.py")])
    argv, env = [sys.executable, "-c", HOST, given], lab.environment(kind)
    with subprocess.Popen(argv, env=env, cwd=lab.cwd, stdin=-1, stdout=-1) as host:
        agent = int(host.stdout.readline())
        assert ["sleep", "300"] in working_in(lab.cwd)
        if ending == "close":
            host.stdin.close()
        else:
            os.kill(agent if ending == "agent killed" else host.pid, signal.SIGKILL)
        await until(lambda: working_in(lab.cwd) in ([], [argv]))


def can_change_user():
    """Not in a user namespace, where we are an ordinary user already."""
    return os.geteuid() == 0 and Path("/proc/self/uid_map").read_text().split()[2] != "1"
