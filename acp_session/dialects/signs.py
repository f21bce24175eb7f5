"""What a dialect can tell the client. Each sign means the same whichever agent gave it."""

from typing import NamedTuple


class UsedTokens(NamedTuple):
    """This model used tokens, perhaps only for a side request such as a title."""

    model: str


class Rerouted(NamedTuple):
    """The turn has moved to another model, and the options stay as they are."""

    model: str


class EffortChanged(NamedTuple):
    """The effort has changed, and the agent will go on reporting the old one."""


class Failed(NamedTuple):
    """The turn has failed, whatever its stop reason. Its text says why."""


Sign = UsedTokens | Rerouted | EffortChanged | Failed
