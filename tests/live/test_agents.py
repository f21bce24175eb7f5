import json
import os
import subprocess
import sys

import anyio
import pytest

from acp_session import SessionRecord, TurnError, allow_all, open_session, read_offers
from acp_session.errors import SignInRequiredError
from acp_session.testing import Transcript, demo_offers
from tests.live import endurance, fidelity
from tests.live.lab import INSTALLED
from tests.support.scenarios import SCENARIOS

pytestmark = [pytest.mark.live, pytest.mark.anyio]
BRIDGES = ["codex", "claude-code"]
ASKING_MODE = {"codex": "read-only", "claude-code": "default"}
RUNS = {
    "codex": ({"model": "6.1 sol", "effort": "high"}, ("gpt-6.1-sol", "high")),
    "claude-code": ({"model": "opus", "effort": "high"}, ("claude-opus-5-5", "high")),
    "gemini": ({"model": "2.5-pro"}, ("gemini-2.5-pro", None)),
    "opencode": ({"model": "gpt-5.5", "effort": "high"}, ("gpt-5.5", "high")),
}


def command_line(lab, command, kind, *arguments, path=None):
    env = lab.environment(kind) | ({"PATH": path} if path else {})
    argv = [sys.executable, "-m", "acp_session", command, kind, *arguments]
    return subprocess.run(argv, env=env, cwd=lab.cwd, capture_output=True, text=True, timeout=120)


def flags(asked):
    return [f"--{name}={value}" for name, value in asked.items()]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("kind", RUNS)
def test_the_provider_receives_what_the_api_asked_for(lab, kind, backend):
    async def run():
        async with open_session(lab.runtime(kind), cwd=lab.cwd, **RUNS[kind][0]) as session:
            return await session.prompt("ping")

    assert (anyio.run(run, backend=backend).text, lab.turns()) == ("pong", [RUNS[kind][1]])


@pytest.mark.parametrize("kind", RUNS)
def test_the_provider_receives_what_the_command_line_asked_for(lab, kind):
    done = command_line(lab, "run", kind, "ping", *flags(RUNS[kind][0]))
    assert (done.returncode, done.stdout, lab.turns()) == (0, "pong\n", [RUNS[kind][1]])


@pytest.mark.parametrize(
    ("kind", "asked", "offered"),
    [
        ("codex", {"model": "gpt-5.5", "effort": "ultra"}, "low, medium, high, xhigh."),
        ("claude-code", {"model": "nope-9"}, "default, opus, fable, sonnet, haiku."),
    ],
)
def test_what_is_not_offered_exits_3_and_nothing_runs(lab, kind, asked, offered):
    done = command_line(lab, "run", kind, "ping", *flags(asked))
    assert (done.returncode, offered in done.stderr, lab.provider.seen) == (3, True, [])


@pytest.mark.parametrize("allowed", [True, False])
@pytest.mark.parametrize("kind", BRIDGES)
async def test_a_tool_runs_only_if_it_is_allowed(lab, kind, allowed):
    lab.have_the_model_run(kind, "touch made")
    policy = allow_all if allowed else None
    async with open_session(
        lab.runtime(kind), cwd=lab.cwd, mode=ASKING_MODE[kind], permissions=policy
    ) as session:
        reply = await session.prompt("ping")
    assert ((lab.cwd / "made").exists(), not reply.refused_permissions) == (allowed, allowed)


@pytest.mark.parametrize("kind", BRIDGES)
async def test_a_resumed_session_has_its_settings_and_its_history(lab, kind):
    asked, received = RUNS[kind]
    async with open_session(
        lab.runtime(kind),
        cwd=lab.cwd,
        mode=ASKING_MODE[kind],
        system_prompt="Speak as a pirate",
        **asked,
    ) as first:
        await first.prompt("the word is marzipan")
    record = SessionRecord.model_validate_json(first.record.model_dump_json())
    async with open_session(lab.runtime(kind), resume=record) as second:
        assert (await second.prompt("ping")).text == "pong"
    assert (lab.turns(), second.record.mode.effective) == ([received] * 2, ASKING_MODE[kind])
    assert ("marzipan" in lab.last_request(), "pirate" in lab.last_request()) == (True, True)


@pytest.mark.parametrize("kind", BRIDGES)
async def test_a_providers_refusal_fails_the_turn_and_not_the_next(lab, kind):
    asked, (model, _) = RUNS[kind]
    lab.provider.refuse[model] = 400
    async with open_session(lab.runtime(kind), cwd=lab.cwd, **asked) as session:
        with pytest.raises(TurnError, match=f"model {model} is not available"):
            await session.prompt("ping")
        lab.provider.refuse.clear()
        assert (await session.prompt("ping")).text == "pong"


@pytest.mark.parametrize("command", ["/model haiku", "/effort low"])
async def test_a_slash_command_is_drift_and_the_next_turn_is_back_on_its_pins(lab, command):
    asked, received = RUNS["claude-code"]
    async with open_session(lab.runtime("claude-code"), cwd=lab.cwd, **asked) as session:
        with pytest.raises(TurnError, match="drifted"):
            await session.prompt(command)
        await session.prompt("ping")
    assert lab.turns()[-1] == received


@pytest.mark.parametrize(
    ("kind", "model", "received"),
    [
        ("codex", "gpt-5.5", "gpt-5.5"),
        ("claude-code", "sonnet", "claude-sonnet-5-5"),
        ("opencode", "gpt-5.4", "gpt-5.4"),
    ],
)
async def test_configure_keeps_the_effort_at_the_provider(lab, kind, model, received):
    async with open_session(lab.runtime(kind), cwd=lab.cwd, **RUNS[kind][0]) as session:
        await session.prompt("ping")
        await session.configure(model=model)
        await session.prompt("ping")
    assert lab.turns()[-1] == (received, "high")


def test_offers_are_learned_from_a_failed_start_and_completed_by_a_refresh(lab):
    def efforts(*arguments, **keywords):
        listed = json.loads(
            command_line(lab, "offers", "codex", "--json", *arguments, **keywords).stdout
        )
        return {model["id"]: model["efforts"] for model in listed["offers"]["models"]}

    assert command_line(lab, "run", "codex", "ping", "-m", "nope").returncode == 3
    assert len(efforts(path=os.defpath)) == 12
    refreshed = efforts("--refresh")
    assert (len(refreshed["gpt-6.3-astra"]), len(refreshed["gpt-5.5"])) == (7, 4)
    assert refreshed == {m.id: m.model_dump(mode="json")["efforts"] for m in demo_offers().models}
    assert lab.provider.seen == []


async def test_codex_is_signed_in_only_on_request_and_lists_its_offers_without(lab):
    lab.write(".codex/config.toml", "check_for_update_on_startup = false")
    with pytest.raises(SignInRequiredError, match="api-key"):
        async with open_session(lab.runtime("codex"), cwd=lab.cwd):
            pass
    offers = await read_offers(lab.runtime("codex"), cwd=lab.cwd)
    assert (len(offers.models), sum(model.efforts is not None for model in offers.models)) == (
        12,
        1,
    )
    assert not (lab.home / ".codex/auth.json").exists()
    async with open_session(lab.runtime("codex", auth="api-key"), cwd=lab.cwd, model="gpt-5.5"):
        assert (lab.home / ".codex/auth.json").exists()


@pytest.mark.parametrize("kind", BRIDGES)
async def test_closing_during_a_tool_leaves_no_process_and_the_conversation_whole(kind):
    assert await endurance.close_during_a_tool(kind) == {"left": [], "whole": True}


@pytest.mark.parametrize("kind", RUNS)
async def test_a_sample_of_what_is_offered_is_what_runs(kind):
    tally = await fidelity.check(kind, sample=3)
    assert (tally.faults, tally.turns) == ([], 6)


def test_every_message_that_we_send_is_valid_acp():
    schema = json.loads(
        (INSTALLED / "node_modules/@agentclientprotocol/sdk/schema/v1/schema.json").read_text()
    )
    unchecked = set()
    for scenario in SCENARIOS.values():
        unchecked |= Transcript.load(scenario.path).check(schema, senders=["client"])
    assert unchecked == {"session/set_model"}
