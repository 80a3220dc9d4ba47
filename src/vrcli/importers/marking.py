"""Marking a conversation's sources, each with an id that it keeps in every turn."""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from vrcli.importers.lists import Stretch, items_in
from vrcli.importers.passages import Splits, apart, between, repeats, tagged
from vrcli.recording.messages import Message, Opaque, Part, Role, Source, Text, ToolResult

_RESERVED = re.compile(r"[#\[\],\s]")
"""These would read as a call's number, an item's, or the next name."""


class Marker:
    def __init__(self, tags: set[str], tools: Iterable[str], splits: Splits) -> None:
        self._tags, self._splits = tags, splits
        self._tools = {name.casefold() for name in tools}
        self._counts: Counter[str] = Counter()

    def mark(self, message: Message) -> Message:
        if message.role == "assistant":
            return message
        return replace(message, parts=tuple(self._part(p, message.role) for p in message.parts))

    def _next(self, name: str) -> int:
        self._counts[name.casefold()] += 1
        return self._counts[name.casefold()]

    def _part(self, part: Part, role: Role) -> Part:
        if isinstance(part, ToolResult):
            return self._result(part)
        if not isinstance(part, Text):
            return part
        if part.sources:
            found = [((0, len(part.text)), part.sources[0].id)]
        else:
            blocks = [block for block in tagged(part.text) if block[1] in self._tags]
            found = self._splits.passages(part.text, role, apart(blocks))
        where = "in the system prompt" if role == "system" else "in the user's message"
        sources = (Source(self._passage_id(name), "imported", where, at) for at, name in found)
        return replace(part, sources=tuple(sources))

    def _passage_id(self, name: str) -> str:
        while name.casefold() in self._tools:
            name += "-block"
        return f"{name}[{self._next(name)}]"

    def _result(self, result: ToolResult) -> ToolResult:
        name = _RESERVED.sub("_", result.source.id if result.source else "result")
        number = self._next(name)
        whole = name if number == 1 else f"{name}#{number}"
        # An image cannot be marked, so beside one, items would take the blame that is its own.
        itemised = all(isinstance(part, Text) for part in result.content)
        content: list[Text | Opaque] = []
        count = 0
        for part in result.content:
            if isinstance(part, Text):
                items = self._items(part, alone=len(result.content) == 1) if itemised else []
                sources = (
                    Source(f"{whole}[{count + n}]", "imported", detail, at, quoted=quoted)
                    for n, (at, detail, quoted) in enumerate(items, 1)
                )
                part = replace(part, sources=tuple(sources))
                count += len(items)
            content.append(part)
        detail = "the tool reported an error" if result.is_error else ""
        return replace(result, content=tuple(content), source=Source(whole, "imported", detail))

    def _items(self, part: Text, *, alone: bool) -> list[tuple[Stretch, str, bool]]:
        """Each item's place, what to say of it, and whether it is a value inside JSON."""
        text = part.text
        if not alone or part.sources:
            return [((0, len(text)), "", False)]
        if listed := items_in(text):
            return [(at, f"its field {name}" if name else "", True) for at, name in listed]
        if text.lstrip().startswith(("{", '"')):
            return []
        blocks = tagged(text)
        names = repeats(blocks)
        found = self._splits.passages(text, "tool", apart(b for b in blocks if b[1] in names))
        marked = [at for at, _ in found]
        rest = [(at, "the text outside its other items", False) for at in between(text, marked)]
        return [(at, "", False) for at in marked] + rest if marked else []
