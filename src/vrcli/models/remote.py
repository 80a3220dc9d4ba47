"""A model behind an HTTP API: one request, from its body to a reply that can be trusted."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from types import ModuleType

from httpx2 import Response

from vrcli.errors import ProviderError
from vrcli.models import prompt_cache
from vrcli.models.dialect import Dialect
from vrcli.models.endpoints import Endpoint
from vrcli.models.failures import ErrorReport, Failures, read_report
from vrcli.models.interface import Connection, Discarded, OnText, Prefix, Sampling
from vrcli.models.providers import Quirk
from vrcli.models.transport import Transport
from vrcli.models.validity import ContextCheck, check_fresh, receipt
from vrcli.models.wire import settings
from vrcli.models.wire.common import Events, Failed, Json, Malformed, parse
from vrcli.models.wire.portable import with_own_names
from vrcli.records import replace
from vrcli.session.messages import Message, Reply, Request, say

BYTES_PER_TOKEN = 6
"""Prose takes about four, so an answer with more than this is clearly past its ceiling."""
LARGEST_RESPONSE = 64_000_000
TRAILER_SECONDS = 2.0


class RemoteModel(Connection):
    """One model at one endpoint, with what has been learnt of it during this command."""

    def __init__(self, endpoint: Endpoint, model_id: str) -> None:
        super().__init__(f"{endpoint.name}:{model_id}")
        self._id, self._wire = model_id, endpoint.provider.wire or "chat"
        self._dialects = {
            wire: Dialect(self.name, self.notes, wire) for wire in (self._wire, "chat")
        }
        self._failures = Failures(endpoint, model_id)
        self._context = ContextCheck(endpoint.provider)
        self._host = endpoint.host
        self._transport = Transport(endpoint)

    async def send(
        self, request: Request, on_text: OnText, sampling: Sampling | None = None
    ) -> Reply:
        dialect = self._dialect(request)
        drops = Quirk.DROPS_MESSAGES in dialect.quirks
        probe = self._context.probe(request) if drops else None
        body = dialect.body(probe or request, sampling, one_token=bool(probe))
        if probe:
            reply, *_ = await self._exchange(probe, body, lambda text: None, None)
            raise self._context.measured(request, reply)
        reply, whole, headers = await self._exchange(request, body, on_text, sampling)
        reply = replace(reply, receipt=receipt(whole))
        if sampling:
            check_fresh(reply, whole, headers, sampling.receipts, dialect, self._host)
        if whole.get("system_fingerprint") == "fp_ollama":
            dialect.quirks.add(Quirk.DROPS_MESSAGES)
        unmeasured = Quirk.DROPS_MESSAGES in dialect.quirks and self._context.probe(request)
        self._context.check(request, reply, measure_first=bool(sampling and unmeasured))
        dialect.check(request, body, reply)
        return reply

    def prefixes(self, request: Request) -> list[Prefix]:
        dialect = self._dialect(request)
        return prompt_cache.prefixes(dialect.body(request), dialect.cache) if dialect.cache else []

    def _dialect(self, request: Request) -> Dialect:
        """OpenAI takes two formats, and gets a request back in the one that it was sent in."""
        as_chat = request.setup.exact and settings.is_own(request.setup, "chat", self._id)
        return self._dialects["chat" if as_chat and self._wire == "responses" else self._wire]

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _exchange(
        self, request: Request, body: Json, on_text: OnText, sampling: Sampling | None
    ) -> tuple[Reply, Json, Mapping[str, str]]:
        """The reply, with the data and the headers that it came in."""
        codec = self._dialect(request).codec
        reader = _ResponseReader(codec, self._failures, on_text, request.setup.answer_tokens)
        try:
            response = await self._transport.post(codec.PATH, body)
        except self._transport.broken:
            raise self._failures.unreachable() from None
        try:
            async with aclosing(response), aclosing(self._chunks(response)) as chunks:
                if response.is_success:
                    reply = with_own_names(await reader.read(chunks, response.headers), request)
                    return reply, reader.body, response.headers
                report = read_report(await response.aread(), response.status_code, response.headers)
        except Failed as error:
            report = read_report(error.body)
        except Malformed:
            raise self._failures.not_a_reply("data in an unknown form") from None
        return self._rejected(report, request, body, sampling), {}, {}

    async def _chunks(self, response: Response) -> AsyncGenerator[bytes]:
        size = 0
        try:
            async for chunk in response.aiter_bytes():
                size += len(chunk)
                if size > LARGEST_RESPONSE:
                    raise self._failures.not_a_reply("an endless response")
                yield chunk
        except self._transport.broken:
            raise self._failures.cut_off() from None

    def _rejected(
        self, report: ErrorReport, request: Request, sent: Json, sampling: Sampling | None
    ) -> Reply:
        """Raise the error, as `Discarded` where another try may do better. A refusal is a reply."""
        prefilled = bool(request.messages) and request.messages[-1].role == "assistant"
        try:
            return self._failures.reported(report, prefilled=prefilled)
        except ProviderError as error:
            if "tool_use_failed" in report.names:
                instead = self._dialect(request).without_tools(request, sent)
                if sampling and not instead:
                    # It is what the model did, so it makes a void sample.
                    return Reply(message=Message(role="assistant", parts=()), stop="length")
                raise Discarded(str(error), error.kind, counts=True, instead=instead) from None
            if self._dialect(request).learn(report, request, sent, str(error)):
                raise Discarded(str(error), error.kind) from None
            raise


class _ResponseReader:
    """Reads one response, and passes on its visible text as it comes."""

    def __init__(
        self, codec: ModuleType, failures: Failures, on_text: OnText, answer_tokens: int | None
    ) -> None:
        self._codec = codec
        self._failures = failures
        self._on_text = on_text
        self._fold = codec.Fold()
        self._room = (answer_tokens or LARGEST_RESPONSE) * BYTES_PER_TOKEN
        self._shown = ""
        self._begun = False
        self.body: Json = {}
        """The whole reply, once it has been read."""

    async def read(self, chunks: AsyncGenerator[bytes], headers: Mapping[str, str]) -> Reply:
        head = b""
        while not head and (chunk := await anext(chunks, b"")):
            head = chunk.lstrip()
        # The first byte tells a stream from a whole reply. Content types are unreliable.
        if head.startswith(b"<"):
            raise self._failures.not_a_reply("a web page")
        if head.startswith(b"{"):
            return self._finish(parse(head + b"".join([chunk async for chunk in chunks])))
        await self._follow(head, chunks)
        if self._fold.done:
            return self._finish(self._fold.body())
        if self._too_long:
            model = str(self._fold.body().get("model") or "")
            return Reply(message=say("assistant", self._shown), stop="length", model=model)
        if self._begun or "event-stream" in headers.get("content-type", ""):
            raise self._failures.cut_off()
        raise self._failures.not_a_reply("plain text" if head else "an empty response")

    async def _follow(self, head: bytes, chunks: AsyncGenerator[bytes]) -> None:
        events = Events()
        self._take(events.feed(head))
        while not (self._fold.done or self._too_long) and (chunk := await anext(chunks, b"")):
            self._take(events.feed(chunk))
        if self._fold.done:
            # What follows may hold the usage, and reading it frees the connection for reuse.
            with suppress(TimeoutError, ProviderError):
                async with asyncio.timeout(TRAILER_SECONDS):
                    async for chunk in chunks:
                        self._take(events.feed(chunk))
        self._take(events.flush())

    def _take(self, events: list[Json]) -> None:
        for event in events:
            self._show(self._fold.add(event))

    def _finish(self, body: Json) -> Reply:
        if not body:
            raise self._failures.not_a_reply("an empty object")
        self.body = body
        reply: Reply = self._codec.decode(body)
        if not self._shown:
            self._show(reply.message.text)
        if self._too_long and reply.stop != "refusal":
            return replace(reply, message=say("assistant", self._shown), stop="length")
        return reply

    def _show(self, text: str) -> None:
        if not self._begun:
            self._begun = True
            self._on_text("")
        data = text.encode()
        if fits := data[: max(self._room, 0)].decode(errors="ignore"):
            self._shown += fits
            self._on_text(fits)
        self._room -= len(data)

    @property
    def _too_long(self) -> bool:
        return self._room < 0
