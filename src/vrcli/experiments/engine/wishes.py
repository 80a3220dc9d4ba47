"""Which sample a target needs next. A poor choice costs samples, but makes no finding false."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from vrcli.experiments.engine.hypotheses import (
    NO_SOURCE,
    Hypothesis,
    causes_of,
    passages_in,
    supports,
)
from vrcli.experiments.engine.masks import members
from vrcli.experiments.engine.target import SURE, Target, Unshown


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
    coins: Mapping[int, float] = {}
    background: float = 0.0
    mask: int = 0
    sweeps: frozenset[int] | None = None
    """For a random mask that looks for a reversal: the passages that it leaves in place."""


def wishes_of(target: Target) -> list[Wish]:
    """The samples that would help a target. Each call draws afresh from its belief."""
    if target.seldom and target.waiting:
        return [Wish(Need.FIXED)]
    belief, suspects = target.belief, frozenset(target.suspects)
    # What a claim is known to need stays, while something else is looked for.
    kept = dict.fromkeys(target.rng.choice(supports(target.causes)), 0.0)
    nothing = belief.chances[NO_SOURCE]
    if nothing >= 0.5 and target.shown and not target.terms.thorough:
        return _closing(target, kept)
    if nothing >= 0.5:
        return [_upholding(target, target.unshown() or Unshown(frozenset(kept), alone=True))]
    # A cause among the suspects can be shown now, and any other be looked for after it.
    unknown = {h: p for h, p in belief.chances.items() if h and not _any_cause(h, suspects)}
    if 2 * sum(unknown.values()) <= 1 - nothing:
        return _tests(target, suspects, kept)
    [guess] = target.rng.choices(list(unknown), list(unknown.values()))
    return [_search(target, guess, suspects, kept)]


def _any_cause(hypothesis: Hypothesis, among: frozenset[int]) -> bool:
    return any(cause <= among for cause in causes_of(hypothesis))


def _tests(target: Target, suspects: frozenset[int], kept: dict[int, float]) -> list[Wish]:
    """Try the suspects with the rest in place, and until a cause is shown alone too."""
    belief = target.belief
    likeliest = (h for h in belief.chances if _any_cause(h, suspects))
    causes = causes_of(max(likeliest, key=belief.chances.__getitem__))
    causes = frozenset(cause for cause in causes if cause <= suspects)
    coins = _parts(target, suspects) | dict.fromkeys(suspects, 0.5) | _even_odds(causes)
    if suspects <= target.named and belief.sure >= SURE:
        # Nothing is left to bet on, so the coins give way to the sample that shows a cause.
        cause = target.rng.choice(sorted(causes, key=sorted))
        # Another claim may want a backup dropped, and then neither would ever be shown.
        kept = dict.fromkeys(target.backups, 0.0) | kept
        return [Wish(Need.TEST, kept | {at: float(at in cause) for at in suspects})]
    # Whether a needed passage is enough shows only in the samples that keep it.
    alone = {at: each / 2 if {at} in causes else each for at, each in coins.items()}
    others = dict.fromkeys(target.runners_up * target.history.outline.strays, 0.5)
    more = sum(chance for each, chance in belief.chances.items() if causes < causes_of(each))
    tests = [Wish(Need.TEST, others | kept | coins), Wish(Need.ALONE, kept | alone)]
    return tests[: 1 + (more > (1 - SURE) / 2 or not (target.shown or target.came_alone))]


def _parts(target: Target, suspects: frozenset[int]) -> dict[int, float]:
    """Coins for the sentences of a suspected whole, while one of them may be the cause."""
    outline, suspicion = target.history.outline, target.belief.suspicion
    parts = list(members(outline.cover(at for at in suspects if at >= outline.count)))
    doubt = sum(suspicion.get(at, 0.0) for at in parts)
    return dict.fromkeys(parts, 0.5) if doubt > (1 - SURE) / 2 else {}


def _closing(target: Target, kept: dict[int, float]) -> list[Wish]:
    """See whether the causes are all that a claim needs."""
    belief, history = target.belief, target.history
    others = dict.fromkeys(passages_in(target.causes), 1.0) | kept
    doubted = dict.fromkeys(target.suspects, 0.5) | dict.fromkeys(target.runners_up, 0.9)
    wishes = [Wish(Need.TEST, doubted | kept)] * bool(doubted)
    if target.suffices:
        return wishes
    # Being enough alone does not show that it is enough beside the instructions or a rival.
    tried = (belief.read & history.lacking[history.sparse]).bit_count()
    if tried >= 2 and belief.chances[NO_SOURCE] < SURE and target.rng.random() < 0.5:
        return [*wishes, Wish(Need.SEARCH, kept, 0.5)]
    return [*wishes, Wish(Need.ALONE, others)]


def _search(
    target: Target, guess: Hypothesis, suspects: frozenset[int], kept: dict[int, float]
) -> Wish:
    """Drop the share that would best find the passages of a guess that are not yet suspects."""
    thin, sparse = target.history.thin, target.history.sparse
    unknown = [[c for c in clause if c not in (*suspects, ~sparse)] for clause in guess]
    coins = kept | dict.fromkeys(suspects, 0.5)
    for clause, rest in zip(guess, unknown, strict=True):
        # A suspect goes where it could hide the unknown, and stays where its loss would.
        coins |= dict.fromkeys(clause & suspects, 0.8 if rest else 0.2)
    stand_ins = {thin: 0.2, sparse: 0.75}
    odds = _even_odds(frozenset(map(frozenset, filter(None, unknown))))
    background = round(sum(stand_ins.get(at, each) for at, each in odds.items()) / len(odds), 2)
    even = background == 0.5 and coins == kept
    return Wish(Need.SEARCH, coins, background, sweeps=frozenset(kept) if even else None)


def _upholding(target: Target, unshown: Unshown) -> Wish:
    """The next sample towards showing that some passages, or none at all, are enough."""
    if unshown.again:
        return Wish(Need.FIXED, background=0.5, mask=target.rng.choice(unshown.again))
    if not unshown.alone:
        return Wish(Need.SEARCH, dict.fromkeys(unshown.support, 0.0), 0.5, sweeps=unshown.support)
    mask = target.among & ~target.history.outline.cover(unshown.support)
    alone, full = target.under(mask), target.under(0)
    # A claim that does not always come must be compared with its own rate on the full request.
    unsteady = alone.held < 0.85 * alone.samples and full.samples + full.void < alone.samples
    if unsteady and target.rng.random() < 0.75:
        return Wish(Need.FIXED)
    return Wish(Need.FIXED, mask=mask, background=1.0)


def _even_odds(hypothesis: Hypothesis) -> dict[int, float]:
    """A chance of dropping each passage, at which the claim would go in half of the samples."""
    met = 1 - 0.5 ** (1 / len(hypothesis))
    odds = {c: met ** (1 / len(clause)) for clause in hypothesis for c in clause}
    return {c if c >= 0 else ~c: each if c >= 0 else 1 - each for c, each in odds.items()}
