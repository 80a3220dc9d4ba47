"""Reading which of a few decision words a reply chose, by its form and not by its meaning.

A word inside a sentence may be negated, quoted or conditional, in any language, and a label may
say that it was rejected. So a word is read only where it stands by itself or fills one of `FIELDS`.
Every other reply is left unread, as None.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from vrcli.reading.sentences import split_prose
from vrcli.words import is_unspaced

FIELDS = ("answer", "decision", "result", "verdict")
"""The labels, headings, keys and tags of a plain form. `final` may come before one."""

_EMPHASIS = re.compile(r"[*`\u2705\u2713\u2714\ufe0f\ufeff]|(?<!\w)_++|(?<!_)_++(?!\w)")
_FENCE = re.compile(r"^ *```\w* *$", re.MULTILINE)
_ELEMENT = re.compile(
    r"(?:^|(?<=[>.\u3002])) ?<([\w:-]++)[^<>]*+>([^<>]*+)</\1>(?= *+(?:<|$))", re.M
)
_BOXED = re.compile(r"\\boxed\{(?:\\text\{)?([^{}]*+)\}")
_ROW = re.compile(r"^\|([^|\n]*+)\|([^|\n]*+)\|$", re.MULTILINE)
_FIELD = re.compile(rf"(?:final[ _-]?)?(?:{'|'.join(FIELDS)})", re.IGNORECASE)
_OPEN, _CLOSE = r"[\[\"\u201c\u00ab\u300c\u3010\u00a1]?", r"[\]\"\u201d\u00bb\u300d\u3011]?"
_STOP = re.compile(r"(?: ?!+|[.\u3002\u0964])?[\"\u201d]?")
_REASON = re.compile(r"(?:(?P<pause>[,;\u060c])| ?[\u2013\u2014]+| --?(?= )) ?(?P<clause>[^,]*+)")
_WORD_BEFORE = re.compile(r"\w ?\Z")
_REACH = 200
"""How many characters before a word its label may be."""


class _Stated(NamedTuple):
    """An option in a plain form."""

    option: str
    firm: bool
    """It stands even if another option is an ordinary word, as in "YES. There is no fee."."""


class _ReplySentence(NamedTuple):
    text: str = ""
    heading: bool = False


class Choices:
    """Reads one of `options` from a reply."""

    def __init__(self, options: Sequence[str]) -> None:
        self._options = {_plain(option).casefold(): option for option in options}
        self._spaced = {_spaced(key): option for key, option in self._options.items()}
        longest_first = sorted(filter(None, map(_plain, options)), key=len, reverse=True)
        self._opening = re.compile(rf"{_OPEN}({_either(longest_first)}){_CLOSE}", re.IGNORECASE)
        # The start of a longer word stands for its other forms, such as "denied".
        stems = (_spaced(word[: max(3, len(word) - 2)]) for word in longest_first if len(word) > 3)
        self._mention = re.compile(
            rf"(?:(?<!\w)|(?!\w))(?:({_either(map(_spaced, longest_first))})(?:(?!\w)|(?<!\w))"
            rf"|(?:{_either(stems)})\w*+)",
            re.IGNORECASE,
        )

    def read(self, reply: str) -> str | None:
        """Return the option that the reply plainly takes, or None."""
        text = _plain(_FENCE.sub("", reply.replace("\r", "")))
        fields = _json_fields(text)
        if fields is None:
            tagged = (value for tag, value in _ELEMENT.findall(text) if _is_field(tag))
            marked = self._in_values([*tagged, *_BOXED.findall(text)])
            stated = [*marked, *self._in_prose(_ELEMENT.sub("\n", text))]
        elif any(value is False for value in fields.values()):
            return None  # {"decision": "REFUND", "allowed": false}
        else:
            texts = {key: _plain(value) for key, value in fields.items() if isinstance(value, str)}
            stated = list(self._in_values(texts[key] for key in texts if _is_field(key)))
            text = "\n".join(texts.values())
        if len({each.option for each in stated}) != 1:
            return None
        option, firm = stated[0].option, any(each.firm for each in stated)
        return None if self._disputed(option, text, firm=firm) else option

    def _disputed(self, option: str, text: str, *, firm: bool) -> bool:
        """Whether the reply has another option too, in a way that may take this one back.

        A firm one withstands only an option in small letters, inside a clause that has no label.
        """
        for line in text.splitlines():
            for mention in self._mention.finditer(_spaced(line)):
                before = mention.string[max(0, mention.start() - _REACH) : mention.start()]
                clause = "".join(split_prose(before)[-1:])
                inside = _WORD_BEFORE.search(before) and ":" not in clause
                ordinary = firm and inside and not _capitals(mention[0])
                if not (ordinary or self._is(option, mention)):
                    return True
        return False

    def _is(self, option: str, mention: re.Match[str]) -> bool:
        """Whether a mention is of this option, or can only be another form of it."""
        if mention[1]:
            return self._spaced.get(mention[1].casefold()) == option
        start = mention[0].casefold()[:3]
        return [each for key, each in self._spaced.items() if key[:3] == start] == [option]

    def _in_values(self, values: Iterable[str]) -> Iterator[_Stated]:
        """The options that open a JSON string or an element."""
        for value in values:
            first = "".join(split_prose(value)[:1])
            if found := self._opens(first):
                option, word, alone = found
                if _capitals(word) or word == value.strip():
                    yield _Stated(option, firm=alone and _capitals(word))

    def _in_prose(self, text: str) -> Iterator[_Stated]:
        """The options that open or close the reply, or follow a field's heading or label."""
        lines = _ROW.sub(lambda row: f"{row[1].strip()}: {row[2].strip()}", text).splitlines()
        sentences = [
            _ReplySentence(text, line.startswith("#"))
            for line in map(str.strip, lines)
            for text in split_prose(line.lstrip("# "))
        ]
        padded = [_ReplySentence(), *sentences, _ReplySentence()]
        for before, sentence, after in zip(padded, sentences, padded[2:], strict=False):
            if before.text.endswith(("?", "\u061f")):
                continue  # It answers the reply's own question.
            label, _, value = sentence.text.partition(":")
            if found := self._opens(sentence.text):
                if not _is_title(sentence.text, found[1], after.text):
                    yield from _by_its_place(*found, before, sentence.heading, last=not after.text)
            elif _is_field(label) and (found := self._opens(value.lstrip())):
                option, word, alone = found
                if alone or _capitals(word):
                    yield _Stated(option, firm=False)

    def _opens(self, sentence: str) -> tuple[str, str, bool] | None:
        """The option that a sentence opens with, as it is written, and whether that is all."""
        match = self._opening.match(sentence)
        option = self._options.get(match[1].casefold()) if match else None
        if not match or not option or sentence.endswith(("?", "\u061f")):
            return None
        alone = bool(_STOP.fullmatch(sentence, match.end()))
        return (option, match[1], alone) if alone or _is_reason(sentence[match.end() :]) else None


def _is_title(sentence: str, word: str, after: str) -> bool:
    """The heading "Refund" is a title, "REFUND" over "Denied" a field, and "No. 4412" a number."""
    if not after:
        return False
    loud = _capitals(word)
    title = sentence == word and (not loud or len(after.split()) == 1)
    numbered = word.isdigit() or (not loud and after[0].isdigit())
    return (title and word.lower() != word.upper()) or numbered


def _by_its_place(
    option: str, word: str, alone: bool, before: _ReplySentence, heading: bool, *, last: bool
) -> Iterator[_Stated]:
    """The option that opens a sentence, if that is first, last or under a field's heading."""
    loud, labelled = _capitals(word), _is_field(before.text.removesuffix(":"))
    ended = before.text.endswith((".", "!", "\u3002", "\u0964")) and not before.heading
    if not before.text or (labelled and before.heading and loud):
        yield _Stated(option, firm=loud or (alone and not heading))
    elif alone and last and (labelled or ended):
        yield _Stated(option, firm=loud and ended)


def _plain(text: str) -> str:
    """The text without emphasis, runs of spaces or full-width forms."""
    return re.sub(r"[^\S\n]+", " ", _EMPHASIS.sub("", unicodedata.normalize("NFKC", text))).strip()


def _either(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, words)) or "(?!)"


def _is_unspaced(character: str) -> bool:
    """Korean has spaces, but none need follow a word."""
    return is_unspaced(character) or "\uac00" <= character <= "\ud7af"


def _spaced(text: str) -> str:
    """The text with each character of an unspaced script as a word of its own."""
    apart = {ord(each): f" {each} " for each in set(text) if _is_unspaced(each)}
    return " ".join(text.translate(apart).split()) if apart else text


def _capitals(word: str) -> bool:
    """True also in a script that has no small letters."""
    return word == word.upper()


def _is_field(name: str) -> bool:
    return bool(_FIELD.fullmatch(name.strip()))


def _is_reason(rest: str) -> bool:
    """Whether a clause of some length follows, unlike in "REFUND - denied"."""
    if not (match := _REASON.match(rest)):
        return False
    clause, words = match["clause"], 2 if match["pause"] else 3
    # Two characters of a script without spaces are about a word.
    return len(clause.split()) >= words or sum(map(_is_unspaced, clause[: 2 * words])) == 2 * words


def _json_fields(text: str) -> dict[str, Any] | None:
    """The fields of a reply that is one JSON object, inside any wrappers that are fields."""
    try:
        value = json.loads(text, strict=False) if text.startswith(("{", "[{")) else None
    except (ValueError, RecursionError):
        return None
    if value is None:
        return None
    key = FIELDS[0]
    while isinstance(value, dict | list) and len(value) == 1 and _is_field(key):
        key, value = next(iter(value.items())) if isinstance(value, dict) else (key, value[0])
    return value if isinstance(value, dict) and _is_field(key) else {key: value}
