"""Gemini's requests and responses, from its REST API or its SDKs, in OpenAI Chat's terms."""

import re
from collections.abc import Iterator
from typing import Any

from vrcli.ingest.blocks import call_block, file_block, hosted
from vrcli.ingest.formats.exchanges import rewritten
from vrcli.ingest.parsing import first, listed, rest, word, written
from vrcli.ingest.steps import moment
from vrcli.models.wire.common import Json, count

_PARTS = {"text", "functionCall", "functionResponse", "inlineData", "fileData", "executableCode"}
_SETTINGS = {
    "maxOutputTokens": "max_tokens",
    "topP": "top_p",
    "stopSequences": "stop",
    "presencePenalty": "presence_penalty",
    "frequencyPenalty": "frequency_penalty",
}
_READ = {
    *("contents", "config", "generationConfig", "systemInstruction", "tools", "toolConfig"),
    *("responseMimeType", "responseSchema", "responseJsonSchema"),
}
_REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")
_SNAKE = re.compile(r"_([a-z])")


def as_chat(record: Any) -> Any:
    """A record with each Gemini request, response or message in it rewritten."""
    return rewritten(record, _translated)


def _translated(value: Any) -> Any:
    if isinstance(value, list):
        return _response(value) if value and all(map(_is_response, value)) else None
    if _is_response(value):
        return _response([value])
    if _is_content(value) and value.get("role") in ("user", "model"):
        return message_of(value)
    contents = listed(value.get("contents"))
    typed = "model" in value and contents and isinstance(contents[0], str)
    if "role" not in value and (typed or any(map(_is_content, contents))):
        return _request(_camel(value))
    return None


def _camel(data: Json) -> Json:
    """The fields that are set, as the REST API names them. The Python SDK uses snake case."""
    return {_SNAKE.sub(lambda m: m[1].upper(), k): v for k, v in data.items() if v is not None}


def _is_content(value: Any) -> bool:
    parts = listed(first(value, "parts"))
    return (
        bool(parts)
        and all(
            isinstance(part, str) or (isinstance(part, dict) and "type" not in part)
            for part in parts
        )
        and any(isinstance(part, str) or _camel(part).keys() & _PARTS for part in parts)
    )


def _is_response(value: Any) -> bool:
    marks = ("content/parts", "finishReason", "finish_reason")
    return any(first(each, *marks) for each in first(value, "candidates", kind=list) or []) or bool(
        first(value, "promptFeedback/blockReason", "prompt_feedback/block_reason")
    )


def _request(body: Json) -> Json:
    given = body | _camel(first(body, "config", "generationConfig", kind=dict) or {})
    contents = listed(given["contents"])
    if not any(map(_is_content, contents)):
        contents = [{"parts": contents}]
    system = given.get("systemInstruction")
    opening = [{"role": "system", "parts": first(system, "parts") or system}] if system else []
    contents = [each if first(each, "parts") else {"parts": each} for each in contents]
    request = {_SETTINGS.get(name, name): value for name, value in rest(given, _READ).items()}
    request["model"] = word(given, "model").rpartition("models/")[2]
    request["messages"] = [message_of(each) for each in opening + contents]
    request["tools"] = [tool for each in listed(given.get("tools")) for tool in _tools(each)]
    if schema := first(given, "responseJsonSchema", "responseSchema", kind=dict):
        spec = {"schema": _schema(schema)}
        request["response_format"] = {"type": "json_schema", "json_schema": spec}
    elif given.get("responseMimeType") == "application/json":
        request["response_format"] = {"type": "json_object"}
    elif given.get("responseMimeType") not in (None, "text/plain"):
        request["responseMimeType"] = given["responseMimeType"]
    if thinking := _camel(request.pop("thinkingConfig", {})):
        snake = {re.sub("([A-Z])", r"_\1", name).lower(): each for name, each in thinking.items()}
        request["extra_body"] = {"google": {"thinking_config": snake}}
    calling = _camel(_camel(given.get("toolConfig") or {}).get("functionCallingConfig") or {})
    mode, allowed = word(calling, "mode").lower(), listed(calling.get("allowedFunctionNames"))
    if mode in ("any", "none"):
        request["tool_choice"] = {"name": allowed[0]} if len(allowed) == 1 else mode
    if len(allowed) > 1:
        request["allowedFunctionNames"] = allowed
    return request


def _tools(tool: Any) -> Iterator[Json]:
    """The Python SDK logs a function that it was handed as text, which describes nothing."""
    for kind, declared in _camel(tool).items() if isinstance(tool, dict) else ():
        if kind != "functionDeclarations":
            yield {"type": kind}
            continue
        for each in map(_camel, listed(declared)):
            about = each.get("description")
            schema = _schema(first(each, "parametersJsonSchema", "parameters"))
            yield {"name": each["name"], "description": about, "parameters": schema}


def _schema(schema: Any) -> Any:
    """Gemini's dialect of JSON Schema has its types in capitals."""
    if isinstance(schema, list):
        return [_schema(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {k: v for k, v in _camel(schema).items() if k != "propertyOrdering"}
    if isinstance(plain.get("type"), str):
        plain["type"] = plain["type"].lower()
    if "properties" in plain:
        plain["properties"] = {name: _schema(each) for name, each in plain["properties"].items()}
    return plain | {name: _schema(plain[name]) for name in ("items", "anyOf") if name in plain}


def message_of(content: Json) -> Json:
    """One of Gemini's contents as a message."""
    parts = ({"text": part} if isinstance(part, str) else part for part in listed(content["parts"]))
    blocks = filter(None, (_block(_camel(part)) for part in parts))
    return {"role": content.get("role") or "user", "content": list(blocks)}


def _block(part: Json) -> Json | None:
    if "text" in part:
        kind = "reasoning_content" if part.get("thought") else "text"
        return {"type": kind, "text": part["text"]}
    if call := part.get("functionCall"):
        return call_block(call.get("id"), call["name"], call.get("args"))
    if result := part.get("functionResponse"):
        block = {"type": "tool_call_response", "id": result.get("id"), "name": result["name"]}
        said = written(result.get("response") or "")
        return block | {"response": said, "parts": result.get("parts")}
    if data := _camel(first(part, "inlineData", "fileData") or {}):
        return file_block(data.get("mimeType"), word(data, "data", "fileUri"))
    if "executableCode" in part or "codeExecutionResult" in part:
        return hosted("code_execution", part)
    return rest(part, {"thought", "thoughtSignature"}) or None


def _response(chunks: list[Json]) -> Json:
    """One response, or the chunks of a streamed one, as a chat completion."""
    about: Json = {}
    candidate: Json = {}
    blocks: list[Json] = []
    for chunk in map(_camel, chunks):
        own = _camel(next(iter(chunk.get("candidates") or []), {}))
        about, candidate = about | chunk, candidate | own
        for block in message_of({"parts": first(own, "content/parts")})["content"]:
            if "text" in block and blocks and blocks[-1].get("type") == block["type"]:
                blocks[-1]["text"] += block["text"]
            else:
                blocks.append(block)
    if grounding := candidate.get("groundingMetadata"):
        blocks.append(hosted("grounding", grounding))
    reason = word(candidate, "finishReason").rpartition(".")[2].upper()
    ending = "content_filter" if reason in _REFUSALS or not candidate else "length"
    usage = _camel(about.get("usageMetadata") or {})
    said = count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount")
    # The older SDK writes STOP as its number. A stream that names no ending was cut short.
    whole = reason in ("STOP", "1") or (candidate and not reason and len(chunks) == 1)
    return {
        "id": about.get("responseId"),
        "model": word(about, "modelVersion").removeprefix("models/"),
        "created": moment(about.get("createTime")),
        "choices": [{"message": {"content": blocks}, "finish_reason": "stop" if whole else ending}],
        "usage": {"prompt_tokens": count(usage, "promptTokenCount"), "completion_tokens": said},
    }
