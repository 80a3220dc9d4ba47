"""`vr record`."""

from functools import partial
from typing import Annotated

import typer

from vrcli.cli import common
from vrcli.cli.import_ import Name, Split

app = typer.Typer()


@app.command(
    epilog="Example: vr record -- python agent.py",
    context_settings={"allow_interspersed_args": False},
)
def record(
    context: typer.Context,
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND", help="Your program, after `--`.")
    ],
    outcome: common.Outcome = None,
    model: common.Model = None,
    split: Split = None,
    name: Name = None,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Run your agent, and save its conversations.

    Its OpenAI and Anthropic base URLs point at a private relay on this machine. Its output and
    exit code are its own, so vr reports on stderr; --json follows its output on stdout.
    """
    from vrcli import api
    from vrcli.views.imports import show_recorded
    from vrcli.views.screen import Screen

    screen = Screen(sessions, stderr=True)
    work = partial(api.record, **common.flags(context), notify=lambda n: screen.line((n, "yellow")))
    recorded = common.report(work, lambda _, each: show_recorded(screen, each), as_json, sessions)
    raise typer.Exit(recorded.exit_code)
