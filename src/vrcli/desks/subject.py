"""Who or what a message is about. Rules read plain forms; the rest is for a model or the user."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from vrcli.desks.days import Span, day_spans
from vrcli.desks.desk import Desk, Subject
from vrcli.errors import unknown
from vrcli.words import COMMON

# One letter, as in "I'm", is not a name.
_CAPITAL = r"(?!I\b)(?:(?:Mt|St)\.|[A-Z\u00c0-\u00de][\w'\u2019&-]*)"
_MORE = rf"(?:(?:[,:]| of(?: the)?| de| del| la)? {_CAPITAL})*"
_REST_OF_NAME = re.compile(_MORE)
_NAME = re.compile(rf"(?<=[\w,] ){_CAPITAL}{_MORE}")
_QUOTED = re.compile(
    r"[\"\u201c]([^\"\u201c\u201d\n]{1,100})[\"\u201d]|(?<!\w)'([^'\n]{1,100})'(?!\w)"
)
_ABOUT = rf"(?i:\b(?:what|how) about(?: the)?) ({_CAPITAL})"
YEAR = r"(?:18|19|20)\d\d"
_QUALIFIER = re.compile(rf" \({YEAR}\)$")
MOST_CHOICES = 6


class SubjectReading(NamedTuple):
    """What the rules make of a message."""

    change: Literal["none", "first", "same", "switch", "unsure", "unclear"]
    """`unsure` is for a model to settle, where there is one. Only the user settles `unclear`."""
    subject: str = ""
    """With `unsure` and `unclear`, the subject stays what it was."""
    choices: tuple[str, ...] = ()
    named: bool = False
    """The message itself said what it is about."""
    assumed: bool = False
    """With `same`: it has words that may be a name, so only a model that reads it may go on."""


def _key(name: str) -> str:
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFC", name).casefold()))


def holds(text: str, name: str) -> bool:
    """Whether a name is in a text as whole words, in any letter case."""
    return f" {_key(name)} " in f" {_key(text)} "


def known_as(spec: Subject, name: str) -> list[str]:
    """The known subjects that a name can mean."""
    key = _key(name)
    exact = [known for known in spec.known if _key(known) == key]
    return exact or [known for known, others in spec.known.items() if key in map(_key, others)]


def one_meaning(spec: Subject, name: str) -> str:
    """The known subject that a name means, or the name itself unless there is exactly one."""
    meanings = known_as(spec, fiction_in(spec, name) or name)
    return meanings[0] if len(meanings) == 1 else name


def is_same(spec: Subject, name: str, subject: str) -> bool:
    """Whether a name holds nothing but the words of a subject's spellings and its kind."""
    if meanings := known_as(spec, name):
        return any(_covers(meaning, subject) for meaning in meanings)
    words, kind = set(_key(name).split()), set(_key(spec.kind).split())
    spellings = _key(" ".join([subject, *spec.known.get(subject, ())]))
    return bool(words - kind) and words - kind <= set(spellings.split())


def fiction_in(spec: Subject, name: str) -> str:
    """The fictional subject that a name holds, whatever a model has put around it."""
    for known in spec.fictional:
        if any(holds(name, each) for each in (known, *spec.known[known])):
            return known
    return ""


def abbreviates(ticker: str, name: str) -> bool:
    """Whether capitals are the name's own letters in order, as IMGW is of Imaginary Widgets."""
    letters = iter(name.upper())
    return ticker[:1] == name[:1] and all(letter in letters for letter in ticker)


def stand_in_for(stand_ins: Mapping[str, str], subject: str, year: object = None) -> str:
    """One for "Dune (2021)" serves "Dune" too, but not the Dune of another year."""
    asked = f"{subject} ({year})" if year and not subject.endswith(f"({year})") else subject
    return next((text for name, text in stand_ins.items() if _covers(asked, name)), "")


def _covers(name: str, other: str) -> bool:
    return _key(name) in (_key(other), _key(_QUALIFIER.sub("", other)))


def year_beside(name: str, question: str) -> int | None:
    """The year that is written beside a name, which tells a film from its remake."""
    if not re.search(YEAR, question):
        return None
    words = re.escape(name)
    after = rf"{words}\W? ?(?:\(({YEAR})\)|from ({YEAR})\b)"
    match = re.search(rf"(?i){after}|\bthe ({YEAR}) \W?{words}", question)
    return int(match[match.lastindex or 0]) if match else None


def read_subject(desk: Desk, question: str, current: str, given: str = "") -> SubjectReading:
    """What `question` is about. `given` is the user's own word on that, and settles it."""
    spec = desk.subject
    if spec is None:
        return SubjectReading("none")
    if given:
        if spec.only_known and not known_as(spec, given):
            raise unknown(spec.kind, given, spec.known)
        return _settled(spec, [given], current)
    message = _Wording(desk, spec, question)
    named, others = message.named(), message.capitalised()
    if named:
        reading = _settled(spec, named, current)
        doubted = spec.only_known and (message.has_half_a_name() or not _all_known(spec, others))
        if doubted and reading.change != "unclear":
            return SubjectReading("unsure", current, (reading.subject,))
        return reading
    return _unnamed(desk, spec, message, others, current)


def _unnamed(
    desk: Desk, spec: Subject, message: "_Wording", others: list[str], current: str
) -> SubjectReading:
    """A message that names no subject outright. `others` are its phrases with capitals."""
    longer = message.with_opening_word()
    if not current:
        if longer and not spec.only_known:
            return SubjectReading("none", "", _some([*longer, *others]))
        return _settled(spec, others, "") if others or spec.only_known else SubjectReading("none")
    # These may be a subject, or a companion, or no name at all: too weak to switch on.
    rivals = [name for name in others or message.uncased() if not is_same(spec, name, current)]
    rivals = [*longer, *rivals] if rivals else []
    if rivals or desk.confirms:
        choices = spec.known if spec.only_known else rivals
        return SubjectReading("unsure", current, _some([current, *choices]))
    if not message.may_hide_a_name(current):
        return SubjectReading("same", current)
    return SubjectReading("same", current, _some([current, *message.bare()]), assumed=True)


def _settled(spec: Subject, names: Sequence[str], current: str) -> SubjectReading:
    found: dict[str, str] = {}
    for name in names:
        meanings = known_as(spec, name) or [name]
        # "Sam" is the Sam already under discussion, and "Dune" the same year's.
        same = current and any(_covers(meaning, current) for meaning in meanings)
        for meaning in [current] if same else meanings:
            found.setdefault(_key(meaning), meaning)
    choices = _some(found.values())
    if spec.only_known and not (names and _all_known(spec, names)):
        return SubjectReading("unclear", current, _some(spec.known))
    if len(choices) > 1:
        return SubjectReading("unclear", current, choices)
    if choices == (current,):
        return SubjectReading("same", current, named=True)
    return SubjectReading("switch" if current else "first", choices[0], named=True)


def _all_known(spec: Subject, names: Iterable[str]) -> bool:
    return all(known_as(spec, name) for name in names)


def _some(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))[:MOST_CHOICES]


class _Wording:
    """The names in one message, by how plainly each is written."""

    def __init__(self, desk: Desk, spec: Subject, text: str) -> None:
        self._desk, self._spec, self._text = desk, spec, text
        decisions = (re.finditer(rf"\b{re.escape(word)}\b", text) for word in desk.decisions)
        self._not_names = day_spans(text) + [m.span() for found in decisions for m in found]

    def named(self) -> list[str]:
        """The subjects that it names outright: in quotes, from the list or by a pattern."""
        spec, text = self._spec, self._text
        quoted = [(double or single).strip(" ,.?!") for double, single in _QUOTED.findall(text)]
        # Where every subject is listed, other words in quotes are only a quotation.
        if spec.only_known or not quoted:
            spans = [(start, self._cut(stop, stop)[1]) for start, stop in self._listed()]
            spans += [self._cut(*span) for span in self._slots()]
            quoted = self._texts(spans)
        years = ((name, year_beside(name, text)) for name in quoted if name)
        return [f"{name} ({year})" if year else name for name, year in years]

    def capitalised(self) -> list[str]:
        """The phrases with capitals that do not merely begin a sentence."""
        return self._texts(self._cut(*match.span()) for match in _NAME.finditer(self._text))

    def with_opening_word(self) -> list[str]:
        """The names that may begin with their sentence: "Half Dome?", but "Try Yosemite"."""
        found = []
        for name in _NAME.finditer(self._text):
            start, stop = self._cut(*name.span())
            word = re.search(rf"(?:^|[.!?]\s)\s*({_CAPITAL}) \Z", self._text[:start])
            if word and start < stop and self._strange(word[1]):
                found.append((word.start(1), stop))
        return self._texts(found)

    def may_hide_a_name(self, current: str) -> bool:
        """Whether it has a strange word where letter case cannot show that it is no name.

        That is at the start of a sentence, or anywhere in a message without capitals.
        """
        text = self._text
        for start, stop in self._not_names:
            text = text[:start] + " " * (stop - start) + text[stop:]
        if self._text != self._text.lower():
            text = " ".join(re.findall(r"(?:^|[.!?]\s)\W*(\w+)", text))
        return any(not holds(current, word) for word in self._strange(text))

    def bare(self) -> list[str]:
        """The whole message, if it is only a few words that may all be a name: "Yosemite?"."""
        said = _key(self._text).split()
        is_name = len(said) <= 3 and not self._not_names and self._strange(self._text) == said
        return [self._text.strip(" .?!")] if is_name else []

    def _strange(self, text: str) -> list[str]:
        """The words that neither the desk nor every other sentence uses."""
        usual = COMMON | self._own_words
        return [word for word in _key(text).split() if word not in usual and not word.isdigit()]

    def uncased(self) -> list[str]:
        """What the desk's patterns would take for a subject, had it been typed with a capital."""
        found = self._texts(self._cut(*span) for span in self._slots(re.IGNORECASE))
        return [name for name in found if not set(_key(name).split()) <= self._own_words]

    @cached_property
    def _own_words(self) -> set[str]:
        """What the desk itself writes as ordinary words, and so are not names here."""
        desk = self._desk
        said = (desk.instructions, *desk.starters, *(spec.description for spec in desk.source))
        return {
            word for text in said for word in _key(_NAME.sub("", _QUOTED.sub("", text))).split()
        }

    def has_half_a_name(self) -> bool:
        """Whether a part of a name, typed in lower case, may be another's: `sam jones`."""
        text, own, spans = self._text, self._own_words, self._listed()
        for start, stop in spans:
            part = text[start:stop]
            if not part.islower() or any(
                a <= start and stop <= b for a, b in spans - {(start, stop)}
            ):
                continue
            for words in (_key(known).split() for known in known_as(self._spec, part)):
                after = re.match(r" (\w+)", text[stop:]) if part in words[:-1] else None
                before = re.search(r"(\w+) \Z", text[:start]) if part in words[1:] else None
                if any(match and match[1] not in own for match in (after, before)):
                    return True
        return False

    def _listed(self) -> set[Span]:
        names = (name for known, others in self._spec.known.items() for name in (known, *others))
        # Compiling a pattern for each of a long list of subjects would take most of a turn.
        said = f" {_key(self._text)} "
        names = (name for name in names if f" {_key(name)} " in said)
        patterns = (r"(?i)(?<!\w)" + r"\W+".join(_key(n).split()) + r"(?!\w)" for n in names)
        return {match.span() for each in patterns for match in re.finditer(each, self._text)}

    def _slots(self, flags: int = 0) -> Iterator[Span]:
        about = [_ABOUT] if "about" in self._text.lower() else []  # It is slow to compile.
        for pattern in (*self._spec.patterns, *about):
            yield from (m.span(1) for m in re.finditer(pattern, self._text, flags) if m[1])

    def _cut(self, start: int, stop: int) -> Span:
        """With the rest of the name, as in "Mission Peak, Montana", and short of any day."""
        rest = _REST_OF_NAME.match(self._text, stop)
        stop = rest.end() if rest else stop
        ends = (max(a, start) for a, b in self._not_names if a < stop and b > start)
        return start, min(ends, default=stop)

    def _texts(self, spans: Iterable[Span]) -> list[str]:
        names, done = [], 0
        for start, stop in sorted(spans, key=lambda span: (span[0], -span[1])):
            name = re.sub(r"['\u2019]s$", "", self._text[start:stop].strip(" ,:"))
            if start >= done and name:
                names.append(name)
                done = stop
        return names


def clarification(spec: Subject, choices: Sequence[str]) -> str:
    """The question that the desk puts to the user."""
    options = f": {' or '.join(choices)}" if len(choices) > 1 else ""
    how = "Name one" if spec.only_known else "Put it in quotes"
    if len(choices) == 1:
        options, how = f": {choices[0]} or another", "Name them in full" if spec.only_known else how
    return f"Which {spec.kind} do you mean{options}? {how}, or give --subject."
