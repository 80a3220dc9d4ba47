"""Blocks of a text that are set between tags, such as `<document>` and `</document>`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise

from vrcli.ingest.sources.chunks import is_header
from vrcli.ingest.sources.stretches import TAG, WORD, Chunk, Stretch, Taken, lead_in, size

LAYOUT = {"p", "li", "tr", "div", "ul", "ol", "dt", "dd", "pre", "h1", "h2", "h3", "h4"}
"""HTML's tags that divide one document, and do not make it a list of several."""
_MARKUP = {"a", "b", "i", "u", "em", "strong", "span", "code", "sub", "sup", "mark", "td", "th"}
_QUOTES = "`'\""
_LINE_ENDS = re.compile(r"[ \t\r]*+(?:[\n<]|\Z)")

_Tag = re.Match[str]


def tagged(text: str) -> list[Chunk]:
    """Every closed block that holds something, outer ones first.

    A mention of a tag is none, and nor is the metadata at the head of a numbered chunk.
    """
    if "</" not in text:
        return []
    tags: dict[str, list[_Tag]] = defaultdict(list)
    for tag in TAG.finditer(text):
        if tag[2].lower() not in _MARKUP and not tag[0].endswith("/>"):
            tags[tag[2].lower()].append(tag)
    found: list[Chunk] = []
    for name, each in tags.items():
        blocks = [
            Chunk((first.start(), last.end()), name, bounded=True)
            for first, last in _pairs(text, each)
            if last.start() - first.end() > 8 or WORD.search(text, first.end(), last.start())
        ]
        if not all(is_header(text, block.at, inside(text, block)) for block in blocks):
            found += blocks
    return sorted(found)


def _pairs(text: str, tags: list[_Tag]) -> list[tuple[_Tag, _Tag]]:
    """The tags of one name, paired. One that is left over is part of a block's own text."""
    opened: list[_Tag] = []
    pairs: list[tuple[_Tag, _Tag]] = []
    for tag in tags:
        if not tag[1]:
            opened.append(tag)
        elif opened and not _is_mention(text, opened[-1], tag):
            pairs.append((opened.pop(), tag))
        elif opened and not (len(opened) > 1 and _closes(text, tag)):
            opened.pop()
        elif opened:
            pairs.append((opened[-2], tag))
            del opened[-2:]
        elif pairs and _closes(text, tag):
            pairs[-1] = (pairs[-1][0], tag)
    following = {before.start(): tag for before, tag in pairwise(tags)}
    true_start = {
        following[tag.start()].start(): tag
        for tag in opened
        if tag.start() in following
        and not in_a_sentence(text, tag.start())
        and in_a_sentence(text, following[tag.start()].start())
    }
    return [(true_start.get(opening.start(), opening), closing) for opening, closing in pairs]


def in_a_sentence(text: str, at: int) -> bool:
    """Whether a tag comes after a word, as it does when it is only being talked about."""
    return lead_in(text, at).rstrip(_QUOTES + " ,(")[-1:].isalnum()


def _is_mention(text: str, opening: _Tag, closing: _Tag) -> bool:
    """Whether both tags stand as words of one line: `between <a> and </a>`."""
    first, last = text[opening.end()], text[closing.start() - 1]
    return (
        first in _QUOTES + " ,"
        and last in _QUOTES + " "
        and closing.start() - opening.end() < 80
        and "\n" not in text[opening.end() : closing.start()]
        and in_a_sentence(text, opening.start())
        and (first == " " or text[opening.start() - 1] == first or first == ",")
    )


def _closes(text: str, tag: _Tag) -> bool:
    """Whether a closing tag sits where a block would end, and not as a word in a sentence."""
    return text[tag.start() - 1] not in _QUOTES + " " or bool(_LINE_ENDS.match(text, tag.end()))


def repeats(blocks: Iterable[Chunk]) -> set[str]:
    """The tags that more than one of the blocks have."""
    return {name for name, times in Counter(each.kind for each in blocks).items() if times > 1}


def inside(text: str, block: Chunk) -> Stretch:
    """What lies between a block's own two tags."""
    opening = TAG.match(text, block.at[0])
    assert opening
    return opening.end(), text.rindex("<", 0, block.at[1])


def outermost(text: str, blocks: Iterable[Chunk]) -> list[Chunk]:
    """The outermost blocks, except that a wrapper of repeated ones gives way to those."""
    children = _nested(blocks)
    if not children[None]:
        return []
    wrappers: set[Chunk] = set()
    for block in reversed(children):
        if block and (inner := children[block]):
            names = repeats(inner) - LAYOUT
            sizes = [(each.kind in names or each in wrappers, size(each.at)) for each in inner]
            own = sum(len(TAG.sub("", text[slice(*at)])) for at in _own(text, block, inner))
            listing = sum(length for counts, length in sizes if counts)
            if listing > own + sum(length for counts, length in sizes if not counts):
                wrappers.add(block)
    found, pending = [], children[None]
    while pending:
        block = pending.pop()
        if block in wrappers:
            pending += children[block]
            found += [Chunk(at, block.kind) for at in _own(text, block, children[block])]
        else:
            found.append(block)
    return sorted(found)


def _nested(blocks: Iterable[Chunk]) -> dict[Chunk | None, list[Chunk]]:
    """What is directly inside each block, outer ones first, and under None the outermost."""
    children: dict[Chunk | None, list[Chunk]] = {None: []}
    around: list[Chunk] = []
    for block in blocks:
        while around and around[-1].at[1] <= block.at[0]:
            around.pop()
        if not around or block.at[1] <= around[-1].at[1]:
            children[around[-1] if around else None].append(block)
            children[block] = []
            around.append(block)
    return children


def _own(text: str, block: Chunk, inner: list[Chunk]) -> list[Stretch]:
    """What a block says outside the blocks in it."""
    return Taken(each.at for each in inner).rest(text, inside(text, block))
