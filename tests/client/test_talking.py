"""Steering, questions, and what we do not wrap, on scripted agents."""

import anyio
import pytest
from pydantic import ValidationError

from acp_session import (
    ConfigurationError,
    Extensions,
    RuntimeConfig,
    SessionStateError,
    Timeouts,
    TurnError,
    connect,
    open_session,
)
from acp_session.errors import UnsupportedError
from acp_session.testing import StandIn
from tests.support import misbehaving as agents

pytestmark = pytest.mark.anyio
FIELDS = {
    "colour": {"type": "string", "enum": ["red", "blue"], "pattern": None},
    "password": {"type": "string"},
}
QUESTION = {
    "sessionId": "s1",
    "mode": "form",
    "message": "Which?",
    "requestedSchema": {"type": "object", "properties": FIELDS, "required": ["colour"]},
}
DONE = [["say", "done"], ["end"]]


def calling(scripted, method, params):
    return scripted(agents.Plays, steps=[["call", method, params], *DONE])


def methods(stand_in):
    return [message["method"] for message in stand_in.received]


def answering(stand_in, method, result):
    """The stand-in's runtime, with another answer to one method."""

    def respond(message):
        said = list(stand_in.respond(message))
        own = {"jsonrpc": "2.0", "id": message.get("id"), "result": result}
        return [own, *said[1:]] if message["method"] == method else said

    return stand_in.runtime().replace(in_process=respond)


async def test_steering_joins_a_turn_and_never_starts_one(agent):
    stand_in = StandIn({"m": []})
    async with open_session(stand_in.runtime()) as session, agent.open() as plain:
        with pytest.raises(SessionStateError, match="No turn"):
            await session.steer("more")
        with pytest.raises(UnsupportedError, match="steering"):
            await plain.steer("more")
        assert methods(stand_in) == ["initialize", "session/new"]
        async with session.stream("wait"):
            await session.steer("more")
    assert stand_in.answers == ["more"]


async def test_steering_that_the_agent_could_not_take_raises():
    stand_in = StandIn({"m": []})
    runtime = answering(stand_in, "_session/steering", {"outcome": "promptRequired"})
    async with open_session(runtime) as session, session.stream("wait"):
        with pytest.raises(SessionStateError, match="promptRequired"):
            await session.steer("more")
        meta = stand_in.received[-1]["params"]["_meta"]
    assert meta == {"steering": {"idleBehavior": "promptRequired"}}


async def test_a_question_is_advertised_dumps_as_it_came_and_is_no_silence(scripted, tmp_path):
    agent, asked = calling(scripted, "elicitation/create", QUESTION), []
    answers = {"colour": "red", "password": "hunter2222"}

    async def slowly(question):
        asked.append(question.model_dump())
        await anyio.sleep(1)
        return answers

    await agent.run(on_question=slowly, timeouts=Timeouts(idle=0.7), transcript=tmp_path / "t")
    assert (asked, agent.noted("result")) == (
        [QUESTION],
        [{"action": "accept", "content": answers}],
    )
    assert agent.params("initialize")[0]["clientCapabilities"]["elicitation"] == {"form": {}}
    assert "hunter2222" not in (tmp_path / "t").read_text()


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({"colour": "green"}, "colour does not fit enum"),
        ({}, "required"),
        ({"color": "red"}, "no field"),
        ("red", "a dict"),
    ],
)
async def test_an_answer_that_does_not_fit_is_not_sent(scripted, answer, words):
    agent = calling(scripted, "elicitation/create", QUESTION)
    with pytest.raises(ConfigurationError, match=words):
        await agent.run(on_question=lambda _: answer)
    assert agent.noted("result") == [{"action": "cancel"}]


async def test_a_schemas_reference_is_never_fetched(scripted, tmp_path):
    (tmp_path / "never.json").write_text("false")
    schema = {"properties": {"a": {"$ref": (tmp_path / "never.json").as_uri()}}}
    agent = calling(scripted, "elicitation/create", QUESTION | {"requestedSchema": schema})
    await agent.run(on_question=lambda _: {"a": 1})
    assert agent.noted("result")[0]["action"] == "accept"


async def test_what_connect_did_not_advertise_is_refused(agent):
    async with connect(agent.runtime()) as connected:
        for keywords in (
            {"on_question": print},
            {"extensions": Extensions(capabilities={"terminal": True})},
        ):
            with pytest.raises(ConfigurationError, match="to connect"):
                await connected.open_session(**keywords).__aenter__()


def missing(params):
    raise FileNotFoundError(params["path"])


@pytest.mark.parametrize("params", [{"sessionId": "s1", "path": "/x"}, {"path": "/x"}])
@pytest.mark.parametrize(
    ("handler", "answer"),
    [
        (lambda params: {"content": params["path"]}, {"result": {"content": "/x"}}),
        (missing, {"error": {"code": -32002, "message": "/x"}}),
    ],
)
async def test_a_handler_answers_the_agent(scripted, params, handler, answer):
    agent = calling(scripted, "fs/read_text_file", params)
    reply = await agent.run(extensions=Extensions(handlers={"fs/read_text_file": handler}))
    assert {"jsonrpc": "2.0", "id": "r1", **answer} in agent.entries()
    assert reply.warnings == ()


async def test_a_handlers_own_error_fails_the_turn(scripted):
    agent = calling(scripted, "_x/y", {})
    with pytest.raises(KeyError):
        await agent.run(extensions=Extensions(handlers={"_x/y": missing}))
    assert agent.noted("error")[0]["code"] == -32603


async def test_a_cancel_stops_a_handler(scripted):
    agent, started = calling(scripted, "_x/y", {}), anyio.Event()

    async def forever(_):
        started.set()
        await anyio.sleep_forever()

    async with (
        agent.open(extensions=Extensions(handlers={"_x/y": forever})) as session,
        session.stream("ping"),
    ):
        await started.wait()
    assert agent.noted("error")[0]["code"] == -32800


@pytest.mark.parametrize("count", [1, 1500])
async def test_a_handler_gets_every_notification_in_order_before_the_reply(scripted, count):
    agent, got = scripted(agents.Notifies, count=count), []

    async def slowly(params):
        await anyio.sleep(0.05 if params["n"] == 0 else 0)
        got.append(params["n"])

    async with agent.open(extensions=Extensions(handlers={"_x/y": slowly})) as session:
        await session.prompt("ping")
        assert got == list(range(count))
    assert agent.noted("result") == []


async def test_a_request_left_open_by_one_turn_does_not_excuse_the_next_ones_silence(scripted):
    agent = scripted(agents.LeavesARequestOpen)
    async with agent.open(
        permissions=lambda _: anyio.sleep_forever(), timeouts=Timeouts(idle=0.5, shutdown=0.1)
    ) as session:
        await session.prompt("ping")
        with pytest.raises(TurnError, match="silent"):
            await session.prompt("again")


async def test_after_a_steered_command_the_pins_go_again():
    stand_in = StandIn({"m": []})
    async with open_session(stand_in.runtime(), model="m") as session:
        async with session.stream("wait"):
            await session.steer("/model other")
        await session.prompt("ping")
    assert [m.get("method") for m in stand_in.received].count("session/set_config_option") == 2


async def test_a_callers_meta_is_added_and_cannot_undo_the_dialects(agent):
    env = {"CLAUDE_CODE_EFFORT_LEVEL": "low", "MINE": "1"}
    meta = {"claudeCode": {"options": {"settings": {"env": env, "hooks": {"Stop": ["mine"]}}}}}
    extensions = Extensions(capabilities={"session": {"more": {}}}, meta=meta)
    async with open_session(agent.runtime(kind="claude"), extensions=extensions):
        sent = agent.params("session/new")[0]["_meta"]["claudeCode"]["options"]["settings"]
    assert sent == {"env": env | {"CLAUDE_CODE_EFFORT_LEVEL": ""}, "hooks": {"Stop": ["mine"]}}
    assert {"more", "notices"} < set(agent.params("initialize")[0]["clientCapabilities"]["session"])
    with pytest.raises(ConfigurationError, match=r"meta\.claudeCode must be an object"):
        async with open_session(
            agent.runtime(kind="claude"), extensions=Extensions(meta={"claudeCode": 1})
        ):
            pass


async def test_any_other_call_can_be_made_and_the_pins_then_go_again():
    stand_in = StandIn({"m": []})
    async with open_session(
        answering(stand_in, "session/list", {"sessions": []}), model="m"
    ) as session:
        assert session.capabilities["_meta"] == {"steering": {"supported": True}}
        assert await session.request("session/list") == {"sessions": []}
        with pytest.raises(ConfigurationError, match="ours to send"):
            await session.request("session/set_model", {})
        await session.prompt("ping")
    assert methods(stand_in)[3:6] == ["session/list", "session/set_config_option", "session/prompt"]


def test_a_replaced_configuration_is_checked():
    config = RuntimeConfig(name="pool", kind="codex", env={"A": "1"})
    assert config.replace(command=["a"]) == RuntimeConfig(
        name="pool", kind="codex", env={"A": "1"}, command=["a"]
    )
    for wrong in ({"command": "a b"}, {"evn": {}}):
        with pytest.raises(ValidationError):
            config.replace(**wrong)
