"""`vr review`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from vrcli.cli import common, completion
from vrcli.errors import UsageError

app = typer.Typer()


@app.command(epilog='Examples: vr review --accept, vr review 2 --reject --note "Old forecast"')
def review(
    output: Annotated[
        str | None,
        typer.Argument(
            metavar="TURN|RERUN|CALL",
            help="2, NAME:2, r1 or a call's id [default: the current turn].",
            autocompletion=completion.sessions,
        ),
    ] = None,
    accept: Annotated[bool, typer.Option("--accept", help="The output is fit to use.")] = False,
    reject: Annotated[bool, typer.Option("--reject", help="It is not.")] = False,
    edit: Annotated[str | None, typer.Option(metavar="TEXT", help="Your own wording.")] = None,
    edit_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own wording, from a file.")
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why.", show_default=False)] = "",
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Mark an output accepted, edited or rejected.

    The original is kept. With no decision, show the output and its reviews.
    """
    from vrcli import api
    from vrcli.audit.review import MAX_CHARACTERS, Decision
    from vrcli.files import read_text
    from vrcli.views.log import show_reviewed

    if accept + reject + (edit is not None) + (edit_file is not None) > 1:
        raise UsageError("Give only one of --accept, --reject, --edit and --edit-file.")
    decision: Decision | None = "accepted" if accept else "rejected" if reject else None
    edited = read_text(edit_file, 4 * MAX_CHARACTERS) if edit_file else edit
    work = partial(api.review, output, decision, note=note, edited=edited, sessions=sessions)
    common.report(work, show_reviewed, as_json, sessions)
