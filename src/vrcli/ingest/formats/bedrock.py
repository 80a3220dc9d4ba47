"""Amazon Bedrock's Converse bodies, in OpenAI Chat's terms, and its model invocation logs."""

import base64
from collections.abc import Iterator
from typing import Any

from vrcli.ingest.blocks import file_block
from vrcli.ingest.formats import exchanges
from vrcli.ingest.parsing import Records, Unreadable, at, first, listed, rest, word
from vrcli.ingest.steps import Step
from vrcli.models.wire.common import Json, count

_MARKS = {"modelId", "toolConfig", "inferenceConfig", "additionalModelRequestFields"}
_BLOCKS = {
    *("text", "toolUse", "toolResult", "image", "document", "reasoningContent", "guardContent"),
    "cachePoint",
}
_SETTINGS = {"maxTokens": "max_tokens", "topP": "top_p", "stopSequences": "stop"}
_ENDINGS = {
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), "stop"),
    **dict.fromkeys(("guardrail_intervened", "content_filtered"), "content_filter"),
}


def recognises(record: Any) -> bool:
    """Whether this is an entry of a model invocation log."""
    return word(record, "schemaType") == "ModelInvocationLog"


def steps(records: Records) -> Iterator[Step]:
    """A step for each entry that holds messages. Embeddings and images are passed over."""
    pairs = []
    for place, entry in records:
        with at(place):
            if path := word(entry, "input/inputBodyS3Path", "output/outputBodyS3Path"):
                raise Unreadable(
                    f"its body is kept apart, at {path[:200]}. Import it without this entry"
                )
            if first(entry, "input/inputBodyJson/messages"):
                request = entry["input"]["inputBodyJson"] | {"model": word(entry, "modelId")}
                failure = {"error": word(entry, "errorCode") or "No reply was logged."}
                response = first(entry, "output/outputBodyJson") or failure
                pair = {"request": request, "response": response}
                pairs.append((place, as_chat(pair) | {"timestamp": entry.get("timestamp")}))
    return exchanges.steps(pairs)


def as_chat(record: Any) -> Any:
    """A record with each Converse request or response in it rewritten."""
    return exchanges.rewritten(record, _translated)


def _translated(value: Any) -> Json | None:
    if isinstance(value, list):
        return _response(_folded(value)) if value and first(value[0], "messageStart") else None
    if "stopReason" in value and first(value, "output/message"):
        return _response(value)
    messages = first(value, "messages", kind=list)
    if not messages or not all(first(each, "content", kind=list) for each in messages):
        return None
    blocks = (block for each in messages for block in each["content"])
    untyped = all(isinstance(b, dict) and len(b) == 1 and b.keys() <= _BLOCKS for b in blocks)
    return _request(value) if untyped or value.keys() & _MARKS else None


def _request(body: Json) -> Json:
    system = [{"role": "system", "content": listed(body["system"])}] if body.get("system") else []
    request = rest(body, {"system", "modelId", "toolConfig", "inferenceConfig"})
    request |= {_SETTINGS.get(k, k): v for k, v in (body.get("inferenceConfig") or {}).items()}
    request["model"] = word(body, "modelId", "model")
    request["messages"] = [_message(each) for each in system + body["messages"]]
    if tools := first(body, "toolConfig/tools"):
        request["tools"] = [each for each in tools if "cachePoint" not in each]
    if choice := first(body, "toolConfig/toolChoice"):
        request["tool_choice"] = choice.get("tool") or next(iter(choice))
    return request


def _message(message: Json) -> Json:
    return {"role": message["role"], "content": list(map(_block, message["content"]))}


def _block(block: Any) -> Any:
    """Calls and results are read as they are, as they also come inside spans."""
    if (text := first(block, "text", "guardContent/text/text", kind=str)) is not None:
        return {"type": "text", "text": text}
    if cited := first(block, "citationsContent/content"):
        return {"type": "text", "text": "".join(each["text"] for each in cited)}
    if image := first(block, "image"):
        return file_block(f"image/{image['format']}", word(image, "source/bytes"))
    if document := first(block, "document"):
        data, text = word(document, "source/bytes"), word(document, "source/text")
        if data and word(document, "format") in ("txt", "md", "csv", "html"):
            text = base64.b64decode(data).decode(errors="replace")
        if text:
            return {"type": "text-plain", "title": word(document, "name"), "text": text}
        return file_block(f"application/{word(document, 'format')}", data)
    return block


def _response(body: Json) -> Json:
    usage = body.get("usage")
    cached = count(usage, "cacheReadInputTokens") + count(usage, "cacheWriteInputTokens")
    ending = _ENDINGS.get(word(body, "stopReason"), "length")
    return {
        "choices": [{"message": _message(body["output"]["message"]), "finish_reason": ending}],
        "usage": {
            "prompt_tokens": count(usage, "inputTokens") + cached,
            "completion_tokens": count(usage, "outputTokens"),
        },
        "latency_ms": count(body, "metrics", "latencyMs"),
    }


def _folded(events: list[Json]) -> Json:
    """A ConverseStream's events as the body that Converse would have given."""
    body: Json = {}
    started: dict[int, Json] = {}
    pieces: dict[int, list[str]] = {}
    for event in events:
        body |= first(event, "messageStop", "metadata") or {}
        if start := event.get("contentBlockStart"):
            started[start["contentBlockIndex"]] = first(start, "start/toolUse") or {}
            pieces.setdefault(start["contentBlockIndex"], [])
        elif delta := event.get("contentBlockDelta"):
            piece = word(delta, "delta/text", "delta/toolUse/input")
            pieces.setdefault(delta["contentBlockIndex"], []).append(piece)
    content = [
        {"toolUse": started[index] | {"input": "".join(run)}}
        if started.get(index)
        else {"text": "".join(run)}
        for index, run in pieces.items()
    ]
    return body | {"output": {"message": {"role": "assistant", "content": content}}}
