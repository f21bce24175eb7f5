"""Has the agent open a conversation, or resume one, and makes sure that it really did."""

from contextlib import suppress
from typing import Any

import anyio

from acp_session.client.connection import Connection
from acp_session.client.inbox import Inbox
from acp_session.client.request import SessionRequest, with_the_callers
from acp_session.errors import (
    AgentError,
    FolderNotFoundError,
    SessionNotFoundError,
    SessionStateError,
)
from acp_session.protocol import requests
from acp_session.protocol.answers import read_session_id
from acp_session.protocol.base import dig, session_id_in, text_or_none
from acp_session.protocol.options import read_report
from acp_session.values.record import SessionRecord


async def attach(request: SessionRequest, connection: Connection, inbox: Inbox) -> None:
    with anyio.move_on_after(request.timeouts.startup):
        if await connection.link.lacks_folder(request.cwd):
            what = f"cannot open a session: there is no folder {request.cwd} where it runs."
            raise connection.errors.error(FolderNotFoundError, "session/new", what)
    for server in request.servers:
        inbox.secrets.learn_server(server)
    meta = connection.dialect.opening_meta(request.situation(connection.environment))
    if extensions := request.keywords.get("extensions"):
        inbox.secrets.learn_json(extensions.meta)
        meta = with_the_callers(extensions.meta, meta, "meta")
    call = requests.new_session(
        request.cwd, request.servers, request.directories, request.system_prompt
    ).with_meta(meta)
    if request.resume:
        return await _resume(request.resume, call, request, connection, inbox)

    def read(result: Any) -> None:
        session_id = read_session_id(result)
        if connection.receiver_of(session_id):
            raise ValueError(f"it gave a second session the id {session_id}")
        if not inbox.is_closing:
            inbox.keeper.note_session(session_id)
            connection.attach(session_id, inbox)
            inbox.settings.report(read_report(result))
        elif connection.can_close_sessions:
            # The agent opened it after we had stopped waiting, and would keep it for good.
            with suppress(AgentError):
                connection.rpc.request(requests.close_session(session_id), lambda *_: None)

    with connection.expecting_a_session(inbox):
        return await connection.open(call, read, request.timeouts)


async def _resume(
    earlier: SessionRecord,
    new: requests.Call,
    request: SessionRequest,
    connection: Connection,
    inbox: Inbox,
) -> None:
    if connection.receiver_of(session_id := earlier.session_id):
        raise SessionStateError(f"Session {session_id} is already open on this agent.")
    history = bool(request.keywords.get("history"))
    call = requests.reopen_session(new, session_id, connection.greeting.features, history=history)
    is_load = call.method == requests.LOAD_METHOD
    history_may_trail = is_load and request.settle > 0

    def read(result: Any) -> str | None:
        inbox.expect_history(history_may_trail)
        inbox.settings.report(read_report(result))
        named = text_or_none(dig(result, *connection.dialect.quirks.resumed_id))
        return named or session_id_in(result)

    connection.attach(session_id, inbox)
    inbox.expect_history(True)
    opened = await connection.open(call, read, request.timeouts)
    if history_may_trail:
        await anyio.sleep(request.settle)
        connection.rpc.catch_up()
        inbox.expect_history(False)

    # Some agents report success for a conversation that they have lost.
    is_another = opened not in (None, session_id)
    if is_another or (is_load and earlier.turn_count and not inbox.has_replayed):
        how = "opened another" if is_another else "loaded nothing of it"
        what = f"does not have the session to resume: it {how}."
        raise connection.errors.error(SessionNotFoundError, call.method, what)
