import pytest

from acp_session import (
    NegotiationError,
    StoreError,
    Timeouts,
    TurnError,
    open_session,
    read_offers,
)
from tests.support import misbehaving as agents
from tests.support.stores import Unreliable

pytestmark = pytest.mark.anyio


@pytest.fixture
async def store(tmp_path):
    async with Unreliable(tmp_path / "db") as store:
        yield store


def efforts(offers):
    return {m.id: m.efforts and [effort.id for effort in m.efforts] for m in offers.models}


async def test_the_record_is_saved_after_negotiation_each_turn_and_the_close(scripted, store):
    async with scripted(agents.Drifts).open(
        model="large", on_drift="record", store=store
    ) as session:
        assert await store.list_records() == [session.record]
        await session.prompt("ping")
        assert await store.list_records() == [session.record]
    assert (await store.find_record(session.id)).changes == session.record.changes != ()


async def test_a_failed_negotiation_still_teaches_what_it_saw(agent, store):
    with pytest.raises(NegotiationError):
        await agent.run(model="plain", effort="high", store=store)
    assert efforts(await store.offers("scripted")) == {
        "small": ["low", "medium"],
        "large": None,
        "plain": (),
    }
    assert await store.list_records() == []


async def test_an_argv_teaches_no_configuration(agent, store):
    async with open_session(agent.argv, store=store) as session:
        assert session.offers.models
    assert (await store.offers("scripted")).models == ()
    assert (await store.list_records())[0].configuration is None


async def test_learned_offers_never_refuse_a_run(agent, scripted, store):
    await agent.run(store=store)
    assert (await scripted(efforts={"new": []}).run(model="new", store=store)).text == "pong"
    assert efforts(await store.offers("scripted")) == {"new": ()}


@pytest.mark.parametrize(
    ("state", "words"), [("down", "the disk is gone"), ("stuck", "did not answer")]
)
async def test_a_failed_first_save_fails_the_start(agent, store, state, words):
    store.state = state
    with pytest.raises(StoreError, match=words):
        await agent.run(store=store, timeouts=Timeouts(request=0.3 if state == "stuck" else 30))
    assert "session/prompt" not in agent.methods


async def test_a_later_failure_interrupts_nothing_and_is_raised_at_the_close(agent, store):
    replies = []
    with pytest.raises(StoreError, match="the disk is gone"):
        async with agent.open(store=store) as session:
            store.state = "down"
            replies += [(await session.prompt("ping")).text for _ in range(2)]
    assert replies == ["pong", "pong"]


async def test_a_failure_that_no_longer_stands_is_not_raised(agent, store):
    async with agent.open(store=store) as session:
        store.state = "down"
        await session.configure(model="large")
        store.state = "up"
    assert (await store.find_record(session.id)).model.passed == "large"


async def test_a_stores_failure_hides_no_other_error(scripted, store):
    with pytest.raises(TurnError):
        async with scripted(agents.FailsInData).open(store=store) as session:
            store.state = "down"
            await session.prompt("ping")


async def test_reading_offers_walks_the_models_and_sends_no_prompt(scripted, store):
    agent, progress = scripted(agents.RefusesWhatItOffers, refused=["plain"]), []
    runtime = agent.runtime(model="withdrawn", effort="high")
    offers = await read_offers(
        runtime, store=store, on_progress=lambda *count: progress.append(count)
    )
    assert efforts(offers) == {
        "small": ["low", "medium"],
        "large": ["low", "medium", "high", "xhigh"],
        "plain": None,
    }
    assert (await store.offers("scripted"), await store.list_records()) == (offers, [])
    assert (progress, "session/prompt" in agent.methods) == ([(1, 3), (2, 3), (3, 3)], False)


async def test_without_sign_in_offers_come_from_session_options(scripted, store):
    await read_offers(scripted(agents.WantsSignIn).runtime(), store=store)
    assert efforts(await store.offers("scripted")) == {
        "small": ["low", "medium"],
        "large": None,
        "plain": None,
    }
