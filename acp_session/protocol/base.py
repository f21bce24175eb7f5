"""What all messages share."""

from typing import Any

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer
from pydantic.alias_generators import to_camel

Json = dict[str, Any]
Line = bytes | bytearray


class Wire(BaseModel):
    """Part of a message. It keeps the fields that we do not know, and dumps as it arrived."""

    model_config = ConfigDict(
        frozen=True,
        extra="allow",
        defer_build=True,
        hide_input_in_errors=True,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @property
    def meta(self) -> Any:
        """The `_meta` field, in which agents put their extensions."""
        return (self.__pydantic_extra__ or {}).get("_meta")

    @model_serializer(mode="wrap")
    def _without_absent_fields(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # In ACP a null can mean "clear this", so a field that was absent must stay absent.
        # A return annotation would replace the model's JSON Schema.
        dumped = dump(self)
        given = self.__pydantic_fields_set__
        for name, value in self.__dict__.items():
            if value is None and name not in given:
                dumped.pop(name, None)
                dumped.pop(self.__pydantic_fields__[name].alias, None)
        return dumped


def dig(value: Any, *keys: str) -> Any:
    """What stands at a path of keys, or `None` if anything on the way is no object."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def objects(value: Any) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def object_or_empty(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def session_id_in(params: Any) -> str | None:
    return text_or_none(dig(params, "sessionId"))


def merged(theirs: Any, ours: Any, path: str) -> Any:
    """A caller's JSON with ours added. Ours wins, and a `ValueError` says where it cannot join."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        both = {key: merged(theirs.get(key), ours[key], f"{path}.{key}") for key in ours}
        return theirs | both
    if isinstance(ours, list) and (isinstance(theirs, list) or theirs is True):
        # In place of a list, `true` stands for everything.
        return theirs is True or theirs + ours
    if isinstance(ours, dict | list) and theirs is not None:
        raise ValueError(f"{path} must be {'a list' if isinstance(ours, list) else 'an object'}")
    return ours
