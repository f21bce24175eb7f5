"""Gemini CLI."""

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect
from acp_session.values.kinds import Kind


class Gemini(Dialect):
    """It has no efforts, and lists its models in the old way."""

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
    agent_names = ("gemini-cli",)
    lost_session = "invalid session identifier|no previous sessions"


DIALECT = Gemini
