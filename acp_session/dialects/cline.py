"""Cline."""

from acp_session.dialects.base import Dialect, Quirks
from acp_session.values.kinds import Kind


class Cline(Dialect):
    """Left to itself it runs sessions in a daemon, which loses pins and a provider's errors."""

    kind = Kind(
        name="cline",
        command=("cline", "--acp"),
        variables=(
            *("CLINE_DIR", "CLINE_DATA_DIR", "CLINE_API_KEY", "CLINE_API_BASE_URL"),
            *("CLINE_PROVIDER*", "CLINE_MODEL", "CLINE_NO_AUTO_UPDATE"),
        ),
        env={"CLINE_SESSION_BACKEND_MODE": "local"},
        full_access_options={"auto_approve": True},
        settle=0,
        install="npm install -g cline",
    )
    quirks = Quirks(
        agent_names=("cline",),
        modes=("act", "plan"),
    )
