import os
import shlex
import signal

import pytest

from acp_session import (
    AgentError,
    ConfigurationError,
    RuntimeConfig,
    Timeouts,
    TurnError,
    open_session,
)
from acp_session.errors import (
    AgentExitedError,
    AgentTimeoutError,
    CommandNotFoundError,
    ProtocolError,
)
from tests.support import misbehaving as agents
from tests.support.harness import KIND, until

pytestmark = pytest.mark.anyio
QUICK = Timeouts(shutdown=0.2)


@pytest.mark.parametrize("leaves_child", [False, True])
@pytest.mark.parametrize("step", ["initialize", "session/new", "session/set_config_option"])
async def test_an_exit_while_opening_says_all_that_is_known(scripted, step, leaves_child):
    with pytest.raises(AgentExitedError) as failure:
        await scripted(agents.Exits, at=step, leaves_child=leaves_child).run(model="large")
    error = failure.value
    assert (error.agent, error.step, error.exit_status) == ("scripted", step, 7)
    for words in (f"status 7 during {step}", "out of memory", 'model "large"', "by hand"):
        assert words in str(error)


@pytest.mark.parametrize("leaves_child", [False, True])
async def test_an_exit_fails_the_turn_and_every_later_call(scripted, leaves_child):
    async with scripted(agents.Exits, leaves_child=leaves_child).open() as session:
        with pytest.raises(TurnError, match="out of memory") as failure:
            await session.prompt("ping")
        assert failure.value.__cause__.exit_status == 7
        for call in (lambda: session.prompt("again"), lambda: session.configure(model="large")):
            with pytest.raises(AgentExitedError, match="status 7"):
                await call()


async def test_a_killed_agent_is_reported_with_its_signal(agent):
    async with agent.open() as session:
        os.kill(session.pid, signal.SIGKILL)
        with pytest.raises((TurnError, AgentExitedError), match="killed by SIGKILL"):
            await session.prompt("ping")


async def test_an_exit_while_closing_is_no_error(scripted):
    assert (await scripted(agents.Exits, at="session/close").run()).text == "pong"


async def test_an_agent_that_closes_its_output_fails_the_turn(scripted):
    with pytest.raises(TurnError, match="closed its output"):
        await scripted(agents.ClosesItsOutput).run()


@pytest.mark.parametrize(
    ("step", "limit"),
    [
        ("initialize", "startup"),
        ("session/new", "startup"),
        ("session/set_config_option", "request"),
    ],
)
async def test_no_answer_times_out_naming_the_step(scripted, step, limit):
    timeouts = Timeouts(**{limit: 2 if step == "session/new" else 0.2})
    with pytest.raises(AgentTimeoutError, match=f"{step}(?s:.*)Timeouts.{limit}"):
        await scripted(agents.Hangs, at=step).run(model="large", timeouts=timeouts)


async def test_an_agent_that_never_reads_times_out(scripted):
    with pytest.raises(TurnError, match="silent"):
        await scripted(agents.StopsReading).run(
            "x" * 10**6, timeouts=Timeouts(idle=0.2, shutdown=0.2)
        )


async def test_another_protocol_version_is_named(scripted):
    with pytest.raises(ProtocolError, match="speaks protocol version 2, and we speak 1"):
        await scripted(version=2).run()


async def test_a_group_that_ignores_eof_and_sigterm_is_killed_behind_its_launcher(scripted):
    agent = scripted(agents.Clings)
    runtime = agent.runtime(command=["sh", "-c", f"{agent.command}; true"])
    async with open_session(runtime, timeouts=QUICK):
        assert len(agent.survivors()) == 2
    assert agent.survivors() == []


async def test_the_whole_group_gets_time_to_stop_its_tools(scripted):
    agent = scripted(agents.StopsItsToolSlowly)
    async with agent.open():
        assert agent.noted("tool")[0] in agent.survivors()
    assert agent.survivors() == []


async def test_children_go_as_soon_as_their_agent_does(scripted):
    agent = scripted(agents.Exits, leaves_child=True)
    async with agent.open() as session:
        with pytest.raises(TurnError):
            await session.prompt("ping")
        await until(lambda: not agent.survivors())


async def test_an_agent_that_cannot_close_a_session_may_exit_on_eof(scripted):
    agent = scripted(agents.SavesOnEof)
    await agent.run()
    assert agent.noted("saved") == [True]


async def test_an_exit_is_noticed_without_pidfd(scripted, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    with pytest.raises(TurnError, match="status 7"):
        await scripted(agents.Exits, leaves_child=True).run()


async def test_the_command_is_found_on_the_agents_own_path(agent, tmp_path):
    launcher = tmp_path / "my-agent"
    launcher.write_text(f"#!/bin/sh\nexec {shlex.join(agent.argv)}\n")
    launcher.chmod(0o755)
    async with open_session(agent.runtime(command=["my-agent"], env={"PATH": str(tmp_path)})):
        assert agent.methods == ["initialize", "session/new"]


async def test_a_missing_command_gives_the_install_line_and_leaves_no_transcript(tmp_path):
    runtime = RuntimeConfig(kind="codex", env={"PATH": str(tmp_path)})
    with pytest.raises(CommandNotFoundError, match="npm install -g @agentclientprotocol/codex-acp"):
        async with open_session(runtime, transcript=tmp_path / "t"):
            pass
    assert not (tmp_path / "t").exists()


async def test_a_command_that_cannot_run_is_our_error(tmp_path):
    (tmp_path / "bad").write_bytes(b"\0")
    (tmp_path / "bad").chmod(0o755)
    with pytest.raises(AgentError, match="Exec format error"):
        async with open_session([str(tmp_path / "bad")]):
            pass


async def test_the_agent_gets_only_the_variables_meant_for_it(agent, monkeypatch):
    for name in ("DATABASE_PASSWORD", "ANTHROPIC_API_KEY", "ACME_KEY", "MY_ONE", "https_proxy"):
        monkeypatch.setenv(name, "from the host")
    kind = KIND.model_copy(update={"variables": ("ACME_*",)})
    async with open_session(agent.runtime(kind=kind, pass_env=["MY_*"], env={"GIVEN": "x"})):
        [environment] = agent.noted("environment")
    assert {name for name, value in environment.items() if value == "from the host"} == {
        "ACME_KEY",
        "MY_ONE",
        "https_proxy",
    }
    assert (environment["GIVEN"], environment["PATH"]) == ("x", os.environ["PATH"])


async def test_a_variable_that_would_override_the_effort_never_reaches_claude(agent, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_EFFORT_LEVEL", "low")
    async with open_session(agent.runtime(kind="claude")):
        assert "CLAUDE_CODE_EFFORT_LEVEL" not in agent.noted("environment")[0]
    with pytest.raises(ConfigurationError, match="CLAUDE_CODE_EFFORT_LEVEL would override"):
        async with open_session(agent.runtime(kind="claude", pass_env=["*"])):
            pass


async def test_an_absolute_cwd_is_sent_as_given_and_entered_only_if_it_exists(agent, tmp_path):
    await agent.run(cwd=tmp_path)
    await agent.run(cwd="/only/in/the/container")
    assert [p["cwd"] for p in agent.params("session/new")] == [
        str(tmp_path),
        "/only/in/the/container",
    ]
    assert agent.noted("cwd") == [str(tmp_path.resolve()), os.path.realpath(".")]
