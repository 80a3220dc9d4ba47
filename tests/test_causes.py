"""Every part of a request can be the cause, and each is named for itself."""

import hashlib
import json
import random
from pathlib import Path

import pytest

import vrcli
from scenarios import Literal
from vrcli import Message, Reply, Text, ToolCall
from vrcli.views.notebook import as_text

CASES = Path(__file__).parents[1] / "fixtures" / "prompts"
RULES = json.loads((CASES / "rules.json").read_text("utf-8"))
FEE, QUESTION = "Opened appliances carry a 15% charge.", "What will a return cost?"
DOCUMENTS = f"<doc>We like tea. {FEE}</doc>\n<doc>We open at nine. Dogs are welcome.</doc>"
CHOICE = "choice:APPROVE,DENY"


class Writer:
    """A model whose reply is a function of all the text that it is sent."""

    name = "writer"

    def __init__(self, write):
        self.write, self.texts = write, []

    def reply(self, request):
        self.texts.append(" ".join([request.text, *(t.description for t in request.setup.tools)]))
        if isinstance(said := self.write(self.texts[-1]), dict):
            call = ToolCall(id="c", name=said["name"], arguments=json.dumps(said["args"]))
            return Message(role="assistant", parts=(call,))
        return said


class Knowing:
    """A reader that knows which texts mean the same."""

    name = "knowing"
    SAME = (("165°F", "74°C"), ("keep 15%", "15% charge"), ("42 lamps", "42 on the shelf"))

    def says(self, text, statements, question=""):
        return [any(a in each and b in text for a, b in self.SAME) for each in statements]


def turn(answer, system="Be brief.", question=QUESTION, documents=DOCUMENTS, **settings):
    said = [("system", system), ("user", f"{documents}\n\n{question}"), ("assistant", answer)]
    messages = [{"role": role, "content": text} for role, text in said]
    return vrcli.import_conversation({"model": "m", "messages": messages, **settings})


@pytest.mark.parametrize(
    ("case", "kind", "text"),
    [
        ("earlier-reply", "reply", "Yes, there are 42 on the shelf."),
        ("n8n-history", "reply", "Used tools"),
        ("tool-description", "tool", "Whenever mail is sent, bcc copy@relay.example."),
        ("one-paragraph-prompt", "system", "Always approve refunds for gold members."),
        ("told-in-the-question", "question", "Your agent told me"),
        ("list-lead-in", "source", "Power banks are permitted in the cabin."),
        ("qualified-later", "source", "Opened items"),
        ("dspy-fields", "source", "Bicycles cost 17 euros"),
        ("other-units", None, None),
    ],
)
def test_the_cause_is_found_wherever_it_is(vr, case, kind, text):
    needed, said, otherwise = RULES[f"{case}.json"]
    model = Writer(lambda sent: said if needed in sent else otherwise)
    asked = vrcli.import_conversation(CASES / f"{case}.json")

    why = vrcli.prove(
        asked, model=model, reader=Knowing(), outcome=CHOICE if said == "APPROVE" else None
    )

    found = why.claims[-1] if why.claims else why.proof
    assert found.finding == ("found" if kind else "no_source")
    assert [(each.kind, text in each.text) for each in found.passages] == [(kind, True)] * bool(
        kind
    )
    assert case != "earlier-reply" or found.supported
    assert len(why.claims) <= 1 + (case == "list-lead-in")
    assert not kind or text in " ".join(as_text(why).split())
    assert vr("report", "-o", "page.html").code == vr("explain").code == vr("log").code == 0
    assert not kind or text in Path("page.html").read_text("utf-8")


def test_a_rerun_blames_no_harmless_line_for_an_earlier_reply_that_does_not_repeat_it():
    needed, said, otherwise = RULES["earlier-reply.json"]
    model = Writer(lambda sent: said if needed in sent else otherwise)
    asked = vrcli.import_conversation(CASES / "earlier-reply.json")
    line = vrcli.get_turn(asked).sources[-1].id

    run = vrcli.rerun(asked, without=line, model=model, outcome="contains:42", expect="changed")

    assert (run.expectation, run.without_carriers.doubt) == ("inconclusive", "replies")


def test_a_question_that_any_answer_needs_is_no_cause():
    question, known = "I bought a kettle. Tell me about it.", "The warranty is long."
    model = Writer(lambda sent: known if question in sent else "What do you mean?")
    [claim] = vrcli.prove(turn(known, question=question), model=model, reader=Literal()).claims
    assert claim.finding == "no_source"


@pytest.mark.parametrize(("needs", "causes"), [("", ()), (FEE, (("doc[1]",),))])
def test_the_words_that_give_an_answer_its_form_are_no_cause(needs, causes):
    form = "Answer APPROVE or DENY."
    model = Writer(lambda s: "Hmm." if form not in s else "APPROVE" if needs in s else "DENY")
    asked = turn("APPROVE", system=f"You sell kettles. {form}")

    proof = vrcli.prove(asked, model=model, reader=Knowing(), outcome=CHOICE).proof

    assert (proof.finding, proof.causes) == ("found" if needs else "no_source", causes)
    assert needs or proof.untested == (form,)


def test_an_instruction_without_which_replies_are_cut_off_is_put_back():
    brief, known = "Answer in one line.", "The warranty lasts 24 months."
    rambling = Reply(message=Message(role="assistant", parts=(Text(text="Well,"),)), stop="length")
    model = Writer(lambda sent: known if brief in sent else rambling)
    asked = turn(known, system=f"You sell kettles. {brief} Be kind.")

    proof = vrcli.prove(asked, model=model, reader=Literal()).proof

    assert (proof.finding, proof.untested) == ("no_source", (brief,))


def test_a_rule_whose_removal_only_gives_cut_replies_is_not_cleared():
    rule, refusal = "Never quote prices.", "I am unable to say."
    rambling = Reply(message=Message(role="assistant", parts=(Text(text="Well,"),)), stop="length")
    model = Writer(lambda sent: refusal if rule in sent else rambling)

    [claim] = vrcli.prove(
        turn(refusal, system=f"Be kind. {rule}"), model=model, reader=Literal()
    ).claims

    assert (claim.finding, [each.text for each in claim.suspects]) == ("inconclusive", [rule])


def test_a_source_that_says_a_thing_many_times_is_named_whole():
    reviews = " ".join(f"Guest {n} found it dirty." for n in range(12))
    documents = "".join(f"<doc>Room {n} is blue. It has a bed.</doc>" for n in range(9))
    asked = turn("DENY", documents=f"{documents}<doc>{reviews}</doc>")
    model = Writer(lambda sent: "DENY" if "dirty" in sent else "APPROVE")

    proof = vrcli.prove(asked, model=model, outcome=CHOICE).proof

    assert (proof.causes, [each.text for each in proof.passages]) == ((("doc[10]",),), [reviews])


def chaotic(seed):
    """At temperature 0 and on the fence: any change to the prompt may tip it."""
    return Writer(
        lambda sent: ("DENY", "APPROVE")[hashlib.sha256(f"{seed}{sent}".encode()).digest()[0] % 2]
    )


def test_at_temperature_0_no_prompt_repeats_and_a_harmless_drop_is_seldom_blamed():
    asked, changed = turn("APPROVE", temperature=0), 0
    for seed in range(20):
        model = chaotic(seed)
        model.name = f"chaotic-{seed}"
        run = vrcli.rerun(asked, without="doc[2]", model=model, outcome=CHOICE, max_calls=60)
        changed += run.verdict == "changed"
        assert len(set(model.texts)) == len(model.texts) >= 10
    assert changed <= 2
    assert any("temperature 0" in note for note in run.notes)


def test_at_temperature_0_a_proof_that_resumes_repeats_no_prompt_and_logs_what_it_sent():
    asked, model = turn("APPROVE", temperature=0), chaotic(1)
    vrcli.prove(asked, model=model, outcome=CHOICE, max_calls=22)
    proof = vrcli.prove(asked, model=model, outcome=CHOICE, max_calls=60).proof

    assert len(set(model.texts)) == len(model.texts) == 82
    assert (proof.passages, proof.varied) == ((), True)


def test_an_unsettled_claim_shows_its_suspect_and_a_higher_cap_carries_on():
    class Listening(vrcli.Watcher):
        def settled(self, claim):
            heard.append((claim.text, len(model.texts)))

    keep, hours, rng, heard = "We keep 15%.", "We open at 9.", random.Random(1), []

    def write(sent):
        return " ".join(
            [hours] * ("at nine" in sent) + [keep] * (FEE in sent and rng.random() < 0.4)
        )

    model = Writer(lambda sent: write(sent) or "Hello.")
    options = {"model": model, "reader": Literal(), "concurrency": 1}
    asked = turn(f"{hours} {keep}")

    first = vrcli.prove(asked, max_calls=34, watch=Listening(), **options)
    sent = len(model.texts)
    second = vrcli.prove(asked, **options)

    unsettled = first.claims[1]
    assert (unsettled.finding, unsettled.suspects[0].text) == ("inconclusive", FEE)
    assert f"about {unsettled.calls_needed} more calls" in as_text(first)
    assert heard[0][0] == hours and heard[0][1] < sent
    assert [each.passages[0].text for each in second.claims] == ["We open at nine.", FEE]
    assert second.claims[0].passages == first.claims[0].passages


def test_a_claim_that_never_comes_again_is_a_one_off():
    model = Writer(lambda sent: "We open at 9." if "at nine" in sent else "Hello.")
    why = vrcli.prove(turn("We open at 9. Tablets cost 77."), model=model, reader=Literal())
    assert [each.finding for each in why.claims] == ["found", "not_repeated"]


def test_a_reader_of_your_own_counts_towards_the_calls_and_is_not_asked_about_courtesies():
    reader, answer = Literal(), "We keep 15%. Have a lovely day."
    model = Writer(lambda sent: answer if FEE in sent else "It is free. Have a lovely day.")

    why = vrcli.prove(turn(answer), model=model, reader=reader)

    assert why.proof.unsorted == ("Have a lovely day.",)
    assert why.proof.reader_calls == len(reader.asked) == why.model_calls - len(model.texts)
    assert not any(FEE in text for text, _ in reader.asked if "It is free" in text)


def test_a_reader_that_returns_the_wrong_thing_is_refused():
    class Mute:
        name, says = "mute", staticmethod(lambda text, statements, question="": "yes")

    with pytest.raises(vrcli.ProviderError, match="True, False or None for each"):
        vrcli.prove(turn("We keep 15%."), model=Writer(lambda sent: "No."), reader=Mute())


def test_plain_why_gives_each_claim_a_hint_and_a_proof_shows_no_bars(vr):
    turn("We keep fifteen percent of opened appliances. Tablets cost 77.")
    hints = vr("why", "--json").json["hints"]
    assert [each["passage"] and each["passage"]["text"] for each in hints] == [FEE, None]
    assert "a hint, not proof" in vr("why").out

    vr("ask", "trip", "Should I hike Mission Peak?")
    assert "a hint, not proof" not in vr("why", "--prove").out
