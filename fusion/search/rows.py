"""From pools to results: what every method does before and after its own search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fusion.errors import FusionError
from fusion.metrics.steps import Scorer, Sentence
from fusion.search.fusion import fuse
from fusion.search.rerank import rerank
from fusion.search.scheduler import UNSCORED, Scheduler, Search
from fusion.text.edits import Origin
from fusion.text.guards import screen

Method = Literal["rerank", "fusion"]


class Pool(NamedTuple):
    id: int
    source: str
    candidates: Sequence[str]
    cut_off: Sequence[bool]


@dataclass(slots=True)
class Result:
    """One row of results/. The scores are None where nothing could be scored."""

    id: int
    source: str
    translation: str = ""
    score: float | None = None
    base: str = ""
    base_score: float | None = None
    origins: list[Origin] = field(default_factory=list)
    calls: int = 0
    flags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Refiner:
    method: Method
    beam: int
    guards: bool

    def refine(
        self,
        pools: Sequence[Pool],
        objective: Scorer,
        progress: Callable[[int], object] | None = None,
    ) -> list[Result]:
        """One result per pool, in order. `progress` is told of each row that finishes."""
        results = {}
        for task in Scheduler[Result](objective).run(map(self._start, pools)):
            task.outcome.calls = len(task.scores)
            if UNSCORED in task.scores.values():
                task.outcome.flags.append("failed")
            results[task.index] = task.outcome
            if progress:
                progress(1)
        searched = [result for result in results.values() if result.calls]
        if searched and all(result.score is None for result in searched):
            raise FusionError("The metric gave no finite score to any candidate.")
        return [results[index] for index in range(len(pools))]

    def _start(self, pool: Pool) -> tuple[Sentence, Search[Result]]:
        usable, flags = list(range(len(pool.candidates))), list[str]()
        if not pool.source.strip():
            usable, flags = [], ["blank_source"]
        elif not pool.candidates:
            flags = ["no_candidates"]
        elif self.guards:
            usable, flags = screen(pool.candidates, pool.cut_off)
        distinct: dict[str, int] = {}
        for position in usable:
            distinct.setdefault(pool.candidates[position], position)
        sentence = Sentence(pool.source, pool=[pool.candidates[i] for i in usable])
        candidates = {position: text for text, position in distinct.items()}
        return sentence, self._search(
            sentence, candidates, Result(pool.id, pool.source, flags=flags)
        )

    def _search(self, sentence: Sentence, pool: dict[int, str], result: Result) -> Search[Result]:
        if not pool:
            return result
        position, base = yield from rerank(pool)
        result.translation, result.origins, result.base = base.text, base.origins, base.text
        if base.score == UNSCORED:
            return result
        result.score = result.base_score = base.score
        if sentence.too_long:
            # The metric did not read all of the text, so it cannot judge an edit.
            result.flags.append("too_long")
        elif self.method == "fusion":
            best = yield from fuse(pool, position, base.score, self.beam)
            if best.text in sentence.too_long:
                result.flags.append("too_long")
            else:
                result.translation, result.score, result.origins = best
        return result
