"""Our side of the comparison: the public API, default settings, a known kind."""

import os
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import anyio

from acp_session import RuntimeConfig, Starter, allow_all, connect, open_session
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


def flood(models=12):
    # With a key, as real agents have, so that a transcript has something to look for.
    env = {"MODELS": str(models), "OPENAI_API_KEY": "sk-proj-0123456789abcdefghijklmnop"}
    return RuntimeConfig(name="flood", kind="codex", command=FLOOD, env=env)


async def read(session, prompt, field, slowly=False):
    count = 0
    async with session.stream(prompt) as turn:
        async for update in turn:
            count += bool(getattr(update, field))
            if slowly:
                await dawdle(count)
    return count


async def stream(kind, count, size, field, transcript=None, launcher=None):
    async with open_session(flood().replace(launcher=launcher), transcript=transcript) as session:
        await read(session, f"{kind} 1 {size}", field)
        start = perf_counter()
        assert await read(session, f"{kind} {count} {size}", field) == count
        return (perf_counter() - start) / count


async def paced(agents, chunks, how):
    seen, prompts, text = [], [], f"paced {chunks} {PACE}"
    with TemporaryDirectory() as folder:
        async with Starter() as starter:
            for number in range(agents):
                given = {
                    "on_update": {"on_update": lambda update: seen.append(bool(update.content))},
                    "transcript": {"transcript": f"{folder}/{number}"},
                }.get(how, {})
                session = await starter.start(flood(), model=MODEL, effort=EFFORT, **given)
                await session.prompt("chunks 1")
                streams = how != "on_update"
                prompts.append(read(session, text, "content") if streams else session.prompt(text))
            return await in_step(prompts, how) / agents / chunks


async def fleet(agents, with_children):
    """The loop's worst stall while all start and close at once; or how long the closing takes."""
    sessions, stalls = [], []

    async def start():
        sessions.append(session := await starter.start(flood(), model=MODEL, effort=EFFORT))
        await session.prompt("child 1" if with_children else "chunks 1")

    async def watch():
        while True:
            before = perf_counter()
            await anyio.sleep(0.005)
            stalls.append(perf_counter() - before - 0.005)

    async with anyio.create_task_group() as watching:
        watching.start_soon(watch)
        async with Starter() as starter:
            async with anyio.create_task_group() as tasks:
                for _ in range(agents):
                    tasks.start_soon(start)
            closing = perf_counter()
        closing = perf_counter() - closing
        await anyio.sleep(0.01)
        watching.cancel_scope.cancel()
    return closing if with_children else max(stalls)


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


async def real_turn(kind, command, env, cwd, model, effort_id):
    times = []
    async with open_session(RuntimeConfig(kind=kind, env=env), cwd=cwd, model=model) as session:
        for _ in range(21):
            start = perf_counter()
            assert (await session.prompt("ping")).text == "pong"
            times.append(perf_counter() - start)
    return median(times)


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
