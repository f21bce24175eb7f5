"""A session starter: it runs a role on a configuration, streams the run, and stops it.

It has no accounts, so it listens on loopback only. Run it as `python starter.py [PORT]`.
"""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from acp_session import (
    AcpSessionError,
    Role,
    RuntimeConfig,
    Session,
    Settings,
    SqliteStore,
    Starter,
    Store,
    Turn,
    choices_for,
    read_offers,
)

CONFIGURATIONS = {
    kind: RuntimeConfig(name=kind, kind=kind) for kind in ("demo", "codex", "claude-code")
}


class Run(BaseModel):
    role: str
    configuration: str
    prompt: str


class Server:
    def __init__(self, store: Store, configurations: dict[str, RuntimeConfig]) -> None:
        self.store = store
        self.configurations = configurations
        self.starter = Starter(store=store, limit=8)
        self.roles = {"reviewer": Role("reviewer")}
        self.running: dict[str, Session] = {}

    async def page(self, request: Request) -> Response:
        return FileResponse(Path(__file__).with_name("starter.html"))

    async def choices(self, request: Request) -> Response:
        """For each kind, what can be picked, with the role's saved setting among it."""
        role, kinds = self.roles[request.path_params["role"]], {}
        for kind in dict.fromkeys(str(config.kind) for config in self.configurations.values()):
            offers = await self.store.offers_by_kind(kind)
            kinds[kind] = choices_for(offers, role.settings.get(kind)).model_dump(mode="json")
        return JSONResponse({"kinds": kinds, "configurations": list(self.configurations)})

    async def save(self, request: Request) -> Response:
        role = self.roles[request.path_params["role"]]
        changed = {request.path_params["kind"]: Settings.model_validate_json(await request.body())}
        self.roles[role.name] = Role(role.name, settings=role.settings | changed)
        return Response(status_code=204)

    async def refresh(self, request: Request) -> Response:
        await read_offers(self.configurations[request.path_params["name"]], store=self.store)
        return Response(status_code=204)

    async def start(self, request: Request) -> Any:
        """Answers with JSON Lines: the run's id, each update, then the reply or the error."""
        run = Run.model_validate_json(await request.body())
        session = await self.starter.start(
            self.configurations[run.configuration], role=self.roles[run.role]
        )
        id = session.record.id
        self.running[id] = session

        async def respond(*connection: Any) -> None:
            # The blocks stand here, not in the generator, so they close even if the browser leaves.
            try:
                async with session, session.stream(run.prompt) as turn:
                    await StreamingResponse(
                        lines(id, session, turn), media_type="application/jsonl"
                    )(*connection)
            finally:
                del self.running[id]

        return respond

    async def stop(self, request: Request) -> Response:
        await self.running[request.path_params["id"]].cancel()
        return Response(status_code=204)


async def lines(id: str, session: Session, turn: Turn) -> AsyncIterator[str]:
    def line(**event: object) -> str:
        return json.dumps(event) + "\n"

    yield line(run=id)
    try:
        async for update in turn:
            yield line(update=update.model_dump())
        yield line(reply=turn.reply.model_dump(), record=session.record.model_dump(mode="json"))
    except AcpSessionError as error:
        yield line(error=error.to_dict())


def refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, KeyError):
        return JSONResponse({"error": {"message": f"There is no {error}."}}, 404)
    known = error.to_dict() if isinstance(error, AcpSessionError) else {"message": str(error)}
    return JSONResponse({"error": known}, 422)


def application(server: Server) -> Starlette:
    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with server.starter:
            yield

    # PUT and a checked Host keep other sites' pages from starting runs through the browser.
    routes = [
        Route("/", server.page),
        Route("/roles/{role}", server.choices),
        Route("/roles/{role}/{kind}", server.save, methods=["PUT"]),
        Route("/offers/{name}", server.refresh, methods=["PUT"]),
        Route("/runs", server.start, methods=["PUT"]),
        Route("/runs/{id}", server.stop, methods=["DELETE"]),
    ]
    return Starlette(
        routes=routes,
        lifespan=lifespan,
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])],
        exception_handlers=dict.fromkeys((AcpSessionError, ValidationError, KeyError), refusal),
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        app = application(Server(SqliteStore(Path(folder, "store.sqlite")), CONFIGURATIONS))
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000)
