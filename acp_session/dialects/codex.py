"""Codex, through the bridge `codex-acp`."""

import json
import re
from collections.abc import Iterable
from typing import Any

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect, Quirks
from acp_session.dialects.reasons import Diagnosis, diagnose
from acp_session.dialects.signs import Failed, RanOn, Retrying, Sign, Warned
from acp_session.protocol.base import dig
from acp_session.protocol.tools import ToolCall
from acp_session.protocol.updates import AgentThoughtChunk, Notice, Update
from acp_session.values.kinds import Kind

_REROUTE_NOTICE = re.compile(r"from \S+ to (\S+)")
_REROUTE_THOUGHT = re.compile(r"Model rerouted from \S+ to (\S+) \(")
_SPENT_QUOTA = -32003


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
    quirks = Quirks(
        agent_names=("@agentclientprotocol/codex-acp", "codex-acp"),
        modes=("agent", "read-only", "workspace-write", "agent-full-access"),
        lost_session="no rollout found",
        # The bridge sends the pins with plain prompts only. This set hands them to the thread.
        set_before_command="collaboration_mode",
    )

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
