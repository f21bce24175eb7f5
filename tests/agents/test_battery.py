"""The same checks on all twelve agents. docs/agents.md has the results."""

import uuid
from typing import NamedTuple

import pytest

from acp_session import (
    AgentError,
    ConfigurationError,
    NegotiationError,
    Timeouts,
    TurnError,
    connect,
    read_offers,
)
from acp_session.kind_names import KIND_NAMES
from tests.live.endurance import living_in


class Pins(NamedTuple):
    """What is asked for, and the provider's id for that model."""

    model: str
    effort: str | None = None
    wire: str | None = None

    @property
    def asks(self):
        return {"model": self.model, "effort": self.effort}


WITH_EFFORTS = Pins("gpt-5.4", "high"), Pins("gpt-5.2", "low")
WITHOUT = Pins("gpt-5.4"), Pins("gpt-5.2")
AGENTS = {
    "codex": (Pins("gpt-6.1-sol", "xhigh"), Pins("gpt-6-sol", "medium")),
    "claude-code": (
        Pins("sonnet", "high", "claude-sonnet-5-5"),
        Pins("opus", "low", "claude-opus-5-5"),
    ),
    "gemini": (Pins("gemini-2.5-pro"), Pins("gemini-3.8-flash")),
    "opencode": WITH_EFFORTS,
    "copilot": WITHOUT,
    "kimi": WITH_EFFORTS,
    "qwen": WITH_EFFORTS,
    "goose": WITH_EFFORTS,
    "cline": WITHOUT,
    "pi": WITH_EFFORTS,
    "vibe": WITH_EFFORTS,
    "hermes": WITHOUT,
}
# pi's log proves only the model, and these checks also pin its effort.
PROVED = ("codex", "claude-code", "gemini", "opencode", "copilot", "kimi")
pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("kind", AGENTS)]


@pytest.fixture(autouse=True)
def nothing_is_left_running(stage):
    yield
    assert not stage.lab or living_in(stage.lab.home) == []


async def runs_on(stage, session, pins):
    stage.provider.seen.clear()
    assert (await session.prompt("ping")).text == "pong"
    is_proved = session.record.kind in PROVED
    assert session.record.last_turn.verdict == ("held" if is_proved else "unproven")
    if stage.lab:
        ran = {(model, pins.effort and effort) for model, effort in stage.lab.turns()}
        assert ran == {(pins.wire or pins.model, pins.effort)}


async def test_the_pins_hold_on_a_new_session_and_after_a_resume(stage, kind):
    pins, _ = AGENTS[kind]
    before = stage.lab and stage.lab.defaults()
    async with stage.open(kind, "battery", **pins.asks) as first:
        await runs_on(stage, first, pins)
    async with stage.open(kind, "battery", resume=first.record) as second:
        await runs_on(stage, second, pins)
    assert (second.record.effort.passed, second.record.turn_count) == (pins.effort, 2)
    assert before == (stage.lab and stage.lab.defaults())
    assert {*AGENTS, "demo"} == set(KIND_NAMES)


async def test_a_400_is_an_error(stage, kind):
    error = {"type": "invalid_request_error", "message": "Unknown parameter"}
    stage.provider.answer = lambda _: (400, {"type": "error", "error": error})
    async with stage.open(
        kind, "battery 400", timeouts=Timeouts(turn=60), **AGENTS[kind][0].asks
    ) as session:
        with pytest.raises(TurnError) as failure:
            await session.prompt("ping")
    without_a_status = {"opencode": "unknown", "kimi": "unknown", "cline": "unknown", "pi": "empty"}
    assert failure.value.reason == without_a_status.get(kind, "rejected")


@pytest.mark.unrecorded
async def test_the_pins_hold_after_configure_and_after_a_model_command(stage, kind):
    first, second = AGENTS[kind]
    async with stage.open(kind, "changed", **second.asks) as session:
        await runs_on(stage, session, second)
        await session.configure(**first.asks)
        await runs_on(stage, session, first)
        other = f"lab/{second.model}" if kind == "copilot" else second.model
        try:
            await session.prompt(f"/model {other}")
            drifted = False
        except TurnError as error:
            drifted = error.drifted
        await runs_on(stage, session, first)
    assert drifted is (kind in ("claude-code", "copilot", "qwen", "hermes"))


@pytest.mark.unrecorded
async def test_two_sessions_on_one_process_keep_their_own_pins(stage, kind):
    first, second = AGENTS[kind]
    async with (
        stage.open(kind, "two", opener=connect) as agent,
        agent.open_session(**first.asks) as one,
        agent.open_session(**second.asks) as other,
    ):
        for session, pins in ((one, first), (other, second), (one, first)):
            await runs_on(stage, session, pins)


@pytest.mark.unrecorded
async def test_what_is_not_offered_is_refused(stage, kind):
    pins, _ = AGENTS[kind]
    with pytest.raises(NegotiationError, match='offers no model "nope-9"'):
        await stage.open(kind, "junk", model="nope-9").__aenter__()
    if pins.effort is None:
        with pytest.raises((NegotiationError, ConfigurationError), match="no effort"):
            await stage.open(kind, "junk", model=pins.model, effort="high").__aenter__()
    assert stage.lab.turns() == []


@pytest.mark.unrecorded
async def test_a_lost_session_is_not_resumed(stage, kind):
    async with stage.open(kind, "lost", **AGENTS[kind][0].asks) as session:
        await session.prompt("ping")
    lost = session.record.model_copy(update={"session_id": str(uuid.uuid4())})
    with pytest.raises(AgentError) as failure:
        await stage.open(kind, "lost", resume=lost).__aenter__()
    assert failure.value.kind == "session_not_found"


@pytest.mark.unrecorded
async def test_reading_offers_changes_nothing(stage, kind):
    async def unpinned():
        async with stage.open(kind, "unpinned") as session:
            return [setting.effective for setting in (session.record.model, session.record.effort)]

    before = await unpinned(), stage.lab.defaults()
    assert len((await read_offers(stage.lab.runtime(kind), cwd=stage.lab.cwd)).models) >= 3
    assert (await unpinned(), stage.lab.defaults(), stage.lab.turns()) == (*before, [])


@pytest.mark.unrecorded
async def test_full_access_is_set_or_refused_clearly(stage, kind):
    trusting = {"host": {"GEMINI_CLI_TRUST_WORKSPACE": "true"}}
    try:
        async with stage.open(kind, "full", runtime=trusting, mode="full-access") as session:
            assert session.record.mode.passed or session.record.options or kind == "pi"
            refused = False
    except NegotiationError as error:
        refused = error.reason == "not_offered"
    assert refused is (kind in ("opencode", "hermes"))
