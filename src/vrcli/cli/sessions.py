"""`vr sessions`."""

from functools import partial
from typing import Annotated

import typer

from vrcli.cli import common, completion

app = typer.Typer()


@app.callback(invoke_without_command=True)
def show_sessions(
    context: typer.Context, sessions: common.Sessions = None, as_json: common.Json = False
) -> None:
    """Draw the tree of sessions; rename or remove one."""
    if common.handed_down(context):
        return
    from vrcli import api
    from vrcli.views.history import show_tree

    common.report(lambda: api.list_sessions(sessions=sessions), show_tree, as_json, sessions)


@app.command()
def rename(
    name: Annotated[str, typer.Argument(metavar="NAME", autocompletion=completion.sessions)],
    new: Annotated[str, typer.Argument(metavar="NEW_NAME")],
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Rename a session. Its forks follow it."""
    from vrcli import api
    from vrcli.views.history import show_renamed

    work = partial(api.rename_session, name, new, sessions=sessions)
    common.report(work, show_renamed, as_json, sessions)


@app.command()
def remove(
    names: Annotated[list[str], typer.Argument(metavar="NAME", autocompletion=completion.sessions)],
    yes: common.Yes = False,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Delete sessions for good. Their forks stay whole."""
    from vrcli import api
    from vrcli.views.history import show_removed

    def agrees(doomed: list[str]) -> bool:
        return common.confirm(f"Delete {', '.join(doomed)}, with all samples and reviews?")

    consent = agrees if common.at_a_terminal() and not yes else None
    work = partial(api.remove_sessions, names, consent=consent, sessions=sessions)
    common.report(work, show_removed, as_json, sessions)
