"""Everything that a model was sent, as passages, and the edits that drop any set of them."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from vrcli.errors import UsageError
from vrcli.experiments.engine.masks import bits, members
from vrcli.reading.sentences import scalars, sentences, states
from vrcli.session.edits import Editor, parameters_of, turn_start
from vrcli.session.messages import Message, Opaque, Source, Text, ToolCall, ToolResult
from vrcli.session.schema import Cut, Drop, Edit, Passage, PassageKind
from vrcli.session.turn import Span, nesting_order, span_of, split_id

MOST_PASSAGES = 50_000
LEAST_REPEATED = 12
"""Characters. A shorter sentence may be in two sources by chance."""
LONGEST_QUOTED = 2000

_ATTRIBUTE = re.compile(r"""\s(?!id=|index=)[\w:-]++=["']([^"'<>\n]++)["'](?=[^<>\n]{0,500}>)""")
_DESCRIPTION = re.compile(r'"description": "\Z')


class Owner(NamedTuple):
    """What a passage is part of: a source, a message, a call or a tool."""

    id: str
    kind: PassageKind = "source"
    name: str = ""
    message: int = -1
    """Its position in the request. A tool has none."""


class Place(NamedTuple):
    """Where some words are, as a `Cut` gives it. An attachment has no span."""

    owner: Owner
    text: str
    at: tuple[int, int, int] = (0, 0, 0)
    span: Span | None = None
    filler: str = ""


@dataclass
class Sentence:
    """The least that can be dropped. Where sources repeat it word for word, it has many places."""

    places: list[Place] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.places[0].text

    @property
    def owner(self) -> Owner:
        return self.places[0].owner


class Passages:
    """A request's sentences, in order, and then each source or message that has several.

    With `sources_only`, nothing else is a passage. With `replan`, the turn's own steps are not.
    """

    def __init__(self, editor: Editor, *, sources_only: bool = False, replan: bool = False) -> None:
        self._recorded = recorded = editor.recorded
        self._texts: dict[tuple[bool, tuple[int, int, int]], str] = {}
        # The program wrote a prefill, and it is part of the reply.
        messages = editor.with_prose[: -1 if recorded.prefill else None]
        start = turn_start(messages) if replan else len(messages)
        places = [
            place
            for place in (*self._in_tools(), *self._in_messages(messages))
            if place.owner.kind == "source" or not (sources_only or place.owner.message >= start)
        ]
        if len(places) > MOST_PASSAGES:
            raise UsageError(
                f"This request has over {MOST_PASSAGES:,} sentences, which is the limit for a "
                "proof. Test one source with `vr rerun --without`."
            )
        found: defaultdict[object, Sentence] = defaultdict(Sentence)
        for place in _with_question(places, recorded.question):
            copyable = place.owner.kind == "source" and len(place.text) >= LEAST_REPEATED
            found[" ".join(place.text.split()) if copyable else place].places.append(place)
        self.sentences = list(found.values())
        self.held: dict[Owner, int] = defaultdict(int)
        """By owner, the mask of its sentences."""
        for at, sentence in enumerate(self.sentences):
            for place in sentence.places:
                self.held[place.owner] |= 1 << at
        self.wholes = self._wholes()

    def _in_tools(self) -> Iterator[Place]:
        for at, tool in enumerate(self._recorded.request.setup.tools):
            owner = Owner(f"description of {tool.name}", "tool")
            for part, text in enumerate((tool.description, parameters_of(tool))):
                self._texts[True, (at, part, 0)] = text
                # The rest of a schema is its structure, which a provider may refuse to see cut.
                opening = 0
                for start, stop, said in sentences(text):
                    opening = start if text[start - 1 : start] == '"' else opening
                    if not part or _DESCRIPTION.search(text, max(0, opening - 20), opening):
                        yield Place(owner, said, (at, part, 0), (start, stop))

    def _in_messages(self, messages: Sequence[Message]) -> Iterator[Place]:
        numbers, last = Counter[str](), turn_start(messages) - 1
        for at, message in enumerate(messages):
            numbers[message.role] += 1
            number = numbers[message.role]
            outside = {
                "system": Owner("system prompt", "system", message=at),
                "assistant": Owner(f"earlier reply {number}", "reply", message=at),
                "tool": Owner(f"tool result {number}", "message", message=at),
                "user": Owner(
                    "the user's message" if at == last else f"earlier message {number}",
                    "message",
                    message=at,
                ),
            }[message.role]
            for index, part in enumerate(message.parts):
                owner, content = outside, [part]
                if isinstance(part, ToolResult):
                    owner, content = _owner(part.source, outside), [*part.content]
                if isinstance(part, ToolResult) and part.source and _unseen(part.source):
                    continue
                for inner, each in enumerate(content):
                    yield from self._in_part(each, owner, (at, index, inner))

    def _in_part(self, part: object, owner: Owner, at: tuple[int, int, int]) -> Iterator[Place]:
        if isinstance(part, ToolCall):
            own = Owner(f"earlier call of {part.name}", "call", part.name, owner.message)
            found = self._in_text(Text(text=part.arguments), own, at)
            # Arguments that are not JSON cannot be cut and still be sent.
            yield from found if part.arguments.lstrip().startswith("{") else ()
        elif isinstance(part, Text):
            yield from self._in_text(part, owner, at)
        elif isinstance(part, Opaque) and part.source and not _unseen(part.source):
            yield Place(_owner(part.source, owner), "", at)

    def _in_text(self, part: Text, outside: Owner, at: tuple[int, int, int]) -> Iterator[Place]:
        text = self._texts[False, at] = part.text
        edges, owners = _ownership(part, outside)
        values = [(*each, "null") for each in scalars(text)]
        values += ((*each.span(1), each[0].strip(), "") for each in _ATTRIBUTE.finditer(text))
        stop = 0
        for start, end, said, filler in sorted([*((*s, "") for s in sentences(text)), *values]):
            if start < stop:
                continue
            stop = end
            first, last = bisect_right(edges, start), bisect_right(edges, end - 1)
            # A sentence that runs over the edge of a source is one passage on each side.
            for own, (a, b) in enumerate(pairwise([start, *edges[first:last], end]), first - 1):
                words = said if first == last else text[a:b].strip()
                owner = owners[own]
                if owner and re.search(r"\w", words) and not _names(text[a:b], owner, words):
                    yield Place(owner, words, at, (a, b), filler)

    def _wholes(self) -> list[int]:
        """A sentence that another source shares is left out, or it would go under a wrong name."""
        found: dict[int, None] = {}
        for owner, mask in self.held.items():
            own = (
                at
                for at in members(mask)
                if all(self.held[each.owner] == mask for each in self.sentences[at].places)
            )
            if (whole := bits(own)).bit_count() > 1 and owner.kind != "question":
                found[whole] = None
        return list(found)

    def where(self, *kinds: PassageKind) -> int:
        """The mask of the sentences of these kinds."""
        return bits(at for at, each in enumerate(self.sentences) if each.owner.kind in kinds)

    @property
    def instructions(self) -> int:
        """The mask of what is given to the model as how to answer, and not as evidence."""
        last = turn_start(self._recorded.request.messages) - 1
        return bits(
            at
            for at, each in enumerate(self.sentences)
            if each.owner.kind in ("system", "tool", "question")
            or (each.owner.kind == "message" and each.owner.message == last)
            or (
                each.owner.kind == "source"
                and split_id(each.owner.id)[0] == "system"
                and not each.owner.name
            )
        )

    def of_sources(self, ids: Iterable[str]) -> int:
        """The mask of the sentences of these sources, and of their items."""
        wanted = set(ids)
        for each in self._recorded.sources:
            wanted |= {each.id} if each.whole in wanted else set()
        held = (mask for owner, mask in self.held.items() if owner.id in wanted)
        return bits(at for mask in held for at in members(mask))

    def cover(self, passage: int) -> int:
        """The mask that drops a sentence, or past those a whole."""
        count = len(self.sentences)
        return 1 << passage if passage < count else self.wholes[passage - count]

    def places(self, passage: int) -> list[Place]:
        """Each owner that a passage is in, with its words there."""
        found: dict[Owner, list[Place]] = defaultdict(list)
        for at in members(self.cover(passage)):
            for owner, place in {each.owner: each for each in self.sentences[at].places}.items():
                found[owner].append(place)
        return [own[0]._replace(text=" ".join(e.text for e in own)) for own in found.values()]

    def quoted(self, passage: int) -> list[Passage]:
        """A passage as a finding quotes it, once for each source that has it."""
        return [
            Passage(source=owner.id, text=text[:LONGEST_QUOTED], name=owner.name, kind=owner.kind)
            for owner, text, *_ in self.places(passage)
        ]

    def edits(self, mask: int) -> list[Edit]:
        """The edits that drop a mask's sentences. A source that loses all of them goes whole."""
        sources = self._recorded.sources
        left = {owner.id for owner, held in self.held.items() if held & ~mask}
        lost = {owner.id for owner, held in self.held.items() if owner.kind == "source"}
        # An item may have items of its own, and always comes after its whole.
        for each in filter(attrgetter("whole"), reversed(sources)):
            for ids in (left, lost):
                ids.update([each.whole] * (each.id in ids))
        gone = {each.id: None for each in sources if each.id in lost and each.id not in left}
        runs: dict[tuple[bool, tuple[int, int, int], str], list[Span]] = defaultdict(list)
        places = (place for at in members(mask) for place in self.sentences[at].places)
        for place in sorted(places, key=lambda each: (each.at, each.span or ())):
            if place.span and place.owner.id not in gone:
                tool = place.owner.kind == "tool"
                own, (start, stop) = runs[tool, place.at, place.filler], place.span
                if own and not self._texts[tool, place.at][own[-1][1] : start].strip():
                    start = own.pop()[0]
                own.append((start, stop))
        cuts = (
            Cut(at=at, tool=tool, spans=tuple(spans), text=filler)
            for (tool, at, filler), spans in runs.items()
        )
        return [*[Drop(sources=tuple(gone))] * bool(gone), *cuts]


def _unseen(source: Source) -> bool:
    return source.provenance == "ignored"


def _owner(source: Source | None, outside: Owner) -> Owner:
    return Owner(source.id, "source", source.name, outside.message) if source else outside


def _names(raw: str, owner: Owner, said: str) -> bool:
    """Whether some words only name their source, or are an attribute outside any source."""
    attribute = said.endswith((f'="{raw}"', f"='{raw}'"))
    return attribute and (owner.kind != "source" or raw in (owner.name, split_id(owner.id)[0]))


def _ownership(part: Text, outside: Owner) -> tuple[list[int], list[Owner | None]]:
    """Where each stretch of a text starts, and its innermost source. `vr`'s labels have none."""
    starts: dict[int, Owner | None] = {0: outside}
    around: list[tuple[int, Owner | None]] = [(len(part.text) + 1, outside)]

    def close(before: int) -> None:
        while around[-1][0] <= before:
            stop = around.pop()[0]
            starts[stop] = around[-1][1]

    for mark in sorted(part.sources, key=lambda each: nesting_order(each, part)):
        start, stop = span_of(mark, part)
        close(start)
        owner = None if _unseen(mark) else _owner(mark, outside)
        starts |= {start: None} | {start + mark.head: owner} | {stop - mark.tail: None}
        around.append((stop, owner))
    close(len(part.text))
    return sorted(starts), [starts[each] for each in sorted(starts)]


def _with_question(places: list[Place], question: str) -> Iterator[Place]:
    """The places, with what the user asks, now or earlier, marked as the question."""
    asked = " ".join(question.split())
    loose = [each for each in places if each.owner.kind in ("message", "system")]
    # A label, as in "Question: ...", may share its sentence.
    opening = next((" ".join(text.split()) for _, _, text in sentences(question)), "\0")
    flat = ((each, " ".join(each.text.split())) for each in loose)
    own = [each for each, text in flat if text in asked or opening in text]
    own = own or [each for each in loose if not asked and each.owner.id == "the user's message"]
    latest = {each for each in own if each.owner.message == own[-1].owner.message}
    for place in places:
        if place in latest:
            yield place._replace(owner=place.owner._replace(id="the question", kind="question"))
        elif place.owner.id.startswith("earlier message") and not states(place.text):
            yield place._replace(owner=place.owner._replace(kind="question"))
        else:
            yield place
