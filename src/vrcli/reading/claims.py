"""The claims of an answer, as its Markdown or JSON lays them out, and exact matches of them."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from vrcli.reading.sentences import sentences, states
from vrcli.reading.terms import CITATION
from vrcli.session.nesting import deeper_than

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

DEEPEST = 100
"""JSON that nests deeper is read as prose."""

_LEADS_IN = re.compile(r"[:\uff1a][*_ ]*\Z")
_SALUTATION = re.compile(r",[*_ ]*\Z")
_TITLE = re.compile(r"\*\*[^*\d]*[^\W\d]\*\*")
# A few words between runs of signs, as in [[ ## answer ## ]] or === END ===.
_MARKER = re.compile(r"(?:[\[{<#=|@~-]{2,}+ ?)++(?:\w++ ?){1,3}+(?:[\]}>#=|@~-]{2,}+ ?)++")
_STRUCK = re.compile(r"~~[^~\n]*+~~ ?")
_EMPHASIS = re.compile(r"(?<!\w)[*_`]++|(?<![*_`])[*_`]++(?!\w)")


class Claim(NamedTuple):
    """A sentence, list item, table row or JSON value."""

    text: str
    """As the answer words it."""
    statement: str
    """With the lead-in, header or key that it must be read with."""
    asserts: bool = True
    """It is no question, heading, lead-in, marker or code."""

    @property
    def spec(self) -> str:
        """The outcome that watches it."""
        return f"claim:{' '.join(self.statement.split())}"


def claims_in(answer: str) -> list[Claim]:
    """Return an answer's claims, in its order and each once."""
    found = {_plain(each.statement): each for each in _parts(answer) if each.asserts}
    return [each for plain, each in found.items() if re.search(r"\w", plain)]


def makes(statement: str, reply: str, answer: str = "") -> bool | None:
    """Return whether the reply makes a claim, if exact matches settle that. Else it is unread.

    `answer` is the recorded one. A reply that has only its other sentences leaves the claim out.
    """
    claim, said = _plain(statement), _said(reply)
    if said.get(claim) or claim == _plain(reply):
        return True
    recorded = _said(answer)
    return False if said and claim in recorded and said.keys() <= recorded.keys() else None


@lru_cache(maxsize=256)
def _said(text: str) -> dict[str, bool]:
    return {_plain(each.statement): each.asserts for each in _parts(text)}


@lru_cache(maxsize=4096)
def _plain(text: str) -> str:
    """A text without its case, spacing, emphasis, citations and full stop."""
    bare = _EMPHASIS.sub("", CITATION.sub("", text))
    return " ".join(bare.casefold().split()).rstrip(".!\u3002 ")


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Only blocks are wanted. Indented text in an answer is seldom meant as code.
    return MarkdownIt("commonmark").enable("table").disable(["inline", "code", "reference"])


def _parts(answer: str) -> Iterator[Claim]:
    if (values := _json_values(answer)) is not None:
        yield from values
        return
    tokens, lines = _parser().parse(answer), re.split(r"\r\n?|\n", answer)
    leads, above, header, section = [""], "", list[str](), ""
    # Among several headings, each says what the sentences under it are about.
    sectioned = sum(each.type == "heading_open" for each in tokens) > 1
    for at, token in enumerate(tokens):
        if token.type.endswith("list_open"):
            leads.append(above or leads[-1] or section)
        elif token.type.endswith("list_close"):
            leads, above = leads[:-1], ""
        elif token.type == "table_close":
            above = above if len(leads) > 1 else ""
        elif token.type == "thead_open":
            header = _cells(tokens, at)
        elif token.type == "tr_open" and tokens[at - 1].type != "thead_open" and token.map:
            cells = zip(header, _cells(tokens, at), strict=False)
            row = "; ".join(f"{name}: {cell}".lstrip(": ") for name, cell in cells if cell)
            yield Claim(lines[token.map[0]].strip(), _under(above or section, row))
        elif token.type == "fence":
            yield from _json_values(token.content) or [Claim(token.content, token.content, False)]
            above = above if len(leads) > 1 else ""
        elif token.type in ("inline", "html_block") and tokens[at - 1].tag not in ("th", "td"):
            heading = tokens[at - 1].type == "heading_open"
            following = _following(tokens, at)
            # A number in a title or lead-in would otherwise go untested.
            counted = above if len(leads) == 1 and re.search(r"\d", above) else ""
            lead = "" if heading else leads[-1] or counted or section
            found = list(_in_prose(_STRUCK.sub("", token.content), lead, heading, following))
            section = token.content if heading and sectioned else section
            yield from found
            last = found[-1] if found else Claim("", "")
            # An item leads in to the list inside it, whatever it ends with.
            titles = heading or _LEADS_IN.search(last.text) or _TITLE.fullmatch(last.text)
            above = last.statement if titles or len(leads) > 1 else ""


def _following(tokens: Sequence["Token"], at: int) -> str:
    """The type of the block that a text may lead in to. One item among several leads to none."""
    before, after = ([each.type for each in tokens[a : a + 2]] for a in (max(0, at - 3), at + 2))
    among = before[0] == "list_item_close" or after[1:] == ["list_item_open"]
    if among and after[:1] == ["list_item_close"]:
        return ""
    return next((each.type for each in tokens[at + 1 : at + 9] if each.nesting >= 0), "")


def _cells(tokens: Sequence["Token"], start: int) -> list[str]:
    stop = next(at for at in range(start, len(tokens)) if tokens[at].type == "tr_close")
    return [each.content for each in tokens[start:stop] if each.type == "inline"]


def _under(lead: str, text: str) -> str:
    return f"{_LEADS_IN.sub('', _EMPHASIS.sub('', lead))}: {text}" if lead else text


def _in_prose(block: str, lead: str, heading: bool, following: str) -> Iterator[Claim]:
    """A block's sentences. `following` is the type of the next block, if there is one."""
    texts = [text for _, _, text in sentences(block)]
    for at, text in enumerate(texts, 1):
        more = at < len(texts) or bool(following)
        # Nothing takes up a lead-in to code or to nothing, so a number in it would go untested.
        alone = (following == "fence" or not more) and re.search(r"\d", text)
        frames = (_LEADS_IN.search(text) and not alone) or _SALUTATION.search(text)
        title = heading or (_TITLE.fullmatch(text) and more)
        asserts = states(text) and not (frames or title or _MARKER.fullmatch(text))
        before = texts[at - 2] if at > 1 and _LEADS_IN.search(texts[at - 2]) else ""
        yield Claim(text, _under(lead, _under(before, text)), asserts)


def _json_values(text: str) -> list[Claim] | None:
    try:
        value = json.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None
    return None if value is None or deeper_than(DEEPEST, [value]) else list(_leaves(value, ()))


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[Claim]:
    """Each value with its keys. A list's order is left out, since it may differ between replies."""
    if isinstance(value, dict):
        # Among many objects, the first text of each says which one a value belongs to.
        first = next(((k, v) for k, v in value.items() if isinstance(v, str)), ("", ""))
        listed = bool(keys) and not keys[-1]
        for key, each in value.items():
            own = (f"({first[1][:80]})",) if listed and first[0] not in ("", key) else ()
            yield from _leaves(each, (*keys, *own, key))
    elif isinstance(value, list):
        for each in value:
            yield from _leaves(each, (*keys, ""))
    elif value not in (None, ""):
        said = value if isinstance(value, str) else json.dumps(value)
        for text in [each for _, _, each in sentences(said)] or [said]:
            yield Claim(text, _under(" ".join(filter(None, keys)), text))
