"""`desks`: what there is to ask, and a start on a desk of your own."""

import os
import re
import shlex
from pathlib import Path

from vrcli.desks.desk import Desk
from vrcli.desks.loader import BUILT_IN, built_in_names, is_desk_file, load_desk
from vrcli.desks.prompt import system_message
from vrcli.desks.sources import specs
from vrcli.desks.sources.files import unreadable
from vrcli.desks.sources.folder import route
from vrcli.desks.sources.template import variables
from vrcli.errors import UsageError
from vrcli.files import writing
from vrcli.models.providers import DEFAULT_MODEL, provider_of
from vrcli.models.sample import has_rules
from vrcli.reading.outcomes import Outcome, typed_outcome
from vrcli.records import Value


class DeskSummary(Value, frozen=True):
    """What a desk decides and consults, as `vr desks` shows it."""

    name: str
    """As `vr ask` takes it."""
    about: str
    decisions: tuple[str, ...]
    sources: dict[str, str]
    """Each source's description, by name."""
    starters: tuple[str, ...]
    subject: str | None
    """The kind of thing that its conversations are about."""
    reaches: dict[str, str]
    """For a desk file: what each source reads, fetches or runs."""
    unread: dict[str, dict[str, str]]
    """For each `files` source that has any: the files that it cannot read, with the reason."""
    needs_model: bool
    """The sample model has no rules for it, and VR_MODEL chooses no other."""


def list_desks() -> list[DeskSummary]:
    """The built-in desks, with their sources and starter questions."""
    return list(map(get_desk, built_in_names()))


def get_desk(desk: str | os.PathLike[str]) -> DeskSummary:
    """Check a desk and describe it. Nothing in it is run."""
    loaded = load_desk(os.fspath(desk))
    outcome_of(loaded)
    return DeskSummary(
        name=loaded.name,
        about=loaded.about,
        decisions=loaded.decisions,
        sources={spec.name: spec.description for spec in loaded.source},
        starters=loaded.starters,
        subject=loaded.subject.kind if loaded.subject else None,
        reaches={spec.name: _reach(spec) for spec in loaded.source if loaded.file},
        unread={name: files for name, files in unread_files(loaded).items() if files},
        needs_model=not can_answer(loaded, os.environ.get("VR_MODEL", "").strip() or DEFAULT_MODEL),
    )


def _reach(spec: specs.SourceSpec) -> str:
    """What a source reads, fetches or runs, for someone deciding whether to trust the desk."""
    match spec:
        case specs.Builtin():
            does = f"asks the built-in {spec.service}"
        case specs.Files():
            does = f"reads {', '.join(spec.paths)}"
        case specs.Http():
            does = f"fetches {spec.url}"
        case specs.Command():
            does = f"runs {shlex.join(spec.command)}"
        case specs.Mcp():
            does = f"calls {spec.tool or spec.name} on {spec.url or shlex.join(spec.command)}"
        case _:
            does = "text in the desk file"
    secrets = {name for _, text in spec.secret_templates() for name in variables(text)}
    return ", with $".join([does, *sorted(secrets)])


def new_desk(name: str | os.PathLike[str]) -> DeskSummary:
    """Write a commented desk file that runs as it is. No file is ever replaced."""
    typed = os.fspath(name)
    if not re.search(r"\w[^/\\]*\Z", typed) or not typed.isprintable():
        raise UsageError(f"{typed[:100]!r} cannot name a desk. Try `vr desks new refunds`.")
    path = Path(os.path.expanduser(typed if is_desk_file(typed) else f"{typed}.toml"))  # noqa: PTH111
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write((BUILT_IN.parent / "template.toml").read_bytes())
        except FileExistsError:
            raise UsageError(f"{path} already exists. Choose another name.") from None
    return get_desk(path)


def unread_files(desk: Desk) -> dict[str, dict[str, str]]:
    """By source, the files that cannot be read, named from the desk's folder, with the reason."""
    return {
        spec.name: {route(spec.home, path): why for path, why in unreadable(spec).items()}
        for spec in desk.source
        if isinstance(spec, specs.Files)
    }


def can_answer(desk: Desk, model: str) -> bool:
    """Whether a model can serve a desk. One that is only rules needs rules for it."""
    names = [spec.name for spec in desk.source]
    return provider_of(model).is_ai or has_rules(system_message(desk).text, names)


def outcome_of(desk: Desk) -> Outcome | None:
    """What reruns of a desk's answers compare, if it says."""
    try:
        return typed_outcome(desk.outcome) if desk.outcome else None
    except UsageError as error:
        raise UsageError(f"{desk.name}: key `outcome`: {error}") from None
