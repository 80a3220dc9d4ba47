"""Confirming proposed causes, on draws made after they were proposed.

A proposal is reported only when each of its requirements passes a sequential test:

- the recorded outcome's chance falls when a cause is dropped;
- the outcome survives with only a support kept, for every support: its chance stays above one half
  and above one minus the margin.

A rare outcome has no such chance to keep, so its tests are relative. It must come more often in the
baseline, and with only a support, than without a cause. With no cause, it must keep more than one
minus the margin of its rate when every source is gone.

A wrong proposal has at least one false requirement, and is reported only if that one passes. So
each may be tested at the proposal's whole level, however many there are, and only the levels of
successive proposals add up, to 5%. A void draw always counts against a requirement.

If dropping more never restores the outcome, the causes are then minimal and there are no others.
In case it does, the baseline and each largest part of a cause get a direct check, and `screen`
looks for the rest.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import exp, log, sqrt
from typing import Literal, TypeAlias

from vrcli.experiments.plan import BASELINE, Draw, Miss, Probe
from vrcli.experiments.search.hypotheses import Causes, Observations, spares, supports
from vrcli.experiments.verdict import SMALL_DESK, Rule, look
from vrcli.session.judgement import Doubt, Judgement

Status: TypeAlias = Literal["passed", "failed", "open"]

ERROR = 0.05
"""How often a finding may be wrong."""
LEVELS = (0.041, 0.005, 0.002, 0.001, 0.001)
"""Its share for each proposal in turn. The first is usually right, so it gets what lets five
draws confirm a steady model."""
MAX_MISSES = 32
"""A test that has met this many misses is given up: it would not pass within the usual cap."""

_BETS = (0.98, 0.88, 0.7, 0.55)
"""Hit rates to bet on, from a steady model to a weak effect. Any would be valid."""
_CELLS = 100
"""Steps in which an unknown rate is tried. It is rounded against the bet, so any would do."""
_MAX_STEP = 10
"""Draws that one test asks for at once, so that a wrong proposal is noticed before it is dear."""
_LEAST_CHANGES = 2
"""One odd reply never convicts a source, however many controls held."""
_MAX_DROPS = 80
"""A fall that has not shown in this many draws is too slight to spend the rest of the cap on."""
_SALVAGE_LEVELS = (0.01, 0.01, 0.01)
"""The error of each try at establishing one set: together, that of a verdict."""


class Survives:
    """The test that a probe gives the recorded outcome with more than a given chance."""

    def __init__(
        self,
        seen: Observations,
        probe: Probe,
        chance: float,
        needed: tuple[int, ...],
        *,
        fresh: bool = True,
    ) -> None:
        self.seen, self.probe = seen, probe
        self.chance, self.needed = chance, needed
        self.start = len(seen.draws(probe)) if fresh else 0

    def status(self) -> Status:
        """Whether the draws so far settle it."""
        hits = self._hits()
        n, misses = len(hits), hits.count(False)
        if any(size <= n and hits[:size].count(False) <= k for k, size in enumerate(self.needed)):
            return "passed"
        hopeless = n - misses < n * self.chance - 1.5 * sqrt(n * self.chance * (1 - self.chance))
        return "failed" if misses >= len(self.needed) or (n >= 8 and hopeless) else "open"

    def wants(self, coming: Counter[Probe]) -> Counter[Probe]:
        """The fewest further draws that could pass it, in moderate steps."""
        if self.status() != "open":
            return Counter()
        hits = self._hits()
        short = self.needed[hits.count(False)] - len(hits)
        return Counter({self.probe: min(short, max(_MAX_STEP, self.needed[0]))})

    def _hits(self) -> list[bool]:
        draws = self.seen.draws(self.probe)[self.start :]
        return [draw == self.seen.original for draw in draws]


class Falls:
    """The test that a drop makes the recorded outcome less likely.

    It is compared with every later draw whose probe is a `control`. If dropping more never helps,
    no probe does better than the baseline, so those made for other tests can stand in for it.
    """

    def __init__(
        self, seen: Observations, probe: Probe, level: float, control: Callable[[Probe], bool]
    ) -> None:
        self.seen, self.probe = seen, probe
        self.level, self.control = level, control
        self.read = len(seen.history)
        self.held = self.unheld = self.changed = self.unchanged = 0
        self.passed = False

    def status(self) -> Status:
        """Whether the draws so far settle it."""
        self._catch_up()
        if self.passed:
            return "passed"
        drops, controls = self.changed + self.unchanged, self.held + self.unheld
        no_fall = drops >= 12 and self.changed * controls <= self.unheld * drops
        return "failed" if no_fall or drops >= _MAX_DROPS else "open"

    def wants(self, coming: Counter[Probe]) -> Counter[Probe]:
        """The fewest further draws that could pass it, beside those that are `coming` anyway."""
        if self.status() != "open":
            return Counter()
        held = self.held + sum(n for probe, n in coming.items() if self.control(probe))
        drops, baselines = max(0, _LEAST_CHANGES - self.changed), 0
        # A drop that often changes nothing will take many draws, so do not dole them out.
        least = min(self.unchanged, _MAX_STEP)
        while drops + baselines < _MAX_STEP:
            kept, dropped = (held + baselines, self.unheld), (self.changed + drops, self.unchanged)
            if drops + baselines >= least and contrast(kept, dropped) * self.level >= 1:
                break
            if sum(kept) < sum(dropped):
                baselines += 1
            else:
                drops += 1
        return +Counter({self.probe: drops, BASELINE: baselines and baselines + coming[BASELINE]})

    def _catch_up(self) -> None:
        seen = self.seen
        for probe, draw in seen.history[self.read :]:
            if probe == self.probe:
                changed = draw is not Miss.VOID and draw != seen.original
                self.changed += changed
                self.unchanged += not changed
            elif self.control(probe):
                self.held += draw == seen.original
                self.unheld += draw != seen.original
        self.read = len(seen.history)
        gain = contrast((self.held, self.unheld), (self.changed, self.unchanged))
        self.passed |= self.changed >= _LEAST_CHANGES and gain * self.level >= 1


class Rivals:
    """The test that `first` gives the recorded outcome over `ratio` times as often as `probe`.

    Their later draws are paired off, and only the pairs that differ count. If it does not,
    each of those favours the first probe with a chance of at most `ratio / (1 + ratio)`, however
    rare the outcome is. So a bet that more will do so ever gains `1 / level` at most `level` of
    the time.
    """

    def __init__(
        self, seen: Observations, first: Probe, probe: Probe, level: float, ratio: float = 1
    ) -> None:
        self.seen, self.first, self.probe = seen, first, probe
        self.level, self.chance = level, ratio / (1 + ratio)
        # Where the two need only be alike, the bet is that they are equal.
        self.bets = _BETS if ratio == 1 else (0.5,)
        self.starts = {arm: len(seen.draws(arm)) for arm in (first, probe)}

    def status(self) -> Status:
        """Whether the draws so far settle it."""
        wins = losses = 0
        for first, second in zip(*self._arms().values(), strict=False):
            lead = (first == self.seen.original) - (second in (self.seen.original, Miss.VOID))
            wins, losses = wins + (lead > 0), losses + (lead < 0)
            gain = _gain(self.bets, wins, losses, self.chance)
            if gain * self.level >= 1:
                return "passed"
            if gain <= ERROR / 2:
                return "failed"
        return "open"

    def wants(self, coming: Counter[Probe]) -> Counter[Probe]:
        """The draws that make a few more pairs."""
        if self.status() != "open":
            return Counter()
        arms = self._arms()
        pairs = min(map(len, arms.values())) + _MAX_STEP // 2
        return +Counter({arm: pairs - len(draws) for arm, draws in arms.items()})

    def _arms(self) -> dict[Probe, Sequence[Draw]]:
        return {arm: self.seen.draws(arm)[start:] for arm, start in self.starts.items()}


class Proposal:
    """Proposed causes, as the requirements that must all pass before they are reported."""

    def __init__(
        self, seen: Observations, causes: Causes, margin: float, level: float, *, rare: bool
    ) -> None:
        everyone = frozenset(range(seen.count))
        ordered = sorted(causes, key=sorted)
        alone = [everyone - support for support in supports(causes)]
        parts = {cause: [cause - {s} for s in sorted(cause)] for cause in ordered}
        self.survivals: Sequence[Survives | Rivals]
        self.falls: Sequence[Falls | Rivals]
        if rare:
            self.falls = [Rivals(seen, BASELINE, cause, level) for cause in ordered]
            self.survivals = [
                Rivals(seen, probe, cause, level)
                for cause in ordered
                for probe in dict.fromkeys([*alone, *parts[cause]])
                if probe
            ]
            if not causes:
                self.survivals = [Rivals(seen, everyone, BASELINE, level, 1 - margin)]
            return
        chance = max(0.5, 1 - margin)
        # Read off earlier draws only, so the test is fixed before its own are made.
        past = seen.sparing(causes)
        drawn = past.samples + past.void
        needed = boundary(chance, level, noisy=drawn - past.held >= max(3, drawn / 10))
        smaller = dict.fromkeys(part for cause in ordered for part in parts[cause] if part)
        self.survivals = [
            *(Survives(seen, probe, chance, needed) for probe in alone),
            *(Survives(seen, part, 0.5, _lead_of(1)) for part in smaller),
            Survives(seen, BASELINE, 0.5, _lead_of(2), fresh=False),
        ]
        self.falls = [Falls(seen, cause, level, lambda p: spares(p, causes)) for cause in ordered]

    def failed(self) -> list[Probe]:
        """The probes of the requirements that can no longer be expected to pass."""
        return [each.probe for each in self._requirements() if each.status() == "failed"]

    def faltering(self) -> bool:
        """Whether dropping some cause has so far changed next to nothing."""
        return any(
            isinstance(fall, Falls)
            and fall.status() == "open"
            and fall.unchanged > 2 + 2 * fall.changed
            for fall in self.falls
        )

    def wants(self, coming: Counter[Probe]) -> Counter[Probe]:
        """The draws that are `coming`, with those that its open requirements need."""
        wanted = coming.copy()
        for requirement in self._requirements():
            wanted |= requirement.wants(wanted)
        return wanted

    def _requirements(self) -> list[Survives | Falls | Rivals]:
        return [*self.survivals, *self.falls]


class Salvage:
    """Tries to confirm that one drop matters, when the whole set of causes is out of reach."""

    def __init__(self, seen: Observations) -> None:
        self.seen = seen
        self.falls: dict[Probe, Falls] = {}

    def wants(self) -> Counter[Probe]:
        """Draws for the open try, or else for a new one."""
        seen = self.seen
        for fall in self.falls.values():
            if wanted := fall.wants(Counter()):
                return wanted
        leads = [
            probe
            for probe in seen.by_probe
            if probe != BASELINE and probe not in self.falls and seen.excess(probe) > 0
        ]
        if not leads or len(self.falls) == len(_SALVAGE_LEVELS):
            return Counter()
        # A small set says the most, but the smallest lone change is likely to be noise.
        leads.sort(key=len)
        repeated = [probe for probe in leads if seen.excess(probe) > 1]
        probe = repeated[0] if repeated else leads[len(leads) // 2]
        level = _SALVAGE_LEVELS[len(self.falls)]
        self.falls[probe] = Falls(seen, probe, level, lambda other: other == BASELINE)
        return self.falls[probe].wants(Counter())


class SourceVerdicts:
    """A verdict for each of a few sources, from the first draws of its drop and the baseline.

    Those draws may have been made for the search or for a proposal. That does no harm: every source
    is judged, at the planned looks, so each verdict is the one `judge` gives on the same draws.
    """

    def __init__(self, seen: Observations, rule: Rule) -> None:
        self.seen = seen
        self.rule = rule
        self.sources = range(seen.count if seen.count <= SMALL_DESK else 0)

    def opening(self) -> Counter[Probe]:
        """The first draws of each verdict. The rest come after a proposal, and serve it too."""
        return Counter([BASELINE, *(frozenset({source}) for source in self.sources)] * 2)

    def surveyed(self) -> bool:
        """Whether every verdict has had its first look."""
        return all(self._progress(source) != self.rule.looks[0] for source in self.sources)

    def wants(self) -> Counter[Probe]:
        """The draws that take each open verdict to its next look."""
        wanted: Counter[Probe] = Counter()
        for source in self.sources:
            if isinstance(size := self._progress(source), int):
                arms = (BASELINE, frozenset({source}))
                wanted |= Counter({arm: size - len(self.seen.draws(arm)) for arm in arms})
        return wanted

    def verdicts(self, unsettled: Doubt = "cap") -> dict[int, Judgement]:
        """Every verdict. One that is still open is inconclusive, for the reason given."""
        verdicts = {}
        for source in self.sources:
            progress = self._progress(source)
            if isinstance(progress, int):
                baseline, dropped = (
                    self.seen.counts(arm) for arm in (BASELINE, frozenset({source}))
                )
                progress = Judgement(
                    verdict="inconclusive", baseline=baseline, dropped=dropped, doubt=unsettled
                )
            verdicts[source] = progress
        return verdicts

    def established(self) -> set[Probe]:
        """The sources judged `changed` on counts that allow for there being several."""

        def convincing(probe: Probe) -> bool:
            base, drop = (self.seen.counts(arm) for arm in (BASELINE, probe))
            kept = base.held, base.samples - base.held + base.void
            dropped = drop.samples - drop.held, drop.held + drop.void
            return contrast(kept, dropped) * ERROR >= len(self.sources)

        changed = (frozenset({s}) for s, j in self.verdicts().items() if j.verdict == "changed")
        return set(filter(convincing, changed))

    def agrees(self, causes: Causes) -> bool:
        """Whether no verdict contradicts the causes."""
        return all(
            judgement.verdict != ("held" if frozenset({source}) in causes else "changed")
            for source, judgement in self.verdicts().items()
        )

    def _progress(self, source: int) -> Judgement | int:
        """The verdict, or the size of the look that it waits for."""
        baseline, dropped = self.seen.draws(BASELINE), self.seen.draws(frozenset({source}))
        for n in self.rule.looks:
            if min(len(baseline), len(dropped)) < n:
                return n
            if judgement := look(self.seen.original, baseline[:n], dropped[:n], self.rule):
                return judgement
        raise AssertionError("the last look always concludes")


@lru_cache(maxsize=256)
def boundary(chance: float, level: float, noisy: bool) -> tuple[int, ...]:
    """Item `k` is the fewest draws among which `k` misses still pass.

    Draws that each hit with this `chance`, or less, ever pass at most `level` of the time. Four
    fifths of that may go on a run with no miss, which keeps a steady model cheap. A `noisy` one
    seldom gives such a run, so more is held back for later.
    """
    reserve = 0.6 if noisy else 0.2
    unstopped = [1.0] + [0.0] * MAX_MISSES
    spent, n = 0.0, 0
    needed = []
    for k in range(MAX_MISSES + 1):
        while spent + unstopped[k] > level * (1 - reserve / (1 + k)):
            unstopped = [
                same * chance + fewer * (1 - chance)
                for same, fewer in zip(unstopped, [0.0, *unstopped], strict=False)
            ]
            n += 1
        spent += unstopped[k]
        unstopped[k] = 0.0
        needed.append(n)
    return tuple(needed)


def contrast(kept: tuple[int, int], dropped: tuple[int, int]) -> float:
    """The evidence, from each arm's (hits, misses), that a drop lowers the outcome's chance.

    A hit is the recorded outcome in the `kept` arm, and another in the `dropped` arm. If the drop
    does no harm, some `p` caps the first hit rate at `p` and the second at `1 - p`, and a bet on
    higher rates cannot expect to gain. This is the bet's gain at the least favourable `p`, so by
    Ville's inequality it ever reaches `1 / level` at most `level` of the time, however the next
    arm is chosen.
    """
    return min([a * b for a, b in zip(_gains(*kept), reversed(_gains(*dropped)), strict=True)])


@lru_cache(maxsize=2048)
def _gains(hits: int, misses: int) -> tuple[float, ...]:
    """What a unit staked on hits has become, against each cap on their rate."""
    return tuple(_gain(_BETS, hits, misses, cell / _CELLS) for cell in range(1, _CELLS + 1))


def _gain(bets: Sequence[float], hits: int, misses: int, cap: float) -> float:
    """What a unit has become, staked on the hit rates in `bets` against a rate of `cap`."""
    # The limit avoids an overflow. Understating a gain is always safe.
    gains = [
        exp(min(300.0, hits * log(rate / cap) + misses * log((1 - rate) / (1 - cap))))
        if rate > cap
        else 1.0
        for rate in bets
    ]
    # Each bet gets half of the stake that is left, and the last gets the rest.
    stakes = [0.5 ** min(place + 1, len(bets) - 1) for place in range(len(bets))]
    return sum([stake * gain for stake, gain in zip(stakes, gains, strict=True)])


def _lead_of(lead: int) -> tuple[int, ...]:
    """A boundary that passes once hits lead misses by this much."""
    return tuple(range(lead, lead + 2 * _MAX_STEP, 2))
