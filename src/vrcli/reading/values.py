"""Whether a reply holds a value, in its text or in the arguments of its calls."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from vrcli.session.messages import ToolCall
from vrcli.words import every_word

DEEPEST = 100
"""Arguments that nest deeper are taken as one text."""


@lru_cache(maxsize=1024)
def pattern_of(value: str) -> re.Pattern[str]:
    """Return what finds a value, whatever its case and spacing. 40 is not in 1400 or in 40.5."""
    value = value.strip()
    before = r"(?<!\d)(?<!\d[.,])" if value[:1].isdigit() else ""
    after = r"(?!\d|[.,]0*+[1-9])" if value[-1:].isdigit() else ""
    return re.compile(before + r"\s+".join(map(re.escape, value.split())) + after, re.IGNORECASE)


def holds(text: str, value: str) -> bool:
    """Return whether a text has the value in it."""
    return bool(pattern_of(value).search(text))


def flat(text: str) -> str:
    """Return a text's words, in lower case and without what stands between them."""
    return " ".join(every_word(text))


def parsed(call: ToolCall) -> Any:
    """Return a call's arguments. Those that are not JSON are one value."""
    try:
        given = json.loads(call.arguments or "{}")
    except (ValueError, RecursionError):
        return {"input": call.arguments}
    level = [given]
    for _ in range(DEEPEST):
        if not (level := [inner for each in level for inner in _inside(each)]):
            return given
    return {"input": call.arguments}


def leaves(call: ToolCall) -> Iterator[str]:
    """Yield each text and number among a call's arguments, in order."""
    return texts_in(parsed(call))


def texts_in(value: Any) -> Iterator[str]:
    """Yield each text and number within a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield json.dumps(value)
    for each in _inside(value):
        yield from texts_in(each)


def in_call(call: ToolCall, value: str) -> bool:
    """Return whether a call has the value in an argument, or is of a tool of just that name."""
    return call.name == value or any(holds(each, value) for each in contents(call))


def contents(call: ToolCall) -> Iterator[str]:
    """Yield all that a call carries: its values, any JSON within them, and keys that are data."""
    left = [parsed(call)]
    while left:
        value = left.pop()
        left += reversed(_inside(value))
        if isinstance(value, dict):
            yield from (key for key in value if not key.isidentifier())
        elif not isinstance(value, list):
            yield from texts_in(value)
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                left.append(json.loads(value))


def _inside(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []
