"""`why --prove`: find and confirm the sources that decide an answer."""

from collections.abc import Callable
from functools import cache
from typing import Unpack

from vrcli.errors import UsageError
from vrcli.experiments.causes import by_alignment, searchable
from vrcli.experiments.compare import measure, require_outcome
from vrcli.experiments.experiment import Arm, Experiment, Measurement, TurnPlan
from vrcli.experiments.job import (
    ExperimentOptions,
    Guess,
    Job,
    Spent,
    carry_out,
    estimate,
    prepare,
)
from vrcli.experiments.passages import Excerpt, excerpts
from vrcli.experiments.tracing import (
    Lead,
    Proved,
    Tracing,
    guarded,
    suspect_for,
    trace_claim,
    trace_decision,
)
from vrcli.experiments.verdict import MARGIN
from vrcli.experiments.why import why_at
from vrcli.reading.calls import repeated_phrase
from vrcli.reading.outcomes import PRESENT, Outcome, parse_outcome
from vrcli.reading.sentences import sentences
from vrcli.records import replace
from vrcli.results import Estimate, Ref, Why
from vrcli.session.refs import Located, store_for
from vrcli.session.schema import Proof, Replace, Session, now
from vrcli.session.turn import RecordedTurn, sources_in

MAX_CALLS = 200
THOROUGH_CALLS = 400
MOST_UNTESTED, UNTESTED_CHARACTERS = 50, 200


def prove(
    turn: Ref = None,
    *,
    about: str | None = None,
    claims: bool = False,
    thorough: bool = False,
    **options: Unpack[ExperimentOptions],
) -> Why:
    """Find the sources, and the passages in them, that decide a turn's outcome.

    With `claims`, or on a turn with no outcome, each claim of the answer is traced instead. The
    result is that of `why`, with its `proof` filled in. `thorough` pays for showing that nothing
    else matters.

    A cause in the agent's own earlier output is followed back, as `proof.chain`. With `about`, the
    turn is the first whose reply or call holds that text, and the outcome is that it does.
    """
    job, plan, guess = _prepare(turn, about, claims, thorough, options, dry_run=False)

    def record(proved: Proved, spent: Spent, session: Session) -> None:
        session.proofs.append(proof_record(proved, job.experiment, job.margin, spent))

    def result(proved: Proved, spent: Spent, at: Located) -> Why:
        return replace(
            why_at(at, outcome=proved.outcome),
            model_calls=spent.model_calls,
            fetches=spent.fetches,
            cost=spent.cost,
        )

    return carry_out(job, plan, guess, "prove", record, result)


def estimate_proof(
    turn: Ref = None,
    *,
    about: str | None = None,
    claims: bool = False,
    thorough: bool = False,
    **options: Unpack[ExperimentOptions],
) -> Estimate:
    """The calls and cost that `prove` would spend on a steady model. Sends nothing."""
    job, plan, guess = _prepare(turn, about, claims, thorough, options, dry_run=True)
    return estimate(job, plan(), guess)


def steady_model(experiment: Experiment) -> Guess:
    """A guess at a model: it follows the suspect, or else a source that is no better a hint."""
    recorded = experiment.recorded

    @cache
    def cause(claim: str) -> Excerpt | None:
        if suspect := suspect_for(recorded, claim or recorded.answer):
            return suspect[0]
        groups = searchable(experiment)
        order = by_alignment(experiment, groups, recorded.answer)
        return None if claim else excerpts(recorded, groups[order[len(order) // 2]][0])[0]

    def changes(arm: Arm, outcome: Outcome | None) -> bool:
        if not (needed := cause(outcome.claim if outcome else "")):
            return False
        source, start = recorded.sources[needed.position].id, (needed.span or (0, 0))[0]
        spans = (e.span for e in arm.variant.edits if isinstance(e, Replace) and e.source == source)
        return source in arm.variant.without or any(s and s[0] <= start < s[1] for s in spans)

    return changes


def _prepare(
    turn: Ref,
    about: str | None,
    claims: bool,
    thorough: bool,
    options: ExperimentOptions,
    *,
    dry_run: bool,
) -> tuple[Job, Callable[[], TurnPlan[Proved]], Guess]:
    last, written = None, False
    if about is not None:
        from vrcli.experiments.authors import outcome_about, turn_about
        from vrcli.experiments.mentions import writings_in

        spec = outcome_about(about, options.get("outcome"), claims)
        store = store_for(turn, options.get("sessions"))
        at, last = turn_about(store, turn, about)
        written = bool(writings_in(at.recorded(), about))
        turn = turn if at.rerun else f"{at.prefix}{at.turn}"
        options = options | {"outcome": spec, "sessions": store.folder}
    if claims and options.get("outcome"):
        raise UsageError("--claims tests every claim, so it takes no --outcome. Give one of them.")
    most = THOROUGH_CALLS if thorough else MAX_CALLS
    job = prepare(turn, options, MARGIN, lambda _: most, dry_run=dry_run, own_outcome=not claims)
    if not (searchable(job.experiment) or written):
        raise UsageError(
            f"Turn {job.at.turn} consulted no source, so none can have decided it. "
            "`vr ask --consult all` puts every source in the prompt."
            if job.at.session.desk
            else f"Turn {job.at.turn} has no source to test. If its prompt holds some, mark them "
            "with `vr sources --mark` or `vr sources --split REGEX`."
        )
    steady, foreseen = steady_model(job.experiment), dict[str, bool]()

    def guess(arm: Arm, outcome: Outcome | None) -> bool:
        return foreseen[arm.key] if arm.key in foreseen else steady(arm, outcome)

    return job, lambda: _plan(job, last or job.at.turn, thorough, foreseen), guess


def _plan(job: Job, last: int, thorough: bool, foreseen: dict[str, bool]) -> TurnPlan[Proved]:
    """Prove a turn's outcome or claims, and follow the cause back if it has earlier steps."""
    experiment, outcome = job.experiment, job.experiment.outcome
    if outcome:
        own = prove_outcome(experiment, job.margin, thorough=thorough, max_calls=job.caps.max_calls)
    else:
        from vrcli.experiments.claim_by_claim import prove_claims

        own = prove_claims(experiment, job.margin, thorough=thorough)
    # A replanned sample writes its own notes afresh, so it has no steps to follow.
    if experiment.replan or not (_has_steps(experiment.recorded) or (outcome and outcome.about)):
        return own
    from vrcli.experiments.chain import Tracer

    tracer = Tracer(job, foreseen)
    return tracer.outcome(own, last=last, thorough=thorough) if outcome else tracer.claims(own)


def _has_steps(recorded: RecordedTurn) -> bool:
    """Whether the request holds output of the agent's own that a cause could have come through."""
    messages = recorded.request.messages
    own = [at for at, message in enumerate(messages) if message.role == "assistant"]
    if not own or not recorded.session.desk or recorded.number > 1:
        return bool(own)
    # A desk's first calls follow from the question alone, unless the prompt holds a source.
    return any(source for message in messages[: own[-1]] for source in sources_in(message))


def prove_outcome(
    experiment: Experiment,
    margin: float,
    *,
    thorough: bool,
    max_calls: int = MAX_CALLS,
    trace: Tracing | None = None,
) -> TurnPlan[Proved]:
    """The plan that proves the experiment's outcome, by `trace` if that is given."""
    recorded = experiment.recorded
    measurement = yield from measure(experiment)
    outcome, original = require_outcome(measurement, "--prove")
    claimed = outcome.claim if original == PRESENT else ""
    said = _telling(outcome, original, recorded)
    suspect = suspect_for(recorded, said) if claimed else ()
    lead = Lead(said, suspect, suspect, margin=margin, thorough=thorough, max_calls=max_calls)
    trace = trace or (trace_claim if claimed else trace_decision)
    finding = yield from guarded(measurement, trace, lead)
    if finding.finding == "no_source" and measurement.spent and not outcome.arguments:
        # No argument repeats whole, but part of one may, as in a shell command.
        seen = measurement.seen(measurement.baseline)
        if phrase := repeated_phrase(recorded.reply, [each.reply for each in seen if each.reply]):
            partly, spent = parse_outcome(f"about:{phrase}"), measurement.spent + len(seen)
            lead = lead._replace(said=phrase)
            again = Measurement(experiment, partly, PRESENT, spent=spent)
            if (found := (yield from guarded(again, trace, lead))).finding != "no_source":
                return Proved(found, partly.spec, PRESENT)
    return Proved.of(finding, outcome, original)


def _telling(outcome: Outcome, original: str, recorded: RecordedTurn) -> str:
    """The words that hint at an outcome's source: its claim or value, else the whole answer."""
    if outcome.claim or (outcome.about and original == PRESENT):
        return outcome.claim or outcome.about
    if outcome.spec.startswith("contains:") and original == PRESENT:
        wanted = outcome.spec.partition(":")[2].casefold()
        holding = (text for _, _, text in sentences(recorded.answer) if wanted in text.casefold())
        return next(holding, recorded.answer)
    return original if outcome.arguments else recorded.answer


def proof_record(proved: Proved, experiment: Experiment, margin: float, spent: Spent) -> Proof:
    """What was proved, as the session keeps it."""
    finding, recorded = proved.finding, experiment.recorded
    blamed = {source for cause in finding.causes for source in cause}
    others = {at for at, source in enumerate(recorded.sources) if source.id not in blamed}
    others -= {at for at in others if recorded.sources[at].id in recorded.wholes}
    carried = () if finding.without_carriers else experiment.carriers(others, copies=False).carriers
    return Proof(
        **dict(finding),
        at=now(),
        turn=recorded.number,
        model=experiment.model,
        outcome=proved.outcome,
        original=proved.original,
        margin=margin,
        model_calls=spent.model_calls,
        reader_calls=spent.reader_calls,
        carriers=len(carried),
        untested=tuple(text[:UNTESTED_CHARACTERS] for text in recorded.untested[:MOST_UNTESTED]),
        claims=proved.claims,
        untested_claims=proved.untested_claims,
        chain=proved.chain,
        root=proved.root,
        gap=proved.gap,
        replan=experiment.replan,
    )
