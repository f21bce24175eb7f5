"""The one interface through which the client knows an agent."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from acp_session.dialects.logs import LogPlace, LogSign, Source
from acp_session.dialects.reasons import Diagnosis, diagnose
from acp_session.dialects.signs import Failed, Sign, UsedTokens
from acp_session.protocol.base import Json, dig, object_or_empty, objects, text_or_none
from acp_session.protocol.updates import Update
from acp_session.values.kinds import Kind


class Situation(NamedTuple):
    """What a dialect may know of a session that is opening."""

    pins_model: bool
    pins_effort: bool
    pins_subagents: bool
    fails_on_drift: bool
    environment: Mapping[str, str]


class PrivateHome(NamedTuple):
    """For an agent that saves what we set as the user's defaults, in the file `settings`.

    `variable` names its home, which is otherwise `default` under the user's. `shared` is a folder
    in it that must outlast the process.
    """

    variable: str
    default: str
    settings: str
    shared: str


class Trust(NamedTuple):
    """For an agent that drops MCP servers in silence, in a folder that it does not trust.

    There it also refuses `modes`, with the words `refusal`, which is how we can tell.
    """

    modes: tuple[str, ...]
    refusal: str
    remedy: str


class Quirks(NamedTuple):
    """The facts about an agent that need no code."""

    agent_names: tuple[str, ...] = ()
    """What the agent calls itself in `agentInfo.name`."""
    modes: tuple[str, ...] = ()
    """Its modes, the default first. Only the stand-in uses them: a real agent lists its own."""
    aliases: tuple[str, ...] = ()
    """The families of models that it takes as values, whether or not it lists them."""
    trust: Trust | None = None
    lost_session: str | None = None
    """A pattern for its error on resuming an unknown session, if that lacks ACP's code."""
    resumed_id: tuple[str, ...] = ()
    """Where its answer to a resume names the conversation, if that is not `sessionId`."""
    meta_keys: tuple[str, ...] = ()
    """The keys of `opening_meta`, which a replay does not compare."""
    switch_replies: Mapping[str, str] = {}
    """For `/model` and `/effort`, a pattern that takes the new value from the agent's reply.

    It is for agents that announce the switch only in that reply, and not in their options.
    """
    witnessed: tuple[str, ...] = ()
    """The settings that its witness names for each request."""
    log: LogPlace | None = None
    translations: Mapping[str, tuple[str, ...]] = {}
    """For an effort, the other words that the agent may send its provider in place of it."""
    answers_last_since: tuple[int, ...] | None = None
    """From this version on, it ends a turn only after it has sent all of the turn's text."""
    late_models: float = 0
    """For how many seconds after a session opens its list of models may still change."""
    private_home: PrivateHome | None = None
    reads_tool_output: bool = False
    """Whether `read_update` must be shown every update of a tool call, even with no `_meta`."""
    counts_last_request: bool = False
    """Whether a prompt's usage leaves out the requests before a tool call."""
    cost_carries_over: bool = False
    """Whether its count of cost goes on from where it stood, however its last process ended."""
    set_before_command: str | None = None
    """An option that must be set to its own value for a slash command to run on the pins."""


class Dialect:
    """What to send an agent beyond ACP, and how to read what it says. It keeps no state.

    The defaults suit an agent that says nothing outside the protocol.
    """

    kind: ClassVar[Kind] = Kind(name="unknown")
    quirks: ClassVar[Quirks] = Quirks()

    def variables_for(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        """Extra variables that the agent needs in order to obey those in `environment`.

        For example, Codex ignores `OPENAI_BASE_URL` unless it is also copied into `CODEX_CONFIG`.
        """
        return {}

    def opening_meta(self, situation: Situation) -> Json:
        """The `_meta` that holds the pins, for opening or resuming a session."""
        return {}

    def read_notification(self, method: str, params: Any) -> Iterable[Sign]:
        """Reads a notification outside ACP that names the session, or no session."""
        return ()

    def read_update(self, update: Update) -> Iterable[Sign]:
        """For speed, it is not shown message chunks that have no `_meta`."""
        return ()

    def read_result(self, result: Any) -> Iterable[Sign]:
        """Reads a prompt's result, in the forms that several agents share."""
        for key, value in object_or_empty(dig(result, "_meta")).items():
            if key.endswith("errorMessage") and (words := text_or_none(value)):
                yield Failed(words)
            elif dig(value, "failed") is True:
                yield Failed(text_or_none(value.get("error")))
        for entry in objects(dig(result, "_meta", "quota", "model_usage")):
            if model := text_or_none(entry.get("model")):
                yield UsedTokens(model)

    def read_log(self, line: Json, source: Source) -> Iterable[LogSign]:
        """Reads a line of the agent's log. A side request, such as for a title, gives nothing."""
        return ()

    def diagnose(self, words: str, code: int | None, data: Any) -> Diagnosis:
        """Why a turn failed, from its error answer or from the words of a `Failed`."""
        return diagnose(words, code)
