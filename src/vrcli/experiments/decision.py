"""The plan that traces one outcome, and on a small desk gives each source a verdict too."""

from collections import Counter
from collections.abc import Callable, Mapping

from vrcli.experiments.claim_by_claim import as_claim
from vrcli.experiments.compare import compare, measure, require_outcome
from vrcli.experiments.engine.target import Terms
from vrcli.experiments.experiment import Arm, Experiment, Measurement, TurnPlan, Want, together
from vrcli.experiments.findings import Proved, Traced
from vrcli.experiments.plan import Draw
from vrcli.experiments.tracing import Sought, trace
from vrcli.experiments.verdict import SMALL_DESK, rule_for, tally
from vrcli.reading.calls import chosen_only, repeated_phrase, values_of
from vrcli.reading.outcomes import PRESENT, Outcome, parse_outcome
from vrcli.reading.sentences import sentences
from vrcli.records import replace
from vrcli.session.schema import Finding, Support
from vrcli.session.turn import RecordedTurn

FELL = 6.0
"""The weight that a source gains if its first five drops all lose the outcome."""
PATIENCE = 8
"""Samples to wait for an outcome on a rebuilt prompt. They show one in three in 96%."""


def prove_outcome(
    experiment: Experiment,
    terms: Terms,
    *,
    known: Mapping[int, float] | None = None,
    verdicts: bool = True,
    follow: Callable[[Proved], TurnPlan[Proved]] | None = None,
) -> TurnPlan[Proved]:
    """The plan that proves the experiment's outcome. Without `verdicts`, no source gets one.

    `follow` adds the chain. It comes before the verdicts, which could use up the cap.
    """
    recorded, grounds = experiment.recorded, dict(known or {})
    measurement = yield from measure(experiment)
    outcome, original = require_outcome(measurement, "--prove")
    if reworded := (yield from _reworded(measurement)):
        outcome, original, verdicts = reworded, PRESENT, False
    missed, spent = yield from stays_away(experiment, outcome, original)
    if missed and not terms.thorough:
        return Proved(missed, outcome.spec, original, [Traced(missed)])
    claimed = outcome.claim if original == PRESENT else ""
    judged = _small_desk(experiment) if verdicts and not claimed else []
    if judged and not follow:
        grounds |= yield from _first_look(measurement, judged, terms.margin)
    spent = Counter(spent) | Counter(measurement.looked_at)
    sought = [
        Sought(outcome, original, _telling(outcome, original, recorded), not claimed, grounds)
    ]
    # No argument repeats whole, but part of one may, as in a shell command.
    if outcome.spec == "tool" and (phrase := repeated_phrase(recorded.reply, measurement.chosen)):
        sought.append(Sought(parse_outcome(f"about:{phrase}"), PRESENT, phrase))
    first, *partly = yield from trace(experiment, sought, terms, spent=spent)
    if partly and partly[0].causes and not first.causes:
        [first], outcome, original, judged = partly, sought[1].outcome, PRESENT, []
    claims = (as_claim(first.finding, claimed),) if claimed else ()
    proved = Proved(first.finding, outcome.spec, original, [first], claims)
    proved = (yield from follow(proved)) if follow else proved
    # Where a cause came through an earlier turn, dropping its source from this one shows little.
    if proved.gap or len(proved.chain) > 1:
        return proved
    finding = yield from _with_verdicts(first.finding, measurement, judged, terms.margin)
    return proved._replace(finding=finding)


def stays_away(
    experiment: Experiment, outcome: Outcome, original: str
) -> TurnPlan[tuple[Finding | None, dict[str, int]]]:
    """The finding if an outcome does not come back on a rebuilt prompt, and the samples seen."""
    arm, draws = experiment.arm(), list[Draw]()
    while experiment.recorded.rebuilt and original not in draws and len(draws) < PATIENCE:
        wave = range(len(draws), 2 * len(draws) or 1)
        draws += (each.draw for each in (yield [Want(arm, nth, outcome) for nth in wave]))
    seen = tally(original, draws)
    finding = Finding(
        finding="inconclusive", baseline=seen, doubt="rebuilt", rate_below=seen.rate_below
    )
    return finding if seen.samples == PATIENCE and not seen.held else None, {arm.key: len(draws)}


def _reworded(measurement: Measurement) -> TurnPlan[Outcome | None]:
    """The turn's call by its meaning, if the samples that chose its arguments make it anew."""
    experiment, reply = measurement.experiment, measurement.experiment.recorded.reply
    if not (measurement.outcome and measurement.chosen and reply and len(reply.tool_calls) == 1):
        return None
    meant = parse_outcome(f"call:{chosen_only(reply, measurement.outcome.arguments)}")
    read = yield [Want(experiment.arm(), nth, meant) for nth in range(measurement.spent)]
    return meant if any(each.read and each.draw == PRESENT for each in read) else None


def _small_desk(experiment: Experiment) -> list[int]:
    """The positions of the sources to judge one by one. One that has copies cannot be."""
    recorded, passages = experiment.recorded, experiment.passages
    held = {at: passages.of_sources([recorded.sources[at].id]) for at in recorded.units[:1000]}
    masks = list(held.values())
    few = len(set(masks)) <= SMALL_DESK
    return [at for at, mask in held.items() if few and masks.count(mask) == 1]


def _first_look(
    measurement: Measurement, sources: list[int], margin: float
) -> TurnPlan[dict[int, float]]:
    """The first samples of every verdict, which say where the experiment should begin."""
    experiment, size = measurement.experiment, rule_for(margin).looks[0]
    arms: dict[int, Arm] = {at: measurement.arm(experiment.drop({at})) for at in sources}
    yield from measurement.reach((arm, size) for arm in (measurement.baseline, *arms.values()))
    held = measurement.counts(measurement.baseline).held
    falls = {at: (held - measurement.counts(arm).held) / size for at, arm in arms.items()}
    masks = {
        at: experiment.passages.of_sources([experiment.recorded.sources[at].id]) for at in arms
    }
    return {masks[at]: FELL * fall**3 for at, fall in falls.items() if fall > 0 and masks[at]}


def _with_verdicts(
    finding: Finding, measurement: Measurement, sources: list[int], margin: float
) -> TurnPlan[Finding]:
    if not sources or finding.doubt in ("fluke", "void") or finding.rare:
        return finding
    plans = [compare(measurement, {at}, margin, carriers=False) for at in sources]
    verdicts, arms = {}, []
    for at, compared in zip(sources, (yield from together(plans)), strict=True):
        source, sample = measurement.experiment.recorded.sources[at].id, compared.what_if
        assert compared.result  # there is an outcome
        verdicts[source] = compared.result
        arm = Support(kind="without", sources=(source,), counts=compared.result.dropped)
        arms.append(replace(arm, sample=sample.call, decision=str(sample.draw)) if sample else arm)
    changed = tuple((each,) for each, judged in verdicts.items() if judged.verdict == "changed")
    if changed and finding.finding == "no_source":
        finding = replace(finding, finding="inconclusive", doubt="unclear")
    return replace(
        finding,
        verdicts=verdicts,
        support=(*arms, *finding.support),
        established=changed * (finding.finding == "inconclusive"),
        complete=finding.complete and set(changed) <= set(finding.causes),
    )


def _telling(outcome: Outcome, original: str, recorded: RecordedTurn) -> str:
    """The words that hint at an outcome's source: its claim or value, else the whole answer."""
    if outcome.claim or (outcome.about and original == PRESENT):
        return outcome.claim or outcome.about
    if outcome.spec.startswith("contains:") and original == PRESENT:
        wanted = outcome.spec.partition(":")[2].casefold()
        holding = (text for _, _, text in sentences(recorded.answer) if wanted in text.casefold())
        return next(holding, recorded.answer)
    given = values_of(recorded.reply, outcome.arguments) if recorded.reply else []
    return "\n".join(given) or (original if outcome.arguments else recorded.answer)
