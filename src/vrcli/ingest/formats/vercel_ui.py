"""The Vercel AI SDK's UI messages, where one assistant message holds a whole run of steps."""

from collections.abc import Iterator
from typing import Any

from vrcli.ingest.blocks import call_block, hosted
from vrcli.ingest.formats import exchanges
from vrcli.ingest.parsing import Records, at, first, listed, word, written
from vrcli.ingest.steps import Step, moment, rebuilt
from vrcli.models.wire.common import Json

_REBUILT = rebuilt("UI messages lack the system prompt and the tools, which the server adds")
_SHOWN_ONLY = ("source", "data-")


def recognises(record: Any) -> bool:
    """Whether this is a UI message, or holds some."""
    return exchanges.rewritten(record, lambda each: _is_ui(each) or None) is not record


def steps(records: Records) -> Iterator[Step]:
    """A conversation for each chat, with a turn for each step."""
    if all(first(record, "role") for _, record in records):
        records = [("", [record for _, record in records])]
    for place, record in records:
        with at(place):
            times: list[Any] = []
            chat = exchanges.rewritten(record, lambda each: _converted(each, times))  # noqa: B023
        for step in exchanges.steps([(place, chat)]):
            step.notes += (_REBUILT,)
            step.at = step.at or next(filter(None, map(moment, times)), None)
            yield step


def _is_ui(message: Any) -> bool:
    if not isinstance(message, dict) or "role" not in message:
        return False
    return "toolInvocations" in message or any(
        word(part, "type") in ("step-start", "tool-invocation")
        or (first(part, "toolCallId") and first(part, "state"))
        or (word(part, "type") == "text" and "text" in part and "id" in message)
        for part in first(message, "parts", kind=list) or []
    )


def _converted(messages: Any, times: list[Any]) -> list[Json] | None:
    if not isinstance(messages, list) or not any(map(_is_ui, messages)):
        return None
    times += (first(each, "createdAt", "metadata/createdAt") for each in messages)
    return [plain for message in messages for plain in _messages(message)]


def _messages(message: Json) -> Iterator[Json]:
    """Each step as the assistant's message, and then its calls' results."""
    invoked = listed(message.get("toolInvocations"))
    parts: list[Json] = message.get("parts") or [
        *({"type": "tool-invocation", "toolInvocation": each} for each in invoked),
        {"type": "text", "text": message.get("content")},
    ]
    attached = listed(message.get("experimental_attachments"))
    parts = [*parts, *({"type": "file"} | each for each in attached)]
    marked = any(part["type"] == "step-start" for part in parts)
    blocks: list[Json] = []
    results: list[Json] = []
    step = None
    for part in [*parts, {"type": "step-start"}]:
        kind, tool = part["type"], part.get("toolInvocation", part)
        # Without marks, text that follows a result was written after it.
        after = not marked and results and (kind == "text" or tool.get("step", step) != step)
        if kind == "step-start" or after:
            yield from [{"role": message["role"], "content": blocks}] * bool(blocks) + results
            blocks, results = [], []
        if "toolCallId" in tool:
            step = tool.get("step")
            _add_call(tool, blocks, results)
        elif kind != "step-start" and not kind.startswith(_SHOWN_ONLY):
            blocks.append(_block(part))


def _add_call(tool: Json, blocks: list[Json], results: list[Json]) -> None:
    name, state = tool.get("toolName") or tool["type"].removeprefix("tool-"), tool.get("state")
    if tool.get("providerExecuted"):
        blocks.append(hosted(name, tool))
    elif state not in ("input-streaming", "partial-call"):
        given = first(tool, "input", "args", "rawInput")
        blocks.append(call_block(tool["toolCallId"], name, given))
        result = {"role": "tool", "tool_call_id": tool["toolCallId"]}
        if state in ("output-available", "result"):
            results.append(result | {"content": written(first(tool, "output", "result"))})
        elif state in ("output-error", "output-denied"):
            said = word(tool, "errorText", "approval/reason") or "Tool execution denied."
            results.append(result | {"content": said, "is_error": True})


def _block(part: Json) -> Json:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    if part["type"] == "reasoning":
        return {"type": "reasoning_content", "text": word(part, "text", "reasoning")}
    return part | {"mediaType": word(part, "mediaType", "mimeType", "contentType")}
