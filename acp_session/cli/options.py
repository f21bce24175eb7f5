"""The options that several commands share."""

import json
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])


class CommandLine(click.Group):
    """Handles usage errors and Ctrl-C, which can happen before a command's own handling starts.

    With `--json` a usage error is printed as JSON, and Ctrl-C exits with status 130.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["json"] = "--json" in args
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # Before any agent has started. From then on the signal is handled, not raised.
            sys.exit(130)
        except click.UsageError as error:
            if not ctx.meta["json"]:
                raise
            failure = {"type": "ConfigurationError", "message": error.format_message()}
            click.echo(json.dumps({"error": failure}))
            sys.exit(error.exit_code)


def complete_runtime(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from acp_session.cli.completion import complete

    return complete(ctx.params, "runtime", typed)


def _complete_setting(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from acp_session.cli.completion import complete

    return complete(ctx.params | {"unparsed": ctx.args}, str(parameter.name), typed)


def _together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


setting_options = _together(
    click.option(
        "-m", "--model", shell_complete=_complete_setting, help="An id, a name, or a part of one."
    ),
    click.option(
        "-e", "--effort", shell_complete=_complete_setting, help="One that the model offers."
    ),
    click.option("--label", metavar="KEY=VALUE", multiple=True, help="Keep this in the record."),
    click.option("--mode", help="The agent's mode, or full-access."),
    click.option(
        "--role",
        metavar="NAME",
        shell_complete=_complete_setting,
        help="A role from the configuration file.",
    ),
)
agent_options = _together(
    click.option(
        "--timeout",
        metavar="NAME=SECONDS",
        multiple=True,
        help="Set startup, request, idle, tool, turn, settle or shutdown.",
    ),
    click.option(
        "--command", metavar="ARGV", help="Replace RUNTIME's command, or stand for RUNTIME."
    ),
    click.option(
        "--launcher", metavar="ARGV", help='Run the agent behind this, as in "ssh build-host".'
    ),
    click.option("--auth", metavar="METHOD", help="Sign in this way if the agent asks."),
    click.option("--cwd", metavar="DIR", type=click.Path(), help="The session's directory."),
    click.option(
        "--transcript", metavar="FILE", type=click.Path(), help="Record the exchange in a new file."
    ),
)
store_options = _together(
    click.option(
        "--config",
        metavar="FILE",
        type=click.Path(),
        envvar="ACP_SESSION_CONFIG",
        help="Configurations and roles, in TOML.",
    ),
    click.option(
        "--store",
        metavar="FILE|URL",
        type=click.Path(),
        envvar="ACP_SESSION_STORE",
        help="A SQLite file, or a postgresql:// URL.",
    ),
    click.option(
        "--scope",
        metavar="NAME",
        envvar="ACP_SESSION_SCOPE",
        help="The organization within the store.",
    ),
)
json_option = click.option("--json", is_flag=True, help="Print one JSON object on stdout.")
