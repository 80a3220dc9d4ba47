"""`vr why`."""

from functools import partial
from typing import Annotated, Literal

import typer

from vrcli import defaults
from vrcli.cli import common
from vrcli.cli.rerun import DryRun, Margin, MaxCost, Reader, Replan
from vrcli.errors import UsageError

app = typer.Typer()


@app.command(epilog="Examples: vr why 2 --prove, vr why --about bob@example.com --prove")
def why(
    context: typer.Context,
    turn: common.Turn = None,
    prove: Annotated[
        bool, typer.Option("--prove", help="Call the model to find and confirm the causes.")
    ] = False,
    about: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Trace this value, from the first turn that holds it."),
    ] = None,
    missing: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="With --prove: find why the answer left this out."),
    ] = None,
    claims: Annotated[
        bool, typer.Option("--claims", help="Trace each claim, though the turn has an outcome.")
    ] = False,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Pay for showing that no other source matters.")
    ] = False,
    scorer: Annotated[
        Literal["words", "embedding"],
        typer.Option(help="Rank by shared words, or by meaning (needs the embedding extra)."),
    ] = "words",
    model: common.Model = None,
    outcome: common.Outcome = None,
    reader: Reader = None,
    margin: Margin = None,
    replan: Replan = False,
    max_calls: Annotated[
        int | None, typer.Option(help="Hard cap [default: 200, or 400 if thorough].")
    ] = None,
    max_cost: MaxCost = None,
    concurrency: common.Concurrency = defaults.CONCURRENCY,
    timeout: common.Timeout = defaults.TIMEOUT,
    dry_run: DryRun = False,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Rank a turn's sources, or prove which decided it."""
    from vrcli import api
    from vrcli.views.verdicts import show_estimate, show_why

    if not prove:
        if model or reader or thorough or missing or margin or replan or max_calls or dry_run:
            raise UsageError("Plain `vr why` calls no model, so that option needs --prove too.")
        ranking = api.why(
            turn, scorer=scorer, outcome=outcome, about=about, claims=claims, sessions=sessions
        )
        common.report(lambda: ranking, show_why, as_json, sessions)
        return
    if scorer != "words":
        raise UsageError("--scorer gives a hint, and has no part in a proof. Run them one by one.")
    options = common.flags(context, "prove", "scorer", "dry_run")
    if dry_run:
        common.report(partial(api.estimate_proof, **options), show_estimate, as_json, sessions)
    else:
        common.report(common.watched(api.prove, options), show_why, as_json, sessions)
