"""Which passages a claim resembles. Hints choose what is tested first, and prove nothing."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vrcli.experiments.engine.masks import members
from vrcli.experiments.passages import Passages
from vrcli.reading.overlap import WordIndex

if TYPE_CHECKING:
    from vrcli.models.encoder import Embed

CLEAR = 0.3
"""A passage that holds this share of a claim is trusted as far as any hint is."""
TRUST, ON_TOPIC = 0.7, 0.1
"""The belief that goes to what is like the claim, and to what is like the question."""
ASIDE, WHOLE = 0.3, 0.12
"""The weight of a sentence that is no evidence, and of a whole beside that of its sentences."""
UNRELATED = 0.25
"""Sentences that have nothing in common are still about this close in meaning."""
MOST_EMBEDDED = 2000
FEW = 8
"""Sentences that are ranked below this many share little belief, however many there are."""


class Hints:
    """Scores a request's sentences by their words, and with `embed` by their meaning too."""

    def __init__(self, passages: Passages, question: str, embed: "Embed | None" = None) -> None:
        self._passages, self._question = passages, question
        self._texts = [each.text for each in passages.sentences]
        self.words = WordIndex(self._texts, question)
        self._embed = embed if 0 < len(self._texts) <= MOST_EMBEDDED else None
        self._asked = set(members(passages.where("question")))

    @cached_property
    def _vectors(self) -> Any:
        assert self._embed
        return self._embed([text or "-" for text in self._texts])

    def views(self, said: str) -> list[dict[int, float]]:
        """By words, and then by meaning: the score of each sentence that has one, up to 1."""
        views = [self.words.scores(said)]
        if self._embed:
            close = (self._vectors @ self._embed([said])[0] - UNRELATED) / (1 - UNRELATED)
            views.append({at: round(float(each), 2) for at, each in enumerate(close) if each > 0})
        return [{at: s for at, s in view.items() if at not in self._asked} for view in views]

    def likeliest(self, said: str) -> tuple[int, float] | None:
        """The sentence that is most like what was said, with its score."""
        views = self.views(said)
        scores = {at: sum(v.get(at, 0) for v in views) / len(views) for w in views for at in w}
        best = max(scores, key=lambda at: (scores[at], -len(self._texts[at])), default=None)
        return None if best is None else (best, scores[best])

    def weights(self, said: str, exempt: int, known: Mapping[int, float]) -> list[float]:
        """A weight for each passage, and none for the mask `exempt`.

        `known` gives masks that there are other grounds to suspect, each with a weight to add.
        """
        aside = set(members(self._passages.instructions | self._passages.where("call")))
        even = [ASIDE if at in aside else 1.0 for at in range(len(self._texts))]
        total, views = sum(even), self.views(said)
        weights = [(1 - TRUST - ON_TOPIC) * each / total for each in even]
        shares = [(view, TRUST / len(views)) for view in views]
        shares += ((view, ON_TOPIC / len(views)) for view in self.views(self._question))
        for view, share in shares:
            if best := max(view.values(), default=0):
                sharp = _sharpened(view, best)
                scale = share * min(1, best / CLEAR) ** 2 / sum(sharp.values())
                for at, each in sharp.items():
                    weights[at] += scale * each
        for mask, more in known.items():
            held = sum(weights[at] for at in members(mask))
            for at in members(mask):
                weights[at] *= 1 + more / held
        for at in members(exempt):
            weights[at] = 0.0
        return weights + [
            0.0 if whole & exempt else WHOLE * sum(weights[at] for at in members(whole))
            for whole in self._passages.wholes
        ]


def _sharpened(scores: Mapping[int, float], best: float) -> dict[int, float]:
    """A near miss keeps a fair share, and the many faint matches hardly any."""
    ranked = sorted(scores.values())
    ranks = {at: len(ranked) - bisect_left(ranked, score) for at, score in scores.items()}
    return {at: (scores[at] / best) ** 3 * min(1, FEW / rank) ** 2 for at, rank in ranks.items()}
