"""OpenCode."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from pathlib import Path

from acp_session.dialects import clouds, endpoints
from acp_session.dialects.base import Dialect, Quirks
from acp_session.dialects.signs import Delegated, RanOn, Sign
from acp_session.protocol.base import dig, text_or_none
from acp_session.protocol.tools import ToolCallUpdate
from acp_session.protocol.updates import Update
from acp_session.values.kinds import Kind

_WITNESS = Path(__file__).with_name("opencode_witness.js").read_bytes()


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
        env={"BUN_INSPECT_PRELOAD": f"data:text/javascript;base64,{b64encode(_WITNESS).decode()}"},
        install="npm install -g opencode-ai",
    )
    quirks = Quirks(
        agent_names=("OpenCode",),
        modes=("build", "plan"),
        # It waits for its own stream of events to say that the session is idle.
        answers_last_since=(1, 18, 33),
        witnessed=("model", "effort"),
        translations={"high": ("16000 tokens",), "max": ("31999 tokens",)},
        cost_carries_over=True,
        # It gives this for any failure to read a session, and no more detail.
        lost_session='"service": "session"',
        reads_tool_output=True,
        counts_last_request=True,
    )

    def variables_for(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        # A repository's opencode.json beats these variables, and these settings beat that.
        places = {
            f"{name.upper()}_BASE_URL": ("provider", name, "options", "baseURL")
            for name in ("openai", "anthropic")
        }
        return endpoints.as_settings(environment, "OPENCODE_CONFIG_CONTENT", places)

    def read_update(self, update: Update) -> Iterable[Sign]:
        if type(update) is ToolCallUpdate:
            task = dig(update.raw_output, "metadata")
            parts = [text_or_none(dig(task, "model", key)) for key in ("providerID", "modelID")]
            if all(parts) and (subagent := text_or_none(task.get("sessionId"))):
                yield RanOn("model", "{}/{}".format(*parts), subagent)
                yield Delegated(subagent)
