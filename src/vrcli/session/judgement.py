"""What one test of dropping something concluded, as it is recorded."""

import math
from typing import Literal

from vrcli.records import Value


class Counts(Value, frozen=True):
    """The samples of one request."""

    held: int
    """How many gave the recorded outcome."""
    samples: int
    """How many gave any outcome. Void ones are counted apart."""
    void: int = 0

    @property
    def rate_below(self) -> float | None:
        """Where no sample gave the outcome: a 95% upper bound on its chance."""
        return None if self.held or not self.samples else 1 - math.pow(0.05, 1 / self.samples)


Doubt = Literal["fluke", "rebuilt", "void", "cap", "unclear", "replies", "untested", "told"]
"""Why nothing was concluded: the recorded outcome is too rare to test; it did not come back on a
prompt that was rebuilt; void samples could alter the result; a cap stopped the sampling; the
samples fit neither answer; or it takes earlier replies that do not repeat the source. The last two
are only in format 2: no source decides it, but text that is in no source might; or it rests on
what the user or the prompt said."""


class Judgement(Value, frozen=True):
    """Whether dropping something makes the recorded outcome less likely."""

    verdict: Literal["changed", "held", "inconclusive"]
    baseline: Counts
    dropped: Counts
    bound: float | None = None
    """With `held`: the fall in the recorded outcome's chance is below this."""
    doubt: Doubt | None = None
