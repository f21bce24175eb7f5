"""What `on_question` is, and how its answers are checked and sent."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from acp_session.client.owed_answers import OwedAnswer
from acp_session.errors import ConfigurationError
from acp_session.protocol.base import Json, object_or_empty
from acp_session.protocol.questions import WITHDRAWN, Question, answer_with
from acp_session.transport.rpc import Request
from acp_session.values.secrets import Secrets

OnQuestion = Callable[[Question], Awaitable[Json | None] | Json | None]


def question_answer(
    request: Request, question: Question, on_question: OnQuestion, secrets: Secrets
) -> OwedAnswer:
    def answer(content: Json | None) -> None:
        if content is not None and (problem := misfit(content, question)):
            raise ConfigurationError(f"on_question's answer was not sent: {problem}.")
        secrets.learn_json(content)
        request.answer(answer_with(content))

    def withdraw() -> None:
        request.answer(WITHDRAWN)

    return OwedAnswer(request, lambda: on_question(question), answer, withdraw, withdraw)


def misfit(content: object, question: Question) -> str | None:
    """How an answer fails the question's schema. It quotes no value, which may be secret."""
    from jsonschema import Draft202012Validator, SchemaError
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    if not isinstance(content, dict):
        return "it is a dict, or None to decline"
    schema = _without_nulls(question.requested_schema)
    fields = object_or_empty(schema.get("properties"))
    for name in content.keys() - fields.keys():
        return f"there is no field {name!r}. The fields are: {', '.join(fields) or 'none'}"
    # A schema that is broken is the agent's fault, and the agent's to judge by.
    with suppress(SchemaError, Unresolvable):
        Draft202012Validator.check_schema(schema)
        # An empty registry keeps the agent's `$ref` from being fetched.
        for error in Draft202012Validator(schema, registry=Registry()).iter_errors(content):
            if not error.path:
                return error.message if error.validator == "required" else "it does not fit"
            return f"{error.path[0]} does not fit {error.validator}: {error.validator_value}"
    return None


def _without_nulls(value: Any) -> Any:
    """ACP lets a null stand for a keyword that is left out, and JSON Schema does not."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
