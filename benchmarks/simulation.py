"""A simulated model with planted causes, and a driver that counts what a plan spends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from random import Random
from typing import Any, Generic, NamedTuple, TypeVar

from vrcli.experiments.engine.loop import Seen, Trial, Wave
from vrcli.experiments.engine.masks import Outline, members
from vrcli.experiments.engine.target import Aim, Target, Terms
from vrcli.experiments.plan import Draw, Miss, Plan, Probe, run

T = TypeVar("T")

RECORDED = "GO"


class Shape(NamedTuple):
    """How the outcome depends on a few sources."""

    size: int
    chance: Callable[..., float]
    """Of the recorded outcome before noise, given whether each of those sources is kept."""


SHAPES = {
    "one cause": Shape(1, lambda a: a),
    "either of two": Shape(2, lambda a, b: a or b),
    "both of two": Shape(2, lambda a, b: a and b),
    "no source": Shape(0, lambda: 1),
    "one overrides another": Shape(2, lambda a, b: a or not b),
    "any of three": Shape(3, lambda *kept: any(kept)),
    "two of three": Shape(3, lambda *kept: sum(kept) >= 2),
    "all of three": Shape(3, lambda *kept: all(kept)),
    "graded, 0.9 to 0.4": Shape(1, lambda a: 0.9 if a else 0.4),
    "a and (b or c)": Shape(3, lambda a, b, c: a and (b or c)),
    "a or (b and c)": Shape(3, lambda a, b, c: a or (b and c)),
    "(a or b) and (c or d)": Shape(4, lambda a, b, c, d: (a or b) and (c or d)),
    "(a and b) or (c and d)": Shape(4, lambda a, b, c, d: (a and b) or (c and d)),
    "any of four": Shape(4, lambda *kept: any(kept)),
    "all of five": Shape(5, lambda *kept: all(kept)),
    "either overrides a third": Shape(3, lambda a, b, c: a or b or not c),
    "a cause and an overrider": Shape(3, lambda a, b, c: a and (b or not c)),
    "it takes two to override": Shape(3, lambda a, b, c: (a and b) or not c),
    "a chain of overrides": Shape(3, lambda a, b, c: a or (c and not b)),
    "two separate overrides": Shape(4, lambda a, b, c, d: (a or not b) and (c or not d)),
    "a cause and a graded one": Shape(2, lambda a, b: a * (1 if b else 0.4)),
    "graded, either of two": Shape(2, lambda a, b: 1 if a or b else 0.4),
    "an odd number of three": Shape(3, lambda *kept: sum(kept) % 2),
    "a cause and either overrides": Shape(4, lambda a, b, c, d: a and (b or c or not d)),
    "overrides a pair": Shape(3, lambda a, b, c: a or not (b and c)),
    "a cause and a pair overridden": Shape(4, lambda a, b, c, d: a and (b or not (c and d))),
    "a cause and an exclusive or": Shape(3, lambda a, b, c: a and b == c),
    "a cause and any of three overrides": Shape(5, lambda a, *b: a and (any(b[:3]) or not b[3])),
    "a cause and either overrides a pair": Shape(
        5, lambda a, b, c, d, e: a and (b or c or not (d and e))
    ),
    "a cause and three overridden": Shape(5, lambda a, b, *c: a and (b or not all(c))),
    "five of nine": Shape(9, lambda *kept: sum(kept) >= 5),
}


class Model:
    """Replies by a shape planted at random positions among `count` sources.

    `rate` scales the shape's chance of the recorded outcome, to make it rare.
    """

    def __init__(
        self,
        shape: Shape,
        count: int,
        seed: int | str,
        *,
        noise: float = 0.0,
        void: float = 0.0,
        rate: float = 1.0,
        others: tuple[str, ...] = ("STOP",),
    ) -> None:
        self.rng = Random(seed)
        self.shape, self.count, self.rate = shape, count, rate
        self.noise, self.void, self.others = noise, void, others
        self.planted = self.rng.sample(range(count), shape.size)

    def chance(self, probe: Probe) -> float:
        """The chance of the recorded outcome, before noise."""
        return self.rate * self.shape.chance(*(source not in probe for source in self.planted))

    def reply(self, probe: Probe) -> Draw:
        """One sample."""
        if self.rng.random() < self.void:
            return Miss.VOID
        holds = self.rng.random() < self.chance(probe)
        flipped = self.rng.random() < self.noise
        return RECORDED if holds != flipped else self.rng.choice(self.others)

    def causes(self) -> tuple[tuple[int, ...], ...]:
        """The right answer, by brute force: the minimal drops that lower the chance."""
        found: list[tuple[int, ...]] = []
        for size in range(1, self.shape.size + 1):
            for drop in combinations(sorted(self.planted), size):
                lower = self.chance(frozenset(drop)) < self.chance(frozenset())
                if lower and not any(set(cause) <= set(drop) for cause in found):
                    found.append(drop)
        return tuple(sorted(found))

    def refutes(self, said: Target) -> bool:
        """Whether anything that a proof says of this model is false."""
        causes, real = {tuple(sorted(each)) for each in said.causes}, set(self.causes())
        if said.settled == "no_source" or said.complete:
            return causes != real
        return bool(said.named - set(self.planted) or causes - real)


@dataclass
class Run(Generic[T]):
    """What a plan concluded, and the probes that were sent for it."""

    result: T
    waves: list[list[Probe]]

    @property
    def calls(self) -> int:
        return sum(map(len, self.waves))


def drive(plan: Plan[T], reply: Callable[[Probe], Draw], cap: int = 200) -> Run[T]:
    """Run a plan as `vr` does, refusing every call beyond the cap."""
    waves: list[list[Probe]] = []

    def draw(wave: list[Probe]) -> list[Draw]:
        sent = wave[: cap - sum(map(len, waves))]
        if sent:
            waves.append(sent)
        return [*map(reply, sent), *[Miss.UNSENT] * (len(wave) - len(sent))]

    return Run(run(plan, draw), waves)


def prove(
    model: Model, hinted: Sequence[int] = (), *, decision: bool = True, **terms: Any
) -> Run[Target]:
    """Trace a model's outcome as `vr why --prove` does. A hint makes a source likely."""
    hints = [
        0.3 / model.count + 0.7 * (at in hinted) / max(1, len(hinted)) for at in range(model.count)
    ]
    seed = str(model.rng.random())
    trial = Trial(Outline(model.count), [Aim(hints, decision)], Terms(seed=seed, **terms))
    waves: list[list[Probe]] = []

    def draw(wave: Wave) -> list[Seen]:
        waves.append([frozenset(members(mask)) for mask in wave.masks])
        draws = map(model.reply, waves[-1])
        return [Seen([None if each is Miss.VOID else each == RECORDED]) for each in draws]

    run(trial.run(), draw)
    return Run(trial.targets[0], waves)
