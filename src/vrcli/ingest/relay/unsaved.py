"""A run's folder on disk, from before its command starts until all its sessions are saved.

It holds `run.json`, the tape, a lock that dies with the recorder, and an empty file for each
conversation that has been saved, so that none is saved twice.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from vrcli.files import locked, write_atomically, writing
from vrcli.records import Record
from vrcli.session.lineage import fingerprint
from vrcli.session.schema import Program, new_id
from vrcli.session.store import Store

_TAPE = "tape.jsonl"


class Run(Record, frozen=True):
    """What `vr record` was asked to do."""

    stem: str
    program: Program | None = None
    outcome: str | None = None
    model: str | None = None
    split: tuple[str, ...] = ()


class RunFolder:
    """One run's folder, whose lock this process holds."""

    def __init__(self, path: Path) -> None:
        self.path, self.tape = path, path / _TAPE

    def run(self) -> Run:
        """Raises `OSError` or `ValueError` if its file is damaged."""
        return Run.model_validate_json((self.path / "run.json").read_bytes())

    def is_saved(self, conversation: int) -> bool:
        """Whether an earlier attempt saved this conversation."""
        return (self.path / f"saved-{conversation}").exists()

    def mark_saved(self, conversation: int) -> None:
        """Note that a conversation has its session, if the disk allows."""
        with suppress(OSError):
            (self.path / f"saved-{conversation}").touch()

    def set_aside(self) -> Path:
        """Keep a tape that no later attempt could save, where it will not be tried again."""
        kept = self.path.parents[1] / f"unsaved-{self.path.name}.jsonl"
        with writing(kept):
            self.tape.replace(kept)
        return kept

    def finish(self) -> None:
        """Drop the tape, under the lock, so that no command takes the run for an abandoned one."""
        with suppress(OSError):
            self.tape.unlink()


def home_of(store: Store) -> str:
    """What tells a run that was made in this sessions folder from one that was brought to it."""
    return fingerprint(store.folder.resolve().as_uri())


@contextmanager
def begun(store: Store, run: Run) -> Iterator[tuple[RunFolder, BinaryIO]]:
    """A new run's folder and its empty tape. Raises `DiskError` if they cannot be written."""
    folder = RunFolder(store.unsaved / new_id())
    with ExitStack() as stack:
        with store.change(), writing(store.folder):
            store.unsaved.mkdir(mode=0o700, exist_ok=True)
            folder.path.mkdir(mode=0o700)
            stack.callback(_tidy, store, folder)
            stack.enter_context(FileLock(folder.path / "lock"))
            # The sessions folder may be one that git sees.
            (folder.path / ".gitignore").write_text("*\n")
            write_atomically(folder.path / "run.json", run.encode())
            folder.tape.touch(mode=0o600)
            file = stack.enter_context(folder.tape.open("ab", buffering=0))
        yield folder, file


def abandoned(store: Store) -> Iterator[RunFolder]:
    """Each run whose recorder has gone, oldest first, locked until the next is asked for."""
    tapes = {}
    for tape in store.unsaved.glob(f"*/{_TAPE}"):
        with suppress(OSError):
            tapes[tape] = tape.stat().st_mtime
    for tape in sorted(tapes, key=tapes.__getitem__):
        folder, lock = RunFolder(tape.parent), FileLock(tape.with_name("lock"), timeout=0)
        try:
            lock.acquire()
        except OSError:  # Its recorder still runs, or the folder is not ours to change.
            continue
        try:
            if tape.exists():
                yield folder
        finally:
            lock.release()
        _tidy(store, folder)


def _tidy(store: Store, folder: RunFolder) -> None:
    if not folder.tape.exists():
        shutil.rmtree(folder.path, ignore_errors=True)
        with locked(store.folder), suppress(OSError):
            store.unsaved.rmdir()
