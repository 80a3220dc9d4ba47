"""Where the items are, in a tool result that is a list: as JSON, or as Python prints one."""

import re

from vrcli.ingest.sources.stretches import NEWLINE, Stretch, parted, trimmed
from vrcli.wording import some

Item = tuple[list[Stretch], str]
"""Its pieces, and what to say of it."""
Field = tuple[str, Stretch]

MOST_ITEMS = 10_000

_TOKEN = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|[][{}(),]""", re.DOTALL)
_VALUE = re.compile(r"""["'{\[(]|-?\d[\d.eE+-]*$|(?:true|false|null|none)$|[\w.]+\(""", re.I)
_FIELD = re.compile(r"""(["'])([^"'\\]{1,80})\1\s*:\s*""")
_LISTS = {
    *("results", "items", "documents", "docs", "hits", "matches", "data", "records", "rows"),
    *("chunks", "passages", "entries", "organic", "organic_results", "search_results", "result"),
}
_BOOKKEEPING = {
    *("query", "object", "total", "count", "total_count", "total_results", "page", "per_page"),
    *("limit", "offset", "next", "next_page", "cursor", "next_cursor", "has_more", "took"),
    *("response_time", "request_id"),
}
_COLUMNS = ("ids", "metadatas", "distances", "uris", "embeddings")
"""Chroma gives these beside `documents`, with an entry for each."""
_EMPTY = {"null", "None", "[]", "{}", '""', "''"}


def items_in(text: str) -> list[Item]:
    """The items, which between them hold every value. Nothing for text that is no list.

    A list may be wrapped, as in `{"query": …, "results": […]}`. The other fields are then items
    too, or one could decide an answer and never be blamed. The minor ones share an item.
    """
    start, stop = trimmed(text, 0, len(text))
    if text[start : start + 1] == "[":
        members = _members(text, start, stop)
        return [([member], "") for member in members] if _are_values(text, members) else []
    fields, minor = list[Field](), list[Field]()
    for name, value in fields_in(text):
        empty = value[1] - value[0] <= 4 and text[slice(*value)] in _EMPTY
        (minor if empty or name.lower() in _BOOKKEEPING else fields).append((name, value))
    lists = [
        (name, value)
        for name, value in fields
        if text[value[0] : value[0] + 1] == "[" and (name.lower() in _LISTS or len(fields) == 1)
    ]
    if len(lists) != 1:
        return []
    items = _with_fields(text, lists[0], fields)
    if items and minor:
        names = some([name for name, _ in minor], 8)
        items.append(([value for _, value in minor], f"its field{'s' * (len(minor) > 1)} {names}"))
    return items


def _with_fields(text: str, main: Field, fields: list[Field]) -> list[Item]:
    """The members of the main list, and then each other field that is not a column beside it."""
    columnar = main[0].lower() == "documents"
    inner = _entries(text, main[1]) if columnar else _members(text, *main[1])
    if not _are_values(text, inner) or len(inner) > MOST_ITEMS:
        return []
    items: list[Item] = [([member], "") for member in inner]
    for name, value in fields:
        column = _entries(text, value) if columnar and name in _COLUMNS else []
        if len(column) == len(inner):
            for (pieces, _), entry in zip(items, column, strict=False):
                pieces.append(entry)
        elif (name, value) != main:
            items.append(([value], f"its field {name}"))
    return items


def records_in(text: str, at: Stretch) -> list[Stretch]:
    """The lines of a stretch that is several JSON objects, one to a line."""
    lines = parted(text, at, NEWLINE) if text.startswith("{", *at) else []
    whole = all(text[start] == "{" and _members(text, start, stop) for start, stop in lines)
    return lines if whole and 1 < len(lines) <= MOST_ITEMS else []


def fields_in(text: str) -> list[Field]:
    """Each field's name and value, if the text is one object and nothing else."""
    start, stop = trimmed(text, 0, len(text))
    members = _members(text, start, stop) if text.startswith("{", start) else []
    labels = [(label, at) for at in members if (label := _FIELD.match(text, *at))]
    whole = len(labels) == len(members)
    return [(label[2], (label.end(), at[1])) for label, at in labels] if whole else []


def _entries(text: str, column: Stretch) -> list[Stretch]:
    """A column's entries, which come in a list for each query where there can be several."""
    members = _members(text, *column) if text[column[0] : column[0] + 1] == "[" else []
    if not all(text[start] == "[" for start, _ in members):
        return members
    nested = [(_members(text, *member), text[slice(*member)]) for member in members]
    whole = all(entries or written == "[]" for entries, written in nested)
    return [entry for entries, _ in nested for entry in entries] if whole else members


def _are_values(text: str, members: list[Stretch]) -> bool:
    return bool(members) and all(_VALUE.match(text, *member) for member in members)


def _members(text: str, start: int, stop: int) -> list[Stretch]:
    """What the commas part, if the stretch is exactly one bracketed thing."""
    if text[start : start + 1] + text[stop - 1 : stop] not in ("[]", "{}"):
        return []
    members, depth, begins = [], 0, start + 1
    for token in _TOKEN.finditer(text, start, stop):
        mark = text[token.start()]
        depth += (mark in "[{(") - (mark in "]})")
        if depth == 0 or (depth == 1 and mark == ","):
            member = trimmed(text, begins, token.start())
            members += [member] * (member[0] < member[1])
            begins = token.end()
        if depth == 0 or len(members) > MOST_ITEMS:
            return members if depth == 0 and token.end() == stop else []
    return []
