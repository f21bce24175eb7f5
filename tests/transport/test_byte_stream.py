import subprocess
import sys

import pytest
from structlog.testing import capture_logs

from acp_session import TurnError
from acp_session.errors import ProtocolError
from acp_session.protocol import RawUpdate
from acp_session.testing import Transcript
from tests.support import misbehaving as agents

pytestmark = pytest.mark.anyio


async def test_a_long_line_a_split_character_and_crlf_are_read_right(scripted):
    reply = await scripted(agents.SendsAwkwardBytes).run()
    assert (len(reply.text), reply.text[-2:]) == (10_000_001, "xé")


async def test_noise_is_skipped_and_logged(scripted):
    with capture_logs() as events:
        reply = await scripted(agents.Chatters).run(model="large")
    assert reply.text == "pong"
    assert "Welcome!" in [event["line"] for event in events if event["event"] == "line_skipped"]


async def test_a_message_after_a_terminal_escape_is_read(scripted):
    assert (await scripted(agents.SendsEscapes).run(model="large")).text == "pong"


async def test_a_lone_surrogate_keeps_its_message(scripted, tmp_path):
    reply = await scripted(agents.Says, texts=["a\ud83d", "b"]).run(transcript=tmp_path / "t")
    assert reply.text == "a\ufffdb"
    assert "a\ufffd" in str(Transcript.load(tmp_path / "t").entries)


async def test_stderr_is_drained_and_its_tail_kept(scripted):
    with pytest.raises(TurnError) as failure:
        await scripted(agents.FloodsStderr).run()
    assert failure.value.cause.stderr.endswith("xthe last words")
    assert len(str(failure.value)) < 3000


async def test_an_unknown_or_malformed_update_is_passed_on_raw(scripted):
    updates = []
    reply = await scripted(agents.SendsOddUpdates).run(on_update=updates.append)
    assert reply.text == "pong"
    assert [update.model_dump() for update in updates if isinstance(update, RawUpdate)] == [
        {"sessionUpdate": "weather", "sky": "clear"},
        {"sessionUpdate": "usage_update", "used": None, "size": 5},
    ]


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [(agents.NeverEndsALine, "longer than 64 MiB"), (agents.NestsDeeply, "more than 200 deep")],
)
async def test_a_line_past_a_limit_fails_clearly(scripted, behaviour, words):
    with pytest.raises(TurnError, match=words) as failure:
        await scripted(behaviour).run()
    assert isinstance(failure.value.__cause__, ProtocolError)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_600_mb_with_no_newline_is_refused_under_a_300_mb_cap(scripted):
    program = """
import anyio, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (300_000_000, 300_000_000))
from acp_session import open_session
async def main():
    async with open_session(sys.argv[1:]) as session:
        await session.prompt("ping")
anyio.run(main)
"""
    argv = [sys.executable, "-c", program, *scripted(agents.NeverEndsALine).argv]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert "TurnError" in done.stderr
    assert "longer than 64 MiB" in done.stderr


async def test_a_request_that_we_cannot_serve_is_refused_under_its_own_id(scripted):
    agent = scripted(agents.CallsUs)
    assert (await agent.run()).text == "pong"
    refusals = [
        (entry["id"], entry["error"]["code"]) for entry in agent.entries() if "error" in entry
    ]
    assert refusals == [("a-string", -32601), (3, -32601), (None, -32601), (7, -32602)]


async def test_a_prompt_larger_than_the_pipe_arrives_whole(agent):
    await agent.run("é" * 2_000_000)
    assert agent.params("session/prompt")[0]["prompt"][0]["text"] == "é" * 2_000_000
