"""Which call each result answers. Ids may be repeated, missing, or differ between the two."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import groupby

from vrcli.ingest.blocks import named
from vrcli.records import replace
from vrcli.session.messages import Message, ToolCall, ToolResult

ORPHAN = "A result has no call in the record, so what its tool was asked is unknown."
UNANSWERED = "A tool call has no result in the record. Reruns tell the model so."
BY_ORDER = "Some results have no call id that matches, and were paired with their calls by order."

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

    def answered(at: int, result: ToolResult) -> ToolResult:
        if at in chosen:
            call = calls[chosen[at]]
            return replace(result, call_id=call.id, source=named(call.name))
        return replace(result, source=result.source or named(names.get(result.call_id, "result")))

    doubts = [
        *[BY_ORDER] * guessed,
        *[ORPHAN] * (len(chosen) < len(results)),
        *[UNANSWERED] * (len(chosen) < len(calls)),
    ]
    done = (answered(at, result) for at, result in enumerate(results))
    for message in batch:
        yield replace(message, parts=tuple(next(done) for _ in message.parts)), doubts
