"""The commands and their options. Each imports its work when it runs, so that --help is quick."""

from typing import Any

import click

from acp_session.cli.options import (
    CommandLine,
    agent_options,
    complete_runtime,
    json_option,
    setting_options,
    store_options,
)
from acp_session.kind_names import KIND_NAMES
from acp_session.version import VERSION

_HELP = f"""Run coding agents over ACP, on the model and effort that you ask for.

    RUNTIME is a kind ({", ".join(KIND_NAMES)}) or the name of a configuration.

    \b
    Examples:
      acp-session run demo -m "6.1 sol" -e high hello
      acp-session check claude -m opus -e high
      acp-session offers codex --refresh

    \b
    Exit status:
      0  done                          3  not offered, or not applied
      1  the turn failed or stopped    4  the agent failed
      2  wrong request, file or store  130, 143  Ctrl-C, SIGTERM
    """


@click.group(cls=CommandLine, help=_HELP, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="acp-session")
def main() -> None:
    pass


@main.command(short_help="Run one prompt.")
@click.argument("words", nargs=-1, metavar="RUNTIME PROMPT", shell_complete=complete_runtime)
@setting_options
@click.option("--resume", metavar="ID", help="Continue a stored session. RUNTIME may be left out.")
@click.option(
    "--allow",
    metavar="[KINDS]",
    is_flag=False,
    flag_value="all",
    multiple=True,
    help="Allow tool calls that ask: all, or kinds such as edit,execute.",
)
@agent_options
@store_options
@json_option
def run(**given: Any) -> None:
    """Negotiate, stream the answer to stdout, and show the record on stderr.

    A PROMPT of - is read from stdin. Permission requests are refused without --allow.

    \b
    Examples:
      acp-session run codex -m "6.1 sol" -e high "Fix the failing test"
      git diff | acp-session run claude --role reviewer -
      acp-session run --resume ID "Now explain it"
    """
    from acp_session.cli import running

    running.run(given)


@main.command(short_help="Negotiate, and show the record.")
@click.argument("runtime", required=False, shell_complete=complete_runtime)
@setting_options
@agent_options
@store_options
@json_option
def check(**given: Any) -> None:
    """Negotiate and show the record. No prompt is sent, so no tokens are spent.

    \b
    Examples:
      acp-session check codex -m gpt-5.5 -e xhigh
      acp-session check --command "my-agent --acp" -m large --json
    """
    from acp_session.cli import running

    running.check(given)


@main.command(short_help="List a runtime's models and efforts.")
@click.argument("runtime", required=False, shell_complete=complete_runtime)
@click.option("--refresh", is_flag=True, help="Start the agent and read them now.")
@agent_options
@store_options
@json_option
def offers(**given: Any) -> None:
    """List the models and each one's efforts, as learned from earlier sessions.

    \b
    Examples:
      acp-session offers codex
      acp-session offers opencode --refresh --json
    """
    from acp_session.cli import listing

    listing.offers(given)


@main.command(short_help="List stored sessions, or show one.")
@click.argument("id", required=False)
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, 10**9),
    default=20,
    metavar="N",
    help="List the newest N (20).",
)
@click.option("--label", metavar="KEY=VALUE", multiple=True, help="List those with this label.")
@store_options
@json_option
def sessions(**given: Any) -> None:
    """List the stored records, newest first, or show the one with ID and its turns.

    \b
    Examples:
      acp-session sessions -n 5 --label run=42
      acp-session sessions ID --json
    """
    from acp_session.cli import listing

    listing.sessions(given)


@main.command(short_help="Count the turns that held, and what they cost.")
@click.option("--since", metavar="WHEN", help="7d, 24h, a date or a time. Default: all turns.")
@click.option("--role", metavar="NAME", help="Only this role's turns.")
@click.option("--label", metavar="KEY=VALUE", multiple=True, help="Only turns with this label.")
@click.option("--turns", is_flag=True, help="List the turns that did not hold, and why.")
@store_options
@json_option
def audit(**given: Any) -> None:
    """Count the stored turns' verdicts, tokens and cost, by role, model and effort.

    Exits 1 if any turn ran on another model or effort than was pinned.

    \b
    Examples:
      acp-session audit --since 7d
      acp-session audit --since 2027-01-31 --role reviewer --turns
    """
    from acp_session.cli import auditing

    auditing.audit(given)


@main.command(short_help="Act as a recorded agent on stdio.")
@click.argument("file", type=click.Path())
def replay(file: str) -> None:
    """Act as the agent in a transcript. Exits 1 if the client differs from the recording.

    \b
    Examples:
      acp-session run demo hello --transcript run.jsonl
      acp-session run demo hello --command "acp-session replay run.jsonl"
    """
    from acp_session.cli import replaying

    replaying.replay(file)
