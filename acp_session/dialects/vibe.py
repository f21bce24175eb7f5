"""Mistral Vibe."""

from collections.abc import Iterable
from typing import Any

from acp_session.dialects.base import Dialect, PrivateHome, Quirks
from acp_session.dialects.reasons import diagnose
from acp_session.dialects.signs import Retrying, Sign
from acp_session.protocol.base import dig
from acp_session.values.kinds import Kind


class Vibe(Dialect):
    """It saves every set as the user's default, and drops the file's comments in doing so."""

    kind = Kind(
        name="vibe",
        command=("vibe-acp",),
        variables=("VIBE_HOME", "MISTRAL_API_KEY"),
        full_access_mode="auto-approve",
        settle=0,
        install="uv tool install mistral-vibe",
    )
    quirks = Quirks(
        agent_names=("@mistralai/mistral-vibe",),
        modes=("accept-edits", "ask", "auto-approve"),
        private_home=PrivateHome("VIBE_HOME", ".vibe", settings="config.toml", shared="logs"),
    )

    def read_notification(self, method: str, params: Any) -> Iterable[Sign]:
        if method == "_session/retrying":
            yield Retrying(diagnose(str(dig(params, "detail"))))
