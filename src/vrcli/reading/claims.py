"""The claims of an answer, the sources that they cite, and the sentences to suspect."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from vrcli.reading.sentences import Span, sentences, states
from vrcli.reading.terms import CITATION, UNSPACED, URL, Term, terms
from vrcli.session.messages import UNSEEN
from vrcli.session.turn import Shown, split_id

KEY_WEIGHT = 4.0
"""How many ordinary words a new number or name counts for."""
ASKED_WEIGHT = 0.15
"""A word that the question already held says little about any source."""
WORTH_TESTING = 0.25
"""The least score of a suspect."""
NEAR_THE_BEST = 0.5
"""A suspect has at least this share of the best one's score."""

_NOT_PROSE = re.compile(
    r"\A.*</think(?:ing)?>|^ *```(?!json)[^\n]*+\n.*?(?:^ *```|\Z)", re.MULTILINE | re.DOTALL
)
_LABEL = re.compile(
    r"""\s*(?:\[(?:[^\W\d]+[ _:#]*)?(\d{1,4})\]|<\w+\s[^<>]*?\b(?:id|index)=["']?(\d{1,4})\b"""
    r"""|\{\s*"(?:id|index)": ?"?(\d{1,4})\b"""
    r"|(?:#+ )?[^\W\d]+ #?(\d{1,4}) ?(?::|$)|(\d{1,4})[.)] )",
    re.MULTILINE,
)
# A link in a source's prose is something that it says, and one in a field is where it is from.
_OWN_URL = re.compile(rf"""(?:^|^\w+: |": ?"|="|>)({URL.pattern})(?=$|["<])""", re.MULTILINE)
_CHARACTER = re.compile(f"[{UNSPACED}]")


@dataclass(frozen=True)
class Claim:
    """A sentence or list item of an answer that asserts something."""

    text: str
    span: Span
    """Where it is in the answer."""
    cited: tuple[str, ...]
    """The ids of the sources that it cites."""
    rank: int
    """Its turn to be tested, from 0: the most checkable claims come first."""

    @property
    def spec(self) -> str:
        """The outcome that watches it."""
        return f"claim:{' '.join(self.text.split())}"


@dataclass(frozen=True)
class Suspect:
    """A sentence of a source that holds what a claim says. It is a hint, until reruns test it."""

    source: str
    span: Span
    """Within `Shown.text`. It is the whole text where the match is a bare JSON number."""
    score: float
    """The share of the claim that it holds, from 0 to 1, weighted to what is new and rare."""


def claims_in(
    answer: str, question: str, sources: Sequence[Shown], asserts: Mapping[str, bool] | None = None
) -> list[Claim]:
    """Return an answer's claims, in its order.

    `asserts` is a reader's word on the sentences that `doubtful` lists. Without it, such a sentence
    is a claim if it shares a telling word with the question or a source.
    """
    found: dict[str, _Candidate] = {}
    for each in _candidates(answer, question, sources):
        if each.plain or (asserts or {}).get(each.text, each.topical):
            found.setdefault(each.text, each)
    ranks = {text: at for at, text in enumerate(sorted(found, key=lambda t: -found[t].worth))}
    return [Claim(text, each.span, each.cited, ranks[text]) for text, each in found.items()]


def doubtful(answer: str, question: str, sources: Sequence[Shown]) -> list[str]:
    """Return the sentences whose form does not show whether they are claims or only courtesies."""
    unsure = (each.text for each in _candidates(answer, question, sources) if not each.plain)
    return list(dict.fromkeys(unsure))


def suspects(text: str, question: str, sources: Sequence[Shown]) -> list[Suspect]:
    """Return the sentences worth testing as the cause of a claim, an answer or a call, best first.

    A suspect holds something that `text` adds to the question. The list is empty if none holds
    enough, as when the model knew the answer, or gave one word that no source has.
    """
    return _library(tuple(sources)).suspects(text, question)


class _Library:
    """The sentences of a turn's sources, indexed by their terms."""

    def __init__(self, sources: Sequence[Shown]) -> None:
        wholes = {each.whole for each in sources}
        self.citations = _Citations(sources)
        self.places: list[tuple[str, Span]] = []
        self.holders: dict[str, list[int]] = {}
        self.sizes: list[int] = []
        covered: dict[str | None, set[str]] = {}
        # An item is finer than the result that it is part of, so it goes first.
        for source in sorted(sources, key=lambda each: each.id in wholes):
            if source.provenance in UNSEEN:
                continue
            seen, in_items = set[str](), covered.get(source.id, set())
            for start, stop, sentence in sentences(_unlabelled(source)):
                held = _features(terms(sentence))
                seen |= held
                if not held <= in_items:
                    self._add(source.id, (start, stop), held)
            if loose := _features(_json_numbers(source.text)) - seen - in_items:
                self._add(source.id, (0, len(source.text)), loose)
                seen |= loose
            covered.setdefault(source.whole, set()).update(seen)

    def _add(self, source: str, span: Span, held: set[str]) -> None:
        for feature in held:
            self.holders.setdefault(feature, []).append(len(self.places))
        self.places.append((source, span))
        self.sizes.append(len(held))

    def suspects(self, text: str, question: str) -> list[Suspect]:
        said = _all_terms(self.citations.without_names(text))
        asked = _asked(question)
        key = {term.text for term in said if term.kind != "word"} - asked
        weights = {}
        for feature in _features(said):
            rarity = math.log(1 + len(self.places) / len(self.holders.get(feature, [0])))
            # Short words are mostly grammar, in any language that has spaces.
            worth = KEY_WEIGHT if feature in key else min(1, len(feature.encode()) / 6) ** 2
            weights[feature] = rarity * worth * (ASKED_WEIGHT if feature in asked else 1)
        scores, telling = Counter[int](), set[int]()
        for feature in sorted(weights):
            holders = self.holders.get(feature, [])
            scores.update(dict.fromkeys(holders, weights[feature]))
            if feature in key or (feature not in asked and _telling(feature)):
                telling.update(holders)
        ranked = sorted(telling, key=lambda at: (-scores[at], self.sizes[at], at))
        total = math.fsum(weights.values())
        least = max(WORTH_TESTING * total, NEAR_THE_BEST * scores[ranked[0]]) if ranked else 0
        return [
            Suspect(*self.places[at], round(scores[at] / total, 3))
            for at in ranked
            if scores[at] >= least
        ]


def _unlabelled(source: Shown) -> str:
    """A source's text with blanks for its label and headings, which no claim comes from."""
    label = _LABEL.match(source.text)
    labels = [label.span()] if label and not re.match(r"\s*[<{]", label[0]) else []
    text = source.text
    for start, stop in (*labels, *source.headings):
        text = text[:start] + "\n" * (stop - start) + text[stop:]
    return text


@lru_cache(maxsize=2)
def _library(sources: tuple[Shown, ...]) -> _Library:
    return _Library(sources)


@lru_cache(maxsize=2)
def _asked(question: str) -> set[str]:
    return _features(_all_terms(question))


def _all_terms(text: str) -> list[Term]:
    return [term for _, _, each in sentences(text) for term in terms(each)] + _json_numbers(text)


def _json_numbers(text: str) -> list[Term]:
    """The numbers that are in no sentence, since blanking one would break the JSON."""
    data = re.search(r"""["']\s*+:|\A\s*+\[\s*+-?\d[\d.]*+\s*+,""", text)
    numbers = re.findall(r"[:,\[]\s*+(-?\d[\d.]*+)(?=\s*+[,\]}])", text) if data else ()
    return [term for each in dict.fromkeys(numbers) for term in terms(each)]


def _features(said: Sequence[Term]) -> set[str]:
    """What texts are matched by: numbers, names, the starts of words, and pairs of characters."""
    found = {term.text[:6] if term.kind == "word" else term.text for term in said}
    found |= {term.text[:6] for term in said if term.kind == "name" and term.text.isalpha()}
    found |= {term.text for term in said[:1]}  # Its capital may be a name's.
    characters = {each for each in found if _CHARACTER.match(each)}
    pairs = (a.text + b.text for a, b in pairwise(said) if {a.text, b.text} <= characters)
    return (found - characters).union(pairs)


def _telling(feature: str) -> bool:
    return len(feature.encode()) >= 5


@dataclass(frozen=True)
class _Candidate:
    """A sentence that has the form of a statement."""

    text: str
    span: Span
    cited: tuple[str, ...]
    plain: bool
    """It has a key, a citation or a suspect, or it only fills in the question."""
    topical: bool
    worth: float


def _candidates(answer: str, question: str, sources: Sequence[Shown]) -> Iterator[_Candidate]:
    library, asked = _library(tuple(sources)), _asked(question)
    cite = library.citations
    prose = _NOT_PROSE.sub(lambda block: "\n" * len(block[0]), answer)
    end = len(prose.rstrip())
    for start, stop, text in sentences(prose):
        bare = text.rstrip("*_\"'\u201d) ")
        said = terms(cite.without_names(text))
        own, cited = _features(said), cite.cited_by(text)
        new = own - asked
        # Questions, lead-ins, salutations, headings and lists of references state nothing.
        if not own or not states(text) or bare.endswith((":", "\uff1a", ",")):
            continue
        if cited and len(said) < 2 and not any(term.kind == "number" for term in said):
            continue
        if re.fullmatch(r"\*\*[^*\d]*[^\W\d]\*\*", text) and stop < end:
            continue
        if re.search(r"(?:^|\n)#+ +$", answer[max(0, start - 10) : start]):
            continue
        key = [term for term in said if term.kind != "word" and term.text not in asked]
        exclaims = bare.endswith(("!", "\uff01"))
        # "Thanks, Dana!" has a name, and "One moment." a number.
        keyed = any(
            not exclaims if term.kind == "name" else term.text != "1" or "1" in text for term in key
        )
        found = library.suspects(text, question)
        fills_in = len(new) <= 2 <= len(own & asked) and not exclaims
        shared = (each in asked or each in library.holders for each in own if _telling(each))
        yield _Candidate(
            text,
            (start, stop),
            cited,
            plain=bool(keyed or cited or found or fills_in),
            topical=any(shared) and not exclaims,
            worth=2 * bool(key) + bool(cited) + (found[0].score if found else 0),
        )


class _Citations:
    """Resolves `[2]`, a name or a URL to the sources that the prompt labelled so."""

    def __init__(self, sources: Sequence[Shown]) -> None:
        shown = [each for each in sources if each.provenance not in UNSEEN]
        wholes = {each.whole for each in shown}
        ids = {each.id for each in shown}
        finest = [each for each in shown if each.id not in wholes]
        self._numbered: dict[int, list[str]] = {}
        self._named: dict[str, list[str]] = {}
        for source in finest:
            if label := _LABEL.match(source.text) or _LABEL.match(source.name):
                number = int(next(filter(None, label.groups())))
                self._numbered.setdefault(number, []).append(source.id)
            names = {
                source.name,
                re.split(r"[/\\]", source.name)[-1],
                *_OWN_URL.findall(source.text),
            }
            # A name that could be an ordinary word, such as "weather", is no citation.
            for name in (each for each in names if re.search(r"\w[./_]\w|\w \w", each)):
                self._named.setdefault(name.casefold().rstrip("/"), []).append(source.id)
        if not self._numbered:
            for source in finest:
                # A model can count elements and results, but not paragraphs as `vr` split them.
                listed = source.text.startswith("<") or source.whole in ids
                if listed and (item := split_id(source.id)[2]) is not None:
                    self._numbered.setdefault(item, []).append(source.id)

    def cited_by(self, text: str) -> tuple[str, ...]:
        numbers: list[int] = []
        for match in CITATION.finditer(text):
            for each in re.split("[,;]", match["square"] or match["lenticular"]):
                ends = [int(end) for end in re.findall(r"\d+", each)]
                numbers += (n for n in sorted(self._numbered) if ends[0] <= n <= ends[-1])
        # A number that two lists share points to neither.
        ids = [self._numbered[n][0] for n in numbers if len(self._numbered[n]) == 1]
        ids += (each for name, _ in self._names_in(text) for each in self._named[name])
        return tuple(dict.fromkeys(ids))

    def without_names(self, text: str) -> str:
        for _, pattern in self._names_in(text):
            text = pattern.sub(" ", text)
        return text

    def _names_in(self, text: str) -> Iterator[tuple[str, re.Pattern[str]]]:
        folded = text.casefold()
        for name in sorted(each for each in self._named if each in folded):
            exact = rf"(?<![\w/.-]){re.escape(name)}(?![/.-]?\w)"
            # A title is cited in brackets or quotes. Elsewhere it may just be the topic.
            if " " in name:
                exact = rf"[\[(\"\u201c*](?:\w+: )?{exact}[.,]?[\])\"\u201d*]"
            if (pattern := re.compile(exact, re.IGNORECASE)).search(text):
                yield name, pattern
