"""An agent's own words for a family of models, such as `opus`, where its list and a request differ.

On a cloud it lists each version by its id, and still takes the alias. Elsewhere it lists the
alias, and a request may name the id behind it. A resume can turn one kind of list into the other.
"""

import re
from collections.abc import Collection, Mapping

from acp_session.dialects.products import family_and_version
from acp_session.negotiation.matching import fold

_AN_ID = re.compile(r"[\w.:/@]+(-[\w.:/@]+)+")


def unlisted_alias(
    request: str, offered: Mapping[str, str], aliases: Collection[str]
) -> str | None:
    """The request as an alias, if it is one and the list has models of its family."""
    alias = fold(request)
    is_offered = alias in aliases and any(is_of_family(alias, id, offered) for id in offered)
    return alias if is_offered else None


def is_of_family(alias: str, id: str, offered: Mapping[str, str]) -> bool:
    families = {family_and_version(word)[:1] for word in (id, offered.get(id, ""))} - {()}
    return families == {(alias,)}


def alias_for(request: str, offered: Mapping[str, str], aliases: Collection[str]) -> str | None:
    """The listed alias whose name has the family and version of the id that was asked for."""
    product = family_and_version(request)
    # Brackets or further words ask for a variant, which an alias's name does not tell.
    if len(product) < 2 or not _AN_ID.fullmatch(request.strip()):
        return None
    listed = (alias for alias in aliases if alias in offered)
    return next((alias for alias in listed if family_and_version(offered[alias]) == product), None)


def versions_under(
    request: str, offered: Mapping[str, str], aliases: Collection[str]
) -> tuple[str, ...]:
    """The models that a family and a major version, such as `opus 4`, could mean, if several."""
    family, major = (*family_and_version(fold(request)), "", "")[:2]
    products = {id: (*family_and_version(name), "", "") for id, name in offered.items()}
    under = [id for id, p in products.items() if p[0] == family and p[1].startswith(f"{major}.")]
    return tuple(under) if family in aliases and len(under) > 1 else ()
