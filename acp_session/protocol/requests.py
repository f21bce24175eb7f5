"""What we send."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from acp_session.protocol.base import Json, objects
from acp_session.protocol.content import ContentBlock
from acp_session.protocol.options import Option
from acp_session.values.context import McpServer, SystemPrompt
from acp_session.version import VERSION

PROTOCOL_VERSION = 1
LOAD_METHOD = "session/load"
RESUME_METHOD = "session/resume"
PROMPT_METHOD = "session/prompt"
# ACP wants an absolute command. This one finds the program where the agent runs.
FIND_ON_PATH = "/usr/bin/env"
OUR_META_KEY = "acp-session"
STEER_METHOD = "_session/steering"
OWNED_METHODS = (
    *("initialize", "authenticate", "session/new", LOAD_METHOD, RESUME_METHOD, "session/close"),
    *(PROMPT_METHOD, STEER_METHOD, "session/cancel"),
    *("session/set_config_option", "session/set_model", "session/set_mode"),
)
CAPABILITIES: Json = {
    # Without `notices`, agents mix their warnings into the answer's text.
    "session": {"notices": {}, "configOptions": {"boolean": {}}},
    "subagents": {},
}
_COMMAND = re.compile(r"\s*(/\S*)")
_URL = re.compile(r"(\w+://)((?:[^?#]*@)?)([^/?#]*)(.*)", re.DOTALL)

Prompt = str | Sequence[ContentBlock | Mapping[str, Any]]


class Call(NamedTuple):
    """A message to send, and the features that an agent must advertise to be sent it."""

    method: str
    params: Json
    needs: Sequence[str] = ()

    def with_meta(self, meta: Json) -> "Call":
        if not meta:
            return self
        return self._replace(params=self.params | {"_meta": meta})

    def as_our_own(self) -> "Call":
        """Marks a call that no caller asked for, so that a replay need not have recorded it."""
        return self.with_meta(self.params.get("_meta", {}) | {OUR_META_KEY: {"own": True}})


def initialize(capabilities: Json) -> Call:
    return Call(
        "initialize",
        {
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": capabilities,
            "clientInfo": {"name": "acp-session", "version": VERSION},
        },
    )


def authenticate(method_id: str) -> Call:
    return Call("authenticate", {"methodId": method_id})


def new_session(
    cwd: str,
    servers: Sequence[McpServer] = (),
    directories: Sequence[str] = (),
    system_prompt: SystemPrompt | None = None,
) -> Call:
    params: Json = {"cwd": cwd, "mcpServers": [_server(server) for server in servers]}
    needs = [f"MCP servers over {server.transport}" for server in servers if server.url]
    if directories:
        params["additionalDirectories"] = list(directories)
        needs.append("additional directories")
    if system_prompt:
        content = [{"type": "text", "text": system_prompt.text}]
        params["systemPrompt"] = {"mode": system_prompt.mode, "content": content}
        needs.append(f"a system prompt ({system_prompt.mode})")
    return Call("session/new", params, needs)


def reopen_session(
    new: Call, session_id: str, features: frozenset[str], *, history: bool = False
) -> Call:
    """Unless the history is wanted it prefers resuming, which does not replay that."""
    must_load = history or (
        "loading a session" in features and "resuming a session" not in features
    )
    method, need = (LOAD_METHOD, "loading") if must_load else (RESUME_METHOD, "resuming")
    return Call(method, {"sessionId": session_id, **new.params}, [*new.needs, f"{need} a session"])


def list_options(cwd: str) -> Call:
    return Call("session/options", {"cwd": cwd}, ["listing options"])


def set_option(session_id: str, option: Option, value: str) -> Call:
    if option.route == "old_model":
        return Call("session/set_model", {"sessionId": session_id, "modelId": value})
    if option.route == "old_mode":
        return Call("session/set_mode", {"sessionId": session_id, "modeId": value})
    params: Json = {"sessionId": session_id, "configId": option.id, "value": value}
    if option.route == "boolean":
        params |= {"type": "boolean", "value": value == "true"}
    return Call("session/set_config_option", params)


def prompt(session_id: str, content: Prompt) -> Call:
    """Raises pydantic's `ValidationError` for anything but text or a list of blocks."""
    if isinstance(content, str):
        blocks = [{"type": "text", "text": content}]
    else:
        blocks = _blocks().dump_python(_blocks().validate_python(content))
    optional = ("image", "audio", "resource")
    needs = [f"{block['type']} blocks" for block in blocks if block["type"] in optional]
    return Call(PROMPT_METHOD, {"sessionId": session_id, "prompt": blocks}, needs)


def steer(prompt: Call) -> Call:
    """The call that adds a prompt to the running turn.

    By default the agent would start a new turn if none is running. `promptRequired` makes it report
    that instead.
    """
    call = Call(STEER_METHOD, prompt.params, ["steering", *prompt.needs])
    return call.with_meta({"steering": {"idleBehavior": "promptRequired"}})


def slash_command(prompt: Call) -> str | None:
    """The name of the slash command that a prompt may be, such as `/model`."""
    found = (_COMMAND.match(block.get("text", "")) for block in prompt.params["prompt"])
    return next((command[1] for command in found if command), None)


def cancel(session_id: str) -> Call:
    return Call("session/cancel", {"sessionId": session_id})


def close_session(session_id: str) -> Call:
    return Call("session/close", {"sessionId": session_id}, ["closing a session"])


@cache
def _blocks() -> TypeAdapter[list[ContentBlock]]:
    return TypeAdapter(list[ContentBlock])


def _server(server: McpServer) -> Json:
    if server.url:
        reach = {"type": server.transport, "url": server.url, "headers": _pairs(server.headers)}
    else:
        argv = [server.command or "", *server.args]
        if not (argv[0].startswith("/") or PureWindowsPath(argv[0]).is_absolute()):
            argv.insert(0, FIND_ON_PATH)
        reach = {"command": argv[0], "args": argv[1:], "env": _pairs(server.env)}
    return {"name": server.name, **reach}


def _pairs(mapping: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in mapping.items()]


def without_server_values(message: Json, mask: str) -> Json:
    """A message of ours with its MCP servers masked, but for their names, programs and hosts."""
    params = message.get("params", {})
    if not (servers := objects(params.get("mcpServers"))):
        return message
    return message | {"params": params | {"mcpServers": [_masked(s, mask) for s in servers]}}


def _masked(server: Json, mask: str) -> Json:
    masked = dict(server)
    for key in server.keys() & {"env", "headers"}:
        masked[key] = [pair | {"value": mask} for pair in objects(server[key])]
    if args := server.get("args"):
        program = args[:1] if server.get("command") == FIND_ON_PATH else []
        masked["args"] = program + [mask] * (len(args) - len(program))
    if url := _URL.fullmatch(str(server.get("url"))):
        scheme, user, host, rest = url.groups()
        masked["url"] = f"{scheme}{user and f'{mask}@'}{host}{rest and rest[0] + mask}"
    elif "url" in server:
        masked["url"] = mask
    return masked
