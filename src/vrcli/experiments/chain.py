"""Following a cause back through an agent's own steps, to the source where it began.

Each link is a test on one turn. When what reached that turn is the agent's own earlier output, a
result that echoes it or a sub-agent's answer, the next test is on the turn that wrote it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from vrcli.errors import UsageError
from vrcli.experiments import authors
from vrcli.experiments.causes import searchable
from vrcli.experiments.compare import measure, require_outcome
from vrcli.experiments.experiment import Experiment, Measurement, TurnPlan, Visit, Want
from vrcli.experiments.job import Job
from vrcli.experiments.links import Blame, Hop, find_lane, finding_of, first_arms, try_own_words
from vrcli.experiments.mentions import Lane, Mentions, values_in, writings_in
from vrcli.experiments.passages import LONGEST_QUOTED, LOOKS, as_passages
from vrcli.experiments.tracing import Lead, Proved, guarded, is_large, trace_decision
from vrcli.models import consent
from vrcli.reading.outcomes import PRESENT, parse_outcome
from vrcli.reading.sentences import sentences
from vrcli.reading.values import holds, in_call
from vrcli.records import replace
from vrcli.session.judgement import Counts
from vrcli.session.refs import Located
from vrcli.session.schema import Finding, Gap, GapReason, Link, Passage

T = TypeVar("T")
MOST_STEPS = 12
"""Turns to go back through. It also ends a circle of conversations that quote each other."""
LONGEST_EFFECT = 300


@dataclass(frozen=True)
class Chain:
    """Confirmed links, the earliest first. With no gap before it, the first is the root."""

    links: tuple[Link, ...] = ()
    gap: Gap | None = None

    @property
    def root(self) -> Link | None:
        first = self.links[0] if self.links and not self.gap else None
        return first if first and first.kind == "source" else None

    def behind(self, proved: Proved) -> Proved:
        """What was proved, with this as its chain."""
        return proved._replace(chain=self.links, root=self.root, gap=self.gap)


@dataclass
class _Station:
    """A turn on the way back, and what is looked for in its reply."""

    at: Located
    measurement: Measurement
    value: str = ""
    visit: Visit | None = None
    """None for the turn that the job is about."""
    hops: dict[str, Hop] = field(default_factory=dict)
    finding: Finding | None = None

    @property
    def experiment(self) -> Experiment:
        return self.measurement.experiment

    def run(self, plan: TurnPlan[T]) -> TurnPlan[T]:
        return self.visit.run(plan) if self.visit else plan


class Tracer:
    """Plans the chain behind a job's outcome or claims."""

    def __init__(self, job: Job, foreseen: dict[str, bool]) -> None:
        """`foreseen` is filled for an estimate: by arm, whether the hints say the outcome goes."""
        self._job, self._foreseen = job, foreseen
        self._stations: dict[tuple[str, int, str], _Station] = {}
        self._tested_at: dict[tuple[str, int], _Station] = {}
        """By a link's session and turn."""

    def outcome(self, own: TurnPlan[Proved], *, last: int, thorough: bool) -> TurnPlan[Proved]:
        """The job's outcome, with the chain to its turn or on to the action at turn `last`.

        `own` is the one-turn proof, which is run only if the hints do not settle the finding.
        """
        job = self._job
        measurement = yield from measure(job.experiment)
        outcome, original = require_outcome(measurement, "--prove")
        about = outcome.about
        here = _Station(job.at, measurement, about if original == PRESENT else "")
        self._stations[job.at.session.id, job.at.turn, here.value] = here
        action = self._station(replace(job.at, turn=last), about) if last != job.at.turn else here
        large = is_large(job.experiment)
        chain, finding, hop = Chain(), None, None
        hinted = values_in(measurement) if large and not thorough else []
        if value := here.value or next(iter(hinted), ""):
            yield from self._first_wave(action, value, here)
            hop = yield from self._hop(here, value)
            # A value that is passed along, such as an order's id, need not be why the call is made.
            if hop and hop.lane and (here.value or hop.alone):
                chain = yield from self._through(here, hop, 0)
                finding = None if thorough else (yield from finding_of(hop, chain.root))
        elif large and not thorough:
            chain = yield from self._by_own_words(here, 0)
        if here.value and not chain.links:
            chain = yield from self._by_own_words(here, 0)
        # The links come before any search of this turn, which may take the whole cap.
        later = Chain()
        if action and action is not here:
            later = yield from self._back_from(action, 0, hinted=True)
        if not finding and searchable(job.experiment):
            proved = yield from own
            if proved.outcome != outcome.spec:
                # No source decides the tool, and the proof went on to a phrase in its arguments.
                return proved
            finding = proved.finding
        here.finding = finding = finding or (yield from self._searched(here))
        # Words that are enough with no source are not the cause where the turn needs a source.
        spare = chain.links and not (hop and hop.lane) and Blame(job.experiment, finding).outside
        if spare or not chain.links:
            chain = _worth_telling(here, (yield from self._from_finding(here, finding, 0)))
        if action and action is not here and not later.links:
            later = yield from self._back_from(action, 0)
        whole = later if _says_more(later, chain) else chain
        proved = Proved.of(_reconciled(finding, chain), outcome, original)
        return (yield from self._with_needs(whole)).behind(proved)

    def claims(self, own: TurnPlan[Proved]) -> TurnPlan[Proved]:
        """The claims that `own` proves, with the chain of the first that came by another turn."""
        experiment, proved = self._job.experiment, (yield from own)
        for claim in (each for each in proved.claims if each.finding == "found"):
            measurement = Measurement(experiment, parse_outcome(f"claim:{claim.text}"), PRESENT)
            here = _Station(self._job.at, measurement, claim.text, finding=claim)
            chain = yield from self._from_finding(here, claim, 0)
            if len(chain.links) > bool(chain.root):
                return (yield from self._with_needs(chain)).behind(proved)
        return proved

    def _station(self, at: Located, value: str, *, sentence: bool = False) -> _Station | None:
        """The station for a turn, or None if the user has not agreed to its model."""
        job, key = self._job, (at.session.id, at.turn, value)
        if key not in self._stations:
            recorded, model = at.recorded(), job.experiment.model
            if (
                not job.options.get("model")
                and recorded.turn.model != job.experiment.recorded.turn.model
            ):
                try:
                    model = consent.for_rerun(
                        job.store, at.session, recorded.turn.model, None, free=False
                    )
                except UsageError:
                    return None
            # A sentence of prose is seldom repeated word for word, so it is read as a claim.
            prose = sentence and recorded.reply and not recorded.reply.tool_calls
            outcome = parse_outcome(f"{'claim' if prose else 'about'}:{value}")
            experiment = Experiment(recorded, model, outcome, reader=job.experiment.reader)
            measurement = Measurement(experiment, outcome, PRESENT)
            self._stations[key] = _Station(at, measurement, value, Visit(experiment, at.path))
        return self._stations[key]

    def _first_wave(self, action: _Station | None, value: str, here: _Station) -> TurnPlan[None]:
        """Buy the first samples of every link that the hints foresee. None depends on another."""
        path, wave = [here], list[Want]()
        station = action or here
        while len(path) <= MOST_STEPS:
            path += [station] * (station is not here)
            lanes = Mentions.of(station.experiment, value).lanes
            writing = lanes[0].writing if lanes else None
            number = writing and authors.writer_of(station.experiment.recorded, writing)
            if not number or not (
                earlier := self._station(replace(station.at, turn=number), value)
            ):
                break
            station = earlier
        for station in path:
            measurement, mentions = station.measurement, Mentions.of(station.experiment, value)
            for arm in first_arms(measurement, mentions) if mentions.lanes else ():
                spent = measurement.spent * (arm.key == measurement.baseline.key)
                nths = range(spent, spent + LOOKS[0])
                wave += (Want(arm, nth, measurement.outcome, station.visit) for nth in nths)
                self._foreseen[arm.key] = arm.key == measurement.arm(mentions.edits(Lane())).key
        # A small cap is better spent on a few links in full than on a part of each.
        if 0 < len(wave) <= self._job.caps.max_calls:
            yield wave

    def _hop(self, station: _Station, value: str) -> TurnPlan[Hop | None]:
        """Test the lanes of a value into a turn. None where the request does not mention it."""
        if value not in station.hops:
            mentions = Mentions.of(station.experiment, value)
            if not mentions.lanes:
                return None
            plan = find_lane(station.measurement, mentions, mentions.lanes)
            station.hops[value] = yield from station.run(plan)
        return station.hops[value]

    def _back_from(self, station: _Station, depth: int, *, hinted: bool = False) -> TurnPlan[Chain]:
        """The chain that ends at a turn. With `hinted`, there is no search of it if hints fail."""
        if depth > MOST_STEPS:
            return self._gap(station.at, "long")
        hop = yield from self._hop(station, station.value)
        if hop and hop.lane:
            return (yield from self._through(station, hop, depth))
        if hop and hop.measurement.capped:
            return self._gap(station.at, "cap")
        if hop and not hop.tested.baseline.held:
            return self._gap(station.at, "unrepeated")
        if (chain := (yield from self._by_own_words(station, depth))).links or hinted:
            return chain
        return (yield from self._from_finding(station, (yield from self._searched(station)), depth))

    def _by_own_words(self, station: _Station, depth: int) -> TurnPlan[Chain]:
        """The chain through something that the agent wrote, if that is enough with no source."""
        writings = writings_in(station.experiment.recorded)
        hop = yield from station.run(try_own_words(station.measurement, writings))
        return (yield from self._through(station, hop, depth)) if hop and hop.lane else Chain()

    def _searched(self, station: _Station) -> TurnPlan[Finding]:
        if station.finding is None:
            if not searchable(station.experiment):
                return Finding(finding="no_source", baseline=Counts(held=0, samples=0))
            lead = Lead(station.value, margin=self._job.margin, max_calls=self._job.caps.max_calls)
            plan = guarded(station.measurement.afresh(), trace_decision, lead)
            station.finding = yield from station.run(plan)
        return station.finding

    def _through(self, station: _Station, hop: Hop, depth: int) -> TurnPlan[Chain]:
        """The chain whose last links are a confirmed lane."""
        assert hop.lane
        lane, links = hop.lane, tuple(self._links(station, hop))
        if hop.stored and not hop.stored.confirmed:
            gap = self._gap(station.at, "cap" if hop.measurement.capped else "unconfirmed")
            return replace(gap, links=links[-1:])
        if not (writing := lane.writing):
            return (yield from self._into(station, lane.excerpts[0].position, links[0], depth))
        if number := authors.writer_of(station.experiment.recorded, writing):
            at = replace(station.at, turn=number)
            before = yield from self._on_to(at, writing.text, station, depth)
        else:
            before = self._gap(station.at, "unrecorded")
        # A step that cannot be reproduced says nothing of the source, which may act directly too.
        if (
            before.gap
            and before.gap.reason in ("unrepeated", "unrecorded")
            and hop.mentions.origins
        ):
            plan = find_lane(station.measurement, hop.mentions, hop.mentions.origins)
            if (direct := (yield from station.run(plan))).lane:
                return (yield from self._through(station, direct, depth))
        return replace(before, links=(*before.links, *links))

    def _into(self, station: _Station, position: int, link: Link, depth: int) -> TurnPlan[Chain]:
        """A source is the root, unless it is the recorded answer of a sub-agent."""
        if not (at := authors.sub_agent(self._job.store, station.at, position, link.text)):
            return Chain((link,))
        before = yield from self._on_to(at, link.text, station, depth)
        return replace(before, links=(*before.links, replace(link, kind="answer")))

    def _on_to(self, at: Located, text: str, reader: _Station, depth: int) -> TurnPlan[Chain]:
        """Go to the turn that wrote a text, and look for the value in it, or else for all of it."""
        values = [reader.value, *values_in(reader.measurement, written=False)]
        value = next((each for each in values if each and holds(text, each)), "")
        if not (writer := self._station(at, value or text, sentence=not value)):
            return self._gap(at, "model")
        return (yield from self._back_from(writer, depth + 1))

    def _from_finding(self, station: _Station, finding: Finding, depth: int) -> TurnPlan[Chain]:
        """Go on from what a search found, if the agent's own output may be behind it."""
        blame = Blame(station.experiment, finding)
        hop = None
        for value in values_in(station.measurement) if finding.finding != "no_source" else ():
            if not (hop and hop.lane) and blame.may_relay(value):
                hop = yield from self._hop(station, value)
        if not (hop and hop.lane) and blame.writings and finding.doubt != "cap":
            plan = try_own_words(station.measurement, blame.writings, blame.rivals)
            hop = yield from station.run(plan)
        if hop and hop.lane:
            return (yield from self._through(station, hop, depth))
        if (position := (yield from station.run(blame.direct(station.measurement)))) is not None:
            link = self._found_link(station, finding)
            return (yield from self._into(station, position, link, depth))
        reason = "cap" if hop and hop.measurement.capped else blame.reason
        return self._gap(station.at, reason, [s for cause in finding.causes for s in cause])

    def _with_needs(self, chain: Chain) -> TurnPlan[Chain]:
        """Name what else a link needs. It comes last, since a search may take the whole cap."""
        links = []
        for link in chain.links:
            needs: list[Passage] = []
            if not link.alone:
                station = self._tested_at[link.session, link.turn]
                finding = yield from self._searched(station)
                quoted = {each.source: each for each in finding.passages}
                mentions = (each for hop in station.hops.values() for each in hop.mentions.excerpts)
                held = {
                    link.source,
                    *(station.experiment.recorded.sources[e.position].id for e in mentions),
                }
                others = (s for cause in finding.causes if held.isdisjoint(cause) for s in cause)
                needs = [quoted.get(each) or Passage(source=each, text="") for each in others]
            links.append(replace(link, needs=tuple(needs)))
        return replace(chain, links=tuple(links))

    def _links(self, station: _Station, hop: Hop) -> Iterator[Link]:
        assert hop.lane
        lane, recorded = hop.lane, station.experiment.recorded
        if writing := lane.writing:
            tested, kind = hop.stored or hop.tested, "call" if writing.call else "reply"
            said = Passage(source=writing.call.name if writing.call else "reply", text=writing.text)
            yield self._link(station, kind, said, tested.alone, tested.without[0], hop)
        for passage in as_passages(recorded, lane.quoted[:1]):
            kind = "echo" if lane.echoes else "source"
            yield self._link(station, kind, passage, hop.tested.alone, hop.tested.without[0], hop)

    def _found_link(self, station: _Station, finding: Finding) -> Link:
        name = finding.causes[0][0]
        source = next(each for each in station.experiment.recorded.sources if each.id == name)
        whole = Passage(source=name, text=source.body.strip(), name=source.name)
        passage = next((each for each in finding.passages if each.source == name), whole)
        arms = [each for each in finding.support if each.kind == "without" and name in each.sources]
        return self._link(station, "source", passage, finding.baseline, arms[-1].counts)

    def _link(
        self,
        station: _Station,
        kind: str,
        said: Passage,
        kept: Counts,
        dropped: Counts,
        hop: Hop | None = None,
    ) -> Link:
        link = Link.model_validate(
            {
                "turn": station.at.turn,
                "source": said.source,
                "text": said.text[:LONGEST_QUOTED],
                "kind": kind,
                "name": said.name,
                "session": self._elsewhere(station.at),
                "effect": _effect(station)[:LONGEST_EFFECT],
                "kept": kept,
                "dropped": dropped,
                "alone": not hop or hop.alone is not None,
            }
        )
        self._tested_at[link.session, link.turn] = station
        return link

    def _gap(self, at: Located, reason: GapReason, sources: Sequence[str] = ()) -> Chain:
        where = self._elsewhere(at)
        return Chain(gap=Gap(turn=at.turn, reason=reason, session=where, sources=tuple(sources)))

    def _elsewhere(self, at: Located) -> str:
        return "" if at.path == self._job.at.path else at.name


def _effect(station: _Station) -> str:
    """What a turn wrote or did: the call or sentence that holds the value, else all of it."""
    recorded, value = station.experiment.recorded, station.value
    for call in recorded.reply.tool_calls if recorded.reply and value else ():
        if in_call(call, value):
            return f"{call.name}({call.arguments})"
    said = (text for _, _, text in sentences(recorded.answer) if value and holds(text, value))
    return next(said, recorded.answer)


def _worth_telling(here: _Station, chain: Chain) -> Chain:
    """The chain from a job's own finding, unless it would only say what the finding does."""
    if not chain.links:
        relayed = here.finding and here.finding.finding == "found"
        return chain if relayed and chain.gap and chain.gap.reason != "several" else Chain()
    steps = here.value or writings_in(here.experiment.recorded)
    return chain if steps or chain.gap or len(chain.links) > 1 else Chain()


def _says_more(later: Chain, first: Chain) -> bool:
    """Whether the chain to the last use of a value should be given, and not that to its first."""
    if later.links:
        return True
    # The first use may be an innocent look-up, whose source must not pass for the action's.
    return bool(later.gap and (not first.links or later.gap.reason == "several"))


def _reconciled(finding: Finding, chain: Chain) -> Finding:
    """The finding without what would acquit a link: a source can be spare and still the cause."""
    if not chain.links:
        return finding
    linked = {link.source for link in chain.links if not link.session and link.kind != "call"}
    verdicts = {
        source: judged
        for source, judged in finding.verdicts.items()
        if source not in linked or judged.verdict == "changed"
    }
    last = chain.links[-1]
    if finding.finding == "no_source" or (
        finding.finding == "inconclusive" and finding.doubt == "fluke"
    ):
        return Finding(finding="found", baseline=last.kept, silent=finding.silent)
    relayed = any(link.kind != "source" for link in chain.links)
    return replace(finding, verdicts=verdicts, complete=finding.complete and not relayed)
