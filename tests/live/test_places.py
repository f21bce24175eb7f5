"""The four main agents in a container and over ssh."""

import shutil

import pytest

from acp_session import allow_all, open_session
from tests.live.endurance import working_in
from tests.live.lab import open_lab
from tests.live.test_agents import RUNS
from tests.support.harness import until

pytestmark = [pytest.mark.live, pytest.mark.anyio]


@pytest.mark.parametrize("place", ["container", "remote", "container-busybox", "remote-busybox"])
@pytest.mark.parametrize("kind", RUNS)
async def test_an_agent_negotiates_runs_a_tool_is_cancelled_and_resumes(kind, place):
    asked, received = RUNS[kind]
    with open_lab(place) as lab:
        mode = "full-access" if kind == "codex" else None
        runtime, given = lab.runtime(kind), {"cwd": lab.cwd_there, "permissions": allow_all}
        lab.have_the_model_run(kind, "touch made", asking=False)
        async with open_session(runtime, mode=mode, **asked, **given) as first:
            await first.prompt("the word is marzipan")
            assert (lab.cwd / "made").exists()
            lab.provider.script.append({"stall": 30})
            async with first.stream("ping") as turn:
                await until(lambda: not lab.provider.script)
            assert turn.reply.cancelled_by == "client"
        assert working_in(lab.cwd_there) == []
        async with open_session(runtime, resume=first.record) as second:
            assert (await second.prompt("ping")).text == "pong"
        assert (set(lab.turns()), "marzipan" in lab.last_request()) == ({received}, True)


@pytest.mark.parametrize("place", ["container", "remote"])
async def test_codex_signs_in_with_a_key_in_a_new_home_as_the_recipes_have_it(place):
    with open_lab(place) as lab:
        shutil.rmtree(lab.home / ".codex")
        runtime = lab.runtime("codex", auth="api-key", mode="full-access")
        async with open_session(runtime, cwd=lab.cwd_there, model="gpt-5.5") as session:
            assert session.record.model.effective == "gpt-5.5"
