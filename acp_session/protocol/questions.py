"""An agent's question for a person, which ACP calls a form elicitation."""

from contextlib import suppress
from typing import Any, Literal

from acp_session.protocol.base import Json, Wire, object_or_empty

QUESTION_METHOD = "elicitation/create"
QUESTION_CAPABILITY: Json = {"elicitation": {"form": {}}}
WITHDRAWN = {"action": "cancel"}


class Question(Wire):
    """The agent asks `message`. The answer is a dict that fits `requested_schema`."""

    mode: Literal["form"] = "form"
    message: str
    requested_schema: Json
    session_id: str | None = None
    tool_call_id: str | None = None

    def problem_with(self, answer: object) -> str | None:
        """How an answer fails the schema, if it does. It quotes no value, which may be secret."""
        from jsonschema import Draft202012Validator, SchemaError
        from referencing import Registry
        from referencing.exceptions import Unresolvable

        if answer is None:
            return None
        if not isinstance(answer, dict):
            return "it is a dict, or None to decline"
        schema = _without_nulls(self.requested_schema)
        fields = object_or_empty(schema.get("properties"))
        for name in answer.keys() - fields.keys():
            return f"there is no field {name!r}. The fields are: {', '.join(fields) or 'none'}"
        # If the agent's schema is itself invalid, we skip the check and let the agent judge.
        with suppress(SchemaError, Unresolvable):
            Draft202012Validator.check_schema(schema)
            # An empty registry keeps the agent's `$ref` from being fetched.
            for error in Draft202012Validator(schema, registry=Registry()).iter_errors(answer):
                if not error.path:
                    return error.message if error.validator == "required" else "it does not fit"
                return f"{error.path[0]} does not fit {error.validator}: {error.validator_value}"
        return None


def answer_with(content: Json | None) -> Json:
    return {"action": "decline"} if content is None else {"action": "accept", "content": content}


def _without_nulls(value: Any) -> Any:
    """ACP lets a null stand for a keyword that is left out, and JSON Schema does not."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
