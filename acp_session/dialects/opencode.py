"""OpenCode."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect, Situation
from acp_session.dialects.signs import Delegated, Disturbed, InDoubt, RanOn, Sign
from acp_session.protocol.base import dig, text_or_none
from acp_session.protocol.options import read_report
from acp_session.protocol.requests import Call
from acp_session.protocol.tools import ToolCall, ToolCallUpdate
from acp_session.protocol.updates import Update
from acp_session.values.kinds import Kind

_REDEFINITIONS = {"model": r'"id"\s*:', "effort": r'"variants"\s*:'}


class OpenCode(Dialect):
    """It runs any provider's models, as `provider/model`."""

    kind = Kind(
        name="opencode",
        command=("opencode", "acp"),
        any_provider=True,
        variables=(
            "OPENCODE_*",
            *(*clouds.OPENAI, *clouds.ANTHROPIC),
            *("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "OPENROUTER_API_KEY"),
            *("AZURE_API_KEY", "AZURE_RESOURCE_NAME", "AZURE_COGNITIVE_SERVICES_*"),
            *("AWS_BEARER_TOKEN_BEDROCK", *clouds.AWS_REGION, "GOOGLE_VERTEX_*"),
        ),
        variables_with={"GOOGLE_VERTEX_PROJECT": clouds.GOOGLE_CLOUD},
        install="npm install -g opencode-ai",
    )
    agent_names = ("OpenCode",)
    modes = ("build", "plan")
    reads_tool_output = True
    counts_last_request = True
    settings_files = tuple(
        f"{folder}opencode.{ending}"
        for folder in ("", ".opencode/", ".config/opencode/", "$XDG_CONFIG_HOME/opencode/")
        for ending in ("json", "jsonc")
    )

    def check_call(
        self, situation: Situation, reopening: Call, command: str | None, commands: Collection[str]
    ) -> Call | None:
        # A command can carry a model. Resuming takes the options from the last message.
        return reopening if command else None

    def read_check(self, result: Any, text: str) -> Iterable[Sign]:
        for option in read_report(result).options or ():
            if option.id in ("model", "effort") and option.current:
                yield RanOn(option.id, option.current)
        yield Disturbed()

    def read_prompt(self, situation: Situation, command: str | None) -> Iterable[Sign]:
        yield from super().read_prompt(situation, command)
        if situation.model:
            inline = situation.environment.get("OPENCODE_CONFIG_CONTENT", "")
            model = re.escape(situation.model.partition("/")[2])
            # A model's entry can send another id, or give an effort another meaning.
            entry = re.search(rf'"{model}"\s*:\s*{{(.*)', situation.own_settings() + inline, re.S)
            for setting, pattern in _REDEFINITIONS.items():
                if entry and re.search(pattern, entry[1]):
                    yield InDoubt(setting, hidden=True)

    def read_update(self, update: Update) -> Iterable[Sign]:
        if type(update) is ToolCall and update.title == "task":
            yield Delegated(update.tool_call_id)
        elif type(update) is ToolCallUpdate and dig(update.raw_output, "metadata", "sessionId"):
            model = dig(update.raw_output, "metadata", "model")
            parts = [text_or_none(dig(model, key)) or "" for key in ("providerID", "modelID")]
            if all(parts):
                # An agent that names a model, even the pinned one, loses the effort.
                yield Delegated(update.tool_call_id, "/".join(parts), unseen=("effort",))


DIALECT = OpenCode
