"""Kimi Code CLI."""

from collections.abc import Iterable

from acp_session.dialects.base import Dialect, Quirks
from acp_session.dialects.logs import Finished, LogPlace, LogSign, Source, Unfinished, logged
from acp_session.dialects.reasons import diagnose
from acp_session.dialects.signs import Retrying, Sign
from acp_session.protocol.base import Json, dig
from acp_session.protocol.updates import Notice, Update
from acp_session.values.kinds import Kind


class Kimi(Dialect):
    """It tells of each retry in a notice."""

    kind = Kind(
        name="kimi",
        command=("kimi", "acp"),
        variables=("KIMI_CODE_*", "KIMI_API_KEY", "KIMI_BASE_URL", "KIMI_OAUTH_HOST"),
        # By its own account, `yolo` may still ask before a sensitive action.
        full_access_mode="auto",
        settle=0,
        install="npm install -g @moonshot-ai/kimi-code",
    )
    quirks = Quirks(
        witnessed=("model", "effort"),
        log=LogPlace(
            "KIMI_CODE_HOME",
            ".kimi-code",
            "sessions/*",
            files=("{id}/agents/*/wire.jsonl",),
            words=(b'"step.', b'"turn.ended"'),
        ),
        agent_names=("Kimi Code CLI",),
        modes=("default", "plan", "auto", "yolo"),
    )

    def read_update(self, update: Update) -> Iterable[Sign]:
        if type(update) is Notice and "retrying" in update.title:
            yield Retrying(diagnose(update.description or ""))

    def read_log(self, line: Json, source: Source) -> Iterable[LogSign]:
        agent, step = str(line.get("agentId")), line.get("event")
        subagent = None if agent == "main" else agent
        if dig(step, "type") == "step.end":
            yield logged(step, "model", "thinkingEffort", subagent)
        elif not subagent and (
            dig(step, "type") == "step.begin" or line.get("type") == "turn.ended"
        ):
            yield Unfinished() if step else Finished()
