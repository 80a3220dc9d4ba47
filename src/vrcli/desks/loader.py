"""Finding and reading desk files."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from vrcli.desks.desk import Desk
from vrcli.errors import unknown

BUILT_IN = Path(__file__).parent / "builtin"


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_desk(name: str) -> Desk:
    wanted = name.strip().casefold()
    if wanted not in built_in_names():
        raise unknown("desk", name, built_in_names(), "`vr desks` describes them.")
    desk = msgspec.toml.decode((BUILT_IN / f"{wanted}.toml").read_bytes(), type=Desk)
    return replace(desk, name=wanted)
