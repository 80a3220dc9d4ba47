"""The tape: a run's calls, each written as it ends, and read into conversations.

Its file is JSON Lines. A `piece` line holds a message, a tool or a long string such as an image,
once. A `call` line refers to pieces by their number, as `{"$piece": 3}`.
"""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO

from pydantic_core import from_json, to_json

from vrcli.ingest.parsing import Unreadable, why_unreadable
from vrcli.ingest.relay.calls import CallReader, Captured, RelayedCall, digest, step_of
from vrcli.ingest.threads import Threads

LONG = 1000
"""A string of this many characters is a piece of its own."""
QUIET = 0.05
_PIECE = "$piece"


class Packer:
    """Turns calls into a tape's lines."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._lines: list[bytes] = []

    def pack(self, call: RelayedCall) -> bytes:
        """The pieces that are new, and then the call."""
        request = {
            name: [*map(self._piece, value)] if isinstance(value, list) else self._packed(value)
            for name, value in call.request.items()
        }
        packed = {"request": request, "response": self._packed(call.response)}
        fields = call.model_dump(exclude_defaults=True, exclude=set(packed))
        lines, self._lines = [*self._lines, to_json({"call": fields | packed}), b""], []
        return b"\n".join(lines)

    def _piece(self, value: Any) -> Any:
        if (key := digest(value)) not in self._numbers:
            line = to_json({"piece": value if isinstance(value, str) else self._packed(value)})
            self._lines.append(line)
            self._numbers[key] = len(self._numbers)
        return {_PIECE: self._numbers[key]}

    def _packed(self, value: Any) -> Any:
        if isinstance(value, list):
            return [*map(self._packed, value)]
        if isinstance(value, dict):
            packed = {name: self._packed(each) for name, each in value.items()}
            # Data that looks like a reference is wrapped in a list, which a number never is.
            return {_PIECE: [packed[_PIECE]]} if [*packed] == [_PIECE] else packed
        return self._piece(value) if isinstance(value, str) and len(value) >= LONG else value


def unpack(lines: Iterable[bytes]) -> Iterator[RelayedCall]:
    """The calls on a tape. Raises `Unreadable` at a damaged line, after those before it."""
    pieces: list[Any] = []

    def whole(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(whole, value)]
        if not isinstance(value, dict):
            return value
        if [*value] != [_PIECE]:
            return {name: whole(each) for name, each in value.items()}
        held = value[_PIECE]
        return {_PIECE: whole(held[0])} if isinstance(held, list) else pieces[held]

    for number, line in enumerate(lines, 1):
        try:
            row = from_json(line) if line.strip() else None
            if row is not None and "piece" in row:
                pieces.append(whole(row["piece"]))
            elif row is not None:
                yield RelayedCall.model_validate(whole(row["call"]))
        except (LookupError, TypeError, ValueError, RecursionError):
            raise Unreadable(f"line {number} is damaged") from None


class Tape:
    """A run's calls. They are held in memory too, so a write that fails is only put off."""

    def __init__(
        self,
        file: BinaryIO | None = None,
        *,
        everything: bool = False,
        packer: Packer | None = None,
    ) -> None:
        """`file` is unbuffered, and `packer` wrote what it holds so far.

        With `everything`, JSON calls such as embeddings are kept too.
        """
        self.everything = everything
        self.failure: OSError | None = None
        """The first write that failed."""
        self.reader = CallReader()
        self.calls: list[RelayedCall] = []
        self.model_calls = 0
        """Failed and unreadable ones too."""
        self.threads = Threads()
        """Whole once the tape is closed."""
        self.notes: list[str] = []
        self.unwritten = bytearray()
        self._file, self._packer = file, packer or Packer()
        self._writing = ThreadPoolExecutor(1, "vr-tape")
        self._threading = ThreadPoolExecutor(1, "vr-threads")
        self._closing = threading.Event()
        self._quiet_at = 0

    def add(self, copy: Captured) -> Future[None]:
        """Take a call that has ended. The result comes once it is written."""
        return self._writing.submit(self._write, copy)

    def reuse(self, call: RelayedCall) -> None:
        """Take a call that a file holds already, in its turn among those that are added."""
        self._writing.submit(self._keep, call)

    def note(self, sentence: str) -> None:
        """Remember something to tell the user, once."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def close(self) -> None:
        """Finish writing and reading every call, and close the file."""
        self._closing.set()
        self._writing.shutdown()
        self._threading.shutdown()
        self._flush()
        if self._file:
            self._file.close()

    def _write(self, copy: Captured) -> None:
        self.reader.learn_from(copy.headers, copy.url)
        if not copy.kept:
            return
        try:
            call = copy.taped = self.reader.read(copy)
        except (Unreadable, RecursionError) as error:
            if copy.is_model_call:
                self.model_calls += 1
                self._unread(self.model_calls, error)
            return
        if self._file:
            self.unwritten += self._packer.pack(call)
            self._flush()
        self._keep(call)

    def _keep(self, call: RelayedCall) -> None:
        self.calls.append(call)
        self.model_calls += bool(call.wire)
        self._threading.submit(self._thread, call, self.model_calls)

    def _flush(self) -> None:
        """Whatever a full disk does not take goes with the next call."""
        try:
            while self._file and self.unwritten:
                del self.unwritten[: self._file.write(self.unwritten)]
        except OSError as error:
            self.failure = self.failure or error

    def _thread(self, call: RelayedCall, number: int) -> None:
        # Reading holds the interpreter, and would delay a request that follows at once.
        while self._quiet_at != len(self.calls):
            self._quiet_at = len(self.calls)
            self._closing.wait(QUIET)
        try:
            if call.wire:
                self.threads.add(step_of(call, call.wire))
        except (Unreadable, RecursionError) as error:
            self._unread(number, error)

    def _unread(self, number: int, error: Exception) -> None:
        self.note(f"Call {number} was forwarded, but not recorded: {why_unreadable(error)}.")
