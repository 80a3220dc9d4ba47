"""Finding and reading desk files. Loading one runs nothing."""

import os
import tomllib
from pathlib import Path
from typing import Any

from vrcli.desks.desk import Desk, Subject
from vrcli.desks.mistakes import Mistake, check_desk, check_source, read_table, within
from vrcli.desks.sources.folder import real, route
from vrcli.desks.sources.specs import KINDS, SourceSpec
from vrcli.errors import UsageError, unknown
from vrcli.files import read_text
from vrcli.records import replace

BUILT_IN = Path(__file__).parent / "builtin"
MAX_BYTES = 1_000_000
MAX_SOURCES = 128
"""The most tools that providers take in one request."""


def built_in_names() -> list[str]:
    """The names of the desks that come with `vr`."""
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def is_desk_file(name: str) -> bool:
    """Only a name that says so is a file, so that no file can stand in for a built-in desk."""
    return name.lower().endswith(".toml")


def load_desk(name: str, base: Path | None = None) -> Desk:
    """A built-in desk, or a file. Its path and its label start from `base`, or from here."""
    if not is_desk_file(name):
        wanted = _built_in(name)
        return replace(_read(BUILT_IN / f"{wanted}.toml", wanted), name=wanted)
    typed = (base or Path()) / os.path.expanduser(name)  # noqa: PTH111
    desk = _read(typed, str(typed))
    return replace(desk, name=_label(typed, base or Path()), file=str(real(typed)))


def _built_in(name: str) -> str:
    wanted = name.strip().casefold()
    if wanted in built_in_names():
        return wanted
    hint = "`vr desks` describes them. A desk of your own is a path that ends in .toml"
    if os.path.isfile(f"{name}.toml"):  # noqa: PTH113
        hint += f", such as {name}.toml"
    raise unknown("desk", name, built_in_names(), f"{hint}.")


def _label(path: Path, base: Path) -> str:
    label = route(real(base), real(path.parent) / path.name)
    return f"./{label}" if label.startswith(("-", "~")) else label


def _read(path: Path, shown: str) -> Desk:
    text = read_text(path, MAX_BYTES)
    try:
        return _build(_extended(tomllib.loads(text)), str(real(path)))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{shown} is not valid TOML: {error}. Correct that line: text needs straight quotes, "
            "a backslash needs 'single' ones, and each source begins with [[source]]."
        ) from None
    except Mistake as mistake:
        raise UsageError(f"{shown}: {mistake}") from None
    except (RecursionError, ValueError):
        raise UsageError(f"{shown} is nested too deeply, or has a huge number. Fix it.") from None


def _extended(data: dict[str, Any]) -> dict[str, Any]:
    """With `extends`, a built-in desk supplies the keys and sources that the file does not."""
    if "extends" not in data:
        return data
    name = str(data.pop("extends"))
    if name not in built_in_names():
        raise Mistake("extends", str(unknown("built-in desk", name, built_in_names())))
    base = tomllib.loads(read_text(BUILT_IN / f"{name}.toml", MAX_BYTES))
    own = _source_tables(data)
    kept = [each for each in base["source"] if all(each["name"] != s.get("name") for s in own)]
    return base | data | {"source": kept + own}


def _source_tables(data: dict[str, Any]) -> list[dict[str, Any]]:
    tables = data.get("source", [])
    if not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
        raise Mistake("source", "Begin each source with [[source]], in double brackets.")
    if len(tables) > MAX_SOURCES:
        raise Mistake("source", f"The limit is {MAX_SOURCES}. Use one folder for many documents.")
    return tables


def _build(data: dict[str, Any], file: str) -> Desk:
    tables, subject = _source_tables(data), data.get("subject")
    desk = read_table(Desk, data | {"source": [], "subject": None})
    if subject is not None:
        if not isinstance(subject, dict):
            raise Mistake("subject", 'It is a table. Write [subject], then kind = "customer".')
        with within("[subject]"):
            desk = replace(desk, subject=read_table(Subject, subject))
    sources = []
    for number, table in enumerate(tables, 1):
        with within(f"source {str(table.get('name', ''))[:64] or number}"):
            sources.append(replace(_source(table), desk_file=file))
            check_source(sources[-1], desk.subject)
    choice = f"choice:{','.join(desk.decisions)}" if desk.decisions else None
    desk = replace(desk, source=tuple(sources), outcome=desk.outcome or choice)
    check_desk(desk)
    return desk


def _source(table: dict[str, Any]) -> SourceSpec:
    kind = str(table.get("kind", "")).strip().casefold()
    if not kind:
        raise Mistake("kind", f"It is missing. Add one of: {', '.join(KINDS)}.")
    if kind not in KINDS:
        raise Mistake("kind", str(unknown("kind of source", kind, KINDS)))
    return read_table(KINDS[kind], {key: each for key, each in table.items() if key != "kind"})
