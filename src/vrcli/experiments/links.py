"""One step of a chain: by which lane did something reach this turn?

The test is `passages.confirm`. With every mention gone the outcome must fall, and with just one
lane put back it must return. Those two requests differ in nothing else.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from vrcli.experiments.causes import support
from vrcli.experiments.compare import past_the_notice
from vrcli.experiments.experiment import Arm, Experiment, Measurement, TurnPlan
from vrcli.experiments.mentions import Lane, Mentions, Writing, left_out, writings_in
from vrcli.experiments.passages import (
    LEAST_FALL,
    LONGEST_QUOTED,
    Confirmation,
    Excerpt,
    as_passages,
    confirm,
    excerpts,
    rate,
    survives,
)
from vrcli.experiments.tracing import HINT_LEVEL
from vrcli.records import replace
from vrcli.session.judgement import Counts
from vrcli.session.schema import Finding, GapReason, Link

SCREENING = 2
"""Samples that choose among lanes. They prove nothing, so the test draws its own."""
MOST_SCREENED, MOST_TESTED = 12, 3
MOST_WRITINGS = 256


@dataclass(frozen=True)
class Hop:
    """What came of testing the lanes into a turn. `lane` is the one confirmed, if any was."""

    measurement: Measurement
    mentions: Mentions
    tested: Confirmation
    lane: Lane | None = None
    stored: Confirmation | None = None
    """For an echo: the test of the call that stored it, together with the echo."""
    alone: tuple[Arm, Counts] | None = None
    """The arm that kept the outcome with every other source gone, if one did."""

    def arm(self, kept: Lane) -> Arm:
        """The arm in which these are the only mentions."""
        return self.measurement.arm(self.mentions.edits(kept))


def first_arms(measurement: Measurement, mentions: Mentions) -> list[Arm]:
    """The arms that settle the likeliest lane on a steady model."""
    lane = mentions.lanes[0]
    kept = [mentions.everything, Lane(), lane, *[_with_its_call(lane)] * bool(lane.echoes)]
    edits = [*map(mentions.edits, kept), mentions.edits(lane, alone=True)]
    return list({arm.key: arm for arm in map(measurement.arm, edits)}.values())


def find_lane(
    measurement: Measurement, mentions: Mentions, lanes: Sequence[Lane], used: int = 0
) -> TurnPlan[Hop]:
    """Test the first lane at once. If another mention is what matters, look among the rest.

    The first `used` samples of each arm may have chosen the lanes, so they are passed over.
    """
    hop, _ = yield from past_the_notice(
        measurement.afresh(),
        lambda each: _find_lane(each, mentions, lanes, used),
        lambda found: found.lane is not None,
    )
    return hop


def _find_lane(
    measurement: Measurement, mentions: Mentions, lanes: Sequence[Lane], used: int
) -> TurnPlan[Hop]:
    def arm(kept: Lane) -> Arm:
        return measurement.arm(mentions.edits(kept))

    def test(kept: Arm, screened: int = 0) -> TurnPlan[Confirmation]:
        # The other two arms choose no lane, so every test may share their samples.
        own = measurement.afresh(silent=measurement.silent)
        yield from own.reach([(kept, max(used, screened)), (arm(Lane()), used)])
        tested = yield from confirm(own, arm(mentions.everything), [arm(Lane())], kept, HINT_LEVEL)
        yield from measurement.reach((each, len(own.seen(each))) for each in own.arms.values())
        return tested

    lane, tested = lanes[0], (yield from test(arm(lanes[0])))
    matters = rate(tested.baseline) - rate(tested.without[0]) >= LEAST_FALL
    if not tested.confirmed and matters and not measurement.capped:
        others = _spread(lanes[1:])
        yield from measurement.reach((arm(each), SCREENING) for each in others)
        held = {each: measurement.counts(arm(each), 0, SCREENING).held for each in others}
        for lane in sorted(filter(held.get, others), key=lambda r: -held[r])[:MOST_TESTED]:
            if (tested := (yield from test(arm(lane), SCREENING))).confirmed:
                break
    if not tested.confirmed:
        return Hop(measurement, mentions, tested)
    stored = (yield from test(arm(_with_its_call(lane)))) if lane.echoes else None
    for whole in (False, True):
        lone = measurement.arm(mentions.edits(lane, alone=True, whole=whole))
        if (enough := (yield from test(lone))).confirmed:
            return Hop(measurement, mentions, tested, lane, stored, (lone, enough.alone))
    return Hop(measurement, mentions, tested, lane, stored)


def finding_of(hop: Hop, root: Link | None) -> TurnPlan[Finding | None]:
    """A turn's finding, where its hop earns one: the lane if it is needed, else the root."""
    assert hop.lane
    if not hop.alone:
        return None
    measurement, mentions, lane = hop.measurement, hop.mentions, hop.lane
    recorded, (lone, alone) = measurement.experiment.recorded, hop.alone
    rest = Lane(
        tuple(each for each in mentions.writings if each not in lane.writings),
        excerpts=tuple(each for each in mentions.excerpts if each not in lane.quoted),
    )
    drop, quoted, own = hop.arm(rest), lane.quoted, measurement.afresh(silent=measurement.silent)
    tested = yield from confirm(own, hop.arm(mentions.everything), [drop], lone, HINT_LEVEL)
    if carried := not tested.confirmed:
        origins = mentions.origins
        if (
            not root
            or len(origins) != 1
            or origins[0].excerpts[0].text[:LONGEST_QUOTED] != root.text
        ):
            return None
        drop, quoted, tested = hop.arm(Lane()), origins[0].quoted, hop.tested
    passages = as_passages(recorded, quoted)
    ids = tuple(dict.fromkeys(each.source for each in passages))
    without = support(measurement if carried else own, drop, "without", ids, narrowed=True)
    kept = support(measurement, lone, "alone", ids, narrowed=True)
    return Finding(
        finding="found",
        causes=(ids,) if ids else (),
        passages=passages,
        baseline=tested.baseline,
        support=(replace(without, counts=tested.without[0]), replace(kept, counts=alone)),
        copies=(ids,) if len(ids) > 1 else (),
        without_carriers=carried,
        silent=measurement.silent,
    )


class Blame:
    """What a search's finding leaves open about the agent's own part in it."""

    def __init__(self, experiment: Experiment, finding: Finding) -> None:
        recorded = experiment.recorded
        places = {recorded.sources[at].id: at for at in recorded.consulted}
        written = writings_in(recorded)[-MOST_WRITINGS:]
        self._experiment, self._finding = experiment, finding
        self._causes = [{places[s] for s in cause if s in places} for cause in finding.causes]
        self._blamed = set[int]().union(*self._causes)
        unexplained = finding.finding == "no_source"
        lost = 2 * rate(finding.baseline) <= 1 and left_out(experiment, written)
        self._own = finding.without_carriers or unexplained or lost
        echoes = Mentions(experiment, "", written).echoes if self._blamed else []
        quoted = [echo for echo in echoes if self._rests_on(echo.sentence)]
        self._relayed = {echo.sentence.position for echo in quoted}
        self.writings = written if self._own else list(dict.fromkeys(e.of for e in quoted))
        """The agent's own sentences that may be the cause."""
        beside = (each for each in self._causes if self._own or each & self._relayed)
        self.rivals = None if unexplained else set[int]().union(*beside) - self._relayed
        """The sources that may be enough by themselves, and so would hide what those do."""

    def may_relay(self, value: str) -> bool:
        """Whether the agent's own mention of a value may be behind the finding."""
        echoes = Mentions.of(self._experiment, value).echoes
        return self._own or any(echo.sentence.position in self._blamed for echo in echoes)

    @property
    def outside(self) -> bool:
        """Whether it blames sources, and none that the agent passed along."""
        return (
            self._finding.finding == "found"
            and bool(self._blamed)
            and not (self._relayed or self._own)
        )

    def direct(self, measurement: Measurement) -> TurnPlan[int | None]:
        """The position of the one source that decides by its own words, if there is one."""
        finding = self._finding
        if len(self._causes) != 1 or finding.without_carriers:
            return None
        cause, said = finding.causes[0], {each.source: each.text for each in finding.passages}
        # One sentence that was planted in several sources is one root.
        if cause not in finding.copies and len({said.get(each, each) for each in cause}) > 1:
            return None
        if self._relayed:
            # A result that repeats its query decides by itself if it still does without the echo.
            unechoed = Mentions(self._experiment, "", self.writings).edits(Lane())
            if not (yield from survives(measurement.afresh(), measurement.arm(unechoed))):
                return None
        return min(self._blamed, default=None)

    @property
    def reason(self) -> GapReason:
        """Why the finding gives no link."""
        finding = self._finding
        if finding.doubt == "cap":
            return "cap"
        if finding.finding == "no_source":
            return "no_source"
        if self.outside:
            return "several"
        return "unconfirmed" if finding.baseline.held else "unrepeated"

    def _rests_on(self, sentence: Excerpt) -> bool:
        """Whether a sentence is of a blamed source, and is its passage if it has one."""
        source = self._experiment.recorded.sources[sentence.position].id
        quoted = [each.text for each in self._finding.passages if each.source == source]
        said = sentence.text[:LONGEST_QUOTED]
        return sentence.position in self._blamed and (not quoted or any(said in q for q in quoted))


def try_own_words(
    measurement: Measurement, writings: Sequence[Writing], gone: set[int] | None = None
) -> TurnPlan[Hop | None]:
    """Find a sentence of the agent's own that brings the outcome, with some sources `gone`.

    By default those are all that say more than the agent wrote.
    """
    experiment, writings = measurement.experiment, writings[-MOST_WRITINGS:]
    if not writings:
        return None
    if gone is None:
        echoes = Mentions(experiment, "", writings).echoes
        said = Counter(echo.sentence.position for echo in echoes)
        bare = {at for at, count in said.items() if count >= len(excerpts(experiment.recorded, at))}
        gone = set(experiment.recorded.units) - bare
    mentions = Mentions(experiment, "", writings, experiment.drop(gone))
    if not (writing := (yield from _guess_writing(measurement.afresh(), mentions))):
        return None
    echoes = [e for e in mentions.echoes if e.of == writing and e.sentence.position not in gone]
    lanes = [*(Lane(echoes=(each,)) for each in reversed(echoes)), Lane((writing,))]
    return (yield from find_lane(measurement, mentions, lanes, used=SCREENING))


def _guess_writing(measurement: Measurement, mentions: Mentions) -> TurnPlan[Writing | None]:
    """Guess which of the agent's own sentences is enough, by halving them. It proves nothing."""

    def keeping(writings: Iterable[Writing]) -> Arm:
        chosen = dict.fromkeys(writings)
        echoes = tuple(echo for echo in mentions.echoes if echo.of in chosen)
        return measurement.arm(mentions.edits(Lane(tuple(chosen), echoes)))

    left = list(mentions.writings)
    full, none = keeping(left), keeping(())
    for arm, hopeless in ((full, 0), (none, SCREENING)):
        yield from measurement.reach([(arm, SCREENING)])
        if measurement.counts(arm, 0, SCREENING).held == hopeless:
            return None
    while len(left) > 1:
        halves = left[: len(left) // 2], left[len(left) // 2 :]
        arms = [keeping(half) for half in halves]
        for size in (1, SCREENING):
            yield from measurement.reach((arm, size) for arm in arms)
            first, second = (measurement.counts(arm, 0, size).held for arm in arms)
            if first != second:
                break
        if not (first or second):
            return None
        left = halves[second > first]
    return left[0]


def _with_its_call(lane: Lane) -> Lane:
    return Lane(tuple(echo.of for echo in lane.echoes), lane.echoes)


def _spread(lanes: Sequence[Lane]) -> list[Lane]:
    """As many lanes as can be screened: the likeliest, and the latest of the stored notes."""
    latest = [each for each in lanes if each.echoes and not each.echoes[0].asked][-2:]
    origins = [each for each in lanes if not each.writing][: MOST_SCREENED // 2]
    chosen = list(dict.fromkeys([*latest, *origins, *lanes]))[:MOST_SCREENED]
    return [each for each in lanes if each in chosen]
