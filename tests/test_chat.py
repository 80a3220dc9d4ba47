"""`vr chat`, fed from a pipe."""

import json
from pathlib import Path

import pytest

import vrcli
from fake_provider import Raw
from own_desks import desk, source
from scenarios import HIKE, hiker
from vrcli.desks.chat import DeskChat
from vrcli.desks.turn import AskOptions
from vrcli.session.store import load


def chat(vr, *lines, desk="trip", flags=()):
    return vr("chat", desk, *flags, stdin="\r\n".join(lines).encode("utf-8-sig"))


def test_a_starter_is_asked_explained_rerun_and_forked(vr):
    lines = ["1", "", "/why", "/sources", "/without weather", "/diff", "/fork dry", "On Sunday?"]
    ran = chat(vr, *lines, "/why --prove", "/quit", "never asked")
    assert ran.code == 0
    assert f"1. {HIKE}" in ran.err
    marks = ["GO.", "Next: /why", "Alignment", "Verdict: changed", "GO -> POSTPONE", "into dry"]
    assert sorted(marks, key=ran.out.index) == marks
    assert "Next: vr " not in ran.out
    assert len(load(Path("sessions/trip.json")).turns) == 1
    forked = load(Path("sessions/dry.json"))
    assert [turn.decision for turn in forked.turns] == ["POSTPONE", "POSTPONE"]
    assert len(forked.proofs) == 1


def test_a_mistake_or_a_failed_call_does_not_end_the_chat(vr, provider):
    provider.respond = lambda seen: Raw(401, {}, "no") if "Twice" in seen.text else hiker(seen)
    lines = ["/why", "/wy", "1", "/without", "/without wether", "/diff", f"Twice: {HIKE}", "2"]
    ran = chat(vr, *lines, flags=["--model", "openai"])
    for said in ("Ask a question first", "'/why'", "what to drop", "'weather'", "no what-if"):
        assert said in ran.err
    assert ran.code == 5
    turns = load(Path("sessions/trip.json")).turns
    assert [turn.status for turn in turns] == ["complete", "partial", "complete"]


def test_it_continues_the_current_session_with_its_history_until_new(vr, provider):
    vrcli.ask("trip", HIKE, model="openai")
    ran = chat(vr, "/sources", "With a dog?", "/new", "/subject mt tam", "Is it far?")
    assert "Continuing session trip" in ran.err
    assert HIKE in provider.seen[2].text
    assert HIKE not in provider.seen[-1].text
    latest = vrcli.get_turn()
    assert (latest.session, latest.subject) == ("trip-2", "Mount Tamalpais")
    assert latest.model.startswith("openai")


def test_another_terminal_cannot_take_its_session_away():
    talk = DeskChat("trip", AskOptions())
    first = talk.ask(HIKE, vrcli.Watcher())
    vrcli.ask("trip", "What about Mount Tam?", new=True)
    second = talk.ask("On Sunday?", vrcli.Watcher())
    assert (second.session, second.subject) == (first.session, "Mission Peak")


def test_a_turn_that_ctrl_c_stopped_is_the_chat_s_latest(monkeypatch):
    def interrupted(work):
        work.close()
        raise KeyboardInterrupt

    talk = DeskChat("trip", AskOptions())
    monkeypatch.setattr("vrcli.desks.ask.run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        talk.ask(HIKE, vrcli.Watcher())
    assert (talk.turn, vrcli.get_turn(talk.turn).status) == ("trip:1", "partial")


def test_json_leaves_only_results_on_stdout(vr):
    ran = chat(vr, "1", "/help", "/without order", desk="support", flags=["--json"])
    answer, end = json.JSONDecoder().raw_decode(ran.out)
    assert (answer["decision"], json.loads(ran.out[end:])["verdict"]) == ("REFUND", "changed")


def test_a_desk_that_needs_a_model_says_so_before_the_prompt(vr):
    ran = chat(vr, "Well?", desk=desk(source(kind="text", text="A fact.")))
    assert (ran.code, "--model" in ran.err, "Type a question" in ran.err) == (2, True, False)


def test_an_unknown_subject_is_refused_before_it_costs_a_question(vr):
    ran = chat(vr, "/subject nobody", "Should Dana get a refund?", desk="support")
    assert "no customer named 'nobody'" in ran.err
    assert "REFUND" in ran.out


def test_a_chat_keeps_the_caller_s_own_model_through_a_restart():
    class Mine:
        name = "mine"

        def reply(self, request):
            return "POSTPONE."

    talk = DeskChat("trip", AskOptions(consult="all"), Mine())
    for _ in range(2):
        answer = talk.ask("Should I hike Mission Peak?", vrcli.Watcher())
        assert (answer.model, answer.decision, answer.turn) == ("python:mine", "POSTPONE", 1)
        assert talk.without(["weather"], vrcli.Watcher()).verdict == "held"
        talk.restart()
