"""Forks: a session's first turns, copied so that they stand alone."""

import hashlib
from itertools import accumulate
from typing import Any, TypeVar

from vrcli.records import canonical, replace
from vrcli.session.schema import Call, Lineage, Session, Turn
from vrcli.session.writer import new_session

Row = TypeVar("Row", Turn, Call)
LEAST_WORDS = 3
"""Two sources can say less than this by coincidence."""


def digest(text: str) -> str:
    """A short hash of a text, whatever its spacing."""
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:16]


def fingerprint(value: object) -> str:
    """The same for equal data, in whatever order its keys were written."""
    return hashlib.sha256(canonical(value)).hexdigest()[:16]


def conversation(session: Session, keep: int) -> Session:
    """The first `keep` turns, without the samples that were bought about them."""
    bare = session.model_copy(update={"calls": [], "variants": [], "readings": []})
    return branch(bare, None, keep)


def _messages_used(session: Session, rows: list[Turn | Call]) -> list[bool]:
    """For each of a session's messages, whether one of these rows refers to it."""
    singles = [row.reply for row in rows] + [row.question for row in rows if isinstance(row, Turn)]
    runs = [run for row in rows for run in row.request]
    # Counting where runs open and close keeps this linear, though requests overlap heavily.
    opens = [0] * (len(session.messages) + 1)
    for start, stop in runs + [(index, index + 1) for index in singles if index is not None]:
        opens[start] += 1
        opens[stop] -= 1
    return [depth > 0 for depth in accumulate(opens)]


def branch(parent: Session, origin: Lineage | None, keep: int) -> Session:
    """A new session with the first `keep` turns and their paid samples, and nothing later."""
    turns = parent.turns[:keep]
    calls = [call for call in parent.calls if call.turn <= keep and call.feature != "explain"]
    rows: list[Turn | Call] = [*turns, *calls]

    used = _messages_used(parent, rows)
    before = list(accumulate(used, initial=0))

    def moved(index: int | None) -> int | None:
        return None if index is None else before[index]

    wanted = sorted({row.setup for row in rows if row.setup is not None})
    setups = {old: new for new, old in enumerate(wanted)}

    def placed(row: Row) -> Row:
        request = tuple((before[start], before[stop]) for start, stop in row.request)
        setup: Any = None if row.setup is None else setups[row.setup]
        return replace(row, setup=setup, request=request, reply=moved(row.reply))

    child = new_session(parent.desk)
    child.desk_key = parent.desk_key
    child.parent = origin
    child.ignored, child.edited, child.system = parent.ignored, parent.edited, parent.system
    child.setups = [parent.setups[old] for old in wanted]
    child.messages = [message for at, message in enumerate(parent.messages) if used[at]]
    child.variants = [variant for variant in parent.variants if variant.turn <= keep]
    child.turns = [replace(placed(turn), question=moved(turn.question)) for turn in turns]
    child.calls = list(map(placed, calls))
    copied = {call.id for call in calls}
    child.readings = [reading for reading in parent.readings if reading.call in copied]
    child.reviews = [
        review
        for review in parent.reviews
        if review.call in copied or 0 < (review.turn or 0) <= keep
    ]
    return child
