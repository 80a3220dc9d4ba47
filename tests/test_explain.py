"""The plain account, what `--ai` sends, and the checks on what comes back."""

import json

import pytest
from hypothesis import given, strategies as st

import vrcli
from fake_provider import error
from scenarios import HIKE, MODELS, call, documents, hiker, result, saved, session_of
from vrcli.audit import walkthrough
from vrcli.session.messages import Message, Reply, ToolCall, say
from vrcli.session.schema import Proof

LOCAL = "compatible:local"
TRUE = {
    "sources_consulted": 3,
    "sources_not_live": 3,
    "model_calls": 2,
    "answer_step": 10,
    "decisive_sources": ["Weather"],
    "walkthrough": [{"steps": [4, 10], "text": "Weather decided it, and crowd was not decisive."}],
}


def saying(text, steps=(4,)):
    return {"walkthrough": [{"steps": list(steps), "text": text}]}


@pytest.fixture
def proven(provider):
    vrcli.prove(vrcli.ask("trip", HIKE))
    provider.respond = lambda seen: json.dumps(TRUE)
    return provider


def test_a_prose_answer_is_sent_on_to_a_proof_of_its_claims():
    messages = [say("user", "Any fee?"), call("doc"), result("doc", "The fee is 15 euros.")]
    explained = vrcli.explain(saved(session_of(messages, "The fee is 15 euros.", outcome=None)))
    assert explained.provable
    assert "`vr why --prove` traces them." in " ".join(explained.account.unknown)
    assert "--outcome" not in " ".join(explained.account.unknown)


def test_two_proofs_of_a_turn_neither_repeat_nor_contradict_each_other():
    vrcli.prove(vrcli.ask("trip", HIKE), claims=True)
    assert "mattered to GO: not tested" in vrcli.explain().account.unknown[0]
    vrcli.prove()
    account = vrcli.explain().account
    assert len(set(account.unknown)) == len(account.unknown)
    assert "fewer than 49" in " ".join(account.proven)
    assert "fewer than 50" not in " ".join(account.unknown)
    assert "--prove --claims --thorough" in " ".join(account.unknown)


def test_calls_that_share_an_id_keep_their_own_arguments():
    asked = (ToolCall(id="", name=name, arguments=f'{{"q": "{name}"}}') for name in "ab")
    answered = [result(name, "Some text.", call_id="") for name in "ab"]
    messages = [say("user", "Well?"), Message(role="assistant", parts=tuple(asked)), *answered]
    steps = vrcli.replay(saved(session_of(messages, "YES"))).steps
    given = {step.source: step.text for step in steps if step.kind == "consult"}
    assert given == {"a": '{"q": "a"}', "b": '{"q": "b"}'}


def test_the_account_keeps_hints_apart_from_proof(vr):
    vrcli.ask("trip", HIKE)
    before = vrcli.explain()
    assert before.decisive == []
    assert before.account.proven[0].startswith("Nothing yet")
    assert "closest to weather" in before.account.hints[0]
    assert "Whether weather, place and crowd mattered" in before.account.unknown[0]
    assert "crowd: modelled" in before.account.consulted[1]
    assert vr("explain").out.endswith("vr why 1 --prove\n")
    vrcli.rerun(without="weather")
    after = vrcli.explain()
    assert after.decisive == ["weather"]
    assert "5 of 5 with, 0 of 5 without" in after.account.proven[0]
    assert "Whether place and crowd mattered" in after.account.unknown[0]
    assert "Left out: weather." in vrcli.explain("r1").account.consulted


def test_a_test_of_another_outcome_or_of_a_pair_makes_no_source_decisive():
    vrcli.ask("trip", HIKE)
    assert vrcli.rerun(without="place", outcome="contains:steep").verdict == "changed"
    assert vrcli.rerun(without=["weather", "crowd"]).verdict == "changed"
    explained = vrcli.explain()
    assert explained.decisive == []
    assert "contains:steep, not the decision" in explained.account.proven[1]


def test_a_stand_in_does_not_outrank_the_model_that_answered(provider):
    provider.respond = lambda seen: "GO." if "Crowds at" in seen.text else "POSTPONE."
    vrcli.ask("trip", HIKE)
    vrcli.rerun(without="crowd", model=LOCAL)
    assert vrcli.explain().decisive == ["crowd"]
    assert "not sample, which gave the answer" in vrcli.explain().account.proven[0]
    vrcli.rerun(without="crowd")
    assert vrcli.explain().decisive == []


def test_a_cause_among_many_items_is_decisive(provider):
    provider.respond = lambda seen: "YES" if "fact-17." in seen.text else "NO"
    case = saved(documents(30))
    vrcli.prove(case, model=LOCAL)
    assert vrcli.explain(case).decisive == ["doc[17]"]


def test_turns_with_no_answer_are_explained_too(provider, vr):
    vr("ask", "trip", "Should I go?")
    assert "asked what was meant" in vr("explain").out
    provider.respond = lambda seen: error(400, "Out of order.") if seen.results else hiker(seen)
    vr("ask", "trip", HIKE, "--model", LOCAL, "--new")
    explained = vrcli.explain()
    assert explained.figures.answer_step is None
    assert "Out of order" in explained.account.unknown[0]


@pytest.mark.parametrize("model", MODELS)
def test_a_true_walkthrough_scores_six_and_is_labelled_and_logged(proven, vr, model):
    shown = vr("explain", "--ai", "--model", model, "--dry-run").out
    assert not proven.seen
    ran = vr("explain", "--ai", "--model", model)
    assert ran.code == 0
    assert "grounding 6/6" in ran.out
    assert f"AI-generated by {model}" in ran.out
    [seen, _], [logged] = proven.seen, vrcli.log(feature="explain").calls
    system, facts = (message.text for message in logged.messages)
    assert seen.text == f"{system}\n{facts}"
    assert f"--- system ---\n{system}\n--- user ---\n{facts}\n---" in shown
    assert logged.grounding.score == 6


def test_a_sentence_that_the_record_does_not_bear_out_fails_and_is_marked(proven, vr):
    told = json.dumps(TRUE | saying("Weather decided it. The data was live."))
    proven.respond = lambda seen: (
        '{"1": "yes", "2": "no"}' if "Does the text" in seen.text else told
    )

    shown = vr("explain", "--ai", "--model", LOCAL).out

    assert "grounding 6/7" in shown
    assert shown.count("Not in the record") == shown.count('record: "The data was live."') == 1
    assert vrcli.log(feature="explain").calls[0].grounding.out_of == 7


@pytest.mark.parametrize(
    ("lie", "caught_by"),
    [
        ({"sources_consulted": 4}, "sources_consulted"),
        ({"sources_not_live": 0}, "sources_not_live"),
        ({"model_calls": 1}, "model_calls"),
        ({"answer_step": None}, "answer_step"),
        (saying("Then this.", [11]), "cited_steps"),
        (saying("Then this.", [0]), "cited_steps"),
        (saying("Then this.", []), "cited_steps"),
        ({"decisive_sources": ["weather", "crowd"]}, "decisive_sources"),
        ({"decisive_sources": ["horoscope"]}, "decisive_sources"),
    ],
)
def test_an_invented_figure_step_or_cause_fails_its_own_check(proven, lie, caught_by):
    proven.respond = lambda seen: json.dumps(TRUE | lie)
    told = vrcli.explain(ai=True, model=LOCAL).walkthrough
    assert [check.name for check in told.checks if not check.passed] == [caught_by]
    assert told.score == vrcli.log(told.call).calls[0].grounding.score == 5


@given(st.text())
def test_any_reply_is_read_or_called_invalid(text):
    with pytest.raises(walkthrough.InvalidOutput):
        walkthrough.read(Reply(message=say("assistant", "{" + text + "}")))


@pytest.mark.parametrize("model", MODELS)
def test_the_request_carries_a_schema_that_fixes_the_form_and_no_value(proven, model):
    vrcli.explain(ai=True, model=model)
    body = proven.seen[0].body
    asked = body.get("response_format") or (body.get("text") or body["output_config"])["format"]
    schema = asked.get("json_schema", asked)["schema"]
    assert schema["required"] == list(TRUE)
    assert "const" not in json.dumps(schema) and "enum" not in json.dumps(schema)


def test_a_server_that_refuses_schemas_is_asked_again_in_words_alone(proven):
    refusal = error(400, "This response_format type is unavailable now")
    proven.respond = lambda seen: refusal if "response_format" in seen.body else json.dumps(TRUE)
    assert vrcli.explain(ai=True, model=LOCAL).walkthrough.score == 6


def test_a_walkthrough_is_labelled_with_the_model_that_really_answered(proven, vr):
    def rerouted(seen):
        seen.body["model"] = "understudy"
        return json.dumps(TRUE)

    proven.respond = rerouted
    label = f"AI-generated by {LOCAL} (understudy)"
    assert label in vr("explain", "--ai", "--model", LOCAL).out
    assert label in vr("log").out


def test_a_fence_around_the_object_is_not_a_fault(proven):
    proven.respond = lambda seen: f"Here you are:\n```json\n{json.dumps(TRUE)}\n```"
    assert vrcli.explain(ai=True, model=LOCAL).walkthrough.score == 6


@pytest.mark.parametrize(
    "reply",
    ["Weather decided it.", json.dumps(TRUE | {"model_calls": "2"}), '{"walkthrough": []}'],
)
def test_a_reply_outside_the_schema_is_invalid_output_and_is_logged(proven, vr, reply):
    proven.respond = lambda seen: reply
    ran = vr("explain", "--ai", "--model", LOCAL)
    assert ran.code == 5
    assert "invalid output" in ran.err
    assert "Weather decided it" not in ran.out
    [logged] = vrcli.log(feature="explain").calls
    assert (logged.answer, logged.grounding.score) == (reply, 0)


def test_a_failed_call_is_logged_and_the_plain_account_still_shown(proven, vr):
    proven.respond = lambda seen: error(400, "Out of order.")
    ran = vr("explain", "--ai", "--model", LOCAL)
    assert ran.code == 5
    assert "weather decided this" in ran.out
    assert "Out of order" in vrcli.log(failed=True).calls[0].error


def test_nothing_is_sent_without_consent_or_beyond_the_cap(proven, vr):
    asked = []
    declined = vrcli.explain(ai=True, model=LOCAL, consent=lambda payload: asked.append(payload))
    assert (asked, declined.walkthrough) == ([declined.payload], None)
    assert "--max-cost" in vr("explain", "--ai", "--model", "anthropic", "--max-cost", "0").err
    assert not proven.seen


def test_at_a_terminal_the_payload_is_shown_before_it_is_sent(proven, vr, monkeypatch):
    monkeypatch.setattr("vrcli.cli.common.at_a_terminal", lambda: True)
    ran = vr("explain", "--ai", "--model", LOCAL, stdin=b"\n")
    assert '"proven_decisive": ["weather"]' in ran.err
    assert not proven.seen
    assert "6/6" in vr("explain", "--ai", "--model", LOCAL, stdin=b"y\n").out


def test_only_the_users_own_choice_is_called(provider, vr, monkeypatch):
    case = saved(documents(2, model="anthropic:claude-haiku-5-5"))
    ran = vr("explain", case, "--ai")
    assert (ran.code, provider.seen) == (2, [])
    assert "rules, not AI, so it cannot write a walkthrough" in ran.err
    assert "Walkthrough" not in ran.out
    monkeypatch.setenv("VR_MODEL", "openai")
    assert vrcli.explain(case, ai=True, dry_run=True).payload.model.startswith("openai:")
    vrcli.ask("trip", HIKE, model=LOCAL)
    assert vrcli.explain(ai=True, dry_run=True).payload.model == LOCAL


def test_the_payload_holds_nothing_that_anyone_wrote():
    vrcli.ask("trip", f"{HIKE} My knee hurts.", outcome=r"regex:high of (\d+°F)")
    vrcli.rerun(without="weather")
    facts = vrcli.explain(ai=True, dry_run=True).payload.facts
    assert "weather" in facts
    for private in ("knee", "Mission", "grassy", "clear", "68"):
        assert private not in facts


def test_a_long_turn_is_cut_to_150_steps_and_says_so(provider):
    lookups = [m for n in range(200) for m in (call(f"t{n}"), result(f"t{n}", "text"))]
    case = saved(session_of([say("user", "Approve?"), *lookups], "YES"))
    figures = {"sources_consulted": 200, "sources_not_live": 200, "model_calls": 1}
    reply = TRUE | figures | {"answer_step": 402, "decisive_sources": []}
    provider.respond = lambda seen: json.dumps(reply | saying("So.", [149, 300, 402]))
    explained = vrcli.explain(case, ai=True, model=LOCAL)
    facts = json.loads(explained.payload.facts)
    assert [step["step"] for step in facts["steps"]] == [*range(1, 150), 402]
    assert "150 of 402 steps" in facts["cut"]
    failed = [check.detail for check in explained.walkthrough.checks if not check.passed]
    assert failed == ["it was shown no step 300"]


def test_a_proof_of_claims_is_told_claim_by_claim_and_is_not_the_decisions():
    counts = {"baseline": {"held": 5, "samples": 5}}
    fee = {"text": "We keep 15% [1].", "finding": "found", "causes": [["doc[2]"]]}
    fee |= {"cited": ["doc[1]"], "citation": "not_the_cause"}
    fee |= {"passages": [{"source": "doc[2]", "text": "fact-2.", "name": "ops.md"}]}
    others = [("It lasts.", "no_source"), ("It is blue.", "inconclusive")]
    claims = [fee, *({"text": text, "finding": finding} for text, finding in others)]
    session = documents(2)
    made = {"at": "", "turn": 1, "model": LOCAL, "margin": 0.5, "model_calls": 30, **counts}
    found = {"finding": "found", "causes": [["doc[2]"]], "claims": [c | counts for c in claims]}
    session.proofs.append(Proof(outcome="claims", original="", **made, **found))
    explained = vrcli.explain(saved(session))
    assert explained.account.proven == [
        '"We keep 15% [1]." From ops.md: "fact-2." '
        'It cites doc 1 ("fact-1."), which is not the cause.',
        '"It lasts." From no source: it says this with every source gone (5 of 5).',
    ]
    assert any(each.startswith('"It is blue." Not settled') for each in explained.account.unknown)
    assert explained.decisive == []
