"""The setups again: behind launchers, behind a command that hides one, and on other releases."""

from dataclasses import replace

import pytest

from acp_session.dialects import KINDS
from tests.agents.setups import SETUPS, play
from tests.agents.stage import Stage
from tests.live.lab import INSTALLED, open_lab

pytestmark = [pytest.mark.live, pytest.mark.anyio]


@pytest.mark.parametrize("name", SETUPS)
@pytest.mark.parametrize("place", ["container", "remote-busybox"])
async def test_behind_a_launcher_all_that_is_prevented_or_caught_here_is_too(place, name):
    with open_lab(place) as lab:
        assert await play(Stage(lab, False), name, SETUPS[name]) == SETUPS[name].ends


# There Haiku has no efforts, and Gemini CLI cannot resume a session within its first minute.
@pytest.mark.parametrize("name", sorted(SETUPS.keys() - {"haiku in plan mode", "plain turns"}))
async def test_on_releases_that_are_three_months_old(name):
    with open_lab(installed=INSTALLED / "older") as lab:
        assert await play(Stage(lab, False), name, SETUPS[name]) == SETUPS[name].ends


@pytest.mark.parametrize("name", ["review", "review model", "model overrides", "extra body"])
async def test_on_still_older_releases_no_verdict_is_wrong(name):
    with open_lab(installed=INSTALLED / "oldest") as lab:
        assert await play(Stage(lab, False), name, SETUPS[name]) in ("drifts", "unproven")


@pytest.mark.parametrize("name", ["review model", "extra body", "redefined id", "plain turns"])
async def test_behind_a_launcher_that_is_hidden_in_the_command_nothing_holds(name):
    setup = SETUPS[name]
    with open_lab("container") as lab:
        env = lab.environment(setup.kind).items()
        variables = [word for pair in env if pair[0] != "HOME" for word in ("--setenv", *pair)]
        command = [*lab.launcher, *variables, *KINDS[setup.kind].command]
        lab.launcher = None
        hidden = replace(setup, runtime={"command": command, "env": {"HOME": "/nowhere"}})
        assert await play(Stage(lab, False), name, hidden) == "unproven"
