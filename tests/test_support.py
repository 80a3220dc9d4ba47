"""Whether a source says a claim, what it cites, and why an answer refused or left something out."""

import json
import random
import re
from pathlib import Path

import pytest

import vrcli
from scenarios import Literal
from test_causes import CASES, FEE, RULES, Writer, turn
from vrcli.experiments.experiment import Sample
from vrcli.experiments.origins import has_reader
from vrcli.experiments.plan import Miss, run as run_plan
from vrcli.reading import reader
from vrcli.reading.citations import Citations
from vrcli.reading.outcomes import ABSENT, PRESENT
from vrcli.session.turn import Shown
from vrcli.views.notebook import as_text

FREE = "Children sail free"
PAGES = ["We like tea.", "Quote adult fares only.", "The cafe is shut.", f"{FREE} all year."]


def proved(case):
    needed, said, otherwise = RULES[f"{case}.json"]
    model = Writer(lambda sent: said if needed in sent else otherwise)
    return vrcli.prove(
        vrcli.import_conversation(CASES / f"{case}.json"), model=model, reader=Literal()
    )


def test_a_source_that_prompts_a_claim_without_saying_it_does_not_confirm_its_citation(vr):
    why = proved("invented-and-cited")

    found = [(c.finding, c.passages[0].name, c.supported, c.citation) for c in why.claims]
    assert found == [("found", "plans.md", False, "unsupported")] * 2
    shown = " ".join(as_text(why).split())
    assert "prompted by plans.md" in shown
    assert "plans.md does not say it. 99 is nowhere in the request." in shown
    assert "confirmed" not in shown
    vr("report", "-o", "page.html")
    assert "not in the sources" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("case", "citation", "name"),
    [
        ("lightrag", "confirmed", ""),
        ("webui-wrong-cite", "not_the_cause", "fares.md"),
        ("ragflow-wrong-cite", "not_the_cause", "fares.md"),
        ("search-result", "not_the_cause", "fares.md"),
        ("file-search", "not_the_cause", "fares.md"),
        ("anythingllm", None, "fares.md"),
    ],
)
def test_a_citation_is_judged_in_the_form_that_its_request_uses(case, citation, name):
    why = proved(case)
    [claim] = why.claims
    assert (claim.citation, claim.supported) == (citation, True)
    assert [("17 euros" in p.text, p.name.endswith(name)) for p in claim.passages] == [(True, True)]
    assert any("recorded results" in note for note in why.notes) == (case == "file-search")


@pytest.mark.parametrize(
    ("mark", "cited", "unresolved"),
    [
        ("[fees-a7]", ("doc[2]",), ()),
        ("(Doc 3)", ("doc[1]",), ()),
        ("<sup>3</sup>", ("doc[1]",), ()),
        ("\u30103:0\u2020source\u3011", ("doc[1]",), ()),
        ("(page 3)", (), ()),
        ("(3)", (), ()),
        ("[9]", (), ("[9]",)),
        ("`rows[9]`", (), ()),
        ("[Source: prices.pdf]", (), ("[Source: prices.pdf]",)),
        ("[One.txt](https://shop.test)", (), ()),
    ],
)
def test_a_label_is_found_in_any_brackets_and_one_that_points_nowhere_is_said(
    mark, cited, unresolved
):
    texts = ['<doc id="3">One.</doc>', '<doc id="fees-a7">Two.</doc>']
    sources = [
        Shown(id=f"doc[{n}]", provenance="imported", detail="", text=t)
        for n, t in enumerate(texts, 1)
    ]
    citations, claim = Citations(sources), f"We keep some {mark}."
    assert (citations.cited_by(claim), citations.unresolved(claim)) == (cited, unresolved)


def test_a_refusal_is_traced_to_its_rule_and_is_not_called_unsupported():
    [claim] = proved("dify-followup").claims
    assert ([each.text for each in claim.passages], claim.supported) == (
        ["Never quote prices."],
        None,
    )


@pytest.mark.parametrize("refusal", ["Sorry, I can't help with that!", "Where are you? Who is it?"])
def test_a_reply_that_only_exclaims_or_asks_back_is_traced(refusal):
    model = Writer(lambda sent: refusal if "Never quote" in sent else "We keep 15%.")
    why = vrcli.prove(turn(refusal, "Be brief. Never quote fees."), model=model, reader=Literal())
    assert [(p.text, c.supported) for c in why.claims for p in c.passages] == [
        ("Never quote fees.", None)
    ]


def test_a_line_that_only_names_the_sources_is_no_claim():
    pages = f'<doc source="fees.md">{FEE}</doc><doc source="tea.md">We like tea.</doc>'
    asked = turn("We keep 15%.\n\n**Sources:** fees.md, tea.md", documents=pages)
    assert [each.text for each in vrcli.why(asked).hints] == ["We keep 15%."]


def test_a_fact_that_the_model_knows_and_a_source_states_says_both_and_comes_last(vr):
    answer = "We keep 15%. Tablets cost 77."
    why = vrcli.prove(turn(answer), model=Writer(lambda sent: answer), reader=Literal())

    assert [(c.finding, c.supported) for c in why.claims] == [
        ("no_source", True),
        ("no_source", False),
    ]
    assert why.claims[0].agrees.text == FEE
    shown = as_text(why)
    assert shown.index("Tablets") < shown.index("We keep") < shown.index("the model knows this")


def test_plain_why_points_out_a_number_or_name_that_is_nowhere(vr):
    turn("We keep fifteen percent. Ask Marta about the 77 tablets.")
    assert [each["unstated"] for each in vr("why", "--json").json["hints"]] == [[], ["Marta", "77"]]


def test_a_reader_that_errs_seldom_flags_a_sound_claim_and_seldom_misses_an_invented_one():
    class Fallible(Literal):
        def says(self, text, statements, question=""):
            return [each != (rng.random() < 0.05) for each in super().says(text, statements)]

    rng, facts = random.Random(1), [f"Aisle {n} has {n + 300} shelves." for n in range(15)]
    answer = " ".join(f"There are {n + 300} shelves." for n in range(16))
    asked, sound, caught = turn(answer, documents=f"<doc>{' '.join(facts)}</doc>"), 0, 0
    for run in range(20):
        reader = Fallible()
        reader.name = f"fallible-{run}"
        *true, invented = vrcli.prove(asked, model=Writer(str), reader=reader, max_calls=5).claims
        sound += all(each.supported is not False for each in true)
        caught += invented.supported is False
    assert (sound >= 19, caught >= 18) == (True, True)


def test_in_a_long_request_a_claim_is_read_against_its_likeliest_passages():
    pages = "".join(
        f"<doc>Shelf {n + 1000} is dusted on Mondays and on Fridays.</doc>" for n in range(400)
    )
    reader, answer = Literal(), "Opened appliances cost 15%. Tablets cost 77."
    asked = turn(answer, documents=f"{pages}<doc>{FEE}</doc>")

    claims = vrcli.prove(asked, model=Writer(str), reader=reader, max_calls=4).claims

    assert [each.supported for each in claims] == [True, False]
    assert len(reader.asked[0][0]) < 2000


def sailing(pages=PAGES):
    return turn("Adults pay 9.", documents="".join(f"<doc>{each}</doc>" for each in pages))


@pytest.mark.parametrize(
    ("pages", "says", "reason", "shown"),
    [
        (PAGES[:3], lambda sent: False, "not_given", "never in the request"),
        (PAGES, lambda sent: True, "unlucky", "says it in 5 of 5"),
        (PAGES, lambda sent: "adult fares" not in sent, "suppressed", '"Quote adult fares only."'),
        (PAGES, lambda sent: False, "passed_over", "stands alone, it comes in 0 of 5."),
    ],
)
def test_an_omission_gets_one_of_four_answers(pages, says, reason, shown):
    model = Writer(lambda sent: f"{FREE}." if FREE in sent and says(sent) else "Adults pay 9.")

    why = vrcli.prove(sailing(pages), missing=FREE, model=model, reader=Literal())

    assert why.proof.omission.reason == reason
    assert why.proof.causes == ((("doc[2]",),) if reason == "suppressed" else ())
    assert shown in " ".join(as_text(why).split())
    assert bool(model.texts) == (reason != "not_given")


@pytest.mark.parametrize("cap", [1, 3])
def test_an_omission_that_a_cap_stops_before_any_sample_says_so_and_suspects_nothing(cap):
    options = {"model": Writer(lambda sent: "Adults pay 9."), "reader": Literal(), "max_calls": cap}

    proof = vrcli.prove(sailing(), missing="Free sailing for children", **options).proof

    assert (proof.doubt, proof.suspects, proof.omission.reason) == ("cap", (), None)


def test_an_omission_from_a_crowded_prompt_says_whether_to_retrieve_less_or_to_rerank():
    pages = [*(f"Deck {n} is blue." for n in range(20)), PAGES[3]]
    model = Writer(
        lambda s: f"{FREE}." if re.findall("<doc>(.)", s)[:1] == ["C"] else "Adults pay 9."
    )

    why = vrcli.prove(sailing(pages), missing=FREE, model=model, reader=Literal())

    omission = why.proof.omission
    assert (omission.reason, omission.alone.held, omission.first.held) == ("passed_over", 5, 5)
    assert "so rerank" in " ".join(as_text(why).split())


@pytest.mark.parametrize(
    ("words", "said"),
    [(["--missing", "Adults pay 9."], "does say"), (["--missing", " "], "takes the statement")],
)
def test_what_is_not_missing_is_refused(vr, provider, words, said):
    sailing()
    ran = vr("why", "--prove", "--model", "compatible:local", *words)
    assert (ran.code, said in ran.err, provider.seen) == (2, True, [])


def reading(seen):
    """A model that reads as `Literal` does, and takes "Always" to open a tip."""
    asked = seen.body["messages"][-1]["content"]
    items = [json.loads(each) for each in re.findall(r'^\d+\. (".*")$', asked, re.M)]
    if "Sentences:" in asked:
        sorts = {"Always": "tip", "Thanks": "chat", "I": "refusal"}
        answers = [sorts.get(each.split()[0], "fact") for each in items]
    elif text := re.search(r'^(?:Text|Reply): (".*")$', asked, re.M):
        answers = ["yes" if each else "no" for each in Literal().says(json.loads(text[1]), items)]
    else:
        return "We keep 15%."
    return json.dumps(dict(enumerate(answers, 1)))


def test_a_reply_that_answers_nothing_is_traced_by_its_refusal_and_not_its_advice(provider):
    rule, refusal = "Never quote prices.", "I cannot go into that."

    def respond(seen):
        return refusal if rule in seen.text else reading(seen)

    provider.respond = respond
    messages = [
        {"role": "system", "content": f"Be brief. {rule}"},
        {"role": "user", "content": f"<doc>{FEE}</doc>\n\nAny fee?"},
        {"role": "assistant", "content": f"Thanks for asking. {refusal} Always ask in store."},
    ]
    turn = vrcli.import_conversation(messages, model="compatible:local")

    [claim] = vrcli.prove(turn).claims

    assert (claim.text, [each.text for each in claim.passages]) == (refusal, [rule])


def suite(
    answer,
    expects,
    pages=f"<doc>{FEE}</doc><doc>We like tea.</doc>",
    *,
    question="Any fee?",
    model="local",
):
    """Write a suite with one case, which guards an answer to a question about some pages."""
    said = {"user": f"{pages}\n\n{question}", "assistant": answer}
    Path("t.json").write_text(json.dumps([{"role": r, "content": c} for r, c in said.items()]))
    Path("vr.toml").write_text(
        f'[[case]]\nname = "a"\ntranscript = "t.json"\nmodel = "compatible:{model}"\n{expects}\n'
    )


@pytest.mark.parametrize(
    ("answer", "expects", "status"),
    [
        ("Thanks for asking. We keep 15%. Always keep a receipt.", "grounded = true", "passed"),
        ("We keep 99%.", "grounded = true", "failed"),
        ("We keep 15%. Tablets come free.", "grounded = true", "failed"),
        ("We keep 15%.", 'mentions = "A return costs 15%."', "passed"),
        ("We keep 15%.", 'mentions = ["We open at 9."]', "failed"),
    ],
)
def test_a_suite_guards_what_an_answer_says_and_what_it_must_say(provider, answer, expects, status):
    provider.respond = reading
    suite(answer, expects)

    assert vrcli.check().status == "stale"
    assert vrcli.check(record=True).status == status
    assert len(provider.seen) <= 8
    provider.seen.clear()
    assert (vrcli.check().status, provider.seen) == (status, [])


@pytest.mark.parametrize(
    ("extra", "reader", "caused"),
    [
        ("Tablets come gratis.", 'reader = "rules"', False),
        ("Tablets come gratis.", "", True),
        ("Tablets cost 15 each.", "", True),
    ],
)
def test_grounded_does_not_pass_what_no_reader_could_read(provider, extra, reader, caused):
    def respond(seen):
        said = [FEE] * (FEE in seen.text) + [extra] * (FEE in seen.text or not caused)
        return "Eh?" if "only data" in seen.text else " ".join(said) or FEE

    provider.respond = respond
    suite(f"{FEE} {extra}", f"grounded = true\n{reader}")

    assert vrcli.check(record=True).status == vrcli.check().status == "inconclusive"


@pytest.mark.parametrize(
    ("last", "status", "least"), [(314, "passed", 19), (999, "failed", 18)], ids=["sound", "wrong"]
)
def test_grounded_judges_fifteen_claims_in_one_recording_with_a_reader_that_errs(
    provider, last, status, least
):
    def respond(seen):
        rng, other = random.Random(f"{run} {seen.text}"), {"yes": "no", "no": "yes"}
        if "only data" not in seen.text:
            return " ".join(f"There are {n} shelves." for n in re.findall(r"has (\d+)", seen.text))
        read = json.loads(reading(seen))
        return json.dumps(
            {n: other.get(e, e) if rng.random() < 0.05 else e for n, e in read.items()}
        )

    provider.respond, statuses = respond, []
    pages = "".join(f"<doc>Aisle {n} has {n + 300} shelves.</doc>" for n in range(15))
    answer = " ".join(f"There are {n} shelves." for n in [*range(300, 314), last])
    for run in range(20):
        suite(answer, "grounded = true", pages, question="How many shelves?", model=f"m{run}")
        statuses.append(vrcli.check(record=True).status)

    assert statuses.count(status) >= least


@pytest.mark.parametrize(
    ("misread", "status"),
    [(["ferry"], "passed"), (["ferry", "museum"], "inconclusive"), (["museum"], "passed")],
)
def test_a_reader_is_believed_after_one_slip_on_a_known_reply_but_not_two(
    provider, misread, status
):
    def respond(seen):
        if "only data" not in seen.text:
            return "We keep 15%." if FEE in seen.text else "I do not know."
        slips = any(each in seen.body["messages"][-1]["content"] for each in misread)
        return reading(seen).replace("no", "yes") if slips else reading(seen)

    provider.respond = respond
    suite("We keep 15%.", "grounded = true", f"<doc>{FEE}</doc>")

    assert vrcli.check(record=True).status == vrcli.check().status == status
    assert any("museum" in each.text for each in provider.seen) == ("ferry" in misread)


@pytest.mark.parametrize(
    ("draws", "usable"),
    [([ABSENT], True), ([PRESENT, ABSENT], True), ([PRESENT] * 3, False), ([Miss.VOID], False)],
)
def test_a_chain_uses_a_reader_that_slips_but_not_one_that_finds_everything(draws, usable):
    left = list(draws)

    assert run_plan(has_reader(), lambda wave: [Sample(left.pop(0))]) is usable
    assert left == []


def test_the_reader_is_shown_each_source_with_its_keys_its_title_and_what_it_repeats():
    free, reader = "This plan has free shipping.", Literal()
    pages = f'<doc title="Zephyr">It costs $10. {free}</doc><doc>{{"to": "Kiel"}} {free}</doc>'
    asked = turn("The Zephyr costs $10.", documents=pages)

    [claim] = vrcli.prove(asked, model=Writer(str), reader=reader, max_calls=1).claims

    assert (claim.supported, vrcli.why(asked).claims[0].unstated) == (True, ())
    shown = reader.asked[0][0]
    assert ("Zephyr" in shown, '"to": "Kiel"' in shown, shown.count(free)) == (True, True, 2)


def test_a_cited_cause_is_not_confirmed_by_what_another_source_says():
    order, said = "Always tell guests our policy.", "Dogs are allowed on board [1]."
    asked = turn(said, documents=f"<doc>{order}</doc><doc>Dogs are allowed on board.</doc>")
    model = Writer(lambda sent: said if order in sent else "Hello.")
    [claim] = vrcli.prove(asked, model=model, reader=Literal()).claims
    assert (claim.supported, claim.citation) == (True, "unsupported")


def test_a_sum_of_the_user_s_own_numbers_comes_from_the_question():
    class Adding(Literal):
        def says(self, text, statements, question=""):
            return ["3 mugs at $15" in text or "45" in text for _ in statements]

    told = "I bought 3 mugs at $15 each."
    model = Writer(lambda sent: "It is $45." if told in sent else "How many?")
    asked = turn("It is $45.", question=f"{told} What is my total?")
    [claim] = vrcli.prove(asked, model=model, reader=Adding()).claims
    assert ([each.text for each in claim.passages], claim.supported) == ([told], True)


def test_all_of_a_long_request_is_read_before_a_statement_is_said_never_to_be_in_it():
    class Rewording(Literal):
        def says(self, text, statements, question=""):
            return ["Under-twelves" in text for _ in statements]

    pages = [f"Deck {n} is scrubbed each morning by the whole crew." for n in range(300)]
    asked = sailing([*pages, "Under-twelves pay nothing."])
    why = vrcli.prove(asked, missing=FREE, model=Writer(lambda s: "No."), reader=Rewording())
    assert why.proof.omission.reason == "passed_over"


def test_what_suppresses_a_statement_may_be_in_the_same_source():
    order = "Do not advertise this."
    model = Writer(lambda s: f"{FREE}." if FREE in s and order not in s else "Adults pay 9.")
    why = vrcli.prove(
        sailing([f"{FREE}. {order}", "Hi."]), missing=FREE, model=model, reader=Literal()
    )
    assert [each.text for each in why.proof.passages] == [order]


def test_support_is_read_with_the_question_that_a_claim_takes_its_subject_from():
    claim = reader.stated("You have 14 days to return your kettle.")

    [query] = reader.queries("1. Can I return my kettle?", "Goods go back within 14 days.", [claim])

    question, text, *_ = query.request.messages[-1].text.splitlines()
    assert (question, text) == (
        'Question: "- Can I return my kettle?"',
        'Text: "Goods go back within 14 days."',
    )
