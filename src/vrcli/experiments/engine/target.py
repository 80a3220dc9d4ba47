"""One claim or outcome under test, and what its samples have shown."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log2, sqrt
from random import Random
from statistics import median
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
from vrcli.experiments.engine.masks import Toss, Tosses, bits
from vrcli.session.judgement import Counts

Settled = Literal["found", "no_source", "not_repeated", "void"]

SUSPECT, SURE = 0.2, 0.93
"""The belief at which a passage gets its own coin, and at which a thing is taken as known."""
BACKUP = 0.01
"""The belief above which a passage must be in place, to show that another is a cause alone."""
NO_MORE = 3.5
"""Once a cause is shown: the prior odds, about, that there is no other."""
FIRST_STAKE, STAKE = 0.25, 0.6
"""The share of the purse that is spread over the hints, and of the rest that suspects get."""
OVERRIDDEN, THOROUGH = 1 / 10, 1 / 16
"""The shares of random masks that are ruled out. Three passages acting together reverse one in
eight, which the first leaves room for, and four reverse one in sixteen."""
REVERSES = 1e4
"""A mask whose `reversal` is this large is taken to reverse the claim, and is not asked again."""
WITNESSES = 2
"""The fewest replies that show a cause to be needed, or enough. One may be a slip."""
LOOKING = 24
"""Replies with the claim, after a passage is named, in which a further one must show itself."""
UNREADABLE = 12
"""Void samples after which a claim is given up, if they are most of its samples."""


@dataclass(frozen=True)
class Aim:
    """What is to be traced."""

    hints: Sequence[float]
    """A weight for each passage. One with none must stay, or the sample says nothing of this."""
    decision: bool = False
    """It is a turn's one outcome, which is worth waiting for even if it is rare."""
    alike: Clause = frozenset()
    """A few passages that may repeat one another, so that any of them would be enough."""


@dataclass(frozen=True)
class Terms:
    """How much to show, and at what price."""

    margin: float = 0.5
    thorough: bool = False
    limit: int = 200
    """The most samples to draw."""
    level: float = evidence.LEVEL
    seed: str = ""


class Unshown(NamedTuple):
    """Some passages that have yet to be shown to be enough."""

    support: frozenset[int]
    alone: bool
    """They are to be tried with all else gone, and not under a random mask."""
    again: Sequence[int] = ()
    """Random masks that lost the claim, perhaps by chance."""


class Target:
    """The state of one aim.

    Once a cause is shown, the belief starts afresh on the samples that kept it, and looks for
    another. So a cause that ends a claim does not hide one that only halves it.
    """

    def __init__(self, aim: Aim, history: Tosses, terms: Terms, rng: Random) -> None:
        self.aim, self.history, self.terms, self.rng = aim, history, terms, rng
        self.hints, self.purse = list(aim.hints), evidence.Purse()
        self.among = bits(at for at in range(history.outline.count) if aim.hints[at])
        """The sentences that may be dropped."""
        self.read = self.said = self.void = 0
        """The samples that were read for it, those of them that made it, and the void ones."""
        self.named: set[int] = set()
        self.shown: Hypothesis = NO_SOURCE
        """The clauses whose causes have been shown."""
        self.settled: Settled | None = None
        self.complete = False
        self.swept: dict[frozenset[int], list[int]] = {}
        """By the passages left in place, the random masks that were tried for a reversal."""
        self._named_at, self._taken = 0, 0
        self._foretold = defaultdict[int, evidence.Foretold](evidence.Foretold)
        self._believe_afresh()
        self.purse.stake({at: self.belief.hints[at] for at in self.belief.live}, FIRST_STAKE)

    def _believe_afresh(self) -> None:
        read = self.read & ~self.history.meeting(self.causes)
        if self.shown:
            # A further cause often shares few words with the claim, so hints count for less.
            # What cannot go without taking a cause along is never tested, so it must get none.
            outline = self.history.outline
            masks = [outline.cover(cause) for cause in self.causes]
            apart = (all(mask & ~own for mask in masks) for own in outline.covers)
            hints = [sqrt(hint) * free for hint, free in zip(self.hints, apart, strict=True)]
            self.belief = Belief(self.history, hints, self.rng, read, self.said, NO_MORE)
        else:
            self.belief = Belief(
                self.history, self.hints, self.rng, read, self.said, alike=self.aim.alike
            )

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
        self.read, self.said = self.read | bit, self.said | bit * said
        cover = self.history.outline.cover
        if all(cover(cause) & ~drawn.mask for cause in self.causes):
            # Whether a bet is made must not depend on the coin that it is on.
            spared = cover(passages_in(self.causes))
            payoffs = self.belief.payoffs(drawn, bit, said).items()
            fair = {at: p for at, p in payoffs if at not in self.named and not cover([at]) & spared}
            self.purse.settle(fair)
            self.belief.see(bit, said)

    def spare(self, mask: int) -> None:
        """Leave these sentences in place from now on, and forget the samples that lacked them."""
        covers, kept = self.history.outline.covers, ~self.history.touching(mask)
        self.hints = [0.0 if covers[at] & mask else hint for at, hint in enumerate(self.hints)]
        self.read, self.said, self.void = self.read & kept, self.said & kept, self.void & kept
        self.among &= ~mask
        self.swept = {key: [m for m in each if not m & mask] for key, each in self.swept.items()}
        self._believe_afresh()

    def counts(self, samples: int) -> Counts:
        """How many of these samples made the claim."""
        held, read, void = ((samples & e).bit_count() for e in (self.said, self.read, self.void))
        return Counts(held=held, samples=read, void=void)

    def under(self, mask: int) -> Counts:
        """The same, for the samples of just this mask."""
        return self.counts(self.history.by_mask.get(mask, 0))

    def sides(self, passages: Clause) -> tuple[int, int]:
        """The samples with all that the claim needs, and those that lack just these passages."""
        clauses = self.shown | (NO_SOURCE if self.settled == "found" else self.belief.leader)
        own = [clause for clause in clauses if passages <= clause] or [passages]
        others, lacking = map(self.history.meeting, (clauses.difference(own), own))
        return ~(others | lacking), lacking & ~others

    @property
    def causes(self) -> Hypothesis:
        """The sets of named passages whose removal, with the rest in place, lowers the claim."""
        return causes_of(self.shown)

    @property
    def suspects(self) -> list[int]:
        """The passages that are worth a coin of their own, the likeliest first."""
        known, suspicion = len(self.history.outline.covers), self.belief.suspicion
        likely = (at for at, each in suspicion.items() if each >= SUSPECT and at < known)
        return sorted(likely, key=lambda at: (-suspicion[at], at))

    @property
    def backups(self) -> list[int]:
        """The other passages that may stand in for a named one."""
        covers, named = self.history.outline.covers, self.history.outline.cover(self.named)
        doubted = (at for at, each in self.belief.suspicion.items() if each >= BACKUP)
        return [at for at in doubted if at < len(covers) and not covers[at] & named]

    @property
    def runners_up(self) -> list[int]:
        """Other sentences that are much like a claim, until it has come as usual without each.

        A passage can be enough alone and still need one of these when a rival is there.
        """
        outline, near = self.history.outline, self.belief.read & self.history.near
        free = self.among & ~self._taken & ~outline.cover(self.suspects)
        ranked = sorted(range(outline.count), key=lambda at: -self.hints[at] * (free >> at & 1))
        least = 1.5 * median(self.hints[: outline.count] or [0])
        alike = (at for at in ranked[:2] if free >> at & 1 and self.hints[at] >= least)
        tried = {at: self.counts(near & self.history.lacking[at]) for at in alike}
        rate = self.belief.rate
        doubted = (at for at, each in tried.items() if evidence.odds(each, rate, rate / 2) < 3.5)
        return [] if self.aim.decision else list(doubted)

    def nameable(self) -> dict[int, float]:
        """The winnings of the passages that may be named: believed in, and not owed to voids."""
        believed = (at for at in self.suspects if self.belief.suspicion[at] >= 0.5)
        clear = (
            at
            for at in believed
            if evidence.beyond_voids(*map(self.counts, self.sides(frozenset({at}))))
        )
        return {at: self.purse.wealth.get(at, 0.0) for at in {*clear, *passages_in(self.causes)}}

    def name(self, passages: set[int], taken: int) -> None:
        """Take the passages that have won enough, and see what that settles.

        `taken` is the mask of all that is named, for any claim.
        """
        if passages - self.named:
            self._named_at = self.said.bit_count()
        self.named, self._taken, self.settled = passages, taken, None
        while (shown := frozenset(self._clauses_shown())) != self.shown:
            self.shown = shown
            self._believe_afresh()
        self.settled = self._settle()
        if not self.settled:
            unnamed = (at for at in self.suspects if at not in passages)
            self.purse.stake({at: self.belief.suspicion[at] for at in unnamed}, STAKE)

    def _clauses_shown(self) -> Iterator[Clause]:
        for clause in self.shown | self.belief.leader:
            cause = frozenset(condition for condition in clause if condition >= 0)
            if cause <= self.named and (clause in self.shown or self._lowers(cause)):
                yield clause

    def _lowers(self, cause: Clause) -> bool:
        belief = self.belief
        believed = sum(p for each, p in belief.chances.items() if cause in causes_of(each))
        _, high, low = belief.fits[belief.leader]
        near = self.sides(cause)[1] & self.history.near
        # A cause is shown with the rest in place, since any of these may stand in for it.
        own = self.history.outline.cover(cause)
        for at in (*self.backups, *self.named):
            if not self.history.outline.covers[at] & own:
                near &= ~self.history.lacking[at]
        counts = self.counts(near)
        fell = evidence.odds(counts, low, high) * evidence.LEVEL >= 1
        # A set is no smallest cause if one of its passages seems to be one by itself.
        singly = (self._lacking_only(at, cause) for at in cause if len(cause) > 1)
        smallest = all(evidence.odds(each, low, high) <= 1 for each in singly)
        return believed >= SURE and fell and smallest and counts.samples >= WITNESSES

    def _lacking_only(self, passage: int, cause: Clause) -> Counts:
        others = [*([each] for each in cause - {passage}), *self.shown, *self.belief.leader]
        return self.counts(self.history.lacking[passage] & ~self.history.meeting(others))

    def _settle(self) -> Settled | None:
        belief, void = self.belief, self.void.bit_count()
        if void >= UNREADABLE and void > self.read.bit_count() / 2 and not self.named:
            return "void"
        if self.seldom and not self.waiting and not (self.aim.decision and self.under(0).held):
            return "not_repeated"
        nothing, bare = belief.chances[NO_SOURCE], self.under(self.among)
        anyway = nothing >= 0.5 and 2 * bare.held > bare.samples
        if self.shown and not self.terms.thorough:
            if self.suffices and not self.runners_up:
                return "found"
        elif (nothing >= SURE or anyway) and not self.unshown():
            self.complete = self.terms.thorough
            return "found" if self.shown else "no_source"
        looked = self.said.bit_count() - self._named_at
        pending = any(belief.suspicion[at] >= 0.5 for at in self.suspects) or not self.shown
        enough = self.named and looked >= LOOKING * (1 + pending) and not self.terms.thorough
        return "found" if enough else None

    @property
    def suffices(self) -> bool:
        """Whether the causes seem to be all that it needs."""
        return self.belief.chances[NO_SOURCE] >= SURE and self.came_alone

    @property
    def came_alone(self) -> bool:
        """Whether it has come with nearly all but its suspects gone."""
        alone = self.belief.said & self.history.lacking[self.history.sparse]
        return alone.bit_count() >= WITNESSES

    @property
    def seldom(self) -> bool:
        """Whether it has hardly come at all."""
        unseen = not self.said and self.read.bit_count() >= 6
        return not self.named and (unseen or self.belief.rate < 0.15)

    @property
    def waiting(self) -> bool:
        """Whether the full request is to be asked again. 30 samples show one in ten in 96%."""
        patience = max(30, self.terms.limit * 3 // 20) if self.aim.decision else 10
        return self.under(0).samples < patience

    def unshown(self) -> Unshown | None:
        """What is left to show of "nothing but the causes matters", if anything is."""
        share = THOROUGH if self.terms.thorough else OVERRIDDEN * self.aim.decision
        for support in supports(self.causes):
            if not (mask := self.among & ~self.history.outline.cover(support)):
                continue
            if not evidence.rules_out(self._foretold[0], self._foretold[mask], self.terms.margin):
                return Unshown(support, alone=True)
            masks = self.swept.get(support, [])
            odds = [evidence.reversal(self.under(each), self.belief.rate) for each in masks]
            again = [mask for mask, each in zip(masks, odds, strict=True) if 1 < each < REVERSES]
            if share and (again or not evidence.none_reverses(odds, share)):
                return Unshown(support, alone=False, again=again)
        return None

    def samples_needed(self, enough: float) -> int:
        """About how many more samples would settle it, if a passage must win `enough`."""
        belief = self.belief
        _, high, low = belief.fits[belief.leader]
        each = _entropy((high + low) / 2) - (_entropy(high) + _entropy(low)) / 2
        held = max((self.purse.wealth.get(at, 0.0) for at in self.suspects), default=0.0)
        winning = log2(enough / max(held, STAKE * self.purse.reserve, 1e-6))
        return round((max(0.0, winning) + log2(2 / belief.sure)) / max(each, 0.01))


def _entropy(chance: float) -> float:
    return -chance * log2(chance) - (1 - chance) * log2(1 - chance)
