"""Masks known secrets in whatever we write or raise."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, unquote

from acp_session.values.context import McpServer

MASK = "[masked]"

# Masking a shorter value would blank out ordinary words and numbers wherever they stand.
_SHORTEST_NAMED = 4
_SHORTEST_UNNAMED = 8
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|passphrase|credential|authorization|cookie)s?($|[_-])"
    r"|(^|[_-])(auth|pass|pat|headers)$",
    re.IGNORECASE,
)
_COUNT_OR_SWITCH = re.compile(r".*(tokens=\d+|=true|=false)", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)([^\s/]{1,1024})(?=@)")
_ASSIGNMENT = re.compile(r"""([\w-]{1,64})["']?\s*[=:]\s*["']?(?=([^\s"'&,]+))""")
_CREDENTIAL = re.compile(r"\b(?:bearer|basic|token) +(\S+)", re.IGNORECASE)


class Secrets:
    """The values to mask. A password in a URL is masked even if it was never learned."""

    def __init__(self) -> None:
        self._longest_first: list[str] = []
        self._as_json: list[bytes] = [b"://"]

    @property
    def longest(self) -> int:
        return len(self._longest_first[0]) if self._longest_first else 0

    def learn_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            self._learn(name, value)

    def learn_arguments(self, arguments: Iterable[str]) -> None:
        """Finds `NAME=value` and `--api-key value` in a command line."""
        flag = ""
        for argument in arguments:
            self._learn("" if argument.startswith("-") else flag, argument)
            flag = argument if argument.startswith("-") and "=" not in argument else ""

    def learn_json(self, value: Any, name: str = "") -> None:
        """Finds the secrets in what a caller sends, by the keys that they stand under."""
        if isinstance(value, str):
            self._learn(name, value)
        elif isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                self.learn_json(item, key if isinstance(key, str) else name)

    def learn_server(self, server: McpServer) -> None:
        for values in (server.env, server.headers):
            self.learn_variables(values)
            self._add(values.values(), _SHORTEST_UNNAMED)
        self.learn_arguments([*server.args, server.url or ""])

    def mask(self, text: str) -> str:
        for secret in self._longest_first:
            text = text.replace(secret, MASK)
        return _URL_PASSWORD.sub(rf"\1{MASK}", text)

    def mask_json(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, dict):
            return {self.mask(key): self.mask_json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.mask_json(item) for item in value]
        return value

    def may_be_in(self, encoded_json: bytes) -> bool:
        return any(needle in encoded_json for needle in self._as_json)

    def _learn(self, name: str, value: str) -> None:
        found = [password for _, password in _URL_PASSWORD.findall(value)]
        found += [unquote(password) for password in found]
        found += _CREDENTIAL.findall(value)
        for key, text in [(name, value.strip()), *_ASSIGNMENT.findall(value)]:
            if _SECRET_NAME.search(key) and not _COUNT_OR_SWITCH.fullmatch(f"{key}={text}"):
                found.append(text)
        self._add(found, _SHORTEST_NAMED)

    def _add(self, values: Iterable[str], shortest: int) -> None:
        for value in (value for value in values if len(value) >= shortest):
            # Agents print their configuration as JSON, and put values in URLs.
            spellings = {value, _in_json(value), json.dumps(value)[1:-1]}
            spellings.add(quote(value, safe="", errors="replace"))
            for spelling in spellings.difference(self._longest_first):
                self._longest_first.append(spelling)
                self._as_json.append(_in_json(spelling).encode(errors="replace"))
        self._longest_first.sort(key=len, reverse=True)


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
