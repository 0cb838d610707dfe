"""What is done to a shard. A stage is sent to a worker unloaded, and knows no executor."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Protocol

import pyarrow as pa

from fusion.errors import FusionError
from fusion.formats.lexicon import read_lexicon
from fusion.metrics.base import Progress
from fusion.metrics.objective import Objective, check_weight
from fusion.metrics.registry import MetricSpec
from fusion.pipeline.run_folder import Part, Record, RunFolder
from fusion.pipeline.shards import COLUMN_TYPES, cost_of, make_table, with_cost
from fusion.recipe import Refine, Sample
from fusion.sampling.model import Translator
from fusion.search.refiner import Refiner
from fusion.search.rows import Pool, Result


class Stage[In, Out](Protocol):
    @property
    def uses_model(self) -> bool: ...

    @property
    def host_bound(self) -> bool:
        """Whether one process is too slow to keep a fast GPU busy."""

    def load(self) -> Callable[[In, Progress], Out]:
        """Loads the models, once per worker, and returns the function of a shard."""


@dataclass
class SampleStage:
    settings: Sample
    translator: Translator
    uses_model = True
    host_bound = False

    @classmethod
    def find(cls, settings: Sample, revisions: dict[str, str]) -> SampleStage:
        if not settings.model:
            raise FusionError("Sampling needs --model.")
        found = Translator.find(settings.model, settings.languages, settings.prefix, revisions)
        return cls(settings, found)

    def record(self) -> Record:
        model = self.translator.model
        return {
            "model": model.label,
            "revision": model.revision,
            "prefix": self.translator.prefix,
            **self.settings.model_dump(include={"n", "temperature", "epsilon", "seed"}),
        }

    def load(self) -> Callable[[pa.Table, Progress], pa.Table]:
        from fusion.sampling.seq2seq import Seq2SeqSampler

        sampler = Seq2SeqSampler(self.translator, self.settings)

        def sample(sources: pa.Table, progress: Progress) -> pa.Table:
            start = time.perf_counter()
            pools = sampler.sample(
                sources["id"].to_pylist(), sources["source"].to_pylist(), progress
            )
            columns: dict[str, list[Any]] = {
                "candidates": [[candidate.text for candidate in pool] for pool in pools],
                "systems": [[self.translator.model.label] * len(pool) for pool in pools],
                "cut_off": [[candidate.cut_off for candidate in pool] for pool in pools],
            }
            for place, (name, column) in enumerate(columns.items(), start=2):
                sources = sources.add_column(place, name, pa.array(column, COLUMN_TYPES[name]))
            return with_cost(sources, time.perf_counter() - start, sampler.signature)

        return sample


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
    def uses_model(self) -> bool:
        return any(spec.model for spec, _ in self.terms)

    @property
    def host_bound(self) -> bool:
        return self.refiner.edits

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
            "precision": settings.precision if self.uses_model else None,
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

    def load(self) -> Callable[[pa.Table, Progress], pa.Table]:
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

        return refine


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
    def uses_model(self) -> bool:
        return self.stage.uses_model

    @property
    def host_bound(self) -> bool:
        return self.stage.host_bound

    def load(self) -> Callable[[int, Progress], Summary]:
        work = self.stage.load()

        def commit(shard: int, progress: Progress) -> Summary:
            # Ray runs a task again if its actor dies, which may be just after the commit.
            if self.run.has_shard(self.writes, shard):
                table = self.run.read_shard(self.writes, shard)
                progress(table.num_rows)
            else:
                table = work(self.run.read_shard(self.reads, shard), progress)
                self.run.commit_shard(self.writes, shard, table)
            return Summary.of(table)

        return commit
