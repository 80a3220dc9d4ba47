"""Reading which of a few decision words a reply chose, by its form and not by its meaning.

A word inside a sentence may be negated, quoted or conditional, in any language. So a word is read
only where it stands by itself, and every other reply is left unread, as None.
"""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Folding the case of so wide a class changes nothing, and is slow to compile.
_LETTER = rf"(?-i:[^\W{_UNSPACED}])"
_EMPHASIS = re.compile(r"[*`\u2705\u2713\u2714\ufe0f\ufeff]|(?<!\w)_++|(?<!_)_++(?!\w)")
_FENCE = re.compile(r"^ *```\w* *$", re.MULTILINE)
_ELEMENT = re.compile(
    r"(?:^|(?<=[>.\u3002])) ?<([\w:-]++)[^<>]*+>([^<>]*+)</\1>(?= *+(?:<|$))", re.M
)
_BOXED = re.compile(r"\\boxed\{(?:\\text\{)?([^{}]*+)\}")
_ROW = re.compile(r"^\|([^|\n]*+)\|([^|\n]*+)\|$", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?\u061f\u0964]) |(?<=\u3002)|(?<=[!?])(?=[^\x00-\x7f])")
_LABEL = re.compile(r"(\w[\w'-]*+(?: \w[\w'-]*+)?) ?: ?")
_OPEN, _CLOSE = r"[\[\"\u201c\u00ab\u300c\u3010\u00a1]?", r"[\]\"\u201d\u00bb\u300d\u3011]?"
_STOP = re.compile(r"(?: ?!+|[.\u3002\u0964])?[\"\u201d]?")
# A reason has some length: "REFUND - denied" and "Refund, however, is ..." give none.
_REASON = re.compile(
    rf"(?:[,;\u060c] ?(?:[^\s,]++ [^\s,]|[{_UNSPACED}]{{4}})"
    rf"|(?: ?[\u2013\u2014]+ ?| --? )(?:(?:[^\s,]++ ){{2}}[^\s,]|[{_UNSPACED}]{{6}}))"
)
# Chinese has no capitals or spaces to set a word apart, and its bare "I/we" and a verb is plain,
# since a negation has to come between them. One later in the reply may still take it back.
_CHINESE_SPEAKER = re.compile("我们|我們|我")
_CHINESE_DOUBT = re.compile("[不没沒无無未非否难難但却卻吗嗎如若?]")


class _Stated(NamedTuple):
    """An option in a plain form."""

    option: str
    firm: bool
    """It stands even if the reply uses another option as an ordinary word: "YES. No fee."."""


class Choices:
    """Reads one of `options` from a reply."""

    def __init__(self, options: Sequence[str]) -> None:
        self._options = {_plain(option).casefold(): option for option in options}
        longest_first = sorted(filter(None, map(_plain, options)), key=len, reverse=True)
        either = "|".join(map(re.escape, longest_first)) or "(?!)"
        self._opening = re.compile(rf"{_OPEN}({either}){_CLOSE}", re.IGNORECASE)
        # The start of a longer word stands for its other forms, such as "denied".
        stems = "|".join(
            rf"{re.escape(word[: max(3, len(word) - 2)])}{_LETTER}*+"
            for word in longest_first
            if len(word) > 3
        )
        self._mention = re.compile(
            rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"
            rf"(?:({either})(?:(?!{_LETTER})|(?<!{_LETTER}))|{stems or '(?!)'})",
            re.IGNORECASE,
        )

    def read(self, reply: str) -> str | None:
        """Return the option that the reply plainly takes, or None."""
        text = _plain(_FENCE.sub("", reply.replace("\r", "")))
        values = _json_values(text)
        if values is None:
            marked = [match[2] for match in _ELEMENT.finditer(text)] + _BOXED.findall(text)
            stated = [*self._in_values(marked), *self._in_prose(_ELEMENT.sub("\n", text))]
        elif any(value is False for value in values):
            return None  # {"action": "REFUND", "allowed": false}
        else:
            texts = [_plain(value) for value in values if isinstance(value, str)]
            stated, text = list(self._in_values(texts)), "\n".join(texts)
        if len({each.option for each in stated}) != 1:
            return None
        option, firm = stated[0].option, any(each.firm for each in stated)
        rivals = (match[0] for match in self._mention.finditer(text) if not self._is(option, match))
        return None if any(not firm or _capitals(rival) for rival in rivals) else option

    def _is(self, option: str, mention: re.Match[str]) -> bool:
        """Whether a mention is of this option, or can only be another form of it."""
        if mention[1]:
            return self._options.get(mention[1].casefold()) == option
        start = mention[0].casefold()[:3]
        return [each for key, each in self._options.items() if key[:3] == start] == [option]

    def _in_values(self, values: Sequence[str]) -> Iterator[_Stated]:
        """The options that open a JSON string or an element."""
        for value in values:
            first = _SENTENCE_END.split(value.strip().partition("\n")[0], maxsplit=1)[0]
            if found := self._opens(first):
                option, word, alone = found
                if _capitals(word) or word == value.strip():
                    yield _Stated(option, firm=alone and _capitals(word))

    def _in_prose(self, text: str) -> Iterator[_Stated]:
        """The options that open or close the reply, or follow a heading or a short label."""
        lines = _ROW.sub(lambda row: f"{row[1].strip()}: {row[2].strip()}", text).splitlines()
        sentences = [
            (sentence, line.startswith("#"))
            for line in map(str.strip, lines)
            for sentence in _SENTENCE_END.split(line.lstrip("# "))
            if re.search(r"\w", sentence)
        ]
        fields = sum(bool(re.fullmatch(r"[^:]+: ?\w+\.?", each)) for each, _ in sentences)
        for at, (sentence, heading) in enumerate(sentences):
            before, under_heading = sentences[at - 1] if at else ("", False)
            after = sentences[at + 1][0] if at + 1 < len(sentences) else ""
            if before.endswith(("?", "\u061f")):
                continue  # It answers the reply's own question.
            if found := self._opens(sentence):
                option, word, alone = found
                loud = _capitals(word)
                # "## Refund" is a title, "REFUND" over "Denied" a field, and "No. 4412" a number.
                title = sentence == word and after and (not loud or len(after.split()) == 1)
                if (title and word.lower() != word.upper()) or (word.isdigit() and after):
                    continue
                if not loud and after[:1].isdigit():
                    continue
                if not at or (under_heading and loud):
                    yield _Stated(option, firm=loud or (alone and not heading))
                elif alone and not after and _ends_plainly(before):
                    yield _Stated(option, firm=loud and not before.endswith(":"))
            elif (label := _LABEL.match(sentence)) and (
                found := self._opens(sentence[label.end() :])
            ):
                option, word, alone = found
                # Among several one-word fields, nothing says which is the decision.
                if _capitals(word) or (alone and fields == 1 and " " not in label[1]):
                    yield _Stated(option, firm=False)
            elif not at and (speaker := _CHINESE_SPEAKER.match(sentence)):
                verb = self._opening.match(sentence, speaker.end())
                taken = self._options.get(verb[1].casefold()) if verb else None
                if verb and taken and not _CHINESE_DOUBT.search(text.replace(verb[1], "")):
                    yield _Stated(taken, firm=False)

    def _opens(self, sentence: str) -> tuple[str, str, bool] | None:
        """The option that a sentence opens with, as it is written, and whether that is all."""
        match = self._opening.match(sentence)
        option = self._options.get(match[1].casefold()) if match else None
        if not match or not option or sentence.endswith(("?", "\u061f")):
            return None
        alone = bool(_STOP.fullmatch(sentence, match.end()))
        return (option, match[1], alone) if alone or _REASON.match(sentence, match.end()) else None


def _plain(text: str) -> str:
    """The text without emphasis, runs of spaces or full-width forms."""
    return re.sub(r"[^\S\n]+", " ", _EMPHASIS.sub("", unicodedata.normalize("NFKC", text))).strip()


def _capitals(word: str) -> bool:
    """True also in a script that has no small letters."""
    return word == word.upper()


def _ends_plainly(sentence: str) -> bool:
    """Whether a word that comes next stands alone: after a full stop or a short label."""
    return sentence.endswith((".", "!", "\u3002", "\u0964")) or bool(_LABEL.fullmatch(sentence))


def _json_values(text: str) -> list[Any] | None:
    """The values of a reply that is one JSON object, inside any wrappers of a single field."""
    try:
        value = json.loads(text, strict=False) if text.startswith(("{", "[{")) else None
    except (ValueError, RecursionError):
        return None
    if value is None:
        return None
    values = [value]
    while len(values) == 1 and isinstance(values[0], dict | list):
        values = list(values[0].values() if isinstance(values[0], dict) else values[0])
    return values
