"""`vr fork`."""

from typing import Annotated

import typer

from vrcli.cli import common

app = typer.Typer()


@app.command()
def fork(
    origin: Annotated[
        str | None,
        typer.Argument(metavar="TURN|RERUN", help="[default: the one last asked for]"),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The new session's name.")] = None,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Carry on from a turn or what-if in a new session.

    The sources that a rerun dropped stay ignored.
    """
    from vrcli import api
    from vrcli.views.turns import show_fork

    common.report(
        lambda: api.fork(origin, name=name, sessions=sessions), show_fork, as_json, sessions
    )
