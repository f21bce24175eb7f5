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
from acp_session.store.schema import ADD_LABEL, label_keys
from acp_session.testing import StandIn, replay
from tests.benchmark import ours
from tests.benchmark.report import shown
from tests.live import postgres
from tests.support.stores import open_store

COMMAND = Path(sys.executable).with_name("acp-session")
BATCH = 5000


def timed(work, rounds=5):
    times = []
    for _ in range(rounds):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return median(times)


def row(name, *seconds):
    print(f"| {name} | {' | '.join(map(shown, seconds))} |", flush=True)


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


async def a_saved_turn():
    async with open_session(
        StandIn({"m": ["low"]}).runtime(), model="m", labels={"a": "b"}
    ) as session:
        await session.prompt("ping")
    return session.record


async def storing(place, count):
    """Median times among `count` records, each of ten turns and two labels."""
    filler = await a_saved_turn()
    numbers = """WITH RECURSIVE n(i) AS (
        SELECT CAST(? AS INTEGER) + 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) INSERT INTO"""
    tens = " UNION ALL ".join(f"SELECT {k} AS k" for k in range(1, 11))
    fills = {
        "acp_session_records SELECT 'default', 'r' || i, 's' || i, i, i, ?, 'r' || i, 0, 10, 0 "
        "FROM n": filler.model_dump_json(),
        "acp_session_turns SELECT 'default', 'r' || i, k, 'r' || i, ? "
        f"FROM n, ({tens}) AS ten": filler.last_turn.model_dump_json(),
    }

    def fill(start, sql):
        with sql.transaction(0):
            for rows, text in fills.items():
                sql(f"{numbers} {rows}", start, start + BATCH, text)
            for n in range(start + 1, start + BATCH + 1):
                keys = label_keys({"team": "all", "run": str(n)})
                sql.for_each(ADD_LABEL, [("default", f"r{n}", key, n) for key in keys])

    def with_turn(n):
        turn = filler.last_turn.model_copy(update={"number": n + 2})
        return filler.model_copy(update={"last_turn": turn})

    async with open_store(place) as store:
        for start in range(0, count, BATCH):
            await store._database.run(partial(fill, start), writes=True)
        await store._database.run(lambda sql: sql("ANALYZE"), writes=True)
        medians, step = {}, count // 51
        for name, work in {
            "save a turn": lambda n: store.save_record(with_turn(n)),
            "find a record": lambda n: store.find_record(f"s{n * step + 1}"),
            "list 20 records": lambda _: store.list_records(),
            "list a conversation": lambda n: store.list_turns(f"r{n * step + 1}"),
            "find by a rare and a common label": lambda n: store.list_records(
                labels={"team": "all", "run": str(n * step + 1)}
            ),
            "list 20 by a common label": lambda _: store.list_records(labels={"team": "all"}),
        }.items():
            times = []
            for n in range(50):
                start = perf_counter()
                assert await work(n) != []
                times.append(perf_counter() - start)
            medians[name] = median(times)
        return medians


async def long_session(place):
    """The median of a session's first hundred turns, and of those up to its 10,000th."""
    times = []
    async with open_store(place) as store, open_session(ours.flood(), store=store) as session:
        for _ in range(10_000):
            start = perf_counter()
            await session.prompt("chunks 1")
            times.append(perf_counter() - start)
    return median(times[:100]), median(times[-100:])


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


def stores(folder, server):
    for name, place in (("SQLite", f"{folder}/db"), ("PostgreSQL", f"{server}/postgres")):
        for work, time in anyio.run(storing, place, 100_000).items():
            row(f"{name}, 1,000,000 turns in 100,000 records: {work}", time)
        row(f"{name}: a session's first turns, and its 10,000th", *anyio.run(long_session, place))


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
    stores(folder, server)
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
    print(f"| `--help` | {shown(command(folder, '--help'))} | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, postgres.running() as server:
        main(folder, server)
