"""Reads a transcript, and checks its form and its messages."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic_core import from_json

from acp_session.errors import ConfigurationError
from acp_session.log import Log
from acp_session.protocol.base import Json
from acp_session.transport.recorder import TRANSCRIPT_FORMAT, Location, Sender

_TEXT_OR_NULL = {"type": ["string", "null"]}
_HEADER = {
    "type": "object",
    "required": ["format_version"],
    "properties": {
        "format_version": {"type": "integer", "minimum": 1},
        **dict.fromkeys(("kind", "agent", "agent_version"), _TEXT_OR_NULL),
    },
}
_ENTRY = {
    "type": "object",
    "required": ["from", "message"],
    "properties": {
        "from": {"enum": ["client", "agent"]},
        "message": {"type": "object", "required": ["jsonrpc"]},
    },
    # What an agent sent is kept however wrong it was, so only our own side has a fixed form.
    "if": {"properties": {"from": {"const": "client"}}},
    "then": {
        "properties": {
            "message": {
                "properties": {"method": {"type": "string"}},
                "anyOf": [{"required": ["method"]}, {"required": ["id"]}],
            }
        }
    },
}
_DESCRIBED = ("format_version", "kind", "agent", "agent_version")
_LONGEST_COMPLAINT = 300


class Entry(NamedTuple):
    """One message, with its line in the file."""

    line: int
    sender: Sender
    message: Json


@dataclass(frozen=True, kw_only=True)
class Transcript:
    """A recorded exchange. `torn_line` is a last line that was cut short, as by a full disk."""

    path: str
    kind: str | None
    agent: str | None
    agent_version: str | None
    entries: tuple[Entry, ...]
    torn_line: int | None = None
    format_version: int = TRANSCRIPT_FORMAT

    @classmethod
    def load(cls, path: Location) -> Self:
        """Raises `ConfigurationError`, with the line, for a file that is no transcript."""
        name = os.fspath(path)
        content, torn_line = _whole_lines(name)
        lines = _json_lines(name, content)
        header: Any
        number, header = next(lines, (1, None))
        _check(name, number, header, _validator(_HEADER), "not a transcript's header")
        if header["format_version"] > TRANSCRIPT_FORMAT:
            what = f"format {header['format_version']} is from a newer release of acp-session"
            raise _damaged(name, number, what)

        entries, checked, validator = [], set(), _validator(_ENTRY)
        for number, entry in lines:
            # The schema sees only an entry's shape, so each shape is checked once.
            if (shape := _shape(entry)) not in checked:
                _check(name, number, entry, validator, "not a transcript's message")
                checked.add(shape)
            entries.append(Entry(number, entry["from"], entry["message"]))
        described = {key: header.get(key) for key in _DESCRIBED}
        return cls(path=name, entries=tuple(entries), torn_line=torn_line, **described)

    def check(
        self, schema: Mapping[str, Any], *, senders: Collection[Sender] = ("client", "agent")
    ) -> set[str]:
        """Checks each message against ACP's JSON Schema, by its method's own definition.

        Raises `ConfigurationError` at the first invalid one. Returns the methods that the schema
        does not have, which went unchecked.
        """
        definitions = {
            (definition["x-method"], name.endswith("Response")): name
            for name, definition in schema["$defs"].items()
            if "x-method" in definition
        }
        whole = _validator(schema)
        asked: dict[tuple[bool, str], str] = {}
        unknown = set()
        for line, sender, message in self.entries:
            is_answer, ours = "method" not in message, sender == "client"
            key = ours != is_answer, repr(message.get("id"))
            if not is_answer:
                asked[key] = str(message["method"])
            method = asked.get(key)
            if sender not in senders or "error" in message or method is None:
                continue
            if name := definitions.get((method, is_answer)):
                part = whole.evolve(schema={"$ref": f"#/$defs/{name}"})
                body = message.get("result" if is_answer else "params")
                _check(self.path, line, body, part, f"not a valid {name}")
            else:
                unknown.add(method)
        return unknown


def _whole_lines(path: str) -> tuple[bytes, int | None]:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise ConfigurationError(f"Cannot read the transcript {path}: {error.strerror}.") from None
    whole, _, last = content.rpartition(b"\n")
    try:
        if whole and last.startswith(b"{"):
            from_json(last)
    except ValueError:
        Log().warning("transcript_torn", path=path, line=(line := whole.count(b"\n") + 2))
        return whole, line
    return content, None


def _json_lines(path: str, data: bytes) -> Iterator[tuple[int, Any]]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _damaged(path, line, "not UTF-8") from None
    for number, content in enumerate(text.split("\n"), 1):
        if content.strip():
            try:
                yield number, from_json(content)
            except ValueError as error:
                what = str(error).replace("line 1 column", "column")
                raise _damaged(path, number, f"not JSON ({what})") from None


def _shape(entry: Any) -> object:
    if type(entry) is not dict or type(message := entry.get("message")) is not dict:
        return None
    return repr(entry.get("from")), type(message.get("method")), *message


def _validator(schema: Mapping[str, Any]) -> Any:
    from jsonschema import Draft202012Validator

    return Draft202012Validator(schema)


def _check(path: str, line: int, value: Any, validator: Any, what: str) -> None:
    from jsonschema.exceptions import best_match

    if error := best_match(validator.iter_errors(value)):
        raise _damaged(
            path, line, f"{what} ({error.json_path}: {error.message[-_LONGEST_COMPLAINT:]})"
        )


def _damaged(path: str, line: int, what: str) -> ConfigurationError:
    return ConfigurationError(f"{path}, line {line}: {what}.")
