"""The plan that traces each claim of an answer, and reads whether its sources say it."""

import re
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from vrcli.errors import UsageError
from vrcli.experiments import support
from vrcli.experiments.engine.masks import bits, members
from vrcli.experiments.engine.target import Terms
from vrcli.experiments.experiment import Experiment, TurnPlan, Want, noting_caps
from vrcli.experiments.findings import Proved, Traced
from vrcli.experiments.hints import CLEAR
from vrcli.experiments.tracing import Sought, trace
from vrcli.reading.citations import Citations
from vrcli.reading.claims import Claim, claims_in
from vrcli.reading.outcomes import PRESENT, answer_text, parse_outcome
from vrcli.reading.reader import ASIDE, CLAIM, REFUSAL, TIP, Doubtful
from vrcli.reading.sentences import states
from vrcli.reading.terms import terms as terms_of
from vrcli.reading.values import holds
from vrcli.records import replace
from vrcli.session.judgement import Counts
from vrcli.session.schema import CLAIMS, ClaimFinding, Finding

CITED = 0.1
"""The weight that a source gains from being cited."""
_GREETING = re.compile(r"(?:\S+ )?\S{1,12}!")


class NoClaim(UsageError):
    """An answer has nothing in it to trace."""


class Read(NamedTuple):
    """A claim, and what has been read of it before any sample."""

    claim: Claim
    states_a_fact: bool | None
    """False for a tip or a refusal, and None where no reader could say."""
    supported: bool | None = None
    cited_says: bool | None = None


class Claims:
    """The claims of a turn's answer."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, recorded = experiment, experiment.recorded
        self.withheld = False
        """A cap withheld a reading."""
        self.citations = Citations(recorded.sources, recorded.reply)
        text = answer_text(recorded.reply) if recorded.reply else ""
        found = claims_in(text)
        self.all = [each for each in found if not self._only_cites(each)] or found
        # To ask back in place of answering is a refusal of a kind.
        self._asks_back = [Claim(text, text)] * (not found and not states(text))

    def _cites(self, claim: Claim) -> bool:
        return bool(self.citations.cited_by(claim.text) or self.citations.unresolved(claim.text))

    def _only_cites(self, claim: Claim) -> bool:
        said = terms_of(self.citations.without_names(claim.text))
        marked = re.match(r"\s*\[|[*_]*\w+[*_]*:", claim.text) or not said
        return self._cites(claim) and bool(marked) and len(said) < 2

    def words(self, claim: Claim) -> str:
        """What a claim says, without the names of what it cites."""
        return self.citations.without_names(claim.statement)

    def unstated(self, claim: Claim) -> tuple[str, ...]:
        """A claim's numbers and names that are nowhere in the request."""
        recorded = self._experiment.recorded
        keys = self._experiment.hints.words.lacking(self.citations.without_names(claim.text))
        # A title or a key is in no passage, and what an attachment holds cannot be told.
        blind = any(each.attached for each in recorded.sources)
        return () if blind else tuple(k for k in keys if not holds(recorded.request.text, k))

    def is_doubtful(self, claim: Claim) -> bool:
        """Whether nothing in its form shows that it states a fact."""
        index, said = self._experiment.hints.words, self.citations.without_names(claim.text)
        aside = self._experiment.passages.instructions
        quotes = any(s >= CLEAR and not aside >> at & 1 for at, s in index.scores(said).items())
        return not (quotes or index.keys(said) or self._cites(claim))

    def sorted_out(self) -> TurnPlan[list[Read]]:
        """The claims without the courtesies."""
        unsure = [each for each in self.all if self.is_doubtful(each)]
        nothing = NoClaim(
            f"The answer of turn {self._experiment.recorded.number} makes no claim that can be "
            "traced. To test a statement of your own, give --outcome 'claim:TEXT'."
        )
        if self._asks_back:
            return [Read(each, False) for each in self._asks_back]
        if all(each in unsure and _GREETING.fullmatch(each.text) for each in self.all):
            raise nothing
        asked = [Doubtful(f"sentence:{e.statement}", sentence=e.statement) for e in unsure]
        read = (yield [Want(None, 0, each) for each in asked]) if asked else []
        sorts = {claim: sample.draw for claim, sample in zip(unsure, read, strict=True)}
        facts: dict[object, bool] = {CLAIM: True, TIP: False, REFUSAL: False}
        kinds = {each: sorts.get(each, CLAIM) for each in self.all}
        # Where a reply answers nothing, that is the outcome, and not the advice that comes with it.
        declines = REFUSAL in kinds.values() and {*kinds.values()} <= {REFUSAL, TIP, ASIDE}
        beside = (ASIDE, TIP) if declines else (ASIDE,)
        claims = [Read(e, facts.get(kinds[e])) for e in self.all if kinds[e] not in beside]
        # An apology may be all that there is of a refusal, which is worth tracing.
        return claims or [Read(each, False) for each in self.all]

    def with_support(self) -> TurnPlan[list[Read]]:
        """The same, each with whether the request says it. A tip need not be in any source."""
        claims, self.withheld = yield from noting_caps(self._with_support())
        return claims

    def _with_support(self) -> TurnPlan[list[Read]]:
        claims = yield from self.sorted_out()
        asked = [each for each in claims if each.states_a_fact is not False]
        doubted = [bool(self.unstated(each.claim)) for each in asked]
        statements = [self.words(each.claim) for each in asked]
        read = yield from support.supported(self._experiment, statements, doubted=doubted)
        whole, found = support.is_read_whole(self._experiment.passages), {}
        for each, says, lacks in zip(asked, read, doubted, strict=True):
            # In a long request only some passages were read, so a miss alone shows nothing.
            sure = says or (each.states_a_fact and (whole or lacks))
            found[each.claim] = says if sure else None
        return [each._replace(supported=found.get(each.claim)) for each in claims]

    def beside_their_causes(self, claims: list[Read], traced: list[Traced]) -> TurnPlan[list[Read]]:
        """Read again those claims whose causes the first reading may not have been shown."""
        passages, again = self._experiment.passages, {}
        evidence, whole = support.evidence_of(passages), support.is_read_whole(passages)
        for each, own in zip(claims, traced, strict=True):
            mask = bits(n for c in own.causes for at in c for n in members(passages.cover(at)))
            told = mask & ~evidence if each.states_a_fact and not each.supported else 0
            if told or (
                mask & evidence and not whole and not each.supported and each.states_a_fact
            ):
                again[each] = told or mask | support.likeliest(
                    self._experiment, each.claim.statement
                )
        statements = [self.words(each.claim) for each in again]
        read = yield from support.supported(self._experiment, statements, within=[*again.values()])
        found = dict(zip(again, read, strict=True))
        return [each._replace(supported=found.get(each, each.supported)) for each in claims]

    def finding(self, read: Read, traced: Traced) -> ClaimFinding:
        """A claim's finding, with its support and the word on what it cites."""
        claim, passages = read.claim, self._experiment.passages
        found, cited = as_claim(traced.finding, claim.text), self.citations.cited_by(claim.text)
        mask = passages.of_sources(cited)
        citation: Literal["confirmed", "not_the_cause", "unsupported"] | None = None
        if cited and read.supported is False:
            citation = "unsupported"
        elif any(passages.cover(at) & mask for each in traced.causes for at in each):
            says = read.cited_says
            citation = None if says is None else "confirmed" if says else "unsupported"
        elif cited and found.finding in ("found", "no_source") and not mask & ~traced.cleared:
            citation = "not_the_cause"
        agreeing = self._experiment.hints.likeliest(self.words(claim)) if read.supported else None
        return replace(
            found,
            statement=claim.statement * (claim.statement != claim.text),
            supported=read.supported,
            unstated=() if read.supported else self.unstated(claim),
            agrees=passages.quoted(agreeing[0])[0] if agreeing and not found.passages else None,
            cited=cited,
            unresolved=self.citations.unresolved(claim.text),
            citation=citation,
        )

    def with_what_they_cite(self, claims: list[Read]) -> TurnPlan[list[Read]]:
        """Read each supported claim against its cited sources, unless it plainly quotes them."""
        experiment, unsure = self._experiment, {}
        for each in (each for each in claims if each.supported):
            mask = experiment.passages.of_sources(self.citations.cited_by(each.claim.text))
            scores = experiment.hints.words.scores(self.words(each.claim))
            best = max((scores.get(at, 0) for at in members(mask)), default=0)
            if mask and (best < CLEAR or best < max(scores.values())):
                unsure[each] = mask
        statements = [self.words(each.claim) for each in unsure]
        read = yield from support.supported(experiment, statements, within=[*unsure.values()])
        found = dict(zip(unsure, read, strict=True))
        return [each._replace(cited_says=found.get(each, each.supported)) for each in claims]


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
    # Support comes first, since it takes a few calls and the experiment may take all the rest.
    claims = yield from answer.with_what_they_cite((yield from answer.with_support()))
    sought = []
    for claim in (each.claim for each in claims):
        cited = {experiment.passages.of_sources(answer.citations.cited_by(claim.text)): CITED}
        grounds = {mask: more for mask, more in (cited | dict(known or {})).items() if mask}
        outcome = parse_outcome(claim.spec)
        sought.append(Sought(outcome, PRESENT, answer.words(claim), known=grounds))

    def tell(at: int, traced: Traced) -> None:
        if settled:
            settled(answer.finding(claims[at], traced))

    traced = yield from trace(experiment, sought, terms, settled=tell if settled else None)
    claims = yield from answer.beside_their_causes(claims, traced)
    findings = tuple(map(answer.finding, claims, traced))
    unsorted = tuple(each.claim.text for each in claims if each.states_a_fact is None)
    return Proved(_overall(findings), CLAIMS, PRESENT, traced, findings, unsorted)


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
