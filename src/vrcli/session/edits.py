"""Edits: how the request of an arm is made from the recorded one.

To add a kind of edit, give it a record in `schema.Edit` and a case in `Editor.request`.
"""

import hashlib
import json
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, assert_never

from vrcli.markup import ATTRIBUTES
from vrcli.records import canonical, replace
from vrcli.session.messages import (
    Message,
    Opaque,
    Part,
    Request,
    Setup,
    Source,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from vrcli.session.schema import Cut, Drop, Prose, Replace, Rewrite, SystemPrompt, Variant
from vrcli.session.system_prompt import prompt_places, with_prompt
from vrcli.session.turn import RecordedTurn, nesting_order, span_of

PLACEHOLDER = "[No content is available here.]"
NOTHING = "..."
"""What is left of a message that lost all its words, since providers refuse an empty one."""
DROPPED = "dropped from this request"
UNUSED = "the model did not use it for this reply"
EDITED = "replaced for a test"
PARTLY_EDITED = "one of its items was replaced for a test"

_TAGGED = re.compile(
    rf"(?P<opening><(?P<tag>[\w:.-]++){ATTRIBUTES}>\s*+).*?(?P<closing>\n?</(?P=tag)>)", re.DOTALL
)
_LABEL = re.compile(r"(?:\[[^\]\n]{1,200}\](?!\():?|(?:[^\W\d]{1,20} )?\d{1,5}[.:)]|[-*])\s+")
_HEADER = re.compile(r"(?:[\w .-]{1,40}: [^\n]*+\n)+?\n|[\w .-]{1,40}: [^\n]*+\n")


def turn_start(messages: Sequence[Message]) -> int:
    """Where the model's own work on this turn begins: after the last user message."""
    return next((at + 1 for at in reversed(range(len(messages))) if messages[at].role == "user"), 0)


class Editor:
    """Makes the requests of a turn's arms. What no edit touches keeps its bytes and its order."""

    def __init__(self, recorded: RecordedTurn) -> None:
        self.recorded = recorded
        self.messages = _neutral(recorded.request.messages)
        """What all arms share. One may be empty, so that positions stay as they were."""

    @cached_property
    def with_prose(self) -> list[Message]:
        """The same with what the model said beside its calls, which a proof tests like the rest."""
        kept = _neutral(self.recorded.request.messages, prose=True)
        return [old if old == new else new for old, new in zip(self.messages, kept, strict=True)]

    @cached_property
    def _homes(self) -> dict[str, set[int]]:
        """By source, the positions of the messages that hold it."""
        homes = defaultdict(set)
        for at, message in enumerate(self.messages):
            for source in _marks(message) if message.role != "assistant" else ():
                homes[source.id].add(at)
        return homes

    @cached_property
    def _digests(self) -> dict[int, bytes]:
        return {id(message): _digest(message) for message in self.messages}

    def request(self, variant: Variant, *, marked: bool = True, draw: int = 0) -> Request:
        """The request that a variant stands for. A replan begins from the start of this.

        Without `marked`, edited text loses its source marks, which a model never sees anyway.
        `draw` says which variation of a varied request is wanted.
        """
        messages = list(self.with_prose if variant.prose else self.messages)
        cuts: dict[tuple[bool, int], _Splices] = defaultdict(lambda: defaultdict(list))
        changes = Changes(placeholder="" if variant.silent else PLACEHOLDER, marked=marked)
        system = None
        for edit in variant.edits:
            match edit:
                case Drop():
                    changes.dropped.update(edit.sources)
                case Cut():
                    own = cuts[edit.tool, edit.at[0]][edit.at[1:]]
                    own += (_Splice(*span, edit.text) for span in edit.spans)
                case Replace():
                    changes.replaced.setdefault(edit.source, []).append(edit)
                case Rewrite():
                    _rewrite(messages, edit, changes.placeholder)
                case Prose():
                    _restore(messages, edit, changes.placeholder)
                case SystemPrompt():
                    system = with_prompt(self.messages, edit, self.recorded.question)
                case _:
                    assert_never(edit)
        # A source that the user replaced is no longer a copy of one that was dropped.
        changes.dropped -= {each.source for each in variant.fixes if isinstance(each, Replace)}
        for at in self._touched(changes, cuts):
            messages[at] = changes.apply(messages[at], cuts.get((False, at)))
            messages[at] = _tidied(messages[at]) if variant.silent else messages[at]
        if system:
            places = prompt_places(messages)
            old = slice(places[0], places[-1] + 1) if places else slice(0)
            messages[old] = [changes.apply(system)]
        setup = replace(
            _with_cut_tools(self.recorded.request.setup, cuts), tools_off=variant.tools_off
        )
        request = Request(messages=tuple(each for each in messages if each.parts), setup=setup)
        return varied(request, variant, draw)

    def _touched(self, changes: "Changes", cuts: Iterable[tuple[bool, int]]) -> set[int]:
        """The positions of the messages that have a cut, or a source that changes."""
        homes = (self._homes.get(source, ()) for source in (*changes.dropped, *changes.replaced))
        return {at for tool, at in cuts if not tool and at < len(self.messages)}.union(*homes)

    def hash(self, model: str, variant: Variant) -> str:
        """The key of a variant's samples: the same whenever the model is sent the same."""
        request = self.request(variant, marked=False)
        digest = hashlib.sha256(canonical([model, variant.replan, request.setup]))
        digest.update(b"varied" * variant.varied)
        for message in request.messages:
            digest.update(self._digests.get(id(message)) or _digest(message))
        return digest.hexdigest()[:20]


class _Splice(NamedTuple):
    """Other text for a stretch of a `Text`."""

    start: int
    stop: int
    text: str


_Splices = dict[tuple[int, int], list[_Splice]]
"""The cuts in one message, by the positions of their part and of the text within it."""


def is_greedy(setup: Setup) -> bool:
    """Whether a request asks for the likeliest reply, so that sending it twice shows no more."""
    return setup.settings.get("temperature") == 0 or setup.settings.get("top_k") == 1


def varied(request: Request, variant: Variant, draw: int) -> Request:
    """The request with a comment that says nothing, last of all so that caches still serve."""
    messages = list(request.messages)
    given = (at for at in reversed(range(len(messages))) if messages[at].role != "assistant")
    if not draw or (at := next(given, None)) is None:
        return request
    digest = hashlib.sha256(f"{variant.hash}{draw}".encode()).hexdigest()
    comment, (*parts, last) = Text(text=f"<!-- {digest[:8]} -->"), messages[at].parts
    if isinstance(last, ToolResult):
        parts.append(replace(last, content=(*last.content, comment)))
    else:
        parts += last, comment
    messages[at] = replace(messages[at], parts=tuple(parts))
    return replace(request, messages=tuple(messages))


def _spliced(text: str, cuts: Iterable[_Splice]) -> tuple[str, list[_Splice]]:
    """The text after some cuts, and those that were made. One inside another vanishes with it."""
    made: list[_Splice] = []
    pieces, done = [], 0
    for cut in sorted(cuts, key=lambda each: (each.start, -each.stop)):
        if cut.start >= done:
            made.append(cut)
            pieces += [text[done : cut.start], cut.text]
            done = cut.stop
    return "".join(pieces) + text[done:], made


def _with_cut_tools(setup: Setup, cuts: dict[tuple[bool, int], _Splices]) -> Setup:
    tools = list(setup.tools)
    for at, tool in enumerate(tools):
        if own := cuts.get((True, at)):
            parameters = json.loads(_spliced(parameters_of(tool), own[1, 0])[0])
            description = _spliced(tool.description, own[0, 0])[0].strip()
            tools[at] = replace(tool, description=description, parameters=parameters)
    return replace(setup, tools=tuple(tools))


def parameters_of(tool: Tool) -> str:
    """A tool's schema as the text that cuts are made in."""
    return json.dumps(tool.parameters, ensure_ascii=False)


def _tidied(message: Message) -> Message:
    """The message without texts that have been emptied."""
    parts = [each for each in message.parts if not isinstance(each, Text) or each.text.strip()]
    filler = [Text(text=NOTHING)] * (message.role != "system")
    return replace(message, parts=tuple(parts or filler))


@dataclass
class Changes:
    """What happens to the sources of a message."""

    dropped: set[str] = field(default_factory=set)
    replaced: dict[str, list[Replace]] = field(default_factory=dict)
    placeholder: str = PLACEHOLDER
    marked: bool = True

    def apply(self, message: Message, cuts: _Splices | None = None) -> Message:
        """The message with its dropped sources blanked and marked `ignored`, and so on."""
        parts = (self._part(part, at, cuts or {}) for at, part in enumerate(message.parts))
        return replace(message, parts=tuple(parts))

    def _part(self, part: Part, at: int, passages: _Splices) -> Part:
        own = passages.get((at, 0), ())
        if isinstance(part, ToolCall):
            return replace(part, arguments=_spliced(part.arguments, own)[0]) if own else part
        if not isinstance(part, ToolResult):
            return self._content(part, own)
        source = part.source
        edits = self.replaced.get(source.id, []) if source else []
        whole = next((edit.text for edit in edits if edit.span is None), None)
        if source and (source.id in self.dropped or whole is not None):
            mark = _ignored(source) if whole is None else _edited(source)
            text = Text(text=whole or self.placeholder)
            # That a call failed is part of what it said.
            return replace(part, content=(text,), source=mark, is_error=False)
        texts = [(0, len(each.text)) for each in part.content if isinstance(each, Text)]
        cuts = iter(self._cuts(edits, texts))
        content = (
            self._content(p, [*next(cuts), *passages.get((at, n), ())] if p.type == "text" else ())
            for n, p in enumerate(part.content)
        )
        part = replace(part, content=tuple(content))
        if source and self.marked and _holds_an_edit(part):
            return replace(part, source=_partly_edited(source))
        return part

    def _content(self, part: Text | Opaque, cuts: Sequence[_Splice] = ()) -> Text | Opaque:
        if isinstance(part, Text):
            return self.cut(part, list(cuts))
        if not part.source:
            return part
        if part.source.id in self.dropped:
            return Text(text=self.placeholder, sources=(_ignored(part.source),))
        for edit in self.replaced.get(part.source.id, ()):
            if edit.span is None and edit.text is not None:
                return Text(text=edit.text or self.placeholder, sources=(_edited(part.source),))
        return part

    def _cuts(self, edits: list[Replace], pieces: list[tuple[int, int]]) -> list[list[_Splice]]:
        """For each piece of a source, its cuts. Spans count through the pieces, a line apart."""
        cuts: list[list[_Splice]] = [[] for _ in pieces]
        offsets = list(accumulate((stop - start + 1 for start, stop in pieces), initial=0))
        for edit in edits:
            if edit.span is None:
                continue
            text = self.placeholder if edit.text is None else edit.text
            first, last = (bisect_right(offsets, end) - 1 for end in edit.span)
            for at in range(first, min(last + 1, len(pieces))):
                start, stop = pieces[at]
                low, high = (start + end - offsets[at] for end in edit.span)
                cuts[at].append(_Splice(max(low, start), min(high, stop), text * (at == first)))
        return cuts

    def cut(self, part: Text, cuts: list[_Splice]) -> Text:
        """A text with these cuts made, and with those that its own sources call for."""
        new: dict[Source, Source] = {}
        pieces: dict[str, list[Source]] = defaultdict(list)
        for source in part.sources:
            if source.id in self.dropped:
                cuts.append(_Splice(*span_of(source, part), _in_place_of(source, self.placeholder)))
                new |= {source: _ignored(source)} if self.marked else {}
            elif source.id in self.replaced:
                pieces[source.id].append(source)
        for name, marks in pieces.items():
            spans = [span_of(mark, part) for mark in marks]
            cuts += (cut for each in self._cuts(self.replaced[name], spans) for cut in each)
            for edit in self.replaced[name]:
                if edit.span is None and edit.text is not None:
                    for at, mark in enumerate(marks):
                        text = _fitted(mark, part.text[slice(*spans[at])], "" if at else edit.text)
                        cuts.append(_Splice(*spans[at], text))
                        new[mark] = _edited(mark, head=mark.head if text else 0)
        if not cuts:
            return part
        text, made = _spliced(part.text, cuts)
        return replace(
            part, text=text, sources=tuple(_moved(part, made, new) if self.marked else ())
        )


def _moved(part: Text, cuts: list[_Splice], new: dict[Source, Source]) -> Iterator[Source]:
    """The marks of a text after its cuts. The items of a source go when the whole does."""
    stops = [cut.stop for cut in cuts]
    shifts = list(accumulate((len(cut.text) - cut.stop + cut.start for cut in cuts), initial=0))
    edited = sorted(span_of(old, part) for old, mark in new.items() if mark.provenance == "edited")
    gone = 0
    for source in sorted(part.sources, key=lambda each: nesting_order(each, part)):
        start, stop = span_of(source, part)
        within = bisect_right(stops, start)
        cut = cuts[within] if within < len(cuts) else None
        if start < gone or (cut and cut.start < start):
            continue
        gone = stop if source in new else gone
        mark = new.get(source, source)
        inner = bisect_left(edited, (start, start))
        if source not in new and inner < len(edited) and edited[inner][1] <= stop:
            mark = _partly_edited(source)
        stop = cut.stop if cut and cut.start < stop < cut.stop else stop
        moved = start + shifts[within], stop + shifts[bisect_right(stops, stop)]
        yield replace(mark, span=source.span and moved)


def _in_place_of(source: Source, text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if source.quoted else text


def _fitted(source: Source, old: str, text: str) -> str:
    """A user's text as it stands in for `old`: as a JSON value, or in the same frame.

    The frame is the source's tag, label or heading. Losing it would be a second change.
    """
    if source.quoted:
        try:
            if isinstance(json.loads(text), str) or not old.startswith('"'):
                return text
        except (ValueError, RecursionError):
            pass
        return _in_place_of(source, text)
    opening, closing = (old[: source.head], "") if source.head else frame_of(old, source.name)
    # A text that was copied from the source has the frame already.
    own = opening.split()[0].removesuffix(">") if closing else opening.strip().partition("\n")[0]
    return text if not text or text.startswith(own) else opening + text + closing


def frame_of(text: str, name: str = "") -> tuple[str, str]:
    """What stands before and after a source's own words: a tag, a label, or lines that name it."""
    if tagged := _TAGGED.fullmatch(text):
        return tagged["opening"], tagged["closing"]
    if label := _LABEL.match(text):
        return label[0], ""
    header = _HEADER.match(text)
    return header[0] if header and name and name in header[0] else "", ""


def _ignored(source: Source) -> Source:
    return replace(source, provenance="ignored", detail=DROPPED, head=0, tail=0)


def _edited(source: Source, head: int = 0) -> Source:
    return replace(source, provenance="edited", detail=EDITED, head=head, tail=0)


def _partly_edited(source: Source) -> Source:
    return replace(source, provenance="edited", detail=PARTLY_EDITED)


def _holds_an_edit(result: ToolResult) -> bool:
    marks = (mark for part in result.content if isinstance(part, Text) for mark in part.sources)
    return any(mark.provenance == "edited" for mark in marks)


def _rewrite(messages: list[Message], edit: Rewrite, placeholder: str) -> None:
    parts = list(messages[edit.message].parts) if edit.message < len(messages) else []
    if edit.part < len(parts):
        part, text = parts[edit.part], edit.text.replace(PLACEHOLDER, placeholder)
        parts[edit.part] = (
            replace(part, arguments=text) if isinstance(part, ToolCall) else Text(text=text)
        )
        messages[edit.message] = replace(messages[edit.message], parts=tuple(parts))


def _restore(messages: list[Message], edit: Prose, placeholder: str) -> None:
    if (
        edit.message < len(messages)
        and (text := edit.text.replace(PLACEHOLDER, placeholder)).strip()
    ):
        message = messages[edit.message]
        messages[edit.message] = replace(message, parts=(Text(text=text), *message.parts))


def _neutral(messages: Sequence[Message], *, prose: bool = False) -> list[Message]:
    """The messages without what could restate a source and cannot be edited.

    Thinking goes everywhere, since it is signed over the text before it; so does the work of
    provider-hosted tools. Prose beside this turn's calls goes too: it could restate a result.
    """
    start = turn_start(messages)

    def stays(part: Part, interim: bool) -> bool:
        if isinstance(part, Opaque):
            return part.kind not in ("thinking", "hosted")
        return not (interim and isinstance(part, Text))

    kept = list(messages)
    for at, message in enumerate(messages):
        if message.role == "assistant":
            interim = at >= start and bool(message.tool_calls) and not prose
            kept[at] = replace(message, parts=tuple(p for p in message.parts if stays(p, interim)))
    return kept


def _marks(message: Message) -> Iterable[Source]:
    for part in message.all_parts():
        if isinstance(part, Text):
            yield from part.sources
        elif not isinstance(part, ToolCall) and part.source:
            yield part.source


def _digest(message: Message) -> bytes:
    def sent(part: Part) -> list[object]:
        match part:
            case Text():
                return [part.type, part.text, part.extra]
            case Opaque():
                return [part.type, part.wire, part.kind, part.data]
            case ToolCall():
                return [part.type, part.id, part.name, part.arguments, part.extra]
            case ToolResult():
                content = list(map(sent, part.content))
                return [part.type, part.call_id, content, part.is_error, part.extra]

    parts = list(map(sent, message.parts))
    return hashlib.sha256(canonical([message.role, parts, message.extra])).digest()
