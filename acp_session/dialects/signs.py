"""What a dialect can tell the client. Each sign means the same whichever agent gave it."""

from typing import NamedTuple

from acp_session.dialects.reasons import Diagnosis


class UsedTokens(NamedTuple):
    """This model used tokens, perhaps only for a side request such as a title."""

    model: str


class AnsweredBy(NamedTuple):
    """The agent names the model that is answering, as the provider or a gateway calls it."""

    model: str


class Compacted(NamedTuple):
    """The conversation was summarized. The next `AnsweredBy` only repeats an earlier model."""


class RanOn(NamedTuple):
    """The agent says, in its own ids, what the turn or one of its sub-agents is running on."""

    setting: str
    value: str | None
    subagent: str | None = None


class Logged(NamedTuple):
    """One request to the provider, as the witness recorded it. A field that it lacks is `None`.

    `variant` is a tier such as `fast`, which an agent may list as the end of a model's id.
    """

    model: str | None
    effort: str | None = None
    subagent: str | None = None
    variant: str | None = None


class Covered(NamedTuple):
    """The witness has given all of the turn's requests; or else `gap` says what it is missing."""

    gap: str | None = None


class Switched(NamedTuple):
    """From now on the session has this value, though its options go on reporting the old one."""

    setting: str
    value: str


class Delegated(NamedTuple):
    """A tool call has started a sub-agent that has no session of its own."""

    id: str


class Working(NamedTuple):
    """A sub-agent has started or stopped work. With no id, it is the agent itself.

    An agent may go on by itself after it has answered, to say what its sub-agents have done.
    """

    subagent: str | None
    is_working: bool


class Launched(NamedTuple):
    """The agent has left work in the background, which it will come back to."""


class CostStandsAt(NamedTuple):
    """The agent's count of cost carries on from here, in US dollars."""

    amount: float


class Failed(NamedTuple):
    """The turn has failed, whatever its stop reason. Without `words`, its last message says why."""

    words: str | None = None


class Recovered(NamedTuple):
    """The turn has not failed after all."""


class Retrying(NamedTuple):
    """The agent is trying its provider again."""

    diagnosis: Diagnosis


class SpentUntil(NamedTuple):
    """The account's allowance is spent until this Unix time. With `None`, it is not."""

    time: float | None


class Voided(NamedTuple):
    """The agent takes back the message that it was in the middle of."""


class Warned(NamedTuple):
    """Something that the caller should know, and that is no work of the turn's."""

    text: str


Sign = (
    UsedTokens
    | AnsweredBy
    | Compacted
    | RanOn
    | Logged
    | Covered
    | Switched
    | Delegated
    | Working
    | Launched
    | CostStandsAt
    | Failed
    | Recovered
    | Retrying
    | SpentUntil
    | Voided
    | Warned
)
