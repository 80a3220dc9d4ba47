"""Conversations that were imported before: finding their sessions, and bringing them up to date."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from vrcli.errors import UsageError
from vrcli.ingest.building import ImportOptions
from vrcli.ingest.sources.marking import mark_session
from vrcli.records import replace
from vrcli.session import codec
from vrcli.session.refs import Located
from vrcli.session.schema import Call, Ranges, Session, Turn
from vrcli.session.store import Store, edit, load
from vrcli.session.writer import Writer, copy_of, to_ranges

Home = Path | str
"""A session's file, or its id while it has none."""
_HEADING = re.compile(r'^\s*"(origin|earlier)": (.*)', re.MULTILINE)


def _last(origin: str) -> str:
    """The digest of the last answered turn, without the number that tells copies apart."""
    return origin.partition("-")[0]


@dataclass
class _Known:
    """Sessions, by the digests of their turns."""

    origins: dict[Home, str] = field(default_factory=dict)
    homes: dict[str, tuple[Home, ...]] = field(default_factory=dict)

    def enter(self, home: Home, origin: str, earlier: Sequence[str]) -> None:
        self.origins[home] = origin
        for digest in filter(None, (*earlier, _last(origin))):
            self.homes[digest] = (*self.homes.get(digest, ()), home)

    def place(self, sessions: list[Session]) -> list[Home]:
        """Two conversations of one file are never one session, and the surest match goes first."""
        found: dict[str, Home] = {}
        taken: set[Home] = set()
        for matches in (self._same, self._shorter, self._longer):
            for each in (each for each in sessions if each.id not in found):
                if home := next((home for home in matches(each) if home not in taken), None):
                    found[each.id] = home
                    taken.add(home)
        for each in sessions:
            home = found.setdefault(each.id, each.id)
            if home not in self.homes.get(_last(each.origin), ()):
                self.enter(home, each.origin, each.earlier)
        return [found[each.id] for each in sessions]

    def _same(self, fresh: Session) -> Iterator[Home]:
        homes = self.homes.get(_last(fresh.origin), ())
        return (home for home in homes if self.origins[home] == fresh.origin)

    def _shorter(self, fresh: Session) -> Iterator[Home]:
        for digest in reversed(fresh.earlier):
            yield from (h for h in self.homes.get(digest, ()) if _last(self.origins[h]) == digest)

    def _longer(self, fresh: Session) -> Iterator[Home]:
        """Scores are about a session's last turn, so a reply that has some needs its own."""
        homes = () if fresh.scores else self.homes.get(_last(fresh.origin), ())
        return (home for home in homes if _last(self.origins[home]) != _last(fresh.origin))


class Earlier:
    """The conversations that a folder already has, known by the first lines of each file."""

    def __init__(self, store: Store, options: ImportOptions, name: str | None) -> None:
        """With a `name`, only the sessions that were given that name count."""
        self._named = re.compile(rf"{re.escape(name)}(-\d+)*" if name else ".*")
        self._store, self._options = store, options
        self._read: set[str] = set()
        self._known = _Known()

    def homes(self, files: list[list[Session]]) -> list[Home]:
        """Where each conversation of these files belongs. A new one has its own id."""
        for name in filter(self._named.fullmatch, sorted(set(self._store.names()) - self._read)):
            self._read.add(name)
            with suppress(OSError, UsageError):
                path = self._store.path(name)
                self._known.enter(path, *_heading(path))
        known = _Known(dict(self._known.origins), dict(self._known.homes))
        return [home for sessions in files for home in known.place(sessions)]

    def updated(self, path: Path, fresh: Session) -> tuple[Located, int]:
        """The turn that `fresh` ends on in its saved session, and how many turns that gained.

        The session takes what this import adds. Its samples and findings stay.
        """
        saved = load(path)
        trial, had = copy_of(saved), len(saved.earlier)
        last = self._update(trial, fresh, path.stem)
        if trial != saved:
            with edit(path, saved.id) as saved:
                last = self._update(saved, fresh, path.stem)
            self._read.discard(path.stem)
        return Located(path, saved, last), len(saved.earlier) - had

    def _update(self, saved: Session, fresh: Session, name: str) -> int:
        ours, theirs = ([*each.earlier, _last(each.origin)] for each in (saved, fresh))
        grown = theirs[-1] not in ours
        if grown and ours[-1] not in theirs:
            raise UsageError(f"Session {name} changed during the import. Run the command again.")
        shared = ours[-1] if grown else theirs[-1]
        shift = ours.index(shared) - theirs.index(shared)
        asked = ("outcome", "names_only", "decision") if self._options.outcome else ()
        for at, new in enumerate(fresh.turns[: theirs.index(shared) + 1 if grown else None], shift):
            if 0 <= at < len(saved.turns):
                old = saved.turns[at]
                fields = (*asked, *["model"] * (old.model == "unknown"), *["notes"] * grown)
                saved.turns[at] = replace(old, **{key: getattr(new, key) for key in fields})
        if self._options.splits.given:
            mark_session(saved, self._options.splits)
            if next(codec.faults(saved), None):
                raise UsageError(
                    f"Session {name} holds this conversation, and cannot be split "
                    "further. Remove it, and import it with every --split at once."
                )
        if grown:
            _grow(saved, fresh, theirs.index(shared) + 1)
        elif shared != ours[-1]:
            return ours.index(shared) + 1
        # A tracing tool has the whole truth. A file may have been exported without the feedback.
        saved.scores = fresh.scores if fresh.link else saved.scores | fresh.scores
        saved.tags = fresh.tags if fresh.link else tuple(dict.fromkeys(saved.tags + fresh.tags))
        saved.link = fresh.link or saved.link
        return len(saved.turns)


def _heading(path: Path) -> tuple[str, list[str]]:
    """A file's `origin` and `earlier`, which come before its tables."""
    with path.open("rb") as file:
        top = b"".join(file.readline(10**6) for _ in range(7)).decode("latin-1")
    fields = dict(_HEADING.findall(top))
    return fields.get("origin", "").strip('",\r'), re.findall(r"\w+", fields.get("earlier", ""))


def _grow(saved: Session, fresh: Session, known: int) -> None:
    """Add the turns of `fresh` that follow its first `known`."""
    last = len(saved.turns)
    untested = not saved.reviews and all(variant.turn < last for variant in saved.variants)
    if saved.turns[-1].reply is None and untested:  # The call that failed has been made again.
        saved.turns.pop()
        saved.calls = [call for call in saved.calls if call.turn < last]
    between = [""] * (len(saved.turns) - len(saved.earlier) - 1)
    saved.earlier = (*saved.earlier, _last(saved.origin), *between, *fresh.earlier[known:])
    saved.origin, saved.latest = fresh.origin, "turn"
    writer, shift = Writer(saved), len(saved.turns) - known
    message = cache(lambda index: writer.message(fresh.messages[index]))

    @cache
    def request(ranges: Ranges) -> Ranges:
        return to_ranges(message(index) for run in ranges for index in range(*run))

    def moved(row: Turn | Call) -> dict[str, object]:
        indexes = {name: getattr(row, name, None) for name in ("reply", "question")}
        return {
            "setup": writer.setup(fresh.setups[row.setup or 0]),
            "request": request(row.request),
            **{name: message(index) for name, index in indexes.items() if index is not None},
        }

    saved.turns += [turn.model_copy(update=moved(turn)) for turn in fresh.turns[known:]]
    saved.calls += [
        call.model_copy(update=moved(call) | {"turn": call.turn + shift})
        for call in fresh.calls
        if call.turn > known
    ]
