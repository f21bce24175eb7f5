"""Finds the secrets that an agent streams in pieces, which is how models stream.

Each text field of each kind of update is a stream. A piece that ends as a secret starts is written
at once, and its place is remembered. If later pieces finish the secret, the last of them gets the
mask, and the earlier ones are cut from their lines. So no line is ever held back.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from acp_session.protocol.base import Json, dig, object_or_empty
from acp_session.values.secrets import Secrets, covered

Path = tuple[str | int, ...]

_NOT_STREAMED = frozenset({"sessionUpdate", "toolCallId", "messageId", "status", "kind", "type"})
_MOST_STREAMS = 10_000
_HEAD = 32


class Piece(NamedTuple):
    """The last `length` characters of the field at `path`, in the line that starts at `offset`."""

    offset: int
    path: Path
    length: int


class _Start(NamedTuple):
    """What may be a secret's start, the pieces that hold it, and how its last field began."""

    text: str
    pieces: list[Piece]
    head: str


class StreamedSecrets:
    """`cut` takes a piece out of the transcript."""

    def __init__(self, secrets: Secrets, cut: Callable[[Piece], None]) -> None:
        self._secrets = secrets
        self._cut = cut
        self._starts: dict[tuple[Any, ...], _Start] = {}

    def is_idle(self, session_id: str, kind: str, message_id: object) -> bool:
        """Whether a message's chunks are in the middle of no secret."""
        return (session_id, kind, str(message_id), "content", "text") not in self._starts

    def mask(self, params: Json, offset: int) -> None:
        """Masks, in place, the update of the line that will start at `offset`."""
        update = object_or_empty(dig(params, "update"))
        id = update.get("toolCallId", update.get("messageId"))
        stream = tuple(map(str, (params.get("sessionId"), update.get("sessionUpdate"), id)))
        for holder, path in _texts(update, ()):
            holder[path[-1]] = self._masked((*stream, *path), holder[path[-1]], offset, path)

    def _masked(self, stream: tuple[Any, ...], text: str, offset: int, path: Path) -> str:
        start, pieces, head = self._starts.pop(stream, _Start("", [], ""))
        # Some fields are sent whole again as they grow.
        has_grown = bool(head) and len(text) > len(head) and text.startswith(head)
        spans = self._secrets.spans(text, start)
        masked = self._secrets.mask(text, spans)
        if (spans and spans[0][0] < 0) or (has_grown and masked != text):
            for piece in pieces:
                self._cut(piece)
            pieces = []
        # This looks at the text as it came, since a short secret may be part of a longer one.
        if unfinished := self._secrets.unfinished(start + text):
            if len(unfinished) <= len(text) and not (has_grown and unfinished.startswith(start)):
                pieces = []
            length = len(covered(text, spans, max(len(text) - len(unfinished), 0)))
            pieces = [*pieces[-self._secrets.longest :], Piece(offset, path, length)]
            self._starts[stream] = _Start(unfinished, pieces, text[:_HEAD])
            if len(self._starts) > _MOST_STREAMS:
                del self._starts[next(iter(self._starts))]
        return masked


def _texts(holder: Any, path: Path) -> Iterator[tuple[Any, Path]]:
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, dict | list):
            yield from _texts(value, (*path, key))
        elif value and isinstance(value, str) and key not in _NOT_STREAMED:
            yield holder, (*path, key)
