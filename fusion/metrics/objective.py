"""The objective of a search: a weighted sum of metrics, where higher is better."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from numbers import Real

from fusion.errors import FusionError
from fusion.metrics.base import Metric
from fusion.metrics.steps import Sentence, Steps, advance, unprepared
from fusion.metrics.windows import InWindows


def check_weight(name: str, weight: object) -> None:
    if not isinstance(weight, Real) or not 0 < float(weight) < math.inf:
        raise FusionError(f"The weight of {name} must be a number above 0, not {weight!r}.")


class Objective:
    def __init__(self, terms: Sequence[tuple[Metric, float]]) -> None:
        if not terms:
            raise FusionError("The objective needs at least one metric.")
        self.terms = terms
        self.batch_size = min(metric.batch_size for metric, _ in terms)
        self._scorers = [
            InWindows(partial(_against_pool, metric) if metric.needs_references else metric.steps)
            for metric, _ in terms
        ]

    @property
    def noise(self) -> float:
        return sum(weight * metric.noise for metric, weight in self.terms)

    @property
    def signature(self) -> str:
        return " + ".join(
            f"{weight:g} * {metric.name + ' against the pool ' if metric.needs_references else ''}"
            f"({metric.signature})"
            for metric, weight in self.terms
        )

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        columns: dict[int, list[float]] = {}

        def score_term(term: int, metric: Metric, weight: float) -> Iterator[None]:
            scores = yield from self._scorers[term].steps(sentences, translations)
            columns[term] = [weight * metric.utility(score) for score in scores]

        jobs = [score_term(index, *term) for index, term in enumerate(self.terms)]
        while jobs := advance(jobs):
            yield
        return list(map(sum, zip(*(columns[term] for term in sorted(columns)), strict=True)))


def _against_pool(
    metric: Metric, sentences: Sequence[Sentence], translations: Sequence[str]
) -> Steps:
    """Minimum Bayes risk: the mean score with each member of the pool as the reference.

    A candidate counts as its own reference, or any trivial edit of it would score higher.
    """
    for sentence in unprepared(sentences, metric):
        sentence.prepared[metric] = {
            Sentence(sentence.source, [text], too_long=sentence.too_long): count
            for text, count in Counter(sentence.pool).items()
        }
    pools = [sentence.prepared[metric] for sentence in sentences]
    members = [member for pool in pools for member in pool]
    repeated = [text for text, pool in zip(translations, pools, strict=True) for _ in pool]
    scores = iter((yield from metric.steps(members, repeated)))
    return [
        sum(n * score for n, score in zip(pool.values(), islice(scores, len(pool)), strict=True))
        / sum(pool.values())
        for pool in pools
    ]
