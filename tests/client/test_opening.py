import anyio
import pytest

from acp_session import (
    ConfigurationError,
    McpServer,
    NegotiationError,
    SessionStateError,
    SystemPrompt,
    Timeouts,
    TurnError,
    connect,
    open_session,
)
from acp_session.errors import ProtocolError, SignInRequiredError, UnsupportedError
from tests.support import misbehaving as agents
from tests.support.harness import until

pytestmark = pytest.mark.anyio
CAPABLE = {
    "mcpCapabilities": {"http": True, "sse": False},
    "sessionCapabilities": {"additionalDirectories": {}, "systemPrompt": {}},
}


async def test_no_file_system_or_terminal_is_advertised(agent):
    await agent.run()
    assert list(agent.params("initialize")[0]["clientCapabilities"]) == ["session", "subagents"]


async def test_the_sessions_context_reaches_the_agent(scripted):
    agent = scripted(capabilities=CAPABLE)
    remote = {
        "name": "b",
        "type": "http",
        "url": "http://localhost",
        "headers": [{"name": "H", "value": "v"}],
    }
    local = McpServer(name="a", command="serve", args=["-v"], env={"A": "1"})
    await agent.run(
        cwd="/repo",
        system_prompt="Be brief",
        mcp_servers=[local, remote],
        additional_directories=["/lib"],
    )
    assert agent.params("session/new") == [
        {
            "cwd": "/repo",
            "mcpServers": [
                {
                    "name": "a",
                    "command": "/usr/bin/env",
                    "args": ["serve", "-v"],
                    "env": [{"name": "A", "value": "1"}],
                },
                remote,
            ],
            "additionalDirectories": ["/lib"],
            "systemPrompt": {"mode": "append", "content": [{"type": "text", "text": "Be brief"}]},
        }
    ]


@pytest.mark.parametrize(
    ("capabilities", "keywords"),
    [
        ({}, {"system_prompt": "x"}),
        ({}, {"additional_directories": ["/lib"]}),
        (CAPABLE, {"system_prompt": SystemPrompt(text="x", mode="override")}),
        (CAPABLE, {"mcp_servers": [McpServer(name="m", type="sse", url="http://localhost")]}),
    ],
)
async def test_what_the_agent_does_not_advertise_is_never_dropped_silently(
    scripted, capabilities, keywords
):
    agent = scripted(capabilities=capabilities)
    with pytest.raises(UnsupportedError):
        await agent.run(**keywords)
    assert agent.methods == ["initialize"]


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"efort": "high"}, TypeError),
        ({"model": "claude-opus-5"}, ConfigurationError),
        ({"on_drift": "ignore"}, ConfigurationError),
        ({"cwd": "no/such/directory"}, ConfigurationError),
        ({"additional_directories": "/lib"}, ConfigurationError),
        ({"mcp_servers": [{"name": "m"}]}, ConfigurationError),
        ({"labels": {"run": 7}}, ConfigurationError),
    ],
)
async def test_a_wrong_request_starts_no_process(agent, keywords, error):
    with pytest.raises(error):
        await agent.run(**keywords)
    assert agent.entries() == []


@pytest.mark.parametrize(
    "ours", [KeyError(), SystemExit(3), ExceptionGroup("ours", [KeyError()])], ids=repr
)
async def test_the_callers_exception_leaves_our_blocks_as_itself(scripted, ours):
    with pytest.raises(type(ours)) as failure:
        async with scripted(agents.WaitsForCancel).open() as session, session.stream("ping"):
            raise ours
    assert (failure.value, failure.value.__context__) == (ours, None)


async def test_closing_is_safe_twice_and_ends_the_session(agent):
    async with agent.open() as session:
        await session.aclose()
        assert agent.survivors() == []
        await session.aclose()
        with pytest.raises(SessionStateError, match="closed"):
            await session.prompt("ping")
    assert agent.methods.count("session/close") == 1


async def test_one_agent_serves_many_sessions_at_once(agent):
    outcomes = {}

    async def use(model):
        try:
            async with connected.open_session(model=model) as session:
                reply = await session.prompt("ping")
                outcomes[model] = reply.text, session.record.model.effective
        except NegotiationError as error:
            outcomes[model] = error.reason

    async with connect(agent.runtime()) as connected, anyio.create_task_group() as tasks:
        for model in ("small", "nope", "large"):
            tasks.start_soon(use, model)
    assert outcomes == {
        "small": ("pong", "small"),
        "nope": "not_offered",
        "large": ("pong", "large"),
    }
    assert (agent.noted("pid"), agent.methods.count("session/close")) == ([connected.pid], 3)
    with pytest.raises(SessionStateError, match="closed"):
        async with connected.open_session():
            pass


async def test_updates_before_the_sessions_id_are_kept_in_order(scripted):
    updates = []
    reply = await scripted(agents.SpeaksBeforeAnswering).run(on_update=updates.append)
    assert ([update.text for update in updates], reply.text) == (["0", "1", "2", "pong"], "pong")


async def test_too_many_updates_for_unknown_sessions_are_refused(scripted):
    with pytest.raises(ProtocolError, match="more than 10,000 updates"):
        await scripted(agents.SpeaksBeforeAnswering, count=10_001).run()


@pytest.mark.parametrize("step", ["session/new", "session/prompt"])
@pytest.mark.parametrize("auth", [None, "not-a-method"])
async def test_a_request_for_sign_in_names_the_methods(scripted, step, auth):
    agent = scripted(agents.WantsSignIn, at=step)
    with pytest.raises(SignInRequiredError, match=r"\(--auth\): api-key, browser") as failure:
        async with open_session(agent.runtime(auth=auth)) as session:
            await session.prompt("ping")
    assert failure.value.methods == ("api-key", "browser")
    assert "authenticate" not in agent.methods


@pytest.mark.parametrize("step", ["session/new", "session/prompt", "never"])
async def test_we_sign_in_only_when_told_how_and_asked_to(scripted, step):
    agent = scripted(agents.WantsSignIn, at=step)
    async with open_session(agent.runtime(auth="api-key")) as session:
        assert (await session.prompt("ping")).text == "pong"
    assert agent.params("authenticate") == [{"methodId": "api-key"}] * (step != "never")


async def test_a_turn_that_was_left_is_not_sent_again_after_sign_in(scripted):
    agent = scripted(agents.NeverSignsIn)
    async with (
        open_session(agent.runtime(auth="api-key")) as session,
        session.stream("ping") as turn,
    ):
        # No one reads the turn, and it signs in all the same.
        await until(lambda: "authenticate" in agent.methods)
    assert (turn.reply.cancelled_by, agent.methods.count("session/prompt")) == ("client", 1)


async def test_the_turns_limit_holds_while_it_signs_in(scripted):
    runtime = scripted(agents.NeverSignsIn).runtime(auth="api-key")
    async with open_session(runtime, timeouts=Timeouts(turn=0.3, startup=None)) as session:
        with pytest.raises(TurnError, match="the turn took more than"):
            await session.prompt("ping")


async def test_an_absolute_server_command_is_sent_as_given(agent):
    await agent.run(mcp_servers=[McpServer(name="m", command="/only/in/the/container")])
    assert agent.params("session/new")[0]["mcpServers"][0]["command"] == "/only/in/the/container"


async def test_a_method_that_needs_a_terminal_is_never_sent(scripted):
    agent = scripted(agents.WantsSignIn)
    with pytest.raises(SignInRequiredError, match="without a terminal"):
        async with open_session(agent.runtime(auth="tui")):
            pass
    assert "authenticate" not in agent.methods
