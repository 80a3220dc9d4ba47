"""The options and the output step that commands share. Cheap to import, for `--help`."""

import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast

import typer

from vrcli.cli import completion
from vrcli.errors import VrError
from vrcli.models.providers import forms

if TYPE_CHECKING:
    from vrcli.views.screen import Screen

T = TypeVar("T")

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Sessions = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The sessions folder [default: VR_SESSIONS or ./sessions]."),
]
Turn = Annotated[
    str | None,
    typer.Argument(
        metavar="TURN",
        help="2, NAME:2 or path.json:2 [default: the current turn].",
        autocompletion=completion.sessions,
    ),
]
Model = Annotated[str | None, typer.Option("--model", metavar="MODEL", help=f"{forms()}.")]
Outcome = Annotated[
    str | None,
    typer.Option(
        metavar="SPEC",
        help="What to compare: choice:A,B, regex:PATTERN, contains:TEXT, claim:TEXT, about:TEXT, "
        "json:PATH, tool[:ARG] or call:TOOL(TEXT).",
    ),
]
Desk = Annotated[
    str,
    typer.Argument(
        metavar="DESK",
        help="One that `vr desks` lists, or a desk file.",
        autocompletion=completion.desks,
    ),
]
Offline = Annotated[
    bool, typer.Option("--offline", help="Keep built-in sources off the network (VR_OFFLINE).")
]
MaxCost = Annotated[float, typer.Option(help="Hard cap in dollars, where the price is known.")]
Concurrency = Annotated[int, typer.Option(help="Model calls in flight at once.")]
Timeout = Annotated[float, typer.Option(help="Seconds allowed for one model call.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")]


def handed_down(context: typer.Context) -> bool:
    """Whether a group has a subcommand to run, which then takes the group's options too."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: dict(context.params)}
    return bool(context.invoked_subcommand)


def flags(context: typer.Context, *own: str) -> dict[str, Any]:
    """A command's arguments and flags as the API's keywords, less those that are its `own`."""
    given = (each for each in context.params.items() if each[0] not in ("as_json", *own))
    return {name: (list(v) or None) if isinstance(v, tuple) else v for name, v in given}


def watched(function: Callable[..., T], keywords: dict[str, Any]) -> Callable[[], T]:
    """The call of a function, made so that it shows its progress while it runs."""
    from vrcli.views.progress import Progress

    def work() -> T:
        with Progress() as progress:
            return function(**keywords, watch=progress)

    return work


def report(
    work: Callable[[], T], show: Callable[["Screen", T], None], as_json: bool, sessions: Path | None
) -> T:
    """Print what `work` gives. If it fails with something to show, print that too."""
    from vrcli.views.screen import Screen, print_json

    def output(result: T) -> None:
        if as_json:
            print_json(result)
        else:
            show(Screen(sessions), result)

    try:
        result = work()
    except VrError as error:
        if error.result is not None:
            output(cast(T, error.result))
        raise
    output(result)
    return result


def write(output: Path, pieces: Iterable[bytes], sessions: Path | None, *, csv: bool) -> None:
    """Write the file that `-o` names."""
    from vrcli.session.output import write_output
    from vrcli.session.store import Store

    # Without the mark, Excel reads UTF-8 as the local code page.
    write_output(output.expanduser(), chain([BOM_UTF8 * csv], pieces), Store(sessions))


def at_a_terminal() -> bool:
    """Whether there is a person to ask. A script is never asked."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str) -> bool:
    """Ask a question on stderr, and say whether the answer was yes."""
    from vrcli.views.screen import Screen

    Screen(stderr=True).stream(f"{question} [y/N] ")
    return sys.stdin.readline().strip().lower() in ("y", "yes")
