"""What `--split` asks for: the system prompt's paragraphs, or a pattern's matches."""

import re
from collections.abc import Sequence

from vrcli.errors import UsageError
from vrcli.ingest.sources.stretches import BLANK_LINE, WORD, Chunk, Taken, apart, between
from vrcli.redaction import MARK, Redactor
from vrcli.session.messages import Role

_PARAGRAPHS = ("paragraphs", "paragraph", "system")


class Splits:
    """Every `--split` that was given, and which of them have marked nothing so far."""

    def __init__(self, specs: str | Sequence[str] | None) -> None:
        self.given = specs = (specs,) if isinstance(specs, str) else tuple(specs or ())
        self._paragraphs = next((each for each in specs if each.lower() in _PARAGRAPHS), None)
        self._patterns = {
            each: _compiled(each) for each in specs if each.lower() not in _PARAGRAPHS
        }
        self._unused = dict.fromkeys([*filter(None, [self._paragraphs]), *self._patterns])

    def unused(self) -> list[str]:
        """Those that have marked nothing."""
        return list(self._unused)

    def chunks(self, text: str, role: Role, blocks: list[Chunk]) -> list[Chunk]:
        """What the splits mark. Paragraphs give way to tagged `blocks`, and patterns do not."""
        found = apart(each for spec in self._patterns for each in self._matches(spec, text))
        if self._paragraphs and role == "system":
            matched = Taken(each.at for each in found)
            taken = [*found, *(each for each in blocks if not matched.touches(each.at))]
            breaks = [gap.span() for gap in BLANK_LINE.finditer(text)]
            rest = between(text, [*breaks, *(each.at for each in taken)])
            found = apart(found + [Chunk(at, "system") for at in rest])
            self._unused.pop(self._paragraphs, None)
        return found

    def _matches(self, spec: str, text: str) -> list[Chunk]:
        pattern = self._patterns[spec]
        matches = list(pattern.finditer(text))
        if matches and not any(WORD.search(match[0]) for match in matches):
            # A match with no letter or digit in it, such as `\n---\n`, can only be a separator.
            found = [Chunk(at, "part") for at in between(text, (m.span() for m in matches))]
        else:
            name = next(iter(pattern.groupindex), "")
            found = [Chunk(match.span(name or 0), name or "part") for match in matches]
        found = [each for each in found if each.at[0] < each.at[1]]
        if found:
            self._unused.pop(spec, None)
        return found


def _compiled(spec: str) -> re.Pattern[str]:
    # A recording keeps its patterns, and text is redacted before it is split.
    if Redactor().finds(spec, pattern=True):
        raise UsageError(f"A --split pattern holds a credential. Match {MARK} in its place.")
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
