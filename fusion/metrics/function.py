"""A user's own function as a metric."""

from collections.abc import Callable, Iterable, Sequence

from fusion.errors import FusionError
from fusion.metrics.base import Metric
from fusion.metrics.steps import Sentence, Steps

ScoreFunction = Callable[[list[str], list[str]], Iterable[float]]


class FunctionMetric(Metric):
    def __init__(self, function: ScoreFunction) -> None:
        self._function = function
        self.name = getattr(function, "__name__", type(function).__name__)

    @property
    def signature(self) -> str:
        return f"function:{self.name}"

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        yield from ()
        sources = [sentence.source for sentence in sentences]
        scores = list(map(float, self._function(sources, list(translations))))
        if len(scores) != len(translations):
            raise FusionError(
                f"The metric {self.name} returned {len(scores):,} scores "
                f"for {len(translations):,} translations."
            )
        return scores
