"""A prompt taken apart into its question, the lines that frame it, and its sources.

This only settles what has an id. The manual's "Sources" section states the rules.
"""

import re
from typing import NamedTuple

from vrcli.ingest.sources.chunks import (
    FENCE,
    HEADING,
    RULE,
    chunks_in,
    name_in,
    opens_chunk,
    values_in,
)
from vrcli.ingest.sources.lists import fields_in
from vrcli.ingest.sources.questions import (
    ASKING,
    LABEL,
    MARKER,
    SHORT,
    Question,
    by_label,
    by_place,
    is_short_question,
    sentences,
    statements,
)
from vrcli.ingest.sources.replies import AnswerForm
from vrcli.ingest.sources.stretches import (
    Chunk,
    Stretch,
    Taken,
    apart,
    between,
    parted,
    size,
    trimmed,
)
from vrcli.ingest.sources.tags import LAYOUT, in_a_sentence, inside, tagged

_ONE_QUESTION = re.compile(r"[^\W_][^\n<.:\uff1a]*\?")
"""The commonest message of all, which has no room for anything else."""
_PHRASE = 25
"""A block in mid-sentence that is shorter than this only marks some of its words."""
_PAGE = {*LAYOUT, "html", "head", "body", "title", "table"}
_INTRODUCES = re.compile(r"[:\uff1a][ \t]++(?=\S)|\uff1a(?=\S)")
_BOUNDS = re.compile(rf"\n(?:[ \t\r]*+\n)++|{RULE.pattern}", re.MULTILINE)


class Prompt(NamedTuple):
    """What a prompt holds besides the blocks that were known already."""

    question: Question | None
    evidence: list[Chunk]


def read_user(text: str, blocks: list[Chunk], form: AnswerForm) -> Prompt:
    """The question and the evidence in what a user sent, around the `blocks` that are known."""
    if not blocks and len(text) <= SHORT and _ONE_QUESTION.fullmatch(text):
        return Prompt(Question((0, len(text)), []), [])
    if not blocks and (record := _as_record(text)):
        return record
    layout = _Layout(text, blocks, form)
    prompt = layout.as_user()
    evidence = prompt.evidence
    drawn = [each.at for each in layout.fences if text[each.at[0]] not in '`"']
    runs_on = drawn and evidence and evidence[-1].at[0] > drawn[-1][1] and not evidence[0].bounded
    if runs_on or (layout.fences and prompt.question is None):
        # The lines were drawn between chunks, or round the whole message.
        return _Layout(text, blocks, form, fenced=False).as_user()
    return prompt


def read_system(
    text: str, blocks: list[Chunk], form: AnswerForm, *, first: bool, asks: bool
) -> Prompt:
    """The evidence in a system prompt. With `asks`, no user spoke, so it may hold the question."""
    return _Layout(text, blocks, form).as_system(first=first, asks=asks)


def _as_record(text: str) -> Prompt | None:
    """A prompt that is one JSON object. A field of it may be the question."""
    fields = [(name, at) for name, at in fields_in(text) if size(at)]
    strings = [(name, at) for name, at in fields if size(at) > 2 and text[at[0]] in "\"'"]
    asking = [at for name, at in strings if ASKING.fullmatch(name)]
    asking += [at for _, at in strings if is_short_question(text, at)]
    if not asking and len(fields) < 2:
        return None
    evidence = [
        chunk
        for _, at in fields
        if at not in asking[:1]
        for chunk in values_in(text, at) or [Chunk(at, quoted=True)]
    ]
    return Prompt(Question((asking[0][0] + 1, asking[0][1] - 1), []) if asking else None, evidence)


class _Layout:
    """A text, and what has so far been set aside in it as no source."""

    def __init__(
        self, text: str, blocks: list[Chunk], form: AnswerForm, *, fenced: bool = True
    ) -> None:
        self._text, self._form = text, form
        self._blocks = [each.at for each in blocks]
        known = Taken(self._blocks)
        self._enclosures = apart([*_lone_tags(text, known), *(_fences(text, known) * fenced)])
        self.fences = [each for each in self._enclosures if not each.kind]
        closed = Taken(self._closed())
        self._markers = [each for each in MARKER.finditer(text) if not closed.touches(each.span())]
        self._aside = [each.span() for each in self._markers]
        gaps = between(text, self._closed())
        self._paragraphs = [each for gap in gaps for each in parted(text, gap, _BOUNDS)]

    def as_user(self) -> Prompt:
        """Read it as a user's message."""
        text, closed = self._text, bool(self._closed())
        found = self._labelled() or by_place(text, self._loose(), self._form.is_in, closed=closed)
        if not (found and found.plain):
            found = self._in_lone_tag() or found
        self._set_aside(found)
        self._cue()
        self._introduction(fields=bool(found and LABEL.match(text, *found.aside[0])))
        loose = self._loose()
        self._aside += [*self._forms([*loose[:1], *loose[-2:]]), *self._closing(found)]
        return Prompt(found, self._evidence(bullets=True))

    def as_system(self, *, first: bool, asks: bool) -> Prompt:
        """Read it as a system prompt, or with `first` unset as a later part of one."""
        found = self._labelled() if asks else None
        self._set_aside(found)
        if first:
            self._opening()
        self._cue()
        forms = self._forms(self._loose())
        if not (forms or self._forms(self._aside)):
            tags = [inside(self._text, each) for each in self._enclosures if each.kind]
            forms = self._forms(tags)[:1]
        self._aside += [*forms, *self._closing(found)]
        return Prompt(found, self._evidence(bullets=False))

    def _closed(self) -> list[Stretch]:
        return sorted([*self._blocks, *(each.at for each in self._enclosures)])

    def _loose(self) -> list[Stretch]:
        """The paragraphs that nothing encloses, and that have not been set aside."""
        aside = Taken(self._aside)
        return [each for at in self._paragraphs for each in aside.left(self._text, at)]

    def _labelled(self) -> Question | None:
        """The question that a tag, a field marker or a label names."""
        text, loose, closed = self._text, self._loose(), dict(self._closed())
        named = (each for each in tagged(text) if ASKING.fullmatch(each.kind))
        if tags := [each for each in named if closed.get(each.at[0]) == each.at[1]]:
            return Question(trimmed(text, *inside(text, tags[-1])), [tags[-1].at])
        markers = [each.end() for each in self._markers if ASKING.fullmatch(each[2])]
        under = [at for at in loose if markers and at[0] > markers[-1]]
        if under:
            return Question(under[0], under[:1])
        return by_label(text, loose, max(closed.values(), default=0))

    def _in_lone_tag(self) -> Question | None:
        """The last block that is one line with a question mark, or a message's only block."""
        text, alone = self._text, len(self._closed()) == 1 and not self._loose()
        for block in reversed([each for each in self._enclosures if each.kind]):
            at = trimmed(text, *inside(text, block))
            asks = is_short_question(text, at) and text.find("\n", *at) < 0
            if asks or (alone and size(block.at) <= SHORT):
                return Question(at, [block.at])
        return None

    def _set_aside(self, question: Question | None) -> None:
        if question:
            self._enclosures = [each for each in self._enclosures if each.at != question.aside[0]]
            self._aside += question.aside

    def _opening(self) -> None:
        """Set aside a system prompt's first line, up to any colon that introduces something."""
        text, loose = self._text, self._loose()
        if not _opens_with_prose(text, loose) or values_in(text, loose[0]):
            return
        line, *under = [each for at in loose[:2] for each in statements(text, at)]
        if text.startswith("#", line[0]):
            # A heading says nothing until the line under it.
            self._aside.append(line)
            if not under or LABEL.fullmatch(text, *line) or text.count(" ", *line) < 2:
                return
            line = under[0]
        line = sentences(text, line)[0] if size(line) > SHORT else line
        colon = _INTRODUCES.search(text, *line)
        self._aside.append((line[0], colon.end()) if colon else line)

    def _introduction(self, *, fields: bool) -> None:
        """Set aside a user's first lines, if what comes straight after is marked as evidence.

        With `fields`, the question has a label, so any label is such a mark.
        """
        text, loose, closed = self._text, self._loose(), self._closed()
        if not _opens_with_prose(text, loose):
            return
        lines = [each for at in loose[:2] for each in statements(text, at)]
        start = lines[0][0]
        for line, following in zip(lines[:4], [*lines[1:], (len(text), len(text))], strict=False):
            if line[1] - start > SHORT or line[1] > loose[0][1]:
                return
            if _is_field(text, line):
                self._aside.append((start, line[0]))
                return
            if (
                text.endswith((":", "\uff1a"), *line)
                or (closed and line[1] <= closed[0][0] < following[0])
                or opens_chunk(text, (following[0], len(text)))
                or (LABEL.match if fields else LABEL.fullmatch)(text, *following)
            ):
                self._aside.append((start, line[1]))
                return

    def _cue(self) -> None:
        """Set aside a label that ends the text, for the model to write after."""
        text, loose = self._text, self._loose()
        cue = statements(text, loose[-1])[-1] if loose else (0, 0)
        if LABEL.fullmatch(text, *cue) and not text[cue[1] :].strip():
            self._aside.append(cue)

    def _closing(self, question: Question | None) -> list[Stretch]:
        """The one line after enclosed evidence, if it closes its author's frame."""
        text, closed = self._text, self._closed()
        after = [at for at in self._loose() if closed and at[0] >= closed[-1][1]]
        if len(after) != 1 or size(line := after[0]) > SHORT or text.find("\n", *line) >= 0:
            return []
        if question and not closed[-1][1] <= (asked := question.aside[0])[0] < line[0]:
            # Before the question, it must lead straight into the question's label or tag.
            breaks = text.count("\n", line[1], asked[0]) if line[1] <= asked[0] else None
            labelled = breaks == 1 and self.fences and LABEL.match(text, *asked)
            after = after if labelled or (breaks == 0 and text[asked[0]] == "<") else []
        return [] if opens_chunk(text, line) or _is_field(text, line) else after

    def _forms(self, among: list[Stretch]) -> list[Stretch]:
        """The sentences that give the answer's form."""
        text = self._text
        said = (each for at in among if not opens_chunk(text, at) for each in sentences(text, at))
        return [at for at in said if size(at) <= SHORT and self._form.is_in(text[slice(*at)])]

    def _evidence(self, *, bullets: bool) -> list[Chunk]:
        """Everything that is left, as chunks."""
        text, found = self._text, list[Chunk]()
        aside = Taken([*self._blocks, *self._aside])
        for gap in between(text, [*self._closed(), *self._aside]):
            found += chunks_in(text, _unlabelled(text, gap), bullets=bullets)
        for each in self._enclosures:
            within = inside(text, each) if each.kind else _fenced(text, each.at)
            gaps = aside.rest(text, within)
            inner = [chunk for gap in gaps for chunk in chunks_in(text, gap, bullets=bullets)]
            if each.kind and len(inner) == 1 and not aside.touches(within):
                inner = [each._replace(name=name_in(text, each.at))]
            found += [chunk._replace(kind=each.kind) for chunk in inner]
        return sorted(found)


def _lone_tags(text: str, known: Taken) -> list[Chunk]:
    """The other tagged blocks, but for markup in a sentence, a page or a chunk with a header."""
    blocks = apart(each for each in tagged(text) if not known.touches((each.at[0], each.at[0] + 1)))
    if not blocks:
        return []
    outside = between(text, (each.at for each in blocks))
    paragraphs = (each for gap in outside for each in parted(text, gap, _BOUNDS))
    headed = next((at[0] for at in paragraphs if opens_chunk(text, at)), len(text))
    return [
        each
        for each in blocks
        if each.kind not in _PAGE
        and (each.at[0] < headed or ASKING.fullmatch(each.kind))
        and not (in_a_sentence(text, each.at[0]) and size(inside(text, each)) < _PHRASE)
    ]


def _fences(text: str, known: Taken) -> list[Chunk]:
    """What lies between the lines that are drawn across a text like its first one."""
    drawn = [each for each in FENCE.finditer(text) if not known.touches(each.span())]
    alike = [each for each in drawn if each[1] == drawn[0][1]]
    after = [trimmed(text, each.end(), each.end() + SHORT) for each in alike]
    labels = [label[0] if (label := LABEL.match(text, *at)) else "" for at in after]
    # In a prompt with worked examples, the same label follows every second line.
    repeated = len(set(labels[1::2])) == 1 and labels[-1] not in ("", *labels[::2])
    if repeated or (alike and alike[0][1] in ("```", '"""')):
        pairs = list(zip(alike[::2], alike[1::2], strict=False))
    else:
        # Lines are between chunks if one follows each, or if there are many and no marks.
        opens = [opens_chunk(text, at) for at in after]
        encloses = (len(alike) == 2 or (len(alike) > 2 and opens[0])) and not all(opens)
        pairs = [(alike[0], alike[-1])] if encloses else []
    return [Chunk((first.start(), last.end())) for first, last in pairs]


def _fenced(text: str, at: Stretch) -> Stretch:
    return text.index("\n", *at), text.rindex("\n", *at)


def _unlabelled(text: str, at: Stretch) -> Stretch:
    """A stretch without the label that introduces it, such as `Context:`."""
    if (heading := HEADING.match(text, *at)) and not opens_chunk(text, at):
        rest = trimmed(text, heading.end(), at[1])
        under = chunks_in(text, rest, bullets=True)
        return rest if under and under[0].bounded else at
    label = LABEL.match(text, *at)
    if not label:
        return at
    rest = trimmed(text, label.end(), at[1])
    if opens_chunk(text, at) and not (LABEL.match(text, *rest) and opens_chunk(text, rest)):
        return at
    recurs = text.find("\n" + label[0].strip(), label.end(), at[1]) >= 0
    return at if recurs else rest


def _is_field(text: str, line: Stretch) -> bool:
    """Whether a line is a label and its value, as `Tier: Gold` is, and so may be data."""
    return bool(LABEL.match(text, *line)) and not text.endswith((":", "\uff1a", "**"), *line)


def _opens_with_prose(text: str, loose: list[Stretch]) -> bool:
    return bool(loose) and not text[: loose[0][0]].strip() and not opens_chunk(text, loose[0])
