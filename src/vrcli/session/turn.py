"""One recorded turn, with its request rebuilt and its sources laid out."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from pydantic import Field

from vrcli.errors import UsageError, unknown
from vrcli.records import Value, canonical, replace
from vrcli.session.messages import (
    UNSEEN,
    Message,
    Opaque,
    Provenance,
    Request,
    Source,
    Text,
    ToolCall,
    ToolResult,
)
from vrcli.session.prefill import continued, prefill_of
from vrcli.session.schema import Ranges, Session

Span = tuple[int, int]

REBUILT = "This turn's prompt is rebuilt"
"""Opens the note of a turn whose record does not hold the request as the model got it."""
MAX_MESSAGES = 200_000
MAX_REPEATED = 20_000_000

_ID = re.compile(r"(.*?)(?:#(\d{1,9}))?(?:\[(\d{1,9})\])?", re.DOTALL)


class Shown(Value, frozen=True):
    """A source, with what it said."""

    id: str
    provenance: Provenance
    detail: str
    text: str
    name: str = ""
    """Its file, title, URL or call, where the record has one."""
    whole: str = ""
    """For an item, the id of the source that it is part of."""
    attached: bool = Field(default=False, exclude=True, repr=False)
    """It is an image or file, which `text` only stands for."""
    headings: tuple[Span, ...] = Field(default=(), exclude=True, repr=False)
    """The stretches of `text` that are `vr`'s own, and name a file."""

    @property
    def body(self) -> str:
        """What it said, without the headings."""
        edges = [0, *(at for span in self.headings for at in span), len(self.text)]
        return "".join(self.text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))


def split_id(source: str) -> tuple[str, int | None, int | None]:
    """`search#2[3]` as its name, call and item."""
    match = _ID.fullmatch(source)
    assert match  # the pattern takes any text
    name, call, item = match.groups()
    return name, int(call) if call else None, int(item) if item else None


def sources_in(message: Message) -> Iterator[Shown]:
    """The sources that are marked in a message, each whole before its items."""
    for part in message.parts:
        whole = part.source if isinstance(part, ToolResult) else None
        content = part.content if isinstance(part, ToolResult) else (part,)
        if whole and isinstance(part, ToolResult):
            marks = [mark for each in content if isinstance(each, Text) for mark in each.sources]
            yield _shown([whole], part.text, "", marks if len(content) == 1 else ())
        for each in content:
            if isinstance(each, Opaque) and each.source:
                # The checksum tells one attachment from another, as text does for other sources.
                label = f"[attachment {zlib.crc32(canonical(each.data)):08x}]"
                yield replace(
                    _shown([each.source], label, whole.id if whole else ""), attached=True
                )
            elif isinstance(each, Text) and each.sources:
                yield from _in_text(each, whole.id if whole else "")


def _in_text(part: Text, whole: str) -> Iterator[Shown]:
    pieces: dict[str, list[Source]] = {}
    for source in part.sources:
        pieces.setdefault(source.id, []).append(source)
    inside: dict[str, list[Source]] = {}
    wholes = dict.fromkeys(pieces, whole)
    outer, end = "", 0
    for mark in sorted(part.sources, key=lambda each: nesting_order(each, part)):
        if (stop := span_of(mark, part)[1]) > end:
            outer, end = mark.id, stop
        elif outer and outer != mark.id:
            wholes[mark.id] = outer
            inside.setdefault(outer, []).append(mark)
    for name, marks in pieces.items():
        yield _shown(marks, part.text, wholes[name], inside.get(name, ()))


def span_of(source: Source, part: Text) -> Span:
    """Where a mark sits in its text."""
    return source.span or (0, len(part.text))


def nesting_order(source: Source, part: Text) -> tuple[int, int]:
    """Sorts marks by where they start, and a whole before its items."""
    start, stop = span_of(source, part)
    return start, -stop


def _shown(marks: list[Source], text: str, whole: str, items: Sequence[Source] = ()) -> Shown:
    source = marks[0]
    spans = [mark.span or (0, len(text)) for mark in marks if mark.provenance != "ignored"]
    first = spans[0][0] if spans else 0
    starts = (((mark.span or (0, 0))[0] - first, mark.head) for mark in (source, *items))
    return Shown(
        id=source.id,
        provenance=source.provenance,
        detail=source.detail,
        text="\n".join(text[start : stop - source.tail] for start, stop in spans),
        name=source.name,
        whole=whole,
        headings=tuple(dict.fromkeys((at, at + size) for at, size in starts if size)),
    )


def spoken(reply: Message) -> str:
    """A reply as people read it: its text, then any calls that it makes."""
    calls = (f"{call.name}({call.arguments})" for call in reply.tool_calls)
    return "\n".join([reply.text, *calls]).strip()


def answered_calls(messages: Iterable[Message]) -> Iterator[tuple[ToolCall, ToolResult]]:
    """Each result with its call. Ids can repeat, so that is the first open one of the latest."""
    waiting: dict[str, list[ToolCall]] = {}
    for message in messages:
        asked: dict[str, list[ToolCall]] = {}
        for call in reversed(message.tool_calls):
            asked.setdefault(call.id, []).append(call)
        waiting |= asked
        for part in message.parts:
            if isinstance(part, ToolResult) and waiting.get(part.call_id):
                yield waiting[part.call_id].pop(), part


def same_outcome(asked: str, tested: str) -> bool:
    """Whether a test is of the outcome asked about. A test of `tool` may add arguments to it."""
    return tested == asked or (asked == "tool" and tested.startswith(("tool:", "call:")))


def names_behind(
    session: Session, history: Iterable[int], sources: Iterable[Shown]
) -> tuple[str, ...]:
    """The names of the sources that a reply had in view, itself or through earlier replies."""
    own = (each.id for each in sources if each.provenance not in UNSEEN)
    earlier = (name for number in history for name in session.turns[number - 1].saw)
    return tuple(sorted({*(split_id(source)[0] for source in own), *earlier}))


def messages_at(session: Session, ranges: Ranges) -> tuple[Message, ...]:
    """The messages that `ranges` names, refusing a request that would fill memory."""
    # A small file could name its messages over and over, to make a request that fills memory.
    if sum(stop - start for start, stop in ranges) <= MAX_MESSAGES:
        indexes = [index for start, stop in ranges for index in range(start, stop)]
        repeats = ((session.messages[at], n - 1) for at, n in Counter(indexes).items() if n > 1)
        if sum(len(message.encode()) * n for message, n in repeats) <= MAX_REPEATED:
            return tuple(session.messages[index] for index in indexes)
    raise UsageError(
        f"A request in this session is over the limit of {MAX_MESSAGES:,} messages, or "
        f"{MAX_REPEATED // 10**6} MB of repeated ones. Name another turn."
    )


def _name_key(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./").casefold()


class RecordedTurn:
    """One turn of a session. A source's position is its place in `sources`."""

    def __init__(self, session: Session, number: int) -> None:
        self.session = session
        self.number = number
        self.turn = session.turns[number - 1]

    @cached_property
    def request(self) -> Request:
        messages = messages_at(self.session, self.turn.request)
        return Request(messages=messages, setup=self.session.setups[self.turn.setup])

    @cached_property
    def prefill(self) -> str:
        return prefill_of(self.session, self.turn.request, self.number)

    @property
    def reply(self) -> Message | None:
        """All of it, from the start of any prefill."""
        index = self.turn.reply
        return None if index is None else continued(self.prefill, self.session.messages[index])

    @cached_property
    def answer(self) -> str:
        return spoken(self.reply) if self.reply else ""

    @property
    def question(self) -> str:
        return "" if self.turn.question is None else self.session.messages[self.turn.question].text

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know about the turn, its error included."""
        return (*self.turn.notes, *filter(None, [self.turn.error]))

    @property
    def rebuilt(self) -> bool:
        """Its record may lack part of what the model was sent."""
        return any(note.startswith(REBUILT) for note in self.turn.notes)

    @property
    def illustration(self) -> bool:
        """It rests on stand-in data."""
        return any(source.provenance == "fallback" for source in self.sources)

    @cached_property
    def _sent(self) -> list[Shown]:
        return [source for message in self.request.messages for source in sources_in(message)]

    @cached_property
    def sources(self) -> list[Shown]:
        """Those in the request, in its order, then those that are not."""
        absent = [
            Shown(id=each.id, provenance=each.provenance, detail=each.detail, text="")
            for each in self.turn.absent
        ]
        return self._sent + absent

    @cached_property
    def consulted(self) -> list[int]:
        """The positions of the sources that the model saw."""
        return [at for at, source in enumerate(self._sent) if source.provenance != "ignored"]

    @cached_property
    def units(self) -> list[int]:
        """The smallest things that can be dropped: a list counts as its items."""
        return [at for at in self.consulted if self.sources[at].id not in self.wholes]

    @cached_property
    def wholes(self) -> set[str]:
        """The ids of the sources that have items."""
        return {source.whole for source in self._sent}

    @cached_property
    def in_view(self) -> dict[int, set[str]]:
        """For each earlier reply that a desk resent, the names of the sources behind it."""
        messages = enumerate(self.request.messages)
        replies = (at for at, message in messages if message.role == "assistant")
        earlier = (self.session.turns[number - 1] for number in self.turn.history)
        return {at: set(turn.saw) for turn, at in zip(earlier, replies, strict=False)}

    @cached_property
    def calls(self) -> dict[str, ToolCall]:
        """By source, the call that it answered."""
        pairs = answered_calls(self.request.messages)
        return {result.source.id: call for call, result in pairs if result.source}

    def select(self, names: Iterable[str]) -> tuple[tuple[str, ...], frozenset[int]]:
        """The names in their recorded spelling, and the positions of all that they cover."""
        spelt: dict[str, None] = {}
        chosen: set[int] = set()
        parts = [split_id(source.id) for source in self.sources]
        for typed in (each for name in names for each in self._in_file(name.strip())):
            name, call, item = split_id(typed)
            covered = [
                at
                for at, (its_name, its_call, its_item) in enumerate(parts)
                if its_name.casefold() == name.casefold()
                and (item is None or item == its_item)
                and ((call is None and item is None) or (call or 1) == (its_call or 1))
            ]
            if not covered and not self.sources:
                raise UsageError(f"Turn {self.number} has no sources, so there is none to drop.")
            if not covered:
                known = (source.id for source in self.sources)
                raise unknown("source", typed, known, "`vr sources` lists them.")
            suffix = (f"#{call}" if call else "") + (f"[{item}]" if item is not None else "")
            spelt[parts[covered[0]][0] + suffix] = None
            chosen.update(covered)
        return tuple(spelt), frozenset(chosen)

    def has_file(self, typed: str) -> bool:
        """Whether this is the name of a source, as against an id."""
        return self._in_file(typed) != [typed]

    def _in_file(self, typed: str) -> list[str]:
        """The sources that bear a name, such as a file's passages, else just what was typed."""
        return self._files.get(_name_key(typed), [typed])

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        names = {split_id(source.id)[0].casefold() for source in self.sources}
        for source in self.sources:
            # After its file, a passage's name may give a page or heading.
            for key in {_name_key(source.name), _name_key(source.name.partition("#")[0])}:
                if key and key not in names:
                    found.setdefault(key, []).append(self.selector(source.id))
        return found

    def name_at(self, position: int) -> str:
        """The name of the source at a position, without its call or item number."""
        return split_id(self.sources[position].id)[0]

    def selector(self, source: str) -> str:
        """The name that picks just this source: `search#1` where `search` would take more."""
        return f"{source}#1" if source in self._repeated else source

    @cached_property
    def _repeated(self) -> set[str]:
        return {name for name, call, _ in (split_id(each.id) for each in self.sources) if call}


def last_turn(session: Session) -> RecordedTurn:
    """The turn that a session ends with."""
    return RecordedTurn(session, len(session.turns))
