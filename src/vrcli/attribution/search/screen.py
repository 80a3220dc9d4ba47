"""Looking for what a proposed finding leaves out.

A source that overrides another shows only when it is dropped and its opponent is kept, so neither
keeping everything nor dropping everything reveals it. No affordable test excludes every such
interaction. These two checks catch the simple ones, at rates that are simulated, not computed.
"""

from collections import Counter
from functools import lru_cache
from random import Random

from vrcli.attribution.plan import Probe
from vrcli.attribution.search.evidence import Evidence
from vrcli.attribution.search.explanation import Causes, predict, sources_in, supports

_SUSPECTS = 600
_RISK = 0.04
"""The chance to accept that an overrider, if there is one, has gone unseen."""
_RISK_WITH_NO_CAUSE = 0.025
_LONE_RETESTS = 2
_OVER = 2.3


def loose_ends(evidence: Evidence, causes: Causes) -> Counter[Probe]:
    """Retests for probes that contain no cause and yet mostly gave another outcome.

    Each is drawn until the recorded outcome draws level. If it never does, the lapses pile up
    and the search must explain them. Noise leaves many lone lapses, so few of those are retested.
    """
    excess = {p: evidence.excess(p) for p in evidence.by_probe if not any(c <= p for c in causes)}
    cleared = sum(n == 0 and len(evidence.draws(probe)) == 2 for probe, n in excess.items())
    lone = [probe for probe, n in excess.items() if n == 1 and len(evidence.draws(probe)) == 1]
    return Counter(excess) - Counter(lone[max(0, _LONE_RETESTS - cleared) :])


def untried(evidence: Evidence, causes: Causes, limit: int, rng: Random) -> list[Probe]:
    """Probes that contain no cause and part the sources that earlier ones left together.

    With no cause to show for the outcome, it also suspects two sources of overriding a third.
    """
    named = sources_in(causes)
    rest = [source for source in range(evidence.count) if source not in named]
    if len(rest) < 2:
        return []
    causeless = evidence.everything & ~predict(causes, evidence.dropped, evidence.everything)
    dropped = [evidence.dropped[source] & causeless for source in rest]
    # Noise can hide an overrider twice: when it first shows, and at the retest.
    noise = ((causeless & evidence.lapses).bit_count() + 0.5) / (causeless.bit_count() + 10)
    overlooked = min(0.45, _OVER * noise)
    suspects = _suspects(len(rest), pairs=not causes)

    def risk() -> float:
        shown = [(dropped[a] & dropped[b] & ~dropped[c]).bit_count() for a, b, c in suspects]
        return sum([overlooked**times for times in shown]) / len(suspects)

    wave: list[Probe] = []
    while len(wave) < limit and risk() > (_RISK if causes else _RISK_WITH_NO_CAUSE):
        # Dropping those dropped least soon leaves no source's history inside another's.
        ranked = sorted(range(len(rest)), key=lambda i: dropped[i].bit_count() + rng.random())
        chosen = ranked[: round(len(rest) * (1 / 2 if causes else 2 / 3))]
        for i in chosen:
            dropped[i] |= evidence.everything + 1 << len(wave)
        wave.append(frozenset(rest[i] for i in chosen) | named - rng.choice(supports(causes)))
    return wave


@lru_cache(maxsize=16)
def _suspects(count: int, *, pairs: bool) -> list[tuple[int, int, int]]:
    """A fixed sample of (overrider, a second one or the same again, opponent)."""
    picks = iter(Random(0).choices(range(count), k=3 * _SUSPECTS))
    triples = zip(picks, picks, picks, strict=True)
    return [(a, b if pairs else a, c) for a, b, c in triples if c not in (a, b)]
