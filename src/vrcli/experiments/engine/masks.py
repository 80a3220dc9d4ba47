"""Masks, which say what a sample drops, and the coins that choose them.

A mask is an integer with a bit for each passage that is dropped. A set of samples is an integer
too, with a bit for each, so counting the samples that lack a passage takes one operation.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import sqrt
from random import Random

THIN, SPARSE = 0.3, 0.9
"""A sample that drops these shares of the background has lost some, or nearly all, of it."""


def bits(positions: Iterable[int]) -> int:
    """The integer with these bits set."""
    return sum([1 << position for position in set(positions)])


def members(mask: int) -> Iterator[int]:
    """The positions of an integer's bits, from the lowest."""
    digits, at = bin(mask)[:1:-1], -1
    while (at := digits.find("1", at + 1)) >= 0:
        yield at


@dataclass(frozen=True)
class Outline:
    """The passages of a request. The first `count` are sentences, and the rest are `wholes`."""

    count: int
    wholes: Sequence[int] = ()
    """The sentences of each source that has several. No one of them may matter by itself."""
    instructions: int = 0
    """The sentences that stay while suspects are tried alone, since an answer may need them."""
    strays: bool = True
    """Whether tests drop a stray sentence or two. On a long prompt that would waste its cache."""

    @cached_property
    def covers(self) -> list[int]:
        """By passage, the sentences that go with it."""
        return [*(1 << at for at in range(self.count)), *self.wholes]

    @cached_property
    def parts(self) -> list[list[int]]:
        """The sentences of each whole."""
        return [list(members(whole)) for whole in self.wholes]

    def cover(self, passages: Iterable[int]) -> int:
        """The mask that drops these passages."""
        mask = 0
        for passage in passages:
            mask |= self.covers[passage]
        return mask


@dataclass(frozen=True)
class Toss:
    """What one sample drops, and the odds at which that was chosen."""

    mask: int
    background: float = 0.0
    """The chance of being dropped that passages under no suspicion had."""
    odds: Mapping[int, float] = field(default_factory=dict)
    """Each passage that went or stayed by its own coin, with the chance that it had of going."""


def toss(
    outline: Outline, coins: Mapping[int, float], background: float, among: int, rng: Random
) -> Toss:
    """Drop each suspect by its chance in `coins`, and each sentence `among` by `background`."""
    chances = dict.fromkeys(members(among), background)
    free = among & ~outline.cover(coins)
    for at, (whole, parts) in enumerate(
        zip(outline.wholes, outline.parts, strict=True), outline.count
    ):
        if at in coins:
            # Its own coin can show nothing if the background has taken its sentences already.
            chances |= dict.fromkeys(parts, 0.0)
        elif 0 < background < 1 and whole & free == whole:
            # Half of the loss is of whole sources, which finds one that says a thing many times.
            chances |= dict.fromkeys([at, *parts], 1 - sqrt(1 - background))
    chances |= coins
    gone = [passage for passage, chance in chances.items() if rng.random() < chance]
    by_own = bits(passage for passage in gone if passage < outline.count)
    with_whole = outline.cover(passage for passage in gone if passage >= outline.count)
    odds = {
        passage: chance
        for passage, chance in chances.items()
        if 0 < chance < 1
        and outline.covers[passage] & ~(with_whole if passage < outline.count else by_own)
    }
    return Toss(by_own | with_whole, background, odds)


class Tosses:
    """The samples so far, in the order that they were drawn."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.tosses: list[Toss] = []
        self.lacking = [0] * (len(outline.covers) + 2)
        """By passage, the samples that lack it. The last two stand for passages not yet known:
        the samples that lost some of the background, and those that lost nearly all."""
        self.thin, self.sparse = len(outline.covers), len(outline.covers) + 1
        self.near = 0
        """The samples that kept the background, and so are close to the recorded request."""
        self.by_mask: dict[int, int] = {}

    def add(self, drawn: Toss) -> int:
        """Note a sample, and return its bit."""
        bit, mask, outline = 1 << len(self.tosses), drawn.mask, self.outline
        self.tosses.append(drawn)
        self.by_mask[mask] = self.by_mask.get(mask, 0) | bit
        self.near |= bit * (not drawn.background)
        wholes = enumerate(outline.wholes, outline.count)
        for passage in (*members(mask), *(at for at, whole in wholes if whole & mask == whole)):
            self.lacking[passage] |= bit
        self.lacking[self.thin] |= bit * (drawn.background >= THIN)
        self.lacking[self.sparse] |= bit * (drawn.background >= SPARSE)
        return bit

    def meeting(self, clauses: Iterable[Iterable[int]]) -> int:
        """The samples in which a hypothesis says that the claim goes."""
        samples = everything = (1 << len(self.tosses)) - 1
        for clause in clauses:
            met = everything
            for condition in clause:
                met &= self.lacking[condition] if condition >= 0 else ~self.lacking[~condition]
            samples &= ~met
        return everything & ~samples

    def touching(self, mask: int) -> int:
        """The samples that dropped any of these sentences."""
        return sum(samples for own, samples in self.by_mask.items() if own & mask)
