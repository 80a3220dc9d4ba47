"""The Agent Skill that teaches an assistant to use `vr`, and writing it into a project."""

import re
from hashlib import blake2b
from importlib.resources import files
from pathlib import Path
from typing import Literal

from vrcli.errors import UsageError
from vrcli.files import read_text, write_atomically, writing
from vrcli.results import Displayed

HOMES = (".claude", ".agents")
"""Claude Code reads the first. Codex, Gemini CLI and OpenCode read the second."""
LONGEST = 1_000_000

_SEAL = re.compile(r"^metadata:\n  checksum: \S+\n", re.MULTILINE)

Installation = Literal["written", "updated", "current", "kept"]


class Installed(Displayed, frozen=True):
    """Where the skill is."""

    files: dict[str, Installation]
    """By path, what was done. A file that `vr` did not write as it stands is `kept`."""


def install_skill(project: str | Path = ".") -> Installed:
    """Write the skill into a project. An older copy is replaced only if nobody has edited it."""
    if not Path(project).is_dir():
        raise UsageError(f"There is no folder {project}. Give the project's folder.")
    skill = _sealed(files(__name__).joinpath("SKILL.md").read_text("utf-8"))
    paths = (Path(project, home, "skills", "vr", "SKILL.md") for home in HOMES)
    return Installed(files={str(path): _install(path, skill) for path in paths})


def _sealed(skill: str) -> str:
    """The text with its own checksum in its front matter, by which an edit shows."""
    checksum = blake2b(skill.encode(), digest_size=8).hexdigest()
    return skill.replace("\n---\n", f'\nmetadata:\n  checksum: "{checksum}"\n---\n', 1)


def _install(path: Path, skill: str) -> Installation:
    with writing(path):
        linked, present = path.is_symlink(), path.exists()
    if linked or present:
        try:
            old = read_text(path, LONGEST)
        except UsageError:
            return "kept"
        if old == skill:
            return "current"
        if linked or not _SEAL.search(old) or old != _sealed(_SEAL.sub("", old, 1)):
            return "kept"
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, skill.encode(), private=False)
    return "updated" if present else "written"
