"""`vr chat`."""

import typer

from vrcli import defaults
from vrcli.cli import common
from vrcli.cli.ask import Consult, MaxRequests, MaxTokens, New, Session, Subject, Timeout

app = typer.Typer()


@app.command(epilog="Example: vr chat support")
def chat(
    context: typer.Context,
    desk: common.Desk,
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
    """Ask a desk in a loop, with /why and /without."""
    from vrcli import api
    from vrcli.cli.chat_loop import ChatLoop
    from vrcli.desks.chat import DeskChat
    from vrcli.desks.turn import AskOptions

    own = ("desk", "model", "new", "session", "subject", "sessions")
    options = AskOptions(**common.flags(context, *own))
    api.save_unfinished(sessions)
    conversation = DeskChat(desk, options, model, session, new, sessions)
    conversation.subject = subject
    raise typer.Exit(ChatLoop(conversation, as_json).run())
