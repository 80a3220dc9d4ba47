"""Marking a session's sources, each with an id that it keeps in every turn, and its questions.

An import and a saved session take the same path: marks that are there already stay as they are.
"""

import re
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import is_not
from typing import TypeGuard

from vrcli.ingest.parsing import embedded, word
from vrcli.ingest.retrieved import Retrieved
from vrcli.ingest.sources.chunks import FENCE, LONGEST_NAME, chunks_in, is_log, name_in
from vrcli.ingest.sources.files import files_in, folder_in, within
from vrcli.ingest.sources.lists import items_in, records_in
from vrcli.ingest.sources.requests import Asked, Contents, Findings, Place, with_retrieved
from vrcli.ingest.sources.splits import Splits
from vrcli.ingest.sources.stretches import Chunk, Stretch, Taken, between, parted, size
from vrcli.ingest.sources.tags import LAYOUT, outermost, repeats, tagged
from vrcli.records import replace
from vrcli.session.messages import (
    Opaque,
    Part,
    Role,
    Source,
    Text,
    ToolCall,
    ToolResult,
    say,
)
from vrcli.session.schema import Session
from vrcli.session.turn import nesting_order, sources_in, span_of, split_id

MOST_PARAGRAPHS = 50
"""A tool result with more paragraphs than this is one long document, and no list of chunks."""
OPENING = 12
"""How many of a session's first messages may say which folder a coding agent works in."""

_ONE_OUTPUT = ("file_path", "filePath", "absolute_path", "command", "cmd")
"""A call with such an argument gives one file or one command's output, which names its parts."""
_ONE_TEXT = re.compile(r"\n(?:\t|  )[ \t]*+\S|:\r?\n\r?\n")
"""Code, or paragraphs that lead on to one another."""
_DRAWN = re.compile(rf"{FENCE.pattern}|^[-=_*]{{3}}\r?$", re.MULTILINE)
_BARE = re.compile(r"\s*+[\[(]\d++[\])]?\s*+|\d++[.)]")


def mark_session(
    session: Session, splits: Splits, retrieved: Mapping[int, Sequence[Retrieved]] | None = None
) -> None:
    """Mark every source that is not marked yet, and point each turn at its question.

    `retrieved` has, by a turn's number, what a retriever returned before that turn.
    """
    findings = Findings(session, retrieved or {})
    _Marker(session, findings, splits).mark()
    stored = {
        message.text: index
        for index, message in enumerate(session.messages)
        if message.role == "user" and message == say("user", message.text)
    }
    texts = {asked: _question(session, asked) for asked in set(findings.questions) if asked}
    for index, found in enumerate(findings.questions):
        asked = texts[found] if found else None
        if asked is not None and asked not in stored:
            stored[asked] = len(session.messages)
            session.messages.append(say("user", asked))
        question = None if asked is None else stored[asked]
        session.turns[index] = replace(session.turns[index], question=question, partly_marked=False)


def _question(session: Session, asked: Asked) -> str:
    """A question's text. One that is not plain is all that its message has outside the sources."""
    pieces = []
    for index, at in asked.unless_marked:
        if isinstance(part := session.messages[index].parts[at], Text):
            rest = between(part.text, (span_of(mark, part) for mark in part.sources))
            pieces += [part.text[a:b] for each in rest for a, b in parted(part.text, each, _DRAWN)]
    outside = "\n\n".join(pieces)
    return outside if asked.text in outside else asked.text


@dataclass
class _Unnumbered:
    """A source that has yet to be numbered."""

    pieces: list[Stretch]
    kind: str
    name: str = ""
    detail: str = ""
    quoted: bool = False
    early: bool = False
    """It is numbered before the others, so that what else is found never shifts its id."""


class _Marker:
    def __init__(self, session: Session, findings: Findings, splits: Splits) -> None:
        self._session, self._findings, self._splits = session, findings, splits
        parts = [part for message in session.messages for part in message.parts]
        results = [part.source.id for part in parts if isinstance(part, ToolResult) and part.source]
        called = [part.name for part in parts if isinstance(part, ToolCall)]
        self._tools = {split_id(name)[0].casefold() for name in (*called, *results)}
        self._last = Counter[str]()
        for source in (each for message in session.messages for each in sources_in(message)):
            if (item := split_id(source.id)[2]) is not None:
                kind = source.id[: source.id.rindex("[")].casefold()
                self._last[kind] = max(self._last[kind], item)
        self._late: dict[Place, list[_Unnumbered]] = {}
        opening = (part for each in session.messages[:OPENING] for part in each.parts)
        self._folder = folder_in(part.text for part in opening if isinstance(part, Text))

    def mark(self) -> None:
        messages = self._session.messages
        calls: dict[str, ToolCall] = {}
        for index in range(len(messages)):
            message = messages[index]
            if message.role == "assistant":
                calls |= {call.id: call for call in message.tool_calls}
            elif index in self._findings.sent:
                parts = tuple(
                    self._result(part, calls.get(part.call_id), index)
                    if isinstance(part, ToolResult)
                    else self._in_prompt(part, message.role, (index, at))
                    for at, part in enumerate(message.parts)
                )
                if any(map(is_not, parts, message.parts)):
                    messages[index] = replace(message, parts=parts)
        for index, places in groupby(self._late, lambda place: place[0]):
            parts_now = list(messages[index].parts)
            for place in places:
                if isinstance(part := parts_now[place[1]], Text):
                    part = self._with(part, self._late[place], item=False)
                    part = self._with(part, _records(part), item=False)
                    parts_now[place[1]] = self._filed(part, self._findings.parts[place].files)
            messages[index] = replace(messages[index], parts=tuple(parts_now))

    def _source(self, draft: _Unnumbered, *, item: bool) -> Source:
        """The draft with an id that no mark has. Only a result's `item` takes a tool's name."""
        kind = draft.kind
        while not item and kind.casefold() in self._tools:
            kind += "-block"
        self._last[kind.casefold()] += 1
        return Source(
            id=f"{kind}[{self._last[kind.casefold()]}]",
            provenance="imported",
            detail=draft.detail,
            name=draft.name,
            quoted=draft.quoted,
        )

    def _with(self, part: Text, drafts: Iterable[_Unnumbered], *, item: bool) -> Text:
        """The text with these marks too."""
        marks = list(part.sources)
        for draft in drafts:
            # One that was all question still uses its number, so those after it keep theirs.
            if draft.pieces or draft.early:
                source = self._source(draft, item=item)
                marks += [replace(source, span=at) for at in draft.pieces]
        if not item:
            marks.sort(key=lambda mark: nesting_order(mark, part))
        return replace(part, sources=tuple(marks)) if marks else part

    def _filed(self, part: Text, files: list[Chunk], result: Source | None = None) -> Text:
        """The text with each file that it quotes named. A source that holds more gets items."""
        if not files:
            return part
        # Any tool's output can claim to quote a file, so there the name keeps the call.
        call = f" in {result.name}" if result else ""
        files = [each._replace(name=within(self._folder, each.name + call)) for each in files]
        drafts = list(_divided(part, files, [], "context"))
        marked = Taken(span_of(mark, part) for mark in part.sources)
        rest = between(part.text, (each.at for each in files)) if result else []
        for each in (*files, *map(Chunk, rest)):
            drafts.append(_Unnumbered(marked.rest(part.text, each.at), each.kind, each.name))
        if result:
            drafts = [replace(e, kind=result.id, name=e.name or result.name) for e in drafts]
        part = self._with(part, drafts, item=bool(result))
        starts, names = [each.at[0] for each in files], {}
        for mark, own in _undivided(part):
            file = files[max(0, bisect_right(starts, own[-1][1] - 1) - 1)]
            if Taken([file.at]).touches(own[-1]):
                names[mark.id] = file.name
        marks = (replace(mark, name=names.get(mark.id, mark.name)) for mark in part.sources)
        return replace(part, sources=tuple(sorted(marks, key=lambda e: nesting_order(e, part))))

    def _in_prompt(self, part: Part, role: Role, place: Place) -> Part:
        if _is_new_media(part) and role == "user":
            draft = _attached(part)
            draft.detail = ", ".join(filter(None, [draft.name, "attached to the user's message"]))
            return replace(part, source=self._source(draft, item=False))
        if not isinstance(part, Text) or _has_dropped(part):
            return part
        where = "in the system prompt" if role == "system" else "in the user's message"
        found = self._findings.parts[place]
        if found.files:
            self._late[place] = []
        if _is_given(part):
            return self._with(replace(part, sources=()), [_whole(part, where)], item=False)
        split = self._splits.chunks(part.text, role, found.blocks)
        drafts = _drafts(part, split, found, "system" if role == "system" else "context")
        for each in drafts:
            each.detail = where
        if drafts:
            self._late[place] = [each for each in drafts if not each.early]
        part = _named(part, [*found.blocks, *found.evidence])
        return self._with(part, (each for each in drafts if each.early), item=False)

    def _result(self, result: ToolResult, call: ToolCall | None, index: int) -> ToolResult:
        source = result.source
        if source is None or source.provenance == "ignored":
            return result
        source = replace(source, name=source.name or (_spelt(call, self._folder) if call else ""))
        # A failure is dropped only with the whole, so items would take the blame that is its own.
        if result.is_error:
            return replace(result, source=source)
        alone = len(result.content) == 1
        one_text = bool(call and word(embedded(call.arguments), *_ONE_OUTPUT))
        content: list[Text | Opaque] = []
        for part in result.content:
            if isinstance(part, Text) and not _has_dropped(part):
                if _is_given(part) or not (alone or part.sources):
                    drafts, part = [_whole(part)], replace(part, sources=())
                else:
                    drafts = self._items(part, index) if alone else []
                for each in drafts:
                    each.kind, each.name = source.id, each.name or source.name * one_text
                part = _named(self._with(part, drafts, item=True), [])
                part = self._filed(part, files_in(part.text), source)
            elif _is_new_media(part) and not alone:
                draft = _attached(part)
                draft.kind, draft.detail = source.id, draft.name or f"an attached {draft.kind}"
                part = replace(part, source=self._source(draft, item=True))
            content.append(part)
        return replace(result, content=tuple(content), source=source)

    def _items(self, part: Text, index: int) -> list[_Unnumbered]:
        """The items of a result that is one text. Between them they hold all that it says."""
        text = part.text
        if values := items_in(text):
            found = (_Unnumbered(pieces, "", "", detail, quoted=True) for pieces, detail in values)
            return [] if part.sources else list(found)
        if text.lstrip().startswith(("{", '"')):
            return []
        chunks, blocks = _divisions(text, self._findings.sent[index])
        split = self._splits.chunks(text, "tool", blocks)
        if split or blocks or part.sources:
            taken = Taken(each.at for each in split)
            blocks = [each for each in blocks if not taken.touches(each.at)]
            rest = between(text, (each.at for each in (*split, *blocks)), signs=True)
            chunks = [Chunk(at) for at in rest]
        drafts = _drafts(part, split, Contents(blocks), "")
        marked = [span_of(mark, part) for mark in part.sources]
        covered = Taken([*marked, *(at for draft in drafts for at in draft.pieces)])
        detail = "the text outside its other items" if split or blocks else ""
        for chunk in chunks:
            if pieces := covered.rest(text, chunk.at, signs=True):
                drafts.append(_Unnumbered(pieces, "", chunk.name, detail))
        return drafts


def _divisions(text: str, retrieved: Sequence[Retrieved]) -> tuple[list[Chunk], list[Chunk]]:
    """A result's chunks, unless it reads as one text, and its blocks whose tag is repeated."""
    blocks, own = tagged(text), chunks_in(text, (0, len(text)))
    names, chunks = repeats(blocks), with_retrieved(text, own, retrieved)
    bounded = sum(chunk.bounded for chunk in chunks) > 1
    prose = 1 < len(chunks) <= MOST_PARAGRAPHS and not _ONE_TEXT.search(text)
    divides = (bounded or prose) and not (chunks == own and is_log(text))
    listing = [each for each in blocks if each.kind in names and not (bounded and names <= LAYOUT)]
    return chunks * divides, outermost(text, listing)


def _drafts(part: Text, split: list[Chunk], found: Contents, other: str) -> list[_Unnumbered]:
    """The new sources of a text, kept apart from each other, from its marks and the question.

    Splits come first, then repeated tags, then the rest. `other` is the kind of what has none.
    """
    if not (split or found.blocks or found.evidence or part.sources):
        return []
    text, matched = part.text, Taken(each.at for each in split)
    early = sorted([*split, *(each for each in found.blocks if not matched.touches(each.at))])
    broken = [each._replace(kind="") for each in found.blocks if matched.touches(each.at)]
    reserved = [*(span_of(mark, part) for mark in part.sources), *found.questions]
    taken, drafts = Taken(reserved), []
    for chunk in early:
        pieces = _left(text, chunk.at, taken) if taken.touches(chunk.at) else [chunk.at]
        name = chunk.name or name_in(text, chunk.at)
        drafts.append(_Unnumbered(pieces, chunk.kind, name, early=not part.sources))
    taken = Taken([*reserved, *(each.at for each in early)])
    for chunk in sorted([*broken, *found.evidence]):
        pieces = _left(text, chunk.at, taken) if taken.touches(chunk.at) else [chunk.at]
        quoted = chunk.quoted and pieces == [chunk.at]
        drafts.append(_Unnumbered(pieces, chunk.kind or other, chunk.name, quoted=quoted))
    return drafts + list(_divided(part, split, found.questions, other))


def _divided(
    part: Text, split: list[Chunk], questions: list[Stretch], other: str
) -> Iterator[_Unnumbered]:
    """Items for each saved mark that a split or the question cuts into. It stays as a whole."""
    text, asked = part.text, Taken(questions)
    matched, starts = Taken(each.at for each in split), [each.at[0] for each in split]
    taken = Taken([*(each.at for each in split), *questions])
    for mark, own in _undivided(part):
        inner = [each for at in own for each in matched.within(at)]
        rest = [each for at in own for each in _left(text, at, taken)]
        if any(map(asked.touches, own)) or (inner and (rest or len(inner) > len(own))):
            for at in inner:
                _, kind, name, *_ = split[bisect_right(starts, at[0]) - 1]
                name = name or name_in(text, at) or mark.name
                yield _Unnumbered(_left(text, at, asked), kind, name, mark.detail)
            yield _Unnumbered(rest, other, mark.name, mark.detail)


def _records(part: Text) -> Iterator[_Unnumbered]:
    """An item for each line of a source that is JSON Lines. The source stays, as their whole."""
    for mark, own in _undivided(part) if "}" in part.text else ():
        if len(own) == 1 and split_id(mark.id)[0] in ("system", "context"):
            for at in records_in(part.text, own[0]):
                yield _Unnumbered([at], "record", name_in(part.text, at), mark.detail, quoted=True)


def _undivided(part: Text) -> list[tuple[Source, list[Stretch]]]:
    """The sources of a text that have no items, each with its pieces."""
    marks = sorted(part.sources, key=lambda mark: nesting_order(mark, part))
    wholes = {a.id for a, b in pairwise(marks) if span_of(b, part)[0] < span_of(a, part)[1]}
    found: dict[str, tuple[Source, list[Stretch]]] = {}
    for mark in marks:
        found.setdefault(mark.id, (mark, []))[1].append(span_of(mark, part))
    return [each for source, each in found.items() if source not in wholes]


def _left(text: str, at: Stretch, taken: Taken) -> list[Stretch]:
    """What is left of a chunk that was cut into, but for a bare number such as `[1]`."""
    rest = taken.rest(text, at)
    return [each for each in rest if size(each) > 8 or not _BARE.fullmatch(text, *each)]


def _is_given(part: Text) -> bool:
    """Whether the record says that this text is a source, and it has no number yet."""
    return bool(part.sources) and split_id(part.sources[0].id)[2] is None


def _whole(part: Text, detail: str = "") -> _Unnumbered:
    """All of a text, with the kind and the name that the record gave it, if any."""
    at = (0, len(part.text))
    kind, name = (part.sources[0].id, part.sources[0].name) if part.sources else ("", "")
    return _Unnumbered([at], kind, name[:LONGEST_NAME] or name_in(part.text, at), detail)


def _is_new_media(part: Part) -> TypeGuard[Opaque]:
    return isinstance(part, Opaque) and part.kind == "media" and not part.source


def _has_dropped(part: Text) -> bool:
    """Whether this is a fork's text, with the placeholder where a source was."""
    return any(mark.provenance == "ignored" for mark in part.sources)


def _named(part: Text, chunks: list[Chunk]) -> Text:
    """The text with a name on each source that has none, where its metadata gives one."""
    if not part.sources:
        return part
    names = {mark.id: mark.name for mark in part.sources if mark.name}
    given = {chunk.at: chunk.name for chunk in chunks}
    for mark in part.sources:
        at = span_of(mark, part)
        if not names.get(mark.id) and (
            mark.quoted or part.text.startswith("<", at[0]) or given.get(at)
        ):
            names[mark.id] = given.get(at) or name_in(part.text, at)
    if all(mark.name == names.get(mark.id, "") for mark in part.sources):
        return part
    marks = (replace(mark, name=names.get(mark.id, "")) for mark in part.sources)
    return replace(part, sources=tuple(marks))


def _spelt(call: ToolCall, folder: str) -> str:
    """A call as a result's name: `read_file(path=notes.md)`."""
    arguments = embedded(call.arguments)
    if isinstance(arguments, dict):
        written = ", ".join(f"{name}={value}"[:LONGEST_NAME] for name, value in arguments.items())
    else:
        written = call.arguments
    written = within(folder, " ".join(written[: 2 * LONGEST_NAME].split()))
    if len(written) > 100:
        # The checksum keeps apart two long calls that begin alike.
        written = f"{written[:90]}… {zlib.crc32(call.arguments.encode()):08x}"
    return "".join(filter(str.isprintable, call.name)) + f"({written})"


def _attached(part: Opaque) -> _Unnumbered:
    """An attachment as a source of its kind, named by its title."""
    written = word(part.data, "type")
    kind = next((each for each in ("image", "audio", "video") if each in written), "document")
    title = word(part.data, "title", "filename", "file/filename")
    return _Unnumbered([], kind, title[:LONGEST_NAME])
