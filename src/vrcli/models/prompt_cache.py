"""Paying once for what requests share: each model's prompt cache, and its breakpoints.

Breakpoints go only between the blocks that a request already has. Splitting a text to make one
would change what the model is sent.
"""

import re
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any, NamedTuple

from vrcli.models.interface import Prefix
from vrcli.models.providers import provider_of
from vrcli.models.tokens import CHARACTERS_PER_TOKEN, characters_per_token
from vrcli.models.wire.common import Json
from vrcli.records import canonical

_MARKS: dict[str, Json] = {
    "cache_control": {"type": "ephemeral"},
    "prompt_cache_breakpoint": {"mode": "explicit"},
}
_CLAUDE_MINIMUMS = {
    r"haiku-4|opus-4[-.][56]": 4096,
    r"opus-4[-.]7": 2048,
    r"(haiku|opus|fable)-[5-9]": 512,
}
_BEFORE_BREAKPOINTS = re.compile(r"gpt-([34]|5(?![.\d])|5\.[0-5]|oss)|^o\d")
_UNMARKABLE = ("thinking", "redacted_thinking")
_MEDIA_FIELDS = ("source", "image_url", "file", "file_data")
_MEDIA_BYTES = 6400
"""What an attachment counts for, since its size says little about its tokens."""


class CacheRules(NamedTuple):
    """How a model's prompt cache works."""

    minimum: int = 1024
    """Shorter prefixes are silently left uncached."""
    marker: str = ""
    """The field that sets a breakpoint. Empty where caching is automatic, and writing is free."""
    characters_per_token: float = CHARACTERS_PER_TOKEN


def rules_for(stamp: str) -> CacheRules | None:
    """The rules for a model, by its family where a gateway serves many. None: no billed cache."""
    provider, model_id = provider_of(stamp), stamp.partition(":")[2].lower()
    gateway = stamp.startswith(("openrouter:", "compatible:"))
    if provider.wire == "anthropic" or (gateway and "claude" in model_id):
        found = (least for ids, least in _CLAUDE_MINIMUMS.items() if re.search(ids, model_id))
        return CacheRules(next(found, 1024), "cache_control", characters_per_token(stamp))
    if provider.wire == "responses" or (gateway and re.search(r"gpt-\d", model_id)):
        older = _BEFORE_BREAKPOINTS.search(model_id)
        return CacheRules(marker="" if older else "prompt_cache_breakpoint")
    return CacheRules(4096 if "gemini" in model_id else 1024) if provider.price_list else None


def prefixes(body: Json, rules: CacheRules) -> list[Prefix]:
    """Each opening of a body that ends at a block and is long enough to cache, shortest first."""
    return [prefix for prefix, _, _ in _boundaries(body, rules) if prefix.tokens >= rules.minimum]


def mark(body: Json, rules: CacheRules, breakpoints: frozenset[str]) -> None:
    """Set these breakpoints and no others, so that a request sent once pays for no write."""
    if rules.marker and breakpoints:
        for prefix, holder, at in list(_boundaries(body, rules)):
            if prefix.key in breakpoints:
                marked = {rules.marker: _MARKS[rules.marker]}
                if isinstance(holder[at], str):
                    kind = "input_text" if "input" in body else "text"
                    holder[at] = [{"type": kind, "text": holder[at]} | marked]
                else:
                    holder[at] = holder[at] | marked
    if rules.marker == "prompt_cache_breakpoint":
        body["prompt_cache_options"] = {"mode": "explicit"}


def markers(body: Json) -> list[str]:
    """The kinds of breakpoint that a body has."""
    data = canonical(body)
    return [name for name in _MARKS if f'"{name}":'.encode() in data]


def _boundaries(body: Json, rules: CacheRules) -> Iterator[tuple[Prefix, Any, int | str]]:
    """Each place that can take a breakpoint: the prefix that ends there, and where its block is."""
    digest, size = blake2b(digest_size=12), 0

    def add(value: object) -> Prefix:
        nonlocal size
        digest.update(data := canonical(value))
        media = isinstance(value, dict) and not value.keys().isdisjoint(_MEDIA_FIELDS)
        size += min(len(data), _MEDIA_BYTES) if media else len(data)
        return Prefix(digest.hexdigest(), int(size / rules.characters_per_token))

    add(body.get("tools"))
    system = [{"role": "system", "content": body["system"]}] if "system" in body else []
    for item in (*system, *body.get("messages", []), *body.get("input", [])):
        field = "output" if "output" in item else "content"
        add({name: value for name, value in item.items() if name != field})
        content = item.get(field)
        # OpenAI takes no breakpoint on what the model itself wrote.
        markable = item.get("role") != "assistant" or rules.marker == "cache_control"
        if isinstance(content, list):
            for at, block in enumerate(content):
                prefix = add(block)
                if markable and block.get("type") not in _UNMARKABLE:
                    yield prefix, content, at
        elif content:
            prefix = add(content)
            if markable:
                yield prefix, item, field
