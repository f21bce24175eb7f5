"""The calls that the library makes by itself, which a recording may lack or have more of."""

from acp_session.protocol.base import Json, dig, objects
from acp_session.protocol.requests import OUR_META_KEY

_VALUE_KEYS = {
    "session/set_config_option": "value",
    "session/set_model": "modelId",
    "session/set_mode": "modeId",
}


class OwnCalls:
    """Follows the options of a replayed agent, so as to answer such a call in its place."""

    def __init__(self) -> None:
        self._options: dict[str, list[Json]] = {}
        self._set_before: dict[tuple[str, str], object] = {}
        self._session_of_call: dict[str, str] = {}

    def note_client(self, message: Json) -> None:
        session = str(dig(message, "params", "sessionId"))
        if "method" in message:
            self._session_of_call[repr(message.get("id"))] = session
        if (method := message.get("method")) in _VALUE_KEYS:
            value = dig(message, "params", _VALUE_KEYS[method])
            self._set_before[session, _setting(message)] = value

    def note_agent(self, message: Json) -> None:
        if "method" in message:
            session, said = dig(message, "params", "sessionId"), dig(message, "params", "update")
        else:
            said = message.get("result")
            session = dig(said, "sessionId") or self._session_of_call.get(repr(message.get("id")))
        if isinstance(options := dig(said, "configOptions"), list):
            self._options[str(session)] = objects(options)

    def is_own(self, message: Json) -> bool:
        """Whether it is marked as ours, or sets an option again to the value that it has."""
        if dig(message, "params", "_meta", OUR_META_KEY, "own"):
            return True
        if (method := message.get("method")) not in _VALUE_KEYS:
            return False
        key = str(dig(message, "params", "sessionId")), _setting(message)
        reported = [o.get("currentValue") for o in self._listed(message) if o.get("id") == key[1]]
        value = dig(message, "params", _VALUE_KEYS[method])
        return key in self._set_before and [value] == (reported or [self._set_before[key]])

    def answer(self, message: Json) -> Json:
        """An answer that tells the client nothing new."""
        result = {}
        if message["method"] == "session/set_config_option" and (listed := self._listed(message)):
            change = {"currentValue": dig(message, "params", "value")}
            changed = [o | change if o.get("id") == _setting(message) else o for o in listed]
            result["configOptions"] = changed
        return {"jsonrpc": "2.0", "id": message.get("id"), "result": result}

    def _listed(self, message: Json) -> list[Json]:
        return self._options.get(str(dig(message, "params", "sessionId")), [])


def _setting(message: Json) -> str:
    return str(dig(message, "params", "configId") or message["method"])
