"""From the ways to name a runtime to its configuration and kind."""

from collections.abc import Sequence
from pathlib import PurePath

from acp_session.dialects import KINDS
from acp_session.errors import ConfigurationError
from acp_session.kind_names import canonical
from acp_session.values.kinds import Kind
from acp_session.values.runtime import Runtime, RuntimeConfig


def configuration_of(runtime: Runtime) -> RuntimeConfig:
    if isinstance(runtime, RuntimeConfig):
        return runtime
    if isinstance(runtime, str):
        return RuntimeConfig(name=canonical(runtime), kind=runtime)
    if isinstance(runtime, Kind):
        return RuntimeConfig(name=runtime.name, kind=runtime)
    return RuntimeConfig(command=[str(word) for word in runtime])


def kind_of(configuration: RuntimeConfig) -> Kind | None:
    kind = configuration.kind
    if not isinstance(kind, str):
        return kind
    if kind not in KINDS:
        raise ConfigurationError(f'unknown kind "{kind}". The kinds are: {", ".join(KINDS)}.')
    return KINDS[kind]


def command_of(configuration: RuntimeConfig) -> Sequence[str]:
    kind, command = kind_of(configuration), configuration.command
    if command is None and kind:
        command = kind.command
    if not command:
        raise ConfigurationError("The runtime has no command: give it one, or a kind that has one.")
    return command


def name_of(configuration: RuntimeConfig) -> str:
    """What messages call the agent. Never its arguments, which may hold secrets."""
    if configuration.name:
        return configuration.name
    kind = kind_of(configuration)
    return kind.name if kind else PurePath(command_of(configuration)[0]).name
