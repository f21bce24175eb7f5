"""Gemini CLI."""

from collections.abc import Iterable
from typing import Any

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect, Quirks, Trust
from acp_session.dialects.logs import Finished, LogPlace, LogSign, Source, Unfinished
from acp_session.dialects.reasons import Diagnosis, diagnose
from acp_session.dialects.signs import (
    AnsweredBy,
    Delegated,
    Failed,
    Logged,
    Recovered,
    Retrying,
    Sign,
    UsedTokens,
    Voided,
)
from acp_session.protocol.base import Json, dig, text_or_none
from acp_session.protocol.tools import ToolCall
from acp_session.protocol.updates import AgentThoughtChunk, Update, UsageUpdate
from acp_session.values.kinds import Kind


class Gemini(Dialect):
    """It falls back to another model when a quota is spent, and nothing over ACP stops that."""

    kind = Kind(
        name="gemini",
        command=("gemini", "--acp"),
        provider="google",
        brand="gemini",
        variables=(
            "GEMINI_*",
            "GOOGLE_API_KEY",
            "GOOGLE_CLOUD_LOCATION",
            "GOOGLE_CLOUD_PROJECT",
            "GOOGLE_GEMINI_BASE_URL",
            "GOOGLE_GENAI_*",
            "GOOGLE_VERTEX_BASE_URL",
            "NO_BROWSER",
        ),
        variables_with={"GOOGLE_GENAI_USE_VERTEXAI": clouds.GOOGLE_CLOUD},
        full_access_mode="yolo",
        takes_effort=False,
        install="npm install -g @google/gemini-cli",
    )
    quirks = Quirks(
        agent_names=("gemini-cli",),
        modes=("default", "autoEdit", "yolo", "plan"),
        trust=Trust(
            ("autoEdit", "yolo"),
            "untrusted folder",
            "If you trust the folder, set GEMINI_CLI_TRUST_WORKSPACE=true in the configuration's "
            "env. That also lets the repository's own hooks run.",
        ),
        answers_last_since=(0, 61),
        witnessed=("model",),
        log=LogPlace(
            "GEMINI_CLI_HOME",
            "",
            ".gemini/tmp/*/chats",
            files=("session-*-{id:.8}.jsonl", "{id}/*.jsonl"),
            words=(b'"gemini"',),
        ),
        lost_session="invalid session identifier|no previous sessions",
    )

    def read_update(self, update: Update) -> Iterable[Sign]:
        if type(update) is ToolCall and update.tool_call_id.startswith("invoke_agent"):
            yield Delegated(update.tool_call_id)
        elif dig(update.meta, "reset") is True:
            yield Voided()
            # If the last retry is also cut off, Gemini CLI ends the turn normally with half an
            # answer. So the turn counts as failed until a `Recovered` sign follows.
            yield Failed("its retries ran out.")
        elif type(update) is UsageUpdate or type(update) is ToolCall:
            yield Recovered()
        elif type(update) is AgentThoughtChunk and update.text.startswith("[Retry "):
            reason, retry_after = diagnose(update.text)
            if "NO_FINISH_REASON" in update.text:
                reason = "overloaded"
            # Gemini CLI never retries a spent quota. So a retry whose text mentions a quota is
            # really a rate limit, which the provider describes in the same words.
            yield Retrying(Diagnosis("rate_limited" if reason == "quota" else reason, retry_after))

    def read_result(self, result: Any) -> Iterable[Sign]:
        for sign in super().read_result(result):
            yield sign
            # Its list has the turn's own requests only.
            if isinstance(sign, UsedTokens):
                yield AnsweredBy(sign.model)

    def read_log(self, line: Json, source: Source) -> Iterable[LogSign]:
        if line.get("type") == "gemini":
            subagent = source.name.partition("/")[2] or None
            yield Logged(text_or_none(line.get("model")), subagent=subagent)
            if not subagent:
                yield (
                    Finished()
                    if line.get("content") and not line.get("toolCalls")
                    else Unfinished()
                )
