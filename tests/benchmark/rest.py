"""Times what the SDK has no counterpart for, at its usual size and at ten times that.

python -m tests.benchmark.rest
"""

import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import anyio

from acp_session import match
from acp_session.testing import replay
from tests.benchmark import ours
from tests.benchmark.report import shown
from tests.live import postgres
from tests.support.stores import open_store, record

COMMAND = Path(sys.executable).with_name("acp-session")
BATCH = 50_000


def timed(work, rounds=5):
    times = []
    for _ in range(rounds):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return median(times)


def row(name, *seconds):
    print(f"| {name} | {' | '.join(map(shown, seconds))} |", flush=True)


def streaming(count, backend="asyncio", transcript=None):
    return anyio.run(ours.stream, "chunks", count, 0, "content", transcript, backend=backend)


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


async def storing(place, count):
    """The median time of saving one record, finding one, and listing 20, among `count`."""
    async with open_store(place) as store:
        database, text = store._database, record("filler").model_dump_json()
        await store.list_records()
        fill = """WITH RECURSIVE n(i) AS (
                SELECT CAST(? AS INTEGER) + 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
            INSERT INTO acp_session_records SELECT 'default', 'r' || i, 's' || i, i, i, ? FROM n
            WHERE true ON CONFLICT DO NOTHING"""
        for start in range(0, count, BATCH):
            await database.run(partial(database.execute, fill, start, start + BATCH, text))
        medians = []
        for work in (
            lambda n: store.save_record(record(f"new-{n}-{datetime.now(UTC)}")),
            lambda n: store.find_record(f"s{n * 997 + 1}"),
            lambda _: store.list_records(),
        ):
            times = []
            for n in range(50):
                start = perf_counter()
                await work(n)
                times.append(perf_counter() - start)
            medians.append(median(times))
        return medians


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
    for name, place in (("SQLite", f"{folder}/db"), ("PostgreSQL", f"{server}/postgres")):
        results = [anyio.run(storing, place, count) for count in (100_000, 1_000_000)]
        for work, *times in zip(("save one", "find one", "list 20"), *results, strict=True):
            row(f"{name}, 100,000 records: {work}", *times)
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
        "`sessions`, of 1,000,000 records: 20",
        *(command(folder, "sessions", "--store", f"{folder}/db", "-n", n) for n in ("20", "200")),
    )
    print(f"| `--help` | {shown(command(folder, '--help'))} | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, postgres.running() as server:
        main(folder, server)
