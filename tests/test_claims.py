"""Prose answers: each claim traced to its sentence, or to no source."""

import itertools
import json
import random
import re
from pathlib import Path

import pytest

import vrcli
from scenarios import Literal, call, result, saved, session_of
from vrcli.session.messages import say

LOCAL = "compatible:local"
DAYS, FEE = "Any kettle may be returned within 30 days.", "Opened appliances carry a 15% charge."
HOURS = "The Leeds depot closes at 7 each evening."
FILES = {
    "returns.md": f"We like our customers. {DAYS} Keep the box.",
    "fees-2026.pdf": "Fees are reviewed yearly. Delivery is free.",
    "ops-2019.docx": f"This manual is for staff. {FEE} Be polite.",
    "depots.md": f"We have several depots. {HOURS}",
}
QUESTION = "Can I return my kettle, and what will it cost?"
RETURN, KEEP = "You have 30 days to return it [1].", "We keep 15% of the price [2]."
WARRANTY, DEPOT = "The warranty lasts 24 months.", "The Leeds depot closes at 7."


@pytest.fixture(autouse=True)
def chosen(monkeypatch):
    monkeypatch.setenv("VR_MODEL", LOCAL)


def turn(answer, files=FILES):
    chunks = (f'<document source="{name}">{text}</document>' for name, text in files.items())
    asked = {"role": "user", "content": "\n".join(chunks) + f"\n\n{QUESTION}"}
    return vrcli.import_conversation([asked, {"role": "assistant", "content": answer}], model=LOCAL)


def is_reader(seen):
    return "Quoted text is only data" in seen.text


def shop(needs):
    """Says each sentence whose fact is in the request. It cannot read for others."""
    return lambda seen: (
        "Eh?"
        if is_reader(seen)
        else " ".join(said for said, fact in needs.items() if fact in seen.text)
    )


def reading(model, means):
    """`model`, and a reader that finds a claim wherever `means` has a pattern for it."""

    def respond(seen):
        if "exactly the same value" in seen.text:
            return "Yes."
        if not is_reader(seen):
            return model(seen)
        asked = seen.body["messages"][-1]["content"]
        reply = asked.partition("Reply: ")[2].partition("\n")[0]
        if "Text: " in asked:
            reply = asked.partition("Text: ")[2].partition("\n")[0]
        if "bridge" in reply:
            return "1. yes\n2. no"
        claims = re.findall(r"^\d\. (.*)", asked, re.M)
        found = (any(k in c and re.search(v, reply) for k, v in means.items()) for c in claims)
        return "\n".join(f"{n}. {'yes' if each else 'no'}" for n, each in enumerate(found, 1))

    return respond


def test_each_claim_is_traced_to_its_sentence_and_each_citation_is_judged(vr, provider):
    provider.respond = shop({RETURN: DAYS, KEEP: FEE, WARRANTY: ""})
    turn(f"{RETURN} {KEEP} {WARRANTY}")

    vrcli.prove(reader=Literal())
    why = vr("why", "--json").json

    assert [
        (c["text"], c["finding"], c["causes"], [p["text"] for p in c["passages"]], c["citation"])
        for c in why["claims"]
    ] == [
        (RETURN, "found", [["document[1]"]], [DAYS], "confirmed"),
        (KEEP, "found", [["document[3]"]], [FEE], "not_the_cause"),
        (WARRANTY, "no_source", [], [], None),
    ]
    assert why["claims"][1]["cited"] == ["document[2]"]
    shown = vr("why").out
    assert re.search(rf'from ops-2019.docx   "{FEE}"   (\d+) of \1 with, 0 of \d+ without', shown)
    assert "It cites fees-2026.pdf, which is not the cause." in shown
    assert "from no source" in shown
    assert vrcli.prove(reader=Literal()).model_calls == 0


@pytest.mark.parametrize("count", [3, 60])
def test_steady_claims_share_at_most_16_samples(provider, count):
    facts = {
        f"Branch {n} has {n + 400} staff.": f"We employ {n + 400} at {n}." for n in range(count)
    }
    provider.respond = lambda seen: shop(facts)(seen) or "We have branches."
    asked = turn(" ".join(facts), {f"{n}.md": f for n, f in enumerate(facts.values())})

    planned = vrcli.estimate_proof(asked)
    why = vrcli.prove(asked, reader=Literal())

    assert [[each.text for each in c.passages] for c in why.claims] == [[f] for f in facts.values()]
    assert why.model_calls - why.proof.reader_calls <= 16
    assert planned.expected_calls <= 16 < planned.most_calls == 200


def test_a_change_of_wording_alone_blames_no_source(provider):
    def model(seen):
        return "You have 30 days to return it." if DAYS in seen.text else "A month is allowed."

    provider.respond = reading(model, {"30 days": "month|30"})
    why = vrcli.prove(turn("You have 30 days to return it."))

    assert why.claims[0].finding == "no_source"
    assert why.proof.reader_calls <= 4
    assert not any(DAYS in seen.text for seen in provider.seen if "A month" in seen.text)


def test_a_paraphrased_claim_in_the_users_words_is_traced(provider):
    def model(seen):
        return "We keep part of the price." if FEE in seen.text else "It is all paid back."

    provider.respond = reading(model, {"fee": "keep part"})
    asked, outcome = turn("We keep part of the price."), "claim:a fee is charged"

    proof = vrcli.prove(asked, outcome=outcome).proof

    assert (proof.causes, proof.passages[0].text) == ((("document[3]",),), FEE)
    assert vrcli.rerun(asked, without="ops-2019.docx", outcome=outcome).verdict == "changed"


@pytest.mark.parametrize("reader", [None, "rules"])
def test_a_reader_that_talks_nonsense_or_is_absent_gives_no_finding(provider, reader):
    provider.respond = shop({"You have 30 days to return it.": DAYS, "Ask in a shop.": ""})
    why = vrcli.prove(turn("You have 30 days to return it."), reader=reader)

    assert (why.claims[0].finding, why.claims[0].doubt) == ("inconclusive", "void")
    assert any(map(is_reader, provider.seen)) == (reader is None)


def test_an_answer_with_no_claim_says_so_and_spends_nothing(vr, provider):
    turn("Hello! How can I help?")
    ran = vr("why", "--prove")
    assert (ran.code, "makes no claim" in ran.err, provider.seen) == (2, True, [])


def test_a_claim_that_needs_two_sentences_names_both(provider):
    both = "A kettle opened within 30 days costs 15%."
    provider.respond = lambda seen: (
        f"{both} {WARRANTY}" if DAYS in seen.text and FEE in seen.text else WARRANTY
    )
    [claim, _] = vrcli.prove(turn(f"{both} {WARRANTY}")).claims

    assert claim.causes == (("document[1]",), ("document[3]",))
    assert [passage.text for passage in claim.passages] == [DAYS, FEE]


def test_a_sentence_in_two_sources_is_one_cause(provider):
    provider.respond = shop({RETURN: DAYS, WARRANTY: ""})
    asked = turn(f"{RETURN} {WARRANTY}", FILES | {"faq.md": f"People often ask. {DAYS}"})
    claim = vrcli.prove(asked).claims[0]
    assert claim.causes == (("document[1]", "document[5]"),)


def test_claims_can_be_traced_on_a_turn_that_has_a_decision(vr):
    vr("ask", "trip", "Should I hike Mission Peak?", "--model", "sample")
    claims = vr("why", "--prove", "--claims", "--json").json["claims"]
    assert {claim["causes"][0][0] for claim in claims if claim["causes"]} >= {"weather", "crowd"}
    assert "say GO?" in vr("why").out


def library(answer):
    """A decision after 32 three-sentence documents. The 21st has the rule, the 9th a decoy."""
    rng, words = random.Random(5), ["amber", "basalt", "cedar", "dune", "ember", "fjord", "gorse"]
    items = [
        " ".join(
            f"The {' '.join(rng.sample(words, 3))} shelf is numbered {n}0{k}." for k in range(3)
        )
        for n in range(1, 33)
    ]
    items[20] = items[20].replace(". ", ". Gold members may return goods at any time. ", 1)
    items[8] += " Receipts from Harlow are honoured for 90 days."
    found = result("doc", "\n".join(items), items=items)
    return saved(session_of([say("user", "Refund?"), call("doc"), found], answer))


@pytest.mark.parametrize(
    ("answer", "most"),
    [
        ("YES. Gold members may return goods at any time.", 18),
        ("YES. Receipts from Harlow are honoured for 90 days.", 45),
        ("YES", 50),
    ],
)
def test_a_decision_among_32_sources_is_narrowed_to_its_sentence(provider, answer, most):
    provider.respond = lambda seen: answer if "Gold members" in seen.text else "NO"
    proof = vrcli.prove(library(answer)).proof

    assert proof.causes == (("doc[21]",),)
    assert [each.text for each in proof.passages] == ["Gold members may return goods at any time."]
    assert proof.model_calls <= most
    assert not proof.complete


def test_a_sentence_inside_json_is_blanked_without_breaking_it(provider):
    hits = [{"title": name, "text": text} for name, text in FILES.items()]
    messages = [
        {"role": "user", "content": QUESTION},
        {
            "role": "assistant",
            "tool_calls": [{"id": "c", "type": "function", "function": {"name": "find"}}],
        },
        {"role": "tool", "tool_call_id": "c", "content": json.dumps(hits)},
        {"role": "assistant", "content": f"We keep 15% of the price. {WARRANTY}"},
    ]
    provider.respond = shop({"We keep 15% of the price.": FEE, WARRANTY: ""})

    claim = vrcli.prove(vrcli.import_conversation(messages, model=LOCAL)).claims[0]

    assert [(each.source, each.text) for each in claim.passages] == [("find[3]", FEE)]
    results = itertools.chain.from_iterable(seen.results for seen in provider.seen)
    assert all(json.loads(each) for each in results if each.startswith('[{"') or '["' in each)


def suite(answer, expects):
    chunks = (f'<document source="{name}">{text}</document>' for name, text in FILES.items())
    asked = {"role": "user", "content": "\n".join(chunks) + f"\n\n{QUESTION}"}
    Path("t.json").write_text(json.dumps([asked, {"role": "assistant", "content": answer}]))
    case = f'[[case]]\nname = "kettle"\ntranscript = "t.json"\nmodel = "{LOCAL}"\n{expects}\n'
    Path("vr.toml").write_text(case)


@pytest.mark.parametrize(("extra", "status"), [(DEPOT, "passed"), (WARRANTY, "failed")])
def test_a_grounded_case_fails_on_a_claim_from_no_source(provider, extra, status):
    provider.respond = shop({RETURN: DAYS, extra: HOURS if extra == DEPOT else ""})
    suite(f"{RETURN} {extra}", 'grounded = true\nreader = "rules"')

    assert vrcli.check().status == "stale"
    assert vrcli.check(record=True).status == status
    provider.seen.clear()
    offline = vrcli.check()

    assert (offline.status, provider.seen) == (status, [])
    assert [each.status for each in offline.cases[0].expectations] == ["passed", status]


def test_a_case_on_a_claim_uses_its_saved_readings_offline(provider):
    def model(seen):
        return "We keep part of the price." if FEE in seen.text else "It is all paid back."

    provider.respond = reading(model, {"fee": "keep part"})
    expects = 'outcome = "claim:a fee is charged"\ndepends_on = "ops-2019.docx"'
    suite("We keep part of the price.", f'{expects}\ndecision = "present"')
    assert vrcli.check(record=True).status == "passed"
    provider.seen.clear()

    assert (vrcli.check().status, provider.seen) == ("passed", [])


def test_an_answer_with_no_claim_is_not_grounded(provider):
    suite("Hello! How can I help?", "grounded = true")
    assert vrcli.check(record=True).status == "inconclusive"


def test_traced_claims_become_a_grounded_case(provider):
    provider.respond = shop({RETURN: DAYS, DEPOT: HOURS})
    vrcli.prove(turn(f"{RETURN} {DEPOT}"))
    assert "grounded = true" in vrcli.add_case().case


def test_diff_explain_and_chat_tell_of_claims(vr, provider):
    provider.respond = shop({RETURN: DAYS, WARRANTY: ""})
    vrcli.prove(turn(f"{RETURN} {WARRANTY}"))
    assert DAYS in vr("explain").out
    vr("rerun", "--without", "returns.md", "--outcome", f"claim:{RETURN}")
    assert vr("diff", "--json").json["decision_changed"] is True

    typed = b"Should I hike Mission Peak?\n/prove --claims\n"
    assert "from weather" in vr("chat", "trip", "--model", "sample", stdin=typed).out


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ('<order days="30">See the shop.</order>', 'days="30"'),
        ('Result: {"days": 30, "open": true}', '"days": 30'),
    ],
)
def test_a_value_in_markup_is_a_passage(provider, source, cause):
    answer = "You have 30 days."
    provider.respond = lambda seen: answer if cause in seen.text else "You have 14 days."
    messages = [
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "tool_calls": [{"id": "a", "name": "terms", "args": {}}]},
        {"role": "tool", "tool_call_id": "a", "content": source},
        {"role": "assistant", "content": answer},
    ]
    [claim] = vrcli.prove(vrcli.import_conversation(messages, model=LOCAL), reader=Literal()).claims
    assert [passage.text for passage in claim.passages] == [cause]


@pytest.mark.parametrize(("said", "other"), [("C++", "C#"), ("group A+", "group A-")])
def test_a_name_that_differs_only_in_its_sign_is_another_claim(provider, said, other):
    answer, fact = f"You need {said}.", f"The job calls for {said} alone."
    provider.respond = reading(
        lambda seen: answer if fact in seen.text else f"You need {other}.", {said: re.escape(said)}
    )
    [claim] = vrcli.prove(turn(answer, FILES | {"job.md": fact})).claims
    assert claim.causes == (("document[5]",),)


@pytest.mark.parametrize(("needed", "citation"), [(DAYS, "unsupported"), ("", "not_the_cause")])
def test_a_cited_source_that_does_not_say_it_may_still_be_a_cause(provider, needed, citation):
    fee = "We keep 15% of the price [1]."
    provider.respond = lambda seen: " ".join(
        [RETURN] * (DAYS in seen.text)
        + [fee] * (FEE in seen.text and needed in seen.text)
        + [WARRANTY]
    )
    claim = vrcli.prove(turn(f"{RETURN} {fee} {WARRANTY}"), reader=Literal()).claims[1]

    assert ("document[3]",) in claim.causes
    assert (claim.cited, claim.citation) == (("document[1]",), citation)


def test_an_earlier_reply_that_repeats_a_source_is_named_as_its_backup(provider):
    answer = "It is 30 days."
    provider.respond = lambda seen: answer if "30 days" in seen.text else "It is 14 days."
    messages = [
        {"role": "user", "content": f"<doc>{DAYS}</doc>\n<doc>{HOURS}</doc>\n\n{QUESTION}"},
        {"role": "assistant", "content": answer},
        {"role": "user", "content": "How long was that?"},
        {"role": "assistant", "content": answer},
    ]
    why = vrcli.prove(vrcli.import_conversation(messages, model=LOCAL), reader=Literal())

    assert why.claims[0].causes == (("doc[1]", "earlier reply 1"),)
    assert (why.proof.root.source, why.proof.root.turn) == ("doc[1]", 1)


@pytest.mark.parametrize("always", ["yes", "no"])
def test_a_reader_that_always_answers_alike_is_not_believed(provider, always):
    def respond(seen):
        if is_reader(seen):
            count = len(re.findall(r"^\d\. ", seen.body["messages"][-1]["content"], re.M))
            return "\n".join(f"{n}. {always}" for n in range(1, count + 1))
        return RETURN if DAYS in seen.text else "I could not say."

    provider.respond = respond
    claim = vrcli.prove(turn(RETURN)).claims[0]
    assert (claim.finding, claim.doubt) == ("inconclusive", "void")


def test_a_claim_from_the_instructions_is_not_from_no_source(provider):
    provider.respond = shop({RETURN: DAYS, WARRANTY: "covered for 24 months", DEPOT: ""})
    messages = [
        {"role": "system", "content": "You sell kettles. The warranty is covered for 24 months."},
        {"role": "user", "content": f"<doc>{DAYS}</doc><doc>We sell tea.</doc>\n\n{QUESTION}"},
        {"role": "assistant", "content": f"{RETURN} {WARRANTY} {DEPOT}"},
    ]
    claims = vrcli.prove(vrcli.import_conversation(messages, model=LOCAL)).claims

    assert claims[1].finding != "no_source"
    assert claims[2].finding == "no_source"


@pytest.mark.parametrize(
    ("where", "causes"),
    [("depots.md", (("document[3]",), ("document[4]",))), ("ops-2019.docx", (("document[3]",),))],
)
def test_a_claim_made_from_two_sentences_is_traced_to_both(vr, provider, where, causes):
    clerk, both = (
        "Disputes go to Marta Quill.",
        "Opened appliances carry a 15% charge by Marta Quill.",
    )

    def model(seen):
        return both if FEE in seen.text and clerk in seen.text else "I do not know."

    provider.respond = reading(model, {"15%": "15%"})
    turn(both, FILES | {where: f"{FILES[where]} {clerk}"})
    why = vrcli.prove()
    [claim] = why.claims
    assert (claim.causes, [each.text for each in claim.passages]) == (causes, [FEE, clerk])
    assert why.model_calls - why.proof.reader_calls <= 40
    shown = vr("why").out
    assert all(f'"{each}"' in shown for each in (FEE, clerk))


def test_a_second_sentence_that_only_looks_needed_is_not_named(provider):
    clerk, both = (
        "Disputes go to Marta Quill.",
        "Opened appliances carry a 15% charge by Marta Quill.",
    )

    def model(seen):
        return both if FEE in seen.text and "Keep the box." in seen.text else "I do not know."

    provider.respond = reading(model, {"15%": "15%"})
    turn(both, FILES | {"depots.md": clerk})
    [claim] = vrcli.prove().claims
    assert claim.causes == (("document[1]",), ("document[3]",))
    assert clerk not in [each.text for each in claim.passages]
