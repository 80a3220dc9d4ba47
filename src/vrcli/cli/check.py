"""`vr check`."""

from pathlib import Path
from typing import Annotated

import typer

from vrcli import defaults
from vrcli.cli import common
from vrcli.errors import UsageError

app = typer.Typer()


@app.command(epilog="Exit codes: 1 failed, 4 stale, 3 inconclusive; in that order.")
def check(
    context: typer.Context,
    suite: Annotated[
        Path | None, typer.Argument(metavar="SUITE", help="A file or folder [default: vr.toml].")
    ] = None,
    record: Annotated[
        bool, typer.Option("--record", help="Call the model for missing and stale cases.")
    ] = False,
    all: Annotated[
        bool, typer.Option("--all", help="With --record: redo every case, to catch drift.")
    ] = False,
    refetch: Annotated[
        bool, typer.Option("--refetch", help="With --record: redo the cases that fetched, afresh.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="With --record: say what it would run and spend.")
    ] = False,
    add: Annotated[
        str | None, typer.Option(metavar="TURN", help="Write a case from a turn's verdicts.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="With --add: the case's name.")] = None,
    model: Annotated[str | None, typer.Option(help="With --add: the case's model.")] = None,
    transcript: Annotated[
        bool, typer.Option("--transcript", help="With --add: save the turn, and run no command.")
    ] = False,
    match: Annotated[
        str | None, typer.Option("-k", metavar="TEXT", help="Only cases with this in their name.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="One share of the cases.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a summary.")] = None,
    max_calls: Annotated[
        int | None,
        typer.Option(help="Hard cap on the run [default: 200 a case to record, 800 if grounded]."),
    ] = None,
    max_cost: common.MaxCost = defaults.MAX_COST,
    concurrency: common.Concurrency = defaults.CONCURRENCY,
    timeout: common.Timeout = defaults.TIMEOUT,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Assert in CI what answers depend on."""
    from vrcli import api
    from vrcli.session.output import write_output
    from vrcli.session.store import Store
    from vrcli.views import checks

    if add is not None:
        if record or all or refetch or dry_run or match or shard or junit or markdown:
            raise UsageError("--add only writes a case. Run it alone, then `vr check --record`.")
        added = api.add_case(
            add, suite=suite, name=name, model=model, transcript=transcript, sessions=sessions
        )
        common.report(lambda: added, checks.show_added, as_json, None)
        return
    if name or model or transcript:
        raise UsageError(
            "--name, --model and --transcript go with --add. A suite names its own models."
        )
    if dry_run and (junit or markdown):
        raise UsageError("--dry-run writes nothing. Leave out --junit and --markdown.")
    for path in filter(None, (junit, markdown)):
        if path.suffix.lower() in (".toml", ".json"):
            raise UsageError(f"{path} looks like an input, not a report. Name a .xml or .md file.")

    own = ("add", "name", "model", "transcript", "junit", "markdown", "sessions")
    work = common.watched(api.check, common.flags(context, *own))
    checked = common.report(work, checks.show_checked, as_json, None)
    for file, render in ((junit, checks.junit), (markdown, checks.markdown)):
        if file:
            write_output(file, render(checked), Store(sessions), private=False)
    raise typer.Exit(checked.exit_code)
