"""Reading a recorded turn or what-if. Nothing here calls a model or writes."""

from collections.abc import Iterator, Mapping

from vrcli import wording
from vrcli.errors import UsageError
from vrcli.naming import called
from vrcli.reading.outcomes import parse_outcome
from vrcli.records import replace
from vrcli.results import Answer, Ref, about
from vrcli.session.edits import DROPPED, UNUSED, Editor
from vrcli.session.lineage import branch, digest
from vrcli.session.messages import Request, Setup, Source
from vrcli.session.refs import Located, locate, store_for
from vrcli.session.schema import (
    Call,
    Event,
    Fix,
    Ignored,
    KeptEdit,
    Lineage,
    Rerun,
    Session,
    Variant,
)
from vrcli.session.store import Folder
from vrcli.session.turn import RecordedTurn, messages_at, names_behind, split_id
from vrcli.session.writer import Writer


def get_turn(turn: Ref = None, *, sessions: Folder = None) -> Answer:
    """A turn or what-if, with every source, its provenance and what it said."""
    return answer_at(locate(store_for(turn, sessions), turn))


def answer_at(at: Located) -> Answer:
    """The turn or what-if that was located, as a result."""
    recorded = recorded_at(at)
    turn = recorded.turn
    return Answer(
        **about(at),
        model=turn.model,
        answered_by=turn.answered_by,
        question=recorded.question,
        answer=recorded.answer,
        decision=turn.decision,
        outcome=turn.outcome,
        status=turn.status,
        subject=turn.subject,
        sources=recorded.sources,
        notes=recorded.notes,
    )


def recorded_at(at: Located) -> RecordedTurn:
    """The located turn, or for a rerun that turn with its what-if in its place."""
    return RecordedTurn(branch_at(at), at.turn) if at.rerun else at.recorded()


def request_of(session: Session, call: Call, variant: Variant | None) -> Request:
    """What a call sent. `variant` is the one that its `probe` names, if any."""
    if call.setup is None and variant:
        return Editor(RecordedTurn(session, variant.turn)).request(variant, draw=call.draw)
    setup = Setup() if call.setup is None else session.setups[call.setup]
    return Request(messages=messages_at(session, call.request), setup=setup)


def branch_at(at: Located, sample: Call | None = None) -> Session:
    """A new session that ends at this turn, or with this what-if in its turn's place.

    `sample` is the what-if's answer, by default the one that its rerun shows.
    """
    origin = Lineage(session=at.name, id=at.session.id, turn=at.turn, rerun=at.rerun_number)
    if at.rerun is None:
        return branch(at.session, origin, at.turn)
    if not (sample := sample or at.sample):
        raise UsageError(f"Rerun r{at.rerun_number} has no what-if answer{_missing(at.rerun)}")
    child = branch(at.session, origin, at.turn - 1)
    _add_what_if(child, at.recorded(), at.rerun, sample)
    return child


def _missing(rerun: Rerun) -> str:
    """Why a rerun has no answer, and the next step. One with no outcome does not record why."""
    void = "`vr log` shows them. Name a turn instead, or rerun on another --model."
    if rerun.result is None:
        return f". If a cap stopped it, run it again. If its samples could not be read, {void}"
    if rerun.result.dropped.void:
        return f", as none of its samples could be read. {void}"
    return ", as a cap stopped it first. Run it again, or raise --max-calls or --max-cost."


def onward_from(at: Located) -> Session:
    """The branch to carry on from, which holds no copy of what it ignores."""
    rerun = at.rerun
    if rerun is None or all(carrier.kind != "copy" for carrier in rerun.carriers):
        return branch_at(at)
    if not rerun.fork_sample:
        raise UsageError(
            f"Other sources repeat what r{at.rerun_number} dropped, and it has no answer made "
            "without them to carry on from. Run it again, with a higher --max-calls."
        )
    child = branch_at(at, at.call(rerun.fork_sample))
    turn, reply = child.turns[-1], RecordedTurn(child, at.turn).reply
    child.turns[-1] = replace(
        turn,
        decision=parse_outcome(turn.outcome).read(reply) if turn.outcome and reply else None,
        notes=(
            *turn.notes,
            "Other sources held copies, so this answer was made without those too.",
        ),
    )
    return child


def _add_what_if(child: Session, recorded: RecordedTurn, rerun: Rerun, call: Call) -> None:
    parent = recorded.session
    variant = next((each for each in parent.variants if each.hash == call.probe), None)
    request = request_of(parent, call, variant)
    writer = Writer(child)
    setup, ranges = writer.setup(request.setup), writer.messages(request.messages)
    reply = None if call.reply is None else writer.message(parent.messages[call.reply])
    # A name may quote its source, and a fork must hold nothing of what it dropped.
    asked, change = recorded.turn.question, wording.change(called(rerun.without, {}), rerun.fix)
    turn = replace(
        recorded.turn,
        at=rerun.at,
        model=call.model,
        answered_by=call.answered_by,
        question=None if asked is None else writer.message(parent.messages[asked]),
        setup=setup,
        request=ranges,
        reply=reply,
        outcome=rerun.outcome,
        decision=rerun.decision,
        absent=(),
        events=(Event(kind="request", ms=0), Event(kind="answer", ms=call.ms)),
        notes=(*recorded.turn.notes, f"A what-if, {change}."),
    )
    child.turns.append(turn)
    # As the turn's own answer it is no longer a sample: it was picked for its outcome.
    child.calls.append(replace(call, probe="", setup=setup, request=ranges, reply=reply))

    shown = RecordedTurn(child, recorded.number)
    saw = names_behind(child, turn.history, shown.sources) if parent.desk else ()
    child.turns[-1] = replace(turn, absent=_absent(recorded, rerun, shown), saw=saw)
    child.ignored = tuple(dict.fromkeys([*child.ignored, *_ignored(recorded, rerun, shown)]))
    if rerun.fix:
        child.edited = (*child.edited, *_kept(recorded, rerun.fix))
        child.system = rerun.fix.system or child.system


def _absent(recorded: RecordedTurn, rerun: Rerun, shown: RecordedTurn) -> tuple[Source, ...]:
    """The recorded turn's sources that are not in the request of its what-if, `shown`."""
    sent = {source.id for source in shown.sources}
    replaced = {name for each in rerun.fix.replaced for name in each.ids} if rerun.fix else ()
    # What a new prompt leaves out was not offered to the model, which a replan's absences were.
    if rerun.fix and rerun.fix.system and not rerun.replan:
        sent |= {recorded.sources[at].id for at in recorded.consulted} - {*rerun.dropped}
    return tuple(
        Source(id=source.id, provenance="ignored", detail=DROPPED)
        if source.id in rerun.dropped or source.provenance == "ignored"
        else Source(id=source.id, provenance="not_consulted", detail=UNUSED)
        for source in recorded.sources
        if source.id not in sent and source.whole not in replaced
    )


def _ignored(recorded: RecordedTurn, rerun: Rerun, shown: RecordedTurn) -> Iterator[Ignored]:
    """What a fork must keep out: whole tools by name, and anything smaller by its content."""
    tools = [name for name in rerun.without if split_id(name)[0] == name]
    yield from (Ignored(id=tool) for tool in tools)
    gone = {*rerun.dropped, *(each.id for each in shown.sources if each.provenance == "ignored")}
    for source in recorded.sources:
        if source.id in gone and source.text and split_id(source.id)[0] not in tools:
            yield Ignored(id=source.id, digest=digest(source.body))


def _kept(recorded: RecordedTurn, fix: Fix) -> Iterator[KeptEdit]:
    """A fix's replacements, each known again as it was named: by file, tool or content."""
    sources = {source.id: source for source in recorded.sources}
    for each in fix.replaced:
        for first in (sources[source] for source in each.ids[:1] if source in sources):
            kept = KeptEdit(id=split_id(first.id)[0], text=each.text)
            if recorded.has_file(each.source):
                part = "#" in each.source
                yield replace(kept, name=first.name if part else first.name.partition("#")[0])
            elif split_id(each.source)[0] == each.source:
                yield replace(kept, subject=recorded.turn.subject)
            else:
                yield replace(kept, digest=digest(first.body))


def kept_edits(session: Session, by_digest: Mapping[str, str] = {}) -> list[str]:
    """The names of what a fork keeps edited."""
    names = dict.fromkeys(e.name or by_digest.get(e.digest, e.id) for e in session.edited)
    return [*names, *["system prompt"] * bool(session.system)]
