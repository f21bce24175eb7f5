"""The official SDK's side of the comparison, used as its README shows."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from time import perf_counter

from acp import PROTOCOL_VERSION, Client, spawn_agent_process
from acp.schema import AllowedOutcome, RequestPermissionResponse, TextContentBlock

from tests.benchmark.work import (
    EFFORT,
    FLOOD,
    MODEL,
    PACE,
    dawdle,
    in_step,
    measure,
    peak_megabytes,
)


class Reader(Client):
    def __init__(self, field="session_update", slowly=False):
        self.field, self.slowly, self.count = field, slowly, 0
        self.in_order = asyncio.Lock()

    async def session_update(self, session_id, update, **kwargs):
        if not self.slowly:
            self.count += bool(getattr(update, self.field))
            return
        # The SDK starts a task for each update, so a consumer that waits must queue to keep order.
        async with self.in_order:
            self.count += bool(getattr(update, self.field))
            await dawdle(self.count)

    async def request_permission(self, session_id, tool_call, options, **kwargs):
        allowed = AllowedOutcome(outcome="selected", option_id=options[0].option_id)
        return RequestPermissionResponse(outcome=allowed)


@asynccontextmanager
async def started(client, command=FLOOD, **keywords):
    async with spawn_agent_process(client, *command, **keywords) as (connection, _):
        await connection.initialize(protocol_version=PROTOCOL_VERSION)
        yield connection


async def opened(connection, cwd="/", model=MODEL, effort_id="effort"):
    session = (await connection.new_session(cwd=cwd, mcp_servers=[])).session_id
    await connection.set_config_option(session_id=session, config_id="model", value=model)
    await connection.set_config_option(session_id=session, config_id=effort_id, value=EFFORT)
    return session


async def prompt(connection, session, text, client=None, updates=0):
    await connection.prompt(session_id=session, prompt=[TextContentBlock(text=text)])
    while client and client.count < updates:
        await asyncio.sleep(0.001)


async def stream(kind, count, size, field):
    async with started(client := Reader(field)) as connection:
        session = await opened(connection)
        await prompt(connection, session, f"{kind} 1 {size}", client, 1)
        start = perf_counter()
        await prompt(connection, session, f"{kind} {count} {size}", client, count + 1)
        return (perf_counter() - start) / count


async def paced(agents, chunks, how):
    """It has only a callback, and no transcript, so each way of ours is set beside that."""
    async with AsyncExitStack() as stack:
        prompts = []
        for _ in range(agents):
            connection = await stack.enter_async_context(started(client := Reader("content")))
            await prompt(connection, session := await opened(connection), "chunks 1", client, 1)
            text = f"paced {chunks} {PACE}"
            prompts.append(prompt(connection, session, text, client, chunks + 1))
        return await in_step(prompts, how) / agents / chunks


async def negotiate(models, count):
    async with started(Reader(), env={"MODELS": str(models)}) as connection:
        await opened(connection)
        start = perf_counter()
        for _ in range(count):
            await opened(connection)
        return (perf_counter() - start) / count


async def permissions(count, ready_made):
    async with started(Reader()) as connection:
        session = await opened(connection)
        await prompt(connection, session, "permissions 1")
        start = perf_counter()
        await prompt(connection, session, f"permissions {count}")
        return (perf_counter() - start) / count


async def real(kind, command, env, cwd, model, effort_id):
    start = perf_counter()
    async with started(Reader(), command, env=env, cwd=cwd) as connection:
        await prompt(connection, await opened(connection, cwd, model, effort_id), "ping")
    return perf_counter() - start


async def memory(agents, chunks, slowly):
    async def start():
        connection = await stack.enter_async_context(started(client := Reader("content", slowly)))
        return connection, await opened(connection), f"chunks {chunks}", client, chunks

    async with AsyncExitStack() as stack:
        sessions = await asyncio.gather(*(start() for _ in range(agents)))
        await asyncio.gather(*(prompt(*session) for session in sessions))
    return peak_megabytes()


if __name__ == "__main__":
    measure(globals())
