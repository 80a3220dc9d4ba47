"""The plan that traces each claim of an answer, and checks what the answer cites for it."""

from collections.abc import Callable, Mapping
from typing import Literal

from vrcli.errors import UsageError
from vrcli.experiments.engine.target import Terms
from vrcli.experiments.experiment import Experiment, TurnPlan, Want
from vrcli.experiments.findings import Proved, Traced
from vrcli.experiments.hints import CLEAR
from vrcli.experiments.tracing import Sought, trace
from vrcli.reading.citations import Citations
from vrcli.reading.claims import Claim, claims_in
from vrcli.reading.outcomes import PRESENT, answer_text, parse_outcome
from vrcli.reading.reader import ASIDE, CLAIM, Doubtful
from vrcli.reading.terms import terms as terms_of
from vrcli.records import replace
from vrcli.session.judgement import Counts
from vrcli.session.schema import CLAIMS, ClaimFinding, Finding

CITED = 0.1
"""The weight that a source gains from being cited."""


class NoClaim(UsageError):
    """An answer has nothing in it to trace."""


class Claims:
    """The claims of a turn's answer."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, recorded = experiment, experiment.recorded
        self._citations = Citations(recorded.sources)
        found = claims_in(answer_text(recorded.reply)) if recorded.reply else []
        self.all = [each for each in found if not self._only_cites(each)]

    def _only_cites(self, claim: Claim) -> bool:
        said = terms_of(self._citations.without_names(claim.text))
        return bool(self.cited(claim)) and len(said) < 2 and all(t.kind != "number" for t in said)

    def cited(self, claim: Claim) -> tuple[str, ...]:
        """The ids of the sources that a claim cites."""
        return self._citations.cited_by(claim.text)

    def words(self, claim: Claim) -> str:
        """What a claim says, without the names of what it cites."""
        return self._citations.without_names(claim.statement)

    def is_doubtful(self, claim: Claim) -> bool:
        """Whether nothing in its form shows that it is more than a courtesy."""
        index, said = self._experiment.hints.words, self.words(claim)
        quotes = max(index.scores(said).values(), default=0) >= CLEAR
        return not (
            quotes or index.keys(said) or self.cited(claim) or claim.text != claim.statement
        )

    def sorted_out(self) -> TurnPlan[tuple[list[Claim], list[Claim]]]:
        """The claims without the courtesies, and those of them that no reader could sort."""
        unsure = [each for each in self.all if self.is_doubtful(each)]
        nothing = NoClaim(
            f"The answer of turn {self._experiment.recorded.number} makes no claim that can be "
            "traced. To test a statement of your own, give --outcome 'claim:TEXT'."
        )
        if all(each in unsure and each.text.endswith("!") for each in self.all):
            raise nothing
        asked = [Want(None, 0, Doubtful(f"sentence:{e.text}", sentence=e.text)) for e in unsure]
        read = dict(zip(unsure, (yield asked) if asked else (), strict=True))
        if not (claims := [e for e in self.all if e not in read or read[e].draw != ASIDE]):
            raise nothing
        return claims, [each for each in claims if each in read and read[each].draw != CLAIM]

    def finding(self, claim: Claim, traced: Traced) -> ClaimFinding:
        """A claim's finding, with the word on the sources that the answer cites for it."""
        found, cited = as_claim(traced.finding, claim.text), self.cited(claim)
        mask = self._experiment.passages.of_sources(cited)
        citation: Literal["confirmed", "not_the_cause"] | None = None
        if any(self._experiment.passages.cover(at) & mask for each in traced.causes for at in each):
            citation = "confirmed"
        elif cited and found.finding in ("found", "no_source") and not mask & ~traced.cleared:
            citation = "not_the_cause"
        statement = claim.statement * (claim.statement != claim.text)
        return replace(found, statement=statement, cited=cited, citation=citation)


def as_claim(finding: Finding, text: str) -> ClaimFinding:
    """A finding as that of a claim, which may be a one-off."""
    claim = ClaimFinding(**dict(finding), text=text)
    return replace(claim, finding="not_repeated") if claim.doubt == "fluke" else claim


def prove_claims(
    experiment: Experiment,
    terms: Terms,
    *,
    known: Mapping[int, float] | None = None,
    settled: Callable[[ClaimFinding], None] | None = None,
) -> TurnPlan[Proved]:
    """The plan that traces every claim of the answer. `settled` hears of each as it is known."""
    answer = Claims(experiment)
    claims, unsorted = yield from answer.sorted_out()
    sought = []
    for claim in claims:
        cited = {experiment.passages.of_sources(answer.cited(claim)): CITED}
        grounds = {mask: more for mask, more in (cited | dict(known or {})).items() if mask}
        sought.append(
            Sought(parse_outcome(claim.spec), PRESENT, answer.words(claim), known=grounds)
        )

    def tell(at: int, traced: Traced) -> None:
        if settled:
            settled(answer.finding(claims[at], traced))

    traced = yield from trace(experiment, sought, terms, settled=tell if settled else None)
    findings = tuple(map(answer.finding, claims, traced))
    left = tuple(each.text for each in unsorted)
    return Proved(_overall(findings), CLAIMS, PRESENT, traced, findings, left)


def _overall(findings: tuple[ClaimFinding, ...]) -> Finding:
    """The findings of an answer's claims as one: all that some claim comes from."""
    kinds = {each.finding for each in findings}
    unfound: Literal["no_source", "inconclusive"] = "inconclusive"
    if kinds == {"no_source"}:
        unfound = "no_source"
    doubt = next((each.doubt for each in findings if each.doubt), None)
    passages = {(one.source, one.text): one for each in findings for one in each.passages}

    def rate(counts: Counts) -> float:
        return counts.held / max(1, counts.samples)

    return Finding(
        finding="found" if "found" in kinds else unfound,
        causes=tuple(dict.fromkeys(cause for each in findings for cause in each.causes)),
        passages=tuple(passages.values()),
        baseline=min((each.baseline for each in findings), key=rate),
        doubt=None if "found" in kinds else doubt,
        complete=all(each.complete for each in findings),
        calls_needed=max((each.calls_needed or 0 for each in findings), default=0) or None,
    )
