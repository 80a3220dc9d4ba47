"""Finding credentials in text, JSON data and records, and putting a mark in their place."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar
from urllib import parse

from vrcli.credentials import own_credentials
from vrcli.records import Record, replace
from vrcli.redaction.forms import PRIVATE_KEY, formed
from vrcli.redaction.labels import Kind, is_secret, kind_of, labelled
from vrcli.session.messages import Message, Opaque, Part, Reply, Source, Text, ToolCall
from vrcli.session.schema import Session

T = TypeVar("T", bound=Record)

MARK = "[redacted]"

_COMMON_VALUES = {"lm-studio", "not-needed", "application/json"}
_TELLING_PREFIX = 8
"""The start of a key gives something away from this many characters."""
_SCHEMAS = ("parameters", "schema", "input_schema")
_SCHEMA_VALUES = ("default", "const", "enum", "example", "examples")
"""A property called `password` in a schema is a description. Only these can hold its secret."""
_ENCODED = ("data", "url", "image_url", "file_data", "bytes", "signature", "encrypted_content")
_BASE64 = re.compile(r"(?:data:[\w/+.-]+;base64,)?[A-Za-z0-9+/]{200,}+=*")
_MASKABLE = re.compile(r"(\\+(?:u[0-9a-fA-F]{4}|.)?|\n)|.")


class Redactor:
    """Replaces secrets: those known when it was made, and any that a form or a label gives away.

    Redact text before it is sent to a model, so that what is saved is what was sent. Redacting
    it again changes nothing.
    """

    def __init__(self, also: Iterable[str] = (), *, certain: Iterable[str] = ()) -> None:
        """What is `certain` is a secret even if it looks like an ordinary word."""
        spellings = {
            spelling
            for secret in (*own_credentials(), *also)
            if not _is_placeholder(secret)
            for spelling in _spellings(secret)
        }.union(*map(_spellings, certain))
        # Longest first, since one key may begin with another.
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, self._secrets)) or "(?!)")

    def __call__(self, text: str) -> str:
        return text and self._rewritten(text, _marked)

    def known(self, text: str) -> str:
        """Redact only the user's own provider keys, and the secrets that this was given."""
        return self._pattern.sub(MARK, text) if self._secrets else text

    def masked(self, text: str) -> str:
        """Redact with the length kept, for text or JSON that sources point into by position."""
        return self._rewritten(text, _stars)

    def finds(self, text: str, *, pattern: bool = False) -> bool:
        """Whether text holds a secret. A `pattern` such as `password=(\\w+)` only describes one."""
        literals = [text]
        if pattern:
            literals = re.split(r"\\\w|[][(){}|*+?^$]", re.sub(r"\\(\W)", r"\1", text))
        return self.known(text) != text or any(self(each) != each for each in literals)

    def stream(self) -> "RedactedStream":
        """A redactor for one text that arrives in chunks."""
        return RedactedStream(self)

    def data(self, value: Any, *, settings: bool = False) -> Any:
        """Redact JSON data. In `settings`, a field named as a secret goes whatever it holds."""
        return self._data(value, None, settings=settings, schema=False)

    def record(self, record: T) -> T:
        """Redact a record of settings, such as a `Setup`. The same object, if it has no secret."""
        plain = record.plain()
        cleaned = self.data(plain, settings=True)
        return record if cleaned == plain else record.model_validate(cleaned)

    def message(self, message: Message, *, cut_short: bool = False) -> Message:
        """Redact a message, with its tool arguments and opaque blocks.

        The same object comes back if it has no secret.
        """
        prose = self.cut_short if cut_short else self
        parts = [self._part(part, prose) for part in message.parts]
        # A provider refuses thinking that no longer matches its signature.
        kept = tuple([part for part in parts if not _has_lost_signature(part)])
        return _with(message, parts=kept, extra=self._extra(message.extra))

    def reply(self, reply: Reply) -> Reply:
        """Redact a reply, which may have been cut off in the middle of a key."""
        message = self.message(reply.message, cut_short=reply.stop == "length")
        return replace(reply, message=message, model=self.known(reply.model))

    def session(self, session: Session) -> Session:
        """A copy with its messages and setups redacted, for a file that is meant for git."""
        messages, setups = map(self.message, session.messages), map(self.record, session.setups)
        return replace(session, messages=[*messages], setups=[*setups])

    def _part(self, part: Part, prose: Callable[[str], str]) -> Part:
        if isinstance(part, Text):
            placed = any(source.span for source in part.sources)
            text = self.masked(part.text) if placed else prose(part.text)
            sources = tuple(map(self._source, part.sources))
            return _with(part, text=text, sources=sources, extra=self._extra(part.extra))
        if isinstance(part, Opaque):
            return _with(part, data=self.data(part.data, settings=part.kind != "hosted"))
        extra = self._extra(part.extra)
        if isinstance(part, ToolCall):
            called, name = self.known(part.id), self.known(part.name)
            return _with(part, id=called, name=name, arguments=prose(part.arguments), extra=extra)
        content = tuple(self._part(each, prose) for each in part.content)
        source, called = part.source and self._source(part.source), self.known(part.call_id)
        return _with(part, call_id=called, content=content, source=source, extra=extra)

    def _source(self, mark: Source) -> Source:
        return _with(mark, id=self(mark.id), detail=self(mark.detail), name=self(mark.name))

    def _extra(self, extra: dict[str, Any]) -> Any:
        return extra and self.data(extra, settings=True)

    def cut_short(self, text: str) -> str:
        """Redact text that may stop in the middle of a key."""
        settled, rest = self.split(text)
        return self(settled + (MARK if len(rest) >= _TELLING_PREFIX else rest))

    def split(self, text: str) -> tuple[str, str]:
        """Redact known keys, and return apart the ending that could still become one."""
        if not self._secrets:
            return text, ""
        whole = [match.span() for match in self._pattern.finditer(text)]
        for at in range(max(0, len(text) - len(self._secrets[0])), len(text)):
            rest = text[at:]
            unfinished = any(key != rest and key.startswith(rest) for key in self._secrets)
            if unfinished and not any(start < at < end for start, end in whole):
                return self.known(text[:at]), rest
        return self.known(text), ""

    def _found(self, text: str) -> list[tuple[int, int, str]]:
        """Each secret's start and end, in order and apart, and the quote that its mark needs."""
        found = [(*key.span(), "") for key in self._pattern.finditer(text)] if self._secrets else []
        if len(text) > 6:
            found += [(*span, "") for span in formed(text)]
            found += [(*span, quote) for span, quote in labelled(text)]
        merged: list[tuple[int, int, str]] = []
        for start, end, quote in sorted(found):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2] or quote)
            else:
                merged.append((start, end, quote))
        return merged

    def _rewritten(self, text: str, mark: Callable[[str, str], str]) -> str:
        pieces, done = [], 0
        for start, end, quote in self._found(text):
            pieces += [text[done:start], mark(text[start:end], quote)]
            done = end
        return "".join(pieces) + text[done:]

    def _data(self, value: Any, kind: Kind | None, *, settings: bool, schema: bool) -> Any:
        """`kind` is what the field that holds `value` is named as."""
        if isinstance(value, str):
            certain = settings and kind not in (None, "doubtful") and value
            return MARK if certain or (kind and is_secret(kind, value)) else self(value)
        if isinstance(value, list | tuple):
            return [self._data(each, kind, settings=settings, schema=schema) for each in value]
        if isinstance(value, dict):
            return self._fields(value, kind, settings=settings, schema=schema)
        return MARK if kind == "password" and type(value) is int and not schema else value

    def _fields(
        self, value: dict[str, Any], kind: Kind | None, *, settings: bool, schema: bool
    ) -> Any:
        cleaned = {}
        for name, each in value.items():
            own: Kind | None = "header" if name.lower().endswith("headers") else kind_of(name)
            inherits = name in _SCHEMA_VALUES if schema else settings and kind != "doubtful"
            if name == "value" and isinstance(value.get("name"), str):
                own = kind_of(value["name"])
            if name in _ENCODED and isinstance(each, str) and _BASE64.fullmatch(each):
                cleaned[name] = self.known(each)
                continue
            inside = schema or (name in _SCHEMAS and settings)
            own = own or (kind if inherits else None)
            cleaned[self(name)] = self._data(each, own, settings=settings, schema=inside)
        return cleaned


def without_private_keys(text: str) -> str:
    """Redact the secrets that span lines, before text is divided. Each line keeps its number."""
    return re.sub(PRIVATE_KEY, lambda key: MARK + "\n" * key[0].count("\n"), text)


def _has_lost_signature(part: Part) -> bool:
    thinking = part.data if isinstance(part, Opaque) and part.kind == "thinking" else {}
    return "signature" in thinking and MARK in str(thinking)


def _with(record: T, **fields: Any) -> T:
    """The record with these fields, which is copied only if one of them differs."""
    for name, value in fields.items():
        if getattr(record, name) != value:
            return replace(record, **fields)
    return record


def _marked(secret: str, quote: str) -> str:
    return f"{quote}{MARK}{quote}"


def _stars(secret: str, quote: str) -> str:
    """Escapes stay, so that the length is kept at every depth of quoting. A number stays one."""
    return "9" * len(secret) if quote else _MASKABLE.sub(lambda each: each[1] or "*", secret)


class RedactedStream:
    """Redacts known keys from text that is shown as it arrives, in chunks that may split one."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held = ""

    def feed(self, chunk: str) -> str:
        """The text that is now safe to show."""
        settled, self._held = self._redactor.split(self._held + chunk)
        return settled

    def flush(self, *, cut_short: bool = False) -> str:
        """The rest, once the stream has ended."""
        held, self._held = self._held, ""
        return self._redactor.cut_short(held) if cut_short else self._redactor(held)


def _is_placeholder(value: str) -> bool:
    """Keyless servers take any word as a key, and that word also occurs in ordinary text."""
    if value.isalpha():
        return len(value) < (16 if value.islower() or value.istitle() else 8)
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return len(value) < (7 if mixed else 8) or value.lower() in _COMMON_VALUES


def _spellings(secret: str) -> set[str]:
    """The secret as it would appear in plain text, a JSON string or a URL."""
    escaped = json.dumps(secret)[1:-1]
    in_url = parse.quote(secret, safe="", errors="replace")
    return {secret, escaped, escaped.replace("/", "\\/"), in_url}
