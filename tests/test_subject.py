import pytest

import vrcli
from fake_services import CREDENTIALS, FakeServices
from own_desks import HEAD, desk, source, write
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
        ("Should I hike in the rain?", "Mission Peak", "unsure", "Mission Peak"),
        ("Is it safe to hike without much water?", "Mission Peak", "unsure", "Mission Peak"),
        ("Isn't MISSION PEAK's trail steep?", "Mission Peak", "same", "Mission Peak"),
        ("Is Half Dome better?", "Mission Peak", "unsure", "Mission Peak"),
        ("what about everest?", "Mission Peak", "unsure", "Mission Peak"),
        ("should i hike everest", "Mission Peak", "unsure", "Mission Peak"),
        ("Is it too windy?", "Mission Peak", "same", "Mission Peak"),
        ("Is it a GO on Jan 5?", "Mission Peak", "same", "Mission Peak"),
        ("Should I hike Mission Peak Jan 5?", "", "first", "Mission Peak"),
        ("should i hike half dome fri", "", "first", "half dome"),
        ("Should I visit Friday Harbor?", "", "first", "Friday Harbor"),
        ("Mission Peak or Mount Tam?", "", "unclear", ""),
    ],
)
def test_a_message_keeps_switches_or_leaves_unclear_its_subject(question, current, change, subject):
    reading = read_subject(load_desk("trip"), question, current)
    assert (reading.change, reading.subject) == (change, subject)


def test_an_unclear_message_calls_no_model_and_a_bare_name_settles_it():
    unclear = vrcli.ask("trip", "Should I hike Mission Peak or Mount Tam?")
    assert (unclear.status, unclear.model_calls, unclear.decision) == ("clarify", 0, None)
    assert "Mission Peak or Mount Tamalpais" in unclear.answer
    settled = vrcli.ask("trip", "Mount Tam")
    assert (settled.subject, settled.decision) == ("Mount Tamalpais", "POSTPONE")
    assert settled.question.startswith("Should I hike")


@pytest.mark.parametrize(
    "question",
    [
        "Yosemite?",
        "yosemite",
        "and yosemite?",
        "Yosemite on Sunday?",
        "Yosemite it is",
        "Thanks. Yosemite next",
        "is yosemite better?",
        "is it nicer in yosemite?",
        "Half Dome?",
    ],
)
def test_rules_alone_ask_when_a_follow_up_may_name_another_place(question):
    vrcli.ask("trip", "Should I hike Mission Peak?")
    answer = vrcli.ask("trip", question)
    assert (answer.status, answer.decision, answer.model_calls) == ("clarify", None, 0)


@pytest.mark.parametrize(
    "question", ["Why?", "And Sunday?", "Will it rain?", "Should I go?", "Should I bring a jacket?"]
)
def test_rules_alone_keep_the_place_when_a_follow_up_can_name_no_other(question):
    vrcli.ask("trip", "Should I hike Mission Peak?")
    answer = vrcli.ask("trip", question)
    assert (answer.subject, answer.decision) == ("Mission Peak", "GO")


@pytest.mark.parametrize("place", ["Yosemite", "Half Dome"])
def test_a_bare_name_is_offered_whole_and_repeating_it_switches(place):
    vrcli.ask("trip", "Should I hike Mission Peak?")
    assert f"Mission Peak or {place}" in vrcli.ask("trip", f"{place}?").answer
    assert vrcli.ask("trip", place).subject == place


def test_a_name_that_opens_a_first_message_is_not_cut_to_its_last_word():
    assert "Ben Nevis or Nevis" in vrcli.ask("trip", "Ben Nevis safe today?").answer
    assert vrcli.ask("trip", "ben nevis").subject == "Ben Nevis"


def test_a_model_still_reads_a_bare_name_in_one_turn(provider):
    provider.respond = asking_about()
    vrcli.ask("trip", "Should I hike Mission Peak?", model="openai")
    provider.respond = asking_about(place="Yosemite")
    assert vrcli.ask("trip", "Yosemite?").subject == "Yosemite"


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
        ("movies", "Is it worth the price?", "Dune", "unsure", "Dune"),
        ("stocks", "should i buy nvidia?", "", "first", "NVDA"),
        ("stocks", "Should I buy shares of Coca-Cola?", "NVDA", "switch", "Coca-Cola"),
        ("movies", "Should I watch Edge of Tomorrow?", "", "first", "Edge of Tomorrow"),
        ("stocks", "Should I buy SUN?", "NVDA", "switch", "SUN"),
        ("stocks", "Should I buy BRK.B?", "", "first", "BRK.B"),
        ("stocks", "Is AAPL a buy?", "NVDA", "switch", "AAPL"),
        ("stocks", "Should I buy 100 shares?", "NVDA", "unsure", "NVDA"),
        ("stocks", "Should I buy AMD or NVDA?", "", "unclear", ""),
        ("support", "Is a refund due?", "", "unclear", ""),
        ("support", "Has Sam paid?", "Sam Patel", "same", "Sam Patel"),
        ("support", "Has Sam paid?", "Dana Okoye", "unclear", "Dana Okoye"),
        ("support", "Has Dana Smith paid?", "Dana Okoye", "unclear", "Dana Okoye"),
        ("support", "now c-103 please", "Dana Okoye", "switch", "Sam Patel"),
    ],
)
def test_every_desk_reads_its_subject_the_same_way(desk, question, current, change, subject):
    reading = read_subject(load_desk(desk), question, current)
    assert (reading.change, reading.subject) == (change, subject)


@pytest.mark.parametrize(
    "question",
    [
        "Priya wants a refund",
        "Kimberly wants a refund",
        "refund bill too",
        "Why?",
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
def test_rules_alone_serve_no_record_unless_its_owner_is_named(question):
    vrcli.ask("support", "Should Sam Rivers get a refund?")
    answer = vrcli.ask("support", question)
    assert (answer.status, answer.decision, answer.model_calls) == ("clarify", None, 0)
    assert {source.provenance for source in answer.sources} == {"not_consulted"}


@pytest.mark.parametrize(
    "question", ["Has Sam received them?", "can sam get a refund?", "is c-102 owed $130 for 7002?"]
)
def test_a_plain_name_keeps_the_customer(question):
    assert read_subject(load_desk("support"), question, "Sam Rivers").change == "same"


def asking_about(**arguments):
    """A model that passes these to every source, and then repeats what they said."""
    return lambda seen: (
        f"REFUND. {' '.join(seen.results)}"
        if seen.results
        else [(name, arguments) for name in seen.tools]
    )


@pytest.mark.parametrize(
    "respond", [asking_about(customer="Kimberly"), asking_about(), lambda seen: "REFUND."]
)
def test_a_model_that_does_not_name_the_current_customer_sees_nothing_of_theirs(provider, respond):
    provider.respond = asking_about()
    vrcli.ask("support", "Should Dana get a refund?", model="openai")
    provider.respond, before = respond, len(provider.seen)
    answer = vrcli.ask("support", "Kimberly wants a refund")
    assert (answer.status, answer.decision) == ("clarify", None)
    assert not any("desk lamp" in seen.text for seen in provider.seen[before:])


def test_a_model_that_names_the_current_customer_carries_on_with_the_history(provider):
    provider.respond = asking_about(customer="Dana Okoye (C-101)")
    vrcli.ask("support", "Should Dana get a refund?", model="openai")
    answer = vrcli.ask("support", "Is she owed the postage?")
    assert (answer.subject, "desk lamp" in answer.answer) == ("Dana Okoye", True)
    assert "Should Dana get a refund?" in provider.seen[-1].text


def test_a_model_that_finds_no_name_keeps_the_customer_and_is_not_told_who_that_is(provider):
    vrcli.ask("support", "Should Dana get a refund?")
    provider.respond = lambda seen: (
        asking_about() if "Dana" in seen.text else asking_about(customer="None")
    )(seen)
    answer = vrcli.ask("support", "Is she owed the postage?", model="openai")
    assert (answer.subject, "desk lamp" in answer.answer) == ("Dana Okoye", True)
    assert "Dana" not in provider.seen[0].text


def test_a_call_that_the_server_left_as_text_still_says_who_is_meant(provider):
    vrcli.ask("stocks", 'Should I buy "Imaginary Widgets"?')
    call = '[{"name": "filings", "arguments": {"company": "Tesla, Inc."}}]'
    provider.respond = lambda seen: "HOLD." if "Current company" in seen.text else call
    assert vrcli.ask("stocks", "should i buy tesla", model="openai").subject == "Tesla, Inc."


def test_a_call_about_another_customer_gets_nobody_s_record(provider):
    provider.respond = asking_about(customer="Dana Okoye")
    answer = vrcli.ask("support", "Should Sam Rivers get a refund?", model="openai")
    assert {source.provenance for source in answer.sources} == {"unavailable"}


def test_a_file_named_by_the_subject_follows_the_name_that_the_model_points_at(provider):
    write("people/Ann.md", "Ann is gold.")
    write("people/bob.md", "Bob is new.")
    head = HEAD + '[subject]\nkind = "person"\n'
    path = desk(source(kind="files", path="people/{person}.md"), head=head)
    provider.respond = asking_about()
    vrcli.ask(path, "Well?", subject="Ann", model="openai")
    provider.respond = asking_about(person="bob")
    assert vrcli.ask(path, "and the other one?").status == "clarify"
    answer = vrcli.ask(path, "now for bob, if you would be so kind")
    assert (answer.subject, "Bob is new." in answer.answer) == ("bob", True)
    assert "gold" not in provider.seen[-1].text


@pytest.fixture
def live(monkeypatch):
    with FakeServices() as server:
        for name, value in (server.env() | CREDENTIALS | {"VR_OFFLINE": "0"}).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.mark.parametrize("question", ["should i buy tesla", "thoughts on tesla", "tesla?"])
def test_rules_ask_about_a_company_in_lower_case(question):
    vrcli.ask("stocks", 'Should I buy "Imaginary Widgets"?')
    assert vrcli.ask("stocks", question).status == "clarify"


def test_a_bare_name_in_lower_case_picks_one_of_the_choices():
    vrcli.ask("stocks", 'Should I buy "Imaginary Widgets"?')
    assert "Imaginary Widgets or tesla" in vrcli.ask("stocks", "should i buy tesla").answer
    assert vrcli.ask("stocks", "tesla").subject == "tesla"


def test_the_model_s_argument_switches_the_company_and_clears_the_history(live, provider):
    provider.respond = asking_about()
    vrcli.ask("stocks", 'Should I buy "Imaginary Widgets"?', model="openai")
    provider.respond = asking_about(company="LNTW")
    answer = vrcli.ask("stocks", "should i buy lantern")
    assert (answer.subject, "up 25%" in answer.answer) == ("LNTW", True)
    assert "Imaginary" not in provider.seen[-1].text


def test_the_model_s_argument_switches_where_the_rules_saw_no_name(provider):
    provider.respond = asking_about()
    vrcli.ask("trip", "Should I hike Mission Peak?", model="openai")
    provider.respond = asking_about(place="Mt Tam")
    answer = vrcli.ask("trip", "and the big one in marin?")
    assert (answer.subject, "heavy rain" in answer.answer) == ("Mount Tamalpais", True)
    assert "Mission Peak" not in provider.seen[-1].text


def test_a_follow_up_stays_with_the_place_and_the_day(live):
    vrcli.ask("trip", "Should I hike Mission Peak on Sunday?")
    for question, place in [("Is it too windy?", "Mission Peak"), ("And Mt Tam?", "Mount Tam")]:
        weather, _, crowd = vrcli.ask("trip", question).sources
        assert weather.text.startswith(f"Forecast for {place}")
        assert "on Sunday 2027-01-03" in weather.text
        assert "on a Sunday" in crowd.text


def test_a_day_that_cannot_be_read_is_asked_about_and_a_bare_date_settles_it(live):
    unclear = vrcli.ask("trip", "Should I hike Mission Peak 1/5?")
    assert (unclear.status, unclear.decision, live.seen("/v1/forecast")) == ("clarify", None, [])
    assert "Which day do you mean by '1/5'?" in unclear.answer
    assert "on Tuesday 2027-01-05" in vrcli.ask("trip", "Jan 5").sources[0].text


def test_saturday_is_never_taken_silently(vr, live):
    said = vr("ask", "trip", "Should I hike Mission Peak when the fair opens?").err
    assert "no day was read, so this is for Saturday 2027-01-02" in said


def test_an_answer_that_consulted_no_source_says_so_first(vr, provider):
    provider.respond = lambda seen: "GO."
    said = vr("ask", "trip", "Should I hike Mission Peak?", "--model", "openai").out
    assert said.startswith("No source was consulted for this reply.")
    assert vrcli.get_turn().notes[0] == "No source was consulted for this reply."
    assert vr("ask", "stocks", "Should I buy NVDA?").out.startswith("No source was available")
    assert "No source" not in vr("ask", "trip", "Should I hike Mission Peak?").out


def test_a_switch_after_a_clarification_does_not_resend_the_unclear_message(provider):
    provider.respond = lambda seen: "DECLINE"
    vrcli.ask("support", "Should Dana get a refund?", model="openai")
    assert vrcli.ask("support", "Dana paid by card 4242. Is Rivers like her?").status == "clarify"
    assert vrcli.ask("support", "Sam Rivers").subject == "Sam Rivers"
    vrcli.ask("support", "Why not, for Sam Rivers?")
    assert not any("4242" in seen.text for seen in provider.seen)
