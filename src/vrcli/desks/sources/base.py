"""What every source takes and gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vrcli.session.messages import Provenance

EVIDENCE_MARK = "vrcli/provenance"
"""In the `_meta` of an MCP result whose structured content is an `Evidence`."""


@dataclass(frozen=True)
class Evidence:
    """What a source said, and where that came from."""

    text: str
    """Sentences for the model. With `items`, only a heading for them, or nothing."""
    provenance: Provenance
    detail: str
    """For people: the service, what was matched, and the credit that its terms ask for."""
    items: tuple[str, ...] = ()
    """The entries of a list result, each of which can be dropped on its own."""
    places: tuple[str, ...] = ()
    """For people: where each item is, such as a file and line."""
    caution: str = ""
    """What the user should hear at once, such as that some files were left out."""
    names: tuple[str, ...] = ()
    """The file of each item, with its page or heading. The item opens with a `heading` of it."""
    edited: frozenset[int] = frozenset()
    """The places of the items that a fork replaced, counted from 0."""

    @property
    def bodies(self) -> list[str]:
        """The items without their headings."""
        headings = map(heading, self.names)
        return [item.removeprefix(next(headings, "")) for item in self.items]

    @property
    def whole(self) -> str:
        """All that it says, as a fork knows it."""
        return "\n\n".join(filter(None, [self.text, *self.bodies]))


def heading(file: str) -> str:
    """The line by which a passage tells the model its file."""
    return f"From {file}:\n"


@dataclass(frozen=True)
class SourceCall:
    """What a source is asked."""

    arguments: Mapping[str, Any]
    question: str
    subject: str = ""


class Unavailable(Exception):
    """A source was not reached, or had nothing. The message says why, as a short clause."""


class Unreached(Unavailable):
    """No usable answer came, as against an answer of "nothing". Only this allows a stand-in."""


class Unclear(Unavailable):
    """Some words could not be read. If they are the user's own, the turn asks what they mean."""

    def __init__(self, why: str, words: str, ask: str) -> None:
        super().__init__(why)
        self.words, self.ask = words, ask
