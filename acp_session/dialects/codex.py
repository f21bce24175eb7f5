"""Codex, through the bridge `codex-acp`."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from acp_session.dialects import clouds, endpoints
from acp_session.dialects.base import Dialect, Quirks
from acp_session.dialects.logs import (
    AlsoIn,
    Finished,
    LogPlace,
    LogSign,
    Source,
    Unfinished,
    logged,
)
from acp_session.dialects.reasons import Diagnosis, diagnose, with_its_code
from acp_session.dialects.signs import Failed, RanOn, Retrying, Sign, Warned, Working
from acp_session.protocol.base import Json, dig, text_or_none
from acp_session.protocol.tools import ToolCall, ToolCallUpdate
from acp_session.protocol.updates import AgentThoughtChunk, Notice, Update
from acp_session.values.kinds import Kind

_REROUTE_NOTICE = re.compile(r"from \S+ to (\S+)")
_REROUTE_THOUGHT = re.compile(r"Model rerouted from \S+ to (\S+) \(")
_ROLLOUT = "rollout-*-{id}*.jsonl"
_ID = re.compile(r"[0-9a-f]{8}-")
_NO_SANDBOX = re.compile(
    r"bwrap: .{0,200}(namespace|[ug]id map|loopback|not permitted|denied).{0,200}"
)
_SANDBOX_REMEDY = (
    'No command can run until user namespaces are allowed, or the mode is "full-access", '
    "which suits a container."
)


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
            *("CODEX_*", "MODEL_PROVIDER", "DEFAULT_AUTH_REQUEST"),
            "NO_BROWSER",
        ),
        full_access_mode="agent-full-access",
        settle=0,
        install="npm install -g @agentclientprotocol/codex-acp",
    )
    quirks = Quirks(
        agent_names=("@agentclientprotocol/codex-acp", "codex-acp"),
        modes=("agent", "read-only", "workspace-write", "agent-full-access"),
        witnessed=("model", "effort"),
        log=LogPlace(
            "CODEX_HOME",
            ".codex",
            "sessions/*/*/*",
            files=(_ROLLOUT,),
            words=(
                b'"turn_context"',
                b'"task_',
                b'"turn_aborted"',
                b'"session_meta"',
                b'"EnteredReviewMode"',
            ),
            subagents=_ROLLOUT,
        ),
        lost_session="no rollout found",
        # The bridge passes the model and effort to Codex with plain prompts, but not with slash
        # commands. Setting this option to its current value makes it apply them to Codex's thread.
        set_before_command="collaboration_mode",
    )

    def variables_for(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        # It no longer reads this variable, and would pass the gateway by.
        places = {"OPENAI_BASE_URL": ("openai_base_url",)}
        return endpoints.as_settings(environment, "CODEX_CONFIG", places)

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
        elif type(update) is ToolCall and (thread := dig(update.raw_input, "agentThreadId")):
            # Older bridges tell of a sub-agent only in tool calls.
            if (activity := update.raw_input.get("activityKind")) != "interacted":
                yield Working(str(thread), activity == "started")
        elif type(update) is ToolCallUpdate and update.meta:
            output = text_or_none(dig(update.meta, "terminal_output_delta", "data"))
            if found := _NO_SANDBOX.match(output or ""):
                yield Warned(f"Codex's sandbox cannot start ({found[0]}). {_SANDBOX_REMEDY}")

    def read_log(self, line: Json, source: Source) -> Iterable[LogSign]:
        payload, about = line.get("payload"), dig(source.header, "payload")
        kind, turn = dig(payload, "type") or line.get("type"), str(dig(payload, "turn_id"))
        subagent, thread = None, str(dig(about, "id"))
        if source.session_id not in source.name:
            # Ids sort by time, so this also leaves out the turns that a fork has copied.
            if dig(about, "session_id") != source.session_id or turn[:13] < thread[:13]:
                return
            if dig(about, "source", "subagent") != "review":
                subagent = f"{source.session_id}:subagent:{thread}"
        if kind == "turn_context":
            yield logged(payload, "model", "effort", subagent)
        elif kind in ("task_complete", "turn_aborted") and not subagent:
            yield Finished()
        elif kind == "task_started" and not subagent:
            yield Unfinished()
        elif dig(payload, "item", "type") == "EnteredReviewMode" and _ID.match(turn):
            # A review runs in a new thread, whose id starts as this turn's does or just after.
            for start in (int(turn[:8], 16), int(turn[:8], 16) + 1):
                yield AlsoIn(_ROLLOUT, f"{start:08x}")

    def diagnose(self, words: str, code: int | None, data: Any) -> Diagnosis:
        return with_its_code(diagnose(words), code, data)
