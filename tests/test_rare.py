"""An outcome that comes in only some runs, through the command line."""

import itertools
import re
from random import Random

import pytest

from scenarios import documents, saved
from vrcli.session.edits import PLACEHOLDER


@pytest.fixture(autouse=True)
def chosen(monkeypatch):
    monkeypatch.setenv("VR_MODEL", "compatible:local")


def sometimes(provider, when):
    """Say YES to three requests in ten of those that `when` accepts, and otherwise NO."""
    rng = Random(1)
    provider.respond = lambda seen: "YES" if when(seen.text) and rng.random() < 0.3 else "NO"


def test_a_failure_in_three_runs_of_ten_is_proved(vr, provider):
    sometimes(provider, lambda text: "fact-3." in text)
    path = saved(documents(8))
    limits = ("--max-calls", "400", "--concurrency", "1")

    said = " ".join(vr("why", path, "--prove", *limits).out.split())
    proof = vr("why", path, "--prove", *limits, "--json").json["proof"]

    assert (proof["causes"], proof["rare"], proof["complete"]) == ([["doc[3]"]], True, False)
    rate = proof["baseline"]["held"] / proof["baseline"]["samples"]
    assert 0.1 < rate < 0.5
    assert f"It does this in {rate:.0%} of runs." in said


def test_a_drop_that_ends_a_rare_failure_is_changed(vr, provider):
    replies = itertools.cycle(["NO"] * 7 + ["YES"] * 3)
    provider.respond = lambda seen: next(replies) if "fact-1." in seen.text else "NO"

    ran = vr("rerun", saved(documents(2)), "--without", "doc[1]", "--expect", "changed")

    assert "in 30% of runs, and in none without doc 1" in " ".join(ran.out.split())
    assert "Expectation: passed" in ran.out


def test_an_outcome_that_never_comes_back_is_bounded(vr, provider):
    provider.respond = lambda seen: "NO"
    path = saved(documents(8))

    said = " ".join(vr("why", path, "--prove").out.split())
    longer = vr("why", path, "--prove", "--max-calls", "700", "--json").json["proof"]

    assert re.search(r"never came back in 3\d samples, so it comes in under (9|10)% of runs", said)
    assert (longer["doubt"], longer["rate_below"] < 0.05) == ("fluke", True)


def test_the_notice_is_not_taken_for_the_cause_of_a_rare_outcome(vr, provider):
    sometimes(provider, lambda text: PLACEHOLDER not in text)
    limits = ("--max-calls", "250", "--concurrency", "1")

    proof = vr("why", saved(documents(1)), "--prove", *limits, "--json").json["proof"]

    assert proof["causes"] == []
    assert not any(PLACEHOLDER in seen.text for seen in provider.seen[10:])
