"""One module for each agent, with all that we know of it beyond ACP. No I/O."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import PurePath
from types import MappingProxyType

from acp_session.dialects.base import Dialect
from acp_session.dialects.unknown import UnknownAgent
from acp_session.kind_names import KIND_NAMES
from acp_session.values.kinds import Kind

for _name in KIND_NAMES:
    import_module(f"{__name__}.{_name.replace('-', '_')}")
_DEFINED = {dialect.kind.name: dialect for dialect in Dialect.__subclasses__()}
_BUILT_IN = {name: _DEFINED[name] for name in KIND_NAMES}
_BY_AGENT_NAME = {
    name: dialect for dialect in _BUILT_IN.values() for name in dialect.quirks.agent_names
}

KINDS = MappingProxyType({name: dialect.kind for name, dialect in _BUILT_IN.items()})
META_KEYS = frozenset(key for dialect in _BUILT_IN.values() for key in dialect.quirks.meta_keys)


def dialect_for(kind: Kind | None, agent_name: str | None) -> Dialect:
    """The dialect for the name that the agent gave, or else for its kind.

    The name comes first so that an agent started from a bare argv still gets the right dialect.
    """
    by_kind = _BUILT_IN.get(kind.name if kind else "", UnknownAgent)
    return _BY_AGENT_NAME.get(agent_name or "", by_kind)()


def dialect_at_launch(kind: Kind | None, command: Sequence[str]) -> Dialect:
    """Before an agent has spoken, only its kind or its program can say which it is."""
    if kind and kind.name in _BUILT_IN:
        return _BUILT_IN[kind.name]()
    program = (PurePath(command[0]).name,) if command else None
    return next((d for d in _BUILT_IN.values() if d.kind.command[:1] == program), UnknownAgent)()
