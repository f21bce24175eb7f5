"""An agent's question for a person, which ACP calls a form elicitation."""

from typing import Literal

from acp_session.protocol.base import Json, Wire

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


def answer_with(content: Json | None) -> Json:
    return {"action": "decline"} if content is None else {"action": "accept", "content": content}
