"""`why --prove`: find and confirm the sources that decide an answer."""

from collections.abc import Callable
from functools import partial
from typing import Unpack

from vrcli.errors import UsageError
from vrcli.experiments.claim_by_claim import prove_claims
from vrcli.experiments.decision import prove_outcome
from vrcli.experiments.engine.target import Terms
from vrcli.experiments.experiment import Experiment, TurnPlan
from vrcli.experiments.findings import Proved
from vrcli.experiments.job import ExperimentOptions, Job, Spent, carry_out, estimate, prepare
from vrcli.experiments.omission import prove_omission
from vrcli.experiments.verdict import MARGIN
from vrcli.experiments.why import why_at
from vrcli.records import replace
from vrcli.results import Estimate, Ref, Why
from vrcli.session.refs import Located, store_for
from vrcli.session.schema import ClaimFinding, Proof, Session, now
from vrcli.session.turn import RecordedTurn, sources_in

MAX_CALLS = 200
THOROUGH_CALLS = 400

Settled = Callable[[ClaimFinding], None] | None


def prove(
    turn: Ref = None,
    *,
    about: str | None = None,
    missing: str | None = None,
    claims: bool = False,
    thorough: bool = False,
    **options: Unpack[ExperimentOptions],
) -> Why:
    """Find the sources, and the passages in them, that decide a turn's outcome.

    With `claims`, or on a turn with no outcome, each claim of the answer is traced instead. The
    result is that of `why`, with its `proof` filled in. `thorough` pays for showing that nothing
    else matters.

    A cause in the agent's own earlier output is followed back, as `proof.chain`. With `about`, the
    turn is the first whose reply or call holds that text, and the outcome is that it does. With
    `missing`, `proof.omission` says why the answer left that statement out.
    """
    job, plan = _prepare(turn, about, missing, claims, thorough, options, dry_run=False)

    def record(proved: Proved, spent: Spent, session: Session) -> None:
        session.proofs.append(proof_record(proved, job.experiment, job.margin, spent))

    def result(proved: Proved, spent: Spent, at: Located) -> Why:
        why = why_at(at, outcome=proved.outcome)
        return replace(
            why,
            notes=(*why.notes, *spent.notes),
            model_calls=spent.model_calls,
            fetches=spent.fetches,
            cost=spent.cost,
        )

    watch = options.get("watch")
    watched = partial(plan, watch.settled if watch else None)
    return carry_out(job, watched, "prove", record, result, rehearsal=plan)


def estimate_proof(
    turn: Ref = None,
    *,
    about: str | None = None,
    missing: str | None = None,
    claims: bool = False,
    thorough: bool = False,
    **options: Unpack[ExperimentOptions],
) -> Estimate:
    """The calls and cost that `prove` would spend on a steady model. Sends nothing."""
    job, plan = _prepare(turn, about, missing, claims, thorough, options, dry_run=True)
    return estimate(job, plan())


def _prepare(
    turn: Ref,
    about: str | None,
    missing: str | None,
    claims: bool,
    thorough: bool,
    options: ExperimentOptions,
    *,
    dry_run: bool,
) -> tuple[Job, Callable[..., TurnPlan[Proved]]]:
    last = None
    if missing is not None:
        if about is not None or claims or options.get("outcome") or not missing.strip():
            raise UsageError(
                "--missing takes the statement that the answer left out, and no --about, --claims "
                "or --outcome."
            )
        options = options | {"outcome": f"claim:{missing}"}
    if about is not None:
        from vrcli.experiments.authors import outcome_about, turn_about

        spec = outcome_about(about, options.get("outcome"), claims)
        store = store_for(turn, options.get("sessions"))
        at, last = turn_about(store, turn, about)
        turn = turn if at.rerun else f"{at.prefix}{at.turn}"
        options = options | {"outcome": spec, "sessions": store.folder}
    if claims and options.get("outcome"):
        raise UsageError("--claims tests every claim, so it takes no --outcome. Give one of them.")
    most = THOROUGH_CALLS if thorough else MAX_CALLS
    job = prepare(turn, options, MARGIN, lambda _: most, dry_run=dry_run, own_outcome=not claims)
    if not job.experiment.passages.sentences:
        raise UsageError(
            f"Turn {job.at.turn} consulted no source, so none can have decided it. "
            "`vr ask --consult all` puts every source in the prompt."
        )
    if missing:
        return job, lambda *_: prove_omission(job.experiment, terms_of(job, thorough=thorough))
    return job, partial(_plan, job, last or job.at.turn, thorough)


def terms_of(job: Job, *, thorough: bool = False) -> Terms:
    """The terms of a job's experiment. A low cap only pauses it, so the same command goes on."""
    return Terms(job.margin, thorough, max(job.caps.max_calls, MAX_CALLS))


def _plan(job: Job, last: int, thorough: bool, settled: Settled = None) -> TurnPlan[Proved]:
    """Prove a turn's outcome or claims, and follow the cause back if it has earlier steps."""
    experiment, outcome = job.experiment, job.experiment.outcome
    terms, follow = terms_of(job, thorough=thorough), None
    # A replanned sample writes its own notes afresh, so it has no steps to follow.
    about = bool(outcome and outcome.about)
    if not experiment.replan and (about or _has_steps(experiment.recorded)):
        from vrcli.experiments import chain

        follow = chain.Tracer(job, terms, last).follow
        terms = replace(terms, level=terms.level * chain.SHARE)
    if outcome:
        return (yield from prove_outcome(experiment, terms, verdicts=not about, follow=follow))
    proved = yield from prove_claims(experiment, terms, settled=settled)
    return (yield from follow(proved)) if follow else proved


def _has_steps(recorded: RecordedTurn) -> bool:
    """Whether the request holds output of the agent's own that a cause could have come through."""
    messages = recorded.request.messages
    own = [at for at, message in enumerate(messages) if message.role == "assistant"]
    if not own or not recorded.session.desk or recorded.number > 1:
        return bool(own)
    # A desk's first calls follow from the question alone, unless the prompt holds a source.
    return any(source for message in messages[: own[-1]] for source in sources_in(message))


def proof_record(proved: Proved, experiment: Experiment, margin: float, spent: Spent) -> Proof:
    """What was proved, as the session keeps it."""
    gap = proved.gap
    return Proof(
        **dict(proved.finding),
        at=now(),
        turn=experiment.recorded.number,
        model=experiment.model,
        outcome=proved.outcome,
        original=proved.original,
        margin=margin,
        model_calls=spent.model_calls,
        reader_calls=spent.reader_calls,
        untested=proved.traced[0].stayed,
        claims=proved.claims,
        unsorted=proved.unsorted,
        chain=proved.chain,
        root=proved.root,
        gap=replace(gap, reason="cap") if gap and spent.cap else gap,
        omission=proved.omission,
        replan=experiment.replan,
        varied=experiment.varied,
    )
