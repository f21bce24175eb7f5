"""Starts scripted agents, and reads back what they received."""

import json
import shlex
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from acp_session import Kind, RuntimeConfig, open_session

ROOT = Path(__file__).parents[2]
KIND = Kind(name="scripted", provider="acme", brand="acme", full_access_mode="free", settle=0)
START = (
    f"import sys; sys.path[0] = {str(ROOT)!r}; from tests.support.misbehaving import main; main()"
)
PATIENCE = 20


class ScriptedAgent:
    def __init__(self, log, behaviour, given):
        self.log = log
        self.argv = [
            sys.executable,
            "-S",
            "-c",
            START,
            behaviour.__name__,
            str(log),
            json.dumps(given),
        ]
        self.command = shlex.join(self.argv)

    def runtime(self, **fields):
        return RuntimeConfig(**{"name": "scripted", "kind": KIND, "command": self.argv} | fields)

    def open(self, **keywords):
        return open_session(self.runtime(), **keywords)

    async def run(self, prompt="ping", **keywords):
        async with self.open(**keywords) as session:
            return await session.prompt(prompt)

    async def record(self, **keywords):
        async with self.open(**keywords) as session:
            return session.record

    def entries(self):
        lines = self.log.read_bytes().split(b"\n")[:-1] if self.log.exists() else []
        return [json.loads(line) for line in lines]

    def noted(self, key):
        return [entry[key] for entry in self.entries() if key in entry]

    def params(self, method):
        return [entry["params"] for entry in self.entries() if entry.get("method") == method]

    @property
    def methods(self):
        return self.noted("method")

    @property
    def sets(self):
        return [(p["configId"], p["value"]) for p in self.params("session/set_config_option")]

    @property
    def outcomes(self):
        return [result["outcome"].get("optionId", "cancelled") for result in self.noted("result")]

    def forget(self):
        self.log.unlink()

    def survivors(self):
        """Its processes that still run, whatever their group."""
        return running_with(str(self.log))


def running_with(argument):
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if argument in psutil.Process(pid).cmdline():
                found.append(pid)
    return found


async def until(condition):
    with anyio.fail_after(PATIENCE):
        while not condition():
            await anyio.sleep(0.005)
