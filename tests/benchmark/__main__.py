"""Times us and the official SDK in turn, each in a new process, and prints medians and ratios.

.ci/offline python -m tests.benchmark [WORD]    only the rows whose name holds WORD
"""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median

from acp_session.dialects import KINDS
from tests.benchmark.report import shown
from tests.benchmark.work import FLOOD, PACE
from tests.live.lab import INSTALLED, open_lab

ROUNDS = int(os.environ.get("ROUNDS", 7))
IMPORTS = {
    # Ours loads lazily, so the backend and the first validators are loaded here too.
    "ours": "import anyio; from acp_session import open_session, resolve; "
    "resolve('codex', model='m'); anyio.run(anyio.sleep, 0)",
    "sdk": "import asyncio; from acp import Client, spawn_agent_process; "
    "from acp.schema import TextContentBlock; asyncio.run(asyncio.sleep(0))",
}


def python(*arguments, env=None):
    return float(
        subprocess.check_output([sys.executable, *arguments], env=env, stderr=subprocess.DEVNULL)
    )


def case(name, *arguments):
    return lambda side: python("-m", f"tests.benchmark.{side}", name, json.dumps(arguments))


def floor(name, *arguments):
    return lambda _: case(name, *arguments)("floor")


def importing(side):
    return python(
        "-c", f"from time import perf_counter as t; s = t(); {IMPORTS[side]}; print(t() - s)"
    )


def real(kind, model, effort_id, side, case="real"):
    with open_lab() as lab:
        given = [kind, KINDS[kind].command, lab.environment(kind), str(lab.cwd), model, effort_id]
        sealed = {"PATH": os.defpath}
        return python("-m", f"tests.benchmark.{side}", case, json.dumps(given), env=sealed)


ROWS = {
    "A chunk at a model's pace, 50 agents, CPU": case("paced", 50, 200, "stream"),
    "At that pace, to `on_update`": case("paced", 50, 200, "on_update"),
    "At that pace, with a transcript": case("paced", 50, 200, "transcript"),
    "At that pace, evenly spread": case("paced", 50, 200, "spread"),
    "Message chunks": case("stream", "chunks", 50_000, 0, "content"),
    "Tool-call updates": case("stream", "tools", 20_000, 200, "status"),
    "Open and negotiate, 12 models": case("negotiate", 12, 500),
    "Open and negotiate, 400 models": case("negotiate", 400, 60),
    "A permission round trip, ready-made policy": case("permissions", 3000, True),
    "A permission round trip, own async policy": case("permissions", 3000, False),
    "Import, ready to open a session": importing,
    "Real Codex: start, negotiate, a turn, close": partial(
        real, "codex", "gpt-6.1-sol", "reasoning_effort"
    ),
    "Real Claude Code, the same": partial(real, "claude-code", "opus", "effort"),
    "4 MB messages": case("stream", "big", 20, 4_000_000, "status"),
    "40 MB messages": case("stream", "big", 4, 40_000_000, "status"),
    "Peak memory, one session": case("memory", 1, 100, False),
    "Peak memory, 200 agents at once": case("memory", 200, 1000, False),
    "Peak memory, 200,000 chunks to a slow consumer": case("memory", 1, 200_000, True),
}


OURS_ALONE = {
    "Floor, evenly spread: a loop that only reads and parses": floor("paced", 50, 200, False),
    "Floor, evenly spread: it also validates, and wakes a task": floor("paced", 50, 200, True),
    "Floor: negotiate, 12 models: the three bare calls": floor("negotiate", 500),
    "A turn on real Gemini CLI": partial(real, "gemini", "gemini-2.5-pro", None, case="real_turn"),
    "A turn on real OpenCode": partial(real, "opencode", "gpt-5.5", None, case="real_turn"),
    "Fleet: the loop's worst stall while 500 agents start and close": case("fleet", 500, False),
    "Fleet: closing 1,000 agents whose children take a second to stop": case("fleet", 1000, True),
}
TYPESCRIPT = {
    "TypeScript: a chunk at a model's pace, 50 agents, CPU": (50, "paced", 200, PACE),
    "TypeScript: message chunks": (1, "chunks", 50_000, 0),
    "TypeScript: tool-call updates": (1, "tools", 20_000, 200),
}


def typescript(arguments):
    client = Path(__file__).with_name("sdk.mjs")
    given = json.dumps([str(INSTALLED), FLOOD, *arguments])
    return float(subprocess.check_output([INSTALLED / "node/bin/node", client, given]))


def main(word=""):
    print("| Work | SDK | Ours | Ratio |\n|---|---|---|---|")
    for name, take in ROWS.items():
        if word.lower() in name.lower():
            is_memory = "memory" in name
            rounds = [(take("sdk"), take("ours")) for _ in range(1 if is_memory else ROUNDS)]
            theirs, ours = map(median, zip(*rounds, strict=True))
            show = (lambda megabytes: f"{megabytes:.0f} MB") if is_memory else shown
            print(f"| {name} | {show(theirs)} | {show(ours)} | {theirs / ours:.1f}x |", flush=True)
    for name, take in OURS_ALONE.items():
        if word.lower() in name.lower():
            print(f"| {name} | | {shown(median(take('ours') for _ in range(3)))} | |", flush=True)
    for name, arguments in TYPESCRIPT.items():
        if word.lower() in name.lower():
            theirs = median(typescript(arguments) for _ in range(ROUNDS))
            print(f"| {name} | {shown(theirs)} | | |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
