"""What the sources of one turn share: the question, one HTTP client and each other's look-ups."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from vrcli.desks.sources.base import Unavailable, Unreached
from vrcli.meter import count_fetch
from vrcli.urls import DIRECT

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")

MAX_BYTES = 2_000_000
MAX_REDIRECTS = 3
_REFUSALS = {
    401: "refused the request",
    403: "refused the request",
    404: "has no such page",
    429: "is limiting requests",
}


@dataclass(frozen=True)
class Host:
    """A web server that a desk file names. `--offline` does not stop it."""

    name: str
    """What messages call it."""

    @property
    def timeout(self) -> float | None:
        """Seconds for one request, with its redirects. None leaves that to the source."""
        return None

    async def wait(self) -> None:
        """Return when the next request may be sent."""

    def refusal(self, status: int) -> str:
        """What a status other than 200 means, as a clause."""
        return f"{self.name} {_REFUSALS.get(status, 'answered with an error')} (HTTP {status})"


class Refused(Unreached):
    """A host answered with a status other than 200."""

    def __init__(self, host: Host, status: int) -> None:
        super().__init__(host.refusal(status))
        self.status = status


def segment(text: str) -> str:
    """`text` as exactly one step of a path."""
    # Some servers decode slashes before they resolve dots, so escaping is not enough.
    if not text or {".", ".."} & set(text.replace("\\", "/").split("/")):
        raise Unavailable(f"{text!r} cannot be looked up")
    return quote(text, safe="")


class Context:
    """What the sources of one turn share. Close it with `aclose`."""

    def __init__(self, question: str = "", *, offline: bool = False, dated: str = "") -> None:
        self.question = question
        self.dated = dated or question
        """The user's latest words about a day, which may be from an earlier turn."""
        self.offline = offline
        self._client: httpx2.AsyncClient | None = None
        self._shared: dict[Hashable, asyncio.Future[Any]] = {}
        self.asked: list[object] = []
        """What the turn's sources were asked about, for those that must agree."""

    async def aclose(self) -> None:
        """Stop the look-ups that nobody waited for, and close the connections."""
        for task in self._shared.values():
            task.cancel()
        await asyncio.gather(*self._shared.values(), return_exceptions=True)
        self._shared.clear()
        if self._client is not None:
            client, self._client = self._client, None
            await client.aclose()

    def require_network(self) -> None:
        """Raise `Unreached` if the turn is offline."""
        if self.offline:
            raise Unreached("offline")

    def once(self, key: Hashable, look_up: Callable[[], Awaitable[T]]) -> "asyncio.Future[T]":
        """Start `look_up` unless this turn already has, and give its result or its error.

        Cancelling the future leaves the look-up running for the other sources that need it.
        """
        if key not in self._shared:
            self._shared[key] = asyncio.ensure_future(look_up())
        waiter = asyncio.shield(self._shared[key])
        # A failure that nobody stayed for is not worth asyncio's warning.
        for future in (self._shared[key], waiter):
            future.add_done_callback(lambda done: done.cancelled() or done.exception())
        return waiter

    async def get(self, host: Host, url: str, headers: Mapping[str, str], limit: int) -> bytes:
        """The body of a 200 reply. A turn sends each distinct request once."""
        key = (host, url, tuple(headers.items()), limit)
        return await self.once(key, lambda: self._get(host, url, headers, limit))

    async def _get(self, host: Host, url: str, headers: Mapping[str, str], limit: int) -> bytes:
        import httpx2

        # The library's own messages can quote a header, so none of them is passed on.
        try:
            counted = {"trace": _count}
            request = self._connect().build_request("GET", url, headers=headers, extensions=counted)
            async with asyncio.timeout(host.timeout):
                return await self._follow(host, request, limit)
        except (TimeoutError, httpx2.TimeoutException):
            raise Unreached(f"{host.name} timed out") from None
        except (httpx2.InvalidURL, UnicodeError):
            raise Unreached(f"{host.name} could not be asked: bad address") from None
        except (httpx2.ConnectError, httpx2.ProxyError):
            raise Unreached(f"{host.name} could not be reached") from None
        except httpx2.HTTPError:
            raise Unreached(f"{host.name} sent a broken reply") from None

    async def _follow(self, host: Host, request: "httpx2.Request", limit: int) -> bytes:
        """Follow redirects here: the client would leave the host, and read bodies of any size."""
        origin = request.url.origin
        for _ in range(MAX_REDIRECTS + 1):
            await host.wait()
            async with aclosing(await self._connect().send(request, stream=True)) as response:
                if response.status_code == 200:
                    return await _read(host, response, limit)
            if response.next_request is None:
                raise Refused(host, response.status_code)
            request = response.next_request
            if request.url.origin != origin:
                raise Unreached(f"{host.name} redirected to another host")
        raise Unreached(f"{host.name} redirected too many times")

    def _connect(self) -> "httpx2.AsyncClient":
        import httpx2

        if self._client is None:
            try:
                self._client = httpx2.AsyncClient(timeout=None, mounts=DIRECT)
            except (ImportError, OSError, ValueError):
                raise Unreached("the proxy or certificate settings cannot be used") from None
        return self._client


async def _count(event: str, info: Mapping[str, Any]) -> None:
    # A proxy's CONNECT opens a tunnel; it asks the service nothing.
    if event.endswith("send_request_headers.started") and info["request"].method != b"CONNECT":
        count_fetch()


async def _read(host: Host, response: "httpx2.Response", limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            raise Unreached(f"{host.name} sent more than {limit:,} bytes")
    if charset := response.charset_encoding:
        try:
            return body.decode(charset).encode()
        except (LookupError, UnicodeError):
            raise Unreached(f"{host.name} sent a reply that is not text") from None
    return bytes(body)
