"""Anthropic's Messages format."""

import json
from collections.abc import Iterable

from vrcli.models.wire import settings
from vrcli.models.wire.common import (
    Json,
    Malformed,
    count,
    native,
    parse,
    reading,
    reply_in,
    string,
)
from vrcli.models.wire.portable import portable
from vrcli.session.messages import (
    Opaque,
    Part,
    Reply,
    Request,
    Stop,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)

PATH = "/v1/messages"

_THINKING = ("thinking", "redacted_thinking")
_STOPS: dict[str, Stop] = {
    "end_turn": "end",
    "tool_use": "end",
    "stop_sequence": "end",
    "refusal": "refusal",
}
"""Any other reason, such as `pause_turn` or a full context, leaves the reply unfinished."""


def encode(request: Request, model: str, max_tokens: int) -> Json:
    """The body for a request."""
    request = portable(request, "anthropic", model)
    setup, max_tokens = request.setup, settings.limit(request.setup, model, max_tokens)
    own = settings.is_own(setup, "anthropic", model)
    system: list[Json] = []
    messages: list[Json] = []
    for before, message in zip((None, *request.messages), request.messages, strict=False):
        apart = own and setup.exact and before and before.role == message.role == "user"
        blocks = _blocks(message.parts)
        # A later system message keeps its place. Only some models take that role there.
        role = message.role if message.role in ("assistant", "system" * own) else "user"
        if message.role == "system" and not messages:
            system += blocks
        elif messages and messages[-1]["role"] == role != "system" and not apart:
            # The results of parallel calls must share one message.
            messages[-1]["content"] += blocks
        elif blocks:
            fields = settings.message_fields(message, setup) if own else {}
            messages.append(fields | {"role": role, "content": blocks})
    body: Json = {"model": model, "max_tokens": max_tokens, "messages": messages}
    if system:
        body["system"] = system
    if setup.tools:
        given = setup.settings.get("tools", []) if own else []
        defined = {each.get("name"): each for each in given if is_run_by_caller(each)}
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            | settings.tool_fields(tool, setup, "anthropic", model)
            for tool in setup.tools
            if tool.name not in defined
        ] + [{k: v for k, v in each.items() if k != "cache_control"} for each in defined.values()]
    return body | settings.replayed(setup, "anthropic", model)


def is_run_by_caller(tool: object) -> bool:
    """Whether this is a tool that Anthropic defines, but leaves to its caller to run."""
    kinds = ("bash_", "text_editor_", "computer_", "memory_")
    return isinstance(tool, dict) and str(tool.get("type")).startswith(kinds)


def _blocks(parts: Iterable[Part]) -> list[Json]:
    return [block for block in map(_block, parts) if block]


def _block(part: Part) -> Json | None:
    if isinstance(part, Text):
        # A blank text block is an error.
        return {"type": "text", "text": part.text} if part.text.strip() else None
    if isinstance(part, ToolCall):
        arguments = _object(part.arguments) or {}
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
    if isinstance(part, ToolResult):
        has_media = any(native(item, "anthropic") for item in part.content)
        content = _blocks(part.content) if has_media else part.text
        block: Json = {"type": "tool_result", "tool_use_id": part.call_id, "content": content}
        return block | {"is_error": True} if part.is_error else block
    return native(part, "anthropic")


def _object(text: str) -> Json | None:
    try:
        return parse(text.encode(errors="replace"))
    except Malformed:
        return None


class MessagesFold:
    """Builds a whole reply body from stream events."""

    def __init__(self) -> None:
        self.done = False
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}

    def add(self, event: Json) -> str:
        """Take one event, and return the visible text that it adds."""
        with reading(event):
            match event.get("type"):
                case "message_start":
                    self._message = dict(event["message"])
                case "content_block_start":
                    self._blocks[event["index"]] = dict(event["content_block"])
                    self._pieces[event["index"]] = {}
                    return string(event["content_block"].get("text", ""))
                case "content_block_delta":
                    return self._extend(event["index"], event["delta"])
                case "message_delta":
                    final = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                    usage = (self._message.get("usage") or {}) | final
                    self._message |= event["delta"] | {"usage": usage}
                case "message_stop":
                    self.done = True
        return ""

    def body(self) -> Json:
        """The reply so far, as it would be if it were not streamed."""
        return self._message | {"content": list(map(self._closed, self._blocks))}

    def _extend(self, index: int, delta: Json) -> str:
        block = self._blocks[index]
        for field in ("text", "thinking", "signature", "partial_json"):
            if field in delta:
                first = string(block.get(field, ""))
                self._pieces[index].setdefault(field, [first]).append(string(delta[field]))
        if "citation" in delta:
            block["citations"] = [*(block.get("citations") or []), delta["citation"]]
        return string(delta.get("text", ""))

    def _closed(self, index: int) -> Json:
        block = self._blocks[index] | {k: "".join(v) for k, v in self._pieces[index].items()}
        if written := block.pop("partial_json", ""):
            # Arguments that were cut off stay text: a repaired object would look like a real call.
            arguments = _object(written)
            block["input"] = written if arguments is None else arguments
        return block


Fold = MessagesFold


def decode(body: Json) -> Reply:
    """The reply in a whole body. Raises `Failed` or `Malformed` if there is none."""
    with reading(body):
        parts = [decode_block(block) for block in body["content"] if block.get("text") != ""]
        stop = _STOPS.get(string(body["stop_reason"]), "length")
        explanation = (body.get("stop_details") or {}).get("explanation")
        if stop == "refusal" and explanation:
            parts.append(Text(text=string(explanation)))
        return reply_in(body, parts, stop, decode_usage(body.get("usage")))


def decode_block(block: Json) -> Part:
    """One content block as a part."""
    kind = block["type"]
    if kind == "text":
        return Text(text=string(block["text"]))
    if kind == "tool_use":
        given = block["input"]
        arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
        return ToolCall(id=string(block["id"]), name=string(block["name"]), arguments=arguments)
    if kind in _THINKING:
        return Opaque(wire="anthropic", kind="thinking", data=block)
    hosted = kind.endswith(("_tool_use", "_tool_result"))
    return Opaque(wire="anthropic", kind="hosted" if hosted else "other", data=block)


def decode_usage(usage: object) -> Usage:
    """The usage, with cached tokens counted in the input as other providers do."""
    read = count(usage, "cache_read_input_tokens")
    written = count(usage, "cache_creation_input_tokens")
    return Usage(
        input=count(usage, "input_tokens") + read + written,
        output=count(usage, "output_tokens"),
        cache_read=read,
        cache_write=written,
        reasoning=count(usage, "output_tokens_details", "thinking_tokens"),
    )
