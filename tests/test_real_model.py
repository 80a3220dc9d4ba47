"""Opt-in: all three wire formats against a real model server.

Start `llama-server --jinja`, and set VR_TEST_MODEL_SERVER to its URL, as in http://127.0.0.1:8080.
"""

import os

import pytest

import vrcli
from scenarios import HIKE

SERVER = os.environ.get("VR_TEST_MODEL_SERVER", "").rstrip("/")
SLOW = {"timeout": 900}

pytestmark = pytest.mark.skipif(not SERVER, reason="VR_TEST_MODEL_SERVER is not set")


@pytest.fixture(params=["anthropic:local", "openai:local", "compatible:local"])
def model(request, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", SERVER)
    for name in ("OPENAI_BASE_URL", "VR_COMPATIBLE_URL"):
        monkeypatch.setenv(name, f"{SERVER}/v1")
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "none")
    return request.param


def until(attempt, wanted):
    """A small model sometimes rambles or skips its tools, which is not what is tested here."""
    for _ in range(6):
        try:
            if wanted(result := attempt()):
                return result
        except vrcli.ProviderError as error:
            if error.kind != "ceiling":
                raise
    pytest.fail("the model gave no usable reply in six tries")


def test_a_tool_call_a_rerun_and_a_fork(model):
    def ask_and_rerun():
        answer = until(
            lambda: vrcli.ask("trip", HIKE, model=model, new=True, max_tokens=60, **SLOW),
            lambda answer: answer.sources[0].text and answer.decision,
        )
        source = answer.sources[0].id
        assert (answer.status, answer.model) == ("complete", model)
        assert answer.model_calls >= 2

        what_if = vrcli.rerun(answer, without=source, max_calls=10, **SLOW)
        arms = (what_if.baseline, what_if.dropped)
        assert sum(arm.samples + arm.void for arm in arms) == what_if.model_calls == 10
        assert what_if.fetches == 0
        return source, what_if

    # llama.cpp ignores `tool_choice: none` on /v1/messages, so every sample may be void.
    source, what_if = until(ask_and_rerun, lambda tried: tried[1].answer is not None)
    assert vrcli.fork(what_if).ignored == [source]
