"""A list of messages, in any of the formats, as neutral messages."""

from collections.abc import Iterable, Iterator
from typing import Any

from vrcli.ingest.blocks import call_of, parts_of, result_of
from vrcli.ingest.parsing import Unrecognised, at, embedded, first, listed, rest, word
from vrcli.models.wire.common import Json
from vrcli.records import replace
from vrcli.session.messages import Message, Opaque, Part, Role, Text, ToolCall, ToolResult

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython"), "tool"),
}
_ITEMS = ("reasoning", "item_reference", "compaction")
_ITEM_ENDINGS = ("_call", "_call_output")
"""Responses items that are not messages."""
_THINKING = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_CONTENT = ("content", "parts", "contents", "blocks")
_OLDER_CALLS = ("function_call", "additional_kwargs/tool_calls", "additional_kwargs/function_call")
_EARLIER = "earlier instructions"
_USUAL = {"role", "content", "name", "tool_calls", "tool_call_id"}
_READ = {
    *("role", "type", "kind", "instructions", "refusal", "cache_control", "status", "is_error"),
    *("tool_calls", "invalid_tool_calls", "function_call", "tool_call_id", *_CONTENT, *_THINKING),
}


def _unwrapped(value: Any) -> Any:
    """LangChain has three ways to dump a message, and spans and logs wrap one in `message`."""
    if isinstance(value, list) and len(value) == 2 and word({"role": value[0]}, "role") in _ROLES:
        return {"role": value[0], "content": value[1]}
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("kwargs"), dict) and isinstance(value.get("id"), list) and value["id"]:
        return {"type": value["id"][-1]} | value["kwargs"]
    if isinstance(value.get("data"), dict) and "content" in value["data"] and "type" in value:
        return {"type": value["type"]} | value["data"]
    if isinstance(value.get("message"), dict) and "role" in value["message"]:
        return value["message"] | rest(value, set(value) - {"finish_reason"})
    return value


def _role(message: Json) -> Role | None:
    if "parts" in message and message.get("kind") in ("request", "response"):
        return "user" if message["kind"] == "request" else "assistant"
    said = word(message, "role", "type").strip().lower()
    return _ROLES.get(said.removesuffix("chunk").removesuffix("message"))


def _is_item(value: Json) -> bool:
    if "role" in value:
        return False
    kind = word(value, "type")
    return kind in _ITEMS or kind.endswith(_ITEM_ENDINGS) or kind.startswith("mcp_")


def is_plain_message(value: Any) -> bool:
    """Whether a value is a message with only the usual fields, and so bears no format's marks."""
    usual = isinstance(value, dict) and value.keys() <= _USUAL
    return usual and "role" in value and ("content" in value or "tool_calls" in value)


def is_message(value: Any) -> bool:
    """Whether a value is one message, or one item of a Responses conversation."""
    if is_plain_message(value):
        return True
    value = _unwrapped(value)
    if not isinstance(value, dict):
        return False
    says = any(key in value for key in (*_CONTENT, "tool_calls", "function_call"))
    return _is_item(value) or (says and ("role" in value or _role(value) is not None))


def has_message_form(value: Any) -> bool:
    """Whether a value has a message's type and content, though that type may be no role."""
    value = _unwrapped(value)
    return bool(word(value, "type")) and "content" in value


def are_messages(value: Any) -> bool:
    """Whether a value is a list that holds a message."""
    return isinstance(value, list) and any(map(is_message, value))


def read_messages(values: Iterable[Any], places: list[str] | None = None) -> list[Message]:
    """Values as neutral messages. `places` names each in an error, where its number would not."""
    found: list[Message] = []
    instructions = ""
    for number, value in enumerate(values, 1):
        with at(places[number - 1] if places else f"message {number}"):
            message = _unwrapped(value)
            if not isinstance(message, dict):
                raise Unrecognised("it is not a message")
            found += _messages(message)
            # Pydantic AI sends only the latest instructions, and keeps them on each request.
            if said := word(message, "instructions"):
                if instructions not in ("", said) and found:
                    found[0] = replace(found[0], extra=found[0].extra | {_EARLIER: instructions})
                instructions = said
    return list(merged([*system_of(instructions), *found]))


def system_of(content: Any) -> list[Message]:
    """A system message with this content, or none if it is empty."""
    parts = tuple(parts_of(content))
    return [Message(role="system", parts=parts)] if parts else []


def _messages(message: Json) -> Iterator[Message]:
    if _is_item(message):
        parts = tuple(parts_of(message))
        yield from _by_speaker("user" if _is_input(message) else "assistant", parts, {})
        return
    role = _role(message)
    if role is None:
        said = word(message, "role", "type")[:40]
        what = f"{said!r} is not a role or item that vr knows" if said else "it has no role"
        raise Unrecognised(what)
    content = next(filter(None, map(message.get, _CONTENT)), first(message, *_CONTENT))
    extra = rest(message, _READ)
    if role == "tool" and not _holds_results(content):
        result = result_of(message | {"content": content, "id": None}, rest(extra, {"name"}))
        yield Message(role="tool", parts=(result,))
        return
    if word(message, "role") == "developer":
        extra["role"] = "developer"
    if role == "user" and "kind" in message and isinstance(content, list):
        opening = [each for each in content if word(each, "part_kind") == "system-prompt"]
        yield from system_of(opening)
        content = [each for each in content if each not in opening]
    parts = tuple(parts_of(content))
    if role == "assistant":
        parts = _with_calls(message, parts)
        if message.get("refusal") or "refusal" in (word(b, "type") for b in listed(content)):
            extra["finish_reason"] = "refusal"
    yield from _by_speaker(role, parts, extra)


def _is_input(item: Json) -> bool:
    return word(item, "type").endswith(("_output", "_response", "_reference", "compaction"))


def _holds_results(content: Any) -> bool:
    kinds = ("tool_result", "tool-result", "tool_call_response")
    return any(
        word(block, "type") in kinds or first(block, "toolResult") for block in listed(content)
    )


def _with_calls(message: Json, parts: tuple[Part, ...]) -> tuple[Part, ...]:
    given = listed(embedded(message.get("tool_calls"))) + listed(message.get("invalid_tool_calls"))
    given = given or listed(first(message, *_OLDER_CALLS))
    if name := word(message, "function_call_name"):
        given = [{"name": name, "arguments": message.get("function_call_arguments_json")}]
    thought = {name: message[name] for name in _THINKING if message.get(name)}
    # LangChain and OpenInference list a call twice: in the content, and beside it.
    kept = (part for part in parts if not (given and isinstance(part, ToolCall)))
    return (
        *([Opaque(wire="chat", kind="thinking", data=thought)] if thought else []),
        *kept,
        *parts_of(message.get("refusal")),
        *(call_of(call) for call in given if call),
    )


def _by_speaker(role: Role, parts: tuple[Part, ...], extra: Json) -> Iterator[Message]:
    """Each result gets a message of its own, however the format groups them."""
    results = tuple(part for part in parts if isinstance(part, ToolResult))
    others = tuple(part for part in parts if not isinstance(part, ToolResult))
    if role == "assistant":
        yield Message(role=role, parts=others, extra=extra)
    elif any(isinstance(part, ToolCall) for part in others):
        raise Unrecognised(f"a {role} message holds a tool call")
    of_results = {} if others or role == "assistant" else extra
    yield from (Message(role="tool", parts=(result,), extra=of_results) for result in results)
    if others and role != "assistant":
        yield Message(role="user" if role == "tool" else role, parts=others, extra=extra)


def merged(messages: Iterable[Message]) -> Iterator[Message]:
    """One message for each reply, which some formats spread over several items."""
    run: list[Message] = []
    closed = calls = False
    for message in messages:
        if run and (message.role != "assistant" or (closed and message.text)):
            yield joined(run)
            run, closed, calls = [], False, False
        if message.role != "assistant":
            yield message
            continue
        run.append(message)
        calls = calls or bool(message.tool_calls)
        if message.parts:
            interim = calls or message.extra.get("phase") == "commentary"
            closed = isinstance(message.parts[-1], Text) and not interim
    if run:
        yield joined(run)


def joined(run: list[Message]) -> Message:
    """Pieces of one reply as one message. Responses wants each text's `phase` back."""
    if len(run) == 1 and run[0].role == "assistant" and "phase" not in run[0].extra:
        return run[0]

    def phased(part: Part, message: Message) -> Part:
        if isinstance(part, Text) and (phase := word(message.extra, "phase")):
            return replace(part, extra=part.extra | {"phase": phase})
        return part

    parts = tuple(phased(part, message) for message in run for part in message.parts)
    extra = {k: v for message in run for k, v in message.extra.items() if k != "phase"}
    return Message(role="assistant", parts=parts, extra=extra)
