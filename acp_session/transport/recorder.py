"""Writes a transcript: a header, then each message with its sender, masked."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic_core import from_json, to_json

from acp_session.errors import ConfigurationError
from acp_session.protocol.answers import read_identity
from acp_session.protocol.base import Json, Line
from acp_session.protocol.requests import without_server_values
from acp_session.values.secrets import MASK, Secrets

TRANSCRIPT_FORMAT = 1

Sender = Literal["client", "agent"]
Location = str | os.PathLike[str]

_MOST_BEFORE_HEADER = 100


class Recorder:
    """A write that fails never interrupts the session: it is kept in `failure`."""

    def __init__(self, path: Location, kind: str | None, secrets: Secrets) -> None:
        self.failure: ConfigurationError | None = None
        self._path = os.fspath(path)
        self._kind = kind
        self._secrets = secrets
        self._lines: list[bytes] = []
        # The header names the agent, so it waits for the first answer.
        self._header: Json | None = None
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            raise self._unwritable(error) from None
        self._file = os.fdopen(descriptor, "wb")

    def note(self, sender: Sender, message: Json) -> None:
        if sender == "client":
            message = without_server_values(message, MASK)
        elif not self._header and "result" in message:
            self._write_header(message["result"])
        line = to_json({"from": sender, "message": message})
        if self._secrets.may_be_in(line):
            # Only the contents: a secret that spells a word of the envelope must not damage it.
            contents = {
                key: message[key] for key in ("params", "result", "error") if key in message
            }
            line = to_json({"from": sender, "message": message | self._secrets.mask_json(contents)})
        self._lines.append(line)

    def note_lines(self, lines: list[Line]) -> None:
        """Notes lines of the agent's that are known to be messages."""
        for line in lines:
            self.note("agent", from_json(line))

    def flush(self) -> None:
        if not self._header and len(self._lines) > _MOST_BEFORE_HEADER:
            self._write_header(None)
        if self._header and self._lines:
            lines, self._lines = self._lines, []
            try:
                if not self.failure:
                    self._file.write(b"\n".join([*lines, b""]))
                    self._file.flush()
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

    def _write_header(self, greeting: object) -> None:
        agent, version = read_identity(greeting)
        self._header = {
            "format_version": TRANSCRIPT_FORMAT,
            "kind": self._kind,
            "agent": agent,
            "agent_version": version,
        }
        self._lines.insert(0, to_json(self._header))

    def _unwritable(self, error: OSError) -> ConfigurationError:
        exists = isinstance(error, FileExistsError)
        why = "it exists, and is never overwritten" if exists else error.strerror
        return ConfigurationError(f"Cannot write the transcript {self._path}: {why}.")
