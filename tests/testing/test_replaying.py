import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_session import (
    ConfigurationError,
    McpServer,
    NegotiationError,
    RuntimeConfig,
    TurnError,
    open_session,
)
from acp_session.testing import ReplayError, StandIn, Transcript, demo_offers, replay
from tests.support import misbehaving as agents
from tests.support.scenarios import SCENARIOS

pytestmark = pytest.mark.anyio
GOOD = SCENARIOS["codex/good-run"]


async def run(runtime, *prompts, **keywords):
    async with open_session(runtime, **keywords) as session:
        return [(await session.prompt(prompt)).text for prompt in prompts]


@pytest.mark.parametrize(
    ("prompts", "changed", "words"),
    [
        (["ping"], {"effort": "low"}, 'params.value: recorded "high", sent "low"'),
        (["pong"], {}, r'params.prompt\[0\].text: recorded "ping", sent "pong"'),
        (["ping", "ping"], {}, "recorded session/close, but the client sent session/prompt"),
        ([], {}, "recorded session/prompt, but the client sent session/close"),
    ],
)
async def test_a_different_message_fails_with_its_line_and_the_difference(prompts, changed, words):
    with (
        pytest.raises(ReplayError, match=rf"good-run.jsonl, line \d+: (?s:.*){words}"),
        replay(GOOD.path) as runtime,
    ):
        await run(runtime, *prompts, **GOOD.asks | changed)


def test_an_unused_message_fails():
    with (
        pytest.raises(ReplayError, match="line 2: the client never sent initialize"),
        replay(GOOD.path),
    ):
        pass


async def test_an_extra_message_fails(tmp_path):
    (tmp_path / "t").write_text("".join(GOOD.path.read_text().splitlines(keepends=True)[:3]))
    with pytest.raises(ReplayError, match="the recording ends"), replay(tmp_path / "t") as runtime:
        await run(runtime)


async def test_ids_and_cwd_are_ignored_and_a_mask_matches_anything(tmp_path):
    def server(key):
        return [McpServer(name="m", command="serve", env={"KEY": key})]

    path = tmp_path / "t"
    await run(
        StandIn({"m": []}, reply="hi").runtime(),
        "ping",
        transcript=path,
        mcp_servers=server("first"),
    )
    path.write_text(re.sub(r'"id":(\d+)', r'"id":"recorded-\1"', path.read_text()))
    with replay(path) as runtime:
        assert await run(runtime, "ping", cwd="/elsewhere", mcp_servers=server("second")) == ["hi"]


async def test_a_subprocess_replays_too():
    runtime = RuntimeConfig(
        kind="codex", command=[sys.executable, "-m", "acp_session", "replay", str(GOOD.path)]
    )
    assert await run(runtime, "ping", **GOOD.asks) == ["pong"]
    with pytest.raises(TurnError, match='recorded "ping", sent "other"'):
        await run(runtime, "other", **GOOD.asks)


def test_a_transcript_saved_on_windows_is_the_same(tmp_path):
    (tmp_path / "t").write_bytes(
        b"\xef\xbb\xbf" + GOOD.path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n"
    )
    assert Transcript.load(tmp_path / "t").entries == Transcript.load(GOOD.path).entries


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "line 1: not a transcript's header"),
        ('{"format_version": 3}', "newer release"),
        (
            '{"format_version": 1}\n{"from": "me", "message": {"jsonrpc": "2.0"}}',
            r"line 2: .*\$.from",
        ),
    ],
)
def test_a_file_that_is_no_transcript_says_so(tmp_path, text, words):
    (tmp_path / "t").write_text(text)
    with pytest.raises(ConfigurationError, match=words):
        Transcript.load(tmp_path / "t")


@given(data=st.data())
def test_a_damaged_transcript_gives_an_error_with_its_line(tmp_path, data):
    lines = GOOD.path.read_bytes().splitlines()
    at = data.draw(st.integers(0, len(lines) - 1))
    kept = lines[at][: data.draw(st.integers(1, len(lines[at]) - 2))]
    lines[at] = kept + data.draw(st.binary(max_size=1).filter(lambda junk: junk != b"}"))
    (tmp_path / "t").write_bytes(b"\n".join([*lines, b""]))
    with pytest.raises(ConfigurationError, match=f"line {at + 1}:"):
        Transcript.load(tmp_path / "t")


def test_messages_are_checked_against_their_methods_own_definition():
    prompt = {"x-method": "session/prompt", "required": ["sessionId"]}
    transcript = Transcript.load(GOOD.path)
    assert "session/prompt" not in transcript.check(
        {"$defs": {"PromptRequest": prompt}}, senders=["client"]
    )
    with pytest.raises(ConfigurationError, match=r"line \d+: not a valid PromptResponse"):
        transcript.check({"$defs": {"PromptResponse": prompt}})


async def test_the_stand_in_has_each_models_own_efforts_and_says_what_it_is():
    stand_in = StandIn(demo_offers())
    [text] = await run(stand_in.runtime(), "hello", model="6.3", effort="ultra")
    with pytest.raises(NegotiationError, match="low, medium, high, xhigh"):
        await run(stand_in.runtime(), "hello", model="5.5", effort="ultra")
    assert "stand-in" in text
    assert stand_in.prompts == [("hello", "gpt-6.3-astra", "ultra", "agent")]


async def test_the_tests_own_failure_is_not_hidden_by_the_mismatch_that_it_causes():
    with pytest.raises(KeyError), replay(GOOD.path) as runtime:
        async with open_session(runtime, **GOOD.asks):
            raise KeyError


async def test_directories_under_the_cwd_replay_in_another_checkout(tmp_path):
    runtime = StandIn({"m": []}, reply="hi").runtime()
    await run(runtime, cwd="/a", additional_directories=["/a/lib"], transcript=tmp_path / "t")
    with replay(tmp_path / "t") as runtime:
        assert await run(runtime, cwd="/b", additional_directories=["/b/lib"]) == []


async def test_the_stand_in_has_the_full_access_mode_of_the_kind_that_it_plays():
    stand_in = StandIn({"opus": []})
    await run(stand_in.runtime(kind="claude"), "hello", mode="full-access")
    assert stand_in.prompts[0].mode == "bypassPermissions"


async def test_the_lines_before_a_tear_load_and_the_tear_is_named(tmp_path):
    whole = GOOD.path.read_bytes()
    kept = whole[: whole.index(b'"stopReason"')]
    (tmp_path / "t").write_bytes(kept + "é".encode()[:1])
    torn, line = Transcript.load(tmp_path / "t"), kept.count(b"\n") + 1
    assert (torn.entries, torn.torn_line) == (Transcript.load(GOOD.path).entries[: line - 2], line)
    with (
        pytest.raises(ReplayError, match=f"line {line}: this line is torn"),
        replay(torn.path) as runtime,
    ):
        await run(runtime, "ping", **GOOD.asks)


async def test_a_prompt_may_differ_where_it_is_ignored_and_in_the_cwd(tmp_path):
    def prompt(cwd, time, verb="Review"):
        return f"{verb} {cwd}/a.py, not /a-copy, as of {time}"

    runtime = StandIn({"m": []}, reply="I read /a/a.py").runtime()
    await run(runtime, prompt("/a", "10:00"), cwd="/a", transcript=tmp_path / "t")
    with replay(tmp_path / "t", ignore=[r"\d+:\d+"]) as runtime:
        assert await run(runtime, prompt("/b/c", "9:41"), cwd="/b/c") == ["I read /b/c/a.py"]
    with (
        pytest.raises(ReplayError, match="Delete"),
        replay(tmp_path / "t", ignore=[r"\d+:\d+"]) as runtime,
    ):
        await run(runtime, prompt("/b", "9:41", "Delete"), cwd="/b")


async def test_one_switch_records_and_only_a_block_that_succeeds_replaces(tmp_path, monkeypatch):
    path = tmp_path / "new" / "t"

    async def twice(reply, then=lambda: None):
        real = StandIn({"m": ["low", "high"]}, reply=reply).runtime(kind="codex", effort="high")
        with replay(path, record=real) as runtime:
            texts = [*await run(runtime, "one"), *await run(runtime, "two")]
            then()
        return texts

    with pytest.raises(ConfigurationError, match="run with ACP_SESSION_RECORD=1"):
        await twice("first")
    monkeypatch.setenv("ACP_SESSION_RECORD", "true")
    with pytest.raises(ConfigurationError, match="1 to record or 0 to replay"):
        await twice("first")
    monkeypatch.setenv("ACP_SESSION_RECORD", "1")
    await twice("first")
    await twice("second")
    with pytest.raises(ZeroDivisionError):
        await twice("third", lambda: 1 / 0)
    monkeypatch.delenv("ACP_SESSION_RECORD")
    assert (await twice("not run"), list(path.parent.iterdir())) == (["second"] * 2, [path])


async def test_an_agent_that_died_in_its_turn_does_so_again(scripted, tmp_path):
    with pytest.raises(TurnError):
        await scripted(agents.Exits).run(transcript=tmp_path / "t")
    with replay(tmp_path / "t") as runtime, pytest.raises(TurnError) as failure:
        await run(runtime, "ping")
    assert failure.value.reason == "agent_lost"
