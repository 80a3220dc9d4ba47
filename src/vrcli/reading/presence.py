"""The rules that say whether a reply makes a claim, where that is plain in any language.

A claim's *key* is the numbers and names that it adds to the question. Any word that the rules
cannot account for may be a negation or a synonym, so it leaves the reply unread.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import groupby, pairwise

from vrcli.reading.sentences import sentences, states
from vrcli.reading.terms import Term, terms

SAME_TOPIC = 0.7
"""The share of a claim's other words, by length, in a sentence that gives another value for it."""
ROUNDING = 0.1
"""A number this close to the claim's may be the same one, rounded."""
LONGEST = 200
"""A sentence of more terms is only tested for being the same, which keeps reading linear."""

_Sentence = tuple[Term, ...]


def makes(claim: str, reply: str, question: str = "", answer: str = "") -> bool | None:
    """Return whether the reply makes the claim, or None where only a reader can tell.

    `answer` is the recorded answer. With it, a reply that only repeats the answer's other
    sentences is known to leave the claim out.
    """
    claimed, said = terms(claim), _statements(reply)
    if not claimed:
        return None
    asked = max(_sentences(question), key=lambda each: _share(claimed, each), default=())
    known = {term.text for each in _sentences(question) for term in each}
    key = [term for term in claimed if term.kind != "word" and term.text not in known]
    if len(said) > 1 and _texts(claimed) == _texts([term for each in said for term in each]):
        return True
    if any(_same(claimed, each) or _rearranged(claimed, each, key, asked) for each in said):
        return True
    if not key or len(claimed) > LONGEST:
        return None
    everything = [term for each in _sentences(reply) for term in each]
    values = list(_values(claimed, key))
    missing = [value for value in values if not _traces(value, everything)]
    # If part of the key is still there, what changed may be only a detail.
    if missing == values and any(_replaced(claimed, value, said, known) for value in values):
        return False
    recorded = {_texts(each) for each in _sentences(answer)}
    if missing and said and _texts(claimed) in recorded:
        return False if all(_texts(each) in recorded for each in _sentences(reply)) else None
    return None


@lru_cache(maxsize=256)
def _sentences(text: str) -> tuple[_Sentence, ...]:
    return tuple(filter(None, (terms(each) for _, _, each in sentences(text))))


@lru_cache(maxsize=256)
def _statements(text: str) -> tuple[_Sentence, ...]:
    return tuple(filter(None, (terms(each) for _, _, each in sentences(text) if states(each))))


def _texts(sentence: Sequence[Term]) -> tuple[str, ...]:
    return tuple(term.text for term in sentence)


def _share(claim: Sequence[Term], sentence: _Sentence) -> float:
    """How much of the claim a sentence has. Long words count for more, as they say more."""
    own, held = set(_texts(claim)), set(_texts(sentence))
    return sum(map(len, own & held)) / max(1, sum(map(len, own)))


def _same(claim: _Sentence, sentence: _Sentence) -> bool:
    """Whether a sentence is the claim, or has it as its opening clause."""
    size = len(claim)
    whole = len(sentence) == size or (size > 2 and len(sentence) > size and sentence[size].opens)
    return whole and _texts(sentence[:size]) == _texts(claim)


def _rearranged(claim: _Sentence, sentence: _Sentence, key: list[Term], asked: _Sentence) -> bool:
    """Whether a sentence has the key, and differs only in order and in echoing the question."""
    ours, theirs, wanted = _texts(claim), _texts(sentence), _texts(key)
    if not key or max(len(ours), len(theirs)) > LONGEST:
        return False
    if [each for each in theirs if each in wanted] != [each for each in ours if each in wanted]:
        return False
    # Each value keeps a neighbour, or "Ann beat Bob" would be "Bob beat Ann".
    pairs = set(pairwise(theirs))
    for value in map(_texts, _values(claim, key)):
        beside = {(a, b) for a, b in pairwise(ours) if (a in value) != (b in value)}
        if beside and len(theirs) > len(wanted) and not beside & pairs:
            return False
    return _echoes(ours, theirs, _texts(asked)) and _echoes(theirs, ours, _texts(asked))


def _echoes(one: Sequence[str], other: Sequence[str], asked: Sequence[str]) -> bool:
    """Whether all that one sentence adds to the other is phrases of the question."""
    extra, together = Counter(one) - Counter(other), set(pairwise(other))
    question = f" {' '.join(asked)} "
    at = 0
    for added, group in groupby(one, lambda each: each in extra):
        size = len(list(group))
        start, at = at, at + size
        if not added:
            continue
        before, run, after = one[max(0, start - 1) : start], one[start:at], one[at : at + 1]
        # A word slipped between two neighbours is how most languages negate.
        if (*before, *after) in together:
            phrases = [(*before, *run, *after)]
        else:
            phrases = [each for each in ((*before, *run), (*run, *after), run) if len(each) > 1]  # type: ignore[misc]
        if not any(f" {' '.join(each)} " in question for each in phrases):
            return False
    return True


def _values(sentence: _Sentence, key: Sequence[Term]) -> Iterator[_Sentence]:
    """Each number of the key, and each name with all its words."""
    wanted, name = set(key), list[Term]()
    for term in (*sentence, Term("", "word")):
        if name and (term.kind != "name" or term.opens or term not in wanted):
            yield tuple(name)
            name = []
        if term in wanted and term.kind == "name":
            name.append(term)
        elif term in wanted:
            yield (term,)


def _traces(value: _Sentence, reply: Sequence[Term]) -> bool:
    """Whether a reply has anything that could be this value, written another way."""
    if value[0].kind == "number":
        digits = _digits(value[0].text)
        numbers = [term.text for term in reply if term.kind == "number"]
        spaced = (a + b for a, b in pairwise(numbers))
        return any(_digits(each) == digits for each in (*numbers, *spaced))
    own, said = set(_texts(value)), set(_texts(reply))
    names = {term.text for term in reply if term.kind == "name"}
    initials = "".join(term.text[0] for term in value)
    return bool(own & said) or any(
        name.startswith(initials) or SequenceMatcher(None, word[:40], name[:40]).ratio() > 0.7
        for name in names
        for word in own
    )


def _digits(number: str) -> str:
    """What 15, 0.15 and 1.500 have in common."""
    return "".join(filter(str.isdigit, number)).strip("0")


def _replaced(
    claim: _Sentence, value: _Sentence, said: Sequence[_Sentence], known: set[str]
) -> bool:
    """Whether the reply's one sentence on the claim's topic gives a rival for this value."""
    topic = [term for term in claim if term not in value]
    # What the question asked is the topic, however the two sentences word the rest.
    asked = [term for term in topic if term.text in known]
    topic = asked if _share(topic, tuple(asked)) >= 0.5 else topic
    if not said or not topic:
        return False
    best, *rest = sorted(said, key=lambda each: -_share(topic, each))
    lacking = {term.text for term in topic if len(term.text) > 3} - set(_texts(best))
    if _share(topic, best) < SAME_TOPIC or any(
        lacking & set(_texts(each)) or _share(topic, each) >= SAME_TOPIC for each in rest
    ):
        return False
    own = known | set(_texts(claim))
    rivals = list(_values(best, [t for t in best if t.kind != "word" and t.text not in own]))
    if value[0].kind == "name":
        # A single word is too often another name for the same thing: Holland, Mumbai.
        full = [each for each in rivals if each[0].kind == "name" and len(each) > 1]
        return len(value) > 1 and bool(full) and any(term.kind == "word" for term in best[1:])
    numbers = [each[0] for each in rivals if each[0].kind == "number"]
    return any(_rival_number(claim, value[0], best, each) for each in numbers)


def _rival_number(claim: _Sentence, ours: Term, sentence: _Sentence, theirs: Term) -> bool:
    """Whether two numbers count the same thing, and are not one amount rounded."""
    i, j = claim.index(ours), sentence.index(theirs)
    a, b = _texts(claim), _texts(sentence)
    # A small number after a long word may only say where the claim is from: "document 2".
    if i and len(a[i - 1]) > 5 and re.fullmatch(r"1?\d", ours.text) and a[i - 1] in b[j - 1 : j]:
        return False
    bare, framed = _bare(claim, i, sentence, j), (a[:i], a[i + 1 :]) == (b[:j], b[j + 1 :])
    # The unit may come after one other word, as in "three major boards".
    if not (bare or framed or set(a[i + 1 : i + 2]) & set(b[j + 1 : j + 3])):
        return False
    both = f"{ours.text} {theirs.text}"
    # Neither a year nor a whole number that ends in another digit than 0 has been rounded.
    if re.fullmatch(r"\d*[1-9] \d*[1-9]", both) or (bare and re.fullmatch(r"\d{4} \d{4}", both)):
        return True
    try:
        x, y = float(ours.text), float(theirs.text)
    except ValueError:
        return False
    return abs(x - y) > ROUNDING * max(abs(x), abs(y))


def _bare(claim: _Sentence, i: int, sentence: _Sentence, j: int) -> bool:
    """Whether both numbers end their clauses after the same word, as in "in 1950"."""
    ends = all(k + 1 == len(s) or s[k + 1].opens for s, k in ((claim, i), (sentence, j)))
    return ends and i > 0 and j > 0 and claim[i - 1].text == sentence[j - 1].text
