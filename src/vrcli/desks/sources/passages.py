"""Dividing what a source said into items that can be dropped one by one."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from vrcli.desks.sources.base import Evidence, Unavailable
from vrcli.desks.sources.specs import Splittable
from vrcli.reading.json_paths import value_at
from vrcli.session.messages import Provenance

_HEADING = re.compile(r"#{1,6}[ \t]")
_FENCE = re.compile(r" {0,3}(?:```|~~~)")
Passage = tuple[str, str]
"""Where it is, such as `line 12`, and its text."""


def decode(data: bytes, *, cut: bool = False) -> str:
    """Text, the same whichever system wrote it. Data that was cut may end in half a character."""
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(data, final=not cut)
    except UnicodeDecodeError:
        raise Unavailable("not UTF-8 text") from None
    if "\0" in text:
        raise Unavailable("not UTF-8 text")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def divide(spec: Splittable, text: str) -> list[Passage]:
    """Text as the passages that a source's `pick` and `split` make of it."""
    if spec.pick or spec.split == "json":
        value = _picked(text, spec.pick)
        if spec.split == "json":
            if not isinstance(value, list):
                raise Unavailable("the JSON is not a list; say which part is with `pick`")
            entries = ((f"entry {at}", _shown(each)) for at, each in enumerate(value, 1))
            return [entry for entry in entries if entry[1]]
        text = _shown(value)
    found = [("", text)] if spec.split == "whole" else blocks(text, spec.split)
    return [(where, block.strip("\n").rstrip()) for where, block in found if block.strip()]


def evidence(spec: Splittable, text: str, provenance: Provenance, detail: str) -> Evidence:
    """Text as evidence, with an item for each passage if the source is split."""
    passages = divide(spec, text)
    if not passages:
        raise Unavailable(f"{detail} gave nothing")
    if spec.split == "whole":
        return Evidence(passages[0][1], provenance, detail)
    places, items = zip(*passages, strict=True)
    return Evidence("", provenance, detail, items, places)


def blocks(text: str, split: str) -> Iterator[Passage]:
    """Text by heading, paragraph or line.

    A heading stays with the text below it, and a fenced block stays whole.
    """
    lines = text.split("\n")
    start, body, fenced, blank = 0, False, False, False
    for at, line in enumerate(lines):
        if not line.strip():
            start += start == at
            blank = True
            continue
        heading = not fenced and bool(_HEADING.match(line))
        opens = heading or (split == "paragraph" and blank and not fenced)
        if (body and opens) or (split == "line" and at > start):
            yield f"line {start + 1}", "\n".join(lines[start:at])
            start, body = at, False
        body, blank = body or not heading, False
        fenced ^= bool(_FENCE.match(line))
    yield f"line {start + 1}", "\n".join(lines[start:])


def _picked(text: str, path: str) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise Unavailable("not valid JSON") from None
    if (picked := value_at(value, path)) is ...:
        raise Unavailable(f"the JSON has no {path}")
    return picked


def _shown(value: Any) -> str:
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def one_line(text: str) -> str:
    """Without line breaks, or control characters that a terminal would act on."""
    return " ".join("".join(filter(str.isprintable, " ".join(text.split()))).split())


def shorten(text: str, limit: int) -> str:
    """One line of at most `limit` characters, cut at a space."""
    line = one_line(text)
    return line if len(line) <= limit else line[: limit - 1].rsplit(" ", 1)[0] + "…"
