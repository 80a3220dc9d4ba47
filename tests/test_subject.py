import pytest

import vrcli
from vrcli.desks.loader import load_desk
from vrcli.desks.subject import read_subject


@pytest.mark.parametrize(
    ("question", "current", "change", "subject"),
    [
        ("Should I hike Mission Peak?", "", "first", "Mission Peak"),
        ("should i hike mission peak on Sunday?", "", "first", "Mission Peak"),
        ("Should I hike Mt. Tam with Anna?", "", "first", "Mount Tamalpais"),
        ("Should I hike Half Dome on Sunday with Anna?", "", "first", "Half Dome"),
        ("should i hike half dome tomorrow?", "", "first", "half dome"),
        ("Should I visit Hollywood, California?", "", "first", "Hollywood, California"),
        ("Should I hike Mission Peak, Montana?", "", "first", "Mission Peak, Montana"),
        ("Is Ben Nevis safe?", "", "first", "Ben Nevis"),
        ("Should I go?", "", "none", ""),
        ("What about \u201cMount Tamalpais\u201d?", "Mission Peak", "switch", "Mount Tamalpais"),
        ("What about Half Dome?", "Mission Peak", "switch", "Half Dome"),
        ("What about Sunday?", "Mission Peak", "same", "Mission Peak"),
        ("Should I hike in the rain?", "Mission Peak", "same", "Mission Peak"),
        ("Is it safe to hike without much water?", "Mission Peak", "same", "Mission Peak"),
        ("Isn't MISSION PEAK's trail steep?", "Mission Peak", "same", "Mission Peak"),
        ("Is Half Dome better?", "Mission Peak", "unclear", "Mission Peak"),
        ("Mission Peak or Mount Tam?", "", "unclear", ""),
    ],
)
def test_a_message_keeps_switches_or_leaves_unclear_its_subject(question, current, change, subject):
    reading = read_subject(load_desk("trip").subject, question, current)
    assert (reading.change, reading.subject) == (change, subject)


def test_an_unclear_message_calls_no_model_and_a_bare_name_settles_it():
    unclear = vrcli.ask("trip", "Should I hike Mission Peak or Mount Tam?")
    assert (unclear.status, unclear.model_calls, unclear.decision) == ("clarify", 0, None)
    assert "Mission Peak or Mount Tamalpais" in unclear.answer
    settled = vrcli.ask("trip", "Mount Tam")
    assert (settled.subject, settled.decision) == ("Mount Tamalpais", "POSTPONE")
    assert settled.question.startswith("Should I hike")


def test_subject_sets_it_outright():
    assert vrcli.ask("trip", "Mount Tam, or not?", subject="mission peak").decision == "GO"


@pytest.mark.parametrize(
    ("desk", "question", "current", "change", "subject"),
    [
        ("movies", "Should I watch Toy Story 3 on Friday?", "", "first", "Toy Story 3"),
        ("movies", "Should I rent Beauty and the Beast?", "", "first", "Beauty and the Beast"),
        ("movies", "is the matrix any good?", "", "first", "the matrix"),
        ("movies", "Is Dune (1984) worth renting?", "Dune", "switch", "Dune (1984)"),
        ("movies", "Is Dune 2 long?", "Dune", "switch", "Dune 2"),
        ("movies", "Is Dune long?", "Dune (1984)", "same", "Dune (1984)"),
        ("movies", "Is it worth the price?", "Dune", "same", "Dune"),
        ("stocks", "should i buy nvidia?", "", "first", "NVDA"),
        ("stocks", "Should I buy shares of Coca-Cola?", "NVDA", "switch", "Coca-Cola"),
        ("stocks", "Should I buy BRK.B?", "", "first", "BRK.B"),
        ("stocks", "Is AAPL a buy?", "NVDA", "switch", "AAPL"),
        ("stocks", "Should I buy 100 shares?", "NVDA", "same", "NVDA"),
        ("stocks", "Should I buy AMD or NVDA?", "", "unclear", ""),
        ("support", "Is a refund due?", "", "unclear", ""),
        ("support", "Has Sam paid?", "Sam Patel", "same", "Sam Patel"),
        ("support", "Has Sam paid?", "Dana Okoye", "unclear", "Dana Okoye"),
        ("support", "Has Dana Smith paid?", "Dana Okoye", "unclear", "Dana Okoye"),
        ("support", "now c-103 please", "Dana Okoye", "switch", "Sam Patel"),
    ],
)
def test_every_desk_reads_its_subject_the_same_way(desk, question, current, change, subject):
    reading = read_subject(load_desk(desk).subject, question, current)
    assert (reading.change, reading.subject) == (change, subject)


@pytest.mark.parametrize(
    "question",
    [
        "Priya wants a refund",
        "priya wants a refund",
        "Thanks. Priya is unhappy",
        "is priya due a refund?",
        "Is Priya due one, like Sam?",
        "what about priya?",
        "where is priya's order?",
        "what about c-104?",
        "C104 next",
        "is sam jones due a refund?",
        "is dana smith due a refund?",
        "is ann rivers due a refund?",
    ],
)
def test_a_stranger_is_asked_about_in_any_letter_case(question):
    assert read_subject(load_desk("support").subject, question, "Sam Rivers").change == "unclear"


@pytest.mark.parametrize(
    "question",
    [
        "Why?",
        "is sam due a refund?",
        "Has Sam received them?",
        "sam says they leak",
        "He wants a refund. What's the policy?",
        "Customer says the boots leak",
        "Boots were worn twice. Does that matter?",
        "Shipping was late, isn't that enough?",
        "what about store credit?",
        "what about the laces?",
        "Rephrase that for him",
        "Thanks! Can we refund half?",
        "is c-102 owed $130 for order 7002?",
    ],
)
def test_an_ordinary_follow_up_keeps_the_customer(question):
    assert read_subject(load_desk("support").subject, question, "Sam Rivers").change == "same"


def test_a_switch_after_a_clarification_does_not_resend_the_unclear_message(provider):
    provider.respond = lambda seen: "DECLINE"
    vrcli.ask("support", "Should Dana get a refund?", model="openai")
    assert vrcli.ask("support", "Dana paid by card 4242. Is Rivers like her?").status == "clarify"
    assert vrcli.ask("support", "Sam Rivers").subject == "Sam Rivers"
    vrcli.ask("support", "Why?")
    assert not any("4242" in seen.text for seen in provider.seen)
