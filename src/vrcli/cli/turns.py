"""Commands that make and read turns."""

from typing import Annotated, Literal

import typer

from vrcli.cli import common

app = typer.Typer()


@app.command(epilog='Example: vr ask trip "Should I hike Mission Peak?"')
def ask(
    desk: common.Desk,
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    model: common.Model = None,
    new: Annotated[bool, typer.Option("--new", help="Start a new session.")] = False,
    session: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Use or make this session, leaving the current one."),
    ] = None,
    subject: Annotated[str | None, typer.Option(help="What the question is about.")] = None,
    consult: Annotated[
        Literal["model", "all"],
        typer.Option(help="Let the model pick its sources, or put them all in the prompt."),
    ] = "model",
    outcome: common.Outcome = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="Keep built-in sources off the network (VR_OFFLINE).")
    ] = False,
    max_requests: Annotated[int, typer.Option(help="Model requests in the turn.")] = 6,
    timeout: Annotated[float, typer.Option(help="Seconds for the whole turn.")] = 90,
    max_tokens: Annotated[int, typer.Option(help="Tokens of visible answer.")] = 500,
    max_cost: common.MaxCost = 1.0,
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
            return api.ask(
                desk,
                question,
                model=model,
                session=session,
                new=new,
                subject=subject,
                consult=consult,
                outcome=outcome,
                offline=offline,
                max_requests=max_requests,
                timeout=timeout,
                max_tokens=max_tokens,
                max_cost=max_cost,
                sessions=sessions,
                watch=progress,
            )

    common.report(work, show_after_answer, as_json, sessions)


@app.command()
def sources(
    turn: common.Turn = None, sessions: common.Sessions = None, as_json: common.Json = False
) -> None:
    """Show each source, where it came from and what it said."""
    from vrcli import api
    from vrcli.views.turns import show_sources

    common.report(lambda: api.get_turn(turn, sessions=sessions), show_sources, as_json, sessions)


@app.command(epilog="Examples: vr diff, vr diff r2, vr diff 1 other:3")
def diff(
    a: Annotated[str | None, typer.Argument(metavar="[A]", help="A turn or rerun.")] = None,
    b: Annotated[str | None, typer.Argument(metavar="[B]", help="Another.")] = None,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Compare two turns or reruns.

    By default, the newest rerun against its turn.
    """
    from vrcli import api
    from vrcli.views.turns import show_diff

    common.report(lambda: api.diff(a, b, sessions=sessions), show_diff, as_json, sessions)


@app.command()
def fork(
    origin: Annotated[
        str | None,
        typer.Argument(metavar="[TURN|RERUN]", help="[default: the one last asked for]"),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The new session's name.")] = None,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Carry on from a turn or what-if in a new session.

    The sources that a rerun dropped stay ignored.
    """
    from vrcli import api
    from vrcli.views.turns import show_fork

    common.report(
        lambda: api.fork(origin, name=name, sessions=sessions), show_fork, as_json, sessions
    )
