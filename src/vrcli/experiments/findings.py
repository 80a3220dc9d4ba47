"""What the experiment showed of one claim or outcome, as the finding that a session keeps."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from vrcli.experiments.engine.hypotheses import supports
from vrcli.experiments.engine.loop import Trial
from vrcli.experiments.engine.masks import members
from vrcli.experiments.engine.target import Target
from vrcli.experiments.experiment import Sample
from vrcli.experiments.passages import Passages
from vrcli.records import replace
from vrcli.session.judgement import Doubt
from vrcli.session.schema import ClaimFinding, Finding, Gap, Link, Omission, Passage, Support

RARE = 0.6
"""An outcome that comes less often than this is reported with its rate."""
MOST_SUSPECTS = 3
MOST_STAYED, STAYED_CHARACTERS = 50, 200


class Traced(NamedTuple):
    """A finding, with what only the plan that made it can know."""

    finding: Finding
    causes: list[frozenset[int]] = []
    """Its causes, and then each other named passage, by the passages' numbers."""
    cleared: int = 0
    """The mask of the sentences that are believed to be no part of a cause."""
    stayed: tuple[str, ...] = ()
    """The words that were put back, since no answer could be read without them."""


class Proved(NamedTuple):
    """A finding, what it is about, and the chain behind it."""

    finding: Finding
    outcome: str
    original: str
    traced: Sequence[Traced]
    """For the outcome, or for each claim."""
    claims: tuple[ClaimFinding, ...] = ()
    unsorted: tuple[str, ...] = ()
    chain: tuple[Link, ...] = ()
    root: Link | None = None
    gap: Gap | None = None
    omission: Omission | None = None


def read_out(
    trial: Trial, target: Target, passages: Passages, samples: Mapping[int, Sample], price: float
) -> Traced:
    """The finding about a target. `price` is what one of its `samples` has cost, in calls."""
    account, belief = _ReadOut(target, passages, samples), target.belief
    causes = sorted(target.causes, key=sorted)
    loose = [frozenset({at}) for at in sorted(target.named.difference(*causes))]
    if target.named:
        finding = account.found(causes, loose)
    elif target.settled == "no_source":
        bare = account.arm("nothing", target.history.by_mask.get(target.among, 0))
        baseline = target.counts(target.history.near)
        finding = Finding(finding="no_source", baseline=baseline, support=(bare,))
    else:
        finding = account.unsettled(trial, price)
    rare = belief.rate < RARE and finding.baseline.held < finding.baseline.samples
    doubted = {at for at in belief.live if belief.suspicion.get(at, 0) >= 0.05} | target.named
    stayed = (passages.sentences[at] for at in members(trial.spared))
    return Traced(
        replace(finding, complete=target.complete, rare=rare),
        [*causes, *loose],
        target.among & ~trial.outline.cover(doubted),
        tuple(e.text[:STAYED_CHARACTERS] for e in stayed if e.owner.kind != "question")[
            :MOST_STAYED
        ],
    )


class _ReadOut:
    def __init__(self, target: Target, passages: Passages, samples: Mapping[int, Sample]) -> None:
        self._target, self._passages, self._samples = target, passages, samples

    def found(self, causes: list[frozenset[int]], loose: list[frozenset[int]]) -> Finding:
        target, outline = self._target, self._target.history.outline
        arms = [self.arm("without", target.sides(each)[1], each) for each in (*causes, *loose)]
        if causes:
            kept, _ = target.sides(causes[0])
            alone = kept & target.history.lacking[target.history.sparse]
            arms += [self.arm("alone", alone, supports(frozenset(causes))[0])] * bool(alone)
        ids = [self._ids(each) for each in causes]
        order = {owner.id: at for at, owner in enumerate(self._passages.held)}
        named = sorted(target.named, key=lambda at: next(members(outline.covers[at])))
        return Finding(
            finding="found",
            causes=tuple(
                sorted(
                    (each for each in dict.fromkeys(ids) if not any({*o} < {*each} for o in ids)),
                    key=lambda each: [order[source] for source in each],
                )
            ),
            passages=tuple(self._quoted(named)),
            baseline=target.counts(target.sides([*causes, *loose][0])[0]),
            support=tuple(arms),
            copies=tuple(dict.fromkeys(own for at in named if len(own := self._ids([at])) > 1)),
        )

    def unsettled(self, trial: Trial, price: float) -> Finding:
        target, full = self._target, self._target.under(0)
        if target.settled == "not_repeated":
            return Finding(
                finding="inconclusive", baseline=full, doubt="fluke", rate_below=full.rate_below
            )
        suspicion, known = target.belief.suspicion, len(trial.outline.covers)
        likeliest = sorted((at for at in suspicion if at < known), key=lambda at: -suspicion[at])
        # With no sample read, the likeliest passage is a mere hint.
        suspects = (target.suspects[:MOST_SUSPECTS] or likeliest[:1]) if target.read else []
        doubt: Doubt = "void" if target.settled else "cap" if trial.capped else "unclear"
        needed = math.ceil(target.samples_needed(trial.enough) * price / 10) * 10
        return Finding(
            finding="inconclusive",
            baseline=target.counts(target.history.near),
            suspects=tuple(self._quoted(suspects)),
            doubt=doubt,
            calls_needed=None if doubt == "void" else needed,
        )

    def arm(
        self,
        kind: Literal["without", "alone", "nothing"],
        samples: int,
        passages: Iterable[int] = (),
    ) -> Support:
        """The counts of some samples, and a typical one that is close to the recorded request."""
        read, history = samples & self._target.read, self._target.history
        own = [self._samples[at] for at in members(read & history.near or read)]
        draws = Counter(each.draw for each in own)
        typical = max(own, key=lambda each: draws[each.draw], default=None)
        return Support(
            kind=kind,
            sources=self._ids(passages),
            narrowed=any(self._is_part(at) for at in passages),
            counts=self._target.counts(samples),
            sample=typical.call if typical else "",
            decision=str(typical.draw) if typical else None,
        )

    def _is_part(self, passage: int) -> bool:
        own = self._passages.cover(passage)
        return any(self._passages.held[e.owner] != own for e in self._passages.places(passage))

    def _ids(self, passages: Iterable[int]) -> tuple[str, ...]:
        owners = {place.owner for at in passages for place in self._passages.places(at)}
        return tuple(dict.fromkeys(each.id for each in self._passages.held if each in owners))

    def _quoted(self, passages: Iterable[int]) -> Iterator[Passage]:
        for at in passages:
            kept, dropped = map(self._target.counts, self._target.sides(frozenset({at})))
            for each in self._passages.quoted(at):
                yield replace(each, kept=kept, dropped=dropped)
