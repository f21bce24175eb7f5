"""The tests that every store must pass."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import anyio

from acp_session.store.base import Store
from acp_session.values.offers import EffortOffer, ModelOffer, Offers
from acp_session.values.record import SessionRecord, Setting

OpenStore = Callable[[str], Store]


class StoreContract:
    """Subclass it as `Test...`, mark that `pytest.mark.anyio`, and supply a fixture `open_store`.

    The fixture is a function from a scope to a `Store`, on a database that is empty for each test.
    """

    async def test_a_record_comes_back_whole(self, open_store: OpenStore) -> None:
        record = _record("r1", labels={"team": "é'; -- %s ? \0"})
        await open_store("a").save_record(record)
        assert await open_store("a").find_record("r1") == record
        assert await open_store("a").find_record("r2") is None

    async def test_the_latest_state_of_a_record_wins(self, open_store: OpenStore) -> None:
        store, first = open_store("a"), _record("r1")
        later = first.model_copy(update={"updated_at": _time(9), "usage_models": ("m",)})
        for record in (first, later, first):
            await store.save_record(record)
        assert await store.list_records() == [later]

    async def test_a_session_id_finds_its_newest_record(self, open_store: OpenStore) -> None:
        store = open_store("a")
        for record in (_record("old", at=1), _record("new", at=3), _record("middle", at=2)):
            await store.save_record(record)
        assert await store.find_record("session") == _record("new", at=3)

    async def test_records_are_listed_newest_first(self, open_store: OpenStore) -> None:
        store = open_store("a")
        for at in (2, 4, 1, 3):
            await store.save_record(_record(f"r{at}", at=at))
        assert [record.id for record in await store.list_records(3)] == ["r4", "r3", "r2"]

    async def test_nothing_is_offered_before_a_run(self, open_store: OpenStore) -> None:
        assert (await open_store("a").offers("one")).models == ()
        assert (await open_store("a").offers_by_kind("codex")).models == ()

    async def test_a_newer_list_replaces_and_efforts_stay(self, open_store: OpenStore) -> None:
        store = open_store("a")
        await store.learn(_offers({"kept": ["low"], "plain": [], "gone": ["low"]}, at=1))
        await store.learn(_offers({"new": None, "kept": None, "plain": None}, at=2))
        assert _efforts(await store.offers("one")) == {"new": None, "kept": ["low"], "plain": []}

    async def test_a_late_sighting_adds_efforts_only(self, open_store: OpenStore) -> None:
        store = open_store("a")
        await store.learn(_offers({"m": None, "n": ["high"]}, at=2))
        await store.learn(_offers({"m": ["low"], "n": ["low"], "gone": None}, at=1))
        assert _efforts(await store.offers("one")) == {"m": ["low"], "n": ["high"]}

    async def test_offers_are_merged_by_kind(self, open_store: OpenStore) -> None:
        store = open_store("a")
        await store.learn(_offers({"m": ["low"], "n": None}, at=2))
        await store.learn(_offers({"m": ["high"], "o": []}, at=1, configuration="two"))
        await store.learn(_offers({"opus": None}, configuration="three", kind="claude-code"))
        merged = _efforts(await store.offers_by_kind("codex"))
        assert merged == {"m": ["low", "high"], "n": None, "o": []}
        assert _efforts(await store.offers_by_kind("claude")) == {"opus": None}

    async def test_learning_at_once_loses_nothing(self, open_store: OpenStore) -> None:
        models = [f"m{number}" for number in range(8)]
        async with anyio.create_task_group() as tasks:
            for at, seen in enumerate(models):
                offers = _offers({m: ["low"] if m == seen else None for m in models}, at=at)
                tasks.start_soon(open_store("a").learn, offers)
        assert _efforts(await open_store("a").offers("one")) == {m: ["low"] for m in models}

    async def test_scopes_do_not_see_each_other(self, open_store: OpenStore) -> None:
        ours, theirs = open_store("a"), open_store("b")
        await ours.save_record(_record("r1"))
        await ours.learn(_offers({"m": None}))
        assert (ours.scope, theirs.scope) == ("a", "b")
        assert await theirs.find_record("r1") is await theirs.find_record("session") is None
        assert await theirs.list_records() == []
        assert (await theirs.offers("one")).models == ()
        assert (await theirs.offers_by_kind("codex")).models == ()

        await theirs.save_record(_record("r1", at=5))
        await theirs.learn(_offers({"other": None}, at=5))
        assert await ours.find_record("r1") == _record("r1")
        assert _efforts(await ours.offers("one")) == {"m": None}


def _time(second: int) -> datetime:
    return datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=second)


def _record(id: str, *, at: int = 0, labels: dict[str, str] | None = None) -> SessionRecord:
    return SessionRecord(
        id=id,
        session_id="session",
        created_at=_time(at),
        updated_at=_time(at),
        cwd="/project",
        labels=labels or {},
        model=Setting(requested="M", source="call", passed="m", matched_by="id"),
    )


def _offers(
    efforts: dict[str, list[str] | None],
    *,
    at: int = 0,
    configuration: str = "one",
    kind: str = "codex",
) -> Offers:
    models = tuple(
        ModelOffer(
            id=id,
            name=id.title(),
            seen_at=_time(at),
            efforts=None if its is None else tuple(EffortOffer(id=e, name=e) for e in its),
            efforts_seen_at=None if its is None else _time(at),
        )
        for id, its in efforts.items()
    )
    return Offers(configuration=configuration, kind=kind, models=models, seen_at=_time(at))


def _efforts(offers: Offers) -> dict[str, list[str] | None]:
    return {
        model.id: None if model.efforts is None else [effort.id for effort in model.efforts]
        for model in offers.models
    }
