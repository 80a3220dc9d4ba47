"""An export: a session and its branches in one file, each as its own file has it."""

import codecs
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from vrcli.errors import UsageError
from vrcli.session import codec
from vrcli.session.schema import FORMAT, Session
from vrcli.version import VERSION

MOST_SESSIONS = 10_000

_OPENING = re.compile(rb'\s*\{\s*"format"\s*:\s*\d+\s*,\s*"vr"\s*:\s*"[^"]*"(\s*,\s*"sessions")?')


class _BundleHeader(BaseModel, strict=True, defer_build=True):
    format: int
    vr: str
    sessions: Any = None


class _Entry(BaseModel, strict=True, extra="forbid", defer_build=True):
    name: str
    """A suggestion. It comes from a stranger, so it is never used as a path."""
    session: Any


class _Bundle(BaseModel, strict=True, defer_build=True):
    sessions: list[_Entry]


def is_bundle(data: bytes) -> bool:
    """Whether this is meant to be an export or a session file, even a damaged one."""
    return kind_of(data) is not None


def kind_of(data: bytes) -> str | None:
    """`export`, `session`, or None for anything that `vr` did not write."""
    if opening := _OPENING.match(data[:512].removeprefix(codecs.BOM_UTF8)):
        return "export" if opening[1] else "session"
    # A tool such as `jq -S` moves the opening fields, so only a parse can tell.
    with suppress(ValidationError):
        if b'"vr"' in data:
            return "session" if _header(data).sessions is None else "export"
    return None


def _header(data: bytes) -> _BundleHeader:
    return _BundleHeader.model_validate_json(data.removeprefix(codecs.BOM_UTF8))


def pack(sessions: Iterable[tuple[str, Session]]) -> bytes:
    """The first session is the one that was exported."""
    entries = b",\n".join(
        b'{"name": %s, "session": %s}' % (to_json(name), codec.encode(each).rstrip())
        for name, each in sessions
    )
    opening = b'{"format": %d, "vr": %s' % (FORMAT, to_json(VERSION))
    return b'%s, "sessions": [\n%s\n]}\n' % (opening, entries)


def unpack(data: bytes, name: str) -> list[tuple[str, Session]]:
    """Every session in the file called `name`, validated. A plain session file names none."""
    if kind_of(data) != "export":
        return [("", codec.decode(data, name))]
    try:
        header = _header(data)
        codec.check_format(header.format, name)
        entries = _Bundle(sessions=header.sessions).sessions
        fault = "" if entries else "it holds no session"
    except ValidationError as error:
        fault = codec.explain(error)
    if fault:
        raise UsageError(
            f"The export {name} is damaged: {fault}. Nothing was restored. Export it again."
        )
    if len(entries) > MOST_SESSIONS:
        raise UsageError(
            f"{name} holds {len(entries):,} sessions, and the limit is {MOST_SESSIONS:,}. "
            "Export a smaller branch."
        )
    return [
        (entry.name, codec.decode(to_json(entry.session), f"{entry.name[:80]!r} in {name}"))
        for entry in entries
    ]
