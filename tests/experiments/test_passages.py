"""A request as passages: dropping some removes just those, and leaves what can still be sent."""

import json

from hypothesis import given, settings, strategies as st

import vrcli
from vrcli.experiments.experiment import Experiment
from vrcli.session.messages import ToolResult
from vrcli.session.refs import locate, store_for

HITS = [{"text": f"Fact a{n}. Fact b{n}.", "score": 700 + n} for n in range(3)]
CALL = {"name": "find", "arguments": json.dumps({"query": "Find q1. Find q2.", "top": 808})}
SCHEMA = {"properties": {"query": {"type": "string", "description": "Words p1. Words p2."}}}
REQUEST = {
    "tools": [
        {
            "type": "function",
            "function": {"name": "find", "description": "Finds t1.", "parameters": SCHEMA},
        }
    ],
    "messages": [
        {"role": "system", "content": "You are s1. Obey s2."},
        {"role": "user", "content": "I said u1."},
        {"role": "assistant", "content": "I said r1. I said r2."},
        {
            "role": "user",
            "content": "<doc>Page d1. Page d2.</doc><doc>Page d3.</doc>\n\nWhat is k1?",
        },
        {
            "role": "assistant",
            "content": "Looking l1.",
            "tool_calls": [{"id": "c", "type": "function", "function": CALL}],
        },
        {"role": "tool", "tool_call_id": "c", "content": json.dumps(HITS)},
        {"role": "assistant", "content": "It is z."},
    ],
}
IN_ORDER = "t1 p1 p2 s1 s2 u1 r1 r2 d1 d2 d3 k1 l1 q1 q2 808 a0 b0 700 a1 b1 701 a2 b2 702"
MARKS = IN_ORDER.split()


def test_a_mask_drops_just_its_passages_and_breaks_no_json():
    asked = vrcli.import_conversation(REQUEST)
    experiment = Experiment(locate(store_for(asked, None), asked).recorded(), "compatible:m", None)
    sentences = experiment.passages.sentences
    assert [mark in each.text for mark, each in zip(MARKS, sentences, strict=True)] == [True] * 25
    assert [each.text for each in sentences if each.owner.kind == "question"] == ["What is k1?"]

    @settings(max_examples=150, deadline=None, derandomize=True)
    @given(st.integers(0, 2 ** len(MARKS) - 1) | st.just(2 ** len(MARKS) - 1))
    def check(mask):
        request = experiment.editor.request(experiment.masked(mask).variant, marked=False)
        sent = f"{request.text} {request.setup} {[m.tool_calls for m in request.messages]}"
        assert [mark not in sent for mark in MARKS] == [bool(mask >> n & 1) for n in range(25)]
        for message in request.messages:
            assert message.text.strip() or message.role == "tool" or message.tool_calls
            assert all(json.loads(call.arguments) for call in message.tool_calls)
            results = (part.text for part in message.parts if isinstance(part, ToolResult))
            assert all(len(json.loads(each)) == 3 for each in results if each)

    check()
