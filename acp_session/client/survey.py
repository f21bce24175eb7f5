"""Reads what a runtime offers, on request, by walking a throwaway session through its models."""

from collections.abc import Callable
from contextlib import suppress
from typing import Unpack

from acp_session.client.agent import running
from acp_session.client.conversation import Conversation
from acp_session.client.keywords import AgentKeywords, prepare, refuse_unknown, shared
from acp_session.errors import NegotiationError, SignInRequiredError
from acp_session.negotiation.runtimes import configuration_of
from acp_session.negotiation.wanted import Pin
from acp_session.protocol import requests
from acp_session.values.offers import Offers
from acp_session.values.roles import Exact
from acp_session.values.runtime import Runtime

OnProgress = Callable[[int, int], object]

_NO_PINS: dict[str, object] = {"model": None, "effort": None, "mode": None, "options": {}}


async def read_offers(
    runtime: Runtime, *, on_progress: OnProgress | None = None, **keywords: Unpack[AgentKeywords]
) -> Offers:
    """Starts the agent and reads each model's efforts. It sends no prompt, and saves no record.

    `on_progress` gets the number of models read, and of all. A `store` learns the offers.
    If the agent wants sign-in but can list its options, only its current model's efforts are seen.
    """
    refuse_unknown(keywords, AgentKeywords)
    config = configuration_of(runtime).model_copy(update=_NO_PINS)
    order = await prepare(config, shared(keywords))
    async with running(config, keywords) as agent:
        conversation = agent._converse(order)
        try:
            await conversation.attach()
        except SignInRequiredError:
            call = requests.list_options(order.cwd)
            if not conversation.channel.supports(call):
                raise
            await conversation.channel.open(call, conversation.read_options, order.timeouts)
        else:
            await _walk(conversation, on_progress)
        await conversation.aclose()
    return conversation.tracker.sightings.offers(order.wanted)


async def _walk(conversation: Conversation, on_progress: OnProgress | None) -> None:
    tracker = conversation.tracker
    option = tracker.state.options.get("model")
    # The old way of setting a model answers with no list, so there is nothing to read.
    models = list(option.values) if option and option.id else []
    for done, model in enumerate(models, 1):
        pin = Pin(setting="model", requested=model, source="call", target=Exact(model))
        # A model that the agent will not switch to keeps its efforts as not seen.
        with suppress(NegotiationError):
            await conversation.negotiator.negotiate(
                conversation.inbox.session_id, tracker.wanted.with_pins([pin]), {}
            )
        if on_progress:
            on_progress(done, len(models))
