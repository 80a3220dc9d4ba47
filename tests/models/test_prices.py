import pytest

from vrcli.models.choice import normalise
from vrcli.models.prices import estimate, price
from vrcli.models.prompt_cache import rules_for
from vrcli.models.tokens import most_input
from vrcli.session.messages import Message, Opaque, Request, Setup, Usage, say


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_the_default_models_have_a_price_in_which_a_cache_counts(provider):
    model = normalise(provider)

    read, plain = (
        price(model, Usage(input=2000, output=50, cache_read=1900)),
        price(model, Usage(input=2000, output=50)),
    )

    assert 0 < read < plain <= price(model, Usage(input=2000, output=50, cache_write=1900))


@pytest.mark.parametrize("model", ["compatible:gpt-6-luna", "openai:unheard-of", "azure:hikes"])
def test_an_unknown_price_is_not_guessed(model):
    assert price(model, Usage(input=1000, output=1000)) is None


def test_an_estimate_follows_the_prompt_and_stays_under_the_worst_case():
    request = Request(
        messages=(say("user", "A sunny day. " * 400),), setup=Setup(answer_tokens=200)
    )

    likely, worst = estimate("openai:gpt-6-luna", request), most_input(request)

    assert 1200 < likely.input < 1400 < worst
    assert likely.output == 200


def test_the_worst_case_allows_a_token_for_each_digit_but_not_for_each_byte_of_an_image():
    digits = Request(messages=(say("user", "7" * 100_000),))
    image = Request(
        messages=(
            Message(
                role="user", parts=(Opaque(wire="chat", kind="media", data={"url": "7" * 100_000}),)
            ),
        )
    )

    assert most_input(image) < 100_000 <= most_input(digits)


def test_claudes_tokens_are_shorter_and_geminis_cache_starts_later():
    request = Request(messages=(say("user", "word " * 2000),))

    claude, gpt = (estimate(model, request).input for model in ("anthropic:claude-x", "openai:x"))

    assert (claude, gpt) == (4004, 2504)
    assert rules_for("gemini:gemini-3.8-flash").minimum == 4096
