"""One conversation with an agent, on settings that have been checked."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from threading import get_ident
from typing import Any, Self

import anyio
from pydantic import ValidationError

from acp_session.client.concurrency import require_thread
from acp_session.client.driver import Surroundings, TurnDriver
from acp_session.client.lifetime import Lifetime
from acp_session.client.turn import Turn
from acp_session.errors import AcpSessionError, ConfigurationError, SessionStateError, explain
from acp_session.negotiation.resolving import resolve_change
from acp_session.protocol import requests
from acp_session.protocol.answers import read_steering
from acp_session.protocol.reply_text import MessageId, ReplyText
from acp_session.protocol.requests import Call, Prompt
from acp_session.protocol.updates import Update
from acp_session.turns.machine import Rules, Stage, TurnMachine
from acp_session.turns.outcome import Outcome, Speaker
from acp_session.turns.verdict import Pins
from acp_session.values.offers import Offers
from acp_session.values.record import SessionRecord
from acp_session.values.reply import Reply
from acp_session.values.roles import Exact
from acp_session.waking import deadline_after

StopAgent = Callable[[], Awaitable[Exception | None]]
"""Stops an agent that a session has to itself, and returns what went wrong with that."""


class Session:
    """An open session. Any task on its event loop may use it, one turn at a time."""

    def __init__(self, lifetime: Lifetime, stop_agent: StopAgent | None = None) -> None:
        self._lifetime = lifetime
        self._request = lifetime.request
        self._connection = lifetime.connection
        self._inbox = lifetime.inbox
        self._negotiator = lifetime.negotiator
        self._stop_agent = stop_agent
        self._thread = get_ident()
        # The caller's turn, which the agent may not have been sent yet.
        self._turn: TurnDriver | None = None
        self._last_message_ids: list[MessageId] = []
        may_trail = self._request.resume is None and not self._connection.answers_last
        # Text may trail the opening, as it may a turn, and must not join the first reply.
        self._banner_until = deadline_after(self._request.settle if may_trail else 0)

    def __repr__(self) -> str:
        return f"<Session {self.id} on {self._connection.errors.agent}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error and not isinstance(error, Exception):
            self._lifetime.hurry()
        # An error that is on its way out must not be hidden by another.
        if (failure := await self._close()) and not error:
            raise failure

    @property
    def id(self) -> str:
        """The agent's id for the conversation, which a resume keeps."""
        return self._inbox.keeper.session_id

    @property
    def pid(self) -> int | None:
        """The agent's process, and its process group. `None` for an agent in this process."""
        return self._connection.link.pid

    @property
    def record(self) -> SessionRecord:
        """A snapshot of what was requested, passed and observed."""
        return self._inbox.keeper.record()

    @property
    def offers(self) -> Offers:
        """The models that this session has seen, and the efforts of those that it has been on."""
        return self._inbox.settings.sightings.offers(self._request.wanted)

    @property
    def capabilities(self) -> dict[str, Any]:
        """What the agent advertised, as ACP's JSON."""
        return deepcopy(self._connection.greeting.capabilities)

    @property
    def history(self) -> tuple[Update, ...]:
        """The earlier conversation's updates, if it was resumed with `history=True`."""
        return tuple(self._inbox.history)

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
        call, turn, rpc = self._checked(prompt), self._turn, self._connection.rpc
        self._connection.require(steering := requests.steer(call))
        if turn:
            await turn.wait_while(Stage.PREPARING, Stage.SIGNING_IN)
        self._lifetime.check_usable(steering.method)
        # An answer that is already in the pipe has ended the turn.
        rpc.catch_up()
        if turn is None or turn.machine.stage not in (Stage.RUNNING, Stage.WAITING):
            raise SessionStateError("No turn is running, so there is none to steer.")
        if command := requests.slash_command(call):
            turn.machine.outcome.note_command(command)
        outcome, timeout = "answered", self._request.timeouts.request
        if turn.machine.stage is Stage.RUNNING:
            outcome = await rpc.call(steering, read_steering, timeout, "request")
        if outcome != "injected" and turn.machine.stage is Stage.WAITING:
            # The agent has answered and only waits for sub-agents, so it takes a prompt instead.
            turn.send(call, turn.machine.pins)
        elif outcome != "injected":
            raise SessionStateError(f"The turn could no longer be steered ({outcome}).")
        if turn.machine.outcome.cancelled_by:
            raise SessionStateError("The turn was cancelled while it was being steered.")

    async def request(self, method: str, params: Mapping[str, Any] | None = None) -> Any:
        """Makes a call that we do not wrap, and returns its result. The pins then go again."""
        require_thread(self._thread)
        if method in requests.OWNED_METHODS:
            raise ConfigurationError(f"{method} is ours to send. Use the session's own methods.")
        self._lifetime.check_usable(method)
        call, timeouts = Call(method, dict(params or {})), self._request.timeouts
        self._inbox.secrets.learn_json(call.params)
        return await self._connection.disturb(call, lambda result: result, timeouts, "request")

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
        keeper = self._inbox.keeper
        with self._lifetime.busy("configure"):
            await self._restore("configure", undo_drift=False)
            wanted = resolve_change(self._inbox.settings.held(), model, effort, mode, options or {})
            with keeper.explaining(wanted):
                try:
                    await self._negotiator.change(wanted)
                except AcpSessionError:
                    with suppress(AcpSessionError):
                        await self._restore("configure", undo_drift=True)
                        keeper.save()
                    raise
            await keeper.save_now()

    async def aclose(self) -> None:
        """Cancels any turn and closes the session, with its agent if it has one to itself."""
        if failure := await self._close():
            raise failure

    async def _close(self) -> Exception | None:
        require_thread(self._thread)
        if self._inbox.callback and self._inbox.callback.is_caller:
            # The close waits for `on_update`, so `on_update` must not wait for the close.
            self._lifetime.begin_closing()
            return None
        await self._lifetime.close()
        of_the_agent = await self._stop_agent() if self._stop_agent else None
        return self._inbox.take_failure() or of_the_agent

    def _checked(self, prompt: Prompt) -> Call:
        require_thread(self._thread)
        try:
            call = requests.prompt(self.id, prompt)
        except ValidationError as error:
            raise ConfigurationError(f"The prompt is wrong: {explain(error)}.") from None
        self._connection.require(call)
        return call

    @asynccontextmanager
    async def _in_a_turn(self, prompt: Prompt, *, streamed: bool) -> AsyncIterator[Turn]:
        call, inbox = self._checked(prompt), self._inbox
        with self._lifetime.busy(call.method):
            self._turn = driver = self._new_turn(call, streamed)
            try:
                await anyio.lowlevel.checkpoint_if_cancelled()
                if anyio.current_time() < self._banner_until:
                    await anyio.sleep_until(self._banner_until)
                # What is already in the pipe belongs to the time before this turn.
                self._connection.rpc.catch_up()
                if failure := inbox.take_failure():
                    raise failure
                await self._send(driver, call)
                async with Turn(driver, inbox, self._connection.errors) as turn:
                    yield turn
            finally:
                # This also ends a turn whose prompt was never sent, since a `steer()` call may be
                # waiting for that turn to start.
                driver.cancel()
                self._turn = None

    def _new_turn(self, call: Call, streamed: bool) -> TurnDriver:
        request, connection, inbox = self._request, self._connection, self._inbox

        async def sign_in_and_send() -> None:
            await connection.sign_in(request.timeouts)
            await self._send(driver, call)

        kind, dialect, errors = request.wanted.kind, connection.dialect, connection.errors
        error_pattern = (kind and kind.error_pattern) or dialect.kind.error_pattern
        speaker = Speaker(errors.agent, dialect, error_pattern, errors.secrets.mask)
        outcome = Outcome(speaker, requests.slash_command(call), ReplyText(self._last_message_ids))
        rules = Rules(
            request.timeouts,
            request.settle,
            request.fails_on_drift,
            fails_unproven=request.keywords.get("on_unproven") == "fail",
            can_sign_in=connection.can_sign_in,
            has_witness=bool(dialect.quirks.witnessed),
            answers_last=connection.answers_last and request.timeouts.settle is None,
        )
        machine = TurnMachine(rules, outcome)
        around = Surroundings(
            connection,
            inbox.owed,
            inbox.tools,
            self._lifetime.prover,
            inbox.silence,
            inbox.heed,
            sign_in_and_send,
            self._turn_ended,
        )
        driver = TurnDriver(machine, self.id, around, streamed=streamed)
        return driver

    async def _send(self, driver: TurnDriver, call: Call) -> None:
        """Sends a turn's prompt on checked settings, unless the turn is cancelled first."""
        inbox, step = self._inbox, requests.PROMPT_METHOD
        await self._restore(step, undo_drift=True)
        with inbox.keeper.explaining(inbox.settings.wanted):
            await self._negotiator.prepare(is_command=bool(driver.machine.outcome.command))
        if self._lifetime.prover:
            await self._lifetime.prover.catch_up(has_stirred=inbox.has_stirred)
        await self._lifetime.check_not_taken_over(step)
        if not driver.machine.is_over:
            bind_subagents = self._request.keywords.get("subagents") == "pinned"
            driver.send(call, Pins(inbox.settings.pinned(), bind_subagents))
            inbox.keeper.note_prompt()
            inbox.begin_turn(driver)

    async def _restore(self, step: str, *, undo_drift: bool) -> None:
        """Waits out a turn whose caller has left it, and puts back the checked settings."""
        if (left := self._inbox.turn) and left is not self._turn:
            await left.wait_until_over()
            self._lifetime.check_usable(step)
        try:
            with self._inbox.keeper.explaining(self._inbox.settings.wanted):
                await self._negotiator.restore(undo_drift=undo_drift)
        except AcpSessionError:
            self._lifetime.spend("its checked settings could not be restored")
            raise

    def _turn_ended(self, driver: TurnDriver) -> None:
        if driver is not self._inbox.turn:
            return
        self._inbox.end_turn()
        self._last_message_ids = driver.text.ids()
        machine, result = driver.machine, driver.result
        self._inbox.keeper.note_turn(machine, result)
        # A slash command can reset the settings with no report, and a fallback can persist.
        has_drifted = result.judgement.verdict == "differed" and self._request.fails_on_drift
        if machine.outcome.command or has_drifted:
            self._negotiator.doubt_pins()
        if machine.stage is Stage.ABANDONED:
            self._lifetime.spend("the agent did not end a turn that was cancelled")
