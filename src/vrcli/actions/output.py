"""Writing the file that `-o` names, without ever costing a recording."""

import os
import re
from pathlib import Path

from vrcli.errors import UsageError
from vrcli.files import read_bytes, write_atomically, writing
from vrcli.recording import bundle, codec
from vrcli.recording.store import Store

# JSON escapes the other controls itself.
_ACTIVE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escaped(json: str) -> str:
    """The same JSON, with nothing in it that could act on a terminal or split a line."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", json)


def write_output(path: Path, data: bytes, store: Store, *, private: bool = True) -> None:
    """Replace `path` whole, unless it is a session or would be taken for one."""
    target = Path(os.path.realpath(path))
    reserved = target.suffix.lower() == ".json" or target.name.startswith(".")
    with writing(path):
        if reserved and target.parent == store.folder.resolve():
            raise UsageError(
                f"{path} is in the sessions folder, where it would replace a session or be "
                "taken for one. Choose a file outside it."
            )
        if not target.parent.is_dir():
            raise UsageError(f"There is no folder {path.parent}. Make it, or choose another file.")
        if target.exists() and not target.is_file():
            raise UsageError(f"{path} is not an ordinary file. Give the name of a file to write.")
        if target.exists() and bundle.kind_of(read_bytes(target, codec.MAX_BYTES)) == "session":
            raise UsageError(f"{path} is a session file, so it was kept. Choose another file.")
    write_atomically(target, data, private=private)
