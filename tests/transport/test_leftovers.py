"""Nothing outlives its session, and nothing else is touched."""

import errno
import os
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from acp_session import Timeouts, open_session
from acp_session.errors import OutOfResourcesError
from acp_session.transport import marks
from tests.live.places import open_place
from tests.support import misbehaving as agents
from tests.support.harness import until

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(sys.platform != "linux", reason="Linux only")]

HOST = """
import anyio, os, sys, time
from acp_session import Kind, RuntimeConfig, open_session
async def main():
    runtime = RuntimeConfig(kind=Kind(name="scripted", settle=0), command=sys.argv[1:])
    async with open_session(runtime) as session:
        await session.prompt("ping")
        if (worker := os.fork()) == 0:
            time.sleep(60)
            os._exit(0)
        print(worker, flush=True)
        await anyio.sleep(60)
anyio.run(main)
"""


@pytest.mark.parametrize("stubborn", [False, True])
async def test_a_detached_tool_goes_with_its_session_and_a_neighbours_stays(scripted, stubborn):
    ours, theirs = scripted(agents.Detaches, stubborn=stubborn), scripted(agents.Detaches)
    async with theirs.open() as neighbour:
        await neighbour.prompt("ping")
        await ours.run(timeouts=Timeouts(shutdown=0.2))
        assert ours.survivors() == []
        await until(lambda: len(theirs.survivors()) == 2)


async def test_a_detached_tool_goes_when_its_agent_is_killed(scripted):
    agent = scripted(agents.Detaches)
    async with agent.open() as session:
        await session.prompt("ping")
        os.kill(session.pid, signal.SIGKILL)
        await until(lambda: not agent.survivors())


async def test_all_goes_when_the_host_is_killed_though_its_worker_holds_the_pipes(scripted):
    agent = scripted(agents.Detaches)
    with subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", HOST, *agent.argv], stdout=-1
    ) as host:
        worker = int(host.stdout.readline())
        host.kill()
    try:
        await until(lambda: agent.survivors() == [worker])
        await until(lambda: not Path(agent.noted("environment")[0]["TMUX_TMPDIR"]).exists())
    finally:
        os.kill(worker, signal.SIGKILL)
    await until(lambda: not agent.survivors())


async def test_where_marks_cannot_be_set_the_group_is_still_stopped(scripted, monkeypatch):
    monkeypatch.setattr(marks, "mark", lambda *_: False)
    agent = scripted(agents.Clings)
    await agent.run(timeouts=Timeouts(shutdown=0.1))
    assert agent.survivors() == []


async def test_no_descriptor_to_spare_is_said_so(agent):
    await agent.run()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        with pytest.raises(OutOfResourcesError, match="out of file descriptors"):
            await agent.run()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


async def test_a_failed_fork_is_said_so(agent, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))

    monkeypatch.setattr(subprocess, "_fork_exec", refuse)
    with pytest.raises(OutOfResourcesError, match="out of processes"):
        await agent.run()


async def test_what_a_launcher_detaches_before_it_is_marked_goes_too(agent, monkeypatch):
    mark = marks.mark

    def late(*arguments):
        while not agent.noted("pid"):
            time.sleep(0.01)
        return mark(*arguments)

    monkeypatch.setattr(marks, "mark", late)
    script = (
        f"(setsid sh -c 'sleep 60; true' '{agent.log}' >/dev/null 2>&1 &); exec {agent.command}"
    )
    async with open_session(agent.runtime(command=["sh", "-c", script])):
        assert len(agent.survivors()) == 2
    assert agent.survivors() == []


@pytest.mark.live
@pytest.mark.parametrize("launcher", [None, ["env"]])
async def test_closing_ends_no_one_elses_tmux_session(scripted, launcher):
    agent, tmux = scripted(agents.RunsThePrompt), f"tmux -L test-{os.getpid()}"
    async with open_session(agent.runtime(launcher=launcher)) as session:
        await session.prompt(f"{tmux} new -d -s agent sh -c 'sleep 60; true' '{agent.log}'")
        await until(lambda: len(agent.survivors()) > 1)
        subprocess.run(f"{tmux} new -d -s person sleep 60".split(), check=True)
    assert subprocess.run(f"{tmux} kill-session -t person".split()).returncode == 0
    assert not Path(agent.noted("environment")[0]["TMUX_TMPDIR"]).exists()


@pytest.mark.live
@pytest.mark.parametrize("launcher", [None, ["env"]])
async def test_closing_cuts_no_ssh_connection_that_another_has_joined(scripted, launcher):
    with open_place("remote", {}) as (ssh, *rest), tempfile.TemporaryDirectory() as folder:
        shared = ["ControlMaster=auto", "ControlPersist=1", f"ControlPath={folder}/socket"]
        argv = [ssh, *(f"-o{option}" for option in shared), *rest]
        async with open_session(
            scripted(agents.RunsThePrompt).runtime(launcher=launcher)
        ) as session:
            await session.prompt(shlex.join([*argv, "true"]))
            joined = subprocess.Popen([*argv, "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            joined.stdout.read(1)
        with joined:
            assert joined.communicate(b"still here")[0].endswith(b"still here")
