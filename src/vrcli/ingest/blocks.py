"""Content blocks as neutral parts. The formats differ in spelling, and never clash."""

from collections.abc import Iterator
from functools import lru_cache
from html import escape
from typing import Any

from vrcli.ingest.parsing import MAX_DEPTH, embedded, first, rest, shallow, word, written
from vrcli.models.wire import anthropic, media, responses
from vrcli.models.wire.common import Json, string
from vrcli.session.messages import Opaque, Part, Source, Text, ToolCall, ToolResult, Wire

_TEXTS = {"text", "input_text", "output_text", "refusal", "user-prompt", "system-prompt"}
_CALLS = {"tool_use", "tool_call", "tool-call", "function_call", "invalid_tool_call"}
_RESULTS = {
    *("tool_result", "tool-result", "tool_call_response", "function_call_output"),
    *("tool-return", "retry-prompt"),
}
_CUSTOM = {"custom_tool_call": "function_call", "custom_tool_call_output": "function_call_output"}
_THOUGHTS = {"thinking", "redacted_thinking", "reasoning", "reasoning_content", "reasoningContent"}
_MEDIA: dict[str, Wire] = {
    "image_url": "chat",
    "input_audio": "chat",
    "input_image": "responses",
    "input_file": "responses",
}
_ATTACHED = {"image", "file", "document", "blob", "uri", "binary", "image-url", "audio", "video"}
_UNTYPED = {
    "toolUse": "tool_use",
    "functionCall": "tool_use",
    "function_call": "tool_use",
    "toolResult": "tool_result",
    "functionResponse": "tool_result",
    "function_response": "tool_result",
}
"""Bedrock and Gemini, as spans quote them, name a block by its one key."""
_IN_RESULTS = {
    *("text", "input_text", "output_text", "search_result", "tool_reference"),
    *(*_MEDIA, *_ATTACHED),
}

_CALL_ID = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
_NAME = ("name", "toolName", "tool_name")
_ARGUMENTS = ("arguments", "input", "args")
_OUTPUT = ("content", "output", "response", "result")
# Cache marks move from one request to the next, and would make one message look like two.
_SPENT = {
    *("type", "part_kind", "block_type", "cache_control", "prompt_cache_breakpoint"),
    *("timestamp", "status"),
}
_OF_TEXT = _SPENT | {"text", "content", "refusal", "id"}
_OF_CALL = _SPENT | {*_CALL_ID, *_NAME, *_ARGUMENTS, "function", "custom", "index", "namespace"}
_OF_RESULT = _SPENT | {*_CALL_ID, *_NAME, *_OUTPUT, "is_error"}


@lru_cache(maxsize=256)
def named(name: str) -> Source:
    """A source that is known by name, and has yet to be numbered."""
    return Source(id=name, provenance="imported")


def evidence(text: str, kind: str, name: str = "") -> Text:
    """Text that its record sets apart as a source, to be numbered as `kind[1]`."""
    return Text(text=text, sources=(Source(id=kind, provenance="imported", name=name[:200]),))


def thought(text: Any) -> list[Opaque]:
    """The part for reasoning that a log keeps as plain text, if there was any."""
    return [Opaque(wire="chat", kind="thinking", data={"inline": text})] if text else []


def parts_of(content: Any) -> Iterator[Part]:
    """The parts of a message's content, which is text, a block, or a list of either."""
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict):
            yield from _block(block)
        elif isinstance(block, list):
            raise TypeError("a list is not a block")
        elif block not in (None, ""):
            yield Text(text=written(block))


def _block(block: Json) -> Iterator[Part]:
    kind = word(block, "type", "part_kind", "block_type")
    if not kind and (key := next((key for key in _UNTYPED if block.get(key)), None)):
        kind, block = _UNTYPED[key], block[key]
    kind = _CUSTOM.get(kind, kind) or ("text" if "text" in block else next(iter(block), "text"))
    if kind in _TEXTS:
        said = first(block, "text/value", "text", "content", "refusal")
        if isinstance(said, list):
            yield from parts_of(said)
        elif said:
            yield Text(text=string(said), extra=rest(block, _OF_TEXT))
    elif kind in _CALLS:
        yield call_of(block)
    elif kind == "retry-prompt" and not block.get("tool_name"):
        yield Text(text=written(block["content"]))
    elif kind in _RESULTS:
        yield result_of(block, rest(block, _OF_RESULT))
    elif kind == "cachePoint":
        return
    else:
        yield _passage(kind, block) or _opaque(kind, rest(block, {"cache_control"}))


def call_of(call: Json) -> ToolCall:
    """A tool call, however its format spells the id, name and arguments."""
    call = first(call, "tool_call", kind=dict) or call
    function = first(call, "function", "custom", kind=dict) or call
    name = word(function, *_NAME) or string(function["name"])
    name, given = responses.qualified(call.get("namespace"), name), first(function, *_ARGUMENTS)
    if word(call, "type") == "custom_tool_call":
        given = {"input": given or ""}  # Its input is free text, and every other call's an object.
    if not isinstance(given, str) or given.count("{") + given.count("[") >= MAX_DEPTH:
        shallow(embedded(given))
    arguments = "{}" if given in (None, "") else written(given)
    return ToolCall(
        id=word(call, *_CALL_ID), name=name, arguments=arguments, extra=rest(call, _OF_CALL)
    )


def result_of(result: Json, extra: Json) -> ToolResult:
    """A tool's result, which keeps `extra` as its unknown fields."""
    output = first(result, *_OUTPUT)
    failed = result.get("is_error") is True or result.get("status") == "error"
    if isinstance(output, dict) and set(output) == {"type", "value"}:
        # The Vercel AI SDK's wrapper, which the model is not shown.
        failed, output = word(output, "type").startswith("error"), output["value"]
    name = word(result, *_NAME)
    source = named(name) if name else None
    return ToolResult(
        call_id=word(result, *_CALL_ID),
        content=_output(output),
        source=source,
        is_error=failed,
        extra=extra,
    )


def _output(output: Any) -> tuple[Text | Opaque, ...]:
    """A list is content blocks only if it looks like them. Otherwise it is the tool's data."""
    if isinstance(output, list) and output and all(map(_is_content, output)):
        blocks = (written(each["json"]) if set(each) == {"json"} else each for each in output)
        return tuple(each for each in parts_of(list(blocks)) if isinstance(each, Text | Opaque))
    return () if output in (None, "") else (Text(text=written(output)),)


def _is_content(block: Any) -> bool:
    if not isinstance(block, dict):
        return False
    kind = word(block, "type")
    if kind in _ATTACHED:
        return bool(first(block, "source", kind=dict) or word(block, "base64", "data"))
    if kind == "text":
        return isinstance(first(block, "text", "content"), str)
    return kind in _IN_RESULTS or set(block) in ({"text"}, {"json"})


def _passage(kind: str, block: Json) -> Text | None:
    """Anthropic's citable blocks, as tagged text that can be dropped and sent anywhere."""
    if kind not in ("document", "search_result", "text-plain"):
        return None
    body = first(block, "source/content", "content", "text")
    if word(block, "source/type") == "text":
        body = block["source"]["data"]
    if body is None:
        return None
    tag = "search_result" if kind == "search_result" else "document"
    labels = ((name, word(block, name)) for name in ("title", "source", "context"))
    opening = "".join(f' {name}="{escape(value)}"' for name, value in labels if value)
    inner = list(parts_of(body))
    said = "\n".join(part.text for part in inner if isinstance(part, Text))
    extra = rest(block, _OF_TEXT | {"title", "source", "context"}) | {f"{tag} block": True}
    if others := [part.data for part in inner if isinstance(part, Opaque)]:
        extra[f"{tag} images"] = others
    return Text(text=f"<{tag}{opening}>\n{said}\n</{tag}>", sources=(named(tag),), extra=extra)


def call_block(call_id: Any, name: Any, arguments: Any) -> Json:
    """The block for a tool call, for a format that spells one in its own way."""
    return {"type": "tool_call", "id": call_id, "name": name, "args": arguments}


def file_block(media_type: Any, data: Any) -> Json:
    """The block for an attachment, whose `data` is base64 or a URL."""
    return {"type": "blob", "mime_type": media_type, "data": data}


def hosted(kind: str, work: Any) -> Json:
    """The block for what a provider's own tool did, which reruns leave out and notes name."""
    return {"type": f"server_tool_{kind}", "content": work}


def _opaque(kind: str, block: Json) -> Opaque:
    if kind in _THOUGHTS:
        signed = "signature" in block or kind == "redacted_thinking"
        wire: Wire = "anthropic" if signed else "responses" if kind == "reasoning" else "chat"
        return Opaque(wire=wire, kind="thinking", data=block)
    if kind in _MEDIA:
        return Opaque(wire=_MEDIA[kind], kind="media", data=block)
    if kind in _ATTACHED:
        return attachment(block)
    typed = block | {"type": kind}
    if kind.startswith(("server_tool_", "builtin-tool-")):
        return Opaque(wire="anthropic", kind="hosted", data=typed)
    part = anthropic.decode_block(typed) if "tool_" in kind else responses.decode_item(typed, {})
    return part if isinstance(part, Opaque) else Opaque(wire="chat", kind="other", data=typed)


def attachment(block: Json) -> Opaque:
    """An image or file in a wire format's own block, if the record holds enough to make one."""
    if word(block, "source/type"):
        return Opaque(wire="anthropic", kind="media", data=block)
    if first(block, "file", kind=dict):
        return Opaque(wire="chat", kind="media", data=block)
    mime = word(block, "mime_type", "media_type", "mediaType", "mimeType")
    url = word(block, "url", "uri", "image/image/url", "image/url", "image", "base64", "data")
    url = url or word(block, "content")
    if url and not url.startswith(("http://", "https://", "data:")):
        url = media.data_url(mime, url) if mime and ":" not in url[:20] else ""
    if url and "image" in f"{word(block, 'type')} {word(block, 'modality')} {mime}":
        return Opaque(wire="chat", kind="media", data=media.image(url))
    if url and mime == "application/pdf" and (document := media.document(url)):
        return Opaque(wire="responses", kind="media", data=document)
    kind = mime or word(block, "type") or "attachment"
    return Opaque(wire="chat", kind="other", data=block | {"type": kind})
