"""Our side of the comparison: the public API, default settings, a known kind."""

import os
from time import perf_counter

import anyio

from acp_session import RuntimeConfig, Starter, allow_all, connect, open_session
from tests.benchmark.work import EFFORT, FLOOD, MODEL, clock_for, dawdle, measure, peak_megabytes


def flood(models=12):
    return RuntimeConfig(name="flood", kind="codex", command=FLOOD, env={"MODELS": str(models)})


async def read(session, prompt, field, slowly=False):
    count = 0
    async with session.stream(prompt) as turn:
        async for update in turn:
            count += bool(getattr(update, field))
            if slowly:
                await dawdle(count)
    return count


async def stream(kind, count, size, field, transcript=None):
    async with open_session(flood(), transcript=transcript) as session:
        await read(session, f"{kind} 1 {size}", field)
        clock = clock_for(kind)
        start = clock()
        assert await read(session, f"{kind} {count} {size}", field) == count
        return (clock() - start) / count


async def negotiate(models, count):
    async with connect(flood(models)) as agent:
        for done in range(count + 1):
            if done == 1:
                start = perf_counter()
            async with agent.open_session(model=MODEL, effort=EFFORT):
                pass
        return (perf_counter() - start) / count


async def permissions(count, ready_made):
    async def own_policy(request):
        return request.options[0]

    async with open_session(
        flood(), permissions=allow_all if ready_made else own_policy
    ) as session:
        await session.prompt("permissions 1")
        start = perf_counter()
        await session.prompt(f"permissions {count}")
        return (perf_counter() - start) / count


async def real(kind, command, env, cwd, model, effort_id):
    start = perf_counter()
    runtime = RuntimeConfig(kind=kind, env=env)
    async with open_session(runtime, cwd=cwd, model=model, effort=EFFORT) as session:
        assert (await session.prompt("ping")).text == "pong"
    return perf_counter() - start


async def memory(agents, chunks, slowly):
    async def use(session):
        assert await read(session, f"chunks {chunks}", "content", slowly) == chunks

    async def start():
        sessions.append(await starter.start(flood(), model=MODEL, effort=EFFORT))

    sessions = []
    async with Starter() as starter:
        async with anyio.create_task_group() as tasks:
            for _ in range(agents):
                tasks.start_soon(start)
        async with anyio.create_task_group() as tasks:
            for session in sessions:
                tasks.start_soon(use, session)
    return peak_megabytes()


if __name__ == "__main__":
    measure(
        globals(),
        lambda work: anyio.run(lambda: work, backend=os.environ.get("BACKEND", "asyncio")),
    )
