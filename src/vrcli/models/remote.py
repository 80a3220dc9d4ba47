"""A model behind an HTTP API: a wire codec joined to the transport."""

import httpx2

from vrcli.errors import ProviderError, UsageError
from vrcli.models import tokens
from vrcli.models.base import OnText
from vrcli.models.endpoints import Endpoint
from vrcli.models.failures import Failures
from vrcli.models.reading import Reader
from vrcli.models.transport import Transport
from vrcli.models.wire import anthropic, chat, responses
from vrcli.models.wire.common import Failed, Json, Malformed
from vrcli.models.wire.sse import parse
from vrcli.recording.messages import Reply, Request

_CODECS = {"anthropic": anthropic, "responses": responses, "chat": chat}


class RemoteModel:
    def __init__(self, endpoint: Endpoint, model_id: str) -> None:
        self.name = f"{endpoint.provider}:{model_id}"
        self._id = model_id
        self._provider = endpoint.provider
        self._codec = _CODECS[endpoint.service.wire]
        self._failures = Failures(endpoint, model_id)
        self._ceiling_field = "max_tokens"
        try:
            self._transport = Transport(endpoint)
        except (httpx2.InvalidURL, ImportError, OSError, ValueError) as error:
            if isinstance(error, ModuleNotFoundError):
                raise
            raise UsageError(
                f"No connection to {endpoint.host} can be set up. Check {endpoint.service.variable}"
                ", and any proxy or certificate variable such as HTTPS_PROXY or SSL_CERT_FILE."
            ) from None

    async def send(self, request: Request, on_text: OnText, *, cache: bool = False) -> Reply:
        body = self._body(request, cache)
        reader = Reader(self._codec, self._failures, on_text, request.setup.answer_tokens)
        try:
            async with self._transport.post(self._codec.PATH, body) as response:
                if not response.is_success:
                    return self._rejected(response, body)
                return await reader.read(response)
        except Failed as error:
            return self._failures.reported(error.body)
        except (Malformed, httpx2.DecodingError):
            raise self._failures.not_a_reply("data in an unknown form") from None
        except httpx2.TransportError:
            raise self._failures.unreachable() from None

    def warms(self, request: Request) -> bool:
        if self._provider == "compatible":
            return False
        # Providers silently leave a shorter prompt uncached.
        older = self._id.startswith(("claude-haiku-4", "claude-opus-4"))
        return tokens.likely_input(request) >= (4096 if older else 1024)

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _body(self, request: Request, cache: bool) -> Json:
        ceiling = tokens.output_ceiling(self._provider, request)
        body: Json = self._codec.encode(request, self._id, ceiling) | {"stream": True}
        if self._codec is anthropic and cache and self.warms(request):
            anthropic.mark_for_cache(body)
        if self._codec is chat:
            body["stream_options"] = {"include_usage": True}
            body[self._ceiling_field] = body.pop("max_tokens")
        return body

    def _rejected(self, response: httpx2.Response, sent: Json) -> Reply:
        try:
            body: object = parse(response.content)
        except Malformed:
            body = response.text
        except httpx2.ResponseNotRead:
            body = ""
        try:
            return self._failures.reported(body, response.status_code, response.headers)
        except ProviderError as error:
            # Local servers know only the old name, and OpenAI's models behind a gateway the new.
            renamed = "max_completion_tokens"
            if self._codec is chat and renamed not in sent and renamed in str(error):
                self._ceiling_field = renamed
                error.retry = True
            raise
