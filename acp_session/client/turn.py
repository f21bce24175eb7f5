"""A turn as its caller sees it, from sending the prompt to the reply or the error."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from math import inf
from threading import get_ident
from typing import Self

import anyio

from acp_session.client.concurrency import require_thread
from acp_session.client.session_state import SessionState
from acp_session.client.turn_outcome import TurnFailure
from acp_session.client.turn_state import TurnState
from acp_session.errors import AcpSessionError, SessionStateError, SignInRequiredError, TurnError
from acp_session.protocol.requests import PROMPT_METHOD
from acp_session.protocol.updates import Update
from acp_session.values.reply import Reply


class Turn:
    """The updates of one turn, in order. A failed turn raises after the last of them."""

    def __init__(self, session: SessionState, state: TurnState) -> None:
        self._session = session
        self._state = state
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
            state, queue = self._state, self._state.queue
            while queue is not None:
                if updates := queue.take():
                    self._batch = iter(updates)
                    return next(self._batch)
                if queue.closed:
                    break
                await queue.arrived.wait()
            await state.wait_for(lambda: state.is_over)
            await self._conclude(listen_until=state.limit_at)
        raise StopAsyncIteration

    async def _leave(self, *, listen_until: float) -> None:
        """Cancels the turn if it still runs, and waits a bounded time for it to end."""
        if not self._concluded:
            state, self._batch = self._state, iter(())
            if state.queue is not None:
                state.queue.close()
            state.cancel()
            # asyncio's own cancellation breaks the shield. The turn then ends without us.
            with anyio.CancelScope(shield=True):
                await state.wait_for(lambda: state.is_over)
            await self._conclude(listen_until=listen_until)

    async def _conclude(self, *, listen_until: float) -> None:
        self._concluded = True
        session, state = self._session, self._state
        with anyio.CancelScope(deadline=listen_until) as listening:
            if session.callback:
                await session.callback.caught_up()
        if session.keeper.saves and listen_until != -inf:
            await session.keeper.saves.wait_briefly()

        reply, problem = state.outcome.reply(), state.outcome.problem()
        if not problem and listening.cancelled_caught:
            problem = TurnFailure(
                "on_update was still busy when Timeouts.turn ran out.", "timed_out"
            )
        if problem:
            session.forget_repeat_of(problem)
            raise self._error_for(problem, reply) if isinstance(problem, TurnFailure) else problem
        session.raise_failure()
        self._reply = reply

    def _error_for(self, failure: TurnFailure, reply: Reply) -> AcpSessionError:
        session, errors, cause = self._session, self._session.connection.errors, failure.cause
        reply = Reply.model_validate(errors.secrets.mask_json(reply.model_dump()))
        if failure.needs_sign_in:
            if not isinstance(cause, SignInRequiredError):
                what = f"needs sign-in, since its provider refused the key. {failure}"
                cause = errors.needs_sign_in(PROMPT_METHOD, what)
            cause.attach(reply, session.record())
            return cause
        first, _, rest = str(failure).partition("\n") if cause else (str(failure), "", "")
        drifted = failure.reason == "drifted"
        headline = f"The turn drifted: {first}." if drifted else f"The turn failed: {first}"
        passed = f"Passed to {errors.agent}: {session.settings.describe()}."
        return TurnError(
            f"{headline}\n{passed}\n{rest}".rstrip(),
            reply=reply,
            record=session.record(),
            reason=failure.reason,
            retry_after=failure.retry_after,
            cause=cause,
        )


@asynccontextmanager
async def running_turn(session: SessionState, state: TurnState) -> AsyncIterator[Turn]:
    await session.send(state)
    turn = Turn(session, state)
    try:
        yield turn
    except BaseException:
        # The caller's exception waits for no `on_update` and no store, and nothing may hide it.
        with suppress(Exception):
            await turn._leave(listen_until=-inf)
        raise
    await turn._leave(listen_until=state.limit_at)
