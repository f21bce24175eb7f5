import json
import shlex
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support import misbehaving as agents
from tests.support.steps import STEPS, hanging_at, interrupted

COMMAND = [sys.executable, "-W", "error", "-m", "acp_session"]
PINS = "-m large -e medium"
QUICK = "--timeout shutdown=0.2"

# How each fault reaches the command line: the agent, its arguments, the status, and what is said.
FAULTS = [
    (agents.FailsOnlyInMeta, {}, "", 1, "400: no such model"),
    (agents.FailsInData, {}, "", 1, "quota exhausted"),
    (agents.WaitsForCancel, {"then": "end_turn"}, "--timeout turn=0.1", 1, "Timeouts.turn"),
    (agents.Asks, {"if_refused": "cancelled"}, "", 1, "pass --allow execute"),
    (agents.Stops, {}, "", 1, "Left unfinished: Build.\nThe turn stopped early: max_tokens"),
    (agents.Stops, {"result": {"stopReason": "refusal"}}, "", 1, "refusal"),
    (agents.WritesAllAtOnce, {}, "", 0, "pong\n"),
    (agents.TrailsItsResult, {"delay": 0.02}, "--timeout settle=0.3", 0, "pong\n"),
    (agents.Untidy, {}, PINS, 0, "pong\n"),
    (agents.TwoOfEach, {}, PINS, 0, "pong\n"),
    (agents.Uncategorized, {}, PINS, 0, "pong\n"),
    (agents.Scripted, {}, "-m plain -e low", 3, "no effort option on plain"),
    (agents.StaysPut, {}, PINS, 3, 'reports "small"'),
    (agents.SwitchesModelWithEffort, {}, PINS, 3, 'reports "small"'),
    (agents.RefusesWhatItOffers, {}, PINS, 3, "not in your plan"),
    (agents.ReportsLater, {}, PINS, 0, "pong\n"),
    (agents.HasNoOptions, {}, "", 0, "runtime default (not reported by the agent)"),
    (agents.HasNoOptions, {}, PINS, 3, "no model option"),
    (agents.OffersPlenty, {}, "-m nope", 3, "and 1088 more"),
    (agents.SpeaksBeforeAnswering, {}, "", 0, "pong\n"),
    (agents.Drifts, {}, PINS, 1, "model from large to small (agent)"),
    (agents.Reroutes, {}, PINS, 1, "Notice: Model rerouted"),
    (agents.SendsAwkwardBytes, {}, "", 0, "xé\n"),
    (agents.Chatters, {}, "", 0, "pong\n"),
    (agents.SendsEscapes, {}, "", 0, "pong\n"),
    (agents.Says, {"texts": ["a\ud83d"]}, "", 0, "a\ufffd\n"),
    (agents.FloodsStderr, {}, "", 1, "the last words"),
    (agents.SendsOddUpdates, {}, "", 0, "pong\n"),
    (agents.NeverEndsALine, {}, "", 1, "longer than 64 MiB"),
    (agents.NestsDeeply, {}, "", 1, "200 deep"),
    (agents.Floods, {}, "", 0, "19998 19999 \n"),
    (agents.CallsUs, {}, "", 0, "pong\n"),
    (agents.Withdraws, {}, "", 0, "pong\n"),
    (agents.Asks, {"choices": ["allow_always"]}, "--allow", 0, "Refused: Run make"),
    (agents.Exits, {"at": "session/new", "leaves_child": True}, "", 4, "out of memory"),
    (agents.Exits, {"leaves_child": True}, "", 1, "status 7"),
    (
        agents.Hangs,
        {"at": "initialize"},
        f"--timeout startup=0.1 {QUICK}",
        4,
        "no answer to initialize",
    ),
    (agents.StopsReading, {}, f"--timeout idle=0.1 {QUICK}", 1, "silent"),
    (agents.RunsALongTool, {}, "--timeout idle=0.7", 0, "pong\n"),
    (agents.Clings, {}, QUICK, 0, "pong\n"),
    (agents.WantsSignIn, {}, "", 4, "api-key, browser"),
    (agents.WantsSignIn, {"at": "session/prompt"}, "", 4, "api-key, browser"),
    (agents.WantsSignIn, {}, "--auth api-key", 0, "pong\n"),
    (agents.Scripted, {"version": 2}, "", 4, "protocol version 2"),
]


@pytest.mark.parametrize(
    ("behaviour", "given", "arguments", "status", "words"),
    FAULTS,
    ids=[row[0].__name__ for row in FAULTS],
)
def test_each_fault_has_its_exit_status_and_its_words(
    cli, configure, scripted, behaviour, given, arguments, status, words
):
    configure(scripted(behaviour, **given))
    result = cli("run", "scripted", "ping", *shlex.split(arguments))
    assert (result.exit_code, words in result.output) == (status, True), result.output[-2000:]


def test_the_answer_goes_to_stdout_and_the_record_to_stderr(cli):
    result = cli("run", "demo", "-m", "6.1 sol", "-e", "high", "hello")
    assert (
        result.stdout
        == "I am a stand-in, and no model ran. I was set to gpt-6.1-sol at effort high.\n"
    )
    assert [line.split() for line in result.stderr.splitlines()[1:3]] == [
        ["requested", "passed", "effective", "source"],
        ["model", "6.1", "sol", "gpt-6.1-sol", "gpt-6.1-sol", "call"],
    ]


def test_json_is_one_object_for_a_run_a_check_and_each_failure(cli, configure, agent):
    configure(agent)
    run, check, refused, misused = (
        json.loads(cli(*arguments.split(), "--json").stdout)
        for arguments in (
            "run scripted hi -m large",
            "check scripted",
            "check scripted -e max",
            "run scripted",
        )
    )
    assert (run["text"], run["stop_reason"], run["record"]["model"]["passed"]) == (
        "pong",
        "end_turn",
        "large",
    )
    assert (list(check), agent.methods.count("session/prompt")) == (["record"], 1)
    assert (refused["error"]["type"], refused["error"]["offered"]) == (
        "NegotiationError",
        ["low", "medium"],
    )
    assert misused["error"]["type"] == "ConfigurationError"


@pytest.mark.parametrize(
    ("arguments", "outcome"),
    [
        ("--allow all ping", "allow_once"),
        ("ping --allow", "allow_once"),
        ("--allow read,execute ping", "allow_once"),
        ("ping --allow read", "reject_once"),
    ],
)
def test_allow_takes_kinds_or_none(cli, configure, scripted, arguments, outcome):
    agent = configure(scripted(agents.Asks))
    cli("run", "scripted", *arguments.split())
    assert agent.outcomes == [outcome]


def test_a_prompt_is_read_from_stdin_and_a_command_stands_for_the_runtime(cli, agent):
    assert cli("run", "--command", agent.command, "-", input="\ufeffé $(x)".encode()).exit_code == 0
    assert agent.params("session/prompt")[0]["prompt"][0]["text"] == "é $(x)"


@pytest.mark.parametrize(
    "behaviour", [agents.Scripted, agents.ReplaysHistory, agents.ResumesSilently]
)
def test_a_stored_session_resumes_on_its_roles_settings(cli, configure, scripted, behaviour):
    agent = configure(scripted(behaviour), '[roles.r.settings]\nscripted = { model = "large" }')
    id = json.loads(cli("run", "scripted", "ping", "--role", "r", "--json").stdout)["record"]["id"]
    assert cli("run", "--resume", id, "again").stdout == "pong\n"
    assert (agent.sets, agent.methods.count("session/new")) == ([("model", "large")] * 2, 1)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("run codx hi", 2, 'no kind or configuration "codx"'),
        ("run codex hi -m claude-opus-5", 2, "is from anthropic"),
        ("run demo hi --role nope", 2, 'no role "nope"'),
        ("run demo hi --resume nope", 2, "no session nope"),
        ("run demo two words", 2, "in quotes"),
        ("run demo ' '", 2, "empty"),
        ("run demo hi --allow read,exec", 2, '"exec" is no kind of tool call'),
        ("run demo hi --allow ''", 2, "no kind of tool call"),
        ("run demo --allow write", 2, "write --allow all"),
        ("run demo hi --resume ''", 2, "no session"),
        ("sessions --store sqlite:///x", 2, "path of a SQLite file"),
        ("offers demo --cwd /", 2, "Add --refresh"),
        ("run demo hi --timeout 5", 2, "like turn=600"),
        ("check", 2, "Name a RUNTIME"),
        ('check --command "a \'b"', 2, "No closing quotation"),
        ("check --command no-such-agent", 4, "not found"),
        ("replay no-such-file", 2, "Cannot read"),
    ],
)
def test_a_mistake_is_named(cli, arguments, status, words):
    result = cli(*shlex.split(arguments))
    assert (result.exit_code, words in result.stderr, result.stdout) == (status, True, "")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
@pytest.mark.parametrize("step", STEPS)
def test_a_signal_at_any_step_stops_the_agent(scripted, step, stop):
    agent = hanging_at(scripted, step)
    arguments = f"run ping {PINS} --mode plan --timeout shutdown=0.5 --timeout settle=0".split()
    done = interrupted(
        [*COMMAND, *arguments, "--command", agent.command], lambda: agent.noted("hanging"), stop
    )
    assert (done.returncode, done.stderr, agent.survivors()) == (128 + stop, "", [])


def test_a_closed_pipe_ends_the_run_quietly(scripted):
    agent = scripted(agents.Floods, count=10**8)
    argv = [*COMMAND, "run", "ping", "--command", agent.command, *QUICK.split()]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(4) == b"0 1 "
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_a_session_that_ran_on_a_command_never_resumes_on_the_kinds_own(cli, agent):
    ran = cli("check", "demo", "--command", agent.command, "--json")
    id = json.loads(ran.stdout)["record"]["id"]
    assert "Give --command" in cli("run", "--resume", id, "again").stderr
    assert cli("run", "--resume", id, "again", "--command", agent.command).stdout == "pong\n"


def test_ctrl_c_before_the_agent_is_spawned_exits_130(cli, configure, agent, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("anyio.run", interrupt)
    configure(agent)
    assert (cli("run", "scripted", "ping").exit_code, agent.entries()) == (130, [])


def test_a_signal_does_not_wait_for_a_locked_store(scripted, tmp_path):
    agent = scripted(agents.WaitsForCancel)
    argv = [sys.executable, "-m", "acp_session", "run", "--command", agent.command, "ping"]
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as other:

        def lock_in_the_turn():
            return "session/prompt" in agent.methods and other.execute("BEGIN IMMEDIATE")

        done = interrupted([*argv, "--store", tmp_path / "db"], lock_in_the_turn, signal.SIGTERM)
    assert done.returncode == 143
