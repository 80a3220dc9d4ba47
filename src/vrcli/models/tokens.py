"""Token counts without a tokenizer, and the ceilings that requests are sent with."""

import re
from collections.abc import Iterator
from string import ascii_letters

from pydantic_core import to_json

from vrcli.models.providers import HOSTED_ROOM, LARGE_ROOM, Provider
from vrcli.session.messages import Message, Opaque, Request, Text, ToolCall

SHORT_PROMPT = 5000
"""Tokens. Up to this size, a call more or a cache missed costs little."""
CHARACTERS_PER_TOKEN = 4
DEFAULT_ANSWER = 4096
"""The ceiling for a request that sets none: a call's cost must have a bound."""

_FRAMING = 8
_MEDIA = 1600
_TOOL_PREAMBLE = 600
_PROSE = (ascii_letters + " ").encode()
_FRAGMENT = r"[^\W\d_]+|\d{1,3}"
_UNSPACED = "[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]"


def answer_ceiling(request: Request) -> int:
    """The most tokens that the visible answer may have."""
    return request.setup.answer_tokens or DEFAULT_ANSWER


def most_room(provider: Provider) -> int:
    """The most that is ever allowed for reasoning. It is small where it counts towards a cap."""
    return max(provider.room, HOSTED_ROOM) if provider.price_list else LARGE_ROOM


def characters_per_token(model: str) -> float:
    """About how many characters of prose make a token for the model with this stamp."""
    return 2.5 if "claude" in model.lower() else CHARACTERS_PER_TOKEN


def likely_input(request: Request, model: str = "") -> int:
    """The best guess at a request's input tokens."""
    return sum(_likely(piece, characters_per_token(model)) for piece in _pieces(request))


def likely_size(message: Message) -> int:
    """The best guess at one message's tokens."""
    return sum(map(_likely, _contents(message)))


def most_input(request: Request) -> int:
    """A count that no common tokenizer passes: for prose, about twice the likely one."""
    return sum(map(_at_most, _pieces(request))) + _TOOL_PREAMBLE * bool(request.setup.tools)


def least_input(request: Request) -> int:
    """A count that no common tokenizer stays under: one for each word or short number."""
    total = 0
    for message in request.messages:
        for part in message.parts:
            text = getattr(part, "text", "")
            # Scripts with no spaces take at least a token for every three characters.
            words = max(len(re.findall(_FRAGMENT, text)), len(re.findall(_UNSPACED, text)) // 3)
            total += min(words, len(text) // 5)
    return total


def _likely(piece: bytes | None, per_token: float = CHARACTERS_PER_TOKEN) -> int:
    return _MEDIA if piece is None else int(len(piece) / per_token) + _FRAMING // 2


def _at_most(piece: bytes | None) -> int:
    if piece is None:
        return 5 * _MEDIA
    # Digits, symbols and other scripts can take a token for every byte.
    dense = len(piece.translate(None, _PROSE))
    return dense + (len(piece) - dense) // 2 + _FRAMING


def _pieces(request: Request) -> Iterator[bytes | None]:
    yield from (tool.encode() for tool in request.setup.tools)
    for message in request.messages:
        yield from _contents(message)


def _contents(message: Message) -> Iterator[bytes | None]:
    """The bytes of each part; none for media, whose size says little about its tokens."""
    for part in message.all_parts():
        if isinstance(part, Text):
            yield part.text.encode(errors="replace")
        elif isinstance(part, ToolCall):
            yield (part.id + part.name + part.arguments).encode(errors="replace")
        elif isinstance(part, Opaque):
            yield None if part.kind == "media" else to_json(part.data)
