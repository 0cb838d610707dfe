"""The jobs that measure translations: a score per line, and corpus scores of files or of a run."""

import logging
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from fusion.errors import FusionError
from fusion.evaluation.corpus import Part, corpus_entry
from fusion.metrics.base import Progress, Scored
from fusion.metrics.registry import MetricSpec
from fusion.pipeline.executor import execute
from fusion.pipeline.ingest import LineInput, is_run
from fusion.pipeline.run_folder import Record, RunFolder
from fusion.pipeline.stages import Needs, Work
from fusion.recipe import DEFAULT_METRIC, Evaluate, Measuring, Score

DEFAULT_METRICS = ["bleu", "chrf"]

Parts = list[list[Part]]
"""For each system, each metric's part."""

log = logging.getLogger(__name__)


def find_metrics(names: Sequence[str], has_references: bool) -> list[MetricSpec]:
    specs = [MetricSpec.find(name) for name in dict.fromkeys(names)]
    for spec in specs:
        if spec.needs_references and not has_references:
            raise FusionError(f"The metric {spec.name} needs --references.")
    return specs


def _references(table: pa.Table) -> list[list[str]] | None:
    return table["references"].to_pylist() if "references" in table.column_names else None


@dataclass
class _MetricStage:
    specs: Sequence[MetricSpec]
    settings: Measuring

    @property
    def needs(self) -> Needs:
        return Needs(any(spec.model for spec in self.specs))


class ScoreStage(_MetricStage):
    @contextmanager
    def load(self) -> Iterator[Work[pa.Table, list[tuple[Scored, str]]]]:
        metrics = [spec.load(self.settings) for spec in self.specs]

        def score(table: pa.Table, progress: Progress) -> list[tuple[Scored, str]]:
            translations = [text for (text,) in table["candidates"].to_pylist()]
            sources, references = table["source"].to_pylist(), _references(table)
            columns = [
                (
                    metric.score_rows(metric.sentences(sources, references), translations),
                    metric.signature,
                )
                for metric in metrics
            ]
            progress(table.num_rows)
            return columns

        yield score


class TallyStage(_MetricStage):
    """Treats the nth candidate of every row as the nth system."""

    @contextmanager
    def load(self) -> Iterator[Work[pa.Table, Parts]]:
        metrics = [spec.load(self.settings) for spec in self.specs]

        def tally(table: pa.Table, progress: Progress) -> Parts:
            sources, references = table["source"].to_pylist(), _references(table)
            systems = list(zip(*table["candidates"].to_pylist(), strict=True))
            by_metric = [Part.measure(m, sources, systems, references) for m in metrics]
            progress(table.num_rows)
            return [[parts[system] for parts in by_metric] for system in range(len(systems))]

        yield tally

    def systems(self, objectives: Mapping[str, list[Record]], shards: Sequence[Parts]) -> Record:
        """Each system's corpus scores, given the objective that each was searched under."""
        return {
            name: {
                spec.name: corpus_entry(spec, [s[system][m] for s in shards], objective)
                for m, spec in enumerate(self.specs)
            }
            for system, (name, objective) in enumerate(objectives.items())
        }


def score(source: str, settings: Score) -> Iterator[tuple[float, ...]]:
    """Each line's score under each metric."""
    given = LineInput.of_translations(source, [settings.translations], settings.references)
    specs = find_metrics(settings.metric or [DEFAULT_METRIC], bool(settings.references))
    if not given.rows:
        return
    shards = execute(ScoreStage(specs, settings), given.tables(), settings, "Scoring", given.rows)
    too_long = [0] * len(specs)
    for columns in shards:
        too_long = [n + scored.too_long for n, (scored, _) in zip(too_long, columns, strict=True)]
        yield from zip(*(scored.scores for scored, _ in columns), strict=True)
    for spec, count, (_, signature) in zip(specs, too_long, columns, strict=True):
        log.info("%s: %s", spec.name, signature)
        if count:
            log.warning(f"{spec.name} cut {count:,} row(s) to fit its model.")


def evaluate_files(source: str, settings: Evaluate) -> Record:
    if not settings.translations:
        raise FusionError(f"{source} is not a run folder, so it needs --translations.")
    files = list(dict.fromkeys(settings.translations))
    given = LineInput.of_translations(source, files, settings.references)
    if not given.rows:
        raise FusionError(f"{source} has no lines to evaluate.")
    specs = find_metrics(settings.metric or DEFAULT_METRICS, bool(settings.references))
    stage = TallyStage(specs, settings)
    shards = list(execute(stage, given.tables(), settings, "Evaluating", given.rows))
    objectives = dict(zip(given.systems, map(_objective_behind, files), strict=True))
    return {"rows": given.rows, "systems": stage.systems(objectives, shards)}


def _objective_behind(file: str) -> list[Record]:
    """What the file was optimised for, if it is a run's translations.txt."""
    folder, name = posixpath.split(file)
    if name != "translations.txt" or not is_run(folder or "."):
        return []
    return list(RunFolder(folder or ".").manifest().get("refine", {}).get("objective", []))
