"""Commands that read, compare and fork turns."""

from typing import Annotated

import typer

from vrcli.cli import common

app = typer.Typer()


@app.command()
def sources(
    turn: common.Turn = None, sessions: common.Sessions = None, as_json: common.Json = False
) -> None:
    """Show each source, where it came from and what it said."""
    from vrcli import api
    from vrcli.views.turns import show_sources

    common.report(lambda: api.get_turn(turn, sessions=sessions), show_sources, as_json, sessions)


@app.command(epilog="Examples: vr diff, vr diff r2, vr diff 1 other:3")
def diff(
    a: Annotated[str | None, typer.Argument(metavar="[A]", help="A turn or rerun.")] = None,
    b: Annotated[str | None, typer.Argument(metavar="[B]", help="Another.")] = None,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Compare two turns or reruns.

    By default, the newest rerun against its turn.
    """
    from vrcli import api
    from vrcli.views.turns import show_diff

    common.report(lambda: api.diff(a, b, sessions=sessions), show_diff, as_json, sessions)


@app.command()
def fork(
    origin: Annotated[
        str | None,
        typer.Argument(metavar="[TURN|RERUN]", help="[default: the one last asked for]"),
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
