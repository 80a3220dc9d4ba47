"""Confirming a proposed finding on draws made after it was proposed."""

from collections import Counter
from functools import lru_cache
from math import sqrt
from typing import Literal

from vrcli.attribution.plan import BASELINE, Miss, Probe
from vrcli.attribution.search.evidence import Evidence
from vrcli.attribution.search.explanation import Causes, supports

LEVELS = (0.04, 0.006, 0.002, 0.001, 0.001)
"""The error allowed to each proposal in turn. They sum to 5%."""

_MAX_MISSES = 24
_STEP = 8
FIRST = 0.8


@lru_cache(maxsize=256)
def boundary(chance: float, level: float, stride: int = 1) -> tuple[int, ...]:
    """Item `k` is the number of draws among which `k` misses still pass."""
    alive = [1.0] + [0.0] * _MAX_MISSES
    spent, n = 0.0, 0
    needed = []
    for k in range(_MAX_MISSES + 1):
        allowed = level * (1 - (1 - FIRST) / (1 + k))
        while n % stride or spent + alive[k] > allowed:
            alive = [
                stay * chance + slip * (1 - chance)
                for stay, slip in zip(alive, [0.0, *alive], strict=False)
            ]
            n += 1
        spent += alive[k]
        alive[k] = 0.0
        needed.append(n)
    return tuple(needed)


class Claim:
    """A prediction about a probe, tested only on draws made after this object was."""

    def __init__(
        self, evidence: Evidence, expected: dict[Probe, bool], chance: float, level: float
    ) -> None:
        self.evidence = evidence
        self.expected = expected
        self.chance = chance
        self.needed = boundary(chance, level, len(expected))
        self.start = {probe: len(evidence.draws(probe)) for probe in expected}

    @classmethod
    def changes(cls, evidence: Evidence, probe: Probe, level: float) -> "Claim":
        return cls(evidence, {probe: False, BASELINE: True}, 0.5, level)

    @classmethod
    def holds(cls, evidence: Evidence, probe: Probe, margin: float, level: float) -> "Claim":
        return cls(evidence, {probe: True}, max(0.5, 1 - margin), level)

    def status(self) -> Literal["passed", "failed", "open"]:
        hits = self._hits()
        n, misses = len(hits), hits.count(False)
        if any(size <= n and hits[:size].count(False) <= k for k, size in enumerate(self.needed)):
            return "passed"
        hopeless = n * self.chance - sqrt(n * self.chance * (1 - self.chance))
        return "failed" if misses > _MAX_MISSES or (n >= 8 and n - misses < hopeless) else "open"

    def wants(self) -> Counter[Probe]:
        """The fewest further draws that could pass it."""
        if self.status() != "open":
            return Counter()
        hits = self._hits()
        size = self.needed[hits.count(False)]
        size = min(size, len(hits) + max(_STEP, self.needed[0]))
        each = size // len(self.expected)
        return +Counter(
            {p: start + each - len(self.evidence.draws(p)) for p, start in self.start.items()}
        )

    def voids(self) -> int:
        return sum(self.evidence.draws(p)[s:].count(Miss.VOID) for p, s in self.start.items())

    def _hits(self) -> list[bool]:
        recorded = self.evidence.recorded
        arms = [
            [
                draw is not Miss.VOID and (draw == recorded) == holds
                for draw in self.evidence.draws(probe)[self.start[probe] :]
            ]
            for probe, holds in self.expected.items()
        ]
        return [hit for hits in zip(*arms, strict=False) for hit in hits]


class Proposal:
    """The claims that together make a finding."""

    def __init__(self, evidence: Evidence, causes: Causes, margin: float, level: float) -> None:
        everyone = frozenset(range(evidence.count))
        ordered = sorted(causes, key=sorted)
        holding = [everyone - support for support in supports(causes)]
        holding += [c - {source} for c in ordered if len(c) > 1 for source in sorted(c)]
        if not causes:
            holding.append(BASELINE)
        self.changes = {cause: Claim.changes(evidence, cause, level) for cause in ordered}
        self.claims = [
            *self.changes.values(),
            *(Claim.holds(evidence, probe, margin, level) for probe in dict.fromkeys(holding)),
        ]
