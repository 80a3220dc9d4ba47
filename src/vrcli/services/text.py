"""Reading a model's arguments, comparing names, and keeping prose short."""

import asyncio
import re
import unicodedata
from collections.abc import Mapping
from typing import Any, TypeVar, cast

from vrcli.desks.sources.base import Unavailable
from vrcli.desks.sources.context import Context
from vrcli.desks.sources.passages import one_line, shorten
from vrcli.reading.sentences import split_prose

T = TypeVar("T")
MAX_ARGUMENT = 200
_NOT_GIVEN = {"", "null", "none"}


def optional(arguments: Mapping[str, Any], name: str) -> str:
    """A model's argument as one clean line, empty if it gave none."""
    value = arguments.get(name)
    if value is None:
        return ""
    # Models send the film 1917, or a year, as a number.
    if type(value) in (int, float) and 0 <= value < 100_000:
        value = f"{value:g}"
    if not isinstance(value, str):
        raise Unavailable(f"the {name} must be text")
    if len(value) > MAX_ARGUMENT:
        raise Unavailable(f"the {name} is longer than {MAX_ARGUMENT} characters")
    line = one_line(value).strip('"\u201c\u201d ')
    return "" if line.casefold() in _NOT_GIVEN else line


def required(arguments: Mapping[str, Any], name: str) -> str:
    """A model's argument as one clean line. Raises `Unavailable` if it gave none."""
    value = optional(arguments, name)
    if not fold(value):
        raise Unavailable(f"no {name} was given")
    return value


async def peers_of(subject: T, context: Context) -> list[T]:
    """Note what a source was asked about, and give all such subjects of this turn, oldest first."""
    context.asked.append(subject)
    await asyncio.sleep(0)  # Calls that were started together note theirs first.
    return cast(list[T], [other for other in context.asked if type(other) is type(subject)])


def fold(name: str) -> str:
    """A name without the case, accents and punctuation that spellings differ in."""
    letters = unicodedata.normalize("NFKD", name).casefold().replace("&", " and ")
    kept = "".join(char for char in letters if not unicodedata.combining(char))
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"['\u2019.]", "", kept)))


def mentions(text: str, name: str) -> bool:
    """Whether `name` is in `text` as whole words."""
    return f" {fold(name)} " in f" {fold(text)} "


def sentences(text: str) -> list[str]:
    """The sentences of a service's prose, each on one line."""
    return split_prose(one_line(text))


def clip(text: str, limit: int) -> str:
    """The whole sentences that fit in `limit` characters, or the start of an overlong first."""
    kept = ""
    for sentence in sentences(text[: limit * 4]):
        longer = f"{kept} {sentence}".strip()
        if len(longer) > limit:
            return kept or shorten(longer, limit)
        kept = longer
    return kept


def money(amount: float, currency: str = "USD", *, exact: bool = False) -> str:
    """A price as "$3.99", or a size as "$57.0B"."""
    figure = f"{amount:,.2f}" if exact else f"{amount:,.0f}"
    for size, suffix in () if exact else ((1e6, "M"), (1e9, "B"), (1e12, "T")):
        if amount >= size * 0.99995:
            figure = f"{amount / size:,.1f}{suffix}"
    return f"${figure}" if currency == "USD" else f"{figure} {shorten(currency, 8)}"
