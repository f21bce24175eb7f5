"""Records the fixtures, and the demo's offers, from the real agents.

.ci/offline python -m tests.live.record [KIND ...]
"""

import json
import sys

import anyio

from acp_session import read_offers
from tests.live.lab import ROOT, open_lab
from tests.support.scenarios import SCENARIOS


class EveryModel(dict):
    def get(self, _):
        return 400


async def record(scenario, lab, earlier):
    provider = lab.provider
    provider.seen.clear()
    provider.script[:] = [{"stall": 30}] if scenario.does == "stall" else []
    provider.refuse = EveryModel() if scenario.does == "refuse" else {}
    if scenario.does == "touch":
        lab.have_the_model_run(scenario.kind, f"touch {scenario.name}")

    async def until_the_model_is_asked():
        while not lab.turns():
            await anyio.sleep(0.05)

    raw = lab.home / f"{scenario.name}.jsonl"
    outcome = await scenario.play(
        lab.runtime(scenario.kind),
        until_the_model_is_asked,
        cwd=lab.cwd,
        transcript=raw,
        resume=earlier.get(scenario.resumes),
    )
    earlier[scenario.name] = outcome.record
    lab.keep_as_fixture(raw, scenario.path)
    print(f"{scenario.id}: {outcome.error or outcome.reply.stop_reason}")


async def record_demo_offers(lab):
    offers = await read_offers(lab.runtime("codex"), cwd=lab.cwd)
    models = [model.model_dump(include={"id", "name", "efforts"}) for model in offers.models]
    listed = ",\n".join(f"  {json.dumps(model)}" for model in models)
    text = f'{{"configuration": "demo", "kind": "demo", "models": [\n{listed}\n]}}\n'
    (ROOT / "acp_session/testing/demo_offers.json").write_text(text)


async def main(kinds):
    for kind in kinds:
        with open_lab() as lab:
            earlier = {}
            for scenario in SCENARIOS.values():
                if scenario.kind == kind:
                    await record(scenario, lab, earlier)
            if kind == "codex":
                await record_demo_offers(lab)


if __name__ == "__main__":
    anyio.run(main, sys.argv[1:] or ["codex", "claude-code", "gemini", "opencode"])
