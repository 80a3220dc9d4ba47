"""The plan behind a verdict: read the recorded reply, then compare the baseline with a drop.

It also holds two guards: choosing a call's arguments, and the placeholder.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

from vrcli.errors import UsageError
from vrcli.experiments.experiment import Arm, Experiment, Measurement, Sample, TurnPlan, Want
from vrcli.experiments.plan import Miss
from vrcli.experiments.verdict import judge
from vrcli.reading.outcomes import (
    FORMS,
    UNDECIDED,
    Outcome,
    steady_outcome,
)
from vrcli.records import replace
from vrcli.session.carriers import Carried
from vrcli.session.edits import PLACEHOLDER
from vrcli.session.judgement import Doubt, Judgement
from vrcli.session.schema import Carrier, Fix, Replace, Variant

WHAT_IF_TRIES = 3
CHOOSING = 3
"""Baseline samples that show which of a call's arguments repeat."""
SPOTLESS, _LOOK, _FALL = 2, 5, 3
"""The placeholder is cleared by two samples that hold. Else a fall of three in five convicts it."""
_ADDED = f" {PLACEHOLDER}"


def measure(experiment: Experiment) -> TurnPlan[Measurement]:
    """Settle what to watch for, and what it reads in the recorded reply.

    The measurement's `original` is None where there is no outcome, or it cannot be read.
    """
    outcome, reply, spent = experiment.outcome, experiment.recorded.reply, 0
    if outcome is None or reply is None:
        return Measurement(experiment, None, None)
    wanted = (
        experiment.find_arguments
        and outcome.spec == "tool"
        and not experiment.recorded.turn.names_only
    )
    chosen: list[Sample] = []
    if wanted and any(call.arguments.strip() not in ("", "{}") for call in reply.tool_calls):
        spent = CHOOSING
        chosen = yield [Want(experiment.arm(), nth, None) for nth in range(spent)]
    replies = [each.reply for each in chosen if each.reply and each.draw == ""]
    if chosen:
        outcome = steady_outcome(outcome, reply, replies)
    [read] = yield [Want(None, 0, outcome)]
    withheld = any(each.draw is Miss.UNSENT for each in (read, *chosen))
    original = read.draw if isinstance(read.draw, str) and not withheld else None
    measurement = Measurement(experiment, outcome, original, spent=spent)
    measurement.withheld, measurement.chosen = withheld, replies
    return measurement


def require_outcome(measurement: Measurement, flag: str) -> tuple[Outcome, str]:
    """The outcome and what it reads in the recorded reply, or an error if that is nothing."""
    outcome, original = measurement.outcome, measurement.original
    if outcome and original not in (None, UNDECIDED):
        return outcome, str(original)
    number = measurement.experiment.recorded.number
    if measurement.withheld:
        raise UsageError(
            f"A cap left no calls for reading turn {number}. Raise --max-calls or --max-cost."
        )
    lack = f"{outcome.spec} reads nothing in its answer" if outcome else "it has none"
    raise UsageError(
        f"{flag} needs the outcome of turn {number}, and {lack}. Give --outcome as {FORMS}."
    )


def _lost_with_placeholder(measurement: Measurement) -> int:
    """How many samples with a placeholder lost the outcome, or none if some kept it."""
    counts = [measurement.counts(arm) for arm in measurement.arms.values() if arm.variant.edits]
    held = sum(each.held for each in counts)
    return 0 if held >= SPOTLESS else sum(each.samples for each in counts) - held


def adds_only_the_placeholder(variant: Variant) -> bool:
    """Whether a request is the one that checks for a reaction to the placeholder."""
    return [each.text if isinstance(each, Replace) else "" for each in variant.edits] == [_ADDED]


def _with_placeholder(measurement: Measurement) -> Arm | None:
    """The arm that adds the placeholder and drops nothing, if a source has text to add it to."""
    recorded = measurement.experiment.recorded
    texts = [recorded.sources[at] for at in recorded.units if not recorded.sources[at].attached]
    if not texts:
        return None
    end = len(texts[-1].text)
    return measurement.arm([Replace(source=texts[-1].id, span=(end, end), text=_ADDED)])


def begin_placeholder_check(measurement: Measurement) -> TurnPlan[None]:
    """Buy the first samples of the placeholder's check now, so that a `changed` need not wait."""
    own = measurement.afresh()
    judged = own.original and own.original != UNDECIDED
    if judged and own.experiment.is_ai and not own.silent and (added := _with_placeholder(own)):
        yield [Want(added, nth, None) for nth in range(SPOTLESS)]


def _placeholder_matters(measurement: Measurement) -> TurnPlan[bool]:
    """Add the placeholder and drop nothing. Where a cap leaves it unknown, the answer is yes."""
    if not (added := _with_placeholder(measurement)):
        return False
    for size in (SPOTLESS, _LOOK):
        yield from measurement.reach([(added, size), (measurement.baseline, size)])
        if any(each.draw is Miss.UNSENT for each in measurement.seen(added)):
            return True
        if (held := measurement.counts(added).held) == size:
            return False
    if measurement.counts(measurement.baseline, 0, _LOOK).held - held >= _FALL:
        return True
    # Five samples say little of a rare outcome. It gets as many as the baseline has had to show.
    baseline = measurement.counts(measurement.baseline)
    if baseline.held < _LOOK:
        return False
    for size in range(2 * _LOOK, baseline.samples + _LOOK, _LOOK):
        if not measurement.counts(added).held:
            yield from measurement.reach([(added, size)])
    return not measurement.counts(added).held


class Comparison(NamedTuple):
    """What came of dropping some sources, or of a fix."""

    measurement: Measurement
    dropped: tuple[str, ...]
    arm: Arm
    carriers: tuple[Carrier, ...]
    uncopied: Arm | None
    """The arm that drops the copies too, if there are any."""
    result: Judgement | None = None
    """None where the turn has no outcome to compare."""
    without_carriers: Judgement | None = None

    @property
    def what_if(self) -> Sample | None:
        """A reply with the commonest outcome after the drop."""
        return self.measurement.typical(self.arm)

    def meets(self, expected: str) -> Literal["passed", "failed", "inconclusive"]:
        """Whether the verdict is this one. A source that decides through its carriers decides."""
        last = self.without_carriers or self.result
        if last is None or last.verdict == "inconclusive":
            return "inconclusive"
        return "passed" if last.verdict == expected else "failed"

    def in_doubt(self, doubt: Doubt) -> "Comparison":
        """The same samples, with `inconclusive` in place of `changed`."""

        def withheld(judged: Judgement | None) -> Judgement | None:
            if judged and judged.verdict == "changed":
                return replace(judged, verdict="inconclusive", doubt=doubt)
            return judged

        return self._replace(
            result=withheld(self.result), without_carriers=withheld(self.without_carriers)
        )


def compare(
    measurement: Measurement,
    positions: Collection[int],
    margin: float,
    *,
    control: bool = True,
    rare: bool = False,
    carriers: bool = True,
    fix: Fix | None = None,
) -> TurnPlan[Comparison]:
    """Does the outcome change without these sources, or else without their carriers too?

    With `control`, a `changed` must not be the work of the placeholder that stands in for them.
    With `rare`, an outcome that the baseline seldom gives is followed, and not called a fluke.
    A `fix` is made in every arm but the baseline.
    """
    experiment = measurement.experiment
    carried = experiment.carriers(positions) if positions and carriers else Carried()
    drop = experiment.drop(positions)
    copied = any(carrier.kind == "copy" for carrier in carried.carriers)
    # A source that reached this turn only through its carriers has nothing else to drop.
    direct = not positions or not set(positions).isdisjoint(experiment.recorded.consulted)
    edits, model = (fix.edits, fix.against) if fix else ((), "")

    def plan_for(measurement: Measurement) -> TurnPlan[Comparison]:
        second = measurement.arm([*drop, *carried.edits, *edits], model)
        arm = measurement.arm([*drop, *edits], model) if direct else second
        found = (measurement, experiment.ids(positions), arm, tuple(carried.carriers))
        uncopied = second if copied else None
        if measurement.original is None:
            yield from one_answer(measurement, arm)
            return Comparison(*found, uncopied)
        result = yield from verdict(measurement, arm, margin, rare=rare)
        if result.verdict != "held" or arm is second:
            return Comparison(*found, uncopied, result)
        again = yield from verdict(measurement, second, margin, rare=rare)
        compared = Comparison(*found, uncopied, result, again)
        # A reply that only came after the source may matter for reasons of its own.
        return compared if carried.repeated else compared.in_doubt("replies")

    # Its own measurement, so that it does not depend on what else is tested beside it.
    own = measurement.afresh()
    comparison = yield from plan_for(own)
    # The sample model's rules take no account of the placeholder.
    checked = control and positions and experiment.is_ai and not own.silent
    blamed = checked and comparison.meets("changed") == "passed" and _lost_with_placeholder(own)
    if not (blamed and (yield from _placeholder_matters(own))):
        return comparison
    if own.capped:
        return comparison.in_doubt("cap")
    return (yield from plan_for(own.afresh(silent=True)))


def verdict(
    measurement: Measurement, arm: Arm, margin: float, *, rare: bool = False
) -> TurnPlan[Judgement]:
    """Whether the outcome is less likely on this arm than on the baseline."""
    plan = judge(measurement.original or "", frozenset({0}), margin=margin, rare=rare)
    return (yield from measurement.run(plan, lambda probe: arm if probe else measurement.baseline))


def one_answer(measurement: Measurement, arm: Arm) -> TurnPlan[None]:
    """Get one reply that is not void, within a few tries."""
    for size in range(1, WHAT_IF_TRIES + 1):
        yield from measurement.reach([(arm, size)])
        if measurement.seen(arm)[size - 1].draw is not Miss.VOID:
            break
