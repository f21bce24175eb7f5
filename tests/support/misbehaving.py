"""Scripted agents that do what agents do in the field. Each runs as a real subprocess."""

import json
import os
import signal
import sys
import time

from tests.support.scripted import CHOICES, MODES, Scripted, select

# A turn that did not succeed

SYSTEM_ERROR = {"codex": {"threadStatus": {"type": "systemError"}}}


class FailsOnlyInMeta(Scripted):
    def turn(self):
        self.update("session_info_update", _meta=SYSTEM_ERROR)
        self.say("400: no such model")
        self.end()


class FailsInData(Scripted):
    data = "quota exhausted"

    def turn(self):
        self.say("so far")
        self.fail(-32603, "Internal error", data=self.data)


class WaitsForCancel(Scripted):
    then = "cancelled"

    def turn(self):
        self.say("working")
        if self.turns == 1:
            self.until("session/cancel")
        if self.turns > 1:
            self.end()
        elif isinstance(self.then, int):
            self.fail(self.then, "Aborted")
        else:
            self.end(self.then)


class Stops(Scripted):
    result = {"stopReason": "max_tokens"}

    def turn(self):
        self.update("tool_call", toolCallId="done", title="Read")
        self.update("tool_call_update", toolCallId="done", status="completed")
        self.update("tool_call_update", toolCallId="done", title="A late word")
        if self.turns == 1:
            self.update("tool_call", toolCallId="open", title="Build", kind="execute")
        self.update("usage_update", used=1, size=9, cost={"amount": 0.5, "currency": "USD"})
        self.answer(self.result)


class WritesAllAtOnce(Scripted):
    def turn(self):
        result = self.line(id=self.id, result={"stopReason": "end_turn"})
        self.write(self.chunk_line("po") + self.chunk_line("ng") + result)


class TrailsItsResult(Scripted):
    delay, count, fails = 0.1, 1, False

    def turn(self):
        self.say("po", messageId=f"5f3a-{self.turns}")
        self.end()
        time.sleep(self.delay)
        for _ in range(self.count):
            self.say("ng", messageId=f"5f3a-{self.turns}")
        if self.fails:
            self.update("session_info_update", _meta=SYSTEM_ERROR)
        self.note({"trailed": self.turns})


class SaysMessages(Scripted):
    """Each turn's message ids are given, and each message's text is its id."""

    def turn(self):
        for id in self.ids[self.turns - 1]:
            self.say(id, messageId=id)
        self.end()


class ReplaysHistory(Scripted):
    capabilities = {"loadSession": True}

    def load(self):
        self.say("history")
        self.resume()


# Options


class Untidy(Scripted):
    def options(self):
        model, *rest = super().options()
        entries = [entry | {"description": None} for entry in model["options"]]
        model["options"] = [
            {"group": "a", "name": "A", "options": entries},
            {"group": "b", "name": "B", "options": entries[:1]},
        ]
        odd = [
            {"id": "heat", "type": "slider", "category": "model"},
            {"name": 1},
            None,
            {"id": "x", "options": 3},
        ]
        return [*odd, model, *rest]


class TwoOfEach(Scripted):
    backwards = False

    def options(self):
        options = [
            select("provider", "model", ["large", "other"], "other"),
            select("thinking", "thought_level", ["on", "off"], "on"),
            *super().options(),
        ]
        return options[::-1] if self.backwards else options


class Uncategorized(Scripted):
    names = {"effort": "thinking"}

    def apply(self):
        ids = {name: id for id, name in self.names.items()}
        self.state[ids.get(self.params["configId"], self.params["configId"])] = self.params["value"]

    def options(self):
        return [
            o | {"category": None, "id": self.names.get(o["id"], o["id"])}
            for o in super().options()
        ]


class StaysPut(Scripted):
    def apply(self):
        pass


class SwitchesModelWithEffort(Scripted):
    def apply(self):
        super().apply()
        if self.params["configId"] == "effort":
            self.state["model"] = "small"


class RefusesWhatItOffers(Scripted):
    refused = ["large"]

    def set_config_option(self):
        if self.params["value"] in self.refused:
            self.fail(-32602, "Invalid params", data="not in your plan")
        else:
            super().set_config_option()


class ReportsLater(Scripted):
    reports = True

    def set_config_option(self):
        self.apply()
        self.answer({})
        if self.reports:
            time.sleep(0.02)
            self.report()


class ListsLater(Scripted):
    def new(self):
        self.session = "s1"
        self.answer({"sessionId": "s1"})
        time.sleep(0.05)
        self.report()


class ResumesSilently(Scripted):
    result = None

    def resume(self):
        self.answer(self.result)


class HasNoOptions(Scripted):
    def options(self):
        return []


class OffersPlenty(Scripted):
    efforts = {f"vendor/model-{number}": [] for number in range(1100)}


class SpeaksBeforeAnswering(Scripted):
    count, size = 3, 0

    def new(self):
        self.session = "s1"
        self.write(b"".join(self.chunk_line(str(n) + "x" * self.size) for n in range(self.count)))
        super().new()


class HasOnlyOldLists(Scripted):
    def new(self):
        self.answer(
            {
                "sessionId": "s1",
                "models": {
                    "currentModelId": "small",
                    "availableModels": [{"modelId": m, "name": m} for m in self.efforts],
                },
                "modes": {
                    "currentModeId": "ask",
                    "availableModes": [{"id": m, "name": m} for m in MODES],
                },
            }
        )

    def resume(self):
        self.answer({})

    def set_model(self):
        self.answer({})

    set_mode = set_model


# Drift


class Echoes(Scripted):
    def set_config_option(self):
        super().set_config_option()
        self.report()


class Drifts(Scripted):
    """In its first turn, or just after it, one setting moves."""

    to, when = {"model": "small"}, "during"

    def turn(self):
        if self.turns > 1:
            super().turn()
            return
        self.say("pong")
        ending = self.line(id=self.id, result={"stopReason": "end_turn"})
        self.state.update(self.to)
        report = self.update_line("config_option_update", configOptions=self.options())
        self.write(report + ending if self.when == "during" else ending + report)


class ReportsAfterEachTurn(Scripted):
    def turn(self):
        super().turn()
        self.report()


class ChangesAfterATurn(Scripted):
    def turn(self):
        super().turn()
        time.sleep(0.1)
        self.update("current_mode_update", currentModeId="plan")


class Reroutes(Scripted):
    by_notice = True

    def turn(self):
        if self.turns == 1 and self.by_notice:
            self.update(
                "notice",
                severity="info",
                title="Model rerouted",
                description="Switched from large to small (risk).",
            )
        elif self.turns == 1:
            text = "Model rerouted from large to small (risk).\n\n"
            self.update("agent_thought_chunk", content={"type": "text", "text": text})
        super().turn()


# The byte stream


class SendsAwkwardBytes(Scripted):
    def turn(self):
        self.say("x" * 10_000_000)
        line = self.chunk_line("é").replace(b"\\u00e9", "é".encode()).replace(b"\n", b"\r\n")
        cut = line.index("é".encode()) + 1
        self.write(line[:cut])
        time.sleep(0.02)
        self.write(line[cut:])
        self.end()


class Chatters(Scripted):
    def answer(self, result):
        log = json.dumps({"id": self.id, "result": "a log line"}).encode()
        self.write(b'Welcome!\n\n[1, 2]\n"text"\n{"cut": \n\xff\xfe\n' + log + b"\n")
        super().answer(result)


class SendsEscapes(Scripted):
    def write(self, data):
        super().write(b"Loading...\r\x1b]0;{title}\x07\x1b[2K" + data)


class Says(Scripted):
    texts = ["pong"]

    def turn(self):
        for text in self.texts:
            self.say(text)
        self.end()


class FloodsStderr(Scripted):
    def turn(self):
        sys.stderr.write("x" * 5_000_000 + "the last words")
        sys.exit(3)


class CannotReadThePrompt(Scripted):
    def turn(self):
        self.write(self.line(id=None, error={"code": -32700, "message": "Parse error"}))


class SendsOddUpdates(Scripted):
    def turn(self):
        self.update("weather", sky="clear")
        self.update("usage_update", used=None, size=5)
        self.write(self.line(method="session/update", params=None) + self.line(method="_x/y"))
        super().turn()


class NeverEndsALine(Scripted):
    def turn(self):
        for _ in range(600):
            self.write(b"x" * 2**20)


class NestsDeeply(Scripted):
    def turn(self):
        self.write(self.chunk_line("@").replace(b'"@"', b"[" * 10_000 + b"]" * 10_000))
        super().turn()


class Floods(Scripted):
    count = 20_000

    def turn(self):
        template = self.chunk_line("%d ")
        for start in range(0, self.count, 1000):
            self.write(b"".join(template % n for n in range(start, start + 1000)))
        self.note({"flooded": True})
        self.end()


class FloodsTwoSessions(Scripted):
    def turn(self):
        second = self.until("session/prompt")
        for self.session in ("s1", "s2"):
            self.write(self.chunk_line("x") * 3000)
        time.sleep(0.3)
        self.end()
        self.id = second["id"]
        self.end()


class WaitsOnUs(Scripted):
    """After its first chunk, it can go on only once we read or answer."""

    by = "stdout"

    def turn(self):
        self.say("working")
        time.sleep(0.1)
        if self.by == "stdout":
            self.say("x" * 3_000_000)
        elif self.by == "stderr":
            print("x" * 3_000_000, file=sys.stderr, flush=True)
        else:
            self.write(self.line(id="r1", method="fs/read_text_file", params={"path": "/x"}))
            self.until()
        self.end()


# Requests to us


class CallsUs(Scripted):
    def turn(self):
        for id in ("a-string", self.id, None):
            self.write(self.line(id=id, method="fs/read_text_file", params={"path": "/x"}))
            self.until()
        self.write(self.line(id=7, method="session/request_permission", params={"options": 1}))
        self.until()
        super().turn()


class Asks(Scripted):
    choices, if_refused = CHOICES, "end_turn"

    def turn(self):
        self.update(
            "tool_call", toolCallId="t1", title="Run", kind="execute", rawInput={"cmd": "make"}
        )
        self.update("tool_call_update", toolCallId="t1", title="Run make", kind=None)
        self.ask(choices=self.choices)
        self.say("asked")
        allowed = self.until()["result"]["outcome"].get("optionId", "").startswith("allow")
        if allowed:
            self.update("tool_call_update", toolCallId="t1", status="completed")
        self.end("end_turn" if allowed else self.if_refused)


class Withdraws(Scripted):
    after, thinks = 0.1, 0

    def turn(self):
        self.ask()
        time.sleep(self.after)
        self.write(self.line(method="$/cancel_request", params={"requestId": "p1"}) * 2)
        self.until()
        time.sleep(self.thinks)
        super().turn()


class AsksManyAtOnce(Scripted):
    count = 3

    def turn(self):
        for id in range(self.count):
            self.ask(f"p{id}")
        for _ in range(self.count):
            self.until()
        super().turn()


class AsksLongAfterTheCancel(Scripted):
    def turn(self):
        self.until("session/cancel")
        time.sleep(0.4)
        self.ask()


class WorksBetweenTurns(Scripted):
    def turn(self):
        super().turn()
        self.ask()
        self.until()
        self.say("between")


# Life and death


class Exits(Scripted):
    at, leaves_child = "session/prompt", False

    def handle(self, message):
        if message.get("method") != self.at:
            super().handle(message)
            return
        if self.leaves_child and os.fork() == 0:
            time.sleep(60)
        print(f"out of memory at {self.at}", file=sys.stderr, flush=True)
        os._exit(7)


class ClosesItsOutput(Scripted):
    def turn(self):
        os.close(1)
        time.sleep(60)


class Hangs(Scripted):
    """It never answers the `nth` message with this method, but goes on reading."""

    at, nth = "session/prompt", 1

    def handle(self, message):
        self.nth -= message.get("method") == self.at
        if self.nth or message.get("method") != self.at:
            super().handle(message)
        else:
            self.note({"hanging": True})


class WaitsForPermission(Scripted):
    def turn(self):
        self.ask()
        self.note({"hanging": True})


class StopsReading(Scripted):
    def new(self):
        super().new()
        time.sleep(60)


class RunsALongTool(Scripted):
    content = None

    def turn(self):
        self.update("tool_call", toolCallId="t1", title="Build", content=self.content)
        time.sleep(1.2)
        self.update("tool_call_update", toolCallId="t1", status="completed", content=self.content)
        super().turn()


class Clings(Scripted):
    """Ignores EOF and SIGTERM, and so does its child."""

    capabilities = {}

    def serve(self):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork():
            super().serve()
        time.sleep(60)


class StopsItsToolSlowly(Scripted):
    """Its launcher goes at once. Its worker needs a moment to stop a tool in another group."""

    def initialize(self):
        ready, says_ready = os.pipe()
        if os.fork() == 0:
            if (tool := os.fork()) == 0:
                os.setsid()
                time.sleep(60)
                os._exit(0)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
            self.note({"tool": tool})
            os.write(says_ready, b".")
            signal.sigwait([signal.SIGTERM])
            time.sleep(0.2)
            os.kill(tool, signal.SIGKILL)
            os.waitpid(tool, 0)
            os._exit(0)
        os.read(ready, 1)
        super().initialize()


class SavesOnEof(Scripted):
    capabilities = {}

    def serve(self):
        super().serve()
        time.sleep(0.05)
        self.note({"saved": True})


class WantsSignIn(Scripted):
    at, signed_in = "session/new", False
    capabilities = {"sessionCapabilities": {"options": {}}}

    def handle(self, message):
        self.id, method = message.get("id"), message.get("method")
        if method == self.at and not self.signed_in:
            error = {"code": -32000, "message": "Authentication required"}
            self.write(self.chunk_line("") + self.line(id=self.id, error=error))
        elif method == "session/options":
            self.answer({"configOptions": self.options()})
        else:
            super().handle(message)

    def authenticate(self):
        self.signed_in = True
        self.answer({})


class NeverSignsIn(WantsSignIn):
    at = "session/prompt"

    def authenticate(self):
        pass


class Testifies(Scripted):
    """After each answer it says `word`, as a witness would, if it has one."""

    word = {"requests": [{"model": "large", "effort": "high"}], "gap": None}

    def end(self, reason="end_turn"):
        said = self.line(id=self.id, result={"stopReason": reason})
        if self.word:
            params = {"sessionId": self.session, **self.word}
            said += self.line(method="_acp-session/witness", params=params)
        self.write(said)


class CallsAToolAndWaits(Scripted):
    def turn(self):
        self.update("tool_call", toolCallId="t1", title="Run")
        self.until("session/cancel")
        self.end("cancelled")


class HasACollaborationMode(Scripted):
    """As Codex has. With `moves`, setting it also changes those settings."""

    moves = {}

    def apply(self):
        super().apply()
        if self.params["configId"] == "collaboration_mode":
            self.state.update(self.moves)

    def options(self):
        return [*super().options(), select("collaboration_mode", None, ["default"], "default")]


class KeepsACommandsModel(Scripted):
    """A slash command runs on another model, which the session keeps and does not report."""

    def turn(self):
        if self.params["prompt"][0]["text"].startswith("/"):
            self.state["model"] = "small"
        self.say(self.state["model"])
        self.end()


class LeavesARequestOpen(Scripted):
    """It says nothing in any later turn."""

    def turn(self):
        if self.turns == 1:
            self.ask()
            super().turn()


class Notifies(Scripted):
    count = 1

    def turn(self):
        self.write(b"".join(self.line(method="_x/y", params={"n": n}) for n in range(self.count)))
        super().turn()


class HasLookalikes(Scripted):
    efforts = Scripted.efforts | {"twin-a": [], "twin-b": []}


class HasLostTheSession(Scripted):
    error = [-32002, "Resource not found"]

    def resume(self):
        self.fail(*self.error)


class Leaks(Scripted):
    """Repeats its variables and its MCP servers wherever it can."""

    capabilities = {"mcpCapabilities": {"http": True}}
    exits = False

    def new(self):
        self.servers = self.params["mcpServers"]
        super().new()

    def turn(self):
        known = [os.environ[name] for name in ("MY_API_KEY", "HTTPS_PROXY")]
        known += [
            header["value"].split()[-1] for server in self.servers for header in server["headers"]
        ]
        text = " ".join([*known, known[1].split(":")[2].split("@")[0]])
        print(text, file=sys.stderr, flush=True)
        self.write(f"debug: {text}\n".encode())
        self.update("tool_call", toolCallId="t1", title=text, rawInput={text: [text]})
        self.say(text)
        if self.exits:
            sys.exit(1)
        self.fail(-32603, text, data={"detail": text})


# Pins that an agent gets round


class IsServedBy(Scripted):
    model = "claude-haiku-5-5"

    def options(self):
        model, *rest = super().options()
        names = {"small": "Haiku 5.5", "large": "Opus 5.5", "default": "Default"}
        model["options"] = [{"value": id, "name": name} for id, name in names.items()]
        return [model, *rest]

    def turn(self):
        self.update("usage_update", used=1, size=9, _meta={"_claude/model": self.model})
        super().turn()


class SaysItSwitched(HasOnlyOldLists):
    def turn(self):
        if self.turns == 1:
            update = {"sessionUpdate": "model_auto_switched", "new_model_id": "small"}
            params = {"sessionId": self.session, "update": update}
            self.write(self.line(method="_x.ai/session_notification", params=params))
        super().turn()


class HasAThinkingSwitch(Scripted):
    def options(self):
        now = self.state.setdefault("thinking", "false")
        return [select("thinking", "thought_level", ["false", "true"], now), *super().options()]


class ListsTheEffortLater(Scripted):
    def set_config_option(self):
        self.apply()
        is_late = self.params["configId"] == "model"
        listed = [o for o in self.options() if not (is_late and o["id"] == "effort")]
        self.answer({"configOptions": listed})
        time.sleep(0.05)
        self.report()


class HasProviders(Scripted):
    def options(self):
        now = self.state.setdefault("provider", "north")
        self.efforts = {"small": []} if now == "north" else Scripted.efforts
        return [select("provider", "model", ["north", "south"], now), *super().options()]


class ListsEffortsAsModes(Scripted):
    def options(self):
        model, effort, *_ = super().options()
        return [model, effort, effort | {"id": "mode", "category": "mode"}]

    def turn(self):
        self.update("current_mode_update", currentModeId="medium")
        super().turn()


class Delegates(Scripted):
    def turn(self):
        parent = self.session
        self.update("subagent_update", sessionId="child")
        self.session = "child"
        self.report()
        self.say("the child's words")
        self.update("tool_call", toolCallId="t1", title="Run", kind="execute")
        self.ask()
        self.until()
        self.session = parent
        super().turn()


class Plays(Scripted):
    """Its turn is a list of steps, each a method's name with its arguments and keywords."""

    steps = []

    def turn(self):
        for name, *arguments in self.steps:
            keywords = arguments.pop() if arguments and isinstance(arguments[-1], dict) else {}
            getattr(self, name)(*arguments, **keywords)

    def call(self, method, **params):
        self.write(self.line(id="r1", method=method, params=params))
        self.until()

    def pause(self, seconds):
        time.sleep(seconds)

    def notify(self, method, **params):
        self.write(self.line(method=method, params=params))

    def authenticate(self):
        self.answer({})


class KeepsALog(Plays, IsServedBy):
    """`script` has the steps of each turn, which may write files under its home."""

    session_id = "0123-4567-89ab"

    def new(self):
        self.session = self.session_id
        self.answer({"sessionId": self.session, "configOptions": self.options()})

    def turn(self):
        self.steps = [list(step) for step in self.script[self.turns - 1]]
        super().turn()

    def append(self, name, text, mode="a"):
        path = f"{os.environ['HOME']}/{name}"
        os.makedirs(path.rpartition("/")[0], exist_ok=True)  # noqa: PTH103
        with open(path, mode, newline="") as file:  # noqa: PTH123
            file.write(text)

    def replace(self, name, text):
        self.append(name, text, "w")

    def pad(self, name, size):
        self.append(name, json.dumps({"role": "assistant", "output": "x" * size}) + "\n")


class Detaches(Scripted):
    """Starts a tool with no variables, in a session of its own, that may ignore SIGTERM."""

    stubborn = False

    def turn(self):
        if os.fork() == 0:
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_IGN if self.stubborn else signal.SIG_DFL)
            if os.fork() == 0:
                os.closerange(0, 3)
                os.execve("/bin/sh", ["sh", "-c", "sleep 60; true", self.log.name], {})
            os._exit(0)
        os.wait()
        super().turn()


class DetachesAndStopsReading(Detaches):
    def turn(self):
        super().turn()
        time.sleep(60)


class LearnsItsModelsLate(Scripted):
    efforts = {"small": []}

    def apply(self):
        self.efforts = Scripted.efforts
        super().apply()


class PrintsABanner(Scripted):
    def new(self):
        super().new()
        time.sleep(0.05)
        self.say("Welcome!")


class ResumesAGhost(Scripted):
    result = {}

    def resume(self):
        self.answer(self.result)

    load = resume


class SavesItsDefaults(Scripted):
    def apply(self):
        super().apply()
        from pathlib import Path  # here, since it would slow the start of every other agent

        home = Path(os.environ["VIBE_HOME"])
        self.note({"read": [(home / name).read_text() for name in ("config.toml", "AGENTS.md")]})
        for name in ("config.toml", "logs/session", "trusted.toml"):
            (home / name).write_text("the agent's")


class ResolvesAliases(Scripted):
    def apply(self):
        self.state["model"] = self.becomes


class RunsThePrompt(Scripted):
    def turn(self):
        os.system(f"({self.params['prompt'][0]['text']}) </dev/null >&2")
        super().turn()


class AsksByOption(Scripted):
    def options(self):
        now = self.state.setdefault("allow_all", "off")
        return [*super().options(), select("allow_all", "permissions", ["on", "off"], now)]


# Under strain


class AnswersASetLate(Scripted):
    """It answers the set of `late` only in the middle of the next turn."""

    late, with_options = "small", True

    def set_config_option(self):
        if self.params["value"] == self.late:
            self.owed = self.id, self.params
            self.note({"hanging": True})
        else:
            super().set_config_option()

    def turn(self):
        prompt, (self.id, self.params) = self.id, self.owed
        self.apply()
        self.answer({"configOptions": self.options()} if self.with_options else {})
        self.id = prompt
        super().turn()


class SpeaksBetweenTurns(Floods):
    later = 1

    def turn(self):
        if self.turns > 1:
            super().turn()
            return
        Scripted.turn(self)
        time.sleep(0.1)
        self.write(self.chunk_line("later") * self.later)
        self.note({"spoke": True})


class EndsACancelSlowly(WaitsForCancel):
    def until(self, method=None):
        super().until(method)
        time.sleep(0.4)


class PrintsForAnEarlierSession(Scripted):
    count, size = 20_000, 0

    def new(self):
        if self.sessions:
            self.write(self.chunk_line("x" * self.size) * self.count)
        super().new()


class StreamsToTwo(Scripted):
    """The first session gets a small chunk in each write, and the second a large one."""

    def turn(self):
        second = self.until("session/prompt")
        for _ in range(40):
            self.session = "s1"
            small = self.chunk_line("x")
            self.session = "s2"
            self.write(small + self.chunk_line("x" * 100_000))
        self.end()
        self.id = second["id"]
        self.end()


class AsksOnTheCancel(Scripted):
    drifts = False

    def turn(self):
        if self.drifts:
            self.state["model"] = "small"
            self.report()
        self.until("session/cancel")
        self.ask()
        self.until()
        self.end("cancelled")


class Dawdles(Drifts):
    """It takes a while over the `nth` message with this method."""

    at, nth, when, noise = "session/new", 1, "after", 0

    def handle(self, message):
        self.nth -= message.get("method") == self.at
        if not self.nth and message.get("method") == self.at:
            self.note({"hanging": True})
            time.sleep(0.3)
            self.write(b" " * self.noise)
        super().handle(message)
        self.note({"handled": message.get("method")})


class GivesOneId(Scripted):
    def new(self):
        self.sessions.clear()
        super().new()


class CutsASecret(Scripted):
    """Fills stderr so that the part that is kept starts inside its key."""

    def turn(self):
        sys.stderr.write(os.environ["MY_API_KEY"] + " " * (self.kept - 10))
        sys.exit(1)


class NeverReadsAnswers(Scripted):
    def turn(self):
        self.write(self.line(id="x" * 10_000, method="unknown") * 200)
        time.sleep(60)


class SendsLargeChunks(Scripted):
    def turn(self):
        for _ in range(12):
            self.say("x" * 2**20)
        self.note({"flooded": True})
        self.end()


class LeavesAnOrphan(Scripted):
    def turn(self):
        if os.fork() == 0:
            time.sleep(60)
        super().turn()


def main():
    name, log, given = sys.argv[1:]
    with open(log, "ab", buffering=0) as file:  # noqa: PTH123
        globals()[name](file, **json.loads(given)).serve()
