"""Messages, requests and responses of OpenAI, Anthropic, LangChain and Pydantic AI.

They are read wherever a log keeps them: loose, one a line, in pairs, or inside a wrapper.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from vrcli.ingest import bodies
from vrcli.ingest.messages import (
    are_messages,
    has_message_form,
    is_message,
    is_plain_message,
    read_messages,
)
from vrcli.ingest.parsing import Records, Unreadable, Unrecognised, at, embedded, first, word
from vrcli.ingest.steps import Step, gist, lasted, moment
from vrcli.models.wire.common import Json, Malformed, count
from vrcli.records import replace
from vrcli.session.messages import Message

_ASKED = ("request", "request_body", "input", "inputs", "kwargs", "params", "body")
_ANSWERED = ("response", "response_body", "output", "outputs", "completion", "result", "reply")
_BODIES = {*_ASKED, *_ANSWERED, "string"}
_WRAPPERS = 4
"""How far down a conversation is looked for, as in `{"data": {"values": {"messages": …}}}`."""


def steps(records: Records) -> Iterator[Step]:
    """A step for each request or transcript. A record that holds neither is refused."""
    return _sequence(records, 0, strict=True)


def rewritten(value: Any, change: Callable[[Any], Any], depth: int = 0) -> Any:
    """A record with `change` made wherever a body or a list of messages may be.

    `change` gives None for what is not its business. No message is looked into, since a tool's
    result may have any shape. The same object comes back if nothing changed.
    """
    if not isinstance(value, (dict, list)) or is_plain_message(value):
        return value
    if (changed := change(value)) is not None:
        return changed
    if depth > _WRAPPERS or is_message(value):
        return value
    old = list(value.values()) if isinstance(value, dict) else value
    keys = list(value) if isinstance(value, dict) else [""] * len(old)
    new = []
    for key, each in zip(keys, old, strict=True):
        inner = _decoded(each) if key in _BODIES else each
        made = rewritten(inner, change, depth + 1)
        new.append(each if made is inner else made)
    if all(one is other for one, other in zip(old, new, strict=True)):
        return value
    return dict(zip(keys, new, strict=True)) if isinstance(value, dict) else new


def _decoded(body: Any) -> Any:
    if isinstance(body, str) and body.startswith("data: {"):
        with suppress(Malformed):
            return bodies.stream_events(body.encode())
    return embedded(body)


def _sequence(records: Records, depth: int, *, strict: bool) -> Iterator[Step]:
    """Loose messages gather into a conversation, and a response answers what came before it."""
    loose: Records = []
    asked: Step | None = None
    any_request = False
    for place, value in records:
        if is_plain_message(value):
            loose.append((place, value))
            continue
        is_response = bodies.response_wire(value) and not bodies.messages_key(_sans_reply(value))
        # Among messages, one whose role is unknown is refused, and never searched for others.
        among = loose and not is_response and has_message_form(value)
        if among or (is_message(value) and not (is_response and asked)):
            loose.append((place, value))
            continue
        if loose:
            yield from filter(None, [asked])
            asked, loose = Step(_read_loose(loose)), []
        with at(place):
            if is_response and (asked or any_request):
                if asked is None:
                    raise Unreadable("it is a second response to one request. Remove it")
                bodies.answer(asked, value)
                yield asked
                asked, any_request = None, True
                continue
            steps = [] if is_response else list(_record(value, depth))
            if not steps and strict:
                raise _refusal(value, bool(is_response))
        if steps:
            yield from filter(None, [asked, *steps[:-1]])
            asked = steps[-1]
            if asked.reply or asked.error:
                yield asked
                asked = None
    yield from filter(None, [asked])
    if loose:
        yield Step(_read_loose(loose))


def _read_loose(loose: Records) -> list[Message]:
    return read_messages([value for _, value in loose], [place for place, _ in loose])


def _sans_reply(body: Json) -> Json:
    return {key: value for key, value in body.items() if key not in ("choices", "output")}


def _record(value: Any, depth: int) -> Iterator[Step]:
    if isinstance(value, list) and depth < _WRAPPERS:
        noun = "message" if are_messages(value) else "item"
        placed = [(f"{noun} {number}", each) for number, each in enumerate(value, 1)]
        yield from _sequence(placed, depth + 1, strict=noun == "message")
    if not isinstance(value, dict):
        return
    if step := _exchange(value):
        yield step
    elif depth < _WRAPPERS:
        for key, inner in value.items():
            with at(f"`{key[:40]}`"):
                yield from _record(inner, depth + 1)


def _body(value: Any) -> Any:
    """Cassettes, batch files and proxies' logs keep a body beside its headers, often as text."""
    value = embedded(value)
    inner = first(value, "body/string", "body", "parsed_body", "json")
    return value if inner is None else embedded(inner)


def _exchange(record: Json) -> Step | None:
    """A request or transcript, with the response that is beside it, if any."""
    answered = next((key for key in _ANSWERED if record.get(key) not in (None, "", {})), "")
    response: Any = _body(record[answered]) if answered else None
    if bodies.response_wire(record) and bodies.messages_key(_sans_reply(record)):
        response = record
    request = {key: value for key, value in _sans_reply(record).items() if key != answered}
    key = bodies.messages_key(request)
    # A transcript ends with its reply. A request beside its response ends with a prefill.
    paired = key is None and answered in ("response", "response_body")
    sent = key is None and bool(record.keys() & {"request", "request_body"})
    if key is None:
        inner = (_body(record.get(name)) for name in _ASKED)
        request = next((body for body in inner if bodies.messages_key(body)), {})
        key = bodies.messages_key(request)
    if key is None:
        return None
    step = bodies.read_request(request, key)
    step.at = moment(first(record, "timestamp", "start_time", "startTime", "created_at"))
    ended = moment(first(record, "end_time", "endTime"))
    step.ms = count(record, "duration_ms") or count(record, "latency_ms") or lasted(step.at, ended)
    if bodies.response_wire(response):
        bodies.answer(step, response)
        # A response that was translated from another format has neither field.
        if sent and "model" in request and word(response, "object", "type"):
            step.setup = replace(step.setup, exact=True)
    elif response and not _take_reply(step, response, record[answered], paired=paired):
        step.setup.settings[answered] = record[answered]
    return step


def _take_reply(step: Step, response: Any, logged: Any, *, paired: bool) -> bool:
    """Add a response that is no provider's body. False if the step ends in its reply already."""
    last = next(reversed(step.messages), None)
    if are_messages(first(response, "messages")):
        extend(step, read_messages(response["messages"]))
    elif are_messages(response) and not bodies.is_event(response[0]):
        extend(step, read_messages(response))
    elif last and last.role == "assistant" and not (paired and response != last.text):
        return False
    else:
        # The reply's own text may be JSON, which is then neither a message nor an error.
        is_text = isinstance(logged, str) and isinstance(response, dict)
        is_text = is_text and not (is_message(response) or first(response, "error"))
        bodies.answer(step, logged if is_text else response)
    return True


def extend(step: Step, said: list[Message]) -> None:
    """Add a run's output to its input. A graph's output repeats the input, and others follow it."""
    system = [message for message in step.messages if message.role == "system"]
    given = [gist(message) for message in step.messages if message.role != "system"]
    if given == [gist(message) for message in said if message.role != "system"][: len(given)]:
        step.messages = [] if said and said[0].role == "system" else system
    step.messages += said


def _refusal(value: Any, is_response: bool) -> Unreadable:
    if is_response:
        return Unreadable(
            "it is a response without its request, so what the model saw is unknown. "
            'Save both, as {"request": ..., "response": ...}'
        )
    what = "a list" if isinstance(value, list) else "a single value"
    if isinstance(value, dict):
        keys = ", ".join(key[:30] for key in list(value)[:6])
        what = f"an object with the keys {keys}" if keys else "an empty object"
    return Unrecognised(what)
