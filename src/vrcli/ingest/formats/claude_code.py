"""Claude Code's session logs: a tree of lines, in which each names the line that it follows.

The order of the file is not what the model saw. A rewind leaves its abandoned branch in place, a
reply is spread over several lines, and parallel calls' results sit on branches of their own.
Newer versions also log each request as it was sent, and that is used where it is whole.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from typing import Any

from vrcli.ingest.blocks import evidence, parts_of
from vrcli.ingest.formats.transcript import CLEARED, NO_REQUEST
from vrcli.ingest.messages import read_messages, system_of
from vrcli.ingest.parsing import Records, Unreadable, at, first, listed, word, written
from vrcli.ingest.steps import Step, lasted, moment, rebuilt, reply_of, setup_of
from vrcli.models.wire.common import Json
from vrcli.records import canonical, replace
from vrcli.session.messages import Message, Part, Role, Setup, Text, ToolCall, ToolResult

_REBUILT = rebuilt(
    "the log lacks Claude Code's system prompt, its tools' descriptions and most of its reminders"
)
_SOME = rebuilt("the log lacks some of this request's messages as they were sent")
_AGENT = ("sessionId", "session_id", "agentId", "parent_tool_use_id")
_MIDWAY = "The log starts after this conversation did. Import the file that holds its start too."


def recognises(record: Any) -> bool:
    """Whether this is a line of a session's log, or of `--output-format stream-json`."""
    return (
        word(record, "type") in ("user", "assistant")
        and isinstance(record.get("message"), dict)
        and bool(record.keys() & {"sessionId", "parentUuid", "session_id"})
    )


@dataclass(frozen=True)
class _Window:
    """What the model would be shown after a line: a reply with its results, then these messages."""

    reply: "_LoggedReply | None" = None
    since: tuple[Message, ...] = ()
    gap: str = ""

    def with_parts(self, parts: list[Part], role: Role = "user", joins: bool = False) -> "_Window":
        if not parts:
            return self
        earlier = self.since
        if joins and earlier and earlier[-1].role == role:
            earlier, parts = earlier[:-1], [*earlier[-1].parts, *parts]
        return replace(self, since=(*earlier, Message(role=role, parts=tuple(parts))))


@dataclass(eq=False)
class _LoggedReply:
    """One model call, gathered from its lines."""

    id: str
    context: _Window
    asked: float | None
    request: str
    written: float | None = None
    facts: Json = field(default_factory=dict)
    parts: list[Part] = field(default_factory=list)
    results: dict[str, Message] = field(default_factory=dict)

    def messages(self) -> list[Message]:
        return [Message(role="assistant", parts=tuple(self.parts)), *self.results.values()]


def steps(records: Records) -> Iterator[Step]:
    """A step for each reply. A branch, a sub-agent or a cleared context is a new conversation."""
    log, requests = _LineTree(), _LoggedRequests()
    logged = any(word(line, "type") == "api-request" for _, line in records)
    for place, line in _parents_first(records):
        with at(place):
            log.read(line, word(line, "uuid") or place)
            if logged:
                requests.read(line)
    setup = cache(lambda model: setup_of({"model": model}, [], "anthropic"))
    for reply in log.replies.values():
        before = reply.context.reply
        messages = [*(before.results.values() if before else ()), *reply.context.since]
        step = Step(
            messages,
            reply_of(reply.messages()[0], reply.facts),
            setup(word(reply.facts, "model")),
            id=reply.id,
            group=reply.id,
            previous=before.id if before else "",
            at=reply.written,
            ms=lasted(reply.asked, reply.written),
            gap=reply.context.gap or NO_REQUEST * (not before and not messages),
            notes=(_REBUILT,),
            copied=True,
        )
        with at(f"request {reply.request[:40]}"):
            requests.fill(step, reply.request)
        yield step


class _LoggedRequests:
    """The requests as they were sent. Each names its messages, prompt and tools by their hashes."""

    def __init__(self) -> None:
        self._sent: dict[str, Json] = {}
        self._read: dict[str, list[Message]] = {}
        self._shapes: dict[str, tuple[list[Message], Any]] = {}
        self._setups: dict[str, Setup] = {}
        self._requests: dict[str, Json] = {}
        self._blocks: dict[str, list[Any]] = {}

    def read(self, line: Json) -> None:
        match kind := word(line, "type"):
            case "api-request-blob":
                self._sent[line["hash"]] = line["message"]
            case "api-request-shape":
                system = system_of(first(line, "shape/system"))
                self._shapes[line["shapeHash"]] = system, first(line, "shape/tools")
            case "api-request" if line.get("shapeHash") in self._shapes:
                kept = first(self._requests.get(word(line, "base")), "hashes") or []
                if len(kept) >= line["keep"]:
                    hashes = kept[: line["keep"]] + line["tail"]
                    self._requests[line["id"]] = line | {"hashes": hashes}
                self._blocks.pop("", None)
            case "user" | "assistant":
                # A message has no blob if it is just what one or more lines of the log said.
                said = line["message"]["content"]
                said = [{"type": "text", "text": said}] if isinstance(said, str) else listed(said)
                key = word(line, "message/id") * (kind == "assistant")
                self._blocks[key] = self._blocks.get(key, []) + said
                for content in (said, self._blocks[key]):
                    message = {"role": kind, "content": content}
                    self._sent[sha256(canonical(message)).hexdigest()] = message

    def fill(self, step: Step, request: str) -> None:
        """Give a rebuilt step whatever the log has of its request."""
        if not (line := self._requests.get(request)):
            return
        step.system, tools = self._shapes[line["shapeHash"]]
        if (key := written([line["shapeHash"], line["params"]])) not in self._setups:
            self._setups[key] = replace(setup_of(line["params"], tools, "anthropic"), exact=True)
        step.setup, step.notes = self._setups[key], (_SOME,)
        if all(each in self._sent for each in line["hashes"]):
            for each in set(line["hashes"]) - self._read.keys():
                self._read[each] = read_messages([self._sent[each]])
            step.messages = [message for each in line["hashes"] for message in self._read[each]]
            step.previous, step.group, step.gap, step.notes = "", "", "", ()


def _parents_first(records: Records) -> Iterator[tuple[str, Json]]:
    """Each line once, in the file's order, but never before the line that it follows."""
    lines = {word(line, "uuid") or place: (place, line) for place, line in reversed(records)}
    waiting: dict[str, list[str]] = defaultdict(list)
    done: set[str] = set()
    for key in dict.fromkeys(word(line, "uuid") or place for place, line in records):
        parent = word(lines[key][1], "parentUuid")
        if parent in lines and parent not in done:
            waiting[parent].append(key)
            continue
        ready = [key]
        for each in ready:
            done.add(each)
            ready += waiting.pop(each, [])
            yield lines[each]
    if waiting:
        raise Unreadable("some of its lines follow each other in a circle. Export it again")


class _LineTree:
    """The context after each line, and the replies, as the lines are read."""

    def __init__(self) -> None:
        self.replies: dict[str, _LoggedReply] = {}
        self._lines: dict[str, Json] = {}
        self._after: dict[str, _Window] = {}
        self._latest: dict[object, str] = {}
        self._callers: dict[str, _LoggedReply] = {}
        self._kept: dict[str, list[str]] = {}

    def read(self, line: Json, key: str) -> None:
        kind = word(line, "type")
        if "uuid" not in line and kind not in ("user", "assistant", "attachment"):
            return
        agent = (*(word(line, name) for name in _AGENT), bool(line.get("isSidechain")))
        parent = word(line, "parentUuid")
        # Older logs name no parent, and some name one that was never written.
        if "parentUuid" not in line or (parent and parent not in self._after):
            lost, parent = bool(parent), self._latest.get(agent, "")
            context = self._after.get(parent, _Window(gap=_MIDWAY * lost))
        else:
            context = self._after.get(parent, _Window())
        if kind == "assistant":
            context = self._assistant(line, key, context, self._lines.get(parent, {}))
        elif kind == "user":
            context = self._user(line, context)
        elif kind == "attachment":
            role: Role = "system" if line.get("renderedRole") == "system" else "user"
            context = context.with_parts(_attached(line), role, joins=True)
        elif kind == "system":
            context = self._system(line, key, context)
        if kept := self._kept.pop(key, None):
            context = replace(context, since=(*context.since, *self._messages_of(kept)))
            self._after[kept[-1]] = context
        self._lines[key], self._after[key], self._latest[agent] = line, context, key

    def _assistant(self, line: Json, key: str, context: _Window, parent: Json) -> _Window:
        message = line["message"]
        if word(message, "model") == "<synthetic>":
            return context  # Claude Code's own notice, such as an API error
        key = word(message, "id") or key
        if key not in self.replies:
            asked = moment(parent.get("timestamp"))
            self.replies[key] = _LoggedReply(key, context, asked, word(line, "requestRef"))
        reply = self.replies[key]
        reply.parts += [part for part in parts_of(message["content"]) if part not in reply.parts]
        reply.facts |= {k: message[k] for k in ("model", "usage", "stop_reason") if message.get(k)}
        reply.written = moment(line.get("timestamp")) or reply.written
        self._callers |= {part.id: reply for part in reply.parts if isinstance(part, ToolCall)}
        return context if context.reply is reply else _Window(reply)

    def _user(self, line: Json, context: _Window) -> _Window:
        others: list[Part] = []
        for part in parts_of(line["message"]["content"]):
            if isinstance(part, ToolResult):
                result = Message(role="tool", parts=(part,))
                if caller := self._callers.get(part.call_id):
                    caller.results[part.call_id] = result
                else:
                    context = replace(context, since=(*context.since, result))
            elif isinstance(part, Text) and part.text.startswith("<command-name>/clear<"):
                return _Window()
            elif isinstance(part, Text) and line.get("isCompactSummary"):
                others.append(evidence(part.text, "summary"))
            else:
                others.append(part)
        return context.with_parts(others)

    def _system(self, line: Json, key: str, context: _Window) -> _Window:
        if line.get("subtype") == "compact_boundary":
            about = first(line, "compactMetadata", "compact_metadata")
            anchor = word(about, "preservedMessages/anchorUuid", "preservedSegment/anchorUuid")
            kept = first(about, "preservedMessages/uuids") or self._between(
                word(about, "preservedSegment/headUuid"), word(about, "preservedSegment/tailUuid")
            )
            self._kept[anchor or key] = [each for each in kept if each in self._lines]
            return _Window()
        if cleared := set(listed(first(line, "microcompactMetadata/compactedToolIds"))):
            return _Window(since=tuple(_without(each, cleared) for each in _whole(context)))
        return context

    def _between(self, head: str, tail: str) -> list[str]:
        chain = [tail]
        while chain[-1] != head and chain[-1] in self._lines:
            chain.append(word(self._lines[chain[-1]], "parentUuid"))
        return chain[::-1] if chain[-1] == head else []

    def _messages_of(self, keys: list[str]) -> Iterator[Message]:
        """What these earlier lines said, which a compaction kept word for word."""
        seen = set()
        for key in keys:
            line = self._lines[key]
            if line["type"] == "user":
                yield from self._user(line, _Window()).since
            elif line["type"] == "assistant":
                reply = self.replies.get(word(line, "message/id") or key)
                if reply and reply not in seen:
                    seen.add(reply)
                    yield from reply.messages()


def _whole(context: _Window) -> list[Message]:
    runs = [list(context.since)]
    while context.reply:
        runs += [context.reply.messages(), list(context.reply.context.since)]
        context = context.reply.context
    return [message for run in reversed(runs) for message in run]


def _without(message: Message, cleared: set[str]) -> Message:
    result = message.parts[0] if message.parts else None
    if isinstance(result, ToolResult) and result.call_id in cleared:
        return replace(message, parts=(replace(result, content=(Text(text=CLEARED),)),))
    return message


def _attached(line: Json) -> list[Part]:
    """What the user typed during a call, a file that they mentioned, or a reminder's text."""
    kind, about = word(line, "attachment/type"), line.get("attachment")
    if kind == "queued_command":
        return list(parts_of(first(about, "prompt")))
    name = word(about, "filename", "path") or kind
    texts = [
        part.text
        for each in listed(line.get("rendered"))
        for part in parts_of(first(each, "content"))
        if isinstance(part, Text)
    ] or [word(about, "content/file/content", "content/content")]
    return [evidence(text, "attachment", name) for text in texts if text]
