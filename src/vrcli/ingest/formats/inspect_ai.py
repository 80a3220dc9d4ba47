"""Inspect AI's logs, as `.eval` archives or as JSON."""

import io
import sys
from collections.abc import Iterator
from typing import Any

from vrcli.ingest.blocks import call_block, hosted
from vrcli.ingest.messages import read_messages
from vrcli.ingest.parsing import MAX_BYTES, Records, Unreadable, at, first, listed, records_in, word
from vrcli.ingest.steps import Step, lasted, moment, reply_of, setup_of
from vrcli.models.wire.common import Json
from vrcli.session.messages import Message, Reply, Setup

_SAME_NAMES = (
    *("max_tokens", "temperature", "top_p", "frequency_penalty", "presence_penalty", "seed"),
    *("parallel_tool_calls", "reasoning_effort", "verbosity", "top_k", "logit_bias"),
    *("reasoning_tokens", "effort", "extra_body"),
)


def recognises(record: Any) -> bool:
    """Whether this is the log of an evaluation."""
    return first(record, "eval/task") is not None and first(record, "eval/model") is not None


def unpack(data: bytes) -> Records | None:
    """An `.eval` archive as the JSON log that it stands for."""
    if not data.startswith(b"PK\x03\x04"):
        return None
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        # A sample that was run again is in the archive twice, and the later one counts.
        sizes = {each.filename: each.file_size for each in archive.infolist()}
        header = next((n for n in ("header.json", "_journal/start.json") if n in sizes), None)
        if header is None:
            return None
        names = [header, *(n for n in sizes if n.startswith("samples/") and n.endswith(".json"))]
        if sum(map(sizes.__getitem__, names)) > MAX_BYTES:
            raise Unreadable(
                f"it unpacks to over the limit of {MAX_BYTES // 10**6} MB. Split it up"
            )
        members = []
        for name in names:
            with archive.open(name) as member:
                members.append(member.read(sizes[name]))
    except Unreadable:
        raise
    except Exception:  # each compression has errors of its own
        raise Unreadable(
            "it is a zip archive that is truncated or damaged. Export it again"
        ) from None
    with at(header):
        log, *samples = (records_in(member)[0][1] for member in members)
        return [("", log | {"samples": samples})]


def steps(records: Records) -> Iterator[Step]:
    """A conversation for each sample and epoch."""
    for place, log in records:
        with at(place):
            if not log.get("samples"):
                raise Unreadable("it is an Inspect AI log with no samples. Run with --log-samples")
            for number, sample in enumerate(log["samples"], 1):
                with at(f"sample {number}"):
                    for step in _sample(sample, log):
                        step.group = f"{place} {number}"
                        yield step


def _sample(sample: Json, log: Json) -> Iterator[Step]:
    """Model events hold each request as it was sent. Without them, there are only the messages."""
    attachments = sample.get("attachments") or {}

    def read(messages: Any) -> list[Message]:
        return read_messages(map(_message, _resolved(messages, attachments)))

    pool = [read([each]) for each in listed(first(sample, "events_data/messages"))]
    events = list(_model_events(listed(sample.get("events"))))
    for event in events:
        refs = listed(event.get("input_refs"))
        pooled = [message for start, end in refs for run in pool[start:end] for message in run]
        tools = _resolved(event.get("tools"), attachments)
        setup = _setup(event["model"], event.get("config") or {}, tools, event.get("tool_choice"))
        step = Step(
            pooled or read(event["input"]), setup=setup, provider=event["model"].partition("/")[0]
        )
        step.at, step.error = moment(event.get("timestamp")), word(event, "error", "output/error")
        step.ms = lasted(step.at, moment(event.get("completed")))
        if not step.error and (choices := first(event, "output/choices")):
            step.reply = _reply(read([choices[0]["message"]])[0], event["output"])
        yield step
    if not events and sample.get("messages"):
        model, config = log["eval"]["model"], first(log, "plan/config", kind=dict) or {}
        step = Step(read(sample["messages"]), setup=_setup(model, config, [], None))
        step.at = moment(sample.get("started_at") or first(log, "eval/created"))
        if first(sample, "output/choices") and step.messages[-1].role == "assistant":
            step.reply = _reply(step.messages.pop(), sample["output"])
        yield step


def _model_events(events: list[Json]) -> Iterator[Json]:
    """The solver's model calls. A scorer's come after them, and judge the answer."""
    for event in events:
        if event["event"] in ("span_begin", "step") and event.get("type") in ("scorers", "scorer"):
            return
        if event["event"] == "model" and not event.get("pending"):
            yield event
        yield from _model_events(listed(event.get("events")))


def _resolved(value: Any, attachments: Json) -> Any:
    """Inspect keeps each long text once, and refers to it elsewhere."""
    if isinstance(value, dict):
        return {key: _resolved(each, attachments) for key, each in value.items()}
    if isinstance(value, list):
        return [_resolved(each, attachments) for each in value]
    if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
        return attachments[value.partition("://")[2]]
    return value


def _message(message: Json) -> Json:
    content = message["content"]
    plain = {
        "role": message["role"],
        "content": content if isinstance(content, str) else list(map(_block, content)),
    }
    if message["role"] == "tool":
        plain |= {"tool_call_id": message.get("tool_call_id"), "name": message.get("function")}
        if error := word(message, "error/message"):
            plain |= {"content": f"Error: {error}", "is_error": True}
    made = listed(message.get("tool_calls"))
    calls = [call_block(call["id"], call["function"], call["arguments"]) for call in made]
    return plain | {"tool_calls": calls} if calls else plain


def _block(block: Json) -> Json:
    kind = block["type"]
    if kind == "text":
        return {"type": "text", "text": block["text"]}
    if kind == "reasoning":
        return {"type": "reasoning_content", "text": block.get("reasoning")}
    if kind == "tool_use":
        return hosted(word(block, "tool_type"), block)
    if kind in ("image", "document"):
        return {"type": kind, "data": block[kind], "mime_type": block.get("mime_type")}
    return block


def _setup(model: str, config: Json, tools: Any, choice: Any) -> Setup:
    settings = {name: config.get(name) for name in _SAME_NAMES}
    settings |= {"model": model.partition("/")[2] or model, "stop": config.get("stop_seqs")}
    if schema := first(config, "response_schema/json_schema"):
        settings["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    return setup_of(settings | {"tool_choice": choice if tools else None}, tools, "chat")


def _reply(said: Message, output: Json) -> Reply:
    facts = {"model": output.get("model"), "usage": output.get("usage")}
    return reply_of(said, facts | {"stop_reason": output["choices"][0].get("stop_reason")})
