"""How well each source lines up with an answer, by words or by meaning. A hint, never proof."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from vrcli.errors import UsageError
from vrcli.words import COMMON, WORD, words

if TYPE_CHECKING:
    from vrcli.models.encoder import Embed

ASKED_WEIGHT = 0.1
"""A word that the question already held says little about any source."""
PHRASES = 3
MAX_CHARACTERS = 2_000_000
SHORTEST, LONGEST = 40, 400
"""The characters in a passage: enough to mean something, and too few to blur one fact."""
BLOCK = 256

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n")


@lru_cache(maxsize=65536)
def _stem(word: str) -> str:
    return re.sub(r"(?<=[^\W\d]{3})(?:ies|ing|ed|es|ly|s|e|y)$", "", word)


def _stems(text: str) -> set[str]:
    return set(map(_stem, words(text)))


def scores(answer: str, sources: Sequence[str], question: str = "") -> list[float]:
    """For each source, the share of the answer's words that it holds, from 0 to 1.

    A word counts for less the more sources hold it, and a source for less where it is longer
    than the rest, since a long text matches by chance.
    """
    said, asked = _stems(answer), _stems(question)
    held = [_stems(source) for source in sources]
    shared = [said & each for each in held]
    spread = Counter(word for each in shared for word in each)
    weight = {
        word: math.log(1 + len(sources) / max(1, spread[word]))
        * (ASKED_WEIGHT if word in asked else 1)
        for word in said
    }
    total = math.fsum(weight.values())
    usual = sum(map(len, held)) / len(held) if any(held) else 1
    return [
        round(math.fsum(weight[w] for w in common) / total / max(1, len(own) / usual) ** 0.25, 3)
        if common
        else 0.0
        for own, common in zip(held, shared, strict=True)
    ]


def phrases(answer: str, source: str) -> list[str]:
    """The longest stretches of the answer whose neighbouring words the source also has."""
    theirs = [_stem(word) for word in WORD.findall(source.casefold())]
    vocabulary, pairs = set(theirs), set(pairwise(theirs))
    runs: list[list[re.Match[str]]] = []
    previous = ""
    for match in WORD.finditer(answer):
        stem = _stem(match[0].casefold())
        if (previous, stem) in pairs:
            runs[-1].append(match)
        elif stem in vocabulary:
            runs.append([match])
        previous = stem
    found: dict[str, int] = {}
    for run in runs:
        if telling := [match for match in run if match[0].casefold() not in COMMON]:
            found[" ".join(answer[telling[0].start() : telling[-1].end()].split())] = len(telling)
    return sorted(found, key=lambda phrase: (-found[phrase], -len(phrase)))[:PHRASES]


def embedding_scores(
    answer: str, sources: Sequence[str], question: str = "", *, embed: "Embed | None" = None
) -> list[float]:
    """For each source, how closely it matches what the answer says, from 0 to 1.

    Each passage of the answer is matched with the closest passage anywhere in the source, and
    the matches are averaged by length. What the question already said counts for little.
    """
    if sum(map(len, (answer, question, *sources))) > MAX_CHARACTERS:
        raise UsageError(
            f"This turn is over the embedding scorer's limit of {MAX_CHARACTERS:,} characters. "
            "Use --scorer words."
        )
    from vrcli.models.encoder import load, unit

    embed = embed or load()
    import numpy as np

    said, asked, *held = (list(passages(text)) for text in (answer, question, *sources))
    if not said:
        return [0.0] * len(sources)
    distinct = list(dict.fromkeys(text for each in (said, asked, *held) for text in each))
    vectors, row = embed(distinct), {text: at for at, text in enumerate(distinct)}

    def matrix(texts: list[str]) -> Any:
        return vectors[[row[text] for text in texts]]

    claims = matrix(said)
    if asked:
        topic = unit(matrix(asked).mean(axis=0))
        claims = claims - (1 - ASKED_WEIGHT) * np.outer(claims @ topic, topic)
    weights = [len(text) for text in said]

    def match(texts: list[str]) -> float:
        # In blocks, so that a long answer and a long source cannot fill memory between them.
        blocks = (matrix(texts[at : at + BLOCK]) for at in range(0, len(texts), BLOCK))
        closest = np.max([(claims @ block.T).max(axis=1) for block in blocks], axis=0).clip(0, 1)
        return round(float(np.average(closest, weights=weights)), 3)

    return [match(texts) if texts else 0.0 for texts in held]


def passages(text: str) -> Iterator[str]:
    """All of a text, as sentences: short ones are joined to the next, and long ones are split."""
    pending = ""
    for sentence in _SENTENCE_END.split(text.encode(errors="replace").decode()):
        pending = " ".join([*pending.split(), *sentence.split()])
        if len(pending) >= SHORTEST:
            # textwrap is quadratic in the length of one unbroken word.
            spaced = re.sub(rf"(\S{{{LONGEST}}})", r"\1 ", pending)
            yield from textwrap.wrap(spaced, LONGEST, break_on_hyphens=False)
            pending = ""
    if pending:
        yield pending
