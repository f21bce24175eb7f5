"""One agent process, and the task that owns it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Unpack

import anyio

import acp_session.log as log
from acp_session.client.channel import Channel
from acp_session.client.conversation import Conversation
from acp_session.client.keywords import (
    DEFAULT_TIMEOUTS,
    AgentKeywords,
    Order,
    SessionKeywords,
    directory,
    prepare,
    refuse_unknown,
    shared,
)
from acp_session.client.launch import launch
from acp_session.client.router import Router
from acp_session.client.session import Session
from acp_session.client.tasks import bare_task_group
from acp_session.errors import SessionStateError
from acp_session.values.runtime import RuntimeConfig

EXIT_ON_EOF = 1.0


class Agent:
    """A running agent, on which many sessions can be open, in turn or at once."""

    def __init__(self, config: RuntimeConfig, given: AgentKeywords) -> None:
        self._config = config
        self._timeouts = given.get("timeouts") or DEFAULT_TIMEOUTS
        self._shared = shared(given)
        self._conversations: set[Conversation] = set()
        self._stopping = anyio.Event()
        self._stopped = anyio.Event()
        self._died = False
        self._link, connection, self._recorder = launch(
            config, directory(given.get("cwd")), given.get("transcript")
        )
        self._channel = Channel(connection, config.auth, given.get("on_step"))
        self._router = connection.handler = Router(connection)

    def __repr__(self) -> str:
        return f"<Agent {self._channel.witness.agent} pid={self.pid}>"

    @property
    def pid(self) -> int | None:
        """The agent's process, and its process group. `None` for an agent in this process."""
        return self._link.pid

    @asynccontextmanager
    async def open_session(self, **keywords: Unpack[SessionKeywords]) -> AsyncIterator[Session]:
        """Opens and negotiates a session. It takes `acp_session.open_session`'s keywords."""
        refuse_unknown(keywords, SessionKeywords)
        order = await prepare(self._config, self._shared | keywords)
        async with await self._open(order) as session:
            yield session

    def _converse(self, order: Order) -> Conversation:
        if self._stopping.is_set():
            if self._died:
                self._channel.connection.check("session/new")
            raise SessionStateError("The agent is closed.")
        conversation = Conversation(order, self._channel, self._router, self.pid)
        conversation.on_closed = self._conversations.discard
        self._conversations.add(conversation)
        return conversation

    async def _open(self, order: Order, *, alone: bool = False) -> Session:
        conversation = self._converse(order)
        if alone:
            conversation.agent_stopped = self._stop_after
        try:
            await conversation.open()
        except BaseException:
            await conversation.aclose(quietly=True)
            raise
        return Session(conversation)

    async def _stop_after(self, conversation: Conversation) -> None:
        self._stopping.set()
        if not self._stopped.is_set():
            await self._stopped.wait()
        conversation.inbox.failure = conversation.inbox.failure or self._take_failure()

    def _take_failure(self) -> Exception | None:
        """A transcript that could not be written is an error at the end, raised once."""
        recorder, self._recorder = self._recorder, None
        return recorder.failure if recorder else None

    async def _own(self) -> None:
        """Shielded, and in a task of its own, where even asyncio's `task.cancel()` is not felt."""
        try:
            with anyio.CancelScope(shield=True):
                async with bare_task_group() as self._channel.tasks:
                    self._channel.tasks.start_soon(self._listen)
                    try:
                        await self._stopping.wait()
                    finally:
                        with anyio.CancelScope(shield=True):
                            await self._shut_down()
                    self._channel.tasks.cancel_scope.cancel()
        finally:
            self._release()

    async def _listen(self) -> None:
        try:
            await self._channel.connection.listen()
            self._died = not self._stopping.is_set()
        finally:
            self._stopping.set()

    async def _shut_down(self) -> None:
        channel, shutdown = self._channel, self._timeouts.shutdown
        # If a task has crashed, as on Ctrl-C under trio, no task is left to close sessions.
        if not channel.tasks.cancel_scope.cancel_called:
            conversations = list(self._conversations)
            for conversation in conversations:
                conversation.begin_closing()
            for conversation in conversations:
                await conversation.closed.wait()
        was_told = channel.can_close_sessions or not channel.connection.alive
        eof_grace = (
            0 if was_told else min(EXIT_ON_EOF, EXIT_ON_EOF if shutdown is None else shutdown)
        )
        await self._link.stop(eof_grace=eof_grace, timeout=shutdown)
        log.info("agent_stopped", agent=channel.witness.agent, exit_status=self._link.exit_status)

    def _release(self) -> None:
        if not self._stopped.is_set():
            try:
                self._channel.connection.close()
            finally:
                self._link.release()
                for conversation in self._conversations:
                    conversation.release()
                if self._recorder:
                    self._recorder.close()
                self._stopped.set()


@asynccontextmanager
async def running(config: RuntimeConfig, given: AgentKeywords) -> AsyncIterator[Agent]:
    """Starts and initializes an agent. However the block is left, its process group is gone."""
    await anyio.lowlevel.checkpoint_if_cancelled()
    agent = Agent(config, given)
    try:
        async with bare_task_group() as tasks:
            tasks.start_soon(agent._own)
            try:
                await agent._channel.initialize(agent._timeouts)
                yield agent
            finally:
                agent._stopping.set()
    finally:
        agent._release()
    if failure := agent._take_failure():
        raise failure
