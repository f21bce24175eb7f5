"""What both clients are asked to do, and how one measurement is taken and printed."""

import asyncio
import json
import sys
from pathlib import Path
from time import perf_counter, process_time

FLOOD = [sys.executable, "-S", str(Path(__file__).with_name("flood_agent.py"))]
MODEL, EFFORT = "model-3", "high"


async def dawdle(count):
    """A consumer that takes 1 ms over every hundred updates, as one that forwards them might."""
    if count % 100 == 0:
        await asyncio.sleep(0.001)


def clock_for(kind):
    """An agent that pauses sets the pace, so what counts there is the client's CPU time."""
    return process_time if kind == "drip" else perf_counter


def peak_megabytes():
    # Not getrusage, whose peak is inherited from the parent across exec.
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def measure(cases, run=asyncio.run):
    """Runs the case that the command line names, with its JSON arguments."""
    print(run(cases[sys.argv[1]](*json.loads(sys.argv[2]))))
