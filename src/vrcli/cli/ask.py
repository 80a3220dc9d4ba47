"""`vr ask`, and the options that `vr chat` shares with it."""

from typing import Annotated, Literal

import typer

from vrcli import defaults
from vrcli.cli import common

app = typer.Typer()

New = Annotated[bool, typer.Option("--new", help="Start a new session.")]
Session = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Use or make this session, leaving the current one."),
]
Subject = Annotated[str | None, typer.Option(help="What the question is about.")]
Consult = Annotated[
    Literal["model", "all"],
    typer.Option(help="Let the model pick its sources, or put them all in the prompt."),
]
MaxRequests = Annotated[int, typer.Option(help="Model requests in a turn.")]
Timeout = Annotated[float, typer.Option(help="Seconds for a whole turn.")]
MaxTokens = Annotated[int, typer.Option(help="Tokens of visible answer.")]


@app.command(epilog='Example: vr ask trip "Should I hike Mission Peak?"')
def ask(
    context: typer.Context,
    desk: common.Desk,
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    model: common.Model = None,
    new: New = False,
    session: Session = None,
    subject: Subject = None,
    consult: Consult = "model",
    outcome: common.Outcome = None,
    offline: common.Offline = False,
    max_requests: MaxRequests = defaults.MAX_REQUESTS,
    timeout: Timeout = defaults.TIMEOUT,
    max_tokens: MaxTokens = defaults.MAX_TOKENS,
    max_cost: common.MaxCost = defaults.MAX_COST,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Ask a desk a question, and record the turn."""
    from vrcli import api
    from vrcli.views.progress import Progress
    from vrcli.views.screen import Screen
    from vrcli.views.turns import show_after_answer

    def work() -> api.Answer:
        with Progress(None if as_json else Screen()) as progress:
            return api.ask(**common.flags(context), watch=progress)

    common.report(work, show_after_answer, as_json, sessions)
