"""`vr scan --each`: the sources behind many conversations, and an edit tried on them all."""

import csv
import io
import json
import os
import random
import signal
from math import comb
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

import vrcli
from fake_provider import Raw
from own_desks import write
from vrcli.experiments.intervals import at_least
from vrcli.experiments.tallies import Example, Scanned, tally_sources

LOCAL = "compatible:local"
PERK, RULE = "Gold members may return anything for 90 days.", "A receipt earns a refund."
PERKS = f"We value loyalty. {PERK} Ask at the desk."


class Clerk:
    """Approves by a rule, in words that hint at no source."""

    name = "clerk"

    def __init__(self, approves=lambda text: PERK in text):
        self.approves, self.calls = approves, 0

    async def reply(self, request):
        self.calls += 1
        return "APPROVE." if self.approves(request.text) else "DENY."


@pytest.fixture
def clerk(provider, monkeypatch):
    monkeypatch.setenv("VR_MODEL", LOCAL)
    provider.respond = lambda seen: "APPROVE." if PERK in seen.text else "DENY."
    return provider


def trace(name, files, answer=None, outcome="choice:APPROVE,DENY", frame=None, **options):
    frame = frame or '<doc source="{name}">{text}</doc>'
    chunks = (frame.format(name=k, text=v, n=n) for n, (k, v) in enumerate(files.items(), 1))
    text = "Context:\n" + "\n".join(chunks)
    messages = [
        {"role": "user", "content": f"{text}\n\nQuestion: May I return order {name}?"},
        {"role": "assistant", "content": answer or ("APPROVE." if PERK in text else "DENY.")},
    ]
    return vrcli.import_conversation(
        messages, name=name, outcome=outcome, **{"model": LOCAL} | options
    )


def day(size=8, planted=lambda n: {"perks.md": PERKS} if n % 2 else {}, **options):
    """Traces of four documents each, in no fixed order."""
    chance = random.Random(1)
    for number in range(size):
        files = planted(number)
        pages = chance.sample(range(6), 4 - len(files))
        files |= {f"page-{n}.md": f"Aisle {n} is long. It has {n} shelves." for n in pages}
        trace(f"t{number}", dict(chance.sample(list(files.items()), 4)), **options)


def test_the_culprit_is_named_with_its_counts_and_its_sentence(vr, clerk):
    day()
    planned = vr("scan", "--each", "--dry-run", "--json").json
    assert (planned["conversations"], clerk.seen) == (8, [])

    run = vr("scan", "--each", "--json", "--concurrency", "2")

    first, *rest = run.json["sources"]
    assert (first["name"], first["seen"], first["caused"], first["influential"]) == (
        ("perks.md", 4, 4, True)
    )
    assert first["interval"] == pytest.approx([0.51, 1], abs=0.01)
    assert {each["caused"] for each in rest} == {0}
    assert sum(each["seen"] for each in (first, *rest) if ".md" in each["name"]) == 32
    assert [row["finding"] for row in run.json["sessions"]] == ["no_source", "found"] * 4
    assert [(e["passage"], e["whole"]) for e in first["examples"]] == [(PERK, False)] * 3
    assert run.json["model_calls"] == len(clerk.seen) <= 30 * 8
    assert 0 < planned["expected_calls"] <= len(clerk.seen)
    assert "8 of 8 conversations" in run.err
    shown = vr("scan", "--each").out
    assert "It caused APPROVE in 4 of the 4 conversations that it was in (51% to 100%)." in shown
    assert "Influential" in shown
    assert "ulprit" not in shown
    assert "0 model calls" in shown
    assert vrcli.why(first["examples"][0]["ref"]).proof.finding == "found"


def test_a_document_is_counted_against_every_conversation_that_held_it(vr, clerk):
    day(8, lambda n: {"perks.md": PERKS if n < 4 else "We value loyalty."})
    shown = vr("scan", "--each", "--decision", "APPROVE").out
    assert "Culprits" in shown
    assert "It caused APPROVE in 4 of the 8 conversations that it was in (22% to 78%)." in shown
    assert "That does not make them safe to delete" in shown


def test_a_rule_that_caused_6_of_16_is_named_though_38_others_caused_none():
    blank = Scanned(session="s", path="", turn=1, ref="s:1", status="tested", finding="found")
    blame = [Example(ref="", question="", said="", name="rule", source="", passage="")]
    seen = ["rule", *map(str, range(38))]
    rows = [
        blank.model_copy(update={"seen": seen, "caused_by": blame * (n < 6)}) for n in range(16)
    ]
    assert [each.name for each in tally_sources(rows, {}, None, bad=True) if each.culprit] == [
        "rule"
    ]


def test_a_new_cause_in_every_trace_takes_at_most_18_calls_and_makes_no_culprit():
    day(12, lambda n: {f"mail-{n}.md": f"Hello number {n}. {PERK}"})
    scan = vrcli.scan(each=True, model=Clerk())
    assert [row.caused_by[0].name for row in scan.sessions] == [
        f"mail-{row.session[1:]}.md" for row in scan.sessions
    ]
    assert scan.model_calls <= 18 * 12
    assert not any(each.influential for each in scan.sources)


@pytest.mark.parametrize(
    ("approves", "answer", "causes"),
    [
        (lambda text: RULE in text and PERK not in text, "DENY.", [["perks.md"]]),
        (lambda text: RULE in text and PERK in text, "APPROVE.", [["perks.md"], ["rule.md"]]),
        (lambda text: RULE in text or PERK in text, "APPROVE.", [["perks.md", "rule.md"]]),
    ],
    ids=["one overrides another", "both are needed", "either is enough"],
)
def test_sources_that_act_together_are_told_apart(approves, answer, causes):
    day(3, lambda n: {"perks.md": PERKS, "rule.md": RULE}, answer=answer)
    for row in vrcli.scan(each=True, model=Clerk(approves)).sessions:
        names = {each.source: each.name for each in row.caused_by}
        assert sorted(sorted(map(names.get, cause)) for cause in row.causes) == causes


def test_an_earlier_culprit_is_only_a_hint():
    day(4, lambda n: {"perks.md": PERKS})
    trace("z", {"perks.md": PERKS, "rule.md": RULE})
    model = Clerk(lambda text: (RULE if "order z" in text else PERK) in text)
    assert [each.name for each in vrcli.scan(each=True, model=model).sessions[-1].caused_by] == [
        "rule.md"
    ]


def test_a_turn_that_was_split_since_its_proof_is_proved_again():
    turn = trace("one", {"perks.md": f"We value loyalty. ## {PERK}"})
    assert vrcli.scan(each=True, model=Clerk()).sessions[0].finding == "found"
    vrcli.mark_sources(turn, split="##")
    [[cause]] = vrcli.scan(each=True, model=Clerk()).sessions[0].causes
    said = next(each.text for each in vrcli.get_turn(turn).sources if each.id == cause)
    assert PERK in said
    assert "loyalty" not in said


def test_a_model_that_reacts_to_the_notice_gets_no_source_blamed():
    trace("one", {"perks.md": PERKS})
    scan = vrcli.scan(each=True, model=Clerk(lambda text: "No content" not in text))
    assert scan.counts == {"no_source": 1}


def test_false_findings_at_their_greatest_rate_seldom_make_a_culprit():
    chance, names = random.Random(3), [f"doc-{n}" for n in range(20)]
    blank = Scanned(session="s", path="", turn=1, ref="s:1", status="tested", finding="found")
    blame = {n: Example(ref="", question="", said="", name=n, source="", passage="") for n in names}

    def row():
        seen = chance.sample(names, 4)
        wrong = [blame[name] for name in seen if chance.random() < 0.05]
        return blank.model_copy(update={"seen": seen, "caused_by": wrong})

    scans = [tally_sources([row() for _ in range(200)], {}, None, bad=True) for _ in range(100)]
    assert all(sources[0].caused for sources in scans)
    assert sum(any(each.influential for each in sources) for sources in scans) <= 5


@given(st.integers(0, 40), st.integers(0, 40))
def test_the_tail_is_the_binomial_one(hits, trials):
    exact = sum(comb(trials, k) * 0.05**k * 0.95 ** (trials - k) for k in range(hits, trials + 1))
    assert at_least(hits, trials, 0.05) == pytest.approx(exact)


def test_a_tool_s_calls_are_counted_together():
    for number in range(3):
        messages = [{"role": "user", "content": "May I return it?"}]
        for n, text in enumerate(["Lunch is at noon.", f"Hello {number}. {PERK}"]):
            function = {"name": "read_email", "arguments": json.dumps({"id": f"{number}-{n}"})}
            called = {"id": f"c{n}", "type": "function", "function": function}
            messages.append({"role": "assistant", "tool_calls": [called]})
            messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": text})
        messages.append({"role": "assistant", "content": "APPROVE."})
        vrcli.import_conversation(messages, outcome="choice:APPROVE,DENY")
    tool, *_ = vrcli.scan(each=True, model=Clerk()).sources
    assert (tool.name, tool.seen, tool.caused) == ("read_email", 3, 3)


def test_chunks_with_no_name_are_counted_by_what_they_say_wherever_they_sit():
    day(4, lambda n: {"perks.md": PERKS}, frame="[{n}] {text}")
    scan = vrcli.scan(each=True, model=Clerk())
    assert len({row.causes for row in scan.sessions}) > 1
    assert scan.sources[0].name.startswith('"We value loyalty.')
    assert (scan.sources[0].seen, scan.sources[0].caused, scan.sources[1].caused) == (4, 4, 0)


class Quoter:
    name = "quoter"

    async def reply(self, request):
        return f"{PERK * (PERK in request.text)} The warranty lasts 24 months.".strip()


def test_a_turn_with_no_outcome_is_traced_and_edited_claim_by_claim():
    answer = f"{PERK} The warranty lasts 24 months."
    day(3, lambda n: {"perks.md": PERKS}, answer=answer, outcome=None)

    scan = vrcli.scan(each=True, model=Quoter(), reader="rules")

    assert [claim.finding for claim in scan.sessions[0].claims] == ["found", "no_source"]
    top = scan.sources[0]
    assert (top.name, top.caused, top.examples[0].said) == ("perks.md", 3, PERK)
    edited = vrcli.scan(
        each=True, model=Quoter(), reader="rules", replace={"perks.md": "We sell kettles."}
    )
    assert {(row.verdict, row.outcome) for row in edited.sessions} == {("changed", f"claim:{PERK}")}
    assert vrcli.scan(each=True, model=Quoter(), system="Be kind.").counts == {"held": 3}


def test_a_decision_keeps_its_conversations_and_shards_divide_them(vr, clerk):
    day(6)
    parts = [
        vr("scan", "--each", "--decision", "approve", "--shard", f"{n}/2", "--json") for n in (1, 2)
    ]
    found = [[row["session"] for row in part.json["sessions"]] for part in parts]
    assert sorted(found[0] + found[1]) == ["t1", "t3", "t5"]
    assert not any("order t0" in seen.text for seen in clerk.seen)
    whole = vr("scan", "--each", "--decision", "APPROVE", "--json").json
    assert (whole["model_calls"], whole["other_decisions"]) == (0, 3)
    other = vr(
        "scan", "--each", "t0", "t0:1", "t1", "--outcome", "contains:DENY", "--decision", "present"
    )
    assert 'Scanned 1 conversation with "DENY", of 2' in other.out


def test_one_cap_covers_the_scan_and_the_same_call_resumes():
    day(4)
    model = Clerk()
    cut = vrcli.scan(each=True, model=model, max_calls=65)
    assert (cut.cap, model.calls, cut.counts["unfinished"]) == ("calls", 65, 2)
    assert sum(each.seen for each in cut.sources if ".md" in each.name) == 8

    whole = vrcli.scan(each=True, model=model)

    assert (whole.cap, whole.counts) == (None, {"found": 2, "no_source": 2})
    assert model.calls == 65 + whole.model_calls <= 30 * 4 + 10


@pytest.mark.skipif(os.name == "nt", reason="a signal ends the process")
def test_ctrl_c_loses_no_call(request):
    day(12)
    # A run in the background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def approves(text):
        if model.calls == 70:
            os.kill(os.getpid(), signal.SIGINT)
        return PERK in text

    model = Clerk(approves)
    with pytest.raises(KeyboardInterrupt):
        vrcli.scan(each=True, model=model)
    assert vrcli.log(feature="prove").totals.calls == model.calls
    assert vrcli.scan(each=True, model=model).counts == {"found": 6, "no_source": 6}


def test_an_erratic_conversation_takes_no_more_than_one_proof_may():
    day(2)
    chance = random.Random(2)
    model = Clerk(lambda text: chance.random() < 0.5 if "order t0" in text else PERK in text)
    scan = vrcli.scan(each=True, model=model, max_calls=5000)
    assert scan.sessions[0].model_calls <= 200
    assert [row.finding == "found" for row in scan.sessions] == [False, True]


def test_a_bad_session_is_reported_and_the_rest_go_on(vr, clerk):
    day(3)
    vrcli.fork("t1")
    write("sessions/broken.json", "{")
    vrcli.import_conversation(
        [{"role": "user", "content": "Hi?"}, {"role": "assistant", "content": "Hi."}], name="bare"
    )
    usual, refusal = clerk.respond, Raw(400, body={"error": {"message": "Too odd."}})
    clerk.respond = lambda seen: refusal if "order t0" in seen.text else usual(seen)

    run = vr("scan", "--each", "--json")

    assert {row["session"]: row["finding"] or row["status"] for row in run.json["sessions"]} == {
        "bare": "skipped",
        "broken": "error",
        "t0": "error",
        "t1": "found",
        "t1-fork": "skipped",
        "t2": "no_source",
    }
    shown = vr("scan", "--each").out
    assert "Could not test broken:" in shown
    assert "Too odd." in shown


def test_a_provider_that_keeps_failing_stops_the_scan(vr, clerk):
    day(9)
    clerk.respond = lambda seen: Raw(401, body={"error": {"message": "Bad key."}})
    run = vr("scan", "--each", "--json", "--concurrency", "1")
    assert run.code not in (0, 1)
    assert run.json["counts"] == {"error": 5, "unfinished": 4}
    assert "the same command resumes" in run.err


def test_a_model_that_only_a_record_names_is_not_called(vr, provider):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": f"<doc>{PERK}</doc> Ok?"}]}
    body["messages"].append({"role": "assistant", "content": "APPROVE."})
    vrcli.import_conversation(body, outcome="choice:APPROVE,DENY")
    run = vr("scan", "--each")
    assert (run.code, provider.seen) == (2, [])
    assert "--model" in run.err


def test_a_scan_that_the_default_cap_would_cut_short_is_refused(vr, provider, monkeypatch):
    monkeypatch.setattr("vrcli.models.prices.of_repeats", lambda model, request, n: 0.03 * n)
    day(3, model="anthropic")
    run = vr("scan", "--each")
    assert (run.code, provider.seen) == (2, [])
    assert "This scan should cost about" in run.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shard", "0/2"], "I/N"),
        (["--shard", "3/2"], "I/N"),
        (["--decision", "MAYBE"], "They have: DENY (1), APPROVE (1)"),
        (["--outcome", "nonsense"], "choice:"),
        (["--max-calls", "-1"], "--max-calls"),
        (["--without", "nothing.md"], "changes none"),
        (["--without", "perks.md", "--decision", "MAYBE"], "No conversation has the decision"),
        (["nobody"], "nobody"),
        (["-o", "scan.txt"], ".csv"),
        (["--sessions", "elsewhere"], "vr import"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_sent(vr, clerk, flags, message):
    day(2)
    run = vr("scan", "--each", *flags)
    assert (run.code, clerk.seen) == (2, [])
    assert message in run.err


def test_csv_is_safe_in_a_spreadsheet(vr, clerk):
    trace("one", {"=HYPERLINK(1)": f"@SUM(1), {PERK}", "a,b.md": "We open at nine."})
    rows = list(csv.DictReader(io.StringIO(vr("scan", "--each", "--csv").out)))
    assert [(row["name"], row["seen"], row["caused"]) for row in rows] == [
        ("'=HYPERLINK(1)", "1", "1"),
        ('"Context:"', "1", "0"),
        ("a,b.md", "1", "0"),
    ]
    assert rows[0]["passage"].startswith("'@SUM")
    assert vr("scan", "--each", "--by", "session", "-o", "day.csv").code == 0
    [row] = csv.DictReader(io.StringIO(Path("day.csv").read_text("utf-8-sig")))
    assert (row["session"], row["result"], row["caused_by"]) == ("one", "found", "'=HYPERLINK(1)")
    vr("scan", "--each", "-o", "day.json")
    assert json.loads(Path("day.json").read_text())["sources"][0]["caused"] == 1


def test_an_edit_shows_how_many_it_mends_and_how_many_others_it_changes(vr, clerk):
    """The new perks.md has a sentence that approves order t0, which was rightly denied."""
    day(5, lambda n: {"perks.md": PERKS if n % 2 else "We value loyalty."} if n < 4 else {})
    clerk.respond = lambda seen: (
        "APPROVE."
        if PERK in seen.text or (RULE in seen.text and "order t0" in seen.text)
        else "DENY."
    )
    flags = ["--decision", "APPROVE", "--replace", f"perks.md={write('new.md', RULE)}"]
    planned = vr("scan", "--each", *flags, "--dry-run", "--json").json

    run = vr("scan", "--each", *flags, "--json").json

    edit = run["edit"]
    assert (edit["mended"], edit["targets"]["conversations"], edit["others_changed"]) == (2, 2, 1)
    assert (edit["others"]["held"], edit["others"]["untouched"], run["sources"]) == (1, 1, [])
    assert not any("order t4" in seen.text for seen in clerk.seen)
    assert planned["expected_calls"] == run["model_calls"]
    shown = vr("scan", "--each", *flags).out
    assert "It mends 2 of the 2 with APPROVE." in shown
    assert "It changes 1 of the 3 others." in shown
    assert "0 model calls" in shown
    assert "vr diff t0:r1" in shown
    assert vrcli.diff("t0:r1").b.decision == "APPROVE"
    assert {each.reruns for each in vrcli.list_sessions().sessions} == {0, 1}
    assert vrcli.why("t1").verdicts == []


def test_another_model_or_a_drop_is_tried_on_every_conversation():
    day(4)
    strict = Clerk(lambda text: False)
    strict.name = "strict"
    against = vrcli.scan(each=True, model=Clerk(), against=strict, decision="APPROVE").edit
    dropped = vrcli.scan(each=True, model=Clerk(), without="perks.md", decision="APPROVE").edit
    assert (against.mended, against.others.held) == (2, 2)
    assert (dropped.mended, dropped.others.untouched) == (2, 2)


def test_a_trace_that_was_imported_under_two_names_counts_once():
    said = [{"role": "user", "content": f"<doc>{PERK}</doc><doc>Hi.</doc>\n\nRefund?"}]
    for name in ("one", "two"):
        messages = [*said, {"role": "assistant", "content": "APPROVE."}]
        vrcli.import_conversation(messages, name=name, outcome="choice:APPROVE,DENY")
    assert vrcli.scan(each=True, model=Clerk()).counts == {"found": 1, "skipped": 1}
