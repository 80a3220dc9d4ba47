"""Where the items are, in a tool result that is a list: as JSON, or as Python prints one."""

import re

Stretch = tuple[int, int]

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
_EMPTY = {"null", "None", "[]", "{}", '""', "''"}


def items_in(text: str) -> list[tuple[Stretch, str]]:
    """Each item, with the name of its field if it is one. Nothing for text that is no list.

    A list may be wrapped, as in `{"query": …, "results": […]}`. Any other field that says
    something is then an item too, or it could decide an answer and never be blamed.
    """
    start, stop = trimmed(text, 0, len(text))
    members = _members(text, start, stop)
    if text[start : start + 1] == "[":
        return [(member, "") for member in members] if _are_values(text, members) else []
    fields = []
    for begins, ends in members:
        if not (label := _FIELD.match(text, begins, ends)):
            return []
        if ends - label.end() > 4 or text[label.end() : ends] not in _EMPTY:
            fields.append((label[2], (label.end(), ends)))
    fields = [each for each in fields if each[0].lower() not in _BOOKKEEPING]
    lists = [
        (name, value)
        for name, value in fields
        if text[value[0]] == "[" and (name.lower() in _LISTS or len(fields) == 1)
    ]
    inner = _members(text, *lists[0][1]) if len(lists) == 1 else []
    if not _are_values(text, inner):
        return []
    others = [(value, name) for name, value in fields if (name, value) != lists[0]]
    return [(member, "") for member in inner] + others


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


def trimmed(text: str, start: int, stop: int) -> Stretch:
    piece = text[start:stop]
    kept = piece.strip()
    start += len(piece) - len(piece.lstrip()) if kept else 0
    return start, start + len(kept)
