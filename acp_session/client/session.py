"""One conversation with an agent, on settings that have been checked."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from copy import deepcopy
from threading import get_ident
from typing import Any, Self

from pydantic import ValidationError

from acp_session.client.concurrency import if_interrupted, require_thread
from acp_session.client.running_agent import RunningAgent
from acp_session.client.session_state import SessionState
from acp_session.client.turn import Turn, running_turn
from acp_session.client.turn_state import TurnState
from acp_session.errors import ConfigurationError, explain
from acp_session.negotiation.resolving import resolve_change
from acp_session.protocol import requests
from acp_session.protocol.requests import Call, Prompt
from acp_session.protocol.updates import Update
from acp_session.values.offers import Offers
from acp_session.values.record import SessionRecord
from acp_session.values.reply import Reply
from acp_session.values.roles import Exact


class Session:
    """An open session. Any task on its event loop may use it, one turn at a time."""

    def __init__(self, state: SessionState, own_agent: RunningAgent | None) -> None:
        self._state = state
        self._own_agent = own_agent
        self._thread = get_ident()
        self._turn: TurnState | None = None

    def __repr__(self) -> str:
        return f"<Session {self.id} on {self._state.connection.errors.agent}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error and not isinstance(error, Exception):
            self._state.hurry()
        await self._close(quietly=error is not None)

    @property
    def id(self) -> str:
        """The agent's id for the conversation, which a resume keeps."""
        return self._state.id

    @property
    def pid(self) -> int | None:
        """The agent's process, and its process group. `None` for an agent in this process."""
        return self._state.connection.pid

    @property
    def record(self) -> SessionRecord:
        """A snapshot of what was requested, passed and observed."""
        return self._state.record()

    @property
    def offers(self) -> Offers:
        """The models that this session has seen, and the efforts of those that it has been on."""
        return self._state.settings.sightings.offers(self._state.settings.wanted)

    @property
    def capabilities(self) -> dict[str, Any]:
        """What the agent advertised, as ACP's JSON."""
        return deepcopy(self._state.connection.greeting.capabilities)

    @property
    def history(self) -> tuple[Update, ...]:
        """The earlier conversation's updates, if it was resumed with `history=True`."""
        return tuple(self._state.inbox.history)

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

    async def steer(self, prompt: Prompt) -> None:
        """Adds to the running turn. If none runs it raises `SessionStateError`, and starts none."""
        await self._state.steer(self._turn, self._checked(prompt, requests.steer))

    async def request(self, method: str, params: Mapping[str, Any] | None = None) -> Any:
        """Makes a call that we do not wrap, and returns its result. The pins then go again."""
        require_thread(self._thread)
        if method in requests.OWNED_METHODS:
            raise ConfigurationError(f"{method} is ours to send. Use the session's own methods.")
        state, call = self._state, requests.Call(method, dict(params or {}))
        state.check_usable(method)
        state.secrets.learn_json(call.params)
        return await state.connection.call_for_the_caller(call, state.timeouts)

    async def cancel(self) -> None:
        """Asks the agent to end the running turn, if there is one. It does not wait for that."""
        require_thread(self._thread)
        if self._turn:
            self._turn.cancel()

    async def configure(
        self,
        *,
        model: str | Exact | None = None,
        effort: str | Exact | None = None,
        mode: str | Exact | None = None,
        options: Mapping[str, str | bool] | None = None,
    ) -> None:
        """Changes the settings given and keeps the other pins. On failure, restores them all."""
        require_thread(self._thread)
        state = self._state
        with state.busy("configure"):
            await state.wait_out_a_left_turn("configure")
            await state.restore(undo_drift=False)
            held = state.settings.held()
            await state.configure(resolve_change(held, model, effort, mode, options or {}))

    async def aclose(self) -> None:
        """Cancels any turn and closes the session, with its agent if it has one to itself."""
        await self._close(quietly=False)

    async def _close(self, *, quietly: bool) -> None:
        """`quietly` is for when another error is on its way out, which nothing may hide."""
        require_thread(self._thread)
        state, agent = self._state, self._own_agent
        state.begin_closing()
        if state.callback and state.callback.is_caller:
            return
        if not state.closed.is_set():
            with if_interrupted(state.hurry):
                await state.closed.wait()
        if agent:
            await agent.stop()
        if not quietly:
            state.raise_failure()
            if agent:
                agent.raise_failure()

    def _checked(self, prompt: Prompt, sent_as: Callable[[Call], Call] = lambda call: call) -> Call:
        require_thread(self._thread)
        try:
            call = sent_as(requests.prompt(self.id, prompt))
        except ValidationError as error:
            raise ConfigurationError(f"The prompt is wrong: {explain(error)}.") from None
        self._state.connection.require(call)
        return call

    @asynccontextmanager
    async def _in_a_turn(self, prompt: Prompt, *, streamed: bool) -> AsyncIterator[Turn]:
        state, call = self._state, self._checked(prompt)
        with state.busy(call.method):
            self._turn = TurnState(state, call, state.settle, streamed)
            try:
                async with running_turn(state, self._turn) as turn:
                    yield turn
            finally:
                # One that was never sent must still end, for whoever waits to steer it.
                self._turn.cancel()
                self._turn = None
