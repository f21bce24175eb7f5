"""Steering, questions, history and extensions on the real agents."""

import random
from pathlib import Path

import anyio
import pytest

from acp_session import Extensions, McpServer, SessionStateError, allow_all
from acp_session.protocol import AgentMessageChunk, UserMessageChunk
from tests.live import provider
from tests.live.lab import INSTALLED
from tests.support.harness import ROOT
from tests.test_docs import blocks

pytestmark = pytest.mark.anyio
BRIDGES = ["codex", "claude-code"]
PINS = {
    "codex": {"model": "gpt-6.1-sol", "effort": "high"},
    "claude-code": {"model": "opus", "effort": "high"},
    "gemini": {"model": "gemini-2.5-pro"},
    "opencode": {"model": "gpt-5.5", "effort": "high"},
}
WIRE = {"codex": ("gpt-6.1-sol", "high"), "claude-code": ("claude-opus-5-5", "high")}
OPTIONS = [{"label": name, "description": name} for name in ("Red", "Blue")]
ASKS = {
    "codex": {"name": "request_user_input_async", "input": {"questions": [{"title": "Colour?"}]}},
    "claude-code": {
        "name": "AskUserQuestion",
        "input": {
            "questions": [
                {"question": "Colour?", "header": "C", "multiSelect": False, "options": OPTIONS}
            ]
        },
    },
}


def reached_the_provider_on_the_pins(stage, kind, word):
    return not stage.lab or (
        word in stage.lab.last_request() and set(stage.lab.turns()) == {WIRE[kind]}
    )


@pytest.mark.parametrize("kind", BRIDGES)
async def test_steered_text_reaches_the_provider_in_the_same_turn(stage, kind):
    stage.provider.script[:] = [{"stall": 1.5}]
    async with stage.open(kind, "steered", **PINS[kind]) as session:
        async with session.stream("ping") as turn:
            await stage.until_live(lambda: stage.lab.turns())
            await session.steer("the word is marzipan")
            _ = [update async for update in turn]
        assert reached_the_provider_on_the_pins(stage, kind, "marzipan")
    assert (turn.reply.stop_reason, session.record.turn_count) == ("end_turn", 1)


@pytest.mark.unrecorded
@pytest.mark.parametrize("kind", BRIDGES)
async def test_steering_that_races_the_end_is_delivered_or_raises(stage, kind):
    chance, delivered = random.Random(1), {}

    async def steer(word, delay):
        await anyio.sleep(delay)
        try:
            await session.steer(word)
            delivered[word] = True
        except SessionStateError:
            delivered[word] = False

    async with stage.open(kind, "racing", **PINS[kind]) as session:
        await session.prompt("ping")
        for number in range(40):
            turn = session.record.last_turn
            length = min((turn.ended_at - turn.started_at).total_seconds(), 0.3)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(steer, word := f"word-{number}-", chance.uniform(0, 1.3 * length))
                await session.prompt("ping")
                by_the_end = stage.lab.last_request()
            assert (word in by_the_end) is delivered[word]
        await session.prompt("ping")
    assert {word: word in stage.lab.last_request() for word in delivered} == delivered
    assert len(set(delivered.values())) == 2


class Person:
    """Questions come out on one task, and answers go in from another."""

    def __init__(self):
        self.asked, self._answered = anyio.Event(), anyio.Event()

    async def __call__(self, question):
        self.question = question
        self.asked.set()
        await self._answered.wait()
        return self._answer

    async def answer(self, text):
        await self.asked.wait()
        *_, free_text = self.question.requested_schema["properties"]
        self._answer = text and {free_text: text}
        self._answered.set()


@pytest.mark.parametrize("text", ["marzipan", None])
@pytest.mark.parametrize("kind", BRIDGES)
async def test_a_question_is_answered_or_declined_from_another_task(stage, kind, text):
    stage.provider.script[:], person = [ASKS[kind], {"stall": 1}], Person()
    name = "question answered" if text else "question declined"
    async with (
        stage.open(kind, name, on_question=person, **PINS[kind]) as session,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(person.answer, text)
        reply = await session.prompt("ping")
    assert (reply.stop_reason, person.question.message) == ("end_turn", "Colour?")
    assert reached_the_provider_on_the_pins(stage, kind, text or "ping")


@pytest.mark.parametrize("kind", BRIDGES)
async def test_a_question_is_withdrawn_when_the_turn_is_cancelled(stage, kind):
    stage.provider.script[:], person = [ASKS[kind], {"stall": 5}], Person()
    async with stage.open(kind, "question cancelled", on_question=person, **PINS[kind]) as session:
        async with session.stream("ping") as turn:
            await person.asked.wait()
        stage.provider.script.clear()
        assert (turn.reply.cancelled_by, turn.reply.warnings) == ("client", ())
        assert (await session.prompt("again")).text == "pong"


@pytest.mark.unrecorded
async def test_an_answer_after_codexs_turn_still_reaches_the_provider_on_the_pins(stage):
    stage.provider.script[:], person = [ASKS["codex"]], Person()
    async with stage.open("codex", "late", on_question=person, **PINS["codex"]) as session:
        assert "still open" in (await session.prompt("ping")).warnings[0]
        await person.answer("marzipan")
        await stage.until_live(lambda: reached_the_provider_on_the_pins(stage, "codex", "marzipan"))


@pytest.mark.parametrize("kind", BRIDGES)
async def test_an_mcp_servers_question_arrives_the_same_way(stage, kind):
    calls = {
        "codex": {"namespace": "mcp__asker", "name": "ask"},
        "claude-code": {"name": "mcp__asker__ask"},
    }
    stage.provider.script[:] = [calls[kind] | {"input": {}}]
    stage.write({"project/server.py": (ROOT / "tests/live/asking_server.py").read_text()})
    async with stage.open(
        kind,
        "question from mcp",
        mcp_servers=[McpServer(name="asker", command="python3", args=["server.py"])],
        on_question=lambda question: {"colour": "marzipan"},
        permissions=allow_all,
        mode="full-access" if kind == "claude-code" else "read-only",
        **PINS[kind],
    ) as session:
        await anyio.sleep(1 if stage.lab else 0)
        await session.prompt("ping")
    assert reached_the_provider_on_the_pins(stage, kind, "marzipan")
    assert session.record.last_turn.stop_reason == "end_turn"


@pytest.mark.parametrize("kind", PINS)
async def test_history_holds_the_earlier_turns_and_on_update_does_not(stage, kind):
    updates = []
    async with stage.open(kind, "history", **PINS[kind]) as first:
        await first.prompt("the word is marzipan")
    async with stage.open(
        kind, "history", resume=first.record, history=True, on_update=updates.append
    ) as second:
        reply = await second.prompt("ping")

    def said(among):
        return [u.text for u in among if isinstance(u, AgentMessageChunk | UserMessageChunk)]

    assert said(second.history)[-2:] == ["the word is marzipan", "pong"]
    assert said(updates) == [reply.text] == ["pong"]


async def test_a_real_agent_reads_through_the_docs_handler(stage):
    [example] = [b for b in blocks(ROOT / "docs/talking.md", "python") if "Extensions(" in b]
    exec(example.partition("async with")[0], names := {})
    asked = []

    def spy(params):
        asked.append(Path(params["path"]).name)
        return names["read_text_file"](params)

    stage.write({"project/notes.txt": "on disk"})
    edit = {
        "file_path": "notes.txt",
        "old_string": "edits",
        "new_string": "words",
        "instruction": "x",
    }
    stage.provider.script[:] = [{"name": "replace", "input": edit}]
    extensions = Extensions(
        capabilities=names["files"].capabilities, handlers={"fs/read_text_file": spy}
    )
    trusting = {"host": {"GEMINI_CLI_TRUST_WORKSPACE": "true"}}
    async with stage.open(
        "gemini",
        "reads a file",
        runtime=trusting,
        extensions=extensions,
        mode="yolo",
        **PINS["gemini"],
    ) as session:
        await session.prompt("ping")
    assert set(asked) == {"notes.txt"}
    assert not stage.lab or (stage.lab.cwd / "notes.txt").read_text() == "unsaved words"


@pytest.mark.unrecorded
@pytest.mark.parametrize("installed", [INSTALLED, INSTALLED / "older"], ids=["newest", "older"])
@pytest.mark.parametrize(
    ("kind", "model"), [("gemini", "gemini-2.5-pro"), ("opencode", "anthropic/claude-sonnet-4-6")]
)
async def test_no_text_is_lost_though_we_do_not_wait_for_any_to_trail(
    stage, installed, kind, model
):
    words = [f"{n * 7919 % 10007:x} " for n in range(300)]

    def in_pieces(request):
        if kind == "gemini":
            parts = [{"content": {"role": "model", "parts": [{"text": word}]}} for word in words]
            return [{"candidates": [part]} for part in parts] + provider._gemini(model)
        start, block, delta, *rest = provider._messages(request["model"])
        deltas = [delta | {"delta": {"type": "text_delta", "text": word}} for word in words]
        return [start, block, *deltas, delta, *rest]

    stage.lab.installed, stage.provider.answer = installed, in_pieces
    async with stage.open(kind, "pieces", model=model, mode="plan") as session:
        replies = {(await session.prompt("ping")).text for _ in range(10)}
    assert replies == {"".join(words) + "pong"}
