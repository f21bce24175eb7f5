"""What the agent answers. Each reader raises `ValueError` if what we depend on is missing."""

from typing import Any, NamedTuple

from pydantic.alias_generators import to_camel

from acp_session.protocol.base import Json, dig, object_or_empty, objects, text_or_none
from acp_session.protocol.requests import PROTOCOL_VERSION
from acp_session.values.reply import Usage

SIGN_IN_REQUIRED = -32000
RESOURCE_NOT_FOUND = -32002

_FEATURES = {
    "MCP servers over http": ("mcpCapabilities", "http"),
    "MCP servers over sse": ("mcpCapabilities", "sse"),
    "image blocks": ("promptCapabilities", "image"),
    "audio blocks": ("promptCapabilities", "audio"),
    "resource blocks": ("promptCapabilities", "embeddedContext"),
    "additional directories": ("sessionCapabilities", "additionalDirectories"),
    "a system prompt (append)": ("sessionCapabilities", "systemPrompt"),
    "a system prompt (override)": ("sessionCapabilities", "systemPrompt", "mode", "override"),
    "loading a session": ("loadSession",),
    "resuming a session": ("sessionCapabilities", "resume"),
    "closing a session": ("sessionCapabilities", "close"),
    "steering": ("_meta", "steering", "supported"),
    "listing options": ("sessionCapabilities", "options"),
}
_USAGE_FIELDS = {name: to_camel(name) for name in Usage.model_fields}


class Greeting(NamedTuple):
    """Who the agent is and what it can do. `features` is in the words of `Call.needs`."""

    name: str | None = None
    version: str | None = None
    features: frozenset[str] = frozenset()
    sign_in_methods: tuple[str, ...] = ()
    capabilities: Json = {}


class Ending(NamedTuple):
    """A prompt's result."""

    stop_reason: str
    usage: Usage | None


def read_greeting(result: Any) -> Greeting:
    version = dig(result, "protocolVersion")
    if version != PROTOCOL_VERSION:
        raise ValueError(f"it speaks protocol version {version!r}, and we speak {PROTOCOL_VERSION}")
    capabilities = object_or_empty(result.get("agentCapabilities"))
    # Agents advertise their extensions in either `_meta`.
    if meta := object_or_empty(result.get("_meta")):
        capabilities = capabilities | {"_meta": meta | object_or_empty(capabilities.get("_meta"))}
    return Greeting(
        *read_identity(result),
        # A capability is `true` or an object, which may be empty.
        frozenset(
            feature
            for feature, path in _FEATURES.items()
            if dig(capabilities, *path) not in (None, False)
        ),
        # A method of type `terminal` is for a person to run, and ACP forbids sending it.
        tuple(
            str(method.get("id"))
            for method in objects(result.get("authMethods"))
            if method.get("type") != "terminal"
        ),
        capabilities,
    )


def read_identity(result: Any) -> tuple[str | None, str | None]:
    info = dig(result, "agentInfo")
    return text_or_none(dig(info, "name")), text_or_none(dig(info, "version"))


def read_session_id(result: Any) -> str:
    return _required_text(result, "sessionId")


def read_ending(result: Any) -> Ending:
    stop_reason = _required_text(result, "stopReason")
    counts = {
        name: count
        for name, key in _USAGE_FIELDS.items()
        if type(count := dig(result, "usage", key)) is int
    }
    return Ending(stop_reason, Usage(**counts) if counts else None)


def read_steering(result: Any) -> str:
    return _required_text(result, "outcome")


def _required_text(result: Any, key: str) -> str:
    if not (text := text_or_none(dig(result, key))):
        raise ValueError(f"its answer has no {key}")
    return text
