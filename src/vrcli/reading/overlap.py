"""How much of a claim's wording each passage holds. It is a hint, until reruns test it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from vrcli.reading.sentences import scalars, sentences
from vrcli.reading.terms import Term, terms
from vrcli.words import is_unspaced

KEY_WEIGHT = 4.0
"""How many ordinary words a new number or name counts for."""
ASKED_WEIGHT = 0.15
"""A word that the question already held says little about any source."""


class WordIndex:
    """Some texts, by the terms that they hold."""

    def __init__(self, texts: Sequence[str], question: str) -> None:
        self._size, self._asked = len(texts), _features(_all_terms(question))
        self._holders: dict[str, list[int]] = {}
        for at, text in enumerate(texts):
            for feature in _features(terms(text)):
                self._holders.setdefault(feature, []).append(at)

    def keys(self, said: str) -> set[str]:
        """The numbers and names that a text adds to the question."""
        return {term.text for term in _all_terms(said) if term.kind != "word"} - self._asked

    def holders(self, key: str) -> list[int]:
        """The texts that hold a number or name."""
        return self._holders.get(key, [])

    def lacking(self, said: str) -> tuple[str, ...]:
        """The numbers and names in a text that neither the question nor any other text holds."""
        keys = dict.fromkeys(term.text for term in _all_terms(said) if term.kind != "word")
        forms = {key: (key, key[:6] if key.isalpha() else key) for key in keys}
        absent = (
            k for k in keys if not any(e in self._asked or e in self._holders for e in forms[k])
        )
        # A name is given back as it was written.
        spelt = {word.casefold().removesuffix("s"): word for word in re.findall(r"\w+", said)}
        return tuple(spelt.get(key.removesuffix("s"), key) for key in absent)

    def scores(self, said: str) -> dict[int, float]:
        """By text, the share of what was said that it holds, weighted to what is new and rare."""
        key, scores, total = self.keys(said), Counter[int](), 0.0
        for feature in sorted(_features(_all_terms(said))):
            holders = self._holders.get(feature, [])
            rarity = math.log(1 + self._size / max(1, len(holders)))
            # Short words are mostly grammar, in any language that has spaces.
            worth = KEY_WEIGHT if feature in key else min(1, len(feature.encode()) / 6) ** 2
            weight = rarity * worth * (ASKED_WEIGHT if feature in self._asked else 1)
            scores.update(dict.fromkeys(holders, weight))
            total += weight
        return {at: round(score / total, 3) for at, score in scores.items()}


def _all_terms(text: str) -> list[Term]:
    return [term for _, _, each in (*sentences(text), *scalars(text)) for term in terms(each)]


def _features(said: Sequence[Term]) -> set[str]:
    """What texts are matched by: numbers, names, the starts of words, and pairs of characters."""
    found = {term.text[:6] if term.kind == "word" else term.text for term in said}
    found |= {term.text[:6] for term in said if term.kind == "name" and term.text.isalpha()}
    found |= {term.text for term in said[:1]}  # Its capital may be a name's.
    characters = set(filter(is_unspaced, found))
    pairs = (a.text + b.text for a, b in pairwise(said) if {a.text, b.text} <= characters)
    return (found - characters).union(pairs)
