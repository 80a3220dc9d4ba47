"""The sample model at a desk that asks for no decision."""

from pathlib import Path

import pytest

import vrcli

DESK = """
instructions = "You answer questions about the shop."

[[source]]
name = "handbook"
kind = "files"
description = "The shop's rules."
path = "handbook"
split = "paragraph"
"""
RETURNS = "Any kettle may be returned within 30 days."
FEE = "Opened kettles carry a 15% charge."


@pytest.fixture(autouse=True)
def shop():
    Path("shop.toml").write_text(DESK)
    Path("handbook").mkdir()
    Path("handbook/rules.md").write_text(f"{RETURNS}\n\nParking is free.\n\n{FEE}\n")


@pytest.mark.parametrize("consult", ["model", "all"])
def test_it_answers_with_the_sentences_that_bear_on_the_question(consult):
    answer = vrcli.ask("shop.toml", "May I return a kettle?", consult=consult)

    assert answer.answer == f"{RETURNS} {FEE}"


def test_a_claim_goes_when_its_source_does():
    answer = vrcli.ask("shop.toml", "May I return a kettle?", consult="all")

    why = vrcli.prove(answer, outcome="contains:15%")

    [[cause]] = why.proof.causes
    assert FEE in next(each.text for each in answer.sources if each.id == cause)


def test_it_finds_a_word_in_a_language_without_spaces():
    Path("handbook/rules.md").write_text("水壶可以退货。\n\n停车免费。\n", encoding="utf-8")

    assert vrcli.ask("shop.toml", "我能退货吗", consult="all").answer == "水壶可以退货。"


def test_it_says_when_no_source_bears_on_the_question():
    assert vrcli.ask("shop.toml", "Who won?", consult="all").answer == "I have nothing on that."
