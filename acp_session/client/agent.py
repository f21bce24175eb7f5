"""One agent's process, the task that owns it, and the sessions that are open on it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from threading import get_ident
from typing import Unpack

import anyio
from anyio.lowlevel import RunVar

from acp_session.client import request as asked
from acp_session.client.concurrency import bare_task_group, require_thread, take_turns
from acp_session.client.connection import Connection
from acp_session.client.lifetime import Lifetime
from acp_session.client.request import AgentKeywords, SessionKeywords, SessionRequest
from acp_session.client.session import Session, StopAgent
from acp_session.dialects import dialect_at_launch
from acp_session.errors import ConfigurationError, SessionStateError
from acp_session.log import Log
from acp_session.negotiation.runtimes import command_of, configuration_of, kind_of, name_of
from acp_session.transport.environment import agent_environment
from acp_session.transport.launch import Plan, launch
from acp_session.values.runtime import Runtime, RuntimeConfig
from acp_session.waking import Flag

EXIT_ON_EOF = 1.0

_STARTING: RunVar[anyio.Lock] = RunVar("acp_session_starting")
_STOPPING: RunVar[anyio.Lock] = RunVar("acp_session_stopping")


class Agent:
    """A running agent, on which many sessions can be open, in turn or at once."""

    def __init__(self, config: RuntimeConfig, given: AgentKeywords, log: Log) -> None:
        self._config = config
        self._defaults = asked.shared(given)
        self._advertised = asked.capabilities(given)
        self._timeouts = given.get("timeouts") or asked.DEFAULT_TIMEOUTS
        self._log = log
        self._thread = get_ident()
        self._sessions: set[Lifetime] = set()
        self._stopping = Flag()
        self._stopped = Flag()
        self._died = False
        plan = _plan(config, asked.directory(given.get("cwd")), log, self._timeouts.shutdown)
        launched = launch(plan, given.get("transcript"))
        self._link, self._recorder = launched.link, launched.recorder
        self._connection = Connection(plan, launched, given.get("on_step"))

    def __repr__(self) -> str:
        return f"<Agent {self._connection.errors.agent} pid={self.pid}>"

    @property
    def pid(self) -> int | None:
        """The agent's process, and its process group. `None` for an agent in this process."""
        return self._connection.link.pid

    @asynccontextmanager
    async def open_session(self, **keywords: Unpack[SessionKeywords]) -> AsyncIterator[Session]:
        """Opens and negotiates a session. It takes `acp_session.open_session`'s keywords."""
        require_thread(self._thread)
        asked.refuse_unknown(keywords, SessionKeywords)
        request = await asked.prepare(self._config, self._defaults | keywords)
        adds_to_the_client = "on_question" in keywords or "extensions" in keywords
        if adds_to_the_client and not _is_within(asked.capabilities(keywords), self._advertised):
            raise ConfigurationError(
                "Capabilities are advertised when the agent starts, so give on_question and "
                "Extensions.capabilities to connect() too."
            )
        await (lifetime := self._add_session(request)).open()
        async with Session(lifetime) as session:
            yield session

    def _add_session(self, request: SessionRequest) -> Lifetime:
        if self._stopping.is_set:
            if self._died:
                self._connection.rpc.check("session/new")
            raise SessionStateError("The agent is closed.")
        self._sessions.add(lifetime := Lifetime(request, self._connection, self._sessions.discard))
        return lifetime

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        """However the block is left, the agent's processes are gone."""
        try:
            async with bare_task_group() as tasks:
                tasks.start_soon(self._own)
                try:
                    await self._connection.initialize(self._advertised, self._timeouts)
                    yield
                finally:
                    self._stopping.set()
        finally:
            self._release()

    async def _stop(self) -> Exception | None:
        """Stops the agent, and returns the error from writing its transcript, if there was one.

        Only the first call returns that error, so that it is raised only once.
        """
        self._stopping.set()
        await self._stopped.until_set()
        recorder, self._recorder = self._recorder, None
        return recorder.failure if recorder else None

    async def _own(self) -> None:
        """Listens to the agent until it is told to stop, and then shuts it down.

        This runs in a shielded task of its own. Cancelling the caller's task, even with asyncio's
        `task.cancel()`, therefore cannot interrupt the shutdown.
        """
        try:
            with anyio.CancelScope(shield=True):
                async with bare_task_group(self._connection.tasks) as tasks:
                    tasks.start_soon(self._listen)
                    try:
                        await self._stopping.until_set()
                    finally:
                        with anyio.CancelScope(shield=True):
                            await self._shut_down()
                    tasks.cancel_scope.cancel()
        finally:
            self._release()

    async def _listen(self) -> None:
        try:
            await self._connection.rpc.listen()
            self._died = not self._stopping.is_set
        finally:
            self._stopping.set()

    async def _shut_down(self) -> None:
        connection, shutdown = self._connection, self._timeouts.shutdown
        # If a task has crashed, as on Ctrl-C under trio, no task is left to close sessions.
        if not connection.tasks.cancel_scope.cancel_called:
            sessions = list(self._sessions)
            for session in sessions:
                session.begin_closing()
            for session in sessions:
                await session.closed.until_set()
        await take_turns(_STOPPING)
        was_told = connection.can_close_sessions or not connection.rpc.alive
        eof_grace = min(EXIT_ON_EOF, EXIT_ON_EOF if shutdown is None else shutdown)
        await self._link.stop(eof_grace=0 if was_told else eof_grace, timeout=shutdown)
        self._log.info("agent_stopped", exit_status=self._link.exit_status)

    def _release(self) -> None:
        """Kills what is left and frees whoever waits, without waiting itself."""
        if not self._stopped.is_set:
            try:
                self._connection.rpc.close()
            finally:
                self._link.release()
                for session in list(self._sessions):
                    session.release()
                if self._recorder:
                    self._recorder.close()
                self._stopped.set()


@asynccontextmanager
async def connect(runtime: Runtime, **keywords: Unpack[AgentKeywords]) -> AsyncIterator[Agent]:
    """Starts an agent for many sessions.

    It takes `transcript` and `on_step`, and its sessions' defaults for `cwd`, `store`, `timeouts`,
    `on_question` and `extensions`.
    """
    asked.refuse_unknown(keywords, AgentKeywords)
    config = configuration_of(runtime)
    await take_turns(_STARTING)
    agent = Agent(config, keywords, Log(agent=name_of(config)))
    async with agent._running():
        yield agent
    if failure := await agent._stop():
        raise failure


@asynccontextmanager
async def agent_for(
    request: SessionRequest, config: RuntimeConfig, given: AgentKeywords
) -> AsyncIterator[tuple[Lifetime, StopAgent]]:
    """Starts an agent for one session, which is not opened yet."""
    await take_turns(_STARTING)
    agent = Agent(config, given | {"cwd": request.cwd}, request.log)
    async with agent._running():
        yield agent._add_session(request), agent._stop


def _plan(config: RuntimeConfig, cwd: str, log: Log, shutdown: float | None) -> Plan:
    kind = kind_of(config)
    command = () if config.in_process else command_of(config)
    dialect = dialect_at_launch(kind, command)
    environment = dialect.kind.env | agent_environment(config, kind)
    environment |= dialect.variables_for(environment)
    home = dialect.quirks.private_home
    return Plan(config, kind, name_of(config), command, cwd, environment, log, home, shutdown)


def _is_within(part: object, whole: object) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict) and part != whole:
        return all(key in whole and _is_within(item, whole[key]) for key, item in part.items())
    return part == whole
