"""Takes each update, notification and request from the reader to its session."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from acp_session.errors import explain
from acp_session.log import Log
from acp_session.protocol import permissions, questions
from acp_session.protocol.base import dig, session_id_in
from acp_session.protocol.permissions import PermissionRequest
from acp_session.protocol.updates import Update
from acp_session.transport.framing import LimitExceeded
from acp_session.transport.rpc import INVALID_PARAMS, METHOD_NOT_FOUND, Request

if TYPE_CHECKING:
    from acp_session.client.inbox import Inbox

MOST_EARLY_UPDATES = 10_000
MOST_EARLY_BYTES = 128 * 2**20

_MOST_CLOSED_IDS = 10_000


class Router:
    """Knows the open sessions by id, and has a table of the requests that we serve."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._inboxes: dict[str, Inbox] = {}
        self._parents: dict[str, Inbox] = {}
        self._closed_ids: dict[str, None] = {}
        self._behind: set[Inbox] = set()
        self._opening: list[Inbox] = []
        self._early: list[tuple[str, list[Update], int]] = []
        self._early_count = self._early_size = 0
        self._requests: dict[str, Callable[[Request], None]] = {
            permissions.PERMISSION_METHOD: self._ask_permission,
            questions.QUESTION_METHOD: self._ask_question,
        }

    def knows(self, session_id: str) -> bool:
        return session_id in self._inboxes or session_id in self._parents

    def serves(self, session_id: str, inbox: "Inbox") -> bool:
        return self._inboxes.get(session_id) is inbox

    @contextmanager
    def expecting_a_session(self, inbox: "Inbox") -> Iterator[None]:
        """Meanwhile updates for unknown sessions are kept: they may precede the session's id."""
        self._opening.append(inbox)
        try:
            yield
        finally:
            self._opening.remove(inbox)
            if not self._opening:
                self._early, self._early_count, self._early_size = [], 0, 0

    def attach(self, session_id: str, inbox: "Inbox") -> None:
        if session_id in self._inboxes:
            raise ValueError(f"it gave a second session the id {session_id}")
        self._inboxes[session_id] = inbox
        early, self._early = self._early, [run for run in self._early if run[0] != session_id]
        for run in early:
            if run[0] == session_id:
                self.on_updates(*run)

    def detach(self, session_id: str, inbox: "Inbox") -> None:
        self._behind.discard(inbox)
        if self.serves(session_id, inbox):
            del self._inboxes[session_id]
            children = [id for id, parent in self._parents.items() if parent is inbox]
            for id in (session_id, *children):
                self._parents.pop(id, None)
                self._closed_ids[id] = None
        while len(self._closed_ids) > _MOST_CLOSED_IDS:
            del self._closed_ids[next(iter(self._closed_ids))]

    def adopt(self, subagent_id: str, inbox: "Inbox") -> None:
        """From now on a sub-agent's messages go to its session."""
        self._parents[subagent_id] = inbox

    def on_updates(self, session_id: str, updates: list[Update], size: int) -> None:
        if inbox := self._inboxes.get(session_id):
            inbox.receive(updates, size)
        elif inbox := self._parents.get(session_id):
            inbox.receive_from_subagent(session_id, updates, size)
        elif self._opening and session_id not in self._closed_ids:
            self._keep_early(session_id, updates, size)
        else:
            self._log.debug("update_for_unknown_session")

    def note_behind(self, inbox: "Inbox") -> None:
        self._behind.add(inbox)

    def on_notification(self, method: str, params: Any) -> None:
        if method == permissions.WITHDRAWAL_METHOD:
            for inbox in self._inboxes.values():
                inbox.owed.withdraw(permissions.withdrawn_id(params))
            return
        if addressee := self._inboxes.get(session_id_in(params) or ""):
            addressee.receive_notification(method, params)
        for inbox in self._concerned(params):
            if inbox.handle_notification(method, params):
                return

    def on_request(self, request: Request) -> None:
        serve = self._requests.get(request.method, self._pass_to_a_handler)
        try:
            serve(request)
        except ValidationError as error:
            request.refuse(INVALID_PARAMS, f"Invalid params: {explain(error)}")

    def should_pause(self) -> bool:
        if not self._behind:
            return False
        self._behind = {inbox for inbox in self._behind if inbox.session.behind}
        return bool(self._behind) and all(
            inbox.session.can_wait for inbox in self._inboxes.values()
        )

    def _inbox_for(self, session_id: str | None) -> "Inbox | None":
        return self._inboxes.get(session_id or "") or self._parents.get(session_id or "")

    def _concerned(self, params: Any) -> list["Inbox"]:
        """The session that a message names. One that names none may be for any."""
        if (session_id := session_id_in(params)) is None:
            return [*self._opening, *self._inboxes.values()]
        if inbox := self._inbox_for(session_id):
            return [inbox]
        return [] if session_id in self._closed_ids else self._opening

    def _pass_to_a_handler(self, request: Request) -> None:
        concerned = self._concerned(request.params)
        if not any(inbox.handle_request(request) for inbox in concerned):
            request.refuse(METHOD_NOT_FOUND, "Method not found")
            for inbox in concerned:
                inbox.note_unserved(request.method)

    def _ask_question(self, request: Request) -> None:
        is_form = dig(request.params, "mode") in (None, "form")
        asked = (inbox.ask_question(request) for inbox in self._concerned(request.params))
        if not (is_form and any(asked)):
            self._pass_to_a_handler(request)

    def _ask_permission(self, request: Request) -> None:
        asked = PermissionRequest.model_validate(request.params)
        if inbox := self._inbox_for(asked.session_id):
            inbox.ask_permission(request, asked)
        else:
            request.answer(permissions.outcome(None))

    def _keep_early(self, session_id: str, updates: list[Update], size: int) -> None:
        self._early_count += len(updates)
        self._early_size += size
        if self._early_count > MOST_EARLY_UPDATES or self._early_size > MOST_EARLY_BYTES:
            raise LimitExceeded(
                f"sent more than {MOST_EARLY_UPDATES:,} updates or {MOST_EARLY_BYTES >> 20} MiB "
                "for sessions that it had not opened"
            )
        self._early.append((session_id, updates, size))
