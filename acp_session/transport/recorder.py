"""Writes a transcript: a header, then each message with its sender, masked."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Literal

from pydantic_core import from_json, to_json

from acp_session.errors import ConfigurationError
from acp_session.protocol.answers import read_identity
from acp_session.protocol.base import Json, Line, object_or_empty
from acp_session.protocol.requests import without_server_values
from acp_session.protocol.updates import UPDATE_METHOD, AgentMessageChunk, AgentThoughtChunk, Update
from acp_session.transport.streamed_secrets import Piece, StreamedSecrets
from acp_session.values.secrets import MASK, Secrets

TRANSCRIPT_FORMAT = 2

Sender = Literal["client", "agent"]
Location = str | os.PathLike[str]

_MOST_BEFORE_HEADER = 2**16
_READ_SIZE = 4096


class Recorder:
    """A write that fails never interrupts the session: it is kept in `failure`."""

    def __init__(self, path: Location, kind: str | None, secrets: Secrets) -> None:
        self.failure: ConfigurationError | None = None
        self._path = os.fspath(path)
        self._kind = kind
        self._secrets = secrets
        self._streamed = StreamedSecrets(secrets, self._cut)
        self._unwritten = bytearray()
        self._written = 0
        # The header names the agent, so it waits for the first answer.
        self._header: Json | None = None
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            raise self._unwritable(error) from None
        self._file = os.fdopen(descriptor, "wb", buffering=0)

    def note(self, sender: Sender, message: Json) -> None:
        if sender == "client":
            message = without_server_values(message, MASK)
        elif not self._header and "result" in message:
            self._write_header(message["result"])
        elif message.get("method") == UPDATE_METHOD and self._secrets.longest:
            if not self._header:
                self._write_header(None)
            # On a copy, since the caller gets its updates unmasked.
            message = from_json(to_json(message))
            offset = self._written + len(self._unwritten)
            self._streamed.mask(object_or_empty(message.get("params")), offset)
        line = to_json({"from": sender, "message": message})
        if self._secrets.may_be_in(line):
            # Only the contents: a secret that spells a word of the envelope must not damage it.
            contents = {
                key: message[key] for key in ("params", "result", "error") if key in message
            }
            line = to_json({"from": sender, "message": message | self._secrets.mask_json(contents)})
        self._unwritten += line + b"\n"

    def note_run(self, session_id: str, updates: list[Update], lines: Sequence[Line]) -> None:
        """A line that can hold no part of a secret is written as it came."""
        for update, line in zip(updates, lines, strict=True):
            if self._is_plain(session_id, update, line):
                self._unwritten += b'{"from":"agent","message":%b}\n' % bytes(line.strip())
            else:
                self.note("agent", from_json(line))

    def flush(self) -> None:
        if not self._header and len(self._unwritten) > _MOST_BEFORE_HEADER:
            self._write_header(None)
        while self._header and self._unwritten:
            try:
                count = len(self._unwritten) if self.failure else self._file.write(self._unwritten)
                self._written += count
                del self._unwritten[:count]
            except OSError as error:
                self.failure = self._unwritable(error)

    def close(self) -> None:
        if not self._header:
            self._write_header(None)
        self.flush()
        with suppress(OSError):  # it can only repeat the failure of the last flush
            self._file.close()

    def discard(self) -> None:
        """Removes the file of an agent that never started, so that a retry can use its name."""
        self._file.close()
        Path(self._path).unlink(missing_ok=True)

    def _is_plain(self, session_id: str, update: Update, line: Line) -> bool:
        secrets = self._secrets
        # An escape could spell a secret in a way that we do not look for.
        if b"\\u" in line or b"\\/" in line or secrets.may_be_in(line):
            return False
        if type(update) is AgentMessageChunk or type(update) is AgentThoughtChunk:
            is_idle = self._streamed.is_idle(session_id, update.session_update, update.message_id)
            return is_idle and not secrets.unfinished(update.text)
        return not secrets.longest

    def _cut(self, piece: Piece) -> None:
        """Writes a line again in its place, without the piece, and pads it to its length."""
        self.flush()
        descriptor, line = self._file.fileno(), b""
        try:
            while b"\n" not in line and (
                more := os.pread(descriptor, _READ_SIZE + len(line), piece.offset + len(line))
            ):
                line += more
            entry = from_json(line := line[: line.index(b"\n")])
            *to_the_holder, field = "message", "params", "update", *piece.path
            holder = reduce(getitem, to_the_holder, entry)
            holder[field] = holder[field][: -piece.length]
            os.pwrite(descriptor, to_json(entry).ljust(len(line)), piece.offset)
        except (ValueError, LookupError):
            pass  # A full disk has torn that line, or its key was itself masked.
        except OSError as error:
            self.failure = self.failure or self._unwritable(error)

    def _write_header(self, greeting: object) -> None:
        agent, version = read_identity(greeting)
        self._header = {
            "format_version": TRANSCRIPT_FORMAT,
            "kind": self._kind,
            "agent": agent,
            "agent_version": version,
        }
        self._unwritten[:0] = to_json(self._header) + b"\n"

    def _unwritable(self, error: OSError) -> ConfigurationError:
        exists = isinstance(error, FileExistsError)
        why = "it exists, and is never overwritten" if exists else error.strerror
        return ConfigurationError(f"Cannot write the transcript {self._path}: {why}.")
