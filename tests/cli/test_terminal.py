import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

from tests.support import misbehaving as agents

ESCAPES = "\x1b]0;owned\x07\x1b[2J\x9b2J\r"


def on_a_terminal(*arguments, **variables):
    screen, terminal = pty.openpty()
    env = os.environ | {"COLUMNS": "80", "TERM": "xterm-256color", "NO_COLOR": ""} | variables
    shown = b""
    with subprocess.Popen(
        [sys.executable, "-m", "acp_session", *arguments], stdout=terminal, stderr=terminal, env=env
    ):
        os.close(terminal)
        with suppress(OSError):
            while data := os.read(screen, 4096):
                shown += data
    os.close(screen)
    return shown.decode()


def test_on_a_terminal_a_models_name_stays_text_and_tables_fit(configure, scripted):
    configure(
        scripted(
            efforts={
                "<b>[1m]": ["[red]low"],
                f"a{ESCAPES}b": [],
                "long-" * 20: [f"effort-{n}" for n in range(12)],
            }
        )
    )
    shown = on_a_terminal("offers", "scripted", "--refresh", NO_COLOR="1")
    assert "scripted: setting the model" in shown
    assert not re.search(r"owned|\x1b\[2J|\x9b|\x1b\[(\d+;)*3\d", shown)
    table = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", shown).rpartition("\rmodel")[2]
    assert ("<b>[1m]" in table, "[red]low" in table, "effort-11" in table) == (True, True, True)
    assert max(map(len, table.splitlines())) <= 80


def test_no_escape_reaches_the_screen_even_split_across_chunks(cli, configure, scripted):
    configure(
        scripted(
            agents.Says, texts=["a", ESCAPES, "\x1b", "[31m", "b"], efforts={ESCAPES + "m": []}
        )
    )
    for arguments in (
        ["run", "scripted", "hi"],
        ["check", "scripted", "-m", "x"],
        ["sessions"],
        ["run", "scripted", "hi", "--json"],
    ):
        assert not re.search("[\x1b\x07\x9b\r]", cli(*arguments, color=True).output)
