"""What a scan would spend."""

import math
from collections.abc import Sequence

from vrcli.experiments.job import ROOM, Job
from vrcli.experiments.pool import allowance
from vrcli.models import prices
from vrcli.models.consent import Caps
from vrcli.results import Spending


class PoolQuote:
    """What a call takes in the conversations of a pool, added up."""

    def __init__(self) -> None:
        self._input = self._output = self._prose = self._saved = 0
        self._cost: float | None = 0.0

    def add(self, job: Job) -> None:
        """Take in one conversation."""
        experiment, recorded = job.experiment, job.experiment.recorded
        usage = prices.estimate(experiment.model, recorded.request)
        self._input, self._output = self._input + usage.input, self._output + usage.output
        cost = prices.price(experiment.model, usage)
        self._cost = None if cost is None or self._cost is None else self._cost + cost
        self._prose += bool(
            experiment.reader and (not experiment.outcome or experiment.outcome.claim)
        )
        own = (call for call in recorded.session.calls if call.turn == recorded.number)
        self._saved += sum(bool(call.probe) and call.model == experiment.model for call in own)

    def spending(self, conversations: int) -> Spending:
        """The whole allowance, less what is saved.

        Each sample is priced whole. It lacks half of its documents, which pays for its reading.
        """
        samples = max(0, allowance(conversations) - self._saved) * bool(conversations)
        each = samples / max(1, conversations)
        cost = None if self._cost is None else each * self._cost
        return Spending(
            expected_calls=samples + round(each * self._prose) + self._prose * (not self._saved),
            input_tokens=round(each * self._input),
            output_tokens=round(each * self._output),
            max_calls=0,
            expected_cost=cost,
            max_cost=None,
            uncached_cost=cost,
        )


def in_all(each: Sequence[Spending], caps: Caps) -> Spending:
    """The sum of some estimates, under the caps of the whole scan."""
    priced = all(one.expected_cost is not None for one in each)
    room = sum(one.uncached_cost or 0.0 for one in each)
    return Spending(
        expected_calls=min(sum(one.expected_calls for one in each), caps.max_calls),
        input_tokens=sum(one.input_tokens for one in each),
        output_tokens=sum(one.output_tokens for one in each),
        max_calls=caps.max_calls,
        expected_cost=sum(one.expected_cost or 0.0 for one in each) if priced else None,
        max_cost=caps.max_cost if priced else None,
        uncached_cost=room if priced else None,
        cost_to_allow=math.ceil(100 * ROOM * room) / 100 if priced else None,
    )
