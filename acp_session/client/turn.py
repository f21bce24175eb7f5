"""A turn as its caller sees it: its updates, and then the reply or the error."""

from collections.abc import Iterator
from contextlib import suppress
from math import inf
from threading import get_ident
from typing import Self

import anyio

from acp_session.client.concurrency import require_thread
from acp_session.client.driver import TurnDriver
from acp_session.client.inbox import Inbox
from acp_session.dialects.reasons import seconds_until
from acp_session.errors import AcpSessionError, SessionStateError, SignInRequiredError, TurnError
from acp_session.protocol.requests import PROMPT_METHOD
from acp_session.protocol.updates import Update
from acp_session.transport.agent_errors import AgentErrors
from acp_session.turns.outcome import TurnFailure
from acp_session.values.reply import Reply


class Turn:
    """The updates of one turn, in order. A failed turn raises after the last of them."""

    def __init__(self, driver: TurnDriver, inbox: Inbox, errors: AgentErrors) -> None:
        self._driver = driver
        self._inbox = inbox
        self._errors = errors
        self._thread = get_ident()
        self._batch: Iterator[Update] = iter(())
        self._concluded = False
        self._reply: Reply | None = None

    @property
    def reply(self) -> Reply:
        """How the turn ended. It is there once the last update is read, or the block is left."""
        if self._reply is None:
            raise SessionStateError("The turn has no reply: it is still running, or it failed.")
        return self._reply

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Update:
        for update in self._batch:
            return update
        if get_ident() != self._thread:
            require_thread(self._thread)
        if not self._concluded:
            queue = self._driver.queue
            while queue is not None:
                if updates := queue.take():
                    self._batch = iter(updates)
                    return next(self._batch)
                if queue.closed:
                    break
                await queue.arrived.wait()
            await self._driver.wait_until_over()
            await self._conclude(listen_until=self._driver.machine.limit_at)
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        """Cancels the turn if it still runs, and waits a bounded time for it to end."""
        if self._concluded:
            return
        driver, self._batch = self._driver, iter(())
        if driver.queue is not None:
            driver.queue.close()
        driver.cancel()
        # asyncio's own cancellation breaks the shield. The turn then ends without us.
        with anyio.CancelScope(shield=True):
            await driver.wait_until_over()
        # If the caller's block raised, we wait for neither `on_update` nor the store, and we
        # suppress the turn's own error so that it does not hide the caller's.
        with suppress(*[Exception] if error else []):
            await self._conclude(listen_until=-inf if error else driver.machine.limit_at)

    async def _conclude(self, *, listen_until: float) -> None:
        self._concluded = True
        inbox, (reply, _, problem) = self._inbox, self._driver.result
        with anyio.CancelScope(deadline=listen_until) as listening:
            if inbox.callback:
                await inbox.callback.caught_up()
        if inbox.keeper.saves and listen_until != -inf:
            await inbox.keeper.saves.wait_briefly()
        if not problem and listening.cancelled_caught:
            what = "on_update was still busy when Timeouts.turn ran out."
            problem = TurnFailure(what, "timed_out")
        # `on_update` may have failed in the same way on later updates, which is raised only once.
        later_failure = inbox.take_failure(like=problem)
        if isinstance(problem, TurnFailure):
            raise self._error_for(problem, reply)
        if failure := problem or later_failure:
            raise failure
        self._reply = reply

    def _error_for(self, failure: TurnFailure, reply: Reply) -> AcpSessionError:
        errors, cause = self._errors, failure.cause
        reply, record = errors.secrets.mask_value(reply), self._inbox.keeper.record_for_an_error()
        if failure.needs_sign_in:
            if not isinstance(cause, SignInRequiredError):
                what = f"needs sign-in, since its provider refused the key. {failure}"
                cause = errors.needs_sign_in(PROMPT_METHOD, what)
            cause.attach(reply, record)
            return cause
        first, _, rest = str(failure).partition("\n") if cause else (str(failure), "", "")
        headline = {
            "drifted": f"The turn drifted: {first}.",
            "unproven": f"The turn is unproven. {first}",
        }.get(failure.reason, f"The turn failed: {first}")
        passed = f"Passed to {errors.agent}: {self._inbox.settings.describe()}."
        wait = failure.retry_after
        if wait is None and failure.reason == "quota":
            wait = seconds_until(self._inbox.spent_until)
        return TurnError(
            errors.secrets.mask(f"{headline}\n{passed}\n{rest}".rstrip()),
            reply=reply,
            record=record,
            reason=failure.reason,
            retry_after=wait,
            cause=cause,
        )
