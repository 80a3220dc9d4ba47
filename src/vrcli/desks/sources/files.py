"""The user's own files. Each file, or each passage of one, can be dropped on its own."""

import asyncio
import math
import os
import re
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from vrcli.desks.sources import folder, passages
from vrcli.desks.sources.base import Evidence, SourceCall, Unavailable, heading
from vrcli.desks.sources.documents import divisions, is_document
from vrcli.desks.sources.specs import Files
from vrcli.desks.sources.template import Values, fill, placeholders
from vrcli.redaction import without_private_keys
from vrcli.wording import count, some
from vrcli.words import CJK

MAX_READ = 50_000_000
"""Bytes of text in all. Only `max_bytes` of it reach the model."""
MAX_ITEMS = 200_000
_GLANCE = 8192
_NO_TEXT = "it has no text, and may be a scan"
Item = tuple[str, str, str]
"""Where it is, for people, its text and its name."""


async def fetch(spec: Files, call: SourceCall) -> Evidence:
    """The passages of the files, or those that best match where they do not all fit."""
    return await asyncio.to_thread(_Gathering(spec, spec.values(call)).evidence)


def unreadable(spec: Files) -> dict[Path, str]:
    """The files that a source would take and cannot read, each with the reason.

    A document is read only as far as its first words.
    """
    found: dict[Path, str] = {}
    for root in map(spec.root, spec.paths):
        walked = spec.walk(root, root)
        found |= dict(walked.left_out)
        for path in walked.files:
            try:
                if not is_document(path):
                    text, size = _plain_text(path, MAX_READ)
                    if size <= MAX_READ and (spec.pick or spec.split == "json"):
                        passages.divide(spec, text)
                elif spec.pick or spec.split == "json":
                    raise Unavailable("not valid JSON")
                elif not any(each.text for each in divisions(path)):
                    raise Unavailable(_NO_TEXT)
            except (OSError, Unavailable) as error:
                found[path] = _why(error)
    return found


def _why(error: Exception) -> str:
    return "not readable" if isinstance(error, OSError) else str(error)


def _plain_text(path: Path, room: int) -> tuple[str, int]:
    """A file's text and its size in bytes. Reading stops a little past `room`."""
    with path.open("rb") as file:
        data = file.read(_GLANCE)
        if b"\0" not in data and len(data) == _GLANCE:
            data += file.read(min(room, path.stat().st_size))
    return passages.decode(data, cut=len(data) > room), len(data)


class _TooMuch(Unavailable):
    """The source as a whole is past a limit, so that no one file is at fault."""


class _Gathering:
    def __init__(self, spec: Files, values: Values) -> None:
        self._spec, self._values = spec, values
        self._left_out: list[str] = []
        self._room = MAX_READ
        # A thread cannot be cancelled, so it keeps its own time.
        self._deadline = time.monotonic() + spec.timeout

    def evidence(self) -> Evidence:
        spec = self._spec
        items: list[Item] = []
        files = dict(self._files())
        for path, name in files.items():
            items += self._items(path, name)
            if len(items) > MAX_ITEMS:
                raise Unavailable(f"there are over {MAX_ITEMS:,} passages; narrow `path`")
        where = ", ".join(fill(path, self._values) for path in spec.paths)
        if not items:
            raise Unavailable("; ".join(filter(None, [f"no text in {where}", self._skipped()])))
        kept = self._best(items)
        whole = spec.split == "whole" and not any(map(is_document, files))
        amount = count(len(items), "file" if whole else "passage")
        lead = ""
        if len(kept) < len(items):
            amount = f"{len(kept):,} of {amount}, those that best match the search"
            lead = f"These are {amount}."
        unasked = lead and len(kept) != spec.top and sum(map(_size, items)) > spec.max_bytes
        cautions = [f"max_bytes allowed only {amount}" if unasked else "", self._skipped()]
        detail = "; ".join(filter(None, [f"{amount}, from {where}", self._skipped()]))
        places, texts, names = zip(*kept, strict=True)
        caution = "; ".join(filter(None, cautions))
        return Evidence(lead, "local", detail, texts, places, caution, names)

    def _files(self) -> Iterator[tuple[Path, str]]:
        """Each file, with a name that does not depend on where the desk is."""
        spec = self._spec
        for template in spec.paths:
            root, typed = spec.root(template), fill(template, self._values, _one_step)
            start = folder.beside(spec.home, typed)
            if placeholders(template) and not folder.inside(start, root):
                raise Unavailable(f"{typed} leads out of its folder")
            if not os.path.lexists(start):
                raise Unavailable(f"there is no {typed}")
            listing = spec.walk(start, root)
            if not listing.complete:
                raise Unavailable(f"{typed} has over {folder.MAX_FILES:,} files; narrow `path`")
            shown = Path(start.name if Path(typed).expanduser().is_absolute() else typed)
            for path, why in listing.left_out:
                self._left_out.append(f"{(shown / path.relative_to(start)).as_posix()} ({why})")
            for path in listing.files:
                yield path, (shown / path.relative_to(start)).as_posix()

    def _items(self, path: Path, name: str) -> list[Item]:
        try:
            return self._document(path, name) if is_document(path) else self._text(path, name)
        except (_TooMuch, TimeoutError):
            raise
        except (OSError, Unavailable) as error:
            self._left_out.append(f"{name} ({_why(error)})")
            return []

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise _TooMuch(f"the files hold over {MAX_READ / 1e6:g} MB of text; narrow `path`")
        if time.monotonic() > self._deadline:
            raise TimeoutError

    def _text(self, path: Path, name: str) -> list[Item]:
        self._spend(0)
        text, size = _plain_text(path, self._room)
        self._spend(size)
        found = passages.divide(self._spec, without_private_keys(text))
        # No line number in the text: a fork knows a passage by its content, wherever it moves.
        return [(f"{name}, {at}" if at else name, heading(name) + text, name) for at, text in found]

    def _document(self, path: Path, name: str) -> list[Item]:
        found = []
        for division in divisions(path):
            self._spend(len(division.text))
            found.append(division)
        if not any(each.text for each in found):
            raise Unavailable(_NO_TEXT)
        if scans := [each.place for each in found if not each.text]:
            self._left_out.append(f"{name}, {some(scans, 3)} (only pictures)")
        # As one text, since a private key may run over the end of a page.
        texts = without_private_keys("\n\0".join(each.text for each in found)).split("\n\0")
        if len(texts) != len(found):
            raise Unavailable("it holds a private key")
        items = []
        for division, whole in zip(found, texts, strict=True):
            named = f"{name}#{division.anchor}" if division.anchor else name
            place = f"{name}, {division.place}" if division.anchor else name
            parts = passages.divide(self._spec, whole)
            items += [(place, heading(named) + text, named) for _, text in parts]
        return items

    def _best(self, items: list[Item]) -> list[Item]:
        """All of them if they fit, else the best matches that do, in their own order."""
        spec = self._spec
        most = spec.top or len(items)
        if len(items) <= most and sum(map(_size, items)) <= spec.max_bytes:
            return items
        query = fill(spec.search, self._values)
        scores = _relevance(query, [text for _, text, _ in items])
        room, kept = spec.max_bytes - 100, list[int]()  # The heading needs some too.
        ranked = sorted((at for at, score in enumerate(scores) if score), key=lambda i: -scores[i])
        for at in ranked:
            if len(kept) == most:
                break
            if _size(items[at]) <= room:
                room -= _size(items[at])
                kept.append(at)
            elif _size(items[at]) > spec.max_bytes - 100:
                self._left_out.append(f"{items[at][0]} (larger than max_bytes)")
        if not kept:
            raise Unavailable(
                f"nothing both matches the search and fits in max_bytes ({spec.max_bytes:,}); "
                'raise that, or set split = "paragraph"'
            )
        return [items[at] for at in sorted(kept)]

    def _skipped(self) -> str:
        return f"left out {some(self._left_out, 3)}" if self._left_out else ""


def _size(item: Item) -> int:
    return len(item[1].encode(errors="replace")) + 2


def _one_step(value: str) -> str:
    if not value or value.startswith((".", "~")) or re.search(r"[/\\:\n]", value):
        raise Unavailable(f"{value!r} is not a plain file name")
    return value


_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75
# Chinese and Japanese have no spaces, so each character counts as a word.
_WORD = rf"[{CJK}]|[^\W_{CJK}]+"


def _words(text: str) -> list[str]:
    return re.findall(_WORD, unicodedata.normalize("NFKC", text).casefold())


def _relevance(query: str, texts: Sequence[str]) -> list[float]:
    """Okapi BM25, which is 0 for a text with no word in common. A plural is its singular."""
    stems = {word.removesuffix("s") or word for word in _words(query)}
    forms = {form: stem for stem in sorted(stems) for form in (stem, f"{stem}s")}
    counts = [Counter(forms[word] for word in _words(text) if word in forms) for text in texts]
    having = Counter(stem for count in counts for stem in count)
    rarity = {stem: math.log1p((len(texts) - n + 0.5) / (n + 0.5)) for stem, n in having.items()}
    usual = sum(map(len, texts)) / max(1, len(texts)) or 1

    def score(count: Counter[str], text: str) -> float:
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * len(text) / usual)
        return sum(rarity[stem] * n / (n + damping) for stem, n in count.items())

    return list(map(score, counts, texts))
