"""The `vr` command: its subcommands, and how a failure becomes a message and an exit code."""

import signal
import sys
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from vrcli.cli import common, streams
from vrcli.errors import VrError
from vrcli.version import VERSION

INTERRUPTED = 130
GROUPS = {
    "Find which source made it say that": ("import", "record", "why", "rerun", "scan"),
    "Share and guard a finding": ("report", "explain", "check"),
    "Ask a desk of your own sources": ("ask", "chat", "desks", "mcp"),
    "Look at a turn": ("sources", "diff", "replay", "log", "review"),
    "Manage sessions and set up": ("sessions", "use", "fork", "export", "keys", "skill"),
}
"""The help's headings. Each command is the `app` of the module of its name in this folder."""
COMMANDS = tuple(name for names in GROUPS.values() for name in names)


@cache
def _load(name: str) -> Any:
    holder = typer.Typer(rich_markup_mode=None, add_completion=False)
    commands = import_module(f"vrcli.cli.{'import_' if name == 'import' else name}").app
    has_subcommands = commands.registered_callback or len(commands.registered_commands) > 1
    holder.add_typer(commands, name=name if has_subcommands else None)
    return typer.main.get_group(holder).commands[name]


class _LazyGroup(TyperGroup):
    """Loads each command when it is looked up, so that a run pays for only one."""

    def __init__(self, **settings: Any) -> None:
        settings["commands"] = dict.fromkeys(COMMANDS)
        super().__init__(**settings)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return _load(cmd_name) if cmd_name in COMMANDS else None

    def format_options(self, ctx: Any, formatter: Any) -> None:
        widest = max(map(len, COMMANDS))
        for heading, names in GROUPS.items():
            with formatter.section(heading):
                summaries = (_load(name).get_short_help_str(formatter.width) for name in names)
                formatter.write_dl(
                    list(zip((n.ljust(widest) for n in names), summaries, strict=True))
                )
        super().format_options(ctx, formatter)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """They are listed above the options, in their groups."""


# Plain help: Rich's would double the start-up time.
app = typer.Typer(
    cls=_LazyGroup,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=(
        "\b\nStart with your own trace:  vr import trace.json && vr why --prove\n"
        'Or with no key:             vr ask trip "Should I hike Mission Peak?"'
    ),
)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"vr {VERSION}")
        raise typer.Exit


@app.callback()
def vr(
    context: typer.Context,
    sessions: common.Sessions = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Which source made the AI say that?"""
    if sessions and context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"sessions": sessions}}


def _complain(message: str) -> None:
    from vrcli.redaction import Redactor
    from vrcli.views.screen import Screen

    Screen(stderr=True).line(("vr: ", "bold red"), Redactor()(message))


def main() -> None:
    """Run the command in `sys.argv`, and exit with its code."""
    streams.harden()
    # A CI job that is cancelled keeps its paid samples too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            app(prog_name="vr")
        finally:
            sys.stdout.flush()
    except VrError as error:
        _complain(str(error))
        sys.exit(error.exit_code)
    except SystemExit as end:
        if end.code == INTERRUPTED:
            _complain("Interrupted. Finished work is saved, and sampling resumes from it.")
        raise
