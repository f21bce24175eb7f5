"""A turn's text, without what an earlier turn sent late."""

import re
from io import StringIO

from acp_session.protocol.content import TextBlock
from acp_session.protocol.updates import AgentMessageChunk

MessageId = str | int | None

_FIRST_OF_A_COUNT = re.compile(r"\D*[01]")


def blank_line_after(text: str) -> str:
    """What must follow a message so that a blank line stands before the next."""
    return "\n" * (2 - text[-2:].count("\n") if text.endswith("\n") else 2) if text else ""


class ReplyText:
    """Gathers chunks into messages. `earlier_ids` are the message ids of the turn before."""

    def __init__(self, earlier_ids: list[MessageId]) -> None:
        self._has_other_content = False
        self._buffer = StringIO(newline="")
        self.write = self._buffer.write
        """Adds text to the message that is under way."""
        self.message_id: MessageId = None
        self._starts: list[tuple[MessageId, int]] = [(None, 0)]
        self._earlier_ids = earlier_ids

    @property
    def length(self) -> int:
        return self._buffer.tell()

    @property
    def has_content(self) -> bool:
        return self._has_other_content or any(message.strip() for message in self.messages())

    def add(self, chunk: AgentMessageChunk) -> None:
        if chunk.message_id != self.message_id:
            self.message_id = chunk.message_id
            self._starts.append((chunk.message_id, self.length))
        if type(content := chunk.content) is TextBlock:
            self._buffer.write(content.text)
        else:
            self._has_other_content = True

    def note_tool_call(self) -> None:
        """For an agent that gives no ids, this is what ends a message."""
        if self.message_id is None and self.length > self._starts[-1][1]:
            self._starts.append((None, self.length))

    def void_message(self) -> bool:
        """Drops the message that is under way, and returns whether there was one."""
        length = self.length
        return self._buffer.truncate(self._buffer.seek(self._starts[-1][1])) < length

    def ids(self) -> list[MessageId]:
        return [id for id, _ in self._starts if id is not None]

    def messages(self) -> list[str]:
        text, late = self._buffer.getvalue(), self._late_ids()
        ends = [start for _, start in self._starts[1:]] + [len(text)]
        pieces: list[list[str]] = []
        last_id: MessageId = None
        for (id, start), end in zip(self._starts, ends, strict=True):
            if id not in late and end > start:
                # A late chunk of the turn before may have come in the middle of a message.
                if id is None or id != last_id:
                    pieces.append([])
                pieces[-1].append(text[start:end])
                last_id = id
        return ["".join(message) for message in pieces]

    def whole(self) -> str:
        *earlier, last = self.messages() or [""]
        return "".join([*(message + blank_line_after(message) for message in earlier), last])

    def _late_ids(self) -> set[MessageId]:
        """The message ids whose chunks are late text of the previous turn, and so are left out.

        The set is empty if the agent seems to reuse ids from turn to turn, because leaving them out
        would then lose this turn's own text.
        """
        ids, earlier = self.ids(), set(self._earlier_ids)
        if not earlier or earlier.issuperset(ids):
            return set()
        counts_afresh = ids[0] == self._earlier_ids[0] and _FIRST_OF_A_COUNT.fullmatch(str(ids[0]))
        return set() if counts_afresh else earlier
