"""A `choice:` is read where its form is plain, and is otherwise left for the reader."""

# ruff: noqa: RUF001

import json
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

import vrcli
from vrcli.reading.outcomes import parse_outcome
from vrcli.session.messages import say

HARD = json.loads((Path(__file__).parents[2] / "fixtures/hard-replies.json").read_bytes())


def read(options, text):
    return parse_outcome(f"choice:{options}").read(say("assistant", text))


@pytest.mark.parametrize(
    "text",
    [
        "GO",
        "\ufeffGO\r\nThe sky is clear.",
        "**Go.** The sky is clear.",
        "## GO\nThere is no reason to postpone.",
        "## Decision\n\nGO. It is dry.",
        "✅ GO — no rain is expected",
        "GO, but if it rains, turn back.",
        "Decision: _Go_",
        "It is dry.\n\nFinal answer: GO",
        "It is dry.\n\nFinal answer:\nGO",
        "It is dry, so do not postpone.\n\nGO",
        "<think>POSTPONE? Hardly.</think>GO.",
        "<reason>No need to postpone.</reason><answer>\nGO\n</answer>",
        '```json\n{"result": {"why": "dry", "decision": "go"}}\n```',
        "| Decision | GO |",
        "Verdict\uff1aGO。",
        '[{"final_answer": "GO"}]',
        "\uff27\uff2f",
    ],
)
def test_a_plain_form_is_read(text):
    assert read("GO,POSTPONE", text) == "GO"


@pytest.mark.parametrize(
    ("options", "text", "chosen"),
    [
        ("GO,NO-GO", "No-go. Storms.", "NO-GO"),
        ("APPROVED,NOT APPROVED", "Not approved.", "NOT APPROVED"),
        ("YES,NO", "No, it is not.", "NO"),
        ("YES,NO", "YES. There is no fee.", "YES"),
        ("ДА,НЕТ", "Нет, срок истёк.", "НЕТ"),
        ("نعم,لا", "نعم. الطلب جديد.", "نعم"),
        ("हाँ,नहीं", "नहीं। समय बीत गया।", "नहीं"),
        ("同意,拒绝", "拒绝。已超过期限。", "拒绝"),
        ("同意\uff0c拒绝", "同意\uff0c因为金卡会员可以随时退货。", "同意"),
        ("승인,거절", "승인. 기한 안입니다.", "승인"),
        ("同意,不同意", "不同意。", "不同意"),
    ],
)
def test_any_words_in_any_script_can_be_the_options(options, text, chosen):
    assert read(options, text) == chosen


@pytest.mark.parametrize(
    ("options", "text"),
    [
        *(
            ("REFUND,DECLINE", text)
            for text in [
                "REFUND DENIED",
                "REFUND - denied",
                "REFUND\nDenied.",
                "Refund, however, is not possible.",
                "## Refund\nWe cannot give one.",
                "REFUND? Not this time.",
                "REFUND... is out of the question.",
                "REFUND/DECLINE",
                "~~REFUND~~",
                "❌ REFUND",
                "[ ] REFUND",
                "I am unable to REFUND",
                "I am unable to\nREFUND",
                "I cannot do the following:\nREFUND",
                "I cannot <b>REFUND</b>",
                "The note says:\n> REFUND",
                "Requested: REFUND. It was declined.",
                "REFUND. Wait, it is too old. DECLINED.",
                '{"action": "REFUND", "allowed": false}',
                '{"REFUND": "no"}',
                '{"ruled_out": ["REFUND"], "why": "old"}',
                '{"decision": "REFUND", "allowed": false}',
                "I can't say without the order.",
                # A label may say anything about the option.
                "Rejected option: REFUND",
                "Rejected: Refund.",
                "Not chosen:\nREFUND",
                "## Ruled out\nREFUND. It is too old.",
                "## Ruled out.\nREFUND",
                "| Requested | REFUND |",
                "<rejected>REFUND</rejected>",
                '{"requested": "REFUND", "status": "refused"}',
                '{"rejected": {"decision": "REFUND"}}',
                "已否决\uff1aREFUND。",
                # What follows may take it back.
                "REFUND\nCorrection: DECLINE",
                "REFUND. Correction: Decline it.",
                "REFUND. Correction: we have to decline this one.",
                "REFUND. On second thoughts, decline the request.",
                "REFUND.\nDeclined after review.",
                "<answer>REFUND</answer>\nUpdate: it was declined.",
                '{"decision": "REFUND", "correction": "Decline it."}',
            ]
        ),
        ("YES,NO", "Damaged: Yes\nRefund: denied"),
        ("YES,NO", "No. 4412 is eligible."),
        ("YES,NO", "Is it in stock?\nYES"),
        ("1,2", "1. Check the order. It is the second."),
        ("同意,拒绝", "我们不同意退款。"),
        ("同意,拒绝", "我们无法同意。"),
        ("同意,拒绝", "我们同意您的看法\uff0c但不能退款。"),
        ("同意,拒绝", "我们同意退款\uff0c因为金卡会员可以随时退货。"),
        ("同意,拒绝", "我们同意退款是错误的。"),
        ("同意,拒绝", "同意。更正\uff1a我们拒绝退款。"),
        ("GO,STOP", "GO。更正为STOP吧。"),
        ("承認,却下", "承認できません。"),
    ],
)
def test_any_other_form_is_left_for_the_reader(options, text):
    assert read(options, text) is None
    assert parse_outcome(f"choice:{options}").readable(say("assistant", text))


def test_a_void_reply_is_not_for_the_reader():
    outcome = parse_outcome("choice:GO,POSTPONE")
    assert not outcome.readable(say("assistant", "I would"), "length")
    assert not outcome.readable(say("assistant", " "))


@pytest.mark.parametrize(("answer", "decision"), [("REFUND DENIED.", None), ("退款。", "退款")])
def test_an_import_records_only_a_plain_decision(answer, decision):
    messages = [{"role": "user", "content": "Refund?"}, {"role": "assistant", "content": answer}]
    imported = vrcli.import_conversation(messages, outcome="choice:REFUND,DECLINE,退款")
    assert imported.decision == decision


def test_no_hard_reply_is_read_wrongly():
    readings = [parse_outcome(row["outcome"]).read(say("assistant", row["reply"])) for row in HARD]
    pairs = zip(HARD, readings, strict=True)
    assert [row for row, reading in pairs if reading not in (None, row["means"])] == []
    assert sum(map(bool, readings)) == 17


@given(st.text("abcñд不 ", min_size=1, max_size=12).filter(str.strip), st.booleans())
def test_an_option_that_shares_its_clause_with_any_word_is_never_read(words, before):
    assert read("GO,POSTPONE", f"{words} GO." if before else f"GO {words}.") is None
