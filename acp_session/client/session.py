"""One conversation with an agent, on settings that have been checked."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Self

from pydantic import ValidationError

from acp_session.client.conversation import Conversation
from acp_session.client.turn import Turn
from acp_session.errors import (
    AcpSessionError,
    ConfigurationError,
    SessionStateError,
    explain,
)
from acp_session.negotiation.resolving import resolve_change
from acp_session.protocol import requests
from acp_session.protocol.requests import Prompt
from acp_session.values.offers import Offers
from acp_session.values.record import SessionRecord
from acp_session.values.reply import Reply
from acp_session.values.roles import Exact


class Session:
    """An open session. Any task may use it, one turn at a time."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._tracker = conversation.tracker
        self._busy = False
        self._turn: Turn | None = None

    def __repr__(self) -> str:
        return f"<Session {self.id} on {self._conversation.channel.witness.agent}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await self._conversation.aclose(quietly=error is not None)

    @property
    def id(self) -> str:
        """The agent's id for the conversation, which a resume keeps."""
        return self._conversation.inbox.session_id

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
        async with self._in_a_turn(prompt, streamed=False) as turn:
            await anext(turn, None)
        return turn.reply

    @asynccontextmanager
    async def stream(self, prompt: Prompt) -> AsyncIterator[Turn]:
        """Runs a turn whose updates the block reads. Leaving the block early cancels the turn."""
        async with self._in_a_turn(prompt, streamed=True) as turn:
            yield turn

    async def cancel(self) -> None:
        """Asks the agent to end the running turn, if there is one. It does not wait for that."""
        if self._turn:
            self._turn._cancel()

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
            await self._conversation.restore(after_drift=False)
            wanted = resolve_change(self._tracker.held(), model, effort, mode, options or {})
            try:
                await self._conversation.guard.change(self.id, wanted)
            except AcpSessionError as error:
                with suppress(AcpSessionError):
                    await self._conversation.restore()
                self._conversation.add_context(error, wanted)
                raise
            await self._conversation.save()

    async def aclose(self) -> None:
        """Cancels any turn and closes the session, with its agent if it has one to itself."""
        await self._conversation.aclose()

    @contextmanager
    def _exclusively(self, step: str) -> Iterator[None]:
        self._conversation.check_usable(step)
        if self._busy:
            raise SessionStateError("The session is busy with a turn, or with configure().")
        self._busy = True
        try:
            yield
        finally:
            self._busy, self._turn = False, None

    @asynccontextmanager
    async def _in_a_turn(self, prompt: Prompt, *, streamed: bool) -> AsyncIterator[Turn]:
        try:
            call = requests.prompt(self.id, prompt)
        except ValidationError as error:
            raise ConfigurationError(f"The prompt is wrong: {explain(error)}.") from None
        self._conversation.channel.require(call)
        with self._exclusively(call.method):
            self._turn = turn = Turn(self._conversation, call, streamed=streamed)
            await turn._send()
            try:
                yield turn
            except BaseException:
                with suppress(Exception):
                    await turn._leave(in_a_hurry=True)
                raise
            await turn._leave(in_a_hurry=False)
