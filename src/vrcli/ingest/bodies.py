"""Request and response bodies of the three wire formats, as steps."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

from vrcli.ingest.messages import are_messages, joined, read_messages, system_of
from vrcli.ingest.parsing import Unrecognised, at, first, listed, word, written
from vrcli.ingest.steps import Step, lasted, moment, reply_of, setup_of
from vrcli.models.wire import anthropic, chat, responses
from vrcli.models.wire.common import Events, Failed, Json, count
from vrcli.models.wire.settings import IN_INPUT
from vrcli.records import replace
from vrcli.session.messages import Message, Reply, Wire, say

_CODECS: dict[Wire, ModuleType] = {"anthropic": anthropic, "responses": responses, "chat": chat}
_SYSTEM = ("system", "instructions", "system_prompt", "systemPrompt", "system_instruction")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "document", "search_result")
_HELD = {"input": ("conversation", "prompt"), "messages": ("cachedContent", "promptVariables")}
"""Fields that refer to text which the provider keeps."""
STORED = "The provider holds part of this request (`{}`), and the record does not."


def messages_key(body: Any) -> str | None:
    """Where a request body, or any other record, keeps its conversation."""
    if not isinstance(body, dict):
        return None
    if isinstance(body.get("input"), str) and "model" in body:
        return "input"
    return next((key for key in ("messages", "input", *body) if are_messages(body.get(key))), None)


def read_request(body: Json, key: str, wire: Wire | None = None) -> Step:
    """A request body whose messages are at `key`, as a step with no reply yet.

    Give `wire` only for a body that was seen on its way to the provider.
    """
    given, described = body.get(key) or [], first(body, "tools", "functions", kind=list) or []
    if added := [each for each in listed(given) if word(each, "type") == "additional_tools"]:
        given = [each for each in given if each not in added]
        described = described + [tool for each in added for tool in each["tools"]]
    messages = [say("user", given)] if isinstance(given, str) else read_messages(given)
    ends = [message.role in ("system", "user") for message in messages[:1] + messages[-1:]]
    if word(body, "object") == "list" and ends == [False, True]:
        messages = read_messages(reversed(given))  # OpenAI lists stored items newest first
    settings = {name: value for name, value in body.items() if name not in (key, *_SYSTEM)}
    settings |= {IN_INPUT: True} if added and not body.get("tools") else {}
    setup = setup_of(settings, described, wire or _wire(body, key, described))
    step = Step(system_in(body) + messages, setup=replace(setup, exact=wire is not None))
    step.previous = word(settings, "previous_response_id")
    step.group = word(settings, "conversation/id", "conversation") if key == "input" else ""
    if held := next((name for name in _HELD.get(key, ()) if body.get(name)), ""):
        step.gap = STORED.format(held)
    # These chain one request to the next, and would make every turn's settings its own.
    step.setup.settings.pop("previous_response_id", None)
    return step


def system_in(body: Any) -> list[Message]:
    """The system prompt that a request keeps in a field of its own."""
    return [message for name in _SYSTEM for message in system_of(first(body, name))]


def _wire(body: Json, key: str, described: list[Any]) -> Wire:
    if key == "input":
        return "responses"
    blocks = (b for message in body[key] for b in first(message, "content", kind=list) or [])
    if (
        any(name in body for name in ("system", "stop_sequences", "output_config"))
        or ("thinking" in body and "claude" in (word(body, "model") or "claude"))
        or any(first(tool, "input_schema") for tool in described)
        or any(word(block, "type") in _ANTHROPIC_BLOCKS for block in blocks)
    ):
        return "anthropic"
    return "chat"


def response_wire(body: Any) -> Wire | None:
    """The format of a response body, or None for anything else."""
    if first(body, "choices", kind=list) is not None:
        return "chat"
    if first(body, "output", kind=list) is not None and (
        word(body, "object") == "response" or ("status" in body and "input" not in body)
    ):
        return "responses"
    is_reply = first(body, "content", kind=list) is not None and "stop_reason" in body
    return "anthropic" if is_reply else None


def is_event(value: Any) -> bool:
    """Whether this opens a streamed reply."""
    chunk = "delta" in (first(value, "choices", kind=list) or [{}])[0] if value else False
    return chunk or word(value, "type") in ("message_start", "response.created")


def stream_events(data: bytes) -> list[Json]:
    """The JSON events in the text of a streamed reply."""
    events = Events()
    return events.feed(data) + events.flush()


def answer(step: Step, response: Any) -> None:
    """Give a step its response: a body, a stream's events, or the reply's own message or text."""
    with at("its response"):
        try:
            if isinstance(response, str) and response.lstrip().startswith(("data:", "event:")):
                response = stream_events(response.encode())
            if isinstance(response, list) and any(map(is_event, response[:2])):
                response = folded(response)
            if wire := response_wire(response):
                _take_body(step, response, wire)
            elif isinstance(response, str):
                step.reply = Reply(message=say("assistant", response))
            elif first(response, "error"):
                raise Failed(response)
            else:
                said = read_messages(response if isinstance(response, list) else [response])
                step.reply = reply_of(_only_reply(said))
        except Failed as failure:
            step.error = reason_for(failure)


def reason_for(failure: Failed) -> str:
    """What a provider said of a call that failed."""
    return written(first(failure.body, "error/message", "error", "message") or failure.body)[:500]


def _only_reply(said: list[Message]) -> Message:
    """These messages as one reply, provided that the assistant wrote them all."""
    if any(message.role != "assistant" for message in said):
        raise Unrecognised("it is not the assistant's message")
    return joined(said)


def folded(events: Iterable[Json]) -> Json:
    """A stream's events as one response body. Raises `Failed` unless the reply is whole."""
    events = list(events)
    kinds = [word(event, "type") for event in events[:2]]
    codec = anthropic if "message_start" in kinds else responses if any(kinds) else chat
    fold = codec.Fold()
    for event in events:
        fold.add(event)
    if not fold.done:
        raise Failed({"message": "The stream ended before the reply did."})
    body: Json = fold.body()
    return body


def _take_body(step: Step, body: Json, wire: Wire) -> None:
    """The codec says how the reply ended. Its message is read as its echo will be, to match."""
    if wire == "responses" and word(body, "status") in ("queued", "in_progress"):
        raise Failed({"message": "The reply was still being made in the background."})
    if wire == "chat":
        said = [body["choices"][0]["message"] | {"role": "assistant"}]
    else:
        said = (
            body["output"] if wire == "responses" else [{"role": "ai", "content": body["content"]}]
        )
    if wire == "anthropic":
        body = body | {"stop_reason": body["stop_reason"] or "end_turn"}
    reply: Reply = _CODECS[wire].decode(body)
    message = joined([each for each in read_messages(said) if each.role == "assistant"])
    # The codec also parts inline thinking from the answer, and reads a refusal's explanation.
    plain = "".join(reply.message.text.split()) == "".join(message.text.split())
    step.reply = replace(reply, message=message) if plain else reply
    step.setup = replace(step.setup, wire=wire)
    step.id = word(body, "id")
    began = moment(first(body, "created", "created_at"))
    step.at = step.at or began
    # Responses counts whole seconds, so a difference of nothing says nothing.
    took = count(body, "latency_ms") or lasted(began, moment(body.get("completed_at")))
    step.ms = step.ms or took or None
