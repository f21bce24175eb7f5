"""An agent behind a launcher. The default run uses `env -i`, and the live run real places."""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import anyio
import psutil
import pytest
from pydantic import ValidationError

from acp_session import (
    AgentError,
    ConfigurationError,
    RuntimeConfig,
    Timeouts,
    TurnError,
    connect,
    open_session,
)
from acp_session.testing import replay
from acp_session.transport import marks
from tests.live.places import open_place
from tests.support import misbehaving as agents
from tests.support.harness import ROOT, until

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(sys.platform != "linux", reason="Linux only")]
PLAIN = ["env", "-i", f"PATH={os.defpath}"]
REAL = ["container", "container-busybox", "remote", "remote-busybox"]
KEY = "sk-far-0123456789abcdef"
AWKWARD = 'it\'s "quoted" \\n $(touch ran) `touch ran` $HOME;\n\n é\u0081 日本 \t*\n'


@pytest.fixture(params=["plain", *(pytest.param(name, marks=pytest.mark.live) for name in REAL)])
def launcher(request, tmp_path, monkeypatch):
    # These places share our kernel, so our own sweep would hide a fault in the far side's.
    monkeypatch.setattr(marks, "marked", dict)
    if request.param == "plain":
        yield PLAIN
        return
    shared = (sys.base_prefix, sys.prefix, ROOT, tmp_path)
    with open_place(request.param, {path: path for path in shared if path != "/usr"}) as real:
        yield real


async def test_any_text_arrives_whole_and_runs_nothing(scripted, launcher, tmp_path):
    agent, cwd = scripted(reply=AWKWARD), tmp_path / AWKWARD
    cwd.mkdir()
    prompts = [AWKWARD, "plain \\ 'text'", "x" * 5_000_000 + "é"]
    runtime = agent.runtime(launcher=launcher, env={"NOTE": AWKWARD, "IFS": "x"})
    async with open_session(runtime, cwd=cwd, model="large") as session:
        assert [(await session.prompt(prompt)).text for prompt in prompts] == [AWKWARD] * 3
    assert (agent.noted("environment")[0]["NOTE"], agent.noted("cwd")) == (AWKWARD, [str(cwd)])
    assert [params["prompt"][0]["text"] for params in agent.params("session/prompt")] == prompts
    assert list(tmp_path.rglob("ran")) == []


async def test_a_key_is_in_no_argv_nor_the_launchers_variables_nor_a_transcript(
    agent, launcher, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("SSH_AUTH_SOCK", "/nowhere/ssh-agent")
    runtime = agent.runtime(kind="codex", launcher=launcher, env={"GIT_TOKEN": KEY[::-1]})
    async with open_session(runtime, cwd=tmp_path, transcript=tmp_path / "t") as session:
        await session.prompt(f"Use {KEY}")
        lists = json.dumps([p.info["cmdline"] for p in psutil.process_iter(["cmdline"])])
        launchers = psutil.Process(session.pid).environ()
    [got] = agent.noted("environment")
    assert (got["OPENAI_API_KEY"], got["GIT_TOKEN"]) == (KEY, KEY[::-1])
    for text in (lists, json.dumps(launchers), (tmp_path / "t").read_text()):
        assert KEY not in text and KEY[::-1] not in text
    with replay(tmp_path / "t") as recorded:
        async with open_session(recorded.replace(launcher=launcher)) as session:
            assert (await session.prompt(f"Use {KEY}")).text == "pong"


@pytest.mark.parametrize(("pass_env", "crossed"), [(["*"], {"MINE"}), (["TZ"], {"TZ"})])
async def test_the_hosts_basics_stay_here_unless_they_are_named(
    agent, monkeypatch, pass_env, crossed
):
    for name in ("MINE", "TZ", "HOME", "NOT.A.NAME"):
        monkeypatch.setenv(name, "/here")
    async with open_session(agent.runtime(launcher=PLAIN, pass_env=pass_env)):
        [got] = agent.noted("environment")
    assert {name for name, value in got.items() if value == "/here"} == crossed


async def test_the_launcher_gets_its_own_variables_and_does_not_hand_them_on(agent, monkeypatch):
    for name in ("SSH_AUTH_SOCK", "KUBECONFIG", "DOCKER_HOST", "CONTAINER_HOST", "OTHER"):
        monkeypatch.setenv(name, "/here")
    async with open_session(agent.runtime(launcher=["env"])) as session:
        launchers = psutil.Process(session.pid).environ()
    assert [value for value in launchers.values() if value == "/here"] == ["/here"] * 4
    assert "/here" not in agent.noted("environment")[0].values()


@pytest.mark.parametrize(
    ("fields", "cwd", "kind", "words"),
    [
        ({"command": ["no-such-agent"]}, "/", "command_not_found", '"no-such-agent": not found'),
        ({}, "/no/such/folder", "folder_not_found", "no folder /no/such/folder"),
    ],
)
async def test_what_is_missing_there_is_named(agent, launcher, fields, cwd, kind, words):
    with pytest.raises(AgentError, match=words) as failure:
        await open_session(agent.runtime(launcher=launcher, **fields), cwd=cwd).__aenter__()
    assert (failure.value.kind, "session/new" in agent.methods) == (kind, False)


@pytest.mark.parametrize(
    ("script", "kind", "words"),
    [
        ("exit 255", "launcher_failed", "its launcher exited with status 255"),
        ("cat >/dev/null", "timed_out", "its launcher hangs"),
        ('exec env PATH=/nowhere "$1"', "launcher_failed", "no sh behind its launcher"),
    ],
)
async def test_a_launchers_own_failure_is_named_with_its_stderr(
    agent, launcher, script, kind, words
):
    wrapper = agent.log.with_name("wrapper")
    wrapper.write_text(f"#!/bin/sh\necho Pulling the image >&2\n{script}\n")
    wrapper.chmod(0o755)
    runtime = agent.runtime(launcher=[*launcher, str(wrapper)])
    with pytest.raises(AgentError, match=words) as failure:
        timeouts = Timeouts(startup=2 if kind == "timed_out" else 60)
        await open_session(runtime, timeouts=timeouts).__aenter__()
    assert (failure.value.kind, "Pulling the image" in failure.value.stderr) == (kind, True)


async def test_bad_settings_are_refused_before_anything_runs(agent):
    with pytest.raises(AgentError, match='its launcher "no-such-launcher": not found'):
        await open_session(agent.runtime(launcher=["no-such-launcher"])).__aenter__()
    for env in ({"A=1; touch ran; B": "x"}, {"A": "\0"}):
        with pytest.raises(ConfigurationError):
            await open_session(agent.runtime(launcher=PLAIN, env=env)).__aenter__()
    for launcher in ([], "ssh host"):
        with pytest.raises(ValidationError):
            RuntimeConfig(launcher=launcher)
    assert agent.entries() == []


async def test_the_agents_exit_comes_with_its_status_and_only_its_own_stderr(
    scripted, launcher, tmp_path
):
    runtime = scripted(agents.Exits, leaves_child=True).runtime(launcher=launcher)
    with pytest.raises(TurnError, match="exited with status 7") as failure:
        async with open_session(runtime, cwd=tmp_path) as session:
            await session.prompt("ping")
    assert failure.value.cause.stderr == "out of memory at session/prompt"


async def test_an_agent_that_cannot_close_a_session_gets_the_end_of_its_input_first(scripted):
    agent = scripted(agents.SavesOnEof)
    async with connect(agent.runtime(launcher=PLAIN)):
        pass
    assert agent.noted("saved") == [True]


@pytest.mark.parametrize("ending", ["close", "cancel"])
async def test_nothing_is_left_there_after_a_close(scripted, launcher, tmp_path, ending):
    agent = scripted(agents.Detaches, stubborn=True)
    runtime, timeouts = agent.runtime(launcher=launcher), Timeouts(shutdown=0.2)
    with anyio.CancelScope() as scope:
        async with open_session(runtime, cwd=tmp_path, timeouts=timeouts) as session:
            await session.prompt("ping")
            await until(lambda: len(agent.survivors()) == 2)
            if ending == "cancel":
                scope.cancel()
                await anyio.sleep_forever()
    assert agent.survivors() == []


HOST = """
import anyio, json, sys
from acp_session import RuntimeConfig, open_session
from acp_session.transport import marks
marks.marked = dict
async def main():
    launcher, command, cwd, size = json.loads(sys.stdin.readline())
    async with open_session(RuntimeConfig(launcher=launcher, command=command), cwd=cwd) as session:
        await session.prompt("ping")
        async with session.stream("x" * size):
            await anyio.sleep(0.3)
            print(session.pid, flush=True)
            await anyio.sleep(60)
anyio.run(main)
"""


@pytest.mark.parametrize("unread", [1, 500_000])
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_nothing_is_left_there_when_we_are_killed_or_cut_off(
    scripted, launcher, tmp_path, unread
):
    agent = scripted(agents.DetachesAndStopsReading)
    with subprocess.Popen([sys.executable, "-c", HOST], stdin=-1, stdout=-1, text=True) as host:
        given = json.dumps([launcher, agent.argv, str(tmp_path), unread])
        print(given, file=host.stdin, flush=True)
        launchers_pid = int(host.stdout.readline())
        assert len(agent.survivors()) == 2
        # The watchdog goes first, since it could reach no further than this host.
        for child in psutil.Process(host.pid).children():
            if child.pid != launchers_pid or launcher[0] == "ssh":
                with suppress(psutil.Error):
                    child.send_signal(signal.SIGKILL)
        if launcher[0] != "ssh":
            host.kill()
        await until(lambda: not agent.survivors())
        host.kill()


def test_the_command_line_takes_a_launcher_and_resumes_only_with_one(agent, tmp_path):
    def run(*arguments):
        argv = [sys.executable, "-m", "acp_session", "run", "--json", *arguments]
        return json.loads(subprocess.run(argv, capture_output=True).stdout)

    (tmp_path / "c.toml").write_text(
        f"[configurations.far]\ncommand = {json.dumps(agent.argv)}\nlauncher = ['false']\n"
    )
    config = ["--config", str(tmp_path / "c.toml")]
    assert run("far", "ping", *config)["error"]["kind"] == "launcher_failed"
    ran = run("far", "ping", *config, "--launcher", shlex.join([*PLAIN, "HERE=no"]))
    assert (ran["text"], agent.noted("environment")[0]["HERE"]) == ("pong", "no")
    assert "--launcher" in run("--resume", ran["record"]["id"], "again")["error"]["message"]
