"""The one interface through which the client knows an agent."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from acp_session.dialects.reasons import Diagnosis, diagnose
from acp_session.dialects.signs import Failed, InDoubt, Sign, Switched, UsedTokens
from acp_session.protocol.base import Json, dig, object_or_empty, objects, text_or_none
from acp_session.protocol.requests import Call
from acp_session.protocol.updates import Update
from acp_session.values.kinds import Kind

Product = tuple[str, ...]
"""Which model a text names, from the general to the particular, such as a family and a version."""


class Situation(NamedTuple):
    """What a dialect may know of a session. `model` and `effort` are the pins, if there are any.

    `own_settings` reads the text of the dialect's `settings_files`, as far as this host has them.
    """

    model: str | None
    effort: str | None
    fails_on_drift: bool
    pins_subagents: bool
    environment: Mapping[str, str]
    own_settings: Callable[[], str]


class PrivateHome(NamedTuple):
    """For an agent that saves what we set as the user's defaults, in the file `settings`.

    `variable` names its home, which is otherwise `default` under the user's. `shared` is a folder
    in it that must outlast the process.
    """

    variable: str
    default: str
    settings: str
    shared: str


class Dialect:
    """What to send an agent beyond ACP, and how to read what it says. It keeps no state.

    The defaults suit an agent that says nothing outside the protocol.
    """

    kind: ClassVar[Kind] = Kind(name="unknown")
    agent_names: ClassVar[tuple[str, ...]] = ()
    """What the agent calls itself in `agentInfo.name`."""
    modes: ClassVar[tuple[str, ...]] = ()
    """Its modes, the default first. Only the stand-in uses them: a real agent lists its own."""
    lost_session: ClassVar[str | None] = None
    """A pattern for its error on resuming an unknown session, if that lacks ACP's code."""
    settings_files: ClassVar[tuple[str, ...]] = ()
    """Looked for in the home, and in the session's directory and above. They are only read."""
    meta_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of `opening_meta`, which a replay does not compare."""
    switches_unreported: ClassVar[bool] = False
    """Whether `/model` switches the model while the options stay as they were."""
    late_models: ClassVar[float] = 0
    """For how many seconds after a session opens its list of models may still change."""
    private_home: ClassVar[PrivateHome | None] = None
    reads_tool_output: ClassVar[bool] = False
    """Whether `read_update` must be shown every update of a tool call, even with no `_meta`."""
    counts_last_request: ClassVar[bool] = False
    """Whether a prompt's usage leaves out the requests before a tool call."""
    set_before_command: ClassVar[str | None] = None
    """An option that must be set to its own value for a slash command to run on the pins."""

    def variables(self, situation: Situation) -> Mapping[str, str]:
        """Variables that hold the pins, for what cannot be sent over ACP."""
        return {}

    def opening_meta(self, situation: Situation) -> Json:
        """The `_meta` that holds the pins, for opening or resuming a session."""
        return {}

    def product(self, model: str) -> Product | None:
        """Places a model's id or name. `None` is for one that could be anything, such as an ARN."""
        return None

    def resumed_id(self, result: Any) -> str | None:
        """The conversation that an answer to resuming or loading says it has opened."""
        return text_or_none(dig(result, "sessionId"))

    def check_call(
        self, situation: Situation, reopening: Call, command: str | None, commands: Collection[str]
    ) -> Call | None:
        """A call that shows, after a turn, what it ran on. `commands` are those on offer."""
        return None

    def read_check(self, result: Any, text: str) -> Iterable[Sign]:
        """Reads the answer to `check_call`, and the text that came with it."""
        return ()

    def read_prompt(self, situation: Situation, command: str | None) -> Iterable[Sign]:
        """What is known of an answered turn without the agent's word. `command` starts with `/`."""
        if command:
            yield from (InDoubt("model"), InDoubt("effort"))
            name, *arguments = command.split()
            if self.switches_unreported and name == "/model" and arguments:
                yield Switched(arguments[0])

    def read_notification(self, method: str, params: Any) -> Iterable[Sign]:
        """Reads a notification outside ACP that names the session."""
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

    def diagnose(self, words: str, code: int | None, data: Any) -> Diagnosis:
        """Why a turn failed, from its error answer or from the words of a `Failed`."""
        return diagnose(words, code)
