"""Following a conversation's subject and day from one message to the next."""

import json
from collections.abc import Iterator
from contextlib import suppress

from vrcli.desks.days import dated_line
from vrcli.desks.desk import Desk, Subject
from vrcli.desks.prompt import NOBODY
from vrcli.desks.sources.base import Unavailable
from vrcli.desks.sources.template import as_text
from vrcli.desks.subject import (
    SubjectReading,
    fiction_in,
    holds,
    is_same,
    known_as,
    one_meaning,
    read_subject,
)
from vrcli.errors import UsageError
from vrcli.reading.json_paths import value_at
from vrcli.session.messages import Message
from vrcli.session.schema import Session
from vrcli.session.turn import RecordedTurn

READ_WITHIN = 2_000
"""Characters of a message in which a subject or a day is looked for."""
TURNS_BACK = 20
"""How long a day, or a model's own spelling of the subject, is remembered."""


class SubjectTracker:
    """What a new message is about: by the rules first, and then by the model's own calls."""

    def __init__(
        self, desk: Desk, session: Session, message: str, given: str, *, model_reads: bool
    ) -> None:
        if given and desk.subject is None:
            raise UsageError(f"The {desk.name} desk has no subject. Drop --subject.")
        numbers = range(len(session.turns), 0, -1)[:TURNS_BACK]
        self._desk, self._given = desk, given
        self._earlier = [RecordedTurn(session, number) for number in numbers]
        self._heard = False
        self.question = message
        """The message, after the one that it clarifies, if any."""
        self.reading = self._read(message, given)
        change = self.reading.change
        open_ended = change == "unsure" or (change == "none" and desk.subject)
        if (open_ended or self.reading.assumed) and not model_reads:
            self.reading = SubjectReading("unclear", self.reading.subject, self.reading.choices)

    def _read(self, message: str, given: str) -> SubjectReading:
        last = self._earlier[0] if self._earlier else None
        current = last.turn.subject if last else ""
        if last is None or last.turn.status != "clarify":
            return read_subject(self._desk, message[:READ_WITHIN], current, given)
        offered = read_subject(self._desk, last.question[:READ_WITHIN], current).choices
        chosen = (each for each in offered if holds(each, message) and holds(message, each))
        reading = read_subject(
            self._desk, message[:READ_WITHIN], current, given or next(chosen, "")
        )
        brief = len(message.split()) <= len(reading.subject.split()) + 2
        settles = reading.named or (reading.change == "same" and dated_line(message[:READ_WITHIN]))
        # The unclear message may hold details of the subject that a switch leaves behind.
        if brief and settles and reading.change != "switch":
            self.question = f"{last.question}\n{message}"
        return reading

    def dated(self) -> str:
        """The user's latest words about a day, if any of the desk's sources takes one."""
        if not any("day" in spec.declared for spec in self._desk.source):
            return ""
        said = [(self.question, self.reading.subject)]
        said += [(each.question, each.turn.subject) for each in self._earlier]
        lines = (dated_line(text[-READ_WITHIN:], subject) for text, subject in said)
        return next(filter(None, lines), "")

    def hear(self, reply: Message) -> bool:
        """Whether the model's first calls change the reading. Later ones follow from evidence."""
        before = self.reading
        if self._desk.subject and not self._heard:
            self._heard = True
            names = list(dict.fromkeys(_names_in(reply, self._desk.subject.kind)))
            self.reading = self._heard_from_model(self._desk.subject, names)
        return self.reading is not before

    def _heard_from_model(self, spec: Subject, names: list[str]) -> SubjectReading:
        reading, pinned = self.reading, self._desk.pinned
        current = reading.subject
        others = [name for name in names if not self._is_current(spec, name)]
        if self._given or (reading.change != "unsure" and not others):
            return reading
        if reading.named:
            # The rules found one name in the message, and the model another.
            rivals = [name for name in others if pinned and holds(self.question, name)]
            return SubjectReading("unclear", current, (current, *rivals)) if rivals else reading
        # "Nobody" does not outweigh a known name that the rules found, and only doubted.
        if names and not others and current in reading.choices:
            return SubjectReading("same", current, named=True)
        meant = list(dict.fromkeys(one_meaning(spec, name) for name in names))
        if len(meant) == 1 and (not pinned or self._may_pin(spec, meant[0])):
            return SubjectReading("switch" if current else "first", meant[0], named=True)
        if meant and not pinned:  # It compares several, each by its own data.
            return SubjectReading("same", current) if reading.change == "unsure" else reading
        return SubjectReading("unclear", current, reading.choices)

    def _may_pin(self, spec: Subject, name: str) -> bool:
        """Where only the user chooses, the model can but point at a name that they wrote."""
        if spec.only_known:
            return self.reading.choices == (name,)
        return holds(self.question, name)

    def _is_current(self, spec: Subject, name: str) -> bool:
        current = self.reading.subject
        if is_same(spec, name, current) or fiction_in(spec, name) == current != "":
            return True
        if name.casefold() == NOBODY and current:
            return True
        if self._desk.pinned or not current or known_as(spec, name):
            return False
        # A model adds a region that the user did not write, or turns Apple into AAPL each time.
        if holds(name, current) and not holds(self.question, name):
            return True
        for earlier in self._earlier:
            if earlier.turn.subject != current:
                break
            used = {n for each in earlier.request.messages for n in _names_in(each, spec.kind)}
            if used == {name}:
                return True
        return False


def _names_in(reply: Message, kind: str) -> Iterator[str]:
    """What the calls give as the subject. A local server may pass a call on as JSON text."""
    written = [(call.arguments, kind) for call in reply.tool_calls]
    as_text_only = [(reply.text, f"{start}arguments.{kind}") for start in ("", "[0].")]
    for text, path in written or as_text_only:
        with suppress(ValueError, RecursionError, Unavailable):
            value = value_at(json.loads(text), path)
            if value is not ... and (name := " ".join(as_text(kind, value).split())):
                yield name
