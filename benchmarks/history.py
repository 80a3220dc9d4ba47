"""CPU time of the history and audit commands, start-up included, as recordings grow.

python benchmarks/history.py
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

import vrcli
from vrcli.recording import codec
from vrcli.recording.messages import Message, Text
from vrcli.recording.schema import Lineage, Session, new_id
from vrcli.recording.store import load
from vrcli.recording.writer import Writer, new_session

SIZES = (10, 100, 1000)
REPEATS = 3
COMMANDS = (
    "sessions",
    "use s0:1",
    "replay s0",
    "explain s0",
    "explain s0 --ai --dry-run",
    "log",
    "log -o calls.csv",
    "log -o calls.json",
    "review s0:1 --accept",
    "export s0 -o all.vr.json",
    "export s0 -o turns.jsonl",
    "import all.vr.json",
    "sessions rename s0 first",
    "sessions remove s1",
)


def repeated(seed: Session, turns: int) -> Session:
    """The seed's turn and its calls, over and over, each time with text of its own."""
    session = new_session(seed.desk)
    session.setups = seed.setups
    writer = Writer(session)
    for number in range(1, turns + 1):
        mark = Text(f"{session.id} {number}")
        start = len(session.messages)
        writer.messages(Message(each.role, (*each.parts, mark)) for each in seed.messages)

        def moved(row, start=start):
            request = tuple((a + start, b + start) for a, b in row.request)
            return replace(row, request=request, reply=row.reply + start)

        session.turns.append(moved(seed.turns[0]))
        session.variants += [
            replace(v, turn=number, hash=f"{v.hash}{number}") for v in seed.variants
        ]
        session.calls += [
            replace(
                moved(call), id=new_id(), turn=number, probe=call.probe and f"{call.probe}{number}"
            )
            for call in seed.calls
        ]
    return session


def fill(folder: Path, seed: Session, sessions: int, turns: int) -> None:
    """Sessions s0, s1, ..., each with up to three forks."""
    folder.mkdir(parents=True)
    ids = []
    for number in range(max(sessions, 2)):
        session = repeated(seed, 1 if number else turns)
        if number:
            parent = (number - 1) // 3
            session.parent = Lineage(f"s{parent}", ids[parent], 1)
        ids.append(session.id)
        (folder / f"s{number}.json").write_bytes(codec.encode(session))


def cpu_ms(command: str, folder: Path) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    times = []
    for _ in range(REPEATS):
        shutil.rmtree(folder / "sessions", ignore_errors=True)
        shutil.copytree(folder / "original", folder / "sessions")
        before = spent()
        words = [sys.executable, "-m", "vrcli", *command.split()]
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
        times.append(spent() - before)
    return min(times) * 1000


def main() -> None:
    os.environ.pop("VR_SESSIONS", None)
    with tempfile.TemporaryDirectory() as scratch:
        asked = vrcli.ask(
            "trip", "Should I hike Mission Peak?", model="sample", offline=True, sessions=scratch
        )
        vrcli.rerun(asked, without="weather", sessions=scratch)
        seed = load(Path(asked.path))
        folders = {}
        for what in ("turns", "sessions"):
            for size in SIZES:
                folder = folders[f"{size} {what}"] = Path(scratch, f"{size}-{what}")
                fill(folder / "original", seed, *((1, size) if what == "turns" else (size, 1)))
        print(f"CPU ms, best of {REPEATS}; {len(seed.calls)} model calls a turn")
        print(f"{'':26}" + "".join(f"{name:>14}" for name in folders))
        for command in COMMANDS:
            row = "".join(f"{cpu_ms(command, folder):14.0f}" for folder in folders.values())
            print(f"{command:26}{row}", flush=True)


if __name__ == "__main__":
    main()
