"""Commands about desks: listing and writing them, chatting at one, and serving their sources."""

from typing import Annotated, Literal

import typer

from vrcli.cli import common

app = typer.Typer()
group = typer.Typer()
app.add_typer(group, name="desks")

Offline = Annotated[
    bool, typer.Option("--offline", help="Keep built-in sources off the network (VR_OFFLINE).")
]


@group.callback(invoke_without_command=True)
def desks(
    context: typer.Context, sessions: common.Sessions = None, as_json: common.Json = False
) -> None:
    """List the desks, or start your own."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: dict(context.params)}
        return
    from vrcli import api
    from vrcli.views.desks import show_desks
    from vrcli.views.screen import Screen, print_json

    if as_json:
        print_json({"desks": api.list_desks()})
    else:
        show_desks(Screen(sessions), api.list_desks())


@group.command(epilog="Example: vr desks new refunds")
def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="It is written to NAME.toml.")],
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Write a commented desk file that runs."""
    from vrcli import api
    from vrcli.views.desks import show_new_desk

    common.report(lambda: api.new_desk(name), show_new_desk, as_json, sessions)


@group.command(epilog="Example: vr desks show refunds.toml")
def show(desk: common.Desk, sessions: common.Sessions = None, as_json: common.Json = False) -> None:
    """Check a desk, and say what it would read and run."""
    from vrcli import api
    from vrcli.views.desks import show_desk

    common.report(lambda: api.get_desk(desk), show_desk, as_json, sessions)


@app.command(epilog="Example: vr chat support")
def chat(
    desk: common.Desk,
    model: common.Model = None,
    new: Annotated[bool, typer.Option("--new", help="Start a new session.")] = False,
    session: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Use or make this session, leaving the current one."),
    ] = None,
    subject: Annotated[str | None, typer.Option(help="What the first question is about.")] = None,
    consult: Annotated[
        Literal["model", "all"],
        typer.Option(help="Let the model pick its sources, or put them all in the prompt."),
    ] = "model",
    outcome: common.Outcome = None,
    offline: Offline = False,
    max_requests: Annotated[int, typer.Option(help="Model requests in a turn.")] = 6,
    timeout: Annotated[float, typer.Option(help="Seconds for a whole turn.")] = 90,
    max_tokens: Annotated[int, typer.Option(help="Tokens of visible answer.")] = 500,
    max_cost: common.MaxCost = 1.0,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Ask a desk in a loop, with /why and /without."""
    from vrcli.actions.chatting import Conversation
    from vrcli.actions.desk_turn import Options
    from vrcli.cli.chat import Chat

    options = Options(consult, outcome, offline, max_requests, timeout, max_tokens, max_cost)
    conversation = Conversation(desk, options, model, session, new, sessions)
    conversation.subject = subject
    raise typer.Exit(Chat(conversation, as_json).run())


@app.command(epilog="Example, for a client's settings: command `vr`, arguments `mcp`")
def mcp(
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="Serve HTTP at 127.0.0.1:PORT/mcp, and not stdio."),
    ] = None,
    offline: Offline = False,
    sessions: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Serve the built-in sources to an MCP client."""
    import sys

    from vrcli.actions.serving import serve
    from vrcli.views.screen import Screen

    if port or sys.stdin.isatty():
        where = f"at http://127.0.0.1:{port}/mcp" if port else "on stdin and stdout"
        Screen(stderr=True).line(f"Serving MCP {where}. Ctrl-C stops it.")
    serve(port, offline=offline)
