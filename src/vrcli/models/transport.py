"""One HTTP request through an official SDK. No other module touches an SDK."""

import json
import re
from types import ModuleType
from typing import Any

import httpx2

from vrcli.credentials import custom_headers
from vrcli.errors import UsageError
from vrcli.models.endpoints import Endpoint
from vrcli.models.wire.common import Json
from vrcli.urls import is_direct

_TIMEOUT = httpx2.Timeout(None, connect=15.0)
"""The caller sets the deadline for a whole reply."""

_NO_CACHE = {
    "Cache-Control": "no-cache, no-store",
    "cf-aig-skip-cache": "true",
    "Helicone-Cache-Enabled": "false",
    "x-portkey-cache-force-refresh": "true",
    "X-OpenRouter-Cache": "false",
}
"""Asks a gateway not to replay an earlier reply. None affects a provider's prompt cache."""


class Transport:
    """A pooled client for one endpoint. It never retries and never follows a redirect."""

    def __init__(self, endpoint: Endpoint) -> None:
        # With an explicit key and URL, neither SDK looks for a profile or another credential.
        options: dict[str, Any] = {
            "api_key": endpoint.key or "none",
            "base_url": endpoint.url,
            "http_client": _pool(endpoint),
            "max_retries": 0,
            "timeout": _TIMEOUT,
        }
        self._betas = [v for k, v in endpoint.headers.items() if k.lower() == "anthropic-beta"]
        self._sdk: ModuleType
        self._client: Any
        if endpoint.provider.wire == "anthropic":
            import anthropic

            self._sdk = anthropic
            self._client = anthropic.AsyncAnthropic(**options, open_telemetry=False)
        else:
            import openai

            self._sdk = openai
            headers = _openai_headers(endpoint, options["api_key"], openai.omit)
            self._client = openai.AsyncOpenAI(**options, default_headers=headers)
        self.broken = (
            self._sdk.APIConnectionError,
            httpx2.RequestError,
            httpx2.StreamError,
            OSError,
        )
        """What is raised when a connection cannot be made, or breaks."""

    async def post(self, path: str, body: Json) -> httpx2.Response:
        """The response, whatever its status, still to be read and closed."""
        headers, body = dict(_NO_CACHE), dict(body)
        if betas := re.findall(r"[A-Za-z0-9][A-Za-z0-9.-]+", str(body.pop("betas", ""))):
            # As in the SDK, this field is a header. A login's feature does not go with a key.
            betas += self._betas
            headers["anthropic-beta"] = ",".join(b for b in betas if not b.startswith("oauth"))
        content = json.dumps(body, separators=(",", ":")).encode()
        try:
            response: httpx2.Response = await self._client.post(
                path,
                cast_to=httpx2.Response,
                content=content,
                stream=True,
                options={"headers": headers},
            )
        except self._sdk.APIStatusError as error:
            response = error.response
        return response

    async def aclose(self) -> None:
        """Close the pooled connections."""
        await self._client.close()


def _pool(endpoint: Endpoint) -> httpx2.AsyncClient:
    try:
        url = httpx2.URL(endpoint.url)
        return httpx2.AsyncClient(
            follow_redirects=False,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            trust_env=not is_direct(str(url)),
        )
    except (httpx2.InvalidURL, ImportError, OSError, ValueError):
        raise UsageError(
            f"No connection to {endpoint.host} can be set up. Check {endpoint.provider.variable}, "
            "and any proxy or certificate variable such as HTTPS_PROXY or SSL_CERT_FILE."
        ) from None


def _openai_headers(endpoint: Endpoint, key: str, omit: object) -> dict[str, Any]:
    """The SDK adds OpenAI's own headers from the environment, whichever host it is sent to."""
    ambient = ["OpenAI-Organization", "OpenAI-Project", *custom_headers("OPENAI_CUSTOM_HEADERS")]
    own = {"Authorization": f"Bearer {key}", "Content-Type": "application/json", **endpoint.headers}
    # An ambient name keeps its spelling, so that it replaces the SDK's entry.
    wanted = {name.lower(): value for name, value in own.items()}
    spellings = {name.lower(): name for name in [*own, *ambient]}
    return dict.fromkeys(ambient, omit) | {spellings[name]: wanted[name] for name in wanted}
