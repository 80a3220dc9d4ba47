"""`vr diff`."""

from typing import Annotated

import typer

from vrcli.cli import common

app = typer.Typer()


@app.command(epilog="Examples: vr diff, vr diff r2, vr diff 1 other:3")
def diff(
    a: Annotated[str | None, typer.Argument(metavar="A", help="A turn or rerun.")] = None,
    b: Annotated[str | None, typer.Argument(metavar="B", help="Another.")] = None,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Compare two turns or reruns.

    By default, the newest rerun against its turn.
    """
    from vrcli import api
    from vrcli.views.turns import show_diff

    common.report(lambda: api.diff(a, b, sessions=sessions), show_diff, as_json, sessions)
