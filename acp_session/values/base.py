"""What all values share."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Discriminator, Tag


class Value(BaseModel):
    """Frozen and keyword-only, and equal to itself after a JSON round trip."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True
    )


class PositionalValue(Value):
    """A value whose leading fields read well without their names, as in `Exact("opus")`."""

    def __init__(self, /, *leading: Any, **fields: Any) -> None:
        names = list(type(self).model_fields)[: len(leading)]
        super().__init__(**dict(zip(names, leading, strict=True)), **fields)


# Marks a union of text and a value, so that wrong input gets one complaint and not one a member.
Text = Annotated[str, Tag("<text>")]
AS_TABLE = Tag("<table>")
TEXT_OR_TABLE = Discriminator(
    lambda given: "<table>" if isinstance(given, dict | Value) else "<text>"
)
