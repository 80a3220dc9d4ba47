"""The experiment: waves of samples that all the claims of an answer share."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from itertools import count
from random import Random
from typing import NamedTuple

from vrcli.experiments.engine import evidence
from vrcli.experiments.engine.belief import Belief
from vrcli.experiments.engine.hypotheses import NO_SOURCE
from vrcli.experiments.engine.masks import Outline, Toss, Tosses, bits, members, toss
from vrcli.experiments.engine.target import SURE, Aim, Target, Terms
from vrcli.experiments.engine.wishes import Need, Wish, wishes_of

WAVE = 4
"""Samples sent at once. Later waves are larger, since a long proof learns little from each."""
STRAYS, MOST_STRAY = 1.5, 0.1
"""How many sentences a test drops besides its suspects, and the most chance that each has."""
FORM_SAMPLES = 24
"""The most samples that may go to finding which instruction a readable answer needs."""


class Wave(NamedTuple):
    """The masks to sample, and the targets that each reply is to be read for."""

    masks: list[int]
    targets: list[int]


class Seen(NamedTuple):
    """What was read in one sample."""

    said: Sequence[bool | None]
    """For each target of the wave, whether the reply made it. None is void."""
    formless: bool = False
    """The reply had not the form of an answer, and words that may give that form were gone."""


class Trial:
    """The targets of one turn, and the samples that they share."""

    def __init__(self, outline: Outline, aims: Sequence[Aim], terms: Terms) -> None:
        self.outline, self.terms = outline, terms
        self.history, self._rng = Tosses(outline), Random(terms.seed)
        self.targets = [Target(aim, self.history, terms, self._rng) for aim in aims]
        self.capped = False
        self.spared = 0
        """The instructions that were put back, since no answer could be read without them."""
        self._form = self._form_belief()
        self._form_samples, self._turns = 0, defaultdict[object, Iterator[int]](count)

    def run(self) -> Generator[Wave, list[Seen], None]:
        """Sample until every target is settled. Fewer answers than masks mean a cap was reached."""
        self._review()
        while not self.capped and (open_ := [t for t in self.targets if not t.settled]):
            drawn = len(self.history.tosses)
            if (size := min(self._wave_size(open_), self.terms.limit - drawn)) <= 0:
                return
            chosen = [self._choose(open_) for _ in range(size)]
            places = [at for at, target in enumerate(self.targets) if not target.settled]
            answers = yield Wave([each.mask for each, _ in chosen], places)
            self.capped = len(answers) < size
            for (each, sweep), seen in zip(chosen, answers, strict=False):
                self._take(each, sweep, seen, open_)
            for target in open_:
                target.belief.update()
            self._review()

    @property
    def enough(self) -> float:
        """What one more passage must win to be named."""
        named = sum(len(target.named) for target in self.targets)
        return len(self.targets) / (self.terms.level * (named + 1))

    def _wave_size(self, open_: list[Target]) -> int:
        # Each sample can double a suspect's winnings, so half a wave may be all that is wanted.
        # Claims that are named together need no more than one claim would.
        nearly = min(self.enough, 1 / self.terms.level) / 2 ** (WAVE // 2)
        closing = all(
            (target.named or target.suspects)
            and all(target.purse.wealth.get(at, 0) >= nearly for at in target.suspects)
            for target in open_
        )
        if closing and not self.terms.thorough and len(self.history.tosses) < 6 * WAVE:
            return WAVE // 2
        return max(WAVE, len(self.history.tosses) // 8)

    def _take(self, drawn: Toss, sweep: Wish, seen: Seen, open_: list[Target]) -> None:
        bit = self.history.add(drawn)
        self._form.see(bit, not seen.formless)
        for target, said in zip(open_, seen.said, strict=True):
            if not seen.formless:
                target.see(drawn, bit, said)
            if sweep.sweeps is not None and target.read & bit:
                target.swept.setdefault(sweep.sweeps, []).append(drawn.mask)

    def _review(self) -> None:
        """Name the passages that have won enough, over all the claims at once."""
        if self._form.read != self._form.said:
            self._spare_the_form()
        wealth = {
            (at, passage): won
            for at, target in enumerate(self.targets)
            for passage, won in target.nameable().items()
        }
        named = evidence.discoveries(wealth, len(self.targets), self.terms.level)
        taken = self.outline.cover(passage for _, passage in named)
        for at, target in enumerate(self.targets):
            own = {passage for place, passage in named if place == at}
            if not target.settled or own != target.named:
                target.name(own, taken)

    def _form_belief(self, read: int = 0, said: int = 0) -> Belief:
        candidates = set(members(self.outline.instructions & ~self.spared))
        hints = [float(at in candidates) for at in range(len(self.outline.covers))]
        return Belief(self.history, hints, self._rng, read, said)

    def _spare_the_form(self) -> None:
        """Put back an instruction once it is clear that no answer can be read without it."""
        old = self._form
        old.update()
        if needed := bits(at for at in old.live if old.suspicion[at] >= SURE):
            self.spared |= needed
            self._form = self._form_belief(old.read & ~self.history.touching(needed), old.said)
            for target in self.targets:
                target.spare(needed)

    def _choose(self, open_: list[Target]) -> tuple[Toss, Wish]:
        """One sample. The kinds that are wished for take turns, and so do the targets."""
        wishes: dict[Need, list[tuple[Target, Wish]]] = defaultdict(list)
        for target in open_:
            for wish in wishes_of(target):
                wishes[wish.need].append((target, wish))
        need = self._next_need(wishes)
        lead, wish = wishes[need][next(self._turns[need]) % len(wishes[need])]
        if need is Need.FIXED:
            return self._fixed(wish), wish
        # A search serves tests too, since their suspects' coins are tossed in it all the same.
        served = (Need.TEST, Need.SEARCH) if need is Need.SEARCH else (Need.TEST, need)
        coins: dict[int, float] = {}
        for kind in served:
            asked: defaultdict[int, list[float]] = defaultdict(list)
            for passage, chance in (
                pair for _, each in wishes[kind] for pair in each.coins.items()
            ):
                asked[passage].append(chance)
            coins |= {passage: sum(each) / len(each) for passage, each in asked.items()}
        if need is Need.SEARCH:
            # Other claims' suspects would make it no fair draw from all masks.
            sweeping = wish.sweeps is not None and lead.belief.chances[NO_SOURCE] >= 0.5
            coins = dict(wish.coins) if sweeping else coins | dict(wish.coins)
            fair = wish if coins == wish.coins else wish._replace(sweeps=None)
            return toss(self.outline, coins, wish.background, lead.among, self._rng), fair
        if need is Need.ALONE:
            sources = lead.among & ~self.outline.instructions
            return toss(self.outline, coins, 1.0, sources, self._rng), wish
        return toss(self.outline, self._strays(coins, open_) | coins, 0.0, 0, self._rng), wish

    def _next_need(self, wishes: dict[Need, list[tuple[Target, Wish]]]) -> Need:
        order = [Need.TEST, Need.SEARCH, Need.ALONE, Need.TEST, Need.SEARCH, Need.FIXED]
        if wishes[Need.SEARCH] and not any(target.named for target, _ in wishes[Need.TEST]):
            order = [Need.SEARCH, Need.SEARCH, Need.FIXED]
        return next(
            need for _ in order if wishes[need := order[next(self._turns[None]) % len(order)]]
        )

    def _fixed(self, wish: Wish) -> Toss:
        """A fixed mask, unless it drops instructions of which a readable answer needs some."""
        form = self._form
        in_doubt = form.read != form.said and form.chances[NO_SOURCE] < 0.5
        if in_doubt and wish.mask & self.outline.instructions and self._form_samples < FORM_SAMPLES:
            self._form_samples += 1
            coins = dict.fromkeys(members(wish.mask & self.outline.instructions), 0.5)
            return toss(self.outline, coins, 1.0, wish.mask, self._rng)
        return Toss(wish.mask, wish.background)

    def _strays(self, coins: dict[int, float], open_: list[Target]) -> dict[int, float]:
        """A small chance of going for each sentence after the first suspect, where caches end."""
        among, suspected = ~self.outline.instructions, self.outline.cover(coins)
        for target in open_:
            among &= target.among
        later = list(members(among & ~suspected & -(suspected & -suspected))) * self.outline.strays
        return dict.fromkeys(later, min(MOST_STRAY, STRAYS / max(1, len(later))))
