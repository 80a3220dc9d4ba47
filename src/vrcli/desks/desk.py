"""What a desk file holds. Built-in desks and users' own have the same format."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from vrcli.sources.base import Fetch

Name = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]


class Table(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table in a desk file."""


class Subject(Table, frozen=True):
    """What a conversation is about: one place, film, company or customer at a time."""

    kind: Name
    """Also the name of the argument that it fills."""
    known: dict[str, tuple[str, ...]] = {}
    """Subjects that are recognised in any letter case, each with its other spellings."""
    patterns: tuple[str, ...] = ()
    """Regular expressions whose first group is a subject."""


class SourceSpec(Table, frozen=True, kw_only=True):
    name: Name
    kind: Literal["builtin"]
    service: str
    description: str
    arguments: dict[Name, str] = {}
    """What the model must pass, each with its description."""
    optional: dict[Name, str] = {}
    timeout: Annotated[float, Meta(gt=0)] = 15
    stand_ins: dict[str, str] = {}
    """By known subject: what to say, labelled as a stand-in, when the source is not reached."""

    def fetch(self) -> Fetch:
        from vrcli.sources.builtin import service

        return service(self.service)


class Desk(Table, frozen=True):
    instructions: str
    name: str = ""
    about: str = ""
    decisions: tuple[str, ...] = ()
    starters: tuple[str, ...] = ()
    subject: Subject | None = None
    source: tuple[SourceSpec, ...] = ()

    @property
    def outcome(self) -> str | None:
        return f"choice:{','.join(self.decisions)}" if self.decisions else None
