"""The ways in: a session on an agent of its own, an agent for many, and reading the offers."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Unpack

from acp_session.client.agent import Agent
from acp_session.client.concurrency import bare_task_group
from acp_session.client.record_keeper import RecordKeeper
from acp_session.client.request import (
    AgentKeywords,
    Keywords,
    SessionRequest,
    prepare,
    refuse_unknown,
    shared,
)
from acp_session.client.running_agent import RunningAgent, running
from acp_session.client.session import Session
from acp_session.client.session_state import SessionState
from acp_session.client.settings import SessionSettings
from acp_session.errors import AgentError, NegotiationError, SignInRequiredError
from acp_session.negotiation.runtimes import configuration_of
from acp_session.negotiation.steps import undoing
from acp_session.negotiation.wanted import Pin
from acp_session.protocol import requests
from acp_session.protocol.answers import Greeting
from acp_session.store.save_queue import SaveQueue
from acp_session.values.offers import Offers
from acp_session.values.roles import Exact
from acp_session.values.runtime import Runtime

OnProgress = Callable[[int, int], object]


@asynccontextmanager
async def open_session(runtime: Runtime, **keywords: Unpack[Keywords]) -> AsyncIterator[Session]:
    """Starts an agent, and opens a session on the model and effort that were asked for.

    `runtime` is a kind's name, a `Kind`, an argv list or a `RuntimeConfig`. The keywords:

    - what to run: `model`, `effort`, `mode`, `options`, `role`, `inherited`, `resume`
    - holding to it: `on_drift`, `subagents`
    - with what: `cwd`, `system_prompt`, `mcp_servers`, `additional_directories`
    - callbacks: `permissions`, `on_question`, `on_update`, `on_step`
    - more: `history`, `extensions`
    - keeping: `store`, `labels`, `timeouts`, `transcript`

    Raises `ConfigurationError` before any process starts, `NegotiationError` if the agent does not
    offer or apply what was asked for, and `AgentError` if the agent fails.
    """
    async with started(runtime, keywords) as (state, agent), Session(state, agent) as session:
        yield session


@asynccontextmanager
async def connect(runtime: Runtime, **keywords: Unpack[AgentKeywords]) -> AsyncIterator[Agent]:
    """Starts an agent for many sessions.

    It takes `transcript` and `on_step`, and its sessions' defaults for `cwd`, `store`, `timeouts`,
    `on_question` and `extensions`.
    """
    refuse_unknown(keywords, AgentKeywords)
    config = configuration_of(runtime)
    async with running(config, keywords) as agent:
        yield Agent(agent, config, shared(keywords))
    agent.raise_failure()


@asynccontextmanager
async def started(
    runtime: Runtime, keywords: Keywords
) -> AsyncIterator[tuple[SessionState, RunningAgent]]:
    """A session with an agent to itself. Leaving closes both, and raises none of its failures."""
    refuse_unknown(keywords, Keywords)
    config = configuration_of(runtime)
    request = await prepare(config, keywords)
    agent = session = None
    try:
        in_its_directory = keywords | {"cwd": request.cwd}
        async with running(config, in_its_directory, request) as agent:
            yield (session := await agent.open_session(request)), agent
    except AgentError as error:
        if session is None:
            error.name_request(request.wanted.describe())
        if agent is None:
            await _save_failed_launch(request, error)
        raise


async def _save_failed_launch(request: SessionRequest, error: AgentError) -> None:
    """The agent never got as far as a session, which would have saved its own record."""
    if (store := request.keywords.get("store")) is not None:
        async with bare_task_group() as tasks:
            saves = SaveQueue(store, tasks, request.timeouts.request, request.log)
            settings = SessionSettings(request.wanted, request.log, lambda _: None)
            keeper = RecordKeeper(request, Greeting(), settings, saves)
            keeper.note_failed_start(error.kind)
            keeper.note_close()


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
    async with running(config, keywords) as agent:
        state = agent.new_session(request)
        async with Session(state, agent) as session:
            try:
                await state.attach()
            except SignInRequiredError:
                call = requests.list_options(request.cwd)
                if not agent.connection.supports(call):
                    raise
                await agent.connection.open(call, state.read_options, request.timeouts)
            else:
                await _visit_each_model(state, on_progress)
    return session.offers


async def _visit_each_model(session: SessionState, on_progress: OnProgress | None) -> None:
    settings, negotiate = session.settings, session.negotiator.negotiate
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
            await negotiate(session.id, no_pins.with_pins([pin]), {})
        if on_progress:
            on_progress(len(visited), len(visited) + len(left) - 1)
    # Some agents keep the last settings as the user's defaults.
    with suppress(NegotiationError):
        await session.negotiator.set_our_own(
            session.id, undoing((), at_first, settings.state, no_pins)
        )
