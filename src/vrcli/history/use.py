"""`use`: the cursor, which says what a command means when it is given no turn."""

from pydantic import Field

from vrcli.errors import UsageError
from vrcli.history.sessions import kept_names
from vrcli.results import About, Kept, Ref, about
from vrcli.session.refs import Located, locate, store_for
from vrcli.session.store import Folder


class Cursor(About, frozen=True):
    """The turn that commands take when they are given none."""

    turns: int
    """With fewer than this as `turn`, the next question starts a branch."""
    desk: str
    question: str
    outcome: str | None
    """What `decision` was read with, as `--outcome` takes it."""
    decision: str | None
    ignored: list[str]
    names: Kept = Field(default=Kept(), exclude=True)


def use(turn: Ref = None, *, sessions: Folder = None) -> Cursor:
    """Move the cursor to a session or one of its turns. With none, say where it is."""
    store = store_for(turn, sessions)
    at = locate(store, turn)
    if at.rerun:
        raise UsageError(
            f"r{at.rerun_number} is a rerun, and the cursor rests on a turn. To carry on from "
            f"its what-if, run `vr fork {at.prefix}r{at.rerun_number}`."
        )
    if not store.holds(at.path):
        raise UsageError(
            f"{at.path} is not a session of {store.folder}, so it cannot be current. "
            "Bring it in with `vr import`."
        )
    session = at.session
    if turn is not None:
        # Even at the last turn, a bare `fork` must now take this and not an older rerun.
        pinned = at.turn < len(session.turns) or session.latest == "rerun"
        with store.change() as state:
            state.current, state.turn = at.name, at.turn if pinned else None
            state.reruns = len(session.reruns)
    recorded = at.recorded()
    return Cursor(
        **about(Located(at.path, session, at.turn)),
        turns=len(session.turns),
        desk=session.desk,
        question=recorded.question,
        outcome=recorded.turn.outcome,
        decision=recorded.turn.decision,
        ignored=[each.id for each in session.ignored],
        names=kept_names(session, store.folder),
    )
