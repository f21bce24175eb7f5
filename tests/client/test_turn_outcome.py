import pytest

from acp_session import Timeouts, TurnError, open_session
from acp_session.dialects.reasons import diagnose
from acp_session.errors import SignInRequiredError
from tests.support import misbehaving as agents

pytestmark = pytest.mark.anyio
END = ["end"]
UNTIL_CANCELLED = [["until", "session/cancel"], ["end", "cancelled"]]
RETRY = {"willRetry": True, "codexErrorInfo": {"disconnected": {"httpStatusCode": 429}}}
RETRYING = ["update", "session_info_update", {"_meta": {"codex": {"error": RETRY}}}]


def tool(status):
    return ["update", "tool_call", {"toolCallId": "t", "title": "Edit", "status": status}]


def ends(reason, meta):
    return ["end", reason, {"_meta": meta}]


@pytest.mark.parametrize(
    ("steps", "reason", "retryable", "words"),
    [
        (
            [ends("end_turn", {"a.ai/errorMessage": "429: the allowance is used up"})],
            "quota",
            False,
            "allowance",
        ),
        (
            [["say", "No"], ends("refusal", {"a": {"failed": True, "error": "HTTP 403: no"}})],
            "rejected",
            False,
            "HTTP 403",
        ),
        ([END], "empty", True, "no message"),
        ([["say", " \n"], END], "empty", True, "no message"),
        ([["fail", -32603, "Something else"]], "unknown", False, "Something else"),
        ([tool("in_progress"), *UNTIL_CANCELLED], "timed_out", True, "Timeouts.tool"),
        ([RETRYING, *UNTIL_CANCELLED], "rate_limited", True, "Timeouts.idle"),
        ([RETRYING, ["say", "Back"], *UNTIL_CANCELLED], "timed_out", True, "Timeouts.idle"),
        ([["no_such_step"]], "agent_lost", True, "status 1"),
    ],
)
async def test_a_failed_turn_says_why(scripted, steps, reason, retryable, words):
    timeouts = Timeouts(idle=0.5, tool=0.6) if UNTIL_CANCELLED[0] in steps else None
    with pytest.raises(TurnError, match=words) as failure:
        await scripted(agents.Plays, steps=steps).run(timeouts=timeouts)
    error = failure.value.to_dict()
    assert (error["reason"], error["retryable"]) == (reason, retryable)
    assert error["record"]["last_turn"]["failure"] == reason


@pytest.mark.parametrize(
    ("prompt", "steps"),
    [
        ("ping", [["say", "Your log has 'Error: 429 rate limit'. I added a retry."], END]),
        ("ping", [tool("completed"), END]),
        ("ping", [["update", "plan", {"entries": []}], END]),
        ("/clear", [END]),
        ("ping", [["say", "Done"], ends("end_turn", {"a": {"failed": False, "error": "old"}})]),
    ],
)
async def test_what_only_looks_like_a_failure_succeeds(scripted, prompt, steps):
    assert (await scripted(agents.Plays, steps=steps).run(prompt)).stop_reason == "end_turn"


@pytest.mark.parametrize(
    ("words", "reason", "retry_after"),
    [
        ("Rate limit reached. Please try again in 1.5s.", "rate_limited", 1.5),
        ("429 Quota exceeded for requests per minute. Retry in 200ms", "rate_limited", 0.2),
        ("API Error: 400 prompt is too long", "context_overflow", None),
        ("Request failed (502)", "overloaded", None),
        ("Finished with SAFETY", "blocked", None),
        ("It took 500 ms on port 429", "unknown", None),
    ],
)
def test_a_providers_words_give_the_reason(words, reason, retry_after):
    assert diagnose(words) == (reason, retry_after)


async def test_a_prompt_that_has_done_anything_is_not_sent_again_after_sign_in(scripted):
    agent = scripted(agents.Plays, steps=[tool("completed"), ["fail", -32000, "Sign in"]])
    with pytest.raises(SignInRequiredError) as failure:
        async with open_session(agent.runtime(auth="api-key")) as session:
            await session.prompt("ping")
    assert agent.methods.count("session/prompt") == 1
    assert (failure.value.reply.text, failure.value.record.last_turn.number) == ("", 1)


async def test_a_refused_request_and_a_warning_notice_are_warnings(scripted):
    notices = [["update", "notice", {"severity": s, "title": s}] for s in ("info", "warning")]
    agent = scripted(agents.Plays, steps=[*notices, ["call", "cursor/create_plan"], END])
    first, second = (await agent.run()).warnings
    assert (first, "cursor/create_plan" in second) == ("warning", True)


@pytest.mark.parametrize(
    ("steps", "text"),
    [
        ([["say", "a"], ["say", "b"], tool("completed"), ["say", "c"]], "ab\n\nc"),
        ([["say", "a\n", {"messageId": "x"}], ["say", "b", {"messageId": "y"}]], "a\n\nb"),
        ([["say", "a\n\n", {"messageId": "x"}], ["say", "b", {"messageId": "y"}]], "a\n\nb"),
        (
            [["say", "a", {"messageId": "x"}], tool("completed"), ["say", "b", {"messageId": "x"}]],
            "ab",
        ),
    ],
)
async def test_a_blank_line_separates_messages(scripted, steps, text):
    assert (await scripted(agents.Plays, steps=[*steps, END]).run()).text == text


async def test_an_absurd_retry_delay_is_passed_over(scripted):
    message = {"subtype": "api_retry", "retry_delay_ms": 10**400}
    retry = ["notify", "_claude/sdkMessage", {"sessionId": "s1", "message": message}]
    agent = scripted(agents.Plays, steps=[retry, ["say", "ok"], ["end"]])
    async with open_session(agent.runtime(kind="claude")) as session:
        assert (await session.prompt("ping")).text == "ok"
