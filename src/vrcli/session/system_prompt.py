"""A request's system prompt: as a file to edit, and with a new text in its place."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from vrcli.errors import UsageError
from vrcli.records import replace
from vrcli.session.messages import Message, Source, Text
from vrcli.session.schema import SystemPrompt
from vrcli.session.turn import RecordedTurn, nesting_order, span_of, split_id

LONGEST_PLAIN = 300
"""Characters. An edit may take out this much prose without it being a document."""
DOCUMENTS, NO_DOCUMENTS, QUESTION = "{{documents}}", "{{no documents}}", "{{question}}"
_MARKER = re.compile(
    r"\{\{ *(?:(question)|(no) documents|documents(?: from ([^\s{}]+)\[(\d{1,9})\])?) *\}\}",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"\[\d+\]|[^\W\d]+ \d+:")
_NEARBY = 2000
"""How far from a source its own tags are looked for."""
_CLOSING = re.compile(r"(?:\s*+</\w[^<>]*+>)*+")
# Matched on reversed text, since a search for a run that ends at the source is quadratic.
_OPENING = re.compile(r"(?:\s*+>[^<>]*\w<)*+")


class WouldLose(UsageError):
    """A new system prompt would leave out the old one's documents or question."""


class _Framed(NamedTuple):
    """A source of the prompt with the tags around it. Its marks, the whole's first, are in it."""

    text: str
    marks: list[Source]
    gap: str
    """What stands between it and the source before."""

    @property
    def said(self) -> str:
        return self.text[slice(*self.marks[0].span or (0, 0))]

    @property
    def kind(self) -> str:
        return split_id(self.marks[0].id)[0]

    @property
    def set_apart(self) -> bool:
        """Whether a name, a tag, a number or JSON tells it from the prompt's own prose."""
        mark = self.marks[0]
        return bool(mark.name or mark.quoted or self.kind != "system" or _NUMBERED.match(self.said))


def prompt_places(messages: Sequence[Message]) -> list[int]:
    """The positions of the first run of system messages. Later ones belong to the conversation."""
    first = next((at for at, each in enumerate(messages) if each.role == "system"), len(messages))
    return list(takewhile(lambda at: messages[at].role == "system", range(first, len(messages))))


def prompt_text(recorded: RecordedTurn) -> str:
    """All the text of a turn's system prompt."""
    return "\n\n".join(part.text for part in _texts(recorded.request.messages))


class OldPrompt:
    """A turn's system prompt, which fills in the markers of a new one."""

    def __init__(self, recorded: RecordedTurn) -> None:
        messages, self._text = recorded.request.messages, prompt_text(recorded)
        self._blocks = [each for part in _texts(messages) for each in _blocks(part)]
        # The question is the prompt's own only if no user spoke.
        spoke = any(each.role == "user" for each in messages)
        self._asked, self._question = not spoke, recorded.question

    def to_edit(self) -> str:
        """Its text, with markers for what differs from one conversation to the next."""
        text, named = self._text, [each for each in self._blocks if each.marks[0].name]
        text = text.replace(self._joined(named), DOCUMENTS, 1) if named else text
        before, found, after = text.rpartition(self._question or "\0")
        return before + QUESTION + after if found and self._asked else text

    def filled(self, text: str) -> tuple[str, dict[str, str] | None]:
        """What to send for a new prompt. Raises `WouldLose` if it seems to forget something.

        Unless a marker settles what the documents are, it also gives the old prompt's sources,
        each under the marker that would keep it.
        """
        settled = False

        def fill(marker: re.Match[str]) -> str:
            nonlocal settled
            asks, none, kind, number = marker.groups()
            if asks:
                return self._question
            alike = [each for each in self._blocks if each.kind == kind][int(number or 1) - 1 :]
            kept = [] if none else alike if kind else self._documents(text)
            kinds = {each.kind: self._marker(each) for each in reversed(kept)}
            if len(kinds) > 1 and not kept[0].marks[0].name:
                raise UsageError(
                    f"{DOCUMENTS} could stand for several parts of the old system prompt, and "
                    f"some may be its rules. Put {' or '.join(sorted(kinds.values()))} in its "
                    "place. Nothing was sent."
                )
            settled = settled or bool(none or kept)
            return self._joined([each for each in kept if each.said not in text])

        if not (sent := _MARKER.sub(fill, text).strip()):
            raise UsageError("The new system prompt has only markers. Write its instructions too.")
        if self._asked and self._question not in sent:
            raise WouldLose(
                "The question is in the old system prompt, and the new one would lose it. "
                f"Put {QUESTION} where it belongs."
            )
        if settled:
            return sent, None
        gone = [each for each in self._blocks if each.said not in sent]
        lines = (line for each in gone for line in each.said.splitlines() if line not in sent)
        documents = self._documents(text)
        # A list that is partly written out was edited by hand, as numbered rules are.
        edited = {each.kind for each in documents if each not in gone and not each.marks[0].name}
        lost = [each for each in documents if each in gone and each.kind not in edited]
        # Prose may be rules or documents. Few edits of rules take out more than they leave.
        if lost or sum(map(len, lines)) > max(len(sent), LONGEST_PLAIN):
            raise losing(DOCUMENTS if lost else self._marker(gone[0]), (lost or gone)[0].said)
        return sent, {self._marker(each): each.said for each in self._blocks}

    def _documents(self, text: str) -> list[_Framed]:
        """The named sources, or else all set apart. A tag that `text` writes out is its own."""
        own = re.split(r"\{\{ *documents", text.lower())
        found = [
            each
            for each in self._blocks
            if each.set_apart
            and not any(f"<{each.kind}" in piece and f"</{each.kind}>" in piece for piece in own)
        ]
        return [each for each in found if each.marks[0].name] or found

    def _marker(self, block: _Framed) -> str:
        number = [each for each in self._blocks if each.kind == block.kind].index(block) + 1
        return f"{{{{documents from {block.kind}[{number}]}}}}"

    def _joined(self, blocks: list[_Framed]) -> str:
        """The sources, parted as they were unless words stood between them."""
        gaps = (each.gap if re.fullmatch(r"\W+", each.gap) else "\n\n" for each in blocks[1:])
        return "".join(gap + each.said for gap, each in zip(["", *gaps], blocks, strict=False))


def losing(marker: str, said: str) -> WouldLose:
    """The error for a new prompt that lacks what may be documents, from `said` on."""
    return WouldLose(
        "The new system prompt is sent as written, so it would lose what may be the old one's "
        f'retrieved documents, such as "{" ".join(said.split())[:60]}". Put {marker} in it to '
        f"keep them, or {NO_DOCUMENTS} to go without. Nothing was sent."
    )


def with_prompt(messages: Sequence[Message], edit: SystemPrompt, question: str) -> Message:
    """The system message that an edit makes. A source that it quotes whole is marked there."""
    old = [messages[at] for at in prompt_places(messages)]
    texts, marks = _texts(messages), list[Source]()
    whole = unclaimed = edit.text
    for block in (each for part in texts for each in _blocks(part)):
        said, start = block.said, (block.marks[0].span or (0, 0))[0]
        if said and (at := unclaimed.find(said)) >= 0:
            unclaimed = unclaimed[:at] + "\0" * len(said) + unclaimed[at + len(said) :]
            marks += _shifted(block.marks, at - start)
        elif not edit.whole:
            marks += _shifted(block.marks, len(whole) + 2)
            whole += f"\n\n{block.text}"
    elsewhere = (whole, *(each.text for each in messages if each.role != "system"))
    lost = any(question in each.text for each in texts) and all(
        question not in t for t in elsewhere
    )
    whole += f"\n\n{question}" * (lost and not edit.whole)
    new = Text(text=whole, sources=tuple(marks), extra=texts[-1].extra if texts else {})
    others = (part for each in old for part in each.parts if not isinstance(part, Text))
    return Message(role="system", parts=(new, *others), extra=old[0].extra if old else {})


def _texts(messages: Sequence[Message]) -> list[Text]:
    parts = (part for at in prompt_places(messages) for part in messages[at].parts)
    return [part for part in parts if isinstance(part, Text)]


def _blocks(part: Text) -> Iterator[_Framed]:
    groups: list[list[Source]] = []
    for mark in sorted(part.sources, key=lambda each: nesting_order(each, part)):
        placed = replace(mark, span=span_of(mark, part))
        if groups and span_of(mark, part)[1] <= span_of(groups[-1][0], part)[1]:
            groups[-1].append(placed)
        else:
            groups.append([placed])
    spans = [span_of(group[0], part) for group in groups]
    done, last, starts = 0, 0, [start for start, _ in spans[1:]] + [len(part.text)]
    for group, (start, stop), following in zip(groups, spans, starts, strict=False):
        before = _OPENING.match(part.text[max(done, start - _NEARBY) : start][::-1])
        after = _CLOSING.match(part.text[stop:following])
        assert before and after
        gap, last = part.text[last:start], stop
        start, done = start - before.end(), stop + after.end()
        yield _Framed(part.text[start:done], _shifted(group, -start), gap)


def _shifted(marks: list[Source], by: int) -> list[Source]:
    return [replace(m, span=m.span and (m.span[0] + by, m.span[1] + by)) for m in marks]
