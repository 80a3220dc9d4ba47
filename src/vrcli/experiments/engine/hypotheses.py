"""The hypotheses that could explain when a claim comes and when it does not.

A hypothesis is a set of clauses, and says that the claim goes when any clause is met. A clause is
a set of conditions: `p` for "passage p is dropped" and `~p` for "passage p is kept".

    {{a}, {b}}    both are needed
    {{a, b}}      either is enough
    {{a, ~b}}     a overrides b: the claim goes only when b speaks and a does not

Any yes-or-no function of the passages has this form, so there is no list of shapes to fall outside.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeAlias

Clause: TypeAlias = frozenset[int]
Hypothesis: TypeAlias = frozenset[Clause]

NO_SOURCE: Hypothesis = frozenset()


@lru_cache(maxsize=16384)
def passages_in(hypothesis: Hypothesis) -> frozenset[int]:
    """The passages that it mentions, dropped or kept."""
    return frozenset([c if c >= 0 else ~c for clause in hypothesis for c in clause])


def minimal(sets: Iterable[frozenset[int]]) -> frozenset[frozenset[int]]:
    """Those that contain no other."""
    kept: list[frozenset[int]] = []
    for candidate in sorted(sets, key=len):
        if not any(map(candidate.issuperset, kept)):
            kept.append(candidate)
    return frozenset(kept)


@lru_cache(maxsize=16384)
def causes_of(hypothesis: Hypothesis) -> Hypothesis:
    """The minimal sets whose removal, with all else kept, meets a clause."""
    if all(min(clause) >= 0 for clause in hypothesis):
        return hypothesis
    return minimal(frozenset(c for c in clause if c >= 0) for clause in hypothesis)


@lru_cache(maxsize=1024)
def supports(causes: Hypothesis) -> tuple[frozenset[int], ...]:
    """The minimal sets that should uphold the claim alone: those that meet every cause.

    A drop that contains no cause spares one of these, which is what makes completeness testable.
    """
    found = frozenset({frozenset[int]()})
    for cause in causes:
        found = minimal(kept | {passage} for kept in found for passage in cause)
    return tuple(sorted(found, key=sorted))


def predict(hypothesis: Iterable[Iterable[int]], columns: Sequence[int], everything: int) -> int:
    """The samples that meet a clause, as bits, given those that meet each condition."""
    changes = 0
    for clause in hypothesis:
        met = everything
        for condition in clause:
            met &= columns[condition]
        changes |= met
    return changes


def with_kept(dropped: Sequence[int], everything: int) -> list[int]:
    """Extend the bits of each passage `p`, so that index `~p` gives their complement."""
    return [*dropped, *(everything ^ column for column in reversed(dropped))]


def simpler(hypothesis: Hypothesis) -> Iterator[Hypothesis]:
    """The hypothesis less one clause, one condition or one passage."""
    for clause in hypothesis:
        rest = hypothesis - {clause}
        yield rest
        for condition in clause:
            if max(shorter := clause - {condition}, default=-1) >= 0:
                yield minimal([*rest, shorter])
    for passage in passages_in(hypothesis):
        yield frozenset(clause for clause in hypothesis if passage not in clause)
        shortened = [clause - {passage, ~passage} for clause in hypothesis]
        if all(max(clause, default=-1) >= 0 for clause in shortened):
            yield minimal(shortened)


def openings(hypothesis: Hypothesis, hole: int) -> Iterator[Hypothesis]:
    """Ways to bring in one more passage, with `hole` standing for it."""
    yield hypothesis | {frozenset({hole})}
    for condition in (hole, ~hole) if hypothesis else ():
        yield frozenset(clause | {condition} for clause in hypothesis)
        for clause in hypothesis:
            yield hypothesis - {clause} | {clause | {condition}}
    for old in frozenset[int]().union(*hypothesis):
        new = hole if old >= 0 else ~hole
        using = [clause for clause in hypothesis if old in clause]
        rest = hypothesis.difference(using)
        swapped = {clause - {old} | {new} for clause in using}
        yield rest | swapped
        yield hypothesis | swapped
        yield rest | {clause | {new} for clause in using}


def fill(opening: Hypothesis, hole: int, passage: int) -> Hypothesis:
    """Put a passage in the hole."""
    names = {hole: passage, ~hole: ~passage}
    clauses = [frozenset([names.get(c, c) for c in clause]) for clause in opening]
    return minimal(clause for clause in clauses if not (passage in clause and ~passage in clause))
