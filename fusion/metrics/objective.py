"""The objective of a search: a weighted sum of metrics, where higher is better."""

import math
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import TYPE_CHECKING

from fusion.errors import FusionError
from fusion.metrics.base import Metric
from fusion.metrics.mbr import AgainstPool
from fusion.metrics.steps import Sentence, Steps, advance
from fusion.metrics.windows import InWindows

if TYPE_CHECKING:
    from fusion.recipe import Searching


def check_weight(name: str, weight: object) -> None:
    if not isinstance(weight, Real) or not 0 < float(weight) < math.inf:
        raise FusionError(f"The weight of {name} must be a number above 0, not {weight!r}.")


class Objective:
    def __init__(
        self,
        terms: Sequence[tuple[Metric, float]],
        against_pool: bool = False,
        exclude_self: bool = False,
        aggregate: bool = False,
    ) -> None:
        """With `against_pool`, even a metric that could do without references reads the pool."""
        if not terms:
            raise FusionError("The objective needs at least one metric.")
        self.terms = terms
        self.batch_size = min(metric.batch_size for metric, _ in terms)
        self.reads_pool = False
        self._scorers = []
        self._labels = []
        pool = (
            "the aggregated pool"
            if aggregate
            else "the rest of the pool"
            if exclude_self
            else "the pool"
        )
        for metric, _ in terms:
            steps, label = metric.steps, ""
            if metric.needs_references or (against_pool and metric.reads_references):
                if aggregate and not metric.can_aggregate:
                    raise FusionError(
                        f"{metric.name} cannot aggregate its references. BLEU, chrF and COMET's "
                        "regression models can."
                    )
                steps = AgainstPool(metric.compare, exclude_self, aggregate).steps
                label = f"{metric.name} against {pool} "
                self.reads_pool = True
            self._scorers.append(steps if metric.reads_any_length else InWindows(steps).steps)
            self._labels.append(label)

    @classmethod
    def of(cls, terms: Sequence[tuple[Metric, float]], settings: "Searching") -> "Objective":
        against_pool = settings.against_pool or settings.method == "mbr"
        return cls(terms, against_pool, settings.exclude_self, settings.aggregate)

    @property
    def noise(self) -> float:
        return sum(weight * metric.noise for metric, weight in self.terms)

    @property
    def signature(self) -> str:
        return " + ".join(
            f"{weight:g} * {label}({metric.signature})"
            for (metric, weight), label in zip(self.terms, self._labels, strict=True)
        )

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        columns: dict[int, list[float]] = {}

        def score_term(term: int, metric: Metric, weight: float) -> Iterator[None]:
            scores = yield from self._scorers[term](sentences, translations)
            columns[term] = [weight * metric.utility(score) for score in scores]

        jobs = [score_term(index, *term) for index, term in enumerate(self.terms)]
        while jobs := advance(jobs):
            yield
        return list(map(sum, zip(*(columns[term] for term in sorted(columns)), strict=True)))
