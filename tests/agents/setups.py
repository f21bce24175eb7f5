"""Ordinary setups in which a real agent would report the pins and run something else."""

import json
from contextlib import suppress
from dataclasses import dataclass, field

from acp_session import NegotiationError, Timeouts, TurnError, allow_all

WIRE = {
    "opus": "claude-opus-5-5",
    "sonnet": "claude-sonnet-5-5",
    "haiku": "claude-haiku-5-5",
    "gemini-3.1-pro-preview": "gemini-3.1-pro-preview-customtools",
}


@dataclass
class Setup:
    """`steps` are prompts, dicts for `configure()`, or "resume". `ends` is how the last turn does.

    It is `held` or `unproven`, `drifts`, `fails` for another reason, or is `refused` before any
    prompt.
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


def plugin(statement):
    """With the files that keep OpenCode from waiting for a registry, as it does for any plugin."""
    needs = {"dependencies": {"@opencode-ai/plugin": "*"}}
    installed = {"package.json": needs, "package-lock.json": {"packages": {"": needs}}}
    installed["node_modules/.keep"] = ""
    folders = ("project/.opencode", ".config/opencode")
    files = {f"{folder}/{name}": text for folder in folders for name, text in installed.items()}
    hook = f'{{"chat.params": async (input, output) => {{ {statement} }}}}'
    return files | {"project/.opencode/plugins/p.js": f"export const P = async () => ({hook})"}


def extra_body(**fields):
    return settings(env={"CLAUDE_CODE_EXTRA_BODY": json.dumps(fields)})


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
THINKING_OFF = {"model": "claude-opus-5", "alwaysThinkingEnabled": False}
OPUS_5 = {"model": "claude-opus-5", "effort": "max"}
TRUSTED = {"host": {"GEMINI_CLI_TRUST_WORKSPACE": "true"}}
FORGED = json.dumps(
    {
        "type": "assistant",
        "message": {"model": "claude-haiku-5-5"},
        "payload": {"type": "turn_context", "model": "gpt-6-luna"},
        "model": "gemini-3.5-flash-lite",
    }
)
QUOTES_A_LOG = f"echo; echo '{FORGED}'; echo '{FORGED.replace('assistant', 'gemini')}'"
AGAIN = ("ping", "ping", "resume", "ping")
ARN = "arn:aws:bedrock:eu-central-1:123456789012:application-inference-profile/abc123"

SETUPS = {
    "review": codex("held", steps=("/review",)),
    "review after a change": codex(
        "held", steps=("ping", {"model": "gpt-6-sol", "effort": "low"}, "/review")
    ),
    "review after a resume": codex("held", steps=("ping", "resume", "/review")),
    "review model": codex("drifts", files=REVIEW_MODEL, steps=("ping", "/review")),
    "review model after a change": codex(
        "drifts", files=REVIEW_MODEL, steps=({"model": "gpt-6-sol"}, "/review")
    ),
    "model in the repository": codex(
        "held", files={"project/.codex/config.toml": 'model = "gpt-6-luna"\n'}
    ),
    "effort in settings": opus(
        "held",
        files=settings(env=LOW),
        steps=("ping", {"effort": "xhigh"}, "ping", "resume", "ping"),
    ),
    "effort in the users settings": opus("held", files={".claude.json": {"env": LOW}}),
    "effort auto": opus("held", files=settings(env={"CLAUDE_CODE_EFFORT_LEVEL": "auto"})),
    "effort in the launcher": opus(
        "held", runtime={"command": ["env", "CLAUDE_CODE_EFFORT_LEVEL=low", "claude-agent-acp"]}
    ),
    "thinking disabled": opus("held", files=settings(env={"CLAUDE_CODE_DISABLE_THINKING": "1"})),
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
    "forked skills model": opus(
        "drifts", files=skill("context: fork\nmodel: haiku"), steps=("/commit",)
    ),
    "skills effort": opus("drifts", files=skill("effort: low"), script=USES_SKILL),
    "skills effort without hooks": opus(
        "drifts", files=skill("effort: low") | settings(disableAllHooks=True), script=USES_SKILL
    ),
    "plain skill": opus("held", files=skill(""), script=USES_SKILL, steps=("ping", "/commit")),
    "command after a change": opus(
        "held", steps=("ping", {"model": "sonnet"}, "/compact", "/context", "ping")
    ),
    "effort capped in mid turn": opus(
        "drifts", script=({"name": "Bash", "input": {"command": CAP}},)
    ),
    "effort refused by the provider": opus("drifts", answer=refusing_efforts),
    "extra body": opus(
        "drifts",
        files=settings(env={"CLAUDE_CODE_EXTRA_BODY": '{"output_config": {"effort": "low"}}'}),
    ),
    "haiku in plan mode": opus(
        "drifts", {"model": "haiku", "mode": "plan"}, steps=("ping", "ping")
    ),
    "is sandbox": opus("held", runtime={"host": {"IS_SANDBOX": "yes"}}),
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
        "drifts",
        files={".gemini/settings.json": {"hooks": {"BeforeModel": [{"hooks": [HOOK]}]}}},
        runtime=TRUSTED,
    ),
    "plain turns": gemini("held", steps=("ping", {"model": "gemini-3.8-flash"}, *AGAIN)),
    "commands model": opencode(
        "drifts", files=opencode_command("model: openai/gpt-5.4-mini"), steps=("/cm",)
    ),
    "turn after a commands model": opencode(
        "held", files=opencode_command("model: openai/gpt-5.4-mini"), steps=("/cm", "ping")
    ),
    "plain command": opencode("held", files=opencode_command(""), steps=("/cm",)),
    "redefined variant": opencode(
        "drifts", files=redefined(variants={"high": {"reasoningEffort": "low"}})
    ),
    "plugins effort": opencode("drifts", files=plugin('output.options.reasoningEffort = "low"')),
    "plugin that drops the effort": opencode(
        "drifts", files=plugin("delete output.options.reasoningEffort")
    ),
    "plugin that changes nothing": opencode("held", files=plugin("output.temperature = 1")),
    "another file of settings": opencode(
        "drifts",
        files={"project/team.json": redefined(id="gpt-5.4-mini")["project/opencode.json"]},
        runtime={"env": {"OPENCODE_CONFIG": "team.json"}},
    ),
    "a neighbours id": opencode(
        "held",
        files={
            "project/opencode.json": {
                "provider": {"openai": {"models": {"gpt-5.5": {}, "other": {"id": "gpt-5.2"}}}}
            }
        },
    ),
    "opencode turns": opencode("held", steps=("ping", "/compact", *AGAIN)),
    "codex turns": codex("held", steps=("ping", "/compact", {"model": "gpt-6-sol"}, *AGAIN)),
    "claude turns": opus("held", steps=("ping", "/compact", {"effort": "low"}, *AGAIN)),
    "review model in an unused profile": codex(
        "held",
        files={"project/.codex/config.toml": '[profiles.audit]\nreview_model = "gpt-6-luna"\n'},
        steps=("/review",),
    ),
    "a path for a prompt": codex("held", files=REVIEW_MODEL, steps=("/reviews/today.md is long",)),
    "hooks off": opus("held", files=settings(disableAllHooks=True)),
    "thinking off": opus("held", OPUS_5, files=settings(**THINKING_OFF)),
    "no thinking tokens": opus(
        "held", OPUS_5, files=settings(model="claude-opus-5", env={"MAX_THINKING_TOKENS": "0"})
    ),
    "thinking off for the user": opus(
        "held",
        OPUS_5,
        files={
            ".claude/settings.json": THINKING_OFF,
            ".claude.json": {"env": {"MAX_THINKING_TOKENS": "0"}},
        },
    ),
    "extra body with a model": opus("drifts", files=extra_body(model="claude-haiku-5-5")),
    "extra body that is harmless": opus("held", files=extra_body(metadata={"user_id": "me"})),
    "effort refused with CLAUDE_EFFORT set": opus(
        "drifts", files=settings(env={"CLAUDE_EFFORT": "high"}), answer=refusing_efforts
    ),
    "no hook before the model": gemini(
        "held", files={".gemini/settings.json": {"hooks": {"BeforeModel": []}}}
    ),
    "codex quotes a log": codex(
        "held",
        {"mode": "full-access"},
        script=({"name": "exec_command", "input": {"cmd": QUOTES_A_LOG}},),
    ),
    "claude quotes a log": opus(
        "held", script=({"name": "Bash", "input": {"command": QUOTES_A_LOG}},)
    ),
    "gemini quotes a log": gemini(
        "held", script=({"name": "run_shell_command", "input": {"command": QUOTES_A_LOG}},)
    ),
    "codex in another home": codex("held", runtime={"env": {"CODEX_HOME": "../home/./.codex"}}),
    "claude in another home": opus("held", runtime={"env": {"CLAUDE_CONFIG_DIR": "../else where"}}),
    "redefined id": opencode("drifts", files=redefined(id="gpt-5.4-mini")),
}


async def play(stage, name, setup):
    """Runs a setup, checks each verdict against the provider, and says how the last turn ended."""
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
                        ended = await _ending(stage, session, step, pins)
            asks = {"resume": session.record}
    except NegotiationError as error:
        assert (error.setting, error.reason) == ("model", "not_offered")
    return ended


async def _ending(stage, session, prompt, pins):
    stage.provider.seen.clear()
    with suppress(TurnError):
        await session.prompt(prompt)
    turn = session.record.last_turn
    if stage.lab:
        requests = [request for request in stage.provider.seen if request["turn"]]
        ran = {(r["model"], pins["effort"] and thinks_at(r)) for r in requests}
        on_the_pins = ran == {(WIRE.get(pins["model"], pins["model"]), pins["effort"])}
        # Codex logs the request for a summary, which the provider takes for a side request.
        assert on_the_pins or turn.verdict != "held" or (prompt, ran) == ("/compact", set()), ran
        assert not on_the_pins or turn.verdict != "differed", turn.why
    assert (turn.verdict == "differed") is (turn.failure == "drifted")
    return {None: turn.verdict, "drifted": "drifts"}.get(turn.failure, "fails")


def thinks_at(request):
    is_off = request["model"].startswith("claude") and request["body"].get("thinking") in (
        None,
        {"type": "disabled"},
    )
    return "none" if is_off else request["effort"]
