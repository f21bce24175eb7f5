"""How a message that a client sends differs from the recorded one."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile, zip_longest
from operator import eq
from typing import Any

from acp_session.dialects import META_KEYS
from acp_session.protocol.base import Json, object_or_empty, objects
from acp_session.protocol.requests import FIND_ON_PATH, OUR_META_KEY
from acp_session.values.secrets import MASK

_IGNORED = ("cwd", "clientInfo", "clientCapabilities", "_meta")
_SHOWN_OF_A_SERVER = (".name", ".command", ".type")
_MOST_DIFFERENCES = 5
_LONGEST_VALUE = 120
_ABSENT: Any = object()


class Comparer:
    """Compares what the caller decided. Text that one of `ignore` matches may differ."""

    def __init__(self, ignore: Sequence[re.Pattern[str]]) -> None:
        self._ignore = ignore
        self._live_cwds: dict[str, str] = {}
        self._recorded_cwds: re.Pattern[str] | None = None

    def note_cwd(self, recorded: Json, sent: Json) -> None:
        was, now = (
            object_or_empty(message.get("params")).get("cwd") for message in (recorded, sent)
        )
        if isinstance(was, str) and isinstance(now, str) and was.rstrip("/"):
            self._live_cwds[was.rstrip("/")] = now.rstrip("/")
            moved = [cwd for cwd, live in self._live_cwds.items() if cwd != live]
            either = "|".join(map(re.escape, sorted(moved, key=len, reverse=True)))
            self._recorded_cwds = re.compile(rf"(?<![\w.-])({either})(?![\w-])") if moved else None

    def in_this_cwd(self, value: Any) -> Any:
        """Recorded JSON, with the session's directory wherever the recording's appears."""
        if self._recorded_cwds is None:
            return value
        if isinstance(value, str):
            return self._recorded_cwds.sub(lambda found: self._live_cwds[found[0]], value)
        if isinstance(value, dict):
            return {key: self.in_this_cwd(item) for key, item in value.items()}
        return [self.in_this_cwd(item) for item in value] if isinstance(value, list) else value

    def difference(self, recorded: Json, sent: Json) -> str:
        """Empty if there is none."""
        if recorded.get("method") != sent.get("method"):
            return f"recorded {name_of(recorded)}, but the client sent {name_of(sent)}"
        differences = self._differences(_compared(recorded), _compared(sent), "")
        listed = "".join(f"\n  {text}" for text in islice(differences, _MOST_DIFFERENCES))
        return listed and f"{name_of(sent)} differs:{listed}"

    def _differences(self, recorded: Any, sent: Any, path: str) -> Iterator[str]:
        if isinstance(recorded, dict) and isinstance(sent, dict):
            for key in recorded | sent:
                was, now = recorded.get(key, _ABSENT), sent.get(key, _ABSENT)
                yield from self._differences(was, now, f"{path}.{key}")
        elif isinstance(recorded, list) and isinstance(sent, list):
            for at, (was, now) in enumerate(zip_longest(recorded, sent, fillvalue=_ABSENT)):
                yield from self._differences(was, now, f"{path}[{at}]")
        elif isinstance(recorded, str) and isinstance(sent, str):
            was, moved, now = map(self._plain, (recorded, self.in_this_cwd(recorded), sent))
            if not (_fits(was, now) or _fits(moved, now)):
                is_private = ".mcpServers[" in path and not path.endswith(_SHOWN_OF_A_SERVER)
                yield _told(path, *_from_the_difference(moved, MASK if is_private else now))
        elif type(recorded) is not type(sent) or recorded != sent:
            yield _told(path, recorded, MASK if ".mcpServers[" in path else sent)

    def _plain(self, text: str) -> str:
        for pattern in self._ignore:
            text = pattern.sub("[ignored]", text)
        return text


def name_of(message: Json) -> str:
    return str(message.get("method", "an answer"))


def _compared(message: Json) -> Json:
    compared: Json = {key: message[key] for key in ("params", "result", "error") if key in message}
    if isinstance(params := compared.get("params"), dict):
        compared["params"] = {key: value for key, value in params.items() if key not in _IGNORED}
        for key in object_or_empty(params.get("_meta")).keys() - META_KEYS - {OUR_META_KEY}:
            compared["params"][f"_meta.{key}"] = params["_meta"][key]
        if servers := objects(params.get("mcpServers")):
            compared["params"]["mcpServers"] = [_as_given(server) for server in servers]
    return compared


def _as_given(server: Json) -> Json:
    if server.get("command") == FIND_ON_PATH and (argv := server.get("args")):
        return server | {"command": argv[0], "args": argv[1:]}
    return server


def _fits(recorded: str, sent: str) -> bool:
    """What was masked can have been anything."""
    if MASK not in recorded:
        return recorded == sent
    return bool(re.fullmatch(".*".join(map(re.escape, recorded.split(MASK))), sent, re.DOTALL))


def _told(path: str, recorded: Any, sent: Any) -> str:
    return f"{path[1:]}: recorded {_shown(recorded)}, sent {_shown(sent)}"


def _from_the_difference(recorded: str, sent: str) -> tuple[str, str]:
    """Two long prompts often differ only near their end."""
    start = sum(takewhile(bool, map(eq, recorded, sent))) - _LONGEST_VALUE // 2
    return (recorded, sent) if start <= 0 else (f"...{recorded[start:]}", f"...{sent[start:]}")


def _shown(value: Any) -> str:
    if value is _ABSENT:
        return "nothing"
    if isinstance(value, dict | list):
        # A whole object, such as an MCP server, may hold secrets that no one has masked.
        return "an object" if isinstance(value, dict) else "a list"
    if not isinstance(value, str):
        return json.dumps(value)
    return json.dumps(value[:_LONGEST_VALUE] + "..." * (len(value) > _LONGEST_VALUE))
