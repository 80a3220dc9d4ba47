"""`mcp`: the built-in sources as MCP tools, each result with its provenance as a typed field."""

import asyncio
import json
import signal
import socket
from contextlib import aclosing, suppress
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from pydantic import TypeAdapter

from vrcli.desks import prompt
from vrcli.desks.consult import Consulter
from vrcli.desks.desk import Desk
from vrcli.desks.loader import built_in_names, load_desk
from vrcli.desks.sources.base import EVIDENCE_MARK, Evidence
from vrcli.desks.sources.context import Context
from vrcli.desks.sources.specs import Builtin, SourceSpec
from vrcli.errors import UsageError, unknown
from vrcli.offline import offline_by_default
from vrcli.records import replace
from vrcli.version import VERSION

_EVIDENCE = TypeAdapter(Evidence)
HOST = "127.0.0.1"
INSTRUCTIONS = (
    "Each result ends with its provenance. `live` came from the real service; `fallback` is "
    "stand-in data; `synthetic` is modelled or fictional; `unavailable` means that there is none."
)


def build_server(*, offline: bool) -> Server[Any]:
    """An MCP server with one tool for each built-in source."""
    desks = map(load_desk, built_in_names())
    served = {s.name: (desk, s) for desk in desks for s in desk.source if isinstance(s, Builtin)}

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool(spec) for _, spec in served.values()])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in served:
            raise MCPError(types.INVALID_PARAMS, str(unknown("tool", params.name, served)))
        desk, _ = served[params.name]
        return _result(await _consult(desk, params.name, params.arguments or {}, offline))

    return Server(
        "vr",
        version=VERSION,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _tool(spec: SourceSpec) -> types.Tool:
    return types.Tool(
        name=spec.name,
        description=spec.description,
        input_schema=prompt.tool_for(spec).parameters,
        output_schema=_EVIDENCE.json_schema(),
        annotations=types.ToolAnnotations(read_only_hint=True),
    )


async def _consult(desk: Desk, name: str, arguments: dict[str, Any], offline: bool) -> Evidence:
    async with aclosing(Context(offline=offline)) as context:
        # The client's model is a real one, so it gets stand-ins only where the user asked for them.
        consulter = Consulter(desk, context, stand_ins=offline)
        await consulter.run([lookup := consulter.lookup(name, json.dumps(arguments))])
    return lookup.evidence


def _result(found: Evidence) -> types.CallToolResult:
    failed = found.provenance == "unavailable"
    shown = replace(found, text=f"Unavailable: {found.detail}") if failed else found
    return types.CallToolResult(
        content=[types.TextContent(text=prompt.tool_result("", "", shown).text)],
        structured_content=_EVIDENCE.dump_python(found, mode="json"),
        is_error=failed,
        _meta={EVIDENCE_MARK: found.provenance},
    )


def serve(port: int | None = None, *, offline: bool = False) -> None:
    """Until the client hangs up, or Ctrl-C."""
    server = build_server(offline=offline or offline_by_default())
    with suppress(KeyboardInterrupt):
        if port:
            _serve_http(server, port)
        else:
            _serve_stdio(server)


def _serve_stdio(server: Server[Any]) -> None:
    async def work() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    # The SDK reads stdin in a thread that no cancellation reaches, and there is nothing to save.
    for name in (signal.SIGINT, signal.SIGTERM):
        signal.signal(name, signal.SIG_DFL)
    asyncio.run(work())


def _serve_http(server: Server[Any], port: int) -> None:
    import uvicorn

    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise UsageError(f"Port {port} cannot be used: {error.strerror}. Give another.") from None
    # Naming the host turns on the SDK's check of Host and Origin, which keeps web pages out.
    app = server.streamable_http_app(host=HOST)
    settings = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
    uvicorn.Server(settings).run([listener])
