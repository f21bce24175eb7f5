"""Plays the agent of a transcript, and fails on anything that the recording did not have."""

import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, takewhile, zip_longest
from operator import eq
from typing import Any

from acp_session.dialects import KINDS, META_KEYS
from acp_session.errors import AcpSessionError, AgentError, TurnError
from acp_session.protocol.base import Json, object_or_empty, objects
from acp_session.protocol.requests import FIND_ON_PATH, OUR_META_KEY
from acp_session.testing.own_calls import OwnCalls
from acp_session.testing.transcript import Transcript
from acp_session.transport.recorder import Location
from acp_session.values.kinds import Kind
from acp_session.values.runtime import RuntimeConfig
from acp_session.values.secrets import MASK

_IGNORED = ("cwd", "clientInfo", "clientCapabilities", "_meta")
_SHOWN_OF_A_SERVER = (".name", ".command", ".type")
_MOST_DIFFERENCES = 5
_LONGEST_VALUE = 120
_ABSENT: Any = object()


class ReplayError(AcpSessionError, AssertionError):
    """The client sent a different or an extra message, or left a recorded one unsent."""


@contextmanager
def replay(path: Location, **fields: Any) -> Iterator[RuntimeConfig]:
    """Gives a runtime that plays a transcript in this process. `fields` are `RuntimeConfig`'s.

    Leaving the block raises `ReplayError` unless the client sent just what was recorded.
    """
    transcript = Transcript.load(path)
    replayer = Replayer(transcript)
    kind = transcript.kind and KINDS.get(transcript.kind, Kind(name=transcript.kind))
    defaults: Json = {"name": transcript.kind or "replay", "kind": kind}
    try:
        yield RuntimeConfig(in_process=replayer.respond, **defaults | fields)
    except (AgentError, TurnError) as error:
        # A mismatch makes the agent exit, and is the better account of that.
        if replayer.mismatch:
            raise replayer.mismatch from error
        raise
    replayer.finish()


class Replayer:
    """Answers each message with what followed it in the recording."""

    def __init__(self, transcript: Transcript) -> None:
        self.mismatch: ReplayError | None = None
        self._path = transcript.path
        self._last_line = transcript.entries[-1].line if transcript.entries else 1
        self._torn_line = transcript.torn_line
        self._entries = deque(transcript.entries)
        self._live_ids: dict[str, Any] = {}
        self._own_calls = OwnCalls()

    def respond(self, message: Json) -> Iterator[Json]:
        yield from self._answers_to(message)
        if self._torn_line and not self._entries:
            raise self._fail(self._torn_line, "this line is torn, so the recording ends here")

    def _answers_to(self, message: Json) -> list[Json]:
        sent = self._agents_part()
        while self._entries and self._difference(self._entries[0].message, message):
            if self._own_calls.is_own(message) or not self._own_calls.is_own(
                self._entries[0].message
            ):
                break
            sent += self._skip_own_call()
        recorded = self._entries[0] if self._entries else None
        if recorded is None:
            difference = f"the recording ends, but the client sent {_name(message)}"
        else:
            difference = self._difference(recorded.message, message)
        if difference and not self._own_calls.is_own(message):
            raise self._fail(recorded.line if recorded else self._last_line, difference)
        self._own_calls.note_client(message)
        if difference or recorded is None:
            self._own_calls.note_agent(answer := self._own_calls.answer(message))
            return [*sent, answer]
        self._entries.popleft()
        if "method" in message and "id" in recorded.message:
            self._live_ids[repr(recorded.message["id"])] = message.get("id")
        return sent + self._agents_part()

    def finish(self) -> None:
        if self.mismatch:
            raise self.mismatch
        for line, sender, message in self._entries:
            if sender == "client" and not self._own_calls.is_own(message):
                raise self._fail(line, f"the client never sent {_name(message)}")

    def _difference(self, recorded: Json, sent: Json) -> str:
        if recorded.get("method") != sent.get("method"):
            return f"recorded {_name(recorded)}, but the client sent {_name(sent)}"
        differences = _differences(_compared(recorded), _compared(sent), "")
        listed = "".join(f"\n  {text}" for text in islice(differences, _MOST_DIFFERENCES))
        return listed and f"{_name(sent)} differs:{listed}"

    def _skip_own_call(self) -> list[Json]:
        """Drops a recorded call that this client does not make, with its answer and its text."""
        skipped = self._entries.popleft().message
        self._live_ids[repr(skipped.get("id"))] = _ABSENT
        said = self._agents_part()
        return [] if skipped["method"] == "session/prompt" else said

    def _agents_part(self) -> list[Json]:
        messages = []
        while self._entries and self._entries[0].sender == "agent":
            message = self._entries.popleft().message
            if "method" not in message and (id := repr(message.get("id"))) in self._live_ids:
                message = message | {"id": self._live_ids[id]}
            if message.get("id") is not _ABSENT:
                self._own_calls.note_agent(message)
                messages.append(message)
        return messages

    def _fail(self, line: int, what: str) -> ReplayError:
        self.mismatch = self.mismatch or ReplayError(f"{self._path}, line {line}: {what}")
        return self.mismatch


def _name(message: Json) -> str:
    return str(message.get("method", "an answer"))


def _compared(message: Json) -> Json:
    compared: Json = {key: message[key] for key in ("params", "result", "error") if key in message}
    if isinstance(params := compared.get("params"), dict):
        compared["params"] = {key: value for key, value in params.items() if key not in _IGNORED}
        for key in object_or_empty(params.get("_meta")).keys() - META_KEYS - {OUR_META_KEY}:
            compared["params"][f"_meta.{key}"] = params["_meta"][key]
        if servers := objects(params.get("mcpServers")):
            compared["params"]["mcpServers"] = [_as_given(server) for server in servers]
        if isinstance(directories := params.get("additionalDirectories"), list):
            inside = f"{params.get('cwd')}/"
            relative = [str(directory).removeprefix(inside) for directory in directories]
            compared["params"]["additionalDirectories"] = relative
    return compared


def _as_given(server: Json) -> Json:
    if server.get("command") == FIND_ON_PATH and (argv := server.get("args")):
        return server | {"command": argv[0], "args": argv[1:]}
    return server


def _differences(recorded: Any, sent: Any, path: str) -> Iterator[str]:
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for key in recorded | sent:
            yield from _differences(
                recorded.get(key, _ABSENT), sent.get(key, _ABSENT), f"{path}.{key}"
            )
    elif isinstance(recorded, list) and isinstance(sent, list):
        for at, (was, now) in enumerate(zip_longest(recorded, sent, fillvalue=_ABSENT)):
            yield from _differences(was, now, f"{path}[{at}]")
    elif not _same(recorded, sent):
        if (
            ".mcpServers[" in path
            and isinstance(sent, str)
            and not path.endswith(_SHOWN_OF_A_SERVER)
        ):
            sent = MASK
        if isinstance(recorded, str) and isinstance(sent, str):
            recorded, sent = _from_the_difference(recorded, sent)
        yield f"{path[1:]}: recorded {_shown(recorded)}, sent {_shown(sent)}"


def _same(recorded: Any, sent: Any) -> bool:
    if isinstance(recorded, str) and isinstance(sent, str) and MASK in recorded:
        # What was masked can have been anything.
        pattern = ".*".join(map(re.escape, recorded.split(MASK)))
        return bool(re.fullmatch(pattern, sent, re.DOTALL))
    return type(recorded) is type(sent) and bool(recorded == sent)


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
