"""`sessions`: the folder's sessions as a tree of forks, and renaming and removing them."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from vrcli.errors import UsageError, VrError, unknown
from vrcli.experiments.what_if import kept_edits
from vrcli.naming import plain_name
from vrcli.records import Value, replace
from vrcli.results import Displayed, Kept
from vrcli.session.lineage import digest
from vrcli.session.refs import Located
from vrcli.session.schema import Lineage, Session, Status
from vrcli.session.store import Folder, Store, edit, load, move
from vrcli.session.turn import RecordedTurn, last_turn

QUESTION_CHARACTERS = 200


class Branch(Value, frozen=True):
    """One session. `question`, `decision`, `status` and `model` are those of its last turn."""

    name: str
    path: str
    id: str
    created: str
    desk: str
    turns: int
    reruns: int
    question: str
    outcome: str | None
    """What `decision` was read with, as `--outcome` takes it."""
    decision: str | None
    status: Status
    model: str
    ignored: list[str]
    edited: list[str]
    names: Kept = Field(default=Kept(), exclude=True)
    lineage: Lineage | None
    """Where it was forked from, whether or not that session is still here."""
    parent: str | None = None
    """The name of the session that it hangs from: its nearest ancestor in the folder."""
    depth: int = 0
    current: bool = False


class Damaged(Value, frozen=True):
    """A session file that does not open."""

    name: str
    path: str
    error: str


class Tree(Displayed, frozen=True):
    """A folder's sessions as a flat list, in which each comes just before its forks."""

    folder: str
    current: str | None
    turn: int | None
    """The cursor's turn in the current session."""
    sessions: list[Branch]
    damaged: list[Damaged]

    def below(self, name: str) -> list[Branch]:
        """A session and all that descend from it."""
        found: list[Branch] = []
        for branch in self.sessions:
            if found and branch.depth <= found[0].depth:
                break
            if found or branch.name == name:
                found.append(branch)
        return found


def list_sessions(*, sessions: Folder = None) -> Tree:
    """The tree of forks, with each branch's decision and ignored sources."""
    return session_tree(Store(sessions))


def session_tree(store: Store, held: Located | None = None) -> Tree:
    """The folder's tree. A session that is already `held` is not loaded a second time."""
    damaged: list[Damaged] = []
    state = store.state()
    branches = arrange([branch_of(*each) for each in readable(store, damaged, held)])
    rows = [
        replace(each, current=True) if each.name == state.current else each for each in branches
    ]
    here = next((each for each in rows if each.current), None)
    turn = min(state.turn or here.turns, here.turns) if here else None
    return Tree(
        folder=str(store.folder),
        current=here.name if here else None,
        turn=turn,
        sessions=rows,
        damaged=damaged,
    )


def readable(
    store: Store, damaged: list[Damaged], held: Located | None = None
) -> Iterator[tuple[Path, Session]]:
    """Each session in the folder, one at a time. Those that do not open go in `damaged`."""
    for name in store.names():
        path = store.folder / f"{name}.json"
        try:
            session = held.session if held and held.name == name else load(path)
        except VrError as error:
            damaged.append(Damaged(name=name, path=str(path), error=str(error)))
        else:
            yield path, session


def branch_of(path: Path, session: Session) -> Branch:
    """Sum a session up as one row of the tree."""
    last = last_turn(session)
    return Branch(
        name=path.stem,
        path=str(path),
        id=session.id,
        created=session.created,
        desk=session.desk,
        turns=last.number,
        reruns=len(session.reruns),
        question=last.question[:QUESTION_CHARACTERS],
        outcome=last.turn.outcome,
        decision=last.turn.decision,
        status=last.turn.status,
        model=last.turn.model,
        ignored=[each.id for each in session.ignored],
        edited=kept_edits(session),
        names=kept_names(session, path.parent),
        lineage=session.parent,
    )


def kept_names(session: Session, folder: Path, parent: Session | None = None) -> Kept:
    """A fork knows what it keeps only by digests, so the names are read from its ancestors."""
    wanted = ({e.digest for e in session.ignored} | {e.digest for e in session.edited}) - {""}
    found, origin, met = dict[str, str](), session.parent, {session.id}
    with suppress(VrError):
        while origin and origin.id not in met and wanted - found.keys():
            parent = parent or load(Store(folder).path(origin.session))
            if parent.id != origin.id or origin.turn > len(parent.turns):
                break
            sources = RecordedTurn(parent, origin.turn).sources
            found = {digest(each.body): each.name for each in sources if each.name} | found
            origin, met, parent = parent.parent, met | {parent.id}, None
    ignored = (plain_name(each.id, found.get(each.digest, "")) for each in session.ignored)
    return Kept(ignored=tuple(dict.fromkeys(ignored)), edited=tuple(kept_edits(session, found)))


def arrange(branches: list[Branch]) -> list[Branch]:
    """Depth first and oldest first, with `parent` and `depth` filled in."""
    branches = sorted(branches, key=lambda each: (each.created, len(each.name), each.name))
    parents = _parents(branches)
    children: dict[str | None, list[Branch]] = defaultdict(list)
    for branch in branches:
        children[parents[branch.name]].append(branch)
    rows: list[Branch] = []
    waiting = [(root, 0) for root in reversed(children[None])]
    while waiting:
        branch, depth = waiting.pop()
        rows.append(replace(branch, parent=parents[branch.name], depth=depth))
        waiting += [(child, depth + 1) for child in reversed(children[branch.name])]
    return rows


def _parents(branches: list[Branch]) -> dict[str, str | None]:
    """Found by id, which survives a rename. Among copies of one file, the name settles it."""
    ids = {branch.name: branch.id for branch in branches}
    names = {branch.id: branch.name for branch in reversed(branches)}

    def find(origin: Lineage) -> str | None:
        if ids.get(origin.session) == origin.id:
            return origin.session
        return names.get(origin.id) or names.get(origin.ancestor)

    parents = {each.name: find(each.lineage) if each.lineage else None for each in branches}
    # Only edited files can make a cycle. Cutting one of its links leaves them all in the tree.
    reached_from: dict[str, str] = {}
    for start in parents:
        name: str | None = start
        while name is not None and name not in reached_from:
            reached_from[name] = start
            name = parents[name]
        if name is not None and reached_from[name] == start:
            parents[name] = None
    return parents


class Renamed(Value, frozen=True):
    """A session under its new name."""

    session: str
    path: str
    was: str


class Removed(Value, frozen=True):
    """The sessions that were deleted, and what became of the rest."""

    removed: list[str]
    forks: list[str]
    """Those forked from what was removed. Each holds its own copy, and stays whole."""
    current: str | None


def rename_session(name: str, new: str, *, sessions: Folder = None) -> Renamed:
    """Give a session another name. Its forks and the cursor follow it."""
    store = Store(sessions)
    target = store.path(new)
    _require(store, [name])
    with store.change() as state:
        others = {each.casefold(): each for each in store.names() if each != name}
        if new.casefold() in others:
            raise UsageError(
                f"There is already a session named {others[new.casefold()]!r}. Choose another name."
            )
        for fork in session_tree(store).sessions:
            if fork.parent == name and fork.lineage and fork.lineage.session == name:
                _repoint(fork, replace(fork.lineage, session=new))
        move(store.folder / f"{name}.json", target)
        if state.current == name:
            state.current = new
    return Renamed(session=new, path=str(target), was=name)


def remove_sessions(
    names: str | Iterable[str],
    *,
    consent: Callable[[list[str]], bool] | None = None,
    sessions: Folder = None,
) -> Removed:
    """Delete sessions for good. Their forks stay whole, and hang from the nearest ancestor left."""
    store = Store(sessions)
    doomed = dict.fromkeys([names] if isinstance(names, str) else names)
    _require(store, doomed)
    if not doomed or (consent and not consent(list(doomed))):
        return Removed(removed=[], forks=[], current=store.state().current or None)
    with store.change() as state:
        branches = session_tree(store).sessions
        heirs = _heirs(branches, doomed)
        forks = [each for each in branches if each.parent in doomed and each.name not in doomed]
        for fork in forks:
            if fork.lineage and (heir := heirs[fork.parent or ""]):
                _repoint(fork, replace(fork.lineage, ancestor=heir.id))
        for name in doomed:
            move(store.folder / f"{name}.json", None)
        kept = {each.id for each in branches if each.name not in doomed}
        for gone in {each.id for each in branches} - kept:
            state.choices.pop(gone, None)
        if state.current in doomed:
            heir = heirs.get(state.current)
            state.current, state.turn = heir.name if heir else "", None
    return Removed(
        removed=list(doomed), forks=[fork.name for fork in forks], current=state.current or None
    )


def _heirs(branches: list[Branch], doomed: Container[str]) -> dict[str, Branch | None]:
    """For each session, itself or else its nearest ancestor that is not being removed."""
    heirs: dict[str, Branch | None] = {}
    for branch in branches:
        heirs[branch.name] = heirs.get(branch.parent or "") if branch.name in doomed else branch
    return heirs


def _require(store: Store, names: Iterable[str]) -> None:
    known = dict.fromkeys(store.names())
    for name in names:
        if name not in known:
            raise unknown("session", name, known, "`vr sessions` lists them.")


def _repoint(fork: Branch, origin: Lineage) -> None:
    with edit(Path(fork.path), fork.id) as session:
        session.parent = origin
