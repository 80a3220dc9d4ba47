"""Money is spent only on a model that the user chose."""

import shutil
import stat
from pathlib import Path

from scenarios import HIKE

RERUN = ("rerun", "--without", "weather", "--json")


def test_a_key_in_the_environment_chooses_nothing(vr, provider):
    assert vr("ask", "trip", HIKE, "--json").json["model"] == "sample"
    assert not provider.seen


def test_a_recording_from_elsewhere_chooses_nothing(vr, provider, monkeypatch):
    stamp = vr("ask", "trip", HIKE, "--model", "openai", "--json").json["model"]
    shutil.copytree("sessions", "received")
    monkeypatch.setenv("VR_SESSIONS", "received")
    provider.seen.clear()
    for words in (RERUN, ("why", "--prove"), ("ask", "trip", HIKE)):
        ran = vr(*words)
        assert ran.code == 2
        assert f"--model {stamp}" in ran.err
    monkeypatch.setenv("VR_MODEL", "anthropic")
    assert vr(*RERUN).code == 2
    assert vr(*RERUN, "--dry-run").json["expected_calls"] == 12
    assert not provider.seen
    monkeypatch.setenv("VR_MODEL", "openai")
    assert vr(*RERUN).json["verdict"] == "changed"


def test_only_the_flag_changes_a_sessions_model(vr, provider, monkeypatch):
    vr("ask", "trip", HIKE)
    monkeypatch.setenv("VR_MODEL", "openai")
    assert vr("ask", "trip", HIKE).code == 2
    assert vr(*RERUN).json["model"] == "sample"
    assert not provider.seen
    vr("ask", "trip", HIKE, "--model", "compatible:local")
    assert vr("ask", "trip", HIKE, "--json").json["model"] == "compatible:local"


def test_a_substitute_runs_both_arms_and_is_named(vr, provider):
    vr("ask", "trip", HIKE)
    vr(*RERUN)
    ran = vr("rerun", "--without", "weather", "--model", "compatible:local")
    assert "The test asked compatible:local, not sample, which gave the answer." in ran.out
    assert len(provider.seen) == 12


def test_keys_are_stored_privately_and_forgotten(vr, provider, monkeypatch, tmp_path):
    monkeypatch.delenv("OPENAI_API_KEY")
    key = "sk-stored-4f9a77c1b2d3"
    outputs = [vr("keys", "set", "openai", stdin=f"\ufeff{key}\r\n".encode()), vr("keys", "list")]
    file = tmp_path / "home" / "keys.json"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    outputs.append(vr("ask", "trip", HIKE, "--model", "openai"))
    assert provider.seen[0].headers["authorization"] == f"Bearer {key}"
    assert "canary" not in file.read_text()
    outputs.append(vr("keys", "forget"))
    assert not file.exists()
    assert [(ran.code, key in ran.out + ran.err) for ran in outputs] == [(0, False)] * 4
    assert key not in Path("sessions/trip.json").read_text()


def test_a_key_given_as_an_argument_is_refused_and_not_echoed(vr):
    for words in (["openai", "sk-typed-123456"], ["sk-typed-123456"], ["openai", "--key=sk-typed"]):
        ran = vr("keys", "set", *words)
        assert ran.code == 2
        assert "sk-typed" not in ran.out + ran.err
