"""`import`: another program's conversations as sessions, all of a file's or none."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson

from vrcli.errors import DiskError, UsageError
from vrcli.experiments.what_if import answer_at
from vrcli.files import read_bytes
from vrcli.ingest import sessions_in
from vrcli.ingest.building import ImportOptions
from vrcli.ingest.earlier import Earlier, Home
from vrcli.ingest.latest import AGENTS, latest_log
from vrcli.ingest.parsing import MAX_BYTES
from vrcli.models import consent
from vrcli.reading.outcomes import NO_CALL, UNDECIDED
from vrcli.records import Value, replace
from vrcli.results import Answer
from vrcli.session import bundle, codec
from vrcli.session.refs import Located
from vrcli.session.schema import Session, Status
from vrcli.session.store import Folder, Store, all_or_none
from vrcli.session.turn import RecordedTurn, spoken
from vrcli.watcher import Watcher
from vrcli.wording import count

Importable = str | os.PathLike[str] | bytes | Sequence[object] | Mapping[str, object]
_Named = list[tuple[str, Session]]
_ADDRESS = re.compile(r"\s*https?://", re.IGNORECASE)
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
    """False for a conversation that had been imported before, and keeps its session."""
    added: int = 0
    """The turns that such a conversation has gained since."""
    scores: dict[str, float | str] = {}
    tags: tuple[str, ...] = ()
    link: str | None = None


class SkippedFile(Value, frozen=True):
    """One of several files or traces, from which nothing was imported."""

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
    since: str | datetime | None = None,
    limit: int | None = None,
    sessions: Folder = None,
    watch: Watcher | None = None,
) -> Imported:
    """Save conversations as sessions, from files, a folder, bytes, messages or a request body.

    A list holds paths, or messages, which may be the SDKs' and frameworks' own objects.
    `"claude-code"` and `"codex"` mean that agent's latest log for the current folder. The address
    of a trace or a project in a tracing tool is fetched: of a project, the newest `limit` traces
    (1,000 by default) `since` a UTC time or an age such as `"7d"`.

    Of several files or traces, one that cannot be read is listed in `skipped`, and the rest go on.
    `model` is remembered as the one that reruns may call. No tool is run. A conversation that was
    imported before keeps its session, which takes any new turns, scores, `outcome`, `split` and
    `model`. A new `name` makes a copy.
    """
    work = _Import(Store(sessions), ImportOptions.checked(outcome, split, model), name)
    given = _given(conversation)
    if any(isinstance(each, str) and _ADDRESS.match(each) for each in given):
        if len(given) > 1:
            raise UsageError("Import an address by itself, with no other address or file.")
        return work.pull(str(given[0]).strip(), since, limit, watch or Watcher())
    if since is not None or limit is not None:
        raise UsageError("--since and --limit are for a project's address. Drop them for files.")
    if not given:
        data = conversation if isinstance(conversation, bytes) else _as_json(conversation)
        return work.one(data, "the input", "imported")
    path, *others = paths = list(map(_path, given))
    if others or os.path.isdir(path):  # noqa: PTH112
        return work.many(paths)
    if given[0] in AGENTS and str(path) != given[0]:
        return work.one(read_bytes(path, MAX_BYTES), str(path), str(given[0]), f"From {path}.")
    return work.one(read_bytes(path, MAX_BYTES), str(path), path.stem)


def check_name(store: Store, name: str | None) -> None:
    """Refuse a name that is unfit for a session, or that one already has."""
    if name and store.path(name).exists():
        raise UsageError(f"Session {name} already exists. Choose another --name.")


def keep(store: Store, found: list[Session], stem: str, options: ImportOptions) -> Imported:
    """Save every session or none, and make the last one current."""
    return _result(*_save(store, [_named(found, stem)], options.model), options)


def _given(given: object) -> Sequence[str | os.PathLike[str]]:
    """The paths or the address that were given, if that is what they are."""
    listed: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    return listed if all(isinstance(each, str | os.PathLike) for each in listed) else []


def _path(given: str | os.PathLike[str]) -> Path:
    if given in AGENTS and not os.path.exists(given):  # noqa: PTH110
        return latest_log(str(given))
    return Path(os.path.expanduser(given))  # noqa: PTH111


def _named(found: list[Session], stem: str) -> _Named:
    return [(f"{stem}-{n}" if len(found) > 1 else stem, each) for n, each in enumerate(found, 1)]


def _save(
    store: Store, files: Sequence[_Named], model: str | None, earlier: Earlier | None = None
) -> tuple[Located, list[SessionSummary]]:
    """Save these files' conversations, all or none, and put the cursor on the last."""
    named, saved = [each for file in files for each in file], []
    with all_or_none() as save, store.change() as state:
        homes: list[Home] = [session.id for _, session in named]
        if earlier:
            homes = earlier.homes([[session for _, session in file] for file in files])
        new = {s.id: name for (name, s), home in zip(named, homes, strict=True) if home == s.id}
        paths = dict(zip(new, store.free_paths(new.values()), strict=True))
        for (_, fresh), home in zip(named, homes, strict=True):
            path = home if isinstance(home, Path) else paths[home]
            if earlier and fresh.id not in new:
                at, added = earlier.updated(path, fresh)
            else:
                save(path, fresh)
                at, added = Located(path, fresh, len(fresh.turns)), 0
            saved.append(_summary(at, fresh.id in new, added))
            if path.stat().st_size > codec.MAX_BYTES:
                raise UsageError(
                    f"Nothing was imported: a conversation needs a session file of over "
                    f"{codec.MAX_BYTES // 10**6} MB, which vr could not open. Shorten it."
                )
            if model:
                consent.remember(state, at.session, model, substitute=True)
        state.current, state.reruns = at.path.stem, len(at.session.reruns)
        state.turn = at.turn if at.turn < len(at.session.turns) else None
    return at, saved


class _Import:
    """One import. A file is saved whole or not at all, and only a few are held in memory."""

    def __init__(self, store: Store, options: ImportOptions, name: str | None) -> None:
        if name:
            store.path(name)  # An unfit name is refused before anything is read.
        self._store, self._options, self._name = store, options, name
        self._earlier = Earlier(store, options, name)
        self._waiting: dict[Path, _Named] = {}
        self._size, self._numbers = 0, itertools.count(1)
        self._summaries: list[SessionSummary] = []
        self._last: Located | None = None
        self._skipped: list[SkippedFile] = []

    def one(self, data: bytes, label: str, stem: str, *notes: str) -> Imported:
        if bundle.is_bundle(data):
            self._restore(data, label)
        else:
            found = sessions_in(data, label, self._options, whole=True)
            self._save_whole(_named(found, stem[:60]))
        return self._result(*notes)

    def many(self, paths: list[Path]) -> Imported:
        check_name(self._store, self._name)
        for path in self._files(paths):
            with self._skipping(path):
                self._read(path)
            if self._size > MOST_HELD:
                self._flush()
        self._flush()
        if self._last:
            return self._result()
        if not self._skipped:
            endings = ", ".join(ENDINGS)
            raise UsageError(f"{paths[0]} holds no file that ends in {endings}. Check the path.")
        files = count(len(self._skipped), "file")
        raise UsageError(f"None of the {files} could be read. {self._skipped[0].error}")

    def pull(
        self, address: str, since: str | datetime | None, limit: int | None, watch: Watcher
    ) -> Imported:
        from vrcli.ingest.pulling import pull

        pulled = pull(address, since, limit, self._options, watch)
        self._skipped += (SkippedFile(path=link, error=why) for link, why in pulled.skipped.items())
        self._save_whole(pulled.sessions)
        result = self._result(*pulled.notes)
        if pulled.failure:
            pulled.failure.result = result
            raise pulled.failure
        return result

    def _result(self, *notes: str) -> Imported:
        assert self._last
        unused = (f"--split {spec!r} marked nothing." for spec in self._options.splits.unused())
        result = _result(self._last, self._summaries, self._options)
        return replace(result, notes=(*result.notes, *notes, *unused), skipped=self._skipped)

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

    @contextmanager
    def _skipping(self, path: Path) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self._skipped.append(SkippedFile(path=str(path), error=str(error)))

    def _read(self, path: Path) -> None:
        try:
            data = read_bytes(path, MAX_BYTES)
        except DiskError as error:  # Unlike a failed write, it stops only this file.
            raise UsageError(str(error)) from None
        if bundle.is_bundle(data):
            self._flush()
            self._restore(data, str(path))
            return
        named = _named(sessions_in(data, str(path), self._options), path.stem[:60])
        if self._name:
            named = [(f"{self._name}-{next(self._numbers)}", each) for _, each in named]
        self._waiting[path], self._size = named, self._size + len(data)

    def _flush(self) -> None:
        """Files are saved together, as each save lists the folder and rewrites its state."""
        waiting, self._waiting, self._size = self._waiting, {}, 0
        try:
            if waiting:
                self._save(*waiting.values())
        except UsageError:
            for path, named in waiting.items():
                with self._skipping(path):
                    self._save(named)
        except DiskError as error:
            before = count(len(self._summaries), "session")
            raise DiskError(
                f"{error} The import stopped after saving {before}. Repeat it to add the rest."
            ) from None

    def _save_whole(self, named: _Named) -> None:
        """Save all that the import holds, under any name that it was given."""
        if self._name:
            found = [session for _, session in named]
            if not all(isinstance(home, Path) for home in self._earlier.homes([found])):
                check_name(self._store, self._name)
            named = _named(found, self._name)
        self._save(named)

    def _save(self, *files: _Named) -> None:
        self._last, summaries = _save(self._store, files, self._options.model, self._earlier)
        self._summaries += summaries

    def _restore(self, data: bytes, label: str) -> None:
        from vrcli.history.export import restore

        if self._options.outcome or self._options.splits.given or self._name:
            raise UsageError(
                f"{label} is vr's own file, and keeps its names, sources and outcomes. Import it "
                "without --outcome, --split or --name, and give --outcome to `vr rerun`."
            )
        self._last, *others = restore(data, label, self._store)
        self._summaries += map(_summary, (*others, self._last))
        if model := self._options.model:
            with self._store.change() as state:
                consent.remember(state, self._last.session, model, substitute=True)


def _summary(at: Located, new: bool = True, added: int = 0) -> SessionSummary:
    path, session = at.path, at.session
    asked = session.turns[0].question
    return SessionSummary(
        session=path.stem,
        path=str(path),
        turns=len(session.turns),
        question="" if asked is None else spoken(session.messages[asked])[:OPENING],
        new=new,
        added=added,
        scores=session.scores,
        tags=session.tags,
        link=session.link,
    )


def _result(at: Located, sessions: list[SessionSummary], options: ImportOptions) -> Imported:
    session, fields = at.session, dict(answer_at(at))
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
    taken = [
        each.turn
        for each in turns[: at.turn]
        if options.outcome
        and each.outcome == options.outcome.spec
        and each.decision not in (None, UNDECIDED, NO_CALL)
        and not str(each.decision).endswith("()")
    ]
    return Imported(**fields, turns=turns, sessions=sessions, focus=max(taken, default=at.turn))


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
