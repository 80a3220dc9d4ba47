"""What a session's replies show about its prompts: the answer's form, and a program's output."""

import re
from collections.abc import Iterable

from vrcli.ingest.parsing import embedded
from vrcli.ingest.sources.questions import ASKING, ENDS_ASKING, LABEL, MARKER, by_label
from vrcli.ingest.sources.stretches import Stretch, size, trimmed
from vrcli.ingest.sources.tags import tagged

_FIRST_WORD = re.compile(r"\W{0,5}+([^\W\d]{2,30}+)(\W*+\Z|[.,:!\n])?")
_OPTION = r"""["'`*]*+\w++["'`*]*+"""
_OPTIONS = re.compile(rf"(?<![\w\"'`*]){_OPTION}(?:(?:,? (?i:or) | ?[/|] ?|, ){_OPTION}){{1,50}}+")
"""Words in a row, as in `yes/no`, `GO, STOP` and `red, green or blue`."""
_CHOICE = re.compile(r"[/|]| (?i:or) |[A-Z]{2}\W++[A-Z]{2}")
"""Commas alone would make options of "Paris, France"."""
_MOST_FORMS = 20

_OBSERVATION = re.compile(r"\s*+Observation(?: \d++)?:", re.IGNORECASE)
_CALL = re.compile(r"^(?:Action(?: \w++)?: \S.*+|[\w.]++\(.*\))\s*+\Z", re.MULTILINE)


class AnswerForm:
    """Recognises a sentence that says how to answer, by the exact words that replies used."""

    def __init__(self, replies: Iterable[str], outcomes: Iterable[str]) -> None:
        self._answers: set[str] = set()
        forms: list[frozenset[str]] = []
        for reply in replies:
            opening = _FIRST_WORD.match(reply)
            if opening and (opening[1].isupper() or opening[2] is not None):
                self._answers.add(opening[1].casefold())
            fields = embedded(reply.strip().strip("`").removeprefix("json").strip())
            if isinstance(fields, dict) and fields:
                forms.append(frozenset(f'"{key}"' for key in fields))
            elif marker := MARKER.match(reply):
                forms.append(frozenset([marker[0]]))
        for outcome in outcomes:
            if outcome.startswith("choice:"):
                forms.append(frozenset(map(str.strip, outcome.removeprefix("choice:").split(","))))
        self._forms = [
            [re.compile(rf"(?<![a-z]){re.escape(word.casefold())}(?![a-z])") for word in words]
            for words in list(dict.fromkeys(forms))[-_MOST_FORMS:]
        ]

    def is_in(self, said: str) -> bool:
        """Whether it offers a reply's first word as an option, or names every choice or field."""
        folded = said.casefold()
        if any(all(word.search(folded) for word in words) for words in self._forms):
            return True
        # Looking for an answer's word is far quicker than looking for a row of options.
        rows = _OPTIONS.findall(said) if self._has_answer(said) else []
        return any(_CHOICE.search(row) and self._has_answer(row) for row in rows)

    def _has_answer(self, said: str) -> bool:
        return not self._answers.isdisjoint(re.findall(r"\w+", said.casefold()))


def observation_in(text: str, previous: str, template: str) -> Stretch | None:
    """What a program observed, if that is what it sent as this user's message.

    `previous` is the reply before it, and `template` is the conversation's first user message.
    """
    at = trimmed(text, 0, len(text))
    if literal := _OBSERVATION.match(text):
        return trimmed(text, literal.end(), at[1])
    label = LABEL.match(text, *at)
    body = trimmed(text, label.end(), at[1]) if label else at
    if not size(at) or text[at[0] : at[0] + 8] == template.lstrip()[:8]:
        return None
    if _CALL.search(previous[-2000:]):
        return body
    framed = label or text[at[0]] + text[at[1] - 1] in ("<>", "{}", "[]")
    if not (framed and previous.rstrip().endswith(("```", "}", ">"))):
        return None
    tags = (each.kind for each in tagged(text))
    asks = ENDS_ASKING.search(text, *at) or by_label(text, [at]) or any(map(ASKING.fullmatch, tags))
    return None if asks else body
