"""The replies and readings on hand for an experiment. Nothing here calls a model."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

from vrcli.experiments.experiment import Arm, Experiment, Sample, TurnPlan, Visit, Want
from vrcli.experiments.plan import Draw, Miss, run
from vrcli.models.providers import provider_of
from vrcli.reading.outcomes import ABSENT, Outcome
from vrcli.session.lineage import fingerprint
from vrcli.session.messages import Message, Stop
from vrcli.session.prefill import continued
from vrcli.session.schema import Session

T = TypeVar("T")
_Said = tuple[str, Message, Stop]
"""A call's id, its reply, and how that ended."""


class Samples:
    """Each reply is stored once, and every outcome reads them all."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.bought: list[Session] = []
        """What has been added since the session was read, a wave at a time."""
        self.visited: dict[Visit, Samples] = {}
        """The samples of the other turns that a plan has gone on to."""
        self._replies: dict[str, list[_Said]] = defaultdict(list)
        self._readings: dict[tuple[str, str], str | None] = {}
        self._by_rules: dict[tuple[int, Stop, str], Draw | None] = {}
        self._wholes: dict[int, Message] = {}
        self._take(experiment.recorded.session)

    def of(self, visit: Visit | None) -> "Samples":
        """The samples of a turn. One session's turns share what is bought, to be saved as one."""
        if visit is None or visit.experiment is self.experiment:
            return self
        if visit not in self.visited:
            session, other = visit.experiment.recorded.session, Samples(visit.experiment)
            for known in (self, *self.visited.values()):
                if known.experiment.recorded.session.id == session.id:
                    other.bought = known.bought
                    # Two outcomes of one turn read the same replies.
                    other._replies = known._replies
            self.visited[visit] = other
        return self.visited[visit]

    def add(self, addition: Session) -> None:
        """Take in the calls and readings of one wave."""
        self.bought.append(addition)
        self._take(addition)

    def missing(self, wave: Iterable[Want]) -> list[Arm]:
        """An arm for each reply that must be bought before the wave can be answered."""
        sizes: dict[str, int] = {}
        short = []
        for want in wave:
            if arm := want.arm:
                have = sizes.get(arm.key, len(self._replies[arm.key]))
                short += [arm] * (want.nth + 1 - have)
                sizes[arm.key] = max(have, want.nth + 1)
        return short

    def unread(self, wave: Iterable[Want]) -> dict[str, list[Outcome]]:
        """By the text of each distinct reply, the outcomes that the reader must look for in it."""
        left: dict[str, dict[str, Outcome]] = defaultdict(dict)
        for want in wave:
            if (
                (said := self._said(want))
                and want.outcome
                and self._read(said, want) is Miss.UNSENT
            ):
                asked = [
                    (self._whole(said[1], want).text, want.outcome, ""),
                    *_controls(want.outcome),
                ]
                for text, outcome, _ in asked:
                    if self._reading(text, outcome) is Miss.UNSENT:
                        left[text][outcome.spec] = outcome
        return {text: list(outcomes.values()) for text, outcomes in left.items()}

    def answer(self, wave: Iterable[Want]) -> list[Sample]:
        """A sample for each want. One that is not on hand is unsent."""
        return [self.of(want.visit)._sample(want) for want in wave]

    def run(self, plan: TurnPlan[T]) -> T:
        """Drive a plan to its end on what is on hand."""
        return run(plan, self.answer)

    def digest(self, text: str) -> str:
        """What the readings of a reply are saved under."""
        return fingerprint([self.experiment.recorded.question, text])

    def _sample(self, want: Want) -> Sample:
        if not (said := self._said(want)):
            return Sample(Miss.UNSENT)
        return Sample(self._read(said, want), said[0], self._whole(said[1], want))

    def _take(self, session: Session) -> None:
        for call in session.calls:
            if call.probe and call.reply is not None:
                self._replies[call.probe].append((call.id, session.messages[call.reply], call.stop))
        for reading in session.readings:
            if reading.reader == self.experiment.reader:
                self._readings.setdefault((reading.reply, reading.outcome), reading.value)

    def _said(self, want: Want) -> _Said | None:
        if want.arm is None:
            recorded = self.experiment.recorded
            index = recorded.turn.reply
            return None if index is None else ("", recorded.session.messages[index], "end")
        replies = self._replies[want.arm.key]
        return replies[want.nth] if want.nth < len(replies) else None

    def _whole(self, reply: Message, want: Want) -> Message:
        # A replan starts from the question, and so without the prefill.
        if want.arm and self.experiment.replan:
            return reply
        if id(reply) not in self._wholes:
            self._wholes[id(reply)] = continued(self.experiment.recorded.prefill, reply)
        return self._wholes[id(reply)]

    def _read(self, said: _Said, want: Want) -> Draw:
        """A reply's outcome: empty where there is none to watch, and unsent until it is read."""
        reply, stop, outcome = self._whole(said[1], want), said[2], want.outcome
        if want.arm and not self.experiment.answers(reply):
            return Miss.VOID
        if outcome is None:
            return "" if stop == "end" and (reply.text or reply.tool_calls) else Miss.VOID
        # A steady model repeats itself, and each distinct reply need be read only once.
        if (key := (id(reply), stop, outcome.spec)) not in self._by_rules:
            self._by_rules[key] = self._apply_rules(outcome, reply, stop)
        if (draw := self._by_rules[key]) is not None:
            return draw
        for text, control, right in _controls(outcome):
            if (given := self._reading(text, control)) != right:
                return Miss.UNSENT if given is Miss.UNSENT else Miss.VOID
        return self._reading(reply.text, outcome)

    def _reading(self, text: str, outcome: Outcome) -> Draw:
        value = self._readings.get((self.digest(text), outcome.spec), Miss.UNSENT)
        return Miss.VOID if value is None else value

    def _apply_rules(self, outcome: Outcome, reply: Message, stop: Stop) -> Draw | None:
        """None where it is for the reader."""
        question, answer = self.experiment.recorded.question, self.experiment.recorded.answer
        if (value := outcome.read(reply, stop, question, answer)) is not None:
            return value
        if not outcome.unread(reply, stop, question, answer):
            return Miss.VOID
        # Rules never reword, so a claim that they do not plainly make is one that they leave out.
        if outcome.claim and not provider_of(self.experiment.model).is_ai:
            return ABSENT
        return None if self.experiment.reader else Miss.VOID


def _controls(outcome: Outcome) -> list[tuple[str, Outcome, str]]:
    # The reader takes milliseconds to load, and the rules read most replies without it.
    from vrcli.reading import reader

    return reader.controls(outcome)
