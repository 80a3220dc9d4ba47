"""`vr scan`: evidence pooled over many conversations, and how they are chosen."""

import itertools
import json
import random
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

import vrcli
from own_desks import write
from scenarios import Literal
from test_scan import LOCAL, PERK, PERKS, RULE, Clerk, Quoter, clerk, day, trace  # noqa: F401
from vrcli.errors import UsageError
from vrcli.experiments.intervals import fall
from vrcli.experiments.pool import Pool
from vrcli.experiments.scan_choice import parse_where
from vrcli.experiments.tallies import Scanned, tally_sources
from vrcli.session.store import edit, load
from vrcli.views.notebook import as_text
from vrcli.views.scan import is_idle


def simulated(seed, chance_of, size=30):
    """A pool over conversations of four documents, of which the first third hold `d0`."""
    chance, pool = random.Random(seed), Pool()
    for place in range(size):
        names = [f"d{n}" for n in chance.sample(range(1, 20), 4)]
        pool.enter(place, dict.fromkeys(["d0", *names[1:]] if place < size / 3 else names, 0.25))
    for places in pool.rounds():
        for place in places:
            coins = pool.coins(place, f"{seed} {place}")
            gone = [{name for name in coins if coins[name] == side} for side in (True, False)]
            rates = [chance_of(place, each) for each in gone]
            pair = [[None if rate is None else chance.random() < rate] for rate in rates]
            pool.settle(place, coins, pair, {name: [1] for name in coins})
    return pool


def test_a_pool_with_nothing_to_find_seldom_names_anything():
    """Conversations differ in how steady they are, which must not pass for an effect."""
    pools = [simulated(seed, lambda place, gone: (place % 5 + 1) / 6) for seed in range(100)]
    assert sum(bool(pool.named) for pool in pools) <= 5
    assert max(pool.samples for pool in pools) <= 200


def test_a_pool_finds_a_document_that_halves_an_unsteady_answer():
    pools = [simulated(seed, lambda _, gone: 0.25 if "d0" in gone else 0.75) for seed in range(40)]
    assert sum(pool.named == {"d0"} for pool in pools) >= 34


def test_a_pool_finds_a_document_that_matters_in_few_of_its_conversations():
    pool = simulated(0, lambda place, gone: not (place < 3 and "d0" in gone))
    assert pool.named == {"d0"}
    assert {each.place for each in pool.candidates()} == {0, 1, 2}


def test_a_document_is_not_named_if_void_replies_could_explain_its_effect():
    chance = random.Random(1)
    pool = simulated(
        0, lambda _, gone: (None if chance.random() < 0.6 else 0) if "d0" in gone else 1
    )
    assert pool.bets["d0"].gain > 500
    assert not pool.named


@pytest.mark.parametrize(("before", "after"), [(0.9, 0.9), (0.75, 0.25), (1, 0.1), (0.3, 0.5)])
def test_the_interval_of_a_fall_holds_it_about_19_times_in_20(before, after):
    chance = random.Random(4)
    draws = [
        [sum(chance.random() < p for _ in range(20)) for p in (before, after)] for _ in range(400)
    ]
    intervals = [fall(a, 20, b, 20) for a, b in draws]
    assert sum(low <= before - after <= high for low, high in intervals) >= 0.92 * 400
    assert max(high - low for low, high in intervals) < 0.6


def test_a_culprit_is_named_with_its_size_and_a_proven_example(vr, clerk):  # noqa: F811
    day(14, lambda n: {"perks.md": PERKS if n % 2 else "We value loyalty."} if n else {})
    planned = vr("scan", "--decision", "APPROVE", "--dry-run", "--json").json

    scan = vr("scan", "--decision", "APPROVE", "--json").json

    first, *rest = scan["sources"]
    assert (first["name"], first["culprit"], first["chosen"], first["seen"]) == (
        ("perks.md", True, 7, 13)
    )
    assert (first["effect"]["before"], first["effect"]["after"], first["caused"]) == (1, 0, 3)
    assert {(each["passage"], each["reply"]) for each in first["examples"]} == {(PERK, "APPROVE.")}
    assert not any(each["influential"] for each in rest)
    assert scan["model_calls"] == len(clerk.seen) <= 100 < planned["expected_calls"]
    shown = vr("scan", "--decision", "APPROVE").out
    assert "Without it, APPROVE came 0% of the time, against 100% with it (a fall of 50 to" in shown
    assert "It is in 7 of these 7, and 6 of the 7 others. It was proved a cause in 3." in shown
    assert "0 model calls" in shown
    why = vrcli.why(first["examples"][0]["ref"])
    assert [each.text for each in why.proof.passages] == [PERK]
    assert len(load(Path(why.path)).proofs) == 1


def test_a_rule_of_the_system_prompt_is_pooled_and_the_words_that_give_the_form_stay():
    form, seen = "Reply APPROVE or DENY.", []
    for number in range(6):
        messages = [
            {"role": "system", "content": f"Be polite. {PERK} {form}"},
            {"role": "user", "content": f"<doc>Order {number} is late.</doc>\n\nMay I return it?"},
            {"role": "assistant", "content": "APPROVE."},
        ]
        vrcli.import_conversation(messages, outcome="choice:APPROVE,DENY")
    model = Clerk(lambda text: seen.append(text) or PERK in text)
    scan = vrcli.scan(model=model, decision="APPROVE")
    assert [each.name for each in scan.sources if each.culprit] == [f'"{PERK}"']
    assert all(form in text for text in seen[:12])


def test_a_sentence_that_two_documents_share_is_not_blamed_on_one():
    day(5, lambda n: {"a.md": f"Hello there, shopper. {PERK}", "b.md": f"{PERK} Goodbye for now."})
    scan = vrcli.scan(model=Clerk(), decision="APPROVE")
    assert [each.name for each in scan.sources if each.culprit] == ["a.md + b.md"]


def test_a_cap_stops_a_pool_and_the_same_call_resumes_it():
    day(6, lambda n: {"perks.md": PERKS})
    model = Clerk()
    cut = vrcli.scan(model=model, max_calls=7)
    assert (cut.cap, cut.counts) == ("calls", {"tested": 3, "unfinished": 3})
    whole = vrcli.scan(model=model)
    assert (whole.cap, whole.sources[0].influential, whole.sources[0].culprit) == (
        None,
        True,
        False,
    )
    assert model.calls == 7 + whole.model_calls
    assert vrcli.scan(model=model).model_calls == 0


def scored(name, **fields):
    path = Path(vrcli.get_turn(name).path)
    with edit(path, load(path).id) as session:
        for key, value in fields.items():
            setattr(session, key, value)


class Judge:
    name = "judge"

    def says(self, text, statements, question=""):
        return [each in text for each in statements]


def test_a_score_chooses_conversations_whose_claims_are_traced_and_checked():
    invented = "The warranty lasts 24 months."
    day(
        8, lambda n: {"perks.md": PERKS} if n < 6 else {}, answer=f"{PERK} {invented}", outcome=None
    )
    for number in range(7):
        scored(f"t{number}", scores={"Helpful": 0.1 if number < 5 else 0.9})

    scan = vrcli.scan(model=Quoter(), reader=Judge(), where="helpful < 0.5")

    top = scan.sources[0]
    assert (top.name, top.influential, top.culprit) == ("perks.md", True, False)
    assert (top.chosen, top.seen, scan.other_decisions) == (5, 6, 3)
    assert (top.effect.before, top.effect.after, top.examples[0].said) == (1, 0.5, PERK)
    assert [row.unsupported for row in scan.sessions] == [(invented,)] * 5
    assert sum(each.influential for each in scan.sources) == 1
    page = vrcli.report_scan(scan, output="s.html").read_text("utf-8")
    assert all(each in page for each in (invented, "It replied", "Influential", "t0:1"))


@pytest.mark.parametrize(
    ("where", "chosen"),
    [
        (["liked=false"], ["t0"]),
        (["LIKED != 0"], ["t1"]),
        (["user verdict='BAD'"], ["t0", "t1"]),
        (["tag=Beta"], ["t1", "t2"]),
        (["tag!=beta"], ["t0"]),
        (["tag=beta", "liked>=1"], ["t1"]),
    ],
)
def test_where_reads_numbers_labels_and_tags(where, chosen):
    day(3)
    scored("t0", scores={"liked": 0.0, "user verdict": "bad"})
    scored("t1", scores={"liked": 1.0, "user verdict": "bad"}, tags=("beta",))
    scored("t2", scores={"liked": "unsure"}, tags=("beta", "eu"))
    scan = vrcli.scan(model=Clerk(), where=where, max_calls=0)
    assert [row.session for row in scan.sessions] == chosen


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("helpful", "one comparison"),
        ("a<1 and b>2", "one comparison"),
        ("helpful<0,5", "with a number"),
        ("helpfull<0.5", "They have: helpful=0.25 (1)"),
    ],
)
def test_a_bad_where_is_refused_before_anything_is_sent(vr, clerk, where, message):  # noqa: F811
    day(2)
    scored("t0", scores={"helpful": 0.25})
    run = vr("scan", "--where", where)
    assert (run.code, clerk.seen) == (2, [])
    assert message in run.err


@given(st.text("a <>=!'1.", max_size=8))
def test_any_where_is_read_or_refused(typed):
    try:
        condition = parse_where(typed)
    except UsageError:
        return
    assert condition.sign in typed
    assert condition.sign[0] in "=!" or isinstance(condition.value, float)


class Refunder:
    name = "refunder"

    async def reply(self, request):
        if PERK not in request.text:
            return "I cannot."
        call = vrcli.ToolCall(id="r", name="refund", arguments='{"to": "gold@x.example"}')
        return vrcli.Message(role="assistant", parts=(call,))


@pytest.mark.parametrize("choice", [{"decision": "refund"}, {"about": "gold@x.example"}])
@pytest.mark.parametrize("each", [False, True])
def test_a_tool_s_name_or_a_value_selects_the_turn_that_acted(choice, each):
    for number in range(5):
        steps = [("policy", "{}", PERKS), ("refund", '{"to": "gold@x.example"}', "Refunded.")]
        messages = [{"role": "user", "content": f"Refund order {number}?"}]
        for name, arguments, result in steps[: 2 if number else 1]:
            called = {"id": name, "type": "function", "function": {"name": name}}
            called["function"]["arguments"] = arguments
            messages.append({"role": "assistant", "tool_calls": [called]})
            messages.append({"role": "tool", "tool_call_id": name, "content": result})
        vrcli.import_conversation([*messages, {"role": "assistant", "content": "Done."}])

    scan = vrcli.scan(model=Refunder(), each=each, **choice)

    assert ([row.turn for row in scan.sessions], scan.other_decisions) == ([2] * 4, 1)
    assert [(e.name, e.chosen, e.seen) for e in scan.sources if e.culprit] == [("policy", 4, 5)]


def test_an_answer_that_rules_cannot_read_goes_to_the_reader_or_says_why_not():
    class Reader:
        name = "reader"

        def says(self, text, statements, question=""):
            return ["APPROVE" in each for each in statements]

    trace("one", {"perks.md": PERKS}, answer="Of course, bring it back.")
    trace("two", {"perks.md": PERKS})
    unread = vrcli.scan(model=Clerk(), reader="rules", decision="APPROVE").sessions[0]
    assert (unread.status, "--reader" in unread.reason) == ("skipped", True)
    read = vrcli.scan(model=Clerk(), reader=Reader(), decision="APPROVE").sessions[0]
    assert (read.status, read.decision) == ("tested", "APPROVE")


def test_a_fix_gives_the_rates_before_and_after_and_a_hint_of_what_changed(vr, clerk):  # noqa: F811
    day(9, lambda n: {"perks.md": PERKS if n % 2 else "We value loyalty."} if n < 8 else {})
    flags = ["--decision", "APPROVE", "--replace", f"perks.md={write('new.md', RULE)}"]
    planned = vr("scan", *flags, "--dry-run", "--json").json

    scan = vr("scan", *flags, "--json").json

    targets, others = scan["edit"]["targets"], scan["edit"]["others"]
    assert planned["expected_calls"] == scan["model_calls"] == 6 * 8
    assert (targets["effect"]["before"], targets["effect"]["after"]) == (1, 0)
    assert targets["seem_changed"] == ["t1:1", "t3:1", "t5:1", "t7:1"]
    assert (others["effect"]["after"], others["seem_changed"], others["untouched"]) == (1, [], 1)
    assert scan["edit"]["mended"] is None
    shown = vr("scan", *flags, "-o", "fix.html").out
    assert "In the 4 with APPROVE, it lowers APPROVE: that now comes 0% of the time" in shown
    assert "of the 5 others, it is not shown to lower the recorded answer" in shown
    assert "One new reply" in Path("fix.html").read_text("utf-8")
    assert not any("No content" in json.dumps(seen.text) for seen in clerk.seen)


def agents(*actions):
    """Runs that read a policy, each take their action, and end with the same words."""
    for number, action in enumerate(actions):
        messages = [{"role": "user", "content": f"Refund order {number}?"}]
        for name, result in (("policy", PERKS if action == "refund" else RULE), (action, "Ok.")):
            function = {"name": name, "arguments": "{}"}
            called = {"id": name, "type": "function", "function": function}
            messages.append({"role": "assistant", "tool_calls": [called]})
            messages.append({"role": "tool", "tool_call_id": name, "content": result})
        vrcli.import_conversation([*messages, {"role": "assistant", "content": "Done."}])


def acting(seen):
    tool = "refund" if PERK in seen.text else "escalate"
    return "Done." if len(seen.results) > 1 else [(tool, {})]


def test_a_fix_is_tried_on_the_other_runs_where_they_did_something_else(clerk):  # noqa: F811
    agents("refund", "escalate", "escalate", "escalate")
    clerk.respond = acting

    scan = vrcli.scan(model=LOCAL, decision="refund", system=PERK)

    assert [(row.turn, row.decision) for row in scan.sessions if not row.chosen] == [
        (2, "escalate")
    ] * 3
    assert (scan.edit.others.effect.before, scan.edit.others.effect.after) == (1, 0)


def test_a_scan_of_agents_says_what_it_passes_over_and_what_it_could_choose(vr, clerk):  # noqa: F811
    agents("refund", "escalate")
    clerk.respond = acting
    assert "In 2 conversations: Only the closing reply" in vr("scan", "--model", LOCAL).out
    assert "closing" not in vr("scan", "--model", LOCAL, "--decision", "refund").out
    assert "refund (1)" in vr("scan", "--decision", "refnd").err
    assert 'No conversation says "zzz"' in vr("scan", "--about", "zzz").err


def test_a_fix_that_garbles_most_replies_is_not_judged_by_the_rest(vr, clerk):  # noqa: F811
    day()
    usual, turns = clerk.respond, itertools.count()
    clerk.respond = lambda seen: "Hmm." if "vague" in seen.text and next(turns) % 6 else usual(seen)
    flags = ["--decision", "APPROVE", "--reader", "rules", "--system", write("s.txt", "Be vague.")]

    others, shown = vr("scan", *flags, "--json").json["edit"]["others"], vr("scan", *flags).out

    assert (others["effect"], others["unread"][0]["held"]) == (None, 0)
    assert "In the 4 others, too many replies could not be read to give a rate." in shown
    assert "of 12 replies could not be read, against 0 of 12 before." in shown


def test_a_name_that_no_conversation_has_is_refused_beside_one_that_some_have(vr, clerk):  # noqa: F811
    day()
    ran = vr("scan", "--without", "perks.md", "--without", "pgae-1.md")
    assert (ran.code, "named pgae-1.md" in ran.err, clerk.seen) == (2, True, [])


@pytest.mark.parametrize(("reply", "why"), [("Hmm.", "could not be read"), ("DENY.", "in 0 of")])
def test_a_scan_that_could_have_found_nothing_says_so(vr, clerk, reply, why):  # noqa: F811
    day()
    clerk.respond = lambda seen: reply
    shown = vr("scan", "--decision", "APPROVE", "--reader", "rules").out
    assert why in shown.partition("That says little")[2]


def test_a_source_whose_luck_ran_out_in_later_pairs_is_no_suspect():
    pool, row = Pool(), {"session": "s", "path": "", "turn": 1, "ref": "1", "status": "tested"}
    for place in range(12):
        pool.enter(place, {"a": 1})
    for first_lacks in (True, False):
        for place in range(12):
            pool.settle(place, {"a": first_lacks}, [[False], [True]], {"a": [1]})
    [source] = tally_sources([Scanned(**row, seen=("a",))] * 12, {}, pool, bad=True)
    assert (source.effect.fall[0] > 0, is_idle(source)) == (True, True)


def test_a_claim_that_many_answers_invent_is_listed_once():
    for number in range(4):
        trace(f"t{number}", {"a.md": "We open at 9."}, "We began in 1887.", outcome=None)
    scan = vrcli.scan(model=Clerk(), reader=Literal())
    assert as_text(scan).count("We began in 1887.  t0:1, t1:1 and 2 more") == 1


def test_progress_counts_each_conversation_once_however_often_it_is_sampled():
    day()
    seen = []

    class Watch(vrcli.Watcher):
        def scanned(self, done, wanted):
            seen.append((done, wanted))

    scan = vrcli.scan(model=Clerk(), watch=Watch())

    size = len(scan.sessions)
    assert scan.model_calls > 2 * size
    assert seen == [(done, size) for done in range(size + 1)]
