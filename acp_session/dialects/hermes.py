"""Hermes Agent."""

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect, Quirks
from acp_session.values.kinds import Kind


class Hermes(Dialect):
    """It sends a provider's error as its answer, and opens a new session for a lost one."""

    kind = Kind(
        name="hermes",
        command=("hermes-acp",),
        # Not OpenRouter's key: with it, some of another provider's models are sent there.
        variables=(
            *("HERMES_HOME", "NOUS_API_KEY", "NOUS_BASE_URL", "CUSTOM_API_KEY", "CUSTOM_BASE_URL"),
            *(*clouds.OPENAI, *clouds.ANTHROPIC),
        ),
        error_pattern=r"(HTTP [45]\d\d|API call failed after \d+ retries): .*",
        takes_effort=False,
        settle=0,
        install='uv tool install "hermes-agent[acp]"',
    )
    quirks = Quirks(
        agent_names=("hermes-agent",),
        modes=("default", "accept_edits", "dont_ask"),
        resumed_id=("_meta", "hermes", "sessionProvenance", "acpSessionId"),
        switch_replies={"/model": r"Model switched to: (\S+)"},
    )
