"""ask, sources, why, rerun, diff and fork, as a user runs them."""

import json
import stat
from pathlib import Path

import pytest

import vrcli
from fake_provider import KEYS
from fake_services import FakeServices
from scenarios import HIKE, MODELS

TAM = 'What about "Mount Tamalpais"?'


def labels(result):
    return {source["id"]: source["provenance"] for source in result["sources"]}


@pytest.mark.parametrize("model", ["sample", *MODELS])
def test_the_whole_job_as_json(vr, provider, model):
    asked = vr("ask", "trip", HIKE, "--model", model, "--json").json
    assert (asked["session"], asked["turn"], asked["decision"]) == ("trip", 1, "GO")
    assert labels(asked) == {"weather": "fallback", "place": "fallback", "crowd": "synthetic"}
    assert vr("sources", "--json").json["sources"] == asked["sources"]
    why = vr("why", "1", "--json").json
    assert (why["sources"][0]["id"], why["proof"]) == ("weather", None)

    crowd = vr("rerun", "--without", "crowd", "--json").json
    calls = 10 if model == "sample" else 10 + 2  # A real model may react to the placeholder itself.
    assert (crowd["rerun"], crowd["verdict"], crowd["model_calls"]) == ("r1", "held", calls)
    weather = vr("rerun", "--without", "WEATHER", "--json").json
    assert (weather["verdict"], weather["without"]) == ("changed", ["weather"])
    assert (weather["original"], weather["decision"]) == ("GO", "POSTPONE")
    assert (weather["baseline"]["held"], weather["dropped"]["held"]) == (5, 0)
    assert (weather["model_calls"], weather["fetches"], weather["carriers"]) == (5, 0, [])
    assert len(provider.seen) == (0 if model == "sample" else 2 + calls + 5)

    diff = vr("diff", "--json").json
    assert diff["decision_changed"]
    assert [change["id"] for change in diff["sources"]] == ["weather"]

    parent = Path(asked["path"]).read_bytes()
    fork = vr("fork", "--json").json
    assert (fork["parent"], fork["ignored"]) == ("trip", ["weather"])
    later = vr("ask", "trip", TAM, "--json").json
    assert (later["session"], later["turn"]) == (fork["session"], 2)
    assert labels(later)["weather"] == "ignored"
    assert later["model"] == asked["model"]
    assert Path(asked["path"]).read_bytes() == parent
    written = "".join(path.read_text() for path in Path("sessions").iterdir())
    assert not any(key in written for key in KEYS.values())


def test_the_whole_job_in_words(vr):
    asked = vr("ask", "trip", HIKE)
    assert asked.out.startswith("Illustration:")
    assert "rules, not AI" in asked.out
    assert "Consulted weather: stand-in" in asked.err
    assert "stand-in data: offline" in vr("sources").out
    assert "GO still comes up" in vr("rerun", "--without", "crowd").out
    rerun = vr("rerun", "--without", "weather").out
    assert "Verdict: changed" in rerun
    assert "5 model calls, 0 fetches" in rerun
    why = vr("why", "1").out
    assert "a hint, not proof" in why
    assert "without weather: changed (r2)" in why
    assert "GO -> POSTPONE" in vr("diff").out
    assert "Ignored from here on: weather" in vr("fork").out
    assert "Continued session trip-without-weather" in vr("ask", "trip", TAM).out


def test_every_suggested_command_runs(vr):
    import shlex

    ran = vr("--sessions", "my folder", "ask", "trip", HIKE)
    seen = []
    for _ in range(5):
        line = next(line for line in ran.out.splitlines() if line.startswith("Next: "))
        words = shlex.split(line)[2:]
        seen.append(words[0])
        ran = vr(*words)
        assert ran.code == 0, ran.err
    assert seen == ["why", "why", "rerun", "diff", "fork"]


def test_live_data_is_fetched_once_and_the_turn_stays_small(vr, monkeypatch):
    monkeypatch.delenv("VR_OFFLINE")
    with FakeServices() as services:
        for name, value in services.env().items():
            monkeypatch.setenv(name, value)
        asked = vr("ask", "trip", HIKE, "--json").json
        assert labels(asked) == {"weather": "live", "place": "live", "crowd": "synthetic"}
        assert asked["fetches"] == len(services.seen("/")) > 0
        assert Path(asked["path"]).stat().st_size <= 8000
        assert vr("rerun", "--without", "weather", "--json").json["fetches"] == 0
        assert asked["fetches"] == len(services.seen("/"))


@pytest.mark.parametrize(
    ("model", "place", "label"),
    [
        ("sample", "Mission Peak", "fallback"),
        ("sample", "Half Dome", "unavailable"),
        ("sample", "Mission Peak, Montana", "unavailable"),
        ("compatible:local", "Mission Peak", "unavailable"),
    ],
)
def test_stand_ins_serve_only_starters_on_the_sample_model(
    provider, monkeypatch, model, place, label
):
    monkeypatch.delenv("VR_OFFLINE")
    with FakeServices() as services:
        services.reply("/", status=503)
        for name, value in services.env().items():
            monkeypatch.setenv(name, value)
        answer = vrcli.ask("trip", f"Should I hike {place}?", model=model)
    assert answer.sources[0].provenance == label
    assert "503" in answer.sources[0].detail


def test_no_stand_in_hides_that_a_service_had_nothing(monkeypatch):
    monkeypatch.delenv("VR_OFFLINE")
    with FakeServices() as services:
        for name, value in services.env().items():
            monkeypatch.setenv(name, value)
        weather = vrcli.ask("trip", "Should I hike Mission Peak on 2031-05-03?").sources[0]
    assert weather.provenance == "unavailable"
    assert "outside the forecast" in weather.detail


def test_ignored_sources_stay_ignored_through_later_forks(provider):
    first = vrcli.ask("trip", HIKE, model="compatible:local")
    vrcli.fork(vrcli.rerun(first, without="weather"))
    second = vrcli.ask("trip", "Are you sure?")
    assert vrcli.fork(vrcli.rerun(second, without="crowd")).ignored == ["weather", "crowd"]
    assert vrcli.fork().ignored == ["weather", "crowd"]
    provider.seen.clear()
    vrcli.ask("trip", "And now?")
    assert provider.seen[0].tools == ["place"]
    assert not any("Forecast" in seen.text or "Crowds at" in seen.text for seen in provider.seen)


def test_a_fork_from_an_earlier_turn_holds_nothing_later(vr):
    vr("ask", "trip", HIKE)
    vr("rerun", "--without", "weather")
    vr("ask", "trip", TAM)
    assert vr("fork", "--json").json["ignored"] == []
    fork = vr("fork", "trip:1", "--name", "early", "--json").json
    assert "Tamalpais" not in Path(fork["path"]).read_text()
    assert vr("rerun", "--without", "weather", "--json").json["model_calls"] == 0
    assert vr("fork", "--name", "early").code == 2


def test_session_and_new_choose_where_a_turn_goes(vr):
    vr("ask", "trip", HIKE)
    assert vr("ask", "trip", HIKE, "--session", "side", "--json").json["ref"] == "side:1"
    assert vr("ask", "trip", HIKE, "--json").json["turn"] == 2
    assert vr("ask", "trip", HIKE, "--new", "--json").json["session"] == "trip-2"
    assert vr("why", "sessions/side.json:1", "--json").json["session"] == "side"
    assert vr("diff", "trip:1", "side:1", "--json").json["decision_changed"] is False


def test_the_sessions_folder_is_private_and_ignored_by_git(vr):
    path = Path(vr("ask", "trip", HIKE, "--json").json["path"])
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert (path.parent / ".gitignore").read_text() == "*\n"
    assert json.loads(path.read_text())["format"] == 3


def test_a_folder_with_other_files_is_not_hidden_from_git(vr):
    Path("notes.txt").write_text("mine")
    assert vr("ask", "trip", HIKE, "--sessions", ".").code == 0
    assert not Path(".gitignore").exists()


def test_the_api_works_inside_a_running_event_loop():
    import asyncio

    async def notebook():
        return vrcli.rerun(vrcli.ask("trip", HIKE), without="weather")

    assert asyncio.run(notebook()).verdict == "changed"


def test_escapes_and_markup_in_a_reply_stay_text(vr, provider):
    provider.respond = lambda seen: "GO. \x1b]0;owned\x07\x1b[2J [bold]x[/bold] \u202e\x9b"
    outputs = [vr("ask", "trip", HIKE + "\x1b[31m", "--model", "openai", "--consult", "all")]
    commands = [["sources"], ["why"], ["rerun", "--without", "crowd"], ["diff"], ["diff", "--json"]]
    outputs += [vr(*command) for command in commands]
    for ran in outputs:
        assert ran.code == 0
        assert not set(ran.out + ran.err) & set("\x1b\x07\u202e\x9b")
    assert r"\x1b[2J [bold]x[/bold]" in outputs[0].out


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["ask", "trp", HIKE], "Did you mean 'trip'?"),
        (["rerun", "--without", "wether"], "Did you mean 'weather'?"),
        (["rerun"], "weather, place, crowd"),
        (["why", "7"], "Did you mean 1?"),
        (["why", "0"], "Did you mean 1?"),
        (["why", "trpi:1"], "Did you mean 'trip'?"),
        (["why", "missing.json:1"], "There is no file missing.json"),
        (["why", "--dry-run"], "--prove"),
        (["diff"], "no rerun yet"),
        (["ask", "trip", "  "], "empty"),
        (["ask", "trip", "x" * 100_001], "100,000 characters"),
        (["ask", "trip", HIKE, "--session", "../out"], "cannot name a session"),
        (["ask", "trip", HIKE, "--model", "anthropic"], "vr keys set anthropic"),
        (["ask", "trip", HIKE, "--timeout", "nan"], "--timeout"),
        (["rerun", "--without", "crowd", "--margin", "2"], "margin"),
        (["rerun", "--without", "crowd", "--concurrency", "0"], "--concurrency"),
        (["rerun", "--without", "crowd", "--outcome", "choise:A,B"], "Did you mean 'choice'?"),
    ],
)
def test_bad_input_names_the_cause_and_loses_nothing(vr, words, says):
    path = Path(vr("ask", "trip", HIKE, "--json").json["path"])
    before = path.read_bytes()
    ran = vr(*words)
    assert (ran.code, ran.out) == (2, "")
    assert says in ran.err
    assert path.read_bytes() == before
