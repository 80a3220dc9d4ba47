"""Which day a message means. No clock is read: a source supplies its own "today".

dateutil reads the dates and does the arithmetic. Only plain forms are taken
from a sentence, and anything else that looks like a time is asked about.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple

from dateutil.relativedelta import MO, SA, relativedelta

from vrcli.desks.sources.base import Unclear

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
"""In English, whatever the locale."""
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August", "September"),
    *("October", "November", "December"),
)
SATURDAY = 5
Span = tuple[int, int]


class Day(NamedTuple):
    """A day as it was named, before a calendar is at hand."""

    words: str
    steps: tuple[relativedelta, ...] = ()
    """What leads from today to it."""
    weekday: int | None = None
    written: tuple[int | None, int | None, int] | None = None
    """The year, month and day of a date, as far as they were given."""
    weekend: bool = False
    """Either day of the weekend would do."""

    def on(self, today: date) -> date:
        """The date that is meant by someone for whom it is `today`."""
        if self.written is None:
            if self.weekend and len(self.steps) == 1 and today.weekday() > SATURDAY:
                return today
            for step in self.steps:
                today += step
            return today
        year, month, day = self.written
        for ahead in range(1 if year else 8 * 12):
            found = today + relativedelta(months=ahead) + relativedelta(year=year, month=month)
            with suppress(ValueError):
                if (found := found.replace(day=day)) >= today or year:
                    return found
        raise _unclear(self.words, "is not a real date")


USUAL_DAY = Day("", (relativedelta(weekday=SA),), SATURDAY)
"""What is taken when nobody has named a day."""


def _unclear(words: str, why: str = "was not understood") -> Unclear:
    ask = f"Which day do you mean by {words!r}? Give a weekday, or a date such as Jan 5."
    return Unclear(f"the day {words!r} {why}; give a weekday or YYYY-MM-DD", words, ask)


def _date(match: re.Match[str]) -> Day:
    from dateutil.parser import parse  # It is slow to import, and most messages have no date.

    words = match[0]
    # What two defaults disagree on was not written. Both are leap years, and long months.
    defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)
    orders = (False,) if words[:4].isdigit() else (False, True)
    readings = set()
    for dayfirst in orders:
        with suppress(ValueError, OverflowError):
            a, b = (parse(match["date"], default=each, dayfirst=dayfirst) for each in defaults)
            year, month = (x if x == y else None for x, y in ((a.year, b.year), (a.month, b.month)))
            if a.day == b.day and 1900 < a.year < 3000:
                readings.add((year, month, a.day))
    if not readings:
        raise _unclear(words, "is not a real date")
    if len(readings) > 1:
        raise _unclear(words, "could be either of two dates")
    return Day(words, written=readings.pop())


def _ahead(days: int) -> Callable[[re.Match[str]], Day]:
    return lambda match: Day(match[0], (relativedelta(days=days),))


def _counted(match: re.Match[str]) -> Day:
    count = match["count"].lower()
    days = int(count) if count.isdigit() else _COUNTS.index(count) + 1
    return _ahead(days * (7 if match["unit"].lower() == "week" else 1))(match)


def _weekday_number(name: str) -> int:
    return next(at for at, day in enumerate(WEEKDAYS) if re.match(day[:3], name, re.IGNORECASE))


def _weekday(*first: relativedelta) -> Callable[[re.Match[str]], Day]:
    def read(match: re.Match[str]) -> Day:
        name = match.groupdict().get("name")
        number = _weekday_number(name) if name else SATURDAY
        return Day(match[0], (*first, relativedelta(weekday=number)), number, weekend=not name)

    return read


def _refused(match: re.Match[str]) -> Day:
    raise _unclear(match[0])


_COUNTS = ("a", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNT = rf"(?P<count>[0-9]{{1,3}}|{'|'.join(_COUNTS)}) (?P<unit>day|week)s?"
_MONTH = "(?:{})".format("|".join([*_MONTHS, "Sept", *(name[:3] for name in _MONTHS)]))
_FULL = "|".join(WEEKDAYS)
_SHORT = "|".join(name[:size] for name in WEEKDAYS for size in (5, 4, 3))
_NAME = rf"(?P<name>{_FULL}|{_SHORT})s?"
_NTH = r"[0-9]{1,2}(?:st|nd|rd|th)"
_YEAR = r"(?:,? [0-9]{4})?"
_HOUR = r"(?:morning|afternoon|evening|night)"
_ENDS = r"(?= *(?:[^\w\s]|$))"
_NEXT_WEEK = relativedelta(days=1, weekday=MO)
# Longer forms come first, since each consumes the words that it reads.
_FORMS: list[tuple[str, Callable[[re.Match[str]], Day]]] = [
    (r"(?P<date>[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2})(?:t[0-9][0-9:.+z-]*)?", _date),
    (rf"(?P<date>{_MONTH}\.? ?(?:{_NTH}|[0-9]{{1,2}}){_YEAR})", _date),
    (rf"(?:the )?(?P<date>(?:{_NTH}|[0-9]{{1,2}}) ?(?:of )?{_MONTH}{_YEAR})", _date),
    (r"(?P<date>[0-9]{1,2}(?:/[0-9]{1,2}|([/.-])[0-9]{1,2}\2[0-9]{2,4}))(?!/)", _date),
    (rf"the (?P<date>{_NTH}){_ENDS}", _date),
    (r"(?:the )?day after tomorrow", _ahead(2)),
    (rf"{_COUNT} from (?:now|today)", _counted),
    (rf"in {_COUNT}", _counted),
    # A day that is counted from another, or picked out of several, is not that day.
    (rf"(?:last|previous|following|before|after|from) (?:next )?(?:{_FULL}|weekend)", _refused),
    (rf"(?:{_FULL}|weekend) (?:after|before) (?:next|that|this)|from tomorrow", _refused),
    (r"tom+or+ow|tmrw?", _ahead(1)),
    (rf"today|tonight|right now|^now$|this {_HOUR}", _ahead(0)),
    (rf"{_NAME},? (?:of )?next week(?:end)?", _weekday(_NEXT_WEEK)),
    (rf"next week(?:end)?,? (?:on )?{_NAME}", _weekday(_NEXT_WEEK)),
    (r"next weekend", _weekday(_NEXT_WEEK)),
    (rf"next {_NAME}", _weekday(relativedelta(days=1))),
    (rf"(?:this )?(?P<name>{_FULL})s?(?: this week)?", _weekday()),
    (rf"(?:on|this|coming) {_NAME}", _weekday()),
    (rf"(?<!the ){_NAME}(?:{_ENDS}| {_HOUR}|(?= +\0))", _weekday()),
    (r"(?:this )?weekend", _weekday()),
    # What is left of the calendar: "sun" may be no day, and "next month" is not one.
    (rf"(?<!the ){_NAME}|the {_NTH}|on [0-9]{{1,2}}[.-][0-9]{{1,2}}", _refused),
    (rf"(?:in|this|next|last) (?:{_MONTH}|20[0-9]{{2}})|yesterday|\w+ ago", _refused),
    (r"(?:next|last|in(?: \w+){1,3}) (?:week|month|year|days)s?", _refused),
    (rf"(?:on|next) [^\W\d]+{_ENDS}", _refused),
]
_UNNAMED = len(_FORMS) - 1
"""The last form, "on Christmas", would take "on Everest" too."""
_AROUND = rf"(?i)\b(?:on|the|coming|at|in|{_HOUR}|[\d:]+ ?[ap]m|\d+:\d\d)\b|[\W_]"


def _scan(text: str, forms: int | None = None) -> Iterator[tuple[re.Match[str], int]]:
    """Each naming of a day, with the number of its form."""
    for number, (form, _) in enumerate(_FORMS[:forms]):
        for match in re.finditer(rf"(?i)\b(?:{form})(?![\w'\u2019])", text):
            yield match, number
            text = text[: match.start()] + "\0" * len(match[0]) + text[match.end() :]


def _may_name_day(text: str) -> bool:
    """A quick look that spares most questions the compiling of every form."""
    marks = ("day", "week", "month", "year", "tom", "tmr", "night", "now", "ago", "this", "next")
    words = re.findall(r"\w+", text.lower())
    names = {name[:3].lower() for name in (*WEEKDAYS, *_MONTHS)}
    return any(
        word == "on" or word[0].isdigit() or word[:3] in names or any(m in word for m in marks)
        for word in words
    )


def day_spans(text: str) -> list[Span]:
    """Where a message names a day, so that it is not taken for a name: Friday Harbor is one."""
    if not _may_name_day(text):
        return []
    found = _scan(text, _UNNAMED)
    # SUN is a ticker, and Edge of Tomorrow a title.
    named = re.compile(r"(?<= of )[A-Z]|[A-Z]{3,4}\Z")
    spans = [match.span() for match, _ in found if not named.match(text, *match.span())]
    starts = {start for start, _ in spans}
    return [
        (start, stop)
        for start, stop in spans
        if stop + 1 in starts or not re.match(r" [A-Z][a-z]", text[stop : stop + 3])
    ]


def _namings(text: str, subject: str) -> list[tuple[re.Match[str], int]]:
    text = " ".join(text.split())
    if words := re.findall(r"\w+", subject.partition(",")[0]):
        text = re.sub(r"(?i)\b{}\b".format(r"\W+".join(words)), "\0", text)
    if not _may_name_day(text):
        return []
    if found := list(_scan(text)):
        return found
    from difflib import get_close_matches

    slips = re.finditer(r"(?i)\b[a-z]{3,7}(?:day|dy|dya)\b", text)
    return [(m, _UNNAMED) for m in slips if get_close_matches(m[0], WEEKDAYS, 1, 0.7)]


def dated_line(message: str, subject: str = "") -> str:
    """The last line of a message that speaks of a day, if any. The subject's name is no day."""
    return next((line for line in message.splitlines()[::-1] if _namings(line, subject)), "")


def named_days(day: str, question: str, subject: str = "") -> list[Day]:
    """Every naming of a day in the argument, or else in the question. Raises `Unclear`."""
    text = " ".join((day or dated_line(question, subject)).split())
    namings = _namings(text, "" if day else subject)
    rest = text
    for match, _ in namings:
        rest = rest.replace(match[0], " ")
    if day and (not namings or re.sub(_AROUND, "", rest)):
        raise _unclear(day)
    # "On foot" does not unsettle a day that was named beside it.
    plain = [each for each in namings if each[1] != _UNNAMED] or namings
    found = [_FORMS[number][1](match) for match, number in plain]
    return [named for named in found if not named.weekend] or found


def choose_date(named: list[Day], today: date) -> date:
    """The one date that all the namings agree on, as in "Saturday, January 9"."""
    exact = {day.on(today) for day in named if day.weekday is None}
    dates = exact or {day.on(today) for day in named or [USUAL_DAY]}
    chosen = min(dates)
    if len(dates) > 1 or (exact and any(d.weekday not in (None, chosen.weekday()) for d in named)):
        both = " or ".join(dict.fromkeys(day.words for day in named))
        why = "more than one day was named; ask for one at a time"
        raise Unclear(why, named[0].words, f"Which day do you mean: {both}?")
    return chosen
