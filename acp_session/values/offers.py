"""What a runtime offers, and how two sightings of it are merged."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Self

from pydantic import AwareDatetime

from acp_session.values.base import Value

_NEVER = datetime.min.replace(tzinfo=UTC)


class EffortOffer(Value):
    """An effort that a model offers."""

    id: str
    name: str


class ModelOffer(Value):
    """A model on offer. `efforts` is `()` if it has none, and `None` if they were not seen yet."""

    id: str
    name: str
    seen_at: AwareDatetime | None = None
    efforts: tuple[EffortOffer, ...] | None = None
    efforts_seen_at: AwareDatetime | None = None


class Offers(Value):
    """The models of one configuration, or of all of a kind's, in the agent's order."""

    configuration: str | None = None
    kind: str | None = None
    models: tuple[ModelOffer, ...] = ()
    seen_at: AwareDatetime | None = None

    def model(self, id: str) -> ModelOffer | None:
        """The model with exactly this id."""
        return next((model for model in self.models if model.id == id), None)

    def learn(self, seen: Self) -> Self:
        """These offers after another sighting of the same configuration.

        The newer model list replaces the older, and each model still listed keeps the efforts that
        were seen last. Sightings may arrive in any order.
        """
        older, newer = sorted((self, seen), key=_age)
        if older.kind != newer.kind:
            return newer
        earlier = {model.id: model for model in older.models}
        models = tuple(_with_latest_efforts(model, earlier.get(model.id)) for model in newer.models)
        return newer.model_copy(update={"models": models})

    @classmethod
    def of_kind(cls, kind: str, configurations: Iterable[Self]) -> Self:
        """Every model and effort that any of a kind's configurations offers."""
        newest_first = sorted(configurations, key=_age, reverse=True)
        models: dict[str, ModelOffer] = {}
        for offers in newest_first:
            for model in offers.models:
                models[model.id] = _with_all_efforts(models.get(model.id, model), model)
        seen_at = newest_first[0].seen_at if newest_first else None
        return cls(kind=kind, models=tuple(models.values()), seen_at=seen_at)


def _age(offers: Offers) -> datetime:
    return offers.seen_at or _NEVER


def _efforts_age(model: ModelOffer) -> tuple[bool, datetime]:
    return model.efforts is not None, model.efforts_seen_at or _NEVER


def _with_latest_efforts(model: ModelOffer, other: ModelOffer | None) -> ModelOffer:
    if other is None or _efforts_age(other) <= _efforts_age(model):
        return model
    return model.model_copy(
        update={"efforts": other.efforts, "efforts_seen_at": other.efforts_seen_at}
    )


def _with_all_efforts(model: ModelOffer, other: ModelOffer) -> ModelOffer:
    if other is model or other.efforts is None:
        return model
    efforts = {effort.id: effort for effort in (*(model.efforts or ()), *other.efforts)}
    latest = _with_latest_efforts(model, other)
    return latest.model_copy(update={"efforts": tuple(efforts.values())})
