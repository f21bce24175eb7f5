"""Checks that take too long for CI to repeat in full.

.ci/offline python -m tests.live.endurance soak|drift|close
"""

import gc
import os
import random
import signal
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from acp_session import AcpSessionError, SqliteStore, Starter, connect, open_session
from acp_session.testing import demo_offers
from tests.live.lab import open_lab
from tests.support import misbehaving as agents
from tests.support.harness import ScriptedAgent, until


def working_in(folder):
    found = []
    for process in psutil.process_iter(["cwd", "cmdline", "status"]):
        if process.info["cwd"] == str(folder) and process.info["status"] != psutil.STATUS_ZOMBIE:
            found.append(process.info["cmdline"])
    return found


def living_in(home):
    """Other processes that have this home, wherever they work."""
    found = psutil.process_iter(["environ", "cmdline", "status"])
    theirs = [p.info for p in found if (p.info["environ"] or {}).get("HOME") == str(home)]
    return [info["cmdline"] for info in theirs if info["status"] != psutil.STATUS_ZOMBIE]


async def close_during_a_tool(kind):
    with open_lab() as lab:
        # It stands for a long build. Claude Code does not take a bare `sleep` as a command.
        (lab.cwd / "build.sh").write_text("sleep 300\n")
        lab.have_the_model_run(kind, "sh build.sh", asking=False)
        async with open_session(lab.runtime(kind), cwd=lab.cwd, mode="full-access") as first:
            async with first.stream("the word is marzipan"):
                await until(lambda: ["sleep", "300"] in working_in(lab.cwd))
                await first.aclose()
            left = working_in(lab.cwd)
        async with open_session(lab.runtime(kind), resume=first.record) as second:
            reply = await second.prompt("ping")
        request = lab.last_request()
        return {
            "left": left,
            "whole": reply.text == "pong" and "marzipan" in request and "build.sh" in request,
        }


async def close(times=20):
    for kind in ("codex", "claude-code"):
        print(kind, Counter([str(await close_during_a_tool(kind)) for _ in range(times)]))


async def drift(processes=20, sessions=10):
    """Codex sessions on random settings, each prompted straight after its negotiation."""
    chance, outcomes = random.Random(1), Counter()
    for _ in range(processes):
        with open_lab() as lab:
            async with connect(lab.runtime("codex"), cwd=lab.cwd) as agent:
                for model in chance.choices(demo_offers().models, k=sessions):
                    effort = chance.choice(model.efforts).id
                    async with agent.open_session(
                        model=model.id, effort=effort, mode="read-only"
                    ) as session:
                        await session.prompt("ping")
                    outcomes["drifted" if session.record.changes else "steady"] += 1
    print(outcomes)


async def soak(sessions=2000, at_once=100):
    """A tenth of the agents are killed at a random moment of their lives."""
    chance, outcomes, us = random.Random(1), Counter(), psutil.Process()
    numbers, megabytes = iter(range(sessions)), []

    async def kill(agent, moment):
        await until(lambda: len(agent.entries()) > moment)
        with suppress(ProcessLookupError):
            os.kill(agent.noted("pid")[0], signal.SIGKILL)

    async def one(number):
        agent = ScriptedAgent(folder / f"{number}.jsonl", agents.Floods, {"count": 1000})
        async with anyio.create_task_group() as tasks:
            if number % 10 == 0:
                tasks.start_soon(kill, agent, chance.randrange(6))
            try:
                async with await starter.start(
                    agent.runtime(), model="large", effort="high"
                ) as session:
                    reply = await session.prompt("ping")
                assert reply.text.endswith(" 999 ")
                outcomes["answered"] += 1
            except AcpSessionError as error:
                outcomes[f"{type(error).__name__} in {getattr(error, 'step', 'the turn')}"] += 1
            tasks.cancel_scope.cancel()

    async def worker():
        for number in numbers:
            await one(number)
            if (number + 1) % (sessions // 5) == 0:
                gc.collect()
                megabytes.append(us.memory_info().rss >> 20)

    before = us.num_fds(), len(anyio.get_running_tasks())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        async with (
            SqliteStore(folder / "db") as store,
            Starter(store=store, limit=at_once) as starter,
            anyio.create_task_group() as tasks,
        ):
            for _ in range(at_once):
                tasks.start_soon(worker)
    after = us.num_fds(), len(anyio.get_running_tasks())
    print(
        dict(outcomes),
        f"MB: {megabytes}; children: {len(us.children())};",
        f"descriptors and tasks: {before} then {after}",
    )


if __name__ == "__main__":
    anyio.run(
        {"soak": soak, "drift": drift, "close": close}[sys.argv[1]],
        backend=os.environ.get("BACKEND", "asyncio"),
    )
