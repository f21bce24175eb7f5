"""The least that any asyncio client does: wake, read a pipe, and parse each line as JSON."""

import asyncio
import json
import os
import subprocess
from contextlib import ExitStack

from tests.benchmark.work import FLOOD, PACE, in_step, measure


async def turn(agent, text):
    loop, prompt = asyncio.get_running_loop(), {"sessionId": "s", "prompt": [{"text": text}]}
    answered, pipe = loop.create_future(), agent.stdout.fileno()

    def read():
        for line in os.read(pipe, 65536).splitlines():
            if "id" in json.loads(line):
                answered.set_result(None)

    loop.add_reader(pipe, read)
    call = {"id": 1, "method": "session/prompt", "params": prompt}
    agent.stdin.write(json.dumps(call).encode() + b"\n")
    await answered
    loop.remove_reader(pipe)


async def paced(count, chunks):
    with ExitStack() as stack:
        pipes = {"bufsize": 0, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        agents = [stack.enter_context(subprocess.Popen(FLOOD, **pipes)) for _ in range(count)]
        for agent in agents:
            await turn(agent, "chunks 1")
        turns = [turn(agent, f"paced {chunks} {PACE}") for agent in agents]
        return await in_step(turns, "stream") / count / chunks


if __name__ == "__main__":
    measure(globals())
