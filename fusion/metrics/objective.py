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
        screen: float = 0.0,
    ) -> None:
        """With `against_pool`, even a metric that could do without references reads the pool.

        With `screen`, the dear metrics skip a hypothesis that they would have to favour by that
        much to make up for what it has lost on the cheap ones.
        """
        if not terms:
            raise FusionError("The objective needs at least one metric.")
        self.terms, self._screen = terms, screen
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
        screen = settings.screen if settings.method == "genetic" else 0.0
        return cls(terms, against_pool, settings.exclude_self, settings.aggregate, screen)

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
        terms = range(len(self.terms))
        cheap = [term for term in terms if self.terms[term][0].is_cheap]
        dear = [term for term in terms if term not in cheap]
        if not (cheap and dear and self._screen):
            return (yield from self._sum(terms, sentences, translations))

        parts = yield from self._sum(cheap, sentences, translations)
        weight = sum(self.terms[term][1] for term in dear)
        scores, promising = [], []
        for row, (sentence, part) in enumerate(zip(sentences, parts, strict=True)):
            best, its_part = sentence.prepared.get(self, (-math.inf, -math.inf))
            # What stays if it is screened out: a score as far below the best as the range allows.
            scores.append(best - weight)
            if not sentence.may_screen or its_part - part <= self._screen * weight:
                promising.append(row)
        if promising:
            rows = [sentences[row] for row in promising], [translations[row] for row in promising]
            for row, rest in zip(promising, (yield from self._sum(dear, *rows)), strict=True):
                scores[row], prepared = parts[row] + rest, sentences[row].prepared
                if scores[row] > prepared.get(self, (-math.inf,))[0] and math.isfinite(scores[row]):
                    prepared[self] = scores[row], parts[row]
        return scores

    def _sum(
        self, terms: Sequence[int], sentences: Sequence[Sentence], translations: Sequence[str]
    ) -> Steps:
        columns: dict[int, list[float]] = {}

        def score_term(term: int, metric: Metric, weight: float) -> Iterator[None]:
            scores = yield from self._scorers[term](sentences, translations)
            columns[term] = [weight * metric.utility(score) for score in scores]

        jobs = [score_term(term, *self.terms[term]) for term in terms]
        while jobs := advance(jobs):
            yield
        return list(map(sum, zip(*(columns[term] for term in terms), strict=True)))
