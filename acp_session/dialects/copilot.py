"""GitHub Copilot CLI."""

from collections.abc import Iterable

from acp_session.dialects.base import Dialect, Quirks
from acp_session.dialects.logs import Finished, LogPlace, LogSign, Source, Unfinished, logged
from acp_session.protocol.base import Json, dig, text_or_none
from acp_session.values.kinds import Kind


class Copilot(Dialect):
    """It sends a provider's error as its answer."""

    kind = Kind(
        name="copilot",
        command=("copilot", "--acp"),
        # Listed one by one: some of COPILOT_PROVIDER_* override the model.
        variables=(
            *("COPILOT_HOME", "COPILOT_OFFLINE", "COPILOT_AUTO_UPDATE", "COPILOT_GITHUB_TOKEN"),
            *("COPILOT_GH_HOST", "GH_HOST", "COPILOT_PROVIDER_API_KEY*", "COPILOT_PROVIDER_TYPE"),
            *("COPILOT_PROVIDER_BEARER_TOKEN", "COPILOT_PROVIDER_BASE_URL", "COPILOT_MODEL"),
            *("COPILOT_PROVIDER_WIRE_API", "COPILOT_PROVIDER_HEADERS", "COPILOT_PROVIDER_AZURE_*"),
        ),
        full_access_options={"allow_all": "on"},
        error_pattern=r"(Info: .*)?Error: ([45]\d\d |Authentication failed|Failed to get resp).*",
        settle=0,
        install="npm install -g @github/copilot",
    )
    quirks = Quirks(
        witnessed=("model", "effort"),
        log=LogPlace(
            "COPILOT_HOME",
            ".copilot",
            "session-state",
            ("{id}/events.jsonl",),
            (b'"session.usage_record"',),
        ),
        agent_names=("Copilot",),
        modes=("agent", "plan", "autopilot"),
    )

    def read_log(self, line: Json, source: Source) -> Iterable[LogSign]:
        usage = dig(line, "data", "usage") if line.get("type") == "session.usage_record" else None
        if dig(usage, "interactionType") in ("conversation-agent", "conversation-subagent"):
            subagent = text_or_none(line.get("agentId"))
            yield logged(usage, "model", "reasoningEffort", subagent)
            if not subagent:
                yield Unfinished() if dig(usage, "finishReason") == "tool_calls" else Finished()
