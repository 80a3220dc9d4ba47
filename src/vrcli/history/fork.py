"""`fork`: carry on from a turn or a what-if in a new session file."""

from vrcli.errors import UsageError
from vrcli.experiments.what_if import kept_edits, onward_from
from vrcli.history.sessions import kept_names
from vrcli.models import consent
from vrcli.results import Fork, Ref, about
from vrcli.session.refs import Located, locate, store_for
from vrcli.session.store import Folder, save


def fork(origin: Ref = None, *, name: str | None = None, sessions: Folder = None) -> Fork:
    """Branch from a turn or rerun, by default the one last asked for, and make that current.

    The sources that a rerun dropped stay ignored from then on, and its fix stays made. The
    parent's file is not touched.
    """
    store = store_for(origin, sessions)
    at = locate(store, origin, "latest")
    child = onward_from(at)
    path = store.path(name) if name else None
    with store.change() as state:
        if path and path.exists():
            raise UsageError(f"There is already a session named {name!r}. Choose another --name.")
        label = f"without-{'-'.join(at.rerun.without)}" if at.rerun else "fork"
        fix = at.rerun.fix if at.rerun else None
        label = "edited" if fix else label
        path = path or store.free_path(f"{at.name}-{label}")
        save(path, child)
        state.current, state.turn = path.stem, None
        state.inherit(at.session, child)
        # A file that names a model authorises nothing: the user must have named it here.
        if fix and (choice := state.choices.get(child.id)) and fix.against in choice.against:
            consent.remember(state, child, fix.against)
    return Fork(
        **about(Located(path, child, at.turn)),
        parent=at.name,
        origin=f"r{at.rerun_number}" if at.rerun else str(at.turn),
        desk=child.desk,
        ignored=[each.id for each in child.ignored],
        edited=kept_edits(child),
        names=kept_names(child, at.path.parent, at.session),
        model=child.turns[-1].model,
        decision=child.turns[-1].decision,
    )
