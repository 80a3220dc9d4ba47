"""Provider-neutral messages and requests, with the sources marked where they sit."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from vrcli.records import Record

Provenance = Literal[
    "live",
    "fallback",
    "unavailable",
    "synthetic",
    "local",
    "imported",
    "not_consulted",
    "ignored",
    "edited",
]
UNSEEN = ("not_consulted", "ignored")
"""The labels of sources that the model was not shown."""
Wire = Literal["anthropic", "responses", "chat"]
Role = Literal["system", "user", "assistant", "tool"]


def tag(name: str) -> Any:
    """The default of a `type` field. A factory that takes the data is never left out of JSON."""
    return Field(default_factory=lambda _: name)


class Source(Record, frozen=True):
    """Marks something the model was shown as a source."""

    id: str
    """`name`, `name#2` for a repeated call, or either with `[3]` for an item."""
    provenance: Provenance
    """Set by the code that fetched the data: content could lie about its own origin."""
    detail: str = ""
    name: str = ""
    """Its file, title, URL or call, where the record has one. `--without` takes it."""
    span: tuple[int, int] | None = None
    """Where it sits in its `Text`; none means all of it. An item nests inside its whole.

    A source in several pieces has a mark for each, all with its id.
    """
    head: int = 0
    """How many characters at its start are `vr`'s own heading, which names its file."""
    tail: int = 0
    """How many characters at its end are `vr`'s own `[source: …]` label."""
    quoted: bool = False
    """It is a JSON value, so whatever replaces it must be a JSON string."""


class Text(Record, frozen=True):
    """A stretch of text in a message, with the sources marked in it."""

    type: Literal["text"] = tag("text")
    text: str
    sources: tuple[Source, ...] = ()
    extra: dict[str, Any] = Field(default_factory=dict)
    """Fields of the wire format that have no neutral meaning, as on every part."""


class Opaque(Record, frozen=True):
    """A block kept in its own wire format, such as signed thinking or an image."""

    type: Literal["opaque"] = tag("opaque")
    wire: Wire
    kind: Literal["thinking", "media", "hosted", "other"]
    data: dict[str, Any]
    source: Source | None = None
    """An attachment can be dropped like any text."""
    same_as: int | None = None
    """Only in a file, in place of `data`: which of the file's attachments this one repeats."""


class ToolCall(Record, frozen=True):
    """A model's request to run a tool."""

    type: Literal["tool_call"] = tag("tool_call")
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may not be valid."""
    extra: dict[str, Any] = Field(default_factory=dict)


class ToolResult(Record, frozen=True):
    """What a tool gave back for one call."""

    type: Literal["tool_result"] = tag("tool_result")
    call_id: str
    content: tuple[Annotated[Text | Opaque, Field(discriminator="type")], ...]
    source: Source | None = None
    """The result as a whole. Its items are marked in `content`."""
    is_error: bool = False
    extra: dict[str, Any] = Field(default_factory=dict)

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if isinstance(part, Text))


Part = Text | ToolCall | ToolResult | Opaque


class Message(Record, frozen=True):
    """One message. Results go in `tool` messages, after the message that called for them."""

    role: Role
    parts: tuple[Annotated[Part, Field(discriminator="type")], ...]
    extra: dict[str, Any] = Field(default_factory=dict)

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    def all_parts(self) -> Iterator[Part]:
        """Its parts, with the content of each result after that result."""
        for part in self.parts:
            yield part
            if isinstance(part, ToolResult):
                yield from part.content


def say(role: Role, text: str) -> Message:
    """A message that holds only this text."""
    return Message(role=role, parts=(Text(text=text),))


class Tool(Record, frozen=True):
    """A tool as it is described to a model."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""
    extra: dict[str, Any] = Field(default_factory=dict)


class Setup(Record, frozen=True):
    """Everything in a request but its messages."""

    tools: tuple[Tool, ...] = ()
    tools_off: bool = False
    """The tools are still described, which keeps the prefix cacheable, but may not be called."""
    answer_tokens: int | None = None
    """A ceiling on the visible answer. Adapters add room for hidden reasoning."""
    wire: Wire | None = None
    """The format that `settings` and every `extra` in the request are written in."""
    settings: dict[str, Any] = {}
    """Another program's request fields."""
    exact: bool = False
    """They are what its provider was sent, and not a log's account of that."""
    most_output: int | None = None
    """A ceiling on all output, reasoning included, where the cost cap leaves room for no more."""


class Request(Record, frozen=True):
    """All that a model is sent in one call."""

    messages: tuple[Message, ...]
    setup: Setup = Setup()

    @property
    def text(self) -> str:
        """All the text of its messages and tool results."""
        parts = (part for message in self.messages for part in message.parts)
        return "\n".join(part.text for part in parts if isinstance(part, Text | ToolResult))


class Usage(Record, frozen=True):
    """The tokens that one call took."""

    input: int = 0
    """All input tokens, cached or not."""
    output: int = 0
    """All output tokens, reasoning included."""
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0


Stop = Literal["end", "length", "refusal"]


class Reply(Record, frozen=True):
    """What a model sent back for one request."""

    message: Message
    """An assistant message. After a refusal its text is the refusal, if there was any."""
    stop: Stop = "end"
    """`end` is a complete reply, whether it holds text or tool calls."""
    model: str = ""
    """The id that the provider says answered."""
    usage: Usage = Usage()
    receipt: str = ""
    """A digest of the provider's id for it and its content, which only a cached copy shares."""


class Exchange(Record, frozen=True):
    """One request really sent to a model, and what came of it."""

    id: str
    at: str
    """When it was sent: ISO 8601, UTC, in seconds."""
    ms: int
    reply: Reply | None = None
    error: str = ""
    cost: float | None = None
    """Estimated dollars; none where the price is unknown."""
