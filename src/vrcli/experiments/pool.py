"""The statistics of a pooled scan: one bet for each document, over all the conversations.

A conversation is sampled in pairs. Each document in play is left out of one reply of the pair, by
its own fair coin, and the bet is that the other reply is the one that repeats the recorded answer.
If the document has no effect, its coin is independent of both replies, so the winnings are an
e-value. They multiply across conversations, and e-BH names the documents.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from math import exp, log1p
from random import Random
from typing import NamedTuple

from vrcli.experiments.engine.evidence import LEVEL, beyond_voids, discoveries
from vrcli.session.judgement import Counts

SAMPLES_EACH, LEAST_SAMPLES = 5, 200
"""What a scan may sample, examples included: so many a conversation, or at least so many in all."""
POOLED, STRETCHED = 0.6, 0.85
"""The share of that for pairs, and the share while nothing is named or something nearly is."""
STAKES = (0.5, 0.8, 0.95)
"""How much of its wealth a document bets on one pair. It plays a third of it at each."""
ROUNDS = 8
"""After the first, a round samples one in so many conversations."""
LEAST_ROUND = 4
HOPELESS = 0.1
"""A document that is down to this share of its stake is no reason to sample a conversation."""
SUSPECT = 5
"""A document that has multiplied its stake by this much is worth a mention."""
LEAST_PROOF = 24
"""Samples. An example is not begun with fewer left."""
MOST_EXAMPLES, MOST_WITH_EXAMPLES = 3, 10

Said = Sequence[bool | None]
"""For each claim of the recorded answer, or its one outcome, whether a reply repeats it."""


@dataclass(slots=True)
class Repeats:
    """How much of the recorded answer came back in some samples."""

    held: float = 0.0
    samples: int = 0
    void: int = 0

    def add(self, said: Said) -> None:
        """Take in a reply, as the share of its readable claims that it repeats."""
        read = [each for each in said if each is not None]
        self.held += sum(read) / max(1, len(read))
        self.samples += bool(read)
        self.void += not read

    @property
    def counts(self) -> Counts:
        """The same in whole numbers."""
        return Counts(held=round(self.held), samples=self.samples, void=self.void)


@dataclass(slots=True)
class Bet:
    """One document's winnings, and the samples that had it and that lacked it."""

    stake: float = 0.0
    logs: tuple[float, ...] = (0.0,) * len(STAKES)
    sides: tuple[Repeats, Repeats] = field(default_factory=lambda: (Repeats(), Repeats()))
    first: tuple[Repeats, Repeats] = field(default_factory=lambda: (Repeats(), Repeats()))
    """Of first pairs alone. Later ones go where the effect seems large, so they overstate it."""

    @property
    def gain(self) -> float:
        """What its stake has been multiplied by, to fewer digits than the order of sums moves."""
        return sum(exp(min(600, round(each, 6))) for each in self.logs) / len(STAKES)


@dataclass(slots=True)
class _Sampled:
    """What the pairs of one conversation have shown."""

    names: tuple[str, ...]
    pairs: int = 0
    split: int = 0
    """The pairs whose replies differed, since one of its documents was last named."""
    quiet: int = 0
    """How many of the latest pairs did not."""
    lost: int = 0
    """The pairs in which neither reply repeated anything, as if too much had been left out."""
    open: bool = True
    """The last pair that was asked of it came. Otherwise it is not asked again."""
    wins: dict[str, tuple[float, int]] = field(default_factory=dict)
    """By document: its lead in this conversation, and the claim that last went with it."""


class Candidate(NamedTuple):
    """A conversation in which a document is likely to be a cause, and the claim that it caused."""

    name: str
    place: int
    claim: int


def allowance(conversations: int) -> int:
    """The most samples that a pooled scan takes."""
    return max(LEAST_SAMPLES, SAMPLES_EACH * conversations)


class Pool:
    """The bets of one scan. Conversations go by their place, and documents by name."""

    def __init__(self) -> None:
        self.bets: dict[str, Bet] = defaultdict(Bet)
        self.named: set[str] = set()
        self.samples = 0
        self.replies = Repeats()
        self._all: dict[int, _Sampled] = {}
        self._promise: dict[str, float] = {}

    def enter(self, place: int, stakes: Mapping[str, float]) -> None:
        """Add a conversation, before any is sampled. Its documents' stakes sum to at most one."""
        self._all[place] = _Sampled(tuple(stakes))
        for name, stake in stakes.items():
            self.bets[name].stake += stake

    @property
    def left(self) -> int:
        """The samples that it may still take."""
        return allowance(len(self._all)) - self.samples

    def has_sampled(self, place: int) -> bool:
        """Whether a pair of this conversation has been bet on."""
        return place in self._all and bool(self._all[place].pairs)

    def coins(self, place: int, seed: str) -> dict[str, bool]:
        """For the next pair: each document in play, and whether the first reply is to lack it."""
        own = self._all[place]
        chance = Random(f"{seed} {own.pairs}")
        tossed = {name: (chance.random(), chance.random() < 0.5) for name in own.names}
        free = [name for name in own.names if name not in self.named]
        # Which are in play never depends on a coin, and the likeliest always is.
        best = max(free, key=lambda name: self._promise.get(name, 0.0))
        playing = (name for name in free if name == best or tossed[name][0] * (1 + own.lost) < 1)
        return {name: tossed[name][1] for name in playing}

    def settle(
        self,
        place: int,
        coins: Mapping[str, bool],
        pair: Sequence[Said],
        weights: Mapping[str, Sequence[float]],
    ) -> None:
        """Collect on a pair. `weights` spread each document's bet over the claims, and sum to 1."""
        own = self._all[place]
        leads = [0 if None in each else each[1] - each[0] for each in zip(*pair, strict=True)]
        for name, first_lacks in coins.items():
            bet, sign = self.bets[name], 1 if first_lacks else -1
            falls = [sign * lead * each for lead, each in zip(leads, weights[name], strict=True)]
            fall = sum(falls)
            bet.logs = tuple(won + log1p(s * fall) for won, s in zip(bet.logs, STAKES, strict=True))
            for sides in (bet.sides, *[bet.first] * (not own.pairs)):
                sides[0].add(pair[first_lacks])
                sides[1].add(pair[not first_lacks])
            if fall:
                lead, claim = own.wins.get(name, (0.0, 0))
                own.wins[name] = (lead + fall, falls.index(max(falls)) if fall > 0 else claim)
        for said in pair:
            self.replies.add(said)
        own.pairs, own.open, self.samples = own.pairs + 1, True, self.samples + 2
        own.split += any(leads)
        own.quiet = 0 if any(leads) else own.quiet + 1
        own.lost += not any(each for said in pair for each in said)

    def rounds(self) -> Iterator[list[int]]:
        """The conversations to sample a pair of: all of them, and then the most promising."""
        places, most = list(self._all), allowance(len(self._all))
        while places:
            for place in places:
                self._all[place].open = False
            yield places
            self.review()
            close = any(each >= 1 for each in self._promise.values()) or not self.named
            pairs = int(most * (STRETCHED if close else POOLED) - self.samples) // 2
            size = min(pairs, max(LEAST_ROUND, len(self._all) // ROUNDS))
            worth = {place: self._worth(own) for place, own in self._all.items()}
            places = nlargest(size, filter(worth.get, worth), key=worth.__getitem__)

    def review(self) -> None:
        """Name the documents that have won enough, unless void samples could explain that."""
        wealth = {name: bet.stake / len(self._all) * bet.gain for name, bet in self.bets.items()}
        rich = {
            name: won
            for name, won in wealth.items()
            if won > 1 / LEVEL / len(wealth) and self._beyond_voids(self.bets[name])
        }
        new = discoveries(rich, 1, LEVEL) - self.named
        self.named |= new
        for own in self._all.values():
            if not new.isdisjoint(own.names):
                own.split = own.quiet = 0
        hopeful = (name for name in wealth if self.bets[name].gain > HOPELESS)
        self._promise = {name: wealth[name] for name in hopeful if name not in self.named}

    def candidates(self) -> Iterator[Candidate]:
        """Where to look for examples: each named document's best conversation, then its next."""
        names = sorted(self.named, key=lambda name: (-self.swayed(name), name))[:MOST_WITH_EXAMPLES]
        found: dict[str, list[tuple[float, int, int]]] = {name: [] for name in names}
        for place, own in self._all.items():
            for name in own.wins.keys() & found.keys() if own.open else ():
                found[name].append((-own.wins[name][0], place, own.wins[name][1]))
        for rank in range(MOST_EXAMPLES):
            for name, each in found.items():
                for lead, place, claim in sorted(each)[rank : rank + 1]:
                    if lead < 0 and self.left >= LEAST_PROOF:
                        yield Candidate(name, place, claim)

    def swayed(self, name: str) -> float:
        """About how many answers a document changes."""
        kept, dropped = self.bets[name].first
        return round(kept.held - dropped.held, 6)

    def _worth(self, own: _Sampled) -> float:
        """How much another pair of a conversation may add. Nothing, once its replies agree."""
        if not own.open or own.quiet >= 2 + own.split + bool(own.lost):
            return 0.0
        promise = sum(min(1.0, self._promise.get(name, 0.0)) for name in own.names)
        return promise * (own.split + 1) / (own.split + own.quiet + 2)

    @staticmethod
    def _beyond_voids(bet: Bet) -> bool:
        kept, dropped = bet.sides
        return not (kept.void or dropped.void) or beyond_voids(kept.counts, dropped.counts)
