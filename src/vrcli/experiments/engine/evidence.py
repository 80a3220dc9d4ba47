"""The tests that findings rest on. Each may be looked at after every wave, and keeps its rate.

They are e-values: winnings in a game that is fair if the finding is false, and which therefore
reach 20 times the stake at most once in 20.
"""

from collections.abc import Iterable, Mapping
from math import exp, log, prod
from typing import TypeVar

from vrcli.session.judgement import Counts

K = TypeVar("K")

LEVEL = 0.05
REVERSED = 0.1
"""The share of a claim's rate that is left under a mask which reverses it."""
_TRUST = 6
"""How many of a request's own samples the rate of the others counts for."""


class Purse:
    """One claim's unit of money, staked bit by bit on the coins of its suspects.

    A stake is placed before the coins that it rides on, and never moved. So what is won on
    passages that have no effect is at most one, on average, however the stakes were chosen.
    """

    def __init__(self) -> None:
        self.reserve = 1.0
        self.wealth: dict[int, float] = {}

    def stake(self, weights: Mapping[int, float], share: float) -> None:
        """Spread a share of the reserve by these weights, over passages that have less."""
        unit = share * self.reserve / max(1.0, sum(weights.values()))
        for passage, weight in weights.items():
            if (held := self.wealth.get(passage, 0.0)) < unit * weight:
                self.wealth[passage] = held + unit * weight
                self.reserve -= unit * weight

    def settle(self, payoffs: Mapping[int, float]) -> None:
        """Collect on one sample's bets."""
        for passage in payoffs.keys() & self.wealth.keys():
            self.wealth[passage] *= payoffs[passage]


def discoveries(wealth: Mapping[K, float], claims: int, level: float) -> set[K]:
    """The e-BH procedure: on average, at most `level` of the keys that it returns are false."""
    ranked = sorted(wealth, key=wealth.__getitem__, reverse=True)
    passing = (k for k, key in enumerate(ranked, 1) if wealth[key] * level * k >= claims)
    return set(ranked[: max(passing, default=0)])


def _log_chance(counts: Counts, rate: float) -> float:
    sides = ((counts.held, rate), (counts.samples - counts.held, 1 - rate))
    return sum(number * log(max(chance, 1e-12)) for number, chance in sides if number)


class Foretold:
    """The samples of one request, and how well each was foretold before it was drawn."""

    def __init__(self) -> None:
        self.counts, self.log = Counts(held=0, samples=0), 0.0

    def see(self, said: bool, rate: float) -> None:
        """Take in a sample. `rate` is what the samples of other requests led one to expect."""
        rate = (self.counts.held + _TRUST * rate) / (self.counts.samples + _TRUST)
        self.counts = Counts(held=self.counts.held + said, samples=self.counts.samples + 1)
        self.log += log(rate if said else 1 - rate)


def rules_out(full: Foretold, reduced: Foretold, margin: float) -> bool:
    """Whether the rate on a reduced request is within `margin` of that on the full one.

    It weighs the forecasts against the best pair of rates that far apart.
    """
    lows = ((1 - margin) * step / 100 for step in range(101))
    apart = max(_log_chance(full.counts, b + margin) + _log_chance(reduced.counts, b) for b in lows)
    return full.log + reduced.log - apart >= -log(LEVEL)


def odds(counts: Counts, rate: float, other: float) -> float:
    """How much likelier some samples are at one rate than at another."""
    return exp(min(600, _log_chance(counts, rate) - _log_chance(counts, other)))


def reversal(counts: Counts, rate: float) -> float:
    """How much likelier one mask's samples are if it reverses a claim that comes at `rate`."""
    return odds(counts, REVERSED * rate, min(rate, 0.97))


def none_reverses(reversals: Iterable[float], share: float) -> bool:
    """Whether random masks, each with its `reversal`, rule out that a `share` of all reverse."""
    return prod(1 - share + share * each for each in reversals) <= LEVEL


def beyond_voids(kept: Counts, dropped: Counts) -> bool:
    """Whether half of a fall would be left, had every void sample gone the other way."""
    if not (kept.samples and dropped.samples):
        return False
    seen = kept.held / kept.samples - dropped.held / dropped.samples
    worst = kept.held / (kept.samples + kept.void)
    worst -= (dropped.held + dropped.void) / (dropped.samples + dropped.void)
    return seen > 0 and 2 * worst >= seen
