"""The stand-in of `acp_session.testing`, which is the `demo` kind."""

import sys

from acp_session.dialects.base import Dialect
from acp_session.dialects.codex import Codex


class Demo(Dialect):
    """It offers what Codex does, so its models are asked for in the same way."""

    kind = Codex.kind.model_copy(
        update={
            "name": "demo",
            # -P: it starts in the session's directory, whose files must not shadow our modules.
            "command": (sys.executable, "-P", "-m", "acp_session.testing.demo"),
            "variables": ("PYTHONPATH",),
            "install": None,
        }
    )
    agent_names = ("acp-session stand-in",)


DIALECT = Demo
