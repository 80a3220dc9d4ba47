"""The replies and readings on hand for an experiment. Nothing here calls a model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from vrcli.experiments.experiment import Arm, Experiment, OtherTurn, Sample, TurnPlan, Want
from vrcli.experiments.plan import Draw, Miss, run
from vrcli.reading.outcomes import ABSENT, PRESENT, STATED, Outcome
from vrcli.session.lineage import fingerprint
from vrcli.session.messages import Message, Stop, say
from vrcli.session.prefill import continued
from vrcli.session.schema import Session

T = TypeVar("T")
_Said = tuple[str, Message, Stop]
"""A call's id, its reply, and how that ended."""


class Samples:
    """Each reply is stored once, and every outcome reads them all."""

    def __init__(self, experiment: Experiment, session: Session | None = None) -> None:
        self.experiment = experiment
        self.bought: list[Session] = []
        """What has been added since the session was read, a wave at a time."""
        self.other_turns: dict[OtherTurn, Samples] = {}
        """The samples of the other turns that a plan has gone on to."""
        self._replies: dict[str, list[_Said]] = defaultdict(list)
        self._readings: dict[tuple[str, str], str | None] = {}
        self._by_rules: dict[tuple[int, Stop, str], Draw | None] = {}
        self._wholes: dict[int, Message] = {}
        self._texts: dict[str, Message] = {}
        self._digests: dict[tuple[str, int], str] = {}
        self._draws = Counter[str]()
        self._take(session or experiment.recorded.session)

    def of(self, other_turn: OtherTurn | None) -> "Samples":
        """The samples of a turn. One session's turns share what is bought, to be saved as one."""
        if other_turn is None or other_turn.experiment is self.experiment:
            return self
        if other_turn not in self.other_turns:
            session, other = other_turn.experiment.recorded.session, Samples(other_turn.experiment)
            for known in (self, *self.other_turns.values()):
                if known.experiment.recorded.session.id == session.id:
                    other.bought = known.bought
                    # Two outcomes of one turn read the same replies.
                    other._replies, other._draws = known._replies, known._draws
                    other._readings = known._readings
            self.other_turns[other_turn] = other
        return self.other_turns[other_turn]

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

    def unread(self, wave: Iterable[Want]) -> dict[tuple[str, int], list[Outcome]]:
        """By each distinct text and its turn to be read, what the reader must look for in it."""
        left: dict[tuple[str, int], dict[str, Outcome]] = defaultdict(dict)
        for want in wave:
            said = self._said(want)
            if said and want.outcome and self._read(said, want)[0] is Miss.UNSENT:
                for text, nth, outcome in self._to_read(self._whole(said[1], want), want):
                    if self._reading(text, outcome, nth) is Miss.UNSENT:
                        left[text, nth][outcome.spec] = outcome
        return {key: list(outcomes.values()) for key, outcomes in left.items()}

    def next_draw(self, arm: Arm) -> int:
        """A variation of a varied arm that has not been sent. For any other arm, zero."""
        self._draws[arm.key] += arm.variant.varied
        return self._draws[arm.key]

    def answer(self, wave: Iterable[Want]) -> list[Sample]:
        """A sample for each want. One that is not on hand is unsent."""
        return [self.of(want.other_turn)._sample(want) for want in wave]

    def run(self, plan: TurnPlan[T]) -> T:
        """Drive a plan to its end on what is on hand."""
        return run(plan, self.answer)

    def digest(self, text: str, nth: int = 0) -> str:
        """What the nth readings of a text are saved under."""
        if (text, nth) not in self._digests:
            key = [self.experiment.recorded.question, text, *[nth] * bool(nth)]
            self._digests[text, nth] = fingerprint(key)
        return self._digests[text, nth]

    def _sample(self, want: Want) -> Sample:
        if not (said := self._said(want)):
            return Sample(Miss.UNSENT)
        draw, read = self._read(said, want)
        return Sample(draw, said[0], self._whole(said[1], want), said[2] == "length", read)

    def _take(self, session: Session) -> None:
        for call in session.calls:
            self._draws[call.probe] = max(call.draw, self._draws[call.probe])
            if call.probe and call.reply is not None:
                self._replies[call.probe].append((call.id, session.messages[call.reply], call.stop))
        for reading in session.readings:
            if reading.reader == self.experiment.reader:
                self._readings.setdefault((reading.reply, reading.outcome), reading.value)

    def _said(self, want: Want) -> _Said | None:
        if want.text is not None:
            return "", self._texts.setdefault(want.text, say("assistant", want.text)), "end"
        if want.arm is None:
            recorded = self.experiment.recorded
            index = recorded.turn.reply
            return None if index is None else ("", recorded.session.messages[index], "end")
        replies = self._replies[want.arm.key]
        return replies[want.nth] if want.nth < len(replies) else None

    def _whole(self, reply: Message, want: Want) -> Message:
        # A replan starts from the question, and so without the prefill.
        if want.text is not None or (want.arm and self.experiment.replan):
            return reply
        if id(reply) not in self._wholes:
            self._wholes[id(reply)] = continued(self.experiment.recorded.prefill, reply)
        return self._wholes[id(reply)]

    def _read(self, said: _Said, want: Want) -> tuple[Draw, bool]:
        """A reply's outcome, and whether that takes the reader.

        It is empty where there is none to watch, and unsent until it is read.
        """
        reply, stop, outcome = self._whole(said[1], want), said[2], want.outcome
        # A call in place of an answer does not make a claim, unless it is a replan's next step.
        claimed = outcome and outcome.claim and not self.experiment.replan
        if want.arm and not (claimed or self.experiment.answers(reply)):
            return Miss.VOID, False
        if outcome is None:
            return "" if stop == "end" and (reply.text or reply.tool_calls) else Miss.VOID, False
        # A steady model repeats itself, and each distinct reply need be read only once.
        if (key := (id(reply), stop, outcome.spec)) not in self._by_rules:
            self._by_rules[key] = self._apply_rules(outcome, reply, stop)
        if (draw := self._by_rules[key]) is not None:
            return draw, False
        for text, control, right in self._controls(outcome):
            if (given := self._reading(text, control)) != right:
                return Miss.UNSENT if given is Miss.UNSENT else Miss.VOID, True
        *_, (text, nth, last) = self._to_read(reply, want)
        return self._reading(text, last, nth), True

    def _to_read(self, reply: Message, want: Want) -> Iterator[tuple[str, int, Outcome]]:
        """The readings that a want needs so far. The last is the one that counts."""
        from vrcli.reading import reader

        assert want.outcome
        outcome, nth = want.outcome, 0 if want.text is None else want.nth
        text = outcome.shown(reply)
        yield from ((each, 0, control) for each, control, _ in self._controls(outcome))
        yield text, nth, outcome
        seems = not self.experiment.own_reader and self._reading(text, outcome, nth) == PRESENT
        if seems and (again := reader.second_look(outcome, text)):
            yield again[0], 0, again[1]

    def _reading(self, text: str, outcome: Outcome, nth: int = 0) -> Draw:
        value = self._readings.get((self.digest(text, nth), outcome.spec), Miss.UNSENT)
        return Miss.VOID if value is None else value

    def _apply_rules(self, outcome: Outcome, reply: Message, stop: Stop) -> Draw | None:
        """None where it is for the reader."""
        experiment = self.experiment
        answer = "" if outcome.spec.startswith(STATED) else experiment.recorded.answer
        if (value := outcome.read(reply, stop, answer)) is not None:
            return value
        if not outcome.readable(reply, stop):
            return Miss.VOID
        if outcome.spec.startswith(STATED):
            return None if experiment.reader else Miss.VOID
        # Rules never reword, so a claim that they do not plainly make is one that they leave out.
        if outcome.statement and not experiment.is_ai:
            return ABSENT
        # A reader of the user's own can only be asked whether a text says something.
        askable = outcome.statement or outcome.options or not experiment.own_reader
        return None if experiment.reader and askable else Miss.VOID

    def _controls(self, outcome: Outcome) -> list[tuple[str, Outcome, str]]:
        """What the reader must get right to be believed: the first pair, or else all the rest."""
        # The reader takes milliseconds to load, and the rules read most replies without it.
        from vrcli.reading import reader

        first, further = ([], []) if self.experiment.own_reader else reader.controls(outcome)
        # A reader that is right 95% of the time slips on one pair in ten.
        slipped = any(
            self._reading(text, control) not in (right, Miss.UNSENT)
            for text, control, right in first
        )
        return further if slipped else first
