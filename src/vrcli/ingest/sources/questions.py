"""Where a message has its question, by its label, its question mark or its place."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from vrcli.ingest.sources.chunks import HEADING, opens_chunk, values_in
from vrcli.ingest.sources.stretches import Stretch, Taken, parted, size, trimmed
from vrcli.reading.sentences import prose_spans

SHORT = 600
"""Text longer than this is more than a question or a line of instructions."""
MARKER = re.compile(
    r"^[\[<{]{1,3}+ ?([#*=|~]{1,4}+) ?(\w{1,60}+) ?\1 ?[\]>}]{1,3}+(?=[ \t\r]*+$)", re.MULTILINE
)
"""A line that only names the field under it, as `[[ ## notes ## ]]` and `<|notes|>` do."""
LABEL = re.compile(
    r"[#* ]{0,6}+[^\W\d][\w'-]{0,24}+(?: [^\W\d][\w'-]{0,24}+){0,2}+\**+(?::\**+(?!\S)|\uff1a)"
)
"""Up to three words and a colon, as in `Context:`."""
ASKING = re.compile(r"(?:(?:user|user's|original|customer)[ _-])?(?:question|query)", re.IGNORECASE)
"""The name of a tag, field or label that holds the question."""
ENDS_ASKING = re.compile(r"[?\uff1f\u061f][\"')*”]*+\Z")

_LABELLED = re.compile(
    rf"(?:^[ \t#*]*+|(?<=[.!?] )){ASKING.pattern}\**+(?::\**+|[ \t\r]*+$)|^[ \t]*+Q:",
    re.IGNORECASE | re.MULTILINE,
)
_CONTEXT = re.compile(r"context:", re.IGNORECASE)
_ANSWERED = re.compile(r"\s*+\**+(?:answer|a):\**+[ \t]*+\S", re.IGNORECASE)
_ASKS = re.compile(r"[?\u061f](?![\w=&])|\uff1f")
_LINE = re.compile(r"(?<=[.!?:])[ \t\r]*+\n|\n(?![ \t]*+[a-z])")
"""The end of a line, unless it was only wrapped."""
_OPTION = re.compile(r"\(?[A-Ha-h][.)] ")


class Question(NamedTuple):
    """Where a question is in its prompt."""

    at: Stretch
    aside: list[Stretch]
    """What is no source: the question with its label, then whatever else could be it."""
    plain: bool = True
    """Its label or its question mark leaves no doubt."""


def statements(text: str, at: Stretch) -> list[Stretch]:
    """A paragraph's lines, with those that were wrapped put together again."""
    return parted(text, at, _LINE) or [at]


def sentences(text: str, at: Stretch) -> list[Stretch]:
    """A stretch's sentences. None runs over the end of a line."""
    lines = re.compile(r"\S.*").finditer(text, *at)
    return [
        (line.start() + start, line.start() + stop)
        for line in lines
        for start, stop in [*prose_spans(line[0])] or [(0, len(line[0].rstrip()))]
    ]


def is_short_question(text: str, at: Stretch) -> bool:
    """Whether a stretch is short, and ends in a question mark."""
    return size(at) <= SHORT and bool(ENDS_ASKING.search(text, *at))


def by_label(text: str, paragraphs: list[Stretch], closed: int = 0) -> Question | None:
    """What follows `Question:` or `Query:`. One that has its answer is an example or a FAQ.

    `closed` is where the last tagged or fenced evidence ends, if there is any.
    """
    found = list(_after_labels(text, paragraphs, closed))
    if not found:
        return None
    marked = [each for each in found if _ASKS.search(text, *each[1].at)]
    index, question = found[-1] if found[-1][0] >= len(paragraphs) - 2 else (marked or found)[0]
    at, whole, last = question.at, question.aside[0], paragraphs[-1]
    if at[1] < last[0] and is_short_question(text, last):
        return None if index > 1 or len(found) > 1 else Question(at, [whole, last], plain=False)
    if len(found) == 2:
        # One may only show the format, as in a ReAct prompt, and nothing says which.
        return Question(at, [whole, *(statements(text, each.aside[0])[0] for _, each in found)])
    # Between the evidence and the cue to answer, a question may have several paragraphs.
    *rest, cue = statements(text, (at[1], last[1]))
    goes_on = rest and 0 < closed <= whole[0] and not any(LABEL.match(text, *each) for each in rest)
    if goes_on and LABEL.fullmatch(text, *cue):
        return Question((at[0], rest[-1][1]), [(whole[0], rest[-1][1])])
    return question


def _after_labels(
    text: str, paragraphs: list[Stretch], closed: int
) -> Iterator[tuple[int, Question]]:
    """Each labelled question that has no answer yet, with the index of its label's paragraph."""
    for index, (start, stop) in enumerate(paragraphs):
        matches = _LABELLED.finditer(text[start:stop])
        labels = [(start + each.start(), start + each.end()) for each in matches]
        for label, (end, _) in pairwise([*labels, (stop, stop)]):
            at = trimmed(text, label[1], end)
            if label[1] == stop and index + 1 < len(paragraphs):
                at = paragraphs[index + 1]
            at = _first_field(text, at, opens=not (index or closed))
            if size(at) and not _ANSWERED.match(text, at[1]):
                yield index, Question(at, [(label[0], at[1])])


def _first_field(text: str, at: Stretch, *, opens: bool) -> Stretch:
    """A stretch up to its next label or chunk. If it `opens` the prompt, only while it asks."""
    first, *more = statements(text, at)
    finished = opens and ENDS_ASKING.search(text, *first)
    for line in more:
        labelled = LABEL.match(text, *line) or opens_chunk(text, line)
        if labelled or (finished and not _goes_on(text, line)):
            return trimmed(text, at[0], line[0])
    return at


def by_place(
    text: str, paragraphs: list[Stretch], gives_form: Callable[[str], bool], *, closed: bool
) -> Question | None:
    """The line near an end of the prompt that has a question mark, or else both its ends.

    With `closed`, the prompt has tagged or fenced evidence besides these paragraphs.
    """

    def may_ask(line: Stretch) -> bool:
        if LABEL.fullmatch(text, *line) or opens_chunk(text, line) or values_in(text, line):
            return False
        if _CONTEXT.match(text, *line):
            return bool(ENDS_ASKING.search(text, *line))
        said = (text[slice(*each)] for each in sentences(text, line))
        frames = HEADING.match(text, *line) or (size(line) <= SHORT and all(map(gives_form, said)))
        return not frames or bool(_ASKS.search(text, *line))

    ends = paragraphs if len(paragraphs) < 4 else [paragraphs[0], *paragraphs[-2:]]
    edges = [statements(text, at) for at in ends if len(ends) == 1 or not values_in(text, at)]
    if not edges:
        return None
    kept = [lines for each in edges if (lines := list(filter(may_ask, each)))]
    # One line that asks is no chunk, though it opens like one: "Order 5. Why?"
    alone = not closed and len(ends) == len(edges[0]) == 1 and is_short_question(text, ends[0])
    kept = kept or [lines for lines in edges if alone or not opens_chunk(text, lines[0])]
    return (_with_mark(text, kept) or _both_ends(text, kept, closed=closed)) if kept else None


def _with_mark(text: str, paragraphs: list[list[Stretch]]) -> Question | None:
    """The run of lines that ask, nearest an end of the prompt."""
    first, last = paragraphs[0], paragraphs[-1]
    ends = [(last, last[-1]), (first, first[0])]
    inner = [(first, first[-1]), *((last, line) for line in last[-2:-12:-1])]
    inner += [(lines, lines[0]) for lines in paragraphs[-2:-1] if len(lines) == 1]
    asking = [each for each in ends if ENDS_ASKING.search(text, *each[1])]
    asking += [each for each in (*ends, *inner) if _ASKS.search(text, *each[1])]
    if not asking:
        return None
    at = _run_around(text, *asking[0])
    others = [end for _, end in ends if _ASKS.search(text, *end) and not LABEL.match(text, *end)]
    # With a question in the middle, the last line may be what the user really wants.
    others = others if asking[0] in (*ends, inner[0]) else last[-1:]
    others = [each for each in others if size(each) <= SHORT and not Taken([at]).touches(each)]
    return Question(at, [at, *others], plain=not others)


def _run_around(text: str, lines: list[Stretch], line: Stretch) -> Stretch:
    """A line that asks, with those beside it that belong to it, and less any evidence in it."""
    begin = end = lines.index(line)
    while begin and ENDS_ASKING.search(text, *lines[begin - 1]):
        begin -= 1
    while end + 1 < len(lines) and _goes_on(text, lines[end + 1]):
        end += 1
    at = (lines[begin][0], lines[end][1])
    if size(at) <= SHORT and not LABEL.match(text, *at):
        return at
    said = groupby(sentences(text, at), lambda each: bool(_ASKS.search(text, *each)))
    runs = [(run[0][0], run[-1][1]) for asks, group in said if asks and (run := list(group))]
    runs = runs or [at]
    return runs[0] if runs[0][0] == at[0] and runs[-1][1] < at[1] else runs[-1]


def _goes_on(text: str, line: Stretch) -> bool:
    """Whether a line belongs to the question above it, as a lettered option or a further one."""
    return bool(_OPTION.match(text, *line) or ENDS_ASKING.search(text, *line))


def _both_ends(text: str, paragraphs: list[list[Stretch]], *, closed: bool) -> Question:
    """The first and the last line, where they stand by themselves."""
    first, last = paragraphs[0][0], paragraphs[-1][-1]
    ends = [last] if size(last) <= SHORT and 1 in (len(paragraphs), len(paragraphs[-1])) else []
    if size(first) > SHORT:
        opening, *more = sentences(text, first)
        colon = text.find(": ", *opening)
        ends = more[-1:] if first == last and colon < 0 else ends
        first = (opening[0], colon + 1) if colon > 0 else opening
    # What follows a label such as `Documents:` is not what the user wants done.
    if not ends or (size(first) <= SHORT and (closed or not text[: first[0]].strip())):
        ends.insert(0 if text.endswith(":", *first) else len(ends), first)
    return Question(ends[0], ends, plain=False)
