"""Which sources an answer cites, by the labels and names that the request itself gives them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from vrcli.reading.terms import URL
from vrcli.session.messages import UNSEEN, Message, Text
from vrcli.session.turn import Shown, split_id

_LABELS = (
    re.compile(r"""\s*<\w+\s(?>="[^"\n]{0,300}+"|[^<>])*?\b(?:id|index)=["']?([\w.-]{1,40})"""),
    re.compile(r"""\s*(?:\{\s*"(?:\w+_)?(?:id|index)"|id): ?"?([\w.-]{1,40})""", re.IGNORECASE),
    re.compile(r"\s*\[(?:[^\W\d]+[ _:#]*)?(\d{1,4})\]"),
    re.compile(r"\s*(?:#+ )?[^\W\d]+ #?(\d{1,4}) ?(?::|$)", re.MULTILINE),
    re.compile(r"\s*(\d{1,4})[.)] "),
)
"""How a source may open with its label. A label that is called an id outranks a list's number."""
_BRACKETS = re.compile(
    r"[\[\uff3b\u3010]\^?(?P<square>[^\[\]\uff3d\u3011\n]{1,80})[\]\uff3d\u3011]"
    r"|<sup>(?P<raised>[\d, ]{1,40})</sup>|[({](?P<round>[^(){}\n]{1,80})[)}]"
)
_NUMBERS = re.compile(
    r"(?:([^\W\d]++)[ _:#]*+)?(\d{1,4})(?: ?[\u2013-] ?(\d{1,4}))?(?:[:\u2020].*)?"
)
_INDEXED = re.compile(r"`[^`\[]*\w\[[^`]*`")
"""Code, in which `rows[0]` cites nothing."""
_FILE = re.compile(r"\[(?:\w++: ?)?(?:[\w.-]++/)*+([\w-]++(?:\.[a-z]\w++)++)\](?!\()")
# A link in a source's prose is something that it says, and one in a field is where it is from.
_OWN_URL = re.compile(rf"""(?:^|^\w+: |": ?"|="|>)({URL.pattern})(?=$|["<])""", re.MULTILINE)
_NAMING = ("source", "url", "filename", "title", "document_title")
"""The fields of a provider's structured citation that name what it cites."""


class Citations:
    """Resolves `[2]`, a name, a URL or a provider's own citation in `reply` to sources."""

    def __init__(self, sources: Sequence[Shown], reply: Message | None = None) -> None:
        shown = [each for each in sources if each.provenance not in UNSEEN]
        wholes = {each.whole for each in shown}
        self._finest = [each for each in shown if each.id not in wholes]
        self._parts = [each for each in (reply.parts if reply else ()) if isinstance(each, Text)]
        self._labelled = self._labels() or self._counted({each.id for each in shown})
        self._named: dict[str, list[str]] = {}
        for source in self._finest:
            file = re.split(r"[/\\]", source.name)[-1]
            for name in {source.name, file, *_OWN_URL.findall(source.text)} - {""}:
                self._named.setdefault(name.casefold().rstrip("/"), []).append(source.id)

    def _labels(self) -> dict[str, list[Shown]]:
        found: dict[str, list[Shown]] = {}
        for pattern in _LABELS:
            own: dict[str, list[Shown]] = {}
            for source in self._finest:
                if label := pattern.match(source.text) or pattern.match(source.name):
                    own.setdefault(label[1].casefold(), []).append(source)
            found = own | found
        return found

    def _counted(self, ids: set[str]) -> dict[str, list[Shown]]:
        """A model can count elements and results, but not paragraphs as `vr` split them."""
        found: dict[str, list[Shown]] = {}
        for source in self._finest:
            listed = source.text.startswith("<") or source.whole in ids
            if listed and (item := split_id(source.id)[2]) is not None:
                found.setdefault(str(item), []).append(source)
        return found

    def cited_by(self, text: str) -> tuple[str, ...]:
        """The ids of the sources that a claim cites."""
        return tuple(dict.fromkeys(each for _, ids in self._marks(text) for each in ids))

    def unresolved(self, text: str) -> tuple[str, ...]:
        """A claim's citations that point at no source, or at one in each of several lists."""
        return tuple(dict.fromkeys(mark for mark, ids in self._marks(text) if not ids))

    def _marks(self, text: str) -> Iterator[tuple[str, list[str]]]:
        for match in _BRACKETS.finditer(_INDEXED.sub("", text)):
            for piece in re.split("[,;]", match["square"] or match["raised"] or match["round"]):
                yield from self._in_brackets(piece.strip(), loose=bool(match["round"]))
        for cited in _FILE.finditer(text):
            file = cited[1].casefold()
            if not any(file in f"{each.name} {each.text}".casefold() for each in self._finest):
                yield cited[0], []
        yield from ((name, self._named[name]) for name, _ in self._names_in(text))
        for given in self._structured(text):
            names = [str(given[key]) for key in _NAMING if given.get(key)]
            quote = str(given.get("cited_text", "")).strip()
            ids = [each.id for each in self._finest if quote and quote in each.text]
            named = (self._named.get(name.casefold().rstrip("/"), []) for name in names)
            yield next(iter(names), quote[:40]), ids or next(filter(None, named), [])

    def _in_brackets(self, piece: str, *, loose: bool) -> Iterator[tuple[str, list[str]]]:
        """Round brackets hold much else, so there a number needs its source's own word too."""
        if not piece.isdigit() and piece.casefold() in self._labelled:
            yield piece, _of_one_list(self._labelled[piece.casefold()])
        elif numbers := _NUMBERS.fullmatch(piece):
            word, first, last = (numbers[1] or "").casefold(), numbers[2], numbers[3] or numbers[2]
            held = [self._labelled.get(str(n), []) for n in range(int(first), int(last) + 1)]
            opens = (word in source.text[:20].casefold() for each in held for source in each)
            if not loose or (word and any(opens)):
                yield f"[{piece}]", [source for each in held for source in _of_one_list(each)]

    def _structured(self, claim: str) -> Iterator[dict[str, Any]]:
        """Anthropic cites for a whole block, and OpenAI at a place in one."""
        for part in self._parts:
            start, words = part.text.find(claim), part.text.strip()
            for key in ("citations", "annotations"):
                listed = part.extra.get(key)
                for given in listed if isinstance(listed, list) else ():
                    if isinstance(given, dict):
                        at = given.get("index", given.get("start_index"))
                        if not isinstance(at, int):
                            yield from [given] * (start >= 0 or bool(words and words in claim))
                        elif 0 <= start < at <= start + len(claim) + 1:
                            yield given

    def without_names(self, text: str) -> str:
        """A text without the names of the sources that it cites."""
        for _, pattern in self._names_in(text):
            text = pattern.sub(" ", text)
        return text

    def _names_in(self, text: str) -> Iterator[tuple[str, re.Pattern[str]]]:
        folded = text.casefold()
        # A name that could be an ordinary word, such as "weather", is no citation.
        names = (n for n in self._named if n in folded and re.search(r"\w[./_]\w|\w \w", n))
        for name in sorted(names):
            exact = rf"(?<![\w/.-]){re.escape(name)}(?![/.-]?\w)"
            # A title is cited in brackets or quotes. Elsewhere it may just be the topic.
            if " " in name:
                exact = rf"[\[(\"\u201c*](?:\w+: )?{exact}[.,]?[\])\"\u201d*]"
            if (pattern := re.compile(exact, re.IGNORECASE)).search(text):
                yield name, pattern


def _of_one_list(sources: Sequence[Shown]) -> list[str]:
    """The chunks that share a label. One that two lists share points to neither."""
    lists = {split_id(each.id)[:2] for each in sources}
    return [each.id for each in sources] if len(lists) == 1 else []
