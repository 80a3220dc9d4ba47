"""A model call from the input and output that a tracing tool logged, in whichever SDK's shape."""

import re
from collections.abc import Iterator
from typing import Any

from vrcli.ingest import bodies
from vrcli.ingest.formats import bedrock, exchanges, gemini
from vrcli.ingest.formats.tracing import conventions
from vrcli.ingest.formats.tracing.spans import Kind, Span, steps_of_spans
from vrcli.ingest.messages import are_messages, is_message, joined, read_messages
from vrcli.ingest.parsing import Unreadable, embedded, first, json_in, listed, word, written
from vrcli.ingest.steps import Step, rebuilt, reply_of
from vrcli.models.wire.common import Json
from vrcli.records import replace
from vrcli.session.messages import say

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("GENERATION", "LLM", "CHAT_MODEL"), "call"),
    "AGENT": "agent",
    "TOOL": "tool",
    "RETRIEVER": "retriever",
}
"""What the tracing tools call each kind of span."""
_SPEAKER = re.compile(r"^(System|Human|AI|Tool): ", re.MULTILINE)
_FLATTENED = rebuilt("the trace has it as one text, which was parted at each speaker's name")


def steps_of(spans: list[Span], advice: str) -> Iterator[Step]:
    """A step for each model call. One that only wraps other calls is taken for their agent."""
    outer = {(span.trace, span.parent) for span in spans if span.kind == "call" and span.input}
    for span in spans:
        if span.kind == "call" and (span.trace, span.id) in outer:
            span.kind = "agent"
    return steps_of_spans(spans, _step_of, advice)


def _step_of(span: Span) -> Step | None:
    """A span's model call, or None if it holds nothing of what was said."""
    if span.input is None and span.output is None:
        return conventions.step_of(span)
    step = _asked(_decoded(span.input, "input"))
    step.messages = step.messages or conventions.messages_in(span)
    if span.kind == "agent" and not step.messages:
        return None
    conventions.instruct(step, span)
    beside = conventions.setup_in(span)
    step.setup = replace(
        step.setup,
        tools=step.setup.tools or beside.tools,
        settings=beside.settings | step.setup.settings,
    )
    if not span.error:
        _answer(step, span)
    return conventions.stamped(step, span) if step.messages or step.reply else None


def _decoded(value: Any, side: str) -> Any:
    """Exports hold a payload as JSON text, and some encode that text once more."""
    quoted = isinstance(value, str) and value.startswith('"')
    value = embedded(json_in(value) if quoted else value)
    if side == "input" and isinstance(value, str) and value.startswith(('[{"role"', '{"messages"')):
        raise Unreadable("the JSON of its input is truncated. Export the trace in full")
    return gemini.as_chat(bedrock.as_chat(value))


def _asked(given: Any) -> Step:
    if isinstance(given, dict) and given.keys() == {"args", "kwargs"}:
        # A decorator logs its function's arguments, which are the prompt only if they are messages.
        given = next(filter(are_messages, given["args"]), given["kwargs"])
    body = {"messages": given} if isinstance(given, list) else given
    batch = first(body, "messages", kind=list) or [None]
    if are_messages(batch[0]):
        body = body | {"messages": batch[0]}  # LangChain sends a batch of one
    if key := bodies.messages_key(body):
        return bodies.read_request(_with_tools(body, key), key)
    prompt = next(iter(listed(first(body, "prompt", "prompts") or given)), None)
    if not isinstance(prompt, str) or not prompt:
        return Step([])
    if first(body, "prompts") and _SPEAKER.match(prompt):
        _, *pieces = _SPEAKER.split(prompt)
        spoken = zip(pieces[::2], pieces[1::2], strict=True)
        said = read_messages(
            {"role": who, "content": text.removesuffix("\n")} for who, text in spoken
        )
        return Step(said, notes=(_FLATTENED,), copied=True)
    return Step([*bodies.system_in(body), say("user", prompt)])


def _with_tools(body: Json, key: str) -> Json:
    """Langfuse's LangChain handler lists each tool's description as a message from a tool."""
    messages, tools = [], []
    for each in listed(body[key]):
        content = first(each, "content", kind=dict)
        described = first(content, "function/name", "input_schema", "parameters")
        if described and word(each, "role") == "tool" and "tool_call_id" not in each:
            tools.append(content)
        else:
            messages.append(each)
    return body | {key: messages, "tools": tools} if tools else body


def _answer(step: Step, span: Span) -> None:
    output, facts = _decoded(span.output, "output"), conventions.facts_of(span)
    if isinstance(output, dict) and output.keys() - {"usage_metadata"} in ({"output"}, {"outputs"}):
        output = _decoded(first(output, "output", "outputs"), "output")
    if generations := first(output, "generations", kind=list):
        best = listed(generations[0])[0]
        facts |= first(best, "generation_info", "generationInfo", kind=dict) or {}
        output = best.get("message") or best["text"]
    choices = first(output, "choices", kind=list)
    if choices and not first(choices[0], "message", "delta"):
        output, facts = choices[0]["text"], facts | choices[0]  # the older Completions API
    if bodies.response_wire(output) or (
        isinstance(output, list) and any(map(bodies.is_event, output[:2]))
    ):
        bodies.answer(step, output)
    elif said := [each for each in _messages(output) if each]:
        messages = read_messages(said)
        if all(message.role == "assistant" for message in messages):
            step.reply = reply_of(joined(messages), facts)
        else:
            exchanges.extend(step, messages)


def _messages(output: Any) -> list[Any]:
    if output in (None, "", {}, []):
        return []
    if is_message(output) or first(output, "role"):
        content = first(output, "content", kind=dict)
        return [output | {"content": written(content)} if content else output]
    if are_messages(messages := first(output, "messages") or output):
        return listed(messages)
    if isinstance(output, list) and all(first(each, "toolName") for each in output):
        return [{"role": "assistant", "tool_calls": output}]
    # Anything else is the reply's own JSON, which the tool has parsed.
    return [{"role": "assistant", "content": written(output)}]
