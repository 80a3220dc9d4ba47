"""The stretches of a prompt that are sources: tagged blocks, and whatever `--split` marks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from vrcli.errors import UsageError
from vrcli.importers.lists import Stretch, trimmed
from vrcli.recording.messages import Message, Role, Text

Passage = tuple[Stretch, str]
"""Where it is, and the name of its kind."""

_TAG = re.compile(r"<(/?)([A-Za-z][\w.:-]{0,60}+)(?:\s[^<>]*+)?>")
_MARKUP = {"a", "b", "i", "u", "em", "strong", "span", "code", "sub", "sup", "mark", "td", "th"}
_BLANK_LINE = re.compile(r"\n(?:[ \t\r]*+\n)++")
_WORD = re.compile(r"[^\W_]")
_PARAGRAPHS = ("paragraphs", "paragraph", "system")


def tagged(text: str) -> list[Passage]:
    """Every closed block that holds something, outer ones first."""
    opened: dict[str, list[re.Match[str]]] = defaultdict(list)
    blocks = []
    for tag in _TAG.finditer(text):
        name = tag[2].lower()
        if name in _MARKUP or tag[0].endswith("/>"):
            continue
        if not tag[1]:
            opened[name].append(tag)
        elif opened[name]:
            opening = opened[name].pop()
            if tag.start() - opening.end() > 8 or _WORD.search(text, opening.end(), tag.start()):
                blocks.append(((opening.start(), tag.end()), name))
    return sorted(blocks)


def repeated_tags(messages: Iterable[Message]) -> set[str]:
    """Tags that come twice in one prompt. A `<question>` in each of two is not among them."""
    found: set[str] = set()
    for is_prompt, group in groupby(messages, lambda each: each.role in ("system", "user")):
        if is_prompt:
            parts = (part for message in group for part in message.parts)
            texts = (part.text for part in parts if isinstance(part, Text) and not part.sources)
            found |= repeats(block for text in texts for block in tagged(text))
    return found


def repeats(blocks: Iterable[Passage]) -> set[str]:
    return {name for name, times in Counter(name for _, name in blocks).items() if times > 1}


def apart(passages: Iterable[Passage]) -> list[Passage]:
    """Those that do not overlap an earlier or outer one."""
    kept: list[Passage] = []
    for passage in sorted(passages, key=lambda each: (each[0][0], -each[0][1])):
        if not kept or passage[0][0] >= kept[-1][0][1]:
            kept.append(passage)
    return kept


def between(text: str, taken: Iterable[Stretch]) -> Iterator[Stretch]:
    """The stretches that say something outside those taken, which are in order."""
    done = 0
    for start, stop in (*taken, (len(text), len(text))):
        if start > done and _WORD.search(_TAG.sub("", text[done:start])):
            yield trimmed(text, done, start)
        done = max(done, stop)


class Splits:
    """What `--split` asks for: `paragraphs`, or a pattern, any number of times."""

    def __init__(self, specs: str | Sequence[str] | None) -> None:
        specs = [specs] if isinstance(specs, str) else list(specs or ())
        self._paragraphs = next((each for each in specs if each.lower() in _PARAGRAPHS), None)
        self._patterns = {
            each: _compiled(each) for each in specs if each.lower() not in _PARAGRAPHS
        }
        self._unused = dict.fromkeys([*filter(None, [self._paragraphs]), *self._patterns])

    def unused(self) -> list[str]:
        return list(self._unused)

    def passages(self, text: str, role: Role, blocks: list[Passage]) -> list[Passage]:
        """The tagged `blocks` with these splits added. A pattern's matches take precedence."""
        found = apart(each for spec in self._patterns for each in self._matches(spec, text))
        if found:
            gaps = list(between(text, (stretch for stretch, _ in found)))
            blocks = list(_inside(blocks, gaps))
        found = apart(found + blocks)
        if self._paragraphs and role == "system":
            breaks = [gap.span() for gap in _BLANK_LINE.finditer(text)]
            rest = between(text, sorted([*breaks, *(stretch for stretch, _ in found)]))
            found = apart(found + [(stretch, "system") for stretch in rest])
            self._unused.pop(self._paragraphs, None)
        return found

    def _matches(self, spec: str, text: str) -> list[Passage]:
        pattern = self._patterns[spec]
        matches = list(pattern.finditer(text))
        if matches and not any(_WORD.search(match[0]) for match in matches):
            # A match with no letter or digit in it, such as `\n---\n`, can only be a separator.
            found = [(each, "part") for each in between(text, (m.span() for m in matches))]
        else:
            name = next(iter(pattern.groupindex), "")
            found = [(match.span(name or 0), name or "part") for match in matches]
        found = [each for each in found if each[0][0] < each[0][1]]
        if found:
            self._unused.pop(spec, None)
        return found


def _inside(blocks: list[Passage], gaps: list[Stretch]) -> Iterator[Passage]:
    at = 0
    for block in blocks:
        while at < len(gaps) and gaps[at][1] <= block[0][0]:
            at += 1
        if at < len(gaps) and gaps[at][0] <= block[0][0] and block[0][1] <= gaps[at][1]:
            yield block


def _compiled(spec: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(spec.removeprefix("regex:"), re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise UsageError(f"The --split pattern is not valid: {error}. Correct it.") from None
    if pattern.fullmatch(""):
        raise UsageError(
            f"The --split pattern {spec!r} matches empty text. Write one that matches a whole "
            "source, or the separator between two, or write `paragraphs`."
        )
    return pattern
