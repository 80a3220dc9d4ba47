"""What a rerun sends, what it pays for, and what it concludes."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import vrcli
from fake_provider import Raw
from scenarios import HIKE, MODELS, VR, call, documents, hiker, result, saved, session_of
from vrcli.errors import UsageError
from vrcli.session.edits import PLACEHOLDER, Editor
from vrcli.session.messages import Message, Opaque, Text, Tool, ToolCall, say
from vrcli.session.schema import Variant
from vrcli.session.store import load
from vrcli.session.turn import RecordedTurn

LOCAL = "compatible:local"
QUESTION = say("user", "Refund my order?")


@pytest.fixture(autouse=True)
def chosen(monkeypatch):
    monkeypatch.setenv("VR_MODEL", LOCAL)


def tools(*names):
    return [Tool(name=name, description="", parameters={"type": "object"}) for name in names]


def test_a_first_verdict_and_its_check_of_the_notice_are_one_wave(provider):
    vrcli.ask("trip", HIKE, model="openai")
    wave = threading.Barrier(12, timeout=30)
    provider.respond = lambda seen: (wave.wait(), hiker(seen))[1]
    run = vrcli.rerun(without="weather", model="openai")
    assert (run.verdict, run.model_calls) == ("changed", 12)


def test_a_source_that_is_expected_to_hold_pays_for_no_check_of_the_notice(provider):
    vrcli.ask("trip", HIKE)
    run = vrcli.rerun(without="crowd", expect="held", margin=0.5)
    assert (run.verdict, run.model_calls) == ("held", 10)


@pytest.mark.parametrize("model", MODELS)
def test_the_arms_differ_only_in_the_dropped_text(provider, model):
    weather = vrcli.ask("trip", HIKE, model=model).sources[0].text
    provider.seen.clear()
    vrcli.rerun(without="weather")
    marker = ', "cache_control": {"type": "ephemeral"}'
    sent = (json.dumps(seen.body, ensure_ascii=False) for seen in provider.seen)
    bodies = {body.replace(marker, "") for body in sent}
    baseline, control, dropped = sorted(bodies, key=lambda body: (PLACEHOLDER in body, -len(body)))
    assert control.replace(f" {PLACEHOLDER}", "") == baseline
    assert (
        baseline.replace(f"{weather}\\n[source: fallback, stand-in data]", PLACEHOLDER) == dropped
    )
    assert not any(seen.tools for seen in provider.seen)


def test_thinking_and_interim_prose_reach_neither_arm(provider):
    thought = Opaque(
        wire="anthropic", kind="thinking", data={"type": "thinking", "thinking": "SECRET"}
    )
    second = Message(
        role="assistant",
        parts=(thought, Text(text="So it is SECRET."), ToolCall(id="c2", name="b", arguments="{}")),
    )
    messages = [QUESTION, call("a"), result("a", "alpha"), second, result("b", "beta", "c2")]
    provider.respond = lambda seen: "YES"
    path = saved(session_of(messages, "YES", tools=tools("a", "b")))
    assert vrcli.rerun(path, without="a", model="anthropic").verdict == "held"
    assert not any("SECRET" in json.dumps(seen.body) for seen in provider.seen)


def test_a_wave_is_concurrent_and_asking_again_is_free(provider):
    vrcli.ask("trip", HIKE)
    together = threading.Barrier(10, timeout=20)
    sent = itertools.count()
    # The last two calls check the placeholder, once the verdict's own have shown a change.
    provider.respond = lambda seen: (next(sent) < 10 and together.wait(), hiker(seen))[1]
    first = vrcli.rerun(without="weather")
    again = vrcli.rerun(without="weather")
    assert (first.model_calls, again.model_calls, len(provider.seen)) == (12, 0, 14)
    assert (again.rerun, again.verdict, again.answer) == ("r2", "changed", first.answer)


def test_a_long_prompt_warms_the_cache_before_its_repeats(provider):
    path = saved(documents(3, words=1500))
    order, answered = [], threading.Event()

    def respond(seen):
        order.append(answered.is_set())
        threading.Event().wait(0.3 if len(order) <= 2 else 0)
        answered.set()
        return "YES"

    provider.respond = respond
    vrcli.rerun(path, without="doc[1]", model="anthropic")
    assert order == [False] * 2 + [True] * 8
    assert all("cache_control" in json.dumps(seen.body) for seen in provider.seen)


def test_a_model_that_varies_by_itself_convicts_no_source(provider):
    arms = {
        True: itertools.cycle(["YES", "YES", "NO"]),
        False: itertools.cycle(["YES", "NO", "YES"]),
    }
    provider.respond = lambda seen: next(arms["fact-1." in seen.text])
    assert vrcli.rerun(saved(documents(2)), without="doc[1]").verdict == "held"


def test_a_fluke_is_never_held(vr, provider):
    provider.respond = lambda seen: "NO"
    ran = vr("rerun", saved(documents(2)), "--without", "doc[1]")
    assert "Verdict: inconclusive" in ran.out
    assert "fluke" in ran.out


def test_void_samples_count_for_neither_side_but_undecided_differs(provider):
    path = saved(documents(2))
    provider.respond = lambda seen: "YES" if "fact-1." in seen.text else "I would not say YES"
    void = vrcli.rerun(path, without="doc[1]")
    assert (void.verdict, void.doubt, void.answer) == ("inconclusive", "void", None)
    assert void.dropped.samples == 0 < void.dropped.void
    provider.respond = lambda seen: "YES" if "fact-2." in seen.text else "I can't say without it."
    undecided = vrcli.rerun(path, without="doc[2]", outcome="regex:YES|NO")
    assert (undecided.verdict, undecided.decision) == ("changed", "undecided")


def test_the_what_if_has_the_commonest_outcome(provider):
    replies = iter(["MAYBE", "NO", "NO", "NO", "NO"])
    provider.respond = lambda seen: "YES" if "fact-1." in seen.text else next(replies)
    path = saved(session_of(documents(2).messages[:3], "YES", "choice:YES,NO,MAYBE"))
    assert vrcli.rerun(path, without="doc[1]", concurrency=1).answer == "NO"


def test_a_server_that_calls_tools_though_they_are_off_gives_no_verdict_and_says_why(vr, provider):
    vr("ask", "trip", HIKE)
    provider.respond = lambda seen: [("weather", {"place": "Mission Peak"})]
    ran = vr("rerun", "--without", "weather")
    assert "inconclusive" in ran.out
    assert "a tool call in place of an answer" in " ".join(ran.out.split())

    refused = vr("fork", "r1")
    assert (refused.code, "`vr log` shows them" in " ".join(refused.err.split())) == (2, True)
    assert vrcli.rerun("trip:1", without="weather").model_calls == 0


def test_an_earlier_reply_is_a_carrier_and_is_tested_too(vr, provider):
    vr("ask", "trip", HIKE)
    provider.respond = lambda seen: "GO" if "It is clear" in seen.text else hiker(seen)
    unconsulted = vr("ask", "trip", "Do you mean it?", "--json").json
    assert unconsulted["sources"][0]["provenance"] == "not_consulted"
    assert vr("rerun", "--without", "weather", "--json").json["verdict"] == "changed"

    vr("ask", "trip", "Are you sure?", "--consult", "all")
    ran = vr("rerun", "--without", "weather", "--expect", "held", "--json")
    assert (ran.json["verdict"], ran.json["without_carriers"]["verdict"]) == ("held", "changed")
    assert [carrier["kind"] for carrier in ran.json["carriers"]] == ["reply", "reply"]
    assert ran.code == 1
    proof = vr("why", "--prove", "--json").json["proof"]
    # The second reply is only "GO", which this model does not heed.
    assert proof["causes"] == [["earlier reply 1", "weather"]]


def test_a_later_call_carries_only_values_seen_nowhere_else(provider):
    messages = [
        say("user", "Refund order 77?"),
        call("order"),
        result("order", '{"order": 77, "tier": "platinum"}'),
        call("policy", '{"order": 77, "tier": "platinum"}', "c2"),
        result("policy", "See the rules.", "c2"),
    ]
    provider.respond = lambda seen: "YES" if "platinum" in json.dumps(seen.body) else "NO"
    run = vrcli.rerun(saved(session_of(messages, "YES")), without="order")
    assert [carrier.text for carrier in run.carriers] == ["policy(platinum)"]
    assert (run.verdict, run.without_carriers.verdict, run.model_calls) == ("held", "changed", 17)
    assert '\\"order\\": 77' in json.dumps(provider.seen[-1].body)


def test_a_bare_name_covers_every_call_and_item(provider):
    second = result("search#2", "three four", "c2", ["three", "four"])
    messages = [
        QUESTION,
        call("search"),
        result("search", "one"),
        call("search", "{}", "c2"),
        second,
    ]
    path = saved(session_of(messages, "YES"))
    provider.respond = lambda seen: "YES"
    for name, left in [
        ("Search", [PLACEHOLDER, PLACEHOLDER]),
        ("search#1", [PLACEHOLDER, "three four"]),
        ("search#2", ["one", PLACEHOLDER]),
        ("search#2[2]", ["one", f"three {PLACEHOLDER}"]),
    ]:
        provider.seen.clear()
        vrcli.rerun(path, without=name)
        assert left in [seen.results for seen in provider.seen]


def test_when_the_outcome_is_a_call_tools_stay_on_and_no_call_differs(provider):
    messages = [QUESTION, call("policy"), result("policy", "Refund 50.")]
    refund = call("refund", '{"amount": 50, "note": "a"}')
    path = saved(session_of(messages, refund, "tool:amount", tools=tools("policy", "refund")))
    same = [("refund", {"amount": 50.0, "note": "b"})]
    provider.respond = lambda seen: same if "Refund 50" in seen.text else "Sorry."
    run = vrcli.rerun(path, without="policy")
    assert (run.verdict, run.original, run.decision) == (
        "changed",
        "refund(amount=50)",
        "no tool call",
    )
    assert all(seen.tools for seen in provider.seen)


def test_with_no_outcome_there_is_a_what_if_but_no_verdict(vr, provider):
    path = saved(session_of(documents(2).messages[:3], "It depends.", outcome=None))
    provider.respond = lambda seen: "It all depends."
    run = vr("rerun", path, "--without", "doc", "--json").json
    assert (run["verdict"], run["decision"], run["model_calls"]) == (None, None, 1)
    assert "--outcome" in vr("rerun", path, "--without", "doc").out
    assert "{+all+}" in vr("diff", path).out
    assert vr("rerun", path, "--without", "doc", "--expect", "held").code == 2


def test_replan_offers_no_dropped_tool_and_serves_the_rest_from_the_recording(provider):
    vrcli.ask("trip", HIKE)
    provider.seen.clear()
    run = vrcli.rerun(without="weather", replan=True)
    assert (run.verdict, run.model_calls, run.fetches) == ("changed", 24, 0)
    assert {tuple(seen.tools) for seen in provider.seen} == {
        ("weather", "place", "crowd"),
        ("place", "crowd"),
    }
    assert vrcli.rerun(without="weather", replan=True).model_calls == 0
    vrcli.fork()
    assert {s.id: s.provenance for s in vrcli.get_turn().sources}["weather"] == "ignored"


def test_the_verdicts_of_a_replanned_proof_say_so_and_replace_no_frozen_one(provider):
    vrcli.ask("trip", HIKE)
    vrcli.rerun(without="weather")
    verdicts = vrcli.prove(replan=True).verdicts
    made = {test.rerun: test.replan for test in verdicts if test.without == ("weather",)}
    assert made == {"r1": False, None: True}


def test_a_replan_that_asks_for_something_new_is_void(provider):
    vrcli.ask("trip", HIKE)
    elsewhere = [("place", {"place": "Elsewhere"})]
    provider.respond = lambda seen: hiker(seen) if "weather" in seen.tools else elsewhere
    run = vrcli.rerun(without="weather", replan=True)
    assert (run.verdict, run.doubt, run.dropped.samples) == ("inconclusive", "void", 0)


@pytest.mark.parametrize(
    ("source", "expect", "extra", "code"),
    [
        ("weather", "changed", [], 0),
        ("weather", "held", [], 1),
        ("crowd", "held", [], 0),
        ("crowd", "changed", [], 1),
        ("crowd", "held", ["--max-calls", "10"], 3),
    ],
)
def test_expect_sets_the_exit_code(vr, source, expect, extra, code):
    vr("ask", "trip", HIKE, "--model", "sample")
    ran = vr("rerun", "--without", source, "--expect", expect, *extra, "--json")
    assert (ran.code, ran.json["margin"]) == (code, 0.2 if expect == "held" else 0.5)


def test_a_replan_that_makes_an_unrecorded_call_says_why_it_is_void(provider):
    vrcli.ask("trip", HIKE)
    provider.respond = lambda seen: [("place", {"place": "Elsewhere"})]
    run = vrcli.rerun(without="weather", replan=True)
    assert run.doubt == "void"
    assert "a call that was not recorded voids its sample" in run.notes[-1]


def test_caps_are_hard_and_what_they_bought_is_kept(provider):
    vrcli.ask("trip", HIKE, model="anthropic")
    provider.seen.clear()
    assert vrcli.rerun(without="weather", max_cost=1e-9).cap == "cost"
    capped = vrcli.rerun(without="weather", max_calls=7)
    assert (capped.verdict, capped.cap, len(provider.seen)) == ("inconclusive", "calls", 7)
    estimate = vrcli.estimate_rerun(without="weather")
    assert (estimate.expected_calls, len(provider.seen)) == (5, 7)
    assert 0 < estimate.expected_cost < 0.01
    assert vrcli.rerun(without="weather").model_calls == 5


@pytest.mark.parametrize(("outcome", "said"), [("choice:YES,NO", "as a cap"), (None, "If a cap")])
def test_a_fork_of_a_rerun_capped_before_any_answer_says_to_go_on(provider, outcome, said):
    path = saved(session_of(documents(2).messages[:3], "YES", outcome))
    provider.respond = lambda seen: "YES" if "fact-1." in seen.text else "NO"
    with pytest.raises(vrcli.UsageError, match=said):
        vrcli.fork(vrcli.rerun(path, without="doc[1]", max_calls=0))

    assert vrcli.fork(vrcli.rerun(path, without="doc[1]")).ignored == ["doc[1]"]


def test_a_provider_failure_gives_no_verdict_and_the_work_resumes(vr, provider):
    vr("ask", "trip", HIKE)
    turns = itertools.count()
    provider.respond = lambda seen: hiker(seen) if next(turns) < 4 else Raw(401, {}, {})
    ran = vr("rerun", "--without", "weather", "--concurrency", "1")
    assert (ran.code, ran.out) == (5, "")
    provider.respond = hiker
    again = vr("rerun", "--without", "weather", "--json").json
    assert (again["rerun"], again["model_calls"]) == ("r1", 8)


def test_ctrl_c_loses_no_paid_sample_and_buys_none_twice(provider):
    vrcli.ask("trip", HIKE)
    provider.seen.clear()
    in_flight, release = threading.Barrier(5, timeout=30), threading.Event()
    provider.respond = lambda seen: (in_flight.wait(), release.wait(30), hiker(seen))[2]
    command = [sys.executable, *VR, "rerun", "--without", "weather", "--concurrency", "4"]
    with subprocess.Popen(command, env=os.environ, stderr=subprocess.PIPE, text=True) as child:
        in_flight.wait()
        child.send_signal(signal.SIGINT)
        assert any("Keeping the calls" in line for line in child.stderr)
        release.set()
        child.stderr.read()
    assert (child.returncode, len(provider.seen)) == (130, 4)
    provider.respond = hiker
    assert vrcli.rerun(without="weather").model_calls == 8
    assert sum(bool(call.probe) for call in load(Path("sessions/trip.json")).calls) == 12


@pytest.mark.parametrize(
    ("holds", "causes", "words"),
    [
        (lambda has: has(9), [["doc[9]"]], "doc 9 decided this."),
        (lambda has: has(2) or has(11), [["doc[2]", "doc[11]"]], "Either doc 2 or doc 11 is"),
        (lambda has: has(2) and has(7), [["doc[2]"], ["doc[7]"]], "needs both doc 2 and doc 7"),
        (lambda has: has(4) or not has(5), [["doc[4]"]], "doc 4 decided this."),
        (lambda has: True, [], "No source: it says this anyway."),
    ],
)
def test_prove_names_the_planted_cause_and_is_free_to_repeat(vr, provider, holds, causes, words):
    path = saved(documents(12))
    provider.respond = lambda seen: "YES" if holds(lambda n: f"fact-{n}." in seen.text) else "NO"
    proof = vr("why", path, "--prove", "--json").json["proof"]
    assert (proof["causes"], proof["model_calls"]) == (causes, len(provider.seen))
    assert vr("why", path, "--json").json["proof"] == proof
    assert words in vr("why", path, "--prove").out
    assert len(provider.seen) == proof["model_calls"]
    assert not load(Path(path)).reruns


def test_prove_gives_each_source_of_a_small_desk_a_verdict(vr):
    vr("ask", "trip", HIKE, "--model", "sample")
    expected = vr("why", "--prove", "--dry-run", "--json").json["expected_calls"]
    why = vr("why", "--prove", "--json").json
    verdicts = {source["id"]: source["verdict"] for source in why["sources"]}
    assert verdicts == {"weather": "changed", "place": "held", "crowd": "held"}
    # The estimate has to guess which sentence of the forecast is the cause.
    assert expected - 4 <= why["model_calls"] <= expected


def test_a_capped_proof_is_inconclusive_and_resumes(provider):
    path = saved(documents(32))
    provider.respond = lambda seen: "YES" if "fact-20." in seen.text else "NO"
    capped = vrcli.prove(path, max_calls=9).proof
    assert (capped.finding, capped.causes, len(provider.seen)) == ("inconclusive", (), 9)
    assert vrcli.prove(path).proof.causes == (("doc[20]",),)
    assert vrcli.prove(saved(documents(32), "fresh.json")).model_calls * 2 == len(provider.seen)


@pytest.mark.parametrize(("silent", "said"), [(False, f"See {PLACEHOLDER}"), (True, "See ")])
def test_a_format_2_sample_that_put_back_the_words_beside_a_call_is_rebuilt(silent, said):
    messages = [QUESTION, call("policy", prose="See page 9"), result("policy", "No refunds.")]
    recorded = RecordedTurn(session_of(messages, say("assistant", "NO")), 1)
    edit = {"type": "prose", "message": 1, "text": f"See {PLACEHOLDER}"}
    variant = Variant.model_validate({"hash": "", "turn": 1, "edits": [edit], "silent": silent})
    sent = Editor(recorded).request(variant).messages[1]
    assert (sent.text, sent.tool_calls) == (said, messages[1].tool_calls)


@pytest.mark.parametrize(
    ("verb", "edit"), [("drop", {"without": "crowd"}), ("replace", {"replace": {"crowd": "Few."}})]
)
def test_a_source_that_the_model_never_saw_cannot_be_edited(verb, edit):
    vrcli.ask("trip", HIKE, model="sample")
    vrcli.rerun(without="crowd", model="sample")
    fork = vrcli.fork()
    with pytest.raises(UsageError, match=f"crowd was ignored in turn 1, so .* nothing to {verb}"):
        vrcli.rerun(f"{fork.session}:1", model="sample", **edit)
