"""OpenAI's Responses format, which Azure OpenAI also speaks."""

import json
from collections.abc import Iterator

from vrcli.models.wire import settings
from vrcli.models.wire.common import (
    Failed,
    Json,
    Malformed,
    native,
    openai_content,
    openai_function,
    openai_usage,
    parse,
    reading,
    reply_in,
    string,
)
from vrcli.models.wire.portable import portable
from vrcli.session.messages import (
    Message,
    Opaque,
    Part,
    Reply,
    Request,
    Stop,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)

PATH = "/responses"


def encode(request: Request, model: str, max_tokens: int) -> Json:
    """The body for a request."""
    request = portable(request, "responses", model)
    setup, max_tokens = request.setup, settings.limit(request.setup, model, max_tokens)
    own = settings.is_own(setup, "responses", model)
    body: Json = {
        "model": model,
        "input": [item for each in request.messages for item in _items(each, own and setup.exact)],
        "max_output_tokens": max_tokens,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    if setup.tools:
        body["tools"] = [
            {"type": "function", **openai_function(tool)}
            | settings.tool_fields(tool, setup, "responses", model)
            for tool in setup.tools
        ]
        if own:
            _as_declared(body, setup.tools)
        if own and setup.settings.get(settings.IN_INPUT):
            item = {"type": settings.IN_INPUT, "role": "developer", "tools": body.pop("tools")}
            body["input"].insert(0, item)
    return body | settings.replayed(setup, "responses", model)


def qualified(namespace: object, name: str) -> str:
    """A tool's name with its namespace, unless that is the default one."""
    return name if namespace in (None, "", "functions") else f"{namespace}.{name}"


def _as_declared(body: Json, tools: tuple[Tool, ...]) -> None:
    """Put tools back in their namespaces, and have custom ones take free text again."""
    declared: list[Json] = []
    spaces: dict[str, Json] = {}
    forms: dict[str, Json] = {}
    for tool, sent in zip(tools, body["tools"], strict=True):
        form = forms[tool.name] = {}
        if tool.extra.get("type") == "custom":
            form["type"] = "custom_tool_call"
            sent = _pick(sent, "name", "description") | _pick(tool.extra, "type", "format")
        if not isinstance(space := tool.extra.get("namespace"), dict):
            declared.append(sent)
            continue
        form |= {"namespace": space["name"], "name": space["tool"]}
        if space["name"] not in spaces:
            about = {"name": space["name"], "description": space["description"]}
            declared.append(spaces.setdefault(space["name"], about | {"type": "namespace"}))
        spaces[space["name"]].setdefault("tools", []).append(sent | {"name": space["tool"]})
    body["tools"], custom = declared, set()
    for item in body["input"]:
        if item.get("type") == "function_call":
            item |= forms.get(item["name"], {})
        if item.get("type") == "custom_tool_call":
            item["input"] = _free_text(item.pop("arguments"))
            custom.add(item["call_id"])
        elif item.get("call_id") in custom:
            item["type"] = "custom_tool_call_output"


def _free_text(arguments: str) -> str:
    try:
        return string(parse(arguments.encode())["input"])
    except (Malformed, KeyError, TypeError):
        return arguments


def _items(message: Message, apart: bool) -> Iterator[Json]:
    if message.role == "assistant":
        yield from _assistant_items(message)
        return
    for part in message.parts:
        if isinstance(part, ToolResult):
            output = openai_content(part.content, "responses", apart)
            yield {"type": "function_call_output", "call_id": part.call_id, "output": output}
    if content := openai_content(message.parts, "responses", apart):
        system = "developer" if message.extra.get("role") == "developer" else "system"
        yield {"role": system if message.role == "system" else "user", "content": content}


def _assistant_items(message: Message) -> Iterator[Json]:
    """A reasoning item and the ids of the items after it are valid only together."""
    reasoning: list[Json] = []
    with_ids = False
    for part in message.parts:
        data = native(part, "responses")
        if data and data.get("type") == "reasoning":
            # Nothing is stored, so the provider knows an item only by its encrypted content.
            if data.get("encrypted_content"):
                reasoning.append(data)
                with_ids = True
        elif item := data or _said(part, with_ids):
            yield from reasoning
            reasoning = []
            yield item if with_ids else {k: v for k, v in item.items() if k != "id"}


def _said(part: Part, with_ids: bool) -> Json | None:
    if isinstance(part, ToolCall):
        call = {"call_id": part.id, "name": part.name, "arguments": part.arguments}
        return {"type": "function_call", **call, **_pick(part.extra, "id")}
    if not isinstance(part, Text) or not part.text:
        return None
    item: Json = {"type": "message", "role": "assistant", **_pick(part.extra, "id", "phase")}
    if with_ids and "id" in item:
        content = [{"type": "output_text", "text": part.text, "annotations": []}]
        return item | {"status": "completed", "content": content}
    return item | {"content": part.text}


def _pick(data: Json, *names: str) -> Json:
    return {name: data[name] for name in names if data.get(name)}


class ResponsesFold:
    """Builds a whole reply body from stream events."""

    def __init__(self) -> None:
        self.done = False
        self._response: Json = {}
        self._items: list[Json] = []

    def add(self, event: Json) -> str:
        """Take one event, and return the visible text that it adds."""
        with reading(event):
            match event.get("type"):
                case "response.created":
                    self._response = dict(event["response"])
                case "response.output_text.delta" | "response.refusal.delta":
                    return string(event["delta"])
                case "response.output_item.done":
                    self._items.append(event["item"])
                case "response.completed" | "response.incomplete":
                    status = event["type"].removeprefix("response.")
                    self._response |= {"status": status} | event["response"]
                    self.done = True
                case "response.failed":
                    raise Failed(dict(event["response"]))
        return ""

    def body(self) -> Json:
        """The reply so far, as it would be if it were not streamed."""
        # Some gateways leave the output out of the last event.
        return self._response | {"output": self._response.get("output") or self._items}


Fold = ResponsesFold


def decode(body: Json) -> Reply:
    """The reply in a whole body. Raises `Failed` or `Malformed` if there is none."""
    with reading(body):
        output = body["output"]
        # Item ids serve only to tie reasoning to what follows it.
        kept = ("id", "phase") if any(i["type"] == "reasoning" for i in output) else ("phase",)
        parts = (decode_item(item, _pick(item, *kept)) for item in output)
        usage = openai_usage(body.get("usage"), "input_tokens", "output_tokens")
        return reply_in(body, filter(None, parts), _stop(body), usage)


def decode_item(item: Json, extra: Json) -> Part | None:
    """One output item as a part, or none if it is empty."""
    kind = item["type"]
    if kind == "message":
        text = "".join(block.get("text") or block.get("refusal") or "" for block in item["content"])
        return Text(text=text, extra=extra) if text else None
    if kind in ("function_call", "custom_tool_call"):
        arguments = string(item.get("arguments") or "{}")
        if kind == "custom_tool_call":  # Its input is free text, and every other call's an object.
            arguments = json.dumps({"input": item.get("input", "")}, ensure_ascii=False)
        name = qualified(item.get("namespace"), string(item["name"]))
        return ToolCall(id=string(item["call_id"]), name=name, arguments=arguments, extra=extra)
    if kind == "reasoning":
        return Opaque(wire="responses", kind="thinking", data=item)
    hosted = kind.endswith("_call") or kind.startswith("mcp_")
    return Opaque(wire="responses", kind="hosted" if hosted else "other", data=item)


def _stop(body: Json) -> Stop:
    messages = (item for item in body["output"] if item["type"] == "message")
    refused = any(block.get("type") == "refusal" for item in messages for block in item["content"])
    if refused or (body.get("incomplete_details") or {}).get("reason") == "content_filter":
        return "refusal"
    return "end" if body.get("status", "completed") == "completed" else "length"
