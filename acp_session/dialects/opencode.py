"""OpenCode."""

from acp_session.dialects import clouds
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
            *("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
            *("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "OPENROUTER_API_KEY"),
            *("AZURE_API_KEY", "AZURE_RESOURCE_NAME", "AZURE_COGNITIVE_SERVICES_*"),
            *("AWS_BEARER_TOKEN_BEDROCK", *clouds.AWS_REGION, "GOOGLE_VERTEX_*"),
        ),
        variables_with={"GOOGLE_VERTEX_PROJECT": clouds.GOOGLE_CLOUD},
        install="npm install -g opencode-ai",
    )
    agent_names = ("OpenCode",)


DIALECT = OpenCode
