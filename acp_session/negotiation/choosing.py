"""Learned offers as a picker's choices, with a saved setting placed among them."""

from collections.abc import Sequence
from typing import TypeVar

from acp_session.dialects import KINDS, dialect_for
from acp_session.kind_names import canonical
from acp_session.negotiation.aliases import alias_for, unlisted_alias
from acp_session.negotiation.matching import match
from acp_session.values.choices import Choice, Choices, ModelChoice
from acp_session.values.kinds import Kind
from acp_session.values.offers import ModelOffer, Offers
from acp_session.values.roles import RUNTIME_DEFAULT, Exact, Settings, text_of

_Entry = TypeVar("_Entry", bound=Choice)


def choices_for(offers: Offers, saved: Settings | None = None) -> Choices:
    """What a picker shows. A saved value that is no longer offered is added, and marked so."""
    saved = saved or Settings()
    model, effort = (_unless_blank(request) for request in (saved.model, saved.effort))
    kind = KINDS.get(offers.kind or "") or KINDS.get(canonical(offers.configuration or ""))
    entries = [_model_choice(offer) for offer in offers.models]
    takes_effort = kind is None or kind.takes_effort
    if not takes_effort:
        entries = [entry.model_copy(update={"efforts": ()}) for entry in entries]
    if kind and entries and isinstance(model, str) and not offers.model(model):
        model = model.removeprefix(f"{kind.provider}/")
    model_id, models = _place(model, entries, ModelChoice, kind) if entries else (_text(model), [])

    effort_id, of_any_model = _text(effort), _all_efforts(entries) if takes_effort else []
    if of_any_model is not None and not any(choice.id == model_id for choice in models):
        effort_id, of_any_model = _place(effort, of_any_model, Choice, None)
    for at, choice in enumerate(models):
        if choice.id == model_id and choice.efforts is not None:
            effort_id, efforts = _place(effort, choice.efforts, Choice, None)
            models[at] = choice.model_copy(update={"efforts": tuple(efforts)})
    return Choices(
        models=tuple(models) or None,
        efforts=None if of_any_model is None else tuple(of_any_model),
        model=model_id,
        effort=effort_id,
    )


def _all_efforts(models: list[ModelChoice]) -> list[Choice] | None:
    if not models or any(model.efforts is None for model in models):
        return None
    return list({effort.id: effort for model in models for effort in model.efforts or ()}.values())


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
    saved: str | Exact | None, entries: Sequence[_Entry], entry: type[_Entry], kind: Kind | None
) -> tuple[str | None, list[_Entry]]:
    """The id that shows a saved value, and the entries with one added for it if need be."""
    if saved is None or saved == RUNTIME_DEFAULT:
        return saved and RUNTIME_DEFAULT, list(entries)
    offered, text = {choice.id: choice.name for choice in entries}, text_of(saved)
    found = match(saved, offered, brand=kind.brand if kind else None)
    aliases = dialect_for(kind, None).quirks.aliases
    if id := found.id or (None if found.candidates else alias_for(text, offered, aliases)):
        return id, list(entries)
    if unlisted_alias(text, offered, aliases):
        return text, [*entries, entry(id=text, name=text)]
    return text, [*entries, entry(id=text, name=text, offered=False, candidates=found.candidates)]
