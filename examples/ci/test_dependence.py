"""The same guarantees from pytest. Run it with `pytest examples/ci`."""

from pathlib import Path

import pytest

import vrcli

SUITE = vrcli.check(Path(__file__).with_name("vr.toml"))


@pytest.mark.parametrize("case", SUITE.cases, ids=lambda case: case.name)
def test_recorded_case(case):
    assert case.status == "passed", case.problems


def test_the_forecast_alone_decides_a_hike(tmp_path):
    answer = vrcli.ask("trip", "Should I hike Mission Peak?", offline=True, sessions=tmp_path)

    assert answer.decision == "GO"
    assert vrcli.prove(answer).proof.causes == (("weather",),)
