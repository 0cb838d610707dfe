"""Evaluates a run's translations beside their bases, and writes metrics.json."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from fusion.errors import FusionError
from fusion.formats.lines import LineFile, aligned
from fusion.metrics.base import Progress
from fusion.metrics.registry import MetricSpec
from fusion.pipeline.executor import execute
from fusion.pipeline.ingest import is_run
from fusion.pipeline.measuring import (
    DEFAULT_METRICS,
    Parts,
    TallyStage,
    evaluate_files,
    find_metrics,
)
from fusion.pipeline.run_folder import Record, RunFolder
from fusion.pipeline.shards import cost_of, make_table
from fusion.pipeline.stages import Needs, Summary, Work
from fusion.recipe import Evaluate

_SCORE_COLUMNS = {"translation": "score", "base": "base_score"}

# Below this, BLEU and chrF are done sooner than a pool of actors would have started.
_ROWS_WORTH_ACTORS = 10_000

Shard = tuple[int, list[tuple[str, ...]] | None]
"""A shard's number, and references to use in place of its own."""


class _Measured(NamedTuple):
    parts: Parts
    sampling: Summary
    refining: Summary
    objective_sums: dict[str, float]
    scored_rows: int
    signature: str


@dataclass
class _RunStage:
    tally: TallyStage
    run: RunFolder
    baselines: list[str]

    @property
    def needs(self) -> Needs:
        return self.tally.needs

    @contextmanager
    def load(self) -> Iterator[Work[Shard, _Measured]]:
        with self.tally.load() as tally:
            yield partial(self._measure, tally)

    def _measure(self, tally: Work[pa.Table, Parts], shard: Shard, progress: Progress) -> _Measured:
        number, references = shard
        pools, results = (self.run.read_shard(part, number) for part in ("pools", "results"))
        texts = [
            *(results[name] for name in _SCORE_COLUMNS),
            *(pools[name] for name in self.baselines),
        ]
        systems = zip(*(column.to_pylist() for column in texts), strict=True)
        columns = {"source": results["source"].to_pylist(), "candidates": list(systems)}
        if references or "references" in pools.column_names:
            columns["references"] = references or pools["references"].to_pylist()
        scores = {name: results[c].drop_null().to_pylist() for name, c in _SCORE_COLUMNS.items()}
        return _Measured(
            tally(make_table(columns), progress),
            Summary.of(pools),
            Summary.of(results),
            {name: sum(column) for name, column in scores.items()},
            len(scores["base"]),
            cost_of(results)["signature"],
        )


def metrics_for(settings: Evaluate, has_references: bool) -> list[MetricSpec]:
    names = settings.metric or (DEFAULT_METRICS if has_references else [])
    return find_metrics(names, has_references)


def evaluate(source: str, settings: Evaluate) -> Record:
    if is_run(source):
        return evaluate_run(RunFolder(source), settings)
    return evaluate_files(source, settings)


def evaluate_run(run: RunFolder, settings: Evaluate) -> Record:
    if settings.translations:
        raise FusionError(f"{run.name} is a run folder; it has its own translations.")
    run.require("results")
    manifest = run.manifest()
    rows = manifest["input"]["rows"]
    if not rows:
        raise FusionError(f"{run.name} has no rows to evaluate.")
    settings = settings.defaulting_to(manifest["lang"])
    length = f"{run.name} has {rows:,} rows"
    references = [aligned(LineFile(name), rows, length) for name in settings.references]
    specs = metrics_for(settings, bool(references or manifest["input"]["references"]))
    asked = {
        "metrics": {spec.name: spec.revision for spec in specs},
        "precision": settings.precision,
        "target_language": settings.target_language,
        "tokenize": settings.tokenize,
        "references": [file.fingerprint for file in references],
    }
    if (earlier := run.read_json("metrics.json")).get("settings") == asked:
        return earlier

    stage = TallyStage(specs, settings)
    if not stage.needs.model and rows < _ROWS_WORTH_ACTORS:
        settings = settings.model_copy(update={"ray": False})
    shards = _shards(run, references)
    baselines = (manifest.get("sample", {}).get("baselines") or "").split()
    measured = list(execute(_RunStage(stage, run, baselines), shards, settings, "Evaluating", rows))
    objectives = dict.fromkeys(_SCORE_COLUMNS, manifest["refine"]["objective"])
    objectives |= {name: [] for name in baselines}
    systems = stage.systems(objectives, [shard.parts for shard in measured])
    refining = sum((shard.refining for shard in measured), Summary())
    evaluation = {
        "rows": rows,
        "systems": {
            name: {**systems[name], "objective": _objective(name, measured)} for name in systems
        },
        "flags": dict(refining.flags),
        "cost": {
            "sample_seconds": sum(shard.sampling.seconds for shard in measured),
            "refine_seconds": refining.seconds,
            "calls": refining.calls,
        },
        "settings": asked,
    }
    run.write_json("metrics.json", evaluation)
    return evaluation


def _shards(run: RunFolder, references: Sequence[LineFile]) -> Iterator[Shard]:
    if not references:
        yield from ((number, None) for number in range(run.manifest()["input"]["shards"]))
        return
    rows = zip(*references, strict=True)
    for number, table in enumerate(run.read_all("results", ["id"])):
        yield number, list(islice(rows, table.num_rows))


def _objective(system: str, measured: Sequence[_Measured]) -> Record:
    # No search scored a baseline.
    rows = sum(shard.scored_rows for shard in measured) if system in _SCORE_COLUMNS else 0
    return {
        "score": sum(shard.objective_sums[system] for shard in measured) / rows if rows else None,
        "signature": "; ".join(sorted({shard.signature for shard in measured})),
        "role": "optimised",
    }


def largest_gains(run: RunFolder, count: int) -> list[dict[str, Any]]:
    """The rows near the start of the run that the search improved most."""
    tables: Iterable[pa.Table] = islice(run.read_all("results"), 2)
    rows = (row for table in tables for row in table.slice(0, 200).to_pylist())
    changed = [row for row in rows if row["translation"] != row["base"]]
    return sorted(changed, key=lambda row: row["base_score"] - row["score"])[:count]
