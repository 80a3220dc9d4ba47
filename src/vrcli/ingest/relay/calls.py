"""One call through the relay: from the bytes that passed, to redacted JSON, to a step."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Any

import httpx2

from vrcli.ingest import bodies
from vrcli.ingest.notes import REDACTED
from vrcli.ingest.parsing import Unreadable, at, records_in, rest, shallow
from vrcli.ingest.steps import Step
from vrcli.models.wire.common import Failed
from vrcli.records import Record, canonical, replace
from vrcli.redaction import Redactor
from vrcli.session.messages import Wire

Headers = list[tuple[bytes, bytes]]

_WIRES: dict[str, Wire] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "anthropic",
}
_CONTENT = ("messages", "input", "system", "instructions")
_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|sig|organization|project", re.IGNORECASE)


def wire_at(method: str, path: str) -> Wire | None:
    """The format of a model call, or None for any other, such as embeddings or files."""
    if method != "POST" or "/threads/" in path:
        return None
    return next((wire for end, wire in _WIRES.items() if path.rstrip("/").endswith(end)), None)


@dataclass
class Captured:
    """What the relay saw of one call. It holds credentials, and is never stored."""

    provider: str
    method: str
    path: str
    """Below the endpoint."""
    url: httpx2.URL = field(repr=False)
    headers: Headers = field(repr=False)
    began: float
    request: list[bytes]
    kept: bool = False
    """Whether the bodies are copied."""
    ended: float = 0
    status: int = 0
    response_headers: Headers = field(default_factory=list)
    response: list[bytes] = field(default_factory=list)
    complete: bool = False
    failure: str = ""
    taped: "RelayedCall | None" = None
    """What the tape has made of it."""

    @property
    def is_model_call(self) -> bool:
        """Whether it asks a model for a reply."""
        return wire_at(self.method, self.path) is not None


class RelayedCall(Record, frozen=True):
    """A request and its response as redacted JSON, with no header. A stream is folded."""

    provider: str
    method: str = "POST"
    path: str
    deployment: str = ""
    """The model, where the address names it."""
    betas: tuple[str, ...] = ()
    """The features that its `anthropic-beta` header switched on."""
    at: float = 0
    ms: int = 0
    status: int = 200
    """0 where nothing came back."""
    error: str = ""
    redacted: bool = False
    request: dict[str, Any] = {}
    response: Any = None

    @property
    def wire(self) -> Wire | None:
        """Its format, if it is a model call."""
        return wire_at(self.method, self.path)

    @property
    def succeeded(self) -> bool:
        """Whether a whole response came, and was no error."""
        return 200 <= self.status < 300 and not self.error


class CallReader:
    """Reads captured calls. What each request repeats of the last is redacted and held once."""

    def __init__(self) -> None:
        self.redact = Redactor()
        self._secrets: set[str] = set()
        self._clean: dict[bytes, tuple[Any, bool]] = {}

    def learn(self, *secrets: str) -> None:
        """Redact these from now on."""
        if not self._secrets.issuperset(secrets):
            self._secrets.update(secrets)
            self.redact, self._clean = Redactor(self._secrets), {}

    def learn_from(self, headers: Headers, url: httpx2.URL | None = None) -> None:
        """Redact any echo of the credentials that a call carried."""
        fields = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
        carried = (
            value.rpartition(" ")[2]
            for name, value in (*fields, *(url.params.multi_items() if url else ()))
            if _SECRET_NAME.search(name) and "idempotency" not in name
        )
        self.learn(*carried, url.password if url else "")

    def read(self, copy: Captured) -> RelayedCall:
        """Raises `Unreadable` for a bad request. A bad response is only a failed call."""
        request, redacted = self.request(copy.request, copy.headers)
        response, error = _response(copy)
        deployment = re.search(r"/deployments/([^/]+)/", copy.url.path)
        return RelayedCall(
            provider=copy.provider,
            method=copy.method,
            path=self.redact(copy.path),
            deployment=deployment[1] if deployment else "",
            betas=tuple(httpx2.Headers(copy.headers).get_list("anthropic-beta", split_commas=True)),
            at=copy.began,
            ms=round((copy.ended - copy.began) * 1000),
            status=copy.status,
            error=self.redact(error),
            redacted=redacted,
            request=request,
            response=self.redact.data(response),
        )

    def request(self, chunks: list[bytes], headers: Headers) -> tuple[dict[str, Any], bool]:
        """A request's body, redacted, and whether that changed it."""
        with at("its request"):
            data = _decoded(chunks, headers)
            body, changed = {}, False
            for name, value in (records_in(data)[0][1] if data else {}).items():
                items = value if isinstance(value, list) else [value]
                found = [self._piece(name, each) for each in items]
                body[name] = [each for each, _ in found] if items is value else found[0][0]
                changed = changed or any(differs for _, differs in found)
        return body, changed

    def _piece(self, name: str, value: Any) -> tuple[Any, bool]:
        if (key := digest([name, value])) not in self._clean:
            shallow(value)
            [clean] = self.redact.data({name: value}, settings=name not in _CONTENT).values()
            self._clean[key] = (clean, clean != value)
        return self._clean[key]


def digest(value: Any) -> bytes:
    """The same for equal JSON data."""
    return hashlib.sha256(canonical(value)).digest()


def _decoded(chunks: list[bytes], headers: Headers) -> bytes:
    try:
        return httpx2.Response(200, headers=headers, content=b"".join(chunks)).content
    except httpx2.DecodingError:
        raise Unreadable("its compression is broken") from None


def _response(copy: Captured) -> tuple[Any, str]:
    """Its body, or why there is none. Only a folded stream can be redacted: events split words."""
    try:
        with at("its response"):
            data = _decoded(copy.response, copy.response_headers).strip()
            try:
                if data.startswith(b"{"):
                    body = records_in(data)[0][1]
                else:
                    body = bodies.folded(events) if (events := bodies.stream_events(data)) else None
            except Failed as failure:
                return None, bodies.reason_for(failure)
            shallow(body)
    except Unreadable as error:
        return None, _without_advice(error)
    unfinished = "No reply could be read." if copy.complete else "The connection was closed."
    return body, copy.failure or ("" if body or copy.status >= 300 else unfinished)


def _without_advice(error: Unreadable) -> str:
    """Its first sentence. The rest tells the user how to mend a file, and this was none."""
    return f"{str(error).partition('. ')[0]}."


def step_of(call: RelayedCall, wire: Wire) -> Step:
    """A model call as the importer takes it. Raises `Unreadable` if its request is none."""
    with at("its request"):
        step = bodies.read_request(
            call.request, "input" if wire == "responses" else "messages", wire
        )
    apart = rest({"model": call.deployment, "betas": list(call.betas)}, set())
    step.setup = replace(step.setup, settings=step.setup.settings | apart)
    step.provider, step.at, step.ms, step.error = call.provider, call.at, call.ms, call.error
    step.notes += (REDACTED,) * call.redacted
    try:
        if call.response:
            bodies.answer(step, call.response)
    except Unreadable as error:
        step.error = _without_advice(error)
    if call.status >= 300:
        step.reply, step.error = None, f"HTTP {call.status}. {step.error}".strip()
    elif not step.reply:
        step.error = step.error or "No reply could be read."
    return step
