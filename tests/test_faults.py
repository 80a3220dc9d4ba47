"""Killed writers, crowds, a disk that refuses and a provider that misbehaves."""

import itertools
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from filelock import FileLock

import vrcli
from fake_provider import STREAM, Raw, error, streamed
from scenarios import HIKE, hiker
from vrcli.experiments.compare import adds_only_the_placeholder
from vrcli.session.store import load

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="the rig forks")


def rig(name):
    script = Path(__file__).with_name("fault_rig.py")
    ran = subprocess.run([sys.executable, script, name], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    return json.loads(ran.stdout)


@posix
def test_two_hundred_kills_while_writing_lose_no_earlier_turn_and_leave_no_litter():
    after = rig("kills")
    assert after["grew"] > 0
    assert not [name for name in after["files"] if name.endswith(".tmp")]


@posix
@pytest.mark.parametrize("fault", ["full_disk", "read_only"])
def test_a_disk_that_refuses_still_shows_results_and_keeps_earlier_turns(fault):
    after = rig(fault)
    (ask, answer), (rerun, what_if), (fork, _) = after["said"]
    assert "not saved" in ask and answer.startswith("GO")
    assert "not saved" in rerun and what_if.startswith("POSTPONE")
    assert "Could not write" in fork
    assert (after["intact"], after["decision"]) == (True, "GO")


@posix
def test_twenty_processes_save_every_turn_and_paid_sample_once(provider):
    assert rig("crowd") == [0] * 20
    session = load(Path("sessions/s.json"))
    assert (len(session.turns), len(session.reruns)) == (21, 40)
    assert len({call.id for call in session.calls}) == len(session.calls) == len(provider.seen)


def test_no_lock_is_held_while_waiting_for_a_model(provider):
    vrcli.ask("trip", HIKE, model="compatible:local")
    one_at_a_time, free = threading.Lock(), []

    def respond(seen):
        with one_at_a_time, FileLock("sessions/.vr.lock", timeout=0):
            free.append(seen)
        return hiker(seen)

    provider.respond = respond
    provider.seen.clear()
    vrcli.prove(vrcli.ask("trip", HIKE))
    assert len(free) == len(provider.seen) > 10


def _broken_stream(seen, stall=None):
    """The wrong decision, up to where the stream would have ended."""
    yield from streamed(seen, "POSTPONE. This never finishes.")[:3]
    if stall:
        stall.wait(30)
    raise ConnectionError


@pytest.mark.parametrize("model", ["anthropic", "openai", "compatible:local"])
@pytest.mark.parametrize("fault", ["throttle", "stall", "drop", "html"])
@pytest.mark.usefixtures("impatient")
def test_a_faulty_provider_gives_no_wrong_verdict_and_the_work_resumes(provider, model, fault):
    vrcli.ask("trip", HIKE, model=model)
    over, healthy = threading.Event(), itertools.count()
    faults = {
        "throttle": lambda seen: error(429, "Slow down.", {"retry-after-ms": "1"}),
        "stall": lambda seen: Raw(200, STREAM, _broken_stream(seen, over)),
        "drop": lambda seen: Raw(200, STREAM, _broken_stream(seen)),
        "html": lambda seen: Raw(200, {"content-type": "text/html"}, "<h1>POSTPONE</h1>"),
    }
    provider.respond = lambda seen: hiker(seen) if next(healthy) < 4 else faults[fault](seen)
    with pytest.raises(vrcli.ProviderError, match="resumes"):
        vrcli.rerun(without="crowd", timeout=1 if fault == "stall" else 30)
    over.set()
    assert vrcli.why().verdicts == []

    # Which calls came back is a race, and those that check the placeholder are not the verdict's.
    session = load(Path("sessions/trip.json"))
    arms = {each.hash for each in session.variants if not adds_only_the_placeholder(each)}
    kept = sum(call.probe in arms and not call.error for call in session.calls)
    provider.respond = hiker
    again = vrcli.rerun(without="crowd")
    assert (again.verdict, again.dropped.held, again.model_calls) == ("held", 5, 10 - kept)
