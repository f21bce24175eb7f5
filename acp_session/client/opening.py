"""The ways to use an agent for one session: to talk to it, and to read its offers."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Unpack

from acp_session.client.agent import agent_for
from acp_session.client.attaching import attach
from acp_session.client.concurrency import bare_task_group
from acp_session.client.lifetime import Lifetime
from acp_session.client.negotiator import Negotiator
from acp_session.client.record_keeper import RecordKeeper
from acp_session.client.request import (
    AgentKeywords,
    Keywords,
    prepare,
    refuse_unknown,
    shared,
)
from acp_session.client.session import Session
from acp_session.client.settings import SessionSettings
from acp_session.dialects.base import Quirks
from acp_session.errors import AgentError, NegotiationError, SignInRequiredError
from acp_session.negotiation.runtimes import configuration_of
from acp_session.negotiation.steps import undoing
from acp_session.negotiation.wanted import Pin
from acp_session.protocol import requests
from acp_session.protocol.answers import Greeting
from acp_session.protocol.options import read_report
from acp_session.values.offers import Offers
from acp_session.values.roles import Exact
from acp_session.values.runtime import Runtime
from acp_session.values.secrets import Secrets

OnProgress = Callable[[int, int], object]


@asynccontextmanager
async def open_session(runtime: Runtime, **keywords: Unpack[Keywords]) -> AsyncIterator[Session]:
    """Starts an agent, and opens a session on the model and effort that were asked for.

    `runtime` is a kind's name, a `Kind`, an argv list or a `RuntimeConfig`. The keywords:

    - what to run: `model`, `effort`, `mode`, `options`, `role`, `inherited`, `resume`
    - holding to it: `on_drift`, `on_unproven`, `subagents`
    - with what: `cwd`, `system_prompt`, `mcp_servers`, `additional_directories`
    - callbacks: `permissions`, `on_question`, `on_update`, `on_step`
    - more: `history`, `extensions`
    - keeping: `store`, `labels`, `timeouts`, `transcript`

    Raises `ConfigurationError` before any process starts, `NegotiationError` if the agent does not
    offer or apply what was asked for, and `AgentError` if the agent fails.
    """
    async with started(runtime, keywords) as (session, _), session:
        yield session


@asynccontextmanager
async def started(runtime: Runtime, keywords: Keywords) -> AsyncIterator[tuple[Session, Lifetime]]:
    """A session with an agent to itself. Leaving closes both, and raises none of its failures."""
    refuse_unknown(keywords, Keywords)
    config = configuration_of(runtime)
    request = await prepare(config, keywords)
    lifetime = None
    try:
        async with agent_for(request, config, keywords) as (lifetime, stop_agent):
            await lifetime.open()
            yield Session(lifetime, stop_agent), lifetime
    except AgentError as error:
        if lifetime is None:
            error.name_request(request.wanted.describe())
            # The agent never got as far as a session, which would have saved its own record.
            async with bare_task_group() as tasks:
                settings = SessionSettings(request.wanted, request.log, lambda _: None, {})
                keeper = RecordKeeper(request, Greeting(), settings, tasks, Quirks(), Secrets())
                keeper.note_failed_start(error.kind)
                keeper.note_close()
        raise


async def read_offers(
    runtime: Runtime, *, on_progress: OnProgress | None = None, **keywords: Unpack[AgentKeywords]
) -> Offers:
    """Starts the agent and reads each model's efforts. It sends no prompt, and saves no record.

    `on_progress` gets the number of models read, and of all. A `store` learns the offers.
    If the agent wants sign-in but can list its options, only its current model's efforts are seen.
    """
    refuse_unknown(keywords, AgentKeywords)
    config = configuration_of(runtime).replace(model=None, effort=None, mode=None, options={})
    request = await prepare(config, shared(keywords))
    async with (
        agent_for(request, config, keywords) as (lifetime, stop_agent),
        Session(lifetime, stop_agent) as session,
    ):
        connection, settings = lifetime.connection, lifetime.inbox.settings
        try:
            await attach(request, connection, lifetime.inbox)
        except SignInRequiredError:
            if not connection.supports(call := requests.list_options(request.cwd)):
                raise
            settings.report(await connection.open(call, read_report, request.timeouts))
        else:
            await _visit_each_model(lifetime.negotiator, settings, on_progress)
    return session.offers


async def _visit_each_model(
    negotiator: Negotiator, settings: SessionSettings, on_progress: OnProgress | None
) -> None:
    at_first, no_pins = settings.state, settings.wanted
    visited: set[str] = set()
    # The old way of setting a model answers with no list, so there is nothing to read.
    while (option := settings.state.options.get("model")) and option.id:
        # The list may change on the way.
        if not (left := [model for model in option.values if model not in visited]):
            break
        visited.add(left[0])
        # A model that the agent will not switch to keeps its efforts as not seen.
        with suppress(NegotiationError):
            pin = Pin(setting="model", source="call", target=Exact(left[0]))
            await negotiator.negotiate(no_pins.with_pins([pin]), {})
        if on_progress:
            on_progress(len(visited), len(visited) + len(left) - 1)
    # Some agents keep the last settings as the user's defaults.
    with suppress(NegotiationError):
        await negotiator.set_our_own(undoing((), at_first, settings.state, no_pins))
