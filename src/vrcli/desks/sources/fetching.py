"""Asking a source, whatever its kind. The kinds that take only a few lines are here too."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any, cast
from urllib.parse import quote, urlsplit

from vrcli.desks.sources import environment, passages, specs
from vrcli.desks.sources.base import Evidence, SourceCall, Unavailable
from vrcli.desks.sources.context import Context, Host, segment
from vrcli.desks.sources.template import fill
from vrcli.version import VERSION

Fetch = Callable[[Mapping[str, Any], Context], Awaitable[Evidence]]
"""A built-in service. It takes the model's arguments, and raises `Unavailable`."""


async def fetch(spec: specs.SourceSpec, call: SourceCall, context: Context) -> Evidence:
    """Ask a source of any kind. Raises `Unavailable`; the turn decides about stand-ins."""
    match spec:
        case specs.Fixed():
            return _written(spec, call)
        case specs.Http():
            return await _get(spec, call, context)
        case specs.Builtin():
            return await service(spec.service)(call.arguments, context)
        case specs.Files():
            from vrcli.desks.sources import files

            return await files.fetch(spec, call)
        case specs.Command():
            from vrcli.desks.sources import command

            return await command.fetch(spec, call, context)
    assert isinstance(spec, specs.Mcp)  # there is no other kind
    return cast(Evidence, await (await mcp_client()).fetch(spec, call, context))


async def mcp_client() -> Any:
    """The MCP client's module. Its SDK takes a second to import, so no other source waits."""
    return await asyncio.to_thread(import_module, "vrcli.desks.sources.mcp_client")


def service(name: str) -> Fetch:
    """The built-in service of that name, imported when it is first asked for."""
    module, _ = specs.SERVICES[name]
    return cast(Fetch, getattr(import_module(f"vrcli.services.{module}"), name))


def _written(spec: specs.Fixed, call: SourceCall) -> Evidence:
    text = spec.by_subject.get(call.subject, spec.text)
    if not text:
        raise Unavailable(f"the desk file has no text for {call.subject or 'this'}")
    return passages.evidence(spec, text, "local", "text in the desk file")


async def _get(spec: specs.Http, call: SourceCall, context: Context) -> Evidence:
    """Arguments fill the path and query of the URL, and never its host."""
    values, url = spec.values(call), urlsplit(spec.url)
    origin = f"{url.scheme}://{url.netloc}"
    target = fill(url.path, values, segment, environment.secret)
    if url.query:
        target += "?" + fill(url.query, values, partial(quote, safe=""), environment.secret)
    headers = {name.title(): text for name, text in environment.headers_for(spec.headers).items()}
    headers.setdefault("User-Agent", f"vrcli/{VERSION}")
    body = await context.get(Host(url.netloc), origin + target, headers, spec.most_read)
    # Without the query, where a key may be written out.
    detail = f"GET {origin}{fill(url.path, values)}"
    try:
        return passages.evidence(spec, passages.decode(body), "live", detail)
    except Unavailable as error:
        raise Unavailable(f"{url.netloc} sent a reply that cannot be used: {error}") from None
