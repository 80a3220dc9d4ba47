"""What `opencode export` writes: a message for each model call, which holds its results too."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from vrcli.ingest.blocks import call_block, file_block
from vrcli.ingest.formats.transcript import CLEARED, Transcript
from vrcli.ingest.messages import read_messages
from vrcli.ingest.parsing import Records, at, first, listed, word
from vrcli.ingest.steps import Step, lasted, moment, rebuilt, reply_of, setup_of
from vrcli.models.wire.common import Json, count
from vrcli.session.messages import Message

_REBUILT = rebuilt(
    "the export lacks OpenCode's system prompt, which holds AGENTS.md, and its tools' descriptions"
)
_STANDS_FOR = {
    "compaction": "What did we do so far?",
    "subtask": "The following tool was executed by the user",
}
"""What OpenCode sends for parts that have no text."""
_INLINED = ("text/plain", "application/x-directory")
"""A file of these types is sent as the text parts beside it."""


def recognises(record: Any) -> bool:
    """Whether this is a session's export."""
    return any(word(each, "info/role") for each in first(record, "messages", kind=list) or [])


def steps(records: Records) -> Iterator[Step]:
    """A step for each reply. A summary, or the clearing of old results, begins a conversation."""
    for place, export in records:
        with at(place):
            yield from _session([call for each in export["messages"] for call in _calls(each)])


def _calls(logged: Json) -> Iterator[Json]:
    """Older versions put several model calls in one message."""
    marked, parts = any(each["type"] == "step-finish" for each in logged["parts"]), list[Json]()
    called = False
    for part in logged["parts"]:
        # Without marks, text that follows a result was written after it.
        begins = part["type"] == "step-start" or (not marked and part["type"] == "text")
        if begins and called:
            yield logged | {"parts": parts}
            parts, called = [], False
        parts.append(part)
        called |= part["type"] == "tool"
    yield logged | {"parts": parts}


def _session(logged: list[Json]) -> Iterator[Step]:
    transcript, shown = Transcript((_REBUILT,)), list[Json]()
    parts = (part for each in logged for part in each["parts"])
    clearings = sorted({count(part, "state", "time", "compacted") for part in parts} - {0})
    for each in logged:
        info, now = each["info"], count(each, "info", "time", "created")
        if due := bisect_right(clearings, now):
            del clearings[:due]
            transcript.restart([message for one in shown for message in _messages(one, now)])
        messages = _messages(each, now)
        failure = word(info, "error/name")
        # A call that failed is left out of the history, unless the user only cut it short.
        if not messages or failure not in ("", "MessageAbortedError"):
            continue
        if info["role"] == "assistant":
            yield _step(transcript, info, messages.pop(0))
        transcript.messages += messages
        shown.append(each)
        if info.get("summary") is True and not failure and len(shown) > 1:
            shown = _summarised(shown)
            transcript.restart([message for one in shown for message in _messages(one, now)])


def _summarised(shown: list[Json]) -> list[Json]:
    """The request for a summary and the summary, then any latest messages that were kept."""
    *earlier, asking, summary = shown
    starts = {word(part, "tail_start_id") for part in asking["parts"]}
    kept = (index for index, each in enumerate(earlier) if each["info"]["id"] in starts)
    return [asking, summary, *earlier[next(kept, len(earlier)) :]]


def _step(transcript: Transcript, info: Json, message: Message) -> Step:
    used = info.get("tokens")
    sent = count(used, "input") + count(used, "cache", "read") + count(used, "cache", "write")
    usage = {"prompt_tokens": sent, "completion_tokens": count(used, "output")}
    facts = {"usage": usage, "finish_reason": "abort" if info.get("error") else info.get("finish")}
    setup = setup_of({"model": word(info, "modelID")}, [], "chat")
    step = transcript.answer(reply_of(message, facts), setup)
    began, step.at = (moment(first(info, f"time/{name}")) for name in ("created", "completed"))
    step.provider, step.ms = word(info, "providerID"), lasted(began, step.at)
    return step


def _messages(logged: Json, now: int) -> list[Message]:
    """A message and then its calls' results, as a model would be shown them at this time."""
    blocks, results = [], []
    for part in logged["parts"]:
        if (kind := part["type"]) == "tool":
            blocks.append(call_block(part["callID"], part["tool"], first(part, "state/input")))
            result = {"role": "tool", "tool_call_id": part["callID"]}
            results.append(result | _result(part["state"], now))
        elif kind in ("text", *_STANDS_FOR) and not part.get("ignored"):
            blocks.append({"type": "text", "text": _STANDS_FOR.get(kind) or part["text"]})
        elif kind == "file" and part["mime"] not in _INLINED:
            blocks.append(file_block(part["mime"], part["url"]))
    said = {"role": logged["info"]["role"], "content": blocks}
    return read_messages([said, *results]) if blocks else []


def _result(state: Json, now: int) -> Json:
    if state["status"] != "completed":
        if first(state, "metadata/interrupted") and (output := word(state, "metadata/output")):
            return {"content": output}
        said = word(state, "error") or "[Tool execution was interrupted]"
        return {"content": said, "is_error": True}
    if 0 < count(state, "time", "compacted") <= now:
        return {"content": CLEARED}
    files = (file_block(each["mime"], each["url"]) for each in listed(state.get("attachments")))
    return {"content": [{"type": "text", "text": state["output"]}, *files]}
