"""`vr explain`."""

from typing import Annotated

import typer

from vrcli import defaults
from vrcli.cli import common

app = typer.Typer()


@app.command(epilog="Examples: vr explain, vr explain 2 --ai --model anthropic")
def explain(
    context: typer.Context,
    turn: common.Turn = None,
    ai: Annotated[
        bool, typer.Option("--ai", help="Add a model's walkthrough, checked against the record.")
    ] = False,
    model: common.Model = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the exact payload; send nothing.")
    ] = False,
    yes: common.Yes = False,
    max_cost: common.MaxCost = defaults.MAX_COST,
    timeout: common.Timeout = defaults.TIMEOUT,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Say what is proven, what is a hint, and what is unknown."""
    from vrcli import api
    from vrcli.views.explain import show_explanation, show_payload
    from vrcli.views.screen import Screen

    def agrees(payload: api.Payload) -> bool:
        screen = Screen(stderr=True)
        show_payload(screen, payload)
        agreed = common.confirm(f"Send this, and nothing else, to {payload.model}?")
        screen.line("" if agreed else "Nothing was sent.\n")
        return agreed

    consent = agrees if common.at_a_terminal() and not yes else None
    work = common.watched(api.explain, common.flags(context, "yes") | {"consent": consent})
    common.report(work, show_explanation, as_json, sessions)
