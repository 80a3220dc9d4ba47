"""Asking a tracing tool's server, with a key that goes to no other."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import sleep
from typing import Any
from urllib.parse import urlsplit

import httpx2

from vrcli.credentials import setting
from vrcli.errors import Failure, ProviderError, UsageError
from vrcli.inert import inert, one_line
from vrcli.ingest.parsing import MAX_BYTES, embedded, first, word
from vrcli.models.failures import read_report
from vrcli.models.wire.common import Json
from vrcli.offline import offline_by_default
from vrcli.redaction import Redactor
from vrcli.urls import DIRECT, is_direct, is_web_url
from vrcli.watcher import Watcher

TIMEOUT = 60
TRIES = 5
FIRST_WAIT = 1.0
LONGEST_WAIT = 300
MOST_REDIRECTS = 5
_AGAIN = "Repeat the import later."


class NotThere(UsageError):
    """The server has no such trace or project."""


@dataclass(frozen=True)
class Access:
    """The variables from which a tool's own client learns its server and its key."""

    tool: str
    hosts: tuple[str, ...]
    """The first that is set names the key's server."""
    usual: str
    """The key's server if none is."""
    keys: tuple[tuple[str, ...], ...]
    """The first that is set is used: one variable for a token, or two for a name and password."""
    header: str = ""
    """Where a token goes, unless it is a bearer's."""
    required: bool = False

    def key(self) -> dict[str, str]:
        """The variables of the key that is set, with their values."""
        found = ({name: setting(name).strip("\"'") for name in each} for each in self.keys)
        return next((each for each in found if all(each.values())), {})

    def lack(self, base: str) -> str:
        """Why the server at `base` gets no key, and how to give it one. Empty if it does."""
        if not (key := self.key()):
            return f"Set {', or '.join(' and '.join(each) for each in self.keys)}."
        own = next(filter(None, map(setting, self.hosts)), self.usual).strip("\"'")
        if is_web_url(own) and _server(own) == _server(base):
            return ""
        return (
            f"{[*key][-1]} was not sent, as it goes only to the server that {self.hosts[0]} names. "
            f"If the key belongs to this one, set {self.hosts[0]}={base}."
        )


def _server(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    host = "localhost" if parts.hostname == "127.0.0.1" else parts.hostname
    return parts.scheme, host, parts.port or (443 if parts.scheme == "https" else 80)


class Site:
    """One tool's server. It waits when it is told to, and turns each failure into a clear error."""

    def __init__(self, access: Access, base: str, watch: Watcher, headers: dict[str, str]) -> None:
        self.name = f"{access.tool} at {urlsplit(base).netloc}"
        self._base, self._watch = base, watch
        key, lack = access.key(), access.lack(base)
        self.redact = Redactor([*key.values()][-1:])
        self._refused = lack or f"Check {' and '.join(key)}, and that they may read this project."
        if lack and access.required:
            raise UsageError(f"{self.name} needs a key. {lack}")
        if offline_by_default() and not is_direct(base):
            raise UsageError(f"VR_OFFLINE is set, so {self.name} was not asked. Unset it.")
        try:
            self.client = httpx2.Client(headers=headers, timeout=TIMEOUT, mounts=DIRECT)
        except (ImportError, OSError, ValueError):
            raise UsageError("Correct your proxy or certificate settings.") from None
        if not lack:
            self._sign(key, access.header)

    def _sign(self, key: dict[str, str], header: str) -> None:
        (variable, token), *password = key.items()
        if password:
            self.client.auth = (token, password[0][1])
        elif token.isascii() and token.isprintable():
            self.client.headers[header or "Authorization"] = token if header else f"Bearer {token}"
        else:
            raise UsageError(f"{variable} cannot be sent as an HTTP header. Copy the key again.")

    def pages(self, path: str, rows: str, query: Json, *, post: bool = False) -> Iterator[Any]:
        """The `rows` of each page in turn. An empty page may yet have another after it."""
        seen: set[str] = set()
        while True:
            page = self.ask(path, query, post=post)
            # MLflow leaves out a list that is empty.
            if not isinstance(listed := page.get(rows, None if page else []), list):
                raise self.broken(f"a page with no `{rows}`")
            yield from listed
            if not (cursor := word(page, "next_cursor", "meta/cursor", "next_page_token")):
                return
            if cursor in seen:
                raise self.broken("the same page twice")
            seen.add(cursor)
            query = query | {"page_token" if "next_page_token" in page else "cursor": cursor}

    def ask(self, path: str, query: Json, *, post: bool = False) -> Json:
        """The JSON object at a path. What is None in `query` is left out."""
        query = {name: value for name, value in query.items() if value is not None}
        tries = 0
        while True:
            try:
                return self._once(self._base + path, query, post)
            except ProviderError as error:
                wait, tries = error.wait or FIRST_WAIT * 2**tries, tries + 1
                if not error.retry or tries == TRIES or wait > LONGEST_WAIT:
                    later = f"Repeat the import in {wait:,.0f} seconds." if error.wait else _AGAIN
                    raise ProviderError(
                        f"{error} {later}" if error.retry else str(error), error.kind
                    ) from None
                self._watch.notice(f"{error} Waiting {wait:.0f} s.")
                sleep(wait)

    def broken(self, what: str) -> ProviderError:
        """The error for a reply that is not what the tool's documentation describes."""
        return ProviderError(
            f"{self.name} sent {what}. Check the address, or export the traces to a file and "
            "import that.",
            "bad_reply",
        )

    def _once(self, url: str, query: Json, post: bool) -> Json:
        # The library's own messages can quote a header, so none of them is passed on.
        try:
            build = self.client.build_request
            request = build("POST", url, json=query) if post else build("GET", url, params=query)
            response, text = self._send(request)
        except (httpx2.InvalidURL, UnicodeError):
            raise UsageError(f"{self.name} has no valid address. Copy it again.") from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError):
            advice = "Check the address, that it is running, and its certificate."
            raise ProviderError(f"{self.name} cannot be reached. {advice}", "connection") from None
        except httpx2.HTTPError:
            raise ProviderError(f"{self.name} did not finish.", "cut_off", retry=True) from None
        body, status = embedded(text), response.status_code
        if status == 200:
            if not isinstance(body, dict):
                raise self.broken("something other than JSON, such as a page to sign in on")
            return body
        if status in (401, 403):
            raise UsageError(f"{self.name} refused access ({status}). {self._refused}")
        plain = text * response.headers.get("content-type", "").startswith("text/plain")
        said = first(body, "message", "detail", "error", kind=str) or plain
        said = inert(one_line(self.redact(said[:10_000])))
        answer = f"{status}: {said.rstrip('.')}" if said else str(status)
        if status == 404:
            raise NotThere(
                f"{self.name} has no such trace or project, or is too old ({answer}). Check the "
                "address, or export the traces to a file and import that."
            )
        if status != 429 and status < 500:
            raise self.broken(f"an error ({answer})")
        wait = read_report(None, status, response.headers).wait
        what = "limits requests" if status == 429 else f"failed ({answer})"
        kind: Failure = "rate_limit" if status == 429 else "overloaded"
        raise ProviderError(f"{self.name} {what}.", kind, retry=True, wait=wait)

    def _send(self, request: httpx2.Request) -> tuple[httpx2.Response, str]:
        """Redirects are followed here, since the client would take a key's header anywhere."""
        for _ in range(MOST_REDIRECTS):
            response, body = self.client.send(request, stream=True), bytearray()
            try:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_BYTES:
                        raise self.broken(f"a page of over {MAX_BYTES // 10**6} MB")
            finally:
                response.close()
            if response.next_request is None:
                return response, body.decode("utf-8-sig", "replace")
            if response.next_request.url.origin != request.url.origin:
                target = one_line(response.next_request.url.netloc.decode())
                raise self.broken(f"a redirect to another server, {target}, which was not followed")
            request = response.next_request
        raise self.broken("too many redirects")
