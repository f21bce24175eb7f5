"""Compares the record with the turn's own request at the provider, on new and resumed sessions.

.ci/offline python -m tests.live.fidelity [KIND ...]
"""

import random
import sys
from dataclasses import dataclass, field

import anyio

from acp_session import AcpSessionError, Exact, connect, read_offers
from tests.live.lab import open_lab

# Every known difference between the agent's word and the provider's. Any other is a fault.
MODELS = {}
EFFORTS = {}
OPENCODE_SPREAD = 20


@dataclass
class Tally:
    turns: int = 0
    same: int = 0
    translations: set = field(default_factory=set)
    faults: list = field(default_factory=list)

    def compare(self, kind, how, record, received):
        self.turns += 1
        model, effort = record.model.effective, record.effort.effective
        expected = (model.rpartition("/")[2], effort or received[1])
        if received == expected:
            self.same += 1
        else:
            self.faults.append(f"{how}: {model} at {effort} reached the provider as {received}")


def cases_of(kind, offers):
    if kind != "opencode":
        return [(m.id, e.id if e else None) for m in offers.models for e in m.efforts or [None]]
    chat = [
        m
        for m in offers.models
        if not any(word in m.id for word in ("image", "embedding", "realtime"))
    ]
    spread = [chat[at * len(chat) // OPENCODE_SPREAD] for at in range(OPENCODE_SPREAD)]
    return [(m.id, e.id if e else None) for m in spread for e in m.efforts or [None]]


async def check(kind, sample=None):
    tally = Tally()

    async def turn(agent, how, **keywords):
        lab.provider.seen.clear()
        try:
            async with agent.open_session(**keywords) as session:
                await session.prompt("ping")
        except AcpSessionError as error:
            tally.faults.append(f"{how}: {keywords}: {error}")
            return None
        [received] = set(lab.turns())
        tally.compare(kind, how, session.record, received)
        return session.record

    with open_lab() as lab:
        runtime = lab.runtime(kind)
        cases = cases_of(kind, await read_offers(runtime, cwd=lab.cwd))
        if sample:
            cases = random.Random(1).sample([case for case in cases if case[0] != "auto"], sample)
        async with connect(runtime, cwd=lab.cwd) as agent:
            records = [
                await turn(agent, "new", model=Exact(m), effort=e and Exact(e)) for m, e in cases
            ]
        async with connect(runtime, cwd=lab.cwd) as agent:
            for record in filter(None, records):
                await turn(agent, "resumed", resume=record)
    return tally


async def main(kinds):
    faults = []
    for kind in kinds:
        tally = await check(kind)
        translated = tally.turns - tally.same - len(tally.faults)
        print(
            f"{kind}: {tally.turns} turns, {tally.same} the same,",
            f"{translated} translated, {len(tally.faults)} faults",
        )
        for line in (*sorted(tally.translations), *tally.faults):
            print(f"  {line}", flush=True)
        faults += tally.faults
    return bool(faults)


if __name__ == "__main__":
    sys.exit(anyio.run(main, sys.argv[1:] or ["codex", "claude-code", "gemini", "opencode"]))
