"""`import`: another program's conversations as sessions, all of a file's or none."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from vrcli.errors import DiskError, UsageError, VrError
from vrcli.experiments.what_if import answer_at
from vrcli.files import read_bytes
from vrcli.ingest import read_conversations, sessions_in
from vrcli.ingest.parsing import MAX_BYTES
from vrcli.ingest.sources.marking import mark_session
from vrcli.ingest.sources.splits import Splits
from vrcli.models import consent
from vrcli.models.choice import normalise
from vrcli.reading.outcomes import NO_CALL, UNDECIDED, parse_outcome
from vrcli.records import Value, replace
from vrcli.results import Answer
from vrcli.session import bundle, codec
from vrcli.session.refs import Located
from vrcli.session.schema import Session, Status
from vrcli.session.store import Folder, Store, all_or_none, edit, load
from vrcli.session.turn import RecordedTurn, spoken
from vrcli.wording import count

Importable = str | os.PathLike[str] | bytes | Sequence[object] | Mapping[str, object]
Saved = list[tuple[Path, Session, bool]]
"""Each session with its file, and whether it is new."""
OPENING = 200
ENDINGS = (".json", ".jsonl", ".ndjson", ".eval", ".csv")
"""Of the files that are taken from a folder."""
MOST_HELD = 5_000_000
"""Bytes of input whose sessions may wait in memory to be saved."""


class TurnSummary(Value, frozen=True):
    """One turn of the session that is now current."""

    turn: int
    status: Status
    outcome: str | None
    decision: str | None
    answer: str
    """Its start."""


class SessionSummary(Value, frozen=True):
    """One session that an import saved."""

    session: str
    path: str
    turns: int
    question: str
    """The start of its first."""
    new: bool = True
    """False for a conversation that had been imported before, and was not saved again."""


class SkippedFile(Value, frozen=True):
    """One of several files, from which nothing was imported."""

    path: str
    error: str


class Imported(Answer, frozen=True):
    """The last turn of the session that is now current, and what else came with it."""

    turns: list[TurnSummary]
    sessions: list[SessionSummary]
    """One for each conversation. This turn's is last."""
    focus: int
    """The turn most worth examining: the last on which the outcome was really taken."""
    skipped: list[SkippedFile] = []


def import_conversation(
    conversation: Importable,
    *,
    outcome: str | None = None,
    model: str | None = None,
    split: str | Sequence[str] | None = None,
    name: str | None = None,
    sessions: Folder = None,
) -> Imported:
    """Save conversations as sessions, from files, a folder, bytes, messages or a request body.

    A list holds paths, or messages, which may be the SDKs' and frameworks' own objects. Of several
    files, one that cannot be read is listed in `skipped`, and the rest go on. `model` is remembered
    as the one that reruns may call. No tool is run. A conversation that was imported before keeps
    its session, to which any `outcome`, `split` and `model` are applied. A new `name` makes a copy.
    """
    store, paths = Store(sessions), _paths(conversation)
    if len(paths) > 1 or (paths and os.path.isdir(paths[0])):  # noqa: PTH112
        return _Batch(store, outcome, split, model, name).take(paths)
    if paths:
        data, label = read_bytes(paths[0], MAX_BYTES), str(paths[0])
    else:
        data = conversation if isinstance(conversation, bytes) else _as_json(conversation)
        label = "the input"
    if bundle.is_bundle(data):
        return _result(_restore(store, data, label, model, outcome or split or name), None)
    found = read_conversations(data, label, outcome=outcome, split=split, model=model)
    earlier = _Earlier(store, outcome, split, name)
    if not all(earlier.paths(found)):
        check_name(store, name)
    named = _named(found, name or (paths[0].stem[:60] if paths else "imported"))
    return _result(_save(store, named, model, earlier), outcome)


def check_name(store: Store, name: str | None) -> None:
    """Refuse a name that is unfit for a session, or that one already has."""
    if name and store.path(name).exists():
        raise UsageError(f"Session {name} already exists. Choose another --name.")


def keep(
    store: Store,
    found: list[Session],
    stem: str,
    name: str | None,
    model: str | None,
    outcome: str | None,
) -> Imported:
    """Save every session or none, and make the last one current."""
    return _result(_save(store, _named(found, name or stem[:60]), model), outcome)


def _paths(given: object) -> list[Path]:
    listed: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if all(isinstance(each, str | os.PathLike) for each in listed):
        return [Path(os.path.expanduser(each)) for each in listed]  # noqa: PTH111
    return []


def _named(found: list[Session], stem: str) -> list[tuple[str, Session]]:
    return [(f"{stem}-{n}" if len(found) > 1 else stem, each) for n, each in enumerate(found, 1)]


class _Earlier:
    """The conversations that a folder already has, known by the first lines of each file."""

    def __init__(
        self, store: Store, outcome: str | None, split: str | Sequence[str] | None, name: str | None
    ) -> None:
        """With a `name`, only the sessions that were given that name count."""
        self._named = re.compile(rf"{re.escape(name)}(-\d+)*" if name else ".*")
        self._store, self._outcome, self._split = store, outcome, split
        self._read: set[str] = set()
        self._by_origin: dict[str, Path] = {}

    def paths(self, sessions: list[Session]) -> list[Path | None]:
        """For each conversation, the file that holds it, if there is one."""
        for name in filter(self._named.fullmatch, sorted(set(self._store.names()) - self._read)):
            self._read.add(name)
            with suppress(OSError, UsageError), (path := self._store.path(name)).open("rb") as file:
                if found := re.search(rb'"origin": "([\w-]+)"', file.read(300)):
                    self._by_origin.setdefault(found[1].decode(), path)
        return [self._by_origin.get(each.origin) for each in sessions]

    def updated(self, path: Path, fresh: Session) -> Session:
        """The saved session, given what this import asks for. Its samples and findings stay."""
        saved = load(path)
        asked = ("outcome", "names_only", "decision") if self._outcome else ()
        changes = [
            {name: getattr(new, name) for name in (*asked, *["model"] * (old.model == "unknown"))}
            for old, new in zip(saved.turns, fresh.turns, strict=False)
        ]
        turns = [replace(old, **each) for old, each in zip(saved.turns, changes, strict=False)]
        if self._split or turns != saved.turns[: len(turns)]:
            with edit(path, saved.id) as saved:
                saved.turns[: len(turns)] = turns
                if self._split:
                    mark_session(saved, Splits(self._split))
                if next(codec.faults(saved), None):
                    raise UsageError(
                        f"Session {path.stem} holds this conversation, and cannot be split "
                        "further. Remove it, and import it with every --split at once."
                    )
        return saved


def _save(
    store: Store,
    named: list[tuple[str, Session]],
    model: str | None,
    earlier: _Earlier | None = None,
) -> Saved:
    saved: Saved = []
    with all_or_none() as save, store.change() as state:
        known = earlier.paths([each for _, each in named]) if earlier else [None] * len(named)
        wanted = (name for (name, _), path in zip(named, known, strict=True) if not path)
        free, made = iter(store.free_paths(wanted)), dict[str, Path]()
        for (_, session), before in zip(named, known, strict=True):
            if earlier and (before := before or made.get(session.origin)):
                path, session = before, earlier.updated(before, session)
            else:
                path = made[session.origin] = next(free)
                save(path, session)
            saved.append((path, session, not before))
            if path.stat().st_size > codec.MAX_BYTES:
                raise UsageError(
                    f"Nothing was imported: a conversation needs a session file of over "
                    f"{codec.MAX_BYTES // 10**6} MB, which vr could not open. Shorten it."
                )
            if model:
                consent.remember(state, session, normalise(model), substitute=True)
        state.current, state.turn = saved[-1][0].stem, None
    return saved


def _restore(store: Store, data: bytes, label: str, model: str | None, changes: object) -> Saved:
    from vrcli.history.export import restore

    if changes:
        raise UsageError(
            f"{label} is vr's own file, and keeps its names, sources and outcomes. Import it "
            "without --outcome, --split or --name, and give --outcome to `vr rerun`."
        )
    chosen = normalise(model) if model else None
    at, *others = restore(data, label, store)
    if chosen:
        with store.change() as state:
            consent.remember(state, at.session, chosen, substitute=True)
    return [(each.path, each.session, True) for each in (*others, at)]


class _Batch:
    """An import of many files, each whole or not at all, which holds only a few in memory."""

    def __init__(
        self,
        store: Store,
        outcome: str | None,
        split: str | Sequence[str] | None,
        model: str | None,
        name: str | None,
    ) -> None:
        from vrcli.ingest.building import ImportOptions

        check_name(store, name)
        self._options = ImportOptions.checked(outcome, split, model)
        self._store, self._outcome, self._model, self._name = store, outcome, model, name
        self._earlier = _Earlier(store, outcome, split, name)
        self._changes = outcome or split or name
        self._waiting: dict[Path, list[tuple[str, Session]]] = {}
        self._size = self._count = 0
        self._summaries: list[SessionSummary] = []
        self._last: Saved = []
        self._skipped: list[SkippedFile] = []

    def take(self, paths: list[Path]) -> Imported:
        for path in self._files(paths):
            self._read(path)
            if self._size > MOST_HELD:
                self._flush()
        self._flush()
        if not self._last:
            raise self._nothing(paths)
        result = _result(self._last, self._outcome)
        unused = (f"--split {spec!r} marked nothing." for spec in self._options.splits.unused())
        notes = (*result.notes, *unused)
        return replace(result, sessions=self._summaries, skipped=self._skipped, notes=notes)

    def _files(self, paths: list[Path]) -> list[Path]:
        """Each file once: those named, and in a folder those whose endings a format has."""
        own, found = os.path.realpath(self._store.folder), []

        def refused(error: OSError) -> None:
            why = f"Could not read {error.filename}: {error.strerror}. Check the folder."
            self._skipped.append(SkippedFile(path=str(error.filename), error=why))

        for path in paths:
            if not os.path.isdir(path):  # noqa: PTH112
                found.append(path)
                continue
            for folder, inner, names in os.walk(path, onerror=refused):
                shown = (each for each in sorted(inner) if not each.startswith("."))
                inner[:] = (each for each in shown if os.path.realpath(Path(folder, each)) != own)
                wanted = (each for each in sorted(names) if each.lower().endswith(ENDINGS))
                found += (Path(folder, each) for each in wanted if not each.startswith("."))
        return list({os.path.realpath(path): path for path in found}.values())

    def _read(self, path: Path) -> None:
        try:
            data = read_bytes(path, MAX_BYTES)
            found = [] if bundle.is_bundle(data) else sessions_in(data, str(path), self._options)
        except VrError as error:
            self._skipped.append(SkippedFile(path=str(path), error=str(error)))
            return
        if not found:
            self._flush()
            restore = partial(_restore, self._store, data, str(path), self._model, self._changes)
            self._try(path, restore)
            return
        numbered = [(f"{self._name}-{n}", each) for n, each in enumerate(found, self._count + 1)]
        self._waiting[path] = numbered if self._name else _named(found, path.stem[:60])
        self._size, self._count = self._size + len(data), self._count + len(found)

    def _flush(self) -> None:
        """Files are saved together, as each save lists the folder and rewrites its state."""
        waiting, self._waiting, self._size = self._waiting, {}, 0
        together = [each for named in waiting.values() for each in named]
        try:
            self._saved(self._save(together) if together else [])
        except UsageError:
            for path, named in waiting.items():
                self._try(path, partial(self._save, named))
        except DiskError as error:
            before = count(len(self._summaries), "session")
            raise DiskError(
                f"{error} The import stopped after saving {before}. Repeat it to add the rest."
            ) from None

    def _save(self, named: list[tuple[str, Session]]) -> Saved:
        return _save(self._store, named, self._model, self._earlier)

    def _try(self, path: Path, save: Callable[[], Saved]) -> None:
        try:
            self._saved(save())
        except UsageError as error:
            self._skipped.append(SkippedFile(path=str(path), error=str(error)))

    def _saved(self, saved: Saved) -> None:
        self._summaries += (_summary(*each) for each in saved)
        self._last = saved[-1:] or self._last

    def _nothing(self, paths: list[Path]) -> UsageError:
        if not self._skipped:
            endings = ", ".join(ENDINGS)
            return UsageError(f"{paths[0]} holds no file that ends in {endings}. Check the path.")
        files = count(len(self._skipped), "file")
        return UsageError(f"None of the {files} could be read. {self._skipped[0].error}")


def _summary(path: Path, session: Session, new: bool) -> SessionSummary:
    asked = session.turns[0].question
    question = "" if asked is None else spoken(session.messages[asked])[:OPENING]
    return SessionSummary(
        session=path.stem, path=str(path), turns=len(session.turns), question=question, new=new
    )


def _result(saved: Saved, outcome: str | None) -> Imported:
    path, session, _ = saved[-1]
    answer = answer_at(Located(path, session, len(session.turns)))

    turns = [
        TurnSummary(
            turn=number,
            status=turn.status,
            outcome=turn.outcome,
            decision=turn.decision,
            answer=RecordedTurn(session, number).answer[:OPENING],
        )
        for number, turn in enumerate(session.turns, 1)
    ]
    sessions = [_summary(*each) for each in saved]
    fields = dict(answer)
    return Imported(**fields, turns=turns, sessions=sessions, focus=_focus(session, outcome))


def _focus(session: Session, outcome: str | None) -> int:
    spec = parse_outcome(outcome).spec if outcome else None
    taken = [
        number
        for number, turn in enumerate(session.turns, 1)
        if spec
        and turn.outcome == spec
        and turn.decision not in (None, UNDECIDED, NO_CALL)
        and not str(turn.decision).endswith("()")
    ]
    return taken[-1] if taken else len(session.turns)


def _as_json(value: object) -> bytes:
    def plain(each: Any) -> Any:
        if hasattr(each, "model_dump"):
            return each.model_dump(mode="json", exclude_none=True)
        if isinstance(each, Mapping):
            return dict(each)
        if isinstance(each, Sequence):
            return list(each)
        raise TypeError(f"a value of type {type(each).__name__} is not a message")

    try:
        return orjson.dumps(value, default=plain, option=orjson.OPT_NON_STR_KEYS)
    except (TypeError, ValueError, RecursionError) as error:
        why = error.__cause__ or error
        raise UsageError(
            f"The conversation cannot be read as JSON: {why}. Give a path, or a list of "
            "messages as dicts or as an SDK's own objects."
        ) from None
