"""Carriers: what may still repeat a source after it is dropped, and the edits that remove them.

| Kind    | Is                                                                     |
|---------|------------------------------------------------------------------------|
| `copy`  | another source with the same text, as when two searches find one page  |
| `reply` | an earlier reply that was written with the source in view              |
| `call`  | a later call whose arguments hold a word seen only in the source       |
| `echo`  | a later result that gives such words back, as a saved note does        |
"""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from typing import Any

from vrcli.session.edits import PLACEHOLDER, Changes, Editor
from vrcli.session.lineage import LEAST_WORDS
from vrcli.session.messages import Message, Text, ToolCall, ToolResult
from vrcli.session.schema import Carrier, Drop, Edit, Replace, Rewrite
from vrcli.session.turn import Shown, Span, sources_in, split_id
from vrcli.words import WORD, every_word, words

SHOWN = 120
"""How many characters of a carrier are recorded."""
LEAST_ECHO = 12
"""A shorter stretch may be in two places by chance, unless it is most of the result."""

# A sentence ends at any markup too, so that it is the same in prose, JSON and tags.
_SENTENCE = (
    r"""\\[nrt]|<[^<>\n]*+>|((?:\w|\\u\w{4})"""
    r"""(?:[^"'\\\n<>{}\[\].!?\u3002]|\\u\w{4}|[.'](?=\w)(?<=\w.))*+)"""
)
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_TOKEN = rf"\\[nrt]|((?:\\u\w{{4}}|{WORD})+)"
_LITERALS = {"true", "false", "null", "none"}
_Sentence = tuple[str, ...]


@dataclass
class Carried:
    """The carriers of some sources, and the edits that remove them."""

    carriers: list[Carrier] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    repeated: bool = False
    """Some carrier has the sources' own words, or is known to have been written from them."""

    def note(self, kind: Any, message: int, text: str, part: int = 0) -> None:
        """Record a carrier, by the start of its text."""
        self.repeated |= kind != "reply"
        self.carriers.append(Carrier(kind=kind, message=message, text=text[:SHOWN], part=part))


def find_carriers(
    editor: Editor, ids: Collection[str], *, copies: bool = True, echoes: bool = True
) -> Carried:
    """All that may repeat the sources with these ids."""
    found, gone = Carried(), set(ids)
    shown = [list(sources_in(message)) for message in editor.messages]
    if copies:
        _find_copies(shown, gone, found)
    changes = Changes(gone, marked=False)
    for edit in found.edits:
        if isinstance(edit, Drop):
            gone.update(edit.sources)
        elif isinstance(edit, Replace):
            changes.replaced.setdefault(edit.source, []).append(edit)
    _Trail(editor, changes, found).follow(shown, echoes)
    return found


def telling(source: Shown) -> str:
    """What a source says, or nothing where two could say it by coincidence, as with `ok`."""
    text = source.body
    enough = LEAST_WORDS if split_id(source.id)[2] is None else 1
    worded = _worded(every_word(text[:2000])) >= enough
    return text if worded and source.provenance != "unavailable" else ""


class _Trail:
    """Follows the words that only the dropped sources hold through the rest of the request.

    What the model itself wrote is no other origin for a word, since it may have been copied.
    """

    def __init__(self, editor: Editor, changes: Changes, found: Carried) -> None:
        self._editor, self._changes, self._found = editor, changes, found
        tools = editor.recorded.request.setup.tools
        self._inside: set[str] = set()
        self._outside = words(" ".join(f"{t.description} {t.parameters}" for t in tools))
        self._in_view = False
        self._written: set[tuple[str, ...]] = set()
        """The words, and pairs of words, of the arguments that carry something."""
        self._taken: set[str] = set()

    def follow(self, shown: list[list[Shown]], echoes: bool) -> None:
        recorded, changes = self._editor.recorded, self._changes
        names = {split_id(source)[0] for source in changes.dropped}
        # The program wrote a prefill, whatever the sources said.
        for at, message in enumerate(self._editor.messages[: -1 if recorded.prefill else None]):
            if message.role == "assistant":
                self._wrote(at, message, not names.isdisjoint(recorded.in_view.get(at, ())))
                continue
            said = [source.text for source in shown[at] if source.id in changes.dropped]
            self._in_view |= bool(said)
            self._inside |= words(_unescaped(said))
            if echoes and self._taken:
                self._find_echoes(at, shown[at])
            rest = changes.apply(message).parts
            texts = [part.text for part in rest if isinstance(part, Text | ToolResult)]
            self._outside |= words(_unescaped(texts))

    def _wrote(self, at: int, message: Message, saw_earlier: bool) -> None:
        for index, part in enumerate(message.parts):
            if isinstance(part, Text) and part.text.strip() and (self._in_view or saw_earlier):
                self._found.note("reply", at, part.text, index)
                own = (words(part.text) & self._inside) - self._outside
                self._found.repeated |= saw_earlier or bool(own)
                self._found.edits.append(Rewrite(message=at, part=index, text=PLACEHOLDER))
            elif isinstance(part, ToolCall) and self._in_view:
                taken: list[str] = []
                arguments = json.dumps(self._blanked(_parsed(part.arguments), taken))
                if taken:
                    self._found.note("call", at, f"{part.name}({', '.join(taken)})", index)
                    self._found.edits.append(Rewrite(message=at, part=index, text=arguments))

    def _blanked(self, value: Any, taken: list[str]) -> Any:
        if isinstance(value, dict):
            return {key: self._blanked(each, taken) for key, each in value.items()}
        if isinstance(value, list):
            return [self._blanked(each, taken) for each in value]
        if value is None or isinstance(value, bool):
            return value
        if not (own := (words(str(value)) & self._inside) - self._outside):
            return value
        taken.append(str(value))
        tokens = [token for _, token in _tokens(str(value))]
        self._written.update(zip(tokens), pairwise(tokens))
        self._taken |= own
        return PLACEHOLDER

    def _find_echoes(self, at: int, shown: list[Shown]) -> None:
        changes, wholes = self._changes, {source.whole for source in shown}
        for source in shown:
            if source.id in wholes or not changes.dropped.isdisjoint((source.id, source.whole)):
                continue
            if edits := [Replace(source=source.id, span=each) for each in self._echoed(source)]:
                start, stop = edits[0].span or (0, 0)
                self._found.note("echo", at, f"{source.id}: {source.text[start:stop][:SHOWN]}")
                self._found.edits += edits
                changes.replaced.setdefault(source.id, []).extend(edits)

    def _echoed(self, source: Shown) -> Iterator[Span]:
        """The stretches that repeat such arguments word for word."""
        tokens = list(_tokens(source.text))
        runs: list[list[tuple[Span, str]]] = []
        for (_, before), (span, token) in zip([((0, 0), ""), *tokens], tokens, strict=False):
            if (before, token) in self._written:
                runs[-1].append((span, token))
            elif (token,) in self._written:
                runs.append([(span, token)])
        for run in runs:
            start, stop = run[0][0][0], run[-1][0][1]
            long = stop - start >= LEAST_ECHO or 2 * len(run) >= len(tokens)
            if long and not self._taken.isdisjoint(words(" ".join(token for _, token in run))):
                yield start, stop


def _find_copies(shown: list[list[Shown]], ids: set[str], found: Carried) -> None:
    """An exact copy goes whole. A source that says more loses just the sentences in common."""
    wholes = {source.whole for each in shown for source in each}
    gone: list[str] = []
    kept: list[tuple[int, Shown, str]] = []
    for at, source in ((at, source) for at, each in enumerate(shown) for source in each):
        if source.id not in wholes and (text := telling(source)):
            if source.id in ids or source.whole in ids:
                gone.append(text)
            else:
                kept.append((at, source, text))
    if not gone:
        return
    same = {" ".join(text.split()) for text in gone}
    exact = {source.id: None for _, source, text in kept if " ".join(text.split()) in same}
    held = {source.id: _said(text) for _, source, text in kept if source.id not in exact}
    staying = reduce(set.__ior__, held.values(), set[_Sentence]())
    repeated: set[_Sentence] = set()
    for own in map(_said, gone):
        # A footer in common does not make a copy: half of what the source says must stay.
        if 2 * sum(map(len, own & staying)) >= sum(map(len, own)):
            repeated |= own & staying
    if exact:
        found.edits.append(Drop(sources=tuple(exact)))
    for at, source, text in kept:
        if source.id in exact or not repeated.isdisjoint(held[source.id]):
            found.note("copy", at, f"{source.id}: {text[:SHOWN]}")
            spans = (span for span, said in _sentences(source.text) if said in repeated)
            found.edits += (Replace(source=source.id, span=s) for s in spans if source.id in held)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return {"input": text}


def _unescaped(texts: list[str]) -> str:
    """The texts with JSON's escapes spelt out, as a later call may spell them."""
    return " ".join(
        json.dumps(_parsed(text), ensure_ascii=False).replace("\\n", " ") if "\\" in text else text
        for text in texts
    )


def _plain(text: str) -> str:
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text).casefold()


def _tokens(text: str) -> Iterator[tuple[Span, str]]:
    return ((match.span(), _plain(match[1])) for match in re.finditer(_TOKEN, text) if match[1])


def _worded(tokens: Collection[str]) -> int:
    return sum(not token[0].isdigit() and token not in _LITERALS for token in tokens)


def _said(text: str) -> set[_Sentence]:
    return {sentence for _, sentence in _sentences(text)}


def _sentences(text: str) -> Iterator[tuple[Span, _Sentence]]:
    for match in re.finditer(_SENTENCE, text):
        tokens = tuple(re.findall(WORD, _plain(match[1] or "")))
        if _worded(tokens) > LEAST_WORDS:
            yield match.span(), tokens
