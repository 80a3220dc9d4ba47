"""What a scan does with one conversation: sample a pair, prove it, or try an edit on it."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from vrcli.experiments.claim_by_claim import Claims, prove_claims
from vrcli.experiments.compare import Comparison, measure, require_outcome
from vrcli.experiments.decision import prove_outcome
from vrcli.experiments.engine.masks import members
from vrcli.experiments.engine.target import Terms
from vrcli.experiments.experiment import Experiment, Measurement, Sample, TurnPlan, Want, together
from vrcli.experiments.findings import Proved
from vrcli.experiments.job import Job, Spent
from vrcli.experiments.plan import relayed
from vrcli.experiments.pool import Candidate, Pool, Repeats, Said
from vrcli.experiments.prove import MAX_CALLS, proof_record
from vrcli.experiments.rerun import SecondArm, rerun_record, try_second_arm
from vrcli.experiments.scan_choice import said_as
from vrcli.experiments.scan_names import documents_of
from vrcli.experiments.tallies import Example, Scanned
from vrcli.experiments.tracing import Sought, form_words
from vrcli.experiments.verdict import stands_among
from vrcli.inert import one_line
from vrcli.reading.outcomes import PRESENT, UNDECIDED, parse_outcome
from vrcli.records import replace
from vrcli.session.judgement import Counts
from vrcli.session.lineage import digest
from vrcli.session.schema import CLAIMS, Finding, Proof, Rerun, Session
from vrcli.session.turn import same_outcome, spoken

QUOTED, LONGEST_REPLY = 300, 4000
"""Characters that a scan's result keeps of a question or passage, and of an example's reply."""
RELIABLE = 3.0
"""The weight that a passage gains if it has been the cause whenever it was there."""
SUSPECTED = 12.0
"""The weight that a document gains in an example, where the pool points at it."""
RULES_SHARE = 1 / 3
"""The share of a conversation's stake that goes to its instructions, however many they are."""
UNHINTED = 0.05
"""What a claim with no likeness to a document weighs in its bet, beside one that quotes it."""


@dataclass
class Task(ABC):
    """One visit to one conversation."""

    job: Job
    row: Scanned

    @abstractmethod
    def plan(self) -> TurnPlan[Any]:
        """The samples that it takes, and what it concludes."""

    def keep(self, concluded: Any, spent: Spent, session: Session) -> Any:
        """Add any conclusion to the session, and give what `result` takes."""
        return concluded

    @abstractmethod
    def result(self, kept: Any) -> Scanned:
        """The conversation's row."""

    @cached_property
    def documents(self) -> dict[str, int]:
        """By name, the mask of each of its documents."""
        return documents_of(self.job.experiment.recorded, self.job.experiment.passages)

    def _sought(self) -> TurnPlan[list[Sought]]:
        """The recorded outcome, or with none each claim of the answer."""
        experiment = self.job.experiment
        if experiment.outcome:
            return [Sought(experiment.outcome, self.row.decision or "", "")]
        answer = Claims(experiment)
        claims = (each.claim for each in (yield from answer.sorted_out()))
        return [Sought(parse_outcome(each.spec), PRESENT, answer.words(each)) for each in claims]


def _repeats(sought: Sequence[Sought], samples: Sequence[Sample]) -> Said:
    """Whether one reply repeats each thing. One that is no answer at all shows nothing."""
    readable = (isinstance(each.draw, str) and each.draw != UNDECIDED for each in samples)
    pairs = zip(sought, samples, readable, strict=True)
    return [sample.draw == each.original if read else None for each, sample, read in pairs]


class _Pair(NamedTuple):
    coins: dict[str, bool]
    said: list[Said]
    weights: dict[str, list[float]]
    unsupported: tuple[str, ...]


@dataclass
class Pairing(Task):
    """Two replies, between which the documents of a conversation are divided by chance."""

    pool: Pool
    place: int
    drawn: Counter[str]
    """By arm, how many of its samples the pool has used. Every toss needs a reply of its own."""

    def stakes(self) -> dict[str, float]:
        """How the conversation's stake is divided. Words that give an answer's form get none."""
        experiment = self.job.experiment
        rules, outcome = experiment.passages.instructions, experiment.outcome
        form = (
            form_words(experiment, Sought(outcome, self.row.decision or "", "")) if outcome else 0
        )
        kinds = {name: bool(mask & rules) for name, mask in self.documents.items() if mask & ~form}
        sizes = Counter(kinds.values())
        shares = {kind: RULES_SHARE if kind else 1 - RULES_SHARE for kind in sizes}
        return {name: shares[k] / sum(shares.values()) / sizes[k] for name, k in kinds.items()}

    def plan(self) -> TurnPlan[_Pair]:
        """Sample the pair. The first time, also read which claims no source says."""
        experiment, unsupported = self.job.experiment, self.row.unsupported
        if not (experiment.outcome or self.drawn):
            read = yield from Claims(experiment).with_support()
            unsupported = tuple(
                one_line(e.claim.text, QUOTED) for e in read if e.supported is False
            )
        sought = yield from self._sought()
        coins = self.pool.coins(self.place, f"{self.row.ref} {experiment.arm().key}")
        form, wave = form_words(experiment, sought[0]), list[Want]()
        for side in (True, False):
            mask = sum(self.documents[name] for name, first in coins.items() if first == side)
            arm = experiment.masked(mask & ~form)
            wave += (Want(arm, self.drawn[arm.key], each.outcome) for each in sought)
            self.drawn[arm.key] += 1
        samples, size = (yield wave), len(sought)
        said = [_repeats(sought, samples[:size]), _repeats(sought, samples[size:])]
        return _Pair(coins, said, self._weights(sought, coins), unsupported)

    def _weights(self, sought: Sequence[Sought], coins: dict[str, bool]) -> dict[str, list[float]]:
        """Each document bets most on the claims that are like it."""
        if len(sought) == 1:
            return dict.fromkeys(coins, [1.0])  # noqa: RUF024 (never changed)
        views, weights = [self.job.experiment.hints.views(each.said) for each in sought], {}
        for name in coins:
            own = list(members(self.documents[name]))
            like = [max(view.get(at, 0) for view in each for at in own) for each in views]
            total = sum(each**2 + UNHINTED for each in like)
            weights[name] = [(each**2 + UNHINTED) / total for each in like]
        return weights

    def result(self, kept: _Pair) -> Scanned:
        """Settle the pair's bets."""
        self.pool.settle(self.place, kept.coins, kept.said, kept.weights)
        return replace(self.row, unsupported=kept.unsupported)


class EarlierCauses:
    """What the conversations so far were traced to. It orders suspects, and proves nothing."""

    def __init__(self) -> None:
        self.seen, self.caused = Counter[str](), Counter[str]()
        """By document's name and by sentence, since a name may cover many texts."""

    def known(self, masks: dict[str, int]) -> dict[int, float]:
        """Those of a conversation's masks that were causes before, weighted by how often."""
        return {
            mask: RELIABLE * (self.caused[key] / (self.seen[key] + 1)) ** 2
            for key, mask in masks.items()
            if self.caused[key]
        }


@dataclass
class Proving(Task):
    """The proof of one conversation."""

    earlier: EarlierCauses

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

    @cached_property
    def _masks(self) -> dict[str, int]:
        sentences = enumerate(self.job.experiment.passages.sentences)
        return self.documents | {digest(each.text): 1 << at for at, each in sentences}

    def plan(self) -> TurnPlan[Proved]:
        """Trace the outcome, or each claim, in no more calls than one proof may take."""
        experiment, terms = self.job.experiment, Terms(self.job.margin, limit=MAX_CALLS)
        known = self.earlier.known(self._masks)
        if experiment.outcome:
            return prove_outcome(experiment, terms, known=known, verdicts=False)
        return prove_claims(experiment, terms, known=known)

    def keep(self, concluded: Proved, spent: Spent, session: Session) -> Proof:
        """Add the proof to the session, unless it only repeats one."""
        proof = proof_record(concluded, self.job.experiment, self.job.margin, spent)
        free = (replace(e, at=proof.at, model_calls=0, reader_calls=0) for e in session.proofs)
        if spent.model_calls or proof not in free:
            session.proofs.append(proof)
        return proof

    def result(self, kept: Proof) -> Scanned:
        """The conversation's result, from which later ones learn."""
        parts: list[tuple[str, Finding]] = [(claim.text, claim) for claim in kept.claims]
        parts = parts or [(said_as(kept.outcome, kept.original), kept)]
        examples = [each for said, part in parts for each in self._examples(said, part)]
        self.earlier.seen.update(self._masks.keys())
        self.earlier.caused.update(
            {each.name for each in examples} | {digest(each.text) for each in kept.passages}
        )
        return replace(
            self.row,
            outcome=kept.outcome,
            decision=None if kept.outcome == CLAIMS else kept.original,
            finding="inconclusive" if kept.finding == "not_repeated" else kept.finding,
            causes=kept.causes,
            caused_by=tuple(examples),
            passages=kept.passages,
            claims=kept.claims,
            unsupported=tuple(
                one_line(e.text, QUOTED) for e in kept.claims if e.supported is False
            ),
            doubt=kept.doubt,
        )

    def _examples(self, said: str, found: Finding) -> Iterator[Example]:
        """One for each document that is among a finding's causes."""
        experiment, causes = self.job.experiment, {each for own in found.causes for each in own}
        quoted = defaultdict[str, list[str]](list)
        for one in found.passages:
            quoted[one.source].append(one.text)
        for name, mask in self.documents.items():
            places = (p for at in members(mask) for p in experiment.passages.sentences[at].places)
            own = [each for each in places if each.owner.id in causes]
            # A sentence goes before a whole that holds it. An old proof may quote neither.
            named = [each for each in own if each.text in quoted[each.owner.id]] or [
                each
                for each in own
                if any(each.text[:QUOTED] in text for text in quoted[each.owner.id] or [each.text])
            ]
            if named:
                whole = named[0].text not in quoted[named[0].owner.id]
                passage = " ".join(each.text for each in named) if whole else named[0].text
                yield Example(
                    ref=self.row.ref,
                    question=self.row.question,
                    reply=experiment.recorded.answer[:LONGEST_REPLY],
                    said=one_line(said, QUOTED),
                    name=name,
                    source=named[0].owner.id,
                    passage=one_line(passage, QUOTED),
                    whole=whole,
                    link=self.row.link,
                )


@dataclass
class Exemplifying(Proving):
    """The proof of one outcome or claim that the pool suspects a document of causing."""

    pool: Pool
    candidate: Candidate
    drawn: Counter[str]

    def plan(self) -> TurnPlan[Proved]:
        """Trace it, on replies that had no part in choosing it."""
        own, used = self.job.experiment, Counter[str]()
        terms = Terms(self.job.margin, limit=min(self.pool.left, MAX_CALLS))
        outcome = (yield from self._sought())[self.candidate.claim].outcome
        known = {self.documents[self.candidate.name]: SUSPECTED}

        def after_the_pairs(wave: list[Want]) -> TurnPlan[list[Sample]]:
            wave = [*wave]
            for at, want in enumerate(wave):
                if want.arm:
                    used[want.arm.key] = max(used[want.arm.key], want.nth + 1)
                    wave[at] = want._replace(nth=want.nth + self.drawn[want.arm.key])
            return (yield wave)

        experiment = own.on(own.recorded, own.model, outcome)
        plan = prove_outcome(experiment, terms, known=known, verdicts=False)
        proved = yield from relayed(plan, after_the_pairs)
        self.drawn.update(used)
        self.pool.samples += used.total()
        return proved

    def keep(self, concluded: Proved, spent: Spent, session: Session) -> Proof | None:  # type: ignore[override]
        """Keep a proof that found a cause. One that ran out of its few samples says nothing."""
        return super().keep(concluded, spent, session) if concluded.finding.causes else None

    def result(self, kept: Proof | None) -> Scanned:
        """The conversation's row, with what was proved of it."""
        if not kept:
            return self.row
        proved = super().result(kept)
        more = {"causes": proved.causes, "caused_by": proved.caused_by, "passages": kept.passages}
        joined: dict[str, Any] = {
            key: (*getattr(self.row, key), *each) for key, each in more.items()
        }
        return replace(self.row, finding="found", **joined)


@dataclass
class Rating(Task):
    """A few replies with an edit and as many without, for the rates over all conversations."""

    second: SecondArm
    size: int

    def plan(self) -> TurnPlan[Scanned]:
        """Sample both arms. A drop leaves no placeholder for the model to react to."""
        experiment, fix, sought = self.job.experiment, self.second.fix, (yield from self._sought())
        edits = [*experiment.drop(self.second.positions), *(fix.edits if fix else ())]
        arms = (
            experiment.arm(),
            experiment.arm(edits, silent=True, model=fix.against if fix else ""),
        )
        draws = [(arm, nth) for nth in range(self.size) for arm in arms]
        wave = [Want(arm, n, e.outcome, lost=arm is arms[1]) for arm, n in draws for e in sought]
        given = iter((yield wave))
        replies = [[next(given) for _ in sought] for _ in draws]
        said = [_repeats(sought, each) for each in replies]
        totals, tallies = (Repeats(), Repeats()), [(Repeats(), Repeats()) for _ in sought]
        for at, each in enumerate(said):
            totals[at % 2].add(each)
            for sides, one in zip(tallies, each, strict=True):
                sides[at % 2].add([one])
        # The row shows the claim that fell furthest, and a reply that lost it.
        most = max(range(len(sought)), key=lambda at: _fell(*(e.counts for e in tallies[at])))
        before, after = (each.counts for each in tallies[most])
        lost = (r[most] for r, s in zip(replies[1::2], said[1::2], strict=True) if s[most] is False)
        new = next(lost, None) if _fell(before, after) > 0.5 else None
        return replace(
            self.row,
            outcome=sought[most].outcome.spec,
            decision=sought[most].original,
            before=before,
            after=after,
            repeated=totals,
            new_decision=str(new.draw) if new else None,
            new_reply=one_line(spoken(new.reply), QUOTED) if new and new.reply else "",
        )

    def result(self, kept: Scanned) -> Scanned:
        """The row, as the plan made it."""
        return kept


def _fell(before: Counts, after: Counts) -> float:
    read = before.samples and after.samples
    return before.held / before.samples - after.held / after.samples if read else 0.0


@dataclass
class Trying(Task):
    """The verdict on an edit to one conversation."""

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
        sought = yield from self._sought()
        measurements = (Measurement(experiment, each.outcome, PRESENT) for each in sought)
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

    def keep(self, concluded: Comparison, spent: Spent, session: Session) -> tuple[int, Rerun]:
        """Add the rerun to the session unless it is there, and give it with its number."""
        rerun = rerun_record(concluded, self.second.names, self.job.margin, self.second.fix)
        for number, each in enumerate(session.reruns, 1):
            if replace(each, at=rerun.at) == rerun:
                return number, each
        session.reruns.append(rerun)
        return len(session.reruns), rerun

    def result(self, kept: tuple[int, Rerun]) -> Scanned:
        """The conversation's result. It is the edit's own effect, with any carriers left in."""
        number, rerun = kept
        assert rerun.result  # the plan requires an outcome
        return replace(
            self.row,
            outcome=rerun.outcome,
            decision=rerun.original,
            verdict=rerun.result.verdict,
            rerun=self.row.beside(f"r{number}"),
            new_decision=rerun.decision,
            before=rerun.result.baseline,
            after=rerun.result.dropped,
            doubt=rerun.result.doubt,
        )
