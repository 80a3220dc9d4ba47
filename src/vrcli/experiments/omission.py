"""`why --prove --missing`: why an answer left something out."""

from vrcli.errors import UsageError
from vrcli.experiments.compare import measure
from vrcli.experiments.engine.masks import bits, members
from vrcli.experiments.engine.target import Terms
from vrcli.experiments.experiment import Arm, Experiment, Measurement, TurnPlan, noting_caps
from vrcli.experiments.findings import Proved, Traced
from vrcli.experiments.hints import CLEAR
from vrcli.experiments.passages import Owner
from vrcli.experiments.support import evidence_of, in_pieces, is_read_whole, supported
from vrcli.experiments.tracing import Sought, trace
from vrcli.reading.outcomes import ABSENT, PRESENT, Outcome
from vrcli.records import replace
from vrcli.session.judgement import Counts
from vrcli.session.schema import Finding, Omission, Replace

CANDIDATES = 3
"""How many of the likeliest sources are read for the statement."""
LOOKS = ((5, 0), (12, 3))
"""Samples of a request, and how many of them may differ for the rest to be its usual reply."""
SEARCHED = 72
"""The samples in which a passage that suppresses it must be named, unless the cap is raised."""


def prove_omission(experiment: Experiment, terms: Terms) -> TurnPlan[Proved]:
    """The plan that explains why the answer lacks the claim that is the experiment's outcome."""
    outcome = experiment.outcome
    assert outcome  # it is made from the text that is missing
    read = yield from measure(experiment)
    if read.original == PRESENT:
        raise UsageError(
            f'The answer does say "{outcome.claim}", so it is not missing. To trace it, give '
            "--outcome 'claim:TEXT'."
        )
    comes = Measurement(experiment, outcome, PRESENT)
    given, capped = yield from noting_caps(_is_given(experiment, outcome.claim))
    omission = Omission(text=outcome.claim, reason="not_given" if given is False else None)
    finding = Finding(finding="inconclusive", baseline=Counts(held=0, samples=0), doubt="void")
    if given is False:
        return _proved(replace(finding, finding="no_source", doubt=None), outcome, omission)
    if not given:
        finding = replace(finding, doubt="cap" if capped else "void")
        return _proved(finding, outcome, omission)
    holders = yield from _stating(experiment, outcome.claim)
    usual = yield from _usual(comes, experiment.masked(0))
    omission = replace(omission, stated_in=tuple(each.id for each in holders), full=usual)
    if 2 * usual.held > usual.samples + usual.void:
        lacks = Counts(held=usual.samples - usual.held, samples=usual.samples)
        finding = replace(finding, baseline=lacks, doubt="fluke")
        return _proved(finding, outcome, replace(omission, reason="unlucky"))
    return (yield from _suppression(comes, outcome, omission, holders, terms))


def _is_given(experiment: Experiment, statement: str) -> TurnPlan[bool | None]:
    """Whether the request says a statement anywhere, however long it is."""
    [given] = yield from supported(experiment, [statement])
    if given is not False or is_read_whole(experiment.passages):
        return given
    pieces = in_pieces(experiment.passages)
    found = yield from supported(experiment, [statement] * len(pieces), within=pieces, flag_at=2)
    return True if any(found) else None if None in found else False


def _suppression(
    comes: Measurement, outcome: Outcome, omission: Omission, holders: list[Owner], terms: Terms
) -> TurnPlan[Proved]:
    """Look for what keeps it out while its source stays, and then try that source elsewhere."""
    experiment, passages = comes.experiment, comes.experiment.passages
    own = passages.of_sources(each.id for each in holders)
    sought = Sought(
        outcome, ABSENT, outcome.claim, spared=_statement_in(experiment, own, outcome.claim)
    )
    limit = terms.limit if terms.thorough else max(SEARCHED, terms.limit - 128)
    [traced] = yield from trace(
        experiment, [sought], replace(terms, limit=limit), spent=comes.looked_at
    )
    if traced.causes or traced.finding.doubt in ("cap", "void"):
        omission = replace(omission, reason="suppressed" if traced.causes else None)
        return _proved(traced.finding, outcome, omission, traced)
    others = passages.where("source") & ~passages.instructions & ~own
    alone = (yield from _usual(comes, experiment.masked(others))) if own else None
    moved = _first(experiment, holders)
    first = (yield from _usual(comes, moved)) if moved else None
    omission = replace(omission, reason="passed_over", alone=alone, first=first)
    return _proved(traced.finding, outcome, omission, traced)


def _statement_in(experiment: Experiment, sources: int, statement: str) -> int:
    """The sentences of some sources that say a statement. The rest of them may suppress it."""
    scores = experiment.hints.words.scores(statement)
    return bits(at for at in members(sources) if scores.get(at, 0) >= CLEAR) or sources


def _proved(
    finding: Finding, outcome: Outcome, omission: Omission, traced: Traced | None = None
) -> Proved:
    return Proved(finding, outcome.spec, ABSENT, [traced or Traced(finding)], omission=omission)


def _usual(measurement: Measurement, arm: Arm) -> TurnPlan[Counts]:
    """How often a request gives the claim, from a few samples if they all agree."""
    for size, odd in LOOKS:
        yield from measurement.reach([(arm, size)])
        counts = measurement.counts(arm)
        if min(counts.held, counts.samples - counts.held) <= odd:
            break
    return counts


def _stating(experiment: Experiment, statement: str) -> TurnPlan[list[Owner]]:
    """The sources that say a statement: of the likeliest, and failing those of the others."""
    passages, views = experiment.passages, experiment.hints.views(statement)
    held = {owner: mask for owner, mask in passages.held.items() if mask & evidence_of(passages)}

    def likeness(owner: Owner) -> float:
        return max(sum(view.get(at, 0) for view in views) for at in members(held[owner]))

    ranked = sorted(held, key=likeness, reverse=True)
    for some in (
        ranked[:CANDIDATES],
        ranked[CANDIDATES : 8 * CANDIDATES] * is_read_whole(passages),
    ):
        masks, texts = [held[each] for each in some], [statement] * len(some)
        read = yield from supported(experiment, texts, within=masks, flag_at=1)
        if holders := [owner for owner, says in zip(some, read, strict=True) if says]:
            return holders
    return []


def _first(experiment: Experiment, holders: list[Owner]) -> Arm | None:
    """The request with the first source that says it swapped to the head of its list."""
    sources = [experiment.recorded.sources[at] for at in experiment.recorded.units]
    own = next((each for each in sources if holders and each.id == holders[0].id), None)
    listed = own.id.rpartition("[")[0] if own else ""
    head = next((each for each in sources if listed and each.id.startswith(f"{listed}[")), None)
    if not (own and head) or own is head or own.attached or head.attached:
        return None
    swapped = (Replace(source=a.id, text=b.text) for a, b in ((own, head), (head, own)))
    return experiment.arm(swapped, prose=True)
