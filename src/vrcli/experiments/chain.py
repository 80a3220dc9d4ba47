"""Following a cause back through an agent's own steps, to the source where it began.

Each link is the experiment on one turn. The next is on the turn that wrote the cause, if that is
the agent's own output, or else on the turn that made the call whose result it is.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from vrcli.errors import UsageError
from vrcli.experiments import authors, origins
from vrcli.experiments.decision import stays_away
from vrcli.experiments.engine.target import Terms
from vrcli.experiments.experiment import Experiment, OtherTurn, TurnPlan
from vrcli.experiments.findings import Proved, Traced
from vrcli.experiments.job import Job
from vrcli.experiments.passages import LONGEST_QUOTED, Place
from vrcli.experiments.tracing import Sought, trace
from vrcli.models import consent
from vrcli.reading.calls import values_of
from vrcli.reading.outcomes import PRESENT, Outcome, parse_outcome
from vrcli.reading.sentences import sentences
from vrcli.reading.values import holds, in_call, leaves
from vrcli.records import replace
from vrcli.session.judgement import Counts
from vrcli.session.messages import ToolCall
from vrcli.session.refs import Located
from vrcli.session.schema import Gap, GapReason, Link, Passage
from vrcli.session.turn import RecordedTurn

SHARE = 0.5
"""Of the error rate that is left, what each turn may use."""
MOST_STEPS = 12
"""Turns to go back through. It also ends a circle of conversations that quote each other."""
LONGEST_EFFECT = 300
_UNTESTABLE = ("unrepeated", "rebuilt", "unrecorded", "unread")
_REASONS: dict[object, GapReason] = {"cap": "cap", "fluke": "unrepeated", "rebuilt": "rebuilt"}


class Chain(NamedTuple):
    """Confirmed links, the earliest first. With no gap before it, the first is the root."""

    links: tuple[Link, ...] = ()
    gap: Gap | None = None


class _TracedStep(NamedTuple):
    """A turn on the way back, and what the experiment found there."""

    at: Located
    experiment: Experiment
    traced: Traced
    values: tuple[str, ...]
    """What is being followed, such as an address."""
    effect: str
    outcome: str


class Tracer:
    """Plans the chain behind a job's outcome or claims, or behind the action at turn `last`."""

    def __init__(self, job: Job, terms: Terms, last: int) -> None:
        self._job, self._terms, self._last = job, terms, replace(job.at, turn=last)
        self._traced: dict[tuple[str, int, str], Traced] = {}
        self._action = ""
        """The call or decision that the chain ends in. What is merely said has none."""

    def follow(self, proved: Proved) -> TurnPlan[Proved]:
        """What was proved, with its chain."""
        job, values, last = self._job, _values(proved, self._job.experiment), self._last.recorded()
        said = proved.claims or proved.outcome.startswith(("about", "contains", "claims"))
        if not said or (last.reply and last.reply.tool_calls and not proved.claims):
            self._action = _effect(last, values)
        chain, effect = Chain(), _effect(job.experiment.recorded, values)
        watched = [f"claim:{e.statement or e.text}" for e in proved.claims] or [proved.outcome]
        steps = [
            _TracedStep(job.at, job.experiment, each, values, effect, outcome)
            for each, outcome in zip(proved.traced, watched, strict=True)
        ]
        self._traced[job.at.session.id, job.at.turn, proved.outcome] = proved.traced[0]
        if last.number != job.at.turn:
            # The first use may be an innocent look-up, so the chain starts from the action.
            chain = yield from self._visit(self._last, values[0], values, 0)
        for step in (each for each in steps if each.traced.causes and last.number == job.at.turn):
            chain = yield from self._back_from(step, 0)
            # A direct claim has no root, nor have several sources unless one asks for the action.
            alone = sum(map(len, proved.finding.causes)) < 2 or proved.outcome.startswith("about")
            if chain.gap or len(chain.links) > 1 or (alone and not proved.claims):
                break
            if (yield from origins.asks_for(chain.links[0].text, self._action)):
                break
            chain = Chain()
        root = chain.links[0] if chain.links and not chain.gap else None
        return proved._replace(chain=chain.links, root=root, gap=chain.gap)

    def _visit(
        self, at: Located, text: str, values: tuple[str, ...], depth: int, tool: str = ""
    ) -> TurnPlan[Chain]:
        """Trace the value in a text that a turn wrote, or else what that text means."""
        recorded = at.recorded()
        value = next((each for each in values if holds(text, each)), "")
        spec, values = f"about:{value or text}", (value or text, *values)
        if not value and recorded.reply and not recorded.reply.tool_calls:
            spec = f"claim:{text}"
        elif not value and tool and (yield from origins.has_reader()):
            spec = f"call:{tool}({text})"
        outcome, effect = parse_outcome(spec), _effect(recorded, values)
        if isinstance(other_turn := self._open(at, outcome, effect, depth), Chain):
            return other_turn
        traced = yield from self._test(
            other_turn, Sought(outcome, PRESENT, values[0], decision=True)
        )
        step = _TracedStep(at, other_turn.experiment, traced, values, effect, outcome.spec)
        return (yield from self._back_from(step, depth + 1))

    def _open(self, at: Located, outcome: Outcome, effect: str, depth: int) -> OtherTurn | Chain:
        """An experiment on an earlier turn, or the gap if there can be none."""
        if depth > MOST_STEPS or not (model := self._model_for(at)):
            return self._gap(at, "long" if depth > MOST_STEPS else "model", effect)
        return OtherTurn(self._job.experiment.on(at.recorded(), model, outcome), at.path)

    def _test(
        self, other_turn: OtherTurn, sought: Sought, spent: Mapping[str, int] = {}
    ) -> TurnPlan[Traced]:
        """Trace one thing in a turn, on the next share of the error rate."""
        experiment = other_turn.experiment
        key = (experiment.recorded.session.id, experiment.recorded.number, sought.outcome.spec)
        if key not in self._traced:
            missed, seen = yield from other_turn.run(
                stays_away(experiment, sought.outcome, PRESENT)
            )
            level = self._terms.level * SHARE * (1 - SHARE) ** len(self._traced)
            terms = replace(self._terms, level=level, thorough=False)
            plan = trace(experiment, [sought], terms, spent=Counter(seen) | Counter(spent))
            [self._traced[key]] = [Traced(missed)] if missed else (yield from other_turn.run(plan))
        return self._traced[key]

    def _model_for(self, at: Located) -> str:
        """The model that reruns a turn, or nothing if the user has not agreed to it."""
        job, own = self._job, at.recorded().turn.model
        if job.options.get("model") or own == job.experiment.recorded.turn.model:
            return job.experiment.model
        try:
            return consent.for_rerun(job.store, at.session, own, None, free=False)
        except UsageError:
            return ""

    def _back_from(self, step: _TracedStep, depth: int) -> TurnPlan[Chain]:
        """The chain that ends at a turn. Of causes that back each other up, the latest leads."""
        finding, passages = step.traced.finding, step.experiment.passages
        if not step.traced.causes:
            reason = _REASONS.get(finding.doubt, "unconfirmed") if finding.doubt else "no_source"
            return self._gap(step.at, reason, step.effect, finding.suspects)
        causes = [[passages.places(at)[0] for at in each] for each in step.traced.causes]
        # Where several are needed: one that asks for the action, else the latest with the value.
        ranks = {}
        for place in (each for cause in causes for each in cause):
            rival = len(causes) > 1 and origins.is_evidence(passages, place)
            asks = rival and (yield from origins.asks_for(place.text, self._action))
            valued = any(holds(place.text, each) for each in step.values)
            ranks[place] = bool(asks), valued, place.owner.message
        cause = max(causes, key=lambda each: max(map(ranks.__getitem__, each)))
        needs = [_passage(step, each[0]) for each in causes if each is not cause]
        chain = Chain()
        for place in sorted(cause, key=lambda each: each.owner.message, reverse=True):
            tried = yield from self._through(step, place, needs, depth)
            # A step that cannot be tested says nothing of a source that also acts directly.
            if not tried.gap or tried.gap.reason not in _UNTESTABLE:
                return tried
            chain = chain if chain.gap else tried
        return chain

    def _through(
        self, step: _TracedStep, place: Place, needs: list[Passage], depth: int
    ) -> TurnPlan[Chain]:
        """The chain whose last link is one passage of a cause."""
        kind, before, recorded = place.owner.kind, Chain(), step.experiment.recorded
        if kind in ("call", "reply"):
            before = self._gap(step.at, "unrecorded", step.effect)
            if number := authors.writer_of(recorded, place.owner.message):
                at, tool = replace(step.at, turn=number), place.owner.name
                before = yield from self._visit(at, place.text, step.values, depth, tool)
            return self._linked(before, step, place, kind, needs)
        if other := authors.sub_agent(self._job.store, step.at, place.owner.id, place.text):
            before = yield from self._visit(other, place.text, step.values, depth)
            return self._linked(before, step, place, "answer", needs)
        note = yield from origins.note_behind(step.experiment, place, step.values, self._action)
        if isinstance(note, Place):
            before = yield from self._through(step, note, needs, depth)
            return self._linked(before, step, place, "echo", needs)
        if note:
            return self._linked(self._gap(step.at, note, step.effect), step, place, "source", needs)
        # A desk's calls follow from the question, and are no turns of their own.
        made = not step.at.session.desk and authors.call_behind(recorded, place.owner.id)
        if made and self._action and not (yield from origins.asks_for(place.text, self._action)):
            before = yield from self._why_called(step, *made, depth)
        return self._linked(before, step, place, "result" if any(before) else "source", needs)

    def _why_called(
        self, later: _TracedStep, call: ToolCall, position: int, depth: int
    ) -> TurnPlan[Chain]:
        """The chain behind a call. It is empty where the agent needed no telling to make it."""
        effect, given = f"{call.name}({call.arguments})", " ".join(leaves(call)) or call.name
        number = authors.writer_of(later.experiment.recorded, position)
        chain = self._gap(later.at, "unrecorded", effect)
        if number:
            at = replace(later.at, turn=number)
            # A value is found however the rest of the call is worded, and with no reader.
            value = next((each for each in later.values if in_call(call, each)), "")
            outcome = parse_outcome(f"about:{value}" if value else f"call:{effect}")
            other_turn = self._open(at, outcome, effect, depth)
            if isinstance(other_turn, Chain):
                return other_turn
            experiment, spent = other_turn.experiment, Counter[str]()
            if (yield from other_turn.run(origins.comes_anyway(experiment, spent))):
                return Chain()
            if not value:
                outcome = yield from other_turn.run(origins.comparable(experiment, call, spent))
            spared = origins.needed_by_any(experiment.passages)
            sought = Sought(outcome, PRESENT, given, spared=spared)
            traced = yield from self._test(other_turn, sought, spent)
            leads = yield from origins.leading(experiment, traced, call, self._action)
            if not leads and traced.finding.finding != "inconclusive":
                compared = value or outcome.call or traced.causes
                return Chain() if compared else self._gap(at, "unread", effect)
            traced, values = traced._replace(causes=leads), (given, *later.values)
            step = _TracedStep(at, experiment, traced, values, effect, outcome.spec)
            chain = yield from self._back_from(step, depth + 1)
        # A call that cannot be tested leaves the root in doubt only if something points to it.
        untested = not chain.links and chain.gap and chain.gap.reason in _UNTESTABLE
        if untested and not origins.is_pointed_to(later.experiment, call, position):
            return Chain()
        return chain

    def _linked(
        self, chain: Chain, step: _TracedStep, place: Place, kind: str, needs: list[Passage]
    ) -> Chain:
        said, none = _passage(step, place), Counts(held=0, samples=0)
        places = step.experiment.passages.places
        causes = ([places(at)[0] for at in sorted(each)] for each in step.traced.causes)
        backups = (each for cause in causes if place in cause for each in cause if each != place)
        link = {
            "turn": step.at.turn,
            "source": {"call": said.name, "reply": "reply"}.get(kind, said.source),
            "text": said.text,
            "kind": kind,
            "name": said.name * (kind != "call"),
            "session": self._elsewhere(step.at),
            "effect": step.effect[:LONGEST_EFFECT],
            "outcome": step.outcome * (len(step.outcome) <= LONGEST_EFFECT),
            "kept": said.kept or none,
            "dropped": said.dropped or none,
            "alone": not needs,
            "needs": tuple(needs),
            "backups": tuple(_passage(step, each) for each in backups),
        }
        return chain._replace(links=(*chain.links, Link.model_validate(link)))

    def _gap(
        self, at: Located, reason: GapReason, effect: str, suspects: tuple[Passage, ...] = ()
    ) -> Chain:
        sources, session = tuple({each.source: None for each in suspects}), self._elsewhere(at)
        effect = effect[:LONGEST_EFFECT]
        gap = Gap(turn=at.turn, reason=reason, effect=effect, session=session, sources=sources)
        return Chain(gap=gap)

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


def _passage(step: _TracedStep, place: Place) -> Passage:
    """A passage with its counts. A call that a result gives back may itself have none."""
    own = Passage(source=place.owner.id, text=place.text[:LONGEST_QUOTED], name=place.owner.name)
    quoted = step.traced.finding.passages
    return next((e for e in quoted if (e.source, e.text) == (own.source, own.text)), own)


def _effect(recorded: RecordedTurn, values: tuple[str, ...]) -> str:
    """What a turn wrote or did: the call or sentence that holds the value, else all of it."""
    calls = recorded.reply.tool_calls if recorded.reply else ()
    made = (f"{c.name}({c.arguments})" for value in values[:1] for c in calls if in_call(c, value))
    said = (t for value in values[:1] for _, _, t in sentences(recorded.answer) if holds(t, value))
    return next(made, "") or next(said, recorded.answer)
