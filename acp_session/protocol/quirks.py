"""What particular agents say outside the protocol.

Each is recognised by its shape, not by the kind, so it also holds for an agent given as an argv.
"""

import re
from typing import Any

from acp_session.protocol.base import Json, dig, objects, text_or_none
from acp_session.protocol.updates import AgentThoughtChunk, Notice, Update

_REROUTE_NOTICE = re.compile(r"from \S+ to (\S+)")
_REROUTE_THOUGHT = re.compile(r"Model rerouted from \S+ to (\S+) \(")
_NO_SUCH_SESSION = re.compile(
    r"no rollout found|session.{0,80} not found|invalid session identifier|no previous sessions",
    re.IGNORECASE,
)
_RESOURCE_NOT_FOUND = -32002


def marks_turn_failed(update: Update) -> bool:
    """Codex ends a failed turn with `end_turn`; this status is the only sign."""
    return bool(dig(update.meta, "codex", "threadStatus", "type") == "systemError")


def rerouted_to(update: Update) -> str | None:
    """Codex can move a turn to another model without changing its options."""
    if type(update) is Notice and update.title == "Model rerouted":
        found = _REROUTE_NOTICE.search(update.description or "")
        return found[1].rstrip(".") if found else "(not named)"
    if type(update) is AgentThoughtChunk and (found := _REROUTE_THOUGHT.match(update.text)):
        return found[1]
    return None


def model_in_update(update: Update) -> str | None:
    """Claude Code names the model that used the tokens."""
    return text_or_none(dig(update.meta, "_claude/model"))


def models_in_result(result: Any) -> list[str]:
    """Codex, Claude Code and Gemini CLI list the models that used tokens."""
    entries = objects(dig(result, "_meta", "quota", "model_usage"))
    return [model for entry in entries if (model := text_or_none(entry.get("model")))]


def may_report_late(prompt: Json) -> bool:
    """Claude Code reports what a slash command changed, such as `/model`, after the result."""
    return bool(_slash_command(prompt))


def changes_effort_unreported(prompt: Json) -> bool:
    """Claude Code obeys `/effort low`, and goes on reporting the effort from before."""
    command = _slash_command(prompt)
    return len(command) > 1 and command[0] == "/effort"


def _slash_command(prompt: Json) -> list[str]:
    texts = (block.get("text", "").lstrip() for block in prompt["prompt"])
    return next((text.split(maxsplit=1) for text in texts if text.startswith("/")), [])


def means_no_such_session(code: int | None, text: str) -> bool:
    """Only Claude Code uses the protocol's code; the others say it in an internal error."""
    return code == _RESOURCE_NOT_FOUND or bool(_NO_SUCH_SESSION.search(text))
