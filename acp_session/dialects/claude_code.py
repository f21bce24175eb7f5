"""Claude Code, through the bridge `claude-agent-acp`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect, Quirks, Situation
from acp_session.dialects.logs import Finished, LogPlace, LogSign, Source, Unfinished
from acp_session.dialects.reasons import Diagnosis, diagnose, time_of, with_its_code
from acp_session.dialects.signs import (
    AnsweredBy,
    Compacted,
    CostStandsAt,
    Launched,
    Logged,
    Retrying,
    Sign,
    SpentUntil,
    UsedTokens,
    Warned,
    Working,
)
from acp_session.protocol.base import Json, dig, objects, text_or_none
from acp_session.protocol.updates import Update
from acp_session.values.kinds import Kind
from acp_session.values.secrets import Secrets

_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": clouds.AWS,
    "CLAUDE_CODE_USE_MANTLE": clouds.AWS,
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": clouds.AWS,
    "CLAUDE_CODE_USE_VERTEX": clouds.GOOGLE_CLOUD,
    "CLAUDE_CODE_USE_FOUNDRY": clouds.AZURE,
}
# On a cloud, these name the operator's inference profiles or deployments.
_PROFILES = ("ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_*_MODEL*", "ANTHROPIC_SMALL_FAST_MODEL*")
_ENDPOINT = re.compile(r"ANTHROPIC_(\w*BASE_URL|FOUNDRY_RESOURCE)")
_SUBAGENTS_ON_THE_PINS = {
    "CLAUDE_CODE_SUBAGENT_MODEL_FORCE": "1",
    "CLAUDE_CODE_DISABLE_EXPLORE_INHERIT_CAP": "1",
    "CLAUDE_CODE_SUBAGENT_MODEL": "",
    "CLAUDE_CODE_SUBAGENT_EFFORT": "",
    "CLAUDE_CODE_DISABLE_ADVISOR_TOOL": "1",
}


class ClaudeCode(Dialect):
    """Claude Code's dialect, which protects the pins by sending settings with the session.

    Those override the user's and the repository's settings files, though not managed settings. They
    also reach an agent in a container.
    """

    kind = Kind(
        name="claude-code",
        command=("claude-agent-acp",),
        provider="anthropic",
        brand="claude",
        # Listed one by one: some of CLAUDE_* and ANTHROPIC_* override a model or effort.
        variables=(
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "ANTHROPIC_*BASE_URL",
            "ANTHROPIC_CUSTOM_HEADERS",
            "ANTHROPIC_VERTEX_PROJECT_ID",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "CLAUDE_CODE_EXECUTABLE",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "CLAUDE_CODE_USE_*",
            "CLAUDE_CONFIG_DIR",
            # As root, any other value keeps it from opening a session.
            "IS_SANDBOX=1",
            "NO_BROWSER",
            *clouds.AWS_REGION,
            *("ANTHROPIC_BEDROCK_*", "CLOUD_ML_REGION", "VERTEX_REGION_*"),
            *("ANTHROPIC_FOUNDRY_*", "CLAUDE_CODE_SKIP_*_AUTH"),
            *("ANTHROPIC_AWS_*", "ANTHROPIC_GOOGLE_CLOUD_*"),
            *("CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY*", "CLAUDE_CODE_CERT_STORE"),
            *(
                "DISABLE_TELEMETRY",
                "DISABLE_ERROR_REPORTING",
                "DISABLE_AUTOUPDATER",
                "DO_NOT_TRACK",
            ),
        ),
        variables_with={switch: (*own, *_PROFILES) for switch, own in _CLOUDS.items()},
        refused_variables=("CLAUDE_CODE_EFFORT_LEVEL",),
        full_access_mode="bypassPermissions",
        settle=0,
        install="npm install -g @agentclientprotocol/claude-agent-acp",
    )
    quirks = Quirks(
        agent_names=("@agentclientprotocol/claude-agent-acp", "@zed-industries/claude-code-acp"),
        modes=("auto", "default", "acceptEdits", "plan", "bypassPermissions"),
        aliases=("opus", "sonnet", "haiku", "fable"),
        meta_keys=("claudeCode",),
        witnessed=("model", "effort"),
        log=LogPlace(
            "CLAUDE_CONFIG_DIR",
            ".claude",
            "projects/*",
            files=(
                "{id}.jsonl",
                "{id}/subagents/agent-*.jsonl",
                "{id}/subagents/*/*/agent-*.jsonl",
            ),
            words=(b'"assistant"', b'"api-request"'),
            cost_word=b'"cost-state"',
        ),
        switch_replies={"/effort": r"(?:Set effort level|Effort level set) to (\w+)"},
    )

    def opening_meta(self, situation: Situation) -> Json:
        env = {"CLAUDE_CODE_EFFORT_LEVEL": "", **_route(situation.environment)}
        settings: Json = {"env": env}
        if situation.pins_effort:
            # With thinking off, it caps the effort and still reports the pinned one.
            settings["alwaysThinkingEnabled"] = True
            env |= {"CLAUDE_CODE_DISABLE_THINKING": "", "MAX_THINKING_TOKENS": ""}
        if situation.pins_model and situation.fails_on_drift:
            env["CLAUDE_CODE_NO_MODEL_FALLBACK"] = "1"
        if situation.pins_subagents:
            env |= _SUBAGENTS_ON_THE_PINS
        raw = [{"type": "system", "subtype": s} for s in ("api_retry", "session_state_changed")]
        return {"claudeCode": {"options": {"settings": settings}, "emitRawSDKMessages": raw}}

    def read_notification(self, method: str, params: Any) -> Iterable[Sign]:
        if method == "quota/status_update":
            meters = [
                meter
                for pool in objects(dig(params, "pools"))
                for meter in objects(pool.get("meters"))
            ]
            resets = [time_of(m.get("resetsAt")) for m in meters if m.get("status") == "exceeded"]
            yield SpentUntil(max(filter(None, resets), default=None))
        if method != "_claude/sdkMessage":
            return
        message = dig(params, "message")
        if dig(message, "subtype") == "session_state_changed":
            # It stays busy until its sub-agents have ended and it has spoken of them.
            yield Working(None, message.get("state") != "idle")
        elif dig(message, "subtype") == "api_retry":
            # With no status, it did not reach the provider at all.
            found = diagnose("", message.get("error_status") or 503)
            delay = message.get("retry_delay_ms")
            is_real = type(delay) is int and 0 <= delay < 2**53
            yield Retrying(found._replace(retry_after=delay / 1000 if is_real else None))

    def read_update(self, update: Update) -> Iterable[Sign]:
        if model := text_or_none(dig(update.meta, "_claude/model")):
            yield UsedTokens(model)
            if model != "<synthetic>":
                yield AnsweredBy(model)
        elif dig(update.meta, "claudeCode", "toolName") == "compact":
            yield Compacted()
        elif dig(update.meta, "claudeCode", "toolResponse", "status") == "async_launched":
            yield Launched()
        elif task := dig(update.meta, "claudeCode", "toolResponse", "backgroundTaskId"):
            yield Warned(f"A command was left in the background ({task}). Closing stops it.")

    def read_log(self, line: Json, source: Source) -> Iterable[LogSign]:
        subagent, message = text_or_none(line.get("agentId")), line.get("message")
        if line.get("type") == "cost-state" and type(line.get("totalCostUSD")) in (int, float):
            yield CostStandsAt(line["totalCostUSD"])
        elif line.get("type") == "api-request" and line.get("querySource") == "sdk":
            # Only this line shows a request that names the effort and switches thinking off.
            if (thinking := dig(line, "params", "thinking", "type")) in (None, "disabled"):
                yield Logged(text_or_none(dig(line, "params", "model")), thinking and "none")
        elif line.get("type") == "assistant" and dig(message, "model") != "<synthetic>":
            model = text_or_none(dig(message, "model"))
            # It leaves the effort out where it sent none. Older releases leave both fields out.
            left_out = "none" if "perTurnEffort" in line else None
            yield Logged(model, text_or_none(line.get("effort")) or left_out, subagent)
            if for_this_turn := text_or_none(line.get("perTurnEffort")):
                yield Logged(model, for_this_turn, subagent)
            if not subagent:
                goes_on = any(b.get("type") == "tool_use" for b in objects(dig(message, "content")))
                yield (Unfinished if goes_on else Finished)(text_or_none(dig(message, "id")))

    def diagnose(self, words: str, code: int | None, data: Any) -> Diagnosis:
        found = with_its_code(diagnose(words), code, data)
        if found.reason == "unknown" and dig(data, "errorKind") == "server_error":
            return found._replace(reason="overloaded")
        return found


def _route(environment: Mapping[str, str]) -> dict[str, str]:
    """The caller's endpoints, which as variables would lose to a repository's settings.

    The clouds' switches go with them, since turning one on or off also moves the requests.
    """
    given = {name: url for name, url in environment.items() if url and _ENDPOINT.fullmatch(name)}
    if given:
        # The bridge puts these settings in an argv when it checks the sign-in, for all to see.
        (secrets := Secrets()).learn_variables(environment)
        given = {name: url for name, url in given.items() if secrets.mask(url) == url}
    switches = {switch: environment.get(switch, "") for switch in _CLOUDS}
    # Send the switches only if the caller's variables fully choose the route. With just a cloud's
    # endpoint, the cloud's switch may be on in the user's settings, and we must not turn it off.
    is_chosen = "ANTHROPIC_BASE_URL" in given or (given and any(switches.values()))
    return given | switches if is_chosen else given
