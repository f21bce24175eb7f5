"""How to run an agent, and how long to wait for it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, Self

from pydantic import Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from acp_session.kind_names import canonical
from acp_session.values.base import AS_TABLE, TEXT_OR_TABLE, Text, Value
from acp_session.values.kinds import Kind
from acp_session.values.roles import Request

Seconds = Annotated[float, Field(ge=0)]
Respond = Callable[[dict[str, Any]], Iterable[dict[str, Any]]]


class RuntimeConfig(Value):
    """One way to run an agent. Offers are learned under its `name`; without one, none are.

    `launcher` is an argv that runs what is appended to it where the agent belongs, such as
    `ssh host`. `command` replaces the kind's. `env` sets variables, and `pass_env` (globs) lets
    the host's through. `auth` is the sign-in method to use if the agent asks. `any_provider` is for
    a gateway that serves other providers' models.

    `acp_session.testing` sets the last two. `new_transcript` names a file to record a process in.
    With `in_process` no command runs: it is given each message, and returns the agent's.
    """

    name: str | None = None
    kind: Annotated[Text | Annotated[Kind, AS_TABLE], TEXT_OR_TABLE] | None = None
    command: Sequence[str] | None = Field(default=None, repr=False)
    launcher: Sequence[str] | None = Field(default=None, repr=False)
    env: dict[str, str] = Field(default={}, repr=False)
    pass_env: Sequence[str] = ()
    auth: str | None = None
    model: Request | None = None
    effort: Request | None = None
    mode: Request | None = None
    options: dict[str, str | bool] = {}
    follow_inherited: bool = False
    any_provider: bool = False
    new_transcript: SkipJsonSchema[Callable[[], str] | None] = Field(default=None, repr=False)
    in_process: SkipJsonSchema[Respond | None] = Field(default=None, repr=False)

    def replace(self, **fields: Any) -> Self:
        """A checked copy with these fields changed, as for a run's own `env` or `command`."""
        return self.model_validate(dict(self) | fields)

    @field_validator("kind")
    @classmethod
    def _one_spelling(cls, kind: str | Kind | None) -> str | Kind | None:
        return canonical(kind) if isinstance(kind, str) else kind

    @field_validator("command", "launcher", "pass_env", mode="before")
    @classmethod
    def _not_one_string(cls, given: object) -> object:
        if isinstance(given, str):
            raise ValueError('give a list, such as ["first", "second"], and not one string')
        return given

    @field_validator("launcher")
    @classmethod
    def _not_empty(cls, launcher: Sequence[str] | None) -> Sequence[str] | None:
        if launcher is not None and not launcher:
            raise ValueError("an empty launcher would run the agent on this host; leave it out")
        return launcher

    @field_validator("command", "launcher", "pass_env")
    @classmethod
    def _frozen(cls, items: Sequence[str] | None) -> Sequence[str] | None:
        return None if items is None else tuple(items)


Runtime = str | Sequence[str] | Kind | RuntimeConfig


class Timeouts(Value):
    """Seconds, or `None` for no limit.

    `startup` bounds each of initializing, signing in and opening the session; `request` any other
    request, and a store's call; `idle` the silence in a turn, and `tool` that while a tool call is
    open; `turn` a whole turn; `shutdown` each wait for an agent to stop. `settle` is the wait for
    text that trails a turn's result, and `None` there means the kind's own.
    """

    startup: Seconds | None = 60
    request: Seconds | None = 30
    idle: Seconds | None = 600
    tool: Seconds | None = 3600
    turn: Seconds | None = None
    settle: Seconds | None = None
    shutdown: Seconds | None = 5
