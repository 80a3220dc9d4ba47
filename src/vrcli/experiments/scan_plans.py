"""What a scan does with one conversation: prove it, or try an edit on it."""

from dataclasses import dataclass

from vrcli.experiments.claim_by_claim import Claims, prove_claims
from vrcli.experiments.compare import Comparison, measure, require_outcome
from vrcli.experiments.decision import prove_outcome
from vrcli.experiments.engine.target import Terms
from vrcli.experiments.experiment import Experiment, Measurement, TurnPlan, together
from vrcli.experiments.findings import Proved
from vrcli.experiments.job import Job, Spent
from vrcli.experiments.lessons import Lessons, content, tally_names
from vrcli.experiments.prove import (
    MAX_CALLS,
    proof_record,
)
from vrcli.experiments.rerun import SecondArm, rerun_record, try_second_arm
from vrcli.experiments.tallies import Example, Scanned
from vrcli.experiments.verdict import stands_among
from vrcli.inert import one_line
from vrcli.reading.outcomes import PRESENT, parse_outcome
from vrcli.records import replace
from vrcli.session.schema import CLAIMS, Finding, Proof, Rerun, Session
from vrcli.session.turn import RecordedTurn, same_outcome

QUOTED = 300
"""Characters of a question or passage that a scan's result keeps."""


@dataclass(frozen=True)
class Proving:
    """The proof of one conversation."""

    job: Job
    lessons: Lessons

    def saved(self) -> Proof | None:
        """A proof of the same thing that more calls would not change."""
        job, experiment = self.job, self.job.experiment
        asked = experiment.outcome.spec if experiment.outcome else CLAIMS
        retried = ("cap", "untested", "told", *["void"] * bool(job.options.get("reader")))
        recorded = experiment.recorded
        for proof in reversed(job.at.session.proofs):
            same = same_outcome(asked, proof.outcome) and experiment.find_arguments
            if (
                (same or proof.outcome == asked)
                and (proof.turn, proof.model, proof.replan)
                == (job.at.turn, experiment.model, False)
                and proof.margin <= job.margin
                and not any(each.doubt in retried for each in (proof, *proof.claims))
            ):
                # Marking the turn again may have divided a cause, or made sources of other text.
                divided = any(each in recorded.wholes for cause in proof.causes for each in cause)
                return None if divided else proof
        return None

    def plan(self) -> TurnPlan[Proved]:
        """Trace the outcome, or each claim, in no more calls than one proof may take."""
        experiment, terms = self.job.experiment, Terms(self.job.margin, limit=MAX_CALLS)
        known = self.lessons.known(experiment)
        if experiment.outcome:
            return prove_outcome(experiment, terms, known=known, verdicts=False)
        return prove_claims(experiment, terms, known=known)

    def keep(self, proved: Proved, spent: Spent, session: Session) -> Proof:
        """Add the proof to the session, unless it only repeats the last."""
        proof = proof_record(proved, self.job.experiment, self.job.margin, spent)
        if spent.model_calls or not any(_same(proof, each) for each in session.proofs[-1:]):
            session.proofs.append(proof)
        return proof

    def row(self, blank: Scanned, proof: Proof) -> Scanned:
        """The conversation's result, from which later ones learn."""
        recorded = self.job.experiment.recorded
        self.lessons.learn(self.job.experiment, proof)
        names, traced = tally_names(recorded), proof.outcome == CLAIMS
        parts: list[tuple[str, Finding]] = [(claim.text, claim) for claim in proof.claims]
        parts = parts or [(proof.original, proof)]
        examples = [
            e for said, part in parts for e in _examples(blank, recorded, names, said, part)
        ]
        seen = [*(names[recorded.sources[at].id] for at in recorded.units)]
        return replace(
            blank,
            model=proof.model,
            outcome=proof.outcome,
            decision=None if traced else proof.original,
            seen=tuple(dict.fromkeys([*seen, *(each.name for each in examples)])),
            finding="inconclusive" if proof.finding == "not_repeated" else proof.finding,
            causes=proof.causes,
            caused_by=tuple(examples),
            passages=proof.passages,
            claims=proof.claims,
            doubt=proof.doubt,
        )


def _same(proof: Proof, other: Proof) -> bool:
    return replace(other, at=proof.at, model_calls=0, reader_calls=0) == proof


def _examples(
    row: Scanned, recorded: RecordedTurn, names: dict[str, str], said: str, found: Finding
) -> list[Example]:
    sources = {each.id: content(each) for each in recorded.sources}
    quoted = {each.source: each.text for each in reversed(found.passages)}
    return [
        Example(
            ref=row.ref,
            question=row.question,
            said=one_line(said, QUOTED),
            name=names.get(source, source),
            source=source,
            passage=one_line(quoted.get(source) or sources.get(source, ""), QUOTED),
            whole=source not in quoted,
        )
        for source in dict.fromkeys(source for cause in found.causes for source in cause)
    ]


@dataclass(frozen=True)
class Trying:
    """The test of an edit on one conversation."""

    job: Job
    second: SecondArm

    def plan(self) -> TurnPlan[Comparison]:
        """Compare the outcome, or with none each claim, before and after the edit."""
        if not self.job.experiment.outcome:
            return (yield from self._claims(self.job.experiment))
        measurement = yield from measure(self.job.experiment)
        require_outcome(measurement, "A scan")
        return (yield from try_second_arm(measurement, self.second, self.job.margin))

    def _claims(self, experiment: Experiment) -> TurnPlan[Comparison]:
        """The comparison of a claim that fell, else of one that is unsettled, else of the first."""
        outcomes = [
            parse_outcome(each.claim.spec) for each in (yield from Claims(experiment).sorted_out())
        ]
        measurements = (Measurement(experiment, outcome, PRESENT) for outcome in outcomes)
        plans = [try_second_arm(each, self.second, self.job.margin) for each in measurements]

        def shared(each: Comparison) -> Comparison:
            """An answer's claims share one error rate, so a bare `changed` may not be enough."""
            last = each.result
            if not last or last.verdict != "changed" or len(plans) == 1:
                return each
            return each if stands_among(last, len(plans)) else each.in_doubt("unclear")

        order = ("changed", "inconclusive", "held")
        compared = map(shared, (yield from together(plans)))
        return min(
            compared, key=lambda each: order.index(each.result.verdict) if each.result else 1
        )

    def keep(self, comparison: Comparison, spent: Spent, session: Session) -> tuple[int, Rerun]:
        """Add the rerun to the session unless it is there, and give it with its number."""
        rerun = rerun_record(comparison, self.second.names, self.job.margin, self.second.fix)
        for number, each in enumerate(session.reruns, 1):
            if replace(each, at=rerun.at) == rerun:
                return number, each
        session.reruns.append(rerun)
        return len(session.reruns), rerun

    def row(self, blank: Scanned, kept: tuple[int, Rerun]) -> Scanned:
        """The conversation's result. It is the edit's own effect, with any carriers left in."""
        number, rerun = kept
        assert rerun.result  # the plan requires an outcome
        return replace(
            blank,
            model=rerun.model,
            outcome=rerun.outcome,
            decision=rerun.original,
            verdict=rerun.result.verdict,
            rerun=blank.beside(f"r{number}"),
            new_decision=rerun.decision,
            before=rerun.result.baseline,
            after=rerun.result.dropped,
            doubt=rerun.result.doubt,
        )
