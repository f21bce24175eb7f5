"""A scripted agent that behaves well. `misbehaving.py` overrides it one fault at a time.

It uses only the standard library, so that it starts quickly and shares no code with the client.
"""

import json
import os
import sys

EFFORTS = {"small": ["low", "medium"], "large": ["low", "medium", "high", "xhigh"], "plain": []}
MODES = ["ask", "plan", "free"]
CHOICES = ["allow_once", "allow_always", "reject_once"]


def select(id, category, values, current):
    options = [{"value": value, "name": value.title()} for value in values]
    return {
        "id": id,
        "name": id,
        "category": category,
        "type": "select",
        "currentValue": current,
        "options": options,
    }


class Scripted:
    efforts = EFFORTS
    capabilities = {"sessionCapabilities": {"close": {}, "resume": {}}}
    version = 1
    reply = "pong"

    def __init__(self, log, **given):
        self.log = log
        self.sessions = {}
        self.session = None
        self.turns = 0
        self.__dict__ |= given

    def serve(self):
        self.note({"pid": os.getpid(), "environment": dict(os.environ), "cwd": os.getcwd()})  # noqa: PTH109
        while message := self.read():
            self.handle(message)

    def handle(self, message):
        if "method" in message:
            self.id, self.params = message.get("id"), message.get("params")
            self.session = self.params.get("sessionId", self.session)
            getattr(self, message["method"].removeprefix("session/"))()

    def note(self, what):
        self.log.write(json.dumps(what).encode() + b"\n")

    def read(self):
        if line := sys.stdin.buffer.readline():
            self.log.write(line)
            return json.loads(line)
        return None

    def write(self, data):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def line(self, **message):
        return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"

    def update_line(self, kind, /, **fields):
        update = {"sessionUpdate": kind, **fields}
        return self.line(
            method="session/update", params={"sessionId": self.session, "update": update}
        )

    def chunk_line(self, text, **fields):
        return self.update_line(
            "agent_message_chunk", content={"type": "text", "text": text}, **fields
        )

    def answer(self, result):
        self.write(self.line(id=self.id, result=result))

    def fail(self, code, message, **fields):
        self.write(self.line(id=self.id, error={"code": code, "message": message, **fields}))

    def update(self, kind, /, **fields):
        self.write(self.update_line(kind, **fields))

    def say(self, text, **fields):
        self.write(self.chunk_line(text, **fields))

    def end(self, reason="end_turn", **fields):
        self.answer({"stopReason": reason, **fields})

    def report(self):
        self.update("config_option_update", configOptions=self.options())

    def ask(self, id="p1", choices=CHOICES):
        options = [{"optionId": kind, "name": kind, "kind": kind} for kind in choices]
        params = {"sessionId": self.session, "toolCall": {"toolCallId": "t1"}, "options": options}
        self.write(self.line(id=id, method="session/request_permission", params=params))

    def until(self, method=None):
        """Reads on to a method, or to an answer."""
        while (message := self.read()) and message.get("method") != method:
            pass
        return message or sys.exit()

    @property
    def state(self):
        return self.sessions.setdefault(
            self.session, {"model": next(iter(self.efforts)), "mode": "ask", "fast": False}
        )

    def options(self):
        state = self.state
        options = [select("model", "model", self.efforts, state["model"])]
        if efforts := self.efforts.get(state["model"]):
            if state.get("effort") not in efforts:
                state["effort"] = efforts[0]
            options.append(select("effort", "thought_level", efforts, state["effort"]))
        fast = {"id": "fast", "name": "Fast", "type": "boolean", "currentValue": state["fast"]}
        return [*options, fast, select("mode", "mode", MODES, state["mode"])]

    def initialize(self):
        self.answer(
            {
                "protocolVersion": self.version,
                "agentInfo": {"name": "scripted", "version": "1.0"},
                "agentCapabilities": self.capabilities,
                "authMethods": [
                    {"id": "api-key", "name": "Key"},
                    {"id": "browser", "name": "Browser"},
                    {"id": "tui", "name": "Terminal", "type": "terminal"},
                ],
            }
        )

    def new(self):
        self.session = f"s{len(self.sessions) + 1}"
        self.answer({"sessionId": self.session, "configOptions": self.options()})

    def resume(self):
        self.answer({"configOptions": self.options()})

    def apply(self):
        self.state[self.params["configId"]] = self.params["value"]

    def set_config_option(self):
        self.apply()
        self.answer({"configOptions": self.options()})

    def prompt(self):
        self.turns += 1
        self.turn()

    def turn(self):
        self.say(self.reply)
        self.end()

    def cancel(self):
        pass

    def close(self):
        self.answer({})
