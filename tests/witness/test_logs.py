"""The witness on scripted logs, read from this host's disk and through a launcher's script."""

import json
import sys
import threading
from contextlib import suppress

import pytest
from structlog.testing import capture_logs

from acp_session import TurnError, open_session
from acp_session.testing import StandIn, Step, replay
from acp_session.transport import files
from acp_session.witness import reading
from tests.support import misbehaving as agents
from tests.support.harness import until

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(sys.platform != "linux", reason="Linux only")]
PINS = {"model": "opus", "effort": "high"}
OPUS, HAIKU = "claude-opus-5-5", "claude-haiku-5-5"
ID = agents.KeepsALog.session_id
LOG = f".claude/projects/-repo/{ID}.jsonl"


def line(model=OPUS, effort="high", *, id="m1", tool=False, **fields):
    content = [{"type": "tool_use" if tool else "text"}]
    message = {"id": id, "model": model, "content": content}
    entry = {"type": "assistant", "message": message, "effort": effort, "perTurnEffort": None}
    return json.dumps(entry | fields) + "\n"


def logs(text, path=LOG):
    return ["append", path, text]


SAYS = ["say", "pong", {"messageId": "m1"}]
END = ["end"]
TOOL = ["update", "tool_call", {"toolCallId": "t", "title": "Run"}]
GOOD = [logs(line()), SAYS, END]


@pytest.fixture(params=[None, ["env"]], ids=["disk", "launcher"])
def runtime(request, scripted, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "LONGEST_LAG", 0.3)
    (home := tmp_path / "a home's [*]\n").mkdir()

    def make(*turns, kind="claude"):
        agent = scripted(agents.KeepsALog, script=turns)
        return agent.runtime(kind=kind, launcher=request.param, env={"HOME": str(home)})

    return make


async def turns_of(runtime, count=1, **keywords):
    turns = []
    async with open_session(runtime, **PINS | keywords) as session:
        for _ in range(count):
            with suppress(TurnError):
                await session.prompt("ping")
            turns.append(session.record.last_turn)
    return turns


QUOTED = {"type": "user", "text": f"\n{line(HAIKU)}", "result": json.loads(line(HAIKU))}
THINKING_OFF = {"type": "api-request", "querySource": "sdk"}
THINKING_OFF["params"] = {"model": OPUS, "thinking": {"type": "disabled"}}
NEIGHBOUR = LOG.replace(ID, "another-session")
CASES = {
    "whole": ([logs(line())], "held", ""),
    "another model": ([logs(line(HAIKU, tool=True) + line())], "differed", HAIKU),
    "no effort sent": ([logs(line(effort=None))], "differed", "high to none"),
    "a lower effort for the turn": ([logs(line(perTurnEffort="low"))], "differed", "high to low"),
    "thinking off": ([logs(f"{json.dumps(THINKING_OFF)}\n{line()}")], "differed", "none"),
    "a quoted line": ([logs(f"{json.dumps(QUOTED)}\n{line()}")], "held", ""),
    "a neighbour": ([logs(line(HAIKU), NEIGHBOUR), logs(line())], "held", ""),
    "a sub-agent": ([logs(line(HAIKU, agentId="a1") + line())], "held", ""),
    "CRLF and blank lines": ([logs(line().replace("\n", "\r\n\r\n"))], "held", ""),
    "missing": ([logs(line(), NEIGHBOUR)], "unproven", "not found"),
    "unreadable": ([logs(line(), f"{LOG}/inside")], "unproven", "could not be read"),
    "cut in its last line": ([logs(line() + line(HAIKU)[:40])], "unproven", "cut"),
    "cut in the middle": ([logs(f"{line()}{line(HAIKU)[:90]}\n{line()}")], "unproven", "cut"),
    "cut after a tool call": ([logs(line(tool=True))], "unproven", "end of the turn"),
    "cut after an earlier message": ([logs(line(id="m0"))], "unproven", "end of the turn"),
    "not JSON": ([logs("SQLite format 3\n")], "unproven", "form that we do not know"),
    "other JSON": ([logs('{"kind": "reply"}\n')], "unproven", "any form that we know"),
    "odd fields": ([logs('{"type": "assistant", "message": 1}\n')], "unproven", "not name"),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_log_proves_a_turn_only_if_it_is_whole(runtime, name):
    steps, verdict, words = CASES[name]
    [turn] = await turns_of(runtime([*steps, SAYS, END]))
    assert (turn.verdict, words in (turn.why or "")) == (verdict, True), turn.why
    assert turn.failure == ("drifted" if verdict == "differed" else None)


async def test_a_log_that_lags_is_waited_for(runtime, monkeypatch):
    monkeypatch.setattr(reading, "LONGEST_LAG", 20)
    late = [logs(line(HAIKU)[:40]), SAYS, END, ["pause", 0.3], logs(line(HAIKU)[40:])]
    assert [turn.verdict for turn in await turns_of(runtime(late))] == ["differed"]


async def test_each_turn_is_judged_by_its_own_lines_and_a_flaw_does_not_last(runtime):
    shrinks = [["replace", LOG, ""], SAYS, END]
    turns = await turns_of(
        runtime([logs(line(HAIKU)), SAYS, END], GOOD, [SAYS, END], shrinks, GOOD), 5
    )
    assert [t.verdict for t in turns] == ["differed", "held", "unproven", "unproven", "held"]


async def test_a_resumed_sessions_history_is_not_read(runtime, monkeypatch):
    async with open_session(runtime([logs(line(HAIKU) * 100), SAYS, END])) as first:
        await first.prompt("ping")
    fed, feed = [], reading.LogFile.feed
    monkeypatch.setattr(reading.LogFile, "feed", lambda *given: fed.append(given) or feed(*given))
    [turn] = await turns_of(runtime(GOOD), resume=first.record)
    assert (turn.verdict, [data for _, data in fed]) == ("held", [line().encode()])


async def test_history_that_comes_back_during_a_turn_is_no_drift(runtime):
    async with open_session(runtime([SAYS, END])) as first:
        await first.prompt("ping")
    comes_back = [logs(line(HAIKU) + line()), SAYS, END]
    turns = await turns_of(runtime(comes_back, GOOD), 2, resume=first.record)
    assert [turn.verdict for turn in turns] == ["unproven", "held"]


async def test_a_line_of_50_mb_is_read_past(runtime):
    large = [["pad", LOG, 50_000_000], logs(line(HAIKU)), SAYS, END]
    assert [turn.verdict for turn in await turns_of(runtime(large, GOOD), 2)] == [
        "differed",
        "held",
    ]


async def test_drift_at_a_tool_call_stops_the_turn_and_replays_the_same(runtime, tmp_path):
    drifts = [logs(line(effort="low", tool=True)), TOOL, ["until", "session/cancel"], ["end"]]
    turns = await turns_of(runtime(GOOD, drifts, [SAYS, END]), 3, transcript=tmp_path / "t")
    with replay(tmp_path / "t") as recorded:
        replayed = await turns_of(recorded, 3)
    for each in (turns, replayed):
        assert [turn.verdict for turn in each] == ["held", "differed", "unproven"]
    assert [turn.why for turn in turns] == [turn.why for turn in replayed]


async def test_nothing_of_a_log_reaches_our_logs_records_errors_or_transcript(runtime, tmp_path):
    private = json.dumps({"type": "user", "text": "private words", "role": "assistant"})
    steps = [logs(f"{private}\n{private[:-9]}\n{line()}"), SAYS, END]
    with capture_logs() as events, pytest.raises(TurnError, match="status 1") as failure:
        async with open_session(
            runtime(steps, [["no_such_step"]]), **PINS, transcript=tmp_path / "t"
        ) as session:
            for _ in range(2):
                await session.prompt("ping")
    said = f"{events} {failure.value.to_json()} {(tmp_path / 't').read_text()}"
    assert "private words" not in said


async def test_no_file_is_read_on_the_event_loop(scripted, tmp_path, monkeypatch):
    threads = set()

    def noting(read):
        return lambda *given: threads.add(threading.current_thread()) or read(*given)

    for name in ("_sizes", "_read"):
        monkeypatch.setattr(files, name, noting(getattr(files, name)))
    agent = scripted(agents.KeepsALog, script=[GOOD])
    [turn] = await turns_of(agent.runtime(kind="claude", env={"HOME": str(tmp_path)}))
    assert (turn.verdict, threading.current_thread() in threads) == ("held", False)


async def test_work_between_turns_does_not_count_against_the_next(runtime, tmp_path):
    later = [*GOOD, ["pause", 0.2], logs(line(HAIKU)), SAYS, ["append", "spoke", ""]]
    async with open_session(runtime(later, GOOD), **PINS) as session:
        await session.prompt("ping")
        await until(lambda: list(tmp_path.glob("*/spoke")))
        await session.prompt("ping")
    assert session.record.last_turn.verdict == "held"


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [([], "held"), ([Step.run_on(effort="low")], "differed"), ([Step.lose_log()], "unproven")],
)
async def test_a_stand_in_plays_each_verdict(steps, verdict):
    stand_in = StandIn({"opus": ["low", "high"]}, script=[[*steps, Step.say("pong")]])
    assert [turn.verdict for turn in await turns_of(stand_in.runtime(kind="claude"))] == [verdict]
