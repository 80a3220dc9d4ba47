"""One claim or outcome under test: what its samples show, and which sample it needs next."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from math import log2
from random import Random
from typing import Literal, NamedTuple

from vrcli.experiments.engine import evidence
from vrcli.experiments.engine.belief import Belief
from vrcli.experiments.engine.hypotheses import (
    NO_SOURCE,
    Clause,
    Hypothesis,
    causes_of,
    passages_in,
    supports,
)
from vrcli.experiments.engine.masks import Toss, Tosses, bits, members
from vrcli.session.judgement import Counts

Settled = Literal["found", "no_source", "not_repeated", "void"]

SUSPECT, SURE = 0.2, 0.93
"""The belief at which a passage gets its own coin, and at which the causes are taken as known."""
BACKUP = 0.01
"""The belief above which a passage must be in place, to show that another is a cause alone."""
FIRST_STAKE, STAKE = 0.25, 0.6
"""The share of the purse that is spread over the hints, and of the rest that suspects get."""
OVERRIDDEN, THOROUGH = 1 / 8, 1 / 16
"""The share of random masks that three passages acting together reverse, and that four do."""
LEAD = 1e4
"""A mask whose `reversal` is this large is taken to reverse the claim, and is not asked again."""
LOOKING = 24
"""Replies with the claim, after a cause is named, in which a further one must show itself."""
UNREADABLE = 12
"""Void samples after which a claim is given up, if they are most of its samples."""


class Need(Enum):
    """The kinds of sample."""

    TEST = "test"
    """Suspects go by their coins, and the rest stays."""
    ALONE = "alone"
    """Suspects go by their coins, and the other sources go too."""
    SEARCH = "search"
    """Every passage goes by a coin."""
    FIXED = "fixed"
    """One mask, such as the full request or the bare one."""


class Wish(NamedTuple):
    """A sample that would help a target."""

    need: Need
    coins: dict[int, float] = {}
    background: float = 0.0
    mask: int = 0
    sweeps: frozenset[int] | None = None
    """For a random mask that looks for a reversal: the passages that it leaves in place."""


@dataclass(frozen=True)
class Aim:
    """What is to be traced."""

    hints: Sequence[float]
    """A weight for each passage. One with none must stay, or the sample says nothing of this."""
    decision: bool = False
    """It is a turn's one outcome, which is worth waiting for even if it is rare."""


@dataclass(frozen=True)
class Terms:
    """How much to show, and at what price."""

    margin: float = 0.5
    thorough: bool = False
    limit: int = 200
    """The most samples to draw."""
    level: float = evidence.LEVEL
    seed: str = ""


class Target:
    """The state of one aim."""

    def __init__(self, aim: Aim, history: Tosses, terms: Terms, rng: Random) -> None:
        self.aim, self.history, self.terms, self.rng = aim, history, terms, rng
        self.belief, self.purse = Belief(history, aim.hints, rng), evidence.Purse()
        self.among = bits(at for at in self.belief.live if at < history.outline.count)
        """The sentences that may be dropped."""
        self.void = 0
        self.named: set[int] = set()
        self.settled: Settled | None = None
        self.complete = False
        self.swept: dict[frozenset[int], list[int]] = {}
        """By the passages left in place, the random masks that were tried for a reversal."""
        self._named_at = 0
        self._foretold = defaultdict[int, evidence.Foretold](evidence.Foretold)
        self.purse.stake({at: self.belief.hints[at] for at in self.belief.live}, FIRST_STAKE)

    def see(self, drawn: Toss, bit: int, said: bool | None) -> None:
        """Take in one sample, and bet on its coins. A void one, as None, is no bet."""
        if drawn.mask & ~self.among:
            return
        # Against `no_source`, a void sample is taken for whatever would speak against it.
        worst = not drawn.mask if said is None else said
        self._foretold[drawn.mask].see(worst, self.belief.fits[self.belief.leader].high)
        if said is None:
            self.void |= bit
            return
        payoffs = self.belief.payoffs(drawn, bit, said)
        self.purse.settle({at: each for at, each in payoffs.items() if at not in self.named})
        self.belief.read |= bit
        self.belief.said |= bit * said

    def spare(self, mask: int) -> None:
        """Leave these sentences in place from now on, and forget the samples that lacked them."""
        old, covers, kept = self.belief, self.history.outline.covers, ~self.history.touching(mask)
        hints = [0.0 if covers[at] & mask else hint for at, hint in enumerate(old.hints[:-3])]
        self.belief = Belief(self.history, hints, self.rng)
        self.belief.read, self.belief.said = old.read & kept, old.said & kept
        self.among, self.void = self.among & ~mask, self.void & kept
        self.swept = {key: [m for m in each if not m & mask] for key, each in self.swept.items()}
        self.belief.update()

    def counts(self, samples: int) -> Counts:
        """How many of these samples made the claim."""
        read, void = samples & self.belief.read, samples & self.void
        held = (read & self.belief.said).bit_count()
        return Counts(held=held, samples=read.bit_count(), void=void.bit_count())

    def under(self, mask: int) -> Counts:
        """The same, for the samples of just this mask."""
        return self.counts(self.history.by_mask.get(mask, 0))

    def sides(self, passages: Clause) -> tuple[int, int]:
        """The samples with all that the claim needs, and those that lack just these passages."""
        belief = self.belief
        own = [clause for clause in belief.leader if passages <= clause]
        others = belief.lacking(belief.leader.difference(own))
        lacking = belief.lacking(own or [passages])
        return ~(others | lacking), lacking & ~others

    @property
    def suspects(self) -> list[int]:
        """The passages that are worth a coin of their own, the likeliest first."""
        known, suspicion = len(self.history.outline.covers), self.belief.suspicion
        likely = (at for at, each in suspicion.items() if each >= SUSPECT and at < known)
        return sorted(likely, key=lambda at: (-suspicion[at], at))

    def nameable(self) -> dict[int, float]:
        """The winnings of the passages that may be named: believed in, and not owed to voids."""
        believed = (at for at in self.suspects if self.belief.suspicion[at] >= 0.5)
        return {
            at: self.purse.wealth.get(at, 0.0)
            for at in believed
            if evidence.beyond_voids(*map(self.counts, self.sides(frozenset({at}))))
        }

    def name(self, passages: set[int]) -> None:
        """Take the passages that have won enough, and see what that settles."""
        if passages - self.named:
            self._named_at = self.belief.said.bit_count()
        self.named = passages
        self.settled = self._settle()
        if not self.settled:
            unnamed = (at for at in self.suspects if at not in passages)
            self.purse.stake({at: self.belief.suspicion[at] for at in unnamed}, STAKE)

    @property
    def causes(self) -> list[Clause]:
        """The sets of named passages whose removal, with the rest in place, lowers the claim."""
        named = (cause for cause in self.belief.causes if cause <= self.named)
        return sorted(filter(self._lowers, named), key=sorted)

    def _lowers(self, cause: Clause) -> bool:
        _, high, low = self.belief.fits[self.belief.leader]
        chances = self.belief.chances.items()
        believed = sum(chance for each, chance in chances if cause in causes_of(each)) >= SURE
        near = self.sides(cause)[1] & self.history.near
        covers = self.history.outline.covers
        known = self.history.outline.cover(self.named)
        for at, suspicion in self.belief.suspicion.items():
            # With a possible backup gone as well, a sample says nothing of the cause by itself.
            if suspicion >= BACKUP and at < len(covers) and not covers[at] & known:
                near &= ~self.history.lacking[at]
        return believed and evidence.falls(self.counts(near), high, low)

    def _settle(self) -> Settled | None:
        belief, void = self.belief, self.void.bit_count()
        if void >= UNREADABLE and void > belief.read.bit_count() / 2 and not self.named:
            return "void"
        waited = self._seldom and self.under(0).samples >= self._patience
        if waited and not (self.aim.decision and self.under(0).held):
            return "not_repeated"
        known = belief.sure >= SURE and len(self.causes) == len(belief.causes)
        bare = self.under(self.among)
        anyway = belief.chances[NO_SOURCE] >= 0.5 and 2 * bare.held > bare.samples
        known = known or (anyway and not self.aim.decision)
        if known and (self.terms.thorough or not belief.causes):
            if self._upholding() is not None:
                return None
            self.complete = self.terms.thorough
        if known:
            return "found" if belief.causes else "no_source"
        looked = belief.said.bit_count() - self._named_at
        pending = any(belief.suspicion[at] >= 0.5 for at in self.suspects if at not in self.named)
        enough = self.named and looked >= LOOKING * (1 + pending) and not self.terms.thorough
        return "found" if enough else None

    @property
    def _seldom(self) -> bool:
        belief = self.belief
        unseen = not belief.said and belief.read.bit_count() >= 6
        return not self.named and (unseen or belief.rate < 0.15)

    @property
    def _patience(self) -> int:
        """Full samples to wait for it. One that comes in a tenth of runs shows in 96% of 30."""
        return max(30, self.terms.limit * 3 // 20) if self.aim.decision else 10

    def wishes(self) -> list[Wish]:
        """The samples that would help. Each call draws afresh from the belief."""
        belief, suspects = self.belief, frozenset(self.suspects)
        if self._seldom and self.under(0).samples < self._patience:
            return [Wish(Need.FIXED)]
        nothing = belief.chances[NO_SOURCE] >= 0.5
        proven = belief.sure >= SURE and len(self.causes) == len(belief.causes)
        if nothing or proven:
            return [self._upholding() or self._reduced(frozenset())]
        others = {
            h: p for h, p in belief.chances.items() if not passages_in(causes_of(h)) <= suspects
        }
        if sum(others.values()) > 1 - sum(others.values()) - belief.chances[NO_SOURCE]:
            return [
                self._search(self.rng.choices(list(others), list(others.values()))[0], suspects)
            ]
        return self._tests(suspects)

    def _tests(self, suspects: frozenset[int]) -> list[Wish]:
        """Try the suspects with the rest in place, and alone if they may not be enough."""
        belief = self.belief
        likeliest = (h for h in belief.chances if h and passages_in(causes_of(h)) <= suspects)
        causes = causes_of(max(likeliest, key=belief.chances.__getitem__))
        test = self._parts(suspects) | dict.fromkeys(suspects, 0.5) | _even_odds(causes)
        # Whether a needed passage is enough shows only in the samples that keep it.
        alone = {at: each / 2 if {at} in causes else each for at, each in test.items()}
        more = sum(chance for each, chance in belief.chances.items() if causes < causes_of(each))
        if suspects <= self.named and belief.sure + more >= SURE:
            # Nothing is left to bet on, so the coins give way to just the sample that is missing.
            support = self.rng.choice(supports(causes))
            alone = {at: float(at not in support) for at in suspects}
            if not (unshown := sorted(causes.difference(self.causes), key=sorted)):
                return [Wish(Need.ALONE, alone)]
            cause = self.rng.choice(unshown)
            test = {at: float(at in cause) for at in suspects}
        return [Wish(Need.TEST, test), *[Wish(Need.ALONE, alone)] * (more > (1 - SURE) / 2)]

    def _parts(self, suspects: frozenset[int]) -> dict[int, float]:
        """Coins for the sentences of a suspected whole, while one of them may be the cause."""
        outline, suspicion = self.history.outline, self.belief.suspicion
        parts = list(members(outline.cover(at for at in suspects if at >= outline.count)))
        doubt = sum(suspicion.get(at, 0.0) for at in parts)
        return dict.fromkeys(parts, 0.5) if doubt > (1 - SURE) / 2 else {}

    def _search(self, guess: Hypothesis, suspects: frozenset[int]) -> Wish:
        """Drop the share that would best find the passages of a guess that are not yet suspects."""
        unknown = [[c for c in clause if c not in suspects] for clause in guess]
        coins = dict.fromkeys(suspects, 0.5)
        for clause, rest in zip(guess, unknown, strict=True):
            # A suspect goes where it could hide the unknown, and stays where its loss would.
            coins |= dict.fromkeys(clause & suspects, 0.8 if rest else 0.2)
        odds = _even_odds(frozenset(map(frozenset, filter(None, unknown))))
        odds |= {
            at: share
            for at, share in ((self.history.thin, 0.2), (self.history.sparse, 0.75))
            if at in odds
        }
        background = round(sum(odds.values()) / len(odds), 2)
        sweeps = None if coins or background != 0.5 else frozenset[int]()
        return Wish(Need.SEARCH, coins, background, sweeps=sweeps)

    def _upholding(self) -> Wish | None:
        """The next sample towards showing that nothing else matters. None once that is shown."""
        share = THOROUGH if self.terms.thorough else OVERRIDDEN * self.aim.decision
        for support in supports(self.belief.causes):
            if not (mask := self.among & ~self.history.outline.cover(support)):
                continue
            if not evidence.rules_out(self._foretold[0], self._foretold[mask], self.terms.margin):
                return self._reduced(support)
            masks = self.swept.get(support, [])
            reversals = [evidence.reversal(self.under(each), self.belief.rate) for each in masks]
            doubted = [m for m, each in zip(masks, reversals, strict=True) if 1 < each < LEAD]
            if share and doubted:
                return Wish(Need.FIXED, background=0.5, mask=self.rng.choice(doubted))
            if share and not evidence.none_reverses(reversals, share):
                spared = passages_in(self.belief.causes)
                coins = dict.fromkeys(spared, 0.5) | dict.fromkeys(support, 0.0)
                return Wish(Need.SEARCH, coins, 0.5, sweeps=support)
        return None

    def _reduced(self, support: frozenset[int]) -> Wish:
        """The request with only these passages, or the full one if its own rate is needed."""
        mask = self.among & ~self.history.outline.cover(support)
        alone, full = self.under(mask), self.under(0)
        if alone.held < 0.85 * alone.samples and full.samples + full.void < alone.samples:
            return (
                Wish(Need.FIXED, mask=mask, background=1.0)
                if self.rng.random() < 0.25
                else Wish(Need.FIXED)
            )
        return Wish(Need.FIXED, mask=mask, background=1.0)

    def samples_needed(self, enough: float) -> int:
        """About how many more samples would settle it, if a passage must win `enough`."""
        belief = self.belief
        _, high, low = belief.fits[belief.leader]
        each = _entropy((high + low) / 2) - (_entropy(high) + _entropy(low)) / 2
        best = max(self.suspects or [0], key=lambda at: at not in self.named)
        stake = max(self.purse.wealth.get(best, 0.0), STAKE * self.purse.reserve, 1e-6)
        finding = log2(1 / max(belief.sure, 1e-6))
        return round((max(0.0, log2(enough / stake)) + finding + 1) / max(each, 0.01))


def _entropy(chance: float) -> float:
    return -chance * log2(chance) - (1 - chance) * log2(1 - chance)


def _even_odds(hypothesis: Hypothesis) -> dict[int, float]:
    """A chance of dropping each passage, at which the claim would go in half of the samples."""
    met = 1 - 0.5 ** (1 / len(hypothesis))
    odds = {c: met ** (1 / len(clause)) for clause in hypothesis for c in clause}
    return {c if c >= 0 else ~c: each if c >= 0 else 1 - each for c, each in odds.items()}
