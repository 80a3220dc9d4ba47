"""Responses captured from the real providers, served through the real SDKs."""

import json

import pytest

from fake_provider import STREAM, Raw
from vrcli.errors import ProviderError

SPECS = {
    "anthropic": "anthropic",
    "azure": "azure:hikes",
    "openai-chat": "compatible:local",
    "openai-responses": "openai",
}
REPLIES = {
    "anthropic-stream-max-tokens.sse": ("length", "I'll create", ["make_file"], 450, 124),
    "anthropic-stream-parallel-tools.json": ("end", "", ["pelican_name_generator"] * 2, 542, 62),
    "azure-400-content-filter.json": ("refusal", "The response was filtered", [], 0, 0),
    "openai-chat-length.json": ("length", "", [], 13, 50),
    "openai-chat-refusal.json": ("refusal", "I'm very sorry", [], 64, 13),
    "openai-chat-stream-parallel-tools.sse": (
        "end",
        "",
        ["GetWeatherArgs", "get_stock_price"],
        149,
        60,
    ),
    "openai-responses-stream-tool.json": ("end", "", ["multiply"], 58, 23),
}
ERRORS = {
    "anthropic-400-orphan-tool-result.json": ("rejected", False, None, "tool_use_id"),
    "anthropic-401.json": ("auth", False, None, "vr keys set anthropic"),
    "anthropic-429.json": ("rate_limit", True, None, "rate limit"),
    "azure-429.json": ("rate_limit", True, 1, "rate limit"),
    "openai-responses-400-orphan-reasoning.json": ("rejected", False, None, "reasoning"),
}


@pytest.fixture
def play(reference, provider, send):
    def play(name):
        data = (reference / "wire" / name).read_bytes()
        raw = Raw(200, STREAM, data) if name.endswith(".sse") else Raw(**json.loads(data))
        provider.respond = lambda seen: raw
        return send(next(spec for start, spec in SPECS.items() if name.startswith(start)))

    return play


def test_every_capture_has_an_expectation(reference):
    names = {file.name for file in (reference / "wire").iterdir()}

    assert names - {"SOURCES.md"} == {*REPLIES, *ERRORS}


@pytest.mark.parametrize("name", REPLIES)
def test_a_captured_reply_is_read(name, play):
    stop, opening, tools, used, made = REPLIES[name]

    reply = play(name)

    assert (reply.stop, reply.usage.input, reply.usage.output) == (stop, used, made)
    assert reply.message.text.startswith(opening) if opening else not reply.message.text
    assert [call.name for call in reply.message.tool_calls] == tools
    if stop == "end":
        assert all(type(json.loads(call.arguments)) is dict for call in reply.message.tool_calls)


@pytest.mark.parametrize("name", ERRORS)
def test_a_captured_error_is_explained(name, play):
    *expected, words = ERRORS[name]

    with pytest.raises(ProviderError, match=words) as caught:
        play(name)

    assert [caught.value.kind, caught.value.retry, caught.value.wait] == expected
