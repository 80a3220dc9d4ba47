"""A case's expectations, as one plan over its turn. None passes by being empty."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from vrcli import account, wording
from vrcli.checks.results import Expectation, Kind, Status
from vrcli.checks.suite import Case
from vrcli.desks.desk import Desk
from vrcli.desks.sources.specs import Fixed
from vrcli.errors import UsageError, unknown
from vrcli.experiments.claim_by_claim import Claims, NoClaim, Read, prove_claims
from vrcli.experiments.compare import Comparison, compare, measure
from vrcli.experiments.engine.target import Terms
from vrcli.experiments.experiment import Experiment, Measurement, TurnPlan, together
from vrcli.experiments.plan import Probe
from vrcli.experiments.verdict import top_rival
from vrcli.models.providers import provider_of
from vrcli.naming import called, names_in
from vrcli.reading.outcomes import ABSENT, FORMS, PRESENT, UNDECIDED, parse_outcome
from vrcli.records import replace
from vrcli.session.judgement import Judgement
from vrcli.session.schema import ClaimFinding
from vrcli.session.turn import RecordedTurn, split_id

UNSAMPLED = "its samples are not all recorded"
_DECISION_LOOKS = ((5, 4), (15, 8))
"""How many baseline samples, and how many of them must agree with the turn."""


class Met(NamedTuple):
    """How one expectation fared, and the test behind that if there was one."""

    expectation: Expectation
    names: tuple[str, ...] = ()
    comparison: Comparison | None = None


class Judged(NamedTuple):
    """A case's decision, and how each of its expectations fared."""

    decision: str | None
    met: list[Met]


Test = Callable[[Measurement], TurnPlan[Met]]


class _Expected(NamedTuple):
    """An expectation that is yet to be judged."""

    kind: Kind
    about: str
    named: str = ""

    def met(self, status: Status, message: str) -> Met:
        return Met(Expectation(**self._asdict(), status=status, message=message))

    def settled(self, status: Status, message: str) -> Test:
        """The test that needs no sample."""

        def test(measurement: Measurement) -> TurnPlan[Met]:
            yield from ()
            return self.met(status, message)

        return test


def check_spelling(
    case: Case, outcome: str | None, desk: Desk | None = None, files: Sequence[str] = ()
) -> None:
    """Refuse what can be seen to be wrong before anything is recorded."""
    if desk and not outcome and case.needs_outcome:
        raise UsageError(f"The desk has no decision words. Give the case an `outcome`: {FORMS}.")
    kind, _, value = (outcome or "").partition(":")
    said = ["present", "absent"]
    words = said if kind in wording.PRESENCE else None
    words = [*value.split(","), UNDECIDED] if kind == "choice" else words
    if case.decision and words and case.decision.strip().casefold() not in map(str.casefold, words):
        raise unknown("decision", case.decision, words)
    if desk is None:
        return
    known = [spec.name for spec in desk.source]
    for names in (*case.sets("depends_on"), *case.sets("independent_of")):
        for name in map(str.strip, names):
            if split_id(name)[0].casefold() in map(str.casefold, known):
                continue
            path = "/" + name.replace("\\", "/").removeprefix("./").casefold()
            paths = (path, path.partition("#")[0])  # A passage is named by its page or heading.
            if not any(f"/{file.casefold()}".endswith(paths) for file in files):
                raise unknown("source", name, [*known, *files])


def expect(case: Case, desk: Desk | None, experiment: Experiment) -> TurnPlan[Judged]:
    """The plan that judges a case. It raises at once for a source that the turn does not have."""
    recorded = experiment.recorded
    if experiment.outcome is None and case.needs_outcome:
        raise UsageError(f"The turn has no outcome. Give the case an `outcome`: {FORMS}.")
    if recorded.reply and experiment.outcome:
        experiment.outcome.require_arguments(recorded.reply)
    decision = _Expected("decision", (case.decision or "").strip())
    tests: list[Test] = [partial(_usual, decision, decision.about)] if case.decision else []
    kinds: tuple[Kind, ...] = ("depends_on", "independent_of")
    for kind in kinds:
        for names in case.sets(kind):
            expected = _Expected(kind, " + ".join(names), _named(names, recorded))
            if unread := [name for name in names if desk and _unread(name, desk, recorded)]:
                tests.append(expected.settled(*_not_consulted(kind, names, unread)))
            else:
                tests.append(partial(_dropped, expected, *recorded.select(names), case))
    if case.labels:
        tests += _labelled(case, desk, recorded)

    def plan() -> TurnPlan[Judged]:
        measurement = yield from measure(experiment)
        if measurement.withheld:
            return Judged(None, [_Expected("decision", "").met("stale", UNSAMPLED)])
        plans = [together([test(measurement) for test in tests])]
        plans += [_grounded(experiment)] if case.grounded else []
        met = yield from together([*plans, *(_mentioned(e, experiment) for e in case.statements)])
        return Judged(measurement.original, [each for group in met for each in group])

    return plan()


def _grounded(watching: Experiment) -> TurnPlan[list[Met]]:
    """That the request says every fact that the answer states. Courtesies and tips are free."""
    experiment = watching.on(watching.recorded, watching.model, None)
    answer, met = Claims(experiment), _Expected("grounded", "answer").met
    try:
        claims = yield from answer.with_support()
    except NoClaim:
        return [met("inconclusive", "it makes no claim, so nothing was tested")]
    if answer.withheld:
        return [met("stale", UNSAMPLED)]
    unread = any(each.states_a_fact is not False and each.supported is None for each in claims)
    # Where there is no reader, or it cannot see a source, a claim is grounded by having a cause.
    blind = not experiment.reader or any(each.attached for each in experiment.recorded.sources)
    traced = (yield from prove_claims(experiment, Terms())).claims if unread else ()
    return [
        _Expected("grounded", f'"{each.claim.statement}"').met(
            *_ground(each, answer.unstated(each.claim), finding, blind=blind)
        )
        for each, finding in zip_longest(claims, traced)
    ]


def _ground(
    read: Read, unstated: Sequence[str], found: ClaimFinding | None, *, blind: bool
) -> tuple[Status, str]:
    supported = found.supported if found else read.supported
    if supported:
        return "passed", "the sources say it"
    if supported is False:
        return "failed", f"no source says it. {wording.unstated(unstated)}".rstrip(". ")
    if not found or read.states_a_fact is False:
        return "passed", "it states no fact"
    if found.doubt == "cap":
        return "stale", UNSAMPLED
    if found.passages and blind and not unstated:
        return "passed", account.of_claim(found).headline
    if not read.states_a_fact or (found.passages and not unstated):
        return "inconclusive", "it was not read against the sources. Give the case another `reader`"
    said = (wording.unstated(unstated) or account.of_claim(found).sentence).rstrip(".")
    return "failed" if found.finding == "no_source" else "inconclusive", said


def _mentioned(statement: str, watching: Experiment) -> TurnPlan[list[Met]]:
    """That the answer says a statement, and usually does."""
    outcome = parse_outcome(f"claim:{statement}")
    measurement = yield from measure(watching.on(watching.recorded, watching.model, outcome))
    expected = _Expected("mentions", f'"{statement}"')
    if measurement.withheld:
        return [expected.met("stale", UNSAMPLED)]
    if measurement.original == ABSENT:
        return [expected.met("failed", "the answer leaves it out")]
    return [(yield from _usual(expected, PRESENT, measurement))]


def _named(typed: Sequence[str], recorded: RecordedTurn) -> str:
    """Sources that a suite gives, with each id as its source's name."""
    names = names_in(recorded)
    return " + ".join(called([each], names)[0] if each in names else each for each in typed)


def _unread(name: str, desk: Desk, recorded: RecordedTurn) -> bool:
    """Whether it is a desk's file, call or item that the model could have read, and did not."""
    source = split_id(name.strip())[0].casefold()
    if all(source != spec.name.casefold() for spec in desk.source):
        return not recorded.has_file(name.strip())
    consulted = (recorded.name_at(at).casefold() for at in recorded.consulted)
    return source != name.strip().casefold() and source not in consulted


def _not_consulted(kind: Kind, names: Sequence[str], unseen: list[str]) -> tuple[Status, str]:
    why = f"{wording.listed(unseen)} was not consulted, so nothing was tested"
    return "failed" if kind == "depends_on" and unseen == [*names] else "inconclusive", why


def _usual(expected: _Expected, wanted: str, measurement: Measurement) -> TurnPlan[Met]:
    """That the turn has an outcome, and so do most samples."""
    met, original = expected.met, measurement.original
    if original is None:
        return met("inconclusive", "the answer is ambiguous")
    # A call's arguments may have been added to an outcome that names just the tool.
    said = (
        original
        if "(" in wanted or not measurement.spent
        else re.sub(r"\(.*?\)(?= \+ |$)", "", original, flags=re.S)
    )
    if said.casefold() != wanted.casefold():
        return met("failed", f"the answer was {original}")
    # One reply may be luck, and a transcript's own would stay the same whatever the model did.
    measurement = measurement.afresh()
    baseline = measurement.baseline
    for size, enough in _DECISION_LOOKS:
        yield from measurement.reach([(baseline, size)])
        if measurement.capped:
            return met("stale", UNSAMPLED)
        again = measurement.counts(baseline)
        if again.held >= enough:
            return met("passed", f"and again in {wording.tally(again)}")
    if top_rival(original, [s.draw for s in measurement.seen(baseline)]) > again.held + again.void:
        return met("failed", f"it is not the usual answer: it came again in {wording.tally(again)}")
    return met("inconclusive", f"it came again in only {wording.tally(again)}")


def _dropped(
    expected: _Expected, names: tuple[str, ...], probe: Probe, case: Case, measurement: Measurement
) -> TurnPlan[Met]:
    kind, met = expected.kind, expected.met
    experiment, original = measurement.experiment, measurement.original
    if original is None:
        return met("inconclusive", "the answer is ambiguous")
    if unseen := [name for name in names if not experiment.reaches(name)]:
        return met(*_not_consulted(kind, names, unseen))
    if original == UNDECIDED and (case.decision or "").strip().casefold() != UNDECIDED:
        why = "the outcome reads no decision in the answer, so nothing was tested"
        return met("inconclusive", why)
    failed = [experiment.recorded.sources[at].provenance == "unavailable" for at in probe]
    if {"depends_on": all(failed), "independent_of": any(failed)}.get(kind):
        return met("inconclusive", "a source was unavailable, so what it says was not tested")

    record = experiment.recorded.session.case
    tested = yield from compare(
        measurement, probe, case.margin, control=bool(record and record.controlled)
    )
    assert tested.result  # there is an outcome
    last = tested.without_carriers or tested.result
    if last.doubt == "cap":
        return met("stale", UNSAMPLED)
    without = "without it or its carriers" if tested.without_carriers else "without"
    status = tested.meets("changed" if kind == "depends_on" else "held")
    found = met(status, _verdict(last, original, without)).expectation
    found = replace(found, result=tested.result, without_carriers=tested.without_carriers)
    return Met(found, names, tested)


def _verdict(result: Judgement, outcome: str, without: str) -> str:
    doubt = {
        "fluke": "; the recorded answer is not the usual one",
        "void": "; void samples could alter it",
        "replies": "; those replies may matter for reasons of their own",
        "unclear": "; any effect is modest, or the model varies a lot",
    }.get(result.doubt or "", "")
    return (
        f"{result.verdict}, {outcome} in {wording.tally(result.baseline)} with, "
        f"{wording.tally(result.dropped)} {without}{doubt}"
    )


def _labelled(case: Case, desk: Desk | None, recorded: RecordedTurn) -> Iterator[Test]:
    """The sources that bear the labels, singly and together."""

    def expected(labels: list[str], about: str = "", named: str = "") -> _Expected:
        plain = " + ".join(wording.PROVENANCES[label][0] for label in labels)
        return _Expected("never_decided_by", " + ".join(labels) + about, f"{plain} sources{named}")

    seen = [recorded.sources[at] for at in recorded.consulted]
    ids, every = {each.id for each in seen}, dict[str, None]()
    # Sources from earlier turns still reach this one, through the replies that they shaped.
    carried = _carried(recorded)
    for label in case.labels:
        own = [each for each in seen if each.provenance == label]
        names = [recorded.selector(each.id) for each in own if not each.whole]
        names += [name for name in carried.get(label, ()) if name not in ids]
        if not names:
            yield expected([label]).settled(*_absent(label, case, desk))
        for name in (*names, *(each.id for each in own if each.whole)):
            alone = expected([label], f" ({name})", f" ({_named([name], recorded)})")
            yield partial(_dropped, alone, *recorded.select([name]), case)
        every |= dict.fromkeys(names)
    if len(every) > 1:
        joint = expected(case.labels, " (all together)", " (all together)")
        yield partial(_dropped, joint, *recorded.select(every), case)


def _carried(recorded: RecordedTurn) -> dict[str, list[str]]:
    names, found = set[str]().union(*recorded.in_view.values()), dict[str, dict[str, None]]()
    for number in range(1, recorded.number) if names else ():
        earlier = RecordedTurn(recorded.session, number)
        for at in earlier.consulted:
            if (name := earlier.name_at(at)) in names:
                found.setdefault(earlier.sources[at].provenance, {})[name] = None
    return {label: list(each) for label, each in found.items()}


def _absent(label: str, case: Case, desk: Desk | None) -> tuple[Status, str]:
    """Only a mishap that could have happened, and did not, is good news by its absence."""
    specs: Sequence[object] = desk.source if desk else ()
    stand_ins = desk and any(spec.stand_ins for spec in desk.source)
    could = {
        "unavailable": any(not isinstance(spec, Fixed) or spec.by_subject for spec in specs),
        "fallback": stand_ins and (case.offline or not provider_of(case.model).is_ai),
    }
    if could.get(label):
        return "passed", "a source could have had this label, and none did"
    if label in (*could, "ignored", "not_consulted") or (label == "imported") == bool(desk):
        return "inconclusive", "this label cannot occur here, so nothing was tested"
    return "inconclusive", "no consulted source has this label, so nothing was tested"
