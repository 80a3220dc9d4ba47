"""Tracing an outcome to its passages: the hint first, and a search only if that fails."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from vrcli.experiments import passages
from vrcli.experiments.causes import Group, dropping, search_sources, searchable, support
from vrcli.experiments.compare import past_the_notice
from vrcli.experiments.experiment import Arm, Experiment, Measurement, TurnPlan, Want
from vrcli.experiments.passages import Confirmation, Excerpt, confirm, excerpts, locate, rate
from vrcli.experiments.plan import Miss
from vrcli.experiments.verdict import MARGIN, SMALL_DESK
from vrcli.reading.outcomes import PRESENT, Outcome
from vrcli.records import replace
from vrcli.session import edits
from vrcli.session.edits import NOTICE
from vrcli.session.judgement import Doubt
from vrcli.session.messages import Text
from vrcli.session.schema import ClaimFinding, Edit, Finding, Gap, Link, Rewrite, Support
from vrcli.session.turn import RecordedTurn, Shown

HINT_LEVEL, GUESS_LEVEL = 0.04, 0.01
"""How often the hint, and then a guess, may name a non-cause. An answer's claims share them."""
NARROWING_LEVEL = 0.04
"""How often the wrong sentence of a true cause may be named."""
MOST_SUSPECTS = 6
"""How many share `HINT_LEVEL`. Past these, halving the sources finds a cause in fewer calls."""


class Lead(NamedTuple):
    """What is to be traced, and what is known before any sample is drawn."""

    said: str
    """The claim, answer or call, whose words hint at its source."""
    suspect: Sequence[Excerpt] = ()
    """A claim's likeliest sentence, with any that repeat it."""
    kept: Sequence[Excerpt] = ()
    """What stays when the suspect is left alone: the suspects of every claim tested with it."""
    shared_by: int = 1
    """How many claims share the error rate."""
    hinted: int = 1
    """How many of those have a suspect."""
    margin: float = MARGIN
    thorough: bool = False
    max_calls: int = 200
    """The cap on calls, which sets how long to wait for a rare outcome."""


Tracing = Callable[[Measurement, Lead], TurnPlan[Finding]]


class Proved(NamedTuple):
    """A finding, what it is about, and the chain behind it."""

    finding: Finding
    outcome: str
    original: str
    claims: tuple[ClaimFinding, ...] = ()
    untested_claims: tuple[str, ...] = ()
    chain: tuple[Link, ...] = ()
    root: Link | None = None
    gap: Gap | None = None

    @classmethod
    def of(cls, finding: Finding, outcome: Outcome, original: str) -> "Proved":
        """The finding about one outcome, which is its claim's too if the answer makes one."""
        claimed = outcome.claim if original == PRESENT else ""
        claims = (ClaimFinding(**dict(finding), text=claimed),) if claimed else ()
        return cls(finding, outcome.spec, original, claims)


def suspect_for(
    recorded: RecordedTurn, said: str, within: Sequence[int] = (), beside: str = ""
) -> list[Excerpt]:
    """The sentence that holds most of what was said, of any source or of those `within`.

    With `beside`, it is the one that holds most of what that text lacks.
    """
    # It takes milliseconds to load, and a decision on a small desk needs no hint.
    from vrcli.reading.claims import suspects

    places = {recorded.sources[at].id: at for at in within or recorded.units}
    known = f"{recorded.question}\n\n{beside}" if beside else recorded.question
    for each in suspects(said, known, recorded.sources):
        if each.source in places:
            found = passages.with_repeats(recorded, places[each.source], each.span)
            return [one for one in found if not within or one.position in within]
    return []


def is_large(experiment: Experiment) -> bool:
    """Whether a turn has too many sources to give each a verdict."""
    return len(searchable(experiment, carried=False)) > SMALL_DESK


def guarded(measurement: Measurement, trace: Tracing, lead: Lead) -> TurnPlan[Finding]:
    """Trace an outcome, with the guards that every finding needs."""
    finding, last = yield from past_the_notice(
        measurement,
        lambda each: trace(each, lead),
        lambda found: bool(found.causes or found.established),
        early=True,
    )
    if finding.finding == "no_source" and measurement.experiment.recorded.may_hide_sources:
        finding = replace(finding, finding="inconclusive", doubt="untested", complete=False)
    elif finding.finding == "no_source" and (yield from _needs_what_it_was_told(last)):
        doubt: Doubt = "cap" if last.capped else "told"
        finding = replace(finding, finding="inconclusive", doubt=doubt, complete=False)
    return replace(finding, silent=last.silent)


def trace_decision(measurement: Measurement, lead: Lead) -> TurnPlan[Finding]:
    """What decides an outcome, down to the passage."""
    experiment = measurement.experiment
    hinted = is_large(experiment) and not (lead.thorough or experiment.replan)
    if hinted and (suspect := suspect_for(experiment.recorded, lead.said)):
        tested, found = yield from _test(measurement, suspect, suspect, HINT_LEVEL)
        # A steady model that ignores the suspect, and needs something else, was a decoy's.
        if not found and rate(tested.without[0]) == 1 and not tested.alone.held:
            found = yield from _guess(measurement, lead._replace(suspect=suspect))
        if found:
            return found
    return (yield from _search(measurement, lead))


def trace_claim(measurement: Measurement, lead: Lead) -> TurnPlan[Finding]:
    """What a claim comes from: a passage, or no source."""
    experiment = measurement.experiment
    if lead.thorough or experiment.replan:
        return (yield from _search(measurement, lead))
    if not searchable(experiment):
        return Finding(finding="no_source", baseline=measurement.counts(measurement.baseline))
    needed = False
    if lead.suspect:
        level = HINT_LEVEL / lead.hinted
        tested, found = yield from _test(measurement, lead.suspect, lead.kept, level)
        needed = all(tested.fell)
        if needed and not found:
            found = yield from _test_a_pair(measurement, lead, tested)
        if found:
            return found
    if not needed:
        everything = {at for group in searchable(experiment) for at in group}
        nothing = dropping(measurement, everything, carriers=True)
        if (yield from passages.survives(measurement, nothing)):
            counts = measurement.counts(measurement.baseline)
            arm = support(measurement, nothing, "nothing")
            return Finding(finding="no_source", baseline=counts, support=(arm,))
        doubt = _not_worth_a_search(measurement, nothing)
        if doubt == "fluke" and lead.shared_by == 1:
            # A rare claim takes most of the cap, so only one tested by itself is followed.
            return (yield from _search(measurement, lead))
        if doubt:
            counts = measurement.counts(measurement.baseline)
            arm = support(measurement, nothing, "nothing")
            return Finding(finding="inconclusive", baseline=counts, support=(arm,), doubt=doubt)
        if found := (yield from _guess(measurement, lead)):
            return found
    baseline = measurement.counts(measurement.baseline)
    if baseline.void and baseline.void >= baseline.samples:
        # A search must stand whatever void samples would have said, and with so many none can.
        searched = Finding(finding="inconclusive", baseline=baseline, doubt="void")
    else:
        searched = yield from _search(measurement, lead)
    drops = (
        arm.counts
        for arm in searched.support
        if arm.kind == "without" and arm.sources in searched.causes
    )
    if not all(passages.mostly_gone(searched.baseline, each) for each in drops):
        searched = Finding(finding="inconclusive", baseline=searched.baseline, doubt="unclear")
    if searched.finding != "inconclusive":
        return searched
    # What a search salvages has an error rate of its own, which an answer's claims do not share.
    known = lead.suspect if needed else []
    quoted = passages.as_passages(experiment.recorded, known)
    return replace(searched, established=(_ids(experiment, known),) * needed, passages=quoted)


def trace_suspects(
    measurement: Measurement, lead: Lead, suspects: Sequence[Sequence[Excerpt]]
) -> TurnPlan[Finding]:
    """Try suspects in turn, and stop at the first that is confirmed. No source gets a verdict.

    One sample that keeps the outcome passes a suspect over. That can only withhold a finding, so
    the sample counts in the test too. The suspects were listed beforehand, and share one level.
    """
    suspects = suspects[:MOST_SUSPECTS]
    needed: list[Sequence[Excerpt]] = []
    for suspect in suspects:
        # Each test reads its arms from the first sample on, whichever others have drawn them.
        own = measurement.afresh(silent=measurement.silent)
        drop = passages.without(own, suspect)
        [first] = yield [Want(drop, 0, own.outcome)]
        if first.draw in (own.original, Miss.UNSENT):
            continue
        places = {each.position for each in suspect}
        sets = [*(s for s in needed if places.isdisjoint(e.position for e in s)), suspect]
        kept = [each for one in sets for each in one]
        drops, lone = [passages.without(own, each) for each in sets], passages.alone(own, kept)
        tested = yield from confirm(own, own.baseline, drops, lone, HINT_LEVEL / len(suspects))
        needed = sets if all(tested.fell) else needed
        if tested.confirmed:
            yield from measurement.reach((arm, len(own.seen(arm))) for arm in own.arms.values())
            found, narrowed = _found(own, tested, sets, drops, lone), any(e.span for e in kept)
            return replace(
                found,
                passages=tuple(each for each in found.passages if each.text),
                support=tuple(replace(arm, narrowed=narrowed) for arm in found.support),
            )
    # A source that is needed rules out "no source", though the outcome may return with all gone.
    rest = _search if needed else trace_claim
    return (yield from rest(measurement, lead._replace(suspect=())))


def _needs_what_it_was_told(measurement: Measurement) -> TurnPlan[bool]:
    """Whether an outcome that survives every source's going needs other text that stayed.

    That is the user's earlier questions, and a sentence of the instructions that states the claim.
    """
    experiment = measurement.experiment
    recorded, session = experiment.recorded, experiment.recorded.session
    earlier = (turn.question for turn in session.turns[: recorded.number - 1])
    told = {session.messages[at].text for at in earlier if at is not None} - {recorded.question, ""}
    told = {text for text in told if text not in recorded.question}
    if measurement.outcome and (claim := measurement.outcome.claim):
        from vrcli.reading.claims import suspects

        stayed = [Shown(id=t, provenance="local", detail="", text=t) for t in recorded.untested]
        told |= {s.source[slice(*s.span)] for s in suspects(claim, recorded.question, stayed)}
    everything = {at for group in searchable(experiment) for at in group}
    ids, rewrites = experiment.ids(everything), []
    for at, message in enumerate(experiment.editor.messages if told else ()):
        parts = edits.without(message, ids).parts if message.role in ("system", "user") else ()
        for index, part in enumerate(parts):
            if isinstance(part, Text) and (found := [each for each in told if each in part.text]):
                pattern = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
                rewrites.append(
                    Rewrite(message=at, part=index, text=re.sub(pattern, NOTICE, part.text))
                )
    if not rewrites:
        return False
    nothing = dropping(measurement, everything, carriers=True).variant.edits
    return not (yield from passages.survives(measurement, measurement.arm([*nothing, *rewrites])))


def _not_worth_a_search(measurement: Measurement, nothing: Arm) -> Doubt | None:
    baseline, bare = measurement.counts(measurement.baseline), measurement.counts(nothing)
    if measurement.capped:
        return "cap"
    if 2 * rate(baseline) <= 1:
        return "void" if baseline.void else "fluke"
    if not passages.mostly_gone(baseline, bare):
        return "void" if bare.void else "unclear"
    return None


def _test(
    measurement: Measurement, suspect: Sequence[Excerpt], kept: Sequence[Excerpt], level: float
) -> TurnPlan[tuple[Confirmation, Finding | None]]:
    """Test one suspect. The finding is None unless it is confirmed."""
    drop, lone = passages.without(measurement, suspect), passages.alone(measurement, kept)
    tested = yield from confirm(measurement, measurement.baseline, [drop], lone, level)
    if not tested.confirmed:
        return tested, None
    return tested, _found(measurement, tested, [suspect], [drop], lone)


def _test_a_pair(
    measurement: Measurement, lead: Lead, first: Confirmation
) -> TurnPlan[Finding | None]:
    """A suspect is needed, but is not enough. Try it with a sentence that has the claim's rest.

    Like a guess, whose level it takes, that sentence is confirmed on fresh samples.
    """
    second = suspect_for(measurement.experiment.recorded, lead.said, beside=lead.suspect[0].text)
    if measurement.capped or not second or not set(second).isdisjoint(lead.kept):
        return None
    drop = passages.without(measurement, second)
    lone = passages.alone(measurement, [*lead.kept, *second])
    level = GUESS_LEVEL / lead.shared_by
    tested = yield from confirm(measurement, measurement.baseline, [drop], lone, level)
    if not (tested.confirmed and passages.mostly_gone(tested.alone, first.without[0])):
        return None
    both = [(lead.suspect, first.without[0]), (second, tested.without[0])]
    both.sort(key=lambda each: (each[0][0].position, each[0][0].span or ()))
    sets, counts = [each for each, _ in both], [each for _, each in both]
    drops = [passages.without(measurement, each) for each in sets]
    return _found(measurement, tested._replace(without=counts), sets, drops, lone)


def _found(
    measurement: Measurement,
    tested: Confirmation,
    sets: Sequence[Sequence[Excerpt]],
    drops: Sequence[Arm],
    lone: Arm,
) -> Finding:
    """The finding that each of these suspects is needed, and that together they are enough."""
    experiment = measurement.experiment
    causes = tuple(dict.fromkeys(_ids(experiment, each) for each in sets))
    return Finding(
        finding="found",
        causes=causes,
        passages=passages.as_passages(experiment.recorded, (e for each in sets for e in each)),
        baseline=tested.baseline,
        support=_support(measurement, tested, sets, drops, lone),
        copies=tuple(cause for cause in causes if len(cause) > 1),
    )


def _guess(measurement: Measurement, lead: Lead) -> TurnPlan[Finding | None]:
    """Look for a lone cause with one sample a question, and then test it like a hint."""

    def lacking(groups: list[Group]) -> Arm:
        return dropping(measurement, {at for group in groups for at in group}, carriers=False)

    groups = searchable(measurement.experiment, carried=False)
    if not groups or not (group := (yield from locate(measurement, groups, lacking))):
        return None
    suspect = yield from _sentence_of(measurement, group, [], [])
    if not suspect or suspect == list(lead.suspect):
        return None
    return (yield from _test(measurement, suspect, suspect, GUESS_LEVEL / lead.shared_by))[1]


def _sentence_of(
    measurement: Measurement, group: Group, others: list[Excerpt], base: Sequence[Edit]
) -> TurnPlan[list[Excerpt]]:
    """Guess the sentence that matters in a source and its copies, with `others` gone."""
    recorded = measurement.experiment.recorded
    # Copies differ at most in spacing, so their sentences line up.
    places = [list(each) for each in zip(*(excerpts(recorded, at) for at in group), strict=False)]

    def lacking(chosen: list[list[Excerpt]]) -> Arm:
        return passages.without(measurement, [*others, *(e for each in chosen for e in each)], base)

    return (yield from locate(measurement, places, lacking)) or []


def _search(measurement: Measurement, lead: Lead) -> TurnPlan[Finding]:
    finding = yield from search_sources(
        measurement, lead.said, lead.margin, thorough=lead.thorough, max_calls=lead.max_calls
    )
    if finding.finding != "found":
        return finding
    return (yield from narrowed(measurement, finding, lead.said))


def narrowed(measurement: Measurement, finding: Finding, said: str) -> TurnPlan[Finding]:
    """The finding with the passage of each of its sources, as far as reruns confirm them."""
    experiment = measurement.experiment
    recorded = experiment.recorded
    places = {recorded.sources[at].id: at for at in recorded.consulted}
    named = {source for cause in finding.causes for source in cause}
    if not named <= places.keys():
        return finding
    groups = [
        g for g in searchable(experiment, carried=False) if recorded.sources[g[0]].id in named
    ]
    causes = [[g for g in groups if recorded.sources[g[0]].id in cause] for cause in finding.causes]
    short = {
        g: [excerpts(recorded, at)[0] for at in g]
        for g in groups
        if len(excerpts(recorded, g[0])) == 1
    }
    finding = replace(
        finding,
        passages=passages.as_passages(recorded, (e for each in short.values() for e in each)),
    )
    if len(short) == len(groups) or experiment.replan or finding.rare:
        return finding
    # A sentence must be shown to matter itself, and not through what repeats its source.
    base = (
        experiment.carriers(set(recorded.units), copies=False).edits
        if finding.without_carriers
        else []
    )
    attempt = partial(_confirm_sentences, measurement, finding, causes, base)
    hinted = {g: short.get(g) or suspect_for(recorded, said, g) for g in groups}
    if all(hinted.values()) and (confirmed := (yield from attempt(hinted))):
        return confirmed
    guessed = dict(short)
    for group in (g for g in groups if g not in short):
        cause = next(each for each in causes if group in each)
        others = [Excerpt(at, None, "") for g in cause if g != group for at in g]
        guessed[group] = yield from _sentence_of(measurement, group, others, base)
        if not guessed[group]:
            return finding
    return (guessed != hinted and (yield from attempt(guessed))) or finding


def _confirm_sentences(
    measurement: Measurement,
    finding: Finding,
    causes: list[list[Group]],
    base: Sequence[Edit],
    chosen: dict[Group, list[Excerpt]],
) -> TurnPlan[Finding | None]:
    sets = [[each for group in cause for each in chosen[group]] for cause in causes]
    kept = [each for found in chosen.values() for each in found]
    drops = [passages.without(measurement, each, base) for each in sets]
    lone = passages.alone(measurement, kept, base)
    tested = yield from confirm(measurement, measurement.arm(base), drops, lone, NARROWING_LEVEL)
    if not tested.confirmed:
        return None
    return replace(
        finding,
        passages=passages.as_passages(measurement.experiment.recorded, kept),
        support=(*finding.support, *_support(measurement, tested, sets, drops, lone)),
    )


def _support(
    measurement: Measurement,
    tested: Confirmation,
    sets: Sequence[Sequence[Excerpt]],
    drops: Sequence[Arm],
    lone: Arm,
) -> tuple[Support, ...]:
    ids = [_ids(measurement.experiment, each) for each in sets]
    arms = [
        replace(support(measurement, arm, "without", names, narrowed=True), counts=counts)
        for arm, names, counts in zip(drops, ids, tested.without, strict=True)
    ]
    everyone = dict.fromkeys(name for names in ids for name in names)
    last = support(measurement, lone, "alone", everyone, narrowed=True)
    return (*arms, replace(last, counts=tested.alone))


def _ids(experiment: Experiment, found: Sequence[Excerpt]) -> tuple[str, ...]:
    positions = sorted({each.position for each in found})
    return tuple(experiment.recorded.sources[at].id for at in positions)
