"""`vr rerun`, and the options that `vr why` shares with it."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from vrcli import defaults
from vrcli.cli import common, completion
from vrcli.errors import UsageError

app = typer.Typer()

Margin = Annotated[
    float | None,
    typer.Option(help="The fall in the outcome's chance that `held` rules out [default: 0.5]."),
]
Replan = Annotated[
    bool, typer.Option("--replan", help="Start from the question, with the dropped tool gone.")
]
Reader = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help="Who reads the replies that rules cannot, or `rules` [default: the rerun's model].",
    ),
]
MaxCost = Annotated[
    float | None, typer.Option(help="Hard cap in dollars, where the price is known [default: 1].")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show calls and cost; send nothing.")]
Without = Annotated[
    list[str] | None,
    typer.Option(
        metavar="SOURCE", help="What to drop. Repeatable.", autocompletion=completion.sources
    ),
]
Replace = Annotated[
    list[str] | None,
    typer.Option(metavar="SOURCE=FILE", help="Put a file's text in a source's place. Repeatable."),
]
System = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Try this whole system prompt. Start from `vr sources --save-system`."
    ),
]
Against = Annotated[
    str | None,
    typer.Option(metavar="MODEL", help="Try another model, and compare it with this one."),
]


def flags_with_fix(context: typer.Context, *own: str) -> dict[str, Any]:
    """A command's flags, with `--without`, `--replace` and `--system` as the API takes them."""
    given, replace = common.flags(context, *own), dict[str, Path]()
    for typed in given["replace"] or ():
        # A URL or a call has equals signs of its own, and so may a path.
        splits = [(typed[:at], typed[at + 1 :]) for at, sign in enumerate(typed) if sign == "="]
        files = (each for each in reversed(splits) if os.path.exists(os.path.expanduser(each[1])))  # noqa: PTH110, PTH111
        source, file = next(files, splits[-1] if splits else ("", ""))
        if not (source.strip() and file):
            raise UsageError(
                f"--replace takes SOURCE=FILE, as in weather=fixed.txt, not {typed!r}."
            )
        if source in replace:
            raise UsageError(f"--replace names {source} twice. Give it one new text.")
        replace[source] = Path(file)
    system = None if given["system"] is None else Path(given["system"])
    return given | {"without": given["without"] or (), "replace": replace, "system": system}


@app.command(epilog="Example: vr rerun --without weather --expect changed")
def rerun(
    context: typer.Context,
    turn: common.Turn = None,
    without: Without = None,
    replace: Replace = None,
    system: System = None,
    against: Against = None,
    expect: Annotated[
        Literal["changed", "held"] | None,
        typer.Option(help="Exit 1 on the other verdict and 3 on neither. `held` uses margin 0.2."),
    ] = None,
    model: common.Model = None,
    outcome: common.Outcome = None,
    reader: Reader = None,
    margin: Margin = None,
    replan: Replan = False,
    max_calls: Annotated[
        int | None,
        typer.Option(help="Hard cap [default: 62, or 200 for a fix; more at a tighter margin]."),
    ] = None,
    max_cost: MaxCost = None,
    concurrency: common.Concurrency = defaults.CONCURRENCY,
    timeout: common.Timeout = defaults.TIMEOUT,
    dry_run: DryRun = False,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Ask a turn again without a source, or with a fix, for a verdict."""
    from vrcli import api
    from vrcli.checks.results import EXIT_CODES
    from vrcli.views.verdicts import show_estimate, show_rerun

    options = flags_with_fix(context, "dry_run")
    if dry_run:
        common.report(partial(api.estimate_rerun, **options), show_estimate, as_json, sessions)
        return
    result = common.report(common.watched(api.rerun, options), show_rerun, as_json, sessions)
    raise typer.Exit(EXIT_CODES[result.expectation or "passed"])
