"""pi, through the bridge `pi-acp`."""

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect, Quirks
from acp_session.values.kinds import Kind


class Pi(Dialect):
    """It never asks, and says nothing of a provider's error: the turn is merely empty."""

    kind = Kind(
        name="pi",
        command=("pi-acp",),
        any_provider=True,
        variables=(
            *("PI_CODING_AGENT_DIR", "PI_ACP_PI_COMMAND", "PI_OFFLINE", "PI_TELEMETRY"),
            *(*clouds.OPENAI, *clouds.ANTHROPIC, "GEMINI_API_KEY", "OPENROUTER_API_KEY"),
        ),
        full_access_options={},
        # It says that it is resuming even when every try has failed.
        error_pattern=r"(Retrying \(attempt [^)]*\)\.\.\.\s*)+Retry finished, resuming\.",
        # A banner trails the opening of a session.
        settle=0.1,
        install="npm install -g @earendil-works/pi-coding-agent pi-acp",
    )
    quirks = Quirks(
        agent_names=("pi-acp",),
        lost_session="unknown sessionId",
    )
