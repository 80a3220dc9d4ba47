"""Testing a suspected passage: does the outcome fall without it, and survive with it alone?

A suspect that is chosen before its samples are drawn needs no search. Both questions are put at a
few planned sizes, the looks, so a steady model settles them in one wave. The tests compute exactly
how often each is wrongly answered yes.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from math import log
from typing import NamedTuple, TypeVar

from vrcli.experiments.experiment import Arm, Experiment, Measurement, TurnPlan
from vrcli.experiments.plan import Miss
from vrcli.reading.sentences import sentences
from vrcli.session.judgement import Counts
from vrcli.session.schema import Edit, Passage, Replace
from vrcli.session.turn import RecordedTurn, Span

T = TypeVar("T")

LOOKS = (5, 8, 12, 18, 26)
SHARE = 0.82
"""Of a level, the likelihood ratio that keeps to it over all the looks, as the tests compute."""
SURVIVAL_LEVEL = 0.04
HOLDING = ((5, 5), (9, 8), (16, 13), (26, 20))
"""Samples, and how many must hold, to show at 5% that an outcome comes more often than not."""
LEAST_FALL = 0.25
"""A smaller fall could not be shown by the last look."""
LEAST_REPEATED = 12
"""Characters. A shorter sentence may be in two sources by chance."""
LONGEST_QUOTED = 2000
_FRAME = re.compile(r"""</?[\w:.-]++|\s(?:id|index)=["']?\w++|\s[\w:-]++=|\A\W*+\d++[.)\]]""")
"""Markup that only names or numbers a source."""


class Excerpt(NamedTuple):
    """A sentence of the source at a position. With no span it is the whole source."""

    position: int
    span: Span | None
    text: str


def excerpts(recorded: RecordedTurn, position: int) -> list[Excerpt]:
    """A source's sentences. One that has no more than one is a single excerpt."""
    source = recorded.sources[position]
    found = [
        Excerpt(position, (start, stop), text)
        for start, stop, text in (() if source.attached else sentences(source.text))
        if not any(low <= start < high for low, high in source.headings)
    ]
    if len(found) > 1:
        return found
    body = source.body.strip()
    if found and found[0].span:
        rest = body.replace(source.text[slice(*found[0].span)], "", 1).replace(source.name, "")
        # The whole source is dropped, so a field or attribute beside the sentence may be the cause.
        if not re.search(r"\w", _FRAME.sub("", rest)):
            return [Excerpt(position, None, found[0].text)]
    return [Excerpt(position, None, body)]


def with_repeats(recorded: RecordedTurn, position: int, span: Span) -> list[Excerpt]:
    """The excerpt at a span of a source, and any that say the same, word for word."""
    source, all_of_it = recorded.sources[position], excerpts(recorded, position)
    matching = (each for each in all_of_it if each.span in (span, None))
    own, raw = (
        next(matching, Excerpt(position, None, source.body.strip())),
        source.text[slice(*span)],
    )
    if len(raw) < LEAST_REPEATED:
        return [own]
    holders = (at for at in recorded.units if raw in recorded.sources[at].text)
    same = [each for at in holders for each in excerpts(recorded, at) if each.text == own.text]
    return same if own in same else [own, *same]


def as_passages(recorded: RecordedTurn, found: Iterable[Excerpt]) -> tuple[Passage, ...]:
    """Excerpts as a finding quotes them."""
    shown = ((recorded.sources[each.position], each.text[:LONGEST_QUOTED]) for each in found)
    return tuple(dict.fromkeys(Passage(source=s.id, text=text, name=s.name) for s, text in shown))


def without(measurement: Measurement, gone: Sequence[Excerpt], base: Sequence[Edit] = ()) -> Arm:
    """The arm that lacks these excerpts."""
    return measurement.arm([*blanking(measurement.experiment, gone), *base])


def blanking(experiment: Experiment, gone: Sequence[Excerpt]) -> list[Edit]:
    """The edits that remove these excerpts. Neighbours leave one notice between them."""
    sources = experiment.recorded.sources
    whole = {each.position for each in gone if each.span is None}
    runs: list[tuple[int, Span]] = []
    for position, span in sorted((each.position, each.span) for each in gone if each.span):
        before = runs[-1][1] if runs and runs[-1][0] == position else None
        if before and not sources[position].text[before[1] : span[0]].strip():
            runs[-1] = (position, (before[0], span[1]))
        else:
            runs.append((position, span))
    blanked = (Replace(source=sources[at].id, span=span) for at, span in runs if at not in whole)
    return [*experiment.drop(whole), *blanked]


def alone(measurement: Measurement, kept: Sequence[Excerpt], base: Sequence[Edit] = ()) -> Arm:
    """The arm that has nothing of any source but these excerpts."""
    recorded = measurement.experiment.recorded
    holders = {each.position for each in kept}
    whole = {each.position for each in kept if each.span is None}
    gone = [Excerpt(at, None, "") for at in recorded.units if at not in holders]
    gone += (e for at in sorted(holders - whole) for e in excerpts(recorded, at) if e not in kept)
    return without(measurement, gone, base)


class Confirmation(NamedTuple):
    """The counts behind a test of suspects, and whether it confirmed them."""

    confirmed: bool
    baseline: Counts
    without: list[Counts]
    alone: Counts
    fell: list[bool]


def confirm(
    measurement: Measurement, baseline: Arm, drops: Sequence[Arm], kept: Arm, level: float
) -> TurnPlan[Confirmation]:
    """Test that each drop lowers the outcome's chance, and that `kept` brings it back.

    A harmless drop passes about `level` of the time at worst. Samples that any arm but the baseline
    already has may have chosen the suspect, so they are not used.
    """
    starts = {arm.key: len(measurement.seen(arm)) for arm in (*drops, kept)} | {baseline.key: 0}
    sizes: dict[str, int] = {}

    def counts(arm: Arm) -> Counts:
        return measurement.counts(arm, starts[arm.key], starts[arm.key] + sizes[arm.key])

    fell, survived = [False] * len(drops), False
    for size in LOOKS:
        open_drops = [arm for arm, done in zip(drops, fell, strict=True) if not done]
        arms = [*[baseline] * bool(open_drops), *open_drops, *[kept] * (not survived)]
        sizes |= {arm.key: size for arm in arms}
        yield from measurement.reach((arm, starts[arm.key] + size) for arm in arms)
        base, lone, dropped = counts(baseline), counts(kept), list(map(counts, drops))
        if measurement.capped:
            break
        fell = [was or falls(base, each, level) for was, each in zip(fell, dropped, strict=True)]
        survived = survived or (
            2 * rate(lone) >= rate(base) and all(falls(lone, d, SURVIVAL_LEVEL) for d in dropped)
        )
        hopeful = all(was or _may_fall(base, d) for was, d in zip(fell, dropped, strict=True))
        if (all(fell) and survived) or not hopeful or 4 * rate(lone) < rate(base) - 1 / size:
            break
    return Confirmation(all(fell) and survived, base, dropped, lone, fell)


def survives(measurement: Measurement, arm: Arm) -> TurnPlan[bool]:
    """Whether the outcome comes more often than not on this arm. A void sample counts against."""
    for size, enough in HOLDING:
        yield from measurement.reach([(arm, size), (measurement.baseline, LOOKS[0])])
        held = measurement.counts(arm, 0, size).held
        if held >= enough:
            return True
        if measurement.capped or held < 0.6 * size:
            break
    return False


def locate(
    measurement: Measurement, items: Sequence[T], arm_without: Callable[[list[T]], Arm]
) -> TurnPlan[T | None]:
    """Guess the one item that the outcome needs. It proves nothing, and may well give up.

    Each bit of an item's place splits the items in two, and just one half should lose the outcome.
    """
    halves = [
        [
            arm_without([each for at, each in enumerate(items) if at >> bit & 1 == side])
            for side in (0, 1)
        ]
        for bit in range((len(items) - 1).bit_length())
    ]

    def lead(pair: list[Arm]) -> int:
        return measurement.counts(pair[0]).held - measurement.counts(pair[1]).held

    for size in (1, 2):
        tied = [pair for pair in halves if size == 1 or not lead(pair)]
        if size > 1 and len(tied) > max(1, len(halves) // 2):
            return None
        yield from measurement.reach((arm, size) for pair in tied for arm in pair)
    place = sum((lead(pair) > 0) << bit for bit, pair in enumerate(halves))
    unsent = any(
        s.draw is Miss.UNSENT for pair in halves for a in pair for s in measurement.seen(a)
    )
    return items[place] if all(map(lead, halves)) and place < len(items) and not unsent else None


def rate(counts: Counts) -> float:
    """The share of an arm's samples that gave the outcome."""
    return counts.held / max(1, counts.samples + counts.void)


def mostly_gone(kept: Counts, dropped: Counts) -> bool:
    """Whether a drop left at most a third of the outcome's rate, were void samples to hold.

    A smaller fall does not show where a claim comes from. A reader that misses a paraphrase or
    two gives one as well.
    """
    return 3 * (dropped.held + dropped.void) <= rate(kept) * (dropped.samples + dropped.void)


def falls(kept: Counts, dropped: Counts, level: float) -> bool:
    """Whether a drop mostly ended the outcome, by more than chance would explain.

    It is a likelihood-ratio test, which a harmless drop passes about `level` of the time at worst.
    """
    arms = [
        (kept.held, kept.samples + kept.void),
        (dropped.held + dropped.void, dropped.samples + dropped.void),
    ]
    alike = _log_fit(*map(sum, zip(*arms, strict=True)))
    return mostly_gone(kept, dropped) and alike - sum(_log_fit(*arm) for arm in arms) <= log(
        SHARE * level
    )


def _log_fit(held: int, size: int) -> float:
    return sum(count * log(count / size) for count in (held, size - held) if count)


def _may_fall(baseline: Counts, dropped: Counts) -> bool:
    size = dropped.samples + dropped.void
    kept = dropped.held + dropped.void
    # An outcome that is seldom repeated, and never after the drop, gets a few more samples.
    return rate(baseline) - kept / size >= max(LEAST_FALL, 0.5 * rate(baseline)) or (
        baseline.held > 0 == kept and size < LOOKS[2]
    )
