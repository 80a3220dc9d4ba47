"""A recorded response as a stream again, for a client that asked for one."""

from collections.abc import Iterator

from pydantic_core import to_json

from vrcli.models.wire.common import Json
from vrcli.session.messages import Wire


def streamed(body: Json, wire: Wire) -> bytes:
    """Server-sent events that fold back into `body`. Each text comes in one piece."""
    if wire == "chat":
        return (
            b"".join(b"data: %s\n\n" % to_json(each) for each in _chat(body)) + b"data: [DONE]\n\n"
        )
    if wire == "anthropic":
        events = list(_anthropic(body))
    else:
        events = [each | {"sequence_number": n} for n, each in enumerate(_responses(body))]
    return b"".join(b"event: %s\ndata: %s\n\n" % (e["type"].encode(), to_json(e)) for e in events)


def _chat(body: Json) -> Iterator[Json]:
    chunk = {name: value for name, value in body.items() if name != "usage"}
    chunk["object"] = "chat.completion.chunk"
    for index, choice in enumerate(body["choices"]):
        delta = dict(choice["message"])
        if calls := delta.pop("tool_calls", None):
            delta["tool_calls"] = [call | {"index": at} for at, call in enumerate(calls)]
        yield chunk | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        last: Json = {
            "index": index,
            "delta": {},
            "finish_reason": choice.get("finish_reason") or "stop",
        }
        usage = {"usage": body["usage"]} if body.get("usage") else {}
        yield chunk | {"choices": [last]} | usage


def _anthropic(body: Json) -> Iterator[Json]:
    ending = {name: body.get(name) for name in ("stop_reason", "stop_sequence")}
    yield {"type": "message_start", "message": body | dict.fromkeys(ending) | {"content": []}}
    for index, block in enumerate(body["content"]):
        start, deltas = dict(block), list[Json]()
        for name in ("text", "thinking", "signature"):
            if name in block:
                start[name] = ""
                deltas.append({"type": f"{name}_delta", name: block[name]})
        if "input" in block:
            start["input"], given = {}, block["input"]
            written = given if isinstance(given, str) else to_json(given).decode()
            deltas.append({"type": "input_json_delta", "partial_json": written})
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": body.get("usage") or {}}
    yield {"type": "message_stop"}


def _responses(body: Json) -> Iterator[Json]:
    yield {"type": "response.created", "response": body | {"status": "in_progress", "output": []}}
    for index, item in enumerate(body["output"]):
        at = {"output_index": index, "item_id": item.get("id", "")}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}
        opened = item | empty.get(item["type"], {})
        yield {"type": "response.output_item.added", "output_index": index, "item": opened}
        if item["type"] == "function_call":
            kind = "response.function_call_arguments"
            yield {"type": f"{kind}.delta", **at, "delta": item["arguments"]}
            yield {"type": f"{kind}.done", **at, "arguments": item["arguments"]}
        for number, part in enumerate(item["content"] if item["type"] == "message" else ()):
            here, name = at | {"content_index": number}, "text" if "text" in part else "refusal"
            yield {"type": "response.content_part.added", **here, "part": part | {name: ""}}
            for stage, field in (("delta", "delta"), ("done", name)):
                kind = f"response.{part['type']}.{stage}"
                yield {"type": kind, **here, field: part[name], "logprobs": []}
            yield {"type": "response.content_part.done", **here, "part": part}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    status = "incomplete" if body.get("status") == "incomplete" else "completed"
    yield {"type": f"response.{status}", "response": body}
