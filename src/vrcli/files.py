"""Reading and writing files, with errors that a user can act on."""

import math
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from vrcli.errors import DiskError, UsageError

LOCK_SECONDS = 60


def native(name: str) -> str:
    """A name from a UTF-8 file, as the file system takes it whatever the locale."""
    return os.fsdecode(name.encode(errors="surrogateescape"))


def legible(name: str | Path) -> str:
    """A path or argument as text, though the locale could not decode it."""
    return str(name).encode(errors="surrogateescape").decode(errors="replace")


@contextmanager
def reading(path: Path, limit: float = math.inf) -> Iterator[BinaryIO]:
    """An ordinary file of at most `limit` bytes, open."""
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode):
            raise UsageError(f"{path} is not a file. Check the path.")
        if found.st_size > limit:
            raise UsageError(
                f"{path} is {found.st_size / 1e6:,.1f} MB, and the limit is {limit / 1e6:g} MB. "
                "Use a smaller file."
            )
        with path.open("rb") as file:
            yield file
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise UsageError(f"There is no file {path}. Check the path.") from None
    except OSError as error:
        raise DiskError(f"Could not read {path}: {error.strerror}. Check the file.") from None


def read_bytes(path: Path, limit: int) -> bytes:
    """All of an ordinary file of at most `limit` bytes."""
    with reading(path, limit) as file:
        return file.read()


def read_text(path: Path, limit: int) -> str:
    """A UTF-8 file as any editor saves it: no byte-order mark, and lines ended by `\\n`."""
    try:
        return read_bytes(path, limit).decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{path} is not UTF-8 text (at byte {error.start}). Save it as UTF-8."
        ) from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the file system's refusals into a `DiskError` about `path`."""
    try:
        yield
    except OSError as error:
        raise DiskError(
            f"Could not write {path}: {error.strerror or error}. "
            "Free some space, or choose a folder that you can write to."
        ) from None


def write_atomically(
    path: Path,
    data: bytes | Iterable[bytes],
    *,
    private: bool = True,
    under_lock: bool | str = False,
    sync_name: bool = True,
) -> None:
    """Replace a file whole or not at all, synced, and by default readable only by the user.

    Writers under one lock, the folder's or a named one, share a scratch name, so that each clears
    up after a killed one. Without `sync_name`, the caller must `sync_folder` afterwards.
    """
    label = "lock" if under_lock is True else under_lock or os.urandom(4).hex()
    scratch = path.with_name(f".vr.{label}.tmp")
    mode = 0o600 if private else 0o666
    with writing(path):
        try:
            scratch.unlink(missing_ok=True)
            with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as out:
                out.writelines([data] if isinstance(data, bytes) else data)
                out.flush()
                os.fsync(out.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    if sync_name:
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Make the renames in a folder durable, which Windows cannot do."""
    with suppress(OSError):
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def append_line(path: Path, line: bytes) -> None:
    """Add a line to a private file, synced. It starts afresh, in case the last one was cut off."""
    with writing(path), open(path, "ab", 0, opener=lambda at, how: os.open(at, how, 0o600)) as out:
        before = out.tell()
        try:
            left = b"\n" + line
            while left:  # A disk that is filling takes a part, and complains only of the rest.
                left = left[out.write(left) :]
            os.fsync(out.fileno())
        except OSError:
            out.truncate(before) if before else path.unlink()
            raise


@contextmanager
def claimed(path: Path) -> Iterator[bool]:
    """Become the one process that buys samples for a file, if none is. Says whether it did."""
    from filelock import FileLock, Timeout

    lock = FileLock(file := path.with_name(f".{path.name}.buying"), timeout=0)
    with writing(path.parent), suppress(Timeout):
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        if lock.is_locked:
            with suppress(OSError):
                file.unlink()
        lock.release()


@contextmanager
def locked(folder: Path, name: str = "vr") -> Iterator[None]:
    """Exclude every other holder of this lock in a folder. The lock dies with its process."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / f".{name}.lock", timeout=LOCK_SECONDS)
    with writing(folder):
        try:
            lock.acquire(poll_interval=0.005)
        except Timeout:
            raise DiskError(
                f"Another vr has held the lock on {folder} for {LOCK_SECONDS} seconds. "
                "Stop it and try again."
            ) from None
    try:
        yield
    finally:
        lock.release()
