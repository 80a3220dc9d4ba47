"""A source as a desk file describes it. Nothing here runs or fetches anything."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from vrcli.desks.sources import folder
from vrcli.desks.sources.base import SourceCall
from vrcli.desks.sources.context import MAX_BYTES
from vrcli.desks.sources.template import QUESTION, as_text, fixed_path, placeholders
from vrcli.records import Value

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
Words = Annotated[str, Field(pattern=r"\S")]
Seconds = Annotated[float, Field(strict=True, gt=0, le=3600)]
Argv = Annotated[tuple[str, ...], Field(min_length=1)]
Split = Literal["whole", "heading", "paragraph", "line", "json"]


class Table(Value, frozen=True, extra="forbid"):
    """A table in a desk file."""

    def definition(self) -> dict[str, Any]:
        """Every key with its value. Recordings of `vr check` hold digests of this very form."""
        fields = type(self).model_fields.items()
        return {field.alias or name: getattr(self, name) for name, field in fields}


class SourceSpec(Table, frozen=True):
    """The keys that every `[[source]]` has."""

    kind: ClassVar[str]
    templated: ClassVar[tuple[str, ...]] = ()
    """The keys that take `{name}`."""

    name: Name
    description: str = ""
    arguments: dict[Name, str] = {}
    """What the model must pass, each with its description."""
    optional: dict[Name, str] = {}
    timeout: Seconds = 15
    max_bytes: Annotated[int, Field(strict=True, gt=0, le=20_000_000)] = 100_000
    """The most that it may put before the model."""
    label: Literal["synthetic"] | None = None
    """A desk may admit that a source is made up. It cannot claim a better label."""
    stand_ins: dict[str, Words] = {}
    """By subject: what to say, labelled as a stand-in, when the source is not reached."""
    desk_file: str = ""
    """Set by the loader."""

    def definition(self) -> dict[str, Any]:
        """The same, less what alters no result: where the desk is, and the description."""
        return super().definition() | {"kind": self.kind, "desk_file": "", "description": ""}

    @property
    def home(self) -> Path:
        """What relative paths start from."""
        return Path(self.desk_file).parent

    @property
    def declared(self) -> dict[str, str]:
        return self.arguments | self.optional

    def templates(self) -> Iterator[tuple[str, str]]:
        """Each key that takes `{name}`, with its text."""
        return ((key, text) for key in self.templated for text in _strings(getattr(self, key)))

    @property
    def used(self) -> set[str]:
        """The names in its placeholders."""
        return {name for _, text in self.templates() for name in placeholders(text)}

    def values(self, call: SourceCall) -> dict[str, str]:
        """What fills each of its placeholders in one call."""
        texts = {name: as_text(name, call.arguments.get(name)) for name in self.used}
        return texts | {QUESTION: call.question}

    def secret_templates(self) -> Iterator[tuple[str, str]]:
        """Each key that takes `${NAME}`, with its text."""
        for table in ("headers", "env"):
            yield from ((f"{table}.{key}", text) for key, text in getattr(self, table, {}).items())
        if url := getattr(self, "url", ""):
            yield "url", url

    def local_files(self) -> list[Path]:
        """The files that it may read, as far as can be told without running anything."""
        return []


class Builtin(SourceSpec, frozen=True):
    """One of the services that come with `vr`."""

    kind = "builtin"
    service: str


SERVICES = {
    "weather": ("trip", ("place", "day")),
    "place": ("trip", ("place",)),
    "crowd": ("trip", ("place", "day")),
    "itunes": ("itunes", ("film", "year")),
    "plot": ("films", ("film", "year")),
    "reception": ("films", ("film", "year")),
    "filings": ("filings", ("company",)),
    "insiders": ("insiders", ("company",)),
    "sentiment": ("sentiment", ("company",)),
}
"""By name, its module in `vrcli.services` and its arguments, of which the first is required."""


class Splittable(SourceSpec, frozen=True):
    """A source whose text can be divided into items."""

    split: Split = "whole"
    """How its text divides into items, each of which can be dropped on its own."""
    pick: str = ""
    """The part of a JSON reply to keep, as in `data.results`."""

    @property
    def most_read(self) -> int:
        """The bytes that its reply may have. Only what is picked from it must fit `max_bytes`."""
        return max(self.max_bytes, MAX_BYTES) if self.pick else self.max_bytes


class Fixed(Splittable, frozen=True):
    """Text written in the desk file, for everyone or for each subject."""

    kind = "text"
    text: str = ""
    by_subject: dict[str, Words] = {}


class Files(Splittable, frozen=True):
    """Files or folders, read afresh on each call."""

    kind = "files"
    templated = ("path", "search")
    path: Words | Argv
    include: Words | Argv = "*"
    search: str = "{question}"
    """What passages are ranked against, when not all of them are sent."""
    top: Annotated[int, Field(strict=True, gt=0)] | None = None

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(_strings(self.path))

    def root(self, template: str) -> Path:
        """The file or folder that no argument can lead out of."""
        return folder.beside(self.home, fixed_path(template))

    def walk(self, start: Path, root: Path) -> folder.Walked:
        """The files at or below `start` that `include` allows."""
        return folder.walk(start, root, _strings(self.include), Path(self.desk_file))

    def local_files(self) -> list[Path]:
        roots = map(self.root, self.paths)
        return list(dict.fromkeys(file for root in roots for file in self.walk(root, root).files))


class Http(Splittable, frozen=True):
    """An HTTP GET from a template."""

    kind = "http"
    templated = ("url",)
    url: str
    headers: dict[str, str] = {}


class Command(Splittable, frozen=True):
    """A program and its arguments."""

    kind = "command"
    templated = ("command", "stdin")
    command: Argv
    stdin: str = ""
    watch: tuple[Words, ...] = ()
    """Other files and folders that it reads, so that `vr check` sees them change."""
    env: dict[str, str] = {}

    def local_files(self) -> list[Path]:
        return folder.named_by((*self.command, *self.watch), Path(self.desk_file))


class Mcp(Splittable, frozen=True):
    """One tool of a server. The model can reach no tool that the desk does not name."""

    kind = "mcp"
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    tool: str = ""
    watch: tuple[Words, ...] = ()
    fixed: dict[str, Any] = Field(alias="with", default_factory=dict)
    """Arguments that the desk sets, and the model cannot."""
    timeout: Seconds = 30

    def templates(self) -> Iterator[tuple[str, str]]:
        for key, value in self.fixed.items():
            yield from ((f"with.{key}", text) for text in _strings(value))

    def local_files(self) -> list[Path]:
        arguments = [text for _, text in self.templates()] if self.command else []
        words = [*self.command, *arguments, *self.watch]
        return folder.named_by(words, Path(self.desk_file))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple | list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


KINDS: dict[str, type[SourceSpec]] = {
    shape.kind: shape for shape in (Fixed, Files, Http, Command, Mcp, Builtin)
}
