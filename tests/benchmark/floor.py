"""The least that an asyncio client can do for the same work, with no checks, limits or record."""

import asyncio
import json
import os
import subprocess
from contextlib import ExitStack
from time import perf_counter

from acp_session.protocol.streaming import validator
from tests.benchmark.work import EFFORT, FLOOD, MODEL, PACE, in_step, measure

PIPES = {"bufsize": 0, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


class Bare:
    """It wakes, reads and parses. If `typed`, it validates each update and wakes a consumer."""

    def __init__(self, agent, typed=False):
        self.agent, self.typed, self.validate = agent, typed, validator()
        self.loop = asyncio.get_running_loop()
        self.loop.add_reader(agent.stdout.fileno(), self.read)

    def read(self):
        arrived = None
        for line in os.read(self.agent.stdout.fileno(), 65536).splitlines():
            if self.typed and b"session/update" in line:
                arrived = self.validate(line)
            elif "id" in (message := json.loads(line)):
                arrived = message
        if arrived:
            self.arrived.set_result(arrived)

    async def call(self, method, **params):
        self.agent.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params}).encode() + b"\n"
        )
        while True:
            self.arrived = self.loop.create_future()
            if "id" in (message := await self.arrived):
                return message["result"]


async def paced(count, chunks, typed):
    def prompt(client, text):
        return client.call("session/prompt", sessionId="s", prompt=[{"text": text}])

    with ExitStack() as stack:
        agents = [stack.enter_context(subprocess.Popen(FLOOD, **PIPES)) for _ in range(count)]
        clients = [Bare(agent, typed) for agent in agents]
        for client in clients:
            await prompt(client, "chunks 1")
        turns = [prompt(client, f"paced {chunks} {PACE}") for client in clients]
        spent = await in_step(turns, "spread")
        for agent in agents:
            asyncio.get_running_loop().remove_reader(agent.stdout.fileno())
    return spent / count / chunks


async def negotiate(count):
    with subprocess.Popen(FLOOD, **PIPES) as agent:
        await (client := Bare(agent)).call("initialize")
        start = perf_counter()
        for _ in range(count):
            session = (await client.call("session/new"))["sessionId"]
            for id, value in (("model", MODEL), ("effort", EFFORT)):
                await client.call(
                    "session/set_config_option", sessionId=session, configId=id, value=value
                )
        asyncio.get_running_loop().remove_reader(agent.stdout.fileno())
        return (perf_counter() - start) / count


if __name__ == "__main__":
    measure(globals())
