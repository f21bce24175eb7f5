"""What a dialect can tell the client. Each sign means the same whichever agent gave it."""

from typing import NamedTuple

from acp_session.dialects.reasons import Diagnosis


class UsedTokens(NamedTuple):
    """This model used tokens, perhaps only for a side request such as a title."""

    model: str


class AnsweredBy(NamedTuple):
    """This model is answering the turn. Its id may be the provider's, or a gateway's."""

    model: str


class RanOn(NamedTuple):
    """In this turn the `model` or `effort` is `value`, whatever the options say."""

    setting: str
    value: str


class Switched(NamedTuple):
    """From now on the session is on this model, though no option has said so."""

    model: str


class EffortChanged(NamedTuple):
    """The effort has changed, and the agent will go on reporting the old one."""


class InDoubt(NamedTuple):
    """The turn may have left this setting. If it is `hidden`, what the agent says is no proof."""

    setting: str
    hidden: bool = False


class Disturbed(NamedTuple):
    """The session's settings have moved, pinned or not, and must be set back."""


class Delegated(NamedTuple):
    """A sub-agent that has no session of its own. `unseen` settings may differ, unreported."""

    id: str
    model: str | None = None
    unseen: tuple[str, ...] = ()


class Failed(NamedTuple):
    """The turn has failed, whatever its stop reason. Without `words`, its last message says why."""

    words: str | None = None


class Recovered(NamedTuple):
    """The turn has not failed after all."""


class Retrying(NamedTuple):
    """The agent is trying its provider again."""

    diagnosis: Diagnosis


class Voided(NamedTuple):
    """The agent takes back the message that it was in the middle of."""


class Warned(NamedTuple):
    """Something that the caller should know, and that is no work of the turn's."""

    text: str


Sign = (
    UsedTokens
    | AnsweredBy
    | RanOn
    | Switched
    | EffortChanged
    | InDoubt
    | Disturbed
    | Delegated
    | Failed
    | Recovered
    | Retrying
    | Voided
    | Warned
)
