"""How a dialect says where its agent's log is, and what a line of it means."""

from typing import Any, NamedTuple

from acp_session.dialects.signs import CostStandsAt, Logged
from acp_session.protocol.base import dig, text_or_none


class LogPlace(NamedTuple):
    """A session's `files` are in one of the `folders` of the agent's own home. All are globs.

    `variable` names that home, which is otherwise `under_home` in the user's. `{id}` stands for the
    session's id, and in `subagents` for a sub-agent's. Only a line with one of `words` is parsed.
    """

    variable: str
    under_home: str
    folders: str
    files: tuple[str, ...]
    words: tuple[bytes, ...]
    subagents: str | None = None
    cost_word: bytes | None = None
    """It marks the line from which a resumed agent takes its count of cost."""


class Source(NamedTuple):
    """The log file that a line comes from.

    `header` is the file's first line, parsed. It is `None` if that line was skipped, or holds none
    of `LogPlace.words`.
    """

    session_id: str
    name: str
    header: Any = None


class Finished(NamedTuple):
    """The turn may end with this line. `message_id` is the one that its text had on the wire."""

    message_id: str | None = None


class Unfinished(NamedTuple):
    """More of the turn must follow this line."""

    message_id: str | None = None


class AlsoIn(NamedTuple):
    """The turn goes on in another file, which `pattern` matches once it is given this `id`."""

    pattern: str
    id: str


LogSign = Logged | Finished | Unfinished | AlsoIn | CostStandsAt


def logged(fields: Any, model: str, effort: str, subagent: str | None = None) -> Logged:
    """The request whose model and effort stand under these keys."""
    return Logged(text_or_none(dig(fields, model)), text_or_none(dig(fields, effort)), subagent)
