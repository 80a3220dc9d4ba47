"""The loop that alternates between proposing and confirming, and decides when to stop."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil
from random import Random
from typing import Literal

from vrcli.experiments.plan import BASELINE, Miss, Plan, Probe
from vrcli.experiments.search.confirm import LEVELS, Proposal, Salvage, SourceVerdicts
from vrcli.experiments.search.hypotheses import Causes, Observations, minimal, sources_in
from vrcli.experiments.search.propose import Belief, entropy, informative
from vrcli.experiments.search.screen import Depth, OverriderScreen, loose_ends, unaided
from vrcli.experiments.verdict import MARGIN, PATIENCE, SMALL_DESK, rule_for
from vrcli.session.judgement import Counts, Doubt, Judgement

MAX_WIDTH = 20
"""Probes in a wave: the calls that are in flight by default."""
_PURSUE = 0.5
"""The share of the belief that makes the leading causes worth testing: more than all the rest."""
_PROPOSE = (0.7, 0.94)
"""The share at which they are proposed, at first and after a long search. Waiting for more at first
would cost a steady model a wave."""
_ACCEPT = 0.9
"""The share at which they are reported. It keeps the search going while a rival has some weight."""
_EARLY_SCREEN = 4
"""Probes of the screen to draw, in the first few waves, in place of a search. They are owed in any
case and often settle the doubt, which saves a call on one cause."""
_FULL_SCREEN_MARGIN = 0.3
"""Whoever asks for so tight a margin cares more about missed causes than about calls."""
_SALVAGE_AFTER = 130
"""Draws. Early enough that a run cut off by the usual cap of 200 has something to show."""
_MAX_UNEXPLAINED = 8
"""A probe that goes this far against the leading causes has a shape that the search cannot find."""
_MAX_DRAWS = 1500
"""Where any search ends. The belief's weights would soon leave the range of a float."""
_CALLS_PER_RETURN = 60
"""A proof of an outcome that comes once in `n` runs mostly takes under `n` times this many."""


@dataclass(frozen=True)
class Conclusion:
    """Which sets of sources, by position, decide the outcome.

    `found` says that the outcome falls without each cause, and survives when one source of each
    cause is all that is kept. `no_source` says that it survives with every source gone.
    """

    finding: Literal["found", "no_source", "inconclusive"]
    causes: tuple[tuple[int, ...], ...]
    """Minimal sets whose removal changes the outcome. Empty unless `found`."""
    baseline: Counts
    established: tuple[tuple[int, ...], ...] = ()
    """With `inconclusive`: sets confirmed to change it, though perhaps not minimal, or not all."""
    verdicts: dict[int, Judgement] = field(default_factory=dict)
    """Each source dropped alone, where there are few enough to afford it."""
    doubt: Doubt | None = None
    complete: bool = False
    """Whether other causes were ruled out too: any that shows with all else gone, and any that
    reverses the outcome through up to four sources, some dropped and some kept."""
    rare: bool = False
    """Whether the baseline gave the outcome too seldom for anything but a relative test."""
    rate_below: float | None = None
    """Where the outcome never came back: a 95% upper bound on its chance."""
    calls_needed: int | None = None
    """Where a rare outcome is unsettled: about how many calls in all a proof takes at its rate,
    or at `rate_below`. None if no greater number of calls would help."""


def prove(
    original: str,
    count: int,
    *,
    order: Sequence[int] = (),
    margin: float = MARGIN,
    thorough: bool = False,
    max_calls: int = 200,
) -> Plan[Conclusion]:
    """Find the minimal sets among `count` sources whose removal changes the outcome.

    `order` ranks the likeliest sources first. It tilts the search and plays no part in any test.
    `thorough` goes on, after the same draws, until the finding is complete. `max_calls` says how
    long to wait for an outcome that does not come back; the caller enforces it as a cap.
    """
    if count < 1:
        raise ValueError("There must be at least one source to drop.")
    return _Prover(original, count, order, margin, thorough, max_calls).run()


class _Stuck(Exception):
    """More draws would confirm nothing."""

    def __init__(self, doubt: Doubt) -> None:
        self.doubt = doubt


class _Prover:
    """Every rule here can only delay or withhold a finding. Only a `Proposal` can earn one."""

    def __init__(
        self,
        original: str,
        count: int,
        order: Sequence[int],
        margin: float,
        thorough: bool,
        max_calls: int,
    ) -> None:
        self.margin, self.thorough, self.max_calls = margin, thorough, min(max_calls, _MAX_DRAWS)
        self.rng = Random(0)
        self.seen = Observations(original, count)
        self.each = SourceVerdicts(self.seen, rule_for(margin))
        self.belief = Belief(self.seen, order, self.rng)
        self.salvage = Salvage(self.seen)
        self.proposals: dict[tuple[Causes, bool], Proposal] = {}
        self.searched = 0
        self.rare = False

    def run(self) -> Plan[Conclusion]:
        wanted, confirmed = self._opening(), None
        while True:
            yield from self._sample(wanted)
            self.rare |= _is_low(self.seen.counts(BASELINE))
            self.belief.update(rare=self.rare)
            causes, share = self.belief.leader()
            try:
                self._check_progress()
                step = self._rare_step(causes, share) if self.rare else self._step(causes, share)
            except _Stuck as stuck:
                if (causes, self.rare) == confirmed:
                    return self._conclude(causes, settled=False)
                return (yield from self._give_up(stuck.doubt))
            wanted = step | self._verdict_draws()
            # A verdict that a cap leaves open need not hold back a finding.
            if not wanted or (self.seen.capped and not step and self.each.surveyed()):
                confirmed = causes, self.rare
                if self.seen.capped or not (wanted := self._complete(causes)):
                    return self._conclude(causes, settled=True)
            elif self.seen.capped:
                if (causes, self.rare) == confirmed:
                    return self._conclude(causes, settled=False)
                return self._inconclusive("cap")
            elif len(self.seen.history) >= _SALVAGE_AFTER:
                wanted = self._salvage_draws() | wanted

    def _opening(self) -> Counter[Probe]:
        if self.each.sources:
            return self.each.opening()
        # Enough halvings to name a lone cause, which start any larger search as well.
        count = self.seen.count
        weights = {frozenset({frozenset({s})}): self.belief.hints[s] for s in range(count)}
        halvings = informative(weights, count, count.bit_length(), self.rng)
        # Every proposal needs the baseline twice, and drawing it now shows a rare outcome early.
        return Counter({BASELINE: 2}) | Counter(halvings)

    def _sample(self, wanted: Counter[Probe]) -> Plan[None]:
        """Draw one wave, taking the probes in turn so that a wave cut short has some of each."""
        turns = range(max(wanted.values()))
        wave = [probe for turn in turns for probe, n in wanted.items() if n > turn][:MAX_WIDTH]
        self.seen.add(wave, (yield wave))

    def _check_progress(self) -> None:
        """Stop if nothing could be confirmed however long the search."""
        baseline = self.seen.counts(BASELINE)
        recent = [draw for _, draw in self.seen.history[-MAX_WIDTH:]]
        if recent.count(Miss.VOID) >= max(8, 0.75 * len(recent)):
            raise _Stuck("void")
        if baseline.void >= 5 + baseline.samples:
            raise _Stuck("void")
        if len(self.seen.history) >= _MAX_DRAWS:
            raise _Stuck("unclear")

    def _step(self, causes: Causes, share: float) -> Counter[Probe]:
        """The draws for the first phase that is unfinished: none once `causes` is confirmed."""
        if gauging := self._gauge(causes):
            return gauging
        if share < _PURSUE:
            return self._search()
        wanted = self._retest(causes)
        proposed = (causes, False) in self.proposals
        if not proposed and share < self._sure_enough():
            return self._firm_up(causes, wanted)
        wanted |= unaided(self.seen, self.belief.likeliest(causes))
        wanted |= self._screen(causes, MAX_WIDTH, wanted)
        # Before its screen, "no source" is too often wrong to spend a proposal on.
        if wanted and not causes and not proposed:
            return wanted
        return self._confirm(causes, share, wanted)

    def _rare_step(self, causes: Causes, share: float) -> Counter[Probe]:
        """Likewise for a rare outcome, where one reply says too little to retest or screen."""
        if waiting := self._await_return():
            return waiting
        if share < (_PURSUE if (causes, True) in self.proposals else min(_PROPOSE)):
            return self._search()
        return self._confirm(causes, share, Counter())

    def _gauge(self, causes: Causes) -> Counter[Probe]:
        """Draw the baseline while the outcome looks rare, until it proves rare or steady."""
        seen, baseline = self.seen, self.seen.counts(BASELINE)
        steady = baseline.held >= 4 * (2 + baseline.samples - baseline.held)
        doubtful = seen.excess(BASELINE) >= 0 or _is_low(seen.sparing(causes))
        # Few probes spare the many causes that a rare outcome at first seems to have.
        doubtful |= baseline.held < len(causes) + baseline.samples - baseline.held
        return Counter({BASELINE: 2} if doubtful and not steady else {})

    def _await_return(self) -> Counter[Probe]:
        """Draw the baseline until the outcome comes back, for up to a tenth of the calls."""
        baseline = self.seen.counts(BASELINE)
        if baseline.held:
            return Counter()
        left = max(PATIENCE, self.max_calls // 10) - baseline.samples
        if left <= 0:
            raise _Stuck("fluke")
        return Counter({BASELINE: min(left, 5)})

    def _search(self) -> Counter[Probe]:
        """Draw the probes that best tell the likely hypotheses apart."""
        # Narrow waves waste fewer calls, and wide ones less time. Widen as the search drags on.
        weights, least = self.belief.weights, 8 if self.rare else 2
        width = min(16, max(least, round(entropy(weights) / 2), self.searched // 10))
        self.searched += width
        return Counter(informative(weights, self.seen.count, width, self.rng))

    def _retest(self, causes: Causes) -> Counter[Probe]:
        """Draw again the probes whose other outcome the causes do not explain."""
        wanted = loose_ends(self.seen, causes, every=False)
        if max(wanted.values(), default=0) > _MAX_UNEXPLAINED:
            raise _Stuck("unclear")
        return wanted

    def _sure_enough(self) -> float:
        """A long search means noise or a large shape, and either makes a wrong proposal dear."""
        least, most = _PROPOSE
        return min(most, max(least, 1 - 4 / (1 + len(self.seen.history))))

    def _firm_up(self, causes: Causes, coming: Counter[Probe]) -> Counter[Probe]:
        """Test leading causes that are not yet likely enough to propose."""
        if len(self.seen.history) >= 4 * _EARLY_SCREEN:
            return self._search() | coming
        return coming | self._screen(causes, _EARLY_SCREEN - len(coming), coming) or self._search()

    def _screen(self, causes: Causes, limit: int, coming: Counter[Probe]) -> Counter[Probe]:
        """Look for a cause that hides behind an overriding source."""
        if not self.each.surveyed():
            # The first look of each verdict leaves little untried.
            return Counter()
        # With no cause, or an override already seen, a hidden clause is a live possibility.
        doubtful = not causes or self.belief.likeliest(causes) != causes
        cheap = self.seen.count - len(sources_in(causes)) <= SMALL_DESK
        full = doubtful or cheap or self.margin <= _FULL_SCREEN_MARGIN
        screen = self._screen_for(causes, "full" if full else "light")
        return Counter(screen.plan(limit, coming.elements()))

    def _confirm(self, causes: Causes, share: float, coming: Counter[Probe]) -> Counter[Probe]:
        """Propose the causes, if that is not yet done, and draw what their requirements need."""
        if (key := (causes, self.rare)) not in self.proposals:
            if len(self.proposals) == len(LEVELS):
                raise _Stuck("unclear")
            level = LEVELS[len(self.proposals)]
            self.proposals[key] = Proposal(self.seen, causes, self.margin, level, rare=self.rare)
        proposal = self.proposals[key]
        if failed := proposal.failed():
            raise _Stuck("void" if Miss.VOID in self.seen.draws(failed[0]) else "unclear")
        wanted = proposal.wants(coming)
        if wanted and proposal.faltering():
            # Its own draws could only refute it, and would not show what to propose instead.
            return self._search() | Counter(wanted.keys())
        return wanted if wanted or share >= _ACCEPT else self._search()

    def _complete(self, causes: Causes) -> Counter[Probe]:
        """If asked to be thorough, screen confirmed causes until no other is left."""
        if not self.thorough or self.rare:
            return Counter()
        retests = loose_ends(self.seen, causes, every=True)
        screen = self._screen_for(causes, "complete")
        return retests + Counter(screen.plan(MAX_WIDTH, retests.elements()))

    def _screen_for(self, causes: Causes, depth: Depth) -> OverriderScreen:
        return OverriderScreen(self.seen, self.belief.likeliest(causes), depth, self.rng)

    def _verdict_draws(self) -> Counter[Probe]:
        """A rare outcome is never `held`, so its verdicts get no draws of their own."""
        return Counter() if self.rare else self.each.wants()

    def _salvage_draws(self) -> Counter[Probe]:
        return Counter() if self.rare or self._established() else self.salvage.wants()

    def _conclude(self, causes: Causes, *, settled: bool) -> Conclusion:
        """Report confirmed causes. They are not `settled` if a later draw is still unexplained."""
        if not self.each.agrees(causes):
            return self._inconclusive("unclear")
        if self.rare:
            complete = causes == {frozenset({source}) for source in range(self.seen.count)}
        else:
            complete = settled and self._screen_for(causes, "complete").cleared()
        return Conclusion(
            "found" if causes else "no_source",
            _listed(causes),
            self.seen.counts(BASELINE),
            verdicts=self._verdicts(),
            rare=self.rare,
            complete=complete,
        )

    def _give_up(self, doubt: Doubt) -> Plan[Conclusion]:
        """Finish the verdicts, and try to establish one set if none is yet."""
        while not self.seen.capped:
            wanted = self._verdict_draws()
            if self.seen.excess(BASELINE) < 0:
                wanted |= self._salvage_draws()
            if not wanted:
                break
            yield from self._sample(wanted)
        return self._inconclusive(doubt)

    def _inconclusive(self, doubt: Doubt) -> Conclusion:
        baseline = self.seen.counts(BASELINE)
        below = baseline.rate_below if self.rare else None
        needed = None
        if self.rare and doubt in ("fluke", "cap"):
            rate = below or baseline.held / baseline.samples
            calls = 100 * ceil(_CALLS_PER_RETURN / rate / 100)
            needed = calls if self.max_calls < calls <= _MAX_DRAWS else None
        return Conclusion(
            "inconclusive",
            (),
            baseline,
            verdicts=self._verdicts(),
            rare=self.rare,
            established=_listed(minimal(self._established())),
            doubt=doubt,
            rate_below=below,
            calls_needed=needed,
        )

    def _verdicts(self) -> dict[int, Judgement]:
        return self.each.verdicts("unclear" if self.rare else "cap")

    def _established(self) -> set[Probe]:
        """The sets confirmed to change it. Where a source has a verdict, that alone speaks."""
        tested = [self.salvage.falls.values(), *(p.falls for p in self.proposals.values())]
        passed = {fall.probe for falls in tested for fall in falls if fall.status() == "passed"}
        judged = self.each.sources and not self.rare
        return self.each.established() | {p for p in passed if len(p) > 1 or not judged}


def _is_low(counts: Counts) -> bool:
    """Whether the recorded outcome clearly comes less than two times in three.

    Four other outcomes running show it. A model with 15% noise does so in one search in 200.
    """
    return 2 * (counts.samples - counts.held) - counts.held >= 8


def _listed(causes: Iterable[Probe]) -> tuple[tuple[int, ...], ...]:
    return tuple(sorted(tuple(sorted(cause)) for cause in causes))
