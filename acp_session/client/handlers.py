"""How the caller's own handlers, from `Extensions`, are run and answered for."""

from collections.abc import Callable
from inspect import isawaitable
from typing import Any, NamedTuple

from acp_session.client.owed_answers import OwedAnswer
from acp_session.client.updates import OnUpdate
from acp_session.protocol.answers import RESOURCE_NOT_FOUND
from acp_session.transport.rpc import INTERNAL_ERROR, REQUEST_CANCELLED, Request


class Notification(NamedTuple):
    """It waits in line with the updates, and so shares their order, pausing and last delivery."""

    handler: Callable[[Any], Any]
    params: Any


def with_notifications(on_update: OnUpdate | None) -> OnUpdate:
    def deliver(item: Any) -> object:
        if type(item) is Notification:
            return item.handler(item.params)
        return None if on_update is None else on_update(item)

    return deliver


def handler_answer(request: Request, handler: Callable[[Any], Any]) -> OwedAnswer:
    async def decide() -> Any:
        try:
            result = handler(request.params)
            return await result if isawaitable(result) else result
        except OSError as error:
            # A missing or forbidden file is an ordinary answer, which the agent can work with.
            return error

    def answer(result: Any) -> None:
        if isinstance(result, OSError):
            code = RESOURCE_NOT_FOUND if isinstance(result, FileNotFoundError) else INTERNAL_ERROR
            request.refuse(code, str(result))
        else:
            request.answer({} if result is None else result)

    return OwedAnswer(
        request,
        decide,
        answer,
        lambda: request.refuse(INTERNAL_ERROR, "The client's handler failed"),
        lambda: request.refuse(REQUEST_CANCELLED, "Request cancelled"),
    )
