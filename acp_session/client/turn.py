"""A turn as its caller sees it, from sending the prompt to the reply or the error."""

from collections.abc import Iterator
from math import inf
from typing import Self

import anyio

import acp_session.log as log
from acp_session.client.conversation import Conversation
from acp_session.client.deadlines import watch
from acp_session.client.mailbox import Mailbox
from acp_session.client.progress import Progress
from acp_session.client.tasks import deadline_after
from acp_session.client.text import ReplyText
from acp_session.client.verdict import error_for, problem_of
from acp_session.errors import SessionStateError, SignInRequiredError
from acp_session.protocol.quirks import may_report_late
from acp_session.protocol.requests import Call
from acp_session.protocol.updates import Update
from acp_session.values.kinds import DEFAULT_SETTLE
from acp_session.values.reply import Reply


class Turn:
    """The updates of one turn, in order. A failed turn raises after the last of them."""

    def __init__(self, conversation: Conversation, call: Call, *, streamed: bool) -> None:
        self._conversation = conversation
        self._channel = conversation.channel
        self._inbox = conversation.inbox
        self._call = call
        self._streamed = streamed
        self._progress: Progress
        self._batch: Iterator[Update] = iter(())
        self._cancel_requested = False
        self._may_sign_in = True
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
        while not self._concluded:
            if updates := await self._progress.news():
                self._batch = iter(updates)
                return next(self._batch)
            if await self._signed_in_for_another_try():
                await self._send()
            else:
                await self._conclude(listen_until=self._progress.limit_at)
        raise StopAsyncIteration

    def _cancel(self) -> None:
        self._cancel_requested = True
        self._inbox.cancel()

    async def _send(self) -> None:
        conversation, connection = self._conversation, self._channel.connection
        await anyio.lowlevel.checkpoint_if_cancelled()
        # What is already in the pipe belongs to the time before this turn.
        connection.catch_up()
        conversation.raise_failure()
        await conversation.restore()
        conversation.check_usable(self._call.method)
        self._progress = Progress(
            connection,
            Mailbox(connection.resume) if self._streamed else None,
            ReplyText(conversation.last_message_ids),
            settle=max(
                conversation.settle, DEFAULT_SETTLE if may_report_late(self._call.params) else 0
            ),
            limit_at=deadline_after(conversation.timeouts.turn),
        )
        self._inbox.begin(self._call, self._progress)
        self._channel.tasks.start_soon(watch, self._progress, conversation)
        if self._cancel_requested:  # while the settings were being restored
            self._inbox.cancel()

    async def _signed_in_for_another_try(self) -> bool:
        asks = isinstance(self._progress.error, SignInRequiredError)
        if not asks or self._progress.cancelled or not self._may_sign_in:
            return False
        self._may_sign_in = False
        return await self._channel.sign_in(self._conversation.timeouts)

    async def _leave(self, *, in_a_hurry: bool) -> None:
        """Cancels the turn if it still runs, and waits a bounded time for it to end.

        `in_a_hurry` is for when an exception is on its way out, and must not wait for `on_update`.
        """
        if self._concluded:
            return
        progress = self._progress
        self._inbox.stop_filling(progress.mailbox)
        progress.mailbox, self._batch = None, iter(())
        self._inbox.cancel()
        try:
            with anyio.CancelScope(shield=True):
                await progress.news()
        finally:
            self._inbox.end(progress)
        await self._conclude(listen_until=-inf if in_a_hurry else progress.limit_at)

    async def _conclude(self, *, listen_until: float) -> None:
        self._concluded = True
        conversation, inbox, progress = self._conversation, self._inbox, self._progress
        conversation.last_message_ids = progress.text.ids()
        with anyio.CancelScope(deadline=listen_until) as listening:
            if inbox.listener:
                await inbox.listener.caught_up()
        await conversation.save()

        reply, problem = progress.reply(), problem_of(progress, self._channel.witness)
        if listening.cancelled_caught:
            problem = problem or "on_update was still busy when Timeouts.turn ran out."
        log.info(
            "turn_ended",
            session=inbox.session_id,
            stop_reason=reply.stop_reason,
            failed=bool(problem),
        )
        if problem:
            if type(inbox.failure) is type(problem):
                # `on_update` failed again on the turn's later updates. Once says it.
                inbox.failure = None
            raise error_for(problem, reply, conversation)
        conversation.raise_failure()
        self._reply = reply
