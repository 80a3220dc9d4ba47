"""A reply's Markdown as HTML in which nothing is a link, an image or the reply's own markup."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby, islice, takewhile
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

Marker = Callable[[int, Markup, str, bool, bool], Markup]
"""Draws a stretch of a claim, given the claim's number, the stretch, its direction, and whether it
is the claim's first and its last. A table row has a stretch in each cell."""

_MARKUP = r"[\s*`|\\]"
_BEFORE_EMPHASIS = re.compile(r"""[\s(\["'*]|[^\x00-\x7f]|""")
_AFTER_EMPHASIS = re.compile(r"[^A-Za-z0-9]|")
_MOST_PLACES = 50


class _Styled(NamedTuple):
    """Some text in one style."""

    text: str
    tags: tuple[str, ...] = ()
    claim: int = 0


@cache
def _parser() -> MarkdownIt:
    # Whatever has no rule here stays as it was typed: links, HTML, backslashes and `>>> 1 + 1`.
    blocks = ["code", "fence", "heading", "hr", "list", "table"]
    return MarkdownIt("zero").enable([*blocks, "backticks", "emphasis"])


def rendered(
    text: str, claims: Sequence[str] = (), marker: Marker | None = None, *, plain: bool = False
) -> Markup:
    """Draw a text, with each of these claims marked. A `plain` one is not read as Markdown."""
    tokens = [] if plain else _parser().parse(text)
    # Markdown drops a row's extra cells, whatever nests too deeply, and the signs of a diff.
    kept = _letters("".join(each.info + each.content for each in tokens)) == _letters(text)
    if not (tokens and kept) or any(each.markup == "+" for each in tokens):
        whole = Token("text", "", 0, content=text, level=1)
        tokens = [Token("paragraph_open", "p", 1), whole, Token("paragraph_close", "p", -1)]
    runs = _with_claims({at: list(_runs(e)) for at, e in enumerate(tokens) if e.content}, claims)
    places = [(run.claim, at) for at, own in runs.items() for run in own]
    first, last = dict(reversed(places)), dict(places)
    html = []
    for at, token in enumerate(tokens):
        inside = Markup()
        for claim, group in groupby(runs.get(at, ()), lambda run: run.claim):
            own = list(group)
            words = Markup().join(map(_tagged, own))
            if claim and marker:
                way = _direction("".join(run.text for run in own))
                words = marker(claim, words, way, first[claim] == at, last[claim] == at)
            inside += words
        html.append(_element(token, inside, tokens, at))
    return Markup('<div class="prose">{}</div>').format(Markup().join(html))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)


def _runs(token: Token) -> Iterator[_Styled]:
    if token.type != "inline":
        yield _Styled(token.content.removesuffix("\n"))
        return
    children, opened, drawn = token.children or [], list[int](), set[int]()
    edges = ["", *(each.content or each.markup for each in children), ""]
    for at, child in enumerate(children):
        if child.nesting > 0:
            opened.append(at)
        elif child.nesting < 0:
            start = opened.pop()
            # In `2**10, 3**4`, `src/*/x/*.py` and `__init__` the signs are part of what was said.
            before = _BEFORE_EMPHASIS.fullmatch(edges[start][-1:])
            if before and _AFTER_EMPHASIS.fullmatch(edges[at + 2][:1]) and "*" in child.markup:
                drawn |= {start, at}
    tags: tuple[str, ...] = ()
    for at, child in enumerate(children):
        if at in drawn:
            tags = (*tags, child.tag) if child.nesting > 0 else tags[:-1]
        elif edges[at + 1]:
            yield _Styled(edges[at + 1], (*tags, "code") if child.type == "code_inline" else tags)


def _with_claims(runs: dict[int, list[_Styled]], claims: Sequence[str]) -> dict[int, list[_Styled]]:
    """The runs, split where each claim starts and stops. Claims come in the text's order."""
    text = "\n".join("".join(run.text for run in own) for own in runs.values())
    kept = [at for at, sign in enumerate(text) if not re.match(_MARKUP, sign)] if claims else []
    bare, owners, done = "".join(text[at] for at in kept), [0] * len(text), 0

    def unlikely(span: tuple[int, int]) -> tuple[bool, ...]:
        """Words are the claim itself where they begin a sentence, after the claim before."""
        before, after = text[max(0, span[0] - 9) : span[0]], text[span[1] : span[1] + 1]
        within = before[-1:].isalnum() or after.isalnum()
        return within, before.rstrip(" ")[-1:].isalnum(), span[0] < done

    for number, claim in enumerate(claims, 1):
        sought = re.sub(_MARKUP, "", claim)
        found = re.finditer(re.escape(sought) or "(?!)", bare)
        spans = ((kept[each.start()], kept[each.end() - 1] + 1) for each in found)
        free = (span for span in spans if not any(owners[slice(*span)]))
        if places := [span for span, _ in zip(free, range(_MOST_PLACES), strict=False)]:
            start, done = min(places, key=unlikely)
            owners[start:done] = [number] * (done - start)
    split, done = {at: list[_Styled]() for at in runs}, 0
    for at, own in runs.items():
        for run in own:
            signs = zip(run.text, owners[done : done + len(run.text)], strict=True)
            for number, same in groupby(signs, lambda each: each[1]):
                split[at].append(_Styled("".join(sign for sign, _ in same), run.tags, number))
            done += len(run.text)
        done += 1
    return split


def _tagged(run: _Styled) -> Markup:
    html = escape(run.text)
    for tag in run.tags:
        html = Markup("<{0}>{1}</{0}>").format(tag, html)
    return html


def _direction(text: str) -> str:
    """The way that most of a text's words run. A browser would go by its first letter."""
    ways = Counter(unicodedata.bidirectional(word[0]) for word in re.findall(r"\w+", text[:2000]))
    return "rtl" if ways["R"] + ways["AL"] >= max(1, ways["L"]) else "ltr"


def _element(token: Token, inside: Markup, tokens: Sequence[Token], at: int) -> Markup:
    if token.tag == "code":
        label = Markup("<small>{}</small>").format(token.info) if token.info.strip() else ""
        return Markup('<pre dir="ltr">{}<code>{}</code></pre>').format(label, inside)
    if token.hidden or not token.tag:
        return inside
    # The page has its own headings.
    tag = "h4" if token.type.startswith("heading") else token.tag
    if token.nesting <= 0:
        return Markup("</{}>" if token.nesting else "<{}>").format(tag)
    if token.level:
        return Markup('<li value="{}">').format(token.info) if token.info else Markup(f"<{tag}>")
    within = takewhile(lambda each: each.level, islice(tokens, at + 1, None))
    way = _direction(" ".join(each.content for each in within))
    return Markup('<{} dir="{}">').format(tag, way)
