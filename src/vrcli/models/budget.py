"""Hard caps on calls and dollars, which hold however many calls are in flight."""

import asyncio
from typing import Literal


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
        self.paused_until: dict[str, float] = {}
        """By model, the event loop's time before which its provider wants no request."""
        self._charged = 0.0
        self._reserved: list[float] = []
        self._waiters: list[asyncio.Future[None]] = []

    def reserve(self, worst: float) -> bool:
        """Count a call that may cost up to `worst`. False: ask again once another has settled."""
        if self.calls >= self.max_calls:
            raise CapReached("calls", f"The cap of {self.max_calls} model calls was reached.")
        if self.max_cost is not None and worst:
            left = self.max_cost - self._charged
            if worst + sum(self._reserved) > left:
                if self._reserved:
                    return False
                raise CapReached(
                    "cost",
                    f"The next call could cost up to ${worst:.4f}, "
                    f"and ${max(left, 0):.4f} of the ${self.max_cost:g} cap is left.",
                )
        self.calls += 1
        self._reserved.append(worst)
        return True

    def settle(self, worst: float, cost: float | None, *, certain: bool) -> None:
        """Release a reservation. A cost that is only a guess keeps its worst case under the cap."""
        self._reserved.remove(worst)
        self._charged += (cost or 0.0) if certain else worst
        self.cost = None if cost is None or self.cost is None else self.cost + cost
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def next_settlement(self) -> None:
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        await waiter
