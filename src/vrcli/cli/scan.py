"""`vr scan`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from vrcli import defaults
from vrcli.cli import common, completion, rerun
from vrcli.errors import UsageError

if TYPE_CHECKING:
    from vrcli.experiments.tallies import Scan
    from vrcli.views.screen import Screen

app = typer.Typer()

FORMS = (".html", ".csv", ".json")
_FORMS = ".html, .csv or .json"


@app.command(
    epilog="Examples: vr scan --where 'helpful<0.5', vr scan --decision APPROVE --system new.txt"
)
def scan(
    context: typer.Context,
    turns: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SESSION",
            help="NAME, NAME:2 or path.json [default: every session with a turn to prove].",
            autocompletion=completion.sessions,
        ),
    ] = None,
    decision: Annotated[
        str | None,
        typer.Option(metavar="WORD", help="Choose those with this outcome or tool call."),
    ] = None,
    about: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Choose those with this text in a call or reply."),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="EXPR", help="Choose by a score, or by tag=NAME. Repeatable."),
    ] = None,
    each: Annotated[
        bool, typer.Option("--each", help="Prove every conversation, and pool nothing.")
    ] = False,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Take the Ith of N equal shares.")
    ] = None,
    without: rerun.Without = None,
    replace: rerun.Replace = None,
    system: rerun.System = None,
    against: rerun.Against = None,
    model: common.Model = None,
    outcome: common.Outcome = None,
    reader: rerun.Reader = None,
    margin: rerun.Margin = None,
    max_calls: Annotated[
        int | None,
        typer.Option(
            help="Hard cap for the whole scan [default: 20 a conversation, or 100 with --each; "
            "2,000 at most where the price is unknown]."
        ),
    ] = None,
    max_cost: rerun.MaxCost = None,
    concurrency: common.Concurrency = defaults.CONCURRENCY,
    timeout: common.Timeout = defaults.TIMEOUT,
    dry_run: rerun.DryRun = False,
    as_csv: common.Csv = False,
    by: Annotated[
        Literal["source", "session"] | None,
        typer.Option(help="What a row of CSV is [default: source, or session for a fix]."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help=f"Also write {_FORMS}."),
    ] = None,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Find what drives many conversations, or try a fix on them."""
    from vrcli import api
    from vrcli.views.scan import show_scan, show_scan_estimate

    if as_json and as_csv:
        raise UsageError("Give only one of --json and --csv.")
    if output and output.suffix.lower() not in FORMS:
        raise UsageError(f"--output takes a file that ends in {_FORMS}, not {output}.")
    if dry_run and (as_csv or output):
        raise UsageError("--dry-run has no result for --csv or --output. Leave one of them out.")
    options = rerun.flags_with_fix(context, "dry_run", "as_csv", "by", "output")
    if dry_run:
        common.report(partial(api.estimate_scan, **options), show_scan_estimate, as_json, sessions)
        return
    show = partial(_print_csv, by=by) if as_csv else show_scan
    result = common.report(common.watched(api.scan, options), show, as_json, sessions)
    if output:
        _write(result, output, by, sessions)


def _print_csv(screen: "Screen", result: "Scan", by: str | None) -> None:
    from vrcli.views.scan import scan_as_csv, show_left_out
    from vrcli.views.screen import Screen

    show_left_out(Screen(stderr=True), result.sessions)
    sys.stdout.buffer.writelines(scan_as_csv(result, by))


def _write(result: "Scan", output: Path, by: str | None, sessions: Path | None) -> None:
    from vrcli import api
    from vrcli.history.masking import Masker
    from vrcli.views.scan import scan_as_csv
    from vrcli.views.screen import Screen

    form, note = output.suffix.lower(), ""
    if form == ".html":
        api.report_scan(result, output=output, sessions=sessions)
        note = " It quotes questions, replies and sources, so read it before you share it."
    elif form == ".csv":
        common.write(output, scan_as_csv(result, by), sessions, csv=True)
    else:
        pieces = Masker().pieces(result.model_dump_json(indent=2).encode() + b"\n")
        common.write(output, pieces, sessions, csv=False)
    Screen(stderr=True).line(f"Wrote {output}.{note}")
