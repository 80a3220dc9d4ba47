"""The plan that traces a turn's outcome or claims to their passages, in one experiment."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from vrcli.experiments.engine.loop import Seen, Trial, Wave
from vrcli.experiments.engine.masks import Outline, bits, members
from vrcli.experiments.engine.target import Aim, Terms
from vrcli.experiments.experiment import Experiment, Sample, TurnPlan, Want
from vrcli.experiments.findings import Traced, read_out
from vrcli.experiments.plan import Miss, relayed
from vrcli.experiments.support import supported
from vrcli.models.tokens import SHORT_PROMPT, likely_input
from vrcli.reading.outcomes import NO_CALL, PRESENT, UNDECIDED, Outcome
from vrcli.reading.sentences import states
from vrcli.reading.values import holds
from vrcli.records import replace

MOST_ALIKE = 5
_DIGITS = re.compile(r"\d+")


class Sought(NamedTuple):
    """One thing to trace."""

    outcome: Outcome
    original: str
    """What the outcome reads in the recorded reply."""
    said: str
    """The claim, answer or call, whose words hint at its source."""
    decision: bool = False
    known: Mapping[int, float] = {}
    """Masks that there are other grounds to suspect, as `Hints.weights` takes them."""
    spared: int = 0
    """The mask of sentences that are to stay in every sample."""


def trace(
    experiment: Experiment,
    sought: Sequence[Sought],
    terms: Terms,
    *,
    spent: Mapping[str, int] | None = None,
    settled: Callable[[int, Traced], None] | None = None,
) -> TurnPlan[list[Traced]]:
    """Trace each thing, on samples that all of them share.

    `spent` gives, by arm, the samples that have been looked at already. None of them is bet on.
    `settled` hears of each that is settled while others are not.
    """
    passages = experiment.passages
    exempt = yield from _needed_to_answer(experiment, sought)
    aims = [
        Aim(
            experiment.hints.weights(each.said, mask | each.spared, each.known),
            each.decision,
            _relaying(experiment, each),
        )
        for each, mask in zip(sought, exempt, strict=True)
    ]
    short = likely_input(experiment.recorded.request) <= SHORT_PROMPT
    outline = Outline(len(passages.sentences), passages.wholes, passages.instructions, short)
    # The same proof tosses the same coins, which is how it resumes from its saved samples.
    seed = " ".join([experiment.arm().key, *(each.outcome.spec for each in sought)])
    trial = Trial(outline, aims, replace(terms, seed=seed))
    sampler, told = _Sampler(experiment, sought, aims, spent or {}), set[int]()

    def result(at: int) -> Traced:
        traced = read_out(trial, trial.targets[at], passages, sampler.samples[at], sampler.price)
        return _unless_spared(traced, experiment, sought[at], trial.spared)

    def draw(wave: Wave) -> TurnPlan[list[Seen]]:
        for at, target in enumerate(trial.targets):
            if settled and target.settled and at not in told:
                told.add(at)
                settled(at, result(at))
        return sampler.draw(wave)

    yield from relayed(trial.run(), draw)
    return [result(at) for at in range(len(sought))]


def _relaying(experiment: Experiment, sought: Sought) -> frozenset[int]:
    """The sentences that are most like an action, if the agent's own words are among them."""
    own = experiment.passages.where("call", "reply") * (not sought.outcome.claim)
    scores = experiment.hints.words.scores(sought.said) if own else {}
    best = sorted(scores, key=lambda at: (-scores[at], -at))[:MOST_ALIKE]
    alike = frozenset(at for at in best if 2 * scores[at] >= scores[best[0]])
    return alike if bits(alike) & own else frozenset()


def _unless_spared(traced: Traced, experiment: Experiment, sought: Sought, spared: int) -> Traced:
    """Withhold `no_source` if an instruction that may be the cause could not be tested.

    Replies without it were cut off. A claim's own number or name clears one that lacks it.
    """
    index, passages = experiment.hints.words, experiment.passages
    keys = index.keys(sought.said) if sought.outcome.claim else set()
    untested = members(spared & ~form_words(experiment, sought))
    doubted = [at for at in untested if not keys or any(at in index.holders(key) for key in keys)]
    if traced.finding.finding != "no_source" or not doubted:
        return traced
    suspects = tuple(each for at in doubted for each in passages.quoted(at))
    finding = replace(traced.finding, finding="inconclusive", doubt="void", complete=False)
    return traced._replace(finding=replace(finding, suspects=suspects), cleared=0)


class _Sampler:
    """Buys a fresh reply for each mask, and reads it for the targets that are still open."""

    def __init__(
        self,
        experiment: Experiment,
        sought: Sequence[Sought],
        aims: Sequence[Aim],
        spent: Mapping[str, int],
    ) -> None:
        self._experiment, self._sought = experiment, sought
        self._drawn = Counter(spent)
        self._forms = [form_words(experiment, each) for each in sought]
        self._guesses = [_steady_cause(experiment, aim) for aim in aims]
        self._instructions = experiment.passages.instructions
        self.samples: list[dict[int, Sample]] = [{} for _ in sought]
        """For each target, its samples by their place in the order drawn."""
        self._replies = self._readings = 0

    @property
    def price(self) -> float:
        """The calls that a sample has taken so far, with its reading."""
        return 1 + self._readings / max(1, self._replies)

    def draw(self, wave: Wave) -> TurnPlan[list[Seen]]:
        wants = []
        for mask in wave.masks:
            arm = self._experiment.masked(mask)
            nth = self._drawn[arm.key]
            self._drawn[arm.key] += 1
            for at in wave.targets:
                lost = bool(mask & self._guesses[at])
                wants.append(Want(arm, nth, self._sought[at].outcome, lost=lost))
        given, seen = iter((yield wants)), list[Seen]()
        for mask in wave.masks:
            samples = {at: next(given) for at in wave.targets}
            # Bets go in the order drawn, so nothing counts after a sample that a cap withheld.
            if any(each.draw is Miss.UNSENT for each in samples.values()):
                break
            for at, sample in samples.items():
                self.samples[at][self._replies] = sample
            self._replies += 1
            self._readings += any(each.read for each in samples.values())
            seen.append(self._seen(mask, samples))
        return seen

    def _seen(self, mask: int, samples: Mapping[int, Sample]) -> Seen:
        said = [
            None if each.draw is Miss.VOID else each.draw == self._sought[at].original
            for at, each in samples.items()
        ]
        formless = (
            mask & (self._instructions if each.cut else self._forms[at])
            for at, each in samples.items()
            if each.cut or each.draw in (UNDECIDED, NO_CALL)
        )
        return Seen(said, any(formless))


def _steady_cause(experiment: Experiment, aim: Aim) -> int:
    """For an estimate: the mask of the hint, or if there is none of a passage like any other."""
    count = len(experiment.passages.sentences)
    ranked = sorted((at for at in range(count) if aim.hints[at]), key=lambda at: -aim.hints[at])
    hinted = ranked and 4 * aim.hints[ranked[0]] > sum(aim.hints)
    return bits(ranked[:1] if hinted else ranked[len(ranked) // 2 :][:1])


def form_words(experiment: Experiment, sought: Sought) -> int:
    """The instructions that may only say what an answer looks like, and the question."""
    passages, outcome = experiment.passages, sought.outcome
    kind, _, value = outcome.spec.partition(":")

    def gives_form(text: str) -> bool:
        if outcome.options:
            return sum(holds(text, option) for option in outcome.options) > 1
        if kind == "json":
            return any(holds(text, word) for word in ("json", *re.findall(r"\w+", value)))
        return kind == "regex" and not holds(text, sought.original)

    own = (at for at in members(passages.instructions) if gives_form(passages.sentences[at].text))
    return bits(own) | passages.where("question")


def _needed_to_answer(experiment: Experiment, sought: Sequence[Sought]) -> TurnPlan[list[int]]:
    """For each thing, the mask of the question, less what in it may itself say that thing.

    Any answer needs the question, so that alone would not make it a cause.
    """
    passages = experiment.passages
    question = passages.where("question")
    asked = {at: passages.sentences[at].text for at in members(question)}
    index, told = experiment.hints.words, dict[str, int]()
    for each in sought:
        # A sentence that asks can tell too, but a small reader thinks that any does.
        numbers = set(_DIGITS.findall(each.said))
        own = {at: t for at, t in asked.items() if states(t) or numbers & {*_DIGITS.findall(t)}}
        # A new number or name was not in the question, unless it was worked out from it.
        possible = not index.keys(each.said) or len(_DIGITS.findall(" ".join(own.values()))) > 1
        if own and possible and each.outcome.claim and each.original == PRESENT:
            told[each.said] = bits(own)
    twice = [True] * len(told)
    read = yield from supported(
        experiment, [*told], doubted=twice, within=[*told.values()], flag_at=2
    )
    told = {said: mask for (said, mask), says in zip(told.items(), read, strict=True) if says}

    def telling(each: Sought) -> Iterator[int]:
        kind, _, value = each.outcome.spec.partition(":")
        for at, sentence in asked.items():
            if kind in ("about", "contains") and each.original == PRESENT:
                yield from [at] * holds(sentence, value)
            elif each.outcome.claim and each.original == PRESENT:
                yield from [at] * (told.get(each.said, 0) >> at & 1)
            elif states(sentence) and len(asked) > 1:
                yield at

    return [question & ~bits(telling(each)) for each in sought]
