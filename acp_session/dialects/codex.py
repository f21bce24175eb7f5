"""Codex, through the bridge `codex-acp`."""

import re
from collections.abc import Iterable

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect
from acp_session.dialects.signs import Failed, Rerouted, Sign
from acp_session.protocol.base import dig
from acp_session.protocol.updates import AgentThoughtChunk, Notice, Update
from acp_session.values.kinds import Kind

_REROUTE_NOTICE = re.compile(r"from \S+ to (\S+)")
_REROUTE_THOUGHT = re.compile(r"Model rerouted from \S+ to (\S+) \(")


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
    lost_session = "no rollout found"

    def read_update(self, update: Update) -> Iterable[Sign]:
        if type(update) is Notice and update.title == "Model rerouted":
            found = _REROUTE_NOTICE.search(update.description or "")
            yield Rerouted(found[1].rstrip(".") if found else "(not named)")
        elif type(update) is AgentThoughtChunk and (found := _REROUTE_THOUGHT.match(update.text)):
            yield Rerouted(found[1])
        elif dig(update.meta, "codex", "threadStatus", "type") == "systemError":
            yield Failed()


DIALECT = Codex
