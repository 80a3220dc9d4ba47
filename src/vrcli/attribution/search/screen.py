"""Looking for what a proposed finding leaves out.

A source that overrides another shows only when it is dropped and its opponent is kept, so neither
keeping everything nor dropping everything reveals it. No affordable test excludes every such
interaction. These checks catch the simple ones, at rates that are simulated, not computed.
"""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import combinations_with_replacement
from math import exp, log
from random import Random
from typing import TypeAlias

from vrcli.attribution.plan import Probe
from vrcli.attribution.search.evidence import Evidence
from vrcli.attribution.search.explanation import (
    Causes,
    Explanation,
    causes_of,
    predict,
    sources_in,
    spares,
    supports,
    with_kept,
)

Suspect: TypeAlias = tuple[int, int, int]
"""An overrider, a second one or the same again, and their opponent."""

_RISKS = (0.06, 0.045, 0.03, 0.025)
"""The odds to settle for, by the flips seen so far. A steady model overshoots them by far."""
_RISK_WITH_NO_CAUSE = 0.02
_NOISES = ((0.2, 0.01), (0.35, 0.05), (0.3, 0.15), (0.15, 0.3))
"""Each a prior weight and a share of replies flipped. Noise hides overriders, so expect some."""
_SUSPECTS = 600
_EVERY_PAIR = 48
_EVERY_TRIPLE = 6
"""Up to these numbers of sources, every suspect is weighed. Beyond them, a sample is."""
_LONE_RETESTS = 2


def loose_ends(evidence: Evidence, causes: Causes) -> Counter[Probe]:
    """Retests for probes that contain no cause and yet mostly gave another outcome.

    Each is drawn until the recorded outcome draws level. If it never does, the lapses pile up
    and the search must explain them. Noise leaves many lone lapses, so few of those are retested.
    """
    excess = {p: evidence.excess(p) for p in evidence.by_probe if spares(p, causes)}
    cleared = sum(n == 0 and len(evidence.draws(probe)) == 2 for probe, n in excess.items())
    lone = [probe for probe, n in excess.items() if n == 1 and len(evidence.draws(probe)) == 1]
    return Counter(excess) - Counter(lone[max(0, _LONE_RETESTS - cleared) :])


def unaided(evidence: Evidence, explanation: Explanation) -> Counter[Probe]:
    """Probes that leave a support alone with the sources it overrides, in case it had help."""
    causes = causes_of(explanation)
    opponents = {~c for clause in explanation for c in clause if c < 0} - sources_in(causes)
    others = frozenset(range(evidence.count)) - opponents
    probes = [others - support for support in supports(causes)] if opponents else []
    return Counter(probe for probe in probes if not evidence.draws(probe))


class Screen:
    """Plans probes that contain no cause, until the odds on an unseen overrider are long enough.

    The odds are the mean, over the suspects, of how much better each would explain the draws than
    the explanation alone. If one of them is guilty, that mean rarely gets small.
    """

    def __init__(self, evidence: Evidence, explanation: Explanation, rng: Random) -> None:
        self.evidence, self.rng = evidence, rng
        self.causes = causes_of(explanation)
        self.named = sources_in(self.causes)
        self.rest = [source for source in range(evidence.count) if source not in self.named]
        columns = with_kept(evidence.dropped, evidence.everything)
        predicted = predict(explanation, columns, evidence.everything)
        self.dropped = [evidence.dropped[source] & ~predicted for source in self.rest]
        self.next_bit = evidence.everything + 1
        self.draws = evidence.everything.bit_count()
        self.flips = (predicted ^ evidence.lapses).bit_count()

    def plan(self, limit: int, coming: Iterable[Probe], ahead: int, thorough: bool) -> list[Probe]:
        """The probes still needed, if they and those that are `coming` anyway all hold.

        `ahead` more draws are counted on to go as predicted, which speaks for low noise. Two
        sources that each override a third take twice as many probes to show, so they are suspected
        only if that is cheap, if no cause has been found, or if asked to be `thorough`.
        """
        if len(self.rest) < 2:
            return []
        self.draws += ahead
        wave: list[Probe] = []
        for probe in coming:
            self._assume({at for at, source in enumerate(self.rest) if source in probe})
        doubles = thorough or not self.causes or len(self.rest) <= _EVERY_TRIPLE
        suspects, complete = _suspects(len(self.rest), doubles)
        risk = _RISKS[min(self.flips, len(_RISKS) - 1)] if self.causes else _RISK_WITH_NO_CAUSE
        while len(wave) < limit and sum(odds := self._odds(suspects)) > risk * len(suspects):
            chosen = self._least_dropped(2 / 3 if doubles else 1 / 2)
            if complete and doubles:
                chosen = _best_drop(len(self.rest), suspects, odds)
            elif complete:
                _polish(chosen, len(self.rest), suspects, odds)
            self._assume(chosen)
            spared = self.rng.choice(supports(self.causes))
            wave.append(frozenset(self.rest[at] for at in chosen) | self.named - spared)
        return wave

    def _odds(self, suspects: list[Suspect]) -> list[float]:
        dropped, lapses = self.dropped, self.evidence.lapses
        shown = [dropped[a] & dropped[b] & ~dropped[c] for a, b, c in suspects]
        extra = [mask.bit_count() - 2 * (mask & lapses).bit_count() for mask in shown]
        innocent = _fit(self.draws, self.flips)
        odds = {n: exp(min(50, _fit(self.draws, self.flips + n) - innocent)) for n in set(extra)}
        return [odds[n] for n in extra]

    def _least_dropped(self, share: float) -> set[int]:
        """Dropping these soon leaves no source's history inside another's."""
        held = ~self.evidence.lapses
        counts = [(mask & held).bit_count() + self.rng.random() for mask in self.dropped]
        ranked = sorted(range(len(counts)), key=counts.__getitem__)
        return set(ranked[: round(len(ranked) * share)])

    def _assume(self, chosen: set[int]) -> None:
        for at in chosen:
            self.dropped[at] |= self.next_bit
        self.next_bit <<= 1
        self.draws += 1


def _best_drop(count: int, suspects: list[Suspect], odds: list[float]) -> set[int]:
    """Of every possible drop, the one that exposes the most of the odds."""
    masks = [(1 << a | 1 << b, 1 << a | 1 << b | 1 << c) for a, b, c in suspects]

    def exposed(drop: int) -> float:
        weighed = zip(masks, odds, strict=True)
        return sum([weight for (gone, among), weight in weighed if drop & among == gone])

    best = max(range(1 << count), key=exposed)
    return {at for at in range(count) if best >> at & 1}


def _polish(chosen: set[int], count: int, pairs: list[Suspect], odds: list[float]) -> None:
    """Move each source into or out of a drop, whichever exposes more of the odds."""
    table = [[0.0] * count for _ in range(count)]
    for (overrider, _, opponent), weight in zip(pairs, odds, strict=True):
        table[overrider][opponent] = weight
    for at in [*range(count)] * 2:
        chosen.discard(at)
        if sum(table[at]) > sum([table[at][other] + table[other][at] for other in chosen]):
            chosen.add(at)


@lru_cache(maxsize=4096)
def _fit(draws: int, flips: int) -> float:
    """The log of the chance that noise flips just these draws."""
    logs = [log(w) + flips * log(noise) + (draws - flips) * log(1 - noise) for w, noise in _NOISES]
    return max(logs) + log(sum([exp(each - max(logs)) for each in logs]))


@lru_cache(maxsize=16)
def _suspects(count: int, doubles: bool) -> tuple[list[Suspect], bool]:
    """The suspects, and whether they are all there are. A probe must not be fitted to a sample."""
    sources = range(count)
    if count <= (_EVERY_TRIPLE if doubles else _EVERY_PAIR):
        pairs = combinations_with_replacement(sources, 2) if doubles else ((a, a) for a in sources)
        return [(a, b, c) for a, b in pairs for c in sources if c not in (a, b)], True
    picks = iter(Random(0).choices(sources, k=3 * _SUSPECTS))
    triples = [(a, b if doubles else a, c) for a, b, c in zip(picks, picks, picks, strict=True)]
    return [(a, b, c) for a, b, c in triples if c not in (a, b)], False
