"""A session's sole right to its conversation: on this host, and through our stores on all hosts."""

from contextlib import suppress
from functools import partial

from acp_session.client.record_keeper import RecordKeeper
from acp_session.client.request import SessionRequest
from acp_session.errors import StoreError
from acp_session.store.base import BRIEF_WAIT, guarded
from acp_session.store.lineage import check_still_latest, gone_on
from acp_session.store.open_conversations import OPEN_CONVERSATIONS
from acp_session.store.sql import writer_of


class Tenure:
    """It is claimed before the agent is asked for the conversation, and confirmed after."""

    def __init__(self, request: SessionRequest, keeper: RecordKeeper) -> None:
        self._request = request
        self._keeper = keeper
        self._store = request.keywords.get("store")
        self._writer = writer_of(self._store)
        self._is_claimed = False

    async def claim(self, *, on_the_host: bool) -> None:
        request, store, timeout = self._request, self._store, self._request.timeouts.request
        OPEN_CONVERSATIONS.claim(request.conversation, on_the_host=on_the_host)
        self._is_claimed = True
        if earlier := request.resume:
            await check_still_latest(earlier, store, timeout)
            if earlier.running_turn and store is not None:
                await guarded(store.save_record(earlier.with_its_turn_lost()), timeout)

    async def confirm(self) -> None:
        """Takes the conversation from any other host. A start that fails never gets here."""
        if self._writer and (earlier := self._request.resume):
            taking = self._writer.take_over(earlier.with_its_turn_lost(), self._keeper.record())
            if not await guarded(taking, self._request.timeouts.request):
                self._keeper.note_failed_start("gone_on")
                raise gone_on(earlier)

    async def is_lost(self) -> bool:
        """Whether another host has taken the conversation over.

        If the store fails or does not answer quickly, this returns `False` so that the turn is not
        delayed. Should two hosts then use the same turn number, the store renumbers the later one.
        """
        if self._writer:
            request = self._request
            key = request.conversation, request.times_resumed, request.id
            with suppress(StoreError):
                return await guarded(self._writer.is_taken_over(*key), BRIEF_WAIT)
        return False

    def release(self) -> None:
        if self._is_claimed:
            release = partial(OPEN_CONVERSATIONS.release, self._request.conversation)
            if self._keeper.saves:
                self._keeper.saves.when_all_is_written(release)
            else:
                release()
