"""Removing credentials from another program's record, which holds keys that `vr` never saw."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from vrcli.importers.parsing import MAX_DEPTH, TOO_DEEP, Unreadable
from vrcli.models.redaction import MARK, Redactor

T = TypeVar("T", bound=msgspec.Struct)

_NAMES = (
    r"(?:api[_-]?key|authorization|password|passwd|secret|secret[_-]?(?:access[_-]?)?key|cookie"
    r"|(?:access|auth|authorization|refresh|session|bearer|id|api|ad)[_-]?token|private[_-]?key)"
)
_SECRET_FIELD = re.compile(rf"(?:{_NAMES}|^token|^credentials?)$", re.IGNORECASE)
_KEYS = re.compile(
    r"(?<![\w+-])(?:"
    r"(?:sk|rk|xai|gsk|pplx|tvly|xox[abps])[-_](?=[A-Za-z_-]{0,80}\d)[\w-]{16,}"
    r"|(?:gh[pousr]|github_pat|hf)_(?=\w{0,80}\d)\w{30,}"
    r"|AIza[\w-]{35}(?![\w/+])|A[KS]IA[0-9A-Z]{16}(?![\w/+])"
    r"|eyJ[\w-]{8,}+\.eyJ[\w-]++\.[\w-]+"
    r")"
)
_LOOKS_SECRET = r"(?=[\w.~+/=!@#$%^*-]{0,80}\d)[\w.~+/=!@#$%^*-]{8,}"
_LABELLED = re.compile(
    rf"""({_NAMES}\\?["']?\s?[:=]\s?\\?["']?(?:(?:bearer|basic) )?|\bbearer """
    rf"""|[?&](?:key|token|sig|signature|x-amz-signature|x-amz-security-token)=)"""
    rf"(?![\d.]+(?![\w-])){_LOOKS_SECRET}"
    r"|(://[^\s/:@\"]{1,100}:)[^\s/@\"]{1,200}(?=@)",
    re.IGNORECASE,
)
_HINTS = ("key", "token", "secret", "passw", "bearer", "authoriz", "cookie", "sig", "@")
_SCHEMAS = ("parameters", "schema", "input_schema")
"""A property called `password` in a schema is a description, and no secret."""


class Scrubber:
    def __init__(self, known: Iterable[str] = ()) -> None:
        self._redact = Redactor(known)
        self.note = lru_cache(maxsize=256)(self.text)
        """`text`, for sentences that every turn repeats."""

    def text(self, text: str) -> str:
        text = _KEYS.sub(MARK, self._redact(text))
        lower = text.lower()
        if any(hint in lower for hint in _HINTS):
            return _LABELLED.sub(lambda match: (match[1] or match[2]) + MARK, text)
        return text

    def record(self, record: T) -> T:
        """The same object, if it holds no credential."""
        plain = msgspec.to_builtins(record)
        cleaned = self._data(plain, 0, named=False, by_name=True)
        return record if cleaned == plain else msgspec.convert(cleaned, type(record))

    def _data(self, value: Any, depth: int, *, named: bool, by_name: bool) -> Any:
        if isinstance(value, str):
            return MARK if named and value else self.text(value) if len(value) > 6 else value
        if not isinstance(value, dict | list | tuple):
            return value
        if depth > MAX_DEPTH:
            raise Unreadable(TOO_DEEP)
        if not isinstance(value, dict):
            items = (self._data(each, depth + 1, named=named, by_name=by_name) for each in value)
            return type(value)(items)
        return {
            self._redact(key): self._data(
                each,
                depth + 1,
                named=named or (by_name and _holds_secrets(key)),
                by_name=by_name and key not in _SCHEMAS,
            )
            for key, each in value.items()
        }


def _holds_secrets(field: str) -> bool:
    return field.lower().endswith("headers") or bool(_SECRET_FIELD.search(field[-40:]))
