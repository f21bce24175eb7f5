"""What an earlier session's record means for the one that resumes it."""

from pathlib import PurePosixPath

from acp_session.errors import ConfigurationError
from acp_session.negotiation.wanted import Pin
from acp_session.protocol.options import spell
from acp_session.values.context import SystemPrompt
from acp_session.values.record import SessionRecord, Setting
from acp_session.values.roles import RUNTIME_DEFAULT, Exact


def earlier_pin(record: SessionRecord, setting: str, role: str | None) -> Pin | None:
    """Rebuilds a setting's pin from the record that is being resumed.

    The pin keeps the layer that it came from, and asks for the exact id that was passed then.
    """
    earlier: Setting = getattr(record, setting)
    if earlier.source == "role" and role != record.role:
        return None
    id = earlier.passed
    if setting == "mode" and any(change.setting == "mode" for change in record.changes):
        # A mode change is never undone, so the conversation comes back in the mode that it left.
        id = earlier.effective
    if id is None and earlier.requested is None:
        return None
    # A request that was never passed, because the start failed first, is not dropped.
    target = id or (None if earlier.requested == RUNTIME_DEFAULT else earlier.requested)
    return Pin(
        setting=setting,
        requested=earlier.requested,
        source=earlier.source,
        target=None if target is None else Exact(target),
        matched_by=None if id is None else earlier.matched_by or "id",
        option_id=earlier.option_id,
    )


def earlier_option_pins(record: SessionRecord) -> list[Pin]:
    return [
        Pin(
            setting=id,
            requested=spell(value),
            source=record.option_sources.get(id, "call"),
            target=Exact(spell(value)),
            boolean=isinstance(value, bool),
            matched_by="id",
            option_id=id,
        )
        for id, value in record.options.items()
    ]


def check_unchanged(record: SessionRecord, cwd: str, system_prompt: SystemPrompt | None) -> None:
    """Refuses the changes that an agent would ignore, or fail on, when it resumes."""
    if PurePosixPath(cwd) != PurePosixPath(record.cwd):
        raise ConfigurationError(
            f"Session {record.id} ran in {record.cwd}, and cannot resume in {cwd}."
        )
    if system_prompt and system_prompt.digest() != record.system_prompt_digest:
        raise ConfigurationError(
            f"Session {record.id} cannot resume with a changed system prompt, which agents "
            "ignore. Pass the same one or none, or open a new session."
        )
