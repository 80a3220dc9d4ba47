"""How an experiment asks for samples without knowing where they come from.

A plan is a generator. It yields a wave of probes, which are sampled concurrently, and is sent
one draw for each. It depends on nothing but its arguments and its draws, so running it again
over saved samples repeats it exactly: that is how work resumes, and why asking twice is free.
"""

from collections.abc import Callable, Generator
from enum import Enum
from typing import TypeAlias, TypeVar

T = TypeVar("T")
Wave = TypeVar("Wave")
Answers = TypeVar("Answers")
Sent = TypeVar("Sent")
Given = TypeVar("Given")


class Miss(Enum):
    """A draw that has no outcome."""

    VOID = "void"
    """The reply was refused, cut off or ambiguous."""
    UNSENT = "unsent"
    """A cap was reached. The plan must finish with what it has."""


Probe: TypeAlias = frozenset[int]
"""The sources to drop, by position. The empty set is the baseline."""
Draw: TypeAlias = str | Miss
"""The outcome of one sample. No sample is handed to the same plan twice."""
Plan: TypeAlias = Generator[list[Probe], list[Draw], T]

BASELINE: Probe = frozenset()


def relayed(
    plan: Generator[Wave, Answers, T], ask: Callable[[Wave], Generator[Sent, Given, Answers]]
) -> Generator[Sent, Given, T]:
    """Run a plan within another, which gets each wave answered through `ask`."""
    try:
        wave = next(plan)
        while True:
            wave = plan.send((yield from ask(wave)))
    except StopIteration as end:
        result: T = end.value
        return result


def run(plan: Generator[Wave, Answers, T], draw: Callable[[Wave], Answers]) -> T:
    """Drive a plan to its end, a wave at a time."""
    try:
        wave = next(plan)
        while True:
            wave = plan.send(draw(wave))
    except StopIteration as end:
        result: T = end.value
        return result
