"""Codex, through the bridge `codex-acp`."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect, Situation
from acp_session.dialects.reasons import Diagnosis, diagnose
from acp_session.dialects.signs import Failed, InDoubt, RanOn, Retrying, Sign, Warned
from acp_session.protocol.base import Json, dig, text_or_none
from acp_session.protocol.tools import ToolCall
from acp_session.protocol.updates import AgentThoughtChunk, Notice, Update
from acp_session.values.kinds import Kind

_REROUTE_NOTICE = re.compile(r"from \S+ to (\S+)")
_REROUTE_THOUGHT = re.compile(r"Model rerouted from \S+ to (\S+) \(")
_REVIEW_MODEL = re.compile(r"""^\s*review_model\s*=\s*["'](.+?)["']""", re.MULTILINE)
_SPENT_QUOTA = -32003
_WHOLE_ID = re.compile(r"gpt-[a-z0-9.-]+")


class Codex(Dialect):
    """It can reroute a turn to another model, and it ends a failed turn with `end_turn`."""

    kind = Kind(
        name="codex",
        command=("codex-acp",),
        provider="openai",
        brand="gpt",
        variables=(
            "OPENAI_API_KEY",
            "OPENAI_BASE_URL",
            "OPENAI_ORGANIZATION",
            "OPENAI_PROJECT",
            "AZURE_OPENAI_*",
            "AWS_BEARER_TOKEN_BEDROCK",
            *clouds.AWS_REGION,
            "CODEX_*",
            "NO_BROWSER",
        ),
        full_access_mode="agent-full-access",
        settle=0,
        install="npm install -g @agentclientprotocol/codex-acp",
    )
    agent_names = ("@agentclientprotocol/codex-acp", "codex-acp")
    modes = ("agent", "read-only", "workspace-write", "agent-full-access")
    lost_session = "no rollout found"

    settings_files = (".codex/config.toml", "$CODEX_HOME/config.toml")
    # The bridge sends the pins with plain prompts only. This set hands them to the thread.
    set_before_command = "collaboration_mode"

    def variables(self, situation: Situation) -> Mapping[str, str]:
        # It lasts as long as the process, so it is set only where there is something to override.
        is_wanted = situation.fails_on_drift and _WHOLE_ID.fullmatch(situation.model or "")
        if is_wanted and _review_model(situation):
            config = _config(situation) | {"review_model": situation.model}
            return {"CODEX_CONFIG": json.dumps(config)}
        return {}

    def read_prompt(self, situation: Situation, command: str | None) -> Iterable[Sign]:
        if command and command.startswith("/review"):
            model = _review_model(situation)
            # Where none is found, one may still stand in a container's settings.
            yield RanOn("model", model) if model else InDoubt("model")

    def read_update(self, update: Update) -> Iterable[Sign]:
        if type(update) is Notice and update.title == "Model rerouted":
            found = _REROUTE_NOTICE.search(update.description or "")
            yield RanOn("model", found[1].rstrip(".") if found else "(not named)")
        elif type(update) is AgentThoughtChunk and (found := _REROUTE_THOUGHT.match(update.text)):
            yield RanOn("model", found[1])
        elif dig(update.meta, "codex", "threadStatus", "type") == "systemError":
            yield Failed()
        elif dig(error := dig(update.meta, "codex", "error"), "willRetry"):
            yield Retrying(diagnose(json.dumps(error)))
        elif type(update) is ToolCall and update.tool_call_id.startswith("mcp_startup."):
            server = update.tool_call_id.split(".")[1]
            if update.status == "failed":
                yield Warned(f'MCP server "{server}" failed to start.')

    def diagnose(self, words: str, code: int | None, data: Any) -> Diagnosis:
        found = diagnose(words)
        return found._replace(reason="quota") if code == _SPENT_QUOTA else found


def _config(situation: Situation) -> Json:
    with suppress(ValueError, TypeError):
        return dict(json.loads(situation.environment.get("CODEX_CONFIG", "{}")))
    return {}


def _review_model(situation: Situation) -> str | None:
    in_files: list[str] = _REVIEW_MODEL.findall(situation.own_settings())
    return text_or_none(_config(situation).get("review_model")) or next(iter(in_files), None)


DIALECT = Codex
