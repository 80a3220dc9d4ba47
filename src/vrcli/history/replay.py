"""`replay`: a turn as numbered steps, which an explanation cites too."""

from collections import Counter
from collections.abc import Iterator

from pydantic import Field

from vrcli.experiments.what_if import recorded_at
from vrcli.naming import called, names_in
from vrcli.records import Value
from vrcli.results import About, Ref, about
from vrcli.session.messages import Message, Provenance
from vrcli.session.refs import locate, store_for
from vrcli.session.schema import Call, Event, Review, Session, Status
from vrcli.session.store import Folder
from vrcli.session.turn import RecordedTurn, Shown, sources_in

_SUMMARIES = {
    "subject": "The subject was set",
    "switch": "The subject changed, so nothing earlier was resent",
    "clarify": "The desk asked what was meant",
    "request": "The model was called",
    "consult": "{source} was consulted",
    "result": "{source} was put before the model",
    "answer": "The model answered",
    "stop": "The turn stopped",
}


class ReplayStep(Value, frozen=True):
    """One thing that happened in a turn."""

    number: int
    kind: str
    ms: int | None
    """Since the turn began. None where the step was read from the messages, not recorded."""
    summary: str
    """Holds nothing that a user, source or model wrote, but the source's id."""
    source: str = ""
    told: str = Field(default="", exclude=True)
    """The summary with the source's name in place of its id."""
    provenance: Provenance | None = None
    detail: str = ""
    items: int = 0
    text: str = ""
    """The subject, arguments, result, answer or error."""


class Replay(About, frozen=True):
    """A turn or what-if, as its steps in order."""

    model: str
    answered_by: str
    status: Status
    question: str
    outcome: str | None
    """What `decision` was read with, as `--outcome` takes it."""
    decision: str | None
    illustration: bool
    steps: list[ReplayStep]
    model_calls: int = 0
    fetches: int = 0


def replay(turn: Ref = None, *, sessions: Folder = None) -> Replay:
    """The recorded steps of a turn or what-if, in order."""
    at = locate(store_for(turn, sessions), turn)
    recorded = recorded_at(at)
    return Replay(
        **about(at),
        model=recorded.turn.model,
        answered_by=recorded.turn.answered_by,
        status=recorded.turn.status,
        question=recorded.question,
        outcome=recorded.turn.outcome,
        decision=recorded.turn.decision,
        illustration=recorded.illustration,
        steps=steps_of(recorded),
    )


def consulted(recorded: RecordedTurn) -> list[Shown]:
    """What the model saw, with a list counted once, however many items it has."""
    seen = [recorded.sources[at] for at in recorded.consulted]
    ids = {source.id for source in seen}
    return [source for source in seen if source.whole not in ids]


def new_messages(session: Session, number: int) -> list[Message]:
    """What a turn's request adds. Another program resends earlier turns' calls and results too."""
    turn, found = session.turns[number - 1], list[Message]()
    for at in (at for start, stop in turn.request[::-1] for at in reversed(range(start, stop))):
        message = session.messages[at]
        if message.role == "assistant" and found and number > 1 and not session.desk:
            break
        found.append(message)
    return found[::-1]


def answering_calls(session: Session) -> dict[int, Call]:
    """By turn, the call that gave its reply. Another program's turn may have none on record."""
    return {
        call.turn: call
        for call in reversed(session.calls)
        if not call.probe and call.reply is not None
        if call.reply == session.turns[call.turn - 1].reply
    }


def standing_reviews(session: Session) -> dict[int, Review]:
    """By turn, the review of its answer that stands."""
    turns = {call.id: number for number, call in answering_calls(session).items()}
    numbered = ((each.turn or turns.get(each.call), each) for each in session.reviews)
    return {number: each for number, each in numbered if number}


def steps_of(recorded: RecordedTurn) -> list[ReplayStep]:
    """Number the turn's events, and give each the text that belongs to it."""
    sources = {source.id: source for source in recorded.sources}
    items = Counter(recorded.sources[at].whole for at in recorded.consulted)
    arguments = {source: call.arguments for source, call in recorded.calls.items()}
    texts = {"answer": recorded.answer, "clarify": recorded.answer, "stop": recorded.turn.error}
    steps, names = [], names_in(recorded)
    for number, (event, ms) in enumerate(_events(recorded, arguments), 1):
        source = sources.get(event.source) if event.kind == "result" else None
        withheld = source is not None and source.provenance == "ignored"
        summary = "{source} was withheld" if withheld else _SUMMARIES[event.kind]
        text = arguments.get(event.source, "") if event.kind == "consult" else event.text
        steps.append(
            ReplayStep(
                number=number,
                kind=event.kind,
                ms=ms,
                summary=summary.format(source=event.source),
                told=summary.format(source=called([event.source], names, ids=True)[0]),
                source=event.source,
                provenance=source.provenance if source else None,
                detail=source.detail if source else "",
                items=items[source.id] if source else 0,
                text=source.text if source else texts.get(event.kind) or text,
            )
        )
    return steps


def _events(
    recorded: RecordedTurn, arguments: dict[str, str]
) -> Iterator[tuple[Event, int | None]]:
    """The recorded events. A what-if or an import lacks some, which its messages imply."""
    events = recorded.turn.events
    if not any(event.source for event in events):
        new = new_messages(recorded.session, recorded.number)
        own = {source.id for message in new for source in sources_in(message)}
        for source in (each for each in consulted(recorded) if each.id in own):
            if source.id in arguments:
                yield Event(kind="consult", ms=0, source=source.id), None
            yield Event(kind="result", ms=0, source=source.id), None
    if not events:
        yield Event(kind="request", ms=0), None
        yield Event(kind="answer" if recorded.turn.status == "complete" else "stop", ms=0), None
    # Imports of format 1 have 0 where the record has no time.
    yield from ((e, e.ms if recorded.session.desk else e.ms or None) for e in events)
