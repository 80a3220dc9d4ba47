"""The plan that traces each claim of an answer, and checks what the answer cites for it."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from vrcli.errors import UsageError
from vrcli.experiments.causes import dropping
from vrcli.experiments.experiment import Experiment, Measurement, TurnPlan, Want, together
from vrcli.experiments.passages import Excerpt, rate, survives
from vrcli.experiments.tracing import (
    Lead,
    Proved,
    guarded,
    suspect_for,
    trace_claim,
)
from vrcli.reading.claims import Claim, claims_in, doubtful
from vrcli.reading.outcomes import PRESENT, answer_text, parse_outcome
from vrcli.reading.reader import ASIDE, CLAIM, Doubtful
from vrcli.session.judgement import Counts
from vrcli.session.schema import CLAIMS, ClaimFinding, Finding

MOST_CLAIMS = 8
"""Each claim adds an arm, and more than these would leave too few calls for a model that varies."""


class NoClaim(UsageError):
    """An answer has nothing in it to trace."""


def prove_claims(
    experiment: Experiment,
    margin: float,
    *,
    thorough: bool = False,
    most: int | None = MOST_CLAIMS,
    hint: Callable[[str], list[Excerpt]] | None = None,
) -> TurnPlan[Proved]:
    """The plan that traces each claim of the answer, or the `most` that can best be checked.

    `hint` gives a claim's suspect, which is by default the sentence that is most like it.
    """
    recorded = experiment.recorded
    about = (
        answer_text(recorded.reply) if recorded.reply else "",
        recorded.question,
        recorded.sources,
    )
    if not claims_in(*about):
        raise NoClaim(
            f"The answer of turn {recorded.number} makes no claim that can be traced, so nothing "
            "was sent. To test a statement of your own, give --outcome 'claim:TEXT'."
        )
    unsure = doubtful(*about)
    asked = [Want(None, 0, Doubtful(f"sentence:{each}", sentence=each)) for each in unsure]
    read = zip(unsure, (yield asked) if asked else (), strict=True)
    sorted_out = {text: each.draw == CLAIM for text, each in read if each.draw in (CLAIM, ASIDE)}
    found = claims_in(*about, sorted_out)
    tested = [claim for claim in found if most is None or claim.rank < most]
    suspected = [(hint or partial(suspect_for, recorded))(claim.text) for claim in tested]
    kept = list(dict.fromkeys(each for suspect in suspected for each in suspect))
    hinted = sum(map(bool, suspected))
    leads = [
        Lead(claim.text, suspect, kept, len(tested), hinted, margin, thorough)
        for claim, suspect in zip(tested, suspected, strict=True)
    ]
    claims = yield from together(
        [_trace_and_cite(experiment, *each) for each in zip(tested, leads, strict=True)]
    )
    listed = {claim.text for claim in found}
    left = [claim.text for claim in found if claim not in tested]
    left += (text for text in unsure if text not in listed and text not in sorted_out)
    return Proved(_overall(claims), CLAIMS, PRESENT, tuple(claims), tuple(left))


def _trace_and_cite(experiment: Experiment, claim: Claim, lead: Lead) -> TurnPlan[ClaimFinding]:
    """A claim's finding, with the word on the sources that the answer cites for it."""
    measurement = Measurement(experiment, parse_outcome(claim.spec), PRESENT)
    finding = yield from guarded(measurement, trace_claim, lead)
    citation: Literal["confirmed", "not_the_cause"] | None = None
    if any(source in claim.cited for cause in finding.causes for source in cause):
        citation = "confirmed"
    elif claim.cited and finding.finding != "inconclusive":
        afresh = measurement.afresh(silent=finding.silent)
        if (yield from _comes_without(afresh, claim.cited, finding, lead)):
            citation = "not_the_cause"
    return ClaimFinding(**dict(finding), text=claim.text, cited=claim.cited, citation=citation)


def _comes_without(
    measurement: Measurement, cited: tuple[str, ...], finding: Finding, lead: Lead
) -> TurnPlan[bool]:
    """Whether a claim needs none of what it cites. Finding one cause does not rule out another."""
    sources = measurement.experiment.recorded.sources
    positions = {at for at, source in enumerate(sources) if source.id in cited}
    alone = any(arm.kind == "alone" for arm in finding.support)
    # The suspects of the other claims stay beside this one's, and may be just what it cites.
    if finding.finding == "no_source" or (
        alone and positions.isdisjoint(each.position for each in lead.kept)
    ):
        return True
    lacking = dropping(measurement, positions, carriers=finding.without_carriers)
    return (yield from survives(measurement, lacking))


def _overall(findings: list[ClaimFinding]) -> Finding:
    """The findings of an answer's claims as one: all that some claim comes from."""
    kinds = {each.finding for each in findings}
    unfound: Literal["no_source", "inconclusive"] = "inconclusive"
    if kinds == {"no_source"}:
        unfound = "no_source"
    doubt = next((each.doubt for each in findings if each.doubt), None)
    return Finding(
        finding="found" if "found" in kinds else unfound,
        causes=tuple(dict.fromkeys(cause for each in findings for cause in each.causes)),
        passages=tuple(
            dict.fromkeys(one for each in findings if each.causes for one in each.passages)
        ),
        baseline=min(
            (each.baseline for each in findings), key=rate, default=Counts(held=0, samples=0)
        ),
        doubt=None if "found" in kinds else doubt,
        complete=bool(findings) and all(each.complete for each in findings),
        silent=any(each.silent for each in findings),
        without_carriers=bool(findings) and all(each.without_carriers for each in findings),
    )
