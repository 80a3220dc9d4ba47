"""Estimated dollars, from the price list that ships in `genai-prices`. Nothing is fetched."""

from vrcli.models import tokens
from vrcli.models.prompt_cache import rules_for
from vrcli.models.providers import provider_of
from vrcli.models.wire.settings import thinking_budget
from vrcli.records import replace
from vrcli.session.messages import Request, Usage

TYPICAL_ANSWER = 500
MARGIN = 1.25
"""Over the likely count of tokens, for a tokenizer that is not yet known."""


def price(model: str, usage: Usage) -> float | None:
    """What `usage` costs on the model with this stamp, or none where that is unknown."""
    provider, model_id = provider_of(model), model.partition(":")[2]
    if provider.free:
        return 0.0
    if not provider.price_list:
        return None

    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=max(usage.input, usage.cache_read + usage.cache_write),
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    try:
        return float(
            genai_prices.calc_price(counts, model_id, provider_id=provider.price_list).total_price
        )
    except LookupError:
        return None


def estimate(model: str, request: Request) -> Usage:
    """The likely usage of one call, with no help from a cache and a full-length answer."""
    if not provider_of(model).is_ai:
        return Usage()
    output = request.setup.answer_tokens or TYPICAL_ANSWER
    return Usage(input=tokens.likely_input(request, model), output=output)


def of_repeats(model: str, request: Request, times: int) -> float | None:
    """The likely dollars for so many samples of one request, which share a prompt cache."""
    usage, rules = estimate(model, request), rules_for(model)
    if times < 2 or not rules or not rules.marker or usage.input < rules.minimum:
        each = price(model, usage)
        return None if each is None else each * times
    first = price(model, replace(usage, cache_write=usage.input))
    later = price(model, replace(usage, cache_read=usage.input))
    return None if first is None or later is None else first + later * (times - 1)


class Quotes:
    """What a call to one model may cost. Each reply narrows it, by showing the real token count."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._largest = (0, 0)
        """Of the largest request answered, its pessimistic count and the one reported."""

    def quote(self, request: Request, left: float, *, writes: bool) -> tuple[Request, float, float]:
        """The request to send with `left` dollars, its worst cost and its highest likely one.

        Both allow for its whole output ceiling. That is lowered to what the dollars cover, but
        never below a likely answer.
        """
        provider = provider_of(self._model)
        if not provider.price_list:
            return request, 0.0, 0.0
        most, (size, reported) = tokens.most_input(request), self._largest
        likely = min(most, round(MARGIN * tokens.likely_input(request, self._model)))
        if reported and most <= MARGIN * size:
            most = likely = min(most, reported + max(most - size, 0))

        def cost(count: int, output: int) -> float:
            usage = Usage(input=count, cache_write=count * writes, output=output)
            return price(self._model, usage) or 0.0

        thinking = thinking_budget(request.setup)
        output = tokens.answer_ceiling(request) + max(tokens.most_room(provider), thinking)
        if (high := cost(likely, output)) > max(left, bare := cost(likely, 0)):
            covered = int(output * (left - bare) / (high - bare)) - 1
            output = max(covered, min(TYPICAL_ANSWER, tokens.answer_ceiling(request)) + thinking)
            request = replace(request, setup=replace(request.setup, most_output=output))
            high = cost(likely, output)
        return request, cost(most, output), high

    def learn(self, request: Request, usage: Usage) -> None:
        """Note the count that a provider reported for a request."""
        if usage.input and provider_of(self._model).price_list:
            self._largest = max(self._largest, (tokens.most_input(request), usage.input))
