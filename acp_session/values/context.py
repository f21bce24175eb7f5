"""What a session is given to work with, besides its prompts."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from acp_session.values.base import Value

_OURS_TO_SERVE = {"session/update": "on_update", "session/request_permission": "permissions"}


class SystemPrompt(Value):
    """Text added to the agent's own system prompt, or put in its place."""

    text: str
    mode: Literal["append", "override"] = "append"

    def digest(self) -> str:
        """Tells two system prompts apart without keeping either."""
        return sha256(f"{self.mode}:{self.text}".encode(errors="replace")).hexdigest()


class McpServer(Value):
    """An MCP server for the agent: a `command` for it to start, or a `url` for it to call."""

    name: str
    type: Literal["stdio", "http", "sse"] | None = None
    command: str | None = None
    args: Sequence[str] = Field(default=(), repr=False)
    env: dict[str, str] = Field(default={}, repr=False)
    url: str | None = Field(default=None, repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)

    @property
    def transport(self) -> str:
        """`type` if given; otherwise `http` for a URL, and `stdio` for a command."""
        return self.type or ("http" if self.url else "stdio")

    @field_validator("args")
    @classmethod
    def _frozen(cls, args: Sequence[str]) -> Sequence[str]:
        return tuple(args)

    @field_validator("env", "headers", mode="before")
    @classmethod
    def _from_pairs(cls, given: Any) -> Any:
        if isinstance(given, list) and all(isinstance(pair, dict) for pair in given):
            return {pair.get("name"): pair.get("value") for pair in given}
        return given

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        local, remote = (self.command, self.args, self.env), (self.url, self.headers)
        used, unused = (local, remote) if self.transport == "stdio" else (remote, local)
        if not used[0] or any(unused):
            raise ValueError("give either a command (with args, env) or a url (with headers)")
        return self


class Extensions(Value):
    """For what we do not wrap.

    `capabilities` are added to the client's, and `meta` to the `_meta` that opens the session.
    `handlers` has a function, plain or async, for each of the agent's methods that you serve. It is
    given the params and returns the result. An `OSError` is only the agent's answer; any other
    exception also fails the turn.
    """

    capabilities: dict[str, JsonValue] = {}
    meta: dict[str, JsonValue] = Field(default={}, repr=False)
    handlers: dict[str, Callable[[Any], Any]] = {}

    @field_validator("handlers")
    @classmethod
    def _not_ours(cls, handlers: dict[str, Any]) -> dict[str, Any]:
        for method, keyword in _OURS_TO_SERVE.items():
            if method in handlers:
                raise ValueError(f"{method} is served through {keyword}=")
        return handlers
