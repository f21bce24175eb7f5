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
MODELS = {
    ("claude-code", "default"): "claude-opus-5-5",
    ("claude-code", "opus"): "claude-opus-5-5",
    ("claude-code", "fable"): "claude-fable-5-2",
    ("claude-code", "sonnet"): "claude-sonnet-5-5",
    ("claude-code", "haiku"): "claude-haiku-5-5",
    ("gemini", "auto"): "gemini-3.1-pro-preview-customtools",
}
EFFORTS = {
    ("codex", "ultra"): ("xhigh", "max"),
    ("codex", "persistent"): ("disabled",),
    ("claude-code", "default"): ("medium",),
    ("opencode", "default"): ("medium", None),
    ("opencode", "high"): ("budget_tokens=16000",),
    ("opencode", "max"): ("budget_tokens=31999",),
}
# OpenCode's variants are the plain model with a field set, which must then be in the request.
VARIANTS = {
    "fast": ("service_tier=priority", "speed=fast"),
    "flex": ("service_tier=flex",),
    "ultrafast": ("service_tier=ultrafast",),
    "pro": ("mode=pro",),
}
OPENCODE_SPREAD = 20


@dataclass
class Tally:
    turns: int = 0
    held: int = 0
    same: int = 0
    translations: set = field(default_factory=set)
    faults: list = field(default_factory=list)

    def compare(self, kind, how, record, request):
        model, effort = record.model.effective.rpartition("/")[2], record.effort.effective
        got_model, got_effort, variant = received(request)
        plain, _, suffix = model.rpartition("-")
        differences = {}
        if (got_model, variant) != (model, None):
            known = (got_model, variant) == (MODELS.get((kind, model)), None) or (
                kind == "opencode" and got_model == plain and variant in VARIANTS.get(suffix, ())
            )
            differences[f"model {model} as {got_model}{f' with {variant}' if variant else ''}"] = (
                known
            )
        # Where the record claims no effort, there is nothing to hold it to.
        if effort not in (None, got_effort):
            differences[f"effort {effort} as {got_effort}"] = got_effort in EFFORTS.get(
                (kind, effort), ()
            )

        self.turns += 1
        turn = record.last_turn
        is_pinned = {turn.model.passed, turn.effort.passed} - {None, "default", "auto"}
        self.held += turn.verdict == "held"
        if turn.verdict != ("held" if is_pinned else "unpinned"):
            differences[f"{turn.verdict}: {turn.why}"] = False
        if all(differences.values()):
            self.same += not differences
            self.translations |= set(differences)
        else:
            self.faults.append(f"{how}, {model} at {effort}: {', '.join(differences)}")


def received(request):
    body = request["body"]
    fields = body | (body.get("reasoning") or {}) | (body.get("thinking") or {})
    budget = f"budget_tokens={fields['budget_tokens']}" if "budget_tokens" in fields else None
    variants = [
        f"{key}={fields[key]}" for key in ("service_tier", "speed", "mode") if fields.get(key)
    ]
    return request["model"], request["effort"] or budget, " ".join(variants) or None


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
        [request] = [seen for seen in lab.provider.seen if seen["turn"]]
        tally.compare(kind, how, session.record, request)
        return session.record

    with open_lab() as lab:
        runtime = lab.runtime(kind)
        cases = cases_of(kind, await read_offers(runtime, cwd=lab.cwd))
        if sample:
            # Gemini's router retries against our provider, which makes "auto" slow.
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
            f"{kind}: {tally.turns} turns, {tally.held} held, {tally.same} the same,",
            f"{translated} translated, {len(tally.faults)} faults",
        )
        for line in (*sorted(tally.translations), *tally.faults):
            print(f"  {line}", flush=True)
        faults += tally.faults
    return bool(faults)


if __name__ == "__main__":
    sys.exit(anyio.run(main, sys.argv[1:] or ["codex", "claude-code", "gemini", "opencode"]))
