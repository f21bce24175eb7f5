"""OpenCode."""

from acp_session.dialects.base import Dialect
from acp_session.values.kinds import Kind


class OpenCode(Dialect):
    """It runs any provider's models, as `provider/model`."""

    kind = Kind(
        name="opencode",
        command=("opencode", "acp"),
        any_provider=True,
        variables=(
            "OPENCODE_*",
            "ANTHROPIC_API_KEY",
            "GEMINI_API_KEY",
            "GOOGLE_GENERATIVE_AI_API_KEY",
            "OPENAI_API_KEY",
            "OPENROUTER_API_KEY",
        ),
        install="npm install -g opencode-ai",
    )
    agent_names = ("OpenCode",)


DIALECT = OpenCode
