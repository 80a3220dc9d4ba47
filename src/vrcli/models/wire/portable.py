"""Another program's request, mended so that any provider accepts it.

The recording keeps what was really there: repeated call ids, calls with no result, results with
no call, and blocks that only one provider knows.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import count, groupby

from vrcli.models.wire import media, settings
from vrcli.models.wire.common import legal_name
from vrcli.records import replace
from vrcli.session.messages import (
    Message,
    Opaque,
    Part,
    Reply,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Wire,
    say,
)

NO_RESULT = "[No result was recorded.]"
NO_MEDIA = "[An attachment is not available here.]"
NO_QUESTION = "[The conversation begins.]"

_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


def portable(request: Request, wire: Wire, model: str) -> Request:
    """A desk's own request needs nothing, and is returned as it is."""
    setup = request.setup
    if setup.wire is None:
        return request
    # In Responses an unknown block may be an item of its own, which no message can hold.
    whole = setup.exact and settings.is_own(setup, wire, model) and wire != "responses"
    messages = [replace(m, parts=_sendable(m, m.parts, wire, whole)) for m in request.messages]
    messages = list(_CallMatcher(wire).paired(each for each in messages if each.parts))
    tools = {tool.name: replace(tool, name=legal_name(tool.name)) for tool in setup.tools}
    setup = replace(setup, tools=tuple(tools.values()))
    if wire == "anthropic":
        start = next((at for at, m in enumerate(messages) if m.role != "system"), len(messages))
        if not any(each.role == "user" for each in messages[start : start + 1]):
            messages.insert(start, say("user", NO_QUESTION))
        called = dict.fromkeys(call.name for each in messages for call in each.tool_calls)
        if called and not tools:
            # Earlier calls are an error there unless the request describes some tool.
            stubs = tuple(
                Tool(name=name, description="", parameters={"type": "object"}) for name in called
            )
            setup = replace(setup, tools=stubs, tools_off=True)
    return Request(messages=tuple(messages), setup=setup)


def with_own_names(reply: Reply, request: Request) -> Reply:
    """The reply, calling each tool by the name that the recording has for it."""
    names = {legal_name(tool.name): tool.name for tool in request.setup.tools}
    parts = (
        replace(part, name=names.get(part.name, part.name)) if isinstance(part, ToolCall) else part
        for part in reply.message.parts
    )
    return replace(reply, message=replace(reply.message, parts=tuple(parts)))


def _sendable(message: Message, parts: Iterable[Part], wire: Wire, whole: bool) -> tuple[Part, ...]:
    """With `whole`, blocks that `vr` does not know are kept too."""
    kept: list[Part] = []
    for part in parts:
        if isinstance(part, ToolResult):
            inner = _sendable(message, part.content, wire, whole)
            content = tuple(each for each in inner if isinstance(each, Text | Opaque))
            kept.append(replace(part, content=content))
        elif not isinstance(part, Opaque) or part.kind == "thinking":
            kept.append(part)
        elif part.kind == "media" and message.role in ("user", "tool"):
            data = media.translated(part, wire)
            kept.append(Opaque(wire=wire, kind="media", data=data) if data else Text(text=NO_MEDIA))
        elif whole and part.kind != "hosted":
            kept.append(replace(part, wire=wire))
    return tuple(kept)


class _CallMatcher:
    """Gives every call an id of its own, and exactly one result straight after it."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._taken: set[str] = set()
        self._spare = (f"call_vr_{number}" for number in count(1))
        self._waiting: dict[str, deque[str]] = defaultdict(deque)
        """By recorded id, the new ids of the calls that have no result yet."""

    def paired(self, messages: Iterable[Message]) -> Iterator[Message]:
        """The messages, with any calls and results that they lack."""
        for are_results, group in groupby(messages, lambda each: each.role == "tool"):
            if are_results:
                yield from self._answers(
                    p for m in group for p in m.parts if p.type == "tool_result"
                )
                continue
            for message in group:
                yield from self._answers([])
                parts = (self._opened(p) if isinstance(p, ToolCall) else p for p in message.parts)
                yield replace(message, parts=tuple(parts))
        yield from self._answers([])

    def _renamed(self, call: ToolCall) -> ToolCall:
        wanted = call.id
        while wanted in self._taken or not _ID.fullmatch(wanted):
            wanted = next(self._spare)
        self._taken.add(wanted)
        return replace(call, id=wanted, name=legal_name(call.name))

    def _opened(self, call: ToolCall) -> ToolCall:
        renamed = self._renamed(call)
        self._waiting[call.id].append(renamed.id)
        return renamed

    def _answers(self, results: Iterable[ToolResult]) -> Iterator[Message]:
        paired, calls, orphans, waiting = [], list[ToolCall](), [], self._waiting
        for result in results:
            if waiting.get(result.call_id):
                paired.append(replace(result, call_id=waiting[result.call_id].popleft()))
            else:
                name = result.source.id.partition("#")[0] if result.source else "tool"
                calls.append(self._renamed(ToolCall(id=result.call_id, name=name, arguments="{}")))
                orphans.append(replace(result, call_id=calls[-1].id))
        unanswered = (each for ids in waiting.values() for each in ids)
        paired += [ToolResult(call_id=each, content=(Text(text=NO_RESULT),)) for each in unanswered]
        waiting.clear()
        yield from _results(paired, self._wire)
        if calls:
            yield Message(role="assistant", parts=tuple(calls))
            yield from _results(orphans, self._wire)


def _results(results: list[ToolResult], wire: Wire) -> Iterator[Message]:
    """Chat takes only text as a result, so there any images follow as the user's."""
    shown: list[Part] = []
    if wire == "chat":
        shown = [part for each in results for part in each.content if isinstance(part, Opaque)]
    if shown:
        results = [replace(each, content=(Text(text=each.text),)) for each in results]
    if results:
        yield Message(role="tool", parts=tuple(results))
    if shown:
        yield Message(role="user", parts=tuple(shown))
