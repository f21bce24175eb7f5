"""Offers as a picker shows them, and as a JSON Schema for form libraries."""

from collections.abc import Iterable
from typing import Any

from pydantic import AwareDatetime

from acp_session.values.base import Value
from acp_session.values.roles import RUNTIME_DEFAULT


class Choice(Value):
    """One entry of a picker.

    A saved value that would not run has `offered` false, and `candidates` if it is ambiguous.
    """

    id: str
    name: str
    offered: bool = True
    seen_at: AwareDatetime | None = None
    candidates: tuple[str, ...] = ()


class ModelChoice(Choice):
    """A model's entry. Its effort takes free text while `efforts` is `None`."""

    efforts: tuple[Choice, ...] | None = None


class Choices(Value):
    """A picker's entries, and the ids that show the saved setting.

    The model takes free text while `models` is `None`. `efforts` are the entries for when no model
    is picked: those that any model has, or `None` while some are not known.
    """

    models: tuple[ModelChoice, ...] | None = None
    efforts: tuple[Choice, ...] | None = None
    model: str | None = None
    effort: str | None = None

    def json_schema(self) -> dict[str, Any]:
        """A schema for `{"model": id, "effort": id}` in which the efforts depend on the model."""
        free_text = {"type": ["string", "null"]}
        model = free_text if self.models is None else _one_of(self.models)
        efforts_by_model = [
            {
                "if": {"properties": {"model": {"const": choice.id}}, "required": ["model"]},
                "then": {"properties": {"effort": _one_of(choice.efforts)}},
            }
            for choice in self.models or ()
            if choice.efforts is not None
        ]
        if self.efforts is not None:
            unpicked = {"model": {"enum": [None, RUNTIME_DEFAULT]}} if self.models else {}
            then = {"properties": {"effort": _one_of(self.efforts)}}
            efforts_by_model.append({"if": {"properties": unpicked}, "then": then})
        return {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object",
            "properties": {
                "model": {"title": "Model", **model},
                "effort": {"title": "Effort", **free_text},
            },
            **({"allOf": efforts_by_model} if efforts_by_model else {}),
        }

    def problems(self) -> tuple[str, ...]:
        """What `json_schema()` finds wrong with the saved setting: a sentence a field."""
        from jsonschema import Draft202012Validator

        saved = {"model": self.model, "effort": self.effort}
        errors = Draft202012Validator(self.json_schema()).iter_errors(saved)
        return tuple(self._problem(str(error.path[0]), str(error.instance)) for error in errors)

    def _problem(self, field: str, id: str) -> str:
        picked = [model for model in self.models or () if model.id == self.model]
        entries = picked if field == "model" else picked[0].efforts if picked else self.efforts
        if several := [
            name for entry in entries or () if entry.id == id for name in entry.candidates
        ]:
            return f'The {field} "{id}" is ambiguous. It could be: {", ".join(several)}.'
        return f'The {field} "{id}" is not offered.'


def _one_of(choices: Iterable[Choice]) -> dict[str, Any]:
    entries: list[dict[str, Any]] = [
        {"const": None, "title": "Not set"},
        {"const": RUNTIME_DEFAULT, "title": "Runtime default"},
    ]
    for choice in choices:
        entry: dict[str, Any] = {"const": choice.id, "title": choice.name}
        if not choice.offered:
            # A form still shows the entry, and `not: {}` keeps it from ever being valid.
            why = "ambiguous" if choice.candidates else "no longer offered"
            entry |= {"title": f"{choice.name} ({why})", "not": {}}
        entries.append(entry)
    return {"oneOf": entries}
