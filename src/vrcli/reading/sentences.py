"""Splitting text into sentences and list items, without cutting into any markup around them."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise

from vrcli.markup import ATTRIBUTES

Span = tuple[int, int]

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
# Python's way of printing data is taken too, since tools often return it.
_DATA_START = re.compile(rf"""\{{(?=\s*+{_STRING}\s*+:)|\[(?=\s*+(?:\{{|{_STRING}\s*+[,\]]))""")
_DATA_TOKEN = re.compile(
    rf"\s*+(?:(?P<text>{_STRING})(?P<key>\s*+:)?|(?P<open>[\[{{])|(?P<close>[\]}}])|[,:]"
    r"|(?P<bare>[-+.\w]++)(?=\s*+[,:\]}]))"
)
_ESCAPE = re.compile(r"\\ud[89ab]\w\w\\ud[c-f]\w\w|\\u[0-9a-f]{4}|\\.", re.IGNORECASE)
_TAG = re.compile(rf"</?[^\W\d][\w:.-]*+(?:\s{ATTRIBUTES})?/?>|<!\[CDATA\[|\]\]>|<!--|-->")
_LINE = re.compile(r"[^\r\n]+")
_MARKER = re.compile(r"\s*+(?:(?:[-*+>\u2022\u2013]|#{1,6}|\(?\d{1,3}[.)]|\(?[a-z]\))\s++)*+")
_FIELD = re.compile(r"\s*+(?:[\w-]++[:=]|\|)")
_WRAPPED = re.compile(r"(?:,| [a-z]{1,4}) ?$")
_NOTES = re.compile(
    r"(?:\s*+(?:\[\^?\d[\d, -]*+\](?:\([^()\s]*+\))?|\u3010[^\u3010\u3011]*+\u3011))+"
)
_CODE = re.compile(r"`[^`]{1,200}+`|\.(?<!\S\.)\.?/")
"""Inline code or a relative path, whose full stops end no sentence."""
_WRAP_WIDTH = 40
"""A shorter line was ended on purpose."""


def spans(text: str) -> list[Span]:
    """Return where each sentence or list item is, in order, without its bullet or number.

    Inside JSON or tags, a span stays within one string value or element, so that the markup is
    still whole if the span is blanked. JSON keys and numbers are in no span.
    """
    return [(start, stop) for start, stop, _ in sentences(text)]


def sentences(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield each of `spans` with its text, in which JSON's escapes are decoded."""
    for start, stop, quoted in _stretches(text):
        plain, places = _unescaped(text, start, stop) if quoted else (text[start:stop], None)
        for a, b in _in_markup(plain):
            where = (places[a], places[b]) if places else (start + a, start + b)
            yield *where, plain[a:b]


def scalars(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield where each number and truth value of any JSON is, and its text with its key."""
    key = ""
    for token in _data_tokens(text):
        key = token[0].strip() if token["key"] else key
        if (
            token["bare"] not in (None, "null", "None")
            and text[token.end() : token.end() + 1] != ":"
        ):
            yield *token.span("bare"), f"{key} {token['bare']}".strip()


def states(sentence: str) -> bool:
    """Whether a sentence is neither a question nor struck out."""
    return "~~" not in sentence and not sentence.rstrip("*_ ").endswith(("?", "\uff1f", "\u061f"))


def _stretches(text: str) -> Iterator[tuple[int, int, bool]]:
    """The prose between pieces of JSON, and the inside of each of their string values."""
    if whole := re.fullmatch(r'\s*+"((?:[^"\\\n]|\\.)*+)"\s*+', text):
        yield *whole.span(1), True
        return
    at = 0
    for token in _data_tokens(text):
        if token.start() > at:
            yield at, token.start(), False
        at = token.end()
        if token["text"] and not token["key"]:
            yield token.start("text") + 1, token.end("text") - 1, True
    yield at, len(text), False


def _data_tokens(text: str) -> Iterator[re.Match[str]]:
    at = 0
    while opening := _DATA_START.search(text, at):
        at, depth = opening.start(), 0
        while token := _DATA_TOKEN.match(text, at):
            yield token
            at = token.end()
            depth += bool(token["open"]) - bool(token["close"])
            if not depth:
                break


def _unescaped(text: str, start: int, stop: int) -> tuple[str, list[int] | None]:
    """A JSON string's text, and where each of its characters was, if any has moved."""
    pieces: list[str] = []
    places: list[int] = []
    for escape in _ESCAPE.finditer(text, start, stop):
        try:
            character = json.loads(f'"{escape[0]}"')[0]
        except ValueError:
            character = escape[0][-1]
        pieces += text[start : escape.start()], character
        places += range(start, escape.start() + 1)
        start = escape.end()
    if not pieces:
        return text[start:stop], None
    return "".join(pieces) + text[start:stop], [*places, *range(start, stop + 1)]


def _in_markup(text: str) -> Iterator[Span]:
    edges = [0, *(edge for tag in _TAG.finditer(text) for edge in tag.span()), len(text)]
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        for a, b in _blocks(text, start, stop):
            yield from ((a + i, a + j) for i, j in prose_spans(text[a:b]))


def _blocks(text: str, start: int, stop: int) -> list[Span]:
    """The lines without their bullets, rejoined where a sentence was wrapped."""
    blocks: list[Span] = []
    above = ""
    for line in _LINE.finditer(text, start, stop):
        marker = _MARKER.match(line[0])
        assert marker  # the pattern takes any text
        wrapped = (
            len(above) >= _WRAP_WIDTH
            and text[blocks[-1][1] : line.start()] in ("\n", "\r\n")
            and not (above.startswith("#") or marker[0].strip() or _FIELD.match(line[0]))
            and (line[0].lstrip()[:1].islower() or _WRAPPED.search(above[-7:]))
        )
        begins = blocks.pop()[0] if wrapped else line.start() + marker.end()
        blocks.append((begins, line.end()))
        above = line[0]
    return blocks


def split_prose(text: str) -> list[str]:
    """Return a text's sentences with any markup left in them. None runs over the end of a line."""
    return [line[a:b] for line in text.splitlines() for a, b in prose_spans(line)]


def prose_spans(block: str) -> Iterator[Span]:
    """Yield where each sentence of one paragraph is, taking no notice of markup."""
    from sentencex import get_sentence_boundaries  # type: ignore[import-untyped]

    # The language only chooses the abbreviations: every script's full stops are known.
    flat = re.sub(r"[^\S ]", " ", block.encode(errors="replace").decode())
    cuts, code = [0], {at for each in _CODE.finditer(flat) for at in range(*each.span())[1:]}
    for found in get_sentence_boundaries("en", flat)[1:]:
        # A citation after the full stop belongs to the sentence before it.
        if found["start_index"] > cuts[-1] and found["start_index"] not in code:
            notes = _NOTES.match(flat, found["start_index"])
            cuts.append(notes.end() if notes else found["start_index"])
    for start, stop in pairwise([*cuts, len(block)]):
        piece = block[start:stop]
        if re.search(r"[^\W_]", piece):
            yield stop - len(piece.lstrip()), start + len(piece.rstrip())
