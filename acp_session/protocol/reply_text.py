"""A turn's text, without what an earlier turn sent late."""

import re
from io import StringIO

from acp_session.protocol.content import TextBlock
from acp_session.protocol.updates import AgentMessageChunk

MessageId = str | int | None

_FIRST_OF_A_COUNT = re.compile(r"\D*[01]")


class ReplyText:
    """Gathers message chunks. `earlier_ids` are the message ids of the turn before."""

    def __init__(self, earlier_ids: list[MessageId]) -> None:
        self._buffer = StringIO(newline="")
        self._message_id: MessageId = None
        self._starts: list[tuple[MessageId, int]] = [(None, 0)]
        self._earlier_ids = earlier_ids

    @property
    def length(self) -> int:
        return self._buffer.tell()

    def add(self, chunk: AgentMessageChunk) -> None:
        if chunk.message_id != self._message_id:
            self._message_id = chunk.message_id
            self._starts.append((chunk.message_id, self.length))
        if type(content := chunk.content) is TextBlock:
            self._buffer.write(content.text)

    def ids(self) -> list[MessageId]:
        return [id for id, _ in self._starts if id is not None]

    def whole(self) -> str:
        text, late = self._buffer.getvalue(), self._late_ids()
        ends = [start for _, start in self._starts[1:]] + [len(text)]
        spans = zip(self._starts, ends, strict=True)
        return "".join(text[start:end] for (id, start), end in spans if id not in late)

    def _late_ids(self) -> set[MessageId]:
        """The last turn's ids, unless the agent seems to reuse them: no text may be lost."""
        ids, earlier = self.ids(), set(self._earlier_ids)
        if not earlier or earlier.issuperset(ids):
            return set()
        counts_afresh = ids[0] == self._earlier_ids[0] and _FIRST_OF_A_COUNT.fullmatch(str(ids[0]))
        return set() if counts_afresh else earlier
