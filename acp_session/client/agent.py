"""An agent as the caller of `connect` sees it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from threading import get_ident
from typing import Unpack

from acp_session.client.concurrency import require_thread
from acp_session.client.request import SessionKeywords, capabilities, prepare, refuse_unknown
from acp_session.client.running_agent import RunningAgent
from acp_session.client.session import Session
from acp_session.errors import ConfigurationError
from acp_session.values.runtime import RuntimeConfig


class Agent:
    """A running agent, on which many sessions can be open, in turn or at once."""

    def __init__(
        self, running: RunningAgent, config: RuntimeConfig, defaults: SessionKeywords
    ) -> None:
        self._running = running
        self._config = config
        self._defaults = defaults
        self._thread = get_ident()

    def __repr__(self) -> str:
        return f"<Agent {self._running.connection.errors.agent} pid={self.pid}>"

    @property
    def pid(self) -> int | None:
        """The agent's process, and its process group. `None` for an agent in this process."""
        return self._running.connection.pid

    @asynccontextmanager
    async def open_session(self, **keywords: Unpack[SessionKeywords]) -> AsyncIterator[Session]:
        """Opens and negotiates a session. It takes `acp_session.open_session`'s keywords."""
        require_thread(self._thread)
        refuse_unknown(keywords, SessionKeywords)
        request = await prepare(self._config, self._defaults | keywords)
        adds_to_the_client = "on_question" in keywords or "extensions" in keywords
        advertised = self._running.connection.advertised
        if adds_to_the_client and not _is_within(capabilities(keywords), advertised):
            raise ConfigurationError(
                "Capabilities are advertised when the agent starts, so give on_question and "
                "Extensions.capabilities to connect() too."
            )
        async with Session(await self._running.open_session(request), None) as session:
            yield session


def _is_within(part: object, whole: object) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict) and part != whole:
        return all(key in whole and _is_within(item, whole[key]) for key, item in part.items())
    return part == whole
