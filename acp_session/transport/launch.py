"""From a configuration to a started agent."""

import errno
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from acp_session.dialects.base import PrivateHome
from acp_session.errors import CommandNotFoundError, ConfigurationError, OutOfResourcesError
from acp_session.log import Log
from acp_session.transport.agent_errors import AgentErrors
from acp_session.transport.environment import launcher_environment
from acp_session.transport.launcher import FarProcess, FarSide
from acp_session.transport.link import Link
from acp_session.transport.memory import MemoryLink
from acp_session.transport.process import Process, find_command, require_posix
from acp_session.transport.recorder import Location, Recorder
from acp_session.values.kinds import Kind
from acp_session.values.runtime import RuntimeConfig
from acp_session.values.secrets import Secrets

_RUNNERS = ("npx", "bunx", "uvx")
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
    shutdown: float | None

    @property
    def runs_the_agent_itself(self) -> bool:
        """Any other command may hide a launcher, which our folders and variables do not cross."""
        own = self.kind.command[:1] if self.kind else ()
        return Path(next(iter(self.command), "")).name in (*_RUNNERS, *own)


def launch(plan: Plan, transcript: Location | None) -> Launched:
    config, kind, name, _, _, environment, log, *_ = plan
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
    log.keep_out(secrets := Secrets())
    secrets.learn_variables(environment)
    secrets.learn_arguments([*(config.launcher or ()), *(config.command or ())])
    launchers = launcher_environment(environment) if config.launcher else {}
    secrets.learn_variables(launchers)
    recorder = (
        None if transcript is None else Recorder(transcript, kind.name if kind else None, secrets)
    )
    try:
        respond = config.in_process
        link: Link = MemoryLink(respond) if respond else _spawn(plan, launchers)
    except BaseException:
        if recorder:
            recorder.discard()
        raise
    log.info("agent_started", pid=link.pid)
    return Launched(
        link,
        AgentErrors(name, link, secrets, _not_found(plan, "not found behind the launcher")),
        recorder,
    )


def _spawn(plan: Plan, launchers: dict[str, str]) -> Process:
    require_posix()
    launcher, name, why = plan.config.launcher, plan.name, "not found"
    program, *arguments = launcher or plan.command
    try:
        if path := find_command(program, launchers if launcher else plan.environment):
            if not launcher:
                argv, home = [path, *arguments], plan.private_home
                return Process(
                    argv, plan.environment, plan.cwd, home, is_here=plan.runs_the_agent_itself
                )
            far_side = FarSide(plan.command, plan.environment, plan.cwd, plan.shutdown)
            return FarProcess([path, *arguments], launchers, far_side)
    except OSError as error:
        why = error.strerror or str(error)
        if error.errno in _EXHAUSTED:
            what = f"{name} cannot start: this host is out of {_EXHAUSTED[error.errno]} ({why})."
            raise OutOfResourcesError(what, agent=name, step="spawn") from None
    except ValueError as error:
        raise ConfigurationError(
            f"The command or environment of {name} is wrong: {error}."
        ) from None
    if launcher:
        what = f'{name} cannot start: its launcher "{program.split(" ")[0]}": {why}.'
        raise CommandNotFoundError(
            what, agent=name, step="spawn", advice="Install it, or fix PATH."
        )
    what, advice = _not_found(plan, why)
    raise CommandNotFoundError(f"{name} {what}", agent=name, step="spawn", advice=advice)


def _not_found(plan: Plan, why: str) -> tuple[str, str | None]:
    """What to say of a command that cannot be run, and the advice."""
    kind, program = plan.kind, next(iter(plan.command), "")
    is_the_kinds = kind and kind.install and kind.command[:1] == (program,)
    advice = f"Install it with: {kind.install}" if kind and is_the_kinds else None
    return f'cannot start: command "{program.split(" ")[0]}": {why}.', advice
