"""How a kind of agent is started and asked. Its models are not here: agents list their own."""

import re

from pydantic import field_validator

from acp_session.values.base import Value

DEFAULT_SETTLE = 0.3


class Kind(Value):
    """A kind of agent, as data.

    `provider` is the one whose models it runs, and `brand` the word that their names start with.
    With `any_provider`, its model ids are `provider/model`. `variables` are globs of the host's
    variables that it needs (`NAME=1` passes only that value), and `variables_with` those that
    go along with a switch that is on. `env` sets variables. `refused_variables` would override a
    setting behind its own report. `settle` is how long, in seconds, its text may trail a result.
    `error_pattern` matches the whole of a last message that is an error. `full-access` stands for
    `full_access_mode`, or where that is a matter of options, for `full_access_options`.
    """

    name: str
    command: tuple[str, ...] = ()
    provider: str | None = None
    brand: str | None = None
    any_provider: bool = False
    variables: tuple[str, ...] = ()
    variables_with: dict[str, tuple[str, ...]] = {}
    env: dict[str, str] = {}
    refused_variables: tuple[str, ...] = ()
    full_access_mode: str | None = None
    full_access_options: dict[str, str | bool] | None = None
    error_pattern: str | None = None
    takes_model: bool = True
    takes_effort: bool = True
    settle: float = DEFAULT_SETTLE
    install: str | None = None

    @field_validator("error_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern

    def __hash__(self) -> int:
        return hash(self.name)
