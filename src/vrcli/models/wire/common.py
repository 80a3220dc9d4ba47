"""What the codecs share: reading events and unchecked JSON, and OpenAI's two sets of forms."""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic_core import from_json

from vrcli.session.messages import Message, Opaque, Part, Reply, Stop, Text, Tool, Usage, Wire

Json = dict[str, Any]


class Malformed(Exception):
    """The data is not a reply in this wire format."""


class Failed(Exception):
    """The data reports an error in place of a reply."""

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self.body = body


class Events:
    """Server-sent events, from bytes split anywhere. Each format repeats their names inside."""

    def __init__(self) -> None:
        self._rest = bytearray()
        self._data: list[bytearray] = []

    def feed(self, chunk: bytes) -> list[Json]:
        """Take more bytes, and give the events that they complete."""
        self._rest += chunk
        if b"\n" not in chunk:
            return []  # a long line is not searched again for each of its chunks
        *lines, self._rest = self._rest.split(b"\n")
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif not line.strip():
                data = b"\n".join(self._data).strip()
                self._data = []
                if data not in (b"", b"[DONE]"):
                    events.append(parse(data))
        return events

    def flush(self) -> list[Json]:
        """A last event that lacks its blank line, unless the stream broke in the middle of it."""
        try:
            return self.feed(b"\n\n")
        except Malformed:
            return []


def parse(data: bytes) -> Json:
    """A JSON object. Not by orjson, which would round a long id in a tool's arguments."""
    try:
        found = from_json(data, allow_inf_nan=False)
    except ValueError as error:
        raise Malformed(str(error)) from error
    if not isinstance(found, dict):
        raise Malformed("not an object")
    return found


@contextmanager
def reading(data: Json) -> Iterator[None]:
    """Read an event or a reply body, which nothing has validated and which may be an error."""
    try:
        if data.get("error") or "error" in (data.get("type"), data.get("object")):
            raise Failed(data)
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Malformed(repr(error)) from error


def string(value: object) -> str:
    """The value, which must be a string."""
    if not isinstance(value, str):
        raise TypeError(f"expected a string, not {type(value).__name__}")
    return value


def count(data: Any, *path: str) -> int:
    """A token count, which servers may leave out at any level."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data if type(data) is int and 0 < data < 2**53 else 0


def reply_in(body: Json, parts: Iterable[Part], stop: Stop, usage: Usage) -> Reply:
    """The reply that a codec has read from a body."""
    message = Message(role="assistant", parts=tuple(parts))
    return Reply(message=message, stop=stop, model=string(body.get("model") or ""), usage=usage)


def native(part: Part, wire: Wire) -> Json | None:
    """An opaque block's data, which only the wire format that it came from may be sent."""
    return part.data if isinstance(part, Opaque) and part.wire == wire else None


def openai_usage(usage: object, input_name: str, output_name: str) -> Usage:
    """Responses and Chat Completions report the same counts under two pairs of names."""
    return Usage(
        input=count(usage, input_name),
        output=count(usage, output_name),
        cache_read=count(usage, f"{input_name}_details", "cached_tokens"),
        cache_write=count(usage, f"{input_name}_details", "cache_write_tokens"),
        reasoning=count(usage, f"{output_name}_details", "reasoning_tokens"),
    )


def legal_name(name: str) -> str:
    """A tool's name as every provider takes it."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{zlib.crc32(name.encode()):08x}"


def openai_content(parts: Sequence[Part], wire: Wire, apart: bool = False) -> str | list[Json]:
    """A plain string, which every server takes, unless there is media or texts stay `apart`."""
    texts = [part.text for part in parts if isinstance(part, Text)]
    if not (any(native(part, wire) for part in parts) or (apart and len(texts) > 1)):
        return "\n".join(texts)
    kind = "text" if wire == "chat" else "input_text"
    blocks = (
        {"type": kind, "text": part.text} if isinstance(part, Text) else native(part, wire)
        for part in parts
    )
    return [block for block in blocks if block]


def openai_function(tool: Tool) -> Json:
    """A tool's description in OpenAI's form."""
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
