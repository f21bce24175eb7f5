"""Shell completion, from the configuration file and from learned offers. It starts no agent."""

import anyio

from acp_session.cli import setup
from acp_session.cli.setup import Given
from acp_session.dialects import KINDS
from acp_session.errors import AcpSessionError
from acp_session.negotiation.choosing import choices_for
from acp_session.values.roles import Settings


def complete(given: Given, what: str, typed: str) -> list[str]:
    try:
        words = dict.fromkeys(anyio.run(_words, given, what))
    except AcpSessionError:
        return []
    # Shells put a completion on the command line unquoted, and ids are the agent's text.
    return [word for word in words if word.startswith(typed) and _is_inert(word)]


def _is_inert(word: str) -> bool:
    return all(letter.isalnum() or letter in "-_./:@+=[]" for letter in word)


async def _words(given: Given, what: str) -> list[str]:
    file = setup.config_file(given)
    named = [*(given.get("words") or ()), given.get("runtime"), *given.get("unparsed", ())]
    name = next(filter(None, named), None)
    if what == "role":
        return list(file.roles)
    if what == "runtime":
        return [] if name else [*KINDS, *file.configurations]
    async with setup.store(given) as store:
        offers = await store.offers(setup.runtime(name, {}, file).name or "")
    if what == "model":
        return [model.id for model in offers.models]
    chosen = offers.model(choices_for(offers, Settings(model=given.get("model"))).model or "")
    models = [chosen] if chosen else offers.models
    return [effort.id for model in models for effort in model.efforts or ()]
