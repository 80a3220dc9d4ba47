"""Stretches of a text, and the arithmetic of keeping them apart."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vrcli.markup import ATTRIBUTES

Stretch = tuple[int, int]

TAG = re.compile(rf"<(/?)([A-Za-z][\w.:-]{{0,60}}+)(?:\s{ATTRIBUTES})?>")
WORD = re.compile(r"[^\W_]")
BLANK_LINE = re.compile(r"\n(?:[ \t\r]*+\n)++")
NEWLINE = re.compile(r"\n")
_BARE_TAG = re.compile(r"</?[A-Za-z][\w.:-]{0,60}+>")
_SIGN = re.compile(r"[^\W_]|[^\s\x00-\x7f]")


class Chunk(NamedTuple):
    """A stretch of text that is to be a source."""

    at: Stretch
    kind: str = ""
    """What its id begins with."""
    name: str = ""
    """Its file, title or URL."""
    bounded: bool = False
    """The text itself says where it begins, with a tag, a header or a number."""
    quoted: bool = False
    """It is a value inside JSON."""


class Taken:
    """Stretches that are spoken for. They may overlap, and come in any order."""

    def __init__(self, stretches: Iterable[Stretch]) -> None:
        self._starts: list[int] = []
        self._stops: list[int] = []
        for start, stop in sorted(stretches):
            if self._stops and start < self._stops[-1]:
                self._stops[-1] = max(self._stops[-1], stop)
            else:
                self._starts.append(start)
                self._stops.append(stop)

    def within(self, at: Stretch) -> Iterator[Stretch]:
        """What is taken of a stretch, in order."""
        for index in range(bisect_right(self._stops, at[0]), len(self._starts)):
            if self._starts[index] >= at[1]:
                return
            yield max(self._starts[index], at[0]), min(self._stops[index], at[1])

    def touches(self, at: Stretch) -> bool:
        """Whether any of a stretch is taken."""
        index = bisect_right(self._stops, at[0])
        return index < len(self._starts) and self._starts[index] < at[1]

    def rest(self, text: str, at: Stretch, *, signs: bool = False) -> list[Stretch]:
        """The pieces of a stretch that are not taken, and say something.

        With `signs`, a tag's attributes or a symbol such as a tick say something too.
        """
        markup, meaning = (_BARE_TAG, _SIGN) if signs else (TAG, WORD)
        found, start = [], at[0]
        for stop, following in (*self.within(at), (at[1], 0)):
            if meaning.search(markup.sub("", text[start:stop])):
                found.append(trimmed(text, start, stop))
            start = following
        return found

    def left(self, text: str, at: Stretch) -> list[Stretch]:
        """A stretch as it is if none of it is taken, and else its `rest`."""
        return self.rest(text, at) if self.touches(at) else [at]


def between(text: str, taken: Iterable[Stretch], *, signs: bool = False) -> list[Stretch]:
    """The stretches of a whole text that say something outside those taken."""
    return Taken(taken).rest(text, (0, len(text)), signs=signs)


def parted(text: str, at: Stretch, separator: re.Pattern[str] = BLANK_LINE) -> list[Stretch]:
    """What says something between a stretch's separators. By default, its paragraphs."""
    return Taken(map(re.Match.span, separator.finditer(text, *at))).rest(text, at, signs=True)


def apart(chunks: Iterable[Chunk]) -> list[Chunk]:
    """Those that do not overlap an earlier or outer one."""
    kept: list[Chunk] = []
    for chunk in sorted(chunks, key=lambda each: (each.at[0], -each.at[1])):
        if not kept or chunk.at[0] >= kept[-1].at[1]:
            kept.append(chunk)
    return kept


def trimmed(text: str, start: int, stop: int) -> Stretch:
    """A stretch without the white space at its ends."""
    piece = text[start:stop]
    kept = piece.strip()
    start += len(piece) - len(piece.lstrip()) if kept else 0
    return start, start + len(kept)


def size(at: Stretch) -> int:
    """How many characters a stretch holds."""
    return at[1] - at[0]


def lead_in(text: str, at: int) -> str:
    """What comes just before a place on its line."""
    return text[max(0, at - 80) : at].rpartition("\n")[2]
