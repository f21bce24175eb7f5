"""What both clients are asked to do, and how one measurement is taken and printed."""

import asyncio
import json
import os
import sys
from pathlib import Path
from time import process_time

FLOOD = [sys.executable, "-S", str(Path(__file__).with_name("flood_agent.py"))]
PACE = 20
MODEL, EFFORT = "model-3", "high"


async def dawdle(count):
    """A consumer that takes 1 ms over every hundred updates, as one that forwards them might."""
    if count % 100 == 0:
        await asyncio.sleep(0.001)


async def in_step(prompts, how):
    """CPU time over agents that set the pace. If `spread`, no two chunks come together."""

    async def start(number, prompt):
        await asyncio.sleep(number * PACE / 1000 / len(prompts) if how == "spread" else 0)
        await prompt

    before = process_time()
    await asyncio.gather(*(start(*item) for item in enumerate(prompts)))
    return process_time() - before


def peak_megabytes():
    """The client's, with that of any process that it adds besides the agents."""
    # Not getrusage, whose peak is inherited from the parent across exec.
    peaks = [_status("self")["VmHWM"]]
    for child in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
        if b"acp-session-watchdog" in Path(f"/proc/{child}/cmdline").read_bytes():
            peaks.append(_status(child)["VmHWM"])
    return sum(int(peak.split()[0]) for peak in peaks) / 1024


def _status(pid):
    return dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())


def measure(cases, run=asyncio.run):
    """Runs the case that the command line names, with its JSON arguments."""
    print(run(cases[sys.argv[1]](*json.loads(sys.argv[2]))))
