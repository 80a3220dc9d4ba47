"""The text that is known to be instructions: a framework's own, and the form of the answer."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from vrcli.ingest.parsing import embedded
from vrcli.ingest.sources.stretches import Stretch, trimmed

PREFIX = "# System context\nYou are part of a multi-agent"
"""How the OpenAI Agents SDK begins what it puts before an agent's own instructions."""

_TEMPLATES = (
    # LlamaIndex: query engines, chat engines, citations and the ReAct agent.
    ("You are an expert Q&A system that is trusted", "anything along those lines.", 400),
    ("You are an expert Q&A system that strictly", "just repeat the original answer.", 400),
    ("Given the context information and not prior", "answer the query.", 80),
    ("The following is a friendly conversation between", "documents for the context:", 400),
    ("Instruction: Based on the above documents", "not present in the document.", 180),
    ("Please provide an answer based solely on the", "numbered sources of information:", 700),
    ("You are designed to help with a variety of tasks", "access to the following tools:", 460),
    ("## Output Format\n\nPlease answer in the same", "human and assistant messages.", 1900),
    # LangChain: the `stuff` chains, with and without sources.
    ("Use the following pieces of context to answer", "don't try to make up an answer.", 200),
    ("Given the following extracted parts of a long", "mention Michael Jackson.\nSOURCES:", 6300),
    (PREFIX, "conversation with the user.", 600),
)
"""The first and last words of a default prompt's fixed text, and a bound on its length."""

_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|[。\uff01\uff1f]|$)", re.MULTILINE)
_FIRST_WORD = re.compile(r"\W{0,5}+([^\W\d]{2,30}+)(\W*+\Z|[.,:!\n])?")
_OR = "or|oder|ou|o|eller|lub|или|veya|atau"
_OPTION = r"""["'`*]*+\w++["'`*]*+"""
_OPTIONS = re.compile(
    rf"(?<![\w\"'`*]){_OPTION}(?:(?:,? (?i:{_OR}) | ?[/|] ?|, ){_OPTION}){{1,50}}+"
)
"""Words in a row, as in `yes/no`, `GO, STOP` and `red, green or blue`."""
_EITHER = re.compile(rf"[/|]| (?i:{_OR}) ")
_WORD = re.compile(r"\w+")
_MOST_FORMS = 20


def templates_in(text: str) -> Iterator[Stretch]:
    """Where a text has the fixed words of a framework's default prompt."""
    for first, last, longest in _TEMPLATES:
        start = text.find(first)
        if start >= 0 and (end := text.find(last, start, start + longest)) >= 0:
            yield start, end + len(last)


def sentences(text: str, at: Stretch) -> list[Stretch]:
    """A stretch's sentences. None runs over the end of a line."""
    return [trimmed(text, *each.span()) for each in _SENTENCE.finditer(text, *at)]


class AnswerForm:
    """Recognises a sentence that says how to answer, from how the model did answer.

    Without such a sentence no reply could be read, so dropping it would void every test.
    """

    def __init__(self, replies: Iterable[str], outcomes: Iterable[str]) -> None:
        self._words: set[str] = set()
        self._capitals: set[str] = set()
        together: dict[frozenset[str], None] = {}
        for reply in replies:
            if opening := _FIRST_WORD.match(reply):
                self._capitals |= {opening[1]} if opening[1].isupper() else set()
                self._words |= {opening[1].casefold()} if opening[2] is not None else set()
            fields = embedded(reply.strip().strip("`").removeprefix("json").strip())
            if isinstance(fields, dict) and fields:
                together[frozenset(f'"{key}"'.casefold() for key in fields)] = None
        for outcome in outcomes:
            if outcome.startswith("choice:"):
                choices = outcome.removeprefix("choice:").casefold().split(",")
                together[frozenset(each.strip() for each in choices)] = None
        self._together = [
            [re.compile(rf"(?<![a-z]){re.escape(word)}(?![a-z])") for word in words]
            for words in list(together)[-_MOST_FORMS:]
        ]

    def is_in(self, said: str) -> bool:
        """Whether it offers the answer among others, or names every choice or JSON field."""
        folded = said.casefold()
        if any(all(word.search(folded) for word in words) for words in self._together):
            return True
        # Looking for an answer's word is far quicker than looking for a row of options.
        words = _WORD.findall(said)
        if self._capitals.isdisjoint(words) and self._words.isdisjoint(map(str.casefold, words)):
            return False
        return any(map(self._offers, _OPTIONS.findall(said)))

    def _offers(self, row: str) -> bool:
        """Whether the answer is one of these words, beside another that is written like it."""
        for one, other in pairwise(_WORD.findall(_EITHER.sub(" ", row))):
            if one.isupper() and other.isupper():
                offered = not self._capitals.isdisjoint((one, other))
            else:
                # Commas alone would make an instruction of "It is in Paris, France".
                alike = one.istitle() == other.istitle() and one.isupper() == other.isupper()
                given = not self._words.isdisjoint((one.casefold(), other.casefold()))
                offered = alike and given and bool(_EITHER.search(row))
            if offered:
                return True
        return False
