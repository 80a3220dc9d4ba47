"""Finding the log that a coding agent last wrote for the current folder."""

import os
from contextlib import suppress
from pathlib import Path

from vrcli.credentials import setting
from vrcli.errors import UsageError
from vrcli.ingest.parsing import embedded, first, word

AGENTS = {
    "claude-code": ("Claude Code", "CLAUDE_CONFIG_DIR", "~/.claude", "projects/*/*.jsonl"),
    "codex": ("Codex", "CODEX_HOME", "~/.codex", "sessions/**/*.jsonl"),
}
"""Each agent's name, the variable that moves its folder, that folder, and its logs there."""


def latest_log(agent: str) -> Path:
    """The last written of the logs that began in this folder and hold a reply."""
    name, variable, usual, pattern = AGENTS[agent]
    home, dated = Path(os.path.expanduser(setting(variable) or usual)), []  # noqa: PTH111
    for path in home.glob(pattern):
        with suppress(OSError):
            dated.append((path.stat().st_mtime, path))
    for _, path in sorted(dated, reverse=True):
        with suppress(OSError, ValueError):
            if _answered_here(path):
                return path
    raise UsageError(
        f"{home} holds no log of a {name} conversation in {Path.cwd()}. Run this in the folder "
        f"where {name} was started, give the log's path, or set {variable}."
    )


def _answered_here(path: Path) -> bool:
    """The log says where it began, since different folders may get one name under `projects`."""
    here = False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in map(embedded, file):
            if not here and (folder := word(line, "cwd", "payload/cwd")):
                by_a_sub_agent = first(line, "isSidechain", "payload/source/subagent")
                if by_a_sub_agent or not Path.cwd().samefile(folder):
                    return False
                here = True
            if here and (
                word(line, "payload/role", "type") == "assistant" or word(line, "payload/call_id")
            ):
                return True
    return False
