"""Times what the SDK has no counterpart for, at its usual size and at ten times that.

python -m tests.benchmark.rest
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import anyio

from acp_session import match, open_session
from acp_session.testing import replay
from tests.benchmark import ours, storing
from tests.benchmark.report import row, shown
from tests.live import postgres

COMMAND = Path(sys.executable).with_name("acp-session")


def timed(work, rounds=5):
    times = []
    for _ in range(rounds):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return median(times)


def streaming(count, backend="asyncio", transcript=None, launcher=None):
    work = partial(ours.stream, "chunks", count, 0, "content", transcript, launcher)
    return anyio.run(work, backend=backend)


def starting(launcher):
    async def start():
        runtime, times = ours.flood().replace(launcher=launcher), []
        for _ in range(30):
            before = perf_counter()
            async with open_session(runtime, model=ours.MODEL):
                times.append(perf_counter() - before)
        return median(times)

    return anyio.run(start)


async def proving(folder, launcher, history):
    """What the proof adds to a turn that logs 20 kB, after `history` bytes of earlier turns."""
    medians = []
    for kind in ("codex", "demo"):
        env = {"CODEX_HOME": tempfile.mkdtemp(dir=folder)}
        runtime, times = ours.flood().replace(kind=kind, launcher=launcher, env=env), []
        async with open_session(runtime, model=ours.MODEL, effort=ours.EFFORT) as session:
            await session.prompt(f"logged 1 {history}")
            for _ in range(50):
                start = perf_counter()
                await session.prompt("logged 1 20000")
                times.append(perf_counter() - start)
        assert (session.record.last_turn.verdict == "held") is (kind == "codex")
        medians.append(median(times))
    return medians[0] - medians[1]


def replaying(count, path):
    async def play():
        with replay(path) as runtime:
            async with ours.open_session(runtime) as session:
                await ours.read(session, "chunks 1 0", "content")
                await ours.read(session, f"chunks {count} 0", "content")

    return timed(lambda: anyio.run(play), 3) / count


def matching(request, count):
    offered = {f"vendor{n % 50}/family-{n}-pro": f"Vendor/Family {n} Pro" for n in range(count)}
    return timed(lambda: match(request, offered))


def command(folder, *arguments, stdin=b""):
    env = os.environ | {"XDG_DATA_HOME": folder, "XDG_CONFIG_HOME": folder}
    return timed(
        partial(
            subprocess.run,
            [COMMAND, *arguments],
            input=stdin,
            env=env,
            capture_output=True,
            check=True,
        )
    )


def main(folder, server):
    print("| Work | Usual | Ten times |\n|---|---|---|")
    sizes = (20_000, 200_000)
    streaming(1000)
    row("A chunk on asyncio, of 20,000", *map(streaming, sizes))
    row("A chunk on trio", *(streaming(size, "trio") for size in sizes))
    row("A chunk behind a launcher", *(streaming(size, launcher=["env"]) for size in sizes))
    row("A start with no launcher, and behind `env`", starting(None), starting(["env"]))
    for where, launcher in (("here", None), ("behind a launcher", ["env"])):
        proofs = (anyio.run(proving, folder, launcher, size) for size in (10**7, 10**8))
        row(f"The proof of a turn {where}, with a log of 10 MB", *proofs)
    row(
        "A chunk while recording",
        *(streaming(size, transcript=f"{folder}/{size}") for size in sizes),
    )
    row("A chunk in replay, with loading", *(replaying(size, f"{folder}/{size}") for size in sizes))
    for name, request in (("its id", "vendor7/family-7-pro"), ("a part", "family 777 pro")):
        row(
            f"Matching in 1,100 models, by {name}",
            matching(request, 1100),
            matching(request, 11_000),
        )
    storing.main(folder, server)
    flood = ["--command", " ".join(ours.FLOOD)]
    row(
        "`run` of 20,000 chunks",
        *(command(folder, "run", "codex", f"chunks {size}", *flood) for size in sizes),
    )
    row(
        "`run demo`, a 100 kB prompt",
        *(command(folder, "run", "demo", "-", stdin=b"x" * size) for size in (10**5, 10**6)),
    )
    row(
        "`sessions`, of 100,000 records: 20",
        *(command(folder, "sessions", "--store", f"{folder}/db", "-n", n) for n in ("20", "200")),
    )
    audit = (
        "audit",
        "--store",
        f"{folder}/db",
        "--role",
        "role 1",
        "--label",
        "team=all",
        "--since",
    )
    row("`audit`, of 1,000,000 turns: a week", *(command(folder, *audit, s) for s in ("7d", "70d")))
    print(f"| `--help` | {shown(command(folder, '--help'))} | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, postgres.running() as server:
        main(folder, server)
