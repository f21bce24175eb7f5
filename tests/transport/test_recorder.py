import json
import pickle
import random
import re
import traceback
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from acp_session import AcpSessionError, ConfigurationError, McpServer, TurnError, open_session
from acp_session.protocol.streaming import in_runs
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
        recorder._file = full.open("wb", buffering=0)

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


async def test_all_that_we_send_of_a_server_is_masked_but_its_name_program_and_host(
    scripted, tmp_path
):
    servers = [
        McpServer(name="db", command="serve", args=["-p", "pw"]),
        McpServer(name="web", url="https://me:pw@host:8/mcp/TOKEN/sse?a=b"),
    ]
    agent = scripted(capabilities={"mcpCapabilities": {"http": True}})
    await agent.run(mcp_servers=servers, transcript=tmp_path / "t")
    db, web = Transcript.load(tmp_path / "t").entries[2].message["params"]["mcpServers"]
    assert db["args"] == ["serve", "[masked]", "[masked]"]
    assert web["url"] == "https://[masked]@host:8/[masked]"


KEY = 'sk-ssk-0é"9/z'
FIELDS = {
    "agent_message_chunk": lambda text: {"content": {"type": "text", "text": text}},
    "agent_thought_chunk": lambda text: {"content": {"type": "text", "text": text}},
    "user_message_chunk": lambda text: {"content": {"type": "text", "text": text}},
    "tool_call_update": lambda text: {"toolCallId": "t", "_meta": {"terminal": {"text": text}}},
}


def recorded(path, pieces, variables=None):
    """Each stream's texts in the transcript of these (session, kind, text)."""
    path.unlink(missing_ok=True)
    secrets, texts = Secrets(), {}
    secrets.learn_variables(variables or {"KEY": KEY})
    recorder = Recorder(path, None, secrets)
    for at, (session, kind, text) in enumerate(pieces):
        session, _, message_id = session.partition("/")
        update = {"sessionUpdate": kind, "messageId": message_id or None, **FIELDS[kind](text)}
        params = {"sessionId": session, "update": update}
        message = {"jsonrpc": "2.0", "method": "session/update", "params": params}
        [item] = in_runs([json.dumps(message, ensure_ascii=at % 3 == 0).encode()])
        recorder.note_run(*item) if isinstance(item, tuple) else recorder.note("agent", message)
        if at % 2:
            recorder.flush()
    recorder.close()
    for entry in Transcript.load(path).entries:
        session, update = entry.message["params"].values()
        text = (update.get("content") or update["_meta"]["terminal"])["text"]
        texts.setdefault((session, update["sessionUpdate"]), []).append(text)
    return texts


@given(st.lists(st.sets(st.integers(0, 40)), min_size=8, max_size=8), st.randoms())
@example([set(range(40))] * 8, random.Random(1))
def test_a_secret_split_anywhere_across_chunks_and_sessions_is_masked(tmp_path, cuts, chance):
    text = f"so {KEY}, {KEY} is"
    streams = [(session, kind) for session in "ab" for kind in FIELDS]
    unsent = [
        [(*stream, text[start:end]) for start, end in pairwise([0, *sorted(its_cuts), None])]
        for stream, its_cuts in zip(streams, cuts, strict=True)
    ]
    order = [pieces for pieces in unsent for _ in pieces]
    chance.shuffle(order)
    texts = recorded(tmp_path / "t", [pieces.pop(0) for pieces in order])
    assert ["".join(texts[stream]) for stream in streams] == ["so [masked], [masked] is"] * 8


@pytest.mark.parametrize("kind", FIELDS)
def test_a_secret_cut_in_two_at_each_point_is_masked(tmp_path, kind):
    for at in range(1, len(KEY)):
        texts = recorded(tmp_path / "t", [("a", kind, f"is {KEY[:at]}"), ("a", kind, KEY[at:])])
        assert texts["a", kind] == ["is ", "[masked]"]


def test_a_field_that_is_sent_again_as_it_grows_keeps_no_start_of_a_secret(tmp_path):
    growing = [("a", "tool_call_update", f"echo {KEY[:at]}") for at in range(7, len(KEY) + 1)]
    *earlier, last = recorded(tmp_path / "t", growing)["a", "tool_call_update"]
    assert (set(earlier), last) == ({"echo "}, "echo [masked]")


def test_another_message_between_the_pieces_does_not_hide_a_secret(tmp_path):
    kind, texts = "agent_message_chunk", [("a/1", KEY[:5]), ("a/2", "hello"), ("a/1", KEY[5:])]
    pieces = [(stream, kind, text) for stream, text in texts]
    assert recorded(tmp_path / "t", pieces)["a", kind] == ["", "hello", "[masked]"]


@pytest.mark.parametrize(
    ("known", "said"),
    [
        (["postgres", "svc_postgres_ZX81KQP0"], "svc_postgres_ZX81KQP0"),
        (["postgres", "postgres_ZX81KQP0"], "postgres_ZX81KQP0"),
        (["ZX81-KQP0", "KQP0-LMN44"], "ZX81-KQP0-LMN44"),
        (["ZX81\nKQP0\nLMN44"], "ZX81\r\nKQP0\r\nLMN44"),
        (["ZX81\r\nKQP0"], "ZX81\nKQP0"),
        ([f"-- begin --\n{'ZX81KQP0' * 3}\n-- end --"], "ZX81KQP0" * 3),
    ],
)
def test_secrets_that_overlap_or_come_with_other_line_ends_are_masked_whole(tmp_path, known, said):
    variables, text = {f"KEY_{n}": key for n, key in enumerate(known)}, f"it is {said}, yes"
    for size in range(1, len(text) + 1):
        pieces = [
            ("a", "agent_message_chunk", text[at:][:size]) for at in range(0, len(text), size)
        ]
        [kept] = recorded(tmp_path / "t", pieces, variables).values()
        assert re.fullmatch(r"it is (\[masked\])+, yes", "".join(kept)), size


async def test_a_key_in_a_label_a_models_name_or_a_stop_reason_is_in_no_log_or_error(scripted):
    key, errors = "zx81kqp0lmn44", []
    keywords = {"labels": {"repo": f"at {key}"}}

    async def fail(agent, **more):
        with pytest.raises(AcpSessionError) as failure:
            async with open_session(agent.runtime(env={"GIT_TOKEN": key}), **keywords, **more) as s:
                await s.prompt("ping")
        errors.append(failure.value)

    with capture_logs() as events:
        await fail(scripted(efforts={f"m-{key}": []}), model="other")
        await fail(scripted(agents.FailsInData, efforts={f"m-{key}": []}), model=f"m-{key}")
        stops = scripted(agents.Stops, result={"stopReason": key})
        async with open_session(stops.runtime(env={"GIT_TOKEN": key})) as session:
            await session.prompt("ping")
    assert all("[masked]" in error.to_json() for error in errors)
    assert key not in repr([events, [(error.to_json(), pickle.dumps(error)) for error in errors]])
