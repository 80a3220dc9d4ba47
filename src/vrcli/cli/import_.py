"""`vr import`, and the options that `vr record` shares with it."""

import sys
from functools import partial
from typing import Annotated

import typer

from vrcli.cli import common

app = typer.Typer()

Split = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HOW",
        help="Mark more sources in prompts: `paragraphs` for the system prompt's, or a regex "
        "that matches each source, or the separator between them. Repeatable.",
    ),
]
Name = Annotated[str | None, typer.Option(help="The new session's name.")]


@app.command("import", epilog="Example: vr import trace.json --outcome tool:amount")
def import_(
    context: typer.Context,
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE",
            help="Files, or folders of them; - for stdin; the address of a trace or a project; or "
            "claude-code or codex, for its latest log in this folder.",
        ),
    ],
    outcome: common.Outcome = None,
    model: common.Model = None,
    split: Split = None,
    name: Name = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="A project's traces from then: 24h, 7d or a UTC time."),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", help="A project's newest N traces [default: 1000].")
    ] = None,
    sessions: common.Sessions = None,
    as_json: common.Json = False,
) -> None:
    """Bring in other programs' conversations.

    It reads the messages, requests and responses of OpenAI, Anthropic, Gemini, Bedrock, LangChain,
    Pydantic AI and the Vercel AI SDK; traces from OpenTelemetry, Langfuse, LangSmith and MLflow;
    the logs of Claude Code, Codex, Gemini CLI, OpenCode, ATIF, mini-swe-agent, Inspect AI,
    AgentDojo and `llm`; question/contexts/answer data sets; and vr's own exports. Of several files,
    one that cannot be read is reported, and the rest go on.

    An address is pasted, in quotes, from Langfuse, Phoenix, MLflow or LangSmith. Any key comes from
    that tool's own environment variables. Scores and tags are kept, for `vr scan --where`.

    No tool is run and no model is called: --model is remembered for reruns.
    """
    from vrcli.ingest.importer import import_conversation
    from vrcli.ingest.parsing import MAX_BYTES
    from vrcli.views.imports import show_imported

    given = sys.stdin.buffer.read(MAX_BYTES + 1) if files == ["-"] else files
    work = common.watched(partial(import_conversation, given), common.flags(context, "files"))
    common.report(work, show_imported, as_json, sessions)
