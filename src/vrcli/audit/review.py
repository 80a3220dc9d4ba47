"""`review`: a person's verdict on a model's output. The output itself is never changed."""

from pathlib import Path
from typing import Literal

from vrcli.audit.calls import FoundCall, find
from vrcli.errors import UsageError
from vrcli.history.replay import answering_calls
from vrcli.history.sessions import readable
from vrcli.redaction import Redactor
from vrcli.results import Displayed, Ref
from vrcli.session.refs import Located, prefix_for, store_for
from vrcli.session.schema import Call, Review, Session, now
from vrcli.session.store import Folder, Store, edit
from vrcli.session.turn import spoken

Decision = Literal["accepted", "edited", "rejected"]
MAX_CHARACTERS = 100_000


class Reviewed(Displayed, frozen=True):
    """A model's output, and every review of it."""

    session: str
    path: str
    turn: int
    ref: str
    """The shortest way to name the output on the command line."""
    call: str | None
    model: str
    answered_by: str
    original: str
    decision: Decision | None
    reviews: list[Review]
    """Oldest first. The last one stands."""


def review(
    output: Ref = None,
    decision: Decision | None = None,
    *,
    note: str = "",
    edited: str | None = None,
    sessions: Folder = None,
) -> Reviewed:
    """Mark the output of a turn, rerun or call, or with no decision, show its reviews.

    `edited` is the reviewer's wording, and implies that decision.
    """
    decision = _decision(decision, note, edited)
    store = store_for(output, sessions)
    path, session, turn, call = _output(find(store, output))
    reply = call.reply if call else session.turns[turn - 1].reply
    if reply is None or (not call and session.turns[turn - 1].status == "clarify"):
        what = f"Call {call.id}" if call else f"Turn {turn}"
        raise UsageError(f"{what} has no model output to review. `vr log` lists the calls.")
    identity, number = (call.id, None) if call else ("", turn)
    if decision:
        record = Review(
            at=now(),
            call=identity,
            decision=decision,
            note=_typed(note),
            edited=_typed(edited or ""),
            turn=number,
        )
        session = _add(store, path, session, record)
    reviews = [each for each in session.reviews if (each.call, each.turn) == (identity, number)]
    made = call or session.turns[turn - 1]
    prefix = prefix_for(store, path, store.state().current)
    return Reviewed(
        session=path.stem,
        path=str(path),
        turn=turn,
        ref=f"{prefix}{identity or turn}",
        call=identity or None,
        model=made.model,
        answered_by=made.answered_by,
        original=spoken(session.messages[reply]),
        decision=reviews[-1].decision if reviews else None,
        reviews=reviews,
    )


def _decision(decision: Decision | None, note: str, edited: str | None) -> Decision | None:
    if decision not in (None, "accepted", "edited", "rejected"):
        raise UsageError(f"A decision is accepted, edited or rejected, not {decision!r}.")
    if edited is not None and decision not in (None, "edited"):
        raise UsageError("Give only one of --accept, --reject and --edit.")
    if (edited is not None or decision == "edited") and not _typed(edited or ""):
        raise UsageError("The edited wording is empty. Give it with --edit, or use --reject.")
    if note and not decision and edited is None:
        raise UsageError("A note goes with a decision. Add --accept, --reject or --edit TEXT.")
    return decision if edited is None else "edited"


def _typed(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"A note or edit can have {MAX_CHARACTERS:,} characters. Shorten it.")
    lines = text.encode(errors="replace").decode().strip().splitlines()
    return Redactor()("\n".join(lines))


def _output(found: FoundCall | Located) -> tuple[Path, Session, int, Call | None]:
    session = found.session
    if isinstance(found, FoundCall):
        return found.path, session, found.call.turn, found.call
    if found.rerun is None:
        return found.path, session, found.turn, answering_calls(session).get(found.turn)
    if not (sample := found.sample):
        raise UsageError(
            f"Rerun r{found.rerun_number} has no what-if answer to review. See `vr log`."
        )
    return found.path, session, found.turn, sample


def _add(store: Store, path: Path, session: Session, record: Review) -> Session:
    """Every copy of a call gets the review, so that it outlives any one session."""
    with edit(path, session.id) as reviewed:
        reviewed.reviews.append(record)
    if record.call and path.parent.resolve() == store.folder.resolve():
        for other, copy in readable(store, []):
            if other.name != path.name and any(call.id == record.call for call in copy.calls):
                with edit(other, copy.id) as latest:
                    latest.reviews.append(record)
    return reviewed
