"""The jobs that make translations. Each checks all that it can before it loads a model."""

import logging
from collections.abc import Iterator
from itertools import pairwise

from fusion.errors import FusionError
from fusion.formats.lines import encode_lines
from fusion.pipeline.executor import execute
from fusion.pipeline.ingest import Input, LineInput, RunInput, ingest, is_run
from fusion.pipeline.run_evaluation import evaluate_run, metrics_for
from fusion.pipeline.run_folder import Record, RunFolder
from fusion.pipeline.sample_stage import SampleStage
from fusion.pipeline.stages import Committing, RefineStage, Summary
from fusion.recipe import Job, Recipe, Refine, Sample

log = logging.getLogger(__name__)


def sample(source: str, settings: Sample) -> None:
    run = _out(settings)
    given = LineInput.of_candidates(source, settings)
    stages = SampleStage.find_all(settings, run.revisions())
    run.claim({**given.records(), "sample": _sample_record(stages)}, settings.lang)
    _sample(given, stages, run)


def refine(source: str, settings: Refine) -> Iterator[bytes]:
    """Yields the translations as lines, unless `out` names a folder for them."""
    given = _pools(source, settings)
    settings = settings.defaulting_to(given.lang)
    in_place = isinstance(given, RunInput) and not settings.limit
    if settings.out or in_place:
        run = RunFolder(settings.out or source)
        stage = RefineStage.find(settings, run.revisions())
        run.claim({**given.records(), "refine": stage.record()}, settings.lang)
        _refine(given, stage, run)
        if not settings.out:
            yield from run.translation_lines()
        return
    summary = Summary()
    stage = RefineStage.find(settings, {})
    for table in execute(stage, given.tables(), settings, "Refining", given.rows):
        summary += Summary.of(table)
        yield encode_lines(table["translation"].to_pylist())
    _report("Refining", summary, given)


def run_recipe(recipe: Recipe) -> tuple[RunFolder, Record | None]:
    """Samples, if the recipe names a model, then refines and evaluates."""
    run = _out(recipe)
    revisions = run.revisions()
    if recipe.model:
        given: Input = LineInput.of_candidates(recipe.source, recipe)
    else:
        given = _pools(recipe.source, recipe)
    recipe = recipe.defaulting_to(given.lang)
    refining = RefineStage.find(recipe, revisions)
    records = {**given.records(), "refine": refining.record()}
    if evaluating := recipe.evaluation:
        metrics_for(evaluating, bool(records["input"]["references"]))
    if recipe.model:
        sampling = SampleStage.find_all(recipe, revisions)
        run.claim({**records, "sample": _sample_record(sampling)}, recipe.lang)
        _sample(given, sampling, run)
    else:
        run.claim(records, recipe.lang)
    _refine(given, refining, run)
    return run, evaluate_run(run, evaluating) if evaluating and given.rows else None


def _out(settings: Job) -> RunFolder:
    if not settings.out:
        raise FusionError("This job needs a run folder: set out.")
    return RunFolder(settings.out)


def _pools(source: str, settings: Refine) -> Input:
    if is_run(source):
        if settings.candidates or settings.document_candidates or settings.references:
            raise FusionError(
                f"{source} is a run folder; it has its own candidates and references."
            )
        return RunInput(RunFolder(source), settings.limit)
    if not settings.candidates and not settings.document_candidates:
        raise FusionError(f"{source} is not a run folder, so it needs --candidates.")
    return LineInput.of_candidates(source, settings)


def _sample_record(stages: list[SampleStage]) -> Record:
    first, *others = (stage.record() for stage in stages)
    return {**first, "more_models": {str(n): one for n, one in enumerate(others, start=2)} or None}


def _sample(given: Input, stages: list[SampleStage], run: RunFolder) -> None:
    """The models take turns, so that each has the GPUs to itself."""
    ingest(given, run, "sources")
    parts = ["sources", *(f"partial/{n}" for n in range(1, len(stages))), "pools"]
    for stage, (reads, writes) in zip(stages, pairwise(parts), strict=True):
        _finish("Sampling", Committing(stage, run, reads, writes), given, stage.settings)
    log.info("The pools are in %s.", run.name)


def _refine(given: Input, stage: RefineStage, run: RunFolder) -> None:
    if run.unfinished("results"):
        run.discard_summaries()
    ingest(given, run, "pools")
    _finish("Refining", Committing(stage, run, "pools", "results"), given, stage.settings)
    run.write_translations()
    log.info("The translations are in %s/translations.txt.", run.name.rstrip("/"))


def _finish(action: str, stage: Committing, given: Input, settings: Job) -> None:
    """Runs the stage on the shards that lack its output."""
    unfinished = stage.run.unfinished(stage.writes)
    shards = stage.run.manifest()["input"]["shards"]
    if len(unfinished) < shards:
        log.info(
            "%s: %d of %d shard(s) were done already.", action, shards - len(unfinished), shards
        )
    if unfinished:
        rows = round(given.rows * len(unfinished) / shards)
        _report(action, sum(execute(stage, unfinished, settings, action, rows), Summary()), given)


def _report(action: str, summary: Summary, given: Input) -> None:
    line = f"{action} took {summary.seconds:,.1f} worker-seconds for {summary.rows:,} rows"
    if summary.calls:
        line += f", at {summary.calls / summary.rows:,.1f} calls a row"
    log.info("%s.", line)
    if summary.flags:
        counts = (f"{flag} {count:,}" for flag, count in summary.flags.most_common())
        log.info("Rows flagged: %s.", ", ".join(counts))
    if given.rows < given.total_rows:
        hours = summary.seconds / summary.rows * given.total_rows / 3600
        log.info(f"{action} all {given.total_rows:,} rows would take {hours:,.2f} worker-hours.")
