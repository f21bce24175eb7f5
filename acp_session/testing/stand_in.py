"""An agent made of a set of offers. It runs no model, and says so."""

import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from acp_session.negotiation.runtimes import kind_of
from acp_session.protocol.base import Json
from acp_session.values.offers import EffortOffer, ModelOffer, Offers
from acp_session.values.runtime import RuntimeConfig
from acp_session.version import VERSION

WAIT_PROMPT = "wait"

_MODES = {"agent": "Agent", "read-only": "Read-only", "agent-full-access": "Full access"}
_CATEGORIES = {"model": "model", "effort": "thought_level", "mode": "mode"}
_GREETING = {
    "protocolVersion": 1,
    "agentInfo": {"name": "acp-session stand-in", "version": VERSION},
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

    `received` holds every message that it got, and `prompts` what each turn would have run on.
    As Codex does, it forgets its settings on resume. The prompt "wait" runs until it is cancelled.
    """

    def __init__(
        self, offers: Offers | Mapping[str, Sequence[str]], *, reply: str | None = None
    ) -> None:
        self.received: list[Json] = []
        self.prompts: list[Prompted] = []
        self._offers = offers if isinstance(offers, Offers) else _from_mapping(offers)
        self._reply = reply
        self._modes = dict(_MODES)
        self._sessions: dict[str, dict[str, str]] = {}
        self._waiting: dict[str, Any] = {}

    def runtime(self, **fields: Any) -> RuntimeConfig:
        """A configuration that runs it in this process. `fields` are `RuntimeConfig`'s."""
        defaults: Json = {
            "name": self._offers.configuration or "stand-in",
            "kind": self._offers.kind,
        }
        runtime = RuntimeConfig(in_process=self.respond, **defaults | fields)
        if (kind := kind_of(runtime)) and kind.full_access_mode:
            self._modes.setdefault(kind.full_access_mode, kind.full_access_mode)
        return runtime

    def respond(self, message: Json) -> list[Json]:
        """What it sends on getting a message."""
        self.received.append(message)
        return [{"jsonrpc": "2.0", **sent} for sent in self._respond(message)]

    def _respond(self, message: Json) -> list[Json]:
        id, method, params = message.get("id"), message.get("method"), message.get("params") or {}
        session = params.get("sessionId") or str(uuid.uuid4())
        result: Json
        if method == "session/cancel" and session in self._waiting:
            return [{"id": self._waiting.pop(session), "result": {"stopReason": "cancelled"}}]
        if id is None or method is None:
            return []
        if method == "initialize":
            result = _GREETING
        elif method in ("session/new", "session/resume"):
            self._sessions[session] = {}
            result = {"sessionId": session, "configOptions": self._options(session)}
        elif method not in ("session/set_config_option", "session/prompt", "session/close"):
            return [_error(id, -32601, "Method not found")]
        elif session not in self._sessions:
            return [_error(id, -32002, "Session not found")]
        elif method == "session/prompt":
            return self._turn(id, session, params["prompt"])
        elif method == "session/close":
            del self._sessions[session]
            result = {}
        elif params["value"] in self._values(session, params["configId"]):
            self._sessions[session][params["configId"]] = params["value"]
            result = {"configOptions": self._options(session)}
        else:
            return [_error(id, -32602, "Invalid params")]
        return [{"id": id, "result": result}]

    def _values(self, session: str, option: str) -> dict[str, str]:
        if option == "model":
            return {model.id: model.name for model in self._offers.models}
        if option == "effort":
            model = self._offers.model(self._sessions[session].get("model", ""))
            return {effort.id: effort.name for effort in (model.efforts if model else ()) or ()}
        return self._modes if option == "mode" else {}

    def _options(self, session: str) -> list[Json]:
        """Lists the options, and resets each whose value is not on offer."""
        state, options = self._sessions[session], []
        for option, category in _CATEGORIES.items():
            if not (values := self._values(session, option)):
                state.pop(option, None)
                continue
            if state.get(option) not in values:
                state[option] = next(iter(values))
            options.append(
                {
                    "id": option,
                    "name": option.title(),
                    "category": category,
                    "type": "select",
                    "currentValue": state[option],
                    "options": [{"value": id, "name": name} for id, name in values.items()],
                }
            )
        return options

    def _turn(self, id: Any, session: str, blocks: list[Json]) -> list[Json]:
        text = "".join(block.get("text", "") for block in blocks)
        turn = Prompted(text, *map(self._sessions[session].get, _CATEGORIES))
        self.prompts.append(turn)
        reply = self._reply
        if reply is None:
            effort = f" at effort {turn.effort}" if turn.effort else ""
            reply = f"I am a stand-in, and no model ran. I was set to {turn.model}{effort}."
        sent = [_chunk(session, word) for word in re.findall(r"\S+\s*|\s+", reply)]
        if text == WAIT_PROMPT:
            self._waiting[session] = id
            return sent
        return [*sent, {"id": id, "result": {"stopReason": "end_turn"}}]


def _from_mapping(efforts: Mapping[str, Sequence[str]]) -> Offers:
    if any(isinstance(its, str) for its in efforts.values()):
        raise TypeError("A model's efforts are a list, not one string.")
    return Offers(
        models=tuple(
            ModelOffer(id=model, name=model, efforts=tuple(EffortOffer(id=e, name=e) for e in its))
            for model, its in efforts.items()
        )
    )


def _chunk(session: str, text: str) -> Json:
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    return {"method": "session/update", "params": {"sessionId": session, "update": update}}


def _error(id: Any, code: int, message: str) -> Json:
    return {"id": id, "error": {"code": code, "message": message}}
