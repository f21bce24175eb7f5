"""Stopping a run at each of its steps."""

import subprocess
import time

from tests.support import misbehaving as agents
from tests.support.harness import PATIENCE

STEPS = {
    "initialize": {"at": "initialize"},
    "new": {"at": "session/new"},
    "model": {"at": "session/set_config_option", "nth": 1},
    "effort": {"at": "session/set_config_option", "nth": 2},
    "mode": {"at": "session/set_config_option", "nth": 3},
    "prompt": {"at": "session/prompt"},
    "permission": None,
    "close": {"at": "session/close"},
}


def hanging_at(scripted, step):
    if step == "permission":
        return scripted(agents.WaitsForPermission)
    return scripted(agents.Hangs, **STEPS.get(step, {}))


def interrupted(argv, is_ready, signal):
    with subprocess.Popen(
        argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            deadline = time.monotonic() + PATIENCE
            while not is_ready():
                assert time.monotonic() < deadline
                time.sleep(0.005)
            process.send_signal(signal)
            output = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
    return subprocess.CompletedProcess(argv, process.returncode, *output)
