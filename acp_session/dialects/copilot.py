"""GitHub Copilot CLI."""

from acp_session.dialects.base import Dialect, Quirks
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
        agent_names=("Copilot",),
        modes=("agent", "plan", "autopilot"),
    )
