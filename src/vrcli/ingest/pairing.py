"""Which call each result answers. Ids may be repeated, missing, or differ between the two.

Every format gives each result a message of its own.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import groupby

from vrcli.ingest.blocks import named
from vrcli.records import replace
from vrcli.session.messages import Message, ToolCall, ToolResult

ORPHAN = "A result has no call in the record, so what its tool was asked is unknown."
UNANSWERED = "A tool call has no result in the record. Reruns tell the model so."
BY_ORDER = "Some results have no call id that matches, and were paired with their calls by order."
_RESERVED = re.compile(r"[#\[\],\s]")
"""These would read as a call's number, an item's, or the next name."""

Noted = tuple[Message, list[str]]


def paired(messages: list[Message]) -> Iterator[Noted]:
    """Each message, with every result named and bearing its call's id, and what is in doubt."""
    names: dict[str, str] = {}
    waiting: list[ToolCall] = []
    for are_results, group in groupby(messages, lambda message: message.role == "tool"):
        if are_results:
            yield from _answers(list(group), waiting, names)
            waiting = []
            continue
        for message in group:
            yield message, [UNANSWERED] * bool(waiting)
            waiting = message.tool_calls
            names |= {call.id: call.name for call in waiting}


def _answers(batch: list[Message], calls: list[ToolCall], names: dict[str, str]) -> Iterator[Noted]:
    results = [part for message in batch for part in message.parts if isinstance(part, ToolResult)]
    chosen: dict[int, int] = {}
    guessed = False
    for rule in ("id", "name", "order"):
        if len(chosen) == len(results):
            break
        taken = set(chosen.values())
        free: dict[str, deque[int]] = defaultdict(deque)
        for place, call in enumerate(calls):
            if place not in taken:
                free[{"id": call.id, "name": call.name}.get(rule, "any")].append(place)
        for at, result in enumerate(results):
            name = result.source.id if result.source else ""
            key = {"id": result.call_id, "name": name}.get(rule, "any")
            # A result that bears the id of an earlier call has come late, and is not one of these.
            late = rule != "id" and result.call_id and result.call_id in names
            if at not in chosen and key and free.get(key) and not late:
                guessed |= rule != "id" and len(free[key]) > 1
                chosen[at] = free[key].popleft()

    doubts = [
        *[BY_ORDER] * guessed,
        *[ORPHAN] * (len(chosen) < len(results)),
        *[UNANSWERED] * (len(chosen) < len(calls)),
    ]
    for at, (message, result) in enumerate(zip(batch, results, strict=True)):
        if at in chosen:
            call = calls[chosen[at]]
            result = replace(result, call_id=call.id, source=named(call.name))
        elif not result.source:
            result = replace(result, source=named(names.get(result.call_id, "result")))
        yield replace(message, parts=(result,)), doubts


def numbered(message: Message, counts: Counter[str]) -> Message:
    """A paired result with its id: `search` for a tool's first, then `search#2`."""
    result = message.parts[0] if message.role == "tool" else None
    if not (isinstance(result, ToolResult) and result.source):
        return message
    name = _RESERVED.sub("_", result.source.id)
    counts[name.casefold()] += 1
    number = counts[name.casefold()]
    detail = "the tool reported an error" if result.is_error else ""
    source = replace(result.source, id=name if number == 1 else f"{name}#{number}", detail=detail)
    return replace(message, parts=(replace(result, source=source),))
