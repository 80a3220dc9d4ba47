"""One span's model call, in the GenAI conventions (old and new), OpenInference or Vercel's."""

from collections.abc import Iterator
from typing import Any

from vrcli.ingest import bodies
from vrcli.ingest.formats.tracing.spans import Kind, Span, exact_request, nested
from vrcli.ingest.messages import are_messages, joined, read_messages, system_of
from vrcli.ingest.parsing import embedded, first, word
from vrcli.ingest.steps import Step, lasted, reply_of, setup_of
from vrcli.models.wire.common import Json
from vrcli.records import replace
from vrcli.session.messages import Message, Setup, Text, ToolResult, say

_INPUTS = ("gen_ai.input.messages", "llm.input_messages", "ai.prompt.messages", "gen_ai.prompt")
_OUTPUTS = ("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion")
_TOOLS = ("gen_ai.tool.definitions", "llm.tools", "llm.request.functions", "ai.prompt.tools")
_ECHOED = {
    *("id", "created_at", "completed_at", "instructions", "billing", "tool_usage"),
    *("_type", "model_name", "streaming", "messages", "input", "system"),
}
"""Some instrumentors copy these from the response, or the client, into a call's parameters."""
_OPENINFERENCE: dict[str, Kind] = {"LLM": "call", "TOOL": "tool", "RETRIEVER": "retriever"}
_OPERATIONS: dict[str, Kind] = {
    "execute_tool": "tool",
    "retrieval": "retriever",
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
    "create_agent": "",
    "embeddings": "",
}
_MASKED = ("__REDACTED__", "<redacted>", "[REDACTED]")


def kind_of(span: Span) -> Kind:
    """What a span is, by its attributes. One that does not say may yet hold a model call."""
    if kind := word(span.attributes, "openinference.span.kind").strip().upper():
        return _OPENINFERENCE.get(kind, "")
    return _OPERATIONS.get(word(span.attributes, "gen_ai.operation.name"), "call")


def step_of(span: Span) -> Step | None:
    """A span's model call, or None if it holds nothing of what was said."""
    exact = exact_request(span)
    key = bodies.messages_key(exact)
    step = bodies.read_request(exact, key) if exact and key else Step(messages_in(span))
    instruct(step, span)
    if not step.setup.tools and not step.setup.settings:
        step.setup = setup_in(span)
    # Vercel's outer span repeats the last reply, without its request.
    if not step.messages and span.get("ai.operationId"):
        return None
    if bodies.response_wire(body := embedded(span.get("output.value"))):
        bodies.answer(step, body)
    elif said := _output(span):
        step.reply = reply_of(joined(said), facts_of(span))
    if not step.messages and not step.reply:
        return None
    if span.dropped and not exact:
        step.gap = "The exporter dropped attributes of this span. Raise OTEL_ATTRIBUTE_COUNT_LIMIT."
    return stamped(step, span)


def stamped(step: Step, span: Span) -> Step:
    """The step, given its span's provider, ids, times and failure."""
    step.provider = str(span.get("gen_ai.provider.name", "gen_ai.system", "llm.provider") or "")
    step.id = step.id or word(span.attributes, "gen_ai.response.id")
    step.previous = step.previous or word(step.setup.settings, "previous_response_id")
    step.at, step.ms = span.start or step.at, lasted(span.start, span.end) or step.ms
    step.error = step.error or ("" if step.reply else span.error[:500])
    parts = (part for message in step.messages for part in message.parts)
    if any(isinstance(part, Text | ToolResult) and part.text in _MASKED for part in parts):
        step.gap = "The exporter masked part of this request. Export it with content shown."
    return step


def instruct(step: Step, span: Span) -> None:
    """Give a step the system prompt that its span keeps apart, unless its messages hold that."""
    said = "".join("".join(m.text for m in step.messages if m.role == "system").split())
    for system in system_of(span.tree("gen_ai.system_instructions")):
        if "".join(system.text.split()) not in said:
            step.messages.insert(0, system)


def messages_in(span: Span) -> list[Message]:
    """The messages that a span's attributes or events say were sent."""
    batches = first(embedded(span.get("input.value")), "messages", kind=list) or [None]
    given = batches[0] if are_messages(batches[0]) else _first_tree(span, _INPUTS)
    given = first(given, "messages") or given or list(_events(span, "input"))
    if isinstance(given, str):
        return [say("user", given)]
    return read_messages(_entry(each, "user") for each in given)


def _output(span: Span) -> list[Message]:
    given = _first_tree(span, _OUTPUTS) or list(_events(span, "output"))
    if isinstance(given, list) and given:
        # Several entries are either pieces of one reply, or choices that each say how they ended.
        choices = len(given) > 1 and all(word(each, "finish_reason") for each in given)
        entries = (_entry(each, "assistant") for each in (given[:1] if choices else given))
        return [each for each in read_messages(entries) if each.role == "assistant"]
    said = given or span.get("ai.response.text", "ai.response.object", "gen_ai.output")
    calls = span.tree("ai.response.toolCalls")
    if isinstance(listed := embedded(said), list) and listed and word(listed[0], "tool.name"):
        said, calls = None, [{"name": c["tool.name"], "args": c.get("tool.args")} for c in listed]
    if not said and not calls:
        return []
    if isinstance(said, dict) and "role" in said:
        return read_messages([said])
    return read_messages([{"role": "assistant", "content": said, "tool_calls": calls}])


def _first_tree(span: Span, prefixes: tuple[str, ...]) -> Any:
    return next(filter(None, map(span.tree, prefixes)), None)


def _entry(entry: Any, role: str) -> Json:
    """A message without the levels that flattening it into attributes added."""
    entry = _expanded(embedded(entry))
    message: Json = {"role": role} | (first(entry, "message", kind=dict) or entry)
    if reason := word(entry, "finish_reason"):
        message["finish_reason"] = reason
    if isinstance(message.get("contents"), list):
        blocks = [_expanded(each) for each in message.pop("contents")]
        inner = [each.get("message_content", each) for each in blocks if "tool_call" not in each]
        message["content"] = inner or message.get("content")
    if isinstance(message.get("tool_calls"), list):
        message["tool_calls"] = [_expanded(each) for each in message["tool_calls"]]
    blocks = embedded(message.get("content"))
    if isinstance(blocks, list) and blocks and all(map(_is_block, blocks)):
        message["content"] = blocks
    return message


def _expanded(entry: Json) -> Json:
    expanded: Json = nested(entry) if any("." in key for key in entry) else entry
    return expanded


def _is_block(block: Any) -> bool:
    """Whether JSON found in a message's text is its content, written out, and not the text."""
    kinds = ("text", "input_text", "output_text", "image", "image_url", "tool_use", "tool_result")
    untyped = isinstance(block, dict) and set(block) in ({"text"}, {"toolUse"}, {"toolResult"})
    return untyped or word(block, "type") in (*kinds, "thinking")


def _events(span: Span, side: str) -> Iterator[Json]:
    """Before version 1.37, each message was an event."""
    logged = embedded(span.get("events"))
    logged = logged if isinstance(logged, list) else []
    for name, fields in [*span.events, *((word(each, "event.name"), each) for each in logged)]:
        own = {key: value for key, value in fields.items() if "." not in key}
        if name == "gen_ai.choice" and side == "output":
            message = own.get("message")
            yield own if isinstance(message, dict) else {"content": own.pop("message", None)} | own
        elif name.startswith("gen_ai.") and name.endswith(".message") and side == "input":
            role = name.split(".")[1]
            yield {"role": role} | own | ({"tool_call_id": own.get("id")} if role == "tool" else {})


def setup_in(span: Span) -> Setup:
    """The tools and settings that a span has beside its messages."""
    given = span.tree("llm.invocation_parameters") or span.tree("gen_ai.request")
    given = (given if isinstance(given, dict) else {}) | span.settings
    settings = {name: value for name, value in given.items() if name not in _ECHOED}
    model = span.get("gen_ai.request.model", "llm.request.model_name", "llm.model_name")
    settings["model"] = word(settings, "model") or str(model or span.get("ai.model.id") or "")
    if choice := span.tree("ai.prompt.toolChoice"):
        settings["tool_choice"] = choice
    if schema := span.tree("gen_ai.request.structured_output_schema") or first(
        embedded(span.get("model_request_parameters")), "output_object/json_schema"
    ):
        spec = first(schema, "json_schema") or schema
        spec = spec if first(spec, "schema") else {"schema": spec}
        settings.pop("structured_output_schema", None)
        settings["response_format"] = {"type": "json_schema", "json_schema": spec}
    listed = _first_tree(span, _TOOLS) or first(given, "tools", "functions", kind=list) or []
    tools = [first(each, "tool/json_schema", "tool.json_schema") or each for each in listed]
    setup = setup_of(settings, tools, "chat")
    return replace(setup, wire="anthropic") if "claude" in settings["model"] else setup


def facts_of(span: Span) -> Json:
    """What a span says of how its reply was made: by which model, at what cost, how it ended."""
    reasons = embedded(span.get("gen_ai.response.finish_reasons", "llm.finish_reason"))
    usage = {
        f"{side}_tokens": span.get(
            f"gen_ai.usage.{side}_tokens", f"gen_ai.usage.{old}_tokens", f"llm.token_count.{old}"
        )
        for side, old in (("input", "prompt"), ("output", "completion"))
    }
    facts = {"model": span.get("gen_ai.response.model", "llm.model_name"), "usage": usage}
    if reasons:
        facts["finish_reason"] = reasons[0] if isinstance(reasons, list) else reasons
    return {name: fact for name, fact in facts.items() if fact} | span.facts
