"""Words, as carriers, hints and checks compare them."""

import re

CJK = "\u3040-\u30ff\u3400-\u9fff"
"""Chinese and Japanese, as ranges for a pattern. So wide a pattern is slow to compile."""
UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff{CJK}"
"""All the scripts that are written without spaces."""
WORD = rf"[{CJK}]|\d+(?:[.,]\d+)+|[^\W{CJK}]+"
"""A Chinese or Japanese character counts as a word, and 4.5 and 1,200 stay whole."""

_RANGES = tuple(zip(UNSPACED[::3], UNSPACED[2::3], strict=True))
_COMMON = """
    a about after all also an and any are as at be because been before being both but by can could
    did do does for from had has have he her here his how i if in into is it its just may me more
    most my no not of on one only or other our out over s she should so some such t than that the
    their them then there these they this those to too under up us very was we were what when
    where which while who why will with would you your
"""
COMMON = frozenset(_COMMON.split())


def is_unspaced(text: str) -> bool:
    """Whether a text starts in a script that is written without spaces."""
    return not text.isascii() and any(first <= text[0] <= last for first, last in _RANGES)


def every_word(text: str) -> list[str]:
    """A text's words in order, in lower case."""
    return re.findall(WORD, text.casefold())


def words(text: str) -> set[str]:
    """The distinct words that carry meaning, in lower case, with 250.00 the same as 250."""
    found = set(every_word(text)) - COMMON
    return {re.sub(r"\.0+$", "", word) if "." in word else word for word in found}


def _agree(a: list[str], b: list[str]) -> int:
    differences = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def excerpt(old: str, new: str, around: int = 4, most: int = 200) -> str:
    """The stretch where two texts differ, as `before [-old-]{+new+} after`."""
    a, b = old.split(), new.split()
    if a == b:
        return ""
    start = _agree(a, b)
    same = _agree(a[start:][::-1], b[start:][::-1])

    def changed(words: list[str], marks: str) -> str:
        text = " ".join(words[start : len(words) - same])
        return marks.format(text if len(text) <= most else f"{text[:most]}...") if text else ""

    middle = changed(a, "[-{}-]") + changed(b, "{{+{}+}}")
    return " ".join([*a[max(0, start - around) : start], middle, *a[len(a) - same :][:around]])
