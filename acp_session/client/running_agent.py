"""One agent process, and the task that owns it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.lowlevel import RunVar

from acp_session.client.concurrency import bare_task_group, if_interrupted, take_turns
from acp_session.client.connection import Connection
from acp_session.client.request import (
    DEFAULT_TIMEOUTS,
    AgentKeywords,
    SessionRequest,
    capabilities,
    directory,
)
from acp_session.client.session_state import SessionState
from acp_session.dialects import dialect_at_launch
from acp_session.errors import SessionStateError
from acp_session.log import Log
from acp_session.negotiation.runtimes import command_of, kind_of, name_of
from acp_session.transport.environment import agent_environment
from acp_session.transport.launch import Plan, launch
from acp_session.values.runtime import RuntimeConfig

EXIT_ON_EOF = 1.0

_STARTING: RunVar[anyio.Lock] = RunVar("acp_session_starting")
_STOPPING: RunVar[anyio.Lock] = RunVar("acp_session_stopping")


class RunningAgent:
    """Its `own` task does all the closing. Others only ask for that, and wait."""

    def __init__(
        self, config: RuntimeConfig, given: AgentKeywords, only_session: SessionRequest | None
    ) -> None:
        self.timeouts = given.get("timeouts") or DEFAULT_TIMEOUTS
        self._sessions: set[SessionState] = set()
        self._stopping = anyio.Event()
        self._stopped = anyio.Event()
        self._died = False
        plan = _plan(config, directory(given.get("cwd")), only_session)
        self._link, errors, self._recorder = launch(plan, given.get("transcript"))
        self.connection = Connection(plan, self._link, errors, self._recorder, given.get("on_step"))

    def new_session(self, request: SessionRequest) -> SessionState:
        if self._stopping.is_set():
            if self._died:
                self.connection.rpc.check("session/new")
            raise SessionStateError("The agent is closed.")
        session = SessionState(request, self.connection, self._sessions.discard)
        self._sessions.add(session)
        return session

    async def open_session(self, request: SessionRequest) -> SessionState:
        session = self.new_session(request)
        try:
            await session.open()
        except BaseException as error:
            if not isinstance(error, Exception):
                session.hurry()
            session.begin_closing()
            with if_interrupted(session.hurry):
                await session.closed.wait()
            raise
        return session

    def begin_stopping(self) -> None:
        self._stopping.set()

    async def stop(self) -> None:
        self.begin_stopping()
        if not self._stopped.is_set():
            await self._stopped.wait()

    def raise_failure(self) -> None:
        """A transcript that could not be written is an error at the end, raised once."""
        recorder, self._recorder = self._recorder, None
        if recorder and recorder.failure:
            raise recorder.failure

    async def own(self) -> None:
        """Shielded, and in a task of its own, where even asyncio's `task.cancel()` is not felt."""
        try:
            with anyio.CancelScope(shield=True):
                async with bare_task_group(self.connection.tasks) as tasks:
                    tasks.start_soon(self._listen)
                    try:
                        await self._stopping.wait()
                    finally:
                        with anyio.CancelScope(shield=True):
                            await self._shut_down()
                    tasks.cancel_scope.cancel()
        finally:
            self.release()

    def release(self) -> None:
        """Kills what is left and frees whoever waits, without waiting itself."""
        if not self._stopped.is_set():
            try:
                self.connection.rpc.close()
            finally:
                self._link.release()
                for session in list(self._sessions):
                    session.release()
                if self._recorder:
                    self._recorder.close()
                self._stopped.set()

    async def _listen(self) -> None:
        try:
            await self.connection.rpc.listen()
            self._died = not self._stopping.is_set()
        finally:
            self._stopping.set()

    async def _shut_down(self) -> None:
        connection, shutdown = self.connection, self.timeouts.shutdown
        # If a task has crashed, as on Ctrl-C under trio, no task is left to close sessions.
        if not connection.tasks.cancel_scope.cancel_called:
            sessions = list(self._sessions)
            for session in sessions:
                session.begin_closing()
            for session in sessions:
                await session.closed.wait()
        await take_turns(_STOPPING)
        was_told = connection.can_close_sessions or not connection.rpc.alive
        eof_grace = min(EXIT_ON_EOF, EXIT_ON_EOF if shutdown is None else shutdown)
        await self._link.stop(eof_grace=0 if was_told else eof_grace, timeout=shutdown)
        connection.log.info("agent_stopped", exit_status=self._link.exit_status)


def _plan(config: RuntimeConfig, cwd: str, only_session: SessionRequest | None) -> Plan:
    kind = kind_of(config)
    command = () if config.in_process else command_of(config)
    dialect = dialect_at_launch(kind, command)
    environment = dialect.kind.env | agent_environment(config, kind)
    if only_session and command:
        environment |= dialect.variables(only_session.situation(dialect, environment))
    name = name_of(config)
    log = only_session.log if only_session else Log(agent=name)
    return Plan(config, kind, name, command, cwd, environment, log, dialect.private_home)


@asynccontextmanager
async def running(
    config: RuntimeConfig, given: AgentKeywords, only_session: SessionRequest | None = None
) -> AsyncIterator[RunningAgent]:
    """Starts and initializes an agent. However the block is left, its processes are gone."""
    await take_turns(_STARTING)
    advertised = capabilities(given)
    agent = RunningAgent(config, given, only_session)
    try:
        async with bare_task_group() as tasks:
            tasks.start_soon(agent.own)
            try:
                await agent.connection.initialize(advertised, agent.timeouts)
                yield agent
            finally:
                agent.begin_stopping()
    finally:
        agent.release()
