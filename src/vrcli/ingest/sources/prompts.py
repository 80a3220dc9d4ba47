"""A prompt taken apart into its question, its instructions and its evidence.

The question and the instructions are known by their place and shape, and all else is evidence.
The manual's "Sources" section states the rules that this follows.
"""

import re
from dataclasses import dataclass

from vrcli.ingest.sources.chunks import HEADING, RULE, chunks_in, name_in, opens_chunk, values_in
from vrcli.ingest.sources.instructions import PREFIX, AnswerForm, sentences, templates_in
from vrcli.ingest.sources.lists import fields_in
from vrcli.ingest.sources.questions import LABEL, SHORT, is_question_tag, question_in, statements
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

_FENCE = re.compile(r"""^[ \t]*+(([-=_*#~])\2{3,}+|```|\"\"\")\w*+[ \t\r]*+$""", re.MULTILINE)
_ONE_QUESTION = re.compile(r"[^\W_][^\n<.:\uff1a]*\?")
"""The commonest message of all, which has no room for anything else."""
_PHRASE = 25
"""A block in mid-sentence that is shorter than this only marks some of its words."""
_PAGE = {*LAYOUT, "html", "head", "body", "title", "table"}
_INTRODUCES = re.compile(r"[:\uff1a][ \t]++(?=\S)|\uff1a(?=\S)")
_BOUNDS = re.compile(rf"\n(?:[ \t\r]*+\n)++|{RULE.pattern}", re.MULTILINE)


@dataclass(frozen=True)
class Prompt:
    """What a prompt holds besides the blocks that were known already."""

    question: Stretch | None
    evidence: list[Chunk]


def read_user(text: str, blocks: list[Chunk], form: AnswerForm) -> Prompt:
    """The question and the evidence in what a user sent, around the `blocks` that are known."""
    if not blocks and len(text) <= SHORT and _ONE_QUESTION.fullmatch(text):
        return Prompt((0, len(text)), [])
    if not blocks and (record := _as_record(text)):
        return record
    layout = _Layout(text, blocks)
    question = layout.question(form)
    if question == trimmed(text, 0, len(text)):
        return Prompt(question, [])
    layout.keep_frame(form)
    evidence = layout.evidence(bullets=True)
    drawn = [each.at for each in layout.fences if text[each.at[0]] not in '`"']
    runs_on = drawn and evidence and evidence[-1].at[0] > drawn[-1][1] and not evidence[0].bounded
    if runs_on or (layout.fences and question is None):
        # The lines were drawn between chunks, or round the whole message.
        layout = _Layout(text, blocks, fenced=False)
        question = layout.question(form)
        layout.keep_frame(form)
        evidence = layout.evidence(bullets=True)
    return Prompt(question, evidence)


def read_system(
    text: str, blocks: list[Chunk], form: AnswerForm, *, first: bool, asks: bool
) -> Prompt:
    """The evidence in a system prompt. With `asks`, no user spoke, so it may hold the question."""
    layout = _Layout(text, blocks)
    question = layout.question(form, labelled_only=True) if asks else None
    if first:
        layout.keep_opening()
    layout.keep_frame(form, anywhere=True)
    return Prompt(question, layout.evidence(bullets=False))


def _as_record(text: str) -> Prompt | None:
    """A prompt that is one JSON object. A field of it may be the question."""
    fields = [(name, at) for name, at in fields_in(text) if size(at)]
    strings = [(name, at) for name, at in fields if size(at) > 2 and text[at[0]] in "\"'"]
    asking = [at for name, at in strings if is_question_tag(name.lower())]
    asking += [at for _, at in strings if size(at) <= SHORT and text[at[1] - 2] in "?\uff1f"]
    if not asking and len(fields) < 2:
        return None
    evidence = [
        chunk
        for _, at in fields
        if at not in asking[:1]
        for chunk in values_in(text, at) or [Chunk(at, quoted=True)]
    ]
    return Prompt((asking[0][0] + 1, asking[0][1] - 1) if asking else None, evidence)


class _Layout:
    """A text, and what has so far been set aside in it."""

    def __init__(self, text: str, blocks: list[Chunk], *, fenced: bool = True) -> None:
        self._text = text
        self._parted: dict[Stretch, list[Stretch]] = {}
        self._blocks = [each.at for each in blocks]
        known = Taken(self._blocks)
        self._kept = [at for at in templates_in(text) if not known.touches(at)]
        self._asked: Stretch | None = None
        """The question, with its label."""
        fences = _fences(text, Taken([*self._blocks, *self._kept])) if fenced else []
        self._enclosures = apart([*_lone_tags(text, known), *fences])
        self.fences = [each for each in self._enclosures if not each.kind]

    def _closed(self) -> list[Stretch]:
        return sorted([*self._blocks, *(each.at for each in self._enclosures)])

    def _loose(self) -> list[Stretch]:
        """The paragraphs that nothing encloses, and that have not been set aside."""
        gaps = between(self._text, [*self._closed(), *self._kept])
        for gap in gaps:
            if gap not in self._parted:
                self._parted[gap] = parted(self._text, gap, _BOUNDS)
        return [each for gap in gaps for each in self._parted[gap]]

    def question(self, form: AnswerForm, *, labelled_only: bool = False) -> Stretch | None:
        """Find the question, and set it aside with whatever else might be the question."""
        text, loose = self._text, self._loose()
        tags = [each for each in tagged(text) if is_question_tag(each.kind)]
        outermost = set(self._closed())
        tags = [each for each in tags if each.at in outermost]
        found = None
        if not tags:
            found = question_in(text, loose, self._closed(), form, labelled_only=labelled_only)
        if not (tags or labelled_only or (found and found.sure)):
            lone = [each for each in self._enclosures if each.kind]
            tags = [each for each in lone if self._is_asking(each)]
            # With nothing else in the message, one short block is what the user wants done.
            alone = not loose and len(lone) == len(outermost) == 1
            tags = tags or [each for each in lone if alone and size(each.at) <= SHORT]
        if tags:
            self._enclosures = [each for each in self._enclosures if each.at != tags[-1].at]
            self._asked = tags[-1].at
            self._kept.append(self._asked)
            return trimmed(text, *inside(text, tags[-1]))
        if found is None:
            return None
        self._asked = found.whole
        self._kept += [found.whole, *found.rivals]
        return found.at

    def _is_asking(self, block: Chunk) -> bool:
        said = self._text[slice(*inside(self._text, block))].strip()
        return len(said) <= SHORT and "\n" not in said and said.endswith(("?", "\uff1f"))

    def keep_opening(self) -> None:
        """Set aside a system prompt's first line, up to any colon that introduces something."""
        text, loose = self._text, self._loose()
        if not loose or opens_chunk(text, loose[0]) or values_in(text, loose[0]):
            return
        if text[: loose[0][0]].strip() and not text.startswith(PREFIX):
            return
        line = statements(text, loose[0])[0]
        if text.startswith("#", line[0]):
            # A heading says nothing until the line under it.
            under = [each for at in loose[:2] for each in statements(text, at)][1:2]
            self._kept.append(line)
            if not under or LABEL.fullmatch(text, *line) or text.count(" ", *line) < 2:
                return
            line = under[0]
        line = sentences(text, line)[0] if size(line) > SHORT else line
        colon = _INTRODUCES.search(text, *line)
        self._kept.append((line[0], colon.end()) if colon else line)

    def keep_frame(self, form: AnswerForm, *, anywhere: bool = False) -> None:
        """Set aside the lines around the evidence, and those that give the answer's form."""
        text, loose = self._text, self._loose()
        cue = statements(text, loose[-1])[-1] if loose else (0, 0)
        if LABEL.fullmatch(text, *cue) and not text[cue[1] :].strip():
            self._kept.append(cue)
        if not anywhere:
            self._keep_introduction()
        edges = loose if anywhere else [*loose[:1], *loose[-2:]]
        said = [each for at in edges if not opens_chunk(text, at) for each in sentences(text, at)]
        forms = [at for at in said if size(at) <= SHORT and form.is_in(text[slice(*at)])]
        if anywhere and not forms and not any(form.is_in(text[slice(*at)]) for at in self._kept):
            tags = [inside(text, each) for each in self._enclosures if each.kind]
            said = [each for at in tags for each in sentences(text, at)]
            forms = [at for at in said if size(at) <= SHORT and form.is_in(text[slice(*at)])][:1]
        self._keep_closing()
        self._kept += forms

    def _keep_closing(self) -> None:
        """Set aside one last line after enclosed evidence, which closes its author's frame."""
        text, closed, asked = self._text, self._closed(), self._asked
        after = [at for at in self._loose() if closed and at[0] >= closed[-1][1]]
        if len(after) != 1 or not _is_line(text, after[0]) or opens_chunk(text, after[0]):
            return
        line = after[0]
        if _is_field(text, line):
            return
        if asked is None or closed[-1][1] <= asked[0] < line[0]:
            self._kept.append(line)
        elif line[1] <= asked[0]:
            # Before the question, it must lead straight into the question's label or tag.
            breaks = text.count("\n", line[1], asked[0])
            labelled = breaks == 1 and self.fences and LABEL.match(text, *asked)
            if labelled or (not breaks and text[asked[0]] == "<"):
                self._kept.append(line)

    def _keep_introduction(self) -> None:
        """Set aside a user's first lines, if what comes straight after is marked as evidence."""
        text, loose, closed = self._text, self._loose(), self._closed()
        if not loose or text[: loose[0][0]].strip() or opens_chunk(text, loose[0]):
            return
        lines = [each for at in loose[:2] for each in statements(text, at)]
        for count, line in enumerate(lines[:4]):
            if line[1] - lines[0][0] > SHORT or line[1] > loose[0][1]:
                return
            if _is_field(text, line):
                self._kept += [(lines[0][0], lines[count - 1][1])] if count else []
                return
            following = lines[count + 1] if count + 1 < len(lines) else (len(text), len(text))
            fields = self._asked and LABEL.match(text, *self._asked)
            if (
                text.endswith((":", "\uff1a"), *line)
                or (closed and line[1] <= closed[0][0] < following[0])
                or opens_chunk(text, (following[0], len(text)))
                or LABEL.fullmatch(text, *following)
                or (fields and LABEL.match(text, *following))
            ):
                self._kept.append((lines[0][0], line[1]))
                return

    def evidence(self, *, bullets: bool) -> list[Chunk]:
        """Everything that is left, as chunks."""
        text, found = self._text, list[Chunk]()
        aside = Taken([*self._blocks, *self._kept])
        for gap in between(text, [*self._closed(), *self._kept]):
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
        and (each.at[0] < headed or is_question_tag(each.kind))
        and not (in_a_sentence(text, each.at[0]) and size(inside(text, each)) < _PHRASE)
    ]


def _fences(text: str, known: Taken) -> list[Chunk]:
    """What lies between the first line drawn across a text and the last one like it."""
    drawn = [each for each in _FENCE.finditer(text) if not known.touches(each.span())]
    alike = [each for each in drawn if each[1] == drawn[0][1]]
    if alike and alike[0][1] in ("```", '"""'):
        pairs = list(zip(alike[::2], alike[1::2], strict=False))
    else:
        # Three or more lines are between chunks, unless the chunks have marks of their own.
        marked = len(alike) > 2 and opens_chunk(text, (alike[0].end() + 1, len(text)))
        pairs = [(alike[0], alike[-1])] if len(alike) == 2 or marked else []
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


def _is_line(text: str, at: Stretch) -> bool:
    return size(at) <= SHORT and text.find("\n", *at) < 0


def _is_field(text: str, line: Stretch) -> bool:
    """Whether a line is a label and its value, as `Tier: Gold` is, and so may be data."""
    return bool(LABEL.match(text, *line)) and not text.endswith((":", "\uff1a", "**"), *line)
