"""Recorded text as the page shows it: readable, inert, bounded, and without folders or secrets."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from vrcli.inert import command, inert
from vrcli.markup import ATTRIBUTES
from vrcli.reading.sentences import Span, spans
from vrcli.redaction import Redactor
from vrcli.session.messages import Message
from vrcli.views.report.markdown import Marker, rendered

MOST_CHARACTERS = 20_000
LONGEST_NAME = 300
MOST_REPEATS = 50
"""How many places are weighed for a sentence that a text has more than once."""
_OVERHANG = 1000
"""Cleaned past a cut, which could otherwise leave half a path or secret unrecognised."""
_DEEPEST = 40

# The folders of any absolute path. A URL's slashes follow a word, a colon or another slash.
_FOLDERS = re.compile(
    r"""(?:(?<![^\s"'`(\[=])|(?<=file://)|(?<=:)(?!//))"""
    r"""(?:/|[A-Za-z]:[/\\]+|\\\\)(?:[^\s"'`/\\]+[/\\]+)+"""
)
_ESCAPES = re.compile(r"(?<!\\)(?:\\u[0-9a-fA-F]{4})+")
_ELEMENT = re.compile(rf"\s*+<([^\W\d][\w:.-]*+)((?:\s{ATTRIBUTES})?)>(.*?)</\1>", re.DOTALL)
_ATTRIBUTE = re.compile(r"""\s([\w:-]++)=(["'])(.*?)\2""")
_CALL = re.compile(r"([\w.-]+)\((\{.*\})\)", re.DOTALL)
_HAS_JSON = re.compile(r"""[{\[]\s*["']|"\s*:""")


class Stretch(NamedTuple):
    """A piece of a text, between two marks or within one."""

    text: str
    mark: int = 0
    """Which of the sentences sought it is, from 1."""
    gap: bool = False
    """It stands for text that was left out."""


class _Fields(list[tuple[str, object]]):
    """A JSON object, with any repeated key kept."""


def readable(text: str) -> str:
    """JSON as an indented outline with its escapes decoded. Other text stays as it is."""
    if (value := _parsed(text)) is not None:
        return "\n".join(_outline(value, 0))
    if "\\u" in text and _HAS_JSON.search(text):
        return _ESCAPES.sub(lambda match: json.loads(f'"{match[0]}"'), text)
    return text


def _parsed(text: str) -> object:
    if not text.lstrip().startswith(("{", "[", '"')):
        return None
    try:
        # Numbers stay as they were written.
        value = json.loads(text, object_pairs_hook=_Fields, parse_int=_Number, parse_float=_Number)
    except (ValueError, RecursionError):
        return None
    # A quoted sentence is no JSON, and `[1]` is a citation.
    plain = "\\" not in text if isinstance(value, str) else '"' not in text
    return None if plain else value


class _Number(str):
    """A JSON number, as it was written."""

    __slots__ = ()


def _outline(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        inner = _parsed(value) if depth < _DEEPEST else None
        yield from (value or '""').split("\n") if inner is None else _outline(inner, depth + 1)
    elif not isinstance(value, list) or not value:
        yield "{}" if isinstance(value, _Fields) else json.dumps(value)
    elif depth >= _DEEPEST:
        yield "[nested too deeply to show]"
    elif isinstance(value, _Fields):
        for key, each in value:
            first, *rest = _outline(each, depth + 1)
            if rest or (each and isinstance(each, list)):
                yield from (f"{key}:", *(f"  {line}" for line in (first, *rest)))
            else:
                yield f"{key}: {first}"
    else:
        for each in value:
            first, *rest = _outline(each, depth + 1)
            yield from (f"- {first}", *(f"  {line}" for line in rest))


def unframed(text: str, name: str = "", depth: int = 3) -> str:
    """A source without the tags that wrap it. Tags within its words are part of what it said.

    What a wrapper says stays, unless that is a number or the source's `name`.
    """
    pieces, done = list[str](), 0
    while depth and (element := _ELEMENT.match(text, done)):
        said = _ATTRIBUTE.findall(element[2])
        pieces += (f"{key}: {v}" for key, _, v in said if not v.isdigit() and v != name)
        pieces.append(unframed(element[3], name, depth - 1))
        done = element.end()
    if text[done:].strip():
        return text.strip()
    return "\n".join(each for each in pieces if each not in ("", name))


def find(text: str, sentence: str) -> Span | None:
    """Where a sentence is, however it is spaced. A whole sentence beats part of a longer one."""
    if not (words := sentence.split()):
        return None
    matches = re.finditer(r"\s+".join(map(re.escape, words)), text)
    found = [match.span() for match, _ in zip(matches, range(MOST_REPEATS), strict=False)]

    def stands_alone(span: Span) -> bool:
        start = max(0, span[0] - 300)
        return (span[0] - start, span[1] - start) in spans(text[start : span[1] + 300])

    if len(found) > 1:
        return next(filter(stands_alone, found), found[0])
    return found[0] if found else None


def _kept(text: str, marks: Iterable[Span], around: int, ends: tuple[int, int]) -> list[Span]:
    """The stretches that are shown: both ends, and what is round each mark, in whole words."""
    size = len(text)
    wanted = [(0, ends[0]), *((a - around, b + around) for a, b in marks), (size - ends[1], size)]
    kept: list[Span] = []
    for low, high in sorted(each for each in wanted if each[0] < each[1]):
        before = re.search(r"\S{1,30}\Z", text[max(0, low - 30) : max(0, low)])
        after = re.match(r"\S{1,30}", text[high : high + 30])
        start = max(0, low - (len(before[0]) if before else 0))
        stop = min(size, high + (len(after[0]) if after else 0))
        if kept and start <= kept[-1][1]:
            start, stop = kept[-1][0], max(stop, kept.pop()[1])
        kept.append((start, stop))
    return kept


class Cleaner:
    """Makes recorded text fit to share in a page."""

    def __init__(self, folders: Iterable[Path]) -> None:
        """`folders` are where the session lives. The working and home folders are added."""
        marks = [*((each, "…") for each in (*folders, Path())), (Path("~").expanduser(), "~")]
        self._marks = {
            spelling: mark
            for folder, mark in marks
            for path in (os.path.abspath(folder), os.path.realpath(folder))  # noqa: PTH100
            if Path(path).name
            # As it is, and as JSON spells it on Windows.
            for spelling in (path, path.replace("\\", "\\\\"))
        }
        known = "|".join(map(re.escape, sorted(self._marks, key=len, reverse=True))) or "(?!)"
        self._known = re.compile(rf"(?:(?<![\w.~…-])|(?<=\\[nt]))(?:{known})(?![\w-])")
        self._redact = Redactor()
        self._cleaned = lru_cache(maxsize=4096)(self._clean)

    def __call__(self, text: str) -> str:
        return self._cleaned(text)

    def _clean(self, text: str) -> str:
        text = self._redact(text)
        return inert(self._known.sub(lambda match: self._marks[match[0]], text))

    def read(self, text: str) -> str:
        """Make text readable. It is redacted before too, while its labels have their quotes."""
        return self(readable(self._redact(text)))

    def markdown(
        self,
        reply: Message | str,
        claims: Sequence[str] = (),
        marker: Marker | None = None,
        most: int = 0,
    ) -> Markup:
        """A reply drawn inertly, with these claims marked. Past `most`, it loses its middle.

        JSON is drawn as an outline, and so are its calls.
        """
        text, calls = (reply, ()) if isinstance(reply, str) else (reply.text, reply.tool_calls)
        said = "".join(each.text for each in self.marked(text, claims))
        said, sought = self.clip(said, most) if most else said, [self(each) for each in claims]
        made = (self.clip(self.call(e.name, e.arguments), most or MOST_CHARACTERS) for e in calls)
        words = [rendered(said, sought, marker, plain=_parsed(text) is not None)] * bool(said)
        return Markup().join([*words, *(rendered(each, plain=True) for each in made)])

    def reply(self, reply: Message | None) -> str:
        """A reply's text, then each call that it makes, with its arguments."""
        calls = (self.call(each.name, each.arguments) for each in reply.tool_calls) if reply else ()
        return "\n\n".join([self.read(reply.text) if reply else "", *calls]).strip()

    def call(self, name: str, arguments: str) -> str:
        """A tool call, with an argument on each line."""
        lines = [] if arguments.strip() in ("", "{}") else self.read(arguments).split("\n")
        return "\n  ".join([f"\u2192 {self(name)}", *lines])

    def effect(self, said: str) -> str:
        """What a turn wrote or did, given on one line, with a call laid out as elsewhere."""
        called = _CALL.fullmatch(said)
        return self.call(*called.groups()) if called else self.read(said)

    def clip(self, text: str, most: int = MOST_CHARACTERS) -> str:
        """A long text without its middle, since a decision or a question often comes last."""
        if len(text) <= most:
            return self(text)
        head, tail = most - most // 3, most // 3
        start, end = self(text[: head + _OVERHANG])[:head], self(text[-tail - _OVERHANG :])[-tail:]
        return f"{start}{_gap(len(text) - most)}{end}"

    def brief(self, text: str, most: int = LONGEST_NAME) -> str:
        """One line. A name is seldom cut, and then keeps its end, where names tend to differ."""
        line = " ".join(self.clip(text, most * 8).split())
        if len(line) <= most:
            return line
        start = re.sub(r" \S{0,20}$", "", line[: most - most // 3])
        end = re.sub(r"^\S{0,20} ", "", line[-(most // 3) :])
        return f"{start} … {end}"

    def marked(
        self, text: str, sentences: Sequence[str] = (), *, around: int | None = None
    ) -> list[Stretch]:
        """A text in stretches, with each of these sentences marked and none of them cut.

        With `around`, only so many characters on each side of a mark are kept.
        """
        # Cleaned whole, so that a mark cannot part a secret from its label.
        text = self.read(text).strip()
        places = (find(text, self(each)) or find(text, self.read(each)) for each in sentences)
        marks = {span: number for number, span in enumerate(places, 1) if span}
        if around is None:
            ends = (MOST_CHARACTERS * 3 // 4, MOST_CHARACTERS // 4)
        else:
            ends = (0 if marks else 3 * around, 0)
        stretches, done = [], 0
        for start, stop in (*_kept(text, marks, around or _OVERHANG, ends), (len(text),) * 2):
            if start > done:
                stretches.append(Stretch(" … " if around else _gap(start - done), gap=True))
            done = start
            for low, high in sorted(marks):
                if done <= low < stop:
                    stretches += Stretch(text[done:low]), Stretch(text[low:high], marks[low, high])
                    done = high
            stretches.append(Stretch(text[done:stop]))
            done = stop
        return [each for each in stretches if each.text]

    def remark(self, text: str) -> str:
        """A detail, note or error. These are not evidence, so every path loses its folders."""
        return _FOLDERS.sub("…/", self.clip(text, 2000))

    def command(self, *words: str) -> str:
        """A command to paste, or nothing where it would not be read back as these very words."""
        line = command(*map(self, words))
        return line if line == shlex.join(["vr", *words]) else ""


def _gap(characters: int) -> str:
    return f"\n… [{characters:,} characters left out] …\n"
