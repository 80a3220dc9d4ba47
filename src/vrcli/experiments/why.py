"""`why`: sources ranked by alignment, beside whatever has been tested."""

from collections.abc import Callable, Iterator

from vrcli import wording
from vrcli.errors import unknown
from vrcli.experiments import alignment
from vrcli.experiments.standings import (
    Standings,
    chains_through,
    claims_on_record,
    fixes_on_record,
    on_record,
    proofs_on_record,
)
from vrcli.experiments.what_if import recorded_at
from vrcli.models.providers import OWN, provider_of
from vrcli.naming import names_in
from vrcli.reading.outcomes import parse_outcome
from vrcli.results import Hinted, OnRecord, Ranked, Ref, Scorer, Why, about
from vrcli.session.refs import Located, locate, store_for
from vrcli.session.schema import CLAIMS, Proof, Rerun
from vrcli.session.store import Folder, Store
from vrcli.session.turn import RecordedTurn, same_outcome

PHRASED = 20
"""How many of the best sources get their matching phrases."""
FAINT = 0.15
"""A sentence that scores less than this is not worth showing as a hint."""
SCORERS: dict[Scorer, Callable[[str, list[str], str], list[float]]] = {
    "words": alignment.scores,
    "embedding": alignment.embedding_scores,
}


def why(
    turn: Ref = None,
    *,
    scorer: Scorer = "words",
    outcome: str | None = None,
    about: str | None = None,
    claims: bool = False,
    sessions: Folder = None,
) -> Why:
    """Rank a turn's sources by the wording, or meaning, that they share with its answer.

    The result also holds the tests on record of `outcome`, by default the turn's own, or with
    `claims` those of its claims. With `about`, the turn is the first that holds that text.
    """
    if scorer not in SCORERS:
        raise unknown("scorer", scorer, SCORERS)
    if about is not None:
        from vrcli.experiments.authors import outcome_about, turn_about

        wanted = outcome_about(about, outcome, claims)
        return why_at(turn_about(store_for(turn, sessions), turn, about)[0], scorer, wanted)
    spec = CLAIMS if claims else parse_outcome(outcome).spec if outcome else None
    return why_at(locate(store_for(turn, sessions), turn), scorer, spec)


def why_at(at: Located, scorer: Scorer = "words", outcome: str | None = None) -> Why:
    """`why` for a turn that has been found. A test stays with the outcome that it watched."""
    recorded = recorded_at(at)
    own, rows = recorded.turn.outcome, _tested(recorded)
    watched = {row.outcome: row.original for row in rows if row.outcome}
    chains = [each for each in chains_through(recorded) if outcome in (None, each.outcome)]
    if outcome and chains and outcome.startswith("about:"):
        watched.setdefault(outcome, chains[0].original)
    outcome = outcome or _leading_outcome(own, rows)
    tests = [test for test in on_record(recorded) if test.outcome == outcome]
    proof = proofs_on_record(recorded).get(outcome or "")
    proved = [each.turn for each in recorded.session.proofs]
    claims = tuple(claim for claim, _ in claims_on_record(recorded))
    return Why(
        **about(at),
        model=recorded.turn.model,
        answered_by=recorded.turn.answered_by,
        answer=recorded.answer,
        decision=(outcome != CLAIMS and watched.get(outcome or ""))
        or (recorded.turn.decision if outcome == own else None),
        sources=_ranked(recorded, scorer, outcome, tests),
        verdicts=tests,
        proof=proof,
        outcome=outcome,
        chains=tuple(chains),
        proved_turn=proved[-1] if proved and not (recorded.number in proved or chains) else None,
        root_selectors=_root_selectors(at, proof or next(iter(chains), None)),
        fixes=tuple(test for test in fixes_on_record(recorded) if test.outcome == outcome),
        other_outcomes=tuple(each for each in watched if each not in (outcome, CLAIMS)),
        claims=proof.claims if proof and proof.claims and outcome != CLAIMS else claims,
        names=names_in(recorded),
        hints=() if proof or outcome not in (None, CLAIMS) else tuple(_hints(recorded, scorer)),
        scorer=scorer,
        testable=recorded.turn.status == "complete" and not recorded.turn.error,
        model_option=_model_option(at, [row.model for row in rows]),
        notes=(*recorded.notes, *(wording.about_the_test(own, proof) if proof else ())),
    )


def _root_selectors(at: Located, proof: Proof | None) -> tuple[str, ...]:
    if not (proof and (root := proof.root) and not root.session):
        return ()
    entered = RecordedTurn(at.session, root.turn)
    ids = dict.fromkeys([root.source, *(each.source for each in root.backups)])
    return tuple(map(entered.selector, ids)) * (ids.keys() <= {e.id for e in entered.sources})


def _tested(recorded: RecordedTurn) -> list[Rerun | Proof]:
    """The turn's reruns that have a verdict, and its proofs, oldest first."""
    session = recorded.session
    rows: list[Rerun | Proof] = [*(each for each in session.reruns if each.result), *session.proofs]
    return sorted((row for row in rows if row.turn == recorded.number), key=lambda row: row.at)


def _leading_outcome(own: str | None, rows: list[Rerun | Proof]) -> str | None:
    """The turn's own outcome as it was last tested, or without one whatever was last tested."""
    latest = (
        row.outcome for row in reversed(rows) if not own or same_outcome(own, row.outcome or "")
    )
    # A bare call decides nothing, so whatever was last tested of it leads.
    return next(latest, rows[-1].outcome if rows and own == "tool" else own)


def _ranked(
    recorded: RecordedTurn, scorer: Scorer, outcome: str | None, tests: list[OnRecord]
) -> list[Ranked]:
    """The sources, best aligned first. A list scores as its best item does."""
    alone = {
        test.without[0]: (test.without_carriers or test.result).verdict
        for test in tests
        if len(test.without) == 1
    }
    units = [recorded.sources[unit] for unit in recorded.units]
    hints = SCORERS[scorer](recorded.answer, [unit.text for unit in units], recorded.question)
    score = dict(zip((unit.id for unit in units), hints, strict=True))
    lists: dict[str, float] = {}
    for unit, hint in zip(units, hints, strict=True):
        lists[unit.whole] = max(hint, lists.get(unit.whole, 0))

    def aligned(source: str) -> float:
        return score.get(source, lists.get(source, 0.0))

    standings = Standings(recorded, outcome, tests)
    best = sorted(recorded.sources, key=lambda each: (-aligned(each.id), each.id not in score))
    return [
        Ranked(
            id=source.id,
            provenance=source.provenance,
            alignment=aligned(source.id),
            phrases=alignment.phrases(recorded.answer, source.text)
            if place < PHRASED and score.get(source.id)
            else [],
            verdict=alone.get(selector := recorded.selector(source.id)),
            standing=standings.of(source),
            selector=selector,
            has_items=source.id in lists,
            name=source.name,
            place=source.detail if source.whole else "",
        )
        for place, source in enumerate(best)
    ]


def _hints(recorded: RecordedTurn, scorer: Scorer) -> Iterator[Hinted]:
    """Each claim of the answer, with the sentence of the request that is most like it."""
    from vrcli.experiments.claim_by_claim import Claims
    from vrcli.experiments.experiment import Experiment

    experiment = Experiment(recorded, recorded.turn.model, None, embed=scorer == "embedding")
    claims = Claims(experiment)
    for claim in claims.all:
        best = experiment.hints.likeliest(claims.words(claim))
        passage = experiment.passages.quoted(best[0])[0] if best and best[1] >= FAINT else None
        yield Hinted(text=claim.text, passage=passage, unstated=claims.unstated(claim))


def _model_option(at: Located, tested_on: list[str]) -> tuple[str, ...]:
    """A recording never authorises a call, so a command must name the model to be pasted."""
    own = at.recorded().turn.model
    choice = Store(at.path.parent).choice(at.session)
    chosen = at.session.desk and own in choice.models and not at.prefix.endswith(".json:")
    if not own.startswith(f"{OWN}:") and (chosen or not provider_of(own).needs_consent):
        return ()
    models = (*reversed(tested_on), choice.substitute, own)
    usable = (each for each in models if each.partition(":")[0] not in ("", "unknown", OWN))
    return "--model", next(usable, wording.ANY_MODEL)
