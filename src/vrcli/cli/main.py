"""The `vr` command: its subcommands, and how a failure becomes a message and an exit code."""

import gc
import signal
import sys
from typing import Annotated

import typer

from vrcli.cli import (
    asking,
    attribution,
    audit,
    checking,
    common,
    desks,
    history,
    importing,
    keys,
    recording,
    report,
    serving,
    streams,
    turns,
)
from vrcli.errors import VrError
from vrcli.version import VERSION

INTERRUPTED = 130
_IN_HELP_ORDER = [asking, attribution, turns, importing, recording, checking, audit, report]
_IN_HELP_ORDER += [history, serving, desks]

# Plain help: Rich's would double the start-up time.
app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog='Start with: vr ask trip "Should I hike Mission Peak?"',
)
for commands in _IN_HELP_ORDER:
    app.add_typer(commands.app)
app.add_typer(keys.app, name="keys")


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
    from vrcli.models.redaction import Redactor
    from vrcli.views.screen import Screen

    Screen(stderr=True).line(("vr: ", "bold red"), Redactor()(message))


def main() -> None:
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


def program() -> None:
    """`main`, for a process that does nothing else."""
    # Collecting while an SDK is imported, and again on the way out, costs a third of a second.
    gc.set_threshold(200_000, 50, 100)
    try:
        main()
    finally:
        gc.freeze()
