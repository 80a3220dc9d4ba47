"""The instruction files, skills and commands that a coding agent quotes in its prompt.

Each agent frames them in its own fixed words, which are the same in its log and on the wire.
"""

import re
from collections.abc import Iterable
from itertools import zip_longest

from vrcli.ingest.sources.chunks import LONGEST_NAME
from vrcli.ingest.sources.stretches import Chunk, size, trimmed

_PATH = r"(?:/|[A-Za-z]:\\)[^\n]{1,500}"
_CODEX = r"\A# AGENTS\.md instructions.*+\s++<INSTRUCTIONS>\n"
_FRAMES = (
    # Claude Code
    ("file", "{}", rf"Contents of ({_PATH}?)(?: \([^()\n]*+\))?:\n"),
    ("skill", "{}/SKILL.md", rf"\ABase directory for this skill: ({_PATH})\n"),
    # Codex, which puts the user's own file before the project's
    ("file", "global AGENTS.md", rf"({_CODEX})(?=(?s:.*)\n--- project-doc ---\n)"),
    ("file", "AGENTS.md", rf"({_CODEX}|--- project-doc ---\n)"),
    ("skill", "{}", rf"\A<skill>\n<name>.*+\n<path>({_PATH})</path>\n"),
    # Gemini CLI and OpenCode
    ("file", "{}", r"--- Context from: ([^\n]{1,500}) ---\n"),
    ("file", "{}", rf"Instructions from: ({_PATH})\n"),
)
"""A kind of source, its name, and the line that opens it, which has one group."""
_OPENING = re.compile(f"^(?:{'|'.join(frame[2] for frame in _FRAMES)})", re.MULTILINE)
_MAY_OPEN = ("Contents of ", "Base directory", "# AGENTS.md", "<skill>", " from: ")
"""Many times quicker than `_OPENING`, which most text need not meet."""
_CLOSING = re.compile(
    r"\n(?:</system-reminder>|</INSTRUCTIONS>|</skill>\s*+\Z|--- End of Context from: "
    r"|Skills provide specialized instructions)"
)
_ANNOUNCED = re.compile(
    r"\s*+(?:<command-message>[^\n]*+\s*+<command-name>(?P<command>[^\n<]++)"
    r"|(?:<system-reminder>\s*+)?Called the Read tool with the following input: "
    r'\{"file(?:_p|P)ath":"([^"\n]++)"|Content from @([^\n]+):\s*+\Z)'
)
"""A text which says that all of the next one is a command's prompt, or a file the user named."""
_AROUND = ("--- Content from referenced files ---", "--- End of content ---")
_FOLDER = re.compile(
    rf"(?:(?:Primary w|W)orking directory: |<cwd>|Workspace Directories:\*\*\n  - )({_PATH}?)"
    r"(?:</cwd>|$)",
    re.MULTILINE,
)


def files_in(text: str, before: str = "") -> list[Chunk]:
    """What a text quotes, each with its name. `before` is the text that it follows."""
    openings = list(_OPENING.finditer(text)) if any(each in text for each in _MAY_OPEN) else []
    if (announced := _ANNOUNCED.match(before)) and not (openings and openings[0].start() == 0):
        name = announced[announced.lastindex or 0].replace("\\\\", "\\")
        return [Chunk(trimmed(text, 0, len(text)), announced.lastgroup or "file", name)]
    found = []
    for opening, following in zip_longest(openings, openings[1:]):
        stop, row = following.start() if following else len(text), opening.lastindex or 0
        closing = _CLOSING.search(text, opening.end() - 1, stop)
        at = trimmed(text, opening.end(), closing.start() if closing else stop)
        kind, name, _ = _FRAMES[row - 1]
        found += [Chunk(at, kind, name.format(opening[row]))] * (size(at) > 0)
    return found


def only_frames(text: str) -> bool:
    """Whether a text only says that a file comes next, or that the files have ended."""
    return bool(_ANNOUNCED.match(text)) or text.strip() in _AROUND


def folder_in(texts: Iterable[str]) -> str:
    """The folder that a coding agent's prompt says it works in, or nothing."""
    found = next(filter(None, map(_FOLDER.search, texts)), None)
    return found[1].strip().rstrip("/\\") if found else ""


def within(folder: str, name: str) -> str:
    """A name with each path in that folder made relative to it."""
    for start in (f"{folder}/", f"{folder}\\") if folder else ():
        name = re.sub(rf"(?<![\w./\\-]){re.escape(start)}", "", name)
    return "".join(filter(str.isprintable, name))[:LONGEST_NAME]
