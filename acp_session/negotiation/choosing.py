"""Learned offers as a picker's choices, with a saved setting placed among them."""

from collections.abc import Sequence
from typing import TypeVar

from acp_session.dialects import KINDS
from acp_session.negotiation.matching import match
from acp_session.values.choices import Choice, Choices, ModelChoice
from acp_session.values.offers import ModelOffer, Offers
from acp_session.values.roles import RUNTIME_DEFAULT, Exact, Settings, text_of

_Entry = TypeVar("_Entry", bound=Choice)


def choices_for(offers: Offers, saved: Settings | None = None) -> Choices:
    """What a picker shows. A saved value that is no longer offered is added, and marked so."""
    saved = saved or Settings()
    model, effort = (_unless_blank(request) for request in (saved.model, saved.effort))
    if not offers.models:
        return Choices(model=_text(model), effort=_text(effort))

    kind = KINDS.get(offers.kind or "")
    if kind and isinstance(model, str) and not offers.model(model):
        model = model.removeprefix(f"{kind.provider}/")
    entries = [_model_choice(offer) for offer in offers.models]
    model_id, models = _place(model, entries, ModelChoice, kind.brand if kind else None)

    effort_id = _text(effort)
    for at, choice in enumerate(models):
        if choice.id == model_id and choice.efforts is not None:
            effort_id, efforts = _place(effort, choice.efforts, Choice, None)
            models[at] = choice.model_copy(update={"efforts": tuple(efforts)})
    return Choices(models=tuple(models), model=model_id, effort=effort_id)


def _unless_blank(request: str | Exact | None) -> str | Exact | None:
    return request if request and text_of(request).strip() else None


def _text(request: str | Exact | None) -> str | None:
    return None if request is None else text_of(request)


def _model_choice(offer: ModelOffer) -> ModelChoice:
    efforts = (
        None
        if offer.efforts is None
        else tuple(
            Choice(id=effort.id, name=effort.name, seen_at=offer.efforts_seen_at)
            for effort in offer.efforts
        )
    )
    return ModelChoice(id=offer.id, name=offer.name, seen_at=offer.seen_at, efforts=efforts)


def _place(
    saved: str | Exact | None, entries: Sequence[_Entry], entry: type[_Entry], brand: str | None
) -> tuple[str | None, list[_Entry]]:
    """The id that shows a saved value, and the entries with one added for it if need be."""
    if saved is None or saved == RUNTIME_DEFAULT:
        return saved and RUNTIME_DEFAULT, list(entries)
    found = match(saved, {choice.id: choice.name for choice in entries}, brand=brand).id
    if found is not None:
        return found, list(entries)
    text = text_of(saved)
    return text, [*entries, entry(id=text, name=text, offered=False)]
