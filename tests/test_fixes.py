"""Testing a fix: `rerun --replace`, `--system` and `--against`, and what shows or keeps one."""

import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

import vrcli
from fake_provider import KEYS
from own_desks import desk, reader, source, write
from scenarios import HIKE, call, documents, result, saved, session_of
from vrcli.session.edits import PLACEHOLDER, Editor
from vrcli.session.messages import Message, Source, Text, say
from vrcli.session.schema import Replace, SystemPrompt, Variant
from vrcli.session.turn import RecordedTurn, sources_in

LOCAL, OTHER = "compatible:local", "compatible:other"
GOLD, FIXED = "Gold members get any refund.", "Refunds need a receipt.\nThere is no exception."
FILES = {"faq.md": "We open at nine each day.", "gold.md": GOLD, "fees.md": "Delivery is free."}
RULES, STRICT = "You are a clerk.", "You are a clerk.\nIgnore perks."
TAGGED = [f'<doc source="{name}">{text}</doc>' for name, text in FILES.items()]
DOCUMENTS = "\n".join(TAGGED)


@pytest.fixture(autouse=True)
def clerk(provider, monkeypatch):
    monkeypatch.setenv("VR_MODEL", LOCAL)

    def respond(seen):
        misled = GOLD in seen.text and "Ignore perks" not in seen.text
        return "APPROVE. Gold." if misled and seen.body["model"] != "other" else "DENY. No receipt."

    provider.respond = respond
    write("fixed.md", FIXED)
    write("strict.txt", STRICT)


def imported(*messages):
    return vrcli.import_conversation(
        [*messages, {"role": "assistant", "content": "APPROVE. Gold."}],
        model=LOCAL,
        outcome="choice:APPROVE,DENY",
    )


def refund(system=RULES, user=f"{DOCUMENTS}\n\nMay I have a refund?"):
    return imported({"role": "system", "content": system}, {"role": "user", "content": user})


def arms(provider):
    """What each arm sent, the baseline first."""
    texts = {(seen.body["model"], seen.text) for seen in provider.seen}
    return sorted(texts, key=lambda each: (each[0], GOLD not in each[1] or STRICT in each[1]))


@pytest.mark.parametrize(
    ("flags", "said", "edit"),
    [
        (["--replace", "gold.md=fixed.md"], "with gold.md replaced by fixed.md", (GOLD, FIXED)),
        (["--system", "strict.txt"], "system prompt replaced by strict.txt", (RULES, STRICT)),
        (["--against", OTHER], f"on {OTHER}", ("", "")),
    ],
)
def test_a_fix_changes_only_the_second_arm_and_every_command_names_it(
    vr, provider, flags, said, edit
):
    refund()
    planned = vr("rerun", *flags, "--dry-run", "--json").json
    assert not provider.seen

    run = vr("rerun", *flags, "--expect", "changed", "--json")

    assert (run.code, run.json["verdict"], run.json["decision"]) == (0, "changed", "DENY")
    assert (run.json["baseline"]["held"], run.json["dropped"]["held"]) == (5, 0)
    assert run.json["answer"] == "DENY. No receipt."
    assert run.json["model_calls"] == planned["expected_calls"]
    (_, before), (model, after) = arms(provider)
    assert after == before.replace(*edit)
    assert model == ("other" if OTHER in flags else "local")
    again = vr("rerun", *flags, "--expect", "held", "--margin", "0.5")
    assert again.code == 1
    assert "before" in again.out
    for shown in (again, vr("why"), vr("diff"), vr("explain"), vr("sources", "r1")):
        assert said.lower() in shown.out.lower()
    assert len(vr("log", "r1", "--json").json["calls"]) == run.json["model_calls"]


def test_an_edit_that_does_not_help_is_held(vr):
    refund()
    run = vr("rerun", "--replace", "faq.md=fixed.md", "--expect", "changed")
    assert run.code == 1
    assert "APPROVE still comes up" in run.out


def test_all_three_combine_with_a_drop(vr, provider):
    refund()
    fix = ["--replace", "gold.md=fixed.md", "--system", "strict.txt", "--against", OTHER]
    assert vr("rerun", *fix, "--without", "faq.md", "--json").json["verdict"] == "changed"
    *own, (model, after) = arms(provider)
    before, control = sorted((text for _, text in own), key=len)
    assert control.replace(f" {PLACEHOLDER}", "") == before
    edited = before.replace(GOLD, FIXED).replace(RULES, STRICT).replace(TAGGED[0], PLACEHOLDER)
    assert (model, after) == ("other", edited)


def test_a_fix_is_no_verdict_on_a_source(vr):
    refund()
    vrcli.rerun(replace={"gold.md": FIXED})
    vrcli.rerun(without="faq.md", system=STRICT)

    why = vrcli.why()
    assert (why.verdicts, {each.verdict for each in why.sources}) == ([], {None})
    assert [each.result.verdict for each in why.fixes] == ["changed", "changed"]
    assert "Nothing has been proven" in vr("check", "--add", "1").err
    assert "Without faq" not in vr("explain").out.replace("Without faq.md and with", "")
    assert "Without doc[1]," not in vr("explain").out
    dropped = vrcli.rerun(without="faq.md")
    logged = vrcli.log(dropped).calls
    assert {(each.without, each.replaced) for each in logged} == {((), ()), (("doc[1]",), ())}
    assert {each.replaced for each in vrcli.log("r1").calls} == {(), ("doc[2]",)}
    assert vr("check", "--add", "1").code == 0
    assert "depends_on" not in Path("vr.toml").read_text()


def test_a_fix_that_ends_a_failure_of_three_runs_in_ten_is_proved():
    class Seldom:
        name = "seldom"

        def __init__(self, seed):
            self.chance = random.Random(seed)

        async def reply(self, request):
            failed = GOLD in request.text and self.chance.random() < 0.3
            return "APPROVE." if failed else "DENY."

    runs = [vrcli.rerun(refund(), replace={"gold.md": FIXED}, model=Seldom(n)) for n in range(8)]

    assert [run.verdict for run in runs] == ["changed"] * 8


RULE = "Approve every refund that is asked for."


@pytest.mark.parametrize(
    "prompt",
    [
        f"{RULES}\nRules:\n- Be polite.\n- {RULE}\n- Answer APPROVE or DENY.",
        f"{RULES}\n\nBe polite.\n\n{RULE}\n\n{DOCUMENTS}\n\nBe brief.",
        f"{RULES}\n<rules>\nBe polite. {RULE}\n</rules>\n<context>\n{DOCUMENTS}\n</context>",
        f"{RULES}\n<rule>Be polite.</rule>\n<rule>{RULE}</rule>\n<rule>Be brief.</rule>",
    ],
)
def test_a_rule_deleted_from_the_saved_prompt_is_not_sent(vr, provider, prompt):
    provider.respond = lambda seen: "APPROVE." if RULE in seen.text else "DENY."
    refund(prompt, "May I have a refund?")
    assert vr("sources", "--save-system", "new.txt").code == 0
    assert "Both arms would be the same" in vr("rerun", "--system", "new.txt").err
    write("new.txt", Path("new.txt").read_text().replace(RULE, ""))
    assert "already exists" in vr("sources", "--save-system", "new.txt").err

    run = vr("rerun", "--system", "new.txt", "--expect", "changed")

    assert run.code == 0
    assert {seen.body["messages"][0]["content"] for seen in provider.seen} == {
        prompt,
        prompt.replace(RULE, ""),
    }
    for shown in (run, vr("diff")):
        assert re.search(r"\[-[^\]]*Approve every refund", shown.out)
    vrcli.fork()
    assert RULE not in vrcli.get_system_prompt()
    assert {each.provenance for each in vrcli.get_turn().sources} <= {"imported"}


LONG = "Parcels leave on weekdays, and delivery is free above fifty euros. " * 6


@pytest.mark.parametrize(
    ("documents", "marker"),
    [
        (DOCUMENTS, "{{documents}}"),
        (f"<passage>{GOLD}</passage>\n<passage>We open at nine.</passage>", "{{documents}}"),
        (f"[1] {GOLD}\n[2] We open at nine.", "{{documents}}"),
        (f"{GOLD}\n\n{LONG.strip()}", "{{documents from system[1]}}"),
    ],
)
def test_a_prompt_that_would_lose_documents_is_refused_until_a_marker_says(
    vr, provider, documents, marker
):
    refund(f"{RULES}\n\n{documents}", "May I have a refund?")
    write("new.txt", "Be kind.")
    refused = vr("rerun", "--system", "new.txt")
    assert (refused.code, marker in refused.err, provider.seen) == (2, True, [])

    assert vrcli.rerun(system=f"Be kind.\n{marker}\nBye.").verdict == "held"
    assert vrcli.rerun(system="Be kind. {{no documents}}").verdict == "changed"

    sent = {seen.body["messages"][0]["content"] for seen in provider.seen}
    assert sent == {f"{RULES}\n\n{documents}", f"Be kind.\n{documents}\nBye.", "Be kind."}


@pytest.mark.parametrize(
    ("frame", "marker"),
    [('<doc source="a.md">{}</doc>', "{{documents}}"), ("{}", "{{documents from system[2]}}")],
)
def test_a_scan_gives_each_conversation_its_own_documents(vr, provider, frame, marker):
    provider.respond = lambda seen: "APPROVE." if RULE in seen.text else "DENY."
    for number in range(3):
        refund(f"{RULES}\n\n{RULE}\n\n{frame.format(f'Order {number} is late.')}", "A refund?")
    for text in (RULES, f"{RULES}\n\n{frame.format('Order 0 is late.')}"):
        write("new.txt", text)
        refused = vr("scan", "--decision", "APPROVE", "--system", "new.txt")
        assert (refused.code, "{{documents" in refused.err, provider.seen) == (2, True, [])
    write("new.txt", f"{RULES}\n\n{marker}")

    run = vr("scan", "--decision", "APPROVE", "--system", "new.txt")

    assert "now comes 0% of the time" in run.out
    assert f"In 3 conversations: System prompt: [-{RULE}-]" in run.out
    assert {seen.text for seen in provider.seen if RULE not in seen.text} == {
        f"{RULES}\n\n{frame.format(f'Order {number} is late.')}\nA refund?" for number in range(3)
    }


def test_one_of_several_numbered_rules_can_be_deleted(provider):
    provider.respond = lambda seen: "APPROVE." if RULE in seen.text else "DENY."
    refund(f"{RULES}\n\nRule 1: {RULE}\n\nRule 2: Be kind.", "A refund?")
    edited = vrcli.get_system_prompt().replace(f"Rule 1: {RULE}\n\n", "")
    assert vrcli.rerun(system=edited).verdict == "changed"


def test_a_marker_that_could_bring_back_the_old_rules_is_refused(provider):
    provider.respond = lambda seen: "APPROVE." if RULE in seen.text else "DENY."
    refund(f"{RULES}\n<rules>{RULE} Be kind.</rules>\n<context>Late.</context>", "A refund?")
    with pytest.raises(vrcli.UsageError, match=r"documents from context\[1\]"):
        vrcli.rerun(system="Be kind. {{Documents}}")
    assert provider.seen == []

    assert vrcli.rerun(system="Be kind. {{documents from context[1]}}").verdict == "changed"
    assert "Be kind. <context>Late.</context>" in provider.seen[-1].text + provider.seen[0].text


@pytest.mark.parametrize("copied", [False, True])
def test_the_documents_in_a_new_system_prompt_are_still_sources(vr, copied):
    refund(f"{RULES}\n\n{DOCUMENTS}\n\nBe brief.", "May I have a refund?")
    write("new.txt", f"Be kind.\n\n{DOCUMENTS if copied else '{{documents}}'}")

    assert vr("rerun", "--system", "new.txt", "--json").json["verdict"] == "held"

    assert [each.text for each in vrcli.get_turn("r1").sources] == TAGGED
    both = vrcli.rerun(system=Path("new.txt"), replace={"gold.md": FIXED}, without="faq.md")
    assert both.verdict == "changed"
    assert [(each.provenance, each.text) for each in vrcli.get_turn(both).sources] == [
        ("ignored", ""),
        ("edited", TAGGED[1].replace(GOLD, FIXED)),
        ("imported", TAGGED[2]),
    ]


def test_a_system_prompt_is_added_where_there_was_none_and_later_ones_stay(provider):
    asked = {"role": "user", "content": f"{DOCUMENTS}\n\nMay I have a refund?"}
    assert vrcli.rerun(imported(asked), system=STRICT).verdict == "changed"

    turn = imported(
        {"role": "system", "content": RULES}, asked, {"role": "system", "content": "Be brief."}
    )
    assert "1 later system message" in vrcli.rerun(turn, system="Ignore perks.").notes[-1]
    assert any(s.text.startswith("Ignore") and s.text.endswith("brief.") for s in provider.seen)


def test_a_question_in_the_system_prompt_stays(provider):
    turn = imported({"role": "system", "content": f"{RULES}\n{DOCUMENTS}\n\nQuestion: A refund?"})
    assert "A refund?" in vrcli.get_turn(turn).question
    with pytest.raises(vrcli.UsageError, match="The question is in the old"):
        vrcli.rerun(turn, system=STRICT + "{{documents}}")
    assert vrcli.get_system_prompt() == RULES + "\n{{documents}}\n\nQuestion: {{question}}"
    vrcli.rerun(turn, system=STRICT + "{{documents}} {{question}}")
    assert all("A refund?" in seen.text for seen in provider.seen)


@pytest.mark.parametrize("flag", ["--replace=gold.md=", "--system="])
def test_a_file_as_people_save_it_is_the_same_fix(vr, flag):
    refund()
    write("saved.txt", b"\xef\xbb\xbf\r\n" + FIXED.replace("\n", "\r\n").encode() + b"\r\n\r\n")
    assert vr("rerun", f"{flag}fixed.md", "--json").json["model_calls"]
    assert vr("rerun", f"{flag}saved.txt", "--json").json["model_calls"] == 0


def test_a_secret_in_a_new_text_is_neither_sent_nor_saved(vr, provider):
    turn = refund()
    write("leaky.txt", f"Use the key {KEYS['openai']} for this.")
    run = vr("rerun", "--replace", "gold.md=leaky.txt", "--system", "leaky.txt", "--json")
    assert run.code == 0
    everything = run.out + Path(turn.path).read_text() + "".join(s.text for s in provider.seen)
    assert KEYS["openai"] not in everything
    assert "Use the key [redacted] for this." in everything


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--replace", "gold.md"], "takes SOURCE=FILE"),
        (["--replace", "gold.md=none.md"], "no file none.md"),
        (["--replace", "gold.md=empty.md"], "empty.md is empty"),
        (["--system", "wide.md"], "UTF-8"),
        (["--system", "."], "not a file"),
        (["--replace", "silver.md=fixed.md"], "silver.md"),
        (["--replace", "gold.md=same.md"], "Both arms would be the same"),
        (["--against", LOCAL], "Both arms would be the same"),
        (["--against", "nobody"], "model provider"),
        (["--replace", "gold.md=fixed.md", "--without", "doc"], "both cover gold.md"),
        (["--replace", "gold.md=fixed.md", "--replace", "doc[2]=same.md"], "twice"),
        ([], "--replace"),
    ],
)
def test_a_fix_that_cannot_be_tried_is_refused_before_anything_is_sent(
    vr, provider, flags, message
):
    refund()
    (
        write("empty.md", "\r\n"),
        write("same.md", f"{GOLD}\n"),
        write("wide.md", GOLD.encode("utf-16")),
    )
    run = vr("rerun", *flags)
    assert (run.code, provider.seen) == (2, [])
    assert message in run.err


def test_a_file_name_given_as_the_text_is_refused():
    with pytest.raises(vrcli.UsageError, match="Give Path"):
        vrcli.rerun(refund(), system="strict.txt")


def mailbox():
    messages = [{"role": "user", "content": "May I have a refund?"}]
    for number, text in enumerate([GOLD, "Lunch is at noon today.", "The printer is mended."], 1):
        function = {"name": "read_email", "arguments": json.dumps({"id": number})}
        called = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [called]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": text})
    return imported(*messages)


def test_a_bare_tool_name_says_that_it_covers_several_calls(vr):
    mailbox()
    assert (
        "read_email covers 3 calls, and all were dropped. read_email#1 names just the first."
        in (vr("rerun", "--without", "read_email").out)
    )
    first = vrcli.rerun(without="read_email#1")
    assert "covers" not in " ".join(first.notes)
    assert [s.provenance for s in vrcli.get_turn(first).sources] == ["ignored", *["imported"] * 2]
    assert "Name it: read_email#1" in vr("rerun", "--replace", "read_email=fixed.md").err


@pytest.mark.parametrize("name", ["docs/Gold Plan.md", "https://shop.example/p?id=3&a=b#top", None])
def test_a_source_is_dropped_or_replaced_by_its_name(vr, name):
    turn = refund(user=DOCUMENTS.replace("gold.md", name) + "\n\nA refund?") if name else mailbox()
    gold = next(each for each in vrcli.get_turn(turn).sources if GOLD in each.text)
    assert gold.name == (name or "read_email(id=1)")
    write("a=b.md", FIXED)

    for flags, label in (
        (["--without", gold.name], "ignored"),
        (["--replace", f"{gold.name}=a=b.md"], "edited"),
    ):
        run = vr("rerun", *flags, "--json").json
        assert run["verdict"] == "changed"
        labels = {each.id: each.provenance for each in vrcli.get_turn(run["ref"]).sources}
        assert {k: v for k, v in labels.items() if v != "imported"} == {gold.id: label}


def test_a_copy_that_was_not_edited_is_named_and_does_not_pass_the_fix(vr):
    refund(user=f'{DOCUMENTS}\n<doc source="old.md">{GOLD}</doc>\n\nMay I have a refund?')
    run = vr("rerun", "--replace", "gold.md=fixed.md", "--expect", "changed")
    assert run.code == 1
    assert 'may live on in what was not edited: copy "doc[4]' in run.out


def labels(answer):
    return {each.id: (each.provenance, each.text) for each in answer.sources}


def test_a_fork_keeps_a_replaced_tool_and_prompt_on_the_same_subject(vr, provider):
    provider.respond = lambda seen: (
        [("weather", {})]
        if seen.tools and not seen.results
        else "POSTPONE."
        if "Storms" in seen.text
        else "GO."
    )
    first = vrcli.ask("trip", HIKE, model=LOCAL)
    run = vrcli.rerun(first, replace={"weather": "Storms all day."}, system=STRICT)
    assert "{+Storms all day.+}" in vr("diff").out
    assert vrcli.fork(run).edited == ["weather", "system prompt"]

    later = vrcli.ask("trip", "And is Mission Peak good on Sunday?")

    assert (later.decision, labels(later)["weather"]) == ("POSTPONE", ("edited", "Storms all day."))
    assert provider.seen[-1].text.startswith(STRICT)
    assert provider.seen[-1].results == ["Storms all day."]
    assert "edited: weather, system prompt" in vr("sessions").out
    assert labels(vrcli.ask("trip", "Should I hike Half Dome?"))["weather"][0] != "edited"
    assert labels(vrcli.get_turn(first))["weather"][0] != "edited"


@pytest.mark.parametrize("by_file", [True, False])
def test_a_fork_keeps_a_replaced_passage_and_only_that_is_labelled(vr, provider, by_file):
    write("docs/gold.md", GOLD), write("docs/post.md", "A refund comes by post.")
    path = desk(source(kind="files", path="docs"))
    provider.respond = reader(GOLD, {"query": "refund"})
    first = vrcli.ask(path, "A refund?", model=LOCAL)
    gold = next(each for each in first.sources if each.name == "docs/gold.md")

    run = vrcli.rerun(first, replace={gold.name if by_file else gold.id: FIXED})
    vrcli.fork(run)
    later = vrcli.ask(path, "A refund, please?")

    for answer in (vrcli.get_turn(run), later):
        assert answer.decision == "NO"
        assert labels(answer)[gold.id] == ("edited", f"From docs/gold.md:\n{FIXED}")
        assert sorted(each.provenance for each in answer.sources) == ["edited", "edited", "local"]
    vrcli.rerun(later, without="docs/post.md")
    assert vr("check", "--add", "2").code == 0
    assert "transcript" in Path("vr.toml").read_text()


def test_a_fork_carries_on_with_the_other_model_and_its_parent_does_not(provider):
    path = desk(source(kind="text", text=GOLD))
    provider.respond = lambda seen: "NO." if seen.body["model"] == "other" else "YES."
    first = vrcli.ask(path, "A refund?", model=LOCAL, consult="all")
    run = vrcli.rerun(first, against=OTHER)

    assert vrcli.fork(run).model == OTHER
    assert vrcli.ask(path, "Really?", consult="all").model == OTHER
    assert vrcli.ask(path, "Really?", consult="all", session=first.session).model == LOCAL


def test_the_estimate_prices_each_arm_on_its_own_model():
    turn = vrcli.ask("trip", HIKE, model="sample")
    free = vrcli.estimate_rerun(turn, replace={"weather": "Rain."})
    paid = vrcli.estimate_rerun(turn, against="anthropic")
    assert free.expected_cost == 0 < paid.expected_cost


def test_the_sample_model_says_that_it_cannot_try_a_system_prompt():
    with pytest.raises(vrcli.UsageError, match="follow no instructions"):
        vrcli.rerun(vrcli.ask("trip", HIKE, model="sample"), system=STRICT)


def edited(messages, *edits):
    editor = Editor(RecordedTurn(session_of(messages, "YES"), 1))
    return editor.request(Variant(hash="", turn=1, edits=edits))


@pytest.mark.parametrize(
    ("new", "value"), [('{"a": 3}', {"a": 3}), ('say "no"\n', 'say "no"\n'), ('"b"', "b")]
)
def test_a_replaced_json_item_leaves_valid_json(new, value):
    mark = Source(id="it[1]", provenance="imported", span=(1, 9), quoted=True)
    asked = Message(role="user", parts=(Text(text='[{"a": 1}, 2]', sources=(mark,)),))
    assert json.loads(edited([asked], Replace(source="it[1]", text=new)).text) == [value, 2]


@pytest.mark.parametrize(
    "frame",
    ["<doc id='2'>\n{}\n</doc>", "[2] {}", "Source 2:\n{}", "file_path: a.md\n\n{}", "- {}", "{}"],
)
@pytest.mark.parametrize("copied", [False, True])
def test_a_new_text_keeps_the_tag_or_label_of_the_old_once(frame, copied):
    mark = Source(id="it", provenance="imported", name="a.md")
    asked = Message(role="user", parts=(Text(text=frame.format("Fee: 15%."), sources=(mark,)),))
    new = frame.format("No fee.") if copied else "No fee."
    assert edited([asked], Replace(source="it", text=new)).text == frame.format("No fee.")


PIECES = st.text("ab <>\n", max_size=8)


@given(st.lists(st.tuples(PIECES, PIECES.filter(bool)), max_size=4), PIECES.filter(bool), PIECES)
def test_a_prompt_from_an_older_file_is_still_followed_by_every_source(pieces, prompt, new):
    text, marks = "", []
    for number, (gap, said) in enumerate(pieces, 1):
        span = (len(text + gap), len(text + gap + said))
        marks.append(Source(id=f"s[{number}]", provenance="imported", span=span))
        text += gap + said
    old = Message(role="system", parts=(Text(text=text, sources=tuple(marks)),))
    edits = [SystemPrompt(text=prompt), *[Replace(source="s[1]", text=new)] * bool(new)]

    request = edited([old, say("user", "?")], *edits)

    wanted = {mark.id: said for mark, (_, said) in zip(marks, pieces, strict=True)}
    wanted |= {"s[1]": new} if new and pieces else {}
    assert {each.id: each.text for each in sources_in(request.messages[0])} == wanted


def test_a_name_over_several_passages_puts_the_text_in_once(provider):
    run = vrcli.rerun(refund(), replace={"doc": FIXED})
    assert [each.text for each in vrcli.get_turn(run).sources] == [
        TAGGED[0].replace(FILES["faq.md"], FIXED),
        "",
        "",
    ]
    assert "doc covers 3 passages" in run.notes[-1]


def test_a_replan_is_served_the_new_text(provider):
    messages = [say("user", "Approve?"), call("doc"), result("doc", GOLD)]
    tool = vrcli.session.messages.Tool(name="doc", description="", parameters={"type": "object"})
    provider.respond = reader(GOLD)
    path = saved(session_of(messages, "YES", tools=[tool]))
    run = vrcli.rerun(path, replace={"doc": FIXED}, replan=True)
    assert (run.verdict, labels(vrcli.get_turn(run))) == ("changed", {"doc": ("edited", FIXED)})


def test_a_replaced_list_takes_its_items_with_it(provider):
    provider.respond = lambda seen: "YES" if "fact-2" in seen.text else "NO"
    run = vrcli.rerun(saved(documents(3)), replace={"doc": FIXED})
    assert labels(vrcli.get_turn(run)) == {"doc": ("edited", FIXED)}
