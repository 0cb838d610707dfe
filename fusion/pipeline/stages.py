"""What is done to a shard. A stage is sent to a worker unloaded, and knows no executor."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from fusion.formats.lexicon import read_lexicon
from fusion.metrics.base import Progress
from fusion.metrics.objective import Objective, check_weight
from fusion.metrics.registry import MetricSpec
from fusion.pipeline.run_folder import Part, Record, RunFolder
from fusion.pipeline.shards import cost_of, make_table, with_cost
from fusion.recipe import Refine
from fusion.search.refiner import Refiner
from fusion.search.rows import Pool, Result

type Work[In, Out] = Callable[[In, Progress], Out]


class Needs(NamedTuple):
    model: bool = True
    host_bound: bool = False
    """One process is too slow to keep a fast GPU busy."""
    whole_gpus: int = 0
    """How many GPUs a worker must have to itself, if it is on GPUs."""
    overlap: bool = False
    """A worker should have its next shard in hand before it ends one."""
    one_actor: bool = False
    """One worker is enough, unless the user asks for more."""


class Stage[In, Out](Protocol):
    @property
    def needs(self) -> Needs: ...

    def load(self) -> AbstractContextManager[Work[In, Out]]:
        """Loads the models, once per worker, and gives the function of a shard."""


@dataclass
class RefineStage:
    settings: Refine
    terms: Sequence[tuple[MetricSpec, float]]
    refiner: Refiner

    @classmethod
    def find(cls, settings: Refine, revisions: dict[str, str]) -> RefineStage:
        weighted = [_name_and_weight(term) for term in settings.metric]
        refiner = Refiner.of(settings, read_lexicon(settings.word_list, settings.dictionary))
        return cls(settings, [(MetricSpec.find(n, revisions), w) for n, w in weighted], refiner)

    @property
    def needs(self) -> Needs:
        return Needs(any(spec.model for spec, _ in self.terms), host_bound=self.refiner.edits)

    def record(self) -> Record:
        """The settings that affect the result, and no others."""
        settings = self.settings
        objective = [
            {
                "metric": spec.label,
                "family": spec.family,
                "revision": spec.revision,
                "weight": weight,
            }
            for spec, weight in self.terms
        ]
        uses_bleu = any(spec.name == "bleu" for spec, _ in self.terms)
        uses_language = settings.guards or uses_bleu
        return {
            "method": settings.method,
            "beam": settings.beam if settings.method == "fusion" else None,
            "budget": settings.budget if self.refiner.edits else None,
            "guards": settings.guards,
            "objective": objective,
            "precision": settings.precision if self.needs.model else None,
            "target_language": settings.target_language if uses_language else None,
            "tokenize": settings.tokenize if uses_bleu else None,
            # None is what a run that predates a setting has for it.
            "against_pool": settings.against_pool or None,
            "exclude_self": settings.exclude_self or None,
            "aggregate": settings.aggregate or None,
            "genetic": self._genetic_record() if settings.method == "genetic" else None,
        }

    def _genetic_record(self) -> Record:
        return {
            **asdict(self.settings.evolution),
            **self.settings.model_dump(include={"seed", "history"}),
            "lexicon": self.refiner.lexicon.fingerprint,
        }

    @contextmanager
    def load(self) -> Iterator[Work[pa.Table, pa.Table]]:
        settings = self.settings
        objective = Objective.of(
            [(spec.load(settings), weight) for spec, weight in self.terms], settings
        )
        names = [column.name for column in fields(Result)]
        if not (settings.history and settings.method == "genetic"):
            names.remove("history")

        def refine(table: pa.Table, progress: Progress) -> pa.Table:
            start = time.perf_counter()
            columns = (table[name].to_pylist() for name in Pool._fields)
            pools = list(map(Pool, *columns, strict=True))
            results = self.refiner.refine(pools, objective, progress)
            refined = make_table({name: [getattr(row, name) for row in results] for name in names})
            return with_cost(refined, time.perf_counter() - start, objective.signature)

        yield refine


def _name_and_weight(term: str) -> tuple[str, float]:
    name, equals, written = term.rpartition("=")
    if not equals or "/" in written:  # a folder's path may hold an equals sign
        return term, 1.0
    try:
        weight: Any = float(written)
    except ValueError:
        weight = written
    check_weight(name, weight)
    return name, weight


@dataclass
class Summary:
    """What some shards of one stage hold, and what they cost."""

    rows: int = 0
    seconds: float = 0.0
    calls: int = 0
    flags: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, table: pa.Table) -> Summary:
        summary = cls(table.num_rows, cost_of(table).get("seconds", 0.0))
        if "calls" in table.column_names:
            summary.calls = sum(table["calls"].to_pylist())
            summary.flags.update(flag for flags in table["flags"].to_pylist() for flag in flags)
        return summary

    def __add__(self, other: Summary) -> Summary:
        return Summary(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass
class Committing:
    """Runs a stage from one part of a run folder to another, given a shard's number."""

    stage: Stage[pa.Table, pa.Table]
    run: RunFolder
    reads: Part
    writes: Part

    @property
    def needs(self) -> Needs:
        return self.stage.needs

    @contextmanager
    def load(self) -> Iterator[Work[int, Summary]]:
        with self.stage.load() as work:
            yield partial(self._commit, work)

    def _commit(self, work: Work[pa.Table, pa.Table], shard: int, progress: Progress) -> Summary:
        # Ray runs a task again if its actor dies, which may be just after the commit.
        if self.run.has_shard(self.writes, shard):
            table = self.run.read_shard(self.writes, shard)
            progress(table.num_rows)
        else:
            table = work(self.run.read_shard(self.reads, shard), progress)
            self.run.commit_shard(self.writes, shard, table)
        return Summary.of(table)
