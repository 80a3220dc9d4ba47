"""`vr sources`."""

from pathlib import Path
from typing import Annotated

import typer

from vrcli.cli import common
from vrcli.cli.import_ import Split
from vrcli.errors import UsageError

app = typer.Typer()


@app.command()
def sources(
    turn: common.Turn = None,
    mark: Annotated[
        bool,
        typer.Option("--mark", help="Mark the sources that an older import missed, and save them."),
    ] = False,
    split: Split = None,
    save_system: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the system prompt, to edit for --system."),
    ] = None,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Show each source, where it came from and what it said.

    --mark and --split change an imported session, and keep its ids and samples.
    """
    from vrcli import api
    from vrcli.results import Answer
    from vrcli.session.output import write_output
    from vrcli.session.store import Store
    from vrcli.views.screen import Screen
    from vrcli.views.turns import show_sources

    def get() -> Answer:
        if mark or split:
            return api.mark_sources(turn, split=split, sessions=sessions)
        return api.get_turn(turn, sessions=sessions)

    answer = common.report(
        get, (lambda *_: None) if save_system else show_sources, as_json, sessions
    )
    if save_system:
        if save_system.exists():
            raise UsageError(f"{save_system} already exists. Choose another file, or delete it.")
        text = api.get_system_prompt(answer, sessions=sessions)
        write_output(save_system, f"{text}\n".encode(), Store(sessions), private=False)
        screen = Screen(sessions, stderr=True)
        screen.line(f"Wrote the system prompt to {save_system}. Edit it, and then try it.")
        screen.suggest("rerun", answer.beside(str(answer.turn)), "--system", str(save_system))
