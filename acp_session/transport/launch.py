"""From a configuration to a started agent."""

import errno
from collections.abc import Sequence
from typing import NamedTuple

from acp_session.dialects.base import PrivateHome
from acp_session.errors import CommandNotFoundError, ConfigurationError, OutOfResourcesError
from acp_session.log import Log
from acp_session.transport.agent_errors import AgentErrors
from acp_session.transport.link import Link
from acp_session.transport.memory import MemoryLink
from acp_session.transport.process import Process, find_command, require_posix
from acp_session.transport.recorder import Location, Recorder
from acp_session.values.kinds import Kind
from acp_session.values.runtime import RuntimeConfig
from acp_session.values.secrets import Secrets

_EXHAUSTED = {
    errno.EMFILE: "file descriptors",
    errno.ENFILE: "file descriptors",
    errno.EAGAIN: "processes",
    errno.ENOMEM: "memory",
}


class Launched(NamedTuple):
    """A started agent, with what reports its errors and what records it."""

    link: Link
    errors: AgentErrors
    recorder: Recorder | None


class Plan(NamedTuple):
    """What to start. `name` is what messages call it."""

    config: RuntimeConfig
    kind: Kind | None
    name: str
    command: Sequence[str]
    cwd: str
    environment: dict[str, str]
    log: Log
    private_home: PrivateHome | None


def launch(plan: Plan, transcript: Location | None) -> Launched:
    config, kind, name, _, _, environment, log, _ = plan
    if config.new_transcript:
        if transcript is not None:
            raise ConfigurationError(
                "replay() is recording this runtime, so leave out transcript=."
            )
        transcript = config.new_transcript()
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
        respond = config.in_process
        link: Link = MemoryLink(respond) if respond else _spawn(plan)
    except BaseException:
        if recorder:
            recorder.discard()
        raise
    log.info("agent_started", pid=link.pid)
    return Launched(link, AgentErrors(name, link, secrets), recorder)


def _spawn(plan: Plan) -> Process:
    require_posix()
    _, kind, name, (program, *arguments), cwd, environment, _, private_home = plan
    why = "not found"
    try:
        if path := find_command(program, environment):
            return Process([path, *arguments], environment, cwd, private_home)
    except OSError as error:
        why = error.strerror or str(error)
        if error.errno in _EXHAUSTED:
            what = f"{name} cannot start: this host is out of {_EXHAUSTED[error.errno]} ({why})."
            raise OutOfResourcesError(what, agent=name, step="spawn") from None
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
