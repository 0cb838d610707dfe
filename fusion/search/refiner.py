"""From pools to results, under any method."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Literal

from fusion.errors import FusionError
from fusion.metrics.steps import Scorer
from fusion.search.genetic.settings import Evolution
from fusion.search.row_search import RowSearch
from fusion.search.rows import Pool, Result
from fusion.search.scheduler import Scheduler
from fusion.text.lexicon import Lexicon

if TYPE_CHECKING:
    from fusion.recipe import Searching

# The most candidates whose embeddings or n-grams a metric is asked to keep at once.
_MOST_MEMBERS = 16_384
# The most hypotheses that the genetic searches under way may come to remember.
_MOST_REMEMBERED = 2_000_000

Method = Literal["rerank", "mbr", "fusion", "genetic"]


@dataclass(frozen=True)
class Refiner:
    method: Method = "fusion"
    beam: int | None = None
    budget: int | None = None
    guards: bool = True
    target_language: str = ""
    seed: int = 0
    history: bool = False
    evolution: Evolution = field(default_factory=Evolution)
    lexicon: Lexicon = field(default_factory=Lexicon)

    @classmethod
    def of(cls, settings: "Searching", lexicon: Lexicon) -> "Refiner":
        *names, _ = (setting.name for setting in fields(cls))
        return cls(**{name: getattr(settings, name) for name in names}, lexicon=lexicon)

    @property
    def edits(self) -> bool:
        return self.method in ("fusion", "genetic")

    def refine(
        self,
        pools: Sequence[Pool],
        objective: Scorer,
        progress: Callable[[int], object] | None = None,
    ) -> list[Result]:
        """One result per pool, in order. `progress` is told of each row that finishes."""
        results = {}
        noise = objective.noise if self.edits else 0.0
        jobs = (RowSearch(self, pool, noise).refine() for pool in pools)
        for task in Scheduler[Result](objective, self._most_open(pools, objective)).run(jobs):
            results[task.index] = task.outcome
            if progress:
                progress(1)
        searched = [result for result in results.values() if result.calls]
        if searched and all(result.score is None for result in searched):
            raise FusionError("The metric gave no finite score to any candidate.")
        return [results[index] for index in range(len(pools))]

    def _most_open(self, pools: Sequence[Pool], objective: Scorer) -> float:
        """How many rows may be under way at once."""
        limits = [math.inf]
        if objective.reads_pool:
            limits += (_MOST_MEMBERS / len(pool.candidates) for pool in pools if pool.candidates)
        if self.method == "genetic":
            calls = self.evolution.population * self.evolution.generations
            limits.append(_MOST_REMEMBERED / min(calls, self.budget or calls))
        return min(limits)
