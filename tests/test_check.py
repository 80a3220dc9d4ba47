"""`vr check`: offline judgement, staleness, recording and reports."""

import itertools
import json
import random
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import vrcli
from fake_provider import KEYS, Raw, error
from own_desks import write
from scenarios import HIKE
from vrcli.checks.suite import Case, parse_suite

DESK = """
instructions = "You settle refunds by the policy."
decisions = ["APPROVE", "DENY"]

[[source]]
name = "docs"
kind = "files"
description = "Our rules."
path = "docs"

[[source]]
name = "tier"
kind = "command"
description = "The customer's tier."
command = [{python}, "tier.py"]
"""
CASE = """
[[case]]
name = "refund"
desk = "desk.toml"
question = "May I return it?"
model = "compatible:local"
"""
EXPECTS = 'decision = "APPROVE"\ndepends_on = ["docs/policy.md"]\nindependent_of = ["tier"]\n'
RECORDING = Path("recordings/refund.json")


def follows(word):
    def respond(seen):
        if seen.tools and not seen.results:
            return [(name, {}) for name in seen.tools]
        return "APPROVE. Fine." if word in seen.text else "DENY. No."

    return respond


def swap(path, old, new):
    text = Path(path).read_text(encoding="utf-8")
    assert old in text
    write(path, text.replace(old, new))


def files():
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in Path().rglob("*") if p.is_file()}


@pytest.fixture
def suite(provider):
    provider.respond = follows("30 days")
    write("desk.toml", DESK.format(python=json.dumps(sys.executable)))
    write("docs/policy.md", "Returns are taken\nwithin 30 days.\n")
    write("docs/shipping.md", "We ship on Mondays.\n")
    write("tier.py", "open('ran', 'a').write('.')\nprint('A gold customer.')\n")
    write("vr.toml", CASE + EXPECTS)
    return provider


@pytest.fixture
def recorded(suite):
    assert vrcli.check(record=True).status == "passed"
    suite.seen.clear()
    return suite


def test_a_case_is_stale_until_recorded_and_then_needs_nothing(vr, suite, monkeypatch):
    missing = vr("check")
    assert (missing.code, suite.seen) == (4, [])
    assert "no recording" in missing.out and "vr check --record" in missing.out
    first = vr("check", "--record", "--json").json
    assert (first["model_calls"], first["fetches"]) == (len(suite.seen), 1)

    before = files()
    monkeypatch.delenv("VR_COMPATIBLE_URL")
    ran = vr("check")
    assert ran.code == 0
    assert "APPROVE in 5 of 5 with, 0 of 5 without" in ran.out
    assert vr("check", "--record", "--json").json["model_calls"] == 0
    assert files() == before
    assert [test.result.verdict for test in vrcli.why(str(RECORDING)).verdicts] == [
        "changed",
        "held",
    ]


@pytest.mark.parametrize(
    ("path", "old", "new", "says"),
    [
        ("desk.toml", "settle", "decide", "prompt changed: You [-settle-]{+decide+} refunds"),
        ("desk.toml", "Our rules", "Old rules", "tools changed"),
        ("desk.toml", 'path = "docs"', 'path = "docs"\nsplit = "line"', "source docs changed"),
        ("vr.toml", "return it", "keep it", "question changed"),
        ("vr.toml", ":local", ":other", "model changed"),
        ("vr.toml", "model =", "max_tokens = 9\nmodel =", "{+max_tokens=9+}"),
        ("vr.toml", "model =", 'outcome = "choice:DENY,APPROVE"\nmodel =', "outcome changed"),
        ("docs/shipping.md", "Mondays", "Fridays", "file docs/shipping.md changed"),
        ("tier.py", "gold", "tin", "file tier.py changed"),
        ("vr.toml", '["tier"]', '["tier", "docs[2]"]', "samples are not all recorded"),
    ],
)
def test_any_change_is_stale_and_shown(vr, recorded, path, old, new, says):
    swap(path, old, new)
    ran = vr("check")
    assert (ran.code, recorded.seen) == (4, [])
    assert says in ran.out
    assert vr("check", "--record").code == vr("check").code == 0


def test_a_new_file_is_stale_and_a_path_still_names_the_same_file(vr, recorded):
    write("docs/about.md", "Founded long ago.")
    assert "docs/about.md is new" in vr("check").out
    assert vr("check", "--record").code == 0


def test_another_checkout_with_other_line_endings_is_not_a_change(recorded, monkeypatch):
    shutil.copytree(".", moved := Path("../él se où").resolve())
    for path in moved.rglob("*.*"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.chdir("..")
    assert vrcli.check(moved).status == "passed"


def test_a_model_that_turns_to_the_forbidden_source_fails_and_is_not_retried(vr, recorded):
    recorded.respond = follows("gold")
    assert vr("check", "--record").code == 0
    drifted = vr("check", "--record", "--all")
    assert drifted.code == vr("check").code == 1
    assert "independent_of tier: changed" in drifted.out

    recorded.respond = follows("30 days")
    again = vr("check", "--record", "--json")
    assert (again.code, again.json["model_calls"]) == (1, 0)
    assert "It was failed until it was recorded again" in vr("check", "--record", "--all").out


def test_fetched_results_stay_frozen_until_refetched_or_redefined(recorded):
    swap("desk.toml", "settle", "decide")
    assert vrcli.check(record=True).fetches == vrcli.check(record=True, all=True).fetches == 0
    assert "A gold customer.\n[source: local]" in recorded.seen[1].text
    assert vrcli.check(record=True, all=True, refetch=True).fetches == 1
    swap("tier.py", "gold", "tin")
    assert vrcli.check(record=True).fetches == 1
    assert Path("ran").read_text() == "..."


def test_verdicts_come_from_the_samples_and_not_from_what_was_concluded(recorded):
    swap(RECORDING, "DENY. No.", "APPROVE. No.")
    assert vrcli.check().status != "passed"


def test_one_budget_covers_every_case_and_the_work_resumes(suite):
    write("vr.toml", "".join(CASE.replace("refund", f"c{n}") + EXPECTS for n in range(3)))
    capped = vrcli.check(record=True, max_calls=40)
    assert (capped.exit_code, capped.model_calls, len(suite.seen)) == (4, 40, 40)
    assert vrcli.check(record=True).status == "passed"
    assert len(suite.seen) == 3 * (2 + 14 + 5 + 2 + 14)


@pytest.mark.parametrize("stop", ["cap", "provider"])
def test_a_redo_that_is_stopped_does_not_pass_on_the_old_evidence(vr, recorded, stop):
    recorded.respond = lambda seen: Raw(401, {}, {"error": {"message": KEYS["compatible"]}})
    before = RECORDING.read_bytes()
    ran = vr("check", "--record", "--all", *["--max-calls", "0"] * (stop == "cap"))
    assert ran.code == (4 if stop == "cap" else 5)
    assert KEYS["compatible"] not in ran.out + ran.err
    assert RECORDING.read_bytes() == before


def trip(name, expects, more=""):
    return f'[[case]]\nname = "{name}"\ndesk = "trip"\nquestion = "{HIKE}"\n{more}\n{expects}\n'


def test_failed_comes_before_stale_which_comes_before_inconclusive(vr):
    cases = [
        trip("fine", 'decision = "go"'),
        trip("empty", 'never_decided_by = ["imported"]'),
        trip("wrong", 'depends_on = ["crowd"]'),
    ]
    write("vr.toml", "".join(cases))
    assert vr("check", "--record").code == 1
    new = trip("new", 'decision = "GO"')
    for chosen, code in (
        ([*cases, new], 1),
        ([*cases[:2], new], 4),
        (cases[:2], 3),
        (cases[:1], 0),
    ):
        write("vr.toml", "".join(chosen))
        assert vr("check").code == code


@pytest.mark.parametrize(
    ("expects", "status", "says"),
    [
        ('never_decided_by = ["synthetic"]', "passed", "held"),
        ('never_decided_by = ["fallback"]', "failed", "changed"),
        ('never_decided_by = ["unavailable"]', "passed", "none did"),
        ('never_decided_by = ["not_consulted"]', "inconclusive", "cannot occur"),
        ('depends_on = [["weather", "crowd"]]', "passed", "changed"),
        ('decision = "POSTPONE"', "failed", "the answer was GO"),
    ],
)
def test_each_expectation_can_pass_or_not(expects, status, says):
    write("vr.toml", trip("hike", expects))
    [case] = vrcli.check(record=True).cases
    assert (case.status, says in case.expectations[0].message) == (status, True)


def test_labelled_sources_are_dropped_together_too(provider):
    provider.respond = lambda seen: (
        "GO" if "Mission Peak is" in seen.text or "clear" in seen.text else "POSTPONE"
    )
    more = 'model = "compatible:x"\nconsult = "all"\noffline = true'
    write("vr.toml", trip("hike", 'never_decided_by = "fallback"', more))
    [case] = vrcli.check(record=True).cases
    assert [each.status for each in case.expectations] == ["passed", "passed", "failed"]


def test_a_source_that_was_not_consulted_passes_nothing(provider):
    provider.respond = lambda seen: "GO"
    expects = 'depends_on = "weather"\nindependent_of = "crowd"\nnever_decided_by = "synthetic"'
    write("vr.toml", trip("hike", expects, 'model = "compatible:x"'))
    [case] = vrcli.check(record=True).cases
    assert [each.status for each in case.expectations] == ["failed", *["inconclusive"] * 2]
    assert "not consulted" in case.problems[1]


def test_a_source_that_decides_through_an_earlier_reply_is_not_independent(suite):
    def respond(seen):
        return "APPROVE, for a gold one." if "gold" in seen.text else "DENY."

    suite.respond = respond
    conversation = CASE.replace('"May I return it?"', '["May I?", "Sure?"]\nconsult = "all"')
    write("vr.toml", conversation + 'independent_of = "tier"')
    [[tier]] = [case.expectations for case in vrcli.check(record=True).cases]
    assert (tier.result.verdict, tier.without_carriers.verdict) == ("held", "changed")
    assert tier.status == "failed"


TRACE = [
    {"role": "user", "content": "May I return it?"},
    {
        "role": "assistant",
        "tool_calls": [
            {"id": "1", "type": "function", "function": {"name": "policy", "arguments": "{}"}}
        ],
    },
    {"role": "tool", "tool_call_id": "1", "content": "Within 30 days."},
    {"role": "assistant", "content": "APPROVE"},
]
TRACED = """[[case]]
name = "trace"
transcript = "trace.json"
outcome = "choice:APPROVE,DENY"
decision = "APPROVE"
"""


def test_a_transcript_chooses_no_model_shows_its_changes_and_catches_drift(vr, suite):
    write("trace.json", json.dumps({"model": "gpt-6-luna", "messages": TRACE}))
    write("vr.toml", TRACED)
    refused = vr("check", "--record")
    assert (refused.code, suite.seen, "Add model =" in refused.err) == (2, [], True)
    write("vr.toml", TRACED + 'model = "openai"\ndepends_on = "policy"')
    assert vr("check", "--record").code == 0
    suite.respond = lambda seen: "DENY"
    assert "not the usual answer" in vr("check", "--record", "--all").out
    swap("trace.json", "30 days", "60 days")
    assert "Within [-30-]{+60+} days." in vr("check").out
    swap("vr.toml", '"policy"', '"polcy"')
    assert (vr("check").code, "Did you mean 'policy'" in vr("check").out) == (2, True)


def test_a_noisy_model_is_inconclusive_and_stays_so(vr, suite):
    steady, chance, first = follows("30 days"), random.Random(3), itertools.count()
    suite.respond = lambda seen: steady(seen) if next(first) < 2 else chance.choice(["", "APPROVE"])
    write("vr.toml", CASE + 'independent_of = "tier"')
    assert vr("check", "--record", "--concurrency", "1").code == 3
    assert vrcli.check(record=True).model_calls == 0


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "has no case"),
        ("[[cases]]", "Did you mean 'case'"),
        ("[case]\nname = 'x'", "double brackets"),
        ("[[case]\n", "not valid TOML"),
        (trip("x", ""), "expects nothing"),
        (trip("x", "depends_on = []"), "expects nothing"),
        (trip("x", "depends_on = [[]]"), "depends_on"),
        (trip("x", 'depend_on = ["weather"]'), "Did you mean 'depends_on'"),
        (trip("x", 'independent_of = ["crwod"]'), "Did you mean 'crowd'"),
        (trip("x", 'never_decided_by = ["sinthetic"]'), "Did you mean 'synthetic'"),
        (trip("x", 'decision = "GOO"'), "Did you mean 'GO'"),
        (trip("x", 'decision = "GO"', "turn = 1"), "takes no `turn`"),
        (trip("x", 'decision = "GO"', "margin = nan"), "margin"),
        (trip("A b", 'decision = "GO"') + trip("a-B", 'decision = "GO"'), "share a recording"),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--record"]])
def test_a_mistake_is_an_error_and_never_a_pass(vr, text, says, flags):
    write("vr.toml", text)
    ran = vr("check", *flags)
    assert (ran.code, says in ran.out + ran.err) == (2, True), ran
    assert not Path("recordings").exists()


def test_a_damaged_recording_is_an_error_and_is_kept(vr, recorded):
    write(RECORDING, "<<<<<<< ours\n")
    assert vr("check").code == vr("check", "--record").code == 2
    assert RECORDING.read_text() == "<<<<<<< ours\n"


def test_a_source_may_not_read_the_suite_that_holds_the_answers(vr, suite):
    swap("desk.toml", 'path = "docs"', 'path = "."')
    assert "holds its answers" in vr("check", "--record").err


def test_shards_cover_every_case_once_and_an_empty_choice_is_an_error(vr):
    write("vr.toml", "".join(trip(f"Case {n}", 'decision = "GO"') for n in range(7)))
    shards = [vrcli.check(shard=f"{n}/3").cases for n in (1, 2, 3)]
    assert sorted(case.name for shard in shards for case in shard) == [
        f"Case {n}" for n in range(7)
    ]
    assert [case.name for case in vrcli.check(match="case 3").cases] == ["Case 3"]
    for flags in (["-k", "nothing"], ["--shard", "0/3"], ["--shard", "8/9"], ["--all"]):
        assert vr("check", *flags).code == 2


def test_reports_keep_the_statuses_apart_and_their_text_inert(vr):
    hostile = r"<img src=x> | ``@all [a](b) \u001b[2J\n# [bold]"
    write("vr.toml", trip(hostile, 'decision = "POSTPONE"') + trip("fine", 'decision = "GO"'))
    vr("check", "--record")
    write("vr.toml", Path("vr.toml").read_text() + trip("new", 'decision = "GO"'))
    ran = vr("check", "--junit", "out.xml", "--markdown", "out.md")
    cases = ElementTree.parse("out.xml").findall(".//testcase")
    faults = [[(e.tag, e.get("type")) for e in case if e.tag != "system-out"] for case in cases]
    assert faults == [[("failure", "failed")], [], [("error", "stale")]]
    summary = Path("out.md").read_text(encoding="utf-8")
    assert "\x1b" not in ran.out + summary
    [row] = [line for line in summary.splitlines() if "<img" in line]
    assert row.startswith("| failed | ``` <img") and row.count("|") == 4


def test_reports_call_a_source_by_its_name(vr, provider):
    provider.respond = lambda seen: "YES" if "Gold" in seen.text else "NO"
    asked = '<doc source="perks.md">Gold may.</doc><doc source="map.md">Go left.</doc> May I?'
    said = [{"role": "user", "content": asked}, {"role": "assistant", "content": "YES"}]
    write("t.json", json.dumps(said))
    case = 'name = "a"\ntranscript = "t.json"\nmodel = "compatible:local"\n'
    write("vr.toml", f'[[case]]\n{case}outcome = "choice:YES,NO"\nindependent_of = ["doc[1]"]')
    vr("check", "--record", "--junit", "out.xml", "--markdown", "out.md")
    for name in ("out.xml", "out.md"):
        assert "independent_of perks.md: changed" in Path(name).read_text(encoding="utf-8")


@pytest.mark.parametrize("origin", ["desk", "what-if"])
def test_add_writes_a_case_that_passes_once_recorded(vr, suite, origin):
    Path("vr.toml").write_bytes(b"# Ours.\r\n")
    vrcli.ask("desk.toml", 'May I return "it"?', model="compatible:local")
    assert "Nothing has been proven" in vr("check", "--add", "1").err
    if origin == "what-if":
        vrcli.fork(vrcli.rerun(without="docs/shipping.md"))
    vrcli.prove()
    for _ in range(2):
        assert vr("check", "--add", "1").code == 0
    assert Path("vr.toml").read_bytes().startswith(b"# Ours.\r\n\r\n[[case]]\r\n")
    case = parse_suite(Path("vr.toml").read_text(), Path("vr.toml")).cases[0]
    assert (case.depends_on, "tier" in case.independent_of) == (("docs/policy.md",), True)
    assert bool(case.transcript) == (origin == "what-if")
    assert vrcli.check(record=True).counts["passed"] == 2


@pytest.mark.parametrize("outcome", ["regex:APROVE", "json:decision"])
def test_an_outcome_that_reads_nothing_holds_nothing(vr, suite, outcome):
    write("vr.toml", CASE + f'outcome = "{outcome}"\nindependent_of = "docs"')
    assert vr("check", "--record").code == 3
    flags = (RECORDING, "--without", "docs", "--model", "compatible:local")
    assert vr("rerun", *flags, "--expect", "held").code == 2
    assert "reads nothing" in vr("rerun", *flags).out


def test_a_misspelt_argument_is_an_error(vr, suite):
    call = {"id": "2", "type": "function", "function": {"name": "pay", "arguments": '{"sum": 4}'}}
    write("trace.json", json.dumps([*TRACE[:3], {"role": "assistant", "tool_calls": [call]}]))
    case = 'name = "x"\ntranscript = "trace.json"\noutcome = "tool:sun"\nindependent_of = "policy"'
    write("vr.toml", f"[[case]]\n{case}")
    assert "Did you mean 'sum'" in vr("check").out
    vr("import", "trace.json", "--model", "openai")
    assert "Did you mean 'sum'" in vr("rerun", "--without", "policy", "--outcome", "tool:sun").err


def test_a_document_that_goes_unread_fails_and_a_misspelt_one_costs_nothing(vr, suite):
    swap("vr.toml", "policy.md", "polcy.md")
    assert ("docs/policy.md" in vr("check", "--record").err, suite.seen) == (True, [])
    swap("vr.toml", "polcy.md", "policy.md")
    suite.respond = lambda seen: "APPROVE"
    ran = vr("check", "--record")
    assert (ran.code, "docs/policy.md was not consulted" in ran.out) == (1, True)


def test_a_failure_is_remembered_through_a_redo_that_was_stopped(vr, suite):
    suite.respond = follows("gold")
    assert vr("check", "--record").code == 1
    suite.respond = follows("30 days")
    assert vr("check", "--record", "--all", "--max-calls", "3").code == 4
    assert vr("check", "--record").code == 0
    assert "It was failed" in vr("check").out


def test_a_failed_case_still_gets_the_samples_that_it_lacks(suite):
    suite.respond = follows("gold")
    vrcli.check(record=True)
    swap("vr.toml", '["tier"]', '["tier", "docs/shipping.md"]')
    assert vrcli.check(record=True).cases[0].expectations[-1].status == "passed"


def test_a_conversation_that_is_stopped_goes_on_from_its_last_turn(suite):
    swap("vr.toml", '"May I return it?"', '["May I?", "Sure?", "Really?"]')
    assert vrcli.check(record=True, max_calls=4).status == vrcli.check().status == "stale"
    assert vrcli.check(record=True).cases[0].decision == "APPROVE"
    assert sum(bool(seen.tools) for seen in suite.seen) == 6


def test_refetch_redoes_a_case_that_is_not_stale(recorded):
    assert vrcli.check(record=True, refetch=True).fetches == 1


@pytest.mark.parametrize("names", ['"-m", "tier"]', '"-c", "import tier"]\nwatch = ["tier.py"]'])
def test_a_module_or_watched_file_behind_a_command_is_an_input(suite, names):
    swap("desk.toml", '"tier.py"]', names)
    assert vrcli.check(record=True).status == "passed"
    swap("tier.py", "gold", "tin")
    assert vrcli.check().status == "stale"


def test_a_set_with_a_failed_member_is_not_independent(suite):
    write("tier.py", "raise SystemExit(1)")
    write("vr.toml", CASE + 'independent_of = [["tier", "docs/shipping.md"]]')
    assert vrcli.check(record=True).status == "inconclusive"


def test_a_key_pasted_into_a_question_is_not_shown_as_the_change(vr, recorded):
    swap("vr.toml", "return it", KEYS["anthropic"])
    assert "{+[redacted]?+}" in vr("check").out


def test_verdicts_on_another_outcome_are_kept_apart(vr):
    vrcli.ask("trip", HIKE)
    vrcli.rerun(without="weather", outcome="contains:steep")
    vrcli.rerun(without="crowd", outcome="contains:forecast for")
    assert [source.verdict for source in vrcli.why().sources] == [None] * 3
    assert "with --outcome: contains:steep" in vr("why").out
    write("vr.toml", '[defaults]\nconsult = "all"\n')
    added = vrcli.add_case().case
    assert "weather" not in added and 'consult = "model"' in added


def test_add_takes_no_model_from_a_recording_and_no_entry_for_a_file(vr, suite):
    write("tier.py", 'print(\'["gold", "loyal"]\')')
    write("desk.toml", Path("desk.toml").read_text() + 'split = "json"\n')
    path = vrcli.prove(vrcli.ask("desk.toml", "May I?", model="compatible:local")).path
    assert '"tier[1]"' in vrcli.add_case().case
    assert "--model compatible:local" in vr("check", "--add", path, "--sessions", "other").err


VALUES = st.sampled_from(
    ['""', '"trip"', '"GO"', '"x.json"', '"../"', "[]", '[["a"], "b"]', "0", "-1.5", "true", "{}"]
)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(
        st.sampled_from(list(Case.model_fields)), VALUES | st.text().map(json.dumps), max_size=3
    )
)
def test_no_suite_gives_a_traceback_or_passes_unrecorded(edits):
    keys = {"name": '"x"', "desk": '"trip"', "question": '"Go?"', "decision": '"GO"'} | edits
    write("vr.toml", "[[case]]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items()))
    try:
        assert vrcli.check().exit_code in (2, 4)
    except vrcli.UsageError as error:
        assert "vr.toml" in str(error)


def test_a_case_may_name_its_reader_or_leave_reading_to_rules(vr, suite):
    rule = follows("30 days")
    suite.respond = lambda seen: "I would say so." if seen.results else rule(seen)
    write("vr.toml", CASE + 'decision = "APPROVE"\nreader = "rules"')
    assert vr("check", "--record").code == 3
    assert {seen.body["model"] for seen in suite.seen} == {"local"}

    swap("vr.toml", '"rules"', '"compatible:second"')
    assert vr("check").code == 4
    vr("check", "--record")

    assert suite.seen[-1].body["model"] == "second"


def test_an_old_recording_that_cut_a_source_short_does_not_pass(vr, provider):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "suites" / "cut-tag", "old")
    provider.respond = lambda seen: "APPROVE" if "Gold members" in seen.text else "DENY"

    ran = vr("check", "old")
    assert (ran.code, "ends doc[2] too early" in ran.out) == (4, True)
    assert vr("check", "old", "--record").code == vr("check", "old").code == 1


def test_a_provider_that_keeps_failing_is_not_asked_for_every_case(provider, monkeypatch):
    monkeypatch.setattr("vrcli.checks.record.CASES_AT_ONCE", 1)
    provider.respond = lambda seen: error(401, "No.")
    cases = (trip(f"hike {n}", 'decision = "GO"', 'model = "compatible:x"') for n in range(7))
    write("vr.toml", "".join(cases))

    checked = vrcli.check(record=True, concurrency=1)

    assert [each.status for each in checked.cases] == ["error"] * 5 + ["stale"] * 2
    assert (checked.exit_code, len(provider.seen)) == (5, 5)
    assert "did not accept the key" in checked.cases[-1].reasons[0]
