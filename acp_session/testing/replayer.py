"""Plays the agent of a transcript, and fails on anything that the recording did not have."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from acp_session.errors import AcpSessionError
from acp_session.protocol.base import Json
from acp_session.protocol.requests import PROMPT_METHOD
from acp_session.testing.comparing import Comparer, name_of
from acp_session.testing.migrating import with_a_witness
from acp_session.testing.own_calls import OwnCalls
from acp_session.testing.transcript import Transcript

_NOT_ASKED: Any = object()


class ReplayError(AcpSessionError, AssertionError):
    """The client sent a different or an extra message, or left a recorded one unsent."""


class Replayer:
    """Answers each message with what followed it in the recording."""

    def __init__(self, transcript: Transcript, ignore: Sequence[re.Pattern[str]] = ()) -> None:
        self.mismatch: ReplayError | None = None
        self._transcript = transcript
        is_old = transcript.format_version == 1
        self._entries = deque(with_a_witness(transcript.entries) if is_old else transcript.entries)
        self._live_ids: dict[str, Any] = {}
        self._comparer = Comparer(ignore)
        self._own_calls = OwnCalls()

    def respond(self, message: Json) -> Iterator[Json]:
        yield from (said := self._answers_to(message))
        if self._transcript.torn_line and not self._entries:
            what = "this line is torn, so the recording ends here"
            raise self._fail(self._transcript.torn_line, what)
        is_last = not self._entries or self._entries[0].message.get("method") == "initialize"
        is_answered = any("method" not in sent for sent in said)
        if is_last and message.get("method") == PROMPT_METHOD and not is_answered:
            raise AssertionError("The recorded agent ended here, in the middle of its turn.")

    def finish(self) -> None:
        if self.mismatch:
            raise self.mismatch
        for line, sender, message in self._entries:
            if sender == "client" and not self._own_calls.is_own(message):
                raise self._fail(line, f"the client never sent {name_of(message)}")

    def _answers_to(self, message: Json) -> list[Json]:
        said, is_own = self._agents_part(), self._own_calls.is_own(message)
        while difference := self._difference(message):
            if is_own:
                self._own_calls.note_client(message)
                self._own_calls.note_agent(answer := self._own_calls.answer(message))
                return [*said, answer]
            if not (self._entries and self._own_calls.is_own(self._entries[0].message)):
                entries = self._entries or self._transcript.entries[-1:]
                raise self._fail(entries[0].line if entries else 1, difference)
            said += self._skip_own_call()
        self._own_calls.note_client(message)
        recorded = self._entries.popleft().message
        if "method" in recorded and "id" in recorded:
            self._live_ids[repr(recorded["id"])] = message.get("id")
        return said + self._agents_part()

    def _difference(self, message: Json) -> str:
        if not self._entries:
            return f"the recording ends, but the client sent {name_of(message)}"
        self._comparer.note_cwd(self._entries[0].message, message)
        return self._comparer.difference(self._entries[0].message, message)

    def _skip_own_call(self) -> list[Json]:
        """Drops a recorded call that this client does not make, with its answer and its text."""
        skipped = self._entries.popleft().message
        self._live_ids[repr(skipped.get("id"))] = _NOT_ASKED
        said = self._agents_part()
        return [] if skipped["method"] == PROMPT_METHOD else said

    def _agents_part(self) -> list[Json]:
        messages = []
        while self._entries and self._entries[0].sender == "agent":
            message = self._comparer.in_this_cwd(self._entries.popleft().message)
            if "method" not in message and (id := repr(message.get("id"))) in self._live_ids:
                message = message | {"id": self._live_ids[id]}
            if message.get("id") is not _NOT_ASKED:
                self._own_calls.note_agent(message)
                messages.append(message)
        return messages

    def _fail(self, line: int, what: str) -> ReplayError:
        path = self._transcript.path
        self.mismatch = self.mismatch or ReplayError(f"{path}, line {line}: {what}")
        return self.mismatch
