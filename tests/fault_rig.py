"""Real processes that are killed, crowded or refused by the disk. Run as a script, on POSIX.

Each is forked from this one, which has already imported vr, so that hundreds take seconds.
"""

import ctypes
import gc
import json
import os
import random
import resource
import signal
import sys
import time
import traceback
from pathlib import Path

import vrcli
from scenarios import HIKE
from vrcli.session import store

PATH = Path("sessions/s.json")
CAPABILITY_VERSION_3 = 0x20080522


def start(work, *arguments):
    if pid := os.fork():
        return pid
    try:
        work(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def kills():
    """Kill a writer at a random moment, 200 times, and read the file after each."""
    vrcli.ask("trip", HIKE, session="s")
    began = time.monotonic()
    store.save(PATH, store.load(PATH))
    window, chance, save = time.monotonic() - began, random.Random(8), store.save

    def write_for_ever(pipe):
        def announced(path, session):
            os.write(pipe, b".")
            save(path, session)

        store.save = announced
        while True:
            with store.edit(PATH, before.id) as session:
                session.turns.append(session.turns[0])

    grew, after = 0, store.load(PATH)
    gc.disable()  # A search for garbage would have each fork copy all of its parent's memory.
    for _ in range(200):
        before = after
        heard, pipe = os.pipe()
        pid = start(write_for_ever, pipe)
        os.read(heard, 1)
        time.sleep(chance.uniform(0, 2 * window))
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(heard)
        os.close(pipe)
        after = store.load(PATH)
        assert after.turns[: len(before.turns)] == before.turns
        assert after.messages == before.messages
        grew += len(after.turns) > len(before.turns)
    vrcli.ask("trip", HIKE, session="s")
    return {"grew": grew, "files": sorted(path.name for path in PATH.parent.iterdir())}


def crowd():
    """Twenty processes each ask, then rerun their own turn and the first, in one session."""
    vrcli.ask("trip", HIKE, session="s", model="compatible:local")

    def work(number):
        turn = vrcli.ask("trip", f"{HIKE} {number}", session="s")
        assert vrcli.get_turn(turn).question == f"{HIKE} {number}"
        vrcli.rerun(turn, without="weather", max_calls=2)
        assert vrcli.rerun("s:1", without="weather").verdict == "changed"

    return [os.waitpid(pid, 0)[1] for pid in [start(work, number) for number in range(20)]]


def _refused():
    said = []
    for work in (
        lambda: vrcli.ask("trip", HIKE, session="s"),
        lambda: vrcli.rerun("s:1", without="weather"),
        lambda: vrcli.fork("s:1"),
    ):
        try:
            work()
        except vrcli.DiskError as error:
            said.append([str(error), getattr(error.result, "answer", None)])
    return {"said": said, "decision": vrcli.why("s:1").decision}


def _prepared():
    vrcli.fork(vrcli.rerun(vrcli.ask("trip", HIKE, session="s"), without="crowd"))
    vrcli.why()
    return PATH.read_bytes()


def full_disk():
    before = _prepared()
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    return _refused() | {"intact": PATH.read_bytes() == before}


def read_only():
    before = _prepared()
    for path in (*PATH.parent.iterdir(), PATH.parent, Path()):
        path.chmod(0o555)
    if os.geteuid() == 0:
        # Root may write anywhere, and another user might not be able to read the checkout.
        header, none = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, none) == 0
    return _refused() | {"intact": PATH.read_bytes() == before}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
