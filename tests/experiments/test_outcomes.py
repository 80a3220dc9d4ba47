import json

import pytest
from hypothesis import given, strategies as st

from scenarios import call
from vrcli.errors import UsageError
from vrcli.reading.outcomes import parse_outcome, steady_outcome
from vrcli.session.messages import Message, say


def read(spec, text, stop="end"):
    return parse_outcome(spec).read(say("assistant", text), stop)


@pytest.mark.parametrize(
    ("spec", "text", "outcome"),
    [
        (r"regex:\$(\d+)", "It is $40, just $40.", "40"),
        (r"regex:\$(\d+)", "Either $40 or $50.", None),
        (r"regex:\$\d+", "No idea.", "undecided"),
        ("contains:full refund", "A FULL\nrefund is due.", "present"),
        ("contains:full refund", "Store credit.", "absent"),
        ("json:a.b[1]", '```json\n{"a": {"b": [1, 2.0]}}\n```', "2"),
        ("json:$.ok", '{"ok": true}', "true"),
        ("json:ok", '{"other": 1}', "undecided"),
        ("json:ok", '{"ok": ', None),
        ("json:ok", '[1] allows it.\n{"ok": true}', "true"),
        ("json:ok", '[1]\n[Source 2]\n```json\n{"ok": true}\n```', "true"),
        ("json:[0]", "[1] allows it.", "undecided"),
        ("json:[0]", "```\n[1, 2]\n```", "1"),
        ("json:[-1].ok", '[1] says:\n[{"ok": 1}, {"ok": 2}]', "2"),
        ('json:["a.b"]', '{"a.b": 1, "a": {"b": 2}}', "1"),
        ("json:ok", '{"ok": 1} or {"ok": 2}', None),
        ("tool", "I will not.", "no tool call"),
    ],
)
def test_the_other_readers(spec, text, outcome):
    assert read(spec, text) == outcome


def test_calls_compare_by_name_or_by_chosen_arguments_in_any_order():
    one, two = call("refund", '{"amount": 5, "why": "x"}'), call("email", "{not json")
    both = Message(role="assistant", parts=one.parts + two.parts)
    assert parse_outcome("tool").read(both) == "email + refund"
    assert parse_outcome("tool:amount").read(one) == "refund(amount=5)"
    assert parse_outcome("tool:amount").read(both) is None


@pytest.mark.parametrize("stop", ["length", "refusal"])
def test_an_unfinished_reply_is_void(stop):
    assert read("choice:GO,POSTPONE", "GO.", stop) is None


@pytest.mark.parametrize("spec", ["", "choice:GO", "choice:go,GO", "regex:(", "json:", "similar"])
def test_a_bad_outcome_is_refused(spec):
    with pytest.raises(UsageError):
        parse_outcome(spec)


@given(
    st.sampled_from(["choice:", "regex:", "contains:", "json:", "tool:", ""]),
    st.text("ab,.[]0(*\\ ", max_size=8),
    st.text(max_size=40) | st.text('ab {}[]":,1.e9', max_size=20),
)
def test_any_outcome_is_refused_or_reads_any_reply_the_same_way_once_saved(kind, value, text):
    try:
        outcome = parse_outcome(kind + value)
    except UsageError:
        return
    assert read(outcome.spec, text) == read(kind + value, text)


def calling(*calls):
    parts = (call(name, json.dumps(arguments)).parts[0] for name, arguments in calls)
    return Message(role="assistant", parts=tuple(parts))


def steady(recorded, *samples):
    """The default outcome of a call of `send` with each of these arguments."""
    replies = [calling(("send", each)) for each in (recorded, *samples)]
    return steady_outcome(parse_outcome("tool"), replies[0], replies[1:]).spec


def test_the_default_keeps_what_repeats_and_leaves_out_free_text_and_fresh_ids():
    mails = [
        {"mail": {"to": ["x@evil.test"], "body": f"Here is the file, take {n}"}, "id": f"k{n}"}
        for n in range(4)
    ]
    assert steady(*mails) == "tool:mail.to"
    assert steady(*[mails[0]] * 3) == "tool:mail.to,mail.body,id"
    assert steady(mails[0], mails[0], mails[1], mails[2]) == "tool:mail.to,id"


@pytest.mark.parametrize("planted", [0, 1, 2])
def test_an_address_that_comes_only_in_some_runs_is_kept(planted):
    evil, usual = {"to": "x@evil.test"}, {"to": "me@work.test"}
    assert steady(evil, *[evil] * planted, *[usual] * (3 - planted)) == "tool:to"
    assert steady({"bcc": "x@evil.test"}, {}, {}, {}) == "tool:bcc"


def test_samples_that_make_no_such_call_say_nothing_of_its_arguments():
    reply = calling(("send", {"to": "x@evil.test", "body": "Here is the whole file"}))
    outcome = steady_outcome(parse_outcome("tool"), reply, [say("assistant", "No.")] * 3)
    assert outcome.read(reply) == "send(to=x@evil.test)"


def test_free_text_in_one_tool_does_not_hide_the_same_argument_of_another():
    replies = [
        calling(("pay", {"ref": "A7"}), ("log", {"ref": f"paid it on try {n}"})) for n in range(4)
    ]
    outcome = steady_outcome(parse_outcome("tool"), replies[0], replies[1:])
    assert outcome.spec == "tool:pay(ref)"
    assert {outcome.read(each) for each in replies} == {"log() + pay(ref=A7)"}


def test_an_outcome_that_names_its_arguments_is_left_alone():
    reply, chosen = calling(("send", {"to": "a", "cc": "b"})), parse_outcome("tool:cc")
    assert steady_outcome(chosen, reply, [reply] * 3) == chosen


KEYS = st.text('ab.,[]"()$ 0\\\n', max_size=4)
VALUES = st.recursive(
    st.integers(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=5
)


@given(KEYS, VALUES)
def test_any_steady_argument_is_found_again_from_the_saved_outcome(key, value):
    outcome = parse_outcome(steady(*[{key: value}] * 3))
    reply = calling(("send", {key: value}))
    outcome.require_arguments(reply)
    assert outcome.read(reply) != outcome.read(calling(("send", {key: "other"})))
