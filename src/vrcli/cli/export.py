"""`vr export`."""

import sys
from typing import Annotated, Literal

import typer

from vrcli.cli import common, completion

app = typer.Typer()


@app.command(epilog="Examples: vr export, vr export trip -o trip.vr.json, vr export -o turns.jsonl")
def export(
    context: typer.Context,
    session: Annotated[
        str | None,
        typer.Argument(
            metavar="SESSION",
            help="NAME or path.json [default: the current session].",
            autocompletion=completion.sessions,
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="- for stdout [default: a new NAME.vr.json]."
        ),
    ] = None,
    format: Annotated[
        Literal["bundle", "jsonl"] | None,
        typer.Option(
            help="bundle, for `vr import`; or jsonl, a line of messages a turn [default: by FILE]."
        ),
    ] = None,
    branches: Annotated[bool, typer.Option(help="Include the sessions forked from it.")] = True,
    metadata: Annotated[
        bool, typer.Option("--metadata", help="Add each line's model, decision and sources.")
    ] = False,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Write a session and its forks to one file."""
    from vrcli import api
    from vrcli.views.history import show_export
    from vrcli.views.screen import Screen

    piped = output == "-" and not as_json
    # As bytes, since the file is UTF-8 whatever the locale.
    done = api.export(
        **common.flags(context, "output"), output=sys.stdout.buffer if piped else output
    )
    if piped:
        show_export(Screen(sessions, stderr=True), done)
    else:
        common.report(lambda: done, show_export, as_json, sessions)
