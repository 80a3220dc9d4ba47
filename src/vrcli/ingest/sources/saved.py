"""Marking more sources in a session that is saved already."""

from collections.abc import Sequence

from vrcli.errors import UsageError
from vrcli.experiments.what_if import get_turn
from vrcli.ingest.sources.marking import mark_session
from vrcli.ingest.sources.splits import Splits
from vrcli.results import Answer, Ref
from vrcli.session import codec
from vrcli.session.refs import locate, store_for
from vrcli.session.store import Folder, edit


def mark_sources(
    turn: Ref = None, *, split: str | Sequence[str] | None = None, sessions: Folder = None
) -> Answer:
    """Mark what an import would mark today, and whatever `split` asks for, in a saved session.

    Every turn of the session is marked. Its ids and samples are kept. Returns the turn.
    """
    splits = Splits(split)
    at = locate(store_for(turn, sessions), turn)
    if at.session.desk:
        raise UsageError(
            f"Session {at.name} is a desk's, and its desk decides what its sources are. "
            "Set `split` on the source in the desk file, and ask again."
        )
    with edit(at.path, at.session.id) as session:
        mark_session(session, splits)
        if unused := splits.unused():
            raise UsageError(
                f"--split {unused[0]!r} marks nothing in session {at.name}, which was left as "
                "it is. Correct or drop it."
            )
        if next(codec.faults(session), None):
            raise UsageError(
                f"The sources of session {at.name} have been split too many times over, so it "
                "was left as it is. Remove it, and import it with every --split at once."
            )
    return get_turn(turn, sessions=sessions)
