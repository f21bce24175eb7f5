"""A small session starter. A run outlives its request, and any page can watch it and talk to it.

All that happens is added to one list of events, which pages poll. So a page that opens late sees
each run from its start. It has no accounts, so it listens on loopback only. The role and the store
outlast it, in `~/.local/share/acp-session-example`. Run it as `python starter.py [PORT]`.
"""

import os
import sys
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
import uvicorn
from anyio.abc import TaskGroup
from pydantic_core import to_jsonable_python
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from acp_session import (
    AcpSessionError,
    Role,
    RuntimeConfig,
    Session,
    SessionRecord,
    Settings,
    SqliteStore,
    Starter,
    choices_for,
    read_offers,
)
from acp_session.protocol import Question

# In these modes the agents ask before they run a command.
CONFIGURATIONS = {
    kind: RuntimeConfig(name=kind, kind=kind, mode=mode)
    for kind, mode in {"demo": None, "codex": "read-only", "claude-code": "default"}.items()
}
MOST_AT_ONCE = 8
LONGEST_POLL = 1  # Ctrl-C waits for open requests.


class Run:
    """One conversation. Its agent runs only during a turn, and the next message resumes it."""

    def __init__(self, server: "Server", configuration: RuntimeConfig) -> None:
        self.id = uuid.uuid4().hex
        self._server = server
        self._configuration = configuration
        self._record: SessionRecord | None = None
        self._session: Session | None = None
        self._starting: anyio.CancelScope | None = None
        self._asks: dict[str, Callable[[Any], None]] = {}

    async def say(self, text: str) -> None:
        """Steers the running turn, or else starts the next."""
        if self._session:
            await self._session.steer(text)
        elif self._starting:
            raise ValueError("The agent is still starting. Send that again in a moment.")
        else:
            self._starting = anyio.CancelScope()
            self._tell(step="queued")  # The starter names the next step once it has room.
            self._server.tasks.start_soon(self._take_turn, text, self._starting)
        self._tell(said=text)

    async def stop(self) -> None:
        if self._session:
            await self._session.cancel()
        elif self._starting:
            self._starting.cancel()

    def answer(self, ask: str, answer: Any) -> None:
        self._asks[ask](answer)

    async def _take_turn(self, prompt: str, starting: anyio.CancelScope) -> None:
        ending: dict[str, Any] = {"ended": "cancelled", "unsent": True}
        try:
            with starting:
                self._session = await self._server.starter.start(
                    self._configuration,
                    role=self._server.role,
                    resume=self._record,
                    labels={"run": self.id},
                    on_step=lambda step: self._tell(step=step),
                    on_update=lambda update: self._tell(update=update),
                    permissions=lambda request: self._ask(tool=request.tool_call),
                    on_question=lambda question: self._ask(question=question),
                )
            if session := self._session:
                async with session:
                    self._tell(step="running", record=session.record)
                    reply = await session.prompt(prompt)
                ending = {"ended": reply.stop_reason, "warnings": reply.warnings}
        except AcpSessionError as error:
            ending = {"ended": "failed", "error": error.to_dict(), "unsent": not self._session}
        if self._session:
            self._record = ending["record"] = self._session.record
            ending["turns"] = await self._server.store.list_turns(self._record.id)
        self._session = self._starting = None
        self._tell(**ending)

    async def _ask(self, tool: object = None, question: Question | None = None) -> Any:
        """Waits until a page answers. A cancelled turn cancels the wait."""
        id, answers, answered = uuid.uuid4().hex, [], anyio.Event()

        def take(answer: Any) -> None:
            # An answer that does not fit would fail the turn, so the page gets to correct it.
            if question and (problem := question.problem_with(answer)):
                raise ValueError(f"Not sent: {problem}.")
            answers.append(answer if question else answer is True)
            answered.set()

        self._asks[id] = take
        self._tell(ask=id, tool=tool, question=question)
        try:
            await answered.wait()
            return answers[0]
        finally:
            del self._asks[id]
            self._tell(settled=id, answers=answers[:1])

    def _tell(self, **event: Any) -> None:
        self._server.tell(run=self.id, configuration=self._configuration.name, **event)


class Server:
    """Each public coroutine is an endpoint, given the request's JSON as keywords."""

    def __init__(self, folder: Path, configurations: dict[str, RuntimeConfig]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.store = SqliteStore(folder / "store.sqlite")
        self.starter = Starter(store=self.store, limit=MOST_AT_ONCE)
        self._role_file = folder / "role.json"
        self.role = Role("reviewer")
        if self._role_file.exists():
            self.role = Role.model_validate_json(self._role_file.read_bytes())
        self.tasks: TaskGroup
        self._id = uuid.uuid4().hex
        self._configurations = configurations
        self._runs: dict[str, Run] = {}
        self._events: list[Any] = []
        self._told = anyio.Event()

    def tell(self, **event: Any) -> None:
        self._events.append(to_jsonable_python(event))
        self._told.set()
        self._told = anyio.Event()

    async def events(self, after: int) -> Any:
        with anyio.move_on_after(LONGEST_POLL if after >= len(self._events) else 0):
            await self._told.wait()
        return {"server": self._id, "events": self._events[after:]}

    async def choices(self) -> Any:
        """For each kind, the role's saved setting, and where that stands among the offers."""
        kinds = {}
        for kind in dict.fromkeys(str(config.kind) for config in self._configurations.values()):
            offers, saved = await self.store.offers_by_kind(kind), self._saved(kind)
            kinds[kind] = {"saved": saved, "choices": choices_for(offers, saved)}
        return {"kinds": kinds, "configurations": list(self._configurations)}

    async def save(self, kind: str, field: str, value: Any) -> None:
        """One field at a time, so that another page's change to the other field stands."""
        if isinstance(value, str) and not value.strip():
            raise ValueError(f"The {field} is only spaces")
        changed = Settings.model_validate(dict(self._saved(kind)) | {field: value})
        role = Role(self.role.name, settings=self.role.settings | {kind: changed})
        # By way of a second file, so that a crash never leaves half a role.
        (draft := self._role_file.with_suffix(".new")).write_bytes(role.model_dump_json().encode())
        draft.replace(self._role_file)
        self.role = role
        self.tell(changed="role")

    async def read_offers(self, configuration: str) -> int:
        offers = await read_offers(
            self._configurations[configuration],
            store=self.store,
            on_progress=lambda done, total: self.tell(read=done, of=total),
        )
        self.tell(changed="offers")
        return len(offers.models)

    async def start(self, configuration: str, text: str) -> None:
        run = Run(self, self._configurations[configuration])
        self._runs[run.id] = run
        await run.say(text)

    async def say(self, run: str, text: str) -> None:
        await self._runs[run].say(text)

    async def answer(self, run: str, ask: str, answer: Any) -> None:
        self._runs[run].answer(ask, answer)

    async def stop(self, run: str) -> None:
        await self._runs[run].stop()

    def _saved(self, kind: str) -> Settings:
        return self.role.settings.get(kind) or Settings()


def route(call: Callable[..., Awaitable[Any]]) -> Route:
    async def respond(request: Request) -> Response:
        try:
            return JSONResponse(to_jsonable_python(await call(**await request.json())))
        except KeyError as error:
            return JSONResponse({"message": f"There is no {error}."}, 404)
        except (AcpSessionError, OSError, TypeError, ValueError) as error:
            return JSONResponse({"message": str(error)}, 422)

    # PUT and a checked Host keep other sites' pages from starting runs through the browser.
    return Route(f"/{call.__name__}", respond, methods=["PUT"])


def application(server: Server) -> Starlette:
    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with server.store, server.starter, anyio.create_task_group() as server.tasks:
            yield
            server.tasks.cancel_scope.cancel()

    page = Route("/", lambda _: FileResponse(Path(__file__).with_name("starter.html")))
    role = (server.choices, server.save, server.read_offers)
    runs = (server.events, server.start, server.say, server.answer, server.stop)
    return Starlette(
        routes=[page, *map(route, role + runs)],
        lifespan=lifespan,
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])],
    )


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8000
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    app = application(Server(data / "acp-session-example", CONFIGURATIONS))
    uvicorn.run(app, host="127.0.0.1", port=port, access_log=False, timeout_graceful_shutdown=3)
