"""Four forked workers on one PostgreSQL, while workers are killed and the server restarts."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import anyio
import pytest

from acp_session import AcpSessionError, PostgresStore, open_session
from tests.live import postgres
from tests.support import misbehaving as agents
from tests.support.harness import ROOT, ScriptedAgent

SECONDS = float(os.environ.get("ACP_SESSION_SOAK", "25"))
SCOPES = ["a", "b", "c", "d"]
# A turn's start is saved without waiting, so a turn that begins in an outage is in no store yet.
CATCHING_UP = 2.5


async def work(store, scope, folder):
    """Resumes the scope's conversation again and again. Each turn leaves a line in a journal."""
    agent = ScriptedAgent(Path(folder, f"{scope}.jsonl"), agents.RunsThePrompt, {})
    while True:
        records = await store.list_records()
        if {record.labels["scope"] for record in records} - {scope}:
            Path(folder, "leak").touch()
        is_the_last, resume = Path(folder, "stop").exists(), records[0].id if records else None
        async with open_session(
            agent.runtime(), store=store, resume=resume, labels={"scope": scope}
        ) as session:
            for _ in range(0 if is_the_last else 5):
                await session.prompt(f"sleep 0.2; echo >> {folder}/{scope}; sleep 0.1")
        if is_the_last:
            return


def serve(url, folder):
    """A server that uses its store, and then forks a worker for each line of its input."""
    store = PostgresStore(url)
    anyio.run(store.list_records)
    for line in sys.stdin:
        if (worker := os.fork()) == 0:
            try:
                anyio.run(work, store.scoped(line.strip()), line.strip(), folder)
            except AcpSessionError as error:
                Path(folder, "failure").write_text(repr(error))
            finally:
                Path(folder, f"{line.strip()} ended").touch()
                os._exit(0)
        print(worker, flush=True)


@pytest.mark.live
def test_every_turn_is_stored_once_or_marked_as_lost(tmp_path):
    chance, kills = random.Random(7), 0
    with postgres.controlled() as (server, control):
        url = f"{server}/postgres"
        argv = [sys.executable, "-W", "ignore", "-m", __name__, url, str(tmp_path)]
        with subprocess.Popen(argv, cwd=ROOT, stdin=-1, stdout=-1, text=True) as master:

            def fork(scope):
                print(scope, file=master.stdin, flush=True)
                return int(master.stdout.readline())

            workers, end = {scope: fork(scope) for scope in SCOPES}, time.monotonic() + SECONDS
            while time.monotonic() < end:
                time.sleep(chance.uniform(0.2, 0.8))
                if chance.random() < 0.2:
                    control("restart")
                    time.sleep(CATCHING_UP)
                else:
                    os.kill(workers[scope := chance.choice(SCOPES)], signal.SIGKILL)
                    workers[scope], kills = fork(scope), kills + 1
            (tmp_path / "stop").touch()
            while len(list(tmp_path.glob("* ended"))) < len(SCOPES):
                assert time.monotonic() < end + 60
                time.sleep(0.1)
        stored = anyio.run(turns_by_scope, url)
    assert [(path.name, path.read_text()) for path in tmp_path.glob("[lf][ea]*")] == []
    lost = 0
    for scope, turns in stored.items():
        ended, ran = sum(not turn.failure for turn in turns), (tmp_path / scope).stat().st_size
        assert [turn.number for turn in turns] == list(range(len(turns), 0, -1))
        assert {turn.failure for turn in turns} <= {None, "agent_lost"}
        assert ended <= ran <= len(turns)
        lost += len(turns) - ended
    print(f"{sum(map(len, stored.values()))} turns, {kills} kills, {lost} marked as lost")
    assert 0 < lost <= kills


async def turns_by_scope(url):
    async with PostgresStore(url) as store:
        return {scope: await store.scoped(scope).find_turns(10**6) for scope in SCOPES}


if __name__ == "__main__":
    serve(*sys.argv[1:])
