"""The call log, reviews, and hostile text in every view of the history."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

import vrcli
from fake_provider import error
from scenarios import HIKE, call, documents, result, saved, session_of
from vrcli.models.wire import chat
from vrcli.records import replace
from vrcli.session.messages import Exchange, Reply, Request, say
from vrcli.session.schema import Ignored, Lineage
from vrcli.session.writer import Writer
from vrcli.views import screen
from vrcli.views.spreadsheet import cell

LOCAL = "compatible:local"
HOSTILE = "=cmd|'/c calc'!A1 <script>alert(1)</script> \x1b]0;x\x07\x9b2J [blink]hi[/blink] \u202e"


def test_the_log_holds_exactly_what_was_sent_once_despite_forks(provider):
    vrcli.rerun(vrcli.ask("trip", HIKE, model=LOCAL), without="weather")
    vrcli.fork(name="a-what-if")
    vrcli.fork("trip:1", name="a-copy")
    vrcli.rerun(vrcli.ask("trip", "Are you sure?"), without="crowd", replan=True)
    calls = vrcli.log().calls
    logged = [chat.encode(Request(messages=each.messages), "", 1)["messages"] for each in calls]
    sent = [seen.body["messages"] for seen in provider.seen]
    assert sorted(map(json.dumps, logged)) == sorted(map(json.dumps, sent))
    assert {each.session for each in calls if each.turn == 1} == {"trip"}
    assert len({each.prompt_version for each in calls if each.feature == "ask"}) == 1


def test_filters_and_totals(provider, vr):
    vrcli.rerun(vrcli.ask("trip", HIKE), without="weather")
    paid = vrcli.ask("trip", HIKE, model="anthropic", new=True)
    provider.respond = lambda seen: error(400, "Out of order.")
    vr("ask", "trip", "Are you sure?", "--model", LOCAL)

    def count(*words):
        return vr("log", *words, "--json").json["totals"]["calls"]

    assert count() == 15
    assert (count("trip"), count("trip:r1"), count("1"), count("2")) == (12, 10, 2, 1)
    assert (count("--feature", "Rerun"), count("--provider", "anthropic")) == (10, 2)
    assert (count("--model", "HAIKU"), count("--failed")) == (2, 1)
    log = vrcli.log(limit=1)
    today = log.calls[0].at[:10]
    assert (count("--until", today), count("--since", "2999-01-01")) == (15, 0)
    assert (len(log.calls), log.totals.failed, log.totals.unpriced) == (1, 1, 1)
    assert log.totals.cost == pytest.approx(paid.cost)
    assert log.totals.cost > 0
    assert "FAILED" in vr("log").out
    assert "You advise whether to go" in vr("log", log.calls[0].id[:11].upper()).out


@pytest.mark.parametrize(
    "words",
    ["--feature asks", "--provider claude", "--since May", "--limit -1", "abcdef", "-o log.txt"],
)
def test_a_filter_that_cannot_match_is_an_error_and_not_an_empty_log(vr, words):
    vrcli.ask("trip", HIKE)
    assert vr("log", *words.split()).code == 2


def test_a_review_keeps_the_original_and_every_earlier_review(vr):
    answer = vrcli.ask("trip", HIKE)
    assert "Not reviewed yet" in vr("review").out
    vr("review", "--reject", "--note", "Too bold")
    Path("mine.txt").write_bytes(b"\xef\xbb\xbfGO,\r\nearly.\r\n")
    done = vr("review", "--edit-file", "mine.txt", "--json").json
    assert [each["decision"] for each in done["reviews"]] == ["rejected", "edited"]
    assert done["original"] == vrcli.get_turn().answer == answer.answer
    [logged] = vrcli.log(decision="edited").calls
    assert (logged.answer, logged.review.edited) == (answer.answer, "GO,\nearly.")
    assert vrcli.log(decision="rejected").calls == []


def test_a_review_follows_its_call_into_forks_made_before_and_after(vr):
    vrcli.fork(vrcli.ask("trip", HIKE), name="before")
    vrcli.review("trip:1", "accepted")
    vrcli.fork("trip:1", name="after")
    vrcli.remove_sessions("trip")
    assert [vrcli.review(name).decision for name in ("before", "after")] == ["accepted"] * 2


def test_a_what_if_a_call_and_a_turn_with_no_call_can_each_be_reviewed():
    what_if = vrcli.rerun(vrcli.ask("trip", HIKE), without="weather")
    reviewed = vrcli.review(what_if, "rejected")
    assert reviewed.original == what_if.answer
    assert vrcli.review(reviewed.call, "accepted").decision == "accepted"
    assert vrcli.review(1).decision is None
    vrcli.review(saved(documents(1)), "rejected")
    assert vrcli.export("case.json", output="-", format="jsonl").rejected == 1


@pytest.mark.parametrize("words", [["--accept", "--reject"], ["--edit", " "], ["--note", "Hm"]])
def test_an_unclear_review_is_not_recorded(vr, words):
    vrcli.ask("trip", HIKE)
    assert vr("review", *words).code == 2
    assert vrcli.review().reviews == []


@pytest.fixture
def hostile(provider):
    """A session with hostile text in every field that a view shows."""
    asked = [say("system", HOSTILE), say("user", HOSTILE), call(HOSTILE, HOSTILE)]
    session = session_of([*asked, result(HOSTILE, HOSTILE)], HOSTILE, model=HOSTILE)
    session.turns[0] = replace(session.turns[0], question=1, decision=HOSTILE, notes=(HOSTILE,))
    session.desk, session.ignored = HOSTILE, (Ignored(id=HOSTILE),)
    session.parent = Lineage(session=HOSTILE, id="gone", turn=1)
    for exchange in (
        Exchange(id=HOSTILE, at=HOSTILE, ms=1, error=HOSTILE),
        Exchange(
            id="abcdef",
            at=HOSTILE,
            ms=1,
            reply=Reply(message=say("assistant", HOSTILE), model=HOSTILE),
        ),
    ):
        Writer(session).call(
            exchange, "ask", 1, HOSTILE, request=Request(messages=tuple(asked[:2]))
        )
    Path("sessions").mkdir()
    saved(session, "sessions/bad.json")
    vrcli.review(vrcli.use("bad"), edited=HOSTILE, note=HOSTILE)
    figures = dict.fromkeys(
        ("sources_consulted", "sources_not_live", "model_calls", "answer_step"), 1
    )
    claims = {"decisive_sources": [HOSTILE], "walkthrough": [{"steps": [1], "text": HOSTILE}]}
    provider.respond = lambda seen: json.dumps(figures | claims)


VIEWS = ["sessions", "use", "replay", "replay --step --at 2", "explain", "explain --ai --dry-run"]
VIEWS += [f"explain --ai --model {LOCAL}", "log", "log --full", "review", "log --csv"]
VIEWS += ["export -o -", "export -o - --format jsonl --metadata"]


@pytest.mark.parametrize("terminal", [False, True])
def test_hostile_text_stays_text_in_every_view(hostile, vr, monkeypatch, terminal):
    class Screen(screen.Screen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.live = terminal

    monkeypatch.setattr(screen, "Screen", Screen)
    monkeypatch.setenv("COLUMNS", "400")
    for view in VIEWS:
        for words in [view.split()] + [[*view.split(), "--json"]] * ("--csv" not in view):
            ran = vr(*words)
            assert ran.code == 0, (words, ran.err)
            assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", ran.out + ran.err), words
            assert "<script>alert(1)</script>" in ran.out, words
            if "dry-run" not in view and view != "sessions":
                assert "[blink]hi[/blink]" in ran.out, words


def test_no_cell_of_the_csv_is_a_formula(hostile, vr):
    assert vr("log", "-o", "calls.csv").code == 0
    text = Path("calls.csv").read_text(encoding="utf-8-sig")
    failed, answered = csv.DictReader(io.StringIO(text))
    assert failed["error"].startswith("'=cmd")
    assert (answered["decision"], answered["latency_ms"]) == ("edited", "1")
    assert not [each for each in (*failed.values(), *answered.values()) if each.startswith("=")]


@given(st.text(" =+-@;\t\n\r\"'(|a1"))
def test_a_formula_is_defused_whichever_separator_a_spreadsheet_splits_on(text):
    safe = cell(text)
    assert not safe.lstrip().startswith(("=", "+", "-", "@"))
    for part in re.split("[;\t\n]", safe)[1:]:
        assert not re.match(r" *(=|[-+@].*[(|])", part)
    assert safe.replace("'", "") == text.replace("'", "").replace("\r", "")


def test_a_cell_keeps_plain_lists_and_fits_a_spreadsheet():
    assert cell("GO:\n- clear\n- calm") == "GO:\n- clear\n- calm"
    assert len(cell("\x1b" * 20_000)) < 32_767
    assert cell("a" * 40_000).endswith("--json has it all]")


@pytest.mark.parametrize("feature", [None, "check"])
def test_the_streamed_json_is_the_log_that_the_api_returns(vr, feature):
    vrcli.rerun(vrcli.ask("trip", HIKE), without="weather")
    streamed = vr("log", "--json", *["--feature", feature] * bool(feature)).json
    assert streamed == vrcli.log(feature=feature).model_dump(mode="json")
