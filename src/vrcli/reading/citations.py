"""Which sources an answer cites."""

import re
from collections.abc import Iterator, Sequence

from vrcli.reading.terms import CITATION, URL
from vrcli.session.messages import UNSEEN
from vrcli.session.turn import Shown, split_id

_LABEL = re.compile(
    r"""\s*(?:\[(?:[^\W\d]+[ _:#]*)?(\d{1,4})\]|<\w+\s[^<>]*?\b(?:id|index)=["']?(\d{1,4})\b"""
    r"""|\{\s*"(?:id|index)": ?"?(\d{1,4})\b"""
    r"|(?:#+ )?[^\W\d]+ #?(\d{1,4}) ?(?::|$)|(\d{1,4})[.)] )",
    re.MULTILINE,
)
# A link in a source's prose is something that it says, and one in a field is where it is from.
_OWN_URL = re.compile(rf"""(?:^|^\w+: |": ?"|="|>)({URL.pattern})(?=$|["<])""", re.MULTILINE)


class Citations:
    """Resolves `[2]`, a name or a URL to the sources that the prompt labelled so."""

    def __init__(self, sources: Sequence[Shown]) -> None:
        shown = [each for each in sources if each.provenance not in UNSEEN]
        wholes = {each.whole for each in shown}
        ids = {each.id for each in shown}
        finest = [each for each in shown if each.id not in wholes]
        self._numbered: dict[int, list[str]] = {}
        self._named: dict[str, list[str]] = {}
        for source in finest:
            if label := _LABEL.match(source.text) or _LABEL.match(source.name):
                number = int(next(filter(None, label.groups())))
                self._numbered.setdefault(number, []).append(source.id)
            names = {
                source.name,
                re.split(r"[/\\]", source.name)[-1],
                *_OWN_URL.findall(source.text),
            }
            # A name that could be an ordinary word, such as "weather", is no citation.
            for name in (each for each in names if re.search(r"\w[./_]\w|\w \w", each)):
                self._named.setdefault(name.casefold().rstrip("/"), []).append(source.id)
        if not self._numbered:
            for source in finest:
                # A model can count elements and results, but not paragraphs as `vr` split them.
                listed = source.text.startswith("<") or source.whole in ids
                if listed and (item := split_id(source.id)[2]) is not None:
                    self._numbered.setdefault(item, []).append(source.id)

    def cited_by(self, text: str) -> tuple[str, ...]:
        """The ids of the sources that a text cites."""
        numbers: list[int] = []
        for match in CITATION.finditer(text):
            for each in re.split("[,;]", match["square"] or match["lenticular"]):
                ends = [int(end) for end in re.findall(r"\d+", each)]
                numbers += (n for n in sorted(self._numbered) if ends[0] <= n <= ends[-1])
        # A number that two lists share points to neither.
        ids = [self._numbered[n][0] for n in numbers if len(self._numbered[n]) == 1]
        ids += (each for name, _ in self._names_in(text) for each in self._named[name])
        return tuple(dict.fromkeys(ids))

    def without_names(self, text: str) -> str:
        """A text without the names of the sources that it cites."""
        for _, pattern in self._names_in(text):
            text = pattern.sub(" ", text)
        return text

    def _names_in(self, text: str) -> Iterator[tuple[str, re.Pattern[str]]]:
        folded = text.casefold()
        for name in sorted(each for each in self._named if each in folded):
            exact = rf"(?<![\w/.-]){re.escape(name)}(?![/.-]?\w)"
            # A title is cited in brackets or quotes. Elsewhere it may just be the topic.
            if " " in name:
                exact = rf"[\[(\"\u201c*](?:\w+: )?{exact}[.,]?[\])\"\u201d*]"
            if (pattern := re.compile(exact, re.IGNORECASE)).search(text):
                yield name, pattern
