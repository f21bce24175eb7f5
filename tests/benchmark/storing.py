"""Times both stores with 1,000,000 turns, 20,000 of them in each week.

python -m tests.benchmark.storing
"""

import json
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median
from time import perf_counter

import anyio

from acp_session import Role, Timeouts, TurnError, open_session
from acp_session.store.schema import ADD_LABEL
from acp_session.store.turn_rows import label_keys, tags_of
from acp_session.testing import StandIn, Step
from tests.benchmark.report import row
from tests.live import postgres
from tests.support.stores import open_store

RECORDS, BATCH, ROLES = 100_000, 2000, 8
NOW, WEEK = datetime.now(UTC), timedelta(days=7)
BETWEEN_RECORDS = WEEK.total_seconds() / 2000
LABELS = {"team": "all", "run": "new"}


def a_session(store, script=()):
    runtime = StandIn({"m": ["low", "high"]}, script=script).runtime()
    asked = {"model": "m", "effort": "low", "role": Role("role 0"), "labels": LABELS}
    return open_session(runtime, store=store, timeouts=Timeouts(settle=0), **asked)


def fill(filler, start, sql):
    """Each record has ten turns, a role and two labels. One turn in 1,000 differed."""
    sql("CREATE TEMP TABLE batch (id TEXT, at FLOAT8, tag TEXT, grouped_by TEXT, verdict TEXT)")
    rows, labels = [], []
    for n in range(start, start + BATCH):
        at, role = NOW.timestamp() - (RECORDS - n) * BETWEEN_RECORDS, f"role {n % ROLES}"
        group, first = json.dumps([role, "m", "low", "USD"]), "unproven" if n % 100 else "differed"
        own = {"team": "all", "run": str(n)}
        rows += [(f"r{n}", at, tag, group, first) for tag in ["", *tags_of(role, own)]]
        labels += [("default", f"r{n}", key, at) for key in label_keys(own)]
    ten = " UNION ALL ".join(f"SELECT {k} AS k" for k in range(1, 11))
    with sql.transaction(0):
        sql.for_each("INSERT INTO batch VALUES (?, ?, ?, ?, ?)", rows)
        sql.for_each(ADD_LABEL, labels)
        sql(
            """INSERT INTO acp_session_records
            SELECT 'default', id, 's' || id, at, at, ?, id, 0, 10, 0, 3 FROM batch WHERE tag = ?""",
            filler.model_dump_json(),
            "",
        )
        sql(
            f"""INSERT INTO acp_session_turns SELECT 'default', id, k, id, ?
            FROM batch, ({ten}) AS ten WHERE tag = '' ORDER BY at""",
            filler.last_turn.model_dump_json(),
        )
        sql(f"""INSERT INTO acp_session_turn_tags
            SELECT 'default', tag, CASE k WHEN 1 THEN verdict ELSE 'held' END, at + k, id, k, id,
            grouped_by, 1000, 0.25 FROM batch, ({ten}) AS ten ORDER BY at, k""")
    sql("DROP TABLE batch")


async def among_a_million(place):
    async with a_session(None) as session:
        await session.prompt("ping")
    filler, step = session.record, RECORDS // 51
    async with open_store(place) as store:
        for start in range(0, RECORDS, BATCH):
            await store._database.run(partial(fill, filler, start), writes=True)
        await store._database.run(lambda sql: sql("ANALYZE"), writes=True)

        async def save_a_turn(n):
            turn = filler.last_turn.model_copy(update={"number": n + 1})
            await store.save_record(
                filler.model_copy(update={"running_turn": turn, "turn_count": n})
            )
            await store.save_record(
                filler.model_copy(update={"last_turn": turn, "turn_count": n + 1})
            )

        def rare(n):
            return {"team": "all", "run": str(n * step)}

        find, week, common = partial(store.find_turns, 50), NOW - WEEK, {"team": "all"}
        works = {
            "save a turn, its start included": save_a_turn,
            "find a record": lambda n: store.find_record(f"sr{n * step}"),
            "list 20 records": lambda _: store.list_records(),
            "list a conversation": lambda n: store.list_turns(f"r{n * step}"),
            "list by a rare and a common label": lambda n: store.list_records(labels=rare(n)),
            "find 50 turns": lambda n: find(until=NOW - n * timedelta(days=6)),
            "find 50 by role": lambda n: find(role=f"role {n % ROLES}"),
            "find 50 that differed": lambda _: find(verdict="differed"),
            "find by a rare and a common label": lambda n: find(labels=rare(n)),
            "find 50 by role, label and verdict": lambda _: find(
                role="role 4", labels=common, verdict="differed"
            ),
            "find 50 by role and label": lambda _: find(role="role 4", labels=common),
            "summarize a week": lambda _: store.summarize(since=week),
            "summarize a week by label": lambda _: store.summarize(since=week, labels=common),
        }
        return {name: await median_of(work, 50) for name, work in works.items()}


async def median_of(work, rounds):
    times = []
    for n in range(rounds):
        start = perf_counter()
        assert await work(n) != []
        times.append(perf_counter() - start)
    return median(times)


async def long_session(place):
    """A session's first hundred turns and those up to its 10,000th. Every fourth drifts."""
    script = [[Step.say("x")]] * 3 + [[Step.drift(effort="high"), Step.say("x")]]
    async with open_store(place) as store, a_session(store, script * 2500) as session:

        async def turn(_):
            with suppress(TurnError):
                await session.prompt("ping")

        first, _, last = [await median_of(turn, rounds) for rounds in (100, 9800, 100)]
    return first, last


def main(folder, server):
    for name, place in (("SQLite", f"{folder}/db"), ("PostgreSQL", f"{server}/postgres")):
        for work, time in anyio.run(among_a_million, place).items():
            row(f"{name}: {work}", time)
        row(f"{name}: a session's first turns, and its 10,000th", *anyio.run(long_session, place))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, postgres.running() as server:
        main(folder, server)
