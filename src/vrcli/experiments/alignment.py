"""How well each source lines up with an answer, by words or by meaning. A hint, never proof."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from vrcli.errors import UsageError
from vrcli.reading.sentences import split_prose
from vrcli.words import COMMON, WORD, every_word

if TYPE_CHECKING:
    from vrcli.models.encoder import Embed

ASKED_WEIGHT = 0.1
"""A word that the question already held says little about any source."""
PHRASES = 3
MAX_CHARACTERS = 2_000_000
SHORTEST, LONGEST = 40, 400
"""The characters in a passage: enough to mean something, and too few to blur one fact."""
BLOCK = 256


@lru_cache(maxsize=65536)
def _stem(word: str) -> str:
    return re.sub(r"(?<=[^\W\d]{3})(?:ies|ing|ed|es|ly|s|e|y)$", "", word)


def scores(answer: str, sources: Sequence[str], question: str = "") -> list[float]:
    """For each source, the share of the answer's words that it holds, from 0 to 1.

    A source counts for less where it is longer than the rest, since a long text matches by chance.
    """
    # It takes milliseconds to load, and most commands rank nothing.
    from vrcli.reading.overlap import WordIndex

    distinct = [dict.fromkeys(source.split()) for source in sources]
    shares = WordIndex([" ".join(each) for each in distinct], question).scores(answer)
    usual = sum(map(len, distinct)) / len(distinct) if any(distinct) else 1
    return [
        round(shares.get(at, 0.0) / max(1, len(each) / usual) ** 0.25, 3)
        for at, each in enumerate(distinct)
    ]


def phrases(answer: str, source: str) -> list[str]:
    """The longest stretches of the answer whose neighbouring words the source also has."""
    theirs = [_stem(word) for word in every_word(source)]
    vocabulary, pairs = set(theirs), set(pairwise(theirs))
    runs: list[list[re.Match[str]]] = []
    previous = ""
    for match in re.finditer(WORD, answer):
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
    """A text as sentences: short ones are joined to the next, and long ones are split."""
    pending = ""
    for sentence in split_prose(text.encode(errors="replace").decode()):
        pending = " ".join([*pending.split(), *sentence.split()])
        if len(pending) >= SHORTEST:
            # textwrap is quadratic in the length of one unbroken word.
            spaced = re.sub(rf"(\S{{{LONGEST}}})", r"\1 ", pending)
            yield from textwrap.wrap(spaced, LONGEST, break_on_hyphens=False)
            pending = ""
    if pending:
        yield pending
