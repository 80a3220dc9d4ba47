"""`vr use`."""

from typing import Annotated

import typer

from vrcli.cli import common, completion

app = typer.Typer()


@app.command(epilog="Examples: vr use trip, vr use 1, vr use trip-fork:2")
def use(
    turn: Annotated[
        str | None,
        typer.Argument(
            metavar="SESSION|TURN",
            help="NAME, 2 or NAME:2 [default: just say which is current].",
            autocompletion=completion.sessions,
        ),
    ] = None,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Make a session or an earlier turn the current one.

    Asking from an earlier turn starts a fork, and overwrites nothing.
    """
    from vrcli import api
    from vrcli.views.history import show_cursor

    common.report(lambda: api.use(turn, sessions=sessions), show_cursor, as_json, sessions)
