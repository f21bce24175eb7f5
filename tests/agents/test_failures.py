"""What each real agent makes of its provider's errors. The table is in docs/failures.md."""

from itertools import count

import pytest

from acp_session import AcpSessionError, McpServer, Timeouts, TurnError, allow_all, open_session
from acp_session.errors import FolderNotFoundError, SessionNotFoundError, SignInRequiredError
from tests.support.harness import ROOT

pytestmark = pytest.mark.anyio
MODELS = {
    "codex": "gpt-5.5",
    "claude-code": "opus",
    "gemini": "gemini-2.5-pro",
    "opencode": "gpt-5.5",
}
FEW_RETRIES = {"env": {"CLAUDE_CODE_MAX_RETRIES": "1"}}


def error(status, message, **fields):
    return status, {"type": "error", "error": {"message": message, **fields}}


def google(status, name, message):
    return status, {"error": {"code": status, "status": name, "message": message}}


OPENAI = {
    "400": error(400, "Unknown parameter: 'x'.", type="invalid_request_error"),
    "401": error(401, "Incorrect API key provided.", code="invalid_api_key"),
    "429": error(429, "Rate limit reached for requests.", code="rate_limit_exceeded"),
    "overload": error(503, "The server is overloaded.", code="server_is_overloaded"),
    "overflow": error(
        400, "Your input exceeds the context window of this model.", code="context_length_exceeded"
    ),
}
ERRORS = {
    "codex": OPENAI,
    "claude-code": {
        "400": error(400, "x: Extra inputs are not permitted", type="invalid_request_error"),
        "401": error(401, "invalid x-api-key", type="authentication_error"),
        "429": error(429, "This would exceed your rate limit.", type="rate_limit_error"),
        "overload": error(529, "Overloaded", type="overloaded_error"),
        "overflow": error(
            400,
            "prompt is too long: 1200000 tokens > 1000000 maximum",
            type="invalid_request_error",
        ),
    },
    "gemini": {
        "400": google(400, "INVALID_ARGUMENT", "Unknown name: x."),
        "401": google(401, "UNAUTHENTICATED", "Request had invalid authentication credentials."),
        "429": google(429, "RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
        "overload": google(503, "UNAVAILABLE", "The model is overloaded."),
        "overflow": google(400, "INVALID_ARGUMENT", "The input token count exceeds the maximum."),
    },
    "opencode": OPENAI,
}


def documented():
    """The docs' table, whose columns are the agents in the order above."""
    for line in (ROOT / "docs/failures.md").read_text().splitlines():
        what, *cells = [cell.strip(" `") for cell in line.strip("|").split("|")]
        if what.lower() in OPENAI:
            yield from (
                (kind, what.lower(), cell) for kind, cell in zip(ERRORS, cells, strict=True)
            )


async def failure_of(stage, kind, name, **keywords):
    with pytest.raises((TurnError, SignInRequiredError)) as failure:
        async with stage.open(kind, name, model=MODELS[kind], **keywords) as session:
            await session.prompt("ping")
    assert failure.value.record.last_turn.failure
    return failure.value


def while_it_retries(stage):
    """A replay has all of the agent's retries at once, and then waits for our cancel."""
    return Timeouts(turn=3 if stage.lab else 0.1)


@pytest.mark.parametrize(("kind", "what", "expected"), list(documented()))
async def test_a_providers_error_has_its_reason(stage, kind, what, expected):
    stage.provider.answer = lambda _: ERRORS[kind][what]
    retries_for_minutes = kind == "gemini" and what in ("429", "overload")
    timeouts = while_it_retries(stage) if retries_for_minutes else Timeouts(turn=200)
    error = await failure_of(stage, kind, f"fails {what}", runtime=FEW_RETRIES, timeouts=timeouts)
    assert getattr(error, "reason", type(error).__name__) == expected


@pytest.mark.parametrize("kind", ["codex", "claude-code"])
async def test_running_out_of_time_while_a_429_is_retried_is_a_rate_limit(stage, kind):
    stage.provider.answer = lambda _: ERRORS[kind]["429"]
    error = await failure_of(stage, kind, "retries 429", timeouts=while_it_retries(stage))
    assert (error.reason, error.cause.kind) == ("rate_limited", "timed_out")
    assert (error.retry_after is not None) is (kind == "claude-code")


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("codex", error(429, "You exceeded your current quota.", type="insufficient_quota")),
        (
            "claude-code",
            error(400, "Your credit balance is too low.", type="invalid_request_error"),
        ),
    ],
)
async def test_a_spent_quota_is_not_retryable(stage, kind, answer):
    stage.provider.answer = lambda _: answer
    error = await failure_of(stage, kind, "fails quota")
    assert (error.reason, error.retryable) == ("quota", False)


HALF = [{"candidates": [{"content": {"role": "model", "parts": [{"text": "HALF "}]}}]}]


@pytest.mark.parametrize(
    ("name", "events", "reason"),
    [
        ("safety", [{"candidates": [{"finishReason": "SAFETY"}]}], "blocked"),
        ("empty", [{"candidates": [{"finishReason": "STOP"}]}], "empty"),
        ("cut for good", HALF, "overloaded"),
    ],
)
async def test_geminis_silent_endings_are_failures(stage, name, events, reason):
    stage.provider.answer = lambda _: events
    assert (await failure_of(stage, "gemini", f"fails {name}")).reason == reason


async def test_text_that_gemini_voids_leaves_the_reply(stage):
    requests = count()
    stage.provider.answer = lambda _: None if next(requests) else HALF
    async with stage.open("gemini", "cut once", model=MODELS["gemini"]) as session:
        assert (await session.prompt("ping")).text == "pong"


@pytest.mark.parametrize("kind", ["codex", "claude-code"])
async def test_a_server_that_does_not_start_is_a_warning(stage, kind):
    stage.provider.script[:] = [{"stall": 1}]
    servers = [McpServer(name="broken", command="false")]
    async with stage.open(kind, "mcp broken", mcp_servers=servers) as session:
        [warning] = (await session.prompt("ping")).warnings
    assert 'MCP server "broken" failed to start' in warning


async def test_a_command_left_in_the_background_is_a_warning(stage):
    arguments = {"command": "sh -c 'sleep 60'", "run_in_background": True}
    stage.provider.script[:] = [{"name": "Bash", "input": arguments}]
    async with stage.open(
        "claude-code", "background", mode="full-access", permissions=allow_all
    ) as session:
        [warning] = (await session.prompt("ping")).warnings
    assert "left in the background" in warning


@pytest.mark.parametrize(
    ("kind", "command", "words"),
    [
        ("claude-code", "echo no ticket number >&2; exit 2", "no ticket number"),
        ("claude-code", """echo '{"continue": false, "stopReason": "halt here"}'""", "halt here"),
        ("codex", "echo no ticket number >&2; exit 2", "no ticket number"),
    ],
)
async def test_a_prompt_that_a_hook_blocks_is_not_retryable(stage, kind, command, words):
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": command}]}]}}
    stage.write({".codex/hooks.json": hooks, "project/.claude/settings.json": hooks})
    runtime = {"env": {"CODEX_CONFIG": '{"bypass_hook_trust": true}'}}
    error = await failure_of(stage, kind, f"hook says {words}", runtime=runtime)
    assert (error.reason, error.retryable, stage.provider.seen) == ("blocked", False, [])
    assert words in str(error) and "ping" not in str(error)


@pytest.mark.parametrize("asked", ["mcp_servers", "mode"])
async def test_gemini_in_a_folder_that_it_does_not_trust_names_the_remedy(stage, asked):
    value = {"mcp_servers": [McpServer(name="m", command="cat")], "mode": "full-access"}[asked]
    with pytest.raises(AcpSessionError, match="GEMINI_CLI_TRUST_WORKSPACE=true"):
        async with stage.open("gemini", f"untrusted {asked}", **{asked: value}):
            pass


@pytest.mark.unrecorded
async def test_codex_warns_where_its_sandbox_cannot_start(stage):
    walls = "bwrap --dev-bind / / --unshare-user --disable-userns --cap-drop ALL codex-acp"
    stage.lab.have_the_model_run("codex", "echo hi", asking=False)
    async with stage.open("codex", "no sandbox", runtime={"command": walls.split()}) as session:
        [warning] = (await session.prompt("ping")).warnings
    assert "user namespaces" in warning


@pytest.mark.unrecorded
@pytest.mark.parametrize("kind", MODELS)
async def test_a_missing_folder_and_a_lost_session_are_named(stage, kind):
    with pytest.raises(FolderNotFoundError):
        await open_session(stage.lab.runtime(kind), cwd="/no/such/folder").__aenter__()
    async with stage.open(kind, "lost") as session:
        await session.prompt("ping")
    lost = session.record.model_copy(update={"session_id": session.id[:-4] + "0000"})
    with pytest.raises(SessionNotFoundError):
        await open_session(stage.lab.runtime(kind), resume=lost).__aenter__()


async def test_a_resume_has_no_warning_about_the_model_that_the_pin_replaced(stage):
    asked = {"model": "gpt-5.5"}
    for _ in range(2):
        async with stage.open("codex", "resume warning", **asked) as session:
            assert (await session.prompt("ping")).warnings == ()
        asked = {"resume": session.record}
