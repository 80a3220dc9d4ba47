import json

import pytest
from hypothesis import given, strategies as st

from vrcli.reading.sentences import spans


def split(text):
    return [text[start:stop] for start, stop in spans(text)]


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("Dr. Oz paid $4.50. He left.", ["Dr. Oz paid $4.50.", "He left."]),
        ("It is red. [1] It is big.[2] Yes.", ["It is red. [1]", "It is big.[2]", "Yes."]),
        ("# Terms\r\n- no fee\r\n2. Ships fast", ["Terms", "no fee", "Ships fast"]),
        ("期限为三十天。😀可以退货。", ["期限为三十天。", "😀可以退货。"]),
        ("यह है। वह है।", ["यह है।", "वह है।"]),
        (
            "Any kettle that is still in its box may be\nreturned. Ask us.",
            ["Any kettle that is still in its box may be\nreturned.", "Ask us."],
        ),
        ('<doc id="a. B">One. Two</doc><b>Three</b>', ["One.", "Two", "Three"]),
        ('Found: {"a": "One.\\nTwo \\"b\\"", "n": 4}', ["Found:", "One.", 'Two \\"b\\"']),
        ("[{'text': 'One. Two'}]", ["One.", "Two"]),
        ('"\\u597d\\u3002\\u662f\\u3002"', ["\\u597d\\u3002", "\\u662f\\u3002"]),
        ("--- \n\n", []),
    ],
)
def test_text_splits_into_sentences_and_items(text, pieces):
    assert split(text) == pieces


PIECES = [
    "A b",
    ". ",
    "\n",
    '"',
    "'",
    "\\",
    "<p>",
    "[1]",
    "{",
    "[",
    ":",
    "- ",
    "好。",
    "😀",
    "\ud800",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join)


@given(TEXTS)
def test_spans_are_in_order_and_apart(text):
    edges = [edge for span in spans(text) for edge in span]
    assert [0, *edges, len(text)] == sorted([0, *edges, len(text)])
    assert all(each and each == each.strip() for each in split(text))


@given(st.lists(TEXTS, min_size=1, max_size=3), st.booleans())
def test_blanking_any_span_of_json_changes_one_value_and_leaves_it_valid(values, escaped):
    record = {f"key. {at}": value for at, value in enumerate(values)}
    text = json.dumps([record], ensure_ascii=escaped)
    [before] = json.loads(text)
    for start, stop in spans(text):
        [after] = json.loads(text[:start] + text[stop:])
        assert sum(after[key] != before[key] for key in before) == 1
