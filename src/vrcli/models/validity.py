"""Whether a reply can be a sample: the model wrote it just now, and had read the whole prompt."""

import re
from collections.abc import Mapping
from hashlib import blake2b

from vrcli.models import tokens
from vrcli.models.dialect import Dialect
from vrcli.models.interface import Discarded, Receipts
from vrcli.models.providers import Provider
from vrcli.models.wire.common import Json
from vrcli.records import canonical, replace
from vrcli.session.messages import Reply, Request, Text

UNIQUE_ID = 24
"""An id this long does not repeat by chance. Ollama's is a number under 999."""
SLACK = 200
"""Tokens by which a server's count may fall short before it is taken for a cut."""
LEAST_COUNT = 20
"""A smaller count is a placeholder, not what was left of a prompt."""
SURELY_FITS = 2048
"""The smallest context that Ollama has had by default."""

_STATUS_HEADER = re.compile(r"(?<!prompt)(^|-)cache(-status|-hit)?$")
_HIT = re.compile(r"(?i)(?<![a-z])hit(?![a-z])|^true$")


def receipt(body: Json) -> str:
    """A digest that two replies share only if one is a copy: of their id, time and content."""
    if not (reply_id := body.get("id")):
        return ""
    # Some caches put a new time on a copy.
    time = None if len(str(reply_id)) >= UNIQUE_ID else body.get("created", body.get("created_at"))
    content = [body.get(name) for name in ("choices", "content", "output")]
    return blake2b(canonical([reply_id, time, content]), digest_size=8).hexdigest()


def check_fresh(
    reply: Reply,
    body: Json,
    headers: Mapping[str, str],
    past: Receipts,
    dialect: Dialect,
    host: str,
) -> None:
    """Raise `Discarded` for a copy from a gateway's cache, which later requests then avoid."""
    usage = body.get("usage")
    zeroed = isinstance(usage, dict) and 0 in map(usage.get, ("prompt_tokens", "input_tokens"))
    zeroed = zeroed and not (reply.usage.input or reply.usage.output) and reply.stop == "end"
    sign = ""
    if header := next((name for name in headers if _says_hit(name, headers[name])), ""):
        sign = f"its {header[:40]} header says so"
    elif reply.receipt in past.seen:
        sign = "a reply has the id and bytes of an earlier one"
    elif zeroed and past.reports_usage:
        sign = "a reply used no tokens"
    if sign or zeroed:
        litellm = any(name.startswith("x-litellm") for name in headers)
        dialect.against_caches = {"cache": {"no-cache": True}} if litellm else {}
    if sign:
        raise Discarded(
            f"{host} answered from a cache ({sign}), though it was asked not to. A copy of an "
            "earlier reply is no evidence, so it was not used. Turn off response caching in the "
            "gateway, or call the provider directly.",
            "cached",
            usage=None if header else reply.usage,
        )
    past.reports_usage |= reply.usage.input > 0
    if reply.receipt:
        past.seen.add(reply.receipt)


def _says_hit(name: str, value: str) -> bool:
    return name == "x-litellm-cache-key" or bool(_STATUS_HEADER.search(name) and _HIT.search(value))


class ContextCheck:
    """Notices a server that cuts a prompt to fit its context and says nothing.

    A deep cut shows in the count of input tokens. A slight one hides in the difference between
    tokenizers, so for a server known to drop old messages a probe goes first: the same request
    with a longer first message. If both get the same count, that message was not all read.
    """

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._fits = SURELY_FITS
        self._padded: dict[int, int] = {}
        """By the size of a request, the count that its probe got."""

    def probe(self, request: Request) -> Request | None:
        """The probe to send ahead of this request, unless one as long is known to fit."""
        size = tokens.most_input(request)
        if size <= self._fits or size in self._padded:
            return None
        messages = list(request.messages)
        at = next((at for at, each in enumerate(messages) if each.role == "user"), 0)
        messages[at] = replace(messages[at], parts=(*messages[at].parts, Text(text="1 2 3 4 " * 4)))
        return replace(request, messages=tuple(messages))

    def measured(self, request: Request, probe_reply: Reply) -> Discarded:
        """Note a probe's count. The error has the request itself sent next."""
        self._padded[tokens.most_input(request)] = probe_reply.usage.input
        message = "This call only measured whether the prompt fits the model's context."
        return Discarded(message, usage=probe_reply.usage)

    def check(self, request: Request, reply: Reply, *, measure_first: bool) -> None:
        """Raise `Discarded` if the model cannot have read the whole request."""
        read, size = reply.usage.input, tokens.most_input(request)
        if not self._provider.raise_context or read < LEAST_COUNT:
            return
        if read == self._padded.get(size) or read + SLACK < tokens.least_input(request):
            raise Discarded(
                f"{self._provider.title} cut the prompt to fit its context: it read {read:,} "
                f"tokens of about {max(tokens.likely_input(request), read):,}. A model that sees "
                "only part of a prompt cannot show what a source does, so its reply was not used. "
                f"To fit the prompt, {self._provider.raise_context}.",
                "truncated",
                retry=False,
                usage=reply.usage,
                counts=True,
            )
        if measure_first:
            message = "This reply came before it was known whether the prompt fits the context."
            raise Discarded(message, usage=reply.usage, counts=True)
        if size in self._padded:
            self._fits = max(self._fits, size)
