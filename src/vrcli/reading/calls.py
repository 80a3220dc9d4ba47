"""The outcome of a reply that calls tools, and which arguments are steady enough to compare."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from vrcli.errors import unknown
from vrcli.reading.json_paths import QUOTED, number, path_of, show, value_at
from vrcli.reading.values import holds, leaves, parsed, texts_in
from vrcli.session.messages import Message, ToolCall
from vrcli.words import CJK

PHRASE_WORDS = 3
"""A value of more words is free text. One of up to this many may be a name."""
DEEPEST, WIDEST = 6, 24
"""A value nested deeper or holding more is compared whole, which keeps the outcome readable."""
MOST_WORDS = 200
"""Of one argument, how many are searched for a phrase that repeats."""

_LISTED = re.compile(rf"(?:{QUOTED}|[^,])+")
_NAME = re.compile(r"(?:[^\W\d]|[-'&])+\.?")
_OF_ONE_TOOL = re.compile(r"([\w.:/-]+)\((.+)\)")
# Two characters of a script without spaces are about a word. It is slow to compile.
_WORD = rf"[\u0e00-\u0eff{CJK}]{{1,2}}|\S+"

_Keys = tuple[str | int, ...]


def listed(value: str) -> tuple[str, ...]:
    """Split the `ARG,ARG` of a `tool:` outcome."""
    return tuple(each.strip() for each in _LISTED.findall(value) if each.strip())


def read(calls: Sequence[ToolCall], arguments: Sequence[str]) -> str | None:
    """Return the calls with the chosen arguments, or None if those are not JSON."""
    shown = []
    for call in calls:
        given = _parsed(call) if arguments else {}
        if given is ...:
            return None
        values = ((path, value_at(given, path)) for path in _paths(arguments, call.name))
        said = ", ".join(f"{path}={show(value)}" for path, value in values if value is not ...)
        shown.append(f"{call.name}({said})" if arguments else call.name)
    return " + ".join(sorted(shown))


def values_of(reply: Message, arguments: Sequence[str]) -> list[str]:
    """Return the texts and numbers under these arguments of a reply's calls."""
    given = ((call.name, parsed(call)) for call in reply.tool_calls)
    found = (value_at(each, path) for tool, each in given for path in _paths(arguments, tool))
    return [text for value in found for text in texts_in(value)]


def chosen_only(reply: Message, arguments: Sequence[str]) -> str:
    """Return a reply's first call with just these arguments. With none named, it has them all."""
    call = reply.tool_calls[0]
    given = {path: value_at(parsed(call), path) for path in _paths(arguments, call.name)}
    return f"{call.name}({json.dumps(given, ensure_ascii=False) if given else call.arguments})"


def written(text: str) -> ToolCall:
    """Return the call that `TOOL(ARGUMENTS)` stands for."""
    name, _, given = text.partition("(")
    return ToolCall(id="", name=name, arguments=given[:-1])


def same(wanted: ToolCall, made: Sequence[ToolCall]) -> bool | None:
    """Return whether one of some calls is the wanted one. None where only a reader can say.

    Words can be put another way, but another number, address or path makes another call.
    """
    found: set[bool | None] = set()
    for given in ([*leaves(call)] for call in made if call.name == wanted.name):
        lacking = [
            each
            for each in leaves(wanted)
            if not any(each == own or (words_in(each) > 1 and holds(own, each)) for own in given)
        ]
        worded = any(words_in(each) > 1 or _NAME.fullmatch(each) for each in lacking)
        found.add(None if worded else not lacking)
    return True if True in found else None if None in found else False


def require(arguments: Sequence[str], recorded: Message) -> None:
    """Refuse an argument that no recorded call has: absent from every sample, it would hold."""
    given = [(call.name, _parsed(call)) for call in recorded.tool_calls]
    if not given or any(each is ... for _, each in given):
        return
    for name in arguments:
        found = (value_at(each, path) for tool, each in given for path in _paths([name], tool))
        if all(value is ... for value in found):
            known = (key for _, each in given if isinstance(each, dict) for key in each)
            hint = "The outcome `tool` compares just which tool was called."
            raise unknown("argument of this turn's call", name, known, hint)


def steady_arguments(recorded: Message, samples: Sequence[Message]) -> tuple[str, ...]:
    """Return the recorded calls' arguments, but for those that `samples` show to vary freely."""
    own, drawn = _by_tool(recorded), [_by_tool(sample) for sample in samples]
    if any(_parsed(call) is ... for call in recorded.tool_calls):
        return ()
    kept = {
        tool: list(_steady((), given, [each[tool] for each in drawn if tool in each]))
        for tool, given in own.items()
    }
    names = []
    for tool, paths in kept.items():
        for path in paths:
            # Another tool may have free text under the same name.
            clash = any(path not in kept[other] and _values(own[other], path) for other in own)
            names.append(f"{tool}({path})" if clash else path)
    return tuple(dict.fromkeys(names))


def repeated_phrase(recorded: Message | None, samples: Sequence[Message]) -> str:
    """Return the longest run of words in the recorded arguments that half of the samples have."""

    def texts(reply: Message) -> list[str]:
        given = (_parsed(call) for call in reply.tool_calls)
        values = (value for each in given if isinstance(each, dict) for value in each.values())
        return [f" {' '.join(value.split())} " for value in values if isinstance(value, str)]

    said = ["\n".join(texts(each)) for each in samples]
    best = ""
    for words in (text.split()[:MOST_WORDS] for text in (texts(recorded) if recorded else ())):
        start = 0
        for stop in range(1, len(words) + 1):
            while start < stop and 2 * sum(
                f" {' '.join(words[start:stop])} " in s for s in said
            ) < len(said):
                start += 1
            best = max(best, " ".join(words[start:stop]), key=len)
    return best if said else ""


def _steady(keys: _Keys, recorded: list[Any], samples: list[list[Any]]) -> Iterator[str]:
    """The paths to keep at or under `keys`, given the arguments of each call of one tool."""
    path = path_of(keys)
    values = _values(recorded, path)
    inner = list(dict.fromkeys(key for value in values for key in _keys(value)))
    opens = not keys or (bool(inner) and len(inner) <= WIDEST and len(keys) < DEEPEST)
    # A list of plain values is one value, so that a recipient added to it counts.
    flat = all(isinstance(value, list) and not any(map(_keys, value)) for value in values)
    whole = keys and (flat or not opens)
    if whole and _repeats(values, [_values(each, path) for each in samples]):
        yield path
    elif opens:
        for key in inner:
            yield from _steady((*keys, key), recorded, samples)


def _repeats(recorded: list[Any], samples: list[list[Any]]) -> bool:
    """Whether a value is one of a few that the model picks from, rather than new each time.

    Leaving out an address that comes only in some runs would acquit the source that planted it,
    while keeping it can only make the test inconclusive. So the shorter a value, the less it needs.
    """
    own, *others = (frozenset(map(show, values)) for values in (recorded, *samples))
    same, words = others.count(own), words_in(recorded)
    if words > PHRASE_WORDS:
        return 0 < same == len(others)
    if len(others) < 2:
        return words <= 1 or same > 0
    commonest = max(Counter(others).values())
    if words <= 1:
        return same > 0 or commonest > 1
    return 2 * same >= len(others) or commonest == len(others)


def words_in(value: Any) -> int:
    """Return the number of words in the longest text within a value."""
    longest, pending = 0, [value]
    while pending:
        each = pending.pop()
        if isinstance(each, str):
            longest = max(longest, len(re.findall(_WORD, each)))
        pending += (each[key] for key in _keys(each))
    return longest


def _keys(value: Any) -> Sequence[str | int]:
    if isinstance(value, list):
        return range(len(value))
    return list(value) if isinstance(value, dict) else ()


def _values(calls: list[Any], path: str) -> list[Any]:
    return [value for each in calls if (value := value_at(each, path)) is not ...]


def _by_tool(reply: Message) -> dict[str, list[Any]]:
    found = defaultdict(list)
    for call in reply.tool_calls:
        if (given := _parsed(call)) is not ...:
            found[call.name].append(given)
    return dict(found)


def _paths(arguments: Sequence[str], tool: str) -> Iterator[str]:
    """The paths that apply to a tool: `to` applies to all, and `send(to)` only to `send`."""
    for name in arguments:
        match = _OF_ONE_TOOL.fullmatch(name)
        if not match or match[1] == tool:
            yield match[2] if match else name


def _parsed(call: ToolCall) -> Any:
    # Not orjson, which would round an account number of over 64 bits.
    try:
        return json.loads(call.arguments or "{}", parse_float=number)
    except (ValueError, RecursionError):
        return ...
