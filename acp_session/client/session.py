"""One conversation with an agent, on settings that have been checked."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Self

import anyio
from pydantic import ValidationError

import acp_session.log as log
from acp_session.client.conversation import Conversation
from acp_session.client.mailbox import Mailbox
from acp_session.client.progress import Progress
from acp_session.client.tasks import deadline_after
from acp_session.client.text import MessageId, ReplyText
from acp_session.client.turn import Turn
from acp_session.client.verdict import error_for, problem_of
from acp_session.errors import (
    AcpSessionError,
    ConfigurationError,
    SessionStateError,
    SignInRequiredError,
    explain,
)
from acp_session.negotiation.resolving import resolve_change
from acp_session.protocol import quirks, requests
from acp_session.protocol.requests import Call, Prompt
from acp_session.values.kinds import DEFAULT_SETTLE
from acp_session.values.offers import Offers
from acp_session.values.record import SessionRecord
from acp_session.values.reply import Reply
from acp_session.values.roles import Exact

_SPENT = "The session takes no more prompts"


class Session:
    """An open session. Any task may use it, one turn at a time."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._channel = conversation.channel
        self._inbox = conversation.inbox
        self._tracker = conversation.tracker
        self._busy = False
        self._unrestored = False
        self._cancel_requested = False
        self._last_message_ids: list[MessageId] = []

    def __repr__(self) -> str:
        return f"<Session {self.id} on {self._channel.witness.agent}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await self._conversation.aclose(quietly=error is not None)

    @property
    def id(self) -> str:
        """The agent's id for the conversation, which a resume keeps."""
        return self._inbox.session_id

    @property
    def pid(self) -> int | None:
        """The agent's process, and its process group. `None` for an agent in this process."""
        return self._conversation.pid

    @property
    def record(self) -> SessionRecord:
        """A snapshot of what was requested, passed and observed."""
        return self._conversation.journal.record()

    @property
    def offers(self) -> Offers:
        """The models that this session has seen, and the efforts of those that it has been on."""
        return self._tracker.sightings.offers(self._tracker.wanted)

    async def prompt(self, prompt: Prompt) -> Reply:
        """Runs a turn. It returns for every stop reason, and raises `TurnError` for a failure."""
        async with self._turn(prompt, streamed=False) as turn:
            await anext(turn, None)
        return turn.reply

    @asynccontextmanager
    async def stream(self, prompt: Prompt) -> AsyncIterator[Turn]:
        """Runs a turn whose updates the block reads. Leaving the block early cancels the turn."""
        async with self._turn(prompt, streamed=True) as turn:
            yield turn

    async def cancel(self) -> None:
        """Asks the agent to end the running turn, if there is one. It does not wait for that."""
        self._cancel_requested = True
        self._inbox.cancel()

    async def configure(
        self,
        *,
        model: str | Exact | None = None,
        effort: str | Exact | None = None,
        mode: str | Exact | None = None,
        options: Mapping[str, str | bool] | None = None,
    ) -> None:
        """Changes the settings given and keeps the other pins. On failure, restores them all."""
        with self._exclusively("configure"):
            await self._restore(after_drift=False)
            wanted = resolve_change(self._tracker.held(), model, effort, mode, options or {})
            try:
                await self._conversation.guard.change(self.id, wanted)
            except AcpSessionError as error:
                with suppress(AcpSessionError):
                    await self._restore()
                self._conversation.add_context(error, wanted)
                raise
            await self._conversation.save()

    async def aclose(self) -> None:
        """Cancels any turn and closes the session, with its agent if it has one to itself."""
        await self._conversation.aclose()

    @contextmanager
    def _exclusively(self, step: str) -> Iterator[None]:
        if self._conversation.closed_by_us:
            raise SessionStateError("The session is closed.")
        self._channel.connection.check(step)
        if self._inbox.abandoned_a_turn:
            raise SessionStateError(f"{_SPENT}: the agent did not end a turn that was cancelled.")
        if self._unrestored:
            raise SessionStateError(f"{_SPENT}: its checked settings could not be restored.")
        if self._busy:
            raise SessionStateError("The session is busy with a turn, or with configure().")
        self._busy = True
        try:
            yield
        finally:
            self._busy = False

    async def _restore(self, *, after_drift: bool = True) -> None:
        try:
            await self._conversation.guard.restore(self.id, after_drift=after_drift)
        except AcpSessionError as error:
            self._unrestored = True
            self._conversation.add_context(error, self._tracker.wanted)
            raise

    @asynccontextmanager
    async def _turn(self, prompt: Prompt, *, streamed: bool) -> AsyncIterator[Turn]:
        try:
            call = requests.prompt(self.id, prompt)
        except ValidationError as error:
            raise ConfigurationError(f"The prompt is wrong: {explain(error)}.") from None
        self._channel.require(call)
        timeouts = self._conversation.timeouts
        may_sign_in = True

        async def after_sign_in(progress: Progress) -> Progress | None:
            nonlocal may_sign_in
            asks = isinstance(progress.error, SignInRequiredError) and not progress.cancelled
            if not (asks and may_sign_in):
                return None
            may_sign_in = False
            signed_in = await self._channel.sign_in(timeouts)
            return await self._begin(call, streamed) if signed_in else None

        with self._exclusively(call.method):
            self._cancel_requested = False
            progress, connection = await self._begin(call, streamed), self._channel.connection
            turn = Turn(progress, self._inbox, connection, timeouts, after_sign_in, self._conclude)
            try:
                yield turn
            except BaseException:
                with suppress(Exception):
                    await turn._leave(in_a_hurry=True)
                raise
            await turn._leave(in_a_hurry=False)

    async def _begin(self, call: Call, streamed: bool) -> Progress:
        await anyio.lowlevel.checkpoint_if_cancelled()
        # What is already in the pipe belongs to the time before this turn.
        self._channel.connection.catch_up()
        self._conversation.raise_failure()
        await self._restore()
        if self._inbox.closing:
            self._channel.connection.check(call.method)
            raise SessionStateError("The session is closed.")
        settle = self._conversation.settle
        if quirks.may_report_late(call.params):
            settle = max(settle, DEFAULT_SETTLE)
        mailbox = Mailbox(self._channel.connection.resume) if streamed else None
        progress = Progress(self._channel, call, mailbox, settle, ReplyText(self._last_message_ids))
        progress.limit_at = deadline_after(self._conversation.timeouts.turn)
        self._inbox.begin(call, progress)
        if self._cancel_requested:  # while the settings were being restored
            self._inbox.cancel()
        return progress

    async def _conclude(self, progress: Progress) -> Reply:
        witness, reply = self._channel.witness, progress.reply()
        self._last_message_ids = progress.text.ids()
        with anyio.CancelScope(deadline=progress.limit_at) as listening:
            if self._inbox.listener:
                await self._inbox.listener.caught_up()
        await self._conversation.save()
        problem = problem_of(progress, witness)
        if listening.cancelled_caught:
            problem = problem or "on_update was still busy when Timeouts.turn ran out."
        log.info("turn_ended", session=self.id, stop_reason=reply.stop_reason, failed=bool(problem))
        if problem:
            if type(self._inbox.failure) is type(problem):
                # `on_update` failed again on the turn's later updates. Once says it.
                self._inbox.failure = None
            raise error_for(problem, reply, self.record, self._tracker, witness)
        self._conversation.raise_failure()
        return reply
