"""An agent made of a set of offers and a script. It runs no model, and says so."""

import uuid
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from acp_session.dialects import dialect_at_launch
from acp_session.dialects.demo import Demo
from acp_session.dialects.signs import Covered, Logged
from acp_session.dialects.testimony import testimony
from acp_session.negotiation.providers import switched_off
from acp_session.negotiation.runtimes import kind_of
from acp_session.protocol.base import Json
from acp_session.protocol.options import spell
from acp_session.protocol.requests import STEER_METHOD
from acp_session.testing.script import Playing, Refusal, ScriptedTurn, Step
from acp_session.values.kinds import Kind
from acp_session.values.offers import EffortOffer, ModelOffer, Offers
from acp_session.values.runtime import RuntimeConfig
from acp_session.version import VERSION

_CATEGORIES = {"model": "model", "effort": "thought_level", "mode": "mode"}
_GREETING = {
    "protocolVersion": 1,
    "agentInfo": {"name": "acp-session stand-in", "version": VERSION},
    "_meta": {"steering": {"supported": True}},
    "agentCapabilities": {
        "promptCapabilities": {"image": True, "audio": True, "embeddedContext": True},
        "mcpCapabilities": {"http": True, "sse": True},
        "sessionCapabilities": {
            "additionalDirectories": {},
            "close": {},
            "resume": {},
            "systemPrompt": {"mode": {"override": {}}},
        },
    },
}


def demo_offers() -> Offers:
    """The models and efforts of the `demo` kind, as recorded from Codex."""
    return Offers.model_validate_json(Path(__file__).with_name("demo_offers.json").read_bytes())


class Prompted(NamedTuple):
    """A prompt's text, and what the stand-in was set to when it came."""

    text: str
    model: str | None
    effort: str | None
    mode: str | None


class StandIn:
    """Offers `offers` (or `{model: [effort, ...]}`), and answers each prompt with `reply`.

    `script` has a list of `Step`s for each of its first turns; or, as a dict, for those prompts.
    `received` holds every message that it got, `prompts` what each turn would have run on, and
    `answers` what its steps were told. As Codex does, it forgets its settings on resume. The prompt
    "wait" runs until it is cancelled or steered.
    """

    def __init__(
        self,
        offers: Offers | Mapping[str, Sequence[str]],
        *,
        reply: str | None = None,
        script: Sequence[Sequence[Step]] | Mapping[str, Sequence[Step]] = (),
    ) -> None:
        self.received: list[Json] = []
        self.prompts: list[Prompted] = []
        self.answers: list[Any] = []
        self._offers = offers if isinstance(offers, Offers) else _from_mapping(offers)
        self._reply = reply
        self._by_prompt = script if isinstance(script, Mapping) else {}
        self._in_order = deque(() if isinstance(script, Mapping) else script)
        if any(isinstance(turn, Step) for turn in (*self._in_order, *self._by_prompt.values())):
            raise TypeError("A script has a list of steps for each turn, as in [[Step.say(...)]].")
        self._other_options = _other_options(None)
        self._sessions: dict[str, dict[str, str]] = {}
        # By session: its turn, the steps to come, and the id of the request that they wait on.
        self._turns: dict[str, tuple[ScriptedTurn, Playing, Any]] = {}

    def runtime(self, **fields: Any) -> RuntimeConfig:
        """A configuration that runs it in this process. `fields` are `RuntimeConfig`'s."""
        config = RuntimeConfig(
            name=self._offers.configuration or "stand-in", kind=self._offers.kind
        )
        config = config.replace(in_process=self.respond, **fields)
        self._other_options = _other_options(kind_of(config))
        return config

    def respond(self, message: Json) -> Iterator[Json]:
        """What it sends on getting a message."""
        self.received.append(message)
        return ({"jsonrpc": "2.0", **sent} for sent in self._respond(message))

    def _respond(self, message: Json) -> Iterator[Json]:
        id, method, params = message.get("id"), message.get("method"), message.get("params") or {}
        session = params.get("sessionId") or str(uuid.uuid4())
        if method is None:
            for waiting in [s for s, (*_, request) in self._turns.items() if request == id]:
                yield from self._play(waiting, message)
        elif method == "session/cancel" and session in self._turns:
            yield from self._turns.pop(session)[0].end({"result": {"stopReason": "cancelled"}})
        elif method in (STEER_METHOD, "session/prompt") and session in self._turns:
            # A prompt steers a turn that has been answered, and whose background work goes on.
            self.answers.append(_text(params))
            yield {"id": id, "result": {"outcome": "injected", "stopReason": "end_turn"}}
            if self._turns[session][2] is None:
                yield from self._play(session, None)
        elif method == "session/prompt" and session in self._sessions:
            self.prompts.append(
                prompted := Prompted(_text(params), *map(self._sessions[session].get, _CATEGORIES))
            )
            settings, change = (
                Logged(prompted.model, prompted.effort),
                partial(self._change, session),
            )
            turn = ScriptedTurn(session, settings, change, self.answers, id)
            self._turns[session] = turn, self._turn(turn, self._steps_for(prompted)), None
            yield from self._play(session, None)
        elif id is not None:
            try:
                yield {"id": id, "result": self._result(method, session, params)}
            except Refusal as refusal:
                yield {"id": id, **_error(refusal)}

    def _result(self, method: str, session: str, params: Json) -> Json:
        if method == "initialize":
            return _GREETING
        if method in ("session/new", "session/resume"):
            self._sessions[session] = {}
            return {"sessionId": session, "configOptions": self._options(session)}
        if method not in (
            "session/set_config_option",
            "session/prompt",
            "session/close",
            STEER_METHOD,
        ):
            raise Refusal(-32601, "Method not found")
        if session not in self._sessions:
            raise Refusal(-32002, "Session not found")
        if method == "session/set_config_option":
            return {"configOptions": self._change(session, {params["configId"]: params["value"]})}
        if method == STEER_METHOD:
            return {"outcome": "promptRequired"}
        del self._sessions[session]
        return {}

    def _change(self, session: str, changes: Json) -> list[Json]:
        for option, value in changes.items():
            if value not in self._values(session, option):
                raise Refusal(-32602, f"Invalid params: it offers no {option} {value}")
            self._sessions[session][option] = value
        return self._options(session)

    def _values(self, session: str, option: str) -> dict[str, str]:
        if option == "model":
            return {model.id: model.name for model in self._offers.models}
        if option == "effort":
            model = self._offers.model(self._sessions[session].get("model", ""))
            return {effort.id: effort.name for effort in (model.efforts if model else ()) or ()}
        return {value: value for value in self._other_options.get(option, ())}

    def _options(self, session: str) -> list[Json]:
        """Lists the options, and resets each whose value is not on offer."""
        state, options = self._sessions[session], []
        for option in ("model", "effort", *self._other_options):
            if not (values := self._values(session, option)):
                state.pop(option, None)
                continue
            if state.get(option) not in values:
                state[option] = next(iter(values))
            options.append(
                {
                    "id": option,
                    "name": option.title(),
                    "category": _CATEGORIES.get(option),
                    "type": "select",
                    "currentValue": state[option],
                    "options": [{"value": id, "name": name} for id, name in values.items()],
                }
            )
        return options

    def _turn(self, turn: ScriptedTurn, steps: Sequence[Step]) -> Playing:
        yield testimony(turn.session_id, [turn.settings, Covered()])
        try:
            for step in steps:
                yield from step.play(turn)
        except Refusal as refusal:
            yield from turn.end(_error(refusal))
        else:
            yield from turn.end({"result": turn.result})

    def _steps_for(self, prompt: Prompted) -> Sequence[Step]:
        if self._in_order:
            return self._in_order.popleft()
        effort = f" at effort {prompt.effort}" if prompt.effort else ""
        about = f"I am a stand-in, and no model ran. I was set to {prompt.model}{effort}."
        usual = [Step.say(about if self._reply is None else self._reply)]
        return self._by_prompt.get(prompt.text, usual + [Step.stall()] * (prompt.text == "wait"))

    def _play(self, session: str, answer: Json | None) -> Iterator[Json]:
        """Goes on with a turn until it ends, stalls, or waits for an answer."""
        turn, steps, _ = self._turns.pop(session)
        with suppress(StopIteration):
            while (sent := steps.send(answer)) and not ("id" in sent and "method" in sent):
                answer = None
                yield sent
            self._turns[session] = turn, steps, sent and sent["id"]
            if sent:
                yield sent


def _other_options(kind: Kind | None) -> dict[str, Sequence[str]]:
    """The modes of the kind that it stands for, and any options that give that full access."""
    dialect = dialect_at_launch(kind, ())
    modes = (dialect if kind and kind.name == dialect.kind.name else Demo).quirks.modes
    if kind and kind.full_access_mode and kind.full_access_mode not in modes:
        modes += (kind.full_access_mode,)
    switches = (kind and kind.full_access_options) or {}
    return {"mode": modes} | {
        id: (spell(switched_off(on)), spell(on)) for id, on in switches.items()
    }


def _text(prompt: Json) -> str:
    return "".join(block.get("text", "") for block in prompt["prompt"])


def _from_mapping(efforts: Mapping[str, Sequence[str]]) -> Offers:
    if any(isinstance(its, str) for its in efforts.values()):
        raise TypeError("A model's efforts are a list, not one string.")
    return Offers(
        models=tuple(
            ModelOffer(id=model, name=model, efforts=tuple(EffortOffer(id=e, name=e) for e in its))
            for model, its in efforts.items()
        )
    )


def _error(refusal: Refusal) -> Json:
    return {"error": dict(zip(("code", "message", "data"), refusal.args, strict=False))}
