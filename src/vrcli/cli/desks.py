"""Commands about desks."""

import typer

from vrcli.cli import common

app = typer.Typer()


@app.command()
def desks(as_json: common.Json = False) -> None:
    """List the desks, their sources and starter questions."""
    from vrcli import api
    from vrcli.views.desks import show_desks
    from vrcli.views.screen import Screen, print_json

    if as_json:
        print_json({"desks": api.list_desks()})
    else:
        show_desks(Screen(), api.list_desks())
