"""The agent's requests that the caller's code decides. Each is answered exactly once."""

from collections import deque
from collections.abc import Awaitable, Callable
from inspect import isawaitable
from typing import Any, NamedTuple

import anyio
from anyio.abc import TaskGroup

from acp_session.client.concurrency import failure_of_callback
from acp_session.client.permissions import Decision, Policy, Rule, option_for
from acp_session.errors import ConfigurationError
from acp_session.protocol.answers import RESOURCE_NOT_FOUND
from acp_session.protocol.base import Json
from acp_session.protocol.permissions import PermissionRequest, outcome
from acp_session.protocol.questions import WITHDRAWN, Question, answer_with
from acp_session.transport.framing import LimitExceeded
from acp_session.transport.rpc import INTERNAL_ERROR, REQUEST_CANCELLED, Request
from acp_session.values.secrets import Secrets
from acp_session.waking import Signal

MOST_OPEN_REQUESTS = 1000

OnQuestion = Callable[[Question], Awaitable[Json | None] | Json | None]


class OwedAnswer(NamedTuple):
    """A request, and how each of its three endings is answered.

    `decide` is the caller's function, plain or async, and `answer` sends what it returned. If
    either raises, `refuse` is sent instead. `withdraw` is for a request that no longer stands.
    """

    request: Request
    decide: Callable[[], Any]
    answer: Callable[[Any], None]
    refuse: Callable[[], None]
    withdraw: Callable[[], None]
    never_waits: bool = False


def permission_answer(
    request: Request, asked: PermissionRequest, policy: Policy, on_refusal: Callable[[], None]
) -> OwedAnswer:
    def answer(decision: Decision) -> None:
        option = option_for(decision, asked)
        request.answer(outcome(option))
        if option is None or not option.allows:
            on_refusal()

    return OwedAnswer(
        request,
        lambda: policy.allows(asked) if isinstance(policy, Rule) else policy(asked),
        answer,
        lambda: answer(False),
        lambda: request.answer(outcome(None)),
        isinstance(policy, Rule),
    )


def question_answer(request: Request, on_question: OnQuestion, secrets: Secrets) -> OwedAnswer:
    question = Question.model_validate(request.params)

    def answer(content: Json | None) -> None:
        if problem := question.problem_with(content):
            raise ConfigurationError(f"on_question's answer was not sent: {problem}.")
        secrets.learn_json(content)
        request.answer(answer_with(content))

    def withdraw() -> None:
        request.answer(WITHDRAWN)

    return OwedAnswer(request, lambda: on_question(question), answer, withdraw, withdraw)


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


class OwedAnswers:
    """Runs each decision in a task of its own, so that a slow one holds up nothing else."""

    def __init__(self, tasks: TaskGroup, on_error: Callable[[Exception], None]) -> None:
        self._tasks = tasks
        self._on_error = on_error
        self._open: dict[anyio.CancelScope, OwedAnswer] = {}
        self._earlier: set[anyio.CancelScope] = set()
        self._unstarted: deque[anyio.CancelScope] = deque()
        self._has_spare = False
        self._more_work = Signal()
        self._closed = False

    def start_turn(self) -> None:
        self._earlier = set(self._open)

    def any_of_this_turn(self) -> bool:
        """Whether any request that the agent made during the current turn is still open.

        Requests left open by earlier turns do not count: the agent ended those turns without the
        answers, so it is not waiting for them.
        """
        return not self._earlier.issuperset(self._open)

    def any_of(self, method: str) -> bool:
        return any(owed.request.method == method for owed in self._open.values())

    def add(self, owed: OwedAnswer, *, stands: bool) -> None:
        if self._closed or not stands:
            owed.withdraw()
        elif owed.never_waits:
            owed.answer(owed.decide())
        elif len(self._open) >= MOST_OPEN_REQUESTS:
            raise LimitExceeded(f"had more than {MOST_OPEN_REQUESTS:,} requests open")
        else:
            self._open[deciding := anyio.CancelScope()] = owed
            self._unstarted.append(deciding)
            if self._has_spare:
                self._has_spare = False
                self._more_work.fire()
            else:
                self._tasks.start_soon(self._work)

    def withdraw(self, request_id: Any) -> None:
        for deciding, owed in list(self._open.items()):
            if owed.request.id == request_id:
                self._stop(deciding)

    def withdraw_all(self) -> None:
        for deciding in list(self._open):
            self._stop(deciding)

    def close(self) -> None:
        self.withdraw_all()
        self._closed = True
        self._more_work.fire()

    def _stop(self, deciding: anyio.CancelScope) -> None:
        deciding.cancel()
        self._open.pop(deciding).withdraw()

    async def _work(self) -> None:
        """One idle task stays as a spare, since waking it is faster than starting another."""
        while self._unstarted:
            if (deciding := self._unstarted.popleft()) in self._open:
                await self._decide(deciding, self._open[deciding])
            if self._has_spare or self._closed:
                return
            self._has_spare = True
            await self._more_work.wait()

    async def _decide(self, deciding: anyio.CancelScope, owed: OwedAnswer) -> None:
        with deciding:
            try:
                decision = owed.decide()
                decision = await decision if isawaitable(decision) else decision
                if deciding in self._open:
                    owed.answer(decision)
                    del self._open[deciding]
            except BaseException as error:
                failure = failure_of_callback(error)
                if self._open.pop(deciding, None):
                    owed.refuse()
                self._on_error(failure)
