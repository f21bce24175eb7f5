import json

import pytest
from click.testing import CliRunner

from acp_session.cli.main import main


@pytest.fixture
def cli():
    def invoke(*arguments, **keywords):
        words = [str(argument) for argument in arguments]
        return CliRunner().invoke(
            main, words, prog_name="acp-session", catch_exceptions=False, **keywords
        )

    return invoke


@pytest.fixture
def configure(tmp_path):
    """Makes a scripted agent the configuration `scripted` in the user's own file."""

    def write(agent, more=""):
        path = tmp_path / "config/acp-session/config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        kind = '{ name = "scripted", settle = 0 }'
        path.write_text(
            f"[configurations.scripted]\nkind = {kind}\ncommand = {json.dumps(agent.argv)}\n{more}"
        )
        return agent

    return write
