"""The output of `llm logs --json`: a row for each reply, with only what was new in its request."""

import re
from collections.abc import Iterator
from typing import Any

from vrcli.ingest.blocks import attachment, call_of, named, parts_of, result_of, thought
from vrcli.ingest.parsing import Records, at, embedded, first, word
from vrcli.ingest.steps import Step, moment, reply_of, setup_of
from vrcli.models.wire.common import Json, count
from vrcli.records import replace
from vrcli.session.messages import Message, Opaque, Part, Text

_TRUNCATED = re.compile(r".{97}\.\.\.", re.DOTALL)


def recognises(value: Any) -> bool:
    """Whether this is a row of the log."""
    return isinstance(value, dict) and {"conversation_id", "prompt", "response"} <= value.keys()


def steps(rows: Records) -> Iterator[Step]:
    """A step for each row, chained to the row before it in its conversation."""
    latest: dict[str, Step] = {}
    # A search lists rows by relevance.
    for place, row in sorted(rows, key=lambda each: word(each[1], "datetime_utc")):
        with at(place):
            step = _step(row)
            step.id = place or "only"
            if before := latest.get(step.group):
                step.previous = before.id
                if before.messages[:1] and before.messages[0].role == "system":
                    # A later row names the system prompt only if it changed.
                    step.messages[:0] = [] if row.get("system") else before.messages[:1]
            elif not _opens(row):
                step.gap = "The log starts after this conversation did. Export `llm logs -n 0`."
            if step.group:
                latest[step.group] = step
            yield step


def _opens(row: Json) -> bool:
    """A conversation is named after the start of its first prompt."""
    name = "".join(word(row, "conversation_name").removesuffix("…").split())
    openings = ("".join(word(row, key).split()) for key in ("prompt", "system"))
    return not row.get("tool_results") and any(each.startswith(name) for each in openings)


def _step(row: Json) -> Step:
    results = [result_of(each, {}) for each in row.get("tool_results") or []]
    asked = [*_prompt(row, "prompt"), *map(_attachment, row.get("attachments") or [])]
    messages = [
        Message(role="system", parts=tuple(_prompt(row, "system"))),
        *(Message(role="tool", parts=(result,)) for result in results),
        Message(role="user", parts=tuple(asked)),
    ]
    settings = {"model": word(row, "model")} | (embedded(row.get("options_json")) or {})
    if schema := embedded(row.get("schema_json")):
        settings["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    tools = [
        {key: tool.get(key) for key in ("name", "description", "input_schema")}
        for tool in row.get("tools") or []
    ]
    step = Step([each for each in messages if each.parts], setup=setup_of(settings, tools, "chat"))
    thinking = thought(row.get("reasoning"))
    calls = (replace(call_of(each), extra={}) for each in row.get("tool_calls") or [])
    body = embedded(row.get("response_json"))
    choice = next(iter(first(body, "choices", kind=list) or []), body)
    facts = {
        "model": word(row, "resolved_model") or word(body, "model"),
        "finish_reason": word(choice, "finish_reason", "stop_reason"),
        "usage": row,
    }
    step.reply = reply_of(
        Message(role="assistant", parts=(*thinking, *parts_of(row["response"]), *calls)), facts
    )
    step.group, step.ms = word(row, "conversation_id"), count(row, "duration_ms") or None
    step.at = moment(row.get("datetime_utc"))
    cut = any(_TRUNCATED.fullmatch(word(row, key)) for key in ("prompt", "system", "response"))
    if cut and "response_json" not in row:
        step.gap = "The log was shortened by `llm logs --truncate`. Export it again without that."
    return step


def _prompt(row: Json, key: str) -> Iterator[Part]:
    """The text begins with its fragments, each of which is a source."""
    text, done = word(row, key), 0
    for fragment in row.get(f"{key}_fragments") or []:
        content = word(fragment, "content").strip()
        start = done + len(text[done : done + 8]) - len(text[done : done + 8].lstrip())
        if content and text.startswith(content, start):
            yield Text(text=content, sources=(named("fragment"),))
            done = start + len(content)
    yield from parts_of(text[done:].lstrip("\n") if done else text)


def _attachment(entry: Json) -> Opaque:
    """A path in a log is never opened: the log may be a stranger's."""
    kept = {name: entry[name] for name in ("url", "path") if entry.get(name)}
    return attachment({"mime_type": entry.get("type"), **kept})
