"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from operator import attrgetter
from typing import TypeVar

from vrcli.inert import inert
from vrcli.redaction import Redactor

Row = TypeVar("Row")
Columns = dict[str, Callable[[Row], object]]
"""By its heading, how each cell is read from a row."""

MOST_CHARACTERS = 32_000
"""A spreadsheet's cell holds 32,767, and the rest would spill into cells of its own."""
READ = 2 * MOST_CHARACTERS
"""Text is masked well past the cut, so that a key which straddles it is still found."""
CUT = " [cut here; --json has it all]"

_SIGNS = "=+\\-@\uff1d\uff0b\uff0d\uff20"
_OPENS_A_FORMULA = re.compile(f"\\s*[{_SIGNS}]")
# Where the list separator is `;` or a tab, a spreadsheet starts cells inside our quoted ones.
_STRETCH = re.compile(r"(?<=[;\t\n])[^;\t\n]+")
_DOES_SOMETHING = re.compile(f'[ "]*(?:[=\uff1d]|[{_SIGNS}].*[(|!])')


def fields(*names: str) -> Columns[object]:
    """The columns that hold the fields of these names as they are."""
    return {name: attrgetter(name) for name in names}


def table(columns: Columns[Row], rows: Iterable[Row]) -> Iterator[bytes]:
    """The headings and then each row, masked, a line at a time."""
    mask = Redactor().masked
    # The samples of one request repeat its longest cells.
    guarded = lru_cache(4 * len(columns))(lambda text: cell(mask(text)))
    yield _line(columns)
    for row in rows:
        values = (read(row) for read in columns.values())
        yield _line(guarded(each[:READ]) if isinstance(each, str) else each for each in values)


def cell(text: str) -> str:
    """Text that a spreadsheet shows and does not run: an apostrophe goes before any formula."""
    safe = inert(text[: MOST_CHARACTERS + 1])
    safe = _STRETCH.sub(lambda part: "'" * bool(_DOES_SOMETHING.match(part[0])) + part[0], safe)
    safe = f"'{safe}" if _OPENS_A_FORMULA.match(safe) else safe
    return safe[:MOST_CHARACTERS] + CUT * (max(len(safe), len(text)) > MOST_CHARACTERS)


def _line(cells: Iterable[object]) -> bytes:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerow(cells)
    return out.getvalue().encode()
