"""What a session is asked to be: the keywords, and the checks on them that need no process."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict, cast

from pydantic import ValidationError

from acp_session.client.answers import OnQuestion
from acp_session.client.connection import OnStep
from acp_session.client.permissions import Policy
from acp_session.client.updates import OnUpdate
from acp_session.dialects.base import Situation
from acp_session.errors import ConfigurationError, explain
from acp_session.log import Log
from acp_session.negotiation.resolving import resolve
from acp_session.negotiation.resuming import check_unchanged
from acp_session.negotiation.wanted import Wanted
from acp_session.protocol import requests
from acp_session.protocol.base import Json, merged
from acp_session.protocol.questions import QUESTION_CAPABILITY
from acp_session.store.base import Store, checked_labels
from acp_session.store.lineage import record_to_resume
from acp_session.transport.recorder import Location
from acp_session.values.context import Extensions, McpServer, SystemPrompt
from acp_session.values.kinds import DEFAULT_SETTLE
from acp_session.values.record import SessionRecord
from acp_session.values.roles import Engine, Exact, Role
from acp_session.values.runtime import RuntimeConfig, Timeouts

DEFAULT_TIMEOUTS = Timeouts()

_BYTE_TO_LETTER = b"abcdefghijklmnopqrstuvwxyz234567" * 8
_CHOICES = {
    "on_drift": ("fail", "record"),
    "on_unproven": ("record", "fail"),
    "subagents": ("record", "pinned"),
}


class SharedKeywords(TypedDict, total=False):
    """Given to `connect`, these are the defaults of the agent's sessions."""

    cwd: Location | None
    store: Store | None
    timeouts: Timeouts | None
    on_question: OnQuestion | None
    extensions: Extensions | None


class AgentKeywords(SharedKeywords, total=False):
    """What `connect` takes."""

    transcript: Location | None
    on_step: OnStep | None


class SessionKeywords(SharedKeywords, total=False):
    """What `Agent.open_session` takes."""

    model: str | Exact | None
    effort: str | Exact | None
    mode: str | Exact | None
    options: Mapping[str, str | bool] | None
    role: Role | None
    inherited: Engine | None
    resume: SessionRecord | str | None
    history: bool
    on_drift: Literal["fail", "record"]
    on_unproven: Literal["record", "fail"]
    subagents: Literal["record", "pinned"]
    system_prompt: str | SystemPrompt | None
    mcp_servers: Sequence[McpServer | Mapping[str, Any]]
    additional_directories: Sequence[Location]
    permissions: Policy | None
    on_update: OnUpdate | None
    labels: Mapping[str, str] | None


class Keywords(SessionKeywords, AgentKeywords, total=False):
    """What `open_session` takes."""


class SessionRequest(NamedTuple):
    """A session that has been asked for and checked. `id` is its record's."""

    id: str
    log: Log
    wanted: Wanted
    resume: SessionRecord | None
    cwd: str
    system_prompt: SystemPrompt | None
    servers: list[McpServer]
    directories: list[str]
    labels: dict[str, str]
    timeouts: Timeouts
    keywords: SessionKeywords

    @property
    def conversation(self) -> str:
        return self.resume.conversation if self.resume else self.id

    @property
    def times_resumed(self) -> int:
        return self.resume.times_resumed + 1 if self.resume else 0

    @property
    def fails_on_drift(self) -> bool:
        return self.keywords.get("on_drift", "fail") == "fail"

    @property
    def settle(self) -> float:
        by_kind = self.wanted.kind.settle if self.wanted.kind else DEFAULT_SETTLE
        return by_kind if self.timeouts.settle is None else self.timeouts.settle

    def situation(self, environment: Mapping[str, str]) -> Situation:
        pinned = [name for name, pin in self.wanted.pins.items() if pin.target]
        pins_subagents = self.keywords.get("subagents") == "pinned"
        return Situation(
            "model" in pinned, "effort" in pinned, pins_subagents, self.fails_on_drift, environment
        )


def refuse_unknown(given: Mapping[str, object], known: type) -> None:
    """Raises `TypeError` for an unknown keyword.

    Otherwise a misspelt `effort=` would be ignored, and the session would run on the default.
    """
    for name in given:
        if name not in known.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")


def shared(given: SharedKeywords) -> SessionKeywords:
    names = SharedKeywords.__annotations__
    return cast("SessionKeywords", {name: value for name, value in given.items() if name in names})


def capabilities(given: SharedKeywords) -> Json:
    """What the client advertises. Questions are among that only if someone will answer them."""
    ours = requests.CAPABILITIES | (QUESTION_CAPABILITY if given.get("on_question") else {})
    extensions = given.get("extensions")
    return with_the_callers(extensions.capabilities, ours, "capabilities") if extensions else ours


def with_the_callers(theirs: Json, ours: Json, field: str) -> Json:
    try:
        return dict(merged(theirs, ours, field))
    except ValueError as error:
        raise ConfigurationError(f"Extensions.{error}, since we add to it.") from None


def directory(path: Location | None) -> str:
    """An absolute path is sent as given, since it may exist only where the agent runs."""
    if path is None:
        return os.getcwd()  # noqa: PTH109 (a Path costs 3% of opening a session)
    if (text := os.fspath(path)).startswith("/"):
        return text
    found = Path(text).expanduser().resolve()
    if not found.is_dir():
        raise ConfigurationError(f"There is no directory {text} (looked for {found}).")
    return str(found)


async def prepare(config: RuntimeConfig, given: SessionKeywords) -> SessionRequest:
    for keyword, allowed in _CHOICES.items():
        if (chosen := given.get(keyword, allowed[0])) not in allowed:
            either = '" or "'.join(allowed)
            raise ConfigurationError(f'{keyword} is "{either}", not {chosen!r}.')
    if not isinstance(given.get("extensions"), Extensions | None):
        raise ConfigurationError("extensions takes an Extensions(capabilities=, meta=, handlers=).")
    timeouts = given.get("timeouts") or DEFAULT_TIMEOUTS
    resume = None
    if (earlier := given.get("resume")) is not None:
        resume = await record_to_resume(earlier, given.get("store"), timeouts.request)
    wanted = resolve(
        config,
        model=given.get("model"),
        effort=given.get("effort"),
        mode=given.get("mode"),
        options=given.get("options"),
        role=given.get("role"),
        inherited=given.get("inherited"),
        resume=resume,
    )
    cwd = directory(given.get("cwd") or (resume.cwd if resume else None))
    prompt = given.get("system_prompt") or None
    system_prompt = SystemPrompt(text=prompt) if isinstance(prompt, str) else prompt
    labels = (resume.labels if resume else {}) | checked_labels(given.get("labels"))
    if resume:
        check_unchanged(resume, cwd, system_prompt)
    directories = given.get("additional_directories") or ()
    if isinstance(directories, str | os.PathLike):
        raise ConfigurationError("additional_directories is a list of paths, not one path.")
    # 80 random bits in 16 characters: enough for any store, and it fits a table's column.
    id = os.urandom(16).translate(_BYTE_TO_LETTER).decode()
    return SessionRequest(
        id=id,
        log=Log(record=id, labels=labels, agent=wanted.agent),
        wanted=wanted,
        resume=resume,
        cwd=cwd,
        system_prompt=system_prompt,
        servers=[_server(server) for server in given.get("mcp_servers") or ()],
        directories=[directory(path) for path in directories],
        labels=labels,
        timeouts=timeouts,
        keywords=given,
    )


def _server(server: McpServer | Mapping[str, Any]) -> McpServer:
    try:
        return McpServer.model_validate(server)
    except ValidationError as error:
        raise ConfigurationError(f"An MCP server is wrong: {explain(error)}.") from None
