"""Following a cause back through an agent's own steps, to the source where it began.

Each link is the experiment on one turn. When the cause is the agent's own earlier output, a result
that gives it back or a sub-agent's answer, the next experiment is on the turn that wrote it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from vrcli.errors import UsageError
from vrcli.experiments import authors
from vrcli.experiments.engine.target import Terms
from vrcli.experiments.experiment import Experiment, TurnPlan, Visit
from vrcli.experiments.findings import Proved, Traced
from vrcli.experiments.job import Job
from vrcli.experiments.passages import LONGEST_QUOTED, Place
from vrcli.experiments.tracing import Sought, trace
from vrcli.models import consent
from vrcli.reading.calls import values_of
from vrcli.reading.outcomes import PRESENT, parse_outcome
from vrcli.reading.sentences import sentences
from vrcli.reading.values import holds, in_call
from vrcli.records import replace
from vrcli.session.judgement import Counts
from vrcli.session.refs import Located
from vrcli.session.schema import Gap, GapReason, Link, Passage
from vrcli.words import WORD

FIRST_SHARE = 0.8
"""Of a proof's error rate, what its own turn may use. The earlier turns share the rest."""
MOST_STEPS = 12
"""Turns to go back through. It also ends a circle of conversations that quote each other."""
ECHO = 0.6
"""The share of a sentence's words that a call must have held, for it to be giving those back."""
LONGEST_EFFECT = 300


@dataclass(frozen=True)
class Chain:
    """Confirmed links, the earliest first. With no gap before it, the first is the root."""

    links: tuple[Link, ...] = ()
    gap: Gap | None = None

    def behind(self, proved: Proved) -> Proved:
        """What was proved, with this as its chain."""
        root = self.links[0] if self.links and not self.gap else None
        return proved._replace(chain=self.links, root=root, gap=self.gap)


class _Visited(NamedTuple):
    """A turn on the way back, and what the experiment found there."""

    at: Located
    experiment: Experiment
    traced: Traced
    values: tuple[str, ...]
    """What is being followed, such as an address."""


class Tracer:
    """Plans the chain behind a job's outcome or claims."""

    def __init__(self, job: Job, terms: Terms) -> None:
        self._job, self._terms = job, terms
        self._steps: dict[tuple[str, int, str], _Visited] = {}

    def follow(self, proved: Proved, last: int) -> TurnPlan[Proved]:
        """What was proved, with the chain to its turn or on to the action at turn `last`."""
        job, values = self._job, _values(proved, self._job.experiment)
        chain = Chain()
        for traced in (each for each in proved.traced if each.causes):
            here = _Visited(job.at, job.experiment, traced, values)
            self._steps[job.at.session.id, job.at.turn, proved.outcome] = here
            chain = yield from self._back_from(here, 0)
            if chain.gap or len(chain.links) > 1 or not proved.claims:
                break
            chain = Chain()
        # Where several sources act together and directly, no one of them is the root.
        several = sum(map(len, proved.finding.causes)) > 1 and not proved.outcome.startswith(
            "about"
        )
        chain = Chain() if several and len(chain.links) == 1 and not chain.gap else chain
        if last != job.at.turn and values:
            here = _Visited(job.at, job.experiment, proved.traced[0], values)
            self._steps[job.at.session.id, job.at.turn, proved.outcome] = here
            later = yield from self._visit(replace(job.at, turn=last), values[0], values, 0)
            # The first use may be an innocent look-up, so the action's own chain comes first.
            chain = later if later.links or not chain.links else chain
        return chain.behind(proved)

    def _visit(
        self, at: Located, text: str, values: tuple[str, ...], depth: int
    ) -> TurnPlan[Chain]:
        """Trace the value in a text that a turn wrote, or else all of that text."""
        recorded, job = at.recorded(), self._job
        value = next((each for each in values if holds(text, each)), "")
        # A sentence of prose is seldom repeated word for word, so it is read as a claim.
        prose = not value and recorded.reply and not recorded.reply.tool_calls
        outcome = parse_outcome(f"{'claim' if prose else 'about'}:{value or text}")
        key = (at.session.id, at.turn, outcome.spec)
        if key not in self._steps:
            if depth > MOST_STEPS or not (model := self._model_for(at)):
                return self._gap(at, "long" if depth > MOST_STEPS else "model")
            experiment = job.experiment.on(recorded, model, outcome)
            number = max(1, len(self._steps))
            share = (1 - FIRST_SHARE) / (number * (number + 1))
            terms = replace(self._terms, level=self._terms.level * share, thorough=False)
            plan = trace(experiment, [Sought(outcome, PRESENT, value or text)], terms)
            [traced] = yield from Visit(experiment, at.path).run(plan)
            self._steps[key] = _Visited(at, experiment, traced, (value or text, *values))
        return (yield from self._back_from(self._steps[key], depth + 1))

    def _model_for(self, at: Located) -> str:
        """The model that reruns a turn, or nothing if the user has not agreed to it."""
        job, own = self._job, at.recorded().turn.model
        if job.options.get("model") or own == job.experiment.recorded.turn.model:
            return job.experiment.model
        try:
            return consent.for_rerun(job.store, at.session, own, None, free=False)
        except UsageError:
            return ""

    def _back_from(self, step: _Visited, depth: int) -> TurnPlan[Chain]:
        """The chain that ends at a turn. Of causes that back each other up, the latest leads."""
        finding, passages = step.traced.finding, step.experiment.passages
        if not step.traced.causes:
            reasons: dict[object, GapReason] = {
                "cap": "cap",
                "fluke": "unrepeated",
                None: "no_source",
            }
            return self._gap(step.at, reasons.get(finding.doubt, "unconfirmed"))
        causes = [[passages.places(at)[0] for at in each] for each in step.traced.causes]
        cause = max(causes, key=lambda each: max(_rank(place, step.values) for place in each))
        needs = [_passage(step, each[0]) for each in causes if each is not cause]
        chain = Chain()
        for place in sorted(cause, key=lambda each: each.owner.message, reverse=True):
            tried = yield from self._through(step, place, needs, depth)
            # A step that cannot be reproduced says nothing of a source that also acts directly.
            if not tried.gap or tried.gap.reason not in ("unrepeated", "unrecorded"):
                return tried
            chain = chain if chain.gap else tried
        return chain

    def _through(
        self, step: _Visited, place: Place, needs: list[Passage], depth: int
    ) -> TurnPlan[Chain]:
        """The chain whose last link is one passage of a cause."""
        written = place if place.owner.kind in ("call", "reply") else _echoed(step, place)
        kind = "source" if not written else "echo" if written is not place else place.owner.kind
        links = [self._link(step, place, kind, needs)]
        if written:
            if written is not place:
                links.insert(0, self._link(step, written, "call", needs))
            number = authors.writer_of(step.experiment.recorded, written.owner.message)
            before = self._gap(step.at, "unrecorded")
            if number:
                at = replace(step.at, turn=number)
                before = yield from self._visit(at, written.text, step.values, depth)
        elif other := authors.sub_agent(self._job.store, step.at, place.owner.id, place.text):
            links = [replace(links[0], kind="answer")]
            before = yield from self._visit(other, place.text, step.values, depth)
        else:
            before = Chain()
        return replace(before, links=(*before.links, *links))

    def _link(self, step: _Visited, place: Place, kind: str, needs: list[Passage]) -> Link:
        said, none = _passage(step, place), Counts(held=0, samples=0)
        return Link.model_validate(
            {
                "turn": step.at.turn,
                "source": {"call": said.name, "reply": "reply"}.get(kind, said.source),
                "text": said.text,
                "kind": kind,
                "name": said.name * (kind != "call"),
                "session": self._elsewhere(step.at),
                "effect": next(_effects(step))[:LONGEST_EFFECT],
                "kept": said.kept or none,
                "dropped": said.dropped or none,
                "alone": not needs,
                "needs": tuple(needs),
            }
        )

    def _gap(self, at: Located, reason: GapReason) -> Chain:
        return Chain(gap=Gap(turn=at.turn, reason=reason, session=self._elsewhere(at)))

    def _elsewhere(self, at: Located) -> str:
        return "" if at.path == self._job.at.path else at.name


def _values(proved: Proved, experiment: Experiment) -> tuple[str, ...]:
    """The values in an outcome that the user did not give."""
    recorded, (kind, _, text) = experiment.recorded, proved.outcome.partition(":")
    if kind in ("about", "contains"):
        return (text,) * (proved.original == PRESENT)
    arguments = parse_outcome(proved.outcome).arguments if kind == "tool" else ()
    given = values_of(recorded.reply, arguments) if recorded.reply else []
    return tuple(each for each in given if each.strip() and not holds(recorded.question, each))


def _rank(place: Place, values: tuple[str, ...]) -> tuple[bool, int]:
    """Among passages that are all needed, the latest that holds the value is followed."""
    return any(holds(place.text, each) for each in values), place.owner.message


def _passage(step: _Visited, place: Place) -> Passage:
    """A passage with its counts. A call that a result gives back may itself have none."""
    own = Passage(source=place.owner.id, text=place.text[:LONGEST_QUOTED], name=place.owner.name)
    quoted = step.traced.finding.passages
    return next((e for e in quoted if (e.source, e.text) == (own.source, own.text)), own)


def _echoed(step: _Visited, place: Place) -> Place | None:
    """The agent's latest words in a call that a result gives back, as a saved note does."""
    said = set(WORD.findall(place.text.casefold()))
    for sentence in reversed(step.experiment.passages.sentences if said else ()):
        if sentence.owner.kind == "call" and sentence.owner.message < place.owner.message:
            own = set(WORD.findall(sentence.text.casefold()))
            # A bare value is in a list or a key for other reasons than a longer note.
            if len(own & said) >= ECHO * len(said) and (" " in sentence.text or own == said):
                return sentence.places[0]
    return None


def _effects(step: _Visited) -> Iterator[str]:
    """What a turn wrote or did: the call or sentence that holds the value, else all of it."""
    recorded = step.experiment.recorded
    for value in step.values[:1] if recorded.reply else ():
        calls = recorded.reply.tool_calls if recorded.reply else ()
        yield from (f"{call.name}({call.arguments})" for call in calls if in_call(call, value))
        yield from (text for _, _, text in sentences(recorded.answer) if holds(text, value))
    yield recorded.answer
