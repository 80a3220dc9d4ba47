"""Paths into JSON, such as `a.b[0]`, as outcomes and desk sources write them."""

import json
import re
from collections.abc import Iterable
from typing import Any

QUOTED = r'\["(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"\]'
"""A key in brackets and quotes, as in `headers["a.b"]`, which may hold any character."""

_KEY = re.compile(rf"({QUOTED})|[^.\[\]]+")
_INDEX = re.compile(r"-?[0-9]{1,9}")


def value_at(value: Any, path: str) -> Any:
    """Return the value at `a.b[0]` or `$.a.b[0]`, or `...` where there is none."""
    for match in _KEY.finditer(re.sub(r"^\$(?=[.\[]|$)", "", path)):
        key = json.loads(match[0])[0] if match[1] else match[0]
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and _INDEX.fullmatch(key):
            if not -len(value) <= int(key) < len(value):
                return ...
            value = value[int(key)]
        else:
            return ...
    return value


def path_of(keys: Iterable[str | int]) -> str:
    """Write keys and indexes as the path that `value_at` follows."""
    steps = (
        f".{key}"
        if isinstance(key, str) and re.fullmatch(r"[\w-]+", key)
        else json.dumps([key], ensure_ascii=False)
        for key in keys
    )
    return "".join(steps).removeprefix(".")


def number(text: str) -> float:
    """Parse a JSON fraction so that 50.0 and 50 are the same amount."""
    value = float(text)
    return int(value) if value.is_integer() else value


def show(value: Any) -> str:
    """Write a value so that equal values have the same text."""
    if isinstance(value, str):
        return value
    return json.dumps(value, sort_keys=True, ensure_ascii=False)
