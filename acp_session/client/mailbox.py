"""Updates on their way to one consumer, handed over in batches."""

from collections.abc import Callable

from acp_session.protocol.updates import Update

PAUSE_AT_UPDATES = 1000
PAUSE_AT_BYTES = 4 * 2**20
MOST_UNREAD_UPDATES = 100_000
MOST_UNREAD_BYTES = 256 * 2**20
OVERFLOW = (
    f"it got more than {MOST_UNREAD_UPDATES:,} updates or {MOST_UNREAD_BYTES >> 20} MiB ahead of "
    "their reader, while another call kept us from pausing it"
)


class Mailbox:
    def __init__(self, on_room: Callable[[], None]) -> None:
        self.updates: list[Update] = []
        self.size = 0
        self._on_room = on_room

    @property
    def full(self) -> bool:
        """Whether reading should pause."""
        return len(self.updates) >= PAUSE_AT_UPDATES or self.size >= PAUSE_AT_BYTES

    @property
    def overflowing(self) -> bool:
        return len(self.updates) > MOST_UNREAD_UPDATES or self.size > MOST_UNREAD_BYTES

    def weigh(self, size: int) -> None:
        if self.updates:
            self.size += size

    def take(self) -> list[Update]:
        updates, self.updates, self.size = self.updates, [], 0
        self._on_room()
        return updates
