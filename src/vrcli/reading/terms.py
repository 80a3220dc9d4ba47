"""A sentence as the numbers, names and words that claims are compared by."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from vrcli.words import UNSPACED

CITATION = re.compile(
    r"\[\^?(?:[^\W\d]++[ _:#]*+)?(?P<square>\d{1,4}(?:\s*+[,;\u2013-]\s*+\d{1,4})*+)\]"
    r"(?:\([^()\s]*+\))?|\u3010(?P<lenticular>\d{1,4})[^\u3010\u3011]*+\u3011"
)
"""`[2]`, `[1, 3]`, `[^2]` or `[Source 2]`."""
URL = re.compile(r"https?://[^\s<>\"'\])]*[^\s<>\"'\]).,;:!?]")

_MARKS = r"\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
_LETTERS = rf"(?:[^\W\d_{UNSPACED}]|[{_MARKS}])++"
_TERM = re.compile(
    # A link, an address, a file or a time is one name, whatever numbers it holds.
    rf"(?P<code>{URL.pattern}|(?<![\w./+-])(?a:[\w./+-]++@[\w.-]*\w|[\w/-]++(?:\.[a-z]\w++)++)"
    r"|\d++(?::\d\d)++)|(?P<ordinal>\d++(?:st|nd|rd|th)\b)"
    r"|(?P<currency>[$\u00a3\u00a5\u20a0-\u20bf])? ?"
    r"(?P<number>(?:(?<![^\s(])[-\u2212](?=\d))?\d++(?:[.,]\d++)*+)"
    # A sign is part of its word in C++, C# and the grade A-.
    rf"|(?P<word>[{UNSPACED}]|{_LETTERS}(?:'{_LETTERS})*+(?:(?:[+#]++|(?<=[A-Z])-)(?!\w))?)"
    r"|(?P<pause>[,;:(\u3001\u060c\u2013\u2014])"
    r"|[^\w\s!-#'-/:;?@\[-`{-}\u00a1\u00ab\u00bb\u00bf\u0964\u2010-\u2027\u3000-\u303f\ufe0f]"
)
_SCALED = re.compile(r"(?<![\d.])(\d{1,3}(?:\.\d{1,3})?) 1((?:000){1,4})(?!\d)")


class Term(NamedTuple):
    """One number, name or word."""

    text: str
    """In one spelling: lower case, no accents or final s, and a number by its value."""
    kind: Literal["number", "name", "word"]
    """A name is a word with a capital that its place in the sentence does not explain."""
    opens: bool = False
    """It is the first of a clause."""


@lru_cache(maxsize=4096)
def terms(sentence: str) -> tuple[Term, ...]:
    """Return the terms of a sentence, leaving out its citations."""
    text = CITATION.sub(" ", sentence.encode(errors="replace").decode())
    text = _in_digits(unicodedata.normalize("NFKC", text).replace("\u2019", "'"))
    found: list[Term] = []
    opens, capital = True, False
    for match in _TERM.finditer(text):
        if match["pause"]:
            opens = True
            continue
        if match["number"]:
            found.append(Term(_value(match["number"]), "number", opens))
            found += [Term(_sign(match["currency"]), "word")] if match["currency"] else []
        elif word := match["word"]:
            named = len(word) > 1 and word[0].isupper() and word[1] != "'"
            if not found:
                capital, named = named, named and word[1].isupper()
            elif len(found) == 1 and capital and named and not opens and len(found[0].text) > 3:
                found[0] = Term(found[0].text, "name", opens=True)
            found.append(Term(_spelling(word), "name" if named else "word", opens))
        elif match["ordinal"]:
            found.append(Term(match["ordinal"], "word", opens))
        elif match["code"]:
            found.append(Term(match["code"].casefold(), "name", opens))
        else:
            found.append(Term(_sign(match[0]), "word", opens))
        opens = False
    return tuple(found)


def _in_digits(text: str) -> str:
    """Numbers spelt in English become digits. In other languages the reader compares them."""
    from text_to_num import alpha2digit  # type: ignore[import-untyped]

    spelt = str(alpha2digit(text, "en", 0))
    return _SCALED.sub(lambda match: f"{Decimal(match[1]).scaleb(len(match[2])):f}", spelt)


def _value(number: str) -> str:
    """1,200.50 as 1200.5, and 4,5 as 4.5."""
    digits = "".join(str(unicodedata.digit(each, each)) for each in number.lstrip("-\u2212"))
    if re.fullmatch(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?", digits):
        digits = digits.replace(",", "")
    elif re.fullmatch(r"\d+(?:\.\d{3})*,\d+|\d+(?:\.\d{3}){2,}", digits):
        digits = digits.replace(".", "").replace(",", ".")
    if digits.count(".") == 1:
        digits = digits.rstrip("0").rstrip(".")
    return "-" * (number[0] in "-\u2212") + re.sub(r"^0+(?=\d)", "", digits)


def _sign(symbol: str) -> str:
    """Unicode's name for a symbol, so that 15% is 15 percent and $4 is 4 dollars."""
    return unicodedata.name(symbol, symbol).removesuffix(" SIGN").lower()


@lru_cache(maxsize=65536)
def _spelling(word: str) -> str:
    word = word.casefold()
    if not word.isascii():
        # Only Latin letters lose their accents: elsewhere a mark often makes another letter.
        word = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", word))
        word = unicodedata.normalize("NFC", word)
    return re.sub(r"'s$|(?<=\w{3})s$", "", word)
