"""Which record of a conversation a resume continues from."""

from acp_session.errors import ConfigurationError, SessionStateError
from acp_session.store.base import Store, guarded
from acp_session.store.sql import SqlStore
from acp_session.values.record import SessionRecord

_PROGRESS = ("id", "turn_count", "changes", "running_turn")


async def record_to_resume(
    given: SessionRecord | str, store: Store | None, timeout: float | None
) -> SessionRecord:
    """The latest by lineage, since hosts' clocks differ. It is never a start that failed."""
    if store is None:
        if isinstance(given, str):
            raise ConfigurationError(
                f"Resuming by id ({given}) needs a store. Pass one, or the record."
            )
        return given
    id = given if isinstance(given, str) else given.id
    known = await guarded(_candidates(id, store), timeout)
    known += [] if isinstance(given, str) else [given]
    if not known:
        raise ConfigurationError(f"The store has no session {id}.")
    if not (started := [record for record in known if not record.failure]):
        raise ConfigurationError(f"Session {id} failed to start, so there is nothing to resume.")
    return max(started, key=lambda r: (r.times_resumed, r.turn_count, r.updated_at))


async def check_still_latest(
    record: SessionRecord, store: Store | None, timeout: float | None
) -> None:
    """Raises `SessionStateError` if the conversation has moved on since `record` was read.

    Call it after claiming the conversation: another session may have used it while our agent was
    starting.
    """
    latest = await record_to_resume(record, store, timeout)
    if any(getattr(latest, field) != getattr(record, field) for field in _PROGRESS):
        raise gone_on(record)


def gone_on(record: SessionRecord) -> SessionStateError:
    return SessionStateError(
        f"The conversation {record.conversation} was already open, and has gone on since. "
        "Resume it again."
    )


async def _candidates(id: str, store: Store) -> list[SessionRecord]:
    if isinstance(store, SqlStore):
        latest = await store.latest_record(id)
        return [latest] if latest else []
    # A host's own store can give only the record itself, and the newest of its session.
    if (record := await store.find_record(id)) is None:
        return []
    found = [record]
    newest = await store.find_record(record.session_id)
    if newest and newest.conversation_id in (None, record.conversation):
        found.insert(0, newest)
    for start in [start for start in found if start.failure and start.resumed_from]:
        found += filter(None, [await store.find_record(start.resumed_from or "")])
    return found
