"""Whether what a model was given says a statement. That is a reading, and no proof of cause."""

from collections.abc import Iterator, Sequence

from vrcli.experiments.engine.masks import bits, members
from vrcli.experiments.experiment import Experiment, TurnPlan, Want
from vrcli.experiments.passages import Owner, Passages
from vrcli.reading.outcomes import ABSENT, PRESENT
from vrcli.reading.reader import stated
from vrcli.reading.sentences import states

MOST_SHOWN = 12_000
"""Characters of sources in one reading. Beyond that, a statement gets its likeliest passages."""
LIKELIEST, AROUND = 4, 1
"""How many sentences that is, and how many neighbours each brings on either side."""
TO_FLAG, MOST_READINGS = 3, 5
"""How many more readings must miss a statement than find it, and how many may be made."""


def evidence_of(passages: Passages) -> int:
    """The mask of what can support a claim. The model's own words cannot, nor a mere question."""
    told = (at for at in members(passages.where("question")) if states(passages.sentences[at].text))
    return passages.where("source", "system", "message", "tool") | bits(told)


def supported(
    experiment: Experiment,
    statements: Sequence[str],
    *,
    doubted: Sequence[bool] = (),
    within: Sequence[int] = (),
    flag_at: int = TO_FLAG,
) -> TurnPlan[list[bool | None]]:
    """For each statement, whether the request says it. None where that was not settled.

    One that is `doubted` must be found twice. `within` gives each a mask to be read against.
    It is missing once `flag_at` more readings have missed it than found it.
    """
    shown = dict(_readings(experiment, statements)) if not within else dict(enumerate(within))
    misses = [int(each) for each in doubted] or [0] * len(statements)
    found: dict[int, bool | None] = {at: False for at, mask in shown.items() if not mask}
    for nth in range(MOST_READINGS):
        if not (left := [at for at in shown if at not in found]):
            break
        texts = {mask: _text(experiment, mask, nth) for mask in {shown[at] for at in left}}
        wave = [Want(None, nth, stated(statements[at]), text=texts[shown[at]]) for at in left]
        for at, sample in zip(left, (yield wave), strict=True):
            misses[at] += 1 if sample.draw == ABSENT else -1
            if sample.draw not in (PRESENT, ABSENT):
                found[at] = None
            elif misses[at] < 0 or not sample.read:
                found[at] = True
            elif misses[at] >= flag_at:
                found[at] = False
    # The reader is shown no attachment, and one of those may say it.
    blind = any(each.attached for each in experiment.recorded.sources)
    return [found.get(at) or None if blind else found.get(at) for at in range(len(statements))]


def is_read_whole(passages: Passages) -> bool:
    """Whether all the evidence fits in one reading."""
    return _size(passages, evidence_of(passages)) <= MOST_SHOWN


def likeliest(experiment: Experiment, statement: str) -> int:
    """The mask of the sentences that are most like a statement, with their neighbours."""
    evidence, mask = evidence_of(experiment.passages), 0
    for view in experiment.hints.views(statement):
        best = sorted((at for at in view if evidence >> at & 1), key=lambda at: -view[at])
        for at in best[:LIKELIEST]:
            mask |= bits(range(max(0, at - AROUND), at + AROUND + 1))
    return mask & evidence


def _readings(experiment: Experiment, statements: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Each statement's place and the mask to read it against, which as many share as can."""
    passages = experiment.passages
    if is_read_whole(passages):
        yield from ((at, evidence_of(passages)) for at in range(len(statements)))
        return
    batch, mask = list[int](), 0
    for at, statement in enumerate(statements):
        own = likeliest(experiment, statement)
        if batch and _size(passages, mask | own) > MOST_SHOWN:
            yield from ((each, mask) for each in batch)
            batch, mask = [], 0
        batch, mask = [*batch, at], mask | own
    yield from ((each, mask) for each in batch)


def _size(passages: Passages, mask: int) -> int:
    return sum(len(passages.sentences[at].text) + 1 for at in members(mask))


def _text(experiment: Experiment, mask: int, nth: int) -> str:
    """The sentences by source. Each reading starts at another, so that none merely repeats."""
    passages, raw = experiment.passages, {e.id: e.text for e in experiment.recorded.sources}
    said: dict[Owner, list[str]] = {}
    for place in (each for at in members(mask) for each in passages.sentences[at].places):
        said.setdefault(place.owner, []).append(place.text)
    blocks = []
    for owner, texts in said.items():
        # A whole source goes as it was sent, since its keys and its title say what it is about.
        whole = not passages.held[owner] & ~mask and owner.id not in experiment.recorded.wholes
        text = raw[owner.id] if whole and owner.id in raw else " ".join(texts)
        blocks.append(text if owner.name in text else f"{owner.name}\n\n{text}")
    start = nth * len(blocks) // MOST_READINGS
    return "\n\n".join([*blocks[start:], *blocks[:start]])


def in_pieces(passages: Passages) -> list[int]:
    """Masks that each fit one reading, and that together hold all the evidence."""
    pieces, size = [0], 0
    for at in members(evidence_of(passages)):
        if (size := size + len(passages.sentences[at].text) + 1) > MOST_SHOWN:
            pieces, size = [*pieces, 0], len(passages.sentences[at].text)
        pieces[-1] |= 1 << at
    return pieces
