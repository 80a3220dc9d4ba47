"""An experiment on a recorded turn: its arms, and how plans ask for samples of them.

A `TurnPlan` yields waves of wants, and is sent a sample for each. A want names an arm's nth
sample, so plans that run side by side share what they can, and none is handed a sample twice.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from vrcli.experiments.plan import Draw, Miss, Plan, Probe, relayed
from vrcli.experiments.verdict import tally
from vrcli.models.providers import provider_of
from vrcli.models.tokens import likely_input
from vrcli.reading.outcomes import Outcome
from vrcli.records import replace
from vrcli.session.carriers import Carried, find_carriers
from vrcli.session.edits import Editor, is_greedy, turn_start
from vrcli.session.judgement import Counts
from vrcli.session.messages import Message, Request, ToolCall, ToolResult
from vrcli.session.schema import Drop, Edit, Variant
from vrcli.session.turn import RecordedTurn, answered_calls

if TYPE_CHECKING:
    from vrcli.experiments.hints import Hints
    from vrcli.experiments.passages import Passages

T = TypeVar("T")
LONG_PROMPT = 20_000
"""Tokens."""


@dataclass(frozen=True, eq=False)
class Arm:
    """The recorded request with some edits, on a model."""

    model: str
    variant: Variant

    @property
    def key(self) -> str:
        """What its samples are saved under. Arms that send the same share them."""
        return self.variant.hash


class Want(NamedTuple):
    """The nth sample of an arm, as an outcome reads it. With no arm, the recorded reply."""

    arm: Arm | None
    nth: int
    outcome: Outcome | None
    other_turn: "OtherTurn | None" = None
    """The turn that the arm is of, where that is not the one that the job is about."""
    text: str | None = None
    """With no arm: some other text to read in the reply's place, for the nth time."""
    lost: bool = False
    """For an estimate: a steady model is expected to lose the outcome here."""


class Sample(NamedTuple):
    """One reply and what was read in it. An unsent one has no reply."""

    draw: Draw
    call: str = ""
    reply: Message | None = None
    cut: bool = False
    """The reply ran out of room."""
    read: bool = False
    """It took the reader."""


TurnPlan: TypeAlias = Generator[list[Want], list[Sample], T]


class Experiment:
    """A turn, the model that reruns it, and the outcome to watch.

    `reader` is the model that reads what rules cannot, if any is to. With `own_reader` it is an
    object with a `says` method. With `embed`, hints go by meaning too, where that can be had. With
    `find_arguments`, the outcome `tool` takes in those of the call's arguments that repeat.
    """

    def __init__(
        self,
        recorded: RecordedTurn,
        model: str,
        outcome: Outcome | None,
        *,
        reader: str = "",
        own_reader: bool = False,
        embed: bool = False,
        replan: bool = False,
        find_arguments: bool = False,
    ) -> None:
        self.recorded, self.model, self.outcome = recorded, model, outcome
        self.reader, self.replan, self.find_arguments = reader, replan, find_arguments
        self.own_reader, self.embed = own_reader, embed
        self.editor = Editor(recorded)
        self.is_ai = provider_of(model).is_ai
        self.varied = self.is_ai and is_greedy(recorded.request.setup)
        reply = recorded.reply
        self.reads_text = bool(outcome.from_text) if outcome else not (reply and reply.tool_calls)
        self._arms: dict[object, Arm] = {}

    def arm(
        self,
        edits: Iterable[Edit] = (),
        *,
        silent: bool = False,
        prose: bool = False,
        model: str = "",
    ) -> Arm:
        """The arm with these edits, on another `model` if given. With neither, the baseline."""
        model = model or self.model
        key = (tuple(edits), silent, prose, model)
        if key not in self._arms:
            setup = self.recorded.request.setup
            variant = Variant(
                hash="",
                turn=self.recorded.number,
                edits=key[0],
                tools_off=bool(setup.tools) and (self.reads_text or setup.tools_off),
                replan=self.replan,
                silent=silent and bool(key[0]),
                prose=prose and self.editor.with_prose != self.editor.messages,
                varied=self.varied,
            )
            keyed = replace(variant, hash=self.editor.hash(model, variant))
            self._arms[key] = Arm(model, keyed)
        return self._arms[key]

    def masked(self, mask: int) -> Arm:
        """The arm without the passages of a mask. They leave no placeholder to react to."""
        return self.arm(self.passages.edits(mask), silent=True, prose=True)

    @cached_property
    def is_long(self) -> bool:
        """Whether the placeholder's check costs too much, so that drops leave no placeholder."""
        return self.is_ai and likely_input(self.recorded.request) > LONG_PROMPT

    @cached_property
    def passages(self) -> "Passages":
        """All that the model was sent. The sample model's rules read only the sources."""
        from vrcli.experiments.passages import Passages

        return Passages(self.editor, sources_only=not self.is_ai, replan=self.replan)

    @cached_property
    def hints(self) -> "Hints":
        """What each passage has in common with a claim."""
        from vrcli.experiments.hints import Hints
        from vrcli.models.encoder import on_hand

        embed = on_hand() if self.embed and self.is_ai else None
        return Hints(self.passages, self.recorded.question, embed)

    def on(self, recorded: RecordedTurn, model: str, outcome: Outcome | None) -> "Experiment":
        """An experiment on some turn and outcome, with the same reader and hints."""
        reading: dict[str, Any] = {"own_reader": self.own_reader, "embed": self.embed}
        return Experiment(recorded, model, outcome, reader=self.reader, **reading)

    def ids(self, positions: Collection[int]) -> tuple[str, ...]:
        """The sources at these positions. A list with every item gone goes whole as well."""
        sources = self.recorded.sources
        emptied = {sources[at].whole for at in positions}
        emptied -= {source.whole for at, source in enumerate(sources) if at not in positions}
        return tuple(s.id for at, s in enumerate(sources) if at in positions or s.id in emptied)

    def drop(self, positions: Collection[int]) -> list[Edit]:
        """The edit that drops the sources at these positions, if there are any."""
        return [Drop(sources=self.ids(positions))] if positions else []

    def carriers(self, positions: Collection[int]) -> Carried:
        """What may still repeat the sources at these positions."""
        return find_carriers(self.editor, self.ids(positions))

    def reaches(self, name: str) -> bool:
        """Whether a source is in the request, itself or through a carrier."""
        own = self.recorded.select([name])[1]
        return not own.isdisjoint(self.recorded.consulted) or bool(self.carriers(own).carriers)

    def replanned(self, arm: Arm) -> "Replan":
        """How a sample of this arm starts again from the question."""
        return Replan(self.editor.request(arm.variant), self.recorded.reply)

    def answers(self, reply: Message) -> bool:
        """Whether a reply is of the kind to read, and not a call in place of an answer."""
        if not reply.tool_calls:
            return True
        return not self.reads_text and (not self.replan or self._replanned_baseline.acts(reply))

    @cached_property
    def _replanned_baseline(self) -> "Replan":
        return self.replanned(self.arm())


class Measurement:
    """The samples in which one outcome has been looked for, arm by arm.

    `original` is what the outcome reads in the recorded reply. The baseline's first `spent`
    samples chose the outcome, so they cannot also test it.
    """

    def __init__(
        self,
        experiment: Experiment,
        outcome: Outcome | None,
        original: str | None,
        *,
        spent: int = 0,
        silent: bool = False,
    ) -> None:
        self.experiment, self.outcome, self.original = experiment, outcome, original
        self.spent, self.silent = spent, silent or experiment.is_long
        self.baseline = experiment.arm()
        self.chosen: list[Message] = []
        """The replies among those first samples."""
        self.withheld = False
        """A cap withheld what was needed to settle the outcome itself."""
        self.arms: dict[str, Arm] = {}
        self._seen: dict[str, list[Sample]] = defaultdict(list)

    def afresh(self, *, silent: bool = False) -> "Measurement":
        """One that has seen no sample yet. With `silent`, its drops leave no placeholder."""
        return Measurement(
            self.experiment, self.outcome, self.original, spent=self.spent, silent=silent
        )

    def arm(self, edits: Iterable[Edit], model: str = "") -> Arm:
        """The arm with these edits, on another `model` if one is given."""
        return self.experiment.arm(edits, silent=self.silent, model=model)

    def seen(self, arm: Arm) -> list[Sample]:
        """An arm's samples so far, in the order that they were sent."""
        return self._seen[arm.key]

    @property
    def looked_at(self) -> dict[str, int]:
        """By arm, how many samples it has seen, with those that chose the outcome."""
        sizes = {key: len(samples) for key, samples in self._seen.items()}
        return sizes | {self.baseline.key: self.spent + sizes.get(self.baseline.key, 0)}

    def counts(self, arm: Arm, start: int = 0, stop: int | None = None) -> Counts:
        """How many of an arm's samples gave the original outcome."""
        return tally(self.original or "", [each.draw for each in self.seen(arm)[start:stop]])

    def typical(self, arm: Arm) -> Sample | None:
        """The first of an arm's samples that has their commonest outcome."""
        samples = [sample for sample in self.seen(arm) if isinstance(sample.draw, str)]
        counts = Counter(sample.draw for sample in samples)
        return max(samples, key=lambda sample: counts[sample.draw], default=None)

    @property
    def capped(self) -> bool:
        """Whether a cap has withheld a sample."""
        draws = (each.draw for seen in self._seen.values() for each in seen)
        return self.withheld or Miss.UNSENT in draws

    def reach(self, sizes: Iterable[tuple[Arm, int]]) -> TurnPlan[None]:
        """Bring each arm up to so many samples, in one wave that takes the arms in turn."""
        short: dict[str, range] = {}
        for arm, size in sizes:
            self.arms.setdefault(arm.key, arm)
            most = max(size, short.get(arm.key, range(0)).stop)
            short[arm.key] = range(len(self.seen(arm)), most)
        rounds = range(max(map(len, short.values()), default=0))
        places = [(key, nths[at]) for at in rounds for key, nths in short.items() if at < len(nths)]
        wave = [
            Want(self.arms[key], nth + self.spent * (key == self.baseline.key), self.outcome)
            for key, nth in places
        ]
        for (key, _), sample in zip(places, (yield wave) if wave else (), strict=True):
            self._seen[key].append(sample)

    def run(self, plan: Plan[T], arm_of: Callable[[Probe], Arm]) -> TurnPlan[T]:
        """Run a plan over probes, giving it each arm's samples from the first on."""
        used = Counter[str]()

        def draw(wave: list[Probe]) -> TurnPlan[list[Draw]]:
            places = []
            for arm in map(arm_of, wave):
                used[arm.key] += 1
                places.append((arm, used[arm.key]))
            yield from self.reach(places)
            return [self.seen(arm)[size - 1].draw for arm, size in places]

        return relayed(plan, draw)


@dataclass(frozen=True, eq=False)
class OtherTurn:
    """An experiment on another turn than a job's own, and the file that keeps its samples."""

    experiment: Experiment
    path: Path

    def run(self, plan: TurnPlan[T]) -> TurnPlan[T]:
        """Run a plan about this turn within the job's plan."""

        def here(wave: list[Want]) -> TurnPlan[list[Sample]]:
            return (yield [want._replace(other_turn=self) for want in wave])

        return relayed(plan, here)


def noting_caps(plan: TurnPlan[T]) -> TurnPlan[tuple[T, bool]]:
    """Run a plan, and also say whether a cap withheld anything from it."""
    draws: set[Draw] = set()

    def ask(wave: list[Want]) -> TurnPlan[list[Sample]]:
        samples = yield wave
        draws.update(each.draw for each in samples)
        return samples

    return (yield from relayed(plan, ask)), Miss.UNSENT in draws


def together(plans: Sequence[TurnPlan[T]]) -> TurnPlan[list[T]]:
    """Run plans side by side in shared waves. Each gets the samples that it would get alone."""
    results: dict[int, T] = {}
    answers: Mapping[int, list[Sample] | None] = dict.fromkeys(range(len(plans)))
    while True:
        waves = {}
        for at, samples in answers.items():
            try:
                waves[at] = next(plans[at]) if samples is None else plans[at].send(samples)
            except StopIteration as end:
                results[at] = end.value
        if not waves:
            return [results[at] for at in range(len(plans))]
        given = iter((yield [want for wave in waves.values() for want in wave]))
        answers = {at: [next(given) for _ in wave] for at, wave in waves.items()}


def _call_key(call: ToolCall) -> tuple[str, str]:
    try:
        return call.name, json.dumps(json.loads(call.arguments or "{}"), sort_keys=True)
    except (ValueError, RecursionError):
        return call.name, call.arguments


class Replan:
    """`--replan`: an arm that starts from the question, with calls served from its request."""

    def __init__(self, request: Request, recorded: Message | None) -> None:
        start = turn_start(request.messages)
        self._results: dict[tuple[str, str], ToolResult] = {}
        for call, result in answered_calls(request.messages[start:]):
            self._results.setdefault(_call_key(call), result)
        used = {name for name, _ in self._results}
        kept = {
            name
            for (name, _), result in self._results.items()
            if not result.source or result.source.provenance != "ignored"
        }
        tools = tuple(tool for tool in request.setup.tools if tool.name not in used - kept)
        self.start = Request(
            messages=request.messages[:start],
            setup=replace(request.setup, tools=tools, tools_off=False),
        )
        self.steps = sum(bool(message.tool_calls) for message in request.messages[start:])
        """The rounds of calls that the recorded turn made before it answered."""
        self._lookups = used - {call.name for call in (recorded.tool_calls if recorded else ())}

    def serve(self, reply: Message) -> Message | None:
        """The recorded results of a reply's calls, or None if any is not in the recording."""
        if any(_call_key(call) not in self._results for call in reply.tool_calls):
            return None
        results = (replace(self._results[_call_key(c)], call_id=c.id) for c in reply.tool_calls)
        return Message(role="tool", parts=tuple(results))

    def acts(self, reply: Message) -> bool:
        """Whether a reply's calls are an outcome, rather than a look-up that cannot be served."""
        return any(
            call.name not in self._lookups and _call_key(call) not in self._results
            for call in reply.tool_calls
        )
