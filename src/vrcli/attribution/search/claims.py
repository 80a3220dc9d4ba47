"""Confirming a proposed finding on draws made after it was proposed.

A finding makes three claims, with "holds" meaning that the recorded outcome's chance is above both
one half and one minus the margin:

- each cause lowers that chance, against fresh baseline draws;
- it is complete: the outcome holds with only a support kept, for every support;
- each cause is minimal. Any part of a cause spares some support, so this follows from the above
  if keeping more never hurts. In case it does, each largest part also gets a short direct check.

A wrong finding has at least one false claim, and is reported only if that claim passes. So each
claim may be tested at the proposal's whole level, however many there are, and only the levels of
successive proposals add up. Hence, for a model in which dropping more never restores the outcome,
a wrong finding is reported at most 5% of the time, whatever the search does. That figure rests on
`boundary`, which the tests check exactly. For other models, the first claim keeps its bound and
the other two lean on `screen`, whose error is only simulated.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from math import sqrt
from typing import Literal, Self

from vrcli.attribution.plan import BASELINE, Miss, Probe
from vrcli.attribution.search.evidence import Evidence
from vrcli.attribution.search.explanation import Causes, supports

LEVELS = (0.04, 0.006, 0.002, 0.001, 0.001)
"""The error allowed to each proposal in turn. The first is usually right, so it gets most."""

_MAX_MISSES = 32
_LEAD_OF_TWO = (2, 4, 6, 8, 10, 12, 14, 16, 18, 20)
_MAX_STEP = 10


@lru_cache(maxsize=256)
def boundary(chance: float, level: float, stride: int = 1) -> tuple[int, ...]:
    """Item `k` is the fewest draws, a multiple of `stride`, among which `k` misses still pass.

    Draws that each hit with this `chance` ever pass at most `level` of the time. Four fifths of
    that may go on a run with no miss, which keeps a steady model cheap.
    """
    unstopped = [1.0] + [0.0] * _MAX_MISSES
    spent, n = 0.0, 0
    needed = []
    for k in range(_MAX_MISSES + 1):
        while n % stride or spent + unstopped[k] > level * (1 - 0.2 / (1 + k)):
            unstopped = [
                same * chance + fewer * (1 - chance)
                for same, fewer in zip(unstopped, [0.0, *unstopped], strict=False)
            ]
            n += 1
        spent += unstopped[k]
        unstopped[k] = 0.0
        needed.append(n)
    return tuple(needed)


@dataclass
class Claim:
    """A prediction, tested only on draws made after this object was.

    A draw is a hit if it goes as predicted. A void one is a miss, so it can never help a claim.
    """

    evidence: Evidence
    expected: dict[Probe, bool]
    """Whether each probe should give the recorded outcome. They are drawn in turn."""
    chance: float
    """The hit rate to be beaten."""
    needed: tuple[int, ...]
    start: dict[Probe, int] = field(init=False)

    def __post_init__(self) -> None:
        self.start = {probe: len(self.evidence.draws(probe)) for probe in self.expected}

    @classmethod
    def changes(cls, evidence: Evidence, probe: Probe, level: float) -> Self:
        """If the drop does no harm, a lapse with it and a hold without it average one half."""
        return cls(evidence, {probe: False, BASELINE: True}, 0.5, boundary(0.5, level, 2))

    @classmethod
    def holds(cls, evidence: Evidence, probe: Probe, margin: float, level: float) -> Self:
        chance = max(0.5, 1 - margin)
        return cls(evidence, {probe: True}, chance, boundary(chance, level))

    def status(self) -> Literal["passed", "failed", "open"]:
        hits = self._hits()
        n, misses = len(hits), hits.count(False)
        if any(size <= n and hits[:size].count(False) <= k for k, size in enumerate(self.needed)):
            return "passed"
        hopeless = n - misses < n * self.chance - 1.5 * sqrt(n * self.chance * (1 - self.chance))
        return "failed" if misses >= len(self.needed) or (n >= 8 and hopeless) else "open"

    def wants(self) -> Counter[Probe]:
        """The fewest further draws that could pass it, in moderate steps."""
        if self.status() != "open":
            return Counter()
        hits = self._hits()
        size = min(self.needed[hits.count(False)], len(hits) + max(_MAX_STEP, self.needed[0]))
        each = size // len(self.expected)
        return +Counter(
            {p: start + each - len(self.evidence.draws(p)) for p, start in self.start.items()}
        )

    def saw_void(self) -> bool:
        return any(Miss.VOID in self.evidence.draws(p)[start:] for p, start in self.start.items())

    def _hits(self) -> list[bool]:
        arms = [
            [
                draw is not Miss.VOID and (draw == self.evidence.recorded) == holds
                for draw in self.evidence.draws(probe)[self.start[probe] :]
            ]
            for probe, holds in self.expected.items()
        ]
        return [hit for turn in zip(*arms, strict=False) for hit in turn]


class Proposal:
    """The claims that together make a finding."""

    def __init__(self, evidence: Evidence, causes: Causes, margin: float, level: float) -> None:
        everyone = frozenset(range(evidence.count))
        ordered = sorted(causes, key=sorted)
        holding = [everyone - support for support in supports(causes)]
        if not causes:
            holding.append(BASELINE)
        parts = [cause - {s} for cause in ordered if len(cause) > 1 for s in sorted(cause)]
        self.changes = {cause: Claim.changes(evidence, cause, level) for cause in ordered}
        self.claims = [
            *self.changes.values(),
            *(Claim.holds(evidence, probe, margin, level) for probe in holding),
            *(Claim(evidence, {part: True}, 0.5, _LEAD_OF_TWO) for part in dict.fromkeys(parts)),
        ]
