"""Does dropping something make the recorded outcome less likely? A sequential test.

Let `a` be the recorded outcome's chance in the baseline and `b` its chance after the drop. Both
arms are sampled equally and examined only at a few planned sizes, the looks. At each look:

- `changed` if Fisher's one-sided exact test rejects `b >= a`;
- otherwise `held` if the samples are too unlikely under every `a - b >= margin`, and the recorded
  outcome is the baseline's usual one.

The thresholds allow for all the looks together. The tests compute, exactly and over a grid of `a`
and `b`, the chance of ever crossing each: at most 3% for a false `changed` and 5% for a false
`held`. Neither figure counts on the other verdict stopping the test first, so both survive
whatever only withholds a verdict: void samples, flukes, caps and giving up early.

A rare outcome can never be `held`, but its fall can be shown. On request the test follows one
through the remaining looks and a few later ones, and the 3% covers those too.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from math import comb, exp, log
from typing import Literal, NamedTuple

from vrcli.errors import UsageError
from vrcli.experiments.plan import BASELINE, Draw, Miss, Plan, Probe
from vrcli.session.judgement import Counts, Doubt, Judgement

MARGIN = 0.5
STRICT_MARGIN = 0.2
"""For showing that a source does not matter, where a large fall must not slip through."""
MIN_MARGIN = 0.05
MAX_MARGIN = 0.95

SMALL_DESK = 6
"""Up to this many sources, each gets a verdict of its own. More would cost more than the search."""
PATIENCE = 30
"""Baseline samples to wait for an outcome. One that comes in a tenth of runs shows in 96%."""

_LAST_P = 0.015
"""The last look is stricter, which leaves more of the 3% to the early ones and so saves calls."""
_SPOTLESS = 0.045
"""Samples that all give the outcome earn `held` if a fall by the margin does that so rarely."""
_BOUND_RATIO = 0.035
"""The likelihood ratio at which a reported bound is too low at most 5% of the time."""
_FLUKE_P = 0.035
"""Lets five other outcomes in five end the test at its first look."""
_LATE_LOOKS = (60, 100, 150)
"""For a rare outcome. By the last, a fall from one run in ten to none has nearly always shown."""
_LATE_P = 0.01
_LATE_SHARE = 0.05
"""A late look counts only if the drop leaves the outcome this rare. The early looks hardly ever err
at such rates, so the 3% has room for the late ones."""


class Rule(NamedTuple):
    """The looks and thresholds for one margin."""

    margin: float
    looks: tuple[int, ...]
    """Samples in each arm, void ones included."""
    p: float
    ratio: float

    @property
    def rare_looks(self) -> tuple[int, ...]:
        """The looks, and then the late ones that only a rare outcome gets."""
        return (*self.looks, *(n for n in _LATE_LOOKS if n > self.looks[-1]))

    def changed(self, n: int, baseline: int, dropped: int) -> bool:
        """Whether these counts of the recorded outcome, each out of `n`, show a fall."""
        if n > self.looks[-1]:
            return dropped <= _LATE_SHARE * n and _fisher(n, baseline, dropped) <= _LATE_P
        limit = min(self.p, _LAST_P) if n == self.looks[-1] else self.p
        return baseline > dropped and _fisher(n, baseline, dropped) <= limit

    def held(self, n: int, baseline: int, dropped: int) -> bool:
        """Whether they rule out a fall as large as the margin."""
        if dropped == n and (1 - self.margin) ** n <= _SPOTLESS:
            return True
        return _likelihood_ratio(n, baseline, dropped, self.margin) <= self.ratio


RULES = (
    Rule(0.05, (5, 30, 61, 110, 160, 210), 0.012, 0.035),
    Rule(0.10, (5, 15, 30, 55, 80, 110), 0.013, 0.04),
    Rule(0.15, (5, 10, 20, 35, 55, 80), 0.015, 0.05),
    Rule(0.20, (5, 14, 24, 34, 45, 60), 0.016, 0.04),
    Rule(0.25, (5, 12, 20, 28, 38, 50), 0.016, 0.035),
    Rule(0.30, (5, 9, 15, 22, 30, 44), 0.022, 0.035),
    Rule(0.35, (8, 15, 22, 30, 40), 0.02, 0.045),
    Rule(0.40, (7, 14, 20, 27, 35), 0.022, 0.05),
    Rule(0.45, (6, 10, 15, 20, 32), 0.025, 0.06),
    Rule(0.50, (5, 10, 15, 20, 30), 0.025, 0.05),
    Rule(0.60, (5, 10, 15, 20, 30), 0.025, 0.08),
    Rule(0.70, (5, 10, 15, 20, 30), 0.025, 0.06),
    Rule(0.80, (5, 10, 15, 20, 30), 0.025, 0.1),
    Rule(0.90, (5, 10, 15, 20, 30), 0.025, 0.1),
)
"""Written by benchmarks/thresholds.py."""


def rule_for(margin: float) -> Rule:
    """The rule for the nearest margin at or below this one.

    Ruling out a smaller fall rules out a larger, so a few checked rules cover every margin.
    """
    if not MIN_MARGIN <= margin <= MAX_MARGIN:
        raise UsageError(f"The margin must be between {MIN_MARGIN} and {MAX_MARGIN}, not {margin}.")
    return next(rule for rule in reversed(RULES) if rule.margin <= margin)


def call_cap(margin: float) -> int:
    """The most calls that one verdict can take, unless it follows a rare outcome."""
    return 2 * rule_for(margin).looks[-1]


def judge(
    original: str, probe: Probe, *, margin: float = MARGIN, rare: bool = False
) -> Plan[Judgement]:
    """Compare the baseline with `probe`, stopping at the first look that settles it.

    An outcome that is not the baseline's usual one ends the test as a fluke. With `rare` the test
    goes on from there, and only an outcome that never comes back is a fluke.
    """
    rule = rule_for(margin)
    baseline: list[Draw] = []
    dropped: list[Draw] = []
    for n in rule.looks:
        draws = yield [BASELINE, probe] * (n - len(baseline))
        baseline += draws[::2]
        dropped += draws[1::2]
        if judgement := look(original, baseline, dropped, rule):
            if rare and judgement.doubt == "fluke":
                return (yield from _follow(original, probe, baseline, dropped, rule))
            return judgement
    raise AssertionError("the last look always concludes")


def _follow(
    original: str, probe: Probe, baseline: list[Draw], dropped: list[Draw], rule: Rule
) -> Plan[Judgement]:
    """Go on with a rare outcome for as long as the drop looks like making it rarer."""

    def conclude(doubt: Doubt | None) -> Judgement:
        base, drop = tally(original, baseline), tally(original, dropped)
        verdict: Literal["changed", "inconclusive"] = "inconclusive" if doubt else "changed"
        return Judgement(verdict=verdict, baseline=base, dropped=drop, doubt=doubt)

    for n in [n for n in rule.rare_looks if n > len(baseline)]:
        if original not in baseline:
            if len(baseline) >= PATIENCE:
                break
            # Until the outcome comes back, the other arm has nothing to be compared with.
            baseline += yield [BASELINE] * (n - len(baseline))
            if Miss.UNSENT in baseline:
                return conclude("cap")
            if original not in baseline:
                continue
        left = dropped.count(original) + dropped.count(Miss.VOID)
        if left >= max(2, baseline.count(original)) or not rule.changed(n, n, left):
            break
        more = n - len(baseline)
        draws = yield [BASELINE, probe] * more + [probe] * (n - more - len(dropped))
        baseline += draws[: 2 * more : 2]
        dropped += draws[1 : 2 * more : 2] + draws[2 * more :]
        if Miss.UNSENT in draws:
            return conclude("cap")
        left = dropped.count(original) + dropped.count(Miss.VOID)
        if rule.changed(n, baseline.count(original), left):
            return conclude(None)
    if original not in baseline:
        return conclude("fluke")
    return conclude("void" if Miss.VOID in dropped else "unclear")


def look(
    original: str, baseline: Sequence[Draw], dropped: Sequence[Draw], rule: Rule
) -> Judgement | None:
    """Conclude at one of the rule's looks, or return None to ask for the next."""
    base, drop = tally(original, baseline), tally(original, dropped)
    if Miss.UNSENT in baseline or Miss.UNSENT in dropped:
        return Judgement(verdict="inconclusive", baseline=base, dropped=drop, doubt="cap")
    rival = top_rival(original, baseline)
    verdict = _verdict(rule, base, drop, rival)
    if verdict == "changed":
        return Judgement(verdict="changed", baseline=base, dropped=drop)
    if verdict == "held":
        reached = bound(len(baseline), base.held + base.void, drop.held, rule.margin)
        return Judgement(verdict="held", baseline=base, dropped=drop, bound=reached)
    if not _is_clear_fluke(base, rival) and _within_reach(rule, base, drop, rival):
        return None
    doubt: Doubt = "void" if base.void or drop.void else "unclear"
    if rival > base.held + base.void or _is_clear_fluke(base, rival):
        doubt = "fluke"
    return Judgement(verdict="inconclusive", baseline=base, dropped=drop, doubt=doubt)


def stands_among(changed: Judgement, tests: int) -> bool:
    """Whether a `changed` is clear enough to stand as the clearest of so many tests."""
    base, drop = changed.baseline, changed.dropped
    return _fisher(base.samples + base.void, base.held, drop.held + drop.void) * tests <= 0.03


def tally(original: str, draws: Sequence[Draw]) -> Counts:
    """Count an arm's draws. Unsent ones never happened."""
    outcomes = [draw for draw in draws if isinstance(draw, str)]
    return Counts(held=outcomes.count(original), samples=len(outcomes), void=draws.count(Miss.VOID))


def top_rival(original: str, draws: Sequence[Draw]) -> int:
    """How often the commonest other outcome came up."""
    others = Counter(draw for draw in draws if isinstance(draw, str) and draw != original)
    return max(others.values(), default=0)


def _is_clear_fluke(baseline: Counts, rival: int) -> bool:
    """Whether another outcome leads the recorded one by more than a tie would explain."""
    n = baseline.held + rival
    return sum(comb(n, k) for k in range(baseline.held + 1)) <= _FLUKE_P * (1 << n)


@lru_cache(maxsize=4096)
def bound(n: int, baseline: int, dropped: int, margin: float) -> float:
    """The smallest fall, in hundredths, that counts which earned `held` rule out."""

    def ruled_out(step: int) -> bool:
        return _likelihood_ratio(n, baseline, dropped, step / 100) <= _BOUND_RATIO

    return min(margin, bisect_left(range(100), True, lo=1, key=ruled_out) / 100)


def _verdict(
    rule: Rule, base: Counts, drop: Counts, rival: int
) -> Literal["changed", "held"] | None:
    """The verdict, if it is the same whatever the void samples would have said.

    Both tests are monotone in each count, so the two extreme readings speak for all the others.
    """
    n = base.samples + base.void
    least = (n, base.held, drop.held + drop.void)
    most = (n, base.held + base.void, drop.held)
    if rule.changed(*least):
        return "changed"
    if base.held > rival + base.void and rule.held(*most) and not rule.changed(*most):
        return "held"
    return None


def _within_reach(rule: Rule, base: Counts, drop: Counts, rival: int) -> bool:
    """Whether a later look could conclude, if void samples keep coming at the same rate."""
    now = base.samples + base.void

    def grown(arm: Counts, n: int, *, holding: bool) -> Counts:
        void = arm.void * n // now
        return Counts(
            held=arm.held + holding * (n - void - arm.samples), samples=n - void, void=void
        )

    return any(
        _verdict(rule, grown(base, n, holding=True), grown(drop, n, holding=holding), rival)
        for n in rule.looks
        if n > now
        for holding in (True, False)
    )


@lru_cache(maxsize=4096)
def _fisher(n: int, baseline: int, dropped: int) -> float:
    total = baseline + dropped
    ways = sum(comb(n, k) * comb(n, total - k) for k in range(baseline, min(n, total) + 1))
    return ways / comb(2 * n, total)


@lru_cache(maxsize=4096)
def _likelihood_ratio(n: int, baseline: int, dropped: int, fall: float) -> float:
    """The best likelihood of the counts given `a - b >= fall`, over their best likelihood."""
    if baseline - dropped >= fall * n:
        return 1.0
    # The log-likelihood is concave, so it peaks on the edge a = b + fall, where its slope is zero.
    low, high = 0.0, 1 - fall
    for _ in range(30):
        b = (low + high) / 2
        a = b + fall
        slope = baseline / a - (n - baseline) / (1 - a) + dropped / b - (n - dropped) / (1 - b)
        low, high = (b, high) if slope > 0 else (low, b)

    def fit(held: int, chance: float) -> float:
        return sum(k * log(p * n / k) for k, p in ((held, chance), (n - held, 1 - chance)) if k)

    return exp(fit(baseline, a) + fit(dropped, b))
