"""Goose."""

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect, Quirks
from acp_session.values.kinds import Kind


class Goose(Dialect):
    """It sends a provider's error as its answer, and learns its models only after opening."""

    kind = Kind(
        name="goose",
        command=("goose", "acp"),
        variables=(
            *("GOOSE_PATH_ROOT", "GOOSE_DISABLE_KEYRING", "GOOSE_PROVIDER", "GOOSE_MODEL"),
            *(*clouds.OPENAI, "OPENAI_HOST", "OPENAI_BASE_PATH"),
            *(*clouds.ANTHROPIC, "ANTHROPIC_HOST"),
        ),
        full_access_mode="auto",
        error_pattern=r"Ran into this error: .*Please retry if you think this is a transient.*",
        settle=0,
        install="npm install -g @aaif/goose-acp",
    )
    quirks = Quirks(
        agent_names=("goose",),
        modes=("auto", "approve", "smart_approve", "chat"),
        late_models=5,
    )
