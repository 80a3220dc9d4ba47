"""The loop that alternates between searching and confirming, and decides when to stop."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import log2
from random import Random

from vrcli.attribution.findings import Arm, Doubt, Finding
from vrcli.attribution.plan import BASELINE, Miss, Plan, Probe
from vrcli.attribution.search.belief import Belief
from vrcli.attribution.search.claims import LEVELS, Claim, Proposal
from vrcli.attribution.search.design import entropy, halves, informative
from vrcli.attribution.search.desk import Desk
from vrcli.attribution.search.evidence import Evidence
from vrcli.attribution.search.explanation import Causes, minimal
from vrcli.attribution.verdict import is_clear_fluke, rule_for, tally, top_rival

MAX_WIDTH = 20

_PROPOSE = 0.85
_PURSUE = 0.5
_ACCEPT = 0.9
_HALVES_FOR_NO_SOURCE = 20
_HALVES = 8
_SALVAGE_AFTER = 130
_SALVAGE_TRIES = 3
_SALVAGE_LEVEL = 0.01
_PATIENCE = 300
_WIDTH = 0.8


def prove(
    recorded: str, count: int, *, order: Sequence[int] = (), margin: float = 0.5
) -> Plan[Finding]:
    """Find the minimal sets among `count` sources whose removal changes the outcome."""
    if count < 1:
        raise ValueError("prove needs at least one source")
    return _Prover(recorded, count, order, margin).run()


class _Prover:
    def __init__(self, recorded: str, count: int, order: Sequence[int], margin: float) -> None:
        self.margin = margin
        self.rng = Random(0)
        self.evidence = Evidence(recorded, count)
        self.desk = Desk(self.evidence, rule_for(margin))
        self.belief = Belief(self.evidence, order, self.rng)
        self.proposals: dict[Causes, Proposal] = {}
        self.salvage: dict[Probe, Claim] = {}
        self.searched = 0

    def run(self) -> Plan[Finding]:
        evidence = self.evidence
        wave = self._opening()
        while True:
            evidence.add(wave, (yield wave))
            self.belief.update()
            causes, share = self.belief.leader()
            step = self._obstacle() or self._step(causes, share)
            if isinstance(step, str):
                return (yield from self._give_up(step))
            step |= self.desk.wants()
            if not step:
                if not self.desk.agrees(causes):
                    return self._inconclusive("unclear")
                finding = "found" if causes else "no_source"
                return Finding(
                    finding, _listed(causes), self._baseline(), verdicts=self.desk.verdicts()
                )
            if evidence.capped:
                return self._inconclusive("cap")
            if len(evidence.history) >= _SALVAGE_AFTER:
                step = self._salvage() | step
            wave = _wave(step)

    def _opening(self) -> list[Probe]:
        if self.desk.sources:
            return self.desk.opening()
        self.belief.update()
        count = self.evidence.count
        width = min(MAX_WIDTH - 2, round(log2(count)) + 1)
        return [BASELINE, BASELINE, *informative(self.belief.weights, count, width, self.rng)]

    def _obstacle(self) -> Doubt | None:
        """Why no search could succeed, if that is so."""
        evidence, baseline = self.evidence, self._baseline()
        rival = top_rival(evidence.recorded, evidence.draws(BASELINE))
        if is_clear_fluke(baseline, rival):
            return "fluke"
        if baseline.samples >= 20 and 2 * baseline.held <= baseline.samples:
            return "fluke" if rival > baseline.held else "unclear"
        recent = evidence.history[-20:]
        if len(recent) >= 5 and recent.count(Miss.VOID) >= 0.75 * len(recent):
            return "void"
        if baseline.void >= 5 + baseline.samples:
            return "void"
        return None

    def _step(self, causes: Causes, share: float) -> Counter[Probe] | Doubt:
        """The draws wanted next: none once `causes` is confirmed, or a doubt if it never can be."""
        evidence = self.evidence
        if evidence.excess(BASELINE) >= 0:
            return Counter({BASELINE: 3}) | self._search()
        proposal = self.proposals.get(causes)
        if share < (_PURSUE if proposal else _PROPOSE):
            return self._search() or "unclear"
        loose = Counter(
            {
                probe: evidence.excess(probe)
                for probe in evidence.by_probe
                if not any(cause <= probe for cause in causes)
            }
        )
        if max(loose.values()) > 8:
            return "unclear"
        wanted = +loose | self._screen(causes)
        if not proposal:
            if wanted and not causes:
                return wanted
            if len(self.proposals) == len(LEVELS):
                return "unclear"
            level = LEVELS[len(self.proposals)]
            proposal = self.proposals[causes] = Proposal(evidence, causes, self.margin, level)
        for claim in proposal.claims:
            if claim.status() == "failed":
                return "void" if claim.voids() else "unclear"
            wanted |= claim.wants()
        if not wanted and share < _ACCEPT:
            return self._search() or "unclear"
        return wanted

    def _search(self) -> Counter[Probe]:
        if self.searched >= _PATIENCE:
            return Counter()
        weights = self.belief.weights
        width = min(16, max(2, round(_WIDTH * entropy(weights)), self.searched // 8))
        self.searched += width
        return Counter(informative(weights, self.evidence.count, width, self.rng))

    def _screen(self, causes: Causes) -> Counter[Probe]:
        if self.desk.sources:
            return Counter()
        count = self.evidence.count
        done = sum(
            count <= 4 * len(probe) <= 3 * count and not any(cause <= probe for cause in causes)
            for probe in self.evidence.by_probe
        )
        owed = (_HALVES if causes else _HALVES_FOR_NO_SOURCE) - done
        return Counter(halves(causes, count, max(0, owed), self.rng))

    def _salvage(self) -> Counter[Probe]:
        """Draws to confirm that some set changes the outcome, if none is confirmed yet."""
        if self._established():
            return Counter()
        evidence = self.evidence
        wanted = sum((claim.wants() for claim in self.salvage.values()), Counter[Probe]())
        leads = [
            p for p in evidence.by_probe if p and p not in self.salvage and evidence.excess(p) > 0
        ]
        if wanted or not leads or len(self.salvage) == _SALVAGE_TRIES:
            return wanted
        probe = min(leads, key=lambda p: (evidence.excess(p) < 2, len(p)))
        self.salvage[probe] = Claim.changes(evidence, probe, _SALVAGE_LEVEL)
        return self.salvage[probe].wants()

    def _give_up(self, doubt: Doubt) -> Plan[Finding]:
        while not self.evidence.capped:
            wanted = self.desk.wants()
            if doubt != "fluke" and self.evidence.excess(BASELINE) < 0:
                wanted |= self._salvage()
            if not wanted:
                break
            wave = _wave(wanted)
            self.evidence.add(wave, (yield wave))
        return self._inconclusive(doubt)

    def _inconclusive(self, doubt: Doubt) -> Finding:
        established = _listed(minimal(self._established()))
        return Finding(
            "inconclusive", (), self._baseline(), established, self.desk.verdicts(), doubt
        )

    def _established(self) -> set[Probe]:
        tested = [self.salvage, *(proposal.changes for proposal in self.proposals.values())]
        passed = {p for claims in tested for p, c in claims.items() if c.status() == "passed"}
        return self.desk.changed() | {p for p in passed if len(p) > 1 or not self.desk.sources}

    def _baseline(self) -> Arm:
        return tally(self.evidence.recorded, self.evidence.draws(BASELINE))


def _wave(wanted: Counter[Probe]) -> list[Probe]:
    """The wanted draws in turns, so that a wave cut short has some of each."""
    turns = range(max(wanted.values()))
    return [probe for turn in turns for probe, n in wanted.items() if n > turn][:MAX_WIDTH]


def _listed(causes: Iterable[Probe]) -> tuple[tuple[int, ...], ...]:
    return tuple(sorted(tuple(sorted(cause)) for cause in causes))
