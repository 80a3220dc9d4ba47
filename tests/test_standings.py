"""What the terminal says of a source, and the commands that it offers."""

import re
import shlex

import pytest

import vrcli
from scenarios import call, documents, result, saved, session_of
from vrcli.session.messages import say

LOCAL = "compatible:local"


def either(seen):
    return "YES" if re.search(r"fact-[12]\.", seen.text) else "NO"


def standings(name):
    return {each.id: each.standing for each in vrcli.why(name).sources if not each.has_items}


def test_one_of_a_redundant_pair_holds_only_because_the_other_is_there(vr, provider):
    provider.respond, name = either, saved(documents(3))
    vrcli.prove(name, model=LOCAL)

    assert standings(name) == {"doc[1]": "together", "doc[2]": "together", "doc[3]": "held"}
    assert vr("why", name).out.count("holds only because") == 2
    explained = vr("explain", name).out
    assert 'doc 1 ("fact-1."), YES holds only because doc 2 ("fact-2.") is there.' in explained
    assert re.findall(r"(doc .) \S+ YES still comes up", explained) == ["doc 3"]
    ran = vr("rerun", name, "--without", "doc[2]", "--model", LOCAL).out
    assert "holds only because doc 1" in ran
    assert "still comes up" not in ran


def test_reruns_alone_show_a_pair_but_not_a_bystander_beside_a_cause(provider):
    provider.respond, name = either, saved(documents(3))
    for without in (["doc[1]"], ["doc[3]"], ["doc[1]", "doc[2]"], ["doc"]):
        vrcli.rerun(name, without=without, model=LOCAL)
    assert standings(name) == {"doc[1]": "held", "doc[2]": "untested", "doc[3]": "held"}

    assert vrcli.rerun(name, without="doc[2]", model=LOCAL).covered_by == ("doc[1]",)
    assert standings(name) == {"doc[1]": "together", "doc[2]": "together", "doc[3]": "held"}


def test_held_is_put_in_plain_words(vr, provider):
    provider.respond = either
    ran = vr("rerun", saved(documents(3)), "--without", "doc[3]", "--model", LOCAL).out
    assert re.search(r"YES still comes up\. .* fewer than \d\d answers in 100", ran)


@pytest.mark.parametrize("command", ["why", "explain"])
def test_the_next_command_works_on_an_import(vr, provider, command):
    provider.respond = lambda seen: "YES" if "zebra" in seen.text else "NO"
    asked = [{"role": "user", "content": "<doc>A zebra.</doc><doc>A cat.</doc>\n\nStripes?"}]
    body = {"model": "local", "messages": [*asked, {"role": "assistant", "content": "YES"}]}
    vrcli.import_conversation(body, outcome="choice:YES,NO")

    offered = re.search("Next: vr (.*)", vr(command).out)[1]

    assert "doc 1 decided this" in vr(*shlex.split(offered)).out


def test_a_record_that_names_no_model_asks_for_one(vr):
    name = saved(
        session_of([say("user", "So?"), call("a"), result("a", "x")], "YES", model="unknown")
    )
    shown = vr("why", name).out
    assert "--prove --model MODEL" in shown
    assert "in place of MODEL" in shown


def test_a_turns_steps_leave_out_what_earlier_turns_fetched():
    asks = {"id": "c", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    turn = vrcli.import_conversation(
        [
            {"role": "user", "content": "Look it up."},
            {"role": "assistant", "tool_calls": [asks]},
            {"role": "tool", "tool_call_id": "c", "content": "A zebra."},
            {"role": "assistant", "content": "It is a zebra."},
            {"role": "user", "content": "Thanks."},
            {"role": "assistant", "content": "Bye."},
        ]
    )
    kinds = [[s.kind for s in vrcli.replay(f"{turn.session}:{n}").steps] for n in (2, 3)]
    assert kinds == [["result", "request", "answer"], ["request", "answer"]]


def test_a_verdict_names_the_words_that_it_watched(vr, provider):
    provider.respond = either
    options = ("--outcome", "contains:YES", "--model", LOCAL)
    ran = vr("rerun", saved(documents(3)), "--without", "doc", *options).out
    assert 'Without doc, "YES" never came up.' in ran
