"""What every format is read into: one recorded request, with its reply if there is one."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from vrcli.ingest.parsing import embedded, first, rest, word
from vrcli.ingest.retrieved import Retrieved
from vrcli.models.wire import anthropic, responses
from vrcli.models.wire.common import Json, count
from vrcli.models.wire.settings import typed
from vrcli.session.messages import (
    Message,
    Reply,
    Setup,
    Stop,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
    Wire,
)
from vrcli.session.turn import REBUILT

_UNFINISHED = (
    *("length", "model_length", "abort", "error", "incomplete", "failed", "cancelled"),
    *("max_tokens", "pause_turn", "model_context_window_exceeded", "schema_enforcement_failed"),
)
_STOPS: dict[str, Stop] = {
    **dict.fromkeys(_UNFINISHED, "length"),
    **dict.fromkeys(("refusal", "content_filter", "content-filter", "content_filtered"), "refusal"),
}
_SORTED = json.JSONEncoder(sort_keys=True, ensure_ascii=False)
_SCHEMA = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")


class Score(NamedTuple):
    """One piece of feedback in a trace. Only a number, a boolean or a label is kept."""

    name: str
    value: object
    span: str = ""
    """What it was given to, unless that is the whole trace."""


@dataclass
class Step:
    """One recorded model call."""

    messages: list[Message]
    """With `previous`, only those that follow that step's reply."""
    reply: Reply | None = None
    setup: Setup = field(default_factory=lambda: Setup(wire="chat"))
    provider: str = ""
    """The record's own word for it. It labels a turn, and never picks an endpoint."""
    id: str = ""
    previous: str = ""
    """The id of the step whose history the provider kept, or that the log does not repeat."""
    group: str = ""
    """Steps of different groups are never one conversation."""
    at: float | None = None
    """Seconds since 1970."""
    ms: int | None = None
    """How long it took, if the record says."""
    error: str = ""
    """Why the call failed."""
    gap: str = ""
    """What is missing from the request, so that it cannot be sent again."""
    notes: tuple[str, ...] = ()
    system: list[Message] | None = None
    """The system prompt, where it is not simply the system messages that `messages` opens with."""
    copied: bool = False
    """The assistant messages in `messages` were put there, and are not turns of their own."""
    retrieved: tuple[Retrieved, ...] = ()
    """What the trace's retrievers found before this call. The prompt may hold only some of it."""
    trace: str = ""
    """The id of the trace that holds it. The fields below are that trace's."""
    scores: tuple[Score, ...] = ()
    tags: tuple[str, ...] = ()
    link: str = ""


def rebuilt(lack: str) -> str:
    """The note for a turn whose record does not hold the request as the model got it."""
    return f"{REBUILT}, and reruns use the rebuilt one: {lack}."


def reply_of(message: Message, facts: Json | None = None) -> Reply:
    """A message as a reply, with whatever `facts`, or its own fields, say of how it was made."""
    facts = message.extra if facts is None else message.extra | facts
    if not facts:
        return Reply(message=message)

    def fact(*names: str) -> str:
        return word(facts, *names) or word(facts.get("response_metadata"), *names)

    reason = fact("finish_reason", "stop_reason", "stopReason", "status").lower()
    used = first(facts, "usage", "usage_metadata", kind=dict) or {}
    usage = anthropic.decode_usage(used)
    if not usage.input:
        usage = Usage(input=count(used, "prompt_tokens"), output=count(used, "completion_tokens"))
    return Reply(
        message=message,
        stop=_STOPS.get(reason, "end"),
        model=fact("model_name", "model"),
        usage=usage,
    )


def setup_of(settings: Json, described: Any, wire: Wire) -> Setup:
    """A request's tools and settings. Tools that a provider runs stay among the settings."""
    tools, others = [], []
    for each in _ungrouped(described):
        function = first(each, "function", "toolSpec", kind=dict) or each
        schema = embedded(first(function, "inputSchema/json", *_SCHEMA))
        kind = word(each, "type") or "function"
        if not word(function, "name") or kind not in ("function", "custom"):
            others.append(each)
            continue
        extra = rest(function, {"type", "name", "description", "cache_control", *_SCHEMA})
        if kind == "custom" and not schema:
            schema, extra["type"] = {"properties": {"input": {"type": "string"}}}, kind
        schema = schema if isinstance(schema, dict) and schema else {"properties": {}}
        tools.append(
            Tool(
                name=responses.qualified(word(extra, "namespace/name"), word(function, "name")),
                description=word(function, "description"),
                parameters=schema if "type" in schema else {"type": "object"} | schema,
                extra=extra,
            )
        )
    kept = rest(typed(settings), {"tools", "functions", "stream", "stream_options"})
    return Setup(
        tools=tuple(tools), wire=wire, settings=kept | ({"tools": others} if others else {})
    )


def _ungrouped(described: Any) -> Iterator[Any]:
    """Each tool. One in a namespace is given that as a field."""
    for each in map(embedded, described or []):
        if word(each, "type") != "namespace":
            yield each
            continue
        space = {name: word(each, name) for name in ("name", "description")}
        for tool in each["tools"]:
            yield tool | {"namespace": space | {"tool": word(tool, "name")}}


def moment(value: Any) -> float | None:
    """A time in ISO 8601, or counted from 1970 in any unit from seconds to nanoseconds."""
    try:
        if isinstance(value, list):
            value = value[0] + value[1] / 1e9  # JavaScript's [seconds, nanoseconds]
        if isinstance(value, str) and not value.isdecimal():
            parsed = datetime.fromisoformat(value)
            value = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
        seconds = float(value)
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    scaled = (seconds / unit for unit in (1, 1e3, 1e6, 1e9))
    return next((each for each in scaled if 0 < each < 1e10), None)


def lasted(start: float | None, end: float | None) -> int | None:
    """The milliseconds between two moments, if both are known and in order."""
    return round(min(end - start, 1e6) * 1000) if start and end and end > start else None


def gist(message: Message) -> int:
    """A hash of what a message says, which survives being echoed by a client or an exporter.

    They respace text and JSON. A result is hashed as it is, since it may be long, and is sent back
    whole.
    """
    results = "".join([part.text for part in message.parts if isinstance(part, ToolResult)])
    said = "".join([part.text for part in message.parts if isinstance(part, Text)])
    calls = ((call.name, _arguments(call)) for call in message.tool_calls)
    return hash((message.role, results.strip(), _respaced(said), *calls))


def _arguments(call: ToolCall) -> str:
    value = embedded(call.arguments)
    return _respaced(
        _SORTED.encode(embedded(_respaced(value)) if isinstance(value, str) else value)
    )


def _respaced(text: str) -> str:
    return " ".join(text.split())
