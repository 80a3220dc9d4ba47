"""A belief about which passages decide one claim.

There are too many hypotheses to list, so each update walks outward from the best so far and weighs
what it meets. Nothing here is trusted: a mistake costs samples, and only `evidence` names a cause.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from heapq import heappop, heappush, nlargest
from itertools import combinations
from math import exp, factorial, log
from random import Random
from typing import NamedTuple

from vrcli.experiments.engine.hypotheses import (
    NO_SOURCE,
    Hypothesis,
    causes_of,
    fill,
    minimal,
    openings,
    passages_in,
    predict,
    simpler,
    with_kept,
)
from vrcli.experiments.engine.masks import Toss, Tosses, members

_RATES = (
    (0.99, 0.36),
    (0.93, 0.2),
    (0.8, 0.15),
    (0.62, 0.12),
    (0.42, 0.08),
    (0.25, 0.05),
    (0.1, 0.03),
    (0.03, 0.01),
)
"""How often a claim may come when nothing that it needs is gone, each with its prior weight."""
_LEFT = ((0.01, 0.55), (0.08, 0.22), (0.22, 0.1), (0.45, 0.1), (0.7, 0.03))
"""The share of that rate which may be left when a cause is gone, each with its prior weight."""
_CHANCES = [
    (
        rate,
        rate * left,
        log(a * b),
        log(rate),
        log(1 - rate),
        log(rate * left),
        log(1 - rate * left),
    )
    for rate, a in _RATES
    for left, b in _LEFT
]
MOST_PASSAGES = 8
"""In one hypothesis. Naming more would take hundreds of samples."""
_SIZES = (0.55, *(0.1 / 7**more for more in range(MOST_PASSAGES - 1)))
"""The prior of one shape, by its number of passages. Shapes multiply, so larger ones get less."""
_ODDITY = 0.3
"""The prior's factor for each mention of a passage after its first, and for each `kept`."""
_BACKUPS = 0.4
"""The prior, in all, that some of the passages which are `alike` back each other up."""
_UNKNOWN = 0.02
"""The hint of each of the two stand-ins for passages that are not yet known."""
_EXPANSIONS, _DIVES, _CARRIED = 8, 3, 256
"""For one update: the hypotheses whose neighbours are weighed, the tries at a long clause, and the
hypotheses kept. Lighter ones than that are sampled. These bound its time."""


class Fit(NamedTuple):
    """How well a hypothesis explains the samples, and the rates that it then expects."""

    log: float
    high: float
    low: float


@lru_cache(maxsize=65536)
def _fit(samples: int, said: int, lacking: int, said_lacking: int) -> Fit:
    """Of `samples`, `said` made the claim. `lacking` of them met a clause of the hypothesis."""
    hits = said - said_lacking
    misses, gone = samples - lacking - hits, lacking - said_lacking
    logs = [
        p + hits * a + misses * b + said_lacking * c + gone * d for _, _, p, a, b, c, d in _CHANCES
    ]
    top = max(logs)
    weights = [exp(each - top) for each in logs]
    total = sum(weights)
    high = sum([weight * each[0] for weight, each in zip(weights, _CHANCES, strict=True)])
    low = sum([weight * each[1] for weight, each in zip(weights, _CHANCES, strict=True)])
    return Fit(top + log(total), high / total, low / total)


class Belief:
    """The chances of the hypotheses that best fit one claim's samples.

    `hints` has a weight for each passage, and one with none is never suspected. `read` are the
    samples to go by, and `said` those that made the claim. `nothing` is the prior of no cause.
    Passages that are `alike` are expected to back each other up.
    """

    def __init__(
        self,
        history: Tosses,
        hints: Sequence[float],
        rng: Random,
        read: int = 0,
        said: int = 0,
        nothing: float = 0.15,
        alike: Iterable[int] = (),
    ) -> None:
        self.history, self.rng, self.nothing = history, rng, nothing
        self.read, self.said = read, said & read
        self.live = [at for at, hint in enumerate(hints) if hint]
        total = sum(hints) or 1.0
        self.hints = [*(hint / total for hint in hints), _UNKNOWN, _UNKNOWN, 1.0]
        # A second cause often shares no word with the claim, so hints count for less there.
        floor = self._floor()
        self.seconds = [(hint + even) / 2 for hint, even in zip(self.hints, floor, strict=True)]
        own = sorted(at for at in alike if hints[at])
        sets = [each for size in range(2, len(own) + 1) for each in combinations(own, size)]
        self.alike = {frozenset({frozenset(each)}): _BACKUPS / len(sets) for each in sets}
        self.chances: dict[Hypothesis, float] = {}
        self.leader = NO_SOURCE
        """The best of the hypotheses that have the likeliest `causes`."""
        self.update()

    def _floor(self) -> list[float]:
        outline = self.history.outline
        even = [0.0] * len(outline.covers)
        for at in self.live:
            even[at] = (
                0.1 if outline.covers[at] & outline.instructions or at >= outline.count else 1.0
            )
        total = sum(even) or 1.0
        return [*(each / total for each in even), _UNKNOWN, _UNKNOWN, 1.0]

    def update(self) -> None:
        """Weigh the hypotheses afresh against all the samples."""
        walk = _Walk(self)
        weights = walk.run(nlargest(_CARRIED, self.chances, key=self.chances.__getitem__))
        total = sum(weights.values())
        self.chances = {each: weight / total for each, weight in weights.items()}
        self.fits = walk.fits
        self.rate = sum([chance * self.fits[each].high for each, chance in self.chances.items()])
        """How often the claim is expected with nothing dropped."""
        shares: defaultdict[Hypothesis, float] = defaultdict(float)
        self.suspicion: defaultdict[int, float] = defaultdict(float)
        """By passage, the chance that it is in a cause."""
        for hypothesis, chance in self.chances.items():
            shares[causes_of(hypothesis)] += chance
        for causes, chance in shares.items():
            for passage in passages_in(causes):
                self.suspicion[passage] += chance
        self.causes = max(shares, key=shares.__getitem__)
        self.sure = shares[self.causes]
        alike = (each for each in self.chances if causes_of(each) == self.causes)
        self.leader = max(alike, key=self.chances.__getitem__)

    def prior(self, hypothesis: Hypothesis) -> float:
        """The weight of a hypothesis before any sample. Small and plain ones weigh most."""
        if hypothesis in self.alike:
            return self.alike[hypothesis]
        # Some passages are needed only beside rivals, and so not once all else is gone.
        rivals = ~self.history.sparse
        if any(rivals in clause and len(clause) > 1 for clause in hypothesis):
            return _ODDITY**2 * self.prior(frozenset(clause - {rivals} for clause in hypothesis))
        passages = passages_in(hypothesis)
        if len(passages) > MOST_PASSAGES or not passages:
            return 0.0 if passages else self.nothing
        covers, covered = self.history.outline.covers, 0
        prior, first = _SIZES[len(passages) - 1] * factorial(len(passages) - 1), 0.0
        for passage in passages:
            own = covers[passage] if passage < len(covers) else 0
            # A bet on a whole source would not be fair if it also weighed that source's sentences.
            if own & covered or not self.hints[passage]:
                return 0.0
            covered |= own
            prior *= self.seconds[passage]
            first += self.hints[passage] / self.seconds[passage]
        mentions = sum([1 + (c < 0) for clause in hypothesis for c in clause])
        return prior * first * _ODDITY ** (mentions - len(passages))

    def see(self, bit: int, said: bool) -> None:
        """Take in a sample, which counts from the next update."""
        self.read, self.said = self.read | bit, self.said | bit * said

    def payoffs(self, drawn: Toss, bit: int, said: bool) -> dict[int, float]:
        """By passage, what a bet on its coin returns for each unit staked.

        A bet is split between the coin's two sides by how well each explains the reply, if the
        passage matters. It looks at the reply and at the other coins, but never at that coin.
        """
        gone = [bool(column & bit) for column in self.history.lacking]
        sides: defaultdict[int, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for hypothesis, chance in self.chances.items():
            _, high, low = self.fits[hypothesis]
            likely = (high, low) if said else (1 - high, 1 - low)
            for passage in passages_in(causes_of(hypothesis)):
                if passage in drawn.odds:
                    fell = gone[passage]
                    for side in (False, True):
                        gone[passage] = side
                        sides[passage][side] += chance * likely[_meets(hypothesis, gone)]
                    gone[passage] = fell
        return {
            passage: (dropped if gone[passage] else kept)
            / (drawn.odds[passage] * dropped + (1 - drawn.odds[passage]) * kept)
            for passage, (kept, dropped) in sides.items()
            if kept and dropped
        }


def _meets(hypothesis: Hypothesis, gone: Sequence[bool]) -> bool:
    for clause in hypothesis:
        for condition in clause:
            if not gone[condition] if condition >= 0 else gone[~condition]:
                break
        else:
            return True
    return False


class _Walk:
    """One best-first walk over hypotheses, against fixed samples."""

    def __init__(self, belief: Belief) -> None:
        self.belief, self.read, self.said = belief, belief.read, belief.said
        self.hole = len(belief.history.lacking)
        self.columns = with_kept([*(c & self.read for c in belief.history.lacking), 0], self.read)
        self.totals = self.read.bit_count(), self.said.bit_count()
        self.candidates = [*belief.live, belief.history.thin, belief.history.sparse]
        # Weights are relative to the last leader's, so that they stay within a float.
        self.scale = max(self.fit(each).log for each in (NO_SOURCE, belief.leader))
        self.weights: dict[Hypothesis, float] = {}
        self.fits: dict[Hypothesis, Fit] = {}
        self.total = 0.0
        self.frontier: list[tuple[float, int, Hypothesis]] = []
        self.opened: set[Hypothesis] = set()

    def run(self, carried: Sequence[Hypothesis]) -> dict[Hypothesis, float]:
        for hypothesis in (NO_SOURCE, *carried, *self.belief.alike):
            self.visit(hypothesis)
        self.expand(NO_SOURCE)
        self.try_every_passage(frozenset({frozenset({self.hole, ~self.belief.history.sparse})}))
        for _ in range(_DIVES):
            for hypothesis in self.dive(self.frontier[0][2]):
                self.visit(hypothesis)
        for _ in range(_EXPANSIONS):
            if self.frontier and -self.frontier[0][0] > self.total / _CARRIED:
                self.expand(heappop(self.frontier)[2])
        return self.weights

    def fit(self, hypothesis: Iterable[Iterable[int]]) -> Fit:
        lacking = predict(hypothesis, self.columns, self.read)
        return _fit(*self.totals, lacking.bit_count(), (lacking & self.said).bit_count())

    def weigh(self, fit: Fit) -> float:
        return exp(max(-600, min(600, fit.log - self.scale)))

    def visit(self, hypothesis: Hypothesis, at_least: float = 0.0) -> None:
        if hypothesis not in self.weights and (prior := self.belief.prior(hypothesis)):
            self.fits[hypothesis] = fit = self.fit(hypothesis)
            weight = prior * self.weigh(fit)
            self.weights[hypothesis] = max(weight, at_least)
            self.total += max(weight, at_least)
            heappush(self.frontier, (-weight, len(self.weights), hypothesis))

    def expand(self, hypothesis: Hypothesis) -> None:
        for neighbour in simpler(hypothesis):
            self.visit(neighbour)
        for opening in openings(hypothesis, self.hole):
            if opening not in self.opened:
                self.opened.add(opening)
                self.try_every_passage(opening)

    def try_every_passage(self, opening: Hypothesis) -> None:
        """Weigh each passage in the hole. Visit the heavy ones, and a fair sample of the rest."""
        belief, hole, columns, said = self.belief, self.hole, self.columns, self.said
        if_kept = predict(opening, columns, self.read)
        columns[hole], columns[~hole] = self.read, 0
        differs = predict(opening, columns, self.read) ^ if_kept
        columns[hole], columns[~hole] = 0, self.read
        known, prior = passages_in(opening) - {hole}, belief.prior(opening)
        for passage in known:
            self.visit(fill(opening, hole, passage))
        hints, by_counts = (
            belief.seconds if known - {belief.history.sparse} else belief.hints,
            dict[object, float](),
        )
        weights = {}
        for passage in self.candidates:
            lacking = if_kept ^ (differs & columns[passage])
            counts = lacking.bit_count(), (lacking & said).bit_count()
            if counts not in by_counts:
                by_counts[counts] = prior * self.weigh(_fit(*self.totals, *counts))
            weights[passage] = by_counts[counts] * hints[passage] * (passage not in known)
        grain = (self.total + sum(weights.values())) / _CARRIED
        due = belief.rng.random() * grain
        for passage, weight in weights.items():
            due -= min(grain, weight)
            if due < 0:
                due += grain
                self.visit(fill(opening, hole, passage), grain * (weight < grain))

    def dive(self, hypothesis: Hypothesis) -> Iterator[Hypothesis]:
        """Grow a clause greedily around one sample that lost the claim for no known reason.

        Single steps cannot reach a long clause, because each part of it fits worse than nothing.
        """
        rng, columns, lost = self.belief.rng, self.columns, self.read & ~self.said
        base = [clause for clause in hypothesis if rng.random() < 0.75]
        met = self.read & ~predict(base, columns, self.read)
        if not met & lost:
            return
        bit = 1 << rng.choice(list(members(met & lost)))
        dropped = [each for each in self.belief.live if columns[each] & bit]
        kept = [~each for each in self.belief.live if columns[~each] & bit]
        rng.shuffle(dropped)
        clause: list[int] = []
        while dropped and len(clause) < MOST_PASSAGES and (wrong := met & ~lost):
            right = met & lost
            worth = 1 + wrong.bit_count() / right.bit_count()
            best = max(
                dropped + kept if clause else dropped,
                key=lambda c: (
                    worth * (columns[c] & right).bit_count() - (columns[c] & wrong).bit_count()
                ),
            )
            clause.append(best)
            (dropped if best >= 0 else kept).remove(best)
            met &= columns[best]
            yield minimal([*base, frozenset(clause)])
