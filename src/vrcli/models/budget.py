"""What the callers of one command share: its caps, and the pace at which each model is called."""

import asyncio
import math
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

FIRST_BACK_OFF = 0.5
LONGEST_BACK_OFF = 15.0
RISE = 0.5
"""How many more calls may be in flight after each prompt reply."""
LONGEST_QUEUE = 0.25
"""The share of its deadline that a call should spend in a server's queue, at most."""


class CapReached(Exception):
    """The next call could break a cap, so it was not sent."""

    def __init__(self, cap: Literal["calls", "cost"], message: str = "") -> None:
        super().__init__(message or f"The cap on {cap} was reached.")
        self.cap = cap


class Budget:
    """What one command may spend. Several callers may share it."""

    def __init__(self, max_calls: int, max_cost: float | None) -> None:
        self.max_calls = max_calls
        self.max_cost = max_cost
        self.calls = 0
        self.cost: float | None = 0.0
        """Estimated dollars so far; none once a call had no known price."""
        self.paces: dict[str, Pace] = {}
        """By model. They are kept here since all the callers of a command share its budget."""
        self._charged = 0.0
        self._reserved: list[float] = []
        self._settled = asyncio.Event()

    @property
    def left(self) -> float:
        """The dollars under the cap that no ended call has used."""
        return math.inf if self.max_cost is None else self.max_cost - self._charged

    def reserve(self, worst: float, likely: float) -> bool:
        """Count a call that may cost up to `worst`. False: ask again once another has settled.

        Calls go together only if their worst cases all fit. One alone needs room for `likely`.
        """
        if self.calls >= self.max_calls:
            if self._reserved:
                return False  # one of those may be turned away, and give its place back
            raise CapReached("calls", f"The cap of {self.max_calls} model calls was reached.")
        if self.max_cost is not None and worst:
            left = self.left
            if self._reserved and worst + sum(self._reserved) > left:
                return False
            if likely > left:
                raise CapReached(
                    "cost",
                    f"The next call could cost ${likely:.4f}, "
                    f"and ${max(left, 0):.4f} of the ${self.max_cost:g} cap is left.",
                )
        self.calls += 1
        self._reserved.append(worst)
        return True

    def settle(self, worst: float, cost: float | None, *, certain: bool, counts: bool) -> None:
        """Release a reservation. A cost that is only a guess keeps its worst case under the cap.

        `counts` is false of a call that was turned away before it reached the model.
        """
        self._reserved.remove(worst)
        self.calls -= not counts
        self._charged += (cost or 0.0) if certain else worst
        self.cost = None if cost is None or self.cost is None else self.cost + cost
        self._settled.set()
        self._settled = asyncio.Event()

    async def next_settlement(self) -> None:
        """Wait until a call in flight has ended."""
        await self._settled.wait()


def clock() -> float:
    """The event loop's time."""
    return asyncio.get_running_loop().time()


def back_off(failures: int) -> float:
    """The seconds to wait after so many failures in a row."""
    doubled = FIRST_BACK_OFF * 2.0 ** min(failures - 1, 16)
    return min(doubled, LONGEST_BACK_OFF) * random.uniform(0.75, 1.25)


class Pace:
    """How fast one model is called. It falls on a rate limit or a queue, and then rises again."""

    def __init__(self, level: int | None) -> None:
        self.level: float = level or math.inf
        self.paused_until = 0.0
        self.replies = 0
        self.last_reply = -math.inf
        self._deadlines: dict[asyncio.Timeout, float] = {}
        self._pauses = 0
        self._paused_at = -math.inf

    @property
    def in_flight(self) -> int:
        """How many calls have been sent and have not ended."""
        return len(self._deadlines)

    @asynccontextmanager
    async def deadline(self, seconds: float) -> AsyncIterator[None]:
        """Hold a place in flight. The time starts again whenever the model answers another call."""
        async with asyncio.timeout(seconds) as deadline:
            self._deadlines[deadline] = seconds
            try:
                yield
            finally:
                del self._deadlines[deadline]

    def answered(self, waited: float, overtaken_by: int, timeout: float) -> None:
        """Note a reply that began after `waited` seconds, in which others were finished."""
        self.replies += 1
        self.last_reply = clock()
        self._pauses = 0
        for deadline, seconds in self._deadlines.items():
            if not deadline.expired():
                deadline.reschedule(clock() + seconds)
        if overtaken_by and waited > LONGEST_QUEUE * timeout:
            # As many as the server gets through in the time that a call should wait.
            served = (overtaken_by + 1) * LONGEST_QUEUE * timeout / waited
            self.level = min(self.level, max(served, 1.0))
        else:
            self.level += RISE

    def limited(self, sent: float, asked: float) -> float:
        """Note a rate limit on a call sent at this time, and give the time to resume at."""
        # Half of the calls in flight, counting the one that has just ended.
        self.level = max(min(self.level, self.in_flight + 1) / 2, 1.0)
        # Calls that were sent together meet one limit, so they lengthen the pause only once.
        if sent >= self._paused_at:
            self._pauses += 1
            self._paused_at = clock()
            asked = max(asked, back_off(self._pauses))
        return max(self.paused_until, clock() + asked)
