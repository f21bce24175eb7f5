import time

import anyio
import pytest

from acp_session import (
    ConfigurationError,
    SessionStateError,
    Timeouts,
    TurnError,
    connect,
    open_session,
)
from acp_session.client import driver, updates
from acp_session.errors import AgentAnswerError, AgentTimeoutError, UnsupportedError
from acp_session.protocol import ImageBlock, TextBlock
from tests.support import misbehaving as agents
from tests.support.harness import until

pytestmark = pytest.mark.anyio


async def test_a_turn_marked_failed_only_in_meta_fails(scripted):
    with pytest.raises(TurnError, match="400: no such model") as failure:
        await scripted(agents.FailsOnlyInMeta).run(model="large", effort="high")
    assert "model large, asked for by the call; effort high" in str(failure.value)


@pytest.mark.parametrize("data", ["quota", {"why": "quota"}, ["quota"], None])
async def test_an_error_answer_keeps_all_that_it_said_and_all_that_came_before(scripted, data):
    with pytest.raises(
        TurnError, match="session/prompt with error -32603: Internal error"
    ) as failure:
        await scripted(agents.FailsInData, data=data).run(model="large")
    error = failure.value
    assert isinstance(error.__cause__, AgentAnswerError)
    assert (error.cause.data, error.reply.text, error.record.model.passed) == (
        data,
        "so far",
        "large",
    )
    assert ("quota" in str(error)) is (data is not None)


@pytest.mark.parametrize("then", ["cancelled", "end_turn", -32603, -32800])
async def test_whatever_follows_our_cancel_the_turn_was_cancelled(scripted, then):
    async with scripted(agents.WaitsForCancel, then=then).open() as session:
        async with session.stream("ping") as turn:
            async for _ in turn:
                await session.cancel()
        assert (turn.reply.stop_reason, turn.reply.cancelled_by) == ("cancelled", "client")
        assert (await session.prompt("again")).stop_reason == "end_turn"


async def test_leaving_a_stream_early_cancels_the_turn(scripted):
    async with scripted(agents.WaitsForCancel).open() as session:
        async with session.stream("ping") as turn:
            await anext(turn)
            with pytest.raises(SessionStateError, match="still running"):
                _ = turn.reply
        assert (turn.reply.text, turn.reply.stop_reason) == ("working", "cancelled")


async def test_a_second_prompt_or_configure_during_a_turn_is_refused(scripted):
    agent = scripted(agents.WaitsForCancel)
    async with agent.open() as session, session.stream("ping"):
        for call in (lambda: session.prompt("again"), lambda: session.configure(model="large")):
            with pytest.raises(SessionStateError, match="busy"):
                await call()
    assert (agent.methods.count("session/prompt"), agent.sets) == (1, [])


@pytest.mark.parametrize("reason", ["max_tokens", "refusal", "cancelled", "end_turn", "a_new_one"])
async def test_the_reply_says_how_the_turn_stopped_and_what_it_left_open(scripted, reason):
    result = {"stopReason": reason, "usage": {"inputTokens": 5, "outputTokens": None}}
    async with scripted(agents.Stops, result=result).open() as session:
        reply = await session.prompt("ping")
        assert (await session.prompt("again")).open_tool_calls == ()
    assert (reply.stop_reason, reply.usage.input_tokens, reply.cost.amount) == (reason, 5, 0.5)
    assert reply.cancelled_by == ("agent" if reason == "cancelled" else None)
    assert [(tool.id, tool.title) for tool in reply.open_tool_calls] == [("open", "Build")]


@pytest.mark.parametrize("result", [None, {}, {"stopReason": 1}])
async def test_a_result_without_a_stop_reason_is_no_success(scripted, result):
    with pytest.raises(TurnError, match="no stopReason"):
        await scripted(agents.Stops, result=result).run()


async def test_a_chunk_in_the_same_write_as_the_result_is_kept(scripted):
    assert (await scripted(agents.WritesAllAtOnce).run()).text == "pong"


async def test_an_unknown_agents_trailing_chunk_is_waited_for(scripted):
    async with open_session(scripted(agents.TrailsItsResult, delay=0.02).argv) as session:
        assert (await session.prompt("ping")).text == "pong"


@pytest.mark.parametrize("loop_is_blocked", [False, True])
async def test_a_later_chunk_never_joins_the_next_turn(scripted, loop_is_blocked):
    agent = scripted(agents.TrailsItsResult)
    async with agent.open() as session:
        await session.prompt("ping")
        while loop_is_blocked and not agent.noted("trailed"):
            time.sleep(0.01)
        assert (await session.prompt("again")).text == "po"


async def test_a_slow_reader_pauses_the_agent_and_loses_nothing(scripted):
    agent = scripted(agents.Floods)
    async with agent.open() as session, session.stream("ping") as turn:
        texts = [(await anext(turn)).text]
        await anyio.sleep(0.4)
        assert not agent.noted("flooded")
        texts += [update.text async for update in turn]
    assert texts == [f"{number} " for number in range(20_000)]
    assert turn.reply.text == "".join(texts)


async def test_a_call_from_inside_a_slow_loop_gets_its_answer(scripted):
    async with (
        connect(scripted(agents.Floods, count=5000).runtime()) as agent,
        agent.open_session() as session,
        session.stream("ping") as turn,
    ):
        await anext(turn)
        async with agent.open_session(model="large") as other:
            assert other.record.model.effective == "large"
        assert len([update async for update in turn]) == 4999


async def test_past_the_hard_cap_the_turn_fails_and_the_call_still_gets_its_answer(
    scripted, monkeypatch
):
    monkeypatch.setattr(updates, "MOST_UNREAD_UPDATES", 3000)
    async with (
        connect(scripted(agents.Floods, count=9000).runtime()) as agent,
        agent.open_session() as session,
    ):
        with pytest.raises(TurnError, match="ahead of their reader"):
            async with session.stream("ping") as turn, agent.open_session() as other:
                assert other.id == "s2"
                _ = [update async for update in turn]


async def test_an_endless_answer_is_refused(scripted, monkeypatch):
    monkeypatch.setattr(driver, "LONGEST_REPLY", 1000)
    with pytest.raises(TurnError, match="passed 1,000 characters"):
        await scripted(agents.Floods, count=2000).run()


async def test_a_slow_on_update_gets_everything_before_the_prompt_returns(scripted):
    texts = []

    async def on_update(update):
        if not texts:
            await anyio.sleep(1)
        texts.append(update.text)

    reply = await scripted(agents.Floods, count=5000).run(
        on_update=on_update, timeouts=Timeouts(idle=0.7)
    )
    assert (len(texts), "".join(texts)) == (5000, reply.text)


async def test_an_error_in_on_update_stops_the_turn_and_is_raised_as_itself(scripted):
    with pytest.raises(ZeroDivisionError):
        await scripted(agents.WaitsForCancel).run(on_update=lambda _: 1 / 0)


async def test_on_update_may_close_its_own_session(scripted):
    async with scripted(agents.WaitsForCancel).open(
        on_update=lambda _: session.aclose()
    ) as session:
        assert (await session.prompt("ping")).stop_reason == "cancelled"


async def test_a_stuck_on_update_cannot_outlast_the_turns_limit(agent):
    with pytest.raises(TurnError, match="on_update"):
        await agent.run(
            on_update=lambda _: anyio.sleep_forever(), timeouts=Timeouts(turn=1, shutdown=0.1)
        )


@pytest.mark.parametrize("limit", ["idle", "turn"])
async def test_a_turn_past_its_limit_is_cancelled_and_fails(scripted, limit):
    async with scripted(agents.WaitsForCancel).open(timeouts=Timeouts(**{limit: 0.2})) as session:
        with pytest.raises(TurnError, match=f"Timeouts.{limit}") as failure:
            await session.prompt("ping")
    assert isinstance(failure.value.__cause__, AgentTimeoutError)
    assert failure.value.reply.text == "working"


async def test_the_turns_limit_holds_while_its_reader_is_busy(scripted):
    agent = scripted(agents.WaitsForCancel)
    async with agent.open(timeouts=Timeouts(turn=0.2)) as session:
        with pytest.raises(TurnError, match=r"Timeouts\.turn"):
            async with session.stream("ping") as turn:
                async for _ in turn:
                    await until(lambda: "session/cancel" in agent.methods)


async def test_an_agent_that_we_have_paused_is_not_idle_and_stays_paused(scripted):
    agent = scripted(agents.Floods, count=5000)
    async with agent.open(timeouts=Timeouts(idle=0.7)) as session, session.stream("ping") as turn:
        await anext(turn)
        await anyio.sleep(1.5)
        assert not agent.noted("flooded")
        assert len([update async for update in turn]) == 4999


async def test_two_streams_that_pause_their_agent_are_not_idle_afterwards(scripted):
    runtime = scripted(agents.FloodsTwoSessions).runtime()
    async with (
        connect(runtime, timeouts=Timeouts(idle=1)) as agent,
        agent.open_session() as first,
        agent.open_session() as second,
        first.stream("ping") as one,
        second.stream("ping") as other,
    ):
        await anyio.sleep(0.9)
        assert len([update async for update in one]) == 3000
        assert len([update async for update in other]) == 3000


@pytest.mark.parametrize("by", ["stdout", "stderr", "request"])
async def test_an_agent_that_waits_on_our_blocked_loop_is_not_idle(scripted, by):
    agent = scripted(agents.WaitsOnUs, by=by)
    async with agent.open(timeouts=Timeouts(idle=0.7)) as session, session.stream("ping") as turn:
        await anext(turn)
        time.sleep(1)
        _ = [update async for update in turn]
    assert turn.reply.stop_reason == "end_turn"


@pytest.mark.parametrize("content", [None, "malformed"])
async def test_silence_during_a_tool_call_is_not_idleness(scripted, content):
    reply = await scripted(agents.RunsALongTool, content=content).run(timeouts=Timeouts(idle=0.7))
    assert (reply.text, reply.open_tool_calls) == ("pong", ())


async def test_an_agent_that_ignores_the_cancel_takes_no_more_prompts(scripted):
    agent = scripted(agents.Hangs)
    async with agent.open(timeouts=Timeouts(shutdown=0.2)) as session:
        async with session.stream("ping") as turn:
            await session.cancel()
            assert [update async for update in turn] == []
        assert turn.reply.stop_reason == "cancelled"
        with pytest.raises(SessionStateError, match="no more prompts"):
            await session.prompt("again")


async def test_closing_from_another_task_cancels_the_turn(scripted):
    agent = scripted(agents.WaitsForCancel)

    async def close():
        await until(lambda: "session/prompt" in agent.methods)
        await session.aclose()
        assert agent.survivors() == []

    async with agent.open() as session, anyio.create_task_group() as tasks:
        tasks.start_soon(close)
        assert (await session.prompt("ping")).stop_reason == "cancelled"
    assert agent.methods[-2:] == ["session/cancel", "session/close"]


async def test_a_prompt_may_be_blocks_that_the_agent_supports(scripted):
    agent = scripted(capabilities={"promptCapabilities": {"image": True}})
    link = {"type": "resource_link", "uri": "file:///a", "name": "a"}
    async with agent.open() as session:
        await session.prompt(
            [TextBlock(text="See"), ImageBlock(data="AA==", mime_type="image/png"), link]
        )
        with pytest.raises(UnsupportedError, match="audio blocks"):
            await session.prompt([{"type": "audio", "data": "", "mimeType": "audio/wav"}])
        for wrong in ([{"type": "text"}], "half a character: \ud83d", None):
            with pytest.raises(ConfigurationError):
                await session.prompt(wrong)
        await session.prompt("still fine")
    assert agent.params("session/prompt")[0]["prompt"] == [
        {"type": "text", "text": "See"},
        {"type": "image", "data": "AA==", "mimeType": "image/png"},
        link,
    ]


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [
        ("a", "ab", "b"),
        ("a", "ba", "b"),
        ("a", "a", "a"),
        ("0", "01", "0\n\n1"),
        ("01", "012", "0\n\n1\n\n2"),
    ],
)
async def test_late_text_is_told_by_its_message_id_unless_ids_are_reused(
    scripted, first, second, text
):
    async with scripted(agents.SaysMessages, ids=[first, second]).open() as session:
        await session.prompt("ping")
        assert (await session.prompt("again")).text == text


async def reply_with_a_blocked_loop(agent):
    async with agent.open(timeouts=Timeouts(settle=0.5)) as session, session.stream("ping") as turn:
        async for _ in turn:
            while not agent.noted("trailed"):
                time.sleep(0.6)
    return turn.reply


@pytest.mark.parametrize("count", [1, 250])
async def test_text_that_came_in_time_counts_though_the_loop_was_blocked(scripted, count):
    reply = await reply_with_a_blocked_loop(scripted(agents.TrailsItsResult, count=count))
    assert reply.text == "po" + "ng" * count


async def test_a_failure_that_came_in_time_counts_though_the_loop_was_blocked(scripted):
    with pytest.raises(TurnError):
        await reply_with_a_blocked_loop(scripted(agents.TrailsItsResult, count=250, fails=True))


async def test_a_stuck_on_update_does_not_hold_back_the_callers_exception(agent):
    async with agent.open(
        on_update=lambda _: anyio.sleep_forever(), timeouts=Timeouts(shutdown=0.1)
    ) as session:
        with pytest.raises(KeyError):
            async with session.stream("ping") as turn:
                await anext(turn)
                raise KeyError


async def test_an_error_without_an_id_fails_the_only_call_that_waits(scripted):
    with pytest.raises(TurnError, match="Parse error"):
        await scripted(agents.CannotReadThePrompt).run()


async def test_an_old_release_of_a_known_agent_is_still_waited_for(scripted):
    async with open_session(scripted(agents.TrailsItsResult).runtime(kind="opencode")) as session:
        plain = await session.prompt("ping")
    waited = await scripted(agents.TrailsItsResult).run(timeouts=Timeouts(settle=0.3))
    assert plain.text == waited.text
