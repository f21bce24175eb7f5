"""The two ways in: one session on an agent of its own, or an agent for many."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Unpack

from acp_session.client.agent import Agent, running
from acp_session.client.keywords import AgentKeywords, Keywords, prepare, refuse_unknown
from acp_session.client.session import Session
from acp_session.errors import AgentError
from acp_session.negotiation.runtimes import configuration_of
from acp_session.values.runtime import Runtime


@asynccontextmanager
async def open_session(runtime: Runtime, **keywords: Unpack[Keywords]) -> AsyncIterator[Session]:
    """Starts an agent, and opens a session on the model and effort that were asked for.

    `runtime` is a kind's name, a `Kind`, an argv list or a `RuntimeConfig`. The keywords:

    - what to run: `model`, `effort`, `mode`, `options`, `role`, `inherited`, `resume`, `on_drift`
    - with what: `cwd`, `system_prompt`, `mcp_servers`, `additional_directories`
    - callbacks: `permissions`, `on_update`, `on_step`
    - keeping: `store`, `labels`, `timeouts`, `transcript`

    Raises `ConfigurationError` before any process starts, `NegotiationError` if the agent does not
    offer or apply what was asked for, and `AgentError` if the agent fails.
    """
    async with started(runtime, keywords) as session, session:
        yield session


@asynccontextmanager
async def connect(runtime: Runtime, **keywords: Unpack[AgentKeywords]) -> AsyncIterator[Agent]:
    """Starts an agent for many sessions.

    It takes `transcript` and `on_step`, and its sessions' defaults for `cwd`, `store`, `timeouts`.
    """
    refuse_unknown(keywords, AgentKeywords)
    async with running(configuration_of(runtime), keywords) as agent:
        yield agent


@asynccontextmanager
async def started(runtime: Runtime, keywords: Keywords) -> AsyncIterator[Session]:
    """A session with an agent to itself. Leaving closes both, and raises none of its failures."""
    refuse_unknown(keywords, Keywords)
    config = configuration_of(runtime)
    order = await prepare(config, keywords)
    session, in_its_directory = None, keywords | {"cwd": order.cwd}
    try:
        async with running(config, in_its_directory) as agent:
            yield (session := await agent._open(order, alone=True))
    except AgentError as error:
        if session is None:
            error.asked = order.wanted.describe()
        raise
