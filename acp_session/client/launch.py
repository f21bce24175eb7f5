"""From a configuration to a running agent with a connection to it."""

from typing import NamedTuple

import acp_session.log as log
from acp_session.errors import CommandNotFoundError, ConfigurationError
from acp_session.negotiation.runtimes import command_of, kind_of, name_of
from acp_session.transport.connection import Connection
from acp_session.transport.environment import agent_environment
from acp_session.transport.link import Link
from acp_session.transport.memory import InProcessRuntime, MemoryLink
from acp_session.transport.process import Process, find_command, require_posix
from acp_session.transport.recorder import Location, Recorder
from acp_session.transport.witness import Witness
from acp_session.values.runtime import RuntimeConfig
from acp_session.values.secrets import Secrets


class Launched(NamedTuple):
    link: Link
    connection: Connection
    recorder: Recorder | None


def launch(config: RuntimeConfig, cwd: str, transcript: Location | None) -> Launched:
    kind, name = kind_of(config), name_of(config)
    passed = [*(kind.variables if kind else ()), *config.pass_env]
    environment = agent_environment(passed, config.env)
    for variable in kind.refused_variables if kind else ():
        if environment.get(variable):
            raise ConfigurationError(
                f"{variable} would override a setting that {name} still reports as applied. "
                "Keep it out of env and pass_env, and ask for the setting itself."
            )
    secrets = Secrets()
    secrets.learn_variables(environment)
    secrets.learn_arguments(config.command or ())
    recorder = (
        None if transcript is None else Recorder(transcript, kind.name if kind else None, secrets)
    )
    try:
        link: Link
        if isinstance(config, InProcessRuntime):
            link = MemoryLink(config._new_peer())
        else:
            link = _spawn(config, environment, cwd)
    except BaseException:
        if recorder:
            recorder.discard()
        raise
    log.info("agent_started", agent=name, pid=link.pid)
    return Launched(link, Connection(link, Witness(name, link, secrets), recorder), recorder)


def _spawn(config: RuntimeConfig, environment: dict[str, str], cwd: str) -> Process:
    require_posix()
    kind, name = kind_of(config), name_of(config)
    program, *arguments = command_of(config)
    why = "not found"
    try:
        if path := find_command(program, environment):
            return Process([path, *arguments], environment, cwd)
    except OSError as error:
        why = error.strerror or str(error)
    except ValueError as error:
        raise ConfigurationError(
            f"The command or environment of {name} is wrong: {error}."
        ) from None
    is_the_kinds = kind and kind.install and kind.command[:1] == (program,)
    raise CommandNotFoundError(
        f'{name} cannot start: command "{program.split(" ")[0]}": {why}.',
        agent=name,
        step="spawn",
        advice=f"Install it with: {kind.install}" if kind and is_the_kinds else None,
    )
