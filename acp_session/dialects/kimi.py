"""Kimi Code CLI."""

from collections.abc import Iterable

from acp_session.dialects.base import Dialect, Quirks
from acp_session.dialects.reasons import diagnose
from acp_session.dialects.signs import Retrying, Sign
from acp_session.protocol.updates import Notice, Update
from acp_session.values.kinds import Kind


class Kimi(Dialect):
    """It tells of each retry in a notice."""

    kind = Kind(
        name="kimi",
        command=("kimi", "acp"),
        variables=("KIMI_CODE_*", "KIMI_API_KEY", "KIMI_BASE_URL", "KIMI_OAUTH_HOST"),
        # By its own account, `yolo` may still ask before a sensitive action.
        full_access_mode="auto",
        settle=0,
        install="npm install -g @moonshot-ai/kimi-code",
    )
    quirks = Quirks(
        agent_names=("Kimi Code CLI",),
        modes=("default", "plan", "auto", "yolo"),
    )

    def read_update(self, update: Update) -> Iterable[Sign]:
        if type(update) is Notice and "retrying" in update.title:
            yield Retrying(diagnose(update.description or ""))
