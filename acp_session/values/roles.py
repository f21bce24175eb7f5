"""The ways to ask for a model and an effort."""

from typing import Annotated, Any, Final

from pydantic import Field, field_validator, model_validator

from acp_session.kind_names import canonical
from acp_session.values.base import AS_TABLE, TEXT_OR_TABLE, PositionalValue, Text, Value

RUNTIME_DEFAULT: Final = "runtime-default"
"""Sends nothing, and keeps the layers below from being asked."""


class Exact(PositionalValue):
    """Matches this id and nothing else. A picker saves it, so that a withdrawn value fails."""

    id: str = Field(kw_only=False)


Request = Annotated[Text | Annotated[Exact, AS_TABLE], TEXT_OR_TABLE]


def text_of(request: str | Exact) -> str:
    return request.id if isinstance(request, Exact) else request


class Settings(Value):
    """A model and an effort. Either may be left to the layers below."""

    model: Request | None = None
    effort: Request | None = None


class Engine(PositionalValue):
    """What the host application itself runs on, for configurations with `follow_inherited`."""

    provider: str = Field(kw_only=False)
    model: str | None = Field(default=None, kw_only=False)
    effort: str | None = Field(default=None, kw_only=False)


class Role(PositionalValue):
    """A job's model and effort for each kind, whichever configuration serves it.

    A revision with a single `kind` and `model` loads as that kind's model, and requires that kind.
    """

    name: str = Field(kw_only=False)
    settings: dict[str, Settings] = {}
    requires_kind: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_single_kind(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.keys() & {"settings", "requires_kind"}:
            return given
        rest = dict(given)
        kind = rest.pop("kind", None)
        settings = {key: value for key in ("model", "effort") if (value := rest.pop(key, None))}
        if settings and not kind:
            raise ValueError("a role's model and effort go under settings, by kind")
        return rest | {"settings": {kind: settings} if settings else {}, "requires_kind": kind}

    @field_validator("settings")
    @classmethod
    def _one_spelling_a_kind(cls, settings: dict[str, Settings]) -> dict[str, Settings]:
        spelt = {canonical(kind): value for kind, value in settings.items()}
        if len(spelt) < len(settings):
            raise ValueError("one kind is given twice, in two spellings")
        return spelt

    @field_validator("requires_kind")
    @classmethod
    def _one_spelling(cls, kind: str | None) -> str | None:
        return canonical(kind) if kind else None
