"""Where plain text divides into chunks, and what the text calls each one."""

import html
import json
import re
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import pairwise

from vrcli.ingest.sources.lists import MOST_ITEMS, items_in
from vrcli.ingest.sources.stretches import NEWLINE, Chunk, Stretch, lead_in, parted, size, trimmed

LONGEST_NAME = 200
RULE = re.compile(r"^[ \t]*+(([-=_*#~])\2{2,}+)[ \t\r]*+$", re.MULTILINE)
"""A line drawn across the text."""
FENCE = re.compile(r"""^[ \t]*+(([-=_*#~])\2{3,}+|```|\"\"\")\w*+[ \t\r]*+$""", re.MULTILINE)
"""A line that may open or close a block."""

_NAMING = (
    *("file_path", "file_name", "file", "path", "source", "source_document", "url", "uri", "link"),
    *("title", "document_name", "name"),
)
"""The metadata fields that name a document, best first. `fileName` is `file_name` too."""
_RANKS = {key.replace("_", ""): rank for rank, key in enumerate(_NAMING, 1)}
_KEYS = "|".join(key.replace("_", "[_ ]?") for key in _NAMING)
_MAY_NAME = re.compile("|".join(key for key in _NAMING if "_" not in key))
"""Many times quicker than `_NAMED`, which most text need not meet."""
_INDENT = r"[ \t\u2500-\u257f]*+"
"""White space, or the lines of a drawn tree."""
_NAMED = re.compile(
    rf"""(?<![\w-])["']?({_KEYS})["']? ?[:=] ?"""
    rf"""("(?:[^"\\\n]|\\.){{1,400}}+"|'[^'\n]{{1,400}}+')"""
    rf"""|^{_INDENT}\[?({_KEYS}):[ \t]++([^\s{{][^\n]*+)"""
    rf"""|<({_KEYS})>([^<\n]{{1,400}}+)</""",
    re.IGNORECASE | re.MULTILINE,
)
_FILE = re.compile(r"\S\.[A-Za-z]\w{0,4}\s*+\Z")
_FIELD = _INDENT + r"([^\W\d][\w.-]{0,30}+(?: [\w.-]{1,20}+)?):[ \t]++\S[^\n]*+"
_HEADER = re.compile(rf"{_FIELD}(?:\n|\Z)")
_NUMBER = re.compile(
    r"[ \t]*+((?:[#*=-]++ ?)?[\[(]?(?:[^\W\d]{1,20}+ ?[#\[]?)?)(\d{1,5}+)"
    r"([\])]|[.:](?!\S)|(?= \()|[ *=:-]*+\r?(?=\n))"
)
_BRACKETED = re.compile(r"[ \t]*+\[([^\]\n]{1,200}+)\](?!\()")
_BULLET = re.compile(r"[ \t]*+[-*•] ")
HEADING = re.compile(r"#{1,6} [^\n]*+")
_PREFIX = re.compile(r"^\[([^\]\n]{1,200}+)\] ", re.MULTILINE)
_PROGRESS = re.compile(r"\d:\d\d|\d/\d++\Z|\d%")


def chunks_in(text: str, at: Stretch, *, bullets: bool = False) -> list[Chunk]:
    """A stretch as chunks, by the surest signs that it has. Nothing that it says is left out.

    With `bullets`, a stretch that is only a bulleted list is read as a list of chunks.
    """
    at = trimmed(text, *at)
    if rule := RULE.match(text, *at):
        at = trimmed(text, rule.end(), at[1])
    if listed := values_in(text, at):
        return listed
    lines = [at[0], *(each.end() for each in NEWLINE.finditer(text, *at))]
    starts = _numbered(text, lines, at[1]) or _headed(text, lines, at[1])
    if bullets and not starts and _BULLET.match(text, *at):
        starts = [start for start in lines if _BULLET.match(text, start, at[1])]
        starts = starts if len(starts) > 1 else []
    if not starts:
        found = _unmarked(text, at)
    else:
        marked = [_before_rule(text, each) for each in pairwise([*starts, at[1]])]
        # Where every other chunk is one paragraph, so is the last, and what follows is not it.
        plain = len(marked) > 1 and all(len(parted(text, each)) == 1 for each in marked[:-1])
        last, *after = parted(text, marked[-1]) or marked[-1:]
        if plain and after and not _HEADER.fullmatch(text, *last):
            marked[-1] = last
        found = [
            *_unmarked(text, (at[0], starts[0])),
            *(Chunk(each, "", _own_name(text, each), bounded=True) for each in marked),
            *_unmarked(text, (marked[-1][1], at[1])),
        ]
    return found if len(found) <= MOST_ITEMS else [Chunk(at)]


def values_in(text: str, at: Stretch) -> list[Chunk]:
    """The items of a stretch that is a list, as JSON or as Python prints one."""
    if not text.startswith(("[", "{"), *at):
        return []
    pieces = sorted(piece for pieces, _ in items_in(text[slice(*at)]) for piece in pieces)
    moved = [(at[0] + start, at[0] + stop) for start, stop in pieces]
    return [Chunk(each, "", name_in(text, each), bounded=True, quoted=True) for each in moved]


def opens_chunk(text: str, at: Stretch) -> bool:
    """Whether a stretch begins as a chunk does: with a number, or a field that names it."""
    start, stop = at
    for _ in range(8):
        if not (header := _HEADER.match(text, start, stop)):
            break
        if _rank(header[1]):
            return True
        start = header.end()
    number = _NUMBER.match(text, *at)
    return bool(number and number[1])


def is_header(text: str, block: Stretch, within: Stretch) -> bool:
    """Whether a block is only fields, between a chunk's numbered label and its text."""
    label = text[max(0, block[0] - 80) : block[0]].rstrip().rpartition("\n")[2]
    if not _NUMBER.match(label.rpartition(": ")[2] + "\n") or size(within) > 2000:
        return False
    following = text[block[1] : block[1] + 80].lstrip()
    lines = text[slice(*within)].strip().split("\n")
    return all(map(_HEADER.match, lines)) and bool(following) and not _NUMBER.match(following)


def is_log(text: str) -> bool:
    """Whether the `[prefix]` on line after line is a time or a recurring word, and no name."""
    prefixes = list(_PREFIX.finditer(text))
    if all(text.count("\n", a.start(), b.start()) > 1 for a, b in pairwise(prefixes)):
        return False
    keys = Counter(each[1] for each in prefixes if not _FILE.search(each[1]))
    logged = sum(n for key, n in keys.items() if n > 1 or _PROGRESS.search(key))
    return not text[: prefixes[0].start()].strip() and 2 * logged > len(prefixes)


def name_in(text: str, at: Stretch) -> str:
    """The file, URL or title that a chunk's metadata gives, near its start or its end."""
    found: dict[int, str] = {}
    for start, stop in ((at[0], min(at[1], at[0] + 500)), (max(at[0] + 500, at[1] - 500), at[1])):
        window = text[start:stop]
        for match in _NAMED.finditer(window) if _MAY_NAME.search(window.lower()) else ():
            key, value = (each for each in match.groups() if each)
            if start + match.end() < stop or stop == at[1]:
                found.setdefault(_rank(key) or len(_NAMING), value.strip())
    name = found[min(found)] if found else ""
    if name[:1] == '"':
        with suppress(ValueError):
            name = str(json.loads(name))
    name = html.unescape(name) if text.startswith("<", at[0]) else name
    name = name.removesuffix("]") if "[" not in name else name
    return "".join(filter(str.isprintable, name.strip("\"'")))[:LONGEST_NAME]


def _own_name(text: str, at: Stretch) -> str:
    bracketed = _BRACKETED.match(text, *at)
    label = bracketed[1] if bracketed and not _NUMBER.match(text, *at) else ""
    return name_in(text, (at[0], bracketed.end()) if bracketed and label else at) or label


def _rank(key: str) -> int:
    """A field's place among those that name a document, or 0 if it is not one."""
    return _RANKS.get(key.lower().replace(" ", "").replace("_", ""), 0)


def _numbered(text: str, lines: list[int], stop: int) -> list[int]:
    """The lines that count up in one style, as `[1]` or `Source 1:`, or that all have a `[key]`."""
    runs: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for start in lines:
        if match := _NUMBER.match(text, start, stop):
            run, number = runs[match[1], match[3].strip()], int(match[2])
            if number == run[-1][1] + 1 if run else number <= 1:
                run.append((start, number))
    headers = filter(None, (_HEADER.match(text, start, stop) for start in lines))
    first_header = next((each.start() for each in headers if _rank(each[1])), stop)
    for (style, _), run in runs.items():
        # A plain `1.` further down, or any count under a header, is a list inside a chunk.
        begins = bool(run) and run[0][0] == lines[0]
        if (begins and (style or len(run) > 1)) or (
            style and len(run) > 1 and run[0][0] < first_header
        ):
            return [start for start, _ in run]
    keyed = [start for start in lines if _BRACKETED.match(text, start, stop)]
    distinct = len({text[start : text.index("]", start)].strip() for start in keyed}) > 1
    return keyed if distinct and keyed[0] == lines[0] else []


def _headed(text: str, lines: list[int], stop: int) -> list[int]:
    """The lines that begin a run of `key: value` fields like the first chunk's."""
    runs = _runs_of_fields(text, lines, stop)
    times = Counter(key for _, keys in runs for key in set(keys))
    for start, keys in runs:
        naming = {key for key in keys if _rank(key)}
        shared = naming or {key for key in keys if times[key] > 1 and start == lines[0]}
        if shared and (start == lines[0] or any(times[key] > 1 for key in shared)):
            return [at for at, others in runs if at >= start and not shared.isdisjoint(others)]
    return []


def _runs_of_fields(text: str, lines: list[int], stop: int) -> list[tuple[int, list[str]]]:
    """Where each run of fields begins, and its keys."""
    runs: list[tuple[int, list[str]]] = []
    fresh, within = True, False
    for start, end in pairwise([*lines, stop]):
        header = _HEADER.match(text, start, stop)
        # With no blank line between chunks, each begins with the field that the first one did.
        again = bool(header and runs and header[1] == runs[0][1][0] and _rank(header[1]))
        again = again and not (within and runs[0][1][0] not in runs[-1][1])
        if header and (fresh or again):
            runs.append((start, []))
        within = bool(header) and (fresh or again or within)
        if header and within:
            runs[-1][1].append(header[1])
        fresh = text[start:end].isspace() or bool(RULE.match(text, start, end))
    return runs


def _before_rule(text: str, at: Stretch) -> Stretch:
    at = trimmed(text, *at)
    last = text.rfind("\n", *at) + 1
    return trimmed(text, at[0], last) if last and RULE.match(text, last, at[1]) else at


def _unmarked(text: str, at: Stretch) -> list[Chunk]:
    """What lies between rules, or else each paragraph, with any heading that it is under."""
    if len(ruled := parted(text, at, RULE)) != 1:
        return [Chunk(each) for each in ruled]
    paragraphs = parted(text, ruled[0])
    indents = [lead_in(text, start) for start, _ in paragraphs]
    # A template's loop indents the first line of each document, and not the rest of it.
    looped = len(indents[0]) > 1 and indents[0].isspace() and indents.count(indents[0]) > 1
    found: list[Stretch] = []
    for index, (start, stop) in enumerate(paragraphs):
        joins = index and (
            HEADING.fullmatch(text, *paragraphs[index - 1]) or (looped and not indents[index])
        )
        found.append((found.pop()[0] if joins else start, stop))
    return [chunk for each in found for chunk in values_in(text, each) or [Chunk(each)]]
