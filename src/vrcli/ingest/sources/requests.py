"""Reading each of a session's requests once: which messages ask, instruct or carry evidence."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import accumulate, groupby
from typing import NamedTuple

from vrcli.ingest.retrieved import Retrieved
from vrcli.ingest.sources.chunks import LONGEST_NAME, chunks_in, is_log
from vrcli.ingest.sources.files import files_in, only_frames
from vrcli.ingest.sources.prompts import Prompt, read_system, read_user
from vrcli.ingest.sources.questions import SHORT, Question
from vrcli.ingest.sources.replies import AnswerForm, observation_in
from vrcli.ingest.sources.stretches import Chunk, Stretch, Taken, apart, size, trimmed
from vrcli.ingest.sources.tags import LAYOUT, outermost, repeats, tagged
from vrcli.session.messages import Text
from vrcli.session.schema import Ranges, Session
from vrcli.session.turn import split_id

Place = tuple[int, int]
"""A message's index in the session, and a part's in the message."""

MOST_SOUGHT = 200
"""How many of the latest retrieved texts are looked for in a new message."""
_JOIN = "\n\n"


@dataclass(slots=True)
class Contents:
    """What one text of a prompt holds."""

    blocks: list[Chunk] = field(default_factory=list)
    """Those whose tag is repeated."""
    evidence: list[Chunk] = field(default_factory=list)
    questions: list[Stretch] = field(default_factory=list)
    files: list[Chunk] = field(default_factory=list)
    """What it quotes from a coding agent's files, each with its name."""


class Asked(NamedTuple):
    """A turn's question."""

    text: str
    unless_marked: tuple[Place, ...] = ()
    """Where it is not plain, the texts that are all question outside their sources."""


@dataclass
class _ReadSoFar:
    """How far a history has been read."""

    question: Asked | None = None
    template: str = ""
    """Its first user message."""
    previous: str | None = None
    """The reply that was just made, if it called no tool."""


_Read = Callable[[str, list[Chunk]], Prompt]
_Run = tuple[str, tuple[int, ...]]
"""A role, and messages of that role that follow one another."""


def with_retrieved(text: str, chunks: list[Chunk], retrieved: Sequence[Retrieved]) -> list[Chunk]:
    """The chunks, mended by what a retriever is known to have returned."""
    located = _located(text, retrieved)
    starts = [each.at[0] for each in chunks]
    homes = [bisect_right(starts, each.at[0]) - 1 for each in located]
    shared = Counter(homes)
    chunks, found = chunks[:], []
    for each, home in zip(located, homes, strict=True):
        around = chunks[home] if home >= 0 else None
        if around and around.bounded and shared[home] == 1 and each.at[1] <= around.at[1]:
            chunks[home] = around._replace(name=each.name or around.name)
        else:
            found.append(each)
    taken = Taken(each.at for each in found)
    found += [chunk._replace(at=at) for chunk in chunks for at in taken.left(text, chunk.at)]
    return sorted(found)


def _located(text: str, retrieved: Sequence[Retrieved]) -> list[Chunk]:
    found = []
    for said, name in dict(retrieved[-MOST_SOUGHT:]).items():
        said = said.strip()
        start = text.find(said) if said else -1
        while start >= 0:
            stop = start + len(said)
            # A few words in the middle of a line may be there by chance.
            if len(said) >= 20 or text[max(0, start - 1) : stop + 1].strip("\r\n") == said:
                found.append(Chunk((start, stop), "", name[:LONGEST_NAME], bounded=True))
            start = text.find(said, stop)
    return apart(found)


class Findings:
    """The evidence and the question in every turn's request."""

    def __init__(self, session: Session, retrieved: Mapping[int, Sequence[Retrieved]]) -> None:
        self.parts: dict[Place, Contents] = defaultdict(Contents)
        self.questions: list[Asked | None] = []
        self.sent: dict[int, Sequence[Retrieved]] = {}
        """The messages in some request, with what a retriever had returned when they were sent."""
        self._messages = messages = session.messages
        turns = session.turns
        self._form = AnswerForm(
            (messages[turn.reply].text for turn in turns if turn.reply is not None),
            {turn.outcome for turn in turns if turn.outcome},
        )
        self._tagged = cache(tagged)
        self._read: dict[tuple[int, ...], Asked | None] = {}
        self._settled: set[Place] = set()
        requests = list(self._new_runs(session))
        self._tags = set[str]().union(*(self._repeated(*each) for each in requests))
        progress = _ReadSoFar()
        for number, (system, runs, continues) in enumerate(requests, 1):
            self._retrieved = retrieved.get(number, ())
            progress = progress if continues else _ReadSoFar()
            for index in (*system, *(index for _, indexes in runs for index in indexes)):
                self.sent.setdefault(index, self._retrieved)
            for run in runs:
                self._take(run, progress)
            asked = self._system(system, first=True, asks=progress.question is None)
            self.questions.append(progress.question or asked)

    def _new_runs(self, session: Session) -> Iterator[tuple[tuple[int, ...], list[_Run], bool]]:
        """For each turn, its system prompt, what its history adds, and whether that continues."""
        before: Ranges = ()
        for turn in session.turns:
            system, ranges = self._after_system(turn.request)
            last = len(before) - 1
            continues = (
                0 <= last < len(ranges)
                and ranges[:last] == before[:last]
                and ranges[last][0] == before[last][0]
                and ranges[last][1] >= before[last][1]
            )
            new = [(before[last][1], ranges[last][1]), *ranges[last + 1 :]] if continues else ranges
            indexes = [index for start, stop in new for index in range(start, stop)]
            runs = groupby(indexes, lambda index: self._messages[index].role)
            yield system, [(role, tuple(group)) for role, group in runs], continues
            before = ranges

    def _after_system(self, request: Ranges) -> tuple[tuple[int, ...], Ranges]:
        system: list[int] = []
        for at, (start, stop) in enumerate(request):
            for index in range(start, stop):
                if self._messages[index].role != "system":
                    return tuple(system), ((index, stop), *request[at + 1 :])
                system.append(index)
        return tuple(system), ()

    def _texts(self, indexes: Sequence[int]) -> list[tuple[Place, Text]]:
        return [
            ((index, at), part)
            for index in indexes
            for at, part in enumerate(self._messages[index].parts)
            if isinstance(part, Text)
        ]

    def _blocks(self, part: Text) -> list[Chunk]:
        return [] if _is_given(part) else self._tagged(part.text)

    def _repeated(self, system: tuple[int, ...], runs: list[_Run], continues: bool) -> set[str]:
        """Tags that come twice in one prompt. A `<question>` in each of two is not among them."""
        found: set[str] = set()
        runs = [("system", system), *[("assistant", ())] * continues, *runs]
        for is_prompt, group in groupby(runs, lambda run: run[0] in ("system", "user")):
            if is_prompt:
                texts = self._texts([index for _, indexes in group for index in indexes])
                found |= repeats(block for _, part in texts for block in self._blocks(part))
        return found

    def _take(self, run: _Run, progress: _ReadSoFar) -> None:
        role, indexes = run
        if role == "assistant":
            last = self._messages[indexes[-1]]
            progress.previous = None if last.tool_calls else last.text
        elif role == "system":
            self._system(indexes, first=False, asks=False)
        elif role == "user":
            if indexes not in self._read:
                self._read[indexes] = self._user(self._texts(indexes), progress)
            progress.question = self._read[indexes] or progress.question
            progress.template = progress.template or self._messages[indexes[0]].text[:200]

    def _system(self, indexes: tuple[int, ...], *, first: bool, asks: bool) -> Asked | None:
        if indexes not in self._read:
            self._read[indexes] = None
            for count, each in enumerate(self._texts(indexes)):
                read = partial(read_system, form=self._form, first=first and not count, asks=asks)
                self._read[indexes] = self._prompt([each], read) or self._read[indexes]
        return self._read[indexes]

    def _user(self, texts: list[tuple[Place, Text]], progress: _ReadSoFar) -> Asked | None:
        def read(text: str, blocks: list[Chunk]) -> Prompt:
            previous = progress.previous
            if previous is not None and (seen := observation_in(text, previous, progress.template)):
                return Prompt(None, _observed(text, seen))
            return read_user(text, blocks, self._form)

        if len(texts) > 1 and all(_is_given(part) for _, part in texts[:-1]):
            # The record has set the evidence apart, so all of what is left is the question.
            place, last = texts[-1]
            plain = not (_is_given(last) or self._blocks(last) or files_in(last.text))
            if plain and len(last.text) <= SHORT:
                for at, part in texts:
                    self.parts[at].files = files_in(part.text)
                self.parts[place].questions.append((0, len(last.text)))
                return Asked(last.text.strip()) if last.text.strip() else None
        return self._prompt(texts, read)

    def _prompt(self, texts: list[tuple[Place, Text]], read: _Read) -> Asked | None:
        """Read texts as one prompt, and note what each holds. Returns the question."""
        text = _JOIN.join(part.text for _, part in texts)
        starts = list(accumulate((len(part.text) + len(_JOIN) for _, part in texts), initial=0))
        given, blocks = self._known(texts, starts)
        prompt, blocks = self._best(text, given, blocks, read)

        # A text that was first sent beside other texts keeps the reading that it got then.
        fresh = [Contents() if at in self._settled else self.parts[at] for at, _ in texts]
        for index, chunk in _shared_out(text, blocks, starts):
            fresh[index].blocks.append(chunk)
        for index, chunk in _shared_out(text, prompt.evidence, starts):
            fresh[index].evidence.append(chunk)
        self._settled.update(place for place, _ in texts)
        question, quoted = prompt.question, self._quoted(texts, starts)
        # A command's prompt is what the user asks. A text that quotes any other file is not.
        if commands := [each.at for each in quoted.values() if each.kind == "command"]:
            question = Question(trimmed(text, *commands[-1]), [])
        elif question and Taken(each.at for each in quoted.values()).touches(question.at):
            question = read(text, apart([*given, *blocks, *quoted.values()])).question
        if question is None or not size(question.at):
            return None
        for index, chunk in _shared_out(text, [Chunk(question.at)], starts):
            self.parts[texts[index][0]].questions.append(chunk.at)
        places = (place for place, _ in texts if place not in quoted)
        return Asked(text[slice(*question.at)], () if question.plain else tuple(places))

    def _known(
        self, texts: list[tuple[Place, Text]], starts: list[int]
    ) -> tuple[list[Chunk], list[Chunk]]:
        """In the joined texts, those that the record gives as sources, and the repeated blocks."""
        given, blocks = [], []
        for (_, part), start in zip(texts, starts, strict=False):
            if _is_given(part):
                given.append(Chunk((start, start + len(part.text))))
            own = [each for each in self._blocks(part) if each.kind in self._tags]
            blocks += [_moved(each, start) for each in outermost(part.text, own)]
        return given, blocks

    def _quoted(self, texts: list[tuple[Place, Text]], starts: list[int]) -> dict[Place, Chunk]:
        """Note the files that each text quotes. Returns the texts that quote or frame one."""
        found, before = {}, ""
        for (place, part), start in zip(texts, starts, strict=False):
            if (files := files_in(part.text, before)) or only_frames(part.text):
                self.parts[place].files = files
                found[place] = Chunk(
                    (start, start + len(part.text)), files[0].kind if files else ""
                )
            before = part.text
        return found

    def _best(
        self, text: str, given: list[Chunk], blocks: list[Chunk], read: _Read
    ) -> tuple[Prompt, list[Chunk]]:
        """The prompt as read with its surest boundaries, and the tagged blocks among those."""
        prompt = read(text, [*given, *blocks])
        if prompt.evidence and (stray := [each for each in blocks if each.kind in LAYOUT]):
            # Beside other evidence, `<p>` and its kind are a page's markup and no list.
            others = [each for each in blocks if each.kind not in LAYOUT]
            without = read(text, [*given, *others])
            covered = Taken(each.at for each in without.evidence)
            if not any(covered.rest(text, each.at) for each in stray):
                prompt, blocks = without, others
        if not self._retrieved:
            return prompt, blocks
        mended = with_retrieved(text, sorted([*blocks, *prompt.evidence]), self._retrieved)
        names = {each.at: each.name for each in mended}
        blocks = [each._replace(name=names.get(each.at, "")) for each in blocks]
        closed = Taken(each.at for each in (*given, *blocks))
        mended = [each for each in mended if not closed.touches(each.at)]
        if {each.at for each in mended} != {each.at for each in prompt.evidence}:
            # With the evidence known, the question and the instructions may read differently.
            known = [each for each in mended if each.bounded]
            prompt = read(text, [*given, *blocks, *known])
            taken = Taken(each.at for each in known)
            mended = [*known, *(each for each in prompt.evidence if not taken.touches(each.at))]
        return prompt._replace(evidence=sorted(mended)), blocks


def _observed(text: str, at: Stretch) -> list[Chunk]:
    """An observation is one source, unless it is a list or its chunks have marks of their own."""
    chunks = chunks_in(text, at)
    if sum(each.bounded for each in chunks) < 2 or is_log(text[slice(*at)]):
        chunks = [Chunk(at)] * bool(size(at))
    return [each._replace(kind="observation") for each in chunks]


def _is_given(part: Text) -> bool:
    """Whether the record itself says that all of this text is one source."""
    if not part.sources:
        return False
    name, _, number = split_id(part.sources[0].id)
    whole = part.sources[0].span in (None, (0, len(part.text)))
    blocks = any(key.endswith(" block") for key in part.extra)
    return number is None or (whole and (blocks or name == "fragment"))


def _moved(chunk: Chunk, by: int) -> Chunk:
    return chunk._replace(at=(chunk.at[0] + by, chunk.at[1] + by)) if by else chunk


def _shared_out(text: str, chunks: list[Chunk], starts: list[int]) -> Iterator[tuple[int, Chunk]]:
    """The chunks of joined texts, each with the text that it is in, and cut where that ends."""
    for chunk in chunks:
        index = bisect_right(starts, chunk.at[0]) - 1
        while starts[index] < chunk.at[1]:
            start, stop = starts[index], starts[index + 1] - len(_JOIN)
            at = (max(chunk.at[0], start), min(chunk.at[1], stop))
            if text[slice(*at)].strip():
                yield index, _moved(chunk._replace(at=at), -start)
            index += 1
