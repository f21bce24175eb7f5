"""What a store must do."""

from collections.abc import Awaitable, Mapping
from typing import Protocol, TypeVar

import anyio

from acp_session.errors import ConfigurationError, StoreError
from acp_session.values.offers import Offers
from acp_session.values.record import SessionRecord
from acp_session.values.secrets import Secrets

BRIEF_WAIT = 0.25

_Result = TypeVar("_Result")


class Store(Protocol):
    """Records and offers for one scope. `acp_session.testing.StoreContract` tests one."""

    @property
    def scope(self) -> str:
        """The organization whose rows these are. No method sees another scope's."""

    async def save_record(self, record: SessionRecord) -> None:
        """Adds a record, or replaces the one with its `id` unless that has a later `updated_at`."""

    async def find_record(self, id: str) -> SessionRecord | None:
        """The record with this `id`; failing that, the newest with this `session_id`."""

    async def list_records(self, limit: int = 20) -> list[SessionRecord]:
        """The newest records, newest first."""

    async def learn(self, seen: Offers) -> None:
        """In one transaction, replaces the configuration's offers with `offers.learn(seen)`."""

    async def offers(self, configuration: str) -> Offers:
        """A configuration's offers, which have no models until it has run."""

    async def offers_by_kind(self, kind: str) -> Offers:
        """`Offers.of_kind` over the kind's configurations. `claude` stands for `claude-code`."""


async def guarded(call: Awaitable[_Result], timeout: float | None) -> _Result:
    """A host's own store may hang, or raise anything. Either comes out as a `StoreError`."""
    try:
        with anyio.move_on_after(timeout):
            return await call
    except StoreError:
        raise
    except Exception as error:
        said = Secrets().mask(f"{type(error).__name__}: {error}")
        raise StoreError(f"The store failed with {said}") from error
    raise StoreError(f"The store did not answer in {timeout:g} s.")


def checked_labels(labels: Mapping[str, str] | None) -> dict[str, str]:
    pairs = (labels or {}).items() if isinstance(labels, Mapping | None) else [(labels, None)]
    if not all(isinstance(text, str) for pair in pairs for text in pair):
        raise ConfigurationError("Labels map text to text.")
    return dict(labels or {})
