"""The sessions folder: its files, and the local state that never travels with them."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path

from pydantic import BaseModel

from vrcli.errors import UsageError
from vrcli.files import append_line, locked, read_bytes, sync_folder, write_atomically, writing
from vrcli.records import Record
from vrcli.session import codec
from vrcli.session.schema import Session
from vrcli.session.writer import merge

Folder = str | os.PathLike[str] | None

_NAME = re.compile(r"(?![rR]?\d+$)\w[\w.-]{0,79}")


class Choice(Record, frozen=True):
    """The models that the user has chosen for a session, and so agreed to pay for."""

    models: tuple[str, ...] = ()
    """The latest choice is last."""
    substitute: str = ""
    """What reruns use where a turn's own model was not chosen."""
    against: tuple[str, ...] = ()
    """Those that `--against` named, on which a fork of that rerun may carry on."""


class State(BaseModel, defer_build=True):
    """What a folder remembers between commands."""

    folder: str = ""
    """Where this was written. State that arrives from elsewhere chooses no model."""
    current: str = ""
    turn: int | None = None
    """The turn that `vr use` chose. Without one, the cursor is at the session's end."""
    reruns: int = 0
    """How many that session had when the cursor was put on `turn`."""
    choices: dict[str, Choice] = {}
    """By session id."""

    def inherit(self, parent: Session, child: Session) -> None:
        """Let a fork use the models that were chosen for its parent."""
        if parent.id in self.choices:
            self.choices[child.id] = self.choices[parent.id]


def _journal(path: Path) -> Path:
    return path.with_name(f".{path.name}.journal")


def held(path: Path) -> AbstractContextManager[None]:
    """Exclude every other writer of one session."""
    return locked(path.parent, path.name)


def load(path: Path) -> Session:
    """A session, with any samples that are still in its journal."""
    # The journal is read first: by the time that it is removed, the file has all that it held.
    try:
        journal = read_bytes(_journal(path), codec.MAX_BYTES)
    except UsageError:
        journal = b""
    session = codec.decode(read_bytes(path, codec.MAX_BYTES), str(path))
    if journal:
        merge(session, codec.additions(journal, session))
    return session


def add_to_journal(path: Path, addition: Session) -> None:
    """Save one wave's calls, at a cost that does not grow with the session."""
    with held(path):
        append_line(_journal(path), codec.encode(addition).replace(b"\n", b""))


def save(path: Path, session: Session, *, sync_name: bool = True) -> None:
    """Write a session. The caller holds its lock, or the folder's if it is new."""
    write_atomically(path, codec.encode(session), under_lock=path.name, sync_name=sync_name)


def move(path: Path, target: Path | None) -> None:
    """Rename a session with its journal, or remove both. The caller holds the folder's lock."""
    with held(path), writing(path):
        if target:
            path.rename(target)
            with suppress(FileNotFoundError):
                _journal(path).rename(_journal(target))
        else:
            path.unlink(missing_ok=True)
            _journal(path).unlink(missing_ok=True)
    with suppress(OSError):
        path.with_name(f".{path.name}.lock").unlink()


def save_to_commit(path: Path, session: Session) -> None:
    """Write a session beside a suite, where it is meant for git and so is not private."""
    with writing(path):
        path.parent.mkdir(exist_ok=True)
    write_atomically(path, codec.encode(session), private=False)


@contextmanager
def edit(path: Path, identity: str) -> Iterator[Session]:
    """The session as it is now, to change; other processes may have added to it."""
    with held(path):
        session = load(path)
        if session.id != identity:
            raise UsageError(f"{path} was replaced while vr was working. Run the command again.")
        yield session
        save(path, session)
        with writing(path):
            _journal(path).unlink(missing_ok=True)


@contextmanager
def all_or_none() -> Iterator[Callable[[Path, Session], None]]:
    """A `save` for new sessions, which are all removed again if the block fails."""
    written: list[Path] = []

    def add(path: Path, session: Session) -> None:
        written.append(path)
        save(path, session, sync_name=False)

    try:
        yield add
        for folder in {path.parent for path in written}:
            sync_folder(folder)
    except BaseException:
        for path in written:
            with suppress(OSError):
                path.unlink()
        raise


def _fit(wanted: str) -> str:
    """A session's name like `wanted`, with room for a number in any file system's limit."""
    if not _NAME.fullmatch(wanted) or wanted.lower().endswith(".json") or len(wanted) > 70:
        wanted = re.sub(r"[^\w-]+", "-", wanted).strip("-")[:70]
    stem = wanted.encode()[:200].decode(errors="ignore")
    return stem if _NAME.fullmatch(stem) else f"session-{stem}".strip("-")


class Store:
    """A sessions folder."""

    def __init__(self, folder: Folder = None) -> None:
        self.folder = Path(folder or os.environ.get("VR_SESSIONS") or "sessions").expanduser()
        self._state = self.folder / ".vr-state"
        self.unsaved = self.folder / ".vr-unsaved"
        """Holds each run of `vr record` until its sessions are saved."""

    def path(self, name: str) -> Path:
        """The file for a session of this name, which must be a fit one."""
        if not _NAME.fullmatch(name) or name.lower().endswith(".json"):
            raise UsageError(
                f"{name[:100]!r} cannot name a session. Use up to 80 letters, digits, dots, dashes "
                "and underscores, and nothing that reads as a turn (2), rerun (r2) or file (.json)."
            )
        return self.folder / f"{name}.json"

    def exists(self) -> bool:
        """Whether vr keeps sessions here."""
        return self._state.exists()

    def holds(self, path: Path) -> bool:
        """Whether a file is one of this folder's sessions."""
        return path.parent.resolve() == self.folder.resolve() and path.stem in self.names()

    def names(self) -> list[str]:
        """The names of the folder's sessions, sorted."""
        return sorted(p.stem for p in self.folder.glob("*.json") if _NAME.fullmatch(p.stem))

    def free_path(self, wanted: str) -> Path:
        """A path near `wanted` that no session has. The caller holds the lock."""
        return self.free_paths([wanted])[0]

    def free_paths(self, wanted: Iterable[str]) -> list[Path]:
        """A different free path for each name, however unfit it is. The caller holds the lock."""
        taken = {name.casefold() for name in os.listdir(self.folder)}  # noqa: PTH208
        numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
        paths = []
        for stem in map(_fit, wanted):
            names = (stem if number == 1 else f"{stem}-{number}" for number in numbers[stem])
            name = next(name for name in names if f"{name}.json".casefold() not in taken)
            taken.add(f"{name}.json".casefold())
            paths.append(self.path(name))
        return paths

    def state(self) -> State:
        """What the folder remembers, or nothing if that cannot be read."""
        try:
            state = State.model_validate_json(self._state.read_bytes())
        except (OSError, ValueError):
            # Losing it costs only the cursor, and asks for the model to be chosen again.
            return State()
        if state.folder != self.folder.resolve().as_uri():
            state.choices = {}
        return state

    def choice(self, session: Session) -> Choice:
        """The models that the user has chosen for a session."""
        return self.state().choices.get(session.id, Choice())

    @contextmanager
    def change(self) -> Iterator[State]:
        """Lock the folder, making it if need be, and save any change to its state."""
        with writing(self.folder):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A folder that holds other things is not ours to hide from git.
            if next(self.folder.iterdir(), None) is None:
                (self.folder / ".gitignore").write_text("*\n")
        with locked(self.folder):
            state = self.state()
            state.folder = self.folder.resolve().as_uri()
            before = state.model_dump_json(exclude_defaults=True)
            yield state
            if (after := state.model_dump_json(exclude_defaults=True)) != before:
                write_atomically(self._state, after.encode(), under_lock=True)
