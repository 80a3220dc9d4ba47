"""Which part of a user's message is the question, and which messages ask nothing at all."""

import re
from dataclasses import dataclass

from vrcli.ingest.sources.chunks import opens_chunk, values_in
from vrcli.ingest.sources.instructions import AnswerForm, sentences
from vrcli.ingest.sources.stretches import Stretch, parted, size, trimmed
from vrcli.records import replace

SHORT = 600
"""Text longer than this is more than a question or a line of instructions."""
LABEL = re.compile(
    r"[#* ]{0,6}+[^\W\d][\w'-]{0,24}+(?: [^\W\d][\w'-]{0,24}+){0,2}+\**+(?::\**+(?!\S)|\uff1a)"
)
"""Up to three words and a colon, as in `Context:`."""

_ASKING = r"(?:(?:user|user's|original|customer)[ _])?(?:question|query)"
_LABELLED = re.compile(
    rf"(?:^[ \t#*]*+|(?<=[.!?] )){_ASKING}\**+(?::\**+|[ \t\r]*+$)"
    r"|^[ \t]*+Q:|^(?:问题|質問)[:\uff1a]",
    re.IGNORECASE | re.MULTILINE,
)
_CONTEXT = re.compile(r"context:", re.IGNORECASE)
_TAGGED = re.compile(rf"<{_ASKING}>", re.IGNORECASE)
_ANSWERED = re.compile(r"\s*+\**+(?:answer|a):\**+[ \t]*+\S", re.IGNORECASE)
_ENDS_ASKING = re.compile(r"[?\uff1f\u061f][\"')*”]*+\Z")
_ASKS = re.compile(r"[?\u061f](?![\w=&])|\uff1f")
_LINE = re.compile(r"(?<=[.!?:])[ \t\r]*+\n|\n(?![ \t]*+[a-z])")
"""The end of a line, unless it was only wrapped."""
_OPTION = re.compile(r"\(?[A-Ha-h][.)] ")
_ACTION = re.compile(r"^(?:Action(?: Input| \d+)?: \S.*+|[\w.]++\(.*\))\s*+\Z", re.MULTILINE)
_OBSERVATION = re.compile(r"\s*+Observation(?: \d++)?:", re.IGNORECASE)


@dataclass(frozen=True)
class Question:
    """Where a question is in its prompt."""

    at: Stretch
    whole: Stretch
    """With its label."""
    sure: bool = True
    """It has a label or a question mark."""
    rivals: tuple[Stretch, ...] = ()
    """What could as well be the question, and so must not be dropped either."""


def is_question_tag(name: str) -> bool:
    """Whether a tag is one that templates put the question in."""
    return re.fullmatch(_ASKING, name.replace("-", "_")) is not None


def statements(text: str, at: Stretch) -> list[Stretch]:
    """A paragraph's lines, with those that were wrapped put together again."""
    return parted(text, at, _LINE) or [at]


def question_in(
    text: str, loose: list[Stretch], closed: list[Stretch], form: AnswerForm, *, labelled_only: bool
) -> Question | None:
    """The question among the `loose` paragraphs, which lie outside the `closed` blocks."""
    labelled = _labelled(text, loose, closed)
    if labelled or labelled_only:
        return labelled
    ends = loose if len(loose) < 4 else [loose[0], *loose[-2:]]
    edges = [statements(text, at) for at in ends if len(loose) == 1 or not values_in(text, at)]

    def only_frames(line: Stretch) -> bool:
        said = (text[slice(*each)] for each in sentences(text, line))
        gives_form = size(line) <= SHORT and all(map(form.is_in, said))
        frames = gives_form or text.startswith(("# ", "## ", "### "), *line)
        return bool(LABEL.fullmatch(text, *line)) or (frames and not _ASKS.search(text, *line))

    def is_evidence(line: Stretch) -> bool:
        context = _CONTEXT.match(text, *line) and not _ENDS_ASKING.search(text, *line)
        return bool(context or opens_chunk(text, line) or values_in(text, line))

    paragraphs = [
        kept
        for lines in edges
        if (kept := [at for at in lines if not (only_frames(at) or is_evidence(at))])
    ]
    if not paragraphs:
        paragraphs = [lines for lines in edges if not opens_chunk(text, lines[0])]
    if not paragraphs and not closed and len(loose) == 1 and _is_short_question(text, loose[0]):
        # A message of one line that asks is no chunk, though it opens like one: "Order 5. Why?"
        paragraphs = [lines for lines in edges if len(lines) == 1]
    if not paragraphs:
        return None
    return _with_mark(text, paragraphs) or _by_place(text, paragraphs, closed)


def _labelled(text: str, loose: list[Stretch], closed: list[Stretch]) -> Question | None:
    """What follows `Question:` or `Query:`. One that has its answer is an example or a FAQ."""
    found: list[tuple[int, Question]] = []
    for index, (start, stop) in enumerate(loose):
        begins = start - len(text[max(0, start - 40) : start].rpartition("\n")[2])
        labels = [each for each in _LABELLED.finditer(text, begins, stop) if each.end() > start]
        for label, following in zip(labels, [*labels[1:], None], strict=False):
            at = trimmed(text, label.end(), following.start() if following else stop)
            if not size(at) and not following and index + 1 < len(loose):
                at = loose[index + 1]
            first, *more = statements(text, at)
            # Unless the evidence came first, it may follow a finished question on the next line.
            finished = not (index or closed) and _ENDS_ASKING.search(text, *first)
            ends = (
                line
                for line in more
                if LABEL.match(text, *line)
                or opens_chunk(text, line)
                or (finished and not _goes_on(text, line))
            )
            at = trimmed(text, first[0], next(ends, (at[1], 0))[0])
            if size(at) and not _ANSWERED.match(text, at[1]):
                found.append((index, Question(at, (max(label.start(), start), at[1]))))
    if not found:
        return None
    marked = [each for each in found if _ASKS.search(text, *each[1].at)]
    at_end = found[-1][0] >= len(loose) - 2
    index, question = found[-1] if at_end else (marked or found)[0]
    if question.at[1] < loose[-1][0] and _is_short_question(text, loose[-1]):
        return None if index > 1 or len(found) > 1 else replace(question, rivals=(loose[-1],))
    if len(found) == 2:
        # One may only show the format, as in a ReAct prompt, and nothing says which.
        other = next(each for _, each in found if each != question)
        return replace(question, rivals=(statements(text, other.whole)[0],))
    cue = statements(text, loose[-1])[-1]
    if closed and closed[-1][1] <= question.whole[0] and LABEL.fullmatch(text, *cue):
        # Between the evidence and the cue to answer, a question may have several paragraphs.
        rest = parted(text, (question.at[1], cue[0]), _LINE)
        if rest and not any(LABEL.match(text, *line) for line in rest):
            return Question((question.at[0], rest[-1][1]), (question.whole[0], rest[-1][1]))
    return question


def _is_short_question(text: str, at: Stretch) -> bool:
    return size(at) <= SHORT and bool(_ENDS_ASKING.search(text, *at))


def _with_mark(text: str, paragraphs: list[list[Stretch]]) -> Question | None:
    """The line with a question mark that is nearest an end of the prompt."""
    first, last = paragraphs[0], paragraphs[-1]
    places = [(last, len(last) - 1), (first, 0), (first, len(first) - 1)]
    places += [(last, index) for index in range(len(last) - 2, max(len(last) - 12, -1), -1)]
    places += [(lines, 0) for lines in paragraphs[-2:-1] if len(lines) == 1]
    asking = [
        (lines, index)
        for pattern, among in ((_ENDS_ASKING, places[:2]), (_ASKS, places))
        for lines, index in among
        if pattern.search(text, *lines[index])
    ]
    if not asking:
        return None
    lines, begin = asking[0]
    end = begin
    while begin and _ENDS_ASKING.search(text, *lines[begin - 1]):
        begin -= 1
    while end + 1 < len(lines) and _goes_on(text, lines[end + 1]):
        end += 1
    at = (lines[begin][0], lines[end][1])
    if size(at) > SHORT or LABEL.match(text, *at):
        at = _asking_sentences(text, at)
    rivals = [lines[index] for lines, index in asking if (lines, index) in places[:2]]
    rivals = [each for each in rivals if not LABEL.match(text, *each)]
    rivals = [each for each in rivals if size(each) <= SHORT and not each[0] < at[1] <= each[1]]
    if not text[at[1] :].strip() or asking[0] in places[:3]:
        return Question(at, at, rivals=tuple(rivals))
    # With a question in the middle, the last line may be what the user really wants.
    return Question(at, at, rivals=tuple(each for each in last[-1:] if size(each) <= SHORT))


def _goes_on(text: str, line: Stretch) -> bool:
    """Whether a line belongs to the question above it, as a lettered option or a further one."""
    return bool(_OPTION.match(text, *line) or _ENDS_ASKING.search(text, *line))


def _asking_sentences(text: str, at: Stretch) -> Stretch:
    """The run of sentences that ask, where one line holds evidence as well."""
    said = sentences(text, at)
    asks = [bool(_ASKS.search(text, *each)) for each in said]
    begin = end = 0 if asks[0] and not asks[-1] else max(i for i, ask in enumerate(asks) if ask)
    while begin and asks[begin - 1]:
        begin -= 1
    while end + 1 < len(said) and asks[end + 1]:
        end += 1
    return said[begin][0], said[end][1]


def _by_place(text: str, paragraphs: list[list[Stretch]], closed: list[Stretch]) -> Question:
    """With no label and no question mark, the request is at one end. Both ends are kept."""
    first, last = paragraphs[0][0], paragraphs[-1][-1]
    # The last line of a longer paragraph is the end of a chunk, and no request.
    last_stands = size(last) <= SHORT and (len(paragraphs[-1]) == 1 or len(paragraphs) == 1)
    if size(first) > SHORT:
        opening = sentences(text, first)[0]
        if (colon := text.find(": ", *opening)) > 0:
            opening = (opening[0], colon + 1)
        elif first == last:
            last, last_stands = sentences(text, last)[-1], True
        first = opening
    # What follows a label such as `Documents:` is not what the user wants done.
    first_stands = size(first) <= SHORT and (bool(closed) or not text[: first[0]].strip())
    if closed and closed[-1][1] <= last[0]:
        at_end = size(last) <= SHORT
    else:
        leads = text.endswith(":", *first) or (first_stands and size(last) > 2 * size(first) + 80)
        at_end = last_stands and not closed and not leads
    chosen, other, stands = (last, first, first_stands) if at_end else (first, last, last_stands)
    return Question(chosen, chosen, sure=False, rivals=(other,) * stands)


def observation_in(text: str, previous: str, template: str) -> Stretch | None:
    """What a program observed, if that is what it sent as this user's message.

    `previous` is the reply before it, and `template` is the conversation's first user message.
    """
    at = trimmed(text, 0, len(text))
    if literal := _OBSERVATION.match(text):
        return trimmed(text, literal.end(), at[1])
    label = LABEL.match(text, *at)
    body = trimmed(text, label.end(), at[1]) if label else at
    if not size(at) or text[at[0] : at[0] + 8] == template.lstrip()[:8]:
        return None
    if _ACTION.search(previous[-2000:]) or previous.rstrip().endswith("PAUSE"):
        return body
    if _ENDS_ASKING.search(text, *at) or _LABELLED.search(text) or _TAGGED.search(text):
        return None
    ends = text[at[0]] + text[at[1] - 1]
    called = previous.rstrip().endswith(("```", "}", ">"))
    return body if called and (label or ends in ("<>", "{}", "[]")) else None
