"""The Chat Completions format, as Ollama, llama.cpp, vLLM and gateways speak it."""

import json
import re
import zlib
from collections.abc import Iterator

from vrcli.models.wire import settings
from vrcli.models.wire.common import (
    Failed,
    Json,
    count,
    native,
    openai_content,
    openai_function,
    openai_usage,
    reading,
    reply_in,
    string,
)
from vrcli.models.wire.portable import portable
from vrcli.records import replace
from vrcli.session.messages import (
    Message,
    Opaque,
    Part,
    Reply,
    Request,
    Setup,
    Stop,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)

PATH = "/chat/completions"

_REASONING = ("reasoning_content", "reasoning")
_DETAILS = "reasoning_details"
"""OpenRouter's signed reasoning."""
_SIGNATURE = "extra_content"
"""Gemini's, on a tool call. It is kept with the thinking, which it encodes and reruns remove."""
_STOPS: dict[str, Stop] = {
    "length": "length",
    "model_length": "length",
    "abort": "length",
    "content_filter": "refusal",
    "function_call_filter": "length",
    "insufficient_system_resource": "length",
}
"""Servers have many words for a complete reply, so only the others are listed."""


def encode(request: Request, model: str, max_tokens: int) -> Json:
    """The body for a request."""
    request = portable(request, "chat", model)
    setup, max_tokens = request.setup, settings.limit(request.setup, model, max_tokens)
    own = setup if settings.is_own(setup, "chat", model) else None
    messages = [item for message in request.messages for item in _messages(message, own)]
    body: Json = {"model": model, "messages": messages, "max_tokens": max_tokens}
    if setup.tools:
        functions = (
            openai_function(t) | settings.tool_fields(t, setup, "chat", model) for t in setup.tools
        )
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    return body | settings.replayed(setup, "chat", model)


def _messages(message: Message, own: Setup | None) -> Iterator[Json]:
    """`own` is the setup of a request that is going back to the recorded model."""
    fields = (settings.message_fields(message, own) if own else {}) | _speaker(message)
    apart = bool(own and own.exact)
    if message.role == "assistant":
        if message.text or message.tool_calls:
            yield fields | _assistant(message)
        return
    for part in message.parts:
        if isinstance(part, ToolResult):
            content = openai_content(part.content, "chat", apart)
            yield {"role": "tool", "tool_call_id": part.call_id, "content": content}
    if content := openai_content(message.parts, "chat", apart):
        system = "developer" if own and message.extra.get("role") == "developer" else "system"
        yield fields | {"role": system if message.role == "system" else "user", "content": content}


def _speaker(message: Message) -> Json:
    """An imported message may say which of several participants it is from."""
    name = message.extra.get("name")
    return {"name": name} if isinstance(name, str) and re.fullmatch(r"[\w-]{1,64}", name) else {}


def _assistant(message: Message) -> Json:
    item: Json = {"role": "assistant", "content": message.text or None}
    signatures: list[Json | None] = []
    for part in message.parts:
        data = native(part, "chat") or {}
        item |= {name: data[name] for name in (*_REASONING, _DETAILS) if name in data}
        signatures = data.get(_SIGNATURE, signatures)
    if message.tool_calls:
        item["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in message.tool_calls
        ]
        for call, signature in zip(item["tool_calls"], signatures, strict=False):
            call |= {_SIGNATURE: signature} if signature else {}
    return item


class ChatFold:
    """Builds a whole reply body from stream events."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._pieces: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._calls: list[Json] = []
        self._open_calls: dict[int | None, Json] = {}
        self._finish: str | None = None
        self._opening: str | None = ""
        """What has come of the content, until its answer begins."""

    @property
    def done(self) -> bool:
        """The reply is complete, though its usage may still follow."""
        return self._finish is not None

    def add(self, event: Json) -> str:
        """Take one event, and return the visible text that it adds."""
        with reading(event):
            self._body |= {k: v for k, v in event.items() if v and k != "choices"}
            choices: list[Json] = event.get("choices") or []
            choice = next((c for c in choices if not c.get("index")), {})
            delta = choice.get("delta") or {}
            for field in ("content", "refusal", *_REASONING):
                if delta.get(field):
                    self._pieces.setdefault(field, []).append(_text(delta[field]))
            for piece in delta.get(_DETAILS) or []:
                self._extend_details(piece)
            for piece in delta.get("tool_calls") or []:
                self._extend_call(piece)
            self._finish = choice.get("finish_reason") or self._finish
            return self._visible(_text(delta.get("content"))) + _text(delta.get("refusal"))

    def _visible(self, piece: str) -> str:
        if self._opening is None:
            return piece
        self._opening += piece
        opening = self._opening.lstrip()
        if "<think>".startswith(opening):
            return ""  # too soon to tell whether it is thinking
        if answer := _split_thinking(self._opening)[1]:
            self._opening = None
        else:
            # Of the thinking, only its end matters: the closing tag, or the start of it.
            thought = opening.removeprefix("<think>")
            end = "</think>" if "</think>" in thought else thought[-len("</think>") :]
            self._opening = f"<think>{end}"
        return answer

    def _extend_details(self, piece: Json) -> None:
        """Text and summaries come in pieces. A signature is valid only for the whole."""
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece["type"])
        last = self._details[-1] if self._details else {}
        if field and all(last.get(name) == piece.get(name) for name in ("type", "index")):
            text = (last.get(field) or "") + (piece.get(field) or "")
            last |= {name: value for name, value in piece.items() if value} | {field: text}
        else:
            self._details.append(dict(piece))

    def _extend_call(self, piece: Json) -> None:
        index, call_id = piece.get("index"), piece.get("id") or ""
        call = self._open_calls.get(index)
        # Some servers give every call the same index, or none.
        if call is None or (call_id and call["id"] and call_id != call["id"]):
            call = {"id": "", "type": "function", "function": {"name": "", "arguments": []}}
            self._calls.append(call)
            self._open_calls[index] = call
        function = piece.get("function") or {}
        call["id"] = call["id"] or call_id
        if piece.get(_SIGNATURE):
            call[_SIGNATURE] = piece[_SIGNATURE]
        call["function"]["name"] = call["function"]["name"] or function.get("name") or ""
        call["function"]["arguments"].append(_arguments(function))

    def body(self) -> Json:
        """The reply so far, as it would be if it were not streamed."""
        message: Json = {"role": "assistant"}
        message |= {field: "".join(pieces) for field, pieces in self._pieces.items()}
        if self._details:
            message[_DETAILS] = self._details
        for call in self._calls:
            function = call["function"] | {"arguments": "".join(call["function"]["arguments"])}
            message.setdefault("tool_calls", []).append(call | {"function": function})
        choice = {"index": 0, "message": message, "finish_reason": self._finish}
        return self._body | {"object": "chat.completion", "choices": [choice]}


Fold = ChatFold


def decode(body: Json) -> Reply:
    """The reply in a whole body. Raises `Failed` or `Malformed` if there is none."""
    with reading(body):
        choice = body["choices"][0]
        if choice.get("finish_reason") == "error":
            raise Failed(choice)
        message = choice["message"]
        inline, text = _split_thinking(_text(message.get("content")))
        thinking = {name: message[name] for name in (*_REASONING, _DETAILS) if message.get(name)}
        signatures = [call.get(_SIGNATURE) for call in message.get("tool_calls") or []]
        if any(signatures):
            thinking[_SIGNATURE] = signatures
        if inline:
            thinking["inline"] = inline
        refusal = _text(message.get("refusal"))
        parts: list[Part] = (
            [Opaque(wire="chat", kind="thinking", data=thinking)] if thinking else []
        )
        parts += [Text(text=said) for said in (text, refusal) if said]
        calls = enumerate(message.get("tool_calls") or [])
        parts += [_call(call, f"{body.get('id')} {number}") for number, call in calls]
        # Gemini writes its own reason after a colon.
        reason = str(choice.get("finish_reason")).partition(":")[0]
        stop = "refusal" if refusal else _STOPS.get(reason, "end")
        return reply_in(body, parts, stop, _usage(body.get("usage")))


def _usage(given: object) -> Usage:
    """Gemini counts its thinking only in the total, and DeepSeek names cache reads its own way."""
    usage = openai_usage(given, "prompt_tokens", "completion_tokens")
    beyond = count(given, "total_tokens") - usage.input if usage.input else 0
    read = usage.cache_read or count(given, "prompt_cache_hit_tokens")
    read = read or count(given, "cache_read_input_tokens")
    written = usage.cache_write or count(given, "cache_creation_input_tokens")
    if read + written > usage.input:
        # A gateway has passed on Anthropic's count, which leaves the cached tokens out.
        usage, beyond = replace(usage, input=usage.input + read + written), 0
    return replace(usage, output=max(usage.output, beyond), cache_read=read, cache_write=written)


def _call(call: Json, position: str) -> ToolCall:
    name, arguments = string(call["function"]["name"]), _arguments(call["function"]) or "{}"
    # A result needs an id to answer to, and some servers give none.
    made_up = f"call_{zlib.crc32(ascii((position, name, arguments)).encode()):08x}"
    return ToolCall(id=string(call.get("id") or made_up), name=name, arguments=arguments)


def _arguments(function: Json) -> str:
    given = function.get("arguments") or ""
    return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)


def _text(content: object) -> str:
    if isinstance(content, list):
        return "".join(block["text"] for block in content if block.get("type") == "text")
    return string(content or "")


def _split_thinking(content: str) -> tuple[str, str]:
    """A server with no reasoning parser leaves `<think>…</think>` in front of the answer."""
    if not content.lstrip().startswith("<think>"):
        return "", content
    thought, _, answer = content.lstrip().removeprefix("<think>").partition("</think>")
    return thought.strip(), answer.lstrip()
