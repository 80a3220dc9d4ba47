"""What a desk file holds. Built-in desks and users' own have the same format."""

from pathlib import Path
from typing import Any

from pydantic import StrictBool

from vrcli.desks.sources.folder import real, route
from vrcli.desks.sources.specs import Builtin, Fixed, Name, SourceSpec, Table, Words
from vrcli.session.lineage import digest


class Subject(Table, frozen=True):
    """What a conversation is about: one place, film, company or customer at a time."""

    kind: Name
    """Also the name of the argument that it fills."""
    known: dict[Words, tuple[Words, ...]] = {}
    """Subjects that are recognised in any letter case, each with its other spellings."""
    patterns: tuple[str, ...] = ()
    """Regular expressions whose first group is a subject."""
    only_known: StrictBool = False
    fictional: tuple[str, ...] = ()
    """Known subjects that do not exist, and so are never looked up on a built-in service."""
    confirm: StrictBool = False
    """A message that names no subject is not taken to be about the current one unchecked."""

    def definition(self) -> dict[str, Any]:
        """What a check's recording rests on. `confirm` alters no request that gets an answer."""
        return {key: each for key, each in super().definition().items() if key != "confirm"}


class Desk(Table, frozen=True):
    """A desk file: instructions, decision words, a subject and sources."""

    instructions: Words
    about: str = ""
    decisions: tuple[Words, ...] = ()
    outcome: str | None = None
    """As `--outcome` takes it. The loader makes it a choice among the decisions, if any."""
    starters: tuple[Words, ...] = ()
    subject: Subject | None = None
    source: tuple[SourceSpec, ...] = ()
    name: str = ""
    """Set by the loader: a built-in desk's name, or the path to a file from the current folder."""
    file: str = ""
    """Set by the loader: the real path of a user's own desk."""

    def pins(self, spec: SourceSpec) -> bool:
        """Whether a source is about the subject, and the model may not choose another for it."""
        if self.subject is None:
            return False
        kind = self.subject.kind
        about = kind in spec.used or (isinstance(spec, Fixed) and bool(spec.by_subject))
        about |= isinstance(spec, Builtin)
        return self.subject.only_known or (about and kind not in spec.declared)

    @property
    def pinned(self) -> bool:
        """Whether only the user may change the subject."""
        return any(map(self.pins, self.source))

    @property
    def confirms(self) -> bool:
        """Whether a message that names no subject must be checked before sources are read."""
        return self.pinned or bool(self.subject and self.subject.confirm)

    def key(self, sessions: Path) -> str:
        """The same from any current folder, and after the whole project has moved."""
        return digest(route(real(sessions), Path(self.file))) if self.file else ""
