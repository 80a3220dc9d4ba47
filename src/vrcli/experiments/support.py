"""Whether what a model was given says a statement. That is a reading, and no proof of cause."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from vrcli.experiments.engine.masks import bits, members
from vrcli.experiments.experiment import Experiment, TurnPlan, Want
from vrcli.experiments.passages import Passages
from vrcli.reading.outcomes import ABSENT, PRESENT
from vrcli.reading.reader import stated

MOST_SHOWN = 12_000
"""Characters of sources in one reading. Beyond that, a statement gets its likeliest passages."""
LIKELIEST, AROUND = 4, 1
"""How many sentences that is, and how many neighbours each brings on either side."""
TO_FLAG, MOST_READINGS = 3, 5
"""How many more readings must miss a statement than find it, and how many may be made."""


def evidence_of(passages: Passages) -> int:
    """The mask of what can support a claim. The model's own words cannot, nor a mere question."""
    return passages.where("source", "system", "message", "tool")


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
        texts = {mask: _text(experiment.passages, mask, nth) for mask in {shown[at] for at in left}}
        wave = [Want(None, nth, stated(statements[at]), text=texts[shown[at]]) for at in left]
        for at, sample in zip(left, (yield wave), strict=True):
            misses[at] += 1 if sample.draw == ABSENT else -1
            if sample.draw not in (PRESENT, ABSENT):
                found[at] = None
            elif misses[at] < 0 or not sample.read:
                found[at] = True
            elif misses[at] >= flag_at:
                found[at] = False
    return [found.get(at) for at in range(len(statements))]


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


def _text(passages: Passages, mask: int, nth: int) -> str:
    """The sentences by source. Each reading starts at another, so that none merely repeats."""
    sentences = (passages.sentences[at] for at in members(mask))
    blocks = [" ".join(e.text for e in own) for _, own in groupby(sentences, lambda e: e.owner)]
    start = nth * len(blocks) // MOST_READINGS
    return "\n\n".join([*blocks[start:], *blocks[:start]])
