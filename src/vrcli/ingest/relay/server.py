"""The relay: an ASGI application on uvicorn, which forwards bytes as they come and keeps a copy."""

import asyncio
import re
import secrets
import socket
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractContextManager, aclosing, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import unquote_to_bytes

import httpx2
import orjson
import uvicorn

from vrcli.errors import UsageError
from vrcli.ingest.relay.calls import Captured, Headers, RelayedCall
from vrcli.ingest.relay.routes import Route
from vrcli.ingest.relay.tape import Tape
from vrcli.urls import DIRECT

Event = dict[str, Any]

_HOP_BY_HOP = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"),
    *(b"host", b"expect", b"proxy-authorization", b"proxy-connection"),
}
_TIMEOUT = httpx2.Timeout(None, connect=30.0)
"""The child keeps its own deadlines, and the relay gives up when it hangs up."""
GRACE = 2

_LAST_EVENT = re.compile(
    rb'(?m)^data: ?\[DONE\]|"type": ?"(?:message_stop|response\.(?:completed|incomplete|failed))"'
)


@dataclass
class Incoming:
    """One request from the child, and the way to answer it."""

    variable: str
    """The one that holds the base URL which it came to."""
    path: bytes
    """Below that URL."""
    scope: Event = field(repr=False)
    receive: Callable[[], Awaitable[Event]]
    send: Callable[[Event], Awaitable[None]]
    received: list[bytes] = field(default_factory=list)
    """As much as `body` has read."""
    _uploaded: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_json(self) -> bool:
        return b"json" in dict(self.scope["headers"]).get(b"content-type", b"json")

    async def chunks(self) -> AsyncIterator[bytes]:
        """What is left of its body, as that arrives."""
        while not self._uploaded.is_set():
            event = await self.receive()
            if event["type"] != "http.request":
                raise httpx2.WriteError("The child hung up.")
            if not event.get("more_body"):
                self._uploaded.set()
            yield event["body"]

    async def body(self) -> bytes:
        """All of its body."""
        async for chunk in self.chunks():
            self.received.append(chunk)
        return b"".join(self.received)

    async def hung_up(self) -> None:
        """Wait until the child stops listening."""
        await self._uploaded.wait()
        await self.receive()

    async def respond(self, status: int, body: bytes, kind: bytes = b"application/json") -> None:
        """Send a whole response."""
        headers = [(b"content-type", kind), (b"content-length", b"%d" % len(body))]
        await self.send({"type": "http.response.start", "status": status, "headers": headers})
        await self.send({"type": "http.response.body", "body": body})

    async def refuse(self, status: int, message: str) -> None:
        """Send an error that both providers' SDKs can read."""
        error = {"type": "error", "error": {"type": "api_error", "message": message}}
        await self.respond(status, orjson.dumps(error))


class Handler(Protocol):
    """What answers the child: the relay, or a replay."""

    async def handle(self, incoming: Incoming) -> object:
        """Answer one request."""

    async def aclose(self) -> None:
        """Release any connections."""


class Relay:
    """Forwards each request to its provider, and puts the call on a tape."""

    def __init__(self, routes: list[Route], tape: Tape) -> None:
        self._routes = {route.variable: route for route in routes}
        self._tape = tape
        self._client = _client()

    async def handle(self, incoming: Incoming) -> RelayedCall | None:
        """Forward a request until its response ends or the child hangs up. Gives what was taped."""
        route, scope = self._routes[incoming.variable], incoming.scope
        method, headers, path = scope["method"], scope["headers"], incoming.path.decode("latin-1")
        if refusal := route.refusal(headers):
            self._tape.note(refusal)
            await incoming.refuse(403, f"vr record: {refusal}")
            return RelayedCall(provider=route.provider, path="", status=403)
        try:
            url = route.target(incoming.path, scope["query_string"])
        except (httpx2.InvalidURL, ValueError):
            await incoming.refuse(400, "That is not a valid path.")
            return None
        copy = Captured(route.provider, method, path, url, headers, time.time(), incoming.received)
        copy.kept = copy.is_model_call or (self._tape.everything and incoming.is_json)
        forwarding = asyncio.create_task(self._forward(incoming, copy))
        hanging_up = asyncio.create_task(incoming.hung_up())
        try:
            await asyncio.wait([forwarding, hanging_up], return_when=asyncio.FIRST_COMPLETED)
            if copy.complete:
                await forwarding
        finally:
            forwarding.cancel()
            hanging_up.cancel()
            if not copy.ended:
                copy.ended = time.time()
                self._tape.add(copy)
        return copy.taped

    async def _forward(self, incoming: Incoming, copy: Captured) -> None:
        url, send, started = copy.url, incoming.send, False
        try:
            # Only an upload is worth streaming, and only it has a length to promise.
            streams = not copy.kept and b"content-length" in dict(copy.headers)
            content = incoming.chunks() if streams else await incoming.body()
            headers = _readable(copy.headers) if copy.kept else _onward(copy.headers)
            request = httpx2.Request(copy.method, url, headers=headers, content=content)
            response = await self._client.send(request, stream=True)
            async with aclosing(response):
                copy.status, copy.response_headers = response.status_code, response.headers.raw
                opening = {"status": copy.status, "headers": _onward(response.headers.raw)}
                await send({"type": "http.response.start", **opening})
                started, end = True, _End(response)
                async for chunk in response.aiter_raw():
                    if copy.kept and not copy.ended:
                        copy.response.append(chunk)
                        if end.reached(chunk):
                            await self._write(copy)
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await self._write(copy)
            await send({"type": "http.response.body"})
        except (httpx2.HTTPError, httpx2.StreamError, OSError) as error:
            # Left unfinished, a response breaks for the child just as it did here.
            if not started:
                copy.failure = f"{url.host} could not be reached ({type(error).__name__})."
                await incoming.refuse(502, f"vr record: {copy.failure}")

    async def _write(self, copy: Captured) -> None:
        """Before the child has the last of a reply, so that none that it acted on can be lost."""
        if not copy.ended:
            copy.complete, copy.ended = True, time.time()
            await asyncio.wait([asyncio.wrap_future(self._tape.add(copy))])

    async def aclose(self) -> None:
        """Close the connections to the providers."""
        await self._client.aclose()


class _End:
    """Finds the chunk after which a client stops reading, without waiting for the connection."""

    def __init__(self, response: httpx2.Response) -> None:
        length = response.headers.get("content-length", "")
        self._left = int(length) if length.isdecimal() else None
        self._streams = "event-stream" in response.headers.get("content-type", "")
        self._tail, self._last = b"", False

    def reached(self, chunk: bytes) -> bool:
        if self._left is not None:
            self._left -= len(chunk)
            return self._left <= 0
        seen = self._tail + chunk
        self._tail = seen[-40:]
        self._last = self._last or (self._streams and bool(_LAST_EVENT.search(seen)))
        return self._last and seen.endswith((b"\n\n", b"\r\n\r\n"))


def _client() -> httpx2.AsyncClient:
    """It never follows a redirect, so a key goes to its own endpoint alone."""
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
    try:
        return httpx2.AsyncClient(timeout=_TIMEOUT, limits=limits, mounts=DIRECT)
    except (httpx2.InvalidURL, ImportError, OSError, ValueError):
        raise UsageError(
            "The relay cannot set up its connections. Check any proxy or certificate variable, "
            "such as HTTPS_PROXY or SSL_CERT_FILE."
        ) from None


def _onward(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP]


def _readable(headers: Headers) -> Headers:
    """The child may accept compression that the copy could not be read through."""

    def known(value: bytes) -> bytes:
        kinds = (each.strip() for each in value.split(b","))
        return b", ".join(k for k in kinds if k.startswith((b"gzip", b"deflate"))) or b"identity"

    return [(n, known(v) if n == b"accept-encoding" else v) for n, v in _onward(headers)]


def relaying(routes: list[Route], tape: Tape) -> AbstractContextManager[dict[str, str]]:
    """Run a relay in a thread, and give the URL for each route's variable."""
    return serving(Relay(routes, tape), [route.variable for route in routes], tape.reader.learn)


@contextmanager
def serving(
    handler: Handler, variables: Iterable[str], hide: Callable[[str], None]
) -> Iterator[dict[str, str]]:
    """Serve on loopback, and give a URL for each variable. `hide` is told their private part."""
    token, names = secrets.token_urlsafe(24), {each.lower(): each for each in variables}
    hide(token)

    async def application(scope: Event, receive: Any, send: Any) -> None:
        _, given, name, rest = [*scope["raw_path"].split(b"/", 3), b"", b""][:4]
        variable = names.get(name.decode("latin-1"), "")
        incoming = Incoming(variable, b"/" + rest, scope, receive, send)
        climbs = b".." in unquote_to_bytes(rest).replace(b"\\", b"/").split(b"/")
        if secrets.compare_digest(given, token.encode()) and variable and not climbs:
            await handler.handle(incoming)
        else:
            await incoming.refuse(404, "This relay serves only the command that vr ran.")

    config = uvicorn.Config(
        application,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        timeout_keep_alive=3600,
        timeout_graceful_shutdown=GRACE,
    )
    server = uvicorn.Server(config)

    async def serve(listener: socket.socket) -> None:
        try:
            await server.serve([listener])
        finally:
            await handler.aclose()

    # asyncio turns off Nagle's delay, of 40 ms a request, only on sockets that name their protocol.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen(2048)
        base = f"http://127.0.0.1:{listener.getsockname()[1]}/{token}"
        thread = threading.Thread(target=asyncio.run, args=(serve(listener),), daemon=True)
        thread.start()
        try:
            yield {variable: f"{base}/{name}" for name, variable in names.items()}
        finally:
            server.should_exit = True
            thread.join()
