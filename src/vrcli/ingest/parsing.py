"""From bytes to JSON values, and the error that says what is wrong with them, and where."""

import json
import re
from typing import Any

from vrcli.models.wire.common import Failed, Json, Malformed
from vrcli.session.nesting import deeper_than

MAX_BYTES = 200_000_000
MAX_DEPTH = 100
TOO_DEEP = f"its JSON is nested too deeply (the limit is {MAX_DEPTH} levels). Flatten it"

Records = list[tuple[str, Any]]
"""A file's JSON values, each with the place that an error calls it by, such as `line 3`."""

_SURPRISES = (AttributeError, LookupError, TypeError, ValueError, Malformed, Failed)
_DECODER = json.JSONDecoder(parse_constant=lambda name: None)
_EMPTY: tuple[object, ...] = (None, "", [], {})
_NOT_SPACE = re.compile(r"\S")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][\da-f]{2})", re.IGNORECASE)
_LAST_TOKEN = re.compile(r"[\w.+\\-]{0,12}\s*")


class Unreadable(Exception):
    """Its message finishes the sentence "Nothing was imported: …"."""


class Unrecognised(Unreadable):
    """The file may be perfectly good, but is in no format that `vr` knows."""


def why_unreadable(error: Exception) -> str:
    """The message of an `Unreadable`, or its like for a `RecursionError`."""
    return str(error) if isinstance(error, Unreadable) else TOO_DEEP


class at:
    """Read data that nothing has validated, so that any surprise in it is a stated refusal.

    It is entered for each message, where a generator's context would cost several times as much.
    """

    def __init__(self, where: str) -> None:
        self._where = where

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        where = self._where
        if isinstance(error, Unreadable):
            raise type(error)(f"{where}: {error}" if where else str(error)) from None
        if isinstance(error, _SURPRISES):
            cause = error.__cause__ or error
            if isinstance(cause, KeyError):
                what = f"the field {cause} is missing"
            else:
                what = "a field has a type that vr does not expect there"
            raise Unrecognised(f"{where or 'at its top level'}: {what}") from None


def records_in(data: bytes) -> Records:
    """Each JSON value in a file, with its place: one, one a line, or several run together."""
    try:
        # The standard library's own rule, which takes what PowerShell's `>` writes.
        text = _whole_characters(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        if error.end == len(data) and "end of data" in error.reason:
            raise Unreadable(f"it is truncated, at byte {len(data):,}. Export it again") from None
        raise Unrecognised(f"it is not UTF-8 text (at byte {error.start:,})") from None
    found: Records = []
    line, start, end = 1, 0, 0
    while value_at := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, value_at.start()), value_at.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _fault(text, error, first=not found) from None
        except ValueError:
            raise Unreadable(f"a number from line {line} on is too long. Shorten it") from None
        found.append((f"line {line}", value))
    if not found:
        raise Unreadable("it is empty. Check the command that wrote it")
    return found if len(found) > 1 else [("", found[0][1])]


def _fault(text: str, error: json.JSONDecodeError, *, first: bool) -> Unreadable:
    place = f"line {error.lineno}, column {error.colno}"
    if first and not text.lstrip().startswith(("{", "[")):
        return Unrecognised(f"it is not JSON or JSON Lines ({place})")
    ends_here = _LAST_TOKEN.fullmatch(text, error.pos) or (
        error.msg.startswith("Invalid control") and not text[error.pos :].strip()
    )
    if ends_here or error.msg.startswith("Unterminated"):
        return Unreadable(f"it is truncated: the JSON breaks off after {place}. Export it again")
    what = error.msg.removesuffix(" at")
    return Unreadable(f"its JSON is not valid at {place} ({what}). Correct it")


def _whole_characters(text: str) -> str:
    """A logger that cuts a string in the middle of an emoji leaves half a surrogate pair."""
    if not _SURROGATE.search(text):
        return text
    return _ESCAPES.sub(lambda match: "\\ufffd" if match[1] else match[0], text)


def embedded(value: Any) -> Any:
    """What a string holds if that is a JSON list or object; anything else as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return _DECODER.decode(_whole_characters(value))
        except (ValueError, RecursionError):
            return value
    return value


def json_in(value: Any) -> Any:
    """What a string holds if that is JSON of any type; anything else as it is."""
    inner = embedded(f"[{value}]") if isinstance(value, str) else None
    return inner[0] if isinstance(inner, list) and len(inner) == 1 else value


def shallow(value: Any) -> None:
    """Refuse what would later be too deep to walk."""
    if deeper_than(MAX_DEPTH, [value]):
        raise Unreadable(TOO_DEEP)


def written(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def first(data: Any, *paths: str, kind: type | tuple[type, ...] = object) -> Any:
    """The first value of this kind at any of the paths, which go down a level at each `/`."""
    if isinstance(data, dict):
        for path in paths:
            value = _down(data, path) if "/" in path else data.get(path)
            if value is not None and isinstance(value, kind):
                return value
    return None


def _down(value: Any, path: str) -> Any:
    for key in path.split("/"):
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def word(data: Any, *paths: str) -> str:
    """The first text or whole number at any of the paths, or nothing."""
    if isinstance(data, dict):
        for path in paths:
            value = _down(data, path) if "/" in path else data.get(path)
            if value is not None and isinstance(value, (str, int)) and value != "":
                return str(value)
    return ""


def listed(value: Any) -> list[Any]:
    """A list as it is, nothing as an empty list, and anything else as a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def rest(data: Json, used: set[str]) -> Json:
    """The fields that have no neutral meaning, and say something."""
    return {k: v for k, v in data.items() if k not in used and v not in _EMPTY}
