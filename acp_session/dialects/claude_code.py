"""Claude Code, through the bridge `claude-agent-acp`."""

from collections.abc import Iterable
from typing import Any

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect, Quirks, Situation
from acp_session.dialects.reasons import Diagnosis, diagnose
from acp_session.dialects.signs import (
    AnsweredBy,
    Logged,
    Retrying,
    Sign,
    UsedTokens,
    Warned,
)
from acp_session.protocol.base import Json, dig, text_or_none
from acp_session.protocol.updates import Update
from acp_session.values.kinds import Kind

_EFFORT_MARK = "acp-session-effort="
# Only a hook is told the true effort. It also runs in sub-agents, whose input has an `agent_id`.
_EFFORT_HOOK = f"""grep '"agent_id"' >/dev/null || echo {_EFFORT_MARK}$CLAUDE_EFFORT"""
_SUBAGENTS_ON_THE_PINS = {
    "CLAUDE_CODE_SUBAGENT_MODEL_FORCE": "1",
    "CLAUDE_CODE_DISABLE_EXPLORE_INHERIT_CAP": "1",
    "CLAUDE_CODE_SUBAGENT_MODEL": "",
    "CLAUDE_CODE_SUBAGENT_EFFORT": "",
    "CLAUDE_CODE_DISABLE_ADVISOR_TOOL": "1",
}


class ClaudeCode(Dialect):
    """Settings that we send with the session beat every file, and reach into a container."""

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
        ),
        variables_with={
            "CLAUDE_CODE_USE_BEDROCK": clouds.AWS,
            "CLAUDE_CODE_USE_MANTLE": clouds.AWS,
            "CLAUDE_CODE_USE_VERTEX": clouds.GOOGLE_CLOUD,
            "CLAUDE_CODE_USE_FOUNDRY": clouds.AZURE,
        },
        refused_variables=("CLAUDE_CODE_EFFORT_LEVEL",),
        full_access_mode="bypassPermissions",
        settle=0,
        install="npm install -g @agentclientprotocol/claude-agent-acp",
    )
    quirks = Quirks(
        agent_names=("@agentclientprotocol/claude-agent-acp", "@zed-industries/claude-code-acp"),
        modes=("auto", "default", "acceptEdits", "plan", "bypassPermissions"),
        meta_keys=("claudeCode",),
        switch_replies={"/effort": r"(?:Set effort level|Effort level set) to (\w+)"},
    )

    def opening_meta(self, situation: Situation) -> Json:
        env = {"CLAUDE_CODE_EFFORT_LEVEL": ""}
        if situation.pins_effort:
            env["CLAUDE_CODE_DISABLE_THINKING"] = ""
        if situation.pins_model and situation.fails_on_drift:
            env["CLAUDE_CODE_NO_MODEL_FALLBACK"] = "1"
        if situation.pins_subagents:
            env |= _SUBAGENTS_ON_THE_PINS
        hook = [{"hooks": [{"type": "command", "command": _EFFORT_HOOK}]}]
        settings = {"env": env, "hooks": {"PreToolUse": hook, "Stop": hook}}
        return {
            "claudeCode": {
                "options": {"settings": settings, "includeHookEvents": True},
                "emitRawSDKMessages": [
                    {"type": "system", "subtype": subtype}
                    for subtype in ("hook_response", "api_retry")
                ],
            }
        }

    def read_notification(self, method: str, params: Any) -> Iterable[Sign]:
        if method != "_claude/sdkMessage":
            return
        message = dig(params, "message")
        if dig(message, "subtype") == "api_retry":
            # With no status, it did not reach the provider at all.
            found = diagnose("", message.get("error_status") or 503)
            delay = message.get("retry_delay_ms")
            is_real = type(delay) is int and 0 <= delay < 2**53
            yield Retrying(found._replace(retry_after=delay / 1000 if is_real else None))
        printed = text_or_none(dig(message, "stdout")) or ""
        if printed.startswith(_EFFORT_MARK):
            yield Logged(None, printed.removeprefix(_EFFORT_MARK).strip() or "none")

    def read_update(self, update: Update) -> Iterable[Sign]:
        if model := text_or_none(dig(update.meta, "_claude/model")):
            yield UsedTokens(model)
            if model != "<synthetic>":
                yield AnsweredBy(model)
        elif task := dig(update.meta, "claudeCode", "toolResponse", "backgroundTaskId"):
            yield Warned(f"A command was left in the background ({task}). Closing stops it.")

    def diagnose(self, words: str, code: int | None, data: Any) -> Diagnosis:
        found = diagnose(words)
        if found.reason == "unknown" and dig(data, "errorKind") == "server_error":
            return found._replace(reason="overloaded")
        return found
