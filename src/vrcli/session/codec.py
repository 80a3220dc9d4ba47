"""A session to and from bytes. Reading validates, and runs nothing."""

import codecs
import gc
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from vrcli.errors import UsageError
from vrcli.records import Record, first_fault
from vrcli.session.media import stored_once
from vrcli.session.messages import Opaque, Text
from vrcli.session.nesting import deeper_than
from vrcli.session.schema import FORMAT, Ranges, Session

MAX_BYTES = 512_000_000
MAX_DEPTH = 200
_TOO_DEEP = f"it is nested too deeply (the limit is {MAX_DEPTH} levels)"
MAX_OVERLAP = 4
"""Items nest in their whole. Many sources over one text would each need a copy of it."""


_OPENING = re.compile(rb'\{\s*"format": (\d{1,9}),\s*"vr": "[^"]*",\s*"id"')


class DamagedFile(UsageError):
    """A session file that cannot be read. `cause` says why, without the advice."""

    def __init__(self, cause: str) -> None:
        advice = "It was left as it is. Restore a copy, or start afresh with `vr ask --new`."
        super().__init__(f"{cause} {advice}")
        self.cause = cause


class _Header(BaseModel, defer_build=True):
    format: int = 0
    sessions: Any = None


def encode(session: Session) -> bytes:
    """JSON with one record a line: small, readable with grep, and kind to diffs."""
    lines = []
    for name, value in session:
        if value and isinstance(value, list):
            rows = b",\n  ".join(
                map(Record.encode, stored_once(value) if name == "messages" else value)
            )
            lines.append(b' "%s": [\n  %s\n ]' % (name.encode(), rows))
        elif value:
            lines.append(b' "%s": %s' % (name.encode(), _dumped(value)))
    return b"{\n%s\n}\n" % b",\n".join(lines)


def _dumped(value: object) -> bytes:
    if isinstance(value, tuple):
        return b"[%s]" % b",".join(map(_dumped, value))
    return value.encode() if isinstance(value, Record) else to_json(value)


def decode(data: bytes, name: str) -> Session:
    """Read a session of any format so far, or say what is wrong with the file called `name`."""
    data = data.removeprefix(codecs.BOM_UTF8)
    collecting = gc.isenabled()
    gc.disable()  # Nothing read here is garbage, and looking for some doubles the time.
    try:
        if _format_of(data, name) == 1:
            from vrcli.session import migrations

            session = migrations.from_format_1(data, faults)
        else:
            # Format 3 only adds to format 2.
            session = Session.model_validate_json(data, strict=True)
            session.format = FORMAT
        fault = next(faults(session), None)
    except ValidationError as error:
        fault = explain(error)
    finally:
        if collecting:
            gc.enable()
    if fault is None:
        return session
    raise DamagedFile(f"The session file {name} is damaged: {fault}.")


def _format_of(data: bytes, name: str) -> int:
    """The version of a session file. It opens the file, unless some tool has sorted the keys."""
    if opening := _OPENING.match(data):
        header = _Header(format=int(opening[1]))
    else:
        header = _Header.model_validate_json(data, strict=True)
    check_format(header.format, name)
    if header.sessions:
        raise UsageError(f"{name} is an export, not a session. Restore it with `vr import`.")
    return header.format


def additions(journal: bytes, session: Session) -> Iterator[Session]:
    """The waves in a session's journal. One that a crash cut off, or a stranger's, is left out."""
    for line in journal.splitlines():
        try:
            added = Session.model_validate_json(line, strict=True)
        except ValidationError:
            continue
        if added.id == session.id and not any(_sample_faults(added, len(session.turns))):
            yield added


def explain(error: ValidationError) -> str:
    """Why a file does not validate, as a clause."""
    fault = first_fault(error)
    return _TOO_DEEP if "recursion limit" in fault else fault


def check_format(version: int, name: str) -> None:
    """Refuse a file whose format this `vr` cannot read."""
    if version > FORMAT:
        raise UsageError(
            f"{name} is in session format {version}, and this vr reads up to {FORMAT}. Upgrade vr."
        )
    if version < 1:
        raise UsageError(f"{name} is not a vr session file: it has no `format`. Check the path.")


def _dangles(session: Session, setup: int | None, request: Ranges, *indexes: int | None) -> bool:
    messages = len(session.messages)
    return (
        (setup is not None and setup >= len(session.setups))
        or any(index is not None and index >= messages for index in indexes)
        or any(not start < stop <= messages for start, stop in request)
    )


def _sample_faults(session: Session, turns: int) -> Iterator[str]:
    for call in session.calls:
        if call.turn > turns or _dangles(session, call.setup, call.request, call.reply):
            yield f"call {call.id} refers to a turn or message that is not there"
    for table in (session.variants, session.reruns, session.proofs):
        if any(row.turn > turns for row in table):
            yield "a rerun refers to a turn that is not there"
    yield from _content_faults(session)


def faults(session: Session) -> Iterator[str]:
    """The references that point at nothing, which types alone cannot catch."""
    turns = len(session.turns)
    if not turns:
        yield "it has no turn"
    for number, turn in enumerate(session.turns, 1):
        if _dangles(session, turn.setup, turn.request, turn.reply, turn.question):
            yield f"turn {number} refers to a message or setup that is not there"
        if any(earlier >= number for earlier in turn.history):
            yield f"turn {number} has a later turn as its history"
    calls = {call.id for call in session.calls}
    if len(calls) < len(session.calls):
        yield "a model call is in it twice"
    yield from _sample_faults(session, turns)
    yield from _result_faults(session, calls)


def _result_faults(session: Session, calls: set[str]) -> Iterator[str]:
    variants = {variant.hash for variant in session.variants}
    samples = {call.id for call in session.calls if call.probe in variants}
    if any({rerun.sample, rerun.fork_sample} - {""} - samples for rerun in session.reruns):
        yield "a rerun refers to a sample that is not there"
    if any(grounding.call not in calls for grounding in session.groundings):
        yield "a grounding score refers to a call that is not there"
    for review in session.reviews:
        if review.call not in calls and not 0 < (review.turn or 0) <= len(session.turns):
            yield "a review refers to a call or turn that is not there"
    if session.latest == "rerun" and not session.reruns:
        yield "its latest rerun is not there"


def _content_faults(session: Session) -> Iterator[str]:
    free = [setup.settings for setup in session.setups]
    free += [each for s in session.setups for t in s.tools for each in (t.parameters, t.extra)]
    for index, message in enumerate(session.messages):
        if message.extra:
            free.append(message.extra)
        for part in message.all_parts():
            if isinstance(part, Opaque):
                free.append(part.data)
            elif part.extra:
                free.append(part.extra)
            if isinstance(part, Text) and part.sources and not _spans_fit(part):
                yield f"a source in message {index} lies outside its text, or over others"
    if deeper_than(MAX_DEPTH, free):
        yield _TOO_DEEP


def _spans_fit(text: Text) -> bool:
    size = len(text.text)
    spans = [source.span or (0, size) for source in text.sources]
    inside = all(0 <= start <= stop <= size for start, stop in spans)
    return inside and sum(stop - start for start, stop in spans) <= MAX_OVERLAP * size
