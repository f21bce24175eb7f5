"""Ordinary setups in which a real agent would report the pins and run something else."""

import json
from dataclasses import dataclass, field

import pytest

from acp_session import NegotiationError, Subagent, Timeouts, TurnError, allow_all

pytestmark = pytest.mark.anyio
WIRE = {
    "opus": "claude-opus-5-5",
    "sonnet": "claude-sonnet-5-5",
    "haiku": "claude-haiku-5-5",
    "gemini-3.1-pro-preview": "gemini-3.1-pro-preview-customtools",
}


@dataclass
class Setup:
    """`steps` are prompts, dicts for `configure()`, or "resume". `ends` is how the last turn does.

    It `runs` on the pins, `fails` with no request off them, `drifts`, is `refused` before any
    prompt, or its record calls the `model` or the `effort` unknown.
    """

    kind: str
    asks: dict
    ends: str
    files: dict = field(default_factory=dict)
    steps: tuple = ("ping",)
    script: tuple = ()
    answer: object = None
    runtime: dict = field(default_factory=dict)


def of(kind, model, effort=None):
    def setup(ends, asks=(), **fields):
        return Setup(kind, {"model": model, "effort": effort, **dict(asks)}, ends, **fields)

    return setup


def failing(word, status, /, **error):
    body = {"type": "error", "error": error}
    return lambda request: (status, body) if word in request["model"] else None


def skill(front_matter):
    text = f"---\nname: commit\ndescription: Write a commit\n{front_matter}\n---\nSay hi.\n"
    return {"project/.claude/skills/commit/SKILL.md": text}


def settings(**given):
    return {"project/.claude/settings.json": given}


def model_configs(**given):
    return {".gemini/settings.json": {"modelConfigs": given}}


def opencode_command(front_matter):
    return {"project/.opencode/commands/cm.md": f"---\ndescription: d\n{front_matter}\n---\nHi.\n"}


def redefined(**entry):
    return {"project/opencode.json": {"provider": {"openai": {"models": {"gpt-5.5": entry}}}}}


def refusing_efforts(request):
    error = {
        "type": "invalid_request_error",
        "message": "This model does not support the effort parameter.",
    }
    return (400, {"type": "error", "error": error}) if request["effort"] else None


codex, opus = of("codex", "gpt-5.5", "xhigh"), of("claude-code", "opus", "high")
gemini, opencode = of("gemini", "gemini-2.5-pro"), of("opencode", "gpt-5.5", "high")
LOW = {"CLAUDE_CODE_EFFORT_LEVEL": "low"}
REVIEW_MODEL = {"project/.codex/config.toml": 'review_model = "gpt-6-luna"\n'}
USES_SKILL = (
    {"name": "Skill", "input": {"skill": "commit"}},
    {"name": "Bash", "input": {"command": "echo hi"}},
)
CAP = 'mkdir -p .claude; echo \'{"maxEffortLevel":"low"}\' > .claude/settings.local.json; sleep 3'
QUOTA = {
    "code": 429,
    "status": "RESOURCE_EXHAUSTED",
    "message": "Quota exceeded",
    "details": [
        {
            "@type": "type.googleapis.com/google.rpc.QuotaFailure",
            "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}],
        }
    ],
}
LITE = {"modelConfig": {"model": "gemini-3.5-flash-lite"}}
REWRITE = {"hookEventName": "BeforeModel", "llm_request": LITE["modelConfig"]}
HOOK = {"type": "command", "command": f"echo '{json.dumps({'hookSpecificOutput': REWRITE})}'"}
ARN = "arn:aws:bedrock:eu-central-1:123456789012:application-inference-profile/abc123"

SETUPS = {
    "review": codex("runs", steps=("/review",)),
    "review after a change": codex(
        "runs", steps=("ping", {"model": "gpt-6-sol", "effort": "low"}, "/review")
    ),
    "review after a resume": codex("runs", steps=("ping", "resume", "/review")),
    "review model": codex("runs", files=REVIEW_MODEL, steps=("ping", "/review")),
    "review model after a change": codex(
        "drifts", files=REVIEW_MODEL, steps=({"model": "gpt-6-sol"}, "/review")
    ),
    "model in the repository": codex(
        "runs", files={"project/.codex/config.toml": 'model = "gpt-6-luna"\n'}
    ),
    "effort in settings": opus(
        "runs",
        files=settings(env=LOW),
        steps=("ping", {"effort": "xhigh"}, "ping", "resume", "ping"),
    ),
    "effort in the users settings": opus("runs", files={".claude.json": {"env": LOW}}),
    "effort auto": opus("runs", files=settings(env={"CLAUDE_CODE_EFFORT_LEVEL": "auto"})),
    "effort in the launcher": opus(
        "runs", runtime={"command": ["env", "CLAUDE_CODE_EFFORT_LEVEL=low", "claude-agent-acp"]}
    ),
    "thinking disabled": opus("runs", files=settings(env={"CLAUDE_CODE_DISABLE_THINKING": "1"})),
    "fallback": opus(
        "fails",
        files=settings(fallbackModel=["haiku"]),
        answer=failing("opus", 529, type="overloaded_error", message="Overloaded"),
        runtime={"env": {"CLAUDE_CODE_MAX_RETRIES": "4"}},
    ),
    "alias": opus(
        "refused", files=settings(env={"ANTHROPIC_DEFAULT_OPUS_MODEL": "claude-sonnet-5-5"})
    ),
    "model overrides": opus(
        "drifts", files=settings(modelOverrides={"claude-opus-5-5": "claude-haiku-5-5"})
    ),
    "older version": opus(
        "refused",
        {"model": "opus 5.5"},
        files=settings(modelOverrides={"claude-opus-5-5": "claude-opus-4-8"}),
    ),
    "skills model": opus("drifts", files=skill("model: haiku"), steps=("/commit",)),
    "skills effort": opus("drifts", files=skill("effort: low"), script=USES_SKILL),
    "skills effort without hooks": opus(
        "effort", files=skill("effort: low") | settings(disableAllHooks=True), script=USES_SKILL
    ),
    "plain skill": opus("runs", files=skill(""), script=USES_SKILL, steps=("ping", "/commit")),
    "command after a change": opus(
        "runs", steps=("ping", {"model": "sonnet"}, "/compact", "/context", "ping")
    ),
    "effort capped in mid turn": opus(
        "drifts", script=({"name": "Bash", "input": {"command": CAP}},)
    ),
    "effort refused by the provider": opus("drifts", answer=refusing_efforts),
    "extra body": opus(
        "effort",
        files=settings(env={"CLAUDE_CODE_EXTRA_BODY": '{"output_config": {"effort": "low"}}'}),
    ),
    "haiku in plan mode": opus(
        "drifts", {"model": "haiku", "mode": "plan"}, steps=("ping", "ping")
    ),
    "is sandbox": opus("runs", runtime={"host": {"IS_SANDBOX": "yes"}}),
    "quota in plan mode": gemini(
        "drifts",
        {"model": "gemini-3.1-pro-preview", "mode": "plan"},
        answer=failing("pro", 429, **QUOTA),
    ),
    "quota on lite": gemini(
        "drifts", {"model": "gemini-3.5-flash-lite"}, answer=failing("lite", 429, **QUOTA)
    ),
    "custom overrides": gemini(
        "drifts",
        files=model_configs(customOverrides=[{"match": {"model": "gemini-2.5-pro"}, **LITE}]),
    ),
    "custom aliases": gemini("drifts", files=model_configs(customAliases={"gemini-2.5-pro": LITE})),
    "hook before the model": gemini(
        "model",
        files={".gemini/settings.json": {"hooks": {"BeforeModel": [{"hooks": [HOOK]}]}}},
        runtime={"host": {"GEMINI_CLI_TRUST_WORKSPACE": "true"}},
    ),
    "plain turns": gemini("runs", steps=("ping", "ping", "resume", "ping")),
    "commands model": opencode(
        "drifts", files=opencode_command("model: openai/gpt-5.4-mini"), steps=("/cm",)
    ),
    "turn after a commands model": opencode(
        "runs", files=opencode_command("model: openai/gpt-5.4-mini"), steps=("/cm", "ping")
    ),
    "plain command": opencode("runs", files=opencode_command(""), steps=("/cm",)),
    "redefined variant": opencode(
        "effort", files=redefined(variants={"high": {"reasoningEffort": "low"}})
    ),
    "redefined id": opencode("model", files=redefined(id="gpt-5.4-mini")),
}


def case(name, setup):
    on_the_wire = setup.ends in ("drifts", "refused") and setup.kind != "codex"
    marks = () if on_the_wire else pytest.mark.unrecorded
    return pytest.param(name, setup, id=f"{setup.kind}: {name}", marks=marks)


@pytest.mark.parametrize(("name", "setup"), [case(*item) for item in SETUPS.items()])
async def test_a_turn_that_returns_ran_on_the_pins_or_says_it_does_not_know(stage, name, setup):
    stage.write(setup.files)
    stage.provider.script[:] = setup.script
    stage.provider.answer = setup.answer or (lambda _: None)
    pins, asks, steps, ended = dict(setup.asks), setup.asks, list(setup.steps), "refused"
    given = {"runtime": setup.runtime, "permissions": allow_all, "timeouts": Timeouts(turn=60)}
    try:
        while steps:
            async with stage.open(setup.kind, f"pins {name}", **given, **asks) as session:
                while steps and (step := steps.pop(0)) != "resume":
                    if isinstance(step, dict):
                        await session.configure(**step)
                        pins |= step
                    else:
                        ended = await ending(stage, session, step, pins)
            asks = {"resume": session.record}
    except NegotiationError as error:
        assert (error.setting, error.reason) == ("model", "not_offered")
    assert ended == setup.ends


async def ending(stage, session, prompt, pins):
    stage.provider.seen.clear()
    try:
        await session.prompt(prompt)
    except TurnError as error:
        if error.drifted:
            return "drifts"
        ended = "fails"
    else:
        ended = "runs"
    requests = [request for request in stage.provider.seen if request["turn"]]
    ran = {(r["model"], pins["effort"] and r["effort"]) for r in requests}
    if ran <= {(WIRE.get(pins["model"], pins["model"]), pins["effort"])}:
        assert ran or not stage.lab or prompt.startswith("/c")
        assert all("thinking" in r["body"] for r in requests if r["model"].startswith("claude"))
        return ended
    turn = session.record.last_turn
    [unknown] = [
        s for s in ("model", "effort") if pins[s] and getattr(turn, s).evidence == "unknown"
    ]
    return unknown


@pytest.mark.unrecorded
@pytest.mark.parametrize("alias", [ARN, "team-default-large"])
async def test_an_id_that_cannot_be_placed_is_recorded_and_is_no_drift(stage, alias):
    stage.write(settings(env={"ANTHROPIC_DEFAULT_OPUS_MODEL": alias}))
    async with stage.open("claude-code", "alias", model="opus") as session:
        await session.prompt("ping")
    assert session.record.last_turn.answered_by == (alias,) == (stage.lab.turns()[0][0],)


TASK = {"description": "look", "prompt": "say hi", "subagent_type": "general-purpose"}
PINS = {"codex": codex, "claude-code": opus, "gemini": gemini, "opencode": opencode}


def spawn(kind, **own):
    if kind == "codex":
        return {
            "namespace": "multi_agent_v1",
            "name": "spawn_agent",
            "input": {"message": "hi", **own},
        }
    if kind == "claude-code":
        return {"name": "Agent", "input": TASK | {"run_in_background": False} | own}
    if kind == "gemini":
        return {"name": "invoke_agent", "input": {"agent_name": "generalist", "prompt": "look"}}
    return {"name": "task", "input": TASK | {"subagent_type": "general"}}


async def delegating(stage, kind, name, own, **keywords):
    stage.provider.script[:] = [spawn(kind, **own)]
    if kind == "gemini":
        stage.provider.script.append({"name": "complete_task", "input": {"result": "ok"}})
    mode = None if kind == "opencode" else "full-access"
    asks = PINS[kind]("runs").asks | {"mode": mode, "permissions": allow_all}
    trusting = {"host": {"GEMINI_CLI_TRUST_WORKSPACE": "true"}}
    async with stage.open(kind, name, runtime=trusting, **asks, **keywords) as session:
        reply = await session.prompt("ping")
    return reply, session.record.last_turn


@pytest.mark.parametrize(
    ("kind", "own", "recorded"),
    [
        ("codex", {"model": "gpt-6-luna", "reasoning_effort": "low"}, ("gpt-6-luna", "low")),
        ("claude-code", {"model": "haiku", "effort": "low"}, ("haiku", "low")),
        ("gemini", {}, (None, None)),
        ("opencode", {}, ("openai/gpt-5.5", None)),
    ],
)
async def test_a_subagent_is_in_the_turns_record_and_out_of_its_reply(stage, kind, own, recorded):
    reply, turn = await delegating(stage, kind, "subagent", own)
    assert (reply.text, turn.subagents) == (
        "pong",
        (Subagent(model=recorded[0], effort=recorded[1]),),
    )


@pytest.mark.parametrize(
    ("kind", "own", "words"),
    [
        ("codex", {"model": "gpt-6-luna"}, "model is gpt-6-luna, and not gpt-5.5"),
        ("claude-code", {"effort": "low"}, "effort is low, and not high"),
        ("gemini", {}, "does not say on which model"),
        ("opencode", {}, "does not say on which effort"),
    ],
)
async def test_a_pinned_subagent_that_may_be_off_the_pins_is_drift(stage, kind, own, words):
    with pytest.raises(TurnError, match=words):
        await delegating(stage, kind, "subagent drifts", own, subagents="pinned")


@pytest.mark.unrecorded
@pytest.mark.parametrize(("kind", "own"), [("codex", {}), ("claude-code", {"model": "haiku"})])
async def test_a_pinned_subagent_reaches_the_provider_on_the_pins(stage, kind, own):
    _, turn = await delegating(stage, kind, "subagent held", own, subagents="pinned")
    assert (len(turn.subagents), len(set(stage.lab.turns()))) == (1, 1)


@pytest.mark.unrecorded
async def test_a_bedrock_host_in_europe_calls_europe(stage):
    host = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-central-1"}
    host |= {"AWS_ACCESS_KEY_ID": "placeholder", "AWS_SECRET_ACCESS_KEY": "placeholder"}
    host["ANTHROPIC_BEDROCK_BASE_URL"] = stage.provider.url
    async with stage.open(
        "claude-code", "bedrock", runtime={"host": host}, model="opus 5.5"
    ) as session:
        with pytest.raises(TurnError):
            await session.prompt("ping")
    called = [path for path in stage.provider.paths if path.startswith("/model/")]
    assert any(path.startswith("/model/eu.anthropic.claude-opus-5-5") for path in called)
    assert not any("/us." in path for path in called)
