"""How far a count can be trusted as a rate."""

import math

_Z = 1.959964


def wilson(hits: float, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval, which stays honest at 0 of 5 and 5 of 5."""
    if trials <= 0:
        return 0.0, 1.0
    hits = min(max(hits, 0), trials)
    middle = hits + _Z**2 / 2
    reach = _Z * math.sqrt(hits * (trials - hits) / trials + _Z**2 / 4)
    total = trials + _Z**2
    return max(0.0, (middle - reach) / total), min(1.0, (middle + reach) / total)


def at_least(hits: int, trials: int, chance: float) -> float:
    """The chance of this many hits or more, where each trial hits with `chance`."""
    if hits <= 0:
        return 1.0
    logs = (
        math.lgamma(trials + 1)
        - math.lgamma(k + 1)
        - math.lgamma(trials - k + 1)
        + k * math.log(chance)
        + (trials - k) * math.log1p(-chance)
        for k in range(hits, trials + 1)
    )
    return min(1.0, math.fsum(map(math.exp, logs)))


def fall(before: float, trials: int, after: float, other_trials: int) -> tuple[float, float]:
    """Newcombe's 95% interval of how far one rate lies below another."""
    first, second = before / max(1, trials), after / max(1, other_trials)
    (low, high), (other_low, other_high) = wilson(before, trials), wilson(after, other_trials)
    under = math.hypot(first - low, other_high - second)
    over = math.hypot(high - first, second - other_low)
    return first - second - under, first - second + over
