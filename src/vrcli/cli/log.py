"""`vr log`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from vrcli.cli import common, completion
from vrcli.errors import UsageError

app = typer.Typer()

NEWEST = 20


@app.command(epilog="Examples: vr log, vr log trip:1 --full, vr log --failed, vr log -o calls.csv")
def log(
    context: typer.Context,
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="SESSION|TURN|CALL",
            help="NAME, NAME:2, r1 or a call's id [default: the whole folder].",
            autocompletion=completion.sessions,
        ),
    ] = None,
    feature: Annotated[
        str | None, typer.Option(help="ask, import, rerun, prove, check, explain or read.")
    ] = None,
    provider: Annotated[str | None, typer.Option(help="Such as anthropic or sample.")] = None,
    model: Annotated[str | None, typer.Option(help="Any part of the model's name.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only calls that failed.")] = False,
    decision: Annotated[
        Literal["accepted", "edited", "rejected", "none"] | None,
        typer.Option(help="What `vr review` recorded."),
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="From this UTC time.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Up to this one.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", help=f"The newest N [default: {NEWEST}; all in JSON and CSV]."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every call.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Show all that each call sent.")] = False,
    as_csv: common.Csv = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write .json or .csv.")
    ] = None,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """List every model call, failed ones too."""
    from vrcli.audit.log import matching
    from vrcli.views import history, log as view
    from vrcli.views.screen import Screen

    form = _log_format(as_json, as_csv, output)
    filters = common.flags(context, "limit", "everything", "full", "as_csv", "output")
    found = matching(
        **filters, limit=NEWEST if limit is None and not (form or everything) else limit
    )
    if form is None:
        view.show_log(Screen(sessions), found, full=full)
        return
    pieces = view.as_csv(found) if form == "csv" else view.as_json(found)
    history.show_damaged(Screen(stderr=True), found.damaged)
    if output is None or str(output) == "-":
        sys.stdout.buffer.writelines(pieces)
    else:
        common.write(output, pieces, sessions, csv=form == "csv")
        view.show_written(Screen(sessions), found, str(output))


def _log_format(as_json: bool, as_csv: bool, output: Path | None) -> str | None:
    if as_json and as_csv:
        raise UsageError("Give only one of --json and --csv.")
    if as_json or as_csv or output is None:
        return "json" if as_json else "csv" if as_csv else None
    if output.suffix.lower() not in (".json", ".csv"):
        raise UsageError(f"Say what to write to {output}: add --json or --csv.")
    return output.suffix.lower()[1:]
