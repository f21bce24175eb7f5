"""Whether two words for a model, such as an alias and a provider's id, name different models."""

from collections.abc import Mapping

from acp_session.dialects.base import Dialect

# These leave the choice to the agent, so nothing that it then runs is another.
OPEN_CHOICES = ("default", "auto")


def differ(first: str, second: str, dialect: Dialect) -> bool:
    """Whether both can be placed, and are not the same as far as both go."""
    products = dialect.product(first) or (), dialect.product(second) or ()
    return any(one != other for one, other in zip(*products, strict=False))


def is_another_model(named: str, pinned: str, offered: Mapping[str, str], dialect: Dialect) -> bool:
    """A model that cannot be placed, such as an ARN or a gateway's alias, is not another."""
    if named == pinned or pinned in OPEN_CHOICES or named in OPEN_CHOICES:
        return False
    if dialect.product(named) is None:
        its_ids = [id for id, name in offered.items() if named in (id, name)]
        return bool(its_ids) and pinned not in its_ids
    return differ(named, offered.get(pinned, ""), dialect) or differ(named, pinned, dialect)
