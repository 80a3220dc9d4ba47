"""`ask`: put a question to a desk, and record the turn however it ends."""

import os
from pathlib import Path
from typing import Literal

from vrcli import defaults
from vrcli.desks.desk import Desk
from vrcli.desks.loader import load_desk
from vrcli.desks.turn import AskOptions, DeskTurn
from vrcli.errors import DiskError, UsageError, VrError
from vrcli.experiments.what_if import answer_at, branch_at
from vrcli.meter import metering
from vrcli.models import consent
from vrcli.models.interface import Model
from vrcli.records import replace
from vrcli.results import Answer
from vrcli.running import run
from vrcli.session.refs import Located, prefix_for
from vrcli.session.schema import Session
from vrcli.session.store import Folder, Store, held, load, save
from vrcli.session.writer import copy_of, new_session
from vrcli.watcher import Watcher


def ask(
    desk: str | os.PathLike[str],
    question: str,
    *,
    model: str | Model | None = None,
    session: str | None = None,
    new: bool = False,
    subject: str | None = None,
    consult: Literal["model", "all"] = "model",
    outcome: str | None = None,
    offline: bool = False,
    max_requests: int = defaults.MAX_REQUESTS,
    timeout: float = defaults.TIMEOUT,
    max_tokens: int = defaults.MAX_TOKENS,
    max_cost: float = defaults.MAX_COST,
    sessions: Folder = None,
    watch: Watcher | None = None,
) -> Answer:
    """Ask a desk a question, continuing the current session if it is on the same desk.

    A turn that fails is still recorded, and the error's `result` is its `Answer`.
    """
    store, loaded = Store(sessions), load_desk(os.fspath(desk))
    options = AskOptions(
        consult=consult,
        outcome=outcome,
        offline=offline,
        max_requests=max_requests,
        timeout=timeout,
        max_tokens=max_tokens,
        max_cost=max_cost,
    )
    earlier = continuing(store, loaded, session, new)
    chosen = consent.for_ask(store, earlier.session if earlier else None, model)
    base = earlier.session if earlier else new_session(loaded.name)
    base.desk_key = loaded.key(store.folder)
    if earlier and earlier.turn < len(base.turns):
        base = branch_at(earlier)
    turn = DeskTurn(
        loaded, base, question, subject or "", model or chosen, options, watch or Watcher()
    )
    if watch and earlier and base is not earlier.session:
        watch.notice(f"Branching from turn {earlier.turn}; {earlier.name} keeps its later turns.")

    failure: BaseException | None = None
    with metering() as meter:
        try:
            run(turn.take())
        except (VrError, KeyboardInterrupt) as error:
            failure = error
            turn.stopped(str(error) or "Interrupted.")
    saved = True
    try:
        at = _save(store, turn, earlier, session, remember=bool(model))
    except VrError as error:
        saved = False
        failure = DiskError(f"This turn was not saved. {error}")
        name = session or Path(loaded.name).stem
        path = earlier.path if earlier else store.folder / f"{name}.json"
        at = Located(path, base, turn.write(base))
    answer = replace(
        answer_at(at),
        continued=at.turn > 1,
        saved=saved,
        model_calls=turn.budget.calls,
        fetches=meter.fetches,
        cost=turn.budget.cost,
    )
    if failure:
        failure.result = answer  # type: ignore[attr-defined]  # A chat reads it after Ctrl-C too.
        raise failure
    return answer


def continuing(store: Store, desk: Desk, name: str | None, new: bool) -> Located | None:
    """The turn that this one follows, if any."""
    state = store.state()
    if not name and (new or not state.current):
        return None
    path = store.path(name or state.current)
    if not path.exists():
        return None
    if new:
        raise UsageError(f"Session {name} already exists. Drop --new, or choose another name.")
    found = load(path)
    key = desk.key(store.folder)
    if found.desk_key == key if found.desk_key else found.desk == desk.name:
        found.desk = desk.name  # The same file may be named from another folder.
        last = len(found.turns)
        return Located(path, found, last if name else min(state.turn or last, last))
    if name:
        other = "another file of that name" if found.desk == desk.name else desk.name
        raise UsageError(
            f"Session {name} is on {found.desk or 'an imported conversation'}, not {other}. "
            "Choose another --session."
        )
    return None


def _save(
    store: Store, turn: DeskTurn, earlier: Located | None, name: str | None, *, remember: bool
) -> Located:
    session = copy_of(turn.session)
    with store.change() as state:
        if earlier and earlier.session is not turn.session:
            path = store.free_path(f"{earlier.name}-fork")
            state.inherit(earlier.session, session)
        elif earlier or name:
            path = earlier.path if earlier else store.path(name or "")
        else:
            path = store.free_path(Path(session.desk).stem)
        with held(path):
            session = _as_it_is_now(path, session)
            number = turn.write(session)
            save(path, session)
        if not name:
            state.current, state.turn = path.stem, None
        if remember:
            consent.remember(state, session, turn.model)
    return Located(path, session, number, None, prefix_for(store, path, state.current))


def _as_it_is_now(path: Path, known: Session) -> Session:
    """Other processes may have made the session, or added to it, while the model was thinking."""
    if not path.exists():
        return known
    session = load(path)
    same_desk = session.desk == known.desk or "" != known.desk_key == session.desk_key
    if not same_desk or (known.turns and session.id != known.id):
        raise UsageError(f"{path} was replaced while vr was working. Ask again.")
    session.desk = known.desk
    return session
