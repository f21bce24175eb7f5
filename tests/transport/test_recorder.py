import pickle
import traceback
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from acp_session import ConfigurationError, McpServer, TurnError, open_session
from acp_session.testing import Transcript
from acp_session.transport.recorder import Recorder
from acp_session.values.secrets import Secrets
from tests.support import misbehaving as agents

pytestmark = pytest.mark.anyio
PLANTED = ("planted-in-env", "planted-in-header", "planted-in-proxy")


async def test_a_transcript_is_private_and_in_wire_order(agent, tmp_path):
    await agent.run(transcript=tmp_path / "t")
    transcript = Transcript.load(tmp_path / "t")
    assert (tmp_path / "t").stat().st_mode & 0o777 == 0o600
    assert (transcript.kind, transcript.agent, transcript.agent_version) == (
        "scripted",
        "scripted",
        "1.0",
    )
    assert "".join(entry.sender[0] for entry in transcript.entries) == "cacacaaca"
    assert [e.message for e in transcript.entries if e.sender == "client"] == agent.entries()[1:]


async def test_a_transcript_never_overwrites_a_file(agent, tmp_path):
    (tmp_path / "t").write_text("mine")
    with pytest.raises(ConfigurationError, match="never overwritten"):
        await agent.run(transcript=tmp_path / "t")
    assert ((tmp_path / "t").read_text(), agent.entries()) == ("mine", [])


async def test_a_transcript_that_cannot_be_written_fails_at_the_close(agent, tmp_path, monkeypatch):
    full = Path("/dev/full")
    if not full.exists():
        pytest.skip("needs /dev/full")
    start = Recorder.__init__

    def on_a_full_disk(recorder, *arguments):
        start(recorder, *arguments)
        recorder._file.close()
        recorder._file = full.open("wb")

    monkeypatch.setattr(Recorder, "__init__", on_a_full_disk)
    with pytest.raises(ConfigurationError, match="No space left"):
        await agent.run(transcript=tmp_path / "t")
    assert "session/prompt" in agent.methods


def test_a_short_server_value_is_masked_where_we_send_it(tmp_path):
    recorder = Recorder(tmp_path / "t", None, Secrets())
    server = {"name": "m", "env": [{"name": "PIN", "value": "123"}]}
    recorder.note("client", {"jsonrpc": "2.0", "method": "m", "params": {"mcpServers": [server]}})
    recorder.close()
    assert '{"name":"PIN","value":"[masked]"}' in (tmp_path / "t").read_text()


@pytest.mark.parametrize("exits", [False, True])
async def test_a_planted_key_appears_nowhere(scripted, tmp_path, monkeypatch, exits):
    in_env, in_header, in_proxy = PLANTED
    monkeypatch.setenv("HTTPS_PROXY", f"http://user:{in_proxy}@localhost:1")
    agent = scripted(agents.Leaks, exits=exits)
    runtime = agent.runtime(env={"MY_API_KEY": in_env})
    server = McpServer(name="m", url="http://localhost:1", headers={"X-Who": f"Bearer {in_header}"})
    with capture_logs() as events:
        async with open_session(
            runtime, mcp_servers=[server], transcript=tmp_path / "t"
        ) as session:
            with pytest.raises(TurnError) as failure:
                await session.prompt("ping")
    error = failure.value
    everything = [
        (tmp_path / "t").read_text(),
        events,
        error.to_json(),
        pickle.dumps(error),
        error,
        traceback.format_exception(error),
        session.record,
        session,
        runtime,
        server,
    ]
    assert [key for key in PLANTED if key in repr(everything)] == []
    assert error.cause.stderr.count("[masked]") == 4
    assert all(key in agent.log.read_text() for key in PLANTED)
