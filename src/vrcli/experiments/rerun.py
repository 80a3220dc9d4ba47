"""`rerun`: the same turn without some sources, or with a fix, and a verdict."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, Unpack

from vrcli import records, wording
from vrcli.errors import UsageError
from vrcli.experiments.compare import (
    SPOTLESS,
    Comparison,
    begin_placeholder_check,
    compare,
    measure,
    one_answer,
    require_outcome,
)
from vrcli.experiments.experiment import Experiment, Measurement, TurnPlan, together
from vrcli.experiments.fixes import (
    FixRequest,
    NewText,
    calls_under,
    changes_nothing,
    fix_notes,
    not_shown,
    read_fix,
)
from vrcli.experiments.job import ExperimentOptions, Job, Spent, carry_out, estimate, prepare
from vrcli.experiments.standings import on_record
from vrcli.experiments.verdict import MARGIN, STRICT_MARGIN, call_cap
from vrcli.models.interface import Model
from vrcli.models.providers import provider_of
from vrcli.models.sample import answers_under
from vrcli.models.tokens import SHORT_PROMPT, likely_input
from vrcli.naming import names_in
from vrcli.reading.outcomes import UNDECIDED
from vrcli.results import Estimate, Ref, WhatIf, about
from vrcli.session.judgement import Counts
from vrcli.session.refs import Located
from vrcli.session.schema import Fix, Rerun, Session, now
from vrcli.session.turn import RecordedTurn, spoken

Expect = Literal["changed", "held"]

FIX_CALLS = 200
"""The default cap for a fix, since a failure that comes in few runs takes more samples."""


class SecondArm(NamedTuple):
    """How a rerun's second arm differs from the recorded request."""

    names: tuple[str, ...]
    """The sources to drop, as they were named."""
    positions: frozenset[int]
    fix: Fix | None


def rerun(
    turn: Ref = None,
    *,
    without: str | Iterable[str] = (),
    replace: Mapping[str, NewText] | None = None,
    system: NewText | None = None,
    against: str | Model | None = None,
    expect: Expect | None = None,
    **options: Unpack[ExperimentOptions],
) -> WhatIf:
    """Ask a turn again without some sources, or with a fix, until the samples earn a verdict.

    `replace` maps a source to its new text, `system` is a new system prompt, and `against` another
    model. Each changes the second arm only, and a text may be given as a `Path` to its file.
    `expect` fills the result's `expectation`, and with `held` tightens the default margin.
    """
    asked = read_fix(replace, system, against)
    job, second, plan = _prepare(turn, without, asked, expect, options, dry_run=False)

    def record(comparison: Comparison, spent: Spent, session: Session) -> None:
        session.reruns.append(rerun_record(comparison, second.names, job.margin, second.fix))
        session.latest = "rerun"

    def result(comparison: Comparison, spent: Spent, at: Located) -> WhatIf:
        at = records.replace(at, rerun_number=len(at.session.reruns))
        expectation = comparison.meets(expect) if expect else None
        return records.replace(_what_if(comparison, spent, at), expectation=expectation)

    return carry_out(job, plan, "rerun", record, result, rehearsal=lambda: plan(True))


def estimate_rerun(
    turn: Ref = None,
    *,
    without: str | Iterable[str] = (),
    replace: Mapping[str, NewText] | None = None,
    system: NewText | None = None,
    against: str | Model | None = None,
    expect: Expect | None = None,
    **options: Unpack[ExperimentOptions],
) -> Estimate:
    """The calls and cost that `rerun` would spend. Sends nothing and needs no key."""
    asked = read_fix(replace, system, against)
    job, _, plan = _prepare(turn, without, asked, expect, options, dry_run=True)
    return estimate(job, plan(True))


def rerun_record(
    comparison: Comparison, names: tuple[str, ...], margin: float, fix: Fix | None = None
) -> Rerun:
    """A comparison as the session keeps it."""
    measurement, sample = comparison.measurement, comparison.what_if
    experiment = measurement.experiment
    outcome = measurement.outcome or experiment.outcome
    uncopied = measurement.typical(comparison.uncopied) if comparison.uncopied else None
    return Rerun(
        at=now(),
        turn=experiment.recorded.number,
        model=experiment.model,
        without=names,
        dropped=comparison.dropped,
        outcome=outcome.spec if outcome else None,
        original=measurement.original,
        margin=margin,
        result=comparison.result,
        carriers=comparison.carriers,
        without_carriers=comparison.without_carriers,
        sample=sample.call if sample else "",
        decision=sample.draw or None if sample and isinstance(sample.draw, str) else None,
        replan=experiment.replan,
        fix=fix,
        fork_sample=uncopied.call if uncopied else "",
        silent=measurement.silent,
        varied=experiment.varied,
    )


def _what_if(comparison: Comparison, spent: Spent, at: Located) -> WhatIf:
    row, sample, judged = at.session.reruns[-1], comparison.what_if, comparison.result
    measurement = comparison.measurement
    recorded, void = measurement.experiment.recorded, measurement.counts(comparison.arm).void
    standing = on_record(at.recorded()) if judged and judged.verdict == "held" else ()
    own = (each for each in standing if each.rerun == f"r{at.rerun_number}")
    return WhatIf(
        **about(at),
        rerun=f"r{at.rerun_number}",
        without=row.without,
        fix=row.fix,
        model=row.model,
        answered_by=at.sample.answered_by if at.sample else "",
        recorded_model=recorded.turn.model,
        verdict=judged.verdict if judged else None,
        outcome=row.outcome,
        original=row.original,
        decision=row.decision if judged else None,
        original_answer=recorded.answer,
        answer=spoken(sample.reply) if sample and sample.reply else None,
        baseline=judged.baseline if judged else Counts(held=0, samples=0),
        dropped=judged.dropped if judged else Counts(held=0, samples=int(bool(sample)), void=void),
        margin=row.margin,
        bound=judged.bound if judged else None,
        doubt=judged.doubt if judged else None,
        carriers=row.carriers,
        without_carriers=row.without_carriers,
        covered_by=next((each.covered_by for each in own), ()),
        names=names_in(recorded),
        replan=row.replan,
        illustration=recorded.illustration,
        notes=(
            *recorded.turn.notes,
            *wording.about_the_test(recorded.turn.outcome, row),
            *spent.notes,
            *_several_calls(recorded, row.without),
            *(fix_notes(measurement.experiment, row.fix) if row.fix else ()),
        ),
        expectation=None,
        cap=spent.cap,
        model_calls=spent.model_calls,
        reader_calls=spent.reader_calls,
        fetches=spent.fetches,
        cost=spent.cost,
    )


def _several_calls(recorded: RecordedTurn, names: Iterable[str]) -> Iterable[str]:
    for name in names:
        if len(calls := calls_under(recorded, name)) > 1:
            yield (
                f"{name} covers {len(calls)} calls, and all were dropped. "
                f"{calls[0]} names just the first."
            )


def _prepare(
    turn: Ref,
    without: str | Iterable[str],
    asked: FixRequest | None,
    expect: Expect | None,
    options: ExperimentOptions,
    *,
    dry_run: bool,
) -> tuple[Job, SecondArm, Callable[..., TurnPlan[Comparison]]]:
    if expect not in (None, "changed", "held"):
        raise UsageError(f"--expect is `changed` or `held`, not {expect!r}.")

    def most(margin: float) -> int:
        return max(call_cap(margin) + SPOTLESS, FIX_CALLS if asked else 0)

    job = prepare(
        turn, options, STRICT_MARGIN if expect == "held" else MARGIN, most, dry_run=dry_run
    )
    job = job._replace(against=asked.against if asked else None)
    experiment, recorded = job.experiment, job.experiment.recorded
    names = [without] if isinstance(without, str) else without
    second = second_arm(experiment, names, asked.fitted(recorded) if asked else None)
    if not (second.names or second.fix):
        known = ", ".join(recorded.sources[at].id for at in recorded.consulted[:12]) or "none"
        raise UsageError(
            "Name a source to drop with --without, or try a fix with --replace, --system or "
            f"--against. This turn consulted: {known}."
        )
    if second.fix and not second.names and changes_nothing(experiment, second.fix):
        raise UsageError(
            f"Both arms would be the same: {wording.change((), second.fix)}, the model and its "
            "request are as they were. Check that the edit was saved, or name another model."
        )

    # A `held` does not need the placeholder's check, so it is bought early only where it is cheap.
    hurried = (
        second.positions
        and expect != "held"
        and options.get("max_calls") is None
        and not any(each.turn == recorded.number for each in recorded.session.variants)
        and likely_input(recorded.request) <= SHORT_PROMPT
    )

    def plan(rehearsed: bool = False) -> TurnPlan[Comparison]:
        measurement = yield from measure(experiment)
        if expect:
            require_outcome(measurement, "--expect")
        test = try_second_arm(measurement, second, job.margin)
        # A quote must allow for the check, or the cap could stop a test that it admitted.
        if not (hurried or (rehearsed and second.positions and expect != "held")):
            return (yield from test)
        plans: list[TurnPlan[Any]] = [test, begin_placeholder_check(measurement)]
        comparison: Comparison = (yield from together(plans))[0]
        return comparison

    return job, second, plan


def second_arm(experiment: Experiment, without: Iterable[str], fix: Fix | None) -> SecondArm:
    """Find the sources to drop, refusing any that the model never saw or that `fix` replaces."""
    recorded = experiment.recorded
    names, positions = recorded.select(without)
    for name in names:
        if not experiment.reaches(name):
            raise not_shown(recorded, name, "drop")
    for each in fix.replaced if fix else ():
        if not positions.isdisjoint(recorded.select([each.source])[1]):
            raise UsageError(f"--without and --replace both cover {each.source}. Choose one.")
    prompt = fix.system if fix and not provider_of(fix.against or experiment.model).is_ai else None
    if prompt and not answers_under(prompt):
        raise UsageError(
            "The sample model is rules, which follow no instructions, so it cannot try another "
            "system prompt. Name a real model with --model."
        )
    return SecondArm(names, positions, fix)


def try_second_arm(
    measurement: Measurement, second: SecondArm, margin: float
) -> TurnPlan[Comparison]:
    """The plan of a rerun, once its outcome has been read."""
    if measurement.original in (None, UNDECIDED):
        # It would hold whatever the model said, so there is a what-if and no verdict.
        measurement = Measurement(measurement.experiment, None, None)
    comparison = yield from compare(
        measurement, second.positions, margin, rare=True, fix=second.fix
    )
    # A fork must not hold a copy of what it ignores, so it needs an answer made without one.
    if comparison.uncopied and not comparison.without_carriers:
        yield from one_answer(comparison.measurement, comparison.uncopied)
    return comparison
